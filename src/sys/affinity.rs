//! The CPUs that this process may run on, in masks of whatever size the kernel needs.
//!
//! libc's `cpu_set_t` holds 1,024 CPUs. A kernel with more possible CPUs than that refuses to fill it,
//! however few of them are present.

use std::ffi::c_ulong;

use nix::errno::Errno;

/// CPU numbers are below this. It is eight times the most that Linux can be built for.
pub(crate) const MAX_CPUS: usize = 1 << 16;
const WORD_BITS: usize = c_ulong::BITS as usize;

pub(crate) fn get() -> nix::Result<Vec<usize>> {
    read_mask(|mask| {
        // SAFETY: the mask is writable for the length that is passed.
        Errno::result(unsafe { libc::sched_getaffinity(0, size_of_val(mask), mask.as_mut_ptr().cast()) })
            .map(drop)
    })
}

pub(crate) fn set(cpus: &[usize]) -> nix::Result<()> {
    let mask = mask_of(cpus)?;
    // SAFETY: the mask is readable for the length that is passed.
    Errno::result(unsafe { libc::sched_setaffinity(0, size_of_val(&*mask), mask.as_ptr().cast()) }).map(drop)
}

/// Doubles the mask for as long as `fill` finds it too small.
fn read_mask(fill: impl Fn(&mut [c_ulong]) -> nix::Result<()>) -> nix::Result<Vec<usize>> {
    let mut mask = vec![0; libc::CPU_SETSIZE as usize / WORD_BITS];
    while let Err(errno) = fill(&mut mask) {
        if errno != Errno::EINVAL || mask.len() * WORD_BITS >= MAX_CPUS {
            return Err(errno);
        }
        mask.resize(2 * mask.len(), 0);
    }
    Ok((0..mask.len() * WORD_BITS)
        .filter(|cpu| (mask[cpu / WORD_BITS] >> (cpu % WORD_BITS)) & 1 == 1)
        .collect())
}

/// The kernel takes a mask of any length, and treats the CPUs beyond its end as unset.
fn mask_of(cpus: &[usize]) -> nix::Result<Vec<c_ulong>> {
    let highest = cpus.iter().max().filter(|cpu| **cpu < MAX_CPUS).ok_or(Errno::EINVAL)?;
    let mut mask = vec![0; highest / WORD_BITS + 1];
    cpus.iter().for_each(|cpu| mask[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS));
    Ok(mask)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_affinity_is_read_back_from_a_kernel_with_any_number_of_possible_cpus() {
        for possible in [66, 1024, 1025, 8192] {
            let cpus = [0, 63, 64, possible - 1];
            let stored = mask_of(&cpus).unwrap();
            let kernel = |mask: &mut [c_ulong]| {
                if mask.len() * WORD_BITS < possible {
                    return Err(Errno::EINVAL);
                }
                mask[..stored.len()].copy_from_slice(&stored);
                Ok(())
            };
            assert_eq!(read_mask(kernel), Ok(cpus.to_vec()));
        }
    }

    #[test]
    fn a_mask_does_not_grow_without_bound() {
        assert_eq!(read_mask(|_| Err(Errno::EINVAL)), Err(Errno::EINVAL));
        assert_eq!(mask_of(&[usize::MAX]), Err(Errno::EINVAL));
    }
}
