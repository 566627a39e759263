//! `rds-stress compare`: what changed between two result files, and whether it is more than noise.
//!
//! The table goes to stdout and every reason to doubt it to stderr, so a clean comparison leaves
//! stderr empty.

pub(crate) mod assessment;
pub(crate) mod comparison;
pub(crate) mod fabric;
mod fabric_table;
pub(crate) mod gates;
mod markdown;
pub(crate) mod searches;
mod suites;
pub(crate) mod table;
mod workload_words;

use std::collections::HashSet;
use std::path::Path;
use std::ptr;

use assessment::Assessment;
use comparison::{Comparison, PointPair};
use fabric::FabricCosts;
use gates::{CompareGates, Objection};
use table::Style;

use crate::failure::{Failure, Result};
use crate::results::ResultFile;
use crate::results::mesh::{self, Grade};
use crate::results::point::Point;
use crate::results::run::RecordedRun;
use crate::stats::sample::Percent;
use crate::text;
use crate::text::printable;

/// How many items of one kind are named before the rest are only counted.
const MOST_NAMED: usize = 8;

pub(crate) struct Options {
    /// The smallest change that matters.
    pub threshold: Percent,
    pub gates: CompareGates,
    pub style: Style,
}

pub(crate) fn run(baseline: &Path, candidate: &Path, options: Options) -> Result<()> {
    let files = [ResultFile::load(baseline)?, ResultFile::load(candidate)?];
    let points = files.each_ref().map(ResultFile::points);
    for (file, points) in files.iter().zip(&points) {
        warn(file.notes.clone());
        warn(problems(file, points));
        let degraded = mesh::verdict(&file.runs).filter(|verdict| verdict.grade == Grade::Degraded);
        warn(Vec::from_iter(
            degraded.map(|it| format!("the mesh in {} is degraded: {}", file.name, it.headline)),
        ));
    }
    let mut objections = gates::of_candidate(&files[1]);
    let has_points = points.each_ref().map(|side| !side.is_empty());
    let has_suite = files.each_ref().map(|file| file.runs.iter().any(RecordedRun::is_suite));
    let outcome = if has_suite == [true; 2] || (has_suite.contains(&true) && has_points != [true; 2]) {
        let outcome = suites::run(&files, options.style, &mut objections);
        if outcome.is_ok() && has_points.contains(&true) {
            text::say("");
            // The suites were compared, so it is no error if the runs beside them cannot be.
            if compare_runs(&files, points, &options, &mut objections).is_err() {
                objections.push(Objection::Doubt {
                    cause: "the runs beside the suites have no sound partners".into(),
                    cure: "run the same commands for both files".into(),
                });
            }
        }
        outcome
    } else {
        if let Some(side) = has_suite.iter().position(|has| *has) {
            warn(vec![format!("only in {}: the suite", files[side].name)]);
            objections.push(suites::of_lone_suite(&files, side));
        }
        compare_runs(&files, points, &options, &mut objections)
    };
    options.gates.check(objections).and(outcome)
}

/// Prints what changed in the runs that measure, and fails if there is nothing to compare.
fn compare_runs(
    files: &[ResultFile; 2],
    points: [Vec<Point>; 2],
    &Options { threshold, gates, style }: &Options,
    objections: &mut Vec<Objection>,
) -> Result<()> {
    let comparison = Comparison::new(&points[0], &points[1]);
    let (searches, lone_searches) = searches::pair(files.each_ref());
    let has_no_pairs = comparison.pairs.is_empty() && searches.is_empty();
    // A gate judges a change in one test, and there is none between RDS and verbs.
    let costs = (has_no_pairs && !gates.is_any()).then(|| FabricCosts::new(points.iter().flatten()));
    if let Some(costs) = costs.filter(|costs| !costs.rows.is_empty()) {
        warn(costs.caveats.iter().cloned().collect());
        let table = fabric_table::table(&costs, style);
        text::say(format_args!("{}\n{}", table::legend(files, style), table.trim_end()));
        return Ok(());
    }

    let lone = [0, 1].map(|side| {
        let points = comparison.unpaired[side].iter();
        let points = points.map(|point| format!("{} {}", point.test(), point.name()).trim().to_owned());
        Vec::from_iter(points.chain(lone_searches[side].iter().map(|name| format!("the search of {name}"))))
    });
    for (file, names) in files.iter().zip(&lone).filter(|(_, names)| !names.is_empty()) {
        warn(vec![format!("only in {}: {}", file.name, abridged(names.clone()).join("; "))]);
    }
    warn(comparison.caveats());
    if !has_no_pairs {
        objections.extend(gates::of_pairing(files, &comparison, &lone));
    }

    let workloads = workload_words::describe(&Vec::from_iter(comparison.all_pairs()));
    let figures = Vec::from_iter(comparison.pairs.iter().map(PointPair::figures).chain(searches));
    let have_unlike_points = has_no_pairs && points.iter().all(|side| !side.is_empty());
    // In a large mesh, each step needs the memory of the one before.
    drop(points);
    let assessment = Assessment::new(&figures, threshold);
    drop(figures);
    objections.extend(gates.of_figures(&assessment));
    if assessment.rows().next().is_none() {
        return Err(nothing_to_compare(files, have_unlike_points));
    }
    text::say(table::account(files, &workloads, &assessment, style).trim_end());
    Ok(())
}

fn nothing_to_compare(files: &[ResultFile; 2], have_unlike_points: bool) -> Failure {
    let (lack, cure) = if files.iter().any(|file| file.runs.is_empty()) {
        ("in common", "a check has no figures, so give it to 'report'")
    } else if have_unlike_points {
        (
            "in common",
            "run the same test and sweep for both, or RDS and verbs with the same sizes and no gate here",
        )
    } else {
        ("with a sound run in both", "repeat the runs that failed")
    };
    let cause = format!("{} and {} have no point {lack}", files[0].name, files[1].name);
    Failure::new(cause).cure(cure).within("nothing to compare")
}

/// Describes every run that did not pass, and says whether its figures are used.
fn problems(file: &ResultFile, points: &[Point]) -> Vec<String> {
    let compared = points.iter().filter(|point| point.start().search.is_none());
    let counted: HashSet<_> = compared.flat_map(Point::counted).map(ptr::from_ref).collect();
    let described = file.runs.iter().filter(|run| !run.is_suite()).filter_map(|run| {
        let is_counted = run.measured().iter().any(|part| counted.contains(&ptr::from_ref(part)));
        let usage = if is_counted { "using what it measured" } else { "left out" };
        Some(format!("{}:{}: {} ({usage})", file.name, run.line, run.problem()?))
    });
    described.collect()
}

pub(super) fn abridged(mut items: Vec<String>) -> Vec<String> {
    if items.len() > MOST_NAMED + 1 {
        let more = items.drain(MOST_NAMED..).count();
        items.push(format!("and {more} more"));
    }
    items
}

pub(super) fn warn(warnings: Vec<String>) {
    for warning in abridged(warnings) {
        text::warn(format_args!("rds-stress: warning: {}", printable(&warning)));
    }
}
