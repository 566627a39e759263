//! The line that ends a run: its verdict, its transport and what was verified.

use super::facts;
use crate::record::{Start, Summary};
use crate::results::flows;
use crate::results::metric::grouped;
use crate::results::run::RunEnding;

const VERIFY: &str = "verify";

/// The cause of a failure is not in it, because that follows on stderr.
pub(super) fn of(start: &Start, summary: &Summary) -> String {
    let ending = RunEnding::of(summary);
    let transport = match summary.transport.as_deref() {
        Some(facts::SOFT) => " on soft (no kernel RDS)".into(),
        Some(name) => format!(" on {name}"),
        None => String::new(),
    };
    let is_stress = start.test == "stress";
    let count = summary.totals.exchanges();
    let plural = if count == 1 { "" } else { "s" };
    let work =
        if is_stress { format!("request{plural} answered") } else { format!("operation{plural} completed") };
    let line = format!("{}{transport}: {} {work}", ending.words(), grouped(count));
    match (ending.is_complete(), is_stress) {
        (false, _) => line,
        (true, true) => format!("{line}; {}", verified_of_messages(start, summary)),
        (true, false) if start.options.get(VERIFY).is_some_and(|it| *it == true) => {
            format!("{line}; data verified")
        }
        (true, false) => format!("{line}; data not verified"),
    }
}

fn verified_of_messages(start: &Start, summary: &Summary) -> String {
    let outside = start.options.get(VERIFY).is_some_and(|it| *it == true);
    let verifying = flows::own_options(start).filter(|(name, own)| {
        summary.flow(name).is_some() && own.get(VERIFY).map_or(outside, |it| *it == true)
    });
    let names = Vec::from_iter(verifying.map(|(name, _)| name));
    let is_all = if summary.flows.is_empty() { outside } else { names.len() == summary.flows.len() };
    if is_all {
        "headers, order and data verified".into()
    } else if names.is_empty() {
        "headers and order verified, data not (-v)".into()
    } else {
        format!("headers and order verified, data only in {}", names.join(" and "))
    }
}
