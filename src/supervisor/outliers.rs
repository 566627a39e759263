//! Reports slow round trips, and says when a shortage of CPU at either end explains one.
//!
//! Both parents note at every tick how long their tasks were kept from running, and tell each other. An
//! outlier is held back until both have covered its time.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::cpu_waits::FlowWaits;
use super::event_loop::{Supervisor, TICK};
use crate::control::channel::Message;
use crate::host::contention::{Reading, Steal};
use crate::record::latency_causes::Contention;
use crate::record::{EventKind, TaskId};
use crate::sys::time::Moment;
use crate::util::units::show_duration;
use crate::worker::WorkerId;

/// With more tasks than this, reading them all at every tick would disturb the run.
const TASKS_PER_TICK: usize = 32;
const MOST_HELD: usize = 1024;

pub struct Outlier {
    pub worker: WorkerId,
    pub peer: TaskId,
    pub round_trip: Range<Moment>,
}

pub struct OutlierLog {
    held: VecDeque<Outlier>,
    last_reading: Option<(Moment, Reading)>,
    /// There is one for each flow, named or not, since one flow's waits do not explain another's outliers.
    pub flows: Vec<FlowWaits>,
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
