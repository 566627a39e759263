//! The few figures that are kept of each run, so that memory stays small however large the mesh.

use std::collections::BTreeMap;

use super::link_run::FinishedRun;
use super::schedule::PlannedLink;
use crate::failure::Status;
use crate::record::flow::MOST_FLOWS;
use crate::record::latency_causes::TailCause;
use crate::record::{RDS_IB, Summary};
use crate::results::metric::Metric;
use crate::stats::lost_time::LostTime;
use crate::text::printable;

#[derive(Clone)]
pub(crate) struct RailResult {
    pub link: PlannedLink,
    pub rail: usize,
    pub status: Status,
    pub error: Option<String>,
    pub figures: RunFigures,
}

#[derive(Clone, Default)]
pub(crate) struct RunFigures {
    pub seconds: f64,
    /// There are none unless the run was sound.
    pub flows: Vec<FlowFigures>,
    /// The active end comes first.
    pub ends: [EndFigures; 2],
    /// The share of the run for which each end's tasks could not run.
    pub lost_time: [LostTime; 2],
    pub unasked_resets: u64,
    /// The paths that carried the traffic of both ends together.
    pub tcp_paths: Option<u64>,
}

/// The figures of a named flow, or of a run that has none.
#[derive(Clone, Default)]
pub(crate) struct FlowFigures {
    pub name: Option<String>,
    pub rate: Option<f64>,
    pub throughput: Option<f64>,
    pub min: Option<f64>,
    pub p99: Option<f64>,
    /// Whether the run traced its slowest round trips to a shortage of CPU.
    pub has_tail_of_host: bool,
}

#[derive(Clone, Default)]
pub(crate) struct EndFigures {
    pub segments_sent: u64,
    pub segments_lost: u64,
    /// The error counter that grew most, and by how much.
    pub send_errors: Option<(String, u64)>,
    pub receive_errors: Option<(String, u64)>,
}

impl RailResult {
    pub(crate) fn of(FinishedRun { link, rail, summary, .. }: &FinishedRun) -> Self {
        // A suite has the status of a missed gate when it could test nothing.
        let is_empty_suite = summary.status == Status::MISSED && summary.tests.is_some();
        let status = if is_empty_suite { Status::FAILED } else { summary.status };
        let has_figures = summary.tests.is_none() && (summary.ok || status == Status::MISSED);
        let figures = if has_figures { RunFigures::of(summary) } else { RunFigures::default() };
        Self { link: *link, rail: *rail, status, error: summary.error.as_deref().map(printable), figures }
    }

    pub(crate) fn hosts(&self) -> [usize; 2] {
        [self.link.from, self.link.to]
    }

    /// Sorting by this puts the rails of a link together, and the repeats of a rail.
    pub(crate) fn key(&self) -> ([usize; 2], usize) {
        (self.hosts(), self.rail)
    }
}

impl RunFigures {
    /// The largest share of the run that each end's tasks can have lost.
    pub(crate) fn cpu_shortages(&self) -> [f64; 2] {
        self.lost_time.map(|lost| lost.at_most.unwrap_or(0.0))
    }

    fn of(summary: &Summary) -> Self {
        let flows = summary.traffic_by_flow().take(MOST_FLOWS).map(|(name, traffic)| {
            let metrics = [Metric::Rate, Metric::Throughput, Metric::Min, Metric::P99];
            let [rate, throughput, min, p99] = metrics.map(|metric| metric.of(traffic));
            let tail =
                name.and_then(|name| summary.flow(name)).map_or(summary.tail_cause, |it| it.tail_cause);
            let has_tail_of_host = tail.is_some_and(|cause| cause != TailCause::Path);
            FlowFigures { name: name.map(printable), rate, throughput, min, p99, has_tail_of_host }
        });
        let ends = [Some(summary), summary.peer.as_deref()];
        let paths = ends.iter().map(|end| Some(end.as_ref()?.tcp_paths.as_ref()?.carried_traffic));
        let task_seconds = summary.tasks.len().max(1) as f64 * summary.traffic.seconds.max(1e-6);
        Self {
            lost_time: LostTime::in_run(summary, summary.peer.as_deref())
                .map(|lost| as_share(lost, task_seconds)),
            seconds: summary.traffic.seconds,
            flows: flows.collect(),
            ends: ends.map(|end| end.map(EndFigures::of).unwrap_or_default()),
            unasked_resets: ends.iter().flatten().map(|end| end.unasked_resets).max().unwrap_or(0),
            tcp_paths: paths.reduce(|one, other| one?.checked_add(other?)).flatten(),
        }
    }
}

/// A host that does not tell its waits counts as idle, or none of its links could ever be found slow.
fn as_share(lost: LostTime, task_seconds: f64) -> LostTime {
    let share = |seconds: f64| (seconds / task_seconds).clamp(0.0, 1.0);
    LostTime { at_least: share(lost.at_least), at_most: Some(lost.at_most.map_or(0.0, share)), ..lost }
}

impl EndFigures {
    fn of(summary: &Summary) -> Self {
        let network = summary.network.clone().unwrap_or_default();
        // The counters of TCP are the whole host's, so they count only as far as they can be the run's.
        let at_most = match (summary.transport.as_deref(), &summary.tcp_paths) {
            (_, Some(paths)) => paths.retransmissions,
            (Some(RDS_IB | crate::verbs::launch::TRANSPORT), _) => 0,
            _ => u64::MAX,
        };
        let most = |errors: &BTreeMap<String, u64>| {
            errors.iter().max_by_key(|(_, count)| **count).map(|(name, count)| (printable(name), *count))
        };
        Self {
            segments_sent: network.tcp_segments_sent,
            segments_lost: network.tcp_segments_lost().min(at_most),
            send_errors: most(&network.send_errors),
            receive_errors: most(&network.receive_errors),
        }
    }

    pub(crate) fn loss(&self) -> f64 {
        self.segments_lost as f64 / self.segments_sent.max(self.segments_lost).max(1) as f64
    }

    pub(crate) fn errors(&self) -> u64 {
        self.send_errors.iter().chain(&self.receive_errors).map(|(_, count)| *count).max().unwrap_or(0)
    }
}
