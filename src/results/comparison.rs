//! Pairs the points of two files and judges each change against the noise of their repeats.
//!
//! Only points of the same test are ever paired, and a point is in at most one pair.

use std::collections::HashMap;

use serde_json::Value;

use super::metric::Metric;
use super::point::{self, Point};
use super::run::Source;
use super::{fields, mesh};
use crate::stats::sample::Sample;

pub struct Comparison<'a> {
    /// In the order of the baseline.
    pub pairs: Vec<Pair<'a>>,
    /// The points without a partner: the baseline's, then the candidate's.
    pub unpaired: [Vec<&'a Point<'a>>; 2],
}

impl<'a> Comparison<'a> {
    pub fn new(before: &'a [Point<'a>], after: &'a [Point<'a>]) -> Self {
        let mut this =
            Self { pairs: Vec::new(), unpaired: [before.iter().collect(), after.iter().collect()] };
        // From the surest evidence to the weakest.
        this.pair_by(|point| Some(format!("{}\n{:?}", point.identity(), point.transport())));
        this.pair_by(|point| Some(point.identity()));
        this.pair_by(|point| {
            let place = fields::identity(&point.coordinates);
            (!place.is_empty()).then(|| format!("{}\n{place}", point.test()))
        });
        this.pair_by_settings();
        let alone = |point: &Point| {
            [before, after]
                .iter()
                .all(|side| side.iter().filter(|it| it.test() == point.test()).nth(1).is_none())
        };
        this.pair_by(|point| alone(point).then(|| point.test().into()));
        this.pairs.sort_by_key(|pair| pair.before.runs[0].line);
        this
    }

    /// Pairs the points that share a key with exactly one point of the other side.
    fn pair_by(&mut self, key: impl Fn(&Point) -> Option<String>) {
        let mut holders: HashMap<String, [Vec<usize>; 2]> = HashMap::new();
        for (side, points) in self.unpaired.iter().enumerate() {
            for (index, key) in points.iter().enumerate().filter_map(|(index, it)| Some((index, key(it)?))) {
                holders.entry(key).or_default()[side].push(index);
            }
        }
        let single = holders.into_values().filter(|sides| sides.iter().all(|side| side.len() == 1));
        self.take(single.map(|sides| sides.map(|side| side[0])).collect());
    }

    /// Finds a plain run, or a saved table, its place in the other side's sweep.
    fn pair_by_settings(&mut self) {
        let lies_on = |point: &Point, other: &Point| {
            let same = |(key, value)| other.setting(key).map(fields::show) == Some(fields::show(value));
            point.coordinates.iter().map(|(key, value)| (key.as_str(), value)).all(same)
        };
        let [before, after] = &self.unpaired;
        let mut found = Vec::new();
        for (left, one) in before.iter().enumerate().filter(|(_, it)| !mesh::is_link(it.start())) {
            for (right, other) in after.iter().enumerate() {
                if one.test() == other.test() && lies_on(one, other) && lies_on(other, one) {
                    found.push([left, right]);
                }
            }
        }
        let unrivalled =
            |pair: &&[usize; 2]| found.iter().all(|it| it == *pair || (it[0] != pair[0] && it[1] != pair[1]));
        self.take(found.iter().filter(unrivalled).copied().collect());
    }

    fn take(&mut self, mut indices: Vec<[usize; 2]>) {
        indices.sort_unstable();
        let mut left =
            std::mem::take(&mut self.unpaired).map(|side| side.into_iter().map(Some).collect::<Vec<_>>());
        for [before, after] in indices {
            if let (Some(before), Some(after)) = (left[0][before].take(), left[1][after].take()) {
                self.pairs.push(Pair { before, after });
            }
        }
        self.unpaired = left.map(|side| side.into_iter().flatten().collect());
    }

    /// Why the pairs may not be like for like, each reason once.
    pub fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        for doubt in self.pairs.iter().flat_map(Pair::doubts) {
            if !doubts.contains(&doubt) {
                doubts.push(doubt);
            }
        }
        doubts
    }
}

pub struct Pair<'a> {
    pub before: &'a Point<'a>,
    pub after: &'a Point<'a>,
}

impl Pair<'_> {
    pub fn name(&self) -> String {
        let named = if self.before.coordinates.is_empty() { self.after } else { self.before };
        format!("{} {}", named.test(), named.name()).trim_end().into()
    }

    /// Empty if a side has no run that counts. The mean stands in where a side has no median.
    pub fn changes(&self) -> Vec<Change> {
        let change = |metric| {
            Some(Change { metric, before: self.before.sample(metric)?, after: self.after.sample(metric)? })
        };
        let typical = change(Metric::P50).or_else(|| change(Metric::Mean));
        [change(Metric::Rate), typical, change(Metric::P99), change(Metric::CorrectedP99)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn doubts(&self) -> Vec<String> {
        let sides = [self.before, self.after];
        let [before, after] = sides.map(Point::start);
        let partly_known =
            sides.iter().any(|it| it.runs[0].source == Source::Classic || it.start().options.is_empty());
        let mut doubts = Vec::new();
        if partly_known {
            doubts.push(
                "not all options were recorded: make sure that both sides ran the same workload".into(),
            );
        }
        let added = fields::significant(&after.options).filter(|(key, _)| !before.options.contains_key(*key));
        let differences: Vec<String> = fields::significant(&before.options)
            .chain(added)
            .filter_map(|(key, _)| {
                let values = [before, after].map(|start| start.options.get(key));
                let [old, new] = values.map(|value| fields::show_option(key, value.unwrap_or(&Value::Null)));
                (old != new && !(partly_known && values.contains(&None)))
                    .then(|| format!("{key} {old} against {new}"))
            })
            .collect();
        if !differences.is_empty() {
            doubts.push(format!("the options differ: {}", differences.join(", ")));
        }
        if let [Some(old), Some(new)] = sides.map(Point::transport)
            && old != new
        {
            doubts.push(format!("the transports differ: {old} against {new}"));
        }
        if before.role != after.role {
            doubts.push(format!("the ends differ: {} against {}", point::end(before), point::end(after)));
        }
        doubts
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Better,
    Worse,
    WithinNoise,
    TooFewRuns,
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Better => "better, beyond the noise",
            Self::Worse => "worse, beyond the noise",
            Self::WithinNoise => "within the noise",
            Self::TooFewRuns => "too few runs to tell",
        }
    }
}

pub struct Change {
    pub metric: Metric,
    pub before: Sample,
    pub after: Sample,
}

impl Change {
    /// Infinite for a rise from zero.
    fn percent(&self) -> f64 {
        let step = self.after.mean - self.before.mean;
        if step == 0.0 { 0.0 } else { 100.0 * step / self.before.mean }
    }

    fn percent_worse(&self) -> f64 {
        if self.metric.more_is_better() { -self.percent() } else { self.percent() }
    }

    pub fn verdict(&self) -> Verdict {
        match self.before.differs_from(&self.after) {
            None => Verdict::TooFewRuns,
            Some(false) => Verdict::WithinNoise,
            Some(true) if self.percent_worse() > 0.0 => Verdict::Worse,
            Some(true) => Verdict::Better,
        }
    }

    /// A loss above the limit counts unless the repeats show it to be noise.
    pub fn is_regression(&self, limit_percent: f64) -> bool {
        self.percent_worse() > limit_percent && self.verdict() != Verdict::WithinNoise
    }

    pub fn show_percent(&self) -> String {
        let percent = self.percent();
        if percent.is_finite() { format!("{percent:+.1}%") } else { "from 0".into() }
    }

    /// The baseline, the candidate and the change.
    pub fn figures(&self) -> [String; 3] {
        [show_sample(self.metric, &self.before), show_sample(self.metric, &self.after), self.show_percent()]
    }
}

/// The mean and, with repeats, its 95% interval: "48,210/s ±1.2%".
pub fn show_sample(metric: Metric, sample: &Sample) -> String {
    let mean = metric.unit().show(sample.mean);
    match sample.half_width_95().filter(|_| sample.mean > 0.0) {
        Some(width) => format!("{mean} ±{:.1}%", 100.0 * width / sample.mean),
        None => mean,
    }
}
