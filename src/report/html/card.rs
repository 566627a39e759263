//! The top of the page: each file's verdict, cause, key figures and command line, with the rest folded away.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;

use maud::{Markup, html};
use serde_json::Value;

use super::markup::{definitions, list, listed_facts};
use super::{ShownFile, figures};
use crate::output::facts::{self, Fact};
use crate::record::flow::{ALONE, about_flow};
use crate::record::{Fields, Host, Start, Warning};
use crate::report::mail::command_line;
use crate::results::flows::{self, FLOWS};
use crate::results::run::RecordedRun;
use crate::results::{fields, mesh, warning_gist};
use crate::text::plural;

pub(crate) fn draw_all(files: &[ShownFile]) -> Markup {
    let conditions = Vec::from_iter(files.iter().map(conditions));
    html! { div class=(if files.len() > 1 { "several" } else { "single" }) {
        @for (shown, own) in files.iter().zip(&conditions) {
            @let mut alike = files.iter().zip(&conditions).filter(|(other, _)| are_alike(shown, other));
            // The first file of its kind shows all in which any other differs from it.
            @let first = alike.next().filter(|(first, _)| !ptr::eq(*first, shown));
            @let others = if first.is_some() { Vec::from_iter(first) } else { alike.collect() };
            @let differences = own.iter().filter(|(key, _)| others.iter().any(|(_, other)| differs(key, own, other)));
            (card(shown, first.map_or("the others", |(first, _)| &first.name), fields::describe(differences)))
        }
    } }
}

fn card(shown: &ShownFile, baseline: &str, differences: String) -> Markup {
    let (runs, verdict, is_alone) = (&shown.file.runs, &shown.verdict, shown.file_count == 1);
    let (figures, warnings) = (figures::key_figures(shown), Vec::from_iter(warnings(runs)));
    // The warnings of single links would vie with a mesh's verdict, which has weighed their causes.
    let is_alone = is_alone && shown.mesh.is_none();
    // The links of a mesh have the command lines that it made for them.
    let typed = runs.iter().find(|run| !mesh::is_link(&run.start) && !run.start.command_line.is_empty());
    let causes = if verdict.grade == mesh::Grade::Passed { "doubts" } else { "trouble" };
    html! { article class=(verdict.grade.word()) {
        header { h2 { (shown.name) } strong { (verdict.words) } }
        @if runs.iter().any(|run| facts::is_soft(&run.start)) { p.caveat { (facts::SOFT_CAVEAT) } }
        (list("found", shown.file.searches.results.iter().map(|(_, result)| result.clone()), 100))
        (list(causes, verdict.causes.iter().cloned(), 12))
        (list("doubts", shown.file.notes.iter().cloned(), 12))
        (definitions(figures.iter().map(|(name, value)| (name.as_str(), value.clone()))))
        @if let Some(start) = first_start(shown) { div.about { (definitions(circumstances(shown, start))) } }
        @if is_alone { (list("doubts", warnings.iter().cloned(), 12)) }
        @if let Some(run) = typed { p.options { (command_line(&run.start)) } }
        @if !differences.is_empty() { p.differs { "Differs from " (baseline) " in " code { (differences) } } }
        @if let Some(start) = first_start(shown) { details.more {
            summary {
                @if !is_alone && !warnings.is_empty() { span.doubts { (plural(warnings.len() as u64, "warning")) } "; " }
                "addresses and all options"
            }
            @if !is_alone { (list("doubts", warnings, 12)) }
            (particulars(shown, start))
        } }
    } }
}

/// When and on what the file's runs were made.
fn circumstances(shown: &ShownFile, start: &Start) -> Vec<Fact> {
    let mut all = facts::of_start(start);
    all.push(("transport", of_all_runs(shown, |run| run.start.transport.as_deref())));
    all.push(("kernel", of_all_runs(shown, |run| run.start.local.kernel.as_deref())));
    let other_kernel = |run: &RecordedRun| run.start.peer.kernel != run.start.local.kernel;
    if shown.file.runs.iter().any(other_kernel) {
        all.push(("peer's kernel", of_all_runs(shown, |run| run.start.peer.kernel.as_deref())));
    }
    all
}

fn of_all_runs(shown: &ShownFile, value: fn(&RecordedRun) -> Option<&str>) -> String {
    Vec::from_iter(shown.file.runs.iter().filter_map(value).collect::<BTreeSet<_>>()).join(", ")
}

fn particulars(shown: &ShownFile, start: &Start) -> Markup {
    let runs = &shown.file.runs;
    let host = |host: &Host| {
        let parts =
            [host.name.as_deref(), Some(&host.address), host.kernel.as_deref(), host.version.as_deref()];
        Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty() && shown.mesh.is_none()))
            .join(" · ")
    };
    let about = [
        ("file", shown.file.name.clone()),
        ("test", of_all_runs(shown, |run| Some(&run.start.test))),
        ("runs", runs.iter().filter(|run| !mesh::is_verdict(run)).count().to_string()),
        ("local", host(&start.local)),
        ("peer", host(&start.peer)),
    ];
    html! {
        (listed_facts(about))
        p.options { (fields::describe(shared_options(shown).filter(|(_, value)| !value.is_null()))) }
        @for (flow, options) in flows::own_options(start) {
            @let fixed = options.iter().filter(|(key, _)| !start.point.contains_key(&format!("{flow}.{key}")));
            p.options { (about_flow(Some(flow), fields::describe(fixed))) }
        }
    }
}

fn first_run<'a>(shown: &ShownFile<'a>) -> Option<&'a RecordedRun> {
    shown.file.runs.iter().find(|run| !run.was_refused()).or(shown.file.runs.first())
}

fn first_start<'a>(shown: &ShownFile<'a>) -> Option<&'a Start> {
    first_run(shown).map(|run| &*run.start)
}

/// The options that are the same in all runs of the file.
fn shared_options<'a>(shown: &ShownFile<'a>) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let runs = &shown.file.runs;
    first_start(shown).into_iter().flat_map(|start| &start.options).filter(|(key, value)| {
        ![FLOWS, ALONE].contains(&key.as_str())
            && runs.iter().all(|run| run.start.options.get(*key).is_none_or(|other| other == *value))
    })
}

/// All that could explain why the file's figures are not another's.
fn conditions(shown: &ShownFile) -> Fields {
    let Some(start) = first_start(shown) else { return Fields::new() };
    let shared = Fields::from_iter(shared_options(shown).map(|(key, value)| (key.clone(), value.clone())));
    let mut conditions =
        Fields::from_iter(fields::significant(&shared).map(|(key, it)| (key.clone(), it.clone())));
    for (flow, options) in flows::own_options(start) {
        conditions.extend(options.into_iter().map(|(key, value)| (format!("{flow}.{key}"), value)));
    }
    let (local, peer) = (&start.local, &start.peer);
    let facts = [
        ("transport", &start.transport),
        ("host", &local.name),
        ("kernel", &local.kernel),
        ("version", &local.version),
        ("peer", &peer.name),
        ("peer_kernel", &peer.kernel),
    ];
    conditions.extend(facts.into_iter().filter_map(|(key, value)| Some((key.into(), value.clone()?.into()))));
    conditions
}

/// Different tests have different options, and a saved table has few.
fn are_alike(one: &ShownFile, other: &ShownFile) -> bool {
    let [one, other] =
        [first_run(one), first_run(other)].map(|run| run.map(|run| (&run.start.test, run.format)));
    one == other
}

/// An option that a file lacks was switched off, or did not exist yet.
fn differs(key: &str, own: &Fields, other: &Fields) -> bool {
    let [own, other] = [own, other].map(|fields| fields.get(key).map(fields::show));
    own != other && (other.is_some() || !matches!(own.as_deref(), Some("none" | "false" | "0" | "" | "()")))
}

/// Of warnings that differ only in their figures, the first stands for all.
fn warnings(runs: &[RecordedRun]) -> impl Iterator<Item = String> {
    let mut alike: BTreeMap<String, (&RecordedRun, &Warning, u64)> = BTreeMap::new();
    // A search goes beyond what the path can do on purpose, and those runs do not bear on its result.
    let is_passed_over = |run: &&RecordedRun| {
        run.is_missed_trial() || (run.start.search.is_some() && run.summary.target_rate_missed)
    };
    for (run, warning) in runs
        .iter()
        .filter(|run| !is_passed_over(run))
        .flat_map(|run| run.summary.warnings.iter().map(move |it| (run, it)))
    {
        alike.entry(warning_gist(warning)).and_modify(|(.., more)| *more += 1).or_insert((run, warning, 0));
    }
    alike.into_values().map(|(run, warning, more)| {
        let name = Some(run.name()).filter(|name| !name.is_empty()).map(|name| name + ": ");
        let more = (more > 0).then(|| format!(" (and {more} more like it)"));
        [name.unwrap_or_default(), warning.to_string(), more.unwrap_or_default()].concat()
    })
}
