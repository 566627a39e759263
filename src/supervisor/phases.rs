//! The phases of a run, from forked workers to the end of the measurement.

use std::time::Duration;

use super::SHORT_TIMEOUT;
use super::drain::{Drain, drain};
use super::event_loop::Supervisor;
use super::intervals::Intervals;
use super::run::Run;
use super::watch::Input;
use crate::control::channel::Message;
use crate::failure::{Context, Failure, Result};
use crate::record::EventKind;
use crate::stdout;
use crate::sys::time::Moment;
use crate::units::show_duration;
use crate::worker::parent_link::Phase;

/// The C tool's tasks start this long after the handshake.
const C_START_DELAY: Duration = Duration::from_secs(2);

/// A C active end that closes this much before its `-T` has died or been interrupted.
const C_EARLY: Duration = Duration::from_millis(1500);

/// Touching tens of gigabytes of buffers takes a while.
const SETUP_TIMEOUT: Duration = Duration::from_secs(300);

/// Returns the failure that ended the run early, if one did.
pub(crate) fn go_through(supervisor: &mut Supervisor) -> Result<Drain> {
    await_ready(supervisor)?;
    let mut intervals = Intervals::new(supervisor.run().profile.flows.len());
    let measured = measure(supervisor, &mut intervals).and_then(|()| check_c_ending(supervisor.run()));
    let run = supervisor.run_mut();
    run.share_waits(run.now());
    run.connection.stop_resets();
    intervals.close(supervisor);
    measured?;
    drain(supervisor)
}

fn await_ready(supervisor: &mut Supervisor) -> Result<()> {
    let deadline = supervisor.now() + SETUP_TIMEOUT;
    let mut ready =
        supervisor.wait_until(deadline, |run| run.pool.all_reached(Phase::Setup) || run.must_stop())?;
    supervisor.run_mut().send(&Message::Ready);
    ready &= supervisor.wait_until(deadline, |run| run.peer.ready || run.must_stop())?;
    let run = supervisor.run_mut();
    if ready && run.profile.classic && !run.must_stop() {
        run.session.reporter.progress("negotiated options, tasks will start in 2 seconds");
        if !run.session.peer.is_ours() {
            supervisor.wait_until(supervisor.now() + C_START_DELAY, |run| run.must_stop())?;
        }
    }
    let run = supervisor.run_mut();
    match run.interrupt() {
        Some(signal) => {
            run.send(&Message::Stop { signal: Some(signal.signal()) });
            Err(signal.failure())
        }
        // A short run can be over at the peer before its start has been seen here.
        None if ready && run.peer.ready && run.session.peer.is_ours() && !run.peer.aborted => Ok(()),
        None if run.must_stop() => Err(Failure::new("the peer left before the run: its output says why")),
        None if ready => Ok(()),
        None => {
            Err(Failure::new(format!("the tasks were not ready within {}", show_duration(SETUP_TIMEOUT))))
        }
    }
}

/// Returns when the measurement is over, with its last interval still open.
fn measure(supervisor: &mut Supervisor, intervals: &mut Intervals) -> Result<()> {
    let schedule = supervisor.run().profile.schedule;
    let mut origin = begin_traffic(supervisor);
    if !schedule.warmup.is_zero() {
        supervisor.run().pool.begin_phase(Phase::Warm, origin);
        if supervisor.wait_until(origin + schedule.warmup, |run| run.must_stop())? {
            return Ok(());
        }
        origin = match schedule.count {
            Some(_) => pause_after_warmup(supervisor)?,
            None => discard_warmup(supervisor.run_mut()),
        };
    }
    let run = supervisor.run_mut();
    // A count or a pace starts afresh. Other tasks have nothing to change, and are left undisturbed.
    if schedule.warmup.is_zero() || schedule.count.is_some() || run.profile.has_pace() {
        run.pool.begin_phase(Phase::Measure, origin);
    }
    run.timeline.origin = Some(origin);
    run.timeline.is_measuring = true;
    run.report(EventKind::Measuring, origin, "measuring".into());
    if let Some(delay) = run.session.preferences.abort_after {
        crate::sys::signals::die_after(delay.max(Duration::from_micros(1))).cannot("set the alarm")?;
    }
    sample_until_over(supervisor, intervals, origin)
}

fn begin_traffic(supervisor: &mut Supervisor) -> Moment {
    let run = supervisor.run_mut();
    run.session.reporter.progress("Starting up....");
    let now = run.sampler.begin(&run.pool);
    run.timeline.started = Some(now);
    run.timeline.last_progress = now;
    run.timeline.origin = Some(now + run.profile.schedule.warmup);
    run.connection.start(now);
    supervisor.observe(Input::TrafficBegins);
    now
}

fn discard_warmup(run: &mut Run) -> Moment {
    run.sampler.discard(&run.pool, run.figures)
}

/// Ends the warm-up of a run with a count, and returns when the measurement begins. Both ends
/// stop, forget what they have counted, and only then let the other go on, so that both measure
/// exactly the counted requests.
fn pause_after_warmup(supervisor: &mut Supervisor) -> Result<Moment> {
    supervisor.run().pool.begin_phase(Phase::Pause, supervisor.now());
    supervisor.wait_until(Moment::NEVER, |run| run.pool.all_reached(Phase::Pause) || run.must_stop())?;
    let run = supervisor.run_mut();
    if !run.session.peer.is_ours() {
        return Ok(discard_warmup(run));
    }
    run.send(&Message::Paused { requests: run.totals().requests_sent });
    supervisor.wait_until(Moment::NEVER, |run| run.peer.paused_after.is_some() || run.must_stop())?;
    await_acks_counted(supervisor, supervisor.run().peer.paused_after.unwrap_or(0))?;
    discard_warmup(supervisor.run_mut());
    supervisor.run_mut().send(&Message::Measuring);
    supervisor.wait_until(Moment::NEVER, |run| run.peer.measuring || run.must_stop())?;
    let run = supervisor.run_mut();
    Ok(run.sampler.begin(&run.pool))
}

/// The peer can get an ack, and say so, before the worker that sent it has counted it.
fn await_acks_counted(supervisor: &mut Supervisor, acks: u64) -> Result<()> {
    let is_counted =
        |run: &Run| run.totals().acks_sent >= acks || !run.profile.balanced || run.pool.faults().any();
    let deadline = supervisor.now() + SHORT_TIMEOUT;
    while supervisor.now() < deadline
        && !supervisor.wait_until(supervisor.now() + Duration::from_millis(1), is_counted)?
    {}
    Ok(())
}

fn sample_until_over(supervisor: &mut Supervisor, intervals: &mut Intervals, origin: Moment) -> Result<()> {
    let schedule = supervisor.run().profile.schedule;
    let planned_end = origin.limited_by(schedule.time);
    let end = if supervisor.run().is_active() { planned_end } else { Moment::NEVER };
    let mut boundary = origin + schedule.interval;
    let mut has_told_count = false;
    loop {
        // The end closes the last interval, and a boundary right beside it would leave a sliver.
        let at_the_end =
            boundary.since(planned_end).max(planned_end.since(boundary)) < schedule.interval / 20;
        let deadline = end.min(if at_the_end { boundary + schedule.interval } else { boundary });
        supervisor.wait_until(deadline, |run| is_over(run) || (!has_told_count && is_count_done(run)))?;
        let run = supervisor.run_mut();
        if !has_told_count && is_count_done(run) {
            has_told_count = true;
            run.send(&Message::Drained);
        }
        let now = run.now();
        if is_over(run) && schedule.count.is_some() && run.peer.drained {
            let requests = run.totals().requests_received;
            return await_acks_counted(supervisor, requests);
        } else if is_over(run) || now >= end {
            return Ok(());
        } else if now >= deadline {
            intervals.close(supervisor);
            supervisor.handle_events();
            while boundary <= now {
                boundary = boundary + schedule.interval;
            }
        }
    }
}

fn is_count_done(run: &Run) -> bool {
    run.profile.schedule.count.is_some() && run.pool.all_reached(Phase::Measure)
}

/// Whether the measurement is to end now, whatever the clock says.
fn is_over(run: &Run) -> bool {
    let is_peer_done = run.peer.drained || !run.session.peer.is_ours();
    run.must_stop() || (run.is_active() && ((is_count_done(run) && is_peer_done) || has_lost_its_reader(run)))
}

/// An endless run is pointless once nobody reads its results.
fn has_lost_its_reader(run: &Run) -> bool {
    !run.profile.schedule.is_bounded()
        && run.session.preferences.only_stdout
        && run.timeline.exchanges > 0
        && stdout::reader_has_gone()
}

/// A C peer's death looks like the end of the run, unless it comes at the wrong time.
fn check_c_ending(run: &Run) -> Result<()> {
    let planned_end = run.timeline.origin.unwrap_or(Moment::NEVER).limited_by(run.profile.schedule.time);
    let early = run.is_active()
        || !run.timeline.is_measuring
        || (planned_end != Moment::NEVER && run.now() + C_EARLY < planned_end);
    if !run.session.peer.is_ours() && run.peer.stop && early && run.interrupt().is_none() {
        return Err(Failure::new(
            "the peer closed the control connection before the end of the run: it has died or failed",
        ));
    }
    Ok(())
}
