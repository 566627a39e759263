//! What users are promised. A miss does not stop the benchmark, but decides its exit status.

use std::sync::atomic::{AtomicBool, Ordering};

static ANY_MISSED: AtomicBool = AtomicBool::new(false);

/// What a larger job may cost for each unit of its work, beside a smaller one. It allows for the caches that the
/// job outgrows. At ten times the work, a cost that grows with its square would give 10.
const CACHE_ALLOWANCE: f64 = 1.5;

#[derive(Clone, Copy)]
pub(crate) enum Promise {
    /// The ratio is of our rate to the C tool's.
    RateOfTheCTool,
    /// The ratio is of the costs of one unit of work, in a larger job and in a smaller one.
    ProportionalTime,
}

impl Promise {
    /// Returns the verdict in words.
    pub(crate) fn judge(self, ratio: f64) -> String {
        let (is_kept, limit) = match self {
            Self::RateOfTheCTool => (ratio >= 1.0, "at least 1".into()),
            Self::ProportionalTime => (ratio <= CACHE_ALLOWANCE, format!("at most {CACHE_ALLOWANCE}")),
        };
        if !is_kept {
            note_miss();
        }
        format!("{}: {limit}", if is_kept { "kept" } else { "MISSED" })
    }
}

pub(crate) fn note_miss() {
    ANY_MISSED.store(true, Ordering::Relaxed);
}

pub(crate) fn any_missed() -> bool {
    ANY_MISSED.load(Ordering::Relaxed)
}
