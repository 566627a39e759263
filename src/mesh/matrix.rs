//! The links of a mesh as matrices of text.

use super::schedule::Pattern;
use crate::results::mesh::{Link, Mark, Mesh};
use crate::results::metric::Metric::{self, Rate, Throughput};
use crate::text::printable;

const MOST_WITH_FIGURES: usize = 16;
const MOST_WITH_MARKS: usize = 128;

/// Returns groups of lines.
pub(crate) fn draw(mesh: &Mesh, pattern: Pattern) -> Vec<Vec<String>> {
    let flows = mesh.by_flow();
    let mut parts = if flows.is_empty() { matrices(mesh, pattern) } else { Vec::new() };
    for (flow, mesh) in &flows {
        parts.push(vec![format!("flow {}", printable(flow))]);
        parts.extend(matrices(mesh, pattern));
    }
    parts
}

/// The figures of the links, and then their spread.
fn matrices(mesh: &Mesh, pattern: Pattern) -> Vec<Vec<String>> {
    let mut parts = match (mesh.hosts.len(), mesh.metrics().next()) {
        (_, None) => vec![],
        (_, Some(speed)) if pattern == Pattern::Incast => vec![incast(mesh, speed)],
        (..=MOST_WITH_FIGURES, _) => mesh.metrics().map(|metric| figures(mesh, metric)).collect(),
        (count, _) if count <= MOST_WITH_MARKS => vec![marks(mesh)],
        _ => vec![],
    };
    parts.push(mesh.metrics().filter_map(|metric| spread(mesh, metric)).collect());
    parts
}

/// A cell is eight columns wide, and holds the figure and then its mark.
fn cell(link: Option<&Link>, metric: Metric) -> String {
    let figure = match link.map(|link| link.figure(metric)) {
        None => "-".into(),
        Some(None) => if link.is_some_and(|link| link.failed) { "fail" } else { "?" }.into(),
        Some(Some(speed)) if metric.more_is_better() => short(speed),
        Some(Some(time)) => metric.unit().show(time).replace(' ', ""),
    };
    let mark = match link.and_then(|link| link.mark(metric)) {
        Some(Mark::Failed) => 'X',
        Some(Mark::Outlier) => '!',
        Some(Mark::Degraded) => '*',
        None => ' ',
    };
    format!(" {figure:>6}{mark}")
}

/// Shows a rate in at most six characters.
fn short(rate: f64) -> String {
    match rate {
        1e10.. => format!("{:.1}G", rate / 1e9),
        1e9.. => format!("{:.2}G", rate / 1e9),
        1e8.. => format!("{:.1}M", rate / 1e6),
        1e6.. => format!("{:.2}M", rate / 1e6),
        1e4.. => format!("{:.1}k", rate / 1e3),
        10.0.. => format!("{rate:.0}"),
        _ => format!("{rate:.2}"),
    }
}

/// The numbered names that begin the rows, all equally wide.
fn row_labels(mesh: &Mesh) -> Vec<String> {
    let digits = mesh.hosts.len().to_string().len();
    let width = mesh.hosts.iter().map(String::len).max().unwrap_or(0);
    mesh.hosts.iter().zip(1..).map(|(name, number)| format!("{number:digits$} {name:width$} ")).collect()
}

fn grid(
    mesh: &Mesh,
    title: &str,
    heading: fn(usize) -> String,
    cell: impl Fn(Option<&Link>) -> String,
) -> Vec<String> {
    let names = row_labels(mesh);
    let top = " ".repeat(names[0].len()) + &String::from_iter((1..=names.len()).map(heading));
    let row = |(from, name): (usize, &String)| {
        name.clone() + &String::from_iter((0..names.len()).map(|to| cell(mesh.between(from, to))))
    };
    [title.into(), top].into_iter().chain(names.iter().enumerate().map(row)).collect()
}

fn figures(mesh: &Mesh, metric: Metric) -> Vec<String> {
    let title = match metric {
        Rate => "requests a second",
        Throughput => "bytes a second",
        _ => "p99 round trip",
    };
    grid(mesh, title, |number| format!("{number:7} "), |link| cell(link, metric))
}

fn marks(mesh: &Mesh) -> Vec<String> {
    let title = "links (. passed, ! degraded, X failed); 'rds-stress report' draws the figures of --output";
    let symbol = |link: Option<&Link>| match link {
        None => " ".into(),
        Some(Link { failed: true, .. }) => "X".into(),
        Some(Link { degraded: true, .. }) => "!".into(),
        Some(_) => ".".into(),
    };
    grid(mesh, title, |number| (number % 10).to_string(), symbol)
}

fn incast(mesh: &Mesh, speed: Metric) -> Vec<String> {
    let names = row_labels(mesh);
    let blank = " ".repeat(names[0].len());
    let row = |(from, name): (usize, &String)| {
        format!("{name}{}{}", cell(mesh.between(from, 0), speed), cell(mesh.between(from, 0), Metric::P99))
    };
    let total = short(mesh.sorted(speed).iter().sum());
    let unit = if speed == Throughput { "bytes/s" } else { "req/s" };
    let mut lines = vec![format!("to {}", mesh.hosts[0]), format!("{blank}{unit:>7}     p99")];
    lines.extend(names.iter().enumerate().skip(1).map(row));
    lines.push(format!("{:1$}{total:>7}", "all", blank.len()));
    lines
}

fn spread(mesh: &Mesh, metric: Metric) -> Option<String> {
    let all = mesh.sorted(metric);
    let [low, median, high] =
        [*all.first()?, all[all.len() / 2], *all.last()?].map(|it| metric.unit().show(it));
    Some(format!("{:4} lowest {low}, median {median}, highest {high}", metric.name()))
}
