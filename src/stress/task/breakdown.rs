//! `--breakdown`: times the stages of each exchange. An ack carries the responder's two durations, so each
//! end reads only its own clock.

use std::time::Duration;

use zerocopy::FromBytes;

use crate::record::TaskId;
use crate::stats::{StageTable, Stages};
use crate::stress::plan::Workload;
use crate::stress::transport::{Event, Outgoing};
use crate::stress::wire::header;
use crate::stress::wire::header::Header;
use crate::sys::time::Moment;

/// The unit of the durations in an ack. 32 bits of it reach as far as the histograms do.
const UNIT_NANOS: u32 = 16;

pub(crate) struct StageTimer {
    depth: usize,
    /// For each slot of each pair, our request and the peer's.
    sent: Box<[Option<SentRequest>]>,
    received: Box<[ReceivedRequest]>,
    /// The slots whose requests the transport has queued for its next flush.
    unflushed: Vec<usize>,
    /// How long the message that comes next has waited in the socket's queue.
    queued: Duration,
    ack: Vec<u8>,
}

#[derive(Clone, Copy)]
struct SentRequest {
    start: Moment,
    end: Moment,
}

#[derive(Clone, Copy, Default)]
struct ReceivedRequest {
    queued: Duration,
    at: Moment,
}

impl StageTimer {
    pub(crate) fn new(workload: &Workload) -> Self {
        Self {
            depth: workload.depth as usize,
            sent: vec![None; workload.window()].into(),
            received: vec![ReceivedRequest::default(); workload.window()].into(),
            unflushed: Vec::with_capacity(workload.window()),
            queued: Duration::ZERO,
            ack: Vec::with_capacity(workload.ack_bytes as usize),
        }
    }

    /// The place of a message of this kind among all slots. Its header has not been checked yet.
    fn place(&self, peer: TaskId, message: &[u8], op: u8) -> Option<usize> {
        let slot = usize::from(Header::of(message).filter(|header| header.op == op)?.slot.get());
        (slot < self.depth).then(|| peer.index() * self.depth + slot)
    }

    /// Gives an ack the time that its request has spent at this end. Other messages stay as they are.
    pub(crate) fn stamp<'a>(&'a mut self, message: Outgoing<'a>, clock: impl Fn() -> Moment) -> Outgoing<'a> {
        let Some(place) = self.place(message.peer, message.bytes, header::ACK) else { return message };
        message.bytes.clone_into(&mut self.ack);
        let ReceivedRequest { queued, at } = self.received[place];
        let units = |time: Duration| (time / UNIT_NANOS).as_nanos().min(u32::MAX.into()) as u64;
        let (header, _) = Header::mut_from_prefix(&mut self.ack).expect("an ack holds a header");
        header.offset = (units(queued) << 32 | units(clock().since(at))).into();
        Outgoing { bytes: &self.ack, ..message }
    }

    /// The transport has accepted a new request. Without an `end`, it sends that in its next flush.
    pub(crate) fn handle_sent(&mut self, message: &Outgoing<'_>, start: Moment, end: Option<Moment>) {
        if let Some(place) = self.place(message.peer, message.bytes, header::REQUEST) {
            self.sent[place] = Some(SentRequest { start, end: end.unwrap_or(start) });
            self.unflushed.extend(end.is_none().then_some(place));
        }
    }

    pub(crate) fn handle_flush(&mut self, now: Moment) {
        for place in self.unflushed.drain(..) {
            self.sent[place].iter_mut().for_each(|request| request.end = now);
        }
    }

    #[inline(always)]
    pub(crate) fn handle_event(&mut self, event: Event<'_>, now: Moment, table: &StageTable) {
        match event {
            Event::Queued(time) => self.queued = time,
            Event::Message { peer, bytes, .. } => self.handle_message(peer, bytes, now, table),
            _ => {}
        }
    }

    #[inline(never)]
    fn handle_message(&mut self, peer: TaskId, bytes: &[u8], now: Moment, table: &StageTable) {
        let queued = std::mem::take(&mut self.queued);
        if let Some(place) = self.place(peer, bytes, header::REQUEST) {
            self.received[place] = ReceivedRequest { queued, at: now };
        } else if let Some(place) = self.place(peer, bytes, header::ACK)
            && let Some((header, SentRequest { start, end })) = Header::of(bytes).zip(self.sent[place].take())
        {
            let [peer_queue, turn_round] = [header.offset.get() >> 32, header.offset.get() & 0xffff_ffff]
                .map(|units| Duration::from_nanos(units) * UNIT_NANOS);
            table.record(
                now.since(start),
                Stages { send: end.since(start), peer_queue, turn_round, own_queue: queued },
            );
        }
    }
}
