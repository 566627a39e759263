//! The passive worker of every verbs test: it accepts the run's connections, keeps receives posted,
//! and counts what arrives or what the peer's counters report.
//!
//! It never connects, and its memory is in a domain that only accepted queue pairs belong to. When
//! the peer disconnects it just waits, because the control connection will say why.

use std::collections::HashMap;
use std::time::Duration;

use zerocopy::{FromBytes, IntoBytes};

use super::blocks::{OperationId, readable_pattern};
use super::completions::Wakeup;
use super::credits::{self, CreditIssuer};
use super::device_context::{COUNTER_DEPTH, DeviceContext, POLL_BEFORE_SLEEP, sizes};
use super::handshake::{ConnectReply, ConnectRequest, PeerCounters};
use super::plan::{Kind, Op, Plan, Slots, Wait};
use super::records::Replica;
use super::{Worker, bound_id};
use crate::failure::{Failure, Result};
use crate::record::{FaultKind, Role};
use crate::sys::time::Moment;
use crate::sys::verbs::{
    Access, CmParameters, Completion, Event, EventChannel, EventKind, Id, QueuePair, Region, Service,
    SharedReceiveQueue, UD_HEADER,
};
use crate::worker::parent_link::Phase;

/// After the peer's last counters, the missing datagrams count as lost once none has come for this long.
const LOSS_TIMEOUT: Duration = Duration::from_millis(100);
const COUNTER_SLOTS: Slots = Slots { count: COUNTER_DEPTH as u64, length: PeerCounters::LENGTH };

struct AcceptedQp {
    id: Id,
    qp: QueuePair,
    received: u64,
}

struct Responder<'w, 'a> {
    worker: &'w mut Worker<'a>,
    plan: &'a Plan,
    context: DeviceContext,
    /// The data queue pairs, and then the counter queue pair. Each is `None` until it is accepted.
    qps: Vec<Option<AcceptedQp>>,
    index_by_qp_number: HashMap<u32, usize>,
    established: usize,
    shared: Option<SharedReceiveQueue>,
    region: Region,
    slots: Slots,
    counter_region: Region,
    counters: PeerCounters,
    replica: Option<Replica>,
    issuer: Option<CreditIssuer>,
    reply: ConnectReply,
}

pub(crate) fn work(worker: &mut Worker<'_>) -> Result<()> {
    let (events, local) = (EventChannel::open()?, worker.job.local);
    let plan = worker.job.plan;
    let listen = |service| {
        let id = bound_id(&events, service, local)?;
        // InfiniBand and RoCE take the lane from each request, and iWARP from the listener.
        plan.tos.iter().try_for_each(|tos| id.set_type_of_service(*tos))?;
        id.listen(u16::MAX).map(|()| id)
    };
    let listener = listen(Service::Reliable)?;
    let datagram_listener = plan.ud.then(|| listen(Service::Datagram)).transpose()?;
    let device = listener.device()?;
    if plan.is_two_sided() && !plan.srq {
        let limit = device.limits().max_qp_wr;
        device.require("entries in a receive queue", plan.rx_depth, "max_qp_wr", limit)?;
    }
    let context = DeviceContext::new(events, &device, plan, plan.receives())?;
    let mut responder = Responder::new(worker, context, datagram_listener.as_ref().map_or(0, Id::port))?;
    responder.worker.announce(&device, listener.port());
    responder.serve()
}

impl<'w, 'a> Responder<'w, 'a> {
    fn new(worker: &'w mut Worker<'a>, context: DeviceContext, datagram_port: u16) -> Result<Self> {
        let (job, plan) = (&worker.job, worker.job.plan);
        let slots = plan.slots(Role::Passive);
        let access =
            Access { remote_read: plan.has_reads(), remote_write: matches!(plan.op, Op::Write | Op::Mixed) };
        let mut region = context.region(slots.bytes(), access)?;
        for slot in (0..slots.count).filter(|_| plan.verify && access.remote_read) {
            region.write(slots.span(slot), |data| readable_pattern(job.token, slot).fill(data))?;
        }
        let shared = plan.srq.then(|| SharedReceiveQueue::new(&context.domain, plan.rx_depth)).transpose()?;
        if let Some(shared) = &shared {
            (0..plan.receives()).try_for_each(|slot| shared.post_receive(slot, &region, slots.span(slot)))?;
        }
        let buffer = region.remote();
        Ok(Self {
            plan,
            qps: (0..=plan.qp_count()).map(|_| None).collect(),
            index_by_qp_number: HashMap::new(),
            established: 0,
            shared,
            region,
            slots,
            counter_region: context.region(COUNTER_SLOTS.bytes(), Access::default())?,
            counters: PeerCounters::default(),
            replica: plan.gather.as_ref().filter(|_| plan.verify).map(|gather| Replica::new(job, gather)),
            issuer: CreditIssuer::new(plan, &context)?,
            reply: ConnectReply {
                address: buffer.address.into(),
                key: buffer.key.into(),
                datagram_port: datagram_port.into(),
            },
            context,
            worker,
        })
    }

    fn serve(&mut self) -> Result<()> {
        let (mut found, mut last_arrival) = (Vec::new(), Moment::ZERO);
        let spins = self.plan.wait == Wait::Spin && self.plan.is_two_sided() && self.plan.kind != Kind::Lat;
        loop {
            let now = Moment::now();
            self.worker.follow_parent(now)?;
            self.context.completions.poll(&mut found)?;
            if !found.is_empty() {
                last_arrival = now;
                found.iter().try_for_each(|completion| self.complete(completion, now))?;
                continue;
            }
            let deadline = self.report_progress(now, last_arrival);
            let busy = (spins && self.worker.phase > Phase::Setup) || now < last_arrival + POLL_BEFORE_SLEEP;
            if !busy && self.context.sleep(deadline)? == Wakeup::ConnectionEvent {
                while let Some(event) = self.context.events.next_event()? {
                    self.handle_event(event)?;
                    self.worker.follow_parent(Moment::now())?;
                }
            }
        }
    }

    /// Tells the parent which phase has been reached, and returns the time at which to check again.
    fn report_progress(&mut self, now: Moment, last_arrival: Moment) -> Moment {
        let (phase, parent) = (self.worker.phase, &mut self.worker.parent);
        let all_arrived = self.worker.job.counters.completed.get() >= self.counters.writes_and_sends.get();
        let settle_at = match &self.issuer {
            _ if all_arrived => Moment::ZERO,
            // On iWARP a send completes before it has arrived, and none is lost.
            Some(_) => Moment::NEVER,
            None => last_arrival + LOSS_TIMEOUT,
        };
        if self.plan.kind == Kind::Connect || (self.counters.last != 0 && now >= settle_at) {
            parent.reach(Phase::Settle);
        } else if self.counters.last != 0 {
            return settle_at;
        } else if matches!(phase, Phase::Pause | Phase::Drain) {
            parent.reach(phase);
        } else if self.established == self.qps.len() {
            parent.reach(Phase::Setup);
        }
        Moment::NEVER
    }

    fn handle_event(&mut self, Event { tag, kind, private_data }: Event) -> Result<()> {
        let accepted = self.qps.get(tag).and_then(Option::as_ref);
        match (kind, accepted) {
            (EventKind::Request(id), _) => return self.handle_request(id, &private_data),
            (EventKind::Established, Some(accepted)) if self.plan.kind != Kind::Connect => {
                self.established += 1;
                accepted.qp.set_rnr_timer(self.plan.rnr_timer).or_else(|failure| {
                    // iWARP has no such timer, which matters only if one was asked for.
                    if self.plan.rnr_timer == Plan::default().rnr_timer { Ok(()) } else { Err(failure) }
                })?;
            }
            (EventKind::Disconnected, Some(accepted)) => drop(accepted.id.disconnect()),
            _ => {}
        }
        Ok(())
    }

    /// Accepts each queue pair of the run once, and rejects any other request.
    fn handle_request(&mut self, id: Id, private_data: &[u8]) -> Result<()> {
        let request = ConnectRequest::admit(private_data, self.worker.job.token)
            .filter(|request| self.qps.get(request.qp_index.get() as usize).is_some_and(Option::is_none));
        let Some(request) = request else {
            drop(id.reject());
            return Ok(());
        };
        let index = request.qp_index.get() as usize;
        id.set_tag(index);
        match self.accept(&id, index, request.reads) {
            Ok(qp) => {
                self.established += usize::from(id.service() == Service::Datagram);
                self.index_by_qp_number.insert(qp.number(), index);
                self.qps[index] = Some(AcceptedQp { id, qp, received: 0 });
                if self.plan.kind == Kind::Connect {
                    self.count(1);
                }
            }
            // The peer counts the failure and goes on with its other connections.
            Err(_) if self.plan.kind == Kind::Connect => drop(id.reject()),
            Err(failure) => {
                // Dropping the id would reject it, and the peer would fail before it learned why.
                std::mem::forget(id);
                return Err(failure);
            }
        }
        Ok(())
    }

    fn accept(&mut self, id: &Id, index: usize, reads: u8) -> Result<QueuePair> {
        let plan = self.plan;
        let most = id.device()?.limits().max_qp_rd_atom.try_into().unwrap_or(u8::MAX);
        let is_data = index < plan.qp_count();
        let qp;
        if is_data {
            let depth = if plan.is_two_sided() { plan.rx_depth } else { 0 };
            qp = self.context.queue_pair(id, sizes(1, depth), self.shared.as_ref())?;
            let first = index as u64 * u64::from(depth);
            for slot in (first..first + u64::from(depth)).filter(|_| !plan.srq) {
                qp.post_receive(slot, &self.region, self.slots.span(slot))?;
            }
        } else {
            qp = self.context.queue_pair(id, sizes(1, COUNTER_DEPTH), None)?;
            for slot in 0..COUNTER_SLOTS.count {
                qp.post_receive(PeerCounters::TAG | slot, &self.counter_region, COUNTER_SLOTS.span(slot))?;
            }
        }
        id.accept(&CmParameters {
            private_data: self.reply.as_bytes(),
            initiator_depth: 1,
            responder_resources: plan.outstanding_reads.unwrap_or(reads.min(most)),
            retry_count: 7,
            rnr_retry_count: if is_data { plan.rnr_retry } else { 7 },
        })?;
        Ok(qp)
    }

    fn count(&self, operations: u64) {
        self.worker.job.counters.completed.add(operations);
    }

    fn complete(&mut self, completion: &Completion, now: Moment) -> Result<()> {
        let Some(&index) = self.index_by_qp_number.get(&completion.queue_pair()) else { return Ok(()) };
        let (slot, plan) = (completion.tag(), self.plan);
        let length = match completion.result() {
            Ok(length) => length,
            Err(error) if error.is_flush() => return Ok(()),
            Err(error) => return Err(self.worker.fault(FaultKind::Failed, index, error)),
        };
        if index == plan.qp_count() {
            return self.handle_counters(slot);
        }
        let accepted = self.qps[index].as_mut().expect("only accepted queue pairs have a number");
        if let (Some(_), Some(issuer)) = (credits::grant_index(slot), &mut self.issuer) {
            return issuer.grant_completed(index, &accepted.qp);
        }
        let span = self.slots.span(slot);
        let id = OperationId { qp_index: index, number: accepted.received };
        accepted.received += 1;
        if length != span.length {
            let what = format!("message {} has {length} bytes, not {}", id.number, span.length);
            return Err(self.worker.fault(FaultKind::Corrupt, index, what));
        }
        let header = if plan.ud { UD_HEADER as usize } else { 0 };
        let check = |data: &[u8]| match &self.replica {
            Some(replica) => replica.check(id.number, data),
            None => id.check(self.worker.job.token, plan.service(), &data[header..]),
        };
        if plan.verify
            && let Some(mismatch) = self.region.read(span, check)?
        {
            return Err(self.worker.fault(FaultKind::Corrupt, index, id.describe(mismatch)));
        }
        match &self.shared {
            Some(shared) => shared.post_receive(slot, &self.region, span)?,
            None => accepted.qp.post_receive(slot, &self.region, span)?,
        }
        self.issuer.iter_mut().try_for_each(|issuer| issuer.receive_posted(index, &accepted.qp))?;
        self.worker.job.counters.message_bytes.add(plan.message_bytes().into());
        self.count(1);
        if self.worker.is_measuring(now) {
            self.worker.job.per_pair[index].add(1);
        }
        Ok(())
    }

    fn handle_counters(&mut self, tag: u64) -> Result<()> {
        let span = COUNTER_SLOTS.span(tag & !PeerCounters::TAG);
        let counters = self.counter_region.read(span, |data| PeerCounters::read_from_bytes(data).ok())?;
        let counters = counters.ok_or_else(|| Failure::new("the peer's counters are malformed"))?;
        let before = std::mem::replace(&mut self.counters, counters);
        if self.plan.is_two_sided() {
            self.worker.job.counters.peer_sends.set(counters.writes_and_sends.get());
        } else {
            let reads = counters.reads.get().saturating_sub(before.reads.get());
            let writes = counters.writes_and_sends.get().saturating_sub(before.writes_and_sends.get());
            self.count(reads.saturating_add(writes));
            self.worker.job.counters.rdma_bytes_out.add(reads.saturating_mul(self.plan.size.into()));
            self.worker.job.counters.rdma_bytes_in.add(writes.saturating_mul(self.plan.size.into()));
        }
        let accepted = self.qps[self.plan.qp_count()].as_ref().expect("the counters arrived on it");
        accepted.qp.post_receive(tag, &self.counter_region, span)
    }
}
