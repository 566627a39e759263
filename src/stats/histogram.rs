//! Round-trip times, from a nanosecond to 68 seconds at better than 1%.
//!
//! An HDR histogram cannot live in shared memory, so a task counts into atomic buckets that have its
//! layout, and the parent feeds their growth to a real one.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hdrhistogram::Histogram;
use zerocopy::FromZeros;

use super::Counter;
use crate::plan::TaskId;
use crate::report::record::Latency;
use crate::time::Moment;

/// Two significant digits give 128 buckets to each power of two.
const STEP_BITS: u32 = 7;
/// Longer times are counted in the last bucket; the mean and the maximum still see all of them.
const LONGEST: u64 = (1 << 36) - 1;
const BUCKETS: usize = bucket_of(LONGEST) + 1;

#[inline]
const fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | 1 << STEP_BITS).ilog2() - STEP_BITS;
    ((shift as usize) << STEP_BITS) + (nanos >> shift) as usize
}

const fn least_in(bucket: usize) -> u64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    ((bucket - (shift << STEP_BITS)) as u64) << shift
}

/// The task's side.
#[derive(FromZeros)]
#[repr(C)]
pub struct Recorder {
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
    #[inline]
    pub fn record(&self, start: Moment, end: Moment, peer: TaskId) {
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
        self.buckets[bucket_of(nanos.min(LONGEST))].add(1);
    }

    /// The extremes since the last call, if there were samples.
    pub fn take_extremes(&self) -> Option<Extremes> {
        let (min, max) = (!self.inverted_min.swap(0, Relaxed), self.max.swap(0, Acquire));
        (max > 0).then(|| Extremes {
            min: min.min(max),
            max,
            slowest_start: Moment(self.max_end.get().saturating_sub(max)),
            slowest_peer: TaskId(self.max_peer.get() as u16),
        })
    }

    pub(super) fn read(&self) -> Reading {
        Reading { buckets: self.buckets.iter().map(Counter::get).collect(), sum: self.sum.get() }
    }
}

/// Exact, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extremes {
    pub min: u64,
    pub max: u64,
    pub slowest_start: Moment,
    pub slowest_peer: TaskId,
}

/// A recorder's counts at one time.
#[derive(Clone, Default)]
pub(super) struct Reading {
    buckets: Vec<u64>,
    sum: u64,
}

impl Reading {
    /// The samples since `earlier`, which may be empty.
    pub fn since(&self, earlier: &Self, extremes: Option<Extremes>) -> Distribution {
        let mut distribution = Distribution::default();
        let before = earlier.buckets.iter().chain(std::iter::repeat(&0));
        for (bucket, (now, before)) in self.buckets.iter().zip(before).enumerate() {
            if now > before {
                distribution.histogram.saturating_record_n(least_in(bucket), now - before);
            }
        }
        distribution.sum = self.sum.wrapping_sub(earlier.sum).into();
        distribution.bounds = extremes.map(|extremes| (extremes.min, extremes.max));
        distribution
    }
}

/// The parent's side: the samples of some span of time.
#[derive(Clone, Debug)]
pub struct Distribution {
    histogram: Histogram<u64>,
    sum: u128,
    bounds: Option<(u64, u64)>,
}

impl Default for Distribution {
    fn default() -> Self {
        let histogram = Histogram::new_with_bounds(1, LONGEST, 2).expect("the bounds are valid");
        Self { histogram, sum: 0, bounds: None }
    }
}

impl Distribution {
    pub fn add(&mut self, other: &Self) {
        if !other.histogram.is_empty() {
            self.histogram.add(&other.histogram).expect("both have the same bounds");
        }
        self.sum += other.sum;
        self.bounds = self.bounds.into_iter().chain(other.bounds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    pub fn histogram(&self) -> &Histogram<u64> {
        &self.histogram
    }

    /// In microseconds, for `percent` from 0 to 100. It errs upwards, by less than 1%.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let (min, max) = self.bounds()?;
        let nanos = self.histogram.value_at_percentile(percent);
        Some(micros(if nanos >= LONGEST || percent >= 100.0 { max } else { nanos.clamp(min, max) }))
    }

    pub fn latency(&self) -> Latency {
        let samples = self.histogram.len();
        Latency {
            samples,
            min: self.bounds().map(|(min, _)| micros(min)),
            mean: self.sum.checked_div(samples.into()).map(|mean| micros(mean as u64)),
            p50: self.percentile(50.0),
            p90: self.percentile(90.0),
            p99: self.percentile(99.0),
            p99_9: self.percentile(99.9),
            p99_99: self.percentile(99.99),
            max: self.percentile(100.0),
        }
    }

    /// The middle of each bucket in use, in microseconds, and its count.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        let middle = |nanos| micros(self.histogram.median_equivalent(nanos));
        self.histogram
            .iter_recorded()
            .map(|step| (middle(step.value_iterated_to()), step.count_at_value()))
            .collect()
    }

    /// A sample that is recorded while the parent reads can have its bucket in one interval and its
    /// exact value in the next. The buckets then have the last word.
    fn bounds(&self) -> Option<(u64, u64)> {
        let histogram = Some(&self.histogram).filter(|histogram| !histogram.is_empty())?;
        let (least, most) = (histogram.min(), histogram.max());
        let (min, max) = self.bounds.unwrap_or((least, most));
        let min = min.min(histogram.highest_equivalent(least));
        Some((min, max.max(histogram.lowest_equivalent(most)).max(min)))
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
        recorder.read().since(&Reading::default(), recorder.take_extremes())
    }

    proptest! {
        #[test]
        fn buckets_match_recording_directly(samples in prop::collection::vec((1..LONGEST, 0..36u32), 1..200)) {
            let samples: Vec<u64> = samples.iter().map(|(nanos, shift)| (nanos >> shift).max(1)).collect();
            let mut direct = Distribution::default().histogram;
            samples.iter().for_each(|nanos| direct.saturating_record(*nanos));
            prop_assert_eq!(distribution_of(&samples).histogram, direct);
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
