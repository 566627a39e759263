//! What the other flows cost each flow: its figures alone, against those beside them.

use std::collections::HashMap;

use super::change::{Change, Values};
use super::metric::Metric;
use super::run::RunEnding;
use super::{fields, flows};
use crate::record::flow::ALONE;
use crate::record::{Fields, Start, Summary};

pub(crate) const TITLE: &str = "What the other flows cost";
pub(crate) const HEADINGS: [&str; 6] = ["flow", "", "alone", "together", "change", "95% interval"];
const METRICS: [Metric; 4] = [Metric::Rate, Metric::P50, Metric::P99, Metric::CorrectedP99];

#[derive(Default)]
pub struct FlowCosts {
    /// A flow at one point, and each of [`METRICS`] in its runs alone and in those with the others.
    flows: Vec<(String, [Values; METRICS.len()])>,
    places: HashMap<String, usize>,
}

impl FlowCosts {
    /// Takes any run, and keeps the figures of the complete runs of `--alone`.
    pub fn add(&mut self, start: &Start, summary: &Summary) {
        if !start.point.contains_key(ALONE) || !RunEnding::of(summary).is_complete() {
            return;
        }
        let [point, options] = [&start.point, &start.options]
            .map(|all| Fields::from_iter(all.clone().into_iter().filter(|(key, _)| key != ALONE)));
        let side = usize::from(flows::alone(start).is_none());
        for flow in &summary.flows {
            let name = format!("{} {}", flow.name, fields::describe(&point));
            let identity = format!("{name}\n{:?}\n{}", start.role, fields::identity(&options));
            let at = *self.places.entry(identity).or_insert(self.flows.len());
            if at == self.flows.len() {
                self.flows.push((name.trim_end().into(), Default::default()));
            }
            for (metric, values) in METRICS.iter().zip(&mut self.flows[at].1) {
                values[side].extend(metric.of(&flow.traffic));
            }
        }
    }

    /// The cells under [`HEADINGS`], for the flows that have run both ways.
    pub fn rows(&self) -> Vec<[String; HEADINGS.len()]> {
        let mut rows = Vec::new();
        for (name, figures) in &self.flows {
            let mut name = name.clone();
            for change in
                METRICS.iter().zip(figures).filter_map(|(metric, values)| Change::of(*metric, values))
            {
                let ([alone, together], metric) = (change.show_sides(), change.metric.full_name());
                let name = std::mem::take(&mut name);
                rows.push([name, metric, alone, together, change.show_percent(), change.show_interval()]);
            }
        }
        rows
    }
}
