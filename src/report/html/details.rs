//! All that one run recorded beyond its main figures. Its evidence comes first, and its raw options last.

use maud::{Markup, html};
use serde_json::Value;

use super::markup::{definitions, evidence_block, list, listed_facts, table, verbatim};
use crate::output::evidence::{self, RunEnd};
use crate::output::facts::{self, Rank, tasks};
use crate::output::notices::outlier_reason;
use crate::record::{Fields, Summary, fields_of};
use crate::report::mail;
use crate::results::run::RecordedRun;
use crate::results::{fields, flows};

const MOST_EVENTS: usize = 100;

pub(crate) fn draw(run: &RecordedRun) -> Markup {
    let events = run.events.iter().filter(|event| !event.text.is_empty());
    let events =
        events.map(|event| format!("{}  {}{}", event.time.0, event.text, outlier_reason(&event.kind)));
    let events = list("events", events, MOST_EVENTS);
    let options = run.start.options.iter().filter(|(key, _)| *key != flows::FLOWS);
    let mut about = facts::of_start(&run.start);
    about.push(("command", mail::command_line(&run.start)));
    html! {
        (listed_facts(about))
        (evidence_block(&evidence::text(&RunEnd::both(run))))
        (end("This end", &run.summary))
        @if let Some(peer) = &run.summary.peer { (end("The peer", peer)) }
        @if !events.0.is_empty() { h4 { "Events" } (events) }
        details.more {
            summary { "all options" }
            (definitions(options.map(|(key, it)| (key.as_str(), fields::show_option(key, it)))))
            (definitions(flows::own_options(&run.start).map(|(flow, own)| (flow, fields::describe(&own)))))
        }
    }
}

fn end(title: &str, summary: &Summary) -> Markup {
    let details = fields_of(&summary.details);
    let (scalars, tables): (Vec<_>, Vec<_>) = details.iter().partition(|it| rows(it.1).is_empty());
    let logged = summary.kernel_log.as_ref().map(|log| log.lines_in_order());
    html! {
        @for section in facts::of_end(summary, Rank::Detail) {
            h4 { (title) @if let Some(flow) = section.flow { ", flow " (flow) } }
            (listed_facts(section.all()))
        }
        (definitions(scalars.into_iter().map(|(key, value)| (key.as_str(), show(value)))))
        (verbatim("The kernel's log", logged.unwrap_or_default()))
        (table(&tasks::HEADINGS, tasks::NAMES, &tasks::rows(&summary.tasks)))
        @for (key, value) in tables { h4 { (key) } (table_of_objects(&rows(value))) }
    }
}

/// Draws a table with a column for every key that any of the rows has.
fn table_of_objects(rows: &[&Fields]) -> Markup {
    let keys: Fields = rows.iter().flat_map(|row| row.keys()).map(|key| (key.clone(), Value::Null)).collect();
    let cells = |row: &&Fields| keys.keys().map(|key| row.get(key).map(show).unwrap_or_default()).collect();
    table(&Vec::from_iter(keys.keys().map(String::as_str)), 1, &Vec::from_iter(rows.iter().map(cells)))
}

fn rows(value: &Value) -> Vec<&Fields> {
    value.as_array().into_iter().flatten().filter_map(Value::as_object).collect()
}

fn show(value: &Value) -> String {
    match value.as_f64() {
        Some(number) if number.fract() != 0.0 && number.abs() >= 0.1 => format!("{number:.3}"),
        _ => fields::show(value),
    }
}
