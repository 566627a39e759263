//! The general receive path. A message takes effect only after its header has been checked, and in sequence.

use std::net::SocketAddr;
use std::time::Duration;

use super::pair::{Exchange, Request};
use super::payload::{self, Attempt, MessageInfo, MessageKind, Origin, Payloads};
use super::sequencer::Admission;
use super::{CodePath, Dialect, Engine};
use crate::record::{FaultKind, TaskId};
use crate::stress::transport::{Cookie, Event};
use crate::stress::wire::header;
use crate::stress::wire::header::{Header, RdmaOp, Seq, Slot};
use crate::stress::wire::pattern::Mismatch;
use crate::sys::arena::Arena;
use crate::sys::time::Moment;
use crate::worker::{Fault, Observation};

/// A header field that is not what it should be.
struct WrongField {
    name: &'static str,
    expected: u64,
    found: u64,
}

/// Whether the peer has operated on a request's region, which frees one that is for a single use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RegionUse {
    Used,
    Unused,
}

#[inline(always)]
fn expect<T: Into<u64> + PartialEq>(name: &'static str, expected: T, found: T) -> Result<(), WrongField> {
    if expected == found { Ok(()) } else { Err(wrong(name, expected, found)) }
}

fn wrong<T: Into<u64>>(name: &'static str, expected: T, found: T) -> WrongField {
    WrongField { name, expected: expected.into(), found: found.into() }
}

impl Engine<'_> {
    /// `now` must not be earlier than the return of the call that received the event.
    #[inline(always)]
    pub(crate) fn handle_event(&mut self, event: Event<'_>, now: Moment, memory: &Arena) {
        match event {
            Event::Message { peer, bytes, cookie } => {
                if self.receive_fast_path(peer, bytes, now) == CodePath::General {
                    self.handle_message(peer, bytes, cookie, now, memory);
                }
            }
            Event::Completed(token, result) => self.handle_completion(token, result, memory),
            Event::Unblocked(peer) => self.handle_unblocked(peer),
            Event::Reconnected(start) => self.handle_reconnection(start, now),
            Event::Unannounced(peer) => self.handle_unannounced(peer),
            Event::Foreign(sender) => self.handle_foreign(sender),
            Event::Queued(_) => {}
        }
    }

    #[inline(never)]
    fn handle_unblocked(&mut self, peer: TaskId) {
        let pair = &mut self.pairs[peer.index()];
        pair.watchdog.lately_blocked = pair.blocked.take();
        self.responding.add(peer);
        self.requesting.add(peer);
        self.handle_backpressure();
    }

    #[cold]
    fn handle_reconnection(&mut self, start: Moment, end: Moment) {
        self.stats.resets.add(1);
        self.report(Observation::Reconnected { start, end });
    }

    #[cold]
    fn handle_unannounced(&mut self, peer: TaskId) {
        let detail = "congestion ended four times in a row without the kernel's notice, for up to 2 s".into();
        self.fault(Fault::unnumbered(FaultKind::Stuck, Some(peer), detail), 1);
    }

    #[cold]
    fn handle_foreign(&mut self, sender: SocketAddr) {
        let detail = format!("expected one from the peer's tasks, received one from {sender}");
        self.fault(Fault::unnumbered(FaultKind::Foreign, None, detail), 1);
    }

    #[inline(never)]
    fn handle_message(
        &mut self,
        peer: TaskId,
        bytes: &[u8],
        key: Option<Cookie>,
        now: Moment,
        arena: &Arena,
    ) {
        let Some(header) = Header::of(bytes) else {
            return self.handle_short_message(peer, bytes, now, arena);
        };
        if self.setup.dialect == Dialect::CMaybeOfed {
            self.detect_dialect(bytes);
        }
        let arrival = match self.check_header(peer, header, bytes, key) {
            Ok(arrival) => arrival,
            Err(wrong) => return self.wrong_header(peer, Seq(header.seq.get()), wrong),
        };
        let seq = arrival.exchange.seq;
        if self.setup.workload.verify
            && let Some(mismatch) = self.payloads.check(&self.setup, peer, arrival.kind, seq, bytes)
        {
            let what = match (arrival.kind, &self.setup.workload.sizes) {
                (MessageKind::Ack, _) => "the ack",
                (MessageKind::Request, None) => "the request",
                (MessageKind::Request, Some(_)) => &format!("the request of {} bytes", bytes.len()),
            };
            self.wrong_data(peer, seq, what, mismatch);
        }
        if self.pairs[peer.index()].inbound.take_in_order(seq) {
            self.accept(peer, &arrival, now, arena);
        } else {
            self.handle_out_of_order(peer, arrival, now, arena);
        }
    }

    #[cold]
    fn detect_dialect(&mut self, first_message: &[u8]) {
        self.setup.dialect = Dialect::C;
        if payload::starts_like_ofed(first_message) {
            self.setup.header_len = header::OFED_LEN;
            self.payloads = Payloads::new(&self.setup);
        }
        self.queue_all_for_requests();
    }

    #[inline(always)]
    fn check_header(
        &self,
        peer: TaskId,
        header: &Header,
        bytes: &[u8],
        cookie: Option<Cookie>,
    ) -> Result<MessageInfo, WrongField> {
        let (setup, workload) = (&self.setup, &self.setup.workload);
        let is_ack = header.op == header::ACK && setup.makes_requests();
        if !is_ack {
            expect("op", if setup.takes_requests() { header::REQUEST } else { header::ACK }, header.op)?;
        }
        let offset = header.offset.get();
        let length =
            if is_ack { workload.ack_bytes } else { self.payloads.request_bytes(peer, Origin::Peer, offset) };
        expect("length", length, bytes.len() as u32)?;
        let (from, to) = (setup.route.peer.port(), setup.route.local.port());
        expect("source port", from.wrapping_add(peer.0), header.from_port.get())?;
        expect("destination port", to.wrapping_add(setup.task.0), header.to_port.get())?;

        expect("count of wrong addresses", false, !self.payloads.inbound.are_in(header, bytes))?;
        let slot = header.slot.get();
        expect("slot", u32::from(slot).min(workload.depth - 1), slot.into())?;
        let mut exchange =
            Exchange { seq: Seq(header.seq.get()), slot: Slot(slot), offset, ..Exchange::default() };
        if header.rdma_op != 0 {
            exchange.op =
                RdmaOp::from_byte(header.rdma_op).filter(|_| workload.has_rdma()).unwrap_or_default();
            expect("RDMA op", exchange.op as u8, header.rdma_op)?;
            expect("RDMA size", workload.rdma_bytes, header.rdma_bytes.get())?;
            expect("count of RDMA buffers", workload.rdma_buffers, header.rdma_buffers.get())?;
            [exchange.buffer, exchange.pattern] = [header.buffer, header.pattern].map(Into::into);
        }
        if is_ack {
            exchange.region = Cookie::from_wire(header.cookie.get());
        } else if exchange.op != RdmaOp::None {
            expect("count of RDMA cookies", true, cookie.is_some())?;
            exchange.region = cookie;
        }
        // Where the C tool never retries, the byte may be the start of OFED's payload.
        let may_retry = setup.dialect.is_ours() || workload.async_send;
        let attempt = match bytes.get(header::RETRY_AT).filter(|_| may_retry) {
            None | Some(0) => Attempt::First,
            Some(2) if setup.dialect.is_ours() => Attempt::RetryAfterRemoteError,
            Some(_) => Attempt::Retry,
        };
        let kind = if is_ack { MessageKind::Ack } else { MessageKind::Request };
        Ok(MessageInfo { kind, attempt, exchange })
    }

    #[cold]
    fn handle_out_of_order(&mut self, peer: TaskId, arrival: MessageInfo, now: Moment, memory: &Arena) {
        let inbound = &mut self.pairs[peer.index()].inbound;
        let (seq, expected) = (arrival.exchange.seq, inbound.expected());
        let admission = inbound.admit(arrival);
        if admission == Admission::TooLate {
            self.stats.turned_up.add(1);
            self.report(Observation::TurnedUp { peer, sequence: seq.0 });
        }
        let mut fault = |kind, detail| self.fault(Fault::new(kind, peer, seq, detail), 1);
        let received = |how| format!("expected {expected}, received {seq}{how}");
        match admission {
            Admission::Held | Admission::Superfluous => {}
            Admission::OvertakenBy(later) => {
                fault(FaultKind::Reordered, format!("expected it before {later}, received it after"))
            }
            Admission::TooLate => {
                fault(FaultKind::Reordered, received(" after the probe that was sent behind it"))
            }
            Admission::Duplicate => fault(FaultKind::Duplicated, received(" a second time")),
            Admission::Impossible => fault(FaultKind::Corrupt, received(", which is beyond the window")),
        }
        self.accept_held(peer, now, memory);
        if self.pairs[peer.index()].inbound.has_gap() {
            self.send_probe(peer, now, Duration::ZERO);
        }
    }

    pub(super) fn accept_held(&mut self, peer: TaskId, now: Moment, memory: &Arena) {
        while let Some(arrival) = self.pairs[peer.index()].inbound.pop() {
            self.accept(peer, &arrival, now, memory);
        }
    }

    #[inline(always)]
    fn accept(&mut self, peer: TaskId, arrival: &MessageInfo, now: Moment, memory: &Arena) {
        if arrival.kind == MessageKind::Ack {
            let (mut ack, pair) = (*arrival, &self.pairs[peer.index()]);
            // Behind the software fence, the C tool can put a later request's slot in an ack.
            if !self.setup.workload.rdma_use_fence && !self.setup.dialect.is_ours() {
                ack.exchange.slot = pair.oldest;
            }
            if pair.awaits(ack.exchange.slot) || self.resynchronise(peer, ack.exchange.seq, ack.exchange.slot)
            {
                self.accept_ack(peer, &ack, now, memory)
            }
        } else {
            let bytes = self.payloads.request_bytes(peer, Origin::Peer, arrival.exchange.offset);
            self.accept_request(peer, &arrival.exchange, bytes, now)
        }
    }

    #[inline(always)]
    fn accept_request(&mut self, peer: TaskId, exchange: &Exchange, bytes: u32, now: Moment) {
        let depth = self.setup.workload.depth;
        let pair = &mut self.pairs[peer.index()];
        let expected = std::mem::replace(&mut pair.expected_slot, exchange.slot.next(depth));
        if !pair.pending_acks.has_room() {
            return self.wrong_header(peer, exchange.seq, wrong("count of open requests", depth, depth + 1));
        }
        pair.request_received(*exchange, bytes, now, self.stats);
        if let Some(ack) = pair.sent_acks.get_mut(exchange.slot.index()) {
            ack.arrived = true;
        }

        self.responding.add(peer);
        if exchange.slot != expected {
            self.wrong_slot(peer, exchange.seq, exchange.slot, expected);
        }
    }

    /// The ack must be that of the oldest open request.
    #[inline(always)]
    fn accept_ack(&mut self, peer: TaskId, arrival: &MessageInfo, now: Moment, memory: &Arena) {
        let pair = &mut self.pairs[peer.index()];
        let request = pair.requests[pair.oldest.index()];
        pair.ack_received(&request, peer, self.setup.workload.ack_bytes, now, self.stats);
        self.handle_round_trip(peer, request, now);
        let usage = if request.op == RdmaOp::None {
            RegionUse::Unused
        } else {
            self.finish_rdma(peer, *arrival, memory)
        };
        self.close_oldest(peer, usage);
    }

    /// Notes what only some runs want to know of a round trip.
    #[inline(always)]
    pub(super) fn handle_round_trip(&mut self, peer: TaskId, request: Request, now: Moment) {
        if now.nanos_since(request.sent_at) > self.setup.outlier_nanos {
            self.report(Observation::Outlier { peer, start: request.sent_at, end: now });
        }
        if self.pacer.is_some() {
            self.stats.corrected_rtt.record(request.due_at, now, peer);
        }
    }

    /// Counts and checks the RDMA data of a request that has been acked.
    #[inline(never)]
    fn finish_rdma(&mut self, peer: TaskId, ack: MessageInfo, memory: &Arena) -> RegionUse {
        let request = self.pairs[peer.index()].requests[ack.exchange.slot.index()];
        let workload = &self.setup.workload;
        // After a fence read, the ack names the region but no operation.
        let fenced_in_software =
            request.op == RdmaOp::Read && !workload.rdma_use_fence && ack.exchange.region.is_some();
        // A C peer's retry names the operation even if it is sent without one.
        let trusted = !ack.is_retry() || self.setup.dialect.is_ours();
        if !(trusted && (ack.exchange.op == request.op || fenced_in_software)) {
            if ack.attempt == Attempt::RetryAfterRemoteError {
                let detail = "the peer's repeat of its RDMA operation ended in a remote error";
                self.fault(Fault::new(FaultKind::Failed, peer, ack.exchange.seq, detail.into()), 1);
            } else if !ack.is_retry() && workload.rdma_use_fence {
                self.wrong_header(
                    peer,
                    ack.exchange.seq,
                    wrong("RDMA op", request.op as u8, ack.exchange.op as u8),
                );
            }
            return RegionUse::Unused;
        }
        if request.op == RdmaOp::Read {
            self.stats.totals.rdma_bytes_out.add(workload.region_bytes());
        } else {
            self.stats.totals.rdma_bytes_in.add(workload.region_bytes());
        }
        if request.op == RdmaOp::Write && workload.verify {
            let (setup, seq) = (&self.setup, request.seq);
            let buffer = memory.bytes(setup.request_buffer(self.place(peer, ack.exchange.slot)));
            let exchange = Exchange { seq, pattern: payload::pattern_word(setup, seq), ..ack.exchange };
            if let Some(mismatch) = payload::check_rdma(setup, peer, Origin::Local, &exchange, buffer) {
                self.wrong_data(peer, seq, "the data written by RDMA", mismatch);
            }
        }
        // A retried request offers a second region, and the peer may have used the first.
        if ack.exchange.region == request.region { RegionUse::Used } else { RegionUse::Unused }
    }

    /// Frees the oldest open slot, and its region unless that is cached or the transport has freed it.
    #[inline(always)]
    pub(super) fn close_oldest(&mut self, peer: TaskId, usage: RegionUse) {
        let (pair, workload) = (&mut self.pairs[peer.index()], &self.setup.workload);
        let request = pair.close_oldest(workload.depth);
        if request.region.is_some() && !workload.rdma_cache_mrs {
            let is_freed = usage == RegionUse::Used && workload.rdma_use_once;
            self.releases.extend(request.region.take().filter(|_| !is_freed));
        }
        self.count_closed(peer);
    }

    #[inline(always)]
    pub(super) fn count_closed(&mut self, peer: TaskId) {
        self.outstanding -= 1;
        self.requesting.add(peer);
    }

    /// Handles an ack that is not for the oldest request, and says whether to accept it. If its own request
    /// is open, those before it are given up.
    #[cold]
    fn resynchronise(&mut self, peer: TaskId, seq: Seq, slot: Slot) -> bool {
        let pair = &self.pairs[peer.index()];
        if !pair.requests[slot.index()].open {
            let detail = format!("expected no ack for slot {}, which has no open request", slot.0);
            self.fault(Fault::new(FaultKind::Corrupt, peer, seq, detail), 1);
            return false;
        }
        // Between our own ends, the one that misses a request reports it.
        if !self.setup.dialect.is_ours() {
            self.wrong_slot(peer, seq, slot, pair.oldest);
        }
        while self.pairs[peer.index()].oldest != slot {
            self.close_oldest(peer, RegionUse::Unused);
        }
        true
    }

    /// A skipped slot is no further fault once the pair has lost a message.
    #[cold]
    fn wrong_slot(&mut self, peer: TaskId, seq: Seq, slot: Slot, expected: Slot) {
        if !self.pairs[peer.index()].probing.has_lost {
            self.wrong_header(peer, seq, wrong("slot", expected.0, slot.0));
        }
    }

    #[cold]
    fn wrong_header(&mut self, peer: TaskId, seq: Seq, WrongField { name, expected, found }: WrongField) {
        let detail = format!("its {name} should be {expected}, received {found}");
        self.fault(Fault::new(FaultKind::Corrupt, peer, seq, detail), 1);
    }

    #[cold]
    pub(super) fn wrong_data(&mut self, peer: TaskId, seq: Seq, what: &str, mismatch: Mismatch) {
        let Mismatch { offset, expected, found } = mismatch;
        let detail = format!("at offset {offset} of {what}, expected {expected:#04x}, received {found:#04x}");
        self.fault(Fault::new(FaultKind::Corrupt, peer, seq, detail), 1);
    }
}
