//! What any user may learn of the kernel's reports: how many warnings there were, and the taint
//! flags. Neither says in which code a report arose.

/// The bits of /proc/sys/kernel/tainted that stand for a fault. The others come of loading a module
/// and the like.
const FAULT_TAINTS: [(u32, &str); 5] = [
    (4, "M (machine check)"),
    (5, "B (bad page)"),
    (7, "D (oops)"),
    (9, "W (warning)"),
    (14, "L (soft lockup)"),
];

/// A value is missing if its file cannot be read. Kernels before 6.2 may have no count of warnings.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KernelHealth {
    tainted: Option<u64>,
    warnings: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct HealthChange {
    pub warnings: u64,
    /// A flag is set only once in a boot, so a second fault of its kind does not show here.
    pub taints: Vec<&'static str>,
}

impl KernelHealth {
    pub(crate) fn read() -> Self {
        let number = |path| std::fs::read_to_string(path).ok()?.trim().parse().ok();
        Self { tainted: number("/proc/sys/kernel/tainted"), warnings: number("/sys/kernel/warn_count") }
    }

    pub(crate) fn since(self, earlier: Self) -> HealthChange {
        let new_bits = self.tainted.zip(earlier.tainted).map_or(0, |(now, then)| now & !then);
        let new_taints = FAULT_TAINTS.iter().filter(|(bit, _)| new_bits & (1 << bit) != 0);
        HealthChange {
            warnings: self.warnings.zip(earlier.warnings).map_or(0, |(now, then)| now.saturating_sub(then)),
            taints: new_taints.map(|(_, name)| *name).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_faults_count() {
        let (oops, warning, unsigned_module) = (1 << 7, 1 << 9, 1 << 13);
        let before = KernelHealth { tainted: Some(oops), warnings: Some(3) };
        let after = KernelHealth { tainted: Some(oops | warning | unsigned_module), warnings: Some(5) };
        assert_eq!(after.since(before), HealthChange { warnings: 2, taints: vec!["W (warning)"] });
        assert_eq!(after.since(KernelHealth::default()), HealthChange::default());
    }
}
