//! Groups runs into points: the repeats of one measurement.
//!
//! A failed run never counts toward a point's figures, and one that ended early counts only where
//! no complete run exists.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::exchange::ExchangeShape;
use super::fields;
use super::flows::FLOW;
use super::metric::Metric;
use super::run::{FileFormat, RecordedRun, RunEnding};
use crate::record::flow::ALONE;
use crate::record::{Fields, Role, Start};
use crate::stats::sample::Sample;

#[derive(Debug)]
pub struct Point<'a> {
    /// What sets it apart from the file's other points of the same test. The hosts of a thinned link are
    /// null here, and [`Self::place`] has them.
    pub coordinates: Cow<'a, Fields>,
    /// There is at least one run.
    pub runs: Vec<&'a RecordedRun>,
}

impl<'a> Point<'a> {
    pub fn start(&self) -> &'a Start {
        &self.runs[0].start
    }

    pub fn options(&self) -> &'a Fields {
        &self.start().options
    }

    pub fn test(&self) -> &'a str {
        &self.start().test
    }

    pub fn transport(&self) -> Option<&'a str> {
        self.runs.iter().find_map(|run| run.start.transport.as_deref())
    }

    /// Returns the coordinates, with the hosts of any link.
    pub fn place(&self) -> Cow<'_, Fields> {
        self.runs[0].with_ends(&self.coordinates)
    }

    /// The name of a file's only point is empty.
    pub fn name(&self) -> String {
        fields::describe(&*self.place())
    }

    /// Names the points over which a mean makes sense: those of one test and, if it has flows, of one flow.
    pub fn matrix(&self) -> String {
        let flow = self.coordinates.iter().filter(|(key, _)| [FLOW, ALONE].contains(&key.as_str()));
        format!("{} {}", self.test(), fields::describe(flow)).trim_end().into()
    }

    /// Returns the value of a coordinate or an option, if it was recorded.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.coordinates.get(key).or_else(|| self.options().get(key))
    }

    /// Returns the runs that the figures come from.
    pub fn counted(&self) -> Vec<&'a RecordedRun> {
        let any_complete = self.runs.iter().any(|run| run.outcome.is_complete());
        let counts = |run: &&RecordedRun| match run.outcome {
            RunEnding::Passed | RunEnding::Missed => true,
            RunEnding::Interrupted | RunEnding::CutOff | RunEnding::Running => {
                !any_complete && run.figures.seconds > 0.0
            }
            RunEnding::Failed => false,
        };
        self.runs.iter().copied().filter(counts).collect()
    }

    /// Returns the metric of each counted run, or `None` unless all of them have it.
    pub fn values(&self, metric: Metric) -> Option<Vec<f64>> {
        self.counted().iter().map(|run| run.figures.get(metric)).collect()
    }

    /// Does the same for the figures of both ends together, but gives `None` if no run counts.
    pub fn values_of_both_ends(&self, metric: Metric) -> Option<Vec<f64>> {
        let values: Option<Vec<_>> =
            self.counted().iter().map(|run| run.figures.of_both_ends(metric)).collect();
        values.filter(|values| !values.is_empty())
    }

    pub fn sample(&self, metric: Metric) -> Option<Sample> {
        Sample::of(&self.values(metric)?)
    }

    /// Describes everything that repeats have in common, but for the transport.
    pub fn identity(&self) -> String {
        identity(self.runs[0])
    }

    pub fn is_from_table(&self) -> bool {
        self.runs[0].format == FileFormat::Classic
    }

    pub fn shape(&self) -> Option<ExchangeShape> {
        self.runs.iter().find_map(|run| run.figures.shape)
    }

    fn conditions(&self) -> Fields {
        let mut conditions = self.options().clone();
        conditions.insert("transport".into(), self.transport().into());
        conditions.insert("end".into(), end(self.start()).into());
        conditions
    }
}

pub(crate) fn end(start: &Start) -> &'static str {
    match start.role {
        Role::Active => "active",
        Role::Passive => "passive",
    }
}

fn identity(run @ RecordedRun { start, options_digest, .. }: &RecordedRun) -> String {
    format!("{}\n{}\n{}\n{options_digest}", start.test, end(start), fields::identity(&run.point()))
}

/// Returns points in the order of their first runs. Refused runs and the verdict of a mesh measure nothing.
pub(crate) fn group<'a>(runs: impl IntoIterator<Item = &'a RecordedRun>) -> Vec<Point<'a>> {
    let mut points: Vec<Point> = Vec::new();
    let mut by_identity: HashMap<String, Vec<usize>> = HashMap::new();
    for run in
        runs.into_iter().filter(|run| !run.was_refused() && !run.is_suite() && !super::mesh::is_verdict(run))
    {
        let alike = by_identity.entry(identity(run)).or_default();
        // A run that failed early may not have learnt its transport.
        // A table's options are incomplete, so its figures must imply the same workload too.
        let shape = run.figures.shape.filter(|_| run.format == FileFormat::Classic);
        let is_repeat = |point: &Point| {
            run.start
                .transport
                .as_deref()
                .is_none_or(|own| point.transport().is_none_or(|other| own == other))
                && shape.is_none_or(|own| point.shape().is_none_or(|other| own.matches(&other)))
        };
        match alike.iter().find(|index| is_repeat(&points[**index])) {
            Some(&index) => points[index].runs.push(run),
            None => {
                alike.push(points.len());
                points.push(Point { coordinates: Cow::Borrowed(&run.start.point), runs: vec![run] });
            }
        }
    }
    disambiguate(&mut points, |point| point.conditions());
    disambiguate(&mut points, |point| point.shape().map(|shape| shape.fields()).unwrap_or_default());
    points
}

/// Where points would share a name, adds the conditions in which they differ to their coordinates.
fn disambiguate(points: &mut [Point], conditions: fn(&Point) -> Fields) {
    let mut by_name: HashMap<(&str, String), Vec<&mut Point>> = HashMap::new();
    for point in points {
        by_name.entry((point.test(), fields::identity(&point.place()))).or_default().push(point);
    }
    for group in by_name.into_values().filter(|group| group.len() > 1) {
        let all: Vec<Fields> = group.iter().map(|point| conditions(point)).collect();
        let shown = |fields: &Fields, key: &str| fields::show(fields.get(key).unwrap_or(&Value::Null));
        let keys: HashSet<&String> = all.iter().flat_map(fields::significant).map(|(key, _)| key).collect();
        let differs = |key: &&String| all.windows(2).any(|pair| shown(&pair[0], key) != shown(&pair[1], key));
        let differing: HashSet<&String> = keys.into_iter().filter(differs).collect();
        for (point, own) in group.into_iter().zip(&all) {
            let own = own.iter().filter(|(key, _)| differing.contains(key));
            point.coordinates.to_mut().extend(own.map(|(key, value)| (key.clone(), value.clone())));
        }
    }
}
