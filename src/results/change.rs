//! How far one figure moved between two files, and how sure that is.
//!
//! Welch's estimate of the noise gives both the test and the interval, for a point and for a mean over points.

use super::metric::Metric;
use crate::stats::sample::{Noise, Percent, Sample};

/// With this many runs on each side, luck puts all of one side beyond the other once in 126 times.
const FEWEST_APART: usize = 5;

/// A figure of every run of the baseline, and then of the candidate, in the order of the rounds.
pub(crate) type Values = [Vec<f64>; 2];

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub metric: Metric,
    /// The baseline and the candidate.
    pub sides: [Sample; 2],
    /// A rise from zero is infinite.
    pub percent: f64,
    /// This takes two runs or more on each side, and a baseline above zero.
    pub uncertainty: Option<Uncertainty>,
    /// Whether each side has five runs or more, and all of one lie beyond all of the other. One outlier
    /// can hide such a change from a test of the means.
    pub are_runs_apart: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Uncertainty {
    /// The true change lies within this distance of the measured one, with 95% confidence.
    pub half_width: Percent,
    /// The chance of a change this large if both sides are really the same.
    pub p_value: f64,
    /// The noise that the change would have, in percent, with one run on each side.
    of_one_run: Noise,
}

impl Change {
    /// There is no change unless both sides have values.
    pub(crate) fn of(metric: Metric, values: &Values) -> Option<Self> {
        let sides @ [before, after] = [Sample::of(&values[0])?, Sample::of(&values[1])?];
        let step = after.mean - before.mean;
        let to_percent = 100.0 / before.mean;
        let noises = before.noise().zip(after.noise()).filter(|_| before.mean > 0.0);
        let uncertainty = noises.map(|(old, new)| {
            let noise = Noise::between(old, new);
            let of_one_run = |noise: Noise, side: Sample| noise.scaled((side.count as f64).sqrt());
            Uncertainty {
                half_width: Percent(noise.half_width_95() * to_percent),
                p_value: noise.p_value(step),
                of_one_run: Noise::sum([of_one_run(old, before), of_one_run(new, after)]).scaled(to_percent),
            }
        });
        let percent = if step == 0.0 { 0.0 } else { step * to_percent };
        Some(Self { metric, sides, percent, uncertainty, are_runs_apart: are_apart(values) })
    }

    /// The change in the geometric mean of several points, none of which may have a mean of zero.
    pub(crate) fn of_geometric_mean(metric: Metric, points: &[&Values]) -> Option<Self> {
        let side = |side: usize| by_round(&Vec::from_iter(points.iter().map(|it| it[side].as_slice())));
        Self::of(metric, &[side(0)?, side(1)?])
    }

    pub(crate) fn percent_worse(&self) -> f64 {
        if self.metric.more_is_better() { -self.percent } else { self.percent }
    }

    /// The worse end of the interval.
    pub(crate) fn greatest_loss(&self) -> Option<Percent> {
        self.uncertainty.map(|it| Percent(self.percent_worse() + it.half_width.0))
    }

    /// Whether the whole interval is better than a loss of `limit`.
    pub(crate) fn loses_at_most(&self, limit: Percent) -> bool {
        self.greatest_loss().is_some_and(|loss| loss <= limit)
    }

    /// Whether the whole interval lies within the threshold, both ways.
    pub(crate) fn is_within(&self, threshold: Percent) -> bool {
        self.uncertainty.is_some_and(|it| self.percent.abs() + it.half_width.0 <= threshold.0)
    }

    /// The runs of each side that would show a change of `size` among so many `tests`. They are more than
    /// have been made.
    pub(crate) fn repeats_to_show(&self, size: Percent, tests: usize) -> Option<u32> {
        let needed = self.uncertainty?.of_one_run.repeats_to_detect(size.0, tests)?;
        let made = self.sides[0].count.min(self.sides[1].count);
        Some(needed.max(made as u32 + 1))
    }

    pub(crate) fn show_percent(&self) -> String {
        if self.percent.is_finite() { format!("{:+.1}%", self.percent) } else { "from 0".into() }
    }

    /// Shows the interval, as in "±2.1%", or nothing if there is none.
    pub(crate) fn show_half_width(&self) -> String {
        self.uncertainty.map(|it| format!("±{:.1}", it.half_width)).unwrap_or_default()
    }

    /// Shows the interval, as in "-3.0% to +1.2%", or nothing if there is none.
    pub(crate) fn show_interval(&self) -> String {
        let Some(Uncertainty { half_width, .. }) = self.uncertainty else { return String::new() };
        // No figure can lose more than all of itself.
        let low = (self.percent - half_width.0).max(-100.0);
        format!("{low:+.1}% to {:+.1}%", self.percent + half_width.0)
    }

    pub(crate) fn show_means(&self) -> [String; 2] {
        self.sides.map(|side| self.metric.unit().show(side.mean))
    }

    pub(crate) fn show_sides(&self) -> [String; 2] {
        self.sides.map(|side| show_sample(self.metric, &side))
    }
}

fn are_apart([before, after]: &Values) -> bool {
    let is_below = |lower: &[f64], upper: &[f64]| {
        let highest = lower.iter().copied().fold(f64::MIN, f64::max);
        upper.iter().all(|value| *value > highest)
    };
    before.len().min(after.len()) >= FEWEST_APART && (is_below(before, after) || is_below(after, before))
}

/// The geometric mean of the points as each round of runs measured it. The rounds are its repeats, since
/// the runs of one round can drift together. It has no repeats if one of the points has none.
fn by_round(points: &[&[f64]]) -> Option<Vec<f64>> {
    let samples = points.iter().map(|values| Sample::of(values)).collect::<Option<Vec<_>>>()?;
    let count = points.len() as f64;
    let mean = (samples.iter().map(|sample| sample.mean.ln()).sum::<f64>() / count).exp();
    if samples.iter().any(|sample| sample.count == 1) {
        return Some(vec![mean]);
    }
    let mut rounds = vec![mean; samples.iter().map(|sample| sample.count).max()?];
    for (values, sample) in points.iter().zip(&samples) {
        // Each run of a point with fewer runs has more weight.
        let weight = rounds.len() as f64 / sample.count as f64 / count;
        for (round, value) in rounds.iter_mut().zip(*values) {
            *round += mean * weight * (value / sample.mean - 1.0);
        }
    }
    Some(rounds)
}

/// Shows the mean and, with repeats, its 95% interval, as in "48,210/s ±1.2%".
pub(crate) fn show_sample(metric: Metric, sample: &Sample) -> String {
    let mean = metric.unit().show(sample.mean);
    match sample.precision() {
        Some(precision) => format!("{mean} ±{precision:.1}"),
        None => mean,
    }
}
