//! The active worker of `bw`, `lat` and `gather`. It keeps the window of each queue pair full, as far
//! as the pace and the count allow. A latency test has a window of one.
//!
//! A queue pair completes its work in order, so a completion's tag is just the queue pair's index.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use zerocopy::IntoBytes;

use super::blocks::{Blocks, OperationId};
use super::completions::Wakeup;
use super::credits::{self, Credits, MAX_GRANTS};
use super::device_context::{DeviceContext, POLL_BEFORE_SLEEP, sizes};
use super::dial::{Batch, ConnectedQp, Target};
use super::handshake::PeerCounters;
use super::plan::{Kind, Op, Plan, Wait};
use super::records::{Records, list_length};
use super::{Worker, bound_id};
use crate::failure::{Failure, Result};
use crate::record::FaultKind;
use crate::sys::time::Moment;
use crate::sys::verbs::{
    Access, AddressHandle, Completion, CompletionError, EventChannel, EventKind, QueuePair, QueueSizes,
    Region, Service, Span,
};
use crate::units::show_duration;
use crate::worker::parent_link::{Env, Notice, Phase};
use crate::worker::{Observation, Pacer};

const COUNTER_INTERVAL: Duration = Duration::from_millis(100);
/// After the peer disconnects, its reason has this long to arrive on the control connection.
const REASON_TIMEOUT: Duration = Duration::from_secs(2);
/// The most operations that are posted between two polls for completions.
const POSTS_PER_TURN: usize = 16;
/// How often a spinning worker polls before it reads the clock and its parent's commands again.
const SPINS: usize = 64;

enum Payload<'a> {
    Blocks(Blocks<'a>),
    Records(Records),
}

struct DataQp {
    qp: QueuePair,
    datagram_peer: Option<AddressHandle>,
    completed: u64,
    in_flight: VecDeque<PostedOperation>,
    /// Whether it is in [`Initiator::ready`].
    queued: bool,
}

struct PostedOperation {
    /// When the pacer wanted it posted.
    due: Moment,
    posted: Moment,
}

/// The queue pair that carries [`PeerCounters`] to the passive end, one message at a time.
struct CounterQp {
    qp: QueuePair,
    region: Region,
    counters: PeerCounters,
    in_flight: bool,
    next_due: Moment,
}

struct Initiator<'w, 'a> {
    worker: &'w mut Worker<'a>,
    plan: &'a Plan,
    context: DeviceContext,
    qps: Vec<DataQp>,
    counter_qp: CounterQp,
    payload: Payload<'a>,
    pacer: Option<Pacer>,
    credits: Option<Credits>,
    /// The queue pairs that may have room for an operation, in the order of their turns.
    ready: VecDeque<usize>,
    /// The phase for which the budget was set.
    phase: Phase,
    /// How many more operations may be posted in this phase.
    budget: u64,
    in_flight: u64,
    /// The time of the last completion, or the last time at which none was awaited.
    progress: Moment,
}

pub(crate) fn work(worker: &mut Worker<'_>, peer: SocketAddr) -> Result<()> {
    let mut initiator = Initiator::connect(worker, peer)?;
    initiator.worker.parent.reach(Phase::Setup);
    initiator.stream()?;
    initiator.worker.parent.reach(Phase::Settle);
    initiator.worker.idle_until(Phase::Exit, Moment::NEVER)
}

impl<'w, 'a> Initiator<'w, 'a> {
    fn connect(worker: &'w mut Worker<'a>, peer: SocketAddr) -> Result<Self> {
        let (plan, count) = (worker.job.plan, worker.job.plan.qp_count());
        let events = EventChannel::open()?;
        let local_id = bound_id(&events, Service::Reliable, worker.job.local)?;
        let device = local_id.device()?;
        worker.announce(&device, 0);
        let depth = plan.tx_depth * (1 + u32::from(plan.reads_back()));
        device.require("entries in a send queue", depth, "max_qp_wr", device.limits().max_qp_wr)?;
        let mut context = DeviceContext::new(events, &device, plan, count as u64 * u64::from(depth))?;
        let mut payload = match &plan.gather {
            Some(gather) => Payload::Records(Records::new(&worker.job, gather, &context)?),
            None => Payload::Blocks(Blocks::new(&worker.job, &context)?),
        };

        let mut target = Target { peer, service: Service::Reliable, sizes: sizes(1, 1) };
        let ConnectedQp { qp, reply, .. } =
            Batch::new(worker, &mut context, target, count..count + 1).connect_all()?.remove(0);
        let region = context.region(PeerCounters::LENGTH.into(), Access::default())?;
        let counter_qp = CounterQp {
            qp,
            region,
            counters: PeerCounters::default(),
            in_flight: false,
            next_due: Moment::ZERO,
        };
        if let Payload::Blocks(blocks) = &mut payload {
            blocks.remote = reply.buffer();
        }
        let credits = Credits::new(plan, &context)?;
        let grants = if credits.is_some() { MAX_GRANTS } else { 0 };
        target.sizes = QueueSizes {
            gather: list_length(plan),
            inline_bytes: plan.inline_bytes(),
            ..sizes(depth, grants)
        };
        if plan.ud {
            target.service = Service::Datagram;
            target.peer.set_port(reply.datagram_port.get());
        }
        let mut qps = Vec::new();
        while qps.len() < count {
            let indices = qps.len()..count.min(qps.len() + plan.connecting as usize);
            let connected = Batch::new(worker, &mut context, target, indices).connect_all()?;
            for ConnectedQp { qp, datagram_peer, .. } in connected {
                credits.iter().try_for_each(|credits| credits.open(qps.len(), &qp))?;
                worker.job.counters.inline_pairs.add((qp.inline_bytes() > 0).into());
                let in_flight = VecDeque::new();
                qps.push(DataQp { qp, datagram_peer, completed: 0, in_flight, queued: false });
            }
        }
        let seed = plan.pace.poisson.then_some(worker.job.token ^ u64::from(worker.job.task.0));
        Ok(Self {
            worker,
            plan,
            context,
            qps,
            counter_qp,
            payload,
            pacer: plan.pair_rate().map(|rate| Pacer::new(rate, seed, count)),
            credits,
            ready: VecDeque::new(),
            phase: Phase::Setup,
            budget: 0,
            in_flight: 0,
            progress: Moment::ZERO,
        })
    }

    /// Returns when the last operation has completed and the peer has been told.
    fn stream(&mut self) -> Result<()> {
        let mut found = Vec::new();
        let spins = if self.plan.wait == Wait::Spin { SPINS } else { 1 };
        loop {
            let now = Moment::now();
            self.worker.follow_parent(now)?;
            if self.phase != self.worker.phase {
                self.change_phase();
            }
            if !self.is_awaiting() {
                self.progress = now;
                if self.counter_qp.counters.last != 0 {
                    return Ok(());
                } else if self.phase == Phase::Pause {
                    self.worker.parent.reach(Phase::Pause);
                }
            }
            self.send_counters(now)?;
            self.post_some(now)?;
            let more = self.can_post();
            for _ in 0..spins {
                self.context.completions.poll(&mut found)?;
                if more || !found.is_empty() {
                    break;
                }
            }
            if !found.is_empty() {
                self.progress = Moment::now();
                found.iter().try_for_each(|completion| self.complete(completion, self.progress))?;
            } else if !more {
                self.idle(now)?;
            }
        }
    }

    fn is_awaiting(&self) -> bool {
        let needs_credit = self.budget > 0 && self.credits.as_ref().is_some_and(Credits::any_is_empty);
        self.in_flight > 0 || self.counter_qp.in_flight || needs_credit
    }

    fn change_phase(&mut self) {
        let (task, paths) = (self.worker.job.task, self.plan.paths());
        self.phase = self.worker.phase;
        self.budget = match self.phase {
            Phase::Warm => u64::MAX,
            Phase::Measure => self.plan.schedule.share_of_count(task.0, paths),
            _ => 0,
        };
        if let Some(pacer) = &mut self.pacer {
            pacer.restart(self.worker.since, task.index(), paths.into());
        }
        (0..self.qps.len()).for_each(|index| self.enqueue(index));
    }

    fn enqueue(&mut self, index: usize) {
        if !std::mem::replace(&mut self.qps[index].queued, true) {
            self.ready.push_back(index);
        }
    }

    /// A latency test posts nothing while counters are in flight, because they would add to its times.
    fn can_post(&self) -> bool {
        !(self.ready.is_empty() || (self.plan.kind == Kind::Lat && self.counter_qp.in_flight))
    }

    /// Posts on the ready queue pairs in turn.
    fn post_some(&mut self, now: Moment) -> Result<()> {
        while let Some(index) = self.pacer.as_mut().and_then(|pacer| pacer.poll_due(now)) {
            self.enqueue(index);
        }
        for _ in 0..POSTS_PER_TURN {
            let Some(index) = self.can_post().then(|| self.ready.pop_front()).flatten() else { break };
            let data_qp = &mut self.qps[index];
            data_qp.queued = false;
            if self.budget == 0
                || data_qp.in_flight.len() == self.plan.tx_depth as usize
                || self.credits.as_ref().is_some_and(|credits| credits.is_empty(index))
            {
                continue;
            }
            let Some(due) = self.pacer.as_mut().map_or(Some(now), |pacer| pacer.claim(index, now)) else {
                continue;
            };
            let id =
                OperationId { qp_index: index, number: data_qp.completed + data_qp.in_flight.len() as u64 };
            let posted = match &mut self.payload {
                Payload::Blocks(blocks) => blocks.post(&data_qp.qp, data_qp.datagram_peer.as_ref(), id)?,
                Payload::Records(records) => records.post(self.worker, &data_qp.qp, id.number)?,
            };
            data_qp.in_flight.push_back(PostedOperation { due, posted });
            self.pacer.iter_mut().for_each(|pacer| pacer.advance(index));
            self.credits.iter_mut().for_each(|credits| credits.spend(index));
            (self.budget, self.in_flight) = (self.budget - 1, self.in_flight + 1);
            self.worker.job.counters.posted.add(1);
            self.enqueue(index);
        }
        Ok(())
    }

    fn complete(&mut self, completion: &Completion, now: Moment) -> Result<()> {
        let tag = completion.tag();
        if let Err(error) = completion.result() {
            return Err(self.completion_failure(tag, error));
        } else if tag == PeerCounters::TAG {
            self.counter_qp.in_flight = false;
            return Ok(());
        } else if let (Some(index), Some(credits)) = (credits::grant_index(tag), &mut self.credits) {
            return credits.take_grant(index, &self.qps[index].qp).map(|()| self.enqueue(index));
        }
        let (index, stats, task) = (tag as usize, self.worker.stats, self.worker.job.task);
        let data_qp = &mut self.qps[index];
        let PostedOperation { due, posted } =
            data_qp.in_flight.pop_front().expect("only posted work completes");
        let id = OperationId { qp_index: index, number: data_qp.completed };
        (data_qp.completed, self.in_flight) = (data_qp.completed + 1, self.in_flight - 1);
        if self.plan.verify
            && let Payload::Blocks(blocks) = &self.payload
            && let Some(mismatch) = blocks.check(id)?
        {
            return Err(self.worker.fault(FaultKind::Corrupt, index, id.describe(mismatch)));
        }
        let (op, counters) = (self.plan.op.on(index), &mut self.counter_qp.counters);
        *(if op == Op::Read { &mut counters.reads } else { &mut counters.writes_and_sends }) += 1;
        match op {
            Op::Read => self.worker.job.counters.rdma_bytes_in.add(self.plan.size.into()),
            Op::Write => self.worker.job.counters.rdma_bytes_out.add(self.plan.size.into()),
            _ => self.worker.job.counters.message_bytes.add(self.plan.message_bytes().into()),
        }
        self.worker.job.counters.completed.add(1);
        stats.rtt.record(posted, now, task);
        if self.pacer.is_some() {
            stats.corrected_rtt.record(due, now, task);
        }
        if self.worker.is_measuring(now) {
            self.worker.job.per_pair[index].add(1);
            if self.worker.job.outliers.is_some_and(|limit| now.since(posted) > limit) {
                let outlier = Observation::Outlier { peer: task, start: posted, end: now };
                self.worker.parent.env.notify(Notice::Found(outlier));
            }
        }
        self.enqueue(index);
        Ok(())
    }

    #[cold]
    fn completion_failure(&mut self, tag: u64, error: CompletionError) -> Failure {
        if error.is_flush() {
            self.disconnection_failure(error)
        } else if tag == PeerCounters::TAG {
            Failure::new(error)
        } else {
            self.worker.fault(FaultKind::Failed, credits::grant_index(tag).unwrap_or(tag as usize), error)
        }
    }

    fn disconnection_failure(&mut self, how: impl std::fmt::Display) -> Failure {
        let exit_order = self.worker.idle_until(Phase::Exit, Moment::now() + REASON_TIMEOUT).err();
        exit_order.unwrap_or_else(|| Failure::new(format!("the connection to the peer broke: {how}")))
    }

    /// Sends the counters at the end, and at intervals too if the peer cannot see the operations.
    fn send_counters(&mut self, now: Moment) -> Result<()> {
        let last = self.phase >= Phase::Measure && self.budget == 0 && self.in_flight == 0;
        let counter_qp = &mut self.counter_qp;
        let due = now >= counter_qp.next_due
            && !self.plan.is_two_sided()
            && counter_qp.counters.reads + counter_qp.counters.writes_and_sends > 0
            && (self.plan.kind != Kind::Lat || self.in_flight == 0);
        if counter_qp.in_flight || !(last || due) {
            return Ok(());
        }
        counter_qp.counters.last = last.into();
        (counter_qp.in_flight, counter_qp.next_due) = (true, now + COUNTER_INTERVAL);
        let span = Span { offset: 0, length: PeerCounters::LENGTH };
        counter_qp.region.write(span, |data| data.copy_from_slice(counter_qp.counters.as_bytes()))?;
        counter_qp.qp.send(PeerCounters::TAG, &counter_qp.region, &[span])
    }

    /// Waits for work, or detects a stall, after a turn that posted nothing and completed nothing.
    fn idle(&mut self, now: Moment) -> Result<()> {
        let (timeout, awaiting) = (self.plan.schedule.stall_timeout, self.is_awaiting());
        if awaiting && now >= self.progress.limited_by(timeout) {
            let (timeout, in_flight) = (show_duration(timeout), self.in_flight);
            let cause = format!("stalled: nothing completed for {timeout}, with {in_flight} in flight");
            return Err(Failure::new(cause).cure("on a slow link, raise --stall-timeout"));
        }
        let spins = self.phase > Phase::Setup && self.plan.wait == Wait::Spin;
        if spins || (awaiting && now < self.progress + POLL_BEFORE_SLEEP) {
            return Ok(());
        }
        let deadline = self.pacer.as_ref().map_or(Moment::NEVER, Pacer::next_due);
        if self.context.sleep(deadline)? == Wakeup::ConnectionEvent {
            while let Some(event) = self.context.events.next_event()? {
                if let EventKind::Disconnected | EventKind::Failed(_) = event.kind {
                    return Err(self.disconnection_failure(event.kind));
                }
            }
        }
        Ok(())
    }
}
