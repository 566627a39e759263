//! The lines that follow the C tool's rows and its table. With only the C tool's options, and a healthy run,
//! there are none.

use super::facts::{self, Fact, Rank, Section, count_retries, joined, tasks};
use super::table::{Column, Table};
use super::{Layout, Raw, Sink, last_line};
use crate::failure::Result;
use crate::record::connections::ConnectionWarning;
use crate::record::{Incidents, Interval, Record, Start, Summary, Traffic};
use crate::text::{plural, printable, say};

const LABEL_WIDTH: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Shown {
    /// Percentiles for each interval, and at the end all that is known of both ends.
    pub intervals: bool,
    /// The run's percentiles, the reasons to doubt them, and its verdict.
    pub summary: bool,
    pub per_task: bool,
}

impl Shown {
    fn rank(self) -> Rank {
        match self {
            Self { intervals: true, .. } => Rank::Detail,
            Self { summary: true, .. } => Rank::Figure,
            _ => Rank::Finding,
        }
    }
}

pub(crate) struct DetailLines {
    shown: Shown,
    layout: Layout,
    start: Start,
}

impl DetailLines {
    pub(crate) fn new(shown: Shown) -> Self {
        Self { shown, layout: Layout::default(), start: Start::default() }
    }

    /// The percentiles of several flows together would describe none of them, so they are left out.
    fn interval_lines(&self, interval: &Interval) -> Vec<String> {
        let lines = |traffic: &Traffic, incidents| {
            let figures = self.shown.intervals.then(|| facts::round_trips(traffic, Rank::Detail));
            figures.into_iter().flatten().chain(trouble(incidents)).map(|fact| line(&fact, ""))
        };
        if interval.flows.len() < 2 {
            return lines(&interval.traffic, interval.incidents).collect();
        }
        let mut table = Table::new([Column::left(""), Column::left("")]);
        interval.flows.iter().for_each(|flow| table.fit(&[&flow.name]));
        let mut all = Vec::new();
        for flow in &interval.flows {
            let incidents = Incidents { faults: flow.faults, retries: flow.retries, resets: 0 };
            all.extend(lines(&flow.traffic, incidents).map(|line| table.line(&[&flow.name, &line])));
        }
        let resets = Incidents { resets: interval.incidents.resets, ..Incidents::default() };
        all.extend(trouble(resets).map(|fact| line(&fact, "")));
        all
    }

    fn summary_lines(&self, summary: &Summary) -> Vec<String> {
        let rank = self.shown.rank();
        let mut lines = section_lines(facts::of_end(summary, rank));
        if self.layout.causes_resets && [summary.outages.count, summary.resets, summary.retries] == [0; 3] {
            lines.push(line(&facts::outages(summary), ""));
        }
        lines.extend(resets_at_peer(summary).map(|fact| line(&fact, "")));
        if let Some(peer) = summary.peer.as_deref().filter(|_| rank == Rank::Detail) {
            lines.push("the peer".into());
            lines.extend(indented(section_lines(facts::of_end(peer, rank))));
        }
        if self.shown.per_task {
            lines.extend(
                Table::with_headings(&tasks::HEADINGS, tasks::NAMES).lines(&tasks::rows(&summary.tasks)),
            );
            lines.extend(tasks::spreads(&summary.tasks));
        }
        for (place, end) in [(" here", Some(summary)), (" at peer", summary.peer.as_deref())] {
            let faults =
                end.into_iter().flat_map(|end| facts::of_end(end, Rank::Fault)).flat_map(Section::all);
            lines.extend(faults.map(|fact| line(&fact, place)));
        }
        if self.shown.summary {
            lines.push(last_line::of(&self.start, summary));
        }
        lines
    }
}

impl Sink for DetailLines {
    fn record(&mut self, record: &Record, raw: Raw<'_>) -> Result<()> {
        match record {
            Record::Start(start) => {
                self.layout = raw.layout();
                self.start = (**start).clone();
            }
            Record::Interval(interval) if self.layout.shows(interval) => {
                self.interval_lines(interval).iter().for_each(|line| say(format_args!("     {line}")));
            }
            Record::Summary(summary) if summary.traffic.seconds > 0.0 => {
                self.summary_lines(summary).iter().for_each(|line| say(printable(line)));
            }
            _ => {}
        }
        Ok(())
    }
}

/// `place` follows the label.
fn line((label, text): &Fact, place: &str) -> String {
    Table::of_labels(LABEL_WIDTH).line(&[&format!("{label}{place}:"), text])
}

fn indented(lines: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

/// Faults are left out, because those of both ends come together, next to the verdict.
fn section_lines(sections: Vec<Section>) -> Vec<String> {
    let mut lines = Vec::new();
    for Section { flow, facts } in sections {
        let own = facts.iter().filter(|(rank, _)| *rank != Rank::Fault).map(|(_, fact)| line(fact, ""));
        match flow {
            Some(name) => lines.extend([format!("flow {name}")].into_iter().chain(indented(own))),
            None => lines.extend(own),
        }
    }
    lines
}

/// Only one end may be able to see that the kernel keeps resetting a path.
fn resets_at_peer(summary: &Summary) -> Option<Fact> {
    let count = summary.peer.as_ref()?.unasked_resets;
    let warning = ConnectionWarning::UnaskedResets { count, counter_growth: None };
    (count > summary.unasked_resets).then(|| ("warning", format!("at the peer, {warning}")))
}

/// What went wrong during the row above, if anything did.
fn trouble(Incidents { faults, resets, retries }: Incidents) -> Option<Fact> {
    let list = joined([
        faults.any().then(|| faults.to_string()),
        (resets > 0).then(|| plural(resets, "reset")),
        (retries > 0).then(|| count_retries(retries)),
    ]);
    (!list.is_empty()).then_some(("in that row", list))
}
