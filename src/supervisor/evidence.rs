//! Recording what both ends knew at a fault or a stall. The end that finds it records its own side
//! and asks the peer for the other, and each side goes into that end's summary.

use std::time::Duration;

use super::event_loop::Supervisor;
use crate::control::channel::{self, Message};
use crate::record::connections::{LastReset, TcpPathState};
use crate::record::evidence::{Action, Evidence, HistoryEntry, Incident};
use crate::record::{FaultKind, RDS_TCP, Timestamp};
use crate::sys::time::Moment;
use crate::util::failure::Failure;
use crate::worker::WorkerId;

/// A run that keeps going has evidence of its first fault, and of one for each such time after it.
const CAPTURE_EVERY: Duration = Duration::from_secs(60);
/// The most that one end finds. It keeps as many again for the peer.
const MOST_FOUND: usize = 8;
const RESETS_KEPT: usize = 8;
/// The time for finding a task's path, and how long the paths must be quiet for one attempt.
const PATH_TIMEOUT: Duration = Duration::from_secs(2);
const QUIET: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct EvidenceLog {
    pub all: Vec<Evidence>,
    next_due: Moment,
    /// The latest resets, oldest first.
    resets: Vec<LastReset>,
}

impl Supervisor<'_, '_> {
    /// Records evidence of an incident at this end unless there is enough, and returns its id.
    pub fn capture_if_due(&mut self, incident: Incident) -> Option<u64> {
        let found = self.evidence.all.iter().filter(|evidence| evidence.found_here).count();
        (self.now() >= self.evidence.next_due && found < MOST_FOUND).then(|| self.capture_anew(incident))
    }

    pub fn capture_anew(&mut self, incident: Incident) -> u64 {
        self.evidence.next_due = self.now() + CAPTURE_EVERY;
        // The active end's ids are even and the passive end's odd.
        self.capture(2 * self.evidence.all.len() as u64 + self.session.role as u64, incident)
    }

    /// Records evidence of a failure that concerns no pair in particular. If a task has died or is
    /// stopped, the history is that of the pair that it served last.
    pub fn capture_failure(&mut self, kind: &str, failure: &Failure) {
        if self.evidence.all.iter().all(|known| known.incident.kind != kind) {
            let halted = self.pool.find_halted();
            let peer = halted.and_then(|worker| {
                Some(self.profile.peer_number(worker, self.pool.slots[worker.index()].history.latest_pair()?))
            });
            self.capture_anew(Incident {
                kind: kind.into(),
                text: failure.to_string(),
                task: halted.map(|worker| worker.0),
                peer_task: peer.map(|peer| peer.0),
                ..Incident::default()
            });
        }
    }

    /// If there is evidence with this id already, it is kept under the new description.
    pub fn capture(&mut self, id: u64, mut incident: Incident) -> u64 {
        incident.flow = incident.task.and_then(|task| self.profile.flow_name(WorkerId(task)));
        if self.session.peer.version >= channel::EVIDENCE {
            self.session.peer.send(&Message::Capture { id, incident: incident.clone() });
        }
        self.record_evidence(id, incident);
        id
    }

    /// Records this end's side of an incident that either end has found.
    pub fn record_evidence(&mut self, id: u64, incident: Incident) {
        // The run is about to end, and another reset would take the message's path away.
        if !self.profile.keep_going && incident.sequence.is_some() {
            self.resets.stop();
        }
        if self.evidence.all.len() < 2 * MOST_FOUND && self.evidence.all.iter().all(|known| known.id != id) {
            let evidence = self.gather(id, &incident);
            self.evidence.all.push(evidence);
        }
        let latest = self.pair_history(id, &incident);
        let Some(evidence) = self.evidence.all.iter_mut().find(|known| known.id == id) else { return };
        // A loss that proves to be a reordering needs the history up to the message's arrival.
        if evidence.found_here && evidence.incident.kind == FaultKind::Lost.name() {
            evidence.history = latest;
        }
        // A send that failed is the finder's own. Every other fault is in a message that came to it.
        let was_sent_here = evidence.found_here == (incident.kind == FaultKind::Failed.name());
        let action = if was_sent_here { Action::Sent } else { Action::Received };
        let entry = evidence.history.iter().rfind(|entry| {
            entry.action == action && entry.sequence.is_some() && entry.sequence == incident.sequence
        });
        evidence.incident = Incident { message: entry.map(|entry| entry.message), ..incident };
    }

    /// It is called before another reset can become the last one.
    pub fn remember_last_reset(&mut self) {
        let Some(reset) = self.last_reset() else { return };
        let resets = &mut self.evidence.resets;
        // A reset that was detected first can prove to be one that the peer announces.
        resets.retain(|known| known.number != reset.number && known.at != reset.at);
        resets.push(reset);
        resets.drain(..resets.len().saturating_sub(RESETS_KEPT));
    }

    fn is_found_here(&self, id: u64) -> bool {
        id % 2 == self.session.role as u64
    }

    /// This end's task in an incident, and then the peer's.
    fn pair_of(&self, id: u64, incident: &Incident) -> (Option<u16>, Option<u16>) {
        if self.is_found_here(id) {
            (incident.task, incident.peer_task)
        } else {
            (incident.peer_task, incident.task)
        }
    }

    fn pair_history(&self, id: u64, incident: &Incident) -> Vec<HistoryEntry> {
        let (Some(own), Some(other)) = self.pair_of(id, incident) else { return Vec::new() };
        let run_time = |when| self.run_time(when).unwrap_or_default();
        let slot = self.pool.slots.get(usize::from(own));
        slot.map(|slot| slot.history.read(self.profile.peer_index(WorkerId(own), other), run_time))
            .unwrap_or_default()
    }

    fn gather(&mut self, id: u64, incident: &Incident) -> Evidence {
        self.poll_connection(self.now());
        let (own, other) = self.pair_of(id, incident);
        self.remember_last_reset();
        let mut earlier_resets = self.evidence.resets.clone();
        let (last_reset, ports) = (earlier_resets.pop(), self.profile.first_ports);
        Evidence {
            id,
            incident: Incident::default(),
            found_here: self.is_found_here(id),
            time: Timestamp::now(),
            at: self.run_time(self.now()).unwrap_or_default(),
            port: ports.zip(own).map(|(ports, task)| ports.here.wrapping_add(task)),
            peer_port: ports.zip(other).map(|(ports, task)| ports.peer.wrapping_add(task)),
            last_reset,
            earlier_resets,
            path: None,
            history: self.pair_history(id, incident),
            tables: self.kernel_tables(),
            kernel_counters: self.sampler.kernel_counters_so_far(),
            kernel_log: self.recent_kernel_lines(),
        }
    }

    /// Adds the path of this end's task to the evidence of a run whose tasks have stopped sending.
    pub fn trace_paths(&mut self) {
        let deadline = self.now() + PATH_TIMEOUT;
        // Evidence that the peer asks for meanwhile gets its path too.
        for index in 0.. {
            let Some(Evidence { port, tables, .. }) = self.evidence.all.get(index) else { return };
            let is_tcp = tables.is_some() && self.profile.transport == RDS_TCP;
            if let Some(port) = port.filter(|_| is_tcp) {
                self.evidence.all[index].path = self.trace_path(port, deadline);
            }
        }
    }

    /// The kernel picks a socket's path by a secret hash and does not tell it. So the task sends a
    /// ping while all paths are quiet, and its path is the one to which something gets written.
    fn trace_path(&mut self, port: u16, deadline: Moment) -> Option<TcpPathState> {
        while self.now() < deadline {
            if !self.paths_written_to(|_| {}).is_empty() {
                continue;
            }
            if let [path] = &self.paths_written_to(|run| run.pool.ask_for_ping(port))[..] {
                return Some(path.clone());
            }
        }
        None
    }

    /// The paths to which RDS writes in a short time that begins with `action`.
    fn paths_written_to(&mut self, action: impl FnOnce(&Self)) -> Vec<TcpPathState> {
        let paths = |run: &Self| run.kernel_tables().map(|tables| tables.paths).unwrap_or_default();
        let before = paths(self);
        action(self);
        let _ = self.wait_regardless(self.now() + 10 * QUIET, |run| run.pool.all_have_read_command());
        let _ = self.wait_regardless(self.now() + QUIET, |_| false);
        let written = |path: &TcpPathState| (path.local, path.peer, path.transfer.map(|it| it.written_bytes));
        let is_unchanged = |path: &TcpPathState| before.iter().any(|then| written(then) == written(path));
        paths(self).into_iter().filter(|path| !is_unchanged(path)).collect()
    }
}
