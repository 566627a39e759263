//! The one answer to "was it the CPU?", for an outlier, a silence, a run's tail and a slow link of a mesh.
//!
//! The scheduler's figures give only bounds of the time that tasks lost. So a delay is blamed on a host by
//! the lower bound, the hosts are cleared only by the upper bound, and in between nothing is claimed.

use crate::record::Summary;
use crate::record::latency_causes::{Contention, CpuShortage, TailCause};

/// Steal is counted in steps of this many seconds, so the first step can stand for next to nothing.
const STEAL_STEP: f64 = 0.01;

/// The seconds for which some tasks could not run, summed over them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LostTime {
    pub at_least: f64,
    /// It is unknown if the host does not tell its tasks' waits.
    pub at_most: Option<f64>,
    pub reason: CpuShortage,
}

impl Default for LostTime {
    fn default() -> Self {
        Self { at_most: Some(0.0), ..Self::UNKNOWN }
    }
}

impl LostTime {
    pub(crate) const UNKNOWN: Self = Self { at_least: 0.0, at_most: None, reason: CpuShortage::CpuWait };

    /// Even on an idle host a task waits a moment whenever it wakes, so `ordinary_wait` seconds of each
    /// timeslice are not surely lost. Nor is what is stolen outside the `busy` share of the time.
    pub(crate) fn new(contention: &Contention, tasks: usize, ordinary_wait: f64, busy: f64) -> Self {
        let &Contention { cpu_wait_seconds, timeslices, steal_seconds, throttled_seconds } = contention;
        let steal = steal_seconds.unwrap_or(0.0);
        let ordinary = timeslices.unwrap_or(0) as f64 * ordinary_wait;
        let waited = (cpu_wait_seconds.unwrap_or(0.0) - ordinary).max(0.0);
        let stolen = (steal * busy - STEAL_STEP).max(0.0) * tasks as f64;
        // A throttled task also counts as waiting, and a cgroup can be throttled while ours sleep.
        let throttled = throttled_seconds.unwrap_or(0.0).min(cpu_wait_seconds.unwrap_or(f64::MAX));
        let (own, reason) = match throttled > 0.0 && 2.0 * throttled >= waited {
            true => (throttled.max(waited), CpuShortage::Throttling),
            false => (waited, CpuShortage::CpuWait),
        };
        Self {
            at_least: own + stolen,
            at_most: cpu_wait_seconds.map(|waits| waits + steal * tasks as f64),
            reason: if stolen > own { CpuShortage::Steal } else { reason },
        }
    }

    /// What the tasks at this end and at the peer lost in a whole run, as it bears on this end's round trips.
    pub(crate) fn in_run(own: &Summary, peer: Option<&Summary>) -> [Self; 2] {
        let ordinary_wait = ordinary_wait(own.traffic.rtt_us.p50.unwrap_or(0.0));
        let busy = open_requests(own).min(1.0);
        [Some(own), peer].map(|end| match end.and_then(|end| end.traffic.contention.as_ref()) {
            Some(contention) => Self::new(contention, own.tasks.len().max(1), ordinary_wait, busy),
            None => Self::UNKNOWN,
        })
    }
}

/// A median round trip has two wake-ups in it, so neither ordinarily waits for more seconds than half of that.
pub(crate) fn ordinary_wait(median_us: f64) -> f64 {
    median_us / 2e6
}

/// How many requests a task has open on average, by Little's law.
pub(crate) fn open_requests(end: &Summary) -> f64 {
    end.traffic.rate * end.traffic.rtt_us.mean.unwrap_or(0.0) / 1e6 / end.tasks.len().max(1) as f64
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WasItTheCpu {
    /// It names the host that lost more, and why that did.
    Yes(TailCause, CpuShortage),
    No,
    CannotTell,
}

/// Whether what this end and the peer lost adds up to `delay`, which is in the same unit.
pub(crate) fn was_it_the_cpu([here, at_peer]: [LostTime; 2], delay: f64) -> WasItTheCpu {
    if here.at_least + at_peer.at_least >= delay {
        match here.at_least >= at_peer.at_least {
            true => WasItTheCpu::Yes(TailCause::ThisHost, here.reason),
            false => WasItTheCpu::Yes(TailCause::PeerHost, at_peer.reason),
        }
    } else if here.at_most.zip(at_peer.at_most).is_some_and(|(here, at_peer)| here + at_peer < delay) {
        WasItTheCpu::No
    } else {
        WasItTheCpu::CannotTell
    }
}
