//! The figures of one row of a table.

use super::prefix::is_margin;
use crate::record::{Latency, Totals, Traffic};
use crate::results::limits::NAME_BYTES;

/// The columns are tsks, tx/s, rx/s, tx+rx K/s, mbi K/s, mbo K/s, tx us/c, rtt us and cpu %.
pub(crate) const COLUMNS: usize = 9;
pub(crate) const AVERAGE_TAG: &str = "(average)";

#[derive(Clone, Copy)]
pub(crate) struct TableRow(pub [f64; COLUMNS]);

/// Reads the numbers that a row begins with. The C tool prints `-nan` for a mean of nothing.
pub(crate) fn leading_numbers(words: &[&str]) -> Vec<f64> {
    words.iter().take(COLUMNS).map_while(|word| word.parse().ok()).collect()
}

/// Whether the words begin with three whole numbers and go on with at least three that have decimals.
pub(crate) fn begins_like_a_row(words: &[&str]) -> bool {
    leading_numbers(words).len() > 5
        && words[..3].iter().all(|it| it.parse::<u64>().is_ok())
        && words[3].contains('.')
}

/// Reads a whole row at the end of a line, whatever comes before it.
pub(crate) fn at_end(words: &[&str]) -> Option<TableRow> {
    let cells = words.strip_suffix(&["(total)"]).unwrap_or(words).last_chunk::<COLUMNS>()?;
    TableRow::parse(cells).filter(|_| begins_like_a_row(cells))
}

/// Whether a line is the rule of dashes above the average.
pub(crate) fn is_rule(words: &[&str]) -> bool {
    words.split_last().is_some_and(|(rule, margin)| rule.starts_with("-----") && is_margin(margin))
}

/// Reads a row that ends in `(flow NAME)`. A name has at most `NAME_BYTES`.
pub(crate) fn of_flow(words: &[&str]) -> Option<(String, TableRow)> {
    let [row @ .., "(flow", name] = words else { return None };
    let name = name.strip_suffix(')').filter(|name| name.len() <= NAME_BYTES)?;
    Some((name.into(), TableRow::parse(&row[row.len().checked_sub(COLUMNS)?..])?))
}

impl TableRow {
    pub(crate) fn parse(words: &[&str]) -> Option<Self> {
        words.first()?.parse::<u32>().ok()?;
        leading_numbers(words).try_into().ok().map(Self)
    }

    pub(crate) fn tasks(&self) -> u64 {
        self.0[0] as u64
    }

    pub(crate) fn has_rates(&self) -> bool {
        self.0[1].is_finite() && self.0[2].is_finite()
    }

    /// Rebuilds the counts, given that the rates held for `seconds`.
    pub(crate) fn traffic(&self, seconds: f64) -> Traffic {
        let [_, sent, received, messages, rdma_in, rdma_out, send, rtt, cpu] = self.0;
        let count = |per_second: f64| (per_second * seconds).round() as u64;
        let measured = |value: f64| (value.is_finite() && value > 0.0).then_some(value);
        Traffic {
            seconds,
            rate: measured(sent).or(measured(received)).unwrap_or(0.0),
            totals: Totals {
                requests_sent: count(sent),
                requests_received: count(received),
                message_bytes: count(messages * 1024.0),
                rdma_bytes_in: count(rdma_in * 1024.0),
                rdma_bytes_out: count(rdma_out * 1024.0),
                ..Totals::default()
            },
            send_us: measured(send),
            rtt_us: Latency { mean: measured(rtt), ..Latency::default() },
            cpu_percent: measured(cpu),
            ..Traffic::default()
        }
    }
}

/// Reads the upper bound and the count from `[ 4096 - 8192]  2  (8.00%)`.
pub(crate) fn histogram_bucket(line: &str) -> Option<(f64, u64)> {
    let (range, rest) = line.rsplit_once('[')?.1.split_once(']')?;
    let (low, high) = range.split_once('-')?;
    low.trim().parse::<u32>().ok()?;
    Some((high.trim().parse::<u32>().ok()?.into(), rest.split_whitespace().next()?.parse().ok()?))
}
