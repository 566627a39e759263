//! Completions: a success settles a send, and a failure has it sent again.

use super::pair::{Fate, LoneRead, Order};
use super::payload::{self, Author};
use super::{Engine, Fault, FaultKind};
use crate::plan::TaskId;
use crate::sys::arena::Arena;
use crate::transport::{Purpose, SendError, Token};
use crate::wire::header::{RdmaOp, Seq, Slot};

type Outcome = Result<(), SendError>;

impl Engine<'_> {
    pub(super) fn handle_completion(&mut self, token: Token, outcome: Outcome, memory: &Arena) {
        let concluded = self.locate(token).and_then(|(peer, slot)| {
            let seq = match token.purpose() {
                Purpose::Request => self.request_completed(peer, slot, outcome),
                Purpose::Ack => self.ack_completed(peer, slot, outcome, memory),
                Purpose::LoneRead => self.lone_read_completed(peer, slot, outcome, memory),
            };
            Some((peer, seq?))
        });
        let Some((peer, seq)) = concluded else {
            let detail = format!("received a completion with token {:#x}, and expected none", token.0);
            return self.fault(Fault { kind: FaultKind::Failed, peer: None, sequence: None, detail }, 1);
        };
        if self.pairs[peer.index()].may_answer() {
            self.answering.add(peer);
        }
        if let Err(error) = outcome {
            self.stats.failed_sends[error as usize].add(1);
            // A reset drops sends, and under async send it also ends them in remote errors.
            if !(error == SendError::Dropped
                || (error == SendError::Remote && self.setup.workload.async_send))
            {
                let detail = format!("expected success, received the status '{}'", error.name());
                self.fault(Fault::new(FaultKind::Failed, peer, seq, detail), 1);
            }
        }
    }

    fn request_completed(&mut self, peer: TaskId, slot: Slot, outcome: Outcome) -> Option<Seq> {
        let pair = &mut self.pairs[peer.index()];
        let request = pair.requests.get_mut(slot.index()).filter(|request| request.fate == Fate::Awaited)?;
        if outcome.is_ok() {
            request.fate = Fate::Settled;
            pair.unsettled -= 1;
            self.requesting.add(peer);
        } else {
            request.fate = Fate::ToRetry;
            pair.retries.push_back((Purpose::Request, slot));
            if request.offered && !self.setup.offers_outlive_failure {
                request.region = None;
            }
        }
        Some(request.seq)
    }

    fn ack_completed(&mut self, peer: TaskId, slot: Slot, outcome: Outcome, memory: &Arena) -> Option<Seq> {
        let pair = &mut self.pairs[peer.index()];
        let answer = pair.answers.get_mut(slot.index()).filter(|answer| answer.fate == Fate::Awaited)?;
        let (seq, order) = (answer.seq, answer.order);
        if outcome.is_ok() {
            answer.fate = Fate::Settled;
            pair.unsettled -= 1;
            self.operation_done(peer, &order, memory);
        } else {
            answer.fate = Fate::ToRetry;
            pair.retries.push_back((Purpose::Ack, slot));
            if outcome == Err(SendError::Remote) && order.op != RdmaOp::None {
                (answer.order.op, answer.order.region) = (RdmaOp::None, None);
            }
        }
        Some(seq)
    }

    fn lone_read_completed(
        &mut self,
        peer: TaskId,
        slot: Slot,
        outcome: Outcome,
        memory: &Arena,
    ) -> Option<Seq> {
        let pair = &mut self.pairs[peer.index()];
        let owed =
            pair.owed.front_mut().filter(|owed| owed.slot == slot && pair.lone_read == LoneRead::Awaited)?;
        let order = *owed;
        pair.lone_read = LoneRead::Unsent;
        match outcome {
            Ok(()) => {
                owed.op = RdmaOp::None;
                self.operation_done(peer, &order, memory);
            }
            Err(SendError::Remote) => (owed.op, owed.region) = (RdmaOp::None, None),
            Err(_) => self.stats.retries.add(1),
        }
        Some(order.seq)
    }

    fn operation_done(&mut self, peer: TaskId, order: &Order, memory: &Arena) {
        let workload = &self.setup.workload;
        match order.op {
            RdmaOp::None => {}
            RdmaOp::Write => self.stats.rdma_bytes_out.add(workload.region_bytes()),
            RdmaOp::Read => {
                self.stats.rdma_bytes_in.add(workload.region_bytes());
                let buffer = self.setup.answer_buffer(self.place(peer, order.slot));
                if workload.verify
                    && let Some(mismatch) =
                        payload::check_rdma(&self.setup, peer, Author::Peer, order, memory.bytes(buffer))
                {
                    self.wrong_data(peer, order.seq, "the data read by RDMA", mismatch);
                }
            }
        }
    }
}
