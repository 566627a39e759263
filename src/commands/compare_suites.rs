//! `compare` for the results of `suite`: the tests whose result differs between two kernels.

use crate::output::change_table::{Style, legend};
use crate::output::markdown::{self, Align};
use crate::results::ResultFile;
use crate::results::run::{Outcome, RecordedRun};
use crate::results::suite::{TestChange, TestHistory};
use crate::util::failure::{Failure, FailureKind, Result};
use crate::util::text::{plural, printable, say, warn};

/// Prints the changes, and returns the failure that `--fail-on-regression` makes of them, if any.
pub fn run(files: &[ResultFile; 2], style: Style) -> Result<Option<Failure>> {
    let [before, after] = files.each_ref().map(TestHistory::all);
    for (file, tests) in files.iter().zip([&before, &after]) {
        if tests.is_empty() {
            return Err(Failure::new(format!("nothing to compare: {} has no test of the suite", file.name))
                .cure("give two files from 'rds-stress suite --output', or two of ordinary runs"));
        }
        let problems = file.runs.iter().filter(|run| is_unfinished(run)).filter_map(RecordedRun::problem);
        let others =
            file.runs.iter().any(|run| !run.is_suite()).then(|| "its ordinary runs are left out".into());
        let doubts = problems.chain(others).map(|doubt| format!("{}: {doubt}", file.name));
        for doubt in file.notes.iter().cloned().chain(doubts) {
            warn(format_args!("rds-stress: warning: {}", printable(&doubt)));
        }
    }
    let changes = TestChange::all(&before, &after);
    if changes.iter().filter(|change| change.after.is_none()).count() == before.len() {
        return Err(Failure::new("nothing to compare: the files have no test in common")
            .cure("run both suites with the same --transport, --only and --exclude"));
    }
    say(legend(files, style).trim_end());
    print(&changes, style);
    let failing = after.iter().filter(|test| test.has_failed()).count();
    let still_failing =
        failing - changes.iter().filter(|it| it.after.is_some_and(TestHistory::has_failed)).count();
    let unchanged = after.len() - changes.iter().filter(|change| change.after.is_some()).count();
    let changed = plural(changes.len() as u64, "test");
    say(format_args!("\n{changed} changed, {unchanged} did not; {still_failing} of those failed in both"));

    let regressions = changes.iter().filter(|change| change.is_regression()).count() as u64;
    let reasons = [
        (regressions > 0).then(|| format!("regression in {}", plural(regressions, "test"))),
        files[1]
            .runs
            .iter()
            .any(is_unfinished)
            .then(|| format!("the suite in {} did not finish", files[1].name)),
    ];
    let reasons = Vec::from_iter(reasons.into_iter().flatten());
    Ok((!reasons.is_empty()).then(|| Failure::of_kind(FailureKind::Missed, reasons.join("; "))))
}

fn is_unfinished(run: &RecordedRun) -> bool {
    run.is_suite() && (run.summary.tests.is_none() || run.outcome == Outcome::Interrupted)
}

fn print(changes: &[TestChange], style: Style) {
    if changes.is_empty() {
        return;
    } else if style == Style::Markdown {
        let columns = ["test", "A", "B", "change", "remark"].map(|heading| (heading, Align::Left));
        let rows = changes.iter().map(|change| change.row().map(|cell| markdown::code(&cell)));
        return say(format_args!("\n{}", markdown::table(columns, rows).trim_end()));
    }
    let mut rows = vec![["test", "A", "B", "", ""].map(String::from)];
    rows.extend(changes.iter().map(|change| change.row().map(|cell| printable(&cell))));
    let [w0, w1, w2] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(200)
    });
    say("");
    for [name, before, after, kind, remark] in &rows {
        let separator = if remark.is_empty() { "" } else { ": " };
        say(format!("{name:w0$}  {before:w1$}  {after:w2$}  {kind}{separator}{remark}").trim_end());
    }
}
