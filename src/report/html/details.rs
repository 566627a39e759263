//! All that one run recorded beyond its main figures, folded away until it is asked for.

use maud::{Markup, html};
use serde_json::Value;

use super::markup::{definitions, list, table};
use crate::output::evidence::{self, RunEnd};
use crate::output::latency_causes;
use crate::record::flow::about_flow;
use crate::record::latency_causes::Breakdown;
use crate::record::{Fields, Latency, Summary, Traffic, fields_of};
use crate::report::mail;
use crate::results::metric::Unit;
use crate::results::run::RecordedRun;
use crate::results::{fields, flows};

pub(crate) fn draw(run: &RecordedRun) -> Markup {
    let events = run.events.iter().filter(|event| !event.text.is_empty());
    let options = run.start.options.iter().filter(|(key, _)| *key != flows::FLOWS);
    let evidence = evidence::text(&RunEnd::both(run));
    html! {
        (definitions(options.map(|(key, it)| (key.as_str(), fields::show_option(key, it)))))
        (definitions(flows::own_options(&run.start).map(|(flow, own)| (flow, fields::describe(&own)))))
        (definitions([("command line", mail::command_line(&run.start))]))
        (end("This end", &run.summary))
        (definitions(mail::host_facts(&run.start.local)))
        @if let Some(peer) = &run.summary.peer { (end("The peer", peer)) } @else if !run.start.peer.address.is_empty() { h4 { "The peer" } }
        (definitions(mail::host_facts(&run.start.peer)))
        @if !evidence.is_empty() {
            // The page spells out every control character, so each line is an element.
            details { summary { "Evidence" } pre.scroll { @for line in evidence.lines() { (line) br; } } }
        }
        (list("events", events.map(|event| format!("{}  {}{}", event.time.0, event.text, latency_causes::outlier_reason(&event.kind))), 100))
    }
}

fn end(title: &str, summary: &Summary) -> Markup {
    let traffic = &summary.traffic;
    let counts = [
        ("requests sent", traffic.totals.requests_sent),
        ("requests received", traffic.totals.requests_received),
        ("retries", summary.retries),
        ("resets", summary.resets),
        ("outages", summary.outages.count),
    ];
    let named = [&summary.failed_sends, &summary.injected, &summary.kernel_counters].into_iter().flatten();
    let named = named.map(|(name, count)| (name.as_str(), *count));
    let counts = counts.into_iter().chain(summary.faults.by_name()).chain(named);
    let counts = counts.filter(|(_, count)| *count > 0).map(|(name, count)| (name, count.to_string()));
    let micros = |value: Option<f64>| value.map(|value| Unit::Microseconds.show(value)).unwrap_or_default();
    let waits =
        |traffic: &Traffic| traffic.contention.as_ref().map(latency_causes::contention).unwrap_or_default();
    let others = [
        ("seconds", format!("{:.2}", traffic.seconds)),
        ("longest outage", micros(summary.outages.longest_seconds.map(|seconds| seconds * 1e6))),
        ("target rate", summary.target_rate.map(|rate| Unit::PerSecond.show(rate)).unwrap_or_default()),
        ("flow", summary.batching.map(|batching| batching.name().into()).unwrap_or_default()),
        (
            "messages per wake-up",
            summary.messages_per_wakeup.map(|it| format!("{it:.1}")).unwrap_or_default(),
        ),
        ("CPU per request", micros(summary.cpu_us_per_request)),
        ("CPU wait", waits(traffic)),
        ("tail", summary.tail_cause.map(latency_causes::tail).unwrap_or_default()),
        (
            "send, receive buffer",
            summary.buffers.map_or(String::new(), |it| format!("{}, {}", it.send, it.receive)),
        ),
    ];
    let details = fields_of(&summary.details);
    let (scalars, tables): (Vec<_>, Vec<_>) = details.iter().partition(|it| rows(it.1).is_empty());
    let scalars = scalars.into_iter().map(|(key, value)| (key.as_str(), show(value)));
    let figures = |rate, rtt: &Latency| {
        [Unit::PerSecond.show(rate)].into_iter().chain([rtt.p50, rtt.p99, rtt.max].map(micros))
    };
    let flows = summary.flows.iter().map(|it| {
        let faults = if it.faults.any() { it.faults.to_string() } else { String::new() };
        [it.name.clone()]
            .into_iter()
            .chain(figures(it.traffic.rate, &it.traffic.rtt_us))
            .chain([waits(&it.traffic), it.tail_cause.map(latency_causes::tail).unwrap_or_default(), faults])
            .collect()
    });
    let tasks = summary.tasks.iter().map(|it| {
        let names = [it.task.to_string(), it.flow.clone().unwrap_or_default()];
        names.into_iter().chain(figures(it.rate, &it.rtt_us)).collect()
    });
    html! {
        h4 { (title) }
        (definitions(others.into_iter().chain(counts).chain(scalars)))
        (table(&["flow", "rate", "p50", "p99", "max", "CPU wait", "tail", "faults"], 1, &Vec::from_iter(flows)))
        @for (flow, traffic) in summary.traffic_by_flow() { @if let Some(it) = &traffic.breakdown { (breakdown(flow, it)) } }
        (table(&["task", "flow", "rate", "p50", "p99", "max"], 2, &Vec::from_iter(tasks)))
        @for (key, value) in tables { h4 { (key) } (table_of_objects(&rows(value))) }
    }
}

fn breakdown(flow: Option<&str>, breakdown: &Breakdown) -> Markup {
    let [(_, names), rows @ ..] = latency_causes::cells(breakdown);
    let title = about_flow(flow, "parts in us");
    let headings = Vec::from_iter([&title].into_iter().chain(&names).map(String::as_str));
    table(&headings, 1, &rows.map(|(title, cells)| [title.into()].into_iter().chain(cells).collect()))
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
