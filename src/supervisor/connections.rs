//! The supervisor's watch over the connections of a run: resets, outages and paths.

use std::ops::Range;
use std::time::Duration;

use super::event_loop::Supervisor;
use super::outages::{Cause, Outage};
use super::reset_log::{Novelty, Origin, Reset, ResetCounts};
use super::resets::Seen;
use crate::control::channel::{self, Message};
use crate::record::connections::{ConnectionWarning, KernelTables, LastReset};
use crate::record::{DetectorGap, EventKind, Role, Summary, Warning};
use crate::stats::sample::Running;
use crate::sys::time::Moment;
use crate::util::failure::Result;
use crate::util::units::show_duration;
use crate::worker::parent_link::Phase;

/// However often resets fall due, the connection is polled no more often than this before them.
const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Supervisor<'_, '_> {
    /// It is called whenever the parent wakes.
    pub fn cause_resets(&mut self, now: Moment) -> Result<()> {
        self.remember_last_reset();
        if self.resets.is_requested() && self.resets.cause(&self.pool)? != Seen::Nothing {
            self.resets.log.note_requested(now);
        }
        if !self.resets.take_due(now) || self.resets.would_be_seen() == Seen::Nothing {
            return Ok(());
        }
        // The counts of the TCP paths go with them.
        if self.resets.polled.is_some_and(|polled| now >= polled + SHORTEST_POLL_INTERVAL) {
            self.poll_connection(now);
        }
        if self.session.peer.version >= channel::EVIDENCE {
            self.session.peer.send(&Message::Reset);
        }
        let seen = self.resets.cause(&self.pool)?;
        if seen != Seen::Nothing {
            self.resets.log.note_caused(seen, now);
        }
        if seen == Seen::ByParent {
            self.outages.note_reset(now);
        }
        Ok(())
    }

    /// It is called on every tick.
    pub fn watch_connections(&mut self, now: Moment) {
        self.poll_connection(now);
        self.sample_load(now);
        self.account_for_silences(now);
        self.report_outages(now);
    }

    /// Looks for a reset of the kernel's connection, so that [`Self::last_reset`] is up to date.
    pub fn poll_connection(&mut self, now: Moment) {
        self.remember_last_reset();
        let origin = self.presumed_origin();
        if let Some(earliest) = self.resets.poll(now)
            && self.resets.log.note_detected(Seen::ByParent, earliest, now, origin) == Novelty::New
        {
            self.outages.note_reset(now);
        }
    }

    /// The peer has sent `Message::Reset`.
    pub fn handle_peer_reset(&mut self) {
        if self.session.role == Role::Active || self.profile.reset_every.is_zero() {
            return;
        }
        self.remember_last_reset();
        // The kernel's connection may have gone already.
        let seen =
            if self.resets.would_be_seen() == Seen::ByWorkers { Seen::ByWorkers } else { Seen::ByParent };
        let now = self.now();
        if self.resets.log.note_announced(seen, now) == Novelty::New && seen == Seen::ByParent {
            self.outages.note_reset(now);
        }
    }

    /// A task's connections were down for this time.
    pub fn handle_reconnection(&mut self, span: Range<Moment>) {
        self.outages.add(Outage { span, cause: Cause::Reconnection });
    }

    /// The resets of the run so far. The count never falls.
    pub fn count_resets(&self) -> u64 {
        self.reset_counts().total()
    }

    pub fn last_reset(&self) -> Option<LastReset> {
        // What the workers have reported is counted only when its outage has settled.
        let log = &self.resets.log;
        let uncounted = self.outages.open_reconnection().filter(|start| {
            !log.explains(Seen::ByWorkers, *start) && log.latest.is_none_or(|latest| latest.when < *start)
        });
        let reset = uncounted.map(|when| Reset { when, origin: self.presumed_origin() }).or(log.latest)?;
        let count = self.count_resets();
        let number = count + u64::from(uncounted.is_some() && count < self.reconnections());
        Some(LastReset {
            number: number.max(1),
            asked: reset.origin == Origin::Asked,
            at: self.run_time(reset.when)?,
        })
    }

    /// It is `None` unless the run is on the kernel's RDS and all its tables could be read.
    pub fn kernel_tables(&self) -> Option<KernelTables> {
        self.resets.kernel_tables(&self.pool)
    }

    /// Traffic has ended, or is not going to move again.
    pub fn close_outages(&mut self) {
        let now = self.now();
        self.poll_connection(now);
        self.sample_load(now);
        self.account_for_silences(now);
        if let Some(standstill) = self.outages.standstill.take() {
            self.account_for_silence(standstill, now, self.profile.window, self.exchanges);
        }
        // A stall is never put down to the load, and is an outage however short its limit.
        if let Some(since) = self.stalled_since() {
            self.outages
                .add(Outage { span: since..self.outages.last_tick.unwrap_or(now), cause: Cause::Stall });
        }
        self.report_outages(Moment::NEVER);
        self.resets.polled = None;
    }

    /// It is also called for the summary so far.
    pub fn summarise_connections(&self, summary: &mut Summary) {
        let (counts, report) = (self.reset_counts(), self.resets.report());
        (summary.resets, summary.unasked_resets) = (counts.total(), counts.unasked);
        (summary.outages, summary.tcp_paths) = (self.outages.summary(), report.tcp_paths);
        let (count, counter_growth) = (counts.unasked, report.counter_growth);
        let resets = (count > 0).then_some(match report.storm_resets {
            0 => ConnectionWarning::UnaskedResets { count, counter_growth },
            _ => ConnectionWarning::ResetStorm { count, counter_growth },
        });
        summary.warnings.extend(resets.into_iter().chain(self.outages.starvation()).map(Warning::Connection));
        let gaps = [
            report.is_unreadable.then_some(DetectorGap::ConnectionUnreadable),
            self.outliers
                .flows
                .iter()
                .any(|flow| flow.here.lacks_waits())
                .then_some(DetectorGap::NoWaitStatistics),
            self.stuck.gap,
        ];
        summary.warnings.extend(gaps.into_iter().flatten().map(Warning::DetectorOff));
    }

    /// When the silence began of the first pair that stalled at this end. Others may have moved to the end.
    fn stalled_since(&self) -> Option<Moment> {
        let stall = self.evidence.all.iter().find(|it| it.found_here && it.incident.kind == "stall")?;
        let start = stall.at - self.profile.schedule.stall_timeout.as_secs_f64();
        Some(Moment(self.origin?.0.saturating_add_signed((start * 1e9) as i64)))
    }

    fn reset_counts(&self) -> ResetCounts {
        self.resets.log.counts(self.reconnections())
    }

    fn reconnections(&self) -> u64 {
        self.pool.stats().map(|(_, stats)| stats.resets.get()).max().unwrap_or(0)
    }

    /// An older client does not announce the resets of its `--reset-every`, so all are taken for those.
    fn presumed_origin(&self) -> Origin {
        let is_unannounced = self.session.role == Role::Passive
            && self.session.peer.version < channel::EVIDENCE
            && !self.profile.reset_every.is_zero();
        if is_unannounced { Origin::Asked } else { Origin::Unasked }
    }

    /// Notes what has held since the last tick, while there is to be traffic.
    fn sample_load(&mut self, now: Moment) {
        if self.resets.polled.is_none() || self.pool.phase() >= Phase::Mute {
            return;
        }
        let exchanges = self.totals().exchanges();
        self.outages.last_tick = Some(now);
        let traffic_moved = std::mem::replace(&mut self.outages.exchanges, exchanges) != exchanges;
        let since = self.outages.standstill.take().map_or(now, |standstill| standstill.start);
        self.outages.standstill =
            self.awaits_traffic().then_some(if traffic_moved { now } else { since }..now);
    }

    /// Whether a time without exchanges would be against the run's will.
    fn awaits_traffic(&self) -> bool {
        let (phase, totals) = (self.pool.phase(), self.totals());
        let is_unlimited = self.profile.target_rate.is_none() && self.profile.schedule.count.is_none();
        if !self.profile.makes_requests {
            !self.peer_state.drained
        } else if phase >= Phase::Drain {
            !self.pool.all_reached(Phase::Drain)
        } else {
            is_unlimited || totals.requests_sent > totals.acks_received
        }
    }

    fn account_for_silences(&mut self, now: Moment) {
        // What is a long silence for a flow of small messages can be one transfer of another flow.
        for (workers, flow) in self.profile.parts(self.pool.all()) {
            let gaps =
                self.pool.slots[workers.clone()].iter().filter_map(|slot| slot.stats.longest_gap.take());
            if let Some(silence) = gaps.max_by_key(|gap| gap.end.nanos_since(gap.start))
                // The first exchanges wait for connections and cold memory.
                && self.origin.is_some_and(|origin| silence.end > origin || self.resets.log.counts(0).total() > 0)
            {
                self.account_for_silence(silence, now, flow.window, self.totals_of(workers).exchanges());
            }
        }
    }

    /// The silent pair is one of those that have completed `exchanges` through a `window`.
    fn account_for_silence(&mut self, silence: Range<Moment>, now: Moment, window: u64, exchanges: u64) {
        // One pair can be silent for long merely because the others keep the hosts busy.
        let running =
            now.since(self.started).saturating_sub(silence.end.since(silence.start)).max(self.busy_time);
        let round = running.mul_f64(window as f64 / exchanges.max(1) as f64);
        self.outages.note_silence(silence, round);
    }

    fn report_outages(&mut self, now: Moment) {
        for Outage { span, cause } in self.outages.settled(now, &self.outliers.flows) {
            if cause == Cause::Reconnection {
                let (detected, origin) = (self.now(), self.presumed_origin());
                self.resets.log.note_detected(Seen::ByWorkers, span.start, detected, origin);
            }
            let length = span.end.since(span.start);
            let (seconds, length) = (length.as_secs_f64(), show_duration(length));
            let (kind, text) = match cause {
                Cause::Starvation => (EventKind::Starved { seconds }, format!("starved of CPU for {length}")),
                Cause::Unknown | Cause::Stall => {
                    (EventKind::Outage { seconds, reset: false }, format!("outage of {length}"))
                }
                Cause::KernelReset | Cause::Reconnection => {
                    (EventKind::Outage { seconds, reset: true }, format!("outage of {length} (reset)"))
                }
            };
            self.report(kind, span.start, text);
        }
        // Rates that a reset or an outage has disturbed say nothing of how steadily the tasks were scheduled.
        let disturbed = self.resets.log.latest.map(|reset| reset.when).max(self.outages.latest_end);
        if self.origin.is_some_and(|origin| disturbed > Some(origin)) {
            self.sampler.rates.fill(Running::default());
        }
    }
}
