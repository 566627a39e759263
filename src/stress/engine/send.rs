//! The general send path: builds the message that the scheduler chose, and records the transport's result.
//! A message that is refused uses up no sequence number.

use zerocopy::IntoBytes;

use super::Engine;
use super::pair::{Exchange, FenceRead, Request, SendState, SentAck};
use super::payload::{self, Attempt, MessageInfo, MessageKind, Origin};
use super::scheduler::{Choice, Turn};
use crate::record::TaskId;
use crate::stress::transport::{Direction, Operation, Outgoing, Purpose, Rdma, Sent, Token};
use crate::stress::wire::header::{RdmaOp, Seq, Slot};
use crate::sys::arena::Arena;
use crate::sys::time::Moment;

/// Only the send call of a new request is timed, because a round trip starts there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    Timed,
    Untimed,
}

pub(crate) struct NextSend<'a> {
    pub message: Outgoing<'a>,
    pub timing: Timing,
}

#[derive(Clone, Copy)]
pub(crate) struct SendResult {
    pub sent: Sent,
    /// When the call began. It is exact only for a timed send.
    pub started: Moment,
}

impl Engine<'_> {
    #[inline(always)]
    pub(crate) fn poll_send(&mut self, now: Moment, memory: &mut Arena) -> Option<NextSend<'_>> {
        self.turn = self.next_turn(now);
        let Turn { peer, choice } = self.turn?;
        let pair = &self.pairs[peer.index()];
        let message = match choice {
            Choice::Request => self.build_request(peer, pair.next_slot, Attempt::First, memory),
            Choice::Retry(Purpose::Request, slot) => self.build_request(peer, slot, Attempt::Retry, memory),
            Choice::Ack => {
                self.build_ack(peer, pair.next_seq, *pair.pending_acks.oldest(), Attempt::First, memory)
            }
            Choice::Retry(_, slot) => {
                let SentAck { seq, exchange, retry, .. } = pair.sent_acks[slot.index()];
                self.build_ack(peer, seq, exchange, retry, memory)
            }
            Choice::FenceRead => {
                let exchange = pair.pending_acks.oldest();
                let notify = Some(Token::new(self.place(peer, exchange.slot), Purpose::FenceRead));
                Outgoing { peer, bytes: &[], rdma: self.operation(peer, exchange, memory), notify }
            }
            Choice::Probe => Outgoing::plain(peer, self.build_probe(peer).as_bytes()),
        };
        let timing = if choice == Choice::Request { Timing::Timed } else { Timing::Untimed };
        Some(NextSend { message, timing })
    }

    /// Takes the result for the message that the last [`Self::poll_send`] returned.
    #[inline(always)]
    pub(crate) fn handle_sent(&mut self, result: SendResult) {
        let Some(turn @ Turn { peer, choice }) = self.turn else { return };
        let pair = &mut self.pairs[peer.index()];
        let Sent::Accepted(_) = result.sent else { return pair.refused(result.sent) };
        match choice {
            Choice::Request => self.request_sent(peer, result),
            Choice::Ack => {
                let (seq, exchange) = (pair.next_seq, *pair.pending_acks.oldest());
                if self.setup.notify_all || exchange.op != RdmaOp::None {
                    pair.sent_acks[exchange.slot.index()] = SentAck {
                        seq,
                        state: SendState::InFlight,
                        arrived: false,
                        retry: Attempt::Retry,
                        exchange,
                    };
                    pair.unsettled += 1;
                }
                pair.ack_sent(self.setup.workload.ack_bytes, self.stats);
            }
            Choice::Retry(purpose, slot) => {
                self.stats.retries.add(1);
                pair.retries.pop_front();
                if purpose == Purpose::Request {
                    pair.requests[slot.index()].state = SendState::InFlight;
                    self.record_region(peer, slot, result);
                } else {
                    let ack = &mut pair.sent_acks[slot.index()];
                    let notified = self.setup.notify_all || ack.exchange.op != RdmaOp::None;
                    ack.state = if notified { SendState::InFlight } else { SendState::Settled };
                    pair.unsettled -= u32::from(!notified);
                }
            }
            Choice::FenceRead => pair.fence_read = FenceRead::InFlight,
            Choice::Probe => pair.probing.to_send = None,
        }
        self.end_turn(turn);
    }

    #[inline(always)]
    fn build_request(
        &mut self,
        peer: TaskId,
        slot: Slot,
        attempt: Attempt,
        arena: &mut Arena,
    ) -> Outgoing<'_> {
        let (setup, place) = (&self.setup, self.place(peer, slot));
        let Request { seq, op, region, .. } = self.pairs[peer.index()].requests[slot.index()];
        let mut exchange = Exchange { seq, slot, ..Exchange::default() };
        if setup.workload.sizes.is_some() {
            exchange.offset = self.pairs[peer.index()].request_number(slot);
        }
        let mut rdma = None;
        if op != RdmaOp::None {
            let (buffer, pattern) = (setup.request_buffer(place), payload::pattern_word(setup, seq));
            exchange = Exchange { op, region, buffer: buffer.offset as u64, pattern, ..exchange };
            // The buffer of a retry is filled already, and the peer may be reading it.
            if op == RdmaOp::Read && setup.workload.verify && attempt == Attempt::First {
                payload::fill_rdma(setup, peer, Origin::Local, &exchange, arena.bytes_mut(buffer));
            }
            let offer = Rdma::Offer { buffer, use_once: setup.workload.rdma_use_once };
            rdma = Some(region.map_or(offer, Rdma::Share));
        }
        let notify = setup.notify_all.then(|| Token::new(place, Purpose::Request));
        let info = MessageInfo { kind: MessageKind::Request, attempt, exchange };
        Outgoing { peer, bytes: self.payloads.compose(setup, peer, &info), rdma, notify }
    }

    /// `seq` is the ack's own number, and `of` has the request's.
    #[inline(always)]
    fn build_ack(
        &mut self,
        peer: TaskId,
        seq: Seq,
        of: Exchange,
        attempt: Attempt,
        arena: &mut Arena,
    ) -> Outgoing<'_> {
        let rdma = if of.op == RdmaOp::None { None } else { self.operation(peer, &of, arena) };
        let notified = self.setup.notify_all || rdma.is_some();
        let notify = notified.then(|| Token::new(self.place(peer, of.slot), Purpose::Ack));
        let info = MessageInfo { kind: MessageKind::Ack, attempt, exchange: Exchange { seq, ..of } };
        Outgoing { peer, bytes: self.payloads.compose(&self.setup, peer, &info), rdma, notify }
    }

    fn operation(&self, peer: TaskId, exchange: &Exchange, memory: &mut Arena) -> Option<Rdma> {
        let (setup, local) = (&self.setup, self.setup.response_buffer(self.place(peer, exchange.slot)));
        let direction = match exchange.op {
            RdmaOp::None => return None,
            RdmaOp::Read => Direction::Read { fence: setup.workload.rdma_use_fence },
            RdmaOp::Write => Direction::Write,
        };
        if direction == Direction::Write && setup.workload.verify {
            payload::fill_rdma(setup, peer, Origin::Peer, exchange, memory.bytes_mut(local));
        }
        Some(Rdma::Operate(Operation { direction, region: exchange.region?, local }))
    }

    #[inline(always)]
    fn request_sent(&mut self, peer: TaskId, result: SendResult) {
        let pair = &mut self.pairs[peer.index()];
        let slot = pair.next_slot;
        if self.setup.notify_all {
            pair.requests[slot.index()].state = SendState::InFlight;
            pair.unsettled += 1;
        }
        let bytes = self.payloads.request_bytes(peer, Origin::Local, pair.requests_made());
        pair.request_sent(result.started, self.setup.workload.depth, bytes, self.stats);
        self.count_requests(peer, 1);
        let pair = &mut self.pairs[peer.index()];
        if pair.requests[slot.index()].op != RdmaOp::None {
            pair.read_next = !pair.read_next;
            self.record_region(peer, slot, result);
        }
    }

    /// A paced pair makes one request at a time.
    #[inline(always)]
    pub(super) fn count_requests(&mut self, peer: TaskId, made: u32) {
        self.outstanding += made as usize;
        self.budget -= u64::from(made);
        self.burst_left = self.burst_left.saturating_sub(made as usize);
        if let Some(pacer) = &mut self.pacer {
            pacer.advance(peer.index());
        }
    }

    fn record_region(&mut self, peer: TaskId, slot: Slot, result: SendResult) {
        let Sent::Accepted(cookie) = result.sent else { return };
        let request = &mut self.pairs[peer.index()].requests[slot.index()];
        request.offered = cookie.is_some();
        request.region = cookie.or(request.region);
        if let (Some(meter), Some(cookie)) = (&mut self.key_meter, cookie) {
            meter.issued(cookie.key(), result.started, self.stats);
        }
    }
}
