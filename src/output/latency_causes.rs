//! The lines that say where the time of round trips went.

use std::time::Duration;

use crate::record::latency_causes::{Breakdown, Contention, RoundTripParts, TailCause};
use crate::record::{EventKind, Summary, Warning};
use crate::results::metric::Unit;
use crate::units::show_duration;

pub(crate) fn lines(summary: &Summary) -> Vec<String> {
    let ends = [("here", Some(summary)), ("at peer", summary.peer.as_deref())];
    let waits = ends.into_iter().filter_map(|(name, end)| {
        Some(format!("cpu wait:  {name} {}", contention(&end?.traffic.contention?)))
    });
    let hosts = summary.warnings.iter().filter(|warning| matches!(warning, Warning::TailFromHost { .. }));
    let other = if hosts.count() > 1 { ", and by the other at least half as much" } else { "" };
    let cause = summary.tail_cause.map(|cause| format!("tail:      {}{other}", tail(cause)));
    waits.chain(cause).chain(summary.traffic.breakdown.iter().flat_map(table)).collect()
}

pub(crate) fn tail(cause: TailCause) -> String {
    format!("caused by {}", cause.words())
}

/// What follows the sentence of an outlier that a shortage of CPU explains. It is empty for any other event.
pub(crate) fn outlier_reason(event: &EventKind) -> String {
    match event {
        EventKind::Outlier { cause: Some(host), shortage: Some(shortage), .. } => {
            format!(", while a task on {} {}", host.words(), shortage.words())
        }
        _ => String::new(),
    }
}

pub(crate) fn contention(contention: &Contention) -> String {
    let show = |seconds: Option<f64>| match seconds.map(Duration::try_from_secs_f64) {
        Some(Ok(Duration::ZERO)) => "0".into(),
        Some(Ok(time)) => show_duration(time),
        _ => "unknown".into(),
    };
    let throttled = contention.throttled_seconds.map(|it| format!(", throttled {}", show(Some(it))));
    let [waited, stolen] = [contention.cpu_wait_seconds, contention.steal_seconds].map(show);
    format!("{waited}, steal {stolen}{}", throttled.unwrap_or_default())
}

/// The headings, the median and the tail, each as a title and its figures in microseconds.
pub(crate) fn cells(Breakdown { median, tail }: &Breakdown) -> [(&'static str, [String; 6]); 3] {
    let figure = |(_, micros): (_, Option<f64>)| micros.map_or("-".into(), |micros| format!("{micros:.1}"));
    [
        ("parts us:", median.by_name().map(|(name, _)| name.into())),
        ("median", median.by_name().map(figure)),
        ("tail", tail.by_name().map(figure)),
    ]
}

fn table(breakdown: &Breakdown) -> Vec<String> {
    let row = |(index, (title, cells)): (usize, (&str, [String; 6]))| {
        let title = if index == 0 { title.into() } else { format!("  {title}") };
        format!("{title:<10}{}", cells.map(|it| format!(" {it:>10}")).concat())
    };
    let note = "  this transport does not time its queues, so the path includes the waits in them";
    let note = breakdown.median.own_queue_us.is_none().then(|| note.into());
    cells(breakdown).into_iter().enumerate().map(row).chain(note).collect()
}

/// The parts that are known, as in "send call 4.4 us, turn-round 5.8 us, path 9.0 us".
pub(crate) fn parts_in_words(parts: &RoundTripParts) -> String {
    let part =
        |(name, micros): (&str, Option<f64>)| Some(format!("{name} {}", Unit::Microseconds.show(micros?)));
    Vec::from_iter(parts.by_name().into_iter().filter_map(part)).join(", ")
}
