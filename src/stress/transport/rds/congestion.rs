//! Notices when congestion ends without the notice that the congestion monitor promises.
//!
//! A timer tries a congested port again, so a missing notice would otherwise only slow a run down.
//! The timer can also win a race with a notice that is on its way, so one win proves nothing. After
//! each win it waits longer. A notice that is merely late then comes first, and only a kernel that
//! sends none loses every time.

use std::time::Duration;

use crate::record::TaskId;

/// How long the timer waits after so many wins in a row. A win after the last of these is proof.
const WAITS: [Duration; 4] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_secs(1), Duration::from_secs(2)];

/// What told a task to try a congested port again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cue {
    Notice,
    Timer,
}

pub(crate) struct NoticeWatch {
    /// The peers that are being tried again, and on which cue.
    retried: Vec<(TaskId, Cue)>,
    wins: usize,
    /// The timer's wins after a wait that is too long for a race.
    pub missed: u64,
    proven: Option<TaskId>,
}

impl NoticeWatch {
    pub(crate) fn new(peers: u16) -> Self {
        Self { retried: Vec::with_capacity(peers.into()), wins: 0, missed: 0, proven: None }
    }

    /// How long to wait for the notice.
    pub(crate) fn timeout(&self) -> Duration {
        WAITS[self.wins]
    }

    pub(crate) fn handle_unblocked(&mut self, peer: TaskId, cue: Cue) {
        self.handle_refusal(peer);
        self.retried.push((peer, cue));
    }

    pub(crate) fn handle_refusal(&mut self, peer: TaskId) {
        self.retried.retain(|(retried, _)| *retried != peer);
    }

    /// Whether an accepted send could tell it anything.
    pub(crate) fn awaits_retries(&self) -> bool {
        !self.retried.is_empty()
    }

    pub(crate) fn handle_accepted(&mut self, peer: TaskId) {
        let Some((_, cue)) = self.retried.iter().copied().find(|(retried, _)| *retried == peer) else {
            return;
        };
        // One cue counts once, however many ports it finds clear.
        self.retried.retain(|(_, other)| *other != cue);
        self.wins = if cue == Cue::Timer { self.wins + 1 } else { 0 };
        self.missed += u64::from(self.wins > 2);
        if self.wins == WAITS.len() {
            (self.wins, self.proven) = (0, Some(peer));
        }
    }

    #[inline(always)]
    pub(crate) fn take_proof(&mut self) -> Option<TaskId> {
        self.proven.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays congestions whose notice comes `late`. Returns the notices missed, and whether that was proof.
    fn play(congestions: u32, late: Duration) -> (u64, bool) {
        let mut watch = NoticeWatch::new(1);
        for _ in 0..congestions {
            // The beginning of congestion is announced too, which must not pass for its end.
            watch.handle_unblocked(TaskId(0), Cue::Notice);
            watch.handle_refusal(TaskId(0));
            watch.handle_unblocked(TaskId(0), if late < watch.timeout() { Cue::Notice } else { Cue::Timer });
            watch.handle_accepted(TaskId(0));
        }
        (watch.missed, watch.take_proof().is_some())
    }

    #[test]
    fn notices_that_never_come_are_first_counted_and_then_proof() {
        assert_eq!([3, 4].map(|congestions| play(congestions, Duration::MAX)), [(1, false), (2, true)]);
    }

    #[test]
    fn notices_on_a_slow_link_are_not_missed() {
        assert_eq!([0, 200, 900].map(|millis| play(50, Duration::from_millis(millis))), [(0, false); 3]);
    }
}
