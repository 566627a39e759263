//! Tells pairs that were starved on an overloaded host from an outage.
//!
//! A busy host alone proves nothing, and neither do other pairs that keep moving, since one path can be dead.
//! A silence is starvation only if the host was overloaded for most of it, nothing else stood in the way, and
//! either other pairs moved meanwhile or a task that had been woken did not get to run. None of this needs the
//! scheduler's statistics, which not every kernel keeps.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use crate::sys::time::Moment;

/// These cover a minute.
const TICKS_KEPT: usize = 300;

/// What held between two ticks.
#[derive(Clone, Debug)]
pub struct TickSample {
    pub span: Range<Moment>,
    /// More processes were ready to run than the tasks have CPUs.
    pub is_overloaded: bool,
    /// A task was stopped, or TCP got no acknowledgement on a path.
    pub is_obstructed: bool,
    pub traffic_moved: bool,
    /// The longest that a task has left the parent's wake-up unanswered.
    pub longest_wait_for_cpu: Duration,
}

#[derive(Default)]
pub struct LoadHistory {
    ticks: VecDeque<TickSample>,
    /// The exchanges that the run had completed at the last tick.
    pub exchanges: u64,
    /// How many CPUs this end may use, or `None` if the host's load does not concern it.
    pub cpus: OnceCell<Option<usize>>,
}

impl LoadHistory {
    pub fn last_tick(&self) -> Option<Moment> {
        self.ticks.back().map(|tick| tick.span.end)
    }

    pub fn push(&mut self, sample: TickSample) {
        if self.ticks.len() == TICKS_KEPT {
            self.ticks.pop_front();
        }
        self.ticks.push_back(sample);
    }

    pub fn shows_starvation(&self, silence: &Range<Moment>) -> bool {
        let is_within = |tick: &&TickSample| silence.start <= tick.span.start && tick.span.end <= silence.end;
        let ticks = || self.ticks.iter().filter(is_within);
        let mostly =
            |holds: fn(&TickSample) -> bool| 2 * ticks().filter(|tick| holds(tick)).count() > ticks().count();
        let half = silence.end.since(silence.start) / 2;
        mostly(|tick| tick.is_overloaded && !tick.is_obstructed)
            && (mostly(|tick| tick.traffic_moved) || ticks().any(|tick| tick.longest_wait_for_cpu >= half))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges a silence of a second in which every tick was a starved one, apart from `change`.
    fn is_starvation(change: impl Fn(&mut TickSample)) -> bool {
        let (mut history, at) = (LoadHistory::default(), |ms: u64| Moment(ms * 1_000_000));
        for start in (0..2000).step_by(200) {
            let mut tick = TickSample {
                span: at(start)..at(start + 200),
                is_overloaded: true,
                is_obstructed: false,
                traffic_moved: true,
                longest_wait_for_cpu: Duration::ZERO,
            };
            if (400..1600).contains(&start) {
                change(&mut tick);
            }
            history.push(tick);
        }
        history.shows_starvation(&(at(500)..at(1500)))
    }

    #[test]
    fn starvation_takes_an_overloaded_host_and_moving_pairs_or_a_waiting_task() {
        assert!(is_starvation(|_| {}));
        assert!(is_starvation(|tick| {
            (tick.traffic_moved, tick.longest_wait_for_cpu) = (false, Duration::from_millis(600))
        }));
        assert!(!is_starvation(|tick| tick.traffic_moved = false));
        assert!(!is_starvation(|tick| tick.is_overloaded = false));
        assert!(!is_starvation(|tick| tick.is_obstructed = true));
    }
}
