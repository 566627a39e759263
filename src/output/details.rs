//! What the C tool's table has no columns for. With only the C tool's options, and a healthy run,
//! none of it is shown.

use std::time::Duration;

use super::{Layout, Raw, Sink};
use crate::failure::Result;
use crate::record::connections::{ConnectionWarning, TcpPaths};
use crate::record::flow::{FlowInterval, about_flow};
use crate::record::{Details, Incidents, Interval, Latency, Record, Summary, TaskResult, Traffic};
use crate::text::{plural, printable, say};
use crate::units::{show_bytes, show_duration};

#[derive(Clone, Copy, Debug, Default)]
pub struct Shown {
    /// Percentiles for each interval.
    pub intervals: bool,
    /// The run's percentiles, costs, counters and warnings, and the peer's.
    pub summary: bool,
    pub per_task: bool,
}

pub(crate) struct DetailLines {
    shown: Shown,
    layout: Layout,
}

impl DetailLines {
    pub(crate) fn new(shown: Shown) -> Self {
        Self { shown, layout: Layout::default() }
    }

    fn describe(&self, summary: &Summary, lines: &mut Vec<String>) {
        let has_several_flows = summary.flows.len() > 1;
        for flow in summary.flows.iter().filter(|_| has_several_flows) {
            let (own, mut block) = (summary.of_flow(flow), Vec::new());
            if self.shown.summary {
                describe_ends(&own, &mut block);
            }
            if self.shown.per_task {
                list_tasks(&own.tasks, &mut block);
            }
            lines.extend((!block.is_empty()).then(|| format!("flow {}", flow.name)));
            lines.extend(block.iter().map(|line| format!("  {line}")));
        }
        if self.shown.summary {
            if !has_several_flows {
                describe_ends(summary, lines);
            }
            describe_host(summary, lines);
        }
        if self.shown.per_task && !has_several_flows {
            list_tasks(&summary.tasks, lines);
        }
    }

    /// The percentiles of several flows together would describe none of them, so they are left out.
    fn interval_lines(&self, interval: &Interval) -> Vec<String> {
        let lines = |traffic, incidents| {
            latency_lines(traffic).filter(|_| self.shown.intervals).chain(trouble_line(incidents))
        };
        if interval.flows.len() < 2 {
            return lines(&interval.traffic, interval.incidents).collect();
        }
        let width = interval.flows.iter().map(|flow| flow.name.len()).max().unwrap_or(0);
        let flows = interval.flows.iter().flat_map(|FlowInterval { name, traffic, faults, retries }| {
            let incidents = Incidents { faults: *faults, retries: *retries, resets: 0 };
            lines(traffic, incidents).map(move |line| format!("{name:width$}  {line}"))
        });
        flows
            .chain(trouble_line(Incidents { resets: interval.incidents.resets, ..Incidents::default() }))
            .collect()
    }
}

impl Sink for DetailLines {
    fn record(&mut self, record: &Record, raw: Raw<'_>) -> Result<()> {
        match record {
            Record::Start(_) => self.layout = raw.layout(),
            Record::Interval(interval) if self.layout.shows(interval) => {
                self.interval_lines(interval).iter().for_each(|line| say(format_args!("     {line}")));
            }
            Record::Summary(summary) if summary.traffic.seconds > 0.0 => {
                let mut lines = Vec::new();
                self.describe(summary, &mut lines);
                list_trouble(summary, self.layout, &mut lines);
                let findings =
                    summary.warnings.iter().filter(|warning| warning.is_finding() && !self.shown.summary);
                lines.extend(findings.map(|warning| format!("warning:   {warning}")));
                lines.extend(resets_at_peer(summary));
                lines.iter().for_each(|line| say(printable(line)));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Only one end may be able to see that the kernel keeps resetting a path.
fn resets_at_peer(summary: &Summary) -> Option<String> {
    let count = summary.peer.as_ref()?.unasked_resets;
    let warning = ConnectionWarning::UnaskedResets { count, counter_growth: None };
    (count > summary.unasked_resets).then(|| format!("warning:   at the peer, {warning}"))
}

fn paths_line(summary: &Summary) -> Option<String> {
    let describe = |paths: &TcpPaths| {
        format!(
            "sent on {} with {}",
            plural(paths.carried_traffic, "TCP path"),
            plural(paths.retransmissions, "retransmission")
        )
    };
    let peer = summary.peer.as_ref().and_then(|peer| peer.tcp_paths.as_ref());
    let peer = peer.map(|paths| format!("; the peer {}", describe(paths))).unwrap_or_default();
    Some(format!("paths:     this end {}{peer}", describe(summary.tcp_paths.as_ref()?)))
}

/// What went wrong during the row above, if anything did.
fn trouble_line(Incidents { faults, resets, retries }: Incidents) -> Option<String> {
    let parts = [
        faults.any().then(|| faults.to_string()),
        (resets > 0).then(|| plural(resets, "reset")),
        (retries > 0).then(|| count_retries(retries)),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", "))
        .filter(|list| !list.is_empty())
        .map(|list| format!("in that row: {list}"))
}

fn count_retries(count: u64) -> String {
    if count == 1 { "1 retry".into() } else { format!("{count} retries") }
}

fn micros(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.*}", usize::from(value < 1000.0)))
}

fn percentiles(latency: &Latency) -> String {
    let Latency { min, p50, p90, p99, p99_9, p99_99, max, .. } = *latency;
    let figures = [
        ("min", min),
        ("p50", p50),
        ("p90", p90),
        ("p99", p99),
        ("p99.9", p99_9),
        ("p99.99", p99_99),
        ("max", max),
    ];
    figures.map(|(name, value)| format!("{name} {}", micros(value))).join("  ")
}

fn latency_lines(traffic: &Traffic) -> impl Iterator<Item = String> {
    let both = [("rtt us:", Some(&traffic.rtt_us)), ("corrected:", traffic.corrected_rtt_us.as_ref())];
    both.into_iter().filter_map(|(name, latency)| {
        Some(format!("{name:<11}{}", percentiles(latency.filter(|latency| latency.samples > 0)?)))
    })
}

/// Each part that is known, after a semicolon.
fn cost(summary: &Summary) -> String {
    let flow = summary
        .batching
        .map(|batching| batching.name())
        .zip(summary.messages_per_wakeup)
        .map(|(flow, count)| format!("{flow}, {count:.1} messages per wake-up"));
    let cpu = summary.cpu_us_per_request.map(|cpu| format!("{cpu:.2} us of CPU per request"));
    flow.into_iter().chain(cpu).map(|part| format!("; {part}")).collect()
}

fn describe_ends(summary: &Summary, lines: &mut Vec<String>) {
    lines.extend(latency_lines(&summary.traffic));
    let buffers = summary.buffers.map(|buffers| {
        format!("; buffers {} out, {} in", show_bytes(buffers.send), show_bytes(buffers.receive))
    });
    lines.push(format!(
        "this end:  {}{}{}",
        summary.transport.as_deref().unwrap_or("?"),
        buffers.unwrap_or_default(),
        cost(summary)
    ));
    if let Some(peer) = &summary.peer {
        let rtt = &peer.traffic.rtt_us;
        let rtt = (rtt.samples > 0).then(|| {
            format!("; rtt us p50 {}, p99 {}, max {}", micros(rtt.p50), micros(rtt.p99), micros(rtt.max))
        });
        lines.push(format!(
            "peer:      {:.0} requests/s{}{}",
            peer.traffic.rate,
            rtt.unwrap_or_default(),
            cost(peer)
        ));
    }
    lines.extend(super::latency_causes::lines(summary));
}

/// What all flows of a run have in common.
fn describe_host(summary: &Summary, lines: &mut Vec<String>) {
    lines.extend(paths_line(summary));
    let counters: Vec<_> =
        summary.kernel_counters.iter().map(|(name, grown)| format!("{name} +{grown}")).collect();
    lines.extend(counters.chunks(4).map(|some| format!("kernel:    {}", some.join("  "))));
    lines.extend(summary.warnings.iter().map(|warning| format!("warning:   {warning}")));
}

fn list_tasks(tasks: &[TaskResult], lines: &mut Vec<String>) {
    lines.push("task  requests/s    p50 us    p99 us    max us  cpu %".into());
    for TaskResult { task, rate, rtt_us, cpu_percent, .. } in tasks {
        let [p50, p99, max, cpu] = [rtt_us.p50, rtt_us.p99, rtt_us.max, *cpu_percent].map(micros);
        lines.push(format!("{task:4} {rate:11.0} {p50:>9} {p99:>9} {max:>9} {cpu:>6}"));
    }
    let by_rate = |a: &&TaskResult, b: &&TaskResult| a.rate.total_cmp(&b.rate);
    if let (Some(slowest), Some(fastest)) = (tasks.iter().min_by(by_rate), tasks.iter().max_by(by_rate)) {
        let mean = tasks.iter().map(|task| task.rate).sum::<f64>() / tasks.len() as f64;
        let spread = if mean > 0.0 { 100.0 * (fastest.rate - slowest.rate) / mean } else { 0.0 };
        lines.push(format!(
            "slowest: task {} at {:.0}/s; fastest: task {} at {:.0}/s; spread: {spread:.1}% of the mean",
            slowest.task, slowest.rate, fastest.task, fastest.rate
        ));
    }
}

fn list_trouble(summary: &Summary, layout: Layout, lines: &mut Vec<String>) {
    let outages = summary.outages;
    if outages.count + summary.resets + summary.retries > 0 || layout.causes_resets {
        let length = |seconds: f64| show_duration(Duration::from_secs_f64(seconds));
        let lengths = outages.median_seconds.zip(outages.longest_seconds);
        let lengths = lengths
            .map(|(median, longest)| format!(" (median {}, longest {})", length(median), length(longest)));
        let retries = count_retries(summary.retries);
        lines.push(format!(
            "outages:   {}{}; {}; {retries}",
            outages.count,
            lengths.unwrap_or_default(),
            plural(summary.resets, "reset")
        ));
    }
    let list = |counts: &mut dyn Iterator<Item = (&str, u64)>| {
        counts.map(|(name, count)| format!("{name} {count}")).collect::<Vec<_>>().join(", ")
    };
    for (end, summary) in [("here", Some(summary)), ("at peer", summary.peer.as_deref())] {
        let Some(summary) = summary else { continue };
        if !summary.injected.is_empty() {
            lines.push(format!(
                "injected {end}: {}",
                list(&mut summary.injected.iter().map(|(name, count)| (name.as_str(), *count)))
            ));
        }
        if summary.faults.any() || !summary.injected.is_empty() {
            lines.push(format!("found {end}: {}", list(&mut summary.faults.by_name().into_iter())));
        }
        let faulty = summary.flows.iter().filter(|flow| flow.faults.any());
        lines.extend(faulty.map(|flow| format!("  {}", about_flow(Some(&flow.name), flow.faults))));
        if !summary.failed_sends.is_empty() {
            lines.push(format!(
                "failed sends {end}: {}",
                list(&mut summary.failed_sends.iter().map(|(name, count)| (name.as_str(), *count)))
            ));
        }
    }
    if let Some(Details::KeyReuse(keys)) = &summary.details {
        let times = keys.key_reissue_soonest_us.zip(keys.key_reissue_mean_us);
        let times = times.map(|(soonest, mean)| {
            format!(", after {soonest:.0} us at the soonest and {mean:.0} us in the mean")
        });
        lines.push(format!(
            "key-o-meter: {} keys issued, {} of them again{}",
            keys.keys_issued,
            keys.keys_reissued,
            times.unwrap_or_default()
        ));
    }
}
