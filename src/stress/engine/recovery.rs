//! Decides that a message is lost, and carries on without it.
//!
//! Two of our ends find out by [`Probe`], which is exact. A C peer cannot be probed, so there a gap counts as
//! a loss after a grace period.

use std::time::Duration;

use zerocopy::FromBytes;

use super::pair::SendState;
use super::receive::RegionUse;
use super::{Dialect, Engine};
use crate::record::{FaultKind, Help, TaskId};
use crate::stress::wire::header::Seq;
use crate::stress::wire::probe::Probe;
use crate::sys::arena::Arena;
use crate::sys::time::Moment;
use crate::worker::Fault;

/// Bounds for the time between two probes of a pair that stays silent.
const MIN_BACKOFF: Duration = Duration::from_millis(2);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
const GRACE_FOR_C: Duration = Duration::from_secs(1);

/// A query asks the peer for a probe in return, and a reply does not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProbeKind {
    Query,
    Reply,
}

#[derive(Default)]
pub(crate) struct Probing {
    pub to_send: Option<ProbeKind>,
    pub has_lost: bool,
    /// The message that was awaited at the last query, and when the next query may be sent.
    awaited: Option<Seq>,
    next_query: Moment,
    backoff: Duration,
    probe: Probe,
}

impl Engine<'_> {
    /// Asks the peer what it has sent, unless the last query is too recent, and says whether it did. Until a
    /// message has gone missing, it asks again only when the `silence` has doubled, because the likely cause
    /// is a stopped peer and every pair is asking.
    pub(super) fn send_probe(&mut self, peer: TaskId, now: Moment, silence: Duration) -> bool {
        let least_backoff = if self.loss_seen { Duration::ZERO } else { silence };
        let pair = &mut self.pairs[peer.index()];
        let (probing, expected) = (&mut pair.probing, pair.inbound.expected());
        if probing.awaited.replace(expected) != Some(expected) {
            probing.backoff = MIN_BACKOFF;
            probing.next_query = if self.setup.dialect.is_ours() { now } else { now + GRACE_FOR_C };
        }
        let is_due = self.setup.dialect.is_ours() && now >= probing.next_query;
        if is_due {
            probing.next_query = now + probing.backoff.max(least_backoff);
            probing.backoff = (2 * probing.backoff).min(MAX_BACKOFF);
            probing.to_send = Some(ProbeKind::Query);
            self.stats.help[Help::Probe].add(1);
            self.responding.add(peer);
        }
        is_due
    }

    /// With a C peer, declares a gap lost once its grace period is over.
    pub(super) fn expire_gap(&mut self, peer: TaskId, now: Moment, memory: &Arena) {
        let pair = &self.pairs[peer.index()];
        if let Some(held) = pair.inbound.first_held()
            && !self.setup.dialect.is_ours()
            && now >= pair.probing.next_query
        {
            self.declare_lost(peer, held, now, memory);
        }
    }

    pub(super) fn build_probe(&mut self, peer: TaskId) -> &Probe {
        let pair = &mut self.pairs[peer.index()];
        let requests = pair.requests.iter().map(|request| (request.state, request.seq));
        let sent_acks = pair.sent_acks.iter().map(|ack| (ack.state, ack.seq));
        let unsettled =
            requests.chain(sent_acks).filter(|(state, _)| *state != SendState::Settled).map(|(_, seq)| seq);
        let Dialect::Ours { run } = self.setup.dialect else { unreachable!("a C peer is never probed") };
        let settled = unsettled.min_by_key(|seq| seq.ahead_of(pair.next_seq)).unwrap_or(pair.next_seq);
        pair.probing.probe = Probe {
            run: run.into(),
            sent: pair.next_seq.0.into(),
            settled: settled.0.into(),
            acked: pair.pending_acks.front().map_or(pair.inbound.expected(), |next| next.seq).0.into(),
            wants_reply: (pair.probing.to_send == Some(ProbeKind::Query)).into(),
        };
        &pair.probing.probe
    }

    /// Only probes and the empty messages that carry fence reads are shorter than a header.
    #[cold]
    pub(super) fn handle_short_message(&mut self, peer: TaskId, bytes: &[u8], now: Moment, memory: &Arena) {
        match (Probe::read_from_bytes(bytes), self.setup.dialect) {
            (Ok(probe), Dialect::Ours { run }) if probe.run.get() == run => {
                self.handle_probe(peer, &probe, now, memory)
            }
            (Ok(_), Dialect::Ours { .. }) => {}
            _ if bytes.is_empty() && !self.setup.workload.rdma_use_fence => {}
            _ => {
                let detail = format!("expected at least a header, received {} bytes", bytes.len());
                self.fault(Fault::unnumbered(FaultKind::Corrupt, Some(peer), detail), 1);
            }
        }
    }

    fn handle_probe(&mut self, peer: TaskId, probe: &Probe, now: Moment, memory: &Arena) {
        self.declare_lost(peer, Seq(probe.settled.get()), now, memory);
        // Once all that the peer sent has arrived, a request for which it has no ack pending will get none.
        while let pair = &self.pairs[peer.index()]
            && !pair.inbound.expected().is_before(Seq(probe.sent.get()))
            && pair.outstanding > 0
            && pair.requests[pair.oldest.index()].seq.is_before(Seq(probe.acked.get()))
        {
            self.note_loss(now);
            self.close_oldest(peer, RegionUse::Unused);
        }
        for ack in &mut self.pairs[peer.index()].sent_acks {
            ack.arrived |= ack.seq.is_before(Seq(probe.acked.get()));
        }
        if probe.wants_reply != 0 {
            self.pairs[peer.index()].probing.to_send.get_or_insert(ProbeKind::Reply);
            self.responding.add(peer);
        }
    }

    /// Counts what is missing before `limit` as lost, and accepts the messages that were held behind it.
    fn declare_lost(&mut self, peer: TaskId, limit: Seq, now: Moment, memory: &Arena) {
        while let Some(missing) = self.pairs[peer.index()].inbound.declare_lost(limit) {
            self.note_loss(now);
            let pair = &mut self.pairs[peer.index()];
            pair.probing.has_lost = true;
            let count = missing.end.ahead_of(missing.start) as u32;
            let instead = match pair.inbound.first_held() {
                Some(held) => format!("received {held}"),
                None => "which the peer has sent, and received nothing".into(),
            };
            let detail = format!("expected {}, {instead} ({count} missing)", missing.start);
            self.fault(Fault::new(FaultKind::Lost, peer, missing.start, detail), count);
            self.accept_held(peer, now, memory);
        }
    }
}
