//! The fast path for requests and acks without RDMA, pacing or completions. Benchmarks run it, so
//! whatever the tool spends here is error in their results. It sends exactly what the general path would, in the
//! same order, and leaves anything unusual untouched for that path.

use zerocopy::IntoBytes;

use super::pair::Exchange;
use super::payload::{self, Attempt, MessageInfo, MessageKind, Origin};
use super::{CodePath, Engine, SendResult, Timing};
use crate::record::TaskId;
use crate::stress::transport::{Outgoing, Sent};
use crate::sys::arena::Arena;
use crate::sys::time::Moment;
use crate::util::failure::Result;
use crate::wire::header::{self, Header, Seq, Slot};

/// Passes messages to the transport.
pub trait Sender {
    fn send(&mut self, message: &Outgoing<'_>, timing: Timing, memory: &Arena) -> Result<SendResult>;

    /// Says that time has passed since the last send, which must not count towards the next.
    fn handle_delay(&mut self);

    /// Whether the transport is full, or it is time to look at what has arrived.
    fn should_stop(&self) -> bool;
}

impl Engine<'_> {
    /// Does what a loop over `poll_send` and `handle_sent` would. It returns [`CodePath::General`] if the
    /// caller must go on with that loop.
    #[inline(always)]
    pub fn send_fast_path(&mut self, sender: &mut impl Sender, memory: &Arena) -> Result<CodePath> {
        if self.path == CodePath::General || self.backpressure {
            return Ok(CodePath::General);
        }
        while let Some(peer) = self.responding.current() {
            let pair = &mut self.pairs[peer.index()];
            if pair.probing.to_send.is_some() {
                return Ok(CodePath::General);
            }
            let (Some(exchange), None) = (pair.pending_acks.front(), pair.blocked) else {
                self.responding.remove_current();
                continue;
            };
            let bytes = self.payloads.stamp(MessageKind::Ack, pair.port, pair.next_seq, exchange.slot);
            if self.setup.workload.verify {
                payload::fill_message(&self.setup, peer, pair.next_seq, bytes);
            }
            let sent = sender.send(&Outgoing::plain(peer, bytes), Timing::Untimed, memory)?.sent;
            if let Sent::Accepted(_) = sent {
                pair.ack_sent(bytes.len() as u32, self.stats);
                pair.end_response_turn(&mut self.responding);
                continue;
            }
            pair.refused(sent);
            if sender.should_stop() {
                return Ok(CodePath::Fast);
            }
        }
        while let Some(peer) = self.requesting.current().filter(|_| !sender.should_stop()) {
            let (pair, depth) = (&mut self.pairs[peer.index()], self.setup.workload.depth);
            if self.budget == 0 || pair.outstanding == depth || pair.credit == 0 || pair.blocked.is_some() {
                self.requesting.remove_current();
                continue;
            }
            let bytes = self.payloads.stamp_request(
                peer,
                pair.port,
                pair.next_seq,
                pair.next_slot,
                pair.requests_made(),
            );
            if self.setup.workload.verify {
                payload::fill_message(&self.setup, peer, pair.next_seq, bytes);
                sender.handle_delay();
            }
            let result = sender.send(&Outgoing::plain(peer, bytes), Timing::Timed, memory)?;
            let Sent::Accepted(_) = result.sent else {
                pair.refused(result.sent);
                continue;
            };
            pair.request_sent(result.started, depth, bytes.len() as u32, self.stats);
            pair.end_request_turn(&mut self.requesting, depth);
            self.count_request();
        }
        Ok(CodePath::Fast)
    }

    /// Accepts a message that is exactly the one expected. Any other is left for the general path.
    #[inline(always)]
    pub(super) fn receive_fast(
        &mut self,
        peer: TaskId,
        bytes: &[u8],
        now: Moment,
        memory: &Arena,
    ) -> CodePath {
        let (CodePath::Fast, Some(header)) = (self.path, Header::of(bytes)) else { return CodePath::General };
        let (pair, workload) = (&mut self.pairs[peer.index()], &self.setup.workload);
        let (seq, slot) = (Seq(header.seq.get()), Slot(header.slot.get()));
        let exchange = Exchange { seq, slot, ..Exchange::default() };
        let is_ours =
            header.as_bytes()[header::ROUTE] == pair.inbound_route && self.payloads.inbound.v6_are_in(bytes);
        let is = |kind, op, len: u32| {
            is_ours
                && header.rdma_op == 0
                && header.op == op
                && bytes.len() == len as usize
                && (!workload.verify || self.payloads.check(&self.setup, peer, kind, seq, bytes).is_none())
        };
        if is(MessageKind::Ack, header::ACK, workload.ack_bytes)
            && pair.awaits(slot)
            && pair.inbound.take_in_order(seq)
        {
            let ack = MessageInfo { kind: MessageKind::Ack, attempt: Attempt::First, exchange };
            self.accept_ack(peer, &ack, now, memory);
        } else if is(
            MessageKind::Request,
            header::REQUEST,
            self.payloads.request_bytes(peer, Origin::Peer, header.offset.get()),
        ) && self.setup.takes_requests()
            && slot == pair.expected_slot
            && pair.inbound.take_in_order(seq)
        {
            self.accept_request(peer, &exchange, bytes.len() as u32, now);
        } else {
            return CodePath::General;
        }
        CodePath::Fast
    }
}
