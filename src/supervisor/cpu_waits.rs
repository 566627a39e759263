//! When the tasks of both ends were kept from running, and whether that explains a delay.
//!
//! Both parents note at every tick what their longest-waiting task met, and tell each other. The kernel counts
//! a wait when it ends, so one long wait shows whole in one span. Many short waits, which is what the run's own
//! tasks cause each other on a busy host, are spread over the spans and explain no long delay.

use std::collections::VecDeque;
use std::ops::Range;

use crate::record::latency_causes::{Contention, CpuShortage, TailCause};
use crate::sys::time::Moment;

/// These cover two minutes.
const SPANS_KEPT: usize = 600;
/// A span is longer than most delays, so a smaller share could as well have been lost before or after one.
const LEAST_COVER: f64 = 0.8;

/// The waits of one flow. One flow's waits do not explain another's delays.
#[derive(Default)]
pub struct FlowWaits {
    pub here: WaitHistory,
    pub at_peer: WaitHistory,
    /// The median round trip of the last interval, in microseconds.
    pub median_us: Option<f64>,
}

/// For each span of time, what the task that waited longest in it met.
#[derive(Default)]
pub struct WaitHistory(VecDeque<(Range<Moment>, Contention)>);

impl WaitHistory {
    pub fn push(&mut self, span: Range<Moment>, contention: Contention) {
        if self.0.len() == SPANS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back((span, contention));
    }

    /// Whether the host has answered, and never with the time that a task waited.
    pub fn lacks_waits(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, it)| it.cpu_wait_seconds.is_none())
    }

    /// An end that has told nothing so far is not waited for.
    fn has_passed(&self, moment: Moment) -> bool {
        self.0.back().is_none_or(|(span, _)| span.end >= moment)
    }

    /// The seconds lost in each span that `during` touches, and the main reason.
    fn losses(&self, during: &Range<Moment>, median_us: Option<f64>) -> Vec<(f64, CpuShortage)> {
        let mean_wait =
            |it: &Contention| Some(it.cpu_wait_seconds? / it.timeslices.filter(|n| *n > 0)? as f64);
        // The calmest span shows what a wake-up ordinarily costs, unless there has been no calm.
        let calmest = self.0.iter().filter_map(|(_, it)| mean_wait(it)).map(|wait| 1.5 * wait);
        let ordinary = calmest.chain(median_us.map(|median| median / 2e6)).reduce(f64::min).unwrap_or(0.0);
        let touched = self.0.iter().filter(|(span, _)| span.start <= during.end && during.start <= span.end);
        touched.map(|(_, it)| it.time_lost(1, ordinary)).collect()
    }
}

impl FlowWaits {
    /// Whether both ends have told what they met up to `moment`.
    pub fn cover(&self, moment: Moment) -> bool {
        self.here.has_passed(moment) && self.at_peer.has_passed(moment)
    }

    /// The host on which a task was kept from running for nearly all of `delay`, and the reason.
    pub fn explanation(&self, delay: &Range<Moment>) -> Option<(TailCause, CpuShortage)> {
        let ends = [(TailCause::PeerHost, &self.at_peer), (TailCause::ThisHost, &self.here)];
        let losses = ends.into_iter().flat_map(|(host, history)| {
            history.losses(delay, self.median_us).into_iter().map(move |loss| (host, loss))
        });
        let (host, (lost, shortage)) = losses.max_by(|(_, (a, _)), (_, (b, _))| a.total_cmp(b))?;
        (lost >= LEAST_COVER * delay.end.since(delay.start).as_secs_f64()).then_some((host, shortage))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(from_ms: u64, to_ms: u64) -> Range<Moment> {
        Moment(from_ms * 1_000_000)..Moment(to_ms * 1_000_000)
    }

    /// A task waited for each of these seconds in spans of 200 ms.
    fn history(timeslices: u64, waits: &[f64]) -> WaitHistory {
        let mut history = WaitHistory::default();
        for (start, seconds) in (0..).step_by(200).zip(waits) {
            let contention = Contention {
                cpu_wait_seconds: Some(*seconds),
                timeslices: Some(timeslices),
                ..Contention::default()
            };
            history.push(span(start, start + 200), contention);
        }
        history
    }

    #[test]
    fn only_a_long_wait_at_the_delays_own_time_explains_it() {
        let waits = FlowWaits {
            here: history(7000, &[0.02, 0.02, 0.021]),
            at_peer: history(7000, &[0.02, 0.06, 0.02]),
            median_us: None,
        };
        assert_eq!(waits.explanation(&span(250, 285)), Some((TailCause::PeerHost, CpuShortage::CpuWait)));
        assert_eq!(waits.explanation(&span(450, 460)), None);
        assert_eq!(waits.explanation(&span(250, 300)), None);
    }

    #[test]
    fn tasks_that_take_turns_on_a_busy_host_explain_no_silence_but_one_long_wait_does() {
        let explains = |waits| {
            let waits = FlowWaits { here: history(5, waits), median_us: Some(30.0), ..FlowWaits::default() };
            waits.explanation(&span(250, 750)).is_some()
        };
        assert!(!explains(&[0.19; 5]));
        assert!(explains(&[0.19, 0.19, 0.19, 0.5, 0.19]));
    }
}
