//! What happened in a run: its figures, what each end counted, and its events in the order of time.

use std::collections::BTreeMap;

use crate::output::evidence::{Occurrence, RunEnd};
use crate::output::facts::{counts, joined};
use crate::output::latency_causes;
use crate::output::page::TextPage;
use crate::record::flow::MOST_FLOWS;
use crate::record::latency_causes::TailCause;
use crate::record::{EventKind, Summary, Traffic};
use crate::results::metric::{Metric, Unit};
use crate::results::run::RecordedRun;
use crate::text::plural;

/// A long list of events keeps this many at its beginning, and as many at its end.
const EDGE_EVENTS: usize = 15;
const MOST_WARNINGS: usize = 20;
const MOST_LOG_LINES: usize = 100;

struct Line {
    /// This is absent for what happened before there was traffic.
    at: Option<f64>,
    text: String,
}

pub(crate) fn write(page: &mut TextPage, run: &RecordedRun, ends: &[RunEnd; 2], occurrences: &[Occurrence]) {
    page.heading("What happened");
    page.field("started", &run.start.time.0);
    page.field("label", run.start.label.as_deref().unwrap_or_default());
    page.field("measured", &figures(run));
    if run.summary.flows.is_empty() {
        write_causes(page, &run.summary.traffic, run.summary.tail_cause);
    }
    for flow in run.summary.flows.iter().take(MOST_FLOWS) {
        let figures = figures_of(flow.traffic.seconds, |metric| metric.of(&flow.traffic));
        page.field("flow", &format!("{}: {figures}", flow.name));
        write_causes(page, &flow.traffic, flow.tail_cause);
    }
    write_timeline(page, run, ends[0], occurrences);
    for end in ends.iter().filter(|_| !run.outcome.lacks_summary() && !run.was_refused()) {
        if let Some(summary) = end.summary {
            page.paragraph(&format!("In the whole run, at the {end}:"));
            write_counts(page, summary, run);
        }
    }
}

fn write_causes(page: &mut TextPage, traffic: &Traffic, cause: Option<TailCause>) {
    page.field("tail", &cause.map(latency_causes::tail).unwrap_or_default());
    if let Some(breakdown) = &traffic.breakdown {
        page.field("typical", &latency_causes::parts_in_words(&breakdown.median));
        page.field("slowest 1%", &latency_causes::parts_in_words(&breakdown.tail));
    }
}

/// Gives the main figures in a few words, or nothing if no time was measured.
pub(crate) fn figures(run: &RecordedRun) -> String {
    figures_of(run.figures.seconds, |metric| run.figures.get(metric))
}

fn figures_of(seconds: f64, figure: impl Fn(Metric) -> Option<f64>) -> String {
    if seconds == 0.0 {
        return String::new();
    }
    let latency =
        if figure(Metric::P50).is_some() { [Metric::P50, Metric::P99] } else { [Metric::Mean, Metric::Max] };
    let shown = [Metric::Rate, Metric::Throughput].into_iter().chain(latency).map(|metric| {
        let value = figure(metric).filter(|value| *value > 0.0 || metric == Metric::Rate)?;
        let name = if metric == Metric::Throughput { String::new() } else { metric.full_name() + " " };
        Some(name + &metric.unit().show(value))
    });
    joined([Some(format!("{seconds:.2} s"))].into_iter().chain(shown))
}

fn write_timeline(page: &mut TextPage, run: &RecordedRun, this_end: RunEnd, occurrences: &[Occurrence]) {
    let mut lines = Vec::new();
    let mut latest = None;
    for event in &run.events {
        latest = event.at.or(latest);
        use EventKind::*;
        let is_routine =
            matches!(event.kind, Listening { .. } | Progress | Measuring | Outlier { .. } | SoFar { .. });
        if !is_routine && !event.text.is_empty() {
            lines.push(Line { at: latest, text: event.text.clone() });
        }
    }
    // Only the evidence has the times of resets, and what the peer found.
    let resets =
        BTreeMap::from_iter(run.summary.evidence.iter().flat_map(|it| it.resets()).map(|it| (it.number, it)));
    lines.extend(resets.values().map(|reset| {
        let asked = if reset.asked { "asked for" } else { "not asked for by this end" };
        Line { at: Some(reset.at), text: format!("reset {}, {asked}", reset.number) }
    }));
    for Occurrence { incident, finder, other } in
        occurrences.iter().filter(|it| it.finder.end.role != this_end.role)
    {
        let at = other.evidence.or(finder.evidence).map(|evidence| evidence.at);
        lines.push(Line { at, text: format!("the {} reports: {}", finder.end, incident.text) });
    }
    if lines.is_empty() {
        return;
    }
    lines.sort_by(|one, other| one.at.unwrap_or(f64::MIN).total_cmp(&other.at.unwrap_or(f64::MIN)));
    page.paragraph(&format!("Events at the {this_end}, in seconds since its measurement began:"));
    let left_out = EDGE_EVENTS..lines.len().saturating_sub(EDGE_EVENTS);
    for (index, Line { at, text }) in lines.iter().enumerate() {
        if left_out.len() < 2 || !left_out.contains(&index) {
            page.hanging(&format!("  {:>10}  ", at.map_or("before".into(), |at| format!("{at:.3}"))), text);
        } else if index == left_out.start {
            page.hanging("  ", &format!("[{} events left out]", left_out.len()));
        }
    }
}

fn write_counts(page: &mut TextPage, summary: &Summary, run: &RecordedRun) {
    let nonzero = |count: u64| (count > 0).then(|| count.to_string());
    let is_own = std::ptr::eq(summary, &*run.summary);
    if !is_own && summary.error != run.summary.error {
        page.field("error", summary.error.as_deref().unwrap_or_default());
    }
    page.field("faults", &if summary.faults.any() { summary.faults.to_string() } else { "none".into() });
    for flow in summary.flows.iter().filter(|flow| flow.faults.any()).take(MOST_FLOWS) {
        page.field("in flow", &format!("{}: {}", flow.name, flow.faults));
    }
    page.field("injected", &counts(&summary.injected));
    let unasked = nonzero(summary.unasked_resets).map(|count| format!("of which {count} not asked for"));
    page.field("resets", &joined([nonzero(summary.resets), unasked]));
    let longest = summary
        .outages
        .longest_seconds
        .map(|it| format!("the longest {}", Unit::Microseconds.show(it * 1e6)));
    page.field("outages", &joined([nonzero(summary.outages.count), longest]));
    page.field("retries", &nonzero(summary.retries).unwrap_or_default());
    page.field(
        "CPU wait",
        &summary.traffic.contention.as_ref().map(latency_causes::contention).unwrap_or_default(),
    );
    page.field("send errors", &counts(&summary.failed_sends));
    page.field("help given", &counts(&summary.help));
    if let Some(paths) = &summary.tcp_paths {
        let retransmissions = plural(paths.retransmissions, "retransmission");
        page.field("TCP paths", &format!("{} carried traffic, {retransmissions}", paths.carried_traffic));
    }
    if summary.evidence.is_empty() && !summary.ok {
        page.field("counters", &counts(&summary.kernel_counters));
    }
    summary
        .warnings
        .iter()
        .take(MOST_WARNINGS)
        .for_each(|warning| page.field("warning", &warning.to_string()));
    let Some(log) = &summary.kernel_log else { return };
    let state = if log.watched {
        let lines = plural(log.lines_left_out.saturating_add(log.lines.len() as u64), "line");
        let reports = plural(log.reports_left_out.saturating_add(log.reports.len() as u64), "report");
        format!("watched: {reports}, and {lines} of interest")
    } else {
        joined([Some("not watched".into()), log.not_watched_because.clone()])
    };
    page.field("kernel log", &state);
    let is_in_evidence = |line: &String| summary.evidence.iter().any(|it| it.kernel_log.contains(line));
    // This end's own lines are among its events.
    for line in log.lines.iter().take(MOST_LOG_LINES).filter(|line| !is_own && !is_in_evidence(line)) {
        page.hanging("  | ", line);
    }
    for report in
        log.all_reports().take(MOST_WARNINGS).filter(|it| !it.lines.first().is_some_and(is_in_evidence))
    {
        page.paragraph(&format!("At that end, {report}"));
        report.lines.iter().for_each(|line| page.hanging("  | ", line));
    }
}
