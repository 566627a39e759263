//! A task's counters, in memory that it shares with its parent.
//!
//! The task is the only writer, and counters only grow, so an update is a plain load and store and
//! the parent subtracts. A task killed halfway through an exchange leaves them off by one at most.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::FromZeros;

use super::{Recorder, StageTable};
use crate::record::{FaultKind, Help, InjectedFault, SendError, Totals};
use crate::sys::time::Moment;

#[derive(FromZeros)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(FromZeros)]
#[repr(C, align(128))]
pub(crate) struct Stats {
    pub totals: Totals<Counter>,
    /// Time in the send calls of requests.
    pub send_nanos: Counter,
    /// Waits that brought at least one message.
    pub wakeups: Counter,
    pub longest_gap: Gap,
    pub retries: Counter,
    pub resets: Counter,
    pub faults: [Counter; FaultKind::COUNT],
    /// Messages that were counted as lost and arrived after all.
    pub turned_up: Counter,
    pub help: [Counter; Help::COUNT],
    pub failed_sends: [Counter; SendError::COUNT],
    pub injected: [Counter; InjectedFault::COUNT],
    pub keys: KeyStats,
    pub rtt: Recorder,
    pub corrected_rtt: Recorder,
    pub stages: StageTable,
}

/// For `--rdma-key-o-meter`.
#[derive(FromZeros)]
pub(crate) struct KeyStats {
    pub issued: Counter,
    pub reissued: Counter,
    /// The shortest time between two issues of one key; zero if there is none.
    pub soonest_nanos: Counter,
    pub total_nanos: Counter,
}

/// The longest time that a pair has waited in silence since the parent last looked.
#[derive(FromZeros)]
pub(crate) struct Gap {
    nanos: AtomicU64,
    end: AtomicU64,
}

impl Gap {
    pub(crate) fn record(&self, start: Moment, end: Moment) {
        let nanos = end.nanos_since(start);
        if nanos > self.nanos.load(Relaxed) {
            self.end.store(end.0, Relaxed);
            self.nanos.store(nanos, Release);
        }
    }

    pub(crate) fn take(&self) -> Option<std::ops::Range<Moment>> {
        let nanos = self.nanos.swap(0, Acquire);
        let end = self.end.load(Relaxed);
        (nanos > 0).then(|| Moment(end.saturating_sub(nanos))..Moment(end))
    }
}
