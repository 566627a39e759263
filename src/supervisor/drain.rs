//! The end of a run's traffic. Two of our ends answer all that is outstanding, so that their totals
//! must agree. A C peer simply stops.

use std::time::Duration;

use super::SHORT_TIMEOUT;
use super::event_loop::Supervisor;
use super::run::Run;
use super::verdict::Interrupt;
use crate::control;
use crate::control::channel::Message;
use crate::failure::{Failure, Result};
use crate::units::show_duration;
use crate::worker::parent_link::Phase;

/// The C tool's tasks live this long after the end.
const C_LINGER: Duration = Duration::from_secs(1);
/// A C peer cannot drain and compare totals, so all we can ask is that traffic moved this recently.
const C_LAST_SECONDS: Duration = Duration::from_secs(5);
/// How long a drain may stand still once the user has repeated a signal.
const AFTER_SECOND_SIGNAL: Duration = Duration::from_millis(500);
const PROGRESS_CHECK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drain {
    /// Both ends have had all their requests answered.
    Complete,
    Skipped,
}

pub(crate) fn drain(supervisor: &mut Supervisor) -> Result<Drain> {
    let run = supervisor.run_mut();
    run.send(&Message::Stop { signal: run.interrupt().map(Interrupt::signal) });
    if !run.session.peer.is_ours() {
        return leave_c_peer(supervisor).map(|()| Drain::Skipped);
    }
    // `--cancel-sent-to` skips the drain, so that there are sends to cancel.
    if run.session.preferences.cancel_sent_to.is_some() && run.session.signals.interrupt().is_some() {
        return Ok(Drain::Skipped);
    }
    // On a busy host a short run can be over before a worker has had the CPU to begin it. One that has begun is
    // not waited for: the kernel can hold it in a send for as long as the others keep that path busy.
    drain_until(supervisor, "all tasks had started", |run| run.pool.all_have_started())?;
    supervisor.run().pool.begin_phase(Phase::Drain, supervisor.now());
    drain_until(supervisor, "this end's requests were answered", |run| run.pool.all_reached(Phase::Drain))?;
    supervisor.run_mut().send(&Message::Drained);
    drain_until(supervisor, "the peer's requests were answered", |run| run.peer.drained)?;
    supervisor.run().pool.begin_phase(Phase::Settle, supervisor.now());
    drain_until(supervisor, "all sends had completed", |run| run.pool.all_reached(Phase::Settle))?;
    Ok(if supervisor.run().peer.aborted { Drain::Skipped } else { Drain::Complete })
}

fn leave_c_peer(supervisor: &mut Supervisor) -> Result<()> {
    let run = supervisor.run_mut();
    let now = run.now();
    let profile = run.profile;
    run.pool.begin_phase(Phase::Mute, now);
    run.session.peer.abandon();
    let idle = now.since(run.timeline.last_progress);
    if profile.rdma {
        supervisor.wait_until(now + C_LINGER, |_| false)?;
    }
    // A slow pace has longer pauses than that by design.
    let pause = profile.target_rate.map_or(0.0, |rate| 1.0 / rate);
    if idle.as_secs_f64() >= C_LAST_SECONDS.as_secs_f64() + pause && supervisor.run().totals().exchanges() > 0
    {
        return Err(Failure::new(format!(
            "stalled: no exchange was completed in the last {} of the run",
            show_duration(idle)
        )));
    }
    Ok(())
}

/// A drain may take as long as it keeps moving.
fn drain_until(supervisor: &mut Supervisor, goal: &str, reached: impl Fn(&Run) -> bool) -> Result<()> {
    let mut totals = supervisor.run().totals();
    let mut since = supervisor.now();
    while !supervisor.wait_until(supervisor.now() + PROGRESS_CHECK, |run| reached(run) || run.peer.aborted)? {
        let run = supervisor.run();
        if let Some(signal) = run.interrupt()
            && run.session.signals.was_repeated()
            && run.now() > since + AFTER_SECOND_SIGNAL
        {
            return Err(signal.failure());
        }
        let timeout = longest_standstill(run);
        if std::mem::replace(&mut totals, run.totals()) != totals {
            since = run.now();
        } else if run.now() >= since + timeout {
            return Err(Failure::new(format!(
                "the final drain timed out: nothing moved for {} before {goal} ({} unanswered here)",
                show_duration(timeout),
                totals.requests_sent.saturating_sub(totals.acks_received)
            )));
        }
    }
    Ok(())
}

fn longest_standstill(run: &Run) -> Duration {
    let stall_timeout = run.profile.schedule.stall_timeout;
    if run.interrupt().is_some() {
        // On a long link the last step alone takes a round trip.
        SHORT_TIMEOUT.max(2 * run.waits.longest_median())
    } else if stall_timeout.is_zero() {
        control::TIMEOUT
    } else {
        // This is longer than the stall timeout, so that the report which names the pairs comes first.
        stall_timeout.saturating_add(2 * run.timeline.nudge_hold + Duration::from_secs(1))
    }
}
