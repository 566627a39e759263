//! A single verbs run as text: a row for each interval, and then what the summary's details hold.

use super::plan::{Kind, Plan};
use crate::failure::Result;
use crate::output::table::{Column, Table, figure};
use crate::output::{Layout, Raw, Sink};
use crate::record::details::{Bandwidth, ByteRate, Connections, Datagrams, GatherStages};
use crate::record::{Details, Record, Role, Traffic};
use crate::text::{printable, say};

pub(super) const MIB: f64 = (1 << 20) as f64;

#[derive(Default)]
pub(crate) struct VerbsTable {
    /// It is `None` while a passive end serves some other test.
    kind: Option<Kind>,
    layout: Layout,
    shows_latency: bool,
    has_heading: bool,
}

impl Sink for VerbsTable {
    fn record(&mut self, record: &Record, raw: Raw<'_>) -> Result<()> {
        match (record, self.kind) {
            (Record::Start(start), _) => {
                let kind = raw.plan::<Plan>().map(|plan| plan.kind);
                let shows_latency = kind == Some(Kind::Lat) && start.role == Role::Active;
                *self = Self { kind, layout: raw.layout(), shows_latency, has_heading: false };
            }
            (Record::Summary(summary), Some(Kind::Connect)) => {
                if let Some(Details::Connect(connections)) = &summary.details {
                    show_steps(connections);
                }
            }
            (_, None | Some(Kind::Connect)) => {}
            (Record::Interval(interval), _) if self.layout.shows(interval) => {
                let end = format!("{:.1}", interval.at + interval.traffic.seconds);
                self.row(&end, &interval.traffic, bandwidth(&interval.details));
            }
            (Record::Summary(summary), _) if summary.traffic.seconds > 0.0 => {
                let ends = [
                    bandwidth(&summary.details),
                    summary.peer.as_ref().and_then(|peer| bandwidth(&peer.details)),
                ];
                self.row("(average)", &summary.traffic, ends[0]);
                if let Some(GatherStages { wait_ns, copy_ns, list_ns, post_ns }) =
                    ends[0].and_then(|own| own.stages.as_ref())
                {
                    say(format_args!(
                        "ns per message: {wait_ns:.1} waiting for a buffer, {copy_ns:.1} copying, {list_ns:.1} listing, {post_ns:.1} posting"
                    ));
                }
                // Only the passive end knows both counts.
                if let Some(Datagrams { datagrams_sent: sent, datagrams_received: received, loss_percent }) =
                    ends.into_iter().find_map(|end| end?.datagrams.as_ref())
                {
                    say(format_args!("datagrams: {sent} sent, {received} received, {loss_percent:.3}% lost"));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn bandwidth(details: &Option<Details>) -> Option<&Bandwidth> {
    if let Some(Details::Bandwidth(figures)) = details { Some(figures) } else { None }
}

impl VerbsTable {
    fn table(&self) -> Table {
        let mut columns = vec![Column::left("seconds").at_least(22)];
        columns.extend(["ops/s", "MiB/s"].map(|name| Column::right(name).at_least(9)));
        if self.kind == Some(Kind::Bw) {
            columns.push(Column::right("since start").at_least(0));
        }
        if self.shows_latency {
            columns
                .extend(["min us", "p50 us", "p99 us", "max us"].map(|name| Column::right(name).at_least(8)));
        }
        Table::new(columns)
    }

    fn row(&mut self, name: &str, traffic: &Traffic, figures: Option<&Bandwidth>) {
        let table = self.table();
        if !std::mem::replace(&mut self.has_heading, true) {
            say(table.heading());
        }
        let mut cells =
            vec![name.into(), figure(Some(traffic.rate), 0), figure(Some(traffic.throughput() / MIB), 2)];
        if self.shows_latency {
            let rtt = &traffic.rtt_us;
            cells.extend([rtt.min, rtt.p50, rtt.p99, rtt.max].map(|time| figure(time, 1)));
        } else {
            cells.extend(figures.map(|figures| since_start(&figures.total)));
        }
        say(table.line(&cells));
        // A part of the traffic has an indented row.
        let part = |name: &str, rate: &ByteRate| {
            let now = figure(Some(rate.bytes_per_second / MIB), 2);
            say(table.line(&[format!("  {name}"), String::new(), now, since_start(rate)]));
        };
        let Some(Bandwidth { devices, queue_pairs, spread, spread_since_start, .. }) = figures else {
            return;
        };
        devices.iter().filter(|_| devices.len() > 1).for_each(|device| part(&device.device, &device.rate));
        for (number, pair) in queue_pairs.iter().enumerate() {
            part(
                &format!("qp {number}, {}, {}", pair.device, pair.op.as_deref().unwrap_or_default()),
                &pair.rate,
            );
        }
        if let Some(now) = spread.as_ref().filter(|_| queue_pairs.is_empty()) {
            let row = |name, bytes_per_second, bytes_per_second_since_start| {
                part(name, &ByteRate { bytes_per_second, bytes_per_second_since_start })
            };
            let all = spread_since_start.as_ref();
            row(
                "qp min",
                now.qp_min_bytes_per_second,
                all.map(|all| all.qp_min_bytes_per_second_since_start),
            );
            row(
                "qp mean",
                now.qp_mean_bytes_per_second,
                all.map(|all| all.qp_mean_bytes_per_second_since_start),
            );
            row(
                "qp max",
                now.qp_max_bytes_per_second,
                all.map(|all| all.qp_max_bytes_per_second_since_start),
            );
        }
    }
}

fn since_start(rate: &ByteRate) -> String {
    rate.bytes_per_second_since_start.map(|rate| figure(Some(rate / MIB), 2)).unwrap_or_default()
}

fn show_steps(Connections { connections, failed, first_failure, total_ms, steps }: &Connections) {
    let mut rows = Vec::new();
    for step in steps {
        let mut row = vec![step.step.to_string(), step.done.to_string(), figure(Some(step.total_ms), 2)];
        row.extend(
            [step.min_us, step.median_us, step.max_us, step.per_connection_us].map(|time| figure(time, 1)),
        );
        rows.push(row);
    }
    rows.push(vec!["all steps".into(), String::new(), figure(Some(*total_ms), 2)]);
    let headings = ["step", "done", "total ms", "min us", "median us", "max us", "us / conn"];
    Table::with_headings(&headings, 1).lines(&rows).iter().for_each(say);
    if let Some(first) = first_failure {
        say(format_args!("{failed} of {connections} failed; the first: {}", printable(first)));
    }
}
