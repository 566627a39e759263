//! When a point has been run often enough. The end that runs it and the table that shows it both ask here.

use crate::record::Summary;
use crate::results::run::RunEnding;
use crate::stats::sample::{Percent, Sample};

/// Fewer runs agree by luck too often for their interval to be trusted.
pub(crate) const FEWEST_AUTO: usize = 5;
/// More runs will not cure a point that has failed this often.
const MOST_FAILURES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeats {
    Fixed(u32),
    /// Until the 95% interval is within `precision` of the mean, or there are `most` runs.
    Auto {
        precision: Percent,
        most: u32,
    },
}

impl Repeats {
    pub const ONCE: Self = Self::Fixed(1);

    pub fn most(self) -> u32 {
        let (Self::Fixed(most) | Self::Auto { most, .. }) = self;
        most
    }

    /// The runs that a point is sure to get, unless they fail.
    pub fn fewest(self) -> u32 {
        match self {
            Self::Fixed(count) => count,
            Self::Auto { most, .. } => most.min(FEWEST_AUTO as u32),
        }
    }

    pub fn is_done(self, tally: &Tally) -> bool {
        let stops_early = match self {
            Self::Fixed(_) => false,
            Self::Auto { .. } if tally.failures >= MOST_FAILURES => true,
            Self::Auto { .. } => {
                tally.runs as usize - tally.failures >= FEWEST_AUTO && !self.is_too_wide(tally)
            }
        };
        stops_early || tally.runs >= self.most()
    }

    /// Whether the point lacks a precision that was asked for.
    pub fn is_too_wide(self, tally: &Tally) -> bool {
        matches!(self, Self::Auto { precision, .. } if tally.precision().is_none_or(|it| it > precision))
    }
}

/// What the runs of one point have given so far.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub runs: u32,
    failures: usize,
    /// For each flow, the rate of each sound run. Pacing fixes the rate, so a paced flow gives its
    /// corrected median.
    values: Vec<Vec<f64>>,
    pub is_paced: bool,
}

impl Tally {
    pub fn add(&mut self, summary: &Summary) {
        self.runs += 1;
        if RunEnding::of(summary).is_complete() {
            self.is_paced |= summary.traffic.corrected_rtt_us.is_some();
            self.values.resize(summary.flows.len().max(1), Vec::new());
            for (values, (_, traffic)) in self.values.iter_mut().zip(summary.traffic_by_flow()) {
                let median = traffic.corrected_rtt_us.as_ref().and_then(|latency| latency.p50);
                values.push(median.unwrap_or(traffic.rate));
            }
        } else {
            self.failures += 1;
        }
    }

    /// The half-width of the 95% interval, as a share of the mean. Of several flows the widest counts.
    pub fn precision(&self) -> Option<Percent> {
        let all = self.values.iter().map(|values| Sample::of(values)?.precision());
        all.reduce(|widest, next| Some(Percent(widest?.0.max(next?.0))))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Latency;
    use crate::record::flow::FlowSummary;

    /// How many runs a point gets, if run number `n` gives `summary(n)`.
    fn runs(repeats: Repeats, summary: impl Fn(u32) -> Summary) -> u32 {
        let mut tally = Tally::default();
        while !repeats.is_done(&tally) {
            tally.add(&summary(tally.runs));
        }
        tally.runs
    }

    fn sound(rate: f64) -> Summary {
        let mut summary = Summary { ok: true, ..Summary::default() };
        summary.traffic.rate = rate;
        summary
    }

    const AUTO: Repeats = Repeats::Auto { precision: Percent(1.0), most: 30 };

    #[test]
    fn a_noisier_point_gets_more_runs_up_to_the_limit() {
        let swinging = |by: f64| runs(AUTO, |run| sound(100.0 + if run % 2 == 0 { by } else { -by }));
        // At 2, the half-width is 2 t / sqrt(n - 1), which falls below 1 at n = 19.
        assert_eq!([0.0, 2.0, 20.0].map(swinging), [5, 19, 30]);
    }

    #[test]
    fn a_paced_point_is_judged_by_its_median() {
        let paced = |run| {
            let mut summary = sound(100.0);
            let p50 = Some(f64::from(10 + run % 2 * 10));
            summary.traffic.corrected_rtt_us = Some(Latency { p50, ..Latency::default() });
            summary
        };
        assert_eq!(runs(AUTO, paced), 30);
    }

    #[test]
    fn a_noisy_flow_gets_its_runs_however_steady_the_total_is() {
        let mixed = |run: u32| {
            let flows = [1e6, f64::from(10 + run % 2 * 10)].map(|rate| FlowSummary::new("", sound(rate)));
            Summary { flows: flows.into(), ..sound(1e6) }
        };
        assert_eq!(runs(AUTO, mixed), 30);
    }

    #[test]
    fn failed_runs_count_for_nothing_and_only_auto_gives_up() {
        assert_eq!(runs(AUTO, |run| if run == 1 { Summary::default() } else { sound(100.0) }), 6);
        assert_eq!(runs(AUTO, |_| Summary::default()), 3);
        assert_eq!(runs(Repeats::Fixed(7), |_| Summary::default()), 7);
    }
}
