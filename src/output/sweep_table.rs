//! A sweep as one row for each point, and on a terminal a line of progress.
//!
//! Rows keep the order of the points. Each is printed once it and those above it have all their runs.

use std::collections::VecDeque;
use std::time::Duration;

use super::progress::ProgressLine;
use super::table::{Column, Table, figure};
use super::{Raw, Sink};
use crate::failure::Result;
use crate::record::flow::{ALONE, TOTAL};
use crate::record::search::SearchStep;
use crate::record::{Event, EventKind, Fields, Latency, Record, Start, Summary, Traffic};
use crate::results::repeats::{Repeats, Tally};
use crate::results::run::RunEnding;
use crate::results::{fields, flows};
use crate::stats::sample::Sample;
use crate::text::{plural, printable, say};

pub struct SweepTable {
    repeats: Repeats,
    progress: Option<ProgressLine>,
    /// The run that is under way.
    start: Option<Start>,
    /// The rows that are still to be printed.
    rows: VecDeque<Row>,
    heading_shown: bool,
    /// The width of the column that names the flows, if there are any.
    flow_width: Option<usize>,
}

/// The finished runs of one point.
#[derive(Default)]
struct Row {
    point: Fields,
    search: Option<SearchStep>,
    tally: Tally,
    sound: Vec<Traffic>,
    /// The errors of the runs that did not pass.
    errors: Vec<String>,
    is_broken: bool,
    is_paced: bool,
    fell_behind: bool,
    /// What the table calls each flow of the point, and a row for that flow alone.
    flows: Vec<(String, Row)>,
}

impl SweepTable {
    /// `estimate` is how long one run should take.
    pub fn new(points: usize, repeats: Repeats, estimate: Duration) -> Self {
        let progress = Some(ProgressLine::new("run", points * repeats.most() as usize, Some(estimate)));
        Self { repeats, progress, start: None, rows: VecDeque::new(), heading_shown: false, flow_width: None }
    }

    /// A search has a row for every run, and no end that could be foreseen.
    pub fn for_search() -> Self {
        let repeats = Repeats::ONCE;
        Self {
            repeats,
            progress: None,
            start: None,
            rows: VecDeque::new(),
            heading_shown: false,
            flow_width: None,
        }
    }

    fn add(&mut self, start: Start, summary: &Summary) {
        // A sweep may list a value twice, and the number of the repeat then tells the rows apart.
        let is_next = |row: &Row| {
            start.repeat == Some(row.tally.runs + 1)
                && row.point == start.point
                && !self.repeats.is_done(&row.tally)
        };
        let at = self.rows.iter().position(is_next).unwrap_or(self.rows.len());
        if at == self.rows.len() {
            let suffix = if start.point.contains_key(ALONE) { " alone" } else { "" };
            let widths = flows::own_options(&start).map(|(name, _)| name.len() + suffix.len());
            self.flow_width = widths.max().map(|width| width.max(TOTAL.len()));
            let flows = match flows::alone(&start) {
                Some(name) => vec![format!("{name}{suffix}")],
                None => flows::own_options(&start).map(|(name, _)| name.into()).collect(),
            };
            let flows = flows.into_iter().map(|name| (name, Row::default())).collect();
            self.rows.push_back(Row { point: start.point, search: start.search, flows, ..Row::default() });
        }
        self.rows[at].add(summary);
    }

    fn table(&self, point: &Fields) -> Table {
        let keys = point.keys().map(|key| Column::right(key).at_least(8));
        let flow = self.flow_width.map_or(Column::left(""), |width| Column::left("flow").at_least(width));
        let mut figures = vec![Column::right("rate/s").at_least(10), Column::right("MiB/s").at_least(9)];
        figures.extend(["min us", "p50 us", "p99 us", "max us"].map(|name| Column::right(name).at_least(8)));
        if self.repeats != Repeats::ONCE {
            figures.extend(["spread", "95% +-"].map(|name| Column::right(name).at_least(7)));
        }
        Table::new(keys.chain([flow]).chain(figures))
    }

    fn show_rows(&mut self, count: usize) {
        for mut row in Vec::from_iter(self.rows.drain(..count)) {
            row.point.retain(|key, _| key != ALONE);
            let table = self.table(&row.point);
            if !std::mem::replace(&mut self.heading_shown, true) {
                say(table.heading());
            }
            let show = |flow: &str, figures: &Row, remarks: &str| {
                let mut cells = Vec::from_iter(row.point.values().map(fields::show));
                cells.push(if self.flow_width.is_some() { flow.into() } else { String::new() });
                cells.extend(figures.figures().unwrap_or_default());
                say(table.line(&cells) + &printable(remarks));
            };
            let remarks = match row.search {
                Some(step) if !row.is_broken => row.search_remark(step),
                _ => row.remarks(self.repeats),
            };
            // The remarks on the runs go with the last row, which is the total or the only flow.
            let (last, others) = match &row.flows[..] {
                [(only, _)] => (only.as_str(), &[][..]),
                several => (TOTAL, several),
            };
            for (name, flow) in others.iter().filter(|_| !row.sound.is_empty()) {
                show(name, flow, flow.pace_remark());
            }
            show(last, &row, &remarks);
        }
    }
}

impl Row {
    fn add(&mut self, summary: &Summary) {
        self.tally.add(summary);
        let is_sound = RunEnding::of(summary).is_complete();
        self.sound.extend(is_sound.then(|| summary.traffic.clone()));
        self.errors.extend(summary.error.clone());
        self.is_broken |= !is_sound;
        self.is_paced |= summary.target_rate.is_some();
        self.fell_behind |= summary.target_rate_missed && summary.target_rate.is_some();
        for ((_, row), flow) in self.flows.iter_mut().zip(&summary.flows) {
            row.add(&summary.of_flow(flow));
        }
    }

    /// Figures are means over the repeats, except min and max. A paced run shows its corrected latency.
    fn figures(&self) -> Option<Vec<String>> {
        let sample =
            |of: fn(&Traffic) -> Option<f64>| Sample::of(&Vec::from_iter(self.sound.iter().filter_map(of)));
        fn rtt(run: &Traffic) -> &Latency {
            run.corrected_rtt_us.as_ref().unwrap_or(&run.rtt_us)
        }
        let rate = sample(|run| Some(run.rate))?;
        let throughput = sample(|run| Some(run.throughput()))?.mean / f64::from(1 << 20);
        let times = [
            self.sound.iter().filter_map(|run| rtt(run).min).reduce(f64::min),
            sample(|run| rtt(run).p50).map(|sample| sample.mean),
            sample(|run| rtt(run).p99).map(|sample| sample.mean),
            self.sound.iter().filter_map(|run| rtt(run).max).reduce(f64::max),
        ];
        let mut cells = vec![figure(Some(rate.mean), 0), figure(Some(throughput), 2)];
        cells.extend(times.map(|time| figure(time, 1)));
        if let Some(half) = rate.precision() {
            cells.extend([format!("{:.1}%", 100.0 * rate.deviation() / rate.mean), format!("{half:.1}")]);
        }
        Some(cells)
    }

    fn pace_remark(&self) -> &'static str {
        match (self.fell_behind, self.is_paced) {
            (true, _) => "  times corrected; the rate was NOT REACHED",
            (false, true) => "  times corrected",
            (false, false) => "",
        }
    }

    fn remarks(&self, repeats: Repeats) -> String {
        let mut remarks = String::new();
        if let Repeats::Auto { precision, .. } = repeats {
            remarks += &format!("  {}", plural(self.tally.runs.into(), "run"));
            if let Some(reached) = self.tally.precision().filter(|_| self.tally.is_paced) {
                remarks += &format!(", p50 +-{reached:.1}");
            }
            if repeats.is_too_wide(&self.tally) && !self.sound.is_empty() {
                remarks += &format!(", NOT within {precision}");
            }
        }
        remarks += self.pace_remark();
        if let Some(error) = self.errors.first() {
            let share = format!(" ({} of {} runs)", self.errors.len(), self.tally.runs);
            remarks += &format!("  FAILED{}: {error}", if self.tally.runs > 1 { share.as_str() } else { "" });
        }
        remarks
    }

    /// A search expects misses, so they are not called failures.
    fn search_remark(&self, step: SearchStep) -> String {
        match (step, self.errors.first()) {
            (SearchStep::Unpaced, _) => "  unpaced".into(),
            _ if self.fell_behind => "  not reached".into(),
            (_, Some(error)) => format!("  {error}"),
            (SearchStep::Trial, None) => "  met".into(),
            (SearchStep::Confirmation, None) => "  met again".into(),
        }
    }
}

impl Sink for SweepTable {
    fn record(&mut self, record: &Record, _: Raw<'_>) -> Result<()> {
        match record {
            Record::Start(start) => {
                self.start = Some((**start).clone());
                let bound = if matches!(self.repeats, Repeats::Auto { .. }) { " at most" } else { "" };
                self.progress.iter().for_each(|progress| progress.show(bound));
            }
            Record::Summary(summary) => {
                let Some(start) = self.start.take() else { return Ok(()) };
                if let Some(progress) = &mut self.progress {
                    progress.clear();
                    progress.finish_step();
                }
                self.add(start, summary);
                let is_ready = |row: &&Row| self.repeats.is_done(&row.tally) || summary.status.is_signal();
                self.show_rows(self.rows.iter().take_while(is_ready).count());
            }
            Record::Event(Event { kind: EventKind::RateFound(_), text, .. }) => say(text),
            _ => {}
        }
        Ok(())
    }
}

impl Drop for SweepTable {
    /// A sweep that ended early still shows the repeats that it finished.
    fn drop(&mut self) {
        self.show_rows(self.rows.len());
    }
}
