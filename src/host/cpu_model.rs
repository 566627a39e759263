//! The model and the governors of this host's CPUs, at a cost that does not grow with their number.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use nix::unistd::{SysconfVar, sysconf};

use super::attributes::{list, read, shorten};
use crate::record::system::Cpu;

/// The kernel writes /proc/cpuinfo as it is read, and this much holds the first CPU.
const CPUINFO_BYTES: u64 = 4096;
const MOST_POLICIES: usize = 32;

pub(crate) fn describe(sysfs: &Path, procfs: &Path) -> Cpu {
    let mut cpuinfo = Vec::new();
    let _ = File::open(procfs.join("cpuinfo"))
        .and_then(|file| file.take(CPUINFO_BYTES).read_to_end(&mut cpuinfo));
    Cpu {
        architecture: Some(std::env::consts::ARCH.into()),
        model: model(&String::from_utf8_lossy(&cpuinfo)),
        online: sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().and_then(|count| count.try_into().ok()),
        governors: governors(&sysfs.join("devices/system/cpu/cpufreq")),
    }
}

fn model(cpuinfo: &str) -> Option<String> {
    let field = |name: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        shorten(fields.find(|(key, _)| key.trim() == name)?.1)
    };
    // An ARM CPU has only numbers. Where it has a model name too, that names just the architecture.
    if let (Some(implementer), Some(part)) = (field("CPU implementer"), field("CPU part")) {
        let others =
            ["variant", "revision"].map(|name| Some(format!(", {name} {}", field(&format!("CPU {name}"))?)));
        return Some(format!(
            "implementer {implementer}, part {part}{}",
            String::from_iter(others.into_iter().flatten())
        ));
    }
    // These are the keys of x86, POWER, RISC-V and s390.
    ["model name", "cpu", "uarch", "vendor_id"].into_iter().find_map(field)
}

/// Each CPU can have a policy of its own, so a large host is sampled evenly.
fn governors(cpufreq: &Path) -> Vec<String> {
    let mut policies = list(cpufreq);
    policies.retain(|name| name.starts_with("policy"));
    let sample = policies.iter().step_by(policies.len().div_ceil(MOST_POLICIES).max(1));
    let governors = sample.filter_map(|policy| read(cpufreq.join(policy).join("scaling_governor")));
    BTreeSet::from_iter(governors).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::super::attributes::tree;
    use super::*;

    #[test]
    fn each_architecture_names_its_model_in_its_own_way() {
        let arm = "processor\t: 0\nCPU implementer\t: 0x41\nCPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: 1\n";
        for (cpuinfo, expected) in [
            (
                "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel name\t: AMD EPYC  7J13\n",
                Some("AMD EPYC 7J13"),
            ),
            (arm, Some("implementer 0x41, part 0xd0c, variant 0x3, revision 1")),
            ("processor\t: 0\ncpu\t\t: POWER9\n", Some("POWER9")),
            ("processor\t: 0\n", None),
        ] {
            assert_eq!(model(cpuinfo).as_deref(), expected);
        }
    }

    #[test]
    fn each_governor_is_named_once() {
        let root = tree(&[
            ("policy0/scaling_governor", "powersave"),
            ("policy1/scaling_governor", "performance"),
            ("policy2/scaling_governor", "powersave"),
        ]);
        assert_eq!(governors(root.path()), ["performance", "powersave"]);
    }
}
