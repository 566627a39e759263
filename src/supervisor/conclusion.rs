//! The one way out of a run. However its phases ended, this end writes its summary, exchanges it
//! with the peer's, and judges both.

use super::drain::{Drain, SHORT_TIMEOUT};
use super::event_loop::Supervisor;
use super::{tail, verdict};
use crate::control;
use crate::control::channel::Message;
use crate::output::Raw;
use crate::record::{EventKind, FaultKind, Help, Record, Summary, Timestamp, Warning};
use crate::stats::Counts;
use crate::sys::time::Moment;
use crate::util::failure::{Failure, FailureKind, Result};
use crate::worker::parent_link::Phase;
use std::time::Duration;

impl Supervisor<'_, '_> {
    pub fn conclude(&mut self, outcome: Result<Drain>) -> Summary {
        let drain = *outcome.as_ref().unwrap_or(&Drain::Skipped);
        if let Err(failure) = &outcome {
            if self.evidence.all.is_empty()
                && self.origin.is_some()
                && matches!(failure.kind, FailureKind::Failed | FailureKind::WorkerFrozen)
            {
                self.capture_failure("failure", failure);
            }
            // The tasks keep their sockets, because closing one would cancel messages that are only late.
            self.pool.begin_phase(Phase::Mute, self.now());
            self.trace_paths();
        }
        if drain == Drain::Complete {
            self.stuck.close();
        }
        let aborts_soundly = outcome == Ok(Drain::Skipped);
        let outcome = outcome.map(drop).and(self.settle_faults());
        let outcome = outcome
            .and(self.finish_kernel_log().inspect_err(|failure| self.capture_failure("kernel", failure)));
        self.close_fault_log();
        self.close_outages();
        let (mut summary, counts) = self.summarise();
        let own = outcome
            .map_err(|failure| self.name_stopped_worker(failure))
            .and_then(|()| self.judge_own(&mut summary, drain));
        summary.set_verdict(own.as_ref().copied());
        let aborted = drain == Drain::Skipped;
        let shared = self.kernel_watch.summary_for_peer(&summary);
        self.session.peer.send(&Message::Result { summary: shared.into(), aborted });
        // A peer that is settling, or waiting for a late message, needs our tasks until it has sent its result.
        if aborts_soundly {
            self.pool.shut_down();
        }
        let agreed = self.exchange_results(&mut summary, drain);
        self.pool.shut_down();
        // Closing the sockets runs kernel code too.
        let agreed = agreed.and(self.finish_kernel_log());
        self.summarise_kernel_log(&mut summary);
        self.report_outliers(Moment::NEVER);
        tail::explain(&mut summary);
        let sound = verdict::join(own, summary.peer.as_deref()).and(agreed);
        let verdict = match self.signal() {
            // Before any exchange there is nothing to call healthy or broken.
            Some(signal) if self.started == Moment::NEVER => Err(signal.failure()),
            Some(signal) if self.profile.schedule.is_bounded() => sound.and(Err(signal.failure())),
            _ => sound.and_then(|()| self.session.preferences.check_gates(&mut summary, &counts)),
        };
        summary.set_verdict(verdict.as_ref().copied());
        self.session.reporter.record(&Record::Summary(summary.clone().into()), Raw::default());
        summary
    }

    /// Waits until the faults that have been counted have their right names and a description.
    fn settle_faults(&mut self) -> Result<()> {
        let is_settled = |run: &Self| {
            !run.fault_log.has_pending()
                && (run.fault_log.first.is_some() || !run.profile.classic || !run.faults().any())
        };
        self.read_workers()
            .and(self.wait_regardless(self.now() + SHORT_TIMEOUT, is_settled))
            .and(self.confirm_losses(Moment::NEVER))
    }

    /// Reports the summary of the run up to now, which goes on.
    pub fn report_so_far(&mut self) {
        self.sampler.collect(&self.pool, self.figures);
        let (mut summary, _) = self.summarise();
        summary.ok = !summary.faults.any();
        let phase = if self.is_measuring { "" } else { " (still warming up)" };
        let text = crate::output::so_far::line(&summary) + phase;
        self.report(EventKind::SoFar { summary: summary.into() }, self.now(), text);
    }

    /// This end's summary without a verdict, and the counts behind each of its flows, named or not.
    pub fn summarise(&mut self) -> (Summary, Vec<Counts>) {
        let profile = self.profile;
        let mut summary = Summary {
            time: Timestamp::now(),
            transport: Some(profile.transport.clone()),
            target_rate: profile.target_rate,
            network: self.network.as_ref().map(|meter| meter.growth()),
            totals: self.totals(),
            ..Summary::default()
        };
        let counts = self.sampler.summarise(&mut summary);
        verdict::count_everything(&self.pool, self.pool.all(), &mut summary);
        summary.faults = self.faults();
        summary.evidence = self.evidence.all.clone();
        let given = |help| {
            if help == Help::Nudge { self.stuck.nudges } else { self.pool.total(|stats| &stats.help[help]) }
        };
        summary.help = Help::ALL
            .into_iter()
            .filter(|help| given(*help) > 0)
            .map(|help| (help.name().into(), given(help)))
            .collect();
        // Pings, probes and timers that made no difference are only counted.
        let suspicious = [Help::Nudge, Help::CongestionTimer, Help::ErrorPassedOver]
            .into_iter()
            .filter(|help| given(*help) > 0 && summary.faults.of(FaultKind::Stuck) == 0);
        summary.warnings.extend(suspicious.map(|help| Warning::Helped { help, count: given(help) }));
        self.summarise_connections(&mut summary);
        self.summarise_kernel_log(&mut summary);
        if self.origin.is_some() && !self.is_measuring {
            summary.warnings.push(Warning::EndedInWarmup);
        }
        verdict::add_warnings(&mut summary, profile, self.sampler.rates[0]);
        let counts = if profile.flows.is_empty() { vec![counts] } else { self.summarise_flows(&mut summary) };
        self.figures.complete_summary(&mut summary, &self.pool);
        (summary, counts)
    }

    fn judge_own(&self, summary: &mut Summary, drain: Drain) -> Result<()> {
        let measured_nothing = summary.traffic.totals.acks_received + summary.traffic.totals.acks_sent == 0;
        if let Some(signal) = self.signal()
            && measured_nothing
            && summary.traffic.seconds < 1.0
            && !summary.faults.any()
        {
            return Err(signal.failure());
        }
        verdict::judge_own(summary, self.profile, self.fault_log.first.as_deref(), self.signal())?;
        match drain {
            _ if !measured_nothing => {}
            // Every request was answered in the end, so the run was only shorter than a round trip.
            Drain::Complete => summary.warnings.push(Warning::NothingMeasured),
            Drain::Skipped => {
                return Err(Failure::new("no exchange was completed in the measured time")
                    .cure("raise -T, or look for an outage"));
            }
        }
        Ok(())
    }

    /// A stopped worker is the likely cause of a failure, whichever end noticed it and how.
    fn name_stopped_worker(&self, failure: Failure) -> Failure {
        match (self.pool.find_stopped(), failure.kind) {
            (None, _) | (_, FailureKind::WorkerFrozen) => failure,
            // The peer's failure is added to this one when the verdicts are joined.
            (Some(stopped), FailureKind::AtPeer) => Failure::of_kind(FailureKind::WorkerFrozen, stopped),
            (Some(stopped), _) => Failure { cause: format!("{}; {stopped}", failure.cause), ..failure },
        }
    }

    /// Gets the peer's summary, and says what it adds to the verdict.
    fn exchange_results(&mut self, summary: &mut Summary, drain: Drain) -> Result<()> {
        if !self.session.peer.is_ours() {
            return Ok(());
        }
        let drained = drain == Drain::Complete;
        let deadline = self.now() + control::TIMEOUT + self.profile.schedule.stall_timeout;
        // After a failure the peer is waited for only as long as it shows that it is alive.
        let silence = if drained { Duration::MAX } else { SHORT_TIMEOUT };
        let (began, mut meanwhile) = (self.now(), Ok(()));
        while self.peer_state.result.is_none()
            && !self.session.peer.is_lost()
            && let limit = deadline.min(began.max(self.last_message) + silence)
            && self.now() < limit
        {
            // The consequences of a fault must not cost the peer's result, or the next run of a sweep.
            let has_ended = |run: &Self| run.peer_state.result.is_some() || run.session.peer.is_lost();
            meanwhile = meanwhile.and(self.wait_until(limit, has_ended).map(drop));
        }
        let Some(mut theirs) = self.peer_state.result.take() else {
            self.session.peer.abandon();
            return meanwhile.and(Err(Failure::new("the peer sent no result")));
        };
        theirs.peer = None;
        let mut agreed = verdict::judge_peer(&theirs);
        if drained && !self.peer_state.aborted && self.profile.balanced {
            agreed = agreed.and_then(|()| verdict::compare_totals(summary, &theirs));
        }
        summary.peer = Some(theirs);
        // The peer may have asked for evidence after this end had written its summary.
        summary.evidence = self.evidence.all.clone();
        agreed.and(meanwhile)
    }
}
