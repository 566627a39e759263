//! What the verbs tests put into the records: bandwidth by device and queue pair, loss, and stages.
//!
//! A deep queue is filled long before it is emptied, so rates count completions and never posts.

use super::WorkerCounters;
use super::plan::{Kind, Op, Plan};
use crate::failure::{Context, Result};
use crate::record::details::{
    Bandwidth, ByteRate, Datagrams, GatherStages, PartRate, Spread, SpreadSinceStart,
};
use crate::record::{Details, Interval, Role, Summary, Totals, Traffic, Warning};
use crate::stats::{Counter, Stats};
use crate::supervisor::Figures;
use crate::sys::shared::Shared;
use crate::worker::parent_link::{DeviceInfo, Notice};
use crate::worker::{WorkerId, WorkerPool};

/// More queue pairs than this are given only as their minimum, mean and maximum.
const MOST_LISTED: usize = 8;

/// The counters that verbs workers share with their parent.
pub(crate) struct SharedCounters {
    pub per_worker: Shared<WorkerCounters>,
    pub per_pair: Shared<Counter>,
}

impl SharedCounters {
    pub(crate) fn new(plan: &Plan) -> Result<Self> {
        Ok(Self {
            per_worker: Shared::new(plan.paths().into()).cannot("share memory with the tasks")?,
            per_pair: Shared::new(plan.all_pairs() as usize).cannot("share memory with the tasks")?,
        })
    }
}

/// The operations that were completed in a span of time.
struct Completed {
    seconds: f64,
    per_worker: Vec<u64>,
    per_pair: Vec<u64>,
}

pub(crate) struct VerbsFigures<'a> {
    plan: &'a Plan,
    role: Role,
    counters: &'a SharedCounters,
    devices: Vec<DeviceInfo>,
    so_far: Completed,
    /// What the worker of `verbs connect` has sent for the summary.
    connections: Option<Details>,
}

/// The operations that `totals` stand for. It undoes the mapping in [`Figures::totals`].
fn completed(totals: &Totals) -> u64 {
    totals.acks_received + totals.acks_sent
}

fn rate_by_completions(traffic: &mut Traffic) {
    (traffic.rate, traffic.send_us) = (traffic.per_second(completed(&traffic.totals)), None);
}

impl<'a> VerbsFigures<'a> {
    /// `devices` are those that the workers have named already.
    pub(crate) fn new(
        plan: &'a Plan,
        role: Role,
        counters: &'a SharedCounters,
        mut devices: Vec<DeviceInfo>,
    ) -> Self {
        devices.resize_with(plan.paths().into(), DeviceInfo::default);
        let (per_worker, per_pair) = (vec![0; devices.len()], vec![0; counters.per_pair.len()]);
        Self {
            plan,
            role,
            counters,
            devices,
            so_far: Completed { seconds: 0.0, per_worker, per_pair },
            connections: None,
        }
    }

    fn bytes_per_second(&self, operations: u64, span: &Completed) -> f64 {
        let bytes = operations as f64 * f64::from(self.plan.message_bytes());
        if span.seconds > 0.0 { (bytes / span.seconds).round() } else { 0.0 }
    }

    /// The least, mean and greatest rate of a queue pair.
    fn spread(&self, span: &Completed) -> [f64; 3] {
        let rates = || span.per_pair.iter().map(|operations| self.bytes_per_second(*operations, span));
        let mean = (rates().sum::<f64>() / span.per_pair.len() as f64).round();
        [rates().fold(f64::MAX, f64::min), mean, rates().fold(0.0, f64::max)]
    }

    fn describe(&self, span: &Completed, since_start: Option<&Completed>) -> Bandwidth {
        let rate = |operations: &dyn Fn(&Completed) -> u64| ByteRate {
            bytes_per_second: self.bytes_per_second(operations(span), span),
            bytes_per_second_since_start: since_start.map(|all| self.bytes_per_second(operations(all), all)),
        };
        let mut figures =
            Bandwidth { total: rate(&|span| span.per_worker.iter().sum()), ..Bandwidth::default() };
        for DeviceInfo { device, .. } in &self.devices {
            if figures.devices.iter().all(|part| part.device != *device) {
                let workers =
                    || (0..self.devices.len()).filter(|worker| self.devices[*worker].device == *device);
                let rate = rate(&|span| workers().map(|worker| span.per_worker[worker]).sum());
                figures.devices.push(PartRate { device: device.clone(), rate, ..PartRate::default() });
            }
        }
        // The counts that a passive end is sent do not say which queue pair did what.
        if span.per_pair.len() == 1 || (self.role == Role::Passive && !self.plan.is_two_sided()) {
            return figures;
        }
        let [min, mean, max] = self.spread(span);
        figures.spread = Some(Spread {
            qp_min_bytes_per_second: min,
            qp_mean_bytes_per_second: mean,
            qp_max_bytes_per_second: max,
        });
        figures.spread_since_start =
            since_start.map(|all| self.spread(all)).map(|[min, mean, max]| SpreadSinceStart {
                qp_min_bytes_per_second_since_start: min,
                qp_mean_bytes_per_second_since_start: mean,
                qp_max_bytes_per_second_since_start: max,
            });
        let per_path = self.plan.queue_pairs as usize;
        for index in (0..span.per_pair.len()).filter(|_| span.per_pair.len() <= MOST_LISTED) {
            figures.queue_pairs.push(PartRate {
                queue_pair: Some(index),
                device: self.devices[index / per_path].device.clone(),
                op: serde_json::json!(self.plan.op.on(index % per_path)).as_str().map(String::from),
                rate: rate(&|span| span.per_pair[index]),
            });
        }
        figures
    }

    fn total(&self, counter: impl Fn(&WorkerCounters) -> &Counter) -> u64 {
        self.counters.per_worker.iter().map(|counters| counter(counters).get()).fold(0, u64::saturating_add)
    }
}

impl Figures for VerbsFigures<'_> {
    /// The result format has one set of counts for all tests (docs/json.md), and this is the one
    /// place that gives posts and completions those names.
    fn totals(&self, worker: WorkerId, _: &Stats) -> Totals {
        let counters = &self.counters.per_worker[worker.index()];
        let (posted, completed) = (counters.posted.get(), counters.completed.get());
        let bytes = Totals {
            message_bytes: counters.message_bytes.get(),
            rdma_bytes_in: counters.rdma_bytes_in.get(),
            rdma_bytes_out: counters.rdma_bytes_out.get(),
            ..Totals::default()
        };
        match self.role {
            Role::Active => Totals { requests_sent: posted, acks_received: completed, ..bytes },
            Role::Passive => Totals { requests_received: completed, acks_sent: completed, ..bytes },
        }
    }

    fn handle_notice(&mut self, worker: WorkerId, notice: Notice) {
        match notice {
            Notice::Device(device) => self.devices[worker.index()] = device,
            Notice::Details(details) => self.connections = Some(details),
            _ => {}
        }
    }

    fn complete_interval(&mut self, interval: &mut Interval, per_worker: &[Totals]) {
        rate_by_completions(&mut interval.traffic);
        let per_pair = Vec::from_iter(self.counters.per_pair.iter().map(Counter::get));
        let span = Completed {
            seconds: interval.traffic.seconds,
            per_worker: per_worker.iter().map(completed).collect(),
            per_pair: per_pair.iter().zip(&self.so_far.per_pair).map(|(now, before)| now - before).collect(),
        };
        (self.so_far.seconds, self.so_far.per_pair) = (self.so_far.seconds + span.seconds, per_pair);
        self.so_far.per_worker.iter_mut().zip(&span.per_worker).for_each(|(sum, more)| *sum += more);
        if self.plan.kind == Kind::Bw {
            interval.details = Some(Details::Bandwidth(self.describe(&span, Some(&self.so_far)).into()));
        }
    }

    fn complete_summary(&mut self, summary: &mut Summary, _: &WorkerPool) {
        let (plan, whole_run, measured) =
            (self.plan, completed(&summary.totals), &mut summary.traffic.totals);
        if self.role == Role::Passive && !plan.is_two_sided() && completed(measured) == 0 && whole_run > 0 {
            (measured.requests_received, measured.acks_sent) = (whole_run, whole_run);
            summary.warnings.push(Warning::WholeRunCounts);
        }
        rate_by_completions(&mut summary.traffic);
        if plan.kind == Kind::Connect {
            summary.details = self.connections.take();
            return;
        }
        // A write that is read back has a round trip after all.
        let one_way = plan.op != Op::Read && !plan.reads_back();
        if plan.kind == Kind::Lat && one_way && self.devices.iter().any(|device| device.iwarp) {
            summary.warnings.push(Warning::OneWayOnIwarp);
        }
        let mut figures = self.describe(&self.so_far, None);
        figures.inline = (self.role == Role::Active && plan.inline_bytes() > 0 && whole_run > 0)
            .then(|| self.total(|worker| &worker.inline_pairs) == plan.all_pairs());
        summary.warnings.extend((figures.inline == Some(false)).then_some(Warning::NotInline));
        let (gathered, sent) =
            (self.total(|worker| &worker.gathered), self.total(|worker| &worker.peer_sends));
        let mean = |stage: usize| {
            (self.total(|worker| &worker.stages[stage]) as f64 / gathered as f64 * 10.0).round() / 10.0
        };
        figures.stages = (gathered > 0).then(|| GatherStages {
            wait_ns: mean(0),
            copy_ns: mean(1),
            list_ns: mean(2),
            post_ns: mean(3),
        });
        figures.datagrams = (plan.ud && sent > 0).then(|| Datagrams {
            datagrams_sent: sent,
            datagrams_received: whole_run,
            loss_percent: 100.0 * sent.saturating_sub(whole_run) as f64 / sent as f64,
        });
        summary.details = Some(Details::Bandwidth(figures.into()));
    }
}
