//! Counts the resets that a run asked for apart from the others.
//!
//! An asked reset is counted when it is caused or announced. It is then detected like any other, possibly in
//! pieces, and at the passive end possibly before its announcement has arrived. So a detection counts only
//! if no asked reset lies close enough to explain it. The total never falls.

use std::time::Duration;

use crate::supervisor::Seen;
use crate::sys::time::Moment;

/// How far apart a busy host or a lossy link can put an asked reset and its detection.
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// The paths of a kernel connection go down and come back within this time.
const RECONNECTING: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// `--reset-every` caused it.
    Asked,
    Unasked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reset {
    pub when: Moment,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ResetCounts {
    pub asked: u64,
    pub unasked: u64,
}

impl ResetCounts {
    pub(crate) fn total(self) -> u64 {
        self.asked + self.unasked
    }
}

/// Whether a reset is one that the log did not know of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Novelty {
    New,
    Known,
}

#[derive(Clone, Copy)]
struct LatestAsked {
    /// When it was caused or, once it has been detected, when that was.
    since: Moment,
    state: Detection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Detection {
    Awaited,
    /// A detection from just before the announcement is taken to be its own, unless another follows.
    Presumed,
    Done,
}

#[derive(Default)]
pub(crate) struct ResetLog {
    by_parent: ResetCounts,
    by_workers: ResetCounts,
    /// Those that another process had this end's workers make.
    requested: u64,
    storm: u64,
    asked: Option<LatestAsked>,
    /// When the last detection was that nothing has explained yet.
    unexplained: Option<Moment>,
    latest: Option<Reset>,
}

impl ResetLog {
    pub(crate) fn latest(&self) -> Option<Reset> {
        self.latest
    }

    /// `reconnections` is the most that any worker has counted. Workers drop their connections one after
    /// another, so that can be too high, but no reset that they have not gone through is counted.
    pub(crate) fn counts(&self, reconnections: u64) -> ResetCounts {
        let asked = self.by_workers.asked.min(reconnections);
        let unasked = self.by_workers.unasked.max(self.requested).min(reconnections - asked);
        ResetCounts {
            asked: self.by_parent.asked + asked,
            unasked: self.by_parent.unasked + self.storm + unasked,
        }
    }

    /// This end has caused a reset for `--reset-every`.
    pub(crate) fn note_caused(&mut self, seen: Seen, now: Moment) {
        self.counts_of(seen).asked += 1;
        (self.asked, self.unexplained) = (Some(LatestAsked { since: now, state: Detection::Awaited }), None);
        self.latest = Some(Reset { when: now, origin: Origin::Asked });
    }

    /// The peer has announced a reset.
    pub(crate) fn note_announced(&mut self, seen: Seen, now: Moment) -> Novelty {
        let was_detected = self.unexplained.is_some_and(|when| now <= when + LONGEST_DELAY);
        self.note_caused(seen, now);
        if !was_detected || self.counts_of(seen).unasked == 0 {
            return Novelty::New;
        }
        self.counts_of(seen).unasked -= 1;
        self.asked = Some(LatestAsked { since: now, state: Detection::Presumed });
        Novelty::Known
    }

    /// Another process has had this end's workers reset their connections.
    pub(crate) fn note_requested(&mut self, now: Moment) {
        self.requested += 1;
        self.latest = Some(Reset { when: now, origin: Origin::Unasked });
    }

    /// A reset happened no sooner than `earliest`, and is detected `now`. It is unasked unless an asked one explains it.
    pub(crate) fn note_detected(&mut self, seen: Seen, earliest: Moment, now: Moment) -> Novelty {
        if self.explains(seen, earliest)
            && let Some(asked) = &mut self.asked
        {
            let state = std::mem::replace(&mut asked.state, Detection::Done);
            if state != Detection::Done {
                asked.since = asked.since.max(earliest);
            }
            self.counts_of(seen).unasked += u64::from(state == Detection::Presumed);
            return Novelty::Known;
        }
        self.counts_of(seen).unasked += 1;
        self.unexplained = Some(now);
        // A worker knows when its connection went down, and the parent only that it has since its last poll.
        self.latest = Some(Reset {
            when: if seen == Seen::ByWorkers { earliest } else { now },
            origin: Origin::Unasked,
        });
        Novelty::New
    }

    /// `total` is how many resets storms have made so far.
    pub(crate) fn note_storm(&mut self, total: u64, now: Moment) {
        if std::mem::replace(&mut self.storm, total) < total {
            self.latest = Some(Reset { when: now, origin: Origin::Unasked });
        }
    }

    /// Whether an asked reset explains one that happened no sooner than `earliest`.
    pub(crate) fn explains(&self, seen: Seen, earliest: Moment) -> bool {
        self.asked.is_some_and(|LatestAsked { since, state }| {
            // Each worker drops its connections when it next gets the CPU.
            let may_be_late = state == Detection::Awaited || seen == Seen::ByWorkers;
            earliest <= since + if may_be_late { LONGEST_DELAY } else { RECONNECTING }
        })
    }

    fn counts_of(&mut self, seen: Seen) -> &mut ResetCounts {
        if seen == Seen::ByWorkers { &mut self.by_workers } else { &mut self.by_parent }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug)]
    enum Step {
        Announced(u64),
        /// By the poll at this time, which comes 200 ms after the one before.
        Detected(u64),
    }
    use Step::{Announced, Detected};

    #[track_caller]
    fn assert_counts(steps: &[Step], asked: u64, unasked: u64) {
        let (mut log, at, mut total) = (ResetLog::default(), |ms: u64| Moment(ms * 1_000_000), 0);
        for step in steps {
            match *step {
                Announced(ms) => log.note_announced(Seen::ByParent, at(ms)),
                Detected(ms) => log.note_detected(Seen::ByParent, at(ms - 200), at(ms)),
            };
            assert!(std::mem::replace(&mut total, log.counts(0).total()) <= total, "fell at {step:?}");
        }
        assert_eq!(log.counts(0), ResetCounts { asked, unasked });
    }

    #[test]
    fn an_announced_reset_counts_once_however_it_is_detected() {
        assert_counts(&[Announced(1000), Detected(1100), Detected(1300)], 1, 0);
        assert_counts(&[Announced(1000), Detected(2500), Detected(2700)], 1, 0);
        assert_counts(&[Detected(1000), Announced(1600)], 1, 0);
        assert_counts(&[Announced(1000), Announced(1050), Announced(1100), Detected(1200)], 3, 0);
    }

    #[test]
    fn an_announcement_excuses_no_other_reset() {
        assert_counts(&[Announced(1000), Detected(1100), Detected(1700)], 1, 1);
        assert_counts(&[Detected(1000), Announced(1600), Detected(1800)], 1, 1);
        assert_counts(&[Detected(1000), Announced(5000)], 1, 1);
        assert_counts(&[Announced(1000), Announced(1050), Detected(1200), Detected(2000)], 2, 1);
    }

    #[test]
    fn resets_that_the_workers_have_not_gone_through_do_not_count() {
        let mut log = ResetLog::default();
        (1..=5).for_each(|turn| log.note_caused(Seen::ByWorkers, Moment(turn)));
        assert_eq!([3, 9].map(|reconnections| log.counts(reconnections).total()), [3, 5]);
    }
}
