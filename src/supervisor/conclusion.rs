//! The one way out of a run. However its phases ended, this end writes its summary, exchanges it
//! with the peer's, and collects what speaks against either for the verdict.

use std::time::Duration;

use super::drain::Drain;
use super::event_loop::Supervisor;
use super::evidence::{Capture, Subject};
use super::run::Run;
use super::verdict::{Ground, verdict};
use super::watch::Input;
use super::{SHORT_TIMEOUT, checks, path_trace, tail};
use crate::control;
use crate::control::channel::Message;
use crate::failure::{Failure, FailureKind, Result};
use crate::output::Raw;
use crate::record::{Record, Summary, Warning};
use crate::stats::Counts;
use crate::worker::parent_link::Phase;

pub(crate) fn conclude(supervisor: &mut Supervisor, outcome: Result<Drain>) -> Summary {
    close_traffic(supervisor, &outcome);
    let (mut summary, counts) = supervisor.summarise();
    judge_this_end(supervisor, &mut summary, &outcome);
    let shared = supervisor.watch().kernel_log().summary_for_peer(&summary);
    let is_drained = outcome == Ok(Drain::Complete);
    supervisor.run_mut().send(&Message::Result { summary: shared.into(), aborted: !is_drained });
    // A peer that is settling, or waiting for a late message, needs our tasks until it has sent its result.
    if outcome == Ok(Drain::Skipped) {
        supervisor.run_mut().pool.shut_down();
    }
    if supervisor.run().session.peer.is_ours() {
        receive_result(supervisor, &mut summary, is_drained);
    }
    supervisor.run_mut().pool.shut_down();
    supervisor.observe(Input::Ended);
    supervisor.watch().kernel_log().add_to(&mut summary, supervisor.run().profile);
    tail::explain(&mut summary);
    judge_run(supervisor, &mut summary, &counts);
    supervisor.run_mut().session.reporter.record(&Record::Summary(summary.clone().into()), Raw::default());
    summary
}

/// Lets the detectors finish what they have open.
fn close_traffic(supervisor: &mut Supervisor, outcome: &Result<Drain>) {
    match outcome {
        Ok(Drain::Complete) => supervisor.observe(Input::Drained),
        Ok(Drain::Skipped) => {}
        Err(failure) => {
            if supervisor.run().timeline.started.is_some()
                && matches!(
                    failure.kind,
                    FailureKind::Failed | FailureKind::WorkerFrozen | FailureKind::ProcessDied
                )
            {
                supervisor.capture(&Capture::of_failure(Subject::Failure, failure, supervisor.run()), None);
            }
            // The tasks keep their sockets, because closing one would cancel messages that are only late.
            supervisor.run().pool.begin_phase(Phase::Mute, supervisor.now());
            path_trace::add_paths(supervisor);
        }
    }
    supervisor.read_workers();
    supervisor.wait_regardless(supervisor.now() + SHORT_TIMEOUT, |run, watch| watch.faults().is_settled(run));
    supervisor.poll_connection();
    supervisor.run_mut().connection.stop_polling();
    supervisor.observe(Input::Closing);
}

/// Gives the summary the verdict that the peer is told.
fn judge_this_end(supervisor: &mut Supervisor, summary: &mut Summary, outcome: &Result<Drain>) {
    let run = supervisor.run();
    let first_fault = supervisor.watch().faults().first();
    let mut found = checks::check_end(summary, run.profile, first_fault, run.interrupt());
    match outcome {
        Err(failure) => found.push((Ground::EndedRun, name_stopped_worker(run, failure.clone()))),
        Ok(Drain::Skipped) if checks::measured_nothing(summary) => {
            let failure = Failure::new("no exchange was completed in the measured time");
            found.push((Ground::NothingMeasured, failure.cure("raise -T, or look for an outage")));
        }
        Ok(_) => {}
    }
    let failures = supervisor.failures();
    found.into_iter().for_each(|(ground, failure)| failures.add(ground, failure));
    summary.set_verdict(verdict(failures, None).as_ref().copied());
    // Every request was answered in the end, so the run was only shorter than a round trip.
    if summary.ok && checks::measured_nothing(summary) {
        summary.warnings.push(Warning::NothingMeasured);
    }
}

/// A stopped worker is the likely cause of a failure, whichever end noticed it and how.
fn name_stopped_worker(run: &Run, failure: Failure) -> Failure {
    match (run.pool.find_stopped(), failure.kind) {
        (None, _) | (_, FailureKind::WorkerFrozen) => failure,
        // The verdict adds the peer's failure to this one.
        (Some(stopped), FailureKind::AtPeer) => Failure::of_kind(FailureKind::WorkerFrozen, stopped),
        (Some(stopped), FailureKind::Failed) => Failure {
            kind: FailureKind::WorkerFrozen,
            cause: format!("{}; {stopped}", failure.cause),
            ..failure
        },
        (Some(stopped), _) => Failure { cause: format!("{}; {stopped}", failure.cause), ..failure },
    }
}

/// Adds the peer's summary to ours, and compares their totals.
fn receive_result(supervisor: &mut Supervisor, summary: &mut Summary, is_drained: bool) {
    let began = supervisor.now();
    let deadline = began + control::TIMEOUT + supervisor.run().profile.schedule.stall_timeout;
    // After a failure the peer is waited for only as long as it shows that it is alive.
    let silence = if is_drained { Duration::MAX } else { SHORT_TIMEOUT };
    supervisor.wait_regardless(deadline, |run, _| {
        let is_silent = run.now() >= began.max(run.peer.last_message) + silence;
        run.peer.result.is_some() || run.session.peer.is_lost() || is_silent
    });
    let run = supervisor.run_mut();
    let Some(mut theirs) = run.peer.result.take() else {
        run.session.peer.abandon();
        return supervisor.failures().add(Ground::PeerLost, Failure::new("the peer sent no result"));
    };
    theirs.peer = None;
    if is_drained
        && !run.peer.aborted
        && run.profile.balanced
        && let Err(failure) = checks::compare_totals(summary, &theirs)
    {
        supervisor.failures().add(Ground::TotalsDiffer, failure);
    }
    summary.peer = Some(theirs);
    // The peer may have asked for evidence after this end had written its summary.
    summary.evidence = supervisor.evidence().to_vec();
}

/// Gives the summary its final verdict.
fn judge_run(supervisor: &mut Supervisor, summary: &mut Summary, counts: &[Counts]) {
    let run = supervisor.run();
    let preferences = run.session.preferences;
    let signal = match run.interrupt() {
        Some(signal) if run.timeline.started.is_none() => Some((Ground::SignalBeforeTraffic, signal)),
        Some(signal) if run.profile.schedule.is_bounded() => Some((Ground::Signal, signal)),
        // A signal is how an endless run ends.
        _ => None,
    };
    let failures = supervisor.failures();
    if let Some((ground, signal)) = signal {
        failures.add(ground, signal.failure());
    }
    // The flows of a run that broke are not marked as having missed a gate.
    if verdict(failures, summary.peer.as_deref()).is_ok()
        && let Err(failure) = preferences.check_gates(summary, counts)
    {
        failures.add(Ground::Gate, failure);
    }
    let verdict = verdict(failures, summary.peer.as_deref());
    summary.set_verdict(verdict.as_ref().copied());
}
