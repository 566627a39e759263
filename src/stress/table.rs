//! The C tool's table, character for character. Scripts grep it for `tsks` and `average`, so no
//! other line of ours may have either word. Several flows have a row each before that of their
//! total, with the name after the last column.

use super::perfdata::Perfdata;
use crate::failure::Result;
use crate::output::{Raw, RunPlan, Sink};
use crate::record::flow::TOTAL;
use crate::record::{EventKind, Record, Summary, Traffic};
use crate::stress::plan::{Plan, RunningFlow, Workload};
use crate::text::say;

const HEADER: &str = "tsks   tx/s   rx/s  tx+rx K/s    mbi K/s    mbo K/s tx us/c   rtt us cpu %";
const RULE: &str = "---------------------------------------------";
/// The C tool's histogram always has these many rows, up to 65,536 us.
const HISTOGRAM_ROWS: usize = 16;

#[derive(Default)]
pub(crate) struct ClassicTable {
    show_histogram: bool,
    /// The stress run under way.
    plan: Option<Plan>,
    perfdata: Option<Perfdata>,
    headed: bool,
}

impl ClassicTable {
    pub(crate) fn with_histogram() -> Self {
        Self { show_histogram: true, ..Self::default() }
    }

    fn head(&mut self) {
        if !std::mem::replace(&mut self.headed, true) && self.perfdata.is_none() {
            say(HEADER);
        }
    }

    fn conclude(&mut self, plan: &Plan, summary: &Summary) {
        if !plan.report_summary {
            say(RULE);
        }
        flow_rows(plan, summary.flows.iter().map(|flow| &flow.traffic)).for_each(say);
        say(format_args!("{}  (average)", row(plan.flows.workers(), &summary.traffic)));
        if self.show_histogram {
            say(histogram(&summary.rtt_histogram));
            for flow in summary.flows.iter().filter(|_| has_several_flows(plan)) {
                say(format_args!("\nflow {}{}", flow.name, histogram(&flow.rtt_histogram)));
            }
        }
    }
}

impl Sink for ClassicTable {
    fn record(&mut self, record: &Record, raw: Raw<'_>) -> Result<()> {
        match (record, self.plan.take()) {
            (Record::Start(_), _) => {
                let plan = raw.plan::<Plan>().cloned();
                self.perfdata = plan.as_ref().filter(|plan| plan.show_perfdata).map(|_| Perfdata::default());
                (self.plan, self.headed) = (plan, false);
            }
            (Record::Interval(interval), Some(plan)) => {
                self.head();
                let (tasks, traffic) = (plan.flows.workers(), &interval.traffic);
                let line = match self.perfdata.as_mut().zip(plan.flows.iter().next()) {
                    Some((perfdata, only)) => perfdata.next_row(&only.workload, traffic, raw.kernel),
                    None if has_several_flows(&plan) => format!("{}  ({TOTAL})", row(tasks, traffic)),
                    None => row(tasks, traffic),
                };
                if plan.layout().shows(interval) {
                    flow_rows(&plan, interval.flows.iter().map(|flow| &flow.traffic)).for_each(say);
                    say(line);
                }
                self.plan = Some(plan);
            }
            (Record::Event(event), Some(plan)) if event.kind == EventKind::Measuring => {
                self.head();
                self.perfdata.iter_mut().for_each(Perfdata::begin);
                self.plan = Some(plan);
            }
            (Record::Summary(summary), Some(plan)) if self.headed => self.conclude(&plan, summary),
            (Record::Summary(_), _) => {}
            (_, plan) => self.plan = plan,
        }
        Ok(())
    }
}

fn has_several_flows(plan: &Plan) -> bool {
    plan.flows.iter().count() > 1
}

/// A flow that is the only one needs no row besides the total.
fn flow_rows<'a>(plan: &Plan, traffic: impl Iterator<Item = &'a Traffic>) -> impl Iterator<Item = String> {
    plan.flows.running().zip(traffic).filter(|_| has_several_flows(plan)).map(|(running, traffic)| {
        format!(
            "{}  (flow {})",
            row(running.flow.workload.tasks, traffic),
            running.name().unwrap_or_default()
        )
    })
}

pub(crate) fn row(tasks: u16, traffic: &Traffic) -> String {
    let kib = |bytes| traffic.per_second(bytes) / 1024.0;
    format!(
        "{tasks:4} {:6.0} {:6.0} {:10.2} {:10.2} {:10.2} {:7.2} {:8.2} {:5.2}",
        traffic.per_second(traffic.totals.requests_sent),
        traffic.per_second(traffic.totals.requests_received),
        kib(traffic.totals.message_bytes),
        kib(traffic.totals.rdma_bytes_in),
        kib(traffic.totals.rdma_bytes_out),
        traffic.send_us.unwrap_or(0.0),
        traffic.rtt_us.mean.unwrap_or(0.0),
        traffic.cpu_percent.unwrap_or(-1.0),
    )
}

/// Powers of two, from pairs of microseconds and counts. Times below 1 us count in the first row.
pub(crate) fn histogram(buckets: &[(f64, u64)]) -> String {
    let mut rows = vec![0; HISTOGRAM_ROWS];
    for (micros, count) in buckets {
        let row = (*micros as u64).max(1).ilog2() as usize;
        rows.resize(rows.len().max(row + 1), 0);
        rows[row] += count;
    }
    let total = rows.iter().sum::<u64>().max(1) as f64;
    let line = |(row, count): (usize, &u64)| {
        let (low, high, share) = (1u64 << row, 2u64 << row, 100.0 * *count as f64 / total);
        format!("\n[{low:6} - {high:6}] \t\t {count:8} \t\t ({share:.2}%)")
    };
    let lines = String::from_iter(rows.iter().enumerate().map(line));
    format!("\nRTT histogram\nRTT (us)        \t\t    Count{lines}")
}

/// The block that `--show-params` prints, with the empty line after it.
pub(crate) fn parameters(plan: &Plan) -> String {
    let block = |running: RunningFlow<'_>| {
        let heading = running.name().map_or("Options:".into(), |name| format!("Options of flow {name}:"));
        format!("{heading}\n{}", workload_parameters(&running.flow.workload))
    };
    Vec::from_iter(plan.flows.running().map(block)).join("\n")
}

fn workload_parameters(workload: &Workload) -> String {
    let switches = [
        (workload.rdma_use_once, "use_once".into()),
        (workload.rdma_use_get_mr, "use_get_mr".into()),
        (workload.rdma_use_fence, "use_fence".into()),
        (workload.rdma_cache_mrs, "cache_mrs".into()),
        (workload.rdma_alignment != 0, format!("align={}", workload.rdma_alignment)),
    ];
    let switches: Vec<String> = switches.into_iter().filter_map(|(on, name)| on.then_some(name)).collect();
    format!(
        "  Tasks      {:<7}\n  Req size   {:<7}\n  ACK size   {:<7}\n  RDMA size  {:<7}\n  RDMA opts  {}\n",
        workload.tasks,
        workload.req_bytes,
        workload.ack_bytes,
        workload.rdma_bytes,
        if switches.is_empty() { "(defaults)".into() } else { switches.join(" ") }
    )
}
