//! Reports slow round trips, and says when a shortage of CPU at either end explains one.
//!
//! Both parents note at every tick how long their tasks were kept from running, and tell each other. An
//! outlier is held back until both have covered its time.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::event_loop::{Supervisor, TICK};
use crate::control::channel::Message;
use crate::host::contention::{Reading, Steal};
use crate::record::latency_causes::{Contention, CpuShortage, TailCause};
use crate::record::{EventKind, TaskId};
use crate::sys::time::Moment;
use crate::util::units::show_duration;
use crate::worker::WorkerId;

/// These cover two minutes.
const SPANS_KEPT: usize = 600;
/// With more tasks than this, reading them all at every tick would disturb the run.
const TASKS_PER_TICK: usize = 32;
const MOST_HELD: usize = 1024;
const LEAST_COVER: f64 = 0.8;

pub struct Outlier {
    pub worker: WorkerId,
    pub peer: TaskId,
    pub round_trip: Range<Moment>,
}

pub struct OutlierLog {
    held: VecDeque<Outlier>,
    last_reading: Option<(Moment, Reading)>,
    /// There is one for each flow, named or not, since one flow's waits do not explain another's outliers.
    flows: Vec<FlowWaits>,
}

#[derive(Default)]
struct FlowWaits {
    here: WaitHistory,
    at_peer: WaitHistory,
    /// The median round trip of the last interval, in microseconds.
    median_us: Option<f64>,
}

/// For each span of time, what the task that waited longest in it met.
#[derive(Default)]
struct WaitHistory(VecDeque<(Range<Moment>, Contention)>);

impl WaitHistory {
    fn push(&mut self, span: Range<Moment>, contention: Contention) {
        if self.0.len() == SPANS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back((span, contention));
    }

    /// An end that has told nothing so far is not waited for.
    fn has_passed(&self, moment: Moment) -> bool {
        self.0.back().is_none_or(|(span, _)| span.end >= moment)
    }

    /// The seconds lost in the spans that `during` touches, and the main reason.
    fn time_lost(&self, during: &Range<Moment>, median_us: Option<f64>) -> Option<(f64, CpuShortage)> {
        let mean_wait =
            |it: &Contention| Some(it.cpu_wait_seconds? / it.timeslices.filter(|n| *n > 0)? as f64);
        // The calmest span shows what a wake-up ordinarily costs, unless there has been no calm.
        let calmest = self.0.iter().filter_map(|(_, it)| mean_wait(it)).map(|wait| 1.5 * wait);
        let ordinary = calmest.chain(median_us.map(|median| median / 2e6)).reduce(f64::min).unwrap_or(0.0);
        let touched = self.0.iter().filter(|(span, _)| span.start <= during.end && during.start <= span.end);
        touched
            .map(|(_, it)| it.time_lost(1, ordinary))
            .reduce(|a, b| (a.0 + b.0, if a.0 >= b.0 { a.1 } else { b.1 }))
    }
}

impl OutlierLog {
    pub fn new(flows: usize) -> Self {
        let flows = (0..flows).map(|_| FlowWaits::default()).collect();
        Self { held: VecDeque::new(), last_reading: None, flows }
    }

    pub fn note_median(&mut self, flow: usize, median_us: f64) {
        self.flows[flow].median_us = Some(median_us);
    }
}

impl FlowWaits {
    fn cover(&self, moment: Moment) -> bool {
        self.here.has_passed(moment) && self.at_peer.has_passed(moment)
    }

    /// The host that lost most time, if that covers nearly all of the round trip. A span is longer than
    /// most round trips, so less than that could as well have been lost before or after it.
    fn explanation(&self, round_trip: &Range<Moment>) -> Option<(TailCause, CpuShortage)> {
        let ends = [(TailCause::PeerHost, &self.at_peer), (TailCause::ThisHost, &self.here)];
        let losses =
            ends.into_iter().filter_map(|(host, it)| Some((host, it.time_lost(round_trip, self.median_us)?)));
        let (host, (lost, shortage)) = losses.max_by(|(_, (a, _)), (_, (b, _))| a.total_cmp(b))?;
        (lost >= LEAST_COVER * round_trip.end.since(round_trip.start).as_secs_f64())
            .then_some((host, shortage))
    }
}

impl Supervisor<'_, '_> {
    pub fn handle_outlier(&mut self, outlier: Outlier) {
        self.outliers.held.push_back(outlier);
        if self.outliers.held.len() > MOST_HELD {
            self.report_outliers(Moment::NEVER);
        }
    }

    pub fn handle_peer_contention(&mut self, flow: usize, seconds: f64, contention: Contention) {
        let (now, length) = (self.now(), Duration::try_from_secs_f64(seconds).unwrap_or_default());
        if let Some(waits) = self.outliers.flows.get_mut(flow) {
            waits.at_peer.push(now.earlier_by(length)..now, contention);
        }
        self.report_outliers(now);
    }

    /// Returns whether it has told the peer anything.
    pub fn watch_contention(&mut self, now: Moment) -> bool {
        let period = TICK * (self.pool.slots.len() / TASKS_PER_TICK) as u32;
        let is_due = self.outliers.last_reading.as_ref().is_none_or(|(time, _)| now >= *time + period);
        let has_told = is_due && self.note_contention(now);
        self.report_outliers(now);
        has_told
    }

    /// Returns whether there was anything to note, and so to tell the peer.
    pub fn note_contention(&mut self, now: Moment) -> bool {
        let mut has_told = false;
        let reading = self.sampler.meter.read(Steal::IfSeen);
        for (flow, (workers, _)) in self.profile.parts(self.pool.all()).enumerate() {
            if let Some((since, before)) = &self.outliers.last_reading
                && let Some(contention) = reading.worst_since(before, workers)
            {
                self.outliers.flows[flow].here.push(*since..now, contention);
                let seconds = now.since(*since).as_secs_f64();
                self.session.peer.send(&Message::Contention { flow, seconds, contention });
                has_told = true;
            }
        }
        self.outliers.last_reading = Some((now, reading));
        has_told
    }

    /// Reports the outliers whose evidence is complete, or overdue at `now`.
    pub fn report_outliers(&mut self, now: Moment) {
        while let Some(Outlier { worker, round_trip: Range { end, .. }, .. }) = self.outliers.held.front()
            && let waits = &self.outliers.flows[self.profile.flow_index(*worker)]
            && (now >= *end + 3 * TICK || waits.cover(*end))
            && let Some(Outlier { worker, peer, round_trip }) = self.outliers.held.pop_front()
        {
            let (task, flow) = (worker.0, self.profile.flow_name(worker));
            let (length, explanation) =
                (round_trip.end.since(round_trip.start), waits.explanation(&round_trip));
            let text = format!("outlier of {} in pair task {task} / peer task {peer}", show_duration(length));
            let (cause, shortage) = explanation.unzip();
            let rtt_us = length.as_nanos() as f64 / 1e3;
            let kind = EventKind::Outlier { rtt_us, task, peer_task: peer.0, flow, cause, shortage };
            self.report(kind, round_trip.start, self.profile.about(worker, text));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_wait_at_the_outliers_own_time_explains_it() {
        let (mut log, at) = (FlowWaits::default(), |ms: u64| Moment(ms * 1_000_000));
        for (start, here, there) in [(0, 0.02, 0.02), (200, 0.02, 0.06), (400, 0.021, 0.02)] {
            let waited = |seconds| Contention {
                cpu_wait_seconds: Some(seconds),
                timeslices: Some(7000),
                ..Contention::default()
            };
            log.here.push(at(start)..at(start + 200), waited(here));
            log.at_peer.push(at(start)..at(start + 200), waited(there));
        }
        assert_eq!(log.explanation(&(at(250)..at(285))), Some((TailCause::PeerHost, CpuShortage::CpuWait)));
        assert_eq!(log.explanation(&(at(450)..at(460))), None);
        assert_eq!(log.explanation(&(at(250)..at(300))), None);
    }
}
