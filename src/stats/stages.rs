//! `--breakdown`: the parts of round trips, summed by the length of the whole.
//!
//! Percentiles of the parts would not add up, and would not say what made a slow round trip slow. Sums over
//! round trips of about the same length do both.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use zerocopy::FromZeros;

use super::Counter;
use super::histogram::{BUCKETS, bucket_for};
use crate::record::latency_causes::{Breakdown, RoundTripParts};

/// So many buckets of the histogram make a row, which gives eight rows to each power of two.
const BUCKETS_PER_ROW: usize = 16;
const ROWS: usize = BUCKETS.div_ceil(BUCKETS_PER_ROW);
/// The round trips that stand for the median and for the tail, as fractions of all in ascending order.
const MEDIAN: Range<f64> = 0.45..0.55;
const TAIL: Range<f64> = 0.99..1.0;

/// What was measured of one round trip. The rest of it is the path.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stages {
    pub send: Duration,
    pub peer_queue: Duration,
    pub turn_round: Duration,
    pub own_queue: Duration,
}

/// The number of round trips, and then the nanoseconds of the four stages and of the path.
type Row<T> = [T; 6];

/// The task's side. Its pages are never touched in a run without `--breakdown`.
#[derive(FromZeros)]
#[repr(C)]
pub(crate) struct StageTable {
    samples: Counter,
    rows: [Row<Counter>; ROWS],
}

impl StageTable {
    /// The peer can get a request, and answer it, before our send call returns. The send call therefore gets
    /// only what the other stages leave, and all of them together never exceed the round trip.
    pub(crate) fn record(&self, round_trip: Duration, stages: Stages) {
        let mut rest = round_trip;
        let mut take = |stage: Duration| {
            let taken = stage.min(rest);
            rest -= taken;
            taken.as_nanos() as u64
        };
        let [turn_round, peer_queue, own_queue, send, path] =
            [stages.turn_round, stages.peer_queue, stages.own_queue, stages.send, round_trip].map(&mut take);
        let row = &self.rows[bucket_for(round_trip.as_nanos() as u64) / BUCKETS_PER_ROW];
        row.iter().zip([1, send, peer_queue, turn_round, own_queue, path]).for_each(|(sum, it)| sum.add(it));
        self.samples.add(1);
    }
}

/// The parent's side: the rows that are in use.
#[derive(Clone, Debug, Default)]
pub struct StageSums(BTreeMap<usize, Row<u64>>);

impl StageSums {
    /// Moves up to the present of `table`, and returns what was added on the way.
    pub(super) fn advance(&mut self, table: &StageTable) -> Self {
        let mut growth = Self::default();
        let rows = if table.samples.get() == 0 { &[] } else { &table.rows[..] };
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| row[0].get() > 0) {
            let now = row.each_ref().map(Counter::get);
            let before = self.0.insert(index, now).unwrap_or_default();
            growth.0.insert(index, std::array::from_fn(|column| now[column].wrapping_sub(before[column])));
        }
        growth
    }

    pub fn add(&mut self, other: &Self) {
        for (index, row) in &other.0 {
            self.0.entry(*index).or_default().iter_mut().zip(row).for_each(|(sum, more)| *sum += more);
        }
    }

    /// `has_queues` says whether the transport tells how long messages wait in its queues.
    pub fn breakdown(&self, has_queues: bool) -> Option<Breakdown> {
        Some(Breakdown { median: self.parts(MEDIAN, has_queues)?, tail: self.parts(TAIL, has_queues)? })
    }

    /// A row that lies only partly within `band` counts in proportion.
    fn parts(&self, band: Range<f64>, has_queues: bool) -> Option<RoundTripParts> {
        let samples: f64 = self.0.values().map(|row| row[0] as f64).sum();
        let (mut below, mut sums) = (0.0, Row::<f64>::default());
        for row in self.0.values().filter(|row| row[0] > 0) {
            let count = row[0] as f64;
            let within = (below + count).min(band.end * samples) - f64::max(below, band.start * samples);
            sums.iter_mut().zip(row).for_each(|(sum, it)| *sum += *it as f64 * within.max(0.0) / count);
            below += count;
        }
        let [count, parts @ ..] = sums;
        let parts @ [send_us, peer_queue, turn_round_us, own_queue, path_us] =
            parts.map(|nanos| (nanos / count).round() / 1e3);
        (count > 0.0).then(|| RoundTripParts {
            rtt_us: (parts.iter().sum::<f64>() * 1e3).round() / 1e3,
            send_us,
            peer_queue_us: has_queues.then_some(peer_queue),
            turn_round_us,
            own_queue_us: has_queues.then_some(own_queue),
            path_us,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn breakdown(round_trips: &[(usize, u64, [u64; 4])]) -> Breakdown {
        let table = StageTable::new_zeroed();
        for (count, whole, stages) in round_trips {
            let [send, peer_queue, turn_round, own_queue] = stages.map(Duration::from_micros);
            let stages = Stages { send, peer_queue, turn_round, own_queue };
            (0..*count).for_each(|_| table.record(Duration::from_micros(*whole), stages));
        }
        StageSums::default().advance(&table).breakdown(true).unwrap()
    }

    fn figures(parts: RoundTripParts) -> [f64; 6] {
        parts.by_name().map(|(_, micros)| micros.unwrap())
    }

    #[test]
    fn the_tail_has_the_parts_of_the_slow_round_trips_alone() {
        let Breakdown { median, tail } = breakdown(&[(980, 30, [5, 4, 1, 3]), (20, 3000, [5, 2974, 1, 3])]);
        assert_eq!(figures(median), [30.0, 5.0, 4.0, 1.0, 3.0, 17.0]);
        assert_eq!(figures(tail), [3000.0, 5.0, 2974.0, 1.0, 3.0, 17.0]);
    }

    #[test]
    fn a_send_call_that_overlaps_the_peers_work_is_not_counted_twice() {
        assert_eq!(figures(breakdown(&[(1, 30, [28, 4, 10, 6])]).median), [30.0, 10.0, 4.0, 10.0, 6.0, 0.0]);
    }
}
