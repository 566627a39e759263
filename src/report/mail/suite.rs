//! The account of a suite: its counts, each failure with its evidence, and the host.

use super::{MOST_LISTED_RUNS, host_facts};
use crate::output::evidence::{self, Occurrence};
use crate::output::page::TextPage;
use crate::output::shell;
use crate::output::test_lines::failure_reason;
use crate::record::Host;
use crate::record::test::{TestCounts, TestRecord, TestResult};
use crate::results::run::RecordedRun;

const MOST_TOLD_FAILURES: usize = 10;

pub(crate) fn write(page: &mut TextPage, run: &RecordedRun) {
    page.paragraph(&format!("{}.", TestCounts::of(&run.tests)));
    if run.outcome.lacks_summary() {
        let last = run.tests.last().map_or("its start", |test| &test.name);
        page.paragraph(&format!("The file ends after {last}, before the suite does."));
    }
    run.error.iter().for_each(|error| page.paragraph(&format!("The suite ended with: {error}")));
    let with = |result| run.tests.iter().filter(move |test| test.result == result);
    for (result, lead) in [(TestResult::Fail, "Failed:"), (TestResult::ExpectedFail, "Failed as expected:")] {
        if with(result).next().is_some() {
            page.paragraph(lead);
            page.items(with(result).map(|test| &test.name), MOST_LISTED_RUNS);
        }
    }
    let mut flaky = run.tests.iter().filter_map(|test| Some((&test.name, test.flaky.as_ref()?))).peekable();
    if flaky.peek().is_some() {
        page.paragraph("Flaky, since they passed only after a retry:");
        page.items(flaky.map(|(name, seen)| format!("{name}: at first, {seen}")), MOST_LISTED_RUNS);
    }
    page.heading("On what");
    page.field("started", &run.start.time.0);
    page.field("label", run.start.label.as_deref().unwrap_or_default());
    host_facts(&run.start.local).iter().for_each(|(name, value)| page.field(name, value));
    page.field("peer", &run.start.peer.address);
    page.field("command", &shell::one_line(&run.start.command_line));
    with(TestResult::Fail).take(MOST_TOLD_FAILURES).for_each(|test| write_failure(page, test));
    if with(TestResult::Fail).count() > MOST_TOLD_FAILURES {
        page.paragraph(&format!("Only the first {MOST_TOLD_FAILURES} failures are told in full."));
    }
}

fn write_failure(page: &mut TextPage, test: &TestRecord) {
    page.heading(&format!("FAILED, {}", test.name));
    page.field("checks", &test.proves);
    page.field("reason", &failure_reason(test));
    for (name, text) in [("expected", &test.expected), ("seen", &test.seen), ("repeat", &test.command)] {
        text.iter().flat_map(|text| text.lines()).for_each(|line| page.field(name, line));
    }
    let mut logged = test.kernel_lines().peekable();
    if logged.peek().is_some() {
        page.paragraph("The kernel logged meanwhile:");
        logged.for_each(|line| page.hanging("  | ", line));
    }
    if let Some(summary) = &test.run {
        evidence::write(page, &Occurrence::all(&evidence::ends_of(summary, &Host::default())));
    }
}
