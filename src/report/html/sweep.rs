//! Sweep curves: one line for each file and each setting of the other swept options.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use maud::{Markup, html};
use serde_json::Value;

use super::ShownFile;
use super::axis::Axis;
use super::chart::{Chart, Series, grid};
use crate::results::fields;
use crate::results::metric::Metric;
use crate::results::point::Point;

/// The axes are chosen for this many different sets of swept options.
const MOST_SWEEPS: usize = 64;

/// The points of a curve ascend in the option that runs along the axis.
struct Curve<'a> {
    name: String,
    points: Vec<(f64, &'a Point<'a>)>,
}

pub(crate) fn draw(files: &[ShownFile], test: &str) -> Markup {
    let points: Vec<(&ShownFile, &Point)> = (files.iter())
        .flat_map(|file| file.measured().map(move |point| (file, point)))
        .filter(|(_, point)| point.test() == test)
        .collect();
    let axes = axes(&points);
    html! { @if !axes.is_empty() { h3 { (test) } @for key in axes { (charts(&points, key)) } } }
}

/// Chooses for each sweep the option with the most values or, among equals, the one given first.
fn axes<'a>(points: &[(&ShownFile, &'a Point)]) -> Vec<&'a str> {
    let (mut sweeps, mut axes) = (HashSet::new(), Vec::new());
    for (_, point) in points {
        let keys: Vec<&str> = point.coordinates.keys().map(String::as_str).collect();
        if !sweeps.contains(&keys) && sweeps.len() < MOST_SWEEPS {
            let counted = keys.iter().rev().map(|key| (*key, ticks(points, key).len()));
            let best = counted.max_by_key(|(_, values)| *values);
            axes.extend(best.filter(|(key, values)| *values > 1 && !axes.contains(key)).map(|(key, _)| key));
            sweeps.insert(keys);
        }
    }
    axes
}

fn ticks(points: &[(&ShownFile, &Point)], key: &str) -> Vec<(f64, String)> {
    let values = points.iter().filter_map(|(_, point)| point.coordinates.get(key));
    let mut ticks: Vec<_> =
        values.filter_map(|value| Some((value.as_f64()?, fields::show_option(key, value)))).collect();
    ticks.sort_by(|one, other| one.0.total_cmp(&other.0));
    ticks.dedup();
    ticks
}

/// A plain run is a curve of one point, if its option is within `span`.
fn curves<'a>(
    points: &[(&ShownFile, &'a Point<'a>)],
    key: &str,
    span: RangeInclusive<f64>,
) -> Vec<Curve<'a>> {
    let (mut curves, mut places) = (Vec::<Curve>::new(), HashMap::new());
    for (file, point) in points {
        let value =
            if point.coordinates.is_empty() { point.setting(key) } else { point.coordinates.get(key) };
        let Some(at) = value.and_then(Value::as_f64).filter(|at| span.contains(at)) else { continue };
        let others = point.coordinates.iter().filter(|(other, _)| *other != key);
        let name = file.qualify(&fields::describe(others));
        let place = *places.entry(name.clone()).or_insert(curves.len());
        match curves.get_mut(place) {
            Some(curve) => curve.points.push((at, point)),
            None => curves.push(Curve { name, points: vec![(at, point)] }),
        }
    }
    curves.iter_mut().for_each(|curve| curve.points.sort_by(|one, other| one.0.total_cmp(&other.0)));
    curves
}

fn charts(points: &[(&ShownFile, &Point)], key: &str) -> Markup {
    let ticks = ticks(points, key);
    let (least, most) = (ticks[0].0, ticks[ticks.len() - 1].0);
    let curves = curves(points, key, least..=most);
    let x = Axis::of_settings(ticks);
    let chart = |metric: Metric| {
        let series = curves.iter().zip(0..).map(|(curve, style)| curve.series(metric, style)).collect();
        let title = format!("{} by {key}", super::title(metric));
        Chart { title: &title, x: &x, unit: metric.unit(), series, annotations: &Default::default() }.draw()
    };
    let runs = curves.iter().flat_map(|curve| &curve.points).flat_map(|(_, point)| &point.runs);
    let typical = super::typical(runs, |run, metric| run.figures.get(metric));
    grid(&[Metric::Rate, Metric::Throughput, typical, Metric::P99, Metric::CorrectedP99].map(chart))
}

impl Curve<'_> {
    fn series(&self, metric: Metric, style: usize) -> Series {
        Series::of_repeats(
            &self.name,
            style,
            self.points.iter().map(|(at, point)| (*at, point.values(metric))),
        )
    }
}
