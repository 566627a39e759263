//! The line that SIGUSR1 asks for.

use crate::record::flow::about_flow;
use crate::record::{Summary, Traffic};
use crate::text::plural;

pub(crate) fn line(summary: &Summary) -> String {
    let flows = summary
        .flows
        .iter()
        .map(|flow| format!("; {}", about_flow(Some(&flow.name), figures(&flow.traffic))));
    format!(
        "so far: {:.1} s, {}; {}; {}; {}; retries {}{}",
        summary.traffic.seconds,
        figures(&summary.traffic),
        if summary.faults.any() { summary.faults.to_string() } else { "no faults".into() },
        plural(summary.resets, "reset"),
        plural(summary.outages.count, "outage"),
        summary.retries,
        String::from_iter(flows)
    )
}

fn figures(Traffic { rate, rtt_us: rtt, .. }: &Traffic) -> String {
    let times = rtt
        .p50
        .zip(rtt.p99)
        .zip(rtt.max)
        .map(|((p50, p99), max)| format!(", rtt us p50 {p50:.1}, p99 {p99:.1}, max {max:.1}"));
    format!("{rate:.0} requests/s{}", times.unwrap_or_default())
}
