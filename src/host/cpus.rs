//! Which CPUs this process may use, and pinning it to some of them.

use crate::failure::{Failure, Result};
use crate::sys::affinity::{self, MAX_CPUS};
use crate::text;

/// CPU numbers, as in `0,2,8-11`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CpuList(pub Vec<usize>);

impl std::str::FromStr for CpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last && last < MAX_CPUS).then_some(first..=last)
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        let ranges =
            ranges.ok_or_else(|| format!("expected CPU numbers below {MAX_CPUS}, such as 0,2,8-11"))?;
        let cpus = Vec::from_iter(ranges.into_iter().flatten().take(MAX_CPUS + 1));
        if cpus.len() > MAX_CPUS { Err(format!("expected at most {MAX_CPUS} CPUs")) } else { Ok(Self(cpus)) }
    }
}

/// The CPUs that this process may run on. If the kernel will not say, it warns and returns none.
pub fn allowed_cpus() -> Vec<usize> {
    let warn =
        |errno: &_| text::warn(format_args!("rds-stress: warning: cannot read the CPU affinity: {errno}"));
    affinity::get().inspect_err(warn).unwrap_or_default()
}

/// Confines this process, and the children it will have, to `cpus`.
pub fn pin(cpus: &[usize]) -> Result<()> {
    affinity::set(cpus).map_err(|_| {
        Failure::new(format!("cannot run on CPU {cpus:?}")).cure(format!("choose among {:?}", allowed_cpus()))
    })
}

/// Confines this process to a NUMA node. Its memory will be on that node too, because each task is
/// the first to touch its own buffers.
pub(crate) fn pin_to_node(node: u32) -> Result<()> {
    let list = std::fs::read_to_string(format!("/sys/devices/system/node/node{node}/cpulist"));
    match list.unwrap_or_default().trim().parse() {
        Ok(CpuList(cpus)) => pin(&cpus),
        Err(_) => Err(Failure::new(format!("this host has no CPUs on NUMA node {node}")).cure("see 'lscpu'")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_can_name_the_cpus_of_the_largest_kernel_and_is_bounded() {
        assert_eq!("1023-1024,8191".parse(), Ok(CpuList(vec![1023, 1024, 8191])));
        assert!("65536".parse::<CpuList>().is_err());
        assert!("0-65535,0".parse::<CpuList>().is_err());
    }
}
