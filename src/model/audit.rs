//! Watches the simulated network, and panics when a task breaks the protocol or the transport's
//! contract. It goes by the bytes on the wire and shares no state with the engine.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::network::{Node, Packet};
use crate::record::{SendError, TaskId};
use crate::stress::transport::{Outgoing, Rdma, Sent, Token};
use crate::stress::wire::header;
use crate::stress::wire::header::{Header, Seq};
use crate::sys::arena::{Arena, Span};
use crate::sys::time::Moment;

#[derive(Default)]
pub(crate) struct Audit {
    /// `None` where the messages are not the engine's, or are lost on purpose.
    pub depth: Option<u32>,
    pub first_seq: Seq,
    pub lanes: BTreeMap<(Node, Node), Lane>,
    /// In nanoseconds.
    pub round_trips: Vec<u64>,
    in_flight: BTreeMap<(Node, u32), InFlight>,
}

/// One direction of a pair.
#[derive(Default)]
pub(crate) struct Lane {
    /// When each request was first sent.
    pub requests: Vec<Moment>,
    pub acks: usize,
    requests_delivered: usize,
    acks_delivered: usize,
    delivered: BTreeSet<u32>,
    failed: BTreeSet<u32>,
    blocked: bool,
}

/// A send that awaits its completion.
struct InFlight {
    to: Node,
    seq: Option<u32>,
    buffer: Option<(Span, Vec<u8>)>,
}

impl Audit {
    pub(crate) fn new(depth: u32, first_seq: Seq) -> Self {
        Self { depth: Some(depth), first_seq, ..Self::default() }
    }

    pub(crate) fn awaits_completions(&self) -> bool {
        !self.in_flight.is_empty()
    }

    fn lane(&mut self, from: Node, to: Node) -> &mut Lane {
        self.lanes.entry((from, to)).or_default()
    }

    pub(crate) fn offered(
        &mut self,
        from: Node,
        message: &Outgoing<'_>,
        refusal: Option<Sent>,
        memory: &Arena,
        now: Moment,
    ) {
        let to = from.peer(message.peer);
        let blocks = matches!(refusal, Some(Sent::PeerFull | Sent::Congested));
        let was_blocked = std::mem::replace(&mut self.lane(from, to).blocked, blocks);
        assert!(!was_blocked, "{from:?} sends to {to:?} before it is unblocked");
        if refusal.is_some() {
            return;
        }
        let header = Header::of(message.bytes);
        let local = if let Some(Rdma::Operate(op)) = message.rdma { Some(op.local) } else { None };
        if let Some(local) = local {
            let in_use = self
                .in_flight
                .range((from, 0)..=(from, u32::MAX))
                .filter_map(|(_, send)| send.buffer.as_ref());
            let apart = |span: &Span| {
                span.offset + span.len <= local.offset || local.offset + local.len <= span.offset
            };
            assert!(in_use.map(|(span, _)| span).all(apart), "{from:?} reuses a buffer that is lent");
        }
        if let Some(token) = message.notify {
            let buffer = local.map(|span| (span, memory.bytes(span).to_vec()));
            let send = InFlight { to, seq: header.map(|header| header.seq.get()), buffer };
            assert!(self.in_flight.insert((from, token.0), send).is_none(), "{from:?} reuses {token:?}");
        }
        if let (Some(header), Some(depth)) = (header, self.depth) {
            self.check_order(from, to, header, message.bytes[header::RETRY_AT] != 0, depth as usize, now);
        }
    }

    fn check_order(&mut self, from: Node, to: Node, header: &Header, retry: bool, depth: usize, now: Moment) {
        let Lane { requests_delivered, acks_delivered, .. } = *self.lane(to, from);
        let (first, seq, slot) = (self.first_seq.0, header.seq.get(), usize::from(header.slot.get()));
        let lane = self.lane(from, to);
        if retry {
            return assert!(lane.failed.remove(&seq), "{from:?} repeats {seq}, which has not failed");
        }
        assert_eq!(seq, first.wrapping_add((lane.requests.len() + lane.acks) as u32), "the sequence");
        if header.op == header::REQUEST {
            assert_eq!(slot, lane.requests.len() % depth, "slots go round");
            assert!(lane.requests.len() - acks_delivered < depth, "{from:?} exceeds the depth");
            lane.requests.push(now);
        } else {
            assert_eq!(slot, lane.acks % depth, "acks go in the order of the requests");
            assert!(lane.acks < requests_delivered, "{from:?} acks more than it was asked");
            lane.acks += 1;
        }
    }

    pub(crate) fn delivered(&mut self, packet: &Packet, now: Moment) {
        let Some(header) = packet.header().filter(|_| self.depth.is_some()) else { return };
        let lane = self.lane(packet.from, packet.to);
        if !lane.delivered.insert(header.seq.get()) {
            return;
        }
        if header.op == header::REQUEST {
            lane.requests_delivered += 1;
        } else {
            let request = lane.acks_delivered;
            lane.acks_delivered += 1;
            let start = self.lane(packet.to, packet.from).requests[request];
            self.round_trips.push(now.nanos_since(start));
        }
    }

    pub(crate) fn completed(
        &mut self,
        node: Node,
        token: Token,
        outcome: Result<(), SendError>,
        memory: &Arena,
    ) {
        let InFlight { to, seq, buffer } =
            self.in_flight.remove(&(node, token.0)).expect("a completion has a send");
        assert!(buffer.is_none_or(|(span, was)| memory.bytes(span) == was), "{node:?} changed a lent buffer");
        self.lane(node, to).failed.extend(seq.filter(|_| outcome.is_err()));
    }

    pub(crate) fn unblocked(&mut self, node: Node, peer: TaskId) {
        self.lane(node, node.peer(peer)).blocked = false;
    }
}
