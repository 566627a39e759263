//! `rds-stress compare`: what changed between two result files, and whether it is more than noise.
//!
//! The table goes to stdout and every reason to doubt it to stderr, so a clean comparison leaves
//! stderr empty.

use std::collections::HashSet;
use std::path::Path;
use std::ptr;

use super::compare_gates::CompareGates;
use crate::output::change_table::{self, Style};
use crate::output::fabric_table;
use crate::results::assessment::Assessment;
use crate::results::comparison::{Comparison, PointPair};
use crate::results::fabric::FabricCosts;
use crate::results::mesh::{self, Grade};
use crate::results::point::Point;
use crate::results::{ResultFile, searches};
use crate::stats::sample::Percent;
use crate::util::failure::{Failure, Result};
use crate::util::text;
use crate::util::text::printable;

/// How many items of one kind are named before the rest are only counted.
const MOST_NAMED: usize = 8;

pub struct Options {
    /// The smallest change that matters.
    pub threshold: Percent,
    pub gates: CompareGates,
    pub style: Style,
}

pub fn run(baseline: &Path, candidate: &Path, Options { threshold, gates, style }: Options) -> Result<()> {
    let files = [ResultFile::load(baseline)?, ResultFile::load(candidate)?];
    if files.iter().flat_map(|file| &file.runs).any(|run| run.is_suite()) {
        let regression = super::compare_suites::run(&files, style)?;
        return regression.filter(|_| gates.regression.is_some()).map_or(Ok(()), Err);
    }
    let points = files.each_ref().map(ResultFile::points);
    let comparison = Comparison::new(&points[0], &points[1]);
    let (searches, lone_searches) = searches::pair(files.each_ref());

    // A gate judges a change in one test, and there is none between RDS and verbs.
    let is_gated = gates.regression.is_some() || gates.inconclusive;
    let has_no_pairs = comparison.pairs.is_empty() && searches.is_empty();
    let costs = (has_no_pairs && !is_gated).then(|| FabricCosts::new(points.iter().flatten()));
    let costs = costs.filter(|costs| !costs.rows.is_empty());

    for (side, file) in files.iter().enumerate() {
        warn(file.notes.clone());
        warn(problems(file, &points[side]));
        let names =
            comparison.unpaired[side].iter().map(|point| format!("{} {}", point.test(), point.name()));
        let lone_searches = lone_searches[side].iter().map(|name| format!("the search of {name}"));
        let names = Vec::from_iter(names.map(|name| name.trim().into()).chain(lone_searches));
        if !names.is_empty() && costs.is_none() {
            warn(vec![format!("only in {}: {}", file.name, abridged(names).join("; "))]);
        }
    }
    if let Some(costs) = costs {
        warn(costs.caveats.iter().cloned().collect());
        let table = fabric_table::table(&costs, style);
        text::say(format_args!("{}\n{}", change_table::legend(&files, style), table.trim_end()));
        return Ok(());
    }
    warn(comparison.caveats());

    let figures = Vec::from_iter(comparison.pairs.iter().map(PointPair::figures).chain(searches));
    let both_have_points = points.iter().all(|side| !side.is_empty());
    // In a large mesh, each step needs the memory of the one before.
    drop(points);
    let assessment = Assessment::new(&figures, threshold);
    drop(figures);
    let compared = assessment.rows().next().is_some();
    if compared {
        let table = change_table::table(&assessment, style);
        text::say(format_args!("{}\n{}", change_table::legend(&files, style), table.trim_end()));
    }
    for file in &files {
        let degraded = mesh::verdict(&file.runs).filter(|verdict| verdict.grade == Grade::Degraded);
        warn(Vec::from_iter(
            degraded.map(|it| format!("the mesh in {} is degraded: {}", file.name, it.headline)),
        ));
    }
    gates.check(&files[1], &assessment)?;
    if compared {
        return Ok(());
    }
    let (lack, cure) = if files.iter().any(|file| file.runs.is_empty()) {
        ("in common", "a check has no figures, so give it to 'report'")
    } else if has_no_pairs && both_have_points {
        (
            "in common",
            "run the same test and sweep for both, or RDS and verbs with the same sizes and no gate here",
        )
    } else {
        ("with a sound run in both", "repeat the runs that failed")
    };
    let cause = format!("{} and {} have no point {lack}", files[0].name, files[1].name);
    Err(Failure::new(cause).cure(cure).within("nothing to compare"))
}

/// Describes every run that did not pass, and says whether its figures are used.
fn problems(file: &ResultFile, points: &[Point]) -> Vec<String> {
    let compared = points.iter().filter(|point| point.start().search.is_none());
    let counted: HashSet<_> = compared.flat_map(Point::counted).map(ptr::from_ref).collect();
    let described = file.runs.iter().filter_map(|run| {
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

fn warn(warnings: Vec<String>) {
    for warning in abridged(warnings) {
        text::warn(format_args!("rds-stress: warning: {}", printable(&warning)));
    }
}
