//! Handles send completions. A success settles the send, and a failure queues it for a retry.

use super::Engine;
use super::pair::{Exchange, FenceRead, SendState, SentAck};
use super::payload::{self, Attempt, Origin};
use super::recovery::ProbeKind;
use crate::record::{FaultKind, SendError, TaskId};
use crate::stress::plan::Workload;
use crate::stress::transport::{Purpose, Token};
use crate::stress::wire::header::{RdmaOp, Seq, Slot};
use crate::sys::arena::Arena;
use crate::worker::Fault;

/// Bounds the search for the request whose data a repeated read has brought.
const FURTHEST_REUSE: u32 = 1 << 18;
/// Where a reset looks like a remote error, one operation must get this many in a row to be a fault. The kernel
/// offers no other evidence, since a true remote error resets the connection too.
const REMOTE_ERRORS_FOR_A_FAULT: u8 = 10;

/// The first operation to get a remote error since the pair last made progress with RDMA.
#[derive(Clone, Copy)]
pub(crate) struct RemoteErrorStreak {
    request: Seq,
    remote_errors: u8,
}

/// What happens to a send that has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RetryAction {
    Repeat,
    /// The ack goes without its RDMA operation, and is marked so.
    SkipRdma(Attempt),
}

type CompletionResult = Result<(), RetryAction>;

impl Engine<'_> {
    pub(super) fn handle_completion(&mut self, token: Token, status: Result<(), SendError>, memory: &Arena) {
        let (place, depth) = (token.place(), self.setup.workload.depth as usize);
        let (peer, slot) = (TaskId((place / depth) as u16), Slot((place % depth) as u16));
        let is_ours = place < self.setup.workload.window();
        let Some(send) = is_ours.then(|| self.in_flight(peer, slot, token.purpose())).flatten() else {
            let detail = format!("received a completion with token {:#x}, and expected none", token.0);
            return self.fault(Fault::unnumbered(FaultKind::Failed, None, detail), 1);
        };
        let outcome = status.map_err(|error| self.handle_failure(peer, token.purpose(), &send, error));
        match token.purpose() {
            Purpose::Request => self.request_done(peer, slot, outcome),
            Purpose::Ack => self.ack_done(peer, slot, outcome),
            Purpose::FenceRead => self.fence_read_done(peer, outcome),
        }
        if outcome.is_ok() && token.purpose() != Purpose::Request {
            self.operation_done(peer, &send.exchange, memory);
        }
        if self.pairs[peer.index()].may_respond() {
            self.responding.add(peer);
        }
    }

    /// The send that awaits this completion. Requests and fence reads are described as if they were acks.
    fn in_flight(&self, peer: TaskId, slot: Slot, purpose: Purpose) -> Option<SentAck> {
        let (pair, blank) = (&self.pairs[peer.index()], SentAck::default());
        match purpose {
            Purpose::Request => {
                let request = pair.requests.get(slot.index())?;
                (request.state == SendState::InFlight).then_some(SentAck { seq: request.seq, ..blank })
            }
            Purpose::Ack => {
                pair.sent_acks.get(slot.index()).filter(|ack| ack.state == SendState::InFlight).copied()
            }
            Purpose::FenceRead => {
                let exchange = *pair.pending_acks.front().filter(|next| next.slot == slot)?;
                (pair.fence_read == FenceRead::InFlight).then_some(SentAck {
                    seq: exchange.seq,
                    exchange,
                    ..blank
                })
            }
        }
    }

    /// Counts a failure, reports a fault unless a reset explains it, and says how to go on.
    #[cold]
    fn handle_failure(
        &mut self,
        peer: TaskId,
        purpose: Purpose,
        send: &SentAck,
        error: SendError,
    ) -> RetryAction {
        self.stats.failed_sends[error].add(1);
        let Workload { async_send, rdma_use_once, .. } = self.setup.workload;
        let (may_be_reset, repeated) = (error == self.reset_status, send.exchange.repeated);
        let skip_rdma = RetryAction::SkipRdma(Attempt::Retry);
        match error {
            SendError::Dropped => return RetryAction::Repeat,
            // `--async` is also meant to survive a broken link, which ends sends in remote and other errors.
            SendError::Other if async_send => return RetryAction::Repeat,
            SendError::Remote if async_send => return skip_rdma,
            SendError::Other | SendError::Cancelled => {}
            // A fence read that arrived has used up its region, and nothing shows whether it did arrive.
            SendError::Remote
                if purpose == Purpose::FenceRead && rdma_use_once && (repeated || may_be_reset) =>
            {
                return skip_rdma;
            }
            SendError::Remote if may_be_reset => {
                if send.arrived || self.gets_another_try(peer, send.exchange.seq) {
                    return RetryAction::Repeat;
                }
            }
            // If the first ack arrived, the peer has freed the region. Only the peer knows whether it did.
            SendError::Remote if purpose == Purpose::Ack && repeated => {
                let is_ours = self.setup.dialect.is_ours();
                return if is_ours {
                    RetryAction::SkipRdma(Attempt::RetryAfterRemoteError)
                } else {
                    skip_rdma
                };
            }
            SendError::Remote => {}
        }
        let detail = format!("expected success, received the status '{}'", error.name());
        self.fault(Fault::new(FaultKind::Failed, peer, send.seq, detail), 1);
        if error == SendError::Remote { skip_rdma } else { RetryAction::Repeat }
    }

    /// Counts a remote error that a reset may have caused. It also probes the peer, because an operation that
    /// did arrive has lost its region, and would fail again until it is known to be needless.
    fn gets_another_try(&mut self, peer: TaskId, request: Seq) -> bool {
        let pair = &mut self.pairs[peer.index()];
        if self.setup.dialect.is_ours() {
            pair.probing.to_send = Some(ProbeKind::Query);
        }
        let suspect = pair.suspect.get_or_insert(RemoteErrorStreak { request, remote_errors: 0 });
        suspect.remote_errors += u8::from(suspect.request == request);
        pair.suspect.take_if(|suspect| suspect.remote_errors == REMOTE_ERRORS_FOR_A_FAULT).is_none()
    }

    fn request_done(&mut self, peer: TaskId, slot: Slot, outcome: CompletionResult) {
        let pair = &mut self.pairs[peer.index()];
        let request = &mut pair.requests[slot.index()];
        if outcome.is_ok() {
            request.state = SendState::Settled;
            pair.unsettled -= 1;
            self.requesting.add(peer);
        } else {
            request.state = SendState::ToRetry;
            pair.retries.push_back((Purpose::Request, slot));
            if request.offered && !self.setup.offers_outlive_failure {
                request.region = None;
            }
        }
    }

    fn ack_done(&mut self, peer: TaskId, slot: Slot, outcome: CompletionResult) {
        let pair = &mut self.pairs[peer.index()];
        let ack = &mut pair.sent_acks[slot.index()];
        let Err(remedy) = outcome else {
            ack.state = SendState::Settled;
            pair.unsettled -= 1;
            return;
        };
        ack.state = SendState::ToRetry;
        pair.retries.push_back((Purpose::Ack, slot));
        if ack.exchange.op == RdmaOp::Write {
            pair.repeated_writes[slot.index()] = Some(ack.exchange);
        }
        ack.exchange.repeated = true;
        if let (RetryAction::SkipRdma(retry), RdmaOp::Read | RdmaOp::Write) = (remedy, ack.exchange.op) {
            (ack.exchange.op, ack.exchange.region, ack.retry) = (RdmaOp::None, None, retry);
        }
    }

    fn fence_read_done(&mut self, peer: TaskId, outcome: CompletionResult) {
        let pair = &mut self.pairs[peer.index()];
        let pending = pair.pending_acks.oldest_mut();
        pair.fence_read = FenceRead::Unsent;
        match outcome {
            Ok(()) => pending.op = RdmaOp::None,
            Err(RetryAction::SkipRdma(_)) => (pending.op, pending.region) = (RdmaOp::None, None),
            Err(RetryAction::Repeat) => {
                pending.repeated = true;
                self.stats.retries.add(1);
            }
        }
    }

    fn operation_done(&mut self, peer: TaskId, exchange: &Exchange, memory: &Arena) {
        self.pairs[peer.index()].suspect = None;
        let workload = &self.setup.workload;
        let repeated_write = self.pairs[peer.index()].repeated_writes.get_mut(exchange.slot.index());
        let earlier_write = repeated_write.and_then(|write| write.take_if(|write| write.seq != exchange.seq));
        match exchange.op {
            RdmaOp::None => {}
            RdmaOp::Write => self.stats.totals.rdma_bytes_out.add(workload.region_bytes()),
            RdmaOp::Read => {
                self.stats.totals.rdma_bytes_in.add(workload.region_bytes());
                let buffer = self.setup.response_buffer(self.place(peer, exchange.slot));
                if workload.verify
                    && let Some(mismatch) =
                        payload::check_rdma(&self.setup, peer, Origin::Peer, exchange, memory.bytes(buffer))
                    && !self.is_explained_by_a_repeat(peer, exchange, earlier_write, memory.bytes(buffer))
                {
                    self.wrong_data(peer, exchange.seq, "the data read by RDMA", mismatch);
                }
            }
        }
    }

    /// If an operation is repeated although it had arrived, a cached or lazily freed key still admits it to a
    /// buffer that the peer has put to its next use. A repeated read then brings a later request's data, and
    /// a repeated write is what the slot's next read brings. If the peer is filling the buffer just then, the
    /// data changes part of the way through. Our retry causes all this, so it is no fault.
    #[cold]
    fn is_explained_by_a_repeat(
        &self,
        peer: TaskId,
        read: &Exchange,
        write: Option<Exchange>,
        data: &[u8],
    ) -> bool {
        let in_transit = 2 * self.setup.workload.depth;
        let horizon =
            self.pairs[peer.index()].inbound.expected().ahead_of(read.seq).unsigned_abs() + in_transit;
        let later = (1..=if read.repeated { horizon.min(FURTHEST_REUSE) } else { 0 }).map(|ahead| Exchange {
            seq: Seq(read.seq.0.wrapping_add(ahead)),
            pattern: read.pattern.wrapping_add(u64::from(ahead) << 32),
            ..*read
        });
        // The write can overtake the peer's filling, or be overtaken by it.
        let sources = [write, Some(*read), write].into_iter().flatten().chain(later);
        payload::is_pieced_from(&self.setup, peer, sources, data)
    }
}
