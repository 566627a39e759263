//! The active worker of `verbs connect`: one batch of connections, opened, closed and timed.

use std::net::SocketAddr;
use std::time::Duration;

use super::device_context::{DeviceContext, sizes};
use super::dial::{Batch, Step, Target, Timing};
use super::{Worker, bound_id};
use crate::failure::Result;
use crate::record::details::{Connections, StepTimes};
use crate::record::{Details, FaultKind};
use crate::sys::time::Moment;
use crate::sys::verbs::{EventChannel, Service};
use crate::worker::parent_link::{Env, Notice, Phase};

pub(crate) fn work(worker: &mut Worker<'_>, peer: SocketAddr) -> Result<()> {
    let (plan, stats, task) = (worker.job.plan, worker.stats, worker.job.task);
    let events = EventChannel::open()?;
    let anchor = bound_id(&events, Service::Reliable, worker.job.local)?;
    let device = anchor.device()?;
    let mut context = DeviceContext::new(events, &device, plan, 0)?;
    worker.announce(&device, 0);
    worker.parent.reach(Phase::Setup);
    worker.idle_until(Phase::Measure, Moment::NEVER)?;

    let target = Target { peer, service: Service::Reliable, sizes: sizes(1, 1) };
    let counters = worker.job.counters;
    let mut batch = Batch::new(worker, &mut context, target, 0..plan.qp_count());
    counters.posted.add(plan.queue_pairs.into());
    let mut timings = batch.open()?;
    for span in timings.iter().filter(|timing| timing.step == Step::Connect).flat_map(|timing| &timing.spans)
    {
        counters.completed.add(1);
        stats.rtt.record(span.start, span.end, task);
    }
    timings.extend([batch.take(Step::Disconnect)?, batch.take(Step::Destroy)?]);

    let failed = batch.failures().count();
    let first_failure = batch.failures().next().map(ToString::to_string);
    let total: Duration = timings.iter().map(|timing| timing.total).sum();
    worker.parent.env.notify(Notice::Details(Details::Connect(Connections {
        connections: plan.queue_pairs,
        failed: failed as u64,
        first_failure,
        total_ms: total.as_nanos() as f64 / 1e6,
        steps: timings.iter().map(row).collect(),
    })));
    stats.faults[FaultKind::Failed].add(failed as u64);
    worker.parent.reach(Phase::Settle);
    worker.idle_until(Phase::Exit, Moment::NEVER)
}

fn row(Timing { step, total, spans }: &Timing) -> StepTimes {
    let mut nanos: Vec<u64> = spans.iter().map(|span| span.end.nanos_since(span.start)).collect();
    nanos.sort_unstable();
    let micros = |nanos: Option<&u64>| nanos.map(|nanos| *nanos as f64 / 1e3);
    StepTimes {
        step: step.name().into(),
        done: nanos.len(),
        total_ms: total.as_nanos() as f64 / 1e6,
        min_us: micros(nanos.first()),
        median_us: micros(nanos.get(nanos.len() / 2)),
        max_us: micros(nanos.last()),
        per_connection_us: micros((total.as_nanos() as u64).checked_div(nanos.len() as u64).as_ref()),
    }
}
