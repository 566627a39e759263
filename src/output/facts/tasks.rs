//! The figures of each task, as the cells of a table.

use super::end::micros;
use crate::output::table::figure;
use crate::record::TaskResult;
use crate::record::flow::about_flow;

pub(crate) const HEADINGS: [&str; 7] = ["task", "flow", "requests/s", "p50 us", "p99 us", "max us", "cpu %"];
/// This many columns name a row.
pub(crate) const NAMES: usize = 2;

pub(crate) fn rows(tasks: &[TaskResult]) -> Vec<Vec<String>> {
    let row = |TaskResult { task, flow, rate, rtt_us, cpu_percent, .. }: &TaskResult| {
        let [p50, p99, max] = [rtt_us.p50, rtt_us.p99, rtt_us.max].map(micros);
        let flow = flow.clone().unwrap_or_default();
        vec![task.to_string(), flow, figure(Some(*rate), 0), p50, p99, max, figure(*cpu_percent, 1)]
    };
    tasks.iter().map(row).collect()
}

/// Says for each flow how evenly its tasks were served.
pub(crate) fn spreads(tasks: &[TaskResult]) -> impl Iterator<Item = String> {
    tasks.chunk_by(|one, next| one.flow == next.flow).filter_map(|tasks| {
        let by_rate = |one: &&TaskResult, other: &&TaskResult| one.rate.total_cmp(&other.rate);
        let slowest = tasks.iter().min_by(by_rate)?;
        let fastest = tasks.iter().max_by(by_rate)?;
        let mean = tasks.iter().map(|task| task.rate).sum::<f64>() / tasks.len() as f64;
        let spread = if mean > 0.0 { 100.0 * (fastest.rate - slowest.rate) / mean } else { 0.0 };
        let text = format!(
            "slowest: task {} at {:.0}/s; fastest: task {} at {:.0}/s; spread: {spread:.1}% of the mean",
            slowest.task, slowest.rate, fastest.task, fastest.rate
        );
        Some(about_flow(slowest.flow.as_deref(), text))
    })
}
