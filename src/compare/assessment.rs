//! Gives every figure of a comparison its verdict, and sums the verdicts up in plain words.
//!
//! The figures are tested together, so that two files of the same distribution have a figure called
//! better or worse less than one time in twenty, however many figures they have.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::results::change::{Change, Values};
use crate::results::metric::Metric;
use crate::stats::sample::{Percent, beyond_chance};
use crate::text::plural;

pub(crate) const DEFAULT_THRESHOLD: Percent = Percent(2.0);
/// Nobody makes more repeats than this, so no more are asked for.
const MOST_REPEATS: u32 = 200;

/// What two files measured at one point.
#[derive(Clone, Debug)]
pub(crate) struct PairedFigures {
    pub name: String,
    /// The points of one matrix share a geometric mean under this name.
    pub matrix: String,
    pub runs: [usize; 2],
    /// There are none if a side has no run that counts.
    pub figures: Vec<(Metric, Values)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChangeVerdict {
    Better,
    Worse,
    /// The means vary too much for the test, but the runs of the two sides do not overlap.
    AllRunsBetter,
    AllRunsWorse,
    /// The whole interval of the change lies within the threshold.
    Unchanged,
    /// It may have gained, but it has not lost more than the threshold.
    NoWorse,
    CannotTell,
}

impl ChangeVerdict {
    fn of(change: &Change, is_beyond_chance: bool, threshold: Percent) -> Self {
        // Repeats that all fall into one bucket of the histogram look more exact than they are.
        let is_resolved = change.percent.abs() > change.metric.resolution().0;
        let is_loss = change.percent_worse() > 0.0;
        if change.is_within(threshold) {
            Self::Unchanged
        } else if is_resolved && is_beyond_chance {
            if is_loss { Self::Worse } else { Self::Better }
        } else if is_resolved && change.are_runs_apart {
            if is_loss { Self::AllRunsWorse } else { Self::AllRunsBetter }
        } else if change.loses_at_most(threshold) {
            Self::NoWorse
        } else {
            Self::CannotTell
        }
    }

    pub(crate) fn is_loss(self) -> bool {
        matches!(self, Self::Worse | Self::AllRunsWorse)
    }

    pub(crate) fn is_gain(self) -> bool {
        matches!(self, Self::Better | Self::AllRunsBetter)
    }

    /// Whether it is left open if the figure changed.
    pub(crate) fn is_inconclusive(self) -> bool {
        matches!(self, Self::NoWorse | Self::CannotTell)
    }

    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::AllRunsBetter => "all runs better",
            Self::AllRunsWorse => "all runs worse",
            Self::Unchanged => "unchanged",
            Self::NoWorse => "no worse",
            Self::CannotTell => "cannot tell",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub change: Change,
    pub verdict: ChangeVerdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Point { runs: [usize; 2] },
    GeometricMean { points: usize },
}

impl Scope {
    /// Returns what follows the name of a section.
    pub(crate) fn words(self) -> String {
        match self {
            Self::Point { runs: [before, after] } if before == after => {
                format!("{} each", plural(before as u64, "run"))
            }
            Self::Point { runs: [before, after] } => {
                format!("{} against {after}", plural(before as u64, "run"))
            }
            Self::GeometricMean { points } => format!("geometric mean of {points} points"),
        }
    }
}

/// The rows of one point, or the geometric means of one matrix.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    /// This comes from a file.
    pub name: String,
    pub scope: Scope,
    pub rows: Vec<Row>,
}

impl Section {
    fn unjudged(name: &str, scope: Scope, changes: impl Iterator<Item = Change>) -> Self {
        let rows = changes.map(|change| Row { change, verdict: ChangeVerdict::CannotTell });
        Self { name: name.into(), scope, rows: rows.collect() }
    }

    pub(crate) fn is_point(&self) -> bool {
        matches!(self.scope, Scope::Point { .. })
    }
}

pub(crate) struct Assessment {
    /// The points come first.
    pub sections: Vec<Section>,
    pub threshold: Percent,
    /// How many figures had the repeats to be tested.
    pub tested: usize,
}

impl Assessment {
    pub(crate) fn new(points: &[PairedFigures], threshold: Percent) -> Self {
        let of_point = |point: &PairedFigures| {
            let changes = point.figures.iter().filter_map(|(metric, values)| Change::of(*metric, values));
            Section::unjudged(&point.name, Scope::Point { runs: point.runs }, changes)
        };
        let mut sections = Vec::from_iter(points.iter().map(of_point).chain(geometric_means(points)));
        let rows = sections.iter_mut().flat_map(|section| &mut section.rows);
        let (p_values, rows): (Vec<_>, Vec<_>) =
            rows.filter_map(|row| Some((row.change.uncertainty?.p_value, row))).unzip();
        for (row, is_beyond_chance) in rows.into_iter().zip(beyond_chance(&p_values)) {
            row.verdict = ChangeVerdict::of(&row.change, is_beyond_chance, threshold);
        }
        Self { sections, threshold, tested: p_values.len() }
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = (&Section, &Row)> {
        self.sections.iter().flat_map(|section| section.rows.iter().map(move |row| (section, row)))
    }

    /// Sums the verdicts up, and says what would settle the open ones. None of it comes from a file.
    pub(crate) fn conclusion(&self) -> String {
        let changes = |is: fn(ChangeVerdict) -> bool| {
            Vec::from_iter(self.rows().filter(|(_, row)| is(row.verdict)).map(|(_, row)| &row.change))
        };
        let total = self.rows().count();
        let share = |count: usize| match count {
            _ if count < total => format!("{count} of {total} figures"),
            1 => "the one figure".into(),
            2 => "both figures".into(),
            _ => format!("all {total} figures"),
        };
        let threshold = self.threshold;
        let mut sentences = Vec::new();
        for (word, moved) in
            [("Worse", changes(ChangeVerdict::is_loss)), ("Better", changes(ChangeVerdict::is_gain))]
        {
            let largest = moved.iter().max_by(|one, other| one.percent.abs().total_cmp(&other.percent.abs()));
            sentences.extend(largest.map(|largest| {
                let most = if moved.len() > 1 { ", most of all" } else { ":" };
                let figure = largest.metric.full_name();
                format!("{word} in {}{most} {figure} ({}).", share(moved.len()), largest.show_percent())
            }));
        }
        let losses = changes(|verdict| verdict == ChangeVerdict::CannotTell).into_iter();
        let losses = losses.filter(|change| change.percent_worse() > threshold.0);
        // The loss that is named is the best supported or, among single runs, the largest.
        let rank =
            |change: &Change| (change.uncertainty.map_or(1.0, |it| it.p_value), -change.percent_worse());
        if let Some(loss) =
            losses.min_by(|one, other| rank(one).partial_cmp(&rank(other)).unwrap_or(Ordering::Equal))
        {
            let place = if self.sections.len() > 1 { " at some point" } else { "" };
            sentences.push(format!(
                "The {} may be worse{place} ({}).",
                loss.metric.full_name(),
                loss.show_percent()
            ));
        }
        if let unchanged @ 1.. = changes(|verdict| verdict == ChangeVerdict::Unchanged).len() {
            sentences.push(format!("Unchanged within {threshold} in {}.", share(unchanged)));
        }
        let open = changes(ChangeVerdict::is_inconclusive);
        if !open.is_empty() {
            let advice = self.advice(&open, threshold);
            sentences
                .push(format!("Cannot tell a change of {threshold} in {}: {advice}.", share(open.len())));
        }
        sentences.join(" ")
    }

    /// Says what to run so that a change of `size` would show in all the `open` figures.
    pub(crate) fn advice(&self, open: &[&Change], size: Percent) -> String {
        let needed = open.iter().map(|change| change.repeats_to_show(size, self.tested)).max().flatten();
        match (open.iter().find(|change| change.uncertainty.is_none()), needed) {
            (Some(single), _) if single.metric == Metric::FoundRate => {
                "one search says nothing about noise, so append two or more to each file".into()
            }
            (Some(_), _) => "one run says nothing about noise, so run both sides with --repeat 5".into(),
            (None, Some(repeats @ ..=MOST_REPEATS)) => {
                format!("the runs are too noisy, so run both sides with --repeat {repeats}, or for longer")
            }
            (None, _) => {
                "the runs are too few or too noisy, so make more and longer ones, pinned with --cpus".into()
            }
        }
    }
}

/// A matrix has a mean for each figure that two or more of its points have. A figure of zero has no ratio.
fn geometric_means(points: &[PairedFigures]) -> Vec<Section> {
    let mut matrices: BTreeMap<&str, BTreeMap<Metric, Vec<&Values>>> = BTreeMap::new();
    for point in points {
        for (metric, values) in &point.figures {
            if values.iter().all(|side| side.iter().sum::<f64>() > 0.0) {
                matrices.entry(&point.matrix).or_default().entry(*metric).or_default().push(values);
            }
        }
    }
    let mut sections = Vec::new();
    for (name, figures) in matrices {
        let figures = Vec::from_iter(figures.into_iter().filter(|(_, points)| points.len() > 1));
        for alike in figures.chunk_by(|one, other| one.1.len() == other.1.len()) {
            let means =
                alike.iter().filter_map(|(metric, points)| Change::of_geometric_mean(*metric, points));
            sections.push(Section::unjudged(name, Scope::GeometricMean { points: alike[0].1.len() }, means));
        }
    }
    sections
}
