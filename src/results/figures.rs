//! The figures of a whole run, reduced to what is compared and totalled so that a large mesh fits in memory.

use super::both_ends;
use super::exchange::ExchangeShape;
use super::metric::Metric::{self, *};
use super::run::RunEnding;
use crate::record::{Start, Summary};

const KEPT: [Metric; 9] = [Rate, Throughput, Min, Mean, P50, P99, P999, Max, CorrectedP99];
const COMPARED: [Metric; 8] = [Rate, TwoWayRate, Mean, P50, P99, CorrectedP99, Cpu, OwnCpu];

#[derive(Debug)]
pub struct RunFigures {
    pub seconds: f64,
    /// These are in the order of [`KEPT`], with NaN for a figure that was not measured.
    values: [f64; KEPT.len()],
    /// The same for [`COMPARED`], of both ends together.
    compared: [f64; COMPARED.len()],
    /// What the figures imply about the workload.
    pub shape: Option<ExchangeShape>,
    /// The faults that both ends found.
    pub faults: u64,
    pub resets: u64,
    pub outages: u64,
}

impl RunFigures {
    pub fn of(start: &Start, summary: &Summary, outcome: RunEnding) -> Self {
        // The rows of `--show-perfdata` lack the requests received, so only their average tells.
        let may_be_partial = !outcome.is_complete() && start.options.contains_key("ack_bytes");
        let ends = [summary].into_iter().chain(summary.peer.as_deref());
        let faults = ends.flat_map(|end| end.faults.by_name()).map(|(_, count)| count);
        Self {
            seconds: summary.traffic.seconds,
            values: KEPT.map(|metric| metric.of(&summary.traffic).unwrap_or(f64::NAN)),
            compared: COMPARED.map(|metric| both_ends::figure(metric, summary).unwrap_or(f64::NAN)),
            shape: ExchangeShape::of(&summary.traffic).filter(|_| !may_be_partial),
            faults: faults.fold(0, u64::saturating_add),
            resets: summary.resets,
            outages: summary.outages.count,
        }
    }

    pub fn get(&self, metric: Metric) -> Option<f64> {
        find(metric, &KEPT, &self.values)
    }

    pub fn of_both_ends(&self, metric: Metric) -> Option<f64> {
        find(metric, &COMPARED, &self.compared)
    }
}

fn find(metric: Metric, metrics: &[Metric], values: &[f64]) -> Option<f64> {
    Some(values[metrics.iter().position(|kept| *kept == metric)?]).filter(|value| !value.is_nan())
}
