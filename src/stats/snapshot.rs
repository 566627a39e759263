//! A task's counters at one time, and their growth between two.

use std::time::Duration;

use super::histogram::Reading;
use super::{Distribution, Extremes, StageSums, Stats};
use crate::record::Totals;

/// The default is the state before the first message.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    totals: Totals,
    send_nanos: u64,
    wakeups: u64,
    rtt: Reading,
    corrected_rtt: Reading,
    stages: StageSums,
}

/// What happened in a span of time, in one task or several.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub totals: Totals,
    pub sending: Duration,
    pub wakeups: u64,
    pub rtt: Distribution,
    pub corrected_rtt: Distribution,
    pub stages: StageSums,
}

impl Snapshot {
    /// Moves the snapshot up to the present, and returns what happened on the way.
    pub(crate) fn advance(&mut self, totals: Totals, stats: &Stats) -> (Counts, Option<Extremes>) {
        let growth = |before: &mut u64, now: u64| now.wrapping_sub(std::mem::replace(before, now));

        let (rtt, extremes) = self.rtt.advance(&stats.rtt);
        let counts = Counts {
            totals: totals.zip(std::mem::replace(&mut self.totals, totals), u64::wrapping_sub),
            sending: Duration::from_nanos(growth(&mut self.send_nanos, stats.send_nanos.get())),
            wakeups: growth(&mut self.wakeups, stats.wakeups.get()),
            rtt,
            corrected_rtt: self.corrected_rtt.advance(&stats.corrected_rtt).0,
            stages: self.stages.advance(&stats.stages),
        };
        (counts, extremes)
    }
}

impl Counts {
    pub fn add(&mut self, other: &Self) {
        self.totals = self.totals.zip(other.totals, u64::wrapping_add);
        self.sending += other.sending;
        self.wakeups += other.wakeups;
        self.rtt.add(&other.rtt);
        self.corrected_rtt.add(&other.corrected_rtt);
        self.stages.add(&other.stages);
    }
}
