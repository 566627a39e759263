//! Rate and latency over time. Runs that overlapped are drawn by the clock, and others from their starts.

use maud::{Markup, html};

use super::NamedRun;
use super::axis::Axis;
use super::chart::{Chart, Series, grid, thin};
use super::marks::Annotations;
use crate::results::intervals::IntervalFigures;
use crate::results::metric::{Metric, Unit};
use crate::results::run::RecordedRun;

/// A run with the style of its lines, and the place on the axis at which its measurement begins.
struct PlacedRun<'a> {
    named: &'a NamedRun<'a>,
    style: usize,
    offset: f64,
}

impl PlacedRun<'_> {
    fn end(&self) -> f64 {
        self.offset + self.named.run.intervals.iter().map(|it| it.at + it.seconds).fold(0.0, f64::max)
    }
}

pub(crate) fn draw(runs: &[NamedRun]) -> Markup {
    let placed = runs.iter().zip(0..).map(|(named, style)| PlacedRun { named, style, offset: 0.0 });
    let (mut timed, mut apart): (Vec<_>, Vec<_>) =
        placed.partition(|it| it.named.run.timeline.began.is_some());
    timed.iter_mut().for_each(|it| it.offset = it.named.run.timeline.began.unwrap_or_default());
    let mut together = Vec::new();
    for mut group in overlapping(timed) {
        let began = group[0].offset;
        // The flows of one run begin at one instant.
        let is_one_run = group.iter().all(|it| it.offset == began);
        group.iter_mut().for_each(|it| it.offset -= began);
        if is_one_run { apart.extend(group) } else { together.push((began, group)) }
    }
    apart.sort_by_key(|it| it.style);
    html! {
        @for (began, group) in &together {
            h3 { "Runs that overlapped, by their hosts' clocks from " (Axis::show_clock(*began)) }
            (charts(group, |seconds| Axis::of_clock(*began, seconds)))
        }
        @if !together.is_empty() && !apart.is_empty() { h3 { "Other runs, each from its start" } }
        (charts(&apart, Axis::of_seconds))
    }
}

/// Groups the runs that share some time, directly or through others. Each group ascends in time.
fn overlapping(mut runs: Vec<PlacedRun>) -> Vec<Vec<PlacedRun>> {
    runs.sort_by(|one, other| one.offset.total_cmp(&other.offset));
    let mut groups: Vec<Vec<PlacedRun>> = Vec::new();
    for run in runs {
        match groups.last_mut().filter(|group| group.iter().any(|other| other.end() > run.offset)) {
            Some(group) => group.push(run),
            None => groups.push(vec![run]),
        }
    }
    groups
}

/// One run gets all its percentiles in one chart; several get a chart for each figure.
fn charts(runs: &[PlacedRun], axis: impl Fn(f64) -> Axis) -> Markup {
    let mut annotations = Annotations::default();
    runs.iter().for_each(|it| annotations.add(&it.named.name, it.named.run, it.offset));
    let x = axis(runs.iter().map(PlacedRun::end).fold(0.0, f64::max));
    let chart =
        |title: &str, unit, series| Chart { title, x: &x, unit, series, annotations: &annotations }.draw();
    let overlaid = |metric: Metric| {
        let all = runs
            .iter()
            .map(|it| Series::new(&it.named.name, it.style, line(it.named.run, it.offset, metric, &x)));
        chart(&super::title(metric), metric.unit(), all.collect())
    };
    let typical = super::typical(runs.iter().flat_map(|it| &it.named.run.intervals), IntervalFigures::get);
    if let [only] = runs {
        let metrics = [typical, Metric::P99, Metric::P999, Metric::Max, Metric::CorrectedP99];
        let all = (metrics.iter().zip(0..))
            .map(|(metric, style)| Series::new(metric.name(), style, line(only.named.run, 0.0, *metric, &x)));
        return grid(&[overlaid(Metric::Rate), chart("Round trip", Unit::Microseconds, all.collect())]);
    }
    grid(&[Metric::Rate, typical, Metric::P99, Metric::Max, Metric::CorrectedP99].map(overlaid))
}

/// It is thinned at once, so that only one line of a long run is ever whole in memory.
fn line(run: &RecordedRun, offset: f64, metric: Metric, x: &Axis) -> Vec<(f64, Option<f64>)> {
    let mut points =
        Vec::from_iter(run.intervals.iter().map(|it| (offset + it.at + it.seconds / 2.0, it.get(metric))));
    points.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    thin(&points, x)
}
