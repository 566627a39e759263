//! The links of a mesh as matrices of text.

use std::fmt::Display;

use super::schedule::Pattern;
use crate::output::table::{Column, Table};
use crate::results::mesh::{Link, Mesh};
use crate::results::metric::Metric::{self, Rate, Throughput};
use crate::text::printable;

const MOST_WITH_FIGURES: usize = 16;
const MOST_WITH_MARKS: usize = 128;
const CELL_WIDTH: usize = 7;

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

/// A cell holds the figure and then its mark.
fn cell(link: Option<&Link>, metric: Metric) -> String {
    let figure = match link.map(|link| link.figure(metric)) {
        None => "-".into(),
        Some(None) => if link.is_some_and(|link| link.failed) { "fail" } else { "?" }.into(),
        Some(Some(speed)) if metric.more_is_better() => short(speed),
        Some(Some(time)) => metric.unit().show(time).replace(' ', ""),
    };
    format!("{figure}{}", link.and_then(|link| link.mark(metric)).unwrap_or(' '))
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

/// A table whose rows begin with a host's number and name.
fn table_of_hosts(mut cells: Vec<Column>) -> Table {
    cells[0] = cells[0].clone().after_gap(2);
    Table::new([Column::right(""), Column::left("").after_gap(1)].into_iter().chain(cells))
}

fn row_of_host(mesh: &Mesh, host: usize, cells: impl IntoIterator<Item = String>) -> Vec<String> {
    [(host + 1).to_string(), mesh.hosts[host].clone()].into_iter().chain(cells).collect()
}

/// The space after its heading stands above the marks.
fn figure_column(heading: impl Display) -> Column {
    Column::right(&format!("{heading} ")).at_least(CELL_WIDTH).after_gap(1)
}

fn grid(
    mesh: &Mesh,
    title: &str,
    column: fn(usize) -> Column,
    cell: impl Fn(Option<&Link>) -> String,
) -> Vec<String> {
    let hosts = 0..mesh.hosts.len();
    let row = |from| row_of_host(mesh, from, hosts.clone().map(|to| cell(mesh.between(from, to))));
    let table = table_of_hosts(hosts.clone().map(|host| column(host + 1)).collect());
    [title.into()].into_iter().chain(table.lines(&Vec::from_iter(hosts.clone().map(row)))).collect()
}

fn figures(mesh: &Mesh, metric: Metric) -> Vec<String> {
    let title = match metric {
        Rate => "requests a second",
        Throughput => "bytes a second",
        _ => "p99 round trip",
    };
    grid(mesh, title, figure_column, |link| cell(link, metric))
}

fn marks(mesh: &Mesh) -> Vec<String> {
    let title = "links (. passed, ! degraded, X failed); 'rds-stress report' draws the figures of --output";
    let symbol = |link: Option<&Link>| match link {
        None => " ".into(),
        Some(Link { failed: true, .. }) => "X".into(),
        Some(Link { degraded: true, .. }) => "!".into(),
        Some(_) => ".".into(),
    };
    grid(mesh, title, |number| Column::right(&(number % 10).to_string()).after_gap(0), symbol)
}

fn incast(mesh: &Mesh, speed: Metric) -> Vec<String> {
    let row = |from| row_of_host(mesh, from, [speed, Metric::P99].map(|it| cell(mesh.between(from, 0), it)));
    let mut rows = Vec::from_iter((1..mesh.hosts.len()).map(row));
    rows.push(vec![String::new(), "all".into(), short(mesh.sorted(speed).iter().sum()) + " "]);
    let unit = if speed == Throughput { "bytes/s" } else { "req/s" };
    let table = table_of_hosts(vec![figure_column(unit), figure_column("p99")]);
    [format!("to {}", mesh.hosts[0])].into_iter().chain(table.lines(&rows)).collect()
}

fn spread(mesh: &Mesh, metric: Metric) -> Option<String> {
    let all = mesh.sorted(metric);
    let [low, median, high] =
        [*all.first()?, all[all.len() / 2], *all.last()?].map(|it| metric.unit().show(it));
    let text = format!("lowest {low}, median {median}, highest {high}");
    Some(Table::of_labels(Rate.name().len()).line(&[metric.name(), &text]))
}
