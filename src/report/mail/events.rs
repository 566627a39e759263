//! What happened in a run: its figures, what each end counted, and its events in the order of time.

use std::collections::{BTreeMap, HashSet};

use crate::output::evidence::{Occurrence, RunEnd};
use crate::output::facts::{self, Rank};
use crate::output::page::TextPage;
use crate::output::table::{Column, Table};
use crate::record::{EventKind, Summary};
use crate::results::run::RecordedRun;

/// A long list of events keeps this many at its beginning, and as many at its end.
const EDGE_EVENTS: usize = 15;
const TIME_WIDTH: usize = 12;

struct Line {
    /// This is absent for what happened before there was traffic.
    at: Option<f64>,
    text: String,
    quotes_kernel: bool,
}

pub(crate) fn write(page: &mut TextPage, run: &RecordedRun, ends: &[RunEnd; 2], occurrences: &[Occurrence]) {
    page.heading("What happened");
    page.fields(facts::of_start(&run.start));
    write_timeline(page, run, ends[0], occurrences);
    for end in ends.iter().filter(|_| !run.was_refused()) {
        if let Some(summary) = end.summary {
            write_end(page, end, summary, run);
        }
    }
}

/// Gives the main figures in a few words, or nothing if no time was measured.
pub(crate) fn figures(run: &RecordedRun) -> String {
    facts::main_figures(run.figures.seconds, |metric| run.figures.get(metric))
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
            // Only a quoted report of the kernel has several lines.
            let quotes_kernel = matches!(event.kind, Kernel(_)) || event.text.contains('\n');
            lines.push(Line { at: latest, text: event.text.clone(), quotes_kernel });
        }
    }
    // Only the evidence has the times of resets, and what the peer found.
    let resets =
        BTreeMap::from_iter(run.summary.evidence.iter().flat_map(|it| it.resets()).map(|it| (it.number, it)));
    lines.extend(resets.values().map(|reset| {
        let asked = if reset.asked { "asked for" } else { "not asked for by this end" };
        Line { at: Some(reset.at), text: format!("reset {}, {asked}", reset.number), quotes_kernel: false }
    }));
    for Occurrence { incident, finder, other } in
        occurrences.iter().filter(|it| it.finder.end.role != this_end.role)
    {
        let at = other.evidence.or(finder.evidence).map(|evidence| evidence.at);
        lines.push(Line {
            at,
            text: format!("the {} reports: {}", finder.end, incident.text),
            quotes_kernel: false,
        });
    }
    if lines.is_empty() {
        return;
    }
    lines.sort_by(|one, other| one.at.unwrap_or(f64::MIN).total_cmp(&other.at.unwrap_or(f64::MIN)));
    page.paragraph(&format!("Events at the {this_end}, in seconds since its measurement began:"));
    let times = Table::new([Column::right("").at_least(TIME_WIDTH)]);
    let left_out = EDGE_EVENTS..lines.len().saturating_sub(EDGE_EVENTS);
    for (index, Line { at, text, quotes_kernel }) in lines.iter().enumerate() {
        if left_out.len() < 2 || !left_out.contains(&index) {
            let lead = times.line(&[at.map_or("before".into(), |at| format!("{at:.3}"))]) + "  ";
            if *quotes_kernel {
                text.lines().for_each(|line| page.verbatim(&lead, line));
            } else {
                page.hanging(&lead, text);
            }
        } else if index == left_out.start {
            page.hanging("  ", &format!("[{} events left out]", left_out.len()));
        }
    }
}

fn write_end(page: &mut TextPage, end: &RunEnd, summary: &Summary, run: &RecordedRun) {
    for section in facts::of_end(summary, Rank::Detail) {
        let flow = section.flow.map(|name| format!(", in flow {name}")).unwrap_or_default();
        page.paragraph(&format!("At the {end}{flow}:"));
        page.fields(section.all());
    }
    if let Some(error) = summary.error.as_ref().filter(|_| summary.error != run.summary.error) {
        page.paragraph(&format!("The {end} ended with: {error}"));
    }
    let Some(log) = &summary.kernel_log else { return };
    let in_evidence =
        HashSet::<&str>::from_iter(summary.evidence.iter().flat_map(|it| &it.kernel_log).map(String::as_str));
    let lines = log.lines_in_order();
    if lines.iter().any(|line| !in_evidence.contains(line)) {
        page.paragraph(&format!("The kernel of the {end} logged:"));
        page.log(lines);
    }
}
