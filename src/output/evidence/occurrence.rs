//! One fault, stall or kernel report, with the evidence of both ends brought together.
//!
//! Either end's evidence may be missing. Each end's times count from its own start of measurement.

use std::collections::HashMap;

use super::RunEnd;
use crate::record::FaultKind;
use crate::record::evidence::{Action, Evidence, HistoryEntry, Incident, MessageType};

pub(crate) struct Occurrence<'a> {
    pub incident: &'a Incident,
    /// The end that found it.
    pub finder: PairEnd<'a>,
    pub other: PairEnd<'a>,
}

/// One of the two tasks of the pair, and what its end recorded.
pub(crate) struct PairEnd<'a> {
    pub end: RunEnd<'a>,
    pub task: Option<u16>,
    pub port: Option<u16>,
    pub evidence: Option<&'a Evidence>,
    /// The sequence number of the faulty message, if there is one.
    sequence: Option<u32>,
    direction: Direction,
}

/// What an end did with the faulty message. Each direction of a pair has its own sequence numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Sends,
    Receives,
}

impl<'a> PairEnd<'a> {
    pub(crate) fn history(&self) -> &'a [HistoryEntry] {
        self.evidence.map_or(&[], |evidence| &evidence.history)
    }

    pub(crate) fn is_faulty_message(&self, entry: &HistoryEntry) -> bool {
        let direction = if entry.action == Action::Received { Direction::Receives } else { Direction::Sends };
        self.sequence.is_some() && entry.sequence == self.sequence && direction == self.direction
    }

    /// Whether an entry is the arrival of a message that was sent after the faulty one.
    pub(crate) fn follows_faulty_message(&self, entry: &HistoryEntry) -> bool {
        let distance = entry.sequence.zip(self.sequence).map(|(it, faulty)| it.wrapping_sub(faulty) as i32);
        self.direction == Direction::Receives && entry.action == Action::Received && distance > Some(0)
    }

    /// Returns the entries of the history in which the faulty message was sent or received.
    pub(crate) fn transfers(&self) -> Vec<&'a HistoryEntry> {
        let is_transfer = |entry: &HistoryEntry| matches!(entry.action, Action::Sent | Action::Received);
        self.history().iter().filter(|entry| is_transfer(entry) && self.is_faulty_message(entry)).collect()
    }

    /// Returns when each sequence number was first sent, or first received.
    fn times(&self, action: Action) -> HashMap<u32, f64> {
        let entries = self.history().iter().rev().filter(|entry| entry.action == action);
        entries.filter_map(|entry| Some((entry.sequence?, entry.at))).collect()
    }
}

impl<'a> Occurrence<'a> {
    /// Returns those of a run, in the order in which the first of `ends` recorded them.
    pub(crate) fn all(ends: &[RunEnd<'a>; 2]) -> Vec<Self> {
        let [own, peers] = ends.map(|end| end.summary.map_or(&[][..], |summary| &summary.evidence));
        let by_id = |all: &'a [Evidence]| -> HashMap<u64, &'a Evidence> {
            all.iter().map(|it| (it.id, it)).collect()
        };
        let (own_by_id, peers_by_id) = (by_id(own), by_id(peers));
        let paired = own.iter().map(|it| Self::new(ends[0], it, ends[1], peers_by_id.get(&it.id).copied()));
        let unpaired = peers.iter().filter(|it| !own_by_id.contains_key(&it.id));
        paired.chain(unpaired.map(|it| Self::new(ends[1], it, ends[0], None))).collect()
    }

    fn new(
        near: RunEnd<'a>,
        evidence: &'a Evidence,
        far: RunEnd<'a>,
        far_evidence: Option<&'a Evidence>,
    ) -> Self {
        let incident =
            &far_evidence.filter(|it| it.found_here && !evidence.found_here).unwrap_or(evidence).incident;
        let pair_end = |end, port, evidence| PairEnd {
            end,
            task: None,
            port,
            evidence,
            sequence: incident.sequence,
            direction: Direction::Receives,
        };
        let near = pair_end(near, evidence.port.or(far_evidence.and_then(|it| it.peer_port)), Some(evidence));
        let far = pair_end(far, far_evidence.and_then(|it| it.port).or(evidence.peer_port), far_evidence);
        let (mut finder, mut other) = if evidence.found_here { (near, far) } else { (far, near) };
        (finder.task, other.task) = (incident.task, incident.peer_task);
        // A send that fails is the only fault that the sender finds.
        let sender = if incident.kind == FaultKind::Failed.name() { &mut finder } else { &mut other };
        sender.direction = Direction::Sends;
        Self { incident, finder, other }
    }

    pub(crate) fn fault_kind(&self) -> Option<FaultKind> {
        FaultKind::ALL.into_iter().find(|kind| kind.name() == self.incident.kind)
    }

    pub(crate) fn sender(&self) -> &PairEnd<'a> {
        if self.finder.direction == Direction::Sends { &self.finder } else { &self.other }
    }

    pub(crate) fn receiver(&self) -> &PairEnd<'a> {
        if self.finder.direction == Direction::Sends { &self.other } else { &self.finder }
    }

    /// Only the sender's history can say what a lost message was.
    pub(crate) fn message_type(&self) -> Option<MessageType> {
        let in_history = |end: &PairEnd| end.transfers().first().map(|entry| entry.message);
        self.incident.message.or_else(|| in_history(self.sender())).or_else(|| in_history(self.receiver()))
    }

    /// Estimates what must be added to a time of the finder to get the other end's. If the histories
    /// share messages, the fastest one in each direction is taken to have been equally fast.
    pub(crate) fn clock_offset(&self) -> f64 {
        let fastest = |from: &PairEnd, to: &PairEnd| {
            let sent = from.times(Action::Sent);
            let received = to.times(Action::Received).into_iter();
            received.filter_map(|(sequence, at)| Some(at - sent.get(&sequence)?)).reduce(f64::min)
        };
        match (fastest(&self.finder, &self.other), fastest(&self.other, &self.finder)) {
            (Some(there), Some(back)) => (there - back) / 2.0,
            (Some(there), None) => there,
            (None, Some(back)) => -back,
            // The two measurements begin within a round trip of the control connection.
            (None, None) => 0.0,
        }
    }
}
