//! Sweep curves: one line for each file and each setting of the other swept options.

use super::Subject;
use super::axis::Axis;
use super::chart::{Chart, Series, grid};
use super::markup::element;
use crate::results::fields;
use crate::results::metric::Metric;
use crate::results::point::Point;

pub fn draw(subjects: &[Subject], test: &str) -> String {
    let points = || subjects.iter().flat_map(Subject::measured).filter(|point| point.test() == test);
    let mut keys: Vec<&String> = Vec::new();
    for key in points().flat_map(|point| point.coordinates.keys()) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    let ticks_of = |key: &str| {
        let values = points().filter_map(|point| point.coordinates.get(key));
        let mut ticks: Vec<_> =
            values.filter_map(|it| Some((it.as_f64()?, fields::show_option(key, it)))).collect();
        ticks.sort_by(|one, other| one.0.total_cmp(&other.0));
        ticks.dedup();
        ticks
    };
    // The option with the most values runs along the axis; of equals, the one given first.
    let best = keys.iter().rev().map(|key| (*key, ticks_of(key))).max_by_key(|(_, ticks)| ticks.len());
    let Some((key, ticks)) = best.filter(|(_, ticks)| ticks.len() > 1) else { return String::new() };
    let logarithmic = ticks[0].0 > 0.0 && ticks[ticks.len() - 1].0 >= 8.0 * ticks[0].0;
    let x = Axis::through(ticks, logarithmic, 7);

    let mut lines: Vec<(String, Vec<(f64, &Point)>)> = Vec::new();
    for subject in subjects {
        for point in subject.measured().filter(|point| point.test() == test) {
            let Some(at) = point.setting(key).and_then(|value| value.as_f64()) else { continue };
            let name = subject
                .qualify(&fields::describe(point.coordinates.iter().filter(|(other, _)| *other != key)));
            match lines.iter_mut().find(|line| line.0 == name) {
                Some(line) => line.1.push((at, point)),
                None => lines.push((name, vec![(at, point)])),
            }
        }
    }
    lines.iter_mut().for_each(|line| line.1.sort_by(|one, other| one.0.total_cmp(&other.0)));
    let chart = |metric: Metric| {
        let series = lines.iter().zip(0..).map(|((name, points), style)| {
            let points =
                points.iter().map(|(at, point)| (*at, point.sample(metric).map(|sample| sample.mean)));
            Series { name: name.clone(), style, points: points.collect() }
        });
        let title = format!("{} by {key}", super::title(metric));
        Chart { title: &title, x: &x, unit: metric.unit(), series: series.collect(), outages: &[] }.draw()
    };
    let typical = super::typical(points().flat_map(|point| &point.runs).map(|run| &run.summary.traffic));
    element("h3", "", test)
        + &grid([Metric::Rate, Metric::Throughput, typical, Metric::P99, Metric::CorrectedP99].map(chart))
}
