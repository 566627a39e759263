//! `--fail-on-regression` and `--fail-if-inconclusive`: the exit status of a comparison.
//!
//! The gate passes only what is shown to be within its limit. Whatever stands in the way is an
//! [`Objection`]: either something that is wrong with the candidate, or something that the files leave open.

use super::abridged;
use super::assessment::{Assessment, Row, Section};
use super::comparison::{Comparison, PointPair};
use crate::failure::{Failure, FailureKind, Result};
use crate::results::ResultFile;
use crate::results::check::HostCheck;
use crate::results::run::RunEnding;
use crate::stats::sample::Percent;
use crate::text::{plural, printable};

#[derive(Clone, Copy, Debug)]
pub(crate) struct CompareGates {
    /// The largest loss that passes.
    pub regression: Option<Percent>,
    pub inconclusive: bool,
}

/// A reason why the gate cannot pass.
pub(crate) enum Objection {
    /// The candidate is worse, broken or incomplete.
    Regression(String),
    /// The files do not show that the candidate is within the limit.
    Doubt { cause: String, cure: String },
}

impl CompareGates {
    pub(crate) fn is_any(self) -> bool {
        self.regression.is_some() || self.inconclusive
    }

    /// A doubt has a status of its own with `--fail-if-inconclusive`, and otherwise that of a regression.
    pub(crate) fn check(self, objections: Vec<Objection>) -> Result<()> {
        let mut regressions = Vec::new();
        let mut doubts = Vec::new();
        for objection in objections {
            match objection {
                Objection::Regression(cause) => regressions.push(cause),
                Objection::Doubt { cause, cure } => doubts.push(Failure::new(cause).cure(cure).to_string()),
            }
        }
        let (kind, reasons) = if self.regression.is_some() && !regressions.is_empty() {
            (FailureKind::Missed, regressions)
        } else if doubts.is_empty() || !self.is_any() {
            return Ok(());
        } else if self.inconclusive {
            (FailureKind::Inconclusive, doubts)
        } else {
            (FailureKind::Missed, doubts)
        };
        Err(Failure::of_kind(kind, printable(&reasons.join("; "))))
    }

    /// The objections to the rates and round trips. CPU time is shown, and not gated.
    pub(crate) fn of_figures(self, assessment: &Assessment) -> Vec<Objection> {
        let gated = || assessment.rows().filter(|(_, row)| !row.change.metric.is_cpu());
        let mut objections = Vec::new();
        if let Some(limit) = self.regression {
            let losses =
                gated().filter(|(_, row)| row.verdict.is_loss() && row.change.percent_worse() > limit.0);
            let losses = listed(losses.map(name));
            objections.extend(
                losses.map(|it| Objection::Regression(format!("regression of more than {limit}: {it}"))),
            );
            let open =
                gated().filter(|(section, row)| section.is_point() && !row.change.loses_at_most(limit));
            objections.extend(not_shown_within(limit, open.collect(), assessment));
        }
        let open = gated().filter(|(_, row)| row.verdict.is_inconclusive());
        let open = Vec::from_iter(open.map(|(_, row)| &row.change));
        if self.inconclusive && !open.is_empty() && objections.is_empty() {
            let threshold = assessment.threshold;
            objections.push(Objection::Doubt {
                cause: format!(
                    "cannot tell whether {} changed by {threshold}",
                    plural(open.len() as u64, "figure")
                ),
                cure: assessment.advice(&open, threshold),
            });
        }
        let unsound = assessment.sections.iter().filter(|section| section.rows.is_empty());
        // Without any figure at all there is nothing to compare, which is an error of its own.
        let unsound =
            listed(unsound.map(|section| section.name.clone())).filter(|_| gated().next().is_some());
        objections.extend(unsound.map(|names| Objection::Doubt {
            cause: format!("cannot tell without a sound run in both files: {names}"),
            cure: "repeat the runs that failed".into(),
        }));
        objections
    }
}

/// The worst figures are named first.
fn not_shown_within(
    limit: Percent,
    mut open: Vec<(&Section, &Row)>,
    assessment: &Assessment,
) -> Option<Objection> {
    open.sort_by(|(_, one), (_, other)| other.change.percent_worse().total_cmp(&one.change.percent_worse()));
    let changes = Vec::from_iter(open.iter().map(|(_, row)| &row.change));
    let names = listed(open.iter().copied().map(name))?;
    let losses = changes.iter().map(|change| change.greatest_loss().map(|loss| loss.0));
    let greatest = losses.collect::<Option<Vec<_>>>().map(|losses| losses.into_iter().fold(0.0, f64::max));
    let cure = match greatest {
        Some(_) if limit.0 == 0.0 => "only a gain can pass a limit of 0%, so give a wider one".into(),
        Some(loss @ ..100.0) => {
            format!(
                "{} (these runs only rule out a loss above {}%)",
                assessment.advice(&changes, limit),
                loss.ceil()
            )
        }
        _ => assessment.advice(&changes, limit),
    };
    Some(Objection::Doubt { cause: format!("not shown to be within {limit}: {names}"), cure })
}

fn name((section, Row { change, .. }): (&Section, &Row)) -> String {
    let mean = if section.is_point() { "" } else { " (geometric mean)" };
    let figure = format!("{} {}{mean}", section.name, change.metric.full_name());
    format!("{figure} {} {}", change.show_percent(), change.show_half_width()).trim_end().into()
}

fn listed(names: impl Iterator<Item = String>) -> Option<String> {
    Some(abridged(names.collect()).join(", ")).filter(|names| !names.is_empty())
}

/// A kernel that crashes halfway through a sweep must not pass on the half that ran. The tests of a suite
/// are judged against those of the baseline instead.
pub(crate) fn of_candidate(file: &ResultFile) -> Vec<Objection> {
    let incomplete = file.runs.iter().filter(|run| !run.is_suite() && !run.outcome.is_complete());
    let broken = incomplete.filter(|run| run.outcome != RunEnding::Running).count();
    let name = &file.name;
    let reasons = [
        file.is_being_written().then(|| format!("the command that writes {name} is still running")),
        (broken > 0).then(|| format!("{} in {name} failed or did not finish", plural(broken as u64, "run"))),
        file.searches.has_found_nothing().then(|| format!("a search in {name} found no rate")),
        listed(file.gaps.iter().cloned()),
        listed(file.checks.iter().filter_map(HostCheck::problem)),
    ];
    reasons.into_iter().flatten().map(Objection::Regression).collect()
}

/// `lone` names the points that only the baseline has, and then those that only the candidate has.
pub(crate) fn of_pairing(
    files: &[ResultFile; 2],
    comparison: &Comparison,
    lone: &[Vec<String>; 2],
) -> Vec<Objection> {
    let [baseline, candidate] = files.each_ref().map(|file| &file.name);
    let [lacking, added] = lone.each_ref().map(|names| listed(names.iter().cloned()));
    let pairs_where = |is: fn(&PointPair) -> bool| {
        listed(comparison.all_pairs().filter(|pair| is(pair)).map(PointPair::name))
    };
    let doubt =
        |cause: String| Objection::Doubt { cause, cure: "run the same command for both files".into() };
    let unlike = pairs_where(|pair| pair.has_unlike_workloads() || pair.has_unlike_transports());
    let objections = [
        lacking.map(|names| Objection::Regression(format!("{candidate} lacks {names}"))),
        added.map(|names| doubt(format!("{baseline} has no baseline for {names}"))),
        unlike.map(|names| doubt(format!("the workloads or transports differ at {names}"))),
        pairs_where(|pair| pair.has_lost_round_trips())
            .map(|names| doubt(format!("{candidate} lacks the round trips of {names}"))),
    ];
    objections.into_iter().flatten().collect()
}
