//! The figures of every point as tables, and the few that stand for a whole file.

use maud::{Markup, html};

use super::ShownFile;
use super::markup::table;
use crate::record::test::TestCounts;
use crate::results::change::show_sample;
use crate::results::flow_costs;
use crate::results::mesh::Mesh;
use crate::results::metric::Metric::{self, *};
use crate::results::point::Point;
use crate::results::run::{RecordedRun, RunEnding};
use crate::stats::sample::Sample;

const METRICS: [Metric; 9] = [Rate, Throughput, Min, Mean, P50, P99, P999, Max, CorrectedP99];
/// A file with more points than this is summed up by its best ones.
const MOST_KEY_POINTS: usize = 3;

pub(crate) fn of_test(files: &[ShownFile], test: &str) -> Markup {
    let mut rows = Vec::new();
    for shown in files {
        for point in shown.measured().filter(|point| point.test() == test) {
            let (counted, failed, all) = (point.counted(), failed_runs(point), point.runs.len());
            let mut add = |runs: String, from: &[&RecordedRun]| {
                let figures = METRICS.map(|metric| figure(from, metric));
                rows.push([shown.qualify(&point.name()), runs].into_iter().chain(figures).collect());
            };
            match counted.len() {
                0 if failed.is_empty() => add(point.runs[0].outcome.words().into(), &[]),
                0 => {}
                count if count == all => add(all.to_string(), &counted),
                count => add(format!("{count} of {all}"), &counted),
            }
            if !failed.is_empty() {
                add(if all == 1 { "failed".into() } else { format!("{} failed", failed.len()) }, &failed);
            }
        }
    }
    let headings: Vec<&str> = ["", "runs"].into_iter().chain(METRICS.map(Metric::name)).collect();
    html! { h3 { (test) } (table(&headings, 1, &rows)) }
}

/// Those that measured something before they failed.
fn failed_runs<'a>(point: &Point<'a>) -> Vec<&'a RecordedRun> {
    let has_figures = |run: &&RecordedRun| run.outcome == RunEnding::Failed && run.figures.seconds > 0.0;
    point.runs.iter().copied().filter(has_figures).collect()
}

fn figure(runs: &[&RecordedRun], metric: Metric) -> String {
    let values: Option<Vec<f64>> = runs.iter().map(|run| run.figures.get(metric)).collect();
    match values.and_then(|values| Sample::of(&values)) {
        Some(sample) if matches!(metric, Rate | P50 | P99) => show_sample(metric, &sample),
        Some(sample) => metric.unit().show(sample.mean),
        None => String::new(),
    }
}

/// Returns names and values: what was measured, and then the counts of what went wrong.
pub(crate) fn key_figures(shown: &ShownFile) -> Vec<(String, String)> {
    let mut figures = shown.mesh.as_ref().map(of_mesh).unwrap_or_default();
    let points = Vec::from_iter(shown.measured().filter(|point| point.start().search.is_none()));
    if points.len() > MOST_KEY_POINTS {
        figures.push(("points".into(), points.len().to_string()));
        figures.extend([Rate, Throughput, P50].into_iter().filter_map(|metric| best(&points, metric)));
    }
    for point in points.iter().filter(|_| points.len() <= MOST_KEY_POINTS) {
        let runs =
            Some(point.counted()).filter(|runs| !runs.is_empty()).unwrap_or_else(|| failed_runs(point));
        let typical = super::typical(runs.iter(), |run, metric| run.figures.get(metric));
        let metrics: &[Metric] = if points.len() == 1 {
            &[Rate, Throughput, typical, P99, CorrectedP99, Max]
        } else {
            &[Rate, P99]
        };
        let name = |metric: &Metric| format!("{} {}", point.name(), metric.full_name()).trim_start().into();
        figures.extend(metrics.iter().map(|metric| (name(metric), figure(&runs, *metric))));
    }
    let runs = &shown.file.runs;
    if runs.iter().any(RecordedRun::is_suite) {
        figures.push(("tests".into(), TestCounts::of(runs.iter().flat_map(|run| &run.tests)).to_string()));
    }
    let total = |count: fn(&RecordedRun) -> u64| runs.iter().map(count).fold(0, u64::saturating_add);
    let counts = [
        ("faults", total(|run| run.figures.faults)),
        ("resets", total(|run| run.figures.resets)),
        ("outages", total(|run| run.figures.outages)),
    ];
    figures.extend(
        counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| (name.into(), count.to_string())),
    );
    figures
}

fn best(points: &[&Point], metric: Metric) -> Option<(String, String)> {
    let (word, sign) = if metric.more_is_better() { ("highest", 1.0) } else { ("lowest", -1.0) };
    let means = points.iter().filter_map(|point| Some((point, point.sample(metric)?.mean)));
    let (point, mean) = means.max_by(|one, other| (sign * one.1).total_cmp(&(sign * other.1)))?;
    Some((format!("{word} {}, {}", metric.full_name(), point.name()), metric.unit().show(mean)))
}

fn of_mesh(mesh: &Mesh) -> Vec<(String, String)> {
    let (rates, p99s) = (mesh.sorted(Rate), mesh.sorted(P99));
    let show =
        |metric: Metric, value: Option<&f64>| value.map(|it| metric.unit().show(*it)).unwrap_or_default();
    let figures = [
        ("hosts", mesh.hosts.len().to_string()),
        ("links", mesh.links.len().to_string()),
        ("median rate", show(Rate, rates.get(rates.len() / 2))),
        ("lowest rate", show(Rate, rates.first())),
        ("median p99 rtt", show(P99, p99s.get(p99s.len() / 2))),
        ("highest p99 rtt", show(P99, p99s.last())),
    ];
    figures.map(|(name, value)| (name.into(), value)).into()
}

pub(crate) fn flow_costs(shown: &ShownFile) -> Markup {
    let rows = shown.file.flow_costs().rows().into_iter().map(Vec::from);
    table(&flow_costs::HEADINGS, 2, &Vec::from_iter(rows))
}
