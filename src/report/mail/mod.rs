//! Result files as a plain-text account that can go to a mailing list as it is.
//!
//! The reader is taken to have nothing else. All text passes through [`TextPage`], which bounds its
//! width and keeps text from files and peers harmless.

mod costs;
mod events;
mod history;
mod hosts;
mod kernel_state;
mod occurrence;
mod repeat;
mod suite;
mod synopsis;

use std::collections::BTreeMap;
use std::fmt;

pub(crate) use hosts::host_facts;
use occurrence::Occurrence;
pub(crate) use repeat::command_line;

use crate::output::page::TextPage;
use crate::record::{Host, Role, Summary};
use crate::results::run::{FileFormat, RecordedRun, RunEnding};
use crate::results::{MOST_TOLD_RUNS, ResultFile, TEXT_REPORT_OPENING, mesh};
use crate::text::plural;

const MOST_LISTED_RUNS: usize = 40;
const MOST_OCCURRENCES: usize = 8;

/// One end of a recorded run. It is shown as "active end" or "passive end".
#[derive(Clone, Copy)]
struct RunEnd<'a> {
    role: Role,
    host: &'a Host,
    summary: Option<&'a Summary>,
}

impl<'a> RunEnd<'a> {
    /// Returns the end that wrote the file, and then its peer.
    fn both(RecordedRun { start, summary, .. }: &'a RecordedRun) -> [Self; 2] {
        let peer_role = if start.role == Role::Active { Role::Passive } else { Role::Active };
        [
            Self { role: start.role, host: &start.local, summary: Some(summary) },
            Self { role: peer_role, host: &start.peer, summary: summary.peer.as_deref() },
        ]
    }

    fn role_name(&self) -> &'static str {
        if self.role == Role::Active { "active" } else { "passive" }
    }
}

impl fmt::Display for RunEnd<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} end", self.role_name())
    }
}

/// Tells each file in turn.
pub(crate) fn account(files: &[ResultFile]) -> String {
    let mut page = TextPage::default();
    for file in files {
        let is_single =
            measuring(file).count() == 1 && file.runs.len() == 1 && file.outcome() == file.runs[0].outcome;
        let subject = match &file.runs[..] {
            [only] if mesh::is_verdict(only) => "mesh".into(),
            [] => plural(file.checks.len() as u64, "check"),
            [only] if is_single => subject(only),
            _ => plural(measuring(file).count() as u64, "run"),
        };
        // A file can hold other runs too, and their failure outranks a mesh that is only degraded.
        let is_sound = measuring(file).all(|run| run.outcome == RunEnding::Passed);
        let degraded = mesh::verdict(&file.runs).filter(|it| is_sound && it.grade == mesh::Grade::Degraded);
        let outcome = degraded.map_or(file.outcome().words(), |verdict| verdict.grade.word());
        page.heading(&format!("{TEXT_REPORT_OPENING}{}, {subject}", outcome.to_uppercase()));
        if files.len() > 1 {
            page.paragraph(&format!("This is the file {}.", file.name));
        }
        if is_single {
            write_run(&mut page, &file.runs[0])
        } else if !file.runs.is_empty() {
            write_runs(&mut page, file)
        }
        file.checks.iter().take(MOST_LISTED_RUNS).for_each(|check| hosts::write_check(&mut page, check));
        if !file.notes.is_empty() {
            page.paragraph("About the file:");
            page.items(&file.notes, MOST_LISTED_RUNS);
        }
    }
    page.finish().trim_end().to_owned() + "\n"
}

/// Tells only the evidence of a run. It is empty if the run has none.
pub(crate) fn evidence_of(run: &RecordedRun) -> String {
    let mut page = TextPage::default();
    write_evidence(&mut page, &Occurrence::all(&RunEnd::both(run)));
    page.finish()
}

/// Tells the evidence in the summary of an active end, where nothing else of its run is known.
pub(crate) fn evidence_of_summary(summary: &Summary) -> String {
    let mut page = TextPage::default();
    write_summary_evidence(&mut page, summary);
    page.finish()
}

fn write_summary_evidence(page: &mut TextPage, summary: &Summary) {
    let host = &Host::default();
    let ends = [(Role::Active, Some(summary)), (Role::Passive, summary.peer.as_deref())];
    write_evidence(page, &Occurrence::all(&ends.map(|(role, summary)| RunEnd { role, host, summary })));
}

fn measuring(file: &ResultFile) -> impl Iterator<Item = &RecordedRun> {
    file.runs.iter().filter(|run| !mesh::is_verdict(run))
}

/// Says what kind of run it is, as in "stress run on rds-tcp".
fn subject(run: &RecordedRun) -> String {
    let transport = run.start.transport.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
    format!("{} run{transport}", run.start.test)
}

fn write_runs(page: &mut TextPage, file: &ResultFile) {
    let mut outcomes = BTreeMap::new();
    measuring(file).for_each(|run| *outcomes.entry(run.outcome.words()).or_insert(0) += 1);
    if !outcomes.is_empty() {
        page.paragraph(
            &(joined(outcomes.iter().map(|(words, count)| Some(format!("{count} {words}")))) + "."),
        );
    }
    file.searches.results.iter().for_each(|(_, result)| page.paragraph(&format!("The search: {result}.")));
    if let Some(mesh::Verdict { grade, headline, sentences }) = mesh::verdict(&file.runs) {
        let why = if grade == mesh::Grade::Passed { String::new() } else { format!(": {headline}") };
        page.paragraph(&format!("The mesh as a whole: {}{why}.", grade.word()));
        page.items(sentences, MOST_LISTED_RUNS);
    } else if let Some(error) =
        file.runs.iter().rfind(|run| mesh::is_verdict(run)).and_then(|run| run.summary.error.as_ref())
    {
        page.paragraph(&format!("The mesh as a whole: {error}."));
    }
    let mut runs = Vec::from_iter(measuring(file));
    if runs.is_empty() {
        return;
    }
    let degraded = mesh::degraded_links(&file.runs);
    let is_degraded = |run: &RecordedRun| {
        run.outcome == RunEnding::Passed && mesh::ends(run).is_some_and(|ends| degraded.contains(&ends))
    };
    runs.sort_by_cached_key(|run| {
        (run.outcome != RunEnding::Failed, run.problem().is_none(), !is_degraded(run))
    });
    let name = |run: &RecordedRun| {
        Some(run.name()).filter(|it| !it.is_empty()).unwrap_or(format!("line {}", run.line))
    };
    let listed = runs.iter().map(|run| {
        let figures = Some(events::figures(run)).filter(|figures| !figures.is_empty());
        let warnings = Some(run.summary.warnings.len() as u64)
            .filter(|count| *count > 0)
            .map(|count| plural(count, "warning"));
        let outcome = if is_degraded(run) { mesh::Grade::Degraded.word() } else { run.outcome.words() };
        format!("{}: {}", name(run), joined([Some(outcome.into()), figures, warnings]))
    });
    page.gap();
    page.items(listed, MOST_LISTED_RUNS);
    costs::write(page, &file.flow_costs());
    let troubled = runs.iter().filter(|run| run.problem().is_some()).count();
    match troubled {
        0 if !degraded.is_empty() => {
            let is_named = |host: &mesh::HostHardware| degraded.iter().any(|ends| ends.contains(&host.login));
            for host in mesh::hardware(&file.runs).into_iter().filter(is_named).take(MOST_LISTED_RUNS) {
                page.paragraph(&format!("The host {}:", host.login));
                host.rails
                    .into_iter()
                    .flat_map(host_facts)
                    .for_each(|(name, value)| page.field(name, &value));
            }
            return;
        }
        0 => page.paragraph("The first run follows in full."),
        1..=MOST_TOLD_RUNS => page.paragraph("Each run that did not pass follows in full."),
        _ => page.paragraph(&format!(
            "Of the {troubled} runs that did not pass, {MOST_TOLD_RUNS} follow in full."
        )),
    }
    for run in runs.iter().take(troubled.clamp(1, MOST_TOLD_RUNS)) {
        page.heading(&format!("{}, {}: {}", run.outcome.words().to_uppercase(), subject(run), name(run)));
        write_run(page, run);
    }
}

fn write_run(page: &mut TextPage, run: &RecordedRun) {
    if run.is_suite() {
        return suite::write(page, run);
    }
    let ends = RunEnd::both(run);
    let occurrences = Occurrence::all(&ends);
    // An incident that concerns no task says nothing that the verdict does not.
    if let Some(first) = occurrences.iter().find(|occurrence| occurrence.incident.task.is_some()) {
        synopsis::write(page, first);
    }
    write_verdict(page, run, &ends);
    if run.format == FileFormat::Classic {
        page.gap();
        page.field("measured", &events::figures(run));
        page.paragraph(
            "This is a saved table. For hosts, events and evidence, run again with --output FILE.",
        );
    } else {
        events::write(page, run, &ends, &occurrences);
    }
    hosts::write(page, &ends);
    repeat::write(page, &run.start);
    write_evidence(page, &occurrences);
}

fn write_verdict(page: &mut TextPage, run: &RecordedRun, ends: &[RunEnd; 2]) {
    page.paragraph(&match (run.outcome, &run.summary.error) {
        (RunEnding::Passed, _) => "The run passed.".into(),
        (RunEnding::Running, _) => "The run is still running. This is what it has written so far.".into(),
        (RunEnding::CutOff, _) => "The file ends before the run does. Either its writer died, or it is a copy that was made during the run.".into(),
        (_, Some(error)) => format!("The run ended with: {error}"),
        (_, None) => "The run did not pass, and no cause was recorded.".into(),
    });
    if ends
        .iter()
        .filter_map(|end| end.summary)
        .any(|summary| summary.injected.values().any(|count| *count > 0))
    {
        page.paragraph("The run injected faults of its own, with --inject.");
    }
    if run.start.transport.as_deref() == Some("soft") {
        page.paragraph("The soft transport is RDS in user space, so no kernel RDS was tested.");
    }
}

fn write_evidence(page: &mut TextPage, occurrences: &[Occurrence]) {
    for (index, occurrence) in occurrences.iter().enumerate().take(MOST_OCCURRENCES) {
        page.heading(&format!(
            "Evidence {} of {}: {}",
            index + 1,
            occurrences.len(),
            occurrence.incident.kind
        ));
        synopsis::write(page, occurrence);
        if occurrence.incident.sequence.is_some() {
            page.paragraph(&format!("The {} reported: {}", occurrence.finder.end, occurrence.incident.text));
        }
        history::write(page, occurrence);
        kernel_state::write(page, &occurrence.finder);
        kernel_state::write(page, &occurrence.other);
    }
    if let more @ 1.. = occurrences.len().saturating_sub(MOST_OCCURRENCES) {
        page.paragraph(&format!("The file has {} of evidence.", plural(more as u64, "more piece")));
    }
}

/// Joins the parts that are there with commas.
fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// Lists the counts that are not zero, as in "conn_reset=2, send_queued=7".
fn counts(counts: &BTreeMap<String, u64>) -> String {
    joined(counts.iter().map(|(name, count)| (*count > 0).then(|| format!("{name}={count}"))))
}
