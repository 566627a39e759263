//! The end of a run's traffic. Two of our ends answer all that is outstanding, so that their totals
//! must agree. A C peer simply stops.

use std::time::Duration;

use super::event_loop::Supervisor;
use super::verdict::Interrupt;
use crate::control;
use crate::control::channel::Message;
use crate::sys::time::Moment;
use crate::util::failure::{Failure, Result};
use crate::util::units::show_duration;
use crate::worker::parent_link::Phase;

/// The C tool's tasks live this long after the end.
const C_LINGER: Duration = Duration::from_secs(1);
/// A C peer cannot drain and compare totals, so all we can ask is that traffic moved this recently.
const C_LAST_SECONDS: Duration = Duration::from_secs(5);
/// The limit for a step that is worth only a short wait, such as a drain after a signal.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drain {
    /// Both ends have had all their requests answered.
    Complete,
    Skipped,
}

impl Supervisor<'_, '_> {
    pub fn drain(&mut self) -> Result<Drain> {
        let now = self.now();
        self.session.peer.send(&Message::Stop { signal: self.signal().map(Interrupt::signal) });
        if !self.session.peer.is_ours() {
            return self.leave_c_peer(now).map(|()| Drain::Skipped);
        }
        // `--cancel-sent-to` skips the drain, so that there are sends to cancel.
        if self.session.preferences.cancel_sent_to.is_some() && self.session.signals.interrupt().is_some() {
            return Ok(Drain::Skipped);
        }
        self.last_progress = now;
        // On a busy host a short run can be over before a worker has had the CPU to begin it.
        self.drain_until("all tasks had started", |run| run.pool.all_have_read_command())?;
        self.pool.begin_phase(Phase::Drain, self.now());
        self.drain_until("this end's requests were answered", |run| run.pool.all_reached(Phase::Drain))?;
        self.session.peer.send(&Message::Drained);
        self.drain_until("the peer's requests were answered", |run| run.peer_state.drained)?;
        self.pool.begin_phase(Phase::Settle, self.now());
        self.drain_until("all sends had completed", |run| run.pool.all_reached(Phase::Settle))?;
        Ok(if self.peer_state.aborted { Drain::Skipped } else { Drain::Complete })
    }

    fn leave_c_peer(&mut self, now: Moment) -> Result<()> {
        self.pool.begin_phase(Phase::Mute, now);
        self.session.peer.abandon();
        let idle = now.since(self.last_progress);
        if self.profile.rdma {
            self.wait_until(now + C_LINGER, |_| false)?;
        }
        // A slow pace has longer pauses than that by design.
        let pause =
            self.profile.target_rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate));
        if idle >= C_LAST_SECONDS + pause && self.totals().exchanges() > 0 {
            return Err(Failure::new(format!(
                "stalled: no exchange was completed in the last {} of the run",
                show_duration(idle)
            )));
        }
        Ok(())
    }

    /// A drain may take as long as it keeps moving.
    fn drain_until(&mut self, goal: &str, reached: impl Fn(&Self) -> bool) -> Result<()> {
        let stall_timeout = self.profile.schedule.stall_timeout;
        let (mut totals, mut since) = (self.totals(), self.now());
        while !self.wait_until(self.now() + Duration::from_millis(100), |run| {
            reached(run) || run.peer_state.aborted
        })? {
            let timeout = match self.signal() {
                Some(signal)
                    if self.session.signals.was_repeated() && since + SHORT_TIMEOUT / 6 < self.now() =>
                {
                    return Err(signal.failure());
                }
                Some(_) => SHORT_TIMEOUT,
                None if stall_timeout.is_zero() => control::TIMEOUT,
                // This is longer than the stall timeout, so that the report which names the pairs comes first.
                None => stall_timeout + 2 * self.stuck.hold + Duration::from_secs(1),
            };
            if std::mem::replace(&mut totals, self.totals()) != totals {
                since = self.now();
            } else if self.now() >= since + timeout {
                return Err(Failure::new(format!(
                    "the final drain timed out: nothing moved for {} before {goal} ({} unanswered here)",
                    show_duration(timeout),
                    totals.requests_sent.saturating_sub(totals.acks_received)
                )));
            }
        }
        Ok(())
    }
}
