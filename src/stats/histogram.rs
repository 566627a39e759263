//! Round-trip times, from a nanosecond to 68 seconds at better than 1%.
//!
//! An HDR histogram cannot live in shared memory, so a task counts into atomic buckets that have its
//! layout. The parent shares the host with what it measures, so it keeps only the buckets in use,
//! and makes a real histogram of them where one is to be written.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hdrhistogram::Histogram;
use zerocopy::FromZeros;

use super::Counter;
use crate::record::{Latency, TaskId};
use crate::sys::time::Moment;

/// Two significant digits give 128 buckets to each power of two.
const STEP_BITS: u32 = 7;
/// Longer times are counted in the last bucket; the mean and the maximum still see all of them.
const LONGEST: u64 = (1 << 36) - 1;
pub(super) const BUCKETS: usize = bucket_of(LONGEST) + 1;

const fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | 1 << STEP_BITS).ilog2() - STEP_BITS;
    ((shift as usize) << STEP_BITS) + (nanos >> shift) as usize
}

pub(super) fn bucket_for(nanos: u64) -> usize {
    if nanos > LONGEST { BUCKETS - 1 } else { bucket_of(nanos) }
}

const fn least_in(bucket: usize) -> u64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    ((bucket - (shift << STEP_BITS)) as u64) << shift
}

const fn most_in(bucket: usize) -> u64 {
    least_in(bucket + 1) - 1
}

/// The task's side.
#[derive(FromZeros)]
#[repr(C)]
pub(crate) struct Recorder {
    sum: Counter,
    /// The parent zeroes these two when it reads them, so that each interval has its own. The
    /// minimum is kept inverted, which makes zero mean "none yet" for both.
    inverted_min: AtomicU64,
    max: AtomicU64,
    max_end: Counter,
    max_peer: Counter,
    buckets: [Counter; BUCKETS],
}

impl Recorder {
    #[inline(always)]
    pub(crate) fn record(&self, start: Moment, end: Moment, peer: TaskId) {
        let nanos = end.nanos_since(start);
        if !nanos > self.inverted_min.load(Relaxed) {
            self.inverted_min.store(!nanos, Relaxed);
        }
        if nanos > self.max.load(Relaxed) {
            self.max_end.set(end.0);
            self.max_peer.set(peer.0.into());
            self.max.store(nanos, Release);
        }
        self.sum.add(nanos);
        self.buckets[bucket_for(nanos)].add(1);
    }

    /// The extremes since the last call, if there were samples.
    pub(crate) fn take_extremes(&self) -> Option<Extremes> {
        let (min, max) = (!self.inverted_min.swap(0, Relaxed), self.max.swap(0, Acquire));
        (max > 0).then(|| Extremes {
            min: min.min(max),
            max,
            slowest_start: Moment(self.max_end.get().saturating_sub(max)),
            slowest_peer: TaskId(self.max_peer.get() as u16),
        })
    }
}

/// Exact, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extremes {
    pub min: u64,
    pub max: u64,
    pub slowest_start: Moment,
    pub slowest_peer: TaskId,
}

/// A recorder's counts when it was last read.
#[derive(Clone, Default)]
pub(super) struct Reading {
    /// Those of the buckets from `first` on. All samples so far lie among them.
    counts: VecDeque<u64>,
    first: usize,
    sum: u64,
}

impl Reading {
    /// Moves up to the present, and returns the samples on the way with their extremes.
    pub(crate) fn advance(&mut self, recorder: &Recorder) -> (Distribution, Option<Extremes>) {
        let extremes = recorder.take_extremes();
        for bucket in extremes.iter().flat_map(|extremes| [extremes.min, extremes.max]).map(bucket_for) {
            self.cover(bucket);
        }
        let mut buckets = Vec::new();
        for (bucket, before) in (self.first..).zip(&mut self.counts) {
            let now = recorder.buckets[bucket].get();
            if now > *before {
                buckets.push((bucket, now - std::mem::replace(before, now)));
            }
        }
        let sum = recorder.sum.get();
        let sum = sum.wrapping_sub(std::mem::replace(&mut self.sum, sum)).into();
        let bounds = extremes.map(|Extremes { min, max, .. }| Bounds { min, max });
        (Distribution { buckets, sum, bounds }, extremes)
    }

    fn cover(&mut self, bucket: usize) {
        if self.counts.is_empty() {
            self.first = bucket;
        }
        while self.first > bucket {
            self.first -= 1;
            self.counts.push_front(0);
        }
        self.counts.resize(self.counts.len().max(bucket - self.first + 1), 0);
    }
}

/// The parent's side: the samples of some span of time.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    /// The buckets in use and their counts, ascending.
    buckets: Vec<(usize, u64)>,
    sum: u128,
    bounds: Option<Bounds>,
}

/// The shortest and the longest sample, in nanoseconds.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    min: u64,
    max: u64,
}

impl Distribution {
    pub fn add(&mut self, other: &Self) {
        let needs_merging = !self.buckets.is_empty() && !other.buckets.is_empty();
        self.buckets.extend(&other.buckets);
        if needs_merging {
            // These are two sorted runs, which this sort only has to merge.
            self.buckets.sort_by_key(|(bucket, _)| *bucket);
            self.buckets.dedup_by(|later, earlier| {
                let same = later.0 == earlier.0;
                earlier.1 += if same { later.1 } else { 0 };
                same
            });
        }
        self.sum += other.sum;
        let both = self.bounds.into_iter().chain(other.bounds);
        self.bounds = both.reduce(|a, b| Bounds { min: a.min.min(b.min), max: a.max.max(b.max) });
    }

    pub fn histogram(&self) -> Histogram<u64> {
        let mut histogram = Histogram::new_with_bounds(1, LONGEST, 2).expect("the bounds are valid");
        self.buckets
            .iter()
            .for_each(|(bucket, count)| histogram.saturating_record_n(least_in(*bucket), *count));
        histogram
    }

    fn samples(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }

    /// In microseconds, for `percent` from 0 to 100. It errs upwards, by less than 1%.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        self.percentile_of(self.samples(), percent)
    }

    fn percentile_of(&self, samples: u64, percent: f64) -> Option<f64> {
        let Bounds { min, max } = self.bounds()?;
        let mut above = samples - ((percent * samples as f64 / 100.0).ceil() as u64).clamp(1, samples);
        let (bucket, _) = self
            .buckets
            .iter()
            .rfind(|(_, count)| above.checked_sub(*count).map(|rest| above = rest).is_none())?;
        Some(micros(if *bucket == BUCKETS - 1 { max } else { most_in(*bucket).clamp(min, max) }))
    }

    pub fn latency(&self) -> Latency {
        let samples = self.samples();
        Latency {
            samples,
            min: self.bounds().map(|bounds| micros(bounds.min)),
            mean: self.sum.checked_div(samples.into()).map(|mean| micros(mean as u64)),
            p50: self.percentile_of(samples, 50.0),
            p90: self.percentile_of(samples, 90.0),
            p99: self.percentile_of(samples, 99.0),
            p99_9: self.percentile_of(samples, 99.9),
            p99_99: self.percentile_of(samples, 99.99),
            max: self.bounds().map(|bounds| micros(bounds.max)),
        }
    }

    /// The middle of each bucket in use, in microseconds, and its count.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        self.buckets
            .iter()
            .map(|(bucket, count)| (micros(least_in(*bucket).midpoint(most_in(*bucket))), *count))
            .collect()
    }

    /// A sample that is recorded while the parent reads can have its bucket in one interval and its
    /// exact value in the next. The buckets then have the last word.
    fn bounds(&self) -> Option<Bounds> {
        let (lowest, highest) = (self.buckets.first()?.0, self.buckets.last()?.0);
        let min = self.bounds.map_or(least_in(lowest), |exact| exact.min.min(most_in(lowest)));
        let max = self.bounds.map_or(most_in(highest), |exact| exact.max.max(least_in(highest)));
        Some(Bounds { min, max: max.max(min) })
    }
}

fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1e3
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn distribution_of(samples: &[u64]) -> Distribution {
        let recorder = Recorder::new_zeroed();
        samples.iter().for_each(|nanos| recorder.record(Moment::ZERO, Moment(*nanos), TaskId(0)));
        Reading::default().advance(&recorder).0
    }

    proptest! {
        #[test]
        fn buckets_match_recording_directly(samples in prop::collection::vec((1..LONGEST, 0..36u32), 1..200)) {
            let samples: Vec<u64> = samples.iter().map(|(nanos, shift)| (nanos >> shift).max(1)).collect();
            let mut direct = Distribution::default().histogram();
            samples.iter().for_each(|nanos| direct.saturating_record(*nanos));
            let (first, second) = samples.split_at(samples.len() / 2);
            let mut distribution = distribution_of(first);
            distribution.add(&distribution_of(second));
            let median = direct.value_at_quantile(0.5).min(samples.iter().copied().fold(0, u64::max));
            prop_assert_eq!(distribution.percentile(50.0), Some(micros(median)));
            prop_assert_eq!(distribution.histogram(), direct);
        }
    }

    #[test]
    fn times_beyond_the_range_keep_their_exact_mean_and_maximum() {
        let latency = distribution_of(&[1_000, 200_000_000_000]).latency();
        assert_eq!((latency.samples, latency.min, latency.max), (2, Some(1.0), Some(200e6)));
        assert_eq!((latency.mean, latency.p99), (Some(100_000_000.5), Some(200e6)));
    }

    #[test]
    fn no_samples_give_no_figures() {
        assert_eq!(distribution_of(&[]).latency(), Latency::default());
    }
}
