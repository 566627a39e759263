//! What both ends knew at a fault or a stall. The end that finds it records its own side and asks the peer
//! for the other, and each side goes into that end's summary.

use std::time::Duration;

use super::Profile;
use super::run::Run;
use super::watch::Watch;
use crate::failure::Failure;
use crate::record::connections::TcpPathState;
use crate::record::evidence::{Action, Evidence, HistoryEntry, Incident};
use crate::record::{FaultKind, TaskId, Timestamp};
use crate::sys::time::Moment;
use crate::worker::WorkerId;

/// A run that keeps going has evidence of its first fault, and of one for each such time after it.
const CAPTURE_EVERY: Duration = Duration::from_secs(60);
/// The most that one end finds. It keeps as many again for the peer.
const MOST_FOUND: usize = 8;

/// Something that this end has found, and that is worth evidence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Capture {
    pub subject: Subject,
    pub when: Moment,
    pub text: String,
    pub task: Option<WorkerId>,
    pub peer_task: Option<TaskId>,
    pub sequence: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Fault(FaultKind),
    /// A message that may prove to be stuck.
    Silence,
    Stall,
    KernelReport,
    /// Any other end of a run.
    Failure,
}

impl Subject {
    /// The name that results store.
    fn name(self) -> &'static str {
        match self {
            Self::Fault(kind) => kind.name(),
            Self::Silence => "silence",
            Self::Stall => "stall",
            Self::KernelReport => "kernel",
            Self::Failure => "failure",
        }
    }
}

impl Capture {
    pub(crate) fn of_pair(
        subject: Subject,
        when: Moment,
        text: String,
        task: WorkerId,
        peer: Option<TaskId>,
    ) -> Self {
        Self { subject, when, text, task: Some(task), peer_task: peer, sequence: None }
    }

    /// A failure that concerns no pair in particular. If a task has died or is stopped, the history is that
    /// of the pair that it served last.
    pub(crate) fn of_failure(subject: Subject, failure: &Failure, run: &Run) -> Self {
        let task = run.pool.find_halted();
        let peer_task = task.and_then(|worker| {
            Some(run.profile.peer_number(worker, run.pool.slots[worker.index()].history.latest_pair()?))
        });
        Self { subject, when: run.now(), text: failure.to_string(), task, peer_task, sequence: None }
    }

    pub(crate) fn incident(&self, profile: &Profile) -> Incident {
        Incident {
            kind: self.subject.name().into(),
            text: self.text.clone(),
            task: self.task.map(|task| task.0),
            peer_task: self.peer_task.map(|peer| peer.0),
            flow: self.task.and_then(|task| profile.flow_name(task)),
            sequence: self.sequence,
            message: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct EvidenceLog {
    all: Vec<Evidence>,
    /// What this end has found, with the id of its evidence.
    found: Vec<(Capture, u64)>,
    next_due: Moment,
}

impl EvidenceLog {
    pub(crate) fn all(&self) -> &[Evidence] {
        &self.all
    }

    pub(crate) fn set_path(&mut self, index: usize, path: Option<TcpPathState>) {
        self.all[index].path = path;
    }

    /// The id under which `capture` is to be recorded, unless there is enough evidence.
    pub(crate) fn admit(&mut self, capture: &Capture, replaces: Option<&Capture>, run: &Run) -> Option<u64> {
        if let Some((earlier, id)) = self.found.iter_mut().find(|(earlier, _)| Some(earlier) == replaces) {
            *earlier = capture.clone();
            return Some(*id);
        }
        let is_wanted = match capture.subject {
            Subject::Fault(_) | Subject::Silence => {
                run.now() >= self.next_due && self.found.len() < MOST_FOUND
            }
            Subject::Stall => true,
            // Two ends that share a kernel see the same report.
            Subject::KernelReport => self.all.iter().all(|it| it.incident.kind != capture.subject.name()),
            Subject::Failure => self.all.is_empty(),
        };
        if !is_wanted {
            return None;
        }
        // The active end's ids are even and the passive end's odd.
        let id = 2 * self.all.len() as u64 + run.session.role as u64;
        self.next_due = run.now() + CAPTURE_EVERY;
        self.found.push((capture.clone(), id));
        Some(id)
    }

    /// Whether [`Self::record`] would gather new evidence for `id`.
    pub(crate) fn takes_new(&self, id: u64) -> bool {
        self.all.len() < 2 * MOST_FOUND && self.all.iter().all(|known| known.id != id)
    }

    /// Records this end's side of an incident that either end has found. If there is evidence with this id
    /// already, it is kept under the new description.
    pub(crate) fn record(&mut self, id: u64, incident: Incident, run: &Run, watch: &Watch) {
        let found_here = id % 2 == run.session.role as u64;
        let pair = match found_here {
            true => Pair { here: incident.task, at_peer: incident.peer_task },
            false => Pair { here: incident.peer_task, at_peer: incident.task },
        };
        if self.takes_new(id) {
            self.all.push(Evidence { id, found_here, ..gather(pair, run, watch) });
        }
        let Some(evidence) = self.all.iter_mut().find(|known| known.id == id) else { return };
        // A loss that proves to be a reordering needs the history up to the message's arrival.
        if found_here && evidence.incident.kind == FaultKind::Lost.name() {
            evidence.history = pair.history(run);
        }
        // A send that failed is the finder's own. Every other fault is in a message that came to it.
        let was_sent_here = found_here == (incident.kind == FaultKind::Failed.name());
        let action = if was_sent_here { Action::Sent } else { Action::Received };
        let entry = evidence.history.iter().rfind(|entry| {
            entry.action == action && entry.sequence.is_some() && entry.sequence == incident.sequence
        });
        evidence.incident = Incident { message: entry.map(|entry| entry.message), ..incident };
    }
}

/// The numbers of the tasks in an incident.
#[derive(Clone, Copy)]
struct Pair {
    here: Option<u16>,
    at_peer: Option<u16>,
}

impl Pair {
    fn history(self, run: &Run) -> Vec<HistoryEntry> {
        let (Some(own), Some(other)) = (self.here, self.at_peer) else { return Vec::new() };
        let Some(slot) = run.pool.slots.get(usize::from(own)) else { return Vec::new() };
        slot.history
            .read(run.profile.peer_index(WorkerId(own), other), |when| run.run_time(when).unwrap_or_default())
    }
}

fn gather(pair: Pair, run: &Run, watch: &Watch) -> Evidence {
    let ports = run.profile.first_ports;
    let mut resets = watch.resets().recent().to_vec();
    Evidence {
        time: Timestamp::now(),
        at: run.run_time(run.now()).unwrap_or_default(),
        port: ports.zip(pair.here).and_then(|(ports, task)| ports.here.checked_add(task)),
        peer_port: ports.zip(pair.at_peer).and_then(|(ports, task)| ports.peer.checked_add(task)),
        last_reset: resets.pop(),
        earlier_resets: resets,
        history: pair.history(run),
        tables: run.kernel_tables(),
        kernel_counters: run.sampler.kernel_counters_so_far(),
        kernel_log: watch.kernel_log().recent_lines(),
        ..Evidence::default()
    }
}
