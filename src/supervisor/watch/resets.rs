//! The resets of a run's connection: those that it asked for, and the others.

use super::reset_log::{Novelty, Origin, Reset, ResetLog};
use super::{Detector, Finding, Input, Tick};
use crate::control::channel::Message;
use crate::record::connections::{ConnectionWarning, LastReset};
use crate::record::{DetectorGap, Summary, Warning};
use crate::supervisor::connection::{ConnectionEvent, Seen};
use crate::supervisor::run::Run;
use crate::sys::time::Moment;

const RESETS_KEPT: usize = 8;

#[derive(Default)]
pub(crate) struct ResetWatch {
    log: ResetLog,
    /// The start of a reconnection that tasks have reported. It is counted only when its outage is over.
    reconnecting: Option<Moment>,
    /// The latest resets, oldest first.
    recent: Vec<LastReset>,
}

impl ResetWatch {
    /// The resets of the run so far. The count never falls.
    pub(crate) fn count(&self, run: &Run) -> u64 {
        self.log.counts(reconnections(run)).total()
    }

    /// The latest resets as of the last input, oldest first.
    pub(crate) fn recent(&self) -> &[LastReset] {
        &self.recent
    }

    fn last_reset(&self, run: &Run) -> Option<LastReset> {
        let latest = self.log.latest();
        let uncounted = self.reconnecting.filter(|start| {
            !self.log.explains(Seen::ByWorkers, *start) && latest.is_none_or(|latest| latest.when < *start)
        });
        let reset = uncounted.map(|when| Reset { when, origin: Origin::Unasked }).or(latest)?;
        let count = self.count(run);
        let number = count + u64::from(uncounted.is_some() && count < reconnections(run));
        Some(LastReset {
            number: number.max(1),
            asked: reset.origin == Origin::Asked,
            at: run.run_time(reset.when)?,
        })
    }

    fn remember_last_reset(&mut self, run: &Run) {
        let Some(reset) = self.last_reset(run) else { return };
        // A reset that was detected first can prove to be one that the peer announces.
        self.recent.retain(|known| known.number != reset.number && known.at != reset.at);
        self.recent.push(reset);
        self.recent.drain(..self.recent.len().saturating_sub(RESETS_KEPT));
    }

    /// Returns whether the input is news of a reset of the kernel's connection.
    fn note(&mut self, &Tick { now, input, run }: &Tick) -> bool {
        match input {
            Input::Connection(ConnectionEvent::Caused(seen)) => {
                self.log.note_caused(seen, now);
                return seen == Seen::ByParent;
            }
            Input::Connection(ConnectionEvent::Detected { earliest }) => {
                return self.log.note_detected(Seen::ByParent, earliest, now) == Novelty::New;
            }
            Input::Message(Message::Reset) if !run.is_active() && !run.profile.reset_every.is_zero() => {
                // The kernel's connection may have gone already.
                let seen = match run.connection.would_be_seen() {
                    Seen::ByWorkers => Seen::ByWorkers,
                    Seen::ByParent | Seen::Nothing => Seen::ByParent,
                };
                return self.log.note_announced(seen, now) == Novelty::New && seen == Seen::ByParent;
            }
            Input::Connection(ConnectionEvent::Requested) => self.log.note_requested(now),
            Input::Connection(ConnectionEvent::Storm { total }) => self.log.note_storm(total, now),
            Input::Found(&Finding::Reconnecting { since }) => self.reconnecting = Some(since),
            Input::Found(&Finding::Outage { start, end, is_reconnection: true }) => {
                self.reconnecting.take_if(|since| *since <= end);
                self.log.note_detected(Seen::ByWorkers, start, now);
            }
            _ => {}
        }
        false
    }
}

impl Detector for ResetWatch {
    fn observe(&mut self, tick: &Tick) -> Vec<Finding> {
        self.remember_last_reset(tick.run);
        let before = self.log.latest();
        let kernel_reset = self.note(tick).then_some(Finding::KernelReset);
        let latest = self.log.latest().filter(|latest| Some(*latest) != before);
        latest.map(|reset| Finding::Reset(reset.when)).into_iter().chain(kernel_reset).collect()
    }

    fn summarise(&self, run: &Run, summary: &mut Summary) {
        let counts = self.log.counts(reconnections(run));
        let report = run.connection.report();
        summary.resets = counts.total();
        summary.unasked_resets = counts.unasked;
        summary.tcp_paths = report.tcp_paths;
        let count = counts.unasked;
        let counter_growth = report.counter_growth;
        if count > 0 {
            summary.warnings.push(Warning::Connection(match report.storm_resets {
                0 => ConnectionWarning::UnaskedResets { count, counter_growth },
                _ => ConnectionWarning::ResetStorm { count, counter_growth },
            }));
        }
        if report.is_unreadable {
            summary.warnings.push(Warning::DetectorOff(DetectorGap::ConnectionUnreadable));
        }
    }
}

/// The most that any worker has counted.
fn reconnections(run: &Run) -> u64 {
    run.pool.stats().map(|(_, stats)| stats.resets.get()).max().unwrap_or(0)
}
