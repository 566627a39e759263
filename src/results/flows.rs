//! Splits a run with named flows into one run for each, so that whatever groups, pairs or draws runs
//! does the same for flows.

use serde_json::Value;

use super::fields;
use super::intervals::{IntervalFigures, TrafficSum};
use super::run::{RecordedRun, RunEnding};
use crate::record::flow::{ALONE, FlowSummary, MOST_FLOWS};
use crate::record::{EventKind, Fields, Interval, Start, Summary};

/// The option that lists the flows, and the coordinate that names one which ran beside others.
pub(crate) const FLOWS: &str = "flows";
pub(crate) const FLOW: &str = "flow";
/// A plain run's options do not have these either, or they differ without changing what is measured.
const NOT_COMPARED: [&str; 4] = ["name", "cpus", "peer_cpus", "seed"];

/// The name of each flow of a run, with the options in which it differs from those outside.
pub(crate) fn own_options(start: &Start) -> impl Iterator<Item = (&str, Fields)> {
    let flows = start.options.get(FLOWS).and_then(Value::as_array).into_iter().flatten();
    flows.take(MOST_FLOWS).filter_map(Value::as_object).filter_map(|flow| {
        let outside = |key: &str| start.options.get(key).map(fields::show);
        let differs = |(key, value): &(&String, &Value)| {
            !NOT_COMPARED.contains(&key.as_str()) && outside(key) != Some(fields::show(value))
        };
        let mut own =
            Fields::from_iter(flow.iter().filter(differs).map(|(key, it)| (key.clone(), it.clone())));
        // A flow with its own -q lacks the --sizes outside.
        let lacked = start.options.keys().filter(|key| *key == "sizes" && !flow.contains_key(*key));
        own.extend(lacked.map(|key| (key.clone(), Value::Null)));
        Some((flow.get("name")?.as_str()?, own))
    })
}

/// The flow that ran by itself, in a run of `--alone`.
pub(crate) fn alone(start: &Start) -> Option<&str> {
    start.options.get(ALONE)?.as_str()
}

/// The intervals of each flow of the run that is being read.
#[derive(Default)]
pub(crate) struct FlowIntervals(Vec<(String, Vec<IntervalFigures>, TrafficSum)>);

impl FlowIntervals {
    pub(crate) fn add(&mut self, interval: &Interval) {
        for flow in &interval.flows {
            let at = self.0.iter().position(|(name, ..)| *name == flow.name).unwrap_or(self.0.len());
            if at == self.0.len() && at < MOST_FLOWS {
                self.0.push((flow.name.clone(), Vec::new(), TrafficSum::default()));
            }
            if let Some((_, intervals, sum)) = self.0.get_mut(at) {
                intervals.push(IntervalFigures::of(interval.at, &flow.traffic));
                sum.add(&flow.traffic);
            }
        }
    }

    /// Gives a summary that lacks flows those of its intervals or, if the run was refused, those that it
    /// was to have.
    pub(crate) fn complete(&self, start: &Start, summary: &mut Summary) {
        let named = |name: &str| FlowSummary { name: name.into(), ..FlowSummary::default() };
        let flows = &mut summary.flows;
        if flows.is_empty() {
            let sums = self
                .0
                .iter()
                .map(|(name, _, sum)| FlowSummary { traffic: sum.traffic().clone(), ..named(name) });
            flows.extend(sums);
        }
        if flows.is_empty() {
            let planned = own_options(start).map(|(name, _)| name);
            flows.extend(planned.filter(|name| alone(start).is_none_or(|it| it == *name)).map(named));
        }
    }

    /// Returns a run for each flow of the summary.
    pub(crate) fn split(mut self, run: &RecordedRun) -> Vec<RecordedRun> {
        let of_flow = |flow: &FlowSummary| {
            let summary = run.summary.of_flow(flow);
            let intervals = self.0.iter_mut().find(|(name, ..)| *name == flow.name);
            let events = run.events.iter().filter(|event| match &event.kind {
                EventKind::Fault { flow: own, .. } => own.as_ref().is_none_or(|own| *own == flow.name),
                kind => matches!(kind, EventKind::Outage { .. } | EventKind::Kernel(_)),
            });
            let outcome = if run.outcome.is_complete() { RunEnding::of(&summary) } else { run.outcome };
            RecordedRun {
                intervals: intervals.map(|(_, intervals, _)| std::mem::take(intervals)).unwrap_or_default(),
                timeline: run.timeline.clone(),
                events: events.cloned().collect(),
                ..RecordedRun::new(run.format, run.line, start_of(&flow.name, run), summary, outcome)
            }
        };
        run.summary.flows.iter().map(of_flow).collect()
    }
}

/// A flow's options are its own, and then those of the flows beside it under keys such as `bulk.depth`.
fn start_of(name: &str, run: &RecordedRun) -> Start {
    let mut start = Start::clone(&run.start);
    start.options.retain(|key, _| key != FLOWS && key != ALONE);
    start.point.retain(|key, value| key != ALONE || !value.is_null());
    for (flow, options) in own_options(&run.start).filter(|(flow, _)| run.summary.flow(flow).is_some()) {
        let qualified = |key| if flow == name { key } else { format!("{flow}.{key}") };
        start.options.extend(options.into_iter().map(|(key, value)| (qualified(key), value)));
    }
    let others = run.summary.flows.iter().map(|flow| flow.name.as_str()).filter(|other| *other != name);
    let others = Vec::from_iter(others);
    if !others.is_empty() {
        start.point.insert(FLOW.into(), name.into());
        start.options.insert("beside".into(), others.into());
    }
    start
}
