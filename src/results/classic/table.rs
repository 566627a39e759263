//! All that a log says of one run, and the verdict that a live run would have had.

use super::message::Stage;
use super::row::TableRow;
use crate::failure::Failure;
use crate::record::flow::{FlowInterval, FlowSummary};
use crate::record::{Interval, Role, Start, Summary, Traffic};
use crate::results::collector::RunCollector;
use crate::worker::Schedule;

/// A pause in which fewer requests were due than this can be chance.
const FEWEST_MISSING_REQUESTS: f64 = 10.0;
/// A run that has recovered from this many pauses is slow or is being reset, and may end in one.
const HABITUAL_PAUSES: usize = 3;

/// A row of totals, and the rows of the flows that it sums up.
pub(crate) struct Rows {
    pub total: TableRow,
    pub flows: Vec<(String, TableRow)>,
}

#[derive(Default)]
pub(crate) struct Table {
    pub stage: Stage,
    /// The line of the first greeting or error.
    pub first_message: Option<usize>,
    /// The line on which the table itself begins.
    pub first_line: Option<usize>,
    pub start: Start,
    /// After the rule of dashes, or with `-z`, a row is the average even without its tag.
    pub expects_average: bool,
    /// Each stands for one second.
    pub intervals: Vec<Rows>,
    pub average: Option<Rows>,
    pub histogram: Vec<(f64, u64)>,
    pub first_error: Option<Failure>,
    pub faults: Option<Failure>,
}

impl Table {
    /// Whether rows are still to come.
    pub(crate) fn is_open(&self) -> bool {
        self.first_line.is_some() && self.average.is_none()
    }

    /// Adds the run to the file. Without an average or a failure it was cut off.
    pub(crate) fn add_to(self, runs: &mut RunCollector) {
        let pauses = Pause::find_all(&self.intervals);
        let (rows, role) = (self.intervals.len(), self.start.role);
        runs.first_line = self.first_line;
        runs.start = self.start;
        // The rows were counted when they were read.
        runs.results -= rows;
        for (at, Rows { total, flows }) in self.intervals.into_iter().enumerate() {
            let flows = Vec::from_iter(flows.into_iter().map(|(name, row)| FlowInterval {
                name,
                traffic: row.traffic(1.0),
                ..FlowInterval::default()
            }));
            runs.add_interval(&Interval {
                at: at as f64,
                traffic: total.traffic(1.0),
                flows,
                ..Interval::default()
            });
        }
        let mut summary = Summary {
            traffic: runs.sum.traffic().clone(),
            rtt_histogram: self.histogram,
            ..Summary::default()
        };
        let has_average = self.average.is_some();
        if let Some(Rows { total, flows }) = self.average {
            let seconds = rows.max(1) as f64;
            summary.traffic = total.traffic(seconds);
            summary.flows = Vec::from_iter(flows.into_iter().map(|(name, row)| FlowSummary {
                name,
                traffic: row.traffic(seconds),
                ..FlowSummary::default()
            }));
        }
        let printed = self.first_error.or(self.faults);
        let failure =
            printed.or_else(|| judge_total(&summary.traffic)).or_else(|| judge_pauses(&pauses, rows, role));
        summary.set_verdict(failure.as_ref().map_or(Ok(()), Err));
        runs.close((has_average || failure.is_some()).then_some(summary));
    }
}

fn judge_total(traffic: &Traffic) -> Option<Failure> {
    let totals = &traffic.totals;
    if traffic.seconds > 0.0 && is_idle(traffic) {
        Some(Failure::new("nothing moved"))
    } else if totals.requests_sent > 0 && totals.requests_received == 0 && traffic.rtt_us.mean.is_none() {
        Some(Failure::new("no exchange was completed: requests were sent, and none was acknowledged"))
    } else {
        None
    }
}

/// A pause fails a run if it lasts as long as a stall, or if the run ends in it.
fn judge_pauses(pauses: &[Pause], rows: usize, role: Role) -> Option<Failure> {
    let stall_rows = Schedule::default().stall_timeout.as_secs() as usize;
    let (last, earlier) = pauses.split_last()?;
    // The passive end can print one more row after the active end has stopped sending.
    let missing_rows = last.rows - usize::from(role == Role::Passive);
    let is_habitual = earlier.len() >= HABITUAL_PAUSES && earlier.iter().any(|pause| pause.rows >= last.rows);
    if last.first + last.rows == rows && last.misses_requests(missing_rows) && !is_habitual {
        let cause = format!("nothing moved in the last {} of {rows} rows", last.rows);
        return Some(Failure::new(cause).within("traffic stopped before the end"));
    }
    let stall = pauses.iter().find(|pause| pause.rows >= stall_rows && pause.misses_requests(pause.rows))?;
    let cause =
        format!("traffic stalled: nothing moved in {} rows, from row {}", stall.rows, stall.first + 1);
    Some(Failure::new(cause))
}

/// A stretch of rows in which nothing moved.
struct Pause {
    /// The index of its first row.
    first: usize,
    rows: usize,
    /// The mean rate of all other rows.
    usual_rate: f64,
}

impl Pause {
    fn find_all(intervals: &[Rows]) -> Vec<Self> {
        let traffic = || intervals.iter().map(|rows| rows.total.traffic(1.0));
        let requests: f64 = traffic().map(|traffic| traffic.rate).sum();
        let idle = Vec::from_iter(traffic().map(|traffic| is_idle(&traffic)));
        let mut pauses = Vec::new();
        let mut first = 0;
        for stretch in idle.chunk_by(|one, next| one == next) {
            let rows = stretch.len();
            if stretch[0] {
                // If no row moved, any request in the average must have been missed.
                let usual_rate =
                    if rows < idle.len() { requests / (idle.len() - rows) as f64 } else { f64::MAX };
                pauses.push(Self { first, rows, usual_rate });
            }
            first += rows;
        }
        pauses
    }

    fn misses_requests(&self, rows: usize) -> bool {
        rows as f64 * self.usual_rate >= FEWEST_MISSING_REQUESTS
    }
}

fn is_idle(traffic: &Traffic) -> bool {
    traffic.totals.requests_sent == 0
        && traffic.totals.requests_received == 0
        && traffic.totals.message_bytes == 0
}
