//! Turns the workers' counters into intervals. The summary is their sum, so the two always agree.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::{Figures, Profile, Session, Soakers};
use crate::host::contention::{self, ContentionMeter, Steal};
use crate::host::network_meter::NetworkMeter;
use crate::record::{Summary, TaskResult, Totals, Traffic};
use crate::stats::sample::Running;
use crate::stats::{Counts, Extremes, Snapshot};
use crate::sys::rds::{Counter, Socket};
use crate::sys::time::{Clock, Moment};
use crate::worker::{WorkerId, WorkerPool};

pub(crate) struct Sampler<'a> {
    profile: &'a Profile,
    soakers: Option<&'a Soakers>,
    clock: &'a dyn Clock,
    pub meter: ContentionMeter,
    network: Option<NetworkMeter>,
    /// For the host's RDS counters.
    socket: Option<Socket>,
    snapshots: Vec<Snapshot>,
    first: Gauges,
    /// At the end of the last interval, and at the latest collection.
    last: Gauges,
    latest: Gauges,
    /// The host's RDS counters when traffic began.
    at_start: Vec<Counter>,
    per_task: Vec<Counts>,
    /// What has been collected since the last interval.
    open: Vec<Counts>,
    slowest: Vec<Option<Extremes>>,
    /// The rates of the full intervals, for each flow.
    rates: Vec<Running>,
}

/// What is read besides the workers' counters.
#[derive(Clone, Default)]
struct Gauges {
    time: Moment,
    spins: u64,
    cpu: Vec<Option<Duration>>,
    contention: contention::Reading,
    kernel: Vec<Counter>,
}

pub(crate) struct IntervalSample {
    /// From the start of the measurement to that of the sample.
    pub offset: Duration,
    pub traffic: Traffic,
    pub counts: Counts,
    pub per_task: Vec<Totals>,
    /// There is one for each flow, named or not.
    pub flows: Vec<FlowSample>,
    /// The growth of each of the host's RDS counters.
    pub kernel: Vec<Counter>,
}

pub(crate) struct FlowSample {
    pub traffic: Traffic,
    pub counts: Counts,
    pub slowest: Option<(WorkerId, Extremes)>,
}

impl<'a> Sampler<'a> {
    pub(crate) fn new<'s: 'a>(profile: &'a Profile, pool: &WorkerPool, session: &Session<'s>) -> Self {
        Self {
            profile,
            soakers: session.soakers,
            clock: session.clock,
            network: NetworkMeter::start(session.peer.local_address()),
            meter: ContentionMeter::new(pool.pids(), pool.cpus()),
            socket: profile.kernel_rds.then(|| Socket::open().ok()).flatten(),
            snapshots: vec![Snapshot::default(); pool.slots.len()],
            first: Gauges::default(),
            last: Gauges::default(),
            latest: Gauges::default(),
            at_start: Vec::new(),
            open: vec![Counts::default(); pool.slots.len()],
            slowest: vec![None; pool.slots.len()],
            per_task: vec![Counts::default(); pool.slots.len()],
            rates: profile.parts(pool.all()).map(|_| Running::default()).collect(),
        }
    }

    /// Counts everything so far, and from now on, as measured. Returns the time.
    pub(crate) fn begin(&mut self, pool: &WorkerPool) -> Moment {
        self.first = self.gauges(pool);
        (self.last, self.latest) = (self.first.clone(), self.first.clone());
        if self.at_start.is_empty() {
            self.at_start = self.first.kernel.clone();
        }
        self.first.time
    }

    /// Forgets everything so far, and begins again.
    pub(crate) fn discard(&mut self, pool: &WorkerPool, figures: &dyn Figures) -> Moment {
        self.collect(pool, figures);
        self.per_task.fill(Counts::default());
        self.open.fill(Counts::default());
        self.slowest.fill(None);
        (self.first, self.last) = (self.latest.clone(), self.latest.clone());
        self.first.time
    }

    /// Reads the workers' counters without ending the interval.
    pub(crate) fn collect(&mut self, pool: &WorkerPool, figures: &dyn Figures) {
        self.latest = self.gauges(pool);
        for (worker, stats) in pool.stats() {
            let (growth, extremes) =
                self.snapshots[worker.index()].advance(figures.totals(worker, stats), stats);
            let slowest = &mut self.slowest[worker.index()];
            *slowest = slowest.take().into_iter().chain(extremes).max_by_key(|extremes| extremes.max);
            self.per_task[worker.index()].add(&growth);
            self.open[worker.index()].add(&growth);
        }
    }

    /// The growth of the host's RDS counters since traffic began, where there was any.
    pub(crate) fn kernel_counters_so_far(&self) -> BTreeMap<String, u64> {
        grown(&self.at_start, &self.kernel_counters())
    }

    fn kernel_counters(&self) -> Vec<Counter> {
        self.socket.as_ref().and_then(|socket| socket.counters().ok()).unwrap_or_default()
    }

    pub(crate) fn sample(&mut self, pool: &WorkerPool, figures: &dyn Figures) -> IntervalSample {
        self.collect(pool, figures);
        let (now, profile) = (self.latest.clone(), self.profile);
        let flow_sample = |(workers, profile): (Range<usize>, &Profile)| {
            let counts = sum(&self.open[workers.clone()]);
            let slowest =
                workers.clone().filter_map(|worker| Some((WorkerId(worker as u16), self.slowest[worker]?)));
            FlowSample {
                traffic: self.traffic(&counts, workers, profile, &self.last, &now),
                counts,
                slowest: slowest.max_by_key(|(_, extremes)| extremes.max),
            }
        };
        let flows = Vec::from_iter(profile.parts(pool.all()).map(flow_sample));
        let counts = sum(flows.iter().map(|flow| &flow.counts));
        let mut traffic = self.traffic(&counts, pool.all(), profile, &self.last, &now);
        traffic.rate = traffic.per_second(requests(profile, &self.open));
        if now.time.since(self.last.time) > profile.schedule.interval / 2 {
            self.rates.iter_mut().zip(&flows).for_each(|(rates, flow)| rates.add(flow.traffic.rate));
        }
        let per_task = self.open.iter_mut().map(|own| std::mem::take(own).totals).collect();
        self.slowest.fill(None);
        let (offset, kernel) =
            (self.last.time.since(self.first.time), Counter::growth(&self.last.kernel, &now.kernel));
        self.last = now;
        IntervalSample { offset, traffic, counts, per_task, flows, kernel }
    }

    pub(crate) fn rates(&self, flow: usize) -> Running {
        self.rates[flow]
    }

    /// Fills in all that was measured, and returns the counts behind it.
    pub(crate) fn summarise(&self, summary: &mut Summary) -> Counts {
        summary.network = self.network.as_ref().map(NetworkMeter::growth);
        summary.kernel_counters = grown(&self.first.kernel, &self.latest.kernel);
        self.summarise_part(0..self.per_task.len(), self.profile, summary)
    }

    /// Does the same for some of the workers, which run as `profile` says.
    pub(crate) fn summarise_part(
        &self,
        workers: Range<usize>,
        profile: &Profile,
        summary: &mut Summary,
    ) -> Counts {
        let own = &self.per_task[workers.clone()];
        let (counts, all_requests) = (sum(own), requests(profile, own));
        summary.traffic = self.traffic(&counts, workers.clone(), profile, &self.first, &self.latest);
        summary.traffic.rate = summary.traffic.per_second(all_requests);
        summary.rtt_histogram = counts.rtt.buckets();
        if profile.target_rate.is_some() {
            summary.corrected_rtt_histogram = counts.corrected_rtt.buckets();
        }
        let totals = counts.totals;
        summary.messages_per_wakeup =
            ratio((totals.requests_received + totals.acks_received) as f64, counts.wakeups);
        let cpu = |task: usize| {
            self.latest.cpu.get(task).copied()??.checked_sub(self.first.cpu.get(task).copied()??)
        };
        let all_cpu: Option<Duration> = workers.clone().map(cpu).sum();
        summary.cpu_us_per_request = all_cpu.and_then(|cpu| ratio(cpu.as_secs_f64() * 1e6, all_requests));
        let traffic = &summary.traffic;
        let result = |(task, profile, counts): (usize, &Profile, &Counts)| TaskResult {
            task: task as u16,
            flow: self.profile.flow_name(WorkerId(task as u16)),
            rate: traffic.per_second(profile.requests(counts.totals)),
            requests_sent: counts.totals.requests_sent,
            requests_received: counts.totals.requests_received,
            rtt_us: counts.rtt.latency(),
            cpu_percent: cpu(task).map(|cpu| traffic.per_second(cpu.as_micros() as u64) / 1e4),
        };
        let tasks =
            profile.parts(workers).flat_map(|(workers, profile)| workers.map(move |task| (task, profile)));
        summary.tasks = tasks.map(|(task, profile)| result((task, profile, &self.per_task[task]))).collect();
        counts
    }

    fn traffic(
        &self,
        counts: &Counts,
        workers: Range<usize>,
        profile: &Profile,
        from: &Gauges,
        to: &Gauges,
    ) -> Traffic {
        let (totals, time) = (counts.totals, to.time.since(from.time));
        let mut traffic = Traffic {
            seconds: time.as_secs_f64(),
            rate: 0.0,
            totals,
            send_us: ratio(counts.sending.as_secs_f64() * 1e6, totals.requests_sent),
            rtt_us: counts.rtt.latency(),
            corrected_rtt_us: profile.target_rate.map(|_| counts.corrected_rtt.latency()),
            cpu_percent: self.soakers.and_then(|soakers| soakers.percent_used(to.spins - from.spins, time)),
            contention: to.contention.since(&from.contention, workers),
            breakdown: counts.stages.breakdown(profile.kernel_rds),
        };
        traffic.rate = traffic.per_second(profile.requests(totals));
        traffic
    }

    /// The clock is read last, right before the workers' counters are.
    fn gauges(&self, pool: &WorkerPool) -> Gauges {
        Gauges {
            kernel: self.kernel_counters(),
            cpu: pool.cpu_times(),
            contention: self.meter.read(Steal::Always),
            spins: self.soakers.map_or(0, Soakers::spins),
            time: self.clock.now(),
        }
    }
}

impl Profile {
    /// The requests that a rate counts.
    fn requests(&self, totals: Totals) -> u64 {
        if self.makes_requests { totals.requests_sent } else { totals.requests_received }
    }
}

/// The requests of the workers of `profile`. Each flow counts its own way, since the passive end can
/// make requests in one and only answer them in another.
fn requests(profile: &Profile, workers: &[Counts]) -> u64 {
    let of_flow = |(flow, profile): (Range<usize>, &Profile)| {
        profile.requests(workers[flow].iter().map(|worker| worker.totals).sum())
    };
    profile.parts(0..workers.len()).map(of_flow).sum()
}

fn sum<'a>(parts: impl IntoIterator<Item = &'a Counts>) -> Counts {
    let mut counts = Counts::default();
    parts.into_iter().for_each(|part| counts.add(part));
    counts
}

fn ratio(amount: f64, count: u64) -> Option<f64> {
    (count > 0).then(|| amount / count as f64)
}

fn grown(before: &[Counter], now: &[Counter]) -> BTreeMap<String, u64> {
    Counter::growth(before, now)
        .into_iter()
        .filter(|grown| grown.value > 0)
        .map(|grown| (grown.name(), grown.value))
        .collect()
}
