//! A mesh as two matrices, or two for each flow, coloured by how each link compares with the median link.

use maud::{Markup, html};

use super::markup::list;
use crate::record::flow::about_flow;
use crate::results::mesh::{Grade, Mesh};
use crate::results::metric::Metric;

/// How many times worse than the median a link is where each next colour begins.
const STEPS: [f64; 5] = [0.95, 1.05, 1.2, 1.5, 2.0];
const LEGEND: [&str; 6] = ["better", "within 5%", "1.05× worse", "1.2×", "1.5×", "2× or more"];
const SYMMETRY: &str = "A pair tested from one end fills both of its cells.";
const MOST_WITH_FIGURES: usize = 10;
const MOST_HOSTS: usize = 128;

pub(crate) fn draw(mesh: &Mesh) -> Markup {
    let mut hosts: Vec<usize> = (0..mesh.hosts.len()).collect();
    if hosts.len() > MOST_HOSTS {
        let mut bad_links = vec![0; hosts.len()];
        for ((from, to), _) in mesh.links.iter().filter(|(_, link)| link.failed || link.degraded) {
            bad_links[*from] -= 1;
            bad_links[*to] -= 1;
        }
        hosts.sort_by_key(|host| bad_links[*host]);
        hosts.truncate(MOST_HOSTS);
        hosts.sort_unstable();
    }
    let bad_hosts = mesh.bad_hosts.iter().map(|host| format!("{host}: all of its links are bad"));
    let links = mesh.links.iter().filter_map(|((from, to), link)| {
        let ends = [&mesh.hosts[*from], &mesh.hosts[*to]];
        let explained = ends.iter().any(|host| mesh.bad_hosts.contains(host));
        // Which end was active says nothing about the direction that is degraded.
        let joint = if link.degraded { "and" } else { "to" };
        (!link.remarks.is_empty() && !explained)
            .then(|| format!("{} {joint} {}: {}", ends[0], ends[1], link.remarks.join("; ")))
    });
    let flows = mesh.by_flow();
    let both = |flow: Option<&str>, mesh: &Mesh| {
        let title = |metric| match metric {
            Metric::Rate => "Rate, rails totalled",
            Metric::Throughput => "Throughput, rails totalled",
            _ => "p99 round trip, slowest rail",
        };
        // Where no link has any figure, one matrix still shows which of them failed.
        let metrics = mesh.metrics().chain(mesh.metrics().next().is_none().then_some(Metric::Rate));
        html! { @for metric in metrics { (matrix(mesh, &hosts, &about_flow(flow, title(metric)), metric)) } }
    };
    html! {
        p.aside { (mesh.hosts.len()) " hosts, " (mesh.links.len()) " links. " (SYMMETRY) }
        @if hosts.len() < mesh.hosts.len() {
            p.aside { "Drawn are the " (MOST_HOSTS) " hosts with the most bad links." }
        }
        @if flows.is_empty() { (both(None, mesh)) }
        @for (flow, mesh) in &flows { (both(Some(flow), mesh)) }
        (list("trouble", bad_hosts.chain(links), 50))
    }
}

fn matrix(mesh: &Mesh, hosts: &[usize], title: &str, metric: Metric) -> Markup {
    let values = mesh.sorted(metric);
    let median = values.get(values.len() / 2).copied().unwrap_or(0.0);
    let shown_median = if values.is_empty() { "unknown".into() } else { metric.unit().show(median) };
    let roomy = hosts.len() <= MOST_WITH_FIGURES;
    let heading =
        |name| html! { th { span class=[mesh.bad_hosts.contains(name).then_some("bad")] { (name) } } };
    let cell = |from: usize, to: usize| {
        let Some(link) = mesh.between(from, to) else { return html! { td {} } };
        let value = link.figure(metric);
        let worse = value.map(|value| if metric.more_is_better() { median / value } else { value / median });
        let level = worse.map(|worse| STEPS.iter().filter(|step| worse >= **step).count());
        let class = match (link.grade(metric), level) {
            (Grade::Failed, _) => "failed".into(),
            (_, None) => String::new(),
            (Grade::Degraded, Some(level)) => format!("h{level} outlying"),
            (_, Some(level)) => format!("h{level}"),
        };
        let mark = String::from_iter(link.mark(metric).or(value.is_none().then_some('?')));
        let figure = value.map(|value| metric.unit().show(value)).unwrap_or_default();
        let tip = format!("{} to {}: {figure} {}", mesh.hosts[from], mesh.hosts[to], link.remarks.join("; "));
        html! { td class=(class) title=(tip.trim()) { (mark) " " @if roomy { (figure) } } }
    };
    html! { figure {
        figcaption { (title) " (median " (shown_median) ")" }
        div.scroll { table class=(if roomy { "heat roomy" } else { "heat dense" }) {
            tr.top { th {} @for &to in hosts { (heading(&mesh.hosts[to])) } }
            @for &from in hosts { tr { (heading(&mesh.hosts[from])) @for &to in hosts { (cell(from, to)) } } }
        } }
        ul.legend.swatches {
            @for (level, name) in LEGEND.iter().enumerate() { li class={ "h" (level) } { (name) } }
            li.failed { "X failed" } li.outlying { "! degraded" } li.outlying { "* degraded, by other evidence" }
        }
    } }
}
