//! The bytes of messages and RDMA buffers: writing ours, and checking the peer's.
//!
//! With a C peer the data is the C tool's. Between our own ends it depends on the run, the pair, the
//! direction, the sequence and the position, so that stale or misplaced data cannot pass.

use memmap2::MmapMut;
use zerocopy::IntoBytes;

use super::pair::Exchange;
use super::size_cycle::SizeCycle;
use super::{Dialect, Setup};
use crate::record::{Role, TaskId};
use crate::stress::transport::Cookie;
use crate::stress::wire::header;
use crate::stress::wire::header::{Addresses, Header, Seq, Slot};
use crate::stress::wire::pattern::{Mismatch, Pattern, fill_classic};

/// Who sent the message, or made the request, that some data belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Local,
    Peer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MessageKind {
    Request,
    Ack,
}

/// The values are those of the header's retry byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Attempt {
    #[default]
    First = 0,
    Retry = 1,
    /// The retry of an ack whose repeated RDMA operation got a remote error. That is harmless if the first ack
    /// arrived, so it is for the requester to report a fault if it did not. Only our own ends send this.
    RetryAfterRemoteError = 2,
}

/// The header of a request or an ack. `exchange.seq` is the number of this message itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MessageInfo {
    pub kind: MessageKind,
    pub attempt: Attempt,
    pub exchange: Exchange,
}

impl MessageInfo {
    pub(crate) fn is_retry(&self) -> bool {
        self.attempt != Attempt::First
    }
}

/// Keeps the data of a message apart from that of its RDMA buffer.
enum Data {
    Message = 0,
    Rdma = 1,
}

/// One request and one ack, reused for every send. Only the header changes, and the payload under `-v`.
pub(crate) struct Payloads {
    /// Each starts a page, since one store across two pages costs as much as filling a KiB.
    messages: [MmapMut; 2],
    pub inbound: Addresses,
    /// Under `--sizes`, a request is the beginning of the largest one.
    sizes: Option<SizeCycle>,
    /// Whether each kind of message gets a payload of its own, and whether the peer's has more to check than
    /// the part of the header that every release has.
    fills: [bool; 2],
    checks_rest: [bool; 2],
}

/// The next messages of one kind to one peer.
pub(crate) struct Draft<'a> {
    setup: &'a Setup,
    peer: TaskId,
    message: &'a mut [u8],
    sizes: Option<&'a SizeCycle>,
    fills: bool,
}

impl Draft<'_> {
    /// Whether completing a message takes long enough to show in a round trip.
    #[inline(always)]
    pub(crate) fn takes_time(&self) -> bool {
        self.fills
    }

    /// Writes what differs between any two messages. The fast path needs no more. A request's `number` in
    /// its pair decides its length.
    #[inline(always)]
    pub(crate) fn complete(&mut self, seq: Seq, slot: Slot, number: u64) -> &[u8] {
        let mut len = self.message.len();
        let header = Header::of_mut(self.message);
        (header.seq, header.slot) = (seq.0.into(), slot.0.into());
        if let Some(sizes) = self.sizes {
            header.offset = number.into();
            len = sizes.size(self.peer, Origin::Local, number) as usize;
        }
        let message = &mut self.message[..len];
        if self.fills {
            fill_message(self.setup, self.peer, seq, message);
        }
        message
    }
}

impl Payloads {
    pub(crate) fn new(setup: &Setup) -> Self {
        let (local, peer) = (setup.route.local.ip(), setup.route.peer.ip());
        let outbound = Addresses::new(local, peer);
        let message = |op, len: u32| {
            let mut bytes = MmapMut::map_anon(len as usize).expect("there is memory for one message");
            let from_port = setup.route.local_task(setup.task).port().into();
            let header = Header { addresses: outbound.v4, from_port, op, ..Header::default() };
            bytes[..header::OFED_LEN].copy_from_slice(header.as_bytes());
            if let Some(v6) = outbound.v6 {
                bytes[header::V6_ADDRESSES_AT..header::V6_LEN].copy_from_slice(&v6);
            }
            fill_classic(&mut bytes[setup.header_len..]);
            bytes
        };
        let workload = &setup.workload;
        let messages =
            [message(header::REQUEST, workload.req_bytes), message(header::ACK, workload.ack_bytes)];
        let verifies = messages.each_ref().map(|message| workload.verify && message.len() > setup.header_len);
        Self {
            messages,
            inbound: Addresses::new(peer, local),
            sizes: SizeCycle::new(setup),
            // The payload for a C peer is the same in every message, and is there already.
            fills: verifies.map(|verifies| verifies && setup.dialect.is_ours()),
            checks_rest: verifies.map(|verifies| verifies || outbound.v6.is_some()),
        }
    }

    /// The length of the request that has this number in its pair.
    #[inline(always)]
    pub(crate) fn request_bytes(&self, peer: TaskId, origin: Origin, number: u64) -> u32 {
        match &self.sizes {
            None => self.messages[MessageKind::Request as usize].len() as u32,
            Some(sizes) => sizes.size(peer, origin, number),
        }
    }

    #[inline(always)]
    pub(crate) fn draft<'a>(
        &'a mut self,
        setup: &'a Setup,
        kind: MessageKind,
        peer: TaskId,
        port: u16,
    ) -> Draft<'a> {
        let message = &mut *self.messages[kind as usize];
        Header::of_mut(message).to_port = port.into();
        let sizes = self.sizes.as_ref().filter(|_| kind == MessageKind::Request);
        Draft { setup, peer, message, sizes, fills: self.fills[kind as usize] }
    }

    /// Writes the whole message that `info` describes, and returns it.
    pub(crate) fn compose(&mut self, setup: &Setup, peer: TaskId, info: &MessageInfo) -> &[u8] {
        let exchange @ &Exchange { seq, slot, .. } = &info.exchange;
        let port = setup.route.peer_task(peer).port();
        let len = self.draft(setup, info.kind, peer, port).complete(seq, slot, exchange.offset).len();
        let (message, workload) = (&mut self.messages[info.kind as usize][..len], &setup.workload);
        let header = Header::of_mut(message);
        if workload.has_rdma() {
            let with_rdma = exchange.op != header::RdmaOp::None || exchange.region.is_some();
            header.rdma_op = exchange.op as u8;
            [header.buffer, header.offset, header.pattern] =
                [exchange.buffer, exchange.offset, exchange.pattern].map(Into::into);
            header.cookie = Cookie::to_wire(exchange.region).into();
            [header.rdma_bytes, header.rdma_buffers] = [workload.rdma_bytes, workload.rdma_buffers]
                .map(|value| if with_rdma { value } else { 0 }.into());
        }
        if setup.header_len > header::RETRY_AT {
            message[header::RETRY_AT] = info.attempt as u8;
        }
        message
    }

    /// Whether the IPv6 addresses and the payload are right, in a message that has the right length.
    #[inline(always)]
    pub(crate) fn rest_is_right(
        &self,
        setup: &Setup,
        kind: MessageKind,
        peer: TaskId,
        seq: Seq,
        message: &[u8],
    ) -> bool {
        !self.checks_rest[kind as usize] || self.check_rest(setup, kind, peer, seq, message)
    }

    #[inline(never)]
    fn check_rest(&self, setup: &Setup, kind: MessageKind, peer: TaskId, seq: Seq, message: &[u8]) -> bool {
        self.inbound.v6_are_in(message)
            && !(setup.workload.verify && self.check(setup, peer, kind, seq, message).is_some())
    }

    /// Checks the payload of a message that has the right length. Offsets count from its start.
    #[inline(always)]
    pub(crate) fn check(
        &self,
        setup: &Setup,
        peer: TaskId,
        kind: MessageKind,
        seq: Seq,
        message: &[u8],
    ) -> Option<Mismatch> {
        let payload = &message[setup.header_len..];
        let mismatch = match setup.dialect {
            Dialect::Ours { run } => {
                unique(setup, run, peer, Origin::Peer, seq, Data::Message).check(payload)
            }
            _ => Mismatch::between(&self.messages[kind as usize][setup.header_len..], payload),
        }?;
        Some(Mismatch { offset: mismatch.offset + setup.header_len, ..mismatch })
    }
}

/// Writes the payload that `-v` checks.
#[inline(never)]
fn fill_message(setup: &Setup, peer: TaskId, seq: Seq, message: &mut [u8]) {
    if let Dialect::Ours { run } = setup.dialect {
        unique(setup, run, peer, Origin::Local, seq, Data::Message).fill(&mut message[setup.header_len..]);
    }
}

/// Whether the payload of a C peer's request begins where OFED's header ends.
pub(crate) fn starts_like_ofed(message: &[u8]) -> bool {
    let mut start = [0; header::V4_LEN - header::OFED_LEN];
    fill_classic(&mut start);
    message.get(header::OFED_LEN..header::V4_LEN) == Some(&start)
}

/// The word that a request's header gives for the RDMA data. We put the task's port where C has its pid.
pub(crate) fn pattern_word(setup: &Setup, seq: Seq) -> u64 {
    u64::from(seq.0) << 32 | u64::from(setup.route.local_task(setup.task).port())
}

pub(crate) fn fill_rdma(setup: &Setup, peer: TaskId, requester: Origin, of: &Exchange, buffer: &mut [u8]) {
    expected_rdma(setup, peer, requester, of, &[]).fill(buffer);
}

pub(crate) fn check_rdma(
    setup: &Setup,
    peer: TaskId,
    requester: Origin,
    of: &Exchange,
    data: &[u8],
) -> Option<Mismatch> {
    let filled = filled_part(setup, data);
    expected_rdma(setup, peer, requester, of, filled).check(filled)
}

/// Whether a buffer that was read from the peer consists of pieces of the data of `sources`, in their order
/// and each at its right offset.
pub(crate) fn is_pieced_from(
    setup: &Setup,
    peer: TaskId,
    sources: impl Iterator<Item = Exchange>,
    data: &[u8],
) -> bool {
    /// A few wrong bytes may agree with some source's data by chance.
    const SHORTEST_PIECE: usize = 64;
    let (filled, mut explained) = (filled_part(setup, data), 0);
    sources.into_iter().any(|source| {
        let piece = expected_rdma(setup, peer, Origin::Peer, &source, filled).agreement(filled, explained);
        if piece >= SHORTEST_PIECE.min(filled.len()) {
            explained += piece;
        }
        explained == filled.len()
    })
}

/// The C tool fills only the whole words of the first buffer.
fn filled_part<'a>(setup: &Setup, data: &'a [u8]) -> &'a [u8] {
    if setup.dialect.is_ours() { data } else { &data[..setup.workload.rdma_bytes as usize / 8 * 8] }
}

fn expected_rdma(setup: &Setup, peer: TaskId, requester: Origin, of: &Exchange, filled: &[u8]) -> Pattern {
    // The C tool writes the word in its own byte order.
    let swapped = of.pattern.swap_bytes().to_ne_bytes();
    match setup.dialect {
        Dialect::Ours { run } => unique(setup, run, peer, requester, of.seq, Data::Rdma),
        _ => {
            Pattern::repeating(if filled.starts_with(&swapped) { swapped } else { of.pattern.to_ne_bytes() })
        }
    }
}

#[inline(always)]
fn unique(setup: &Setup, run: u64, peer: TaskId, origin: Origin, seq: Seq, data: Data) -> Pattern {
    let (from, to) = if origin == Origin::Local { (setup.task, peer) } else { (peer, setup.task) };
    let by_active = (setup.role == Role::Active) == (origin == Origin::Local);
    let pair = u64::from(from.0) << 32 | u64::from(to.0) << 16 | u64::from(by_active) << 1 | data as u64;
    Pattern::unique([run ^ pair, seq.0.into()])
}
