//! A line chart as inline SVG, of bounded size however long its series are.
//!
//! Places are percentages, so a chart takes the width of the window and its text keeps its size.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::axis::Axis;
use super::marks::{Annotations, MarkKind};
use crate::results::metric::Unit;
use crate::stats::sample::Sample;

/// This many colours are in style.css. Later series repeat them with dashes.
const COLOURS: usize = 8;
/// Thinning keeps the extremes of each of this many slices of the width.
const SLICES: f64 = 300.0;
/// A line of more points has neither dots nor whiskers.
const MOST_DOTS: usize = 24;
/// More lines than this would look the same as others.
const MOST_SERIES: usize = 3 * COLOURS;

/// This many marks of one kind fit side by side.
const MARKS_ACROSS: f64 = 50.0;

pub(crate) struct Series {
    pub name: String,
    /// Equal styles look alike in every chart.
    pub style: usize,
    /// The points are x and y, ascending in x. A y of `None` breaks the line.
    pub points: Vec<(f64, Option<f64>)>,
    pub whiskers: Vec<Whisker>,
}

/// The lowest and the highest of the values behind a point.
pub(crate) struct Whisker {
    pub at: f64,
    pub ends: [f64; 2],
}

impl Series {
    pub(crate) fn new(name: &str, style: usize, points: Vec<(f64, Option<f64>)>) -> Self {
        Self { name: name.into(), style, points, whiskers: Vec::new() }
    }

    /// Takes the values of the repeats at each x. The line follows their means, and whiskers show their range.
    pub(crate) fn of_repeats(
        name: &str,
        style: usize,
        repeats: impl Iterator<Item = (f64, Option<Vec<f64>>)>,
    ) -> Self {
        let mut series = Self::new(name, style, Vec::new());
        for (at, values) in repeats {
            let values = values.unwrap_or_default();
            series.points.push((at, Sample::of(&values).map(|sample| sample.mean)));
            if values.len() > 1 {
                let ends = [f64::min, f64::max].map(|pick| values.iter().copied().fold(values[0], pick));
                series.whiskers.push(Whisker { at, ends });
            }
        }
        series
    }

    fn values(&self) -> impl Iterator<Item = f64> + Clone {
        let ends = self.whiskers.iter().flat_map(|whisker| whisker.ends);
        self.points.iter().filter_map(|point| point.1).chain(ends)
    }
}

pub(crate) struct Chart<'a> {
    pub title: &'a str,
    pub x: &'a Axis,
    pub unit: Unit,
    pub series: Vec<Series>,
    pub annotations: &'a Annotations,
}

impl Chart<'_> {
    /// Draws nothing if no series has a value.
    pub(crate) fn draw(mut self) -> Markup {
        self.series.retain(|series| series.points.iter().any(|point| point.1.is_some()));
        let left_out = self.series.drain(MOST_SERIES.min(self.series.len())..).count();
        let y = Axis::of_values(self.series.iter().flat_map(Series::values), self.unit);
        let class = |series: &Series| format!("c{} d{}", series.style % COLOURS, series.style / COLOURS % 3);
        html! { @if !self.series.is_empty() { figure {
            figcaption { (self.title) }
            div.plot.marked[!self.annotations.marks.is_empty()] { svg role="img" aria-label=(self.title) {
                @for (value, label) in &y.ticks {
                    @let at = from_top(&y, *value);
                    line x2="100%" y1=(at) y2=(at) {} text.y x="-7" y=(at) { (label) }
                }
                @for (value, label) in &self.x.ticks {
                    @let at = percent(self.x.share(*value));
                    line x1=(at) x2=(at) y2="100%" {} text x=(at) y="100%" dy="17" { (label) }
                }
                (self.outage_bands())
                @for series in &self.series { g class=(class(series)) { (self.line(series, &y)) } }
                (self.marks())
            } }
            @if left_out > 0 { p.aside { "The first " (MOST_SERIES) " of " (MOST_SERIES + left_out) " lines." } }
            ul.legend {
                @for it in &self.series { @if !it.name.is_empty() { li class=(class(it)) { (it.name) } } }
                @if !self.annotations.outages.is_empty() { li.outage { "outage" } }
                @for kind in MarkKind::ALL { @if self.annotations.marks.iter().any(|mark| mark.kind == kind) {
                    @let [class, symbol, name] = kind.look();
                    li.mark { span class=(class) { (symbol) } " " (name) }
                } }
            }
        } } }
    }

    /// Each band is at least a slice wide, so that a short outage shows in a long run.
    fn outage_bands(&self) -> Markup {
        let slice = |x: &f64| (self.x.share(*x) * SLICES).min(SLICES - 1.0) as u32;
        let shaded = BTreeSet::from_iter(
            self.annotations.outages.iter().flat_map(|it| slice(it.start())..=slice(it.end())),
        );
        html! { @for band in Vec::from_iter(shaded).chunk_by(|one, next| one + 1 == *next) {
            @let [x, width] = [band[0].into(), band.len() as f64].map(|slices| percent(slices / SLICES));
            rect.outage x=(x) width=(width) height="100%" {}
        } }
    }

    /// Each kind has a row of its own above the plot. Marks that would cover each other become one.
    fn marks(&self) -> Markup {
        let mut places = BTreeMap::new();
        for mark in &self.annotations.marks {
            let place = (mark.kind, (self.x.share(mark.at) * MARKS_ACROSS) as u32);
            places.entry(place).and_modify(|(_, more)| *more += 1).or_insert((mark, 0));
        }
        let kinds =
            Vec::from_iter(MarkKind::ALL.into_iter().filter(|kind| places.keys().any(|it| it.0 == *kind)));
        html! { @for (mark, more) in places.values() {
            @let ([class, symbol, _], x) = (mark.kind.look(), percent(self.x.share(mark.at)));
            @let row = kinds.iter().position(|kind| *kind == mark.kind).unwrap_or(0) as i32;
            g class={ "mark " (class) } {
                title { (format!("{:.300}", mark.text)) @if *more > 0 { " (and " (more) " more)" } }
                line x1=(x) x2=(x) y2="100%" {} text x=(x) y=(-2 - 10 * row) { (symbol) }
            }
        } }
    }

    fn line(&self, series: &Series, y: &Axis) -> Markup {
        let points = thin(&series.points, self.x);
        let mut path = String::new();
        for stretch in points.split(|point| point.1.is_none()) {
            for (index, (at, value)) in stretch.iter().filter_map(|it| Some((it.0, it.1?))).enumerate() {
                let place = format!("{:.2} {:.1}", 100.0 * self.x.share(at), 100.0 - 100.0 * y.share(value));
                // The step of no length makes a lone value visible.
                path += &if index == 0 { format!("M{place}h0") } else { format!("L{place}") };
            }
        }
        html! {
            svg viewBox="0 0 100 100" preserveAspectRatio="none" { path d=(path) {} }
            @if series.points.len() <= MOST_DOTS {
                @for (at, value) in points.iter().filter_map(|it| Some((it.0, it.1?))) {
                    circle cx=(percent(self.x.share(at))) cy=(from_top(y, value)) r="3" {
                        title { (self.unit.show(value)) }
                    }
                }
                @for Whisker { at, ends: [low, high] } in &series.whiskers {
                    @let x = percent(self.x.share(*at));
                    line.whisker x1=(x) x2=(x) y1=(from_top(y, *low)) y2=(from_top(y, *high)) {}
                }
            }
        }
    }
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

fn from_top(y: &Axis, value: f64) -> String {
    percent(1.0 - y.share(value))
}

/// Keeps the lowest and highest value of each slice, and one gap if the slice has nothing else.
pub(crate) fn thin(points: &[(f64, Option<f64>)], x: &Axis) -> Vec<(f64, Option<f64>)> {
    let slice = |at: f64| (x.share(at) * SLICES) as u32;
    let mut kept = Vec::new();
    for points in points.chunk_by(|one, next| slice(one.0) == slice(next.0)) {
        let values = || points.iter().enumerate().filter_map(|(index, point)| Some((index, point.1?)));
        let order = |one: &(usize, f64), other: &(usize, f64)| one.1.total_cmp(&other.1);
        let extremes =
            [values().min_by(order), values().max_by(order)].map(|found| found.map_or(0, |it| it.0));
        kept.extend(BTreeSet::from(extremes).into_iter().map(|index| points[index]));
    }
    kept
}

/// Sets charts side by side, where there is room.
pub(crate) fn grid(charts: &[Markup]) -> Markup {
    let charts = html! { @for chart in charts { (chart) } };
    html! { @if !charts.0.is_empty() { div.charts { (charts) } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_a_day_keeps_a_one_second_peak_and_dip() {
        let mut day: Vec<_> = (0..86_400).map(|second| (f64::from(second), Some(10.0))).collect();
        (day[40_001].1, day[40_003].1) = (Some(900.0), Some(0.0));
        let kept = thin(&day, &Axis::of_seconds(86_400.0));
        assert!(kept.len() <= 602 && kept.contains(&day[40_001]) && kept.contains(&day[40_003]));
    }
}
