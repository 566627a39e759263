//! The suite's output for people: a line for each test, and the account of each failure.

use super::{Raw, Sink, evidence};
use crate::failure::Result;
use crate::record::test::{FailureReason, PLANNED, TestRecord, TestResult};
use crate::record::{Event, EventKind, Host, Record, Start, Summary};
use crate::text::{plural, printable, say, warn};

const BRIEF_LINES: usize = 40;

#[derive(Default)]
pub(crate) struct TestLines {
    failed: Vec<String>,
}

impl Sink for TestLines {
    fn record(&mut self, record: &Record, _: Raw<'_>) -> Result<()> {
        match record {
            Record::Start(start) => say(heading(start)),
            Record::Test(test) => self.show(test),
            Record::Event(event) if event.kind == EventKind::Warning => {
                warn(format_args!("rds-stress: warning: {}", printable(&event.text)))
            }
            Record::Event(Event { kind: EventKind::TestStarted { .. }, .. }) => {}
            Record::Event(event) => say(printable(&event.text)),
            Record::Summary(summary) => self.conclude(summary),
            Record::Interval(_) => {}
        }
        Ok(())
    }
}

impl TestLines {
    fn show(&mut self, test: &TestRecord) {
        let remark = match test.result {
            TestResult::Skip => format!(": {}", test.reason.as_deref().unwrap_or_default()),
            TestResult::Pass if test.flaky.is_some() => {
                format!(" ({:.2} s): at first, {}", test.seconds, test.remark().unwrap_or_default())
            }
            TestResult::Pass if test.listed => {
                format!(" ({:.2} s), although --expect-fail lists it", test.seconds)
            }
            TestResult::Pass | TestResult::Fail => format!(" ({:.2} s)", test.seconds),
            TestResult::ExpectedFail => {
                format!(" ({:.2} s): {}", test.seconds, test.seen.as_deref().unwrap_or_default())
            }
        };
        say(printable(&format!("{:5} {}{remark}", test.word(), test.name)));
        if test.result == TestResult::Fail {
            account(test, Detail::Brief).iter().for_each(|line| say(format_args!("      {line}")));
            if !self.failed.contains(&test.name) {
                self.failed.push(test.name.clone());
            }
        }
    }

    fn conclude(&mut self, summary: &Summary) {
        let Some(counts) = summary.tests.filter(|counts| counts.total() > 0) else { return };
        say("");
        self.failed.drain(..).for_each(|name| say(format_args!("failed: {name}")));
        say(format_args!("{} in {:.1} s: {counts}", plural(counts.total(), "test"), summary.traffic.seconds));
    }
}

/// A hunt has no such number.
pub(super) fn planned(start: &Start) -> Option<u64> {
    start.options.get(PLANNED).and_then(|count| count.as_u64())
}

pub(super) fn heading(start: &Start) -> String {
    let kernel = start.local.kernel.as_deref().unwrap_or("an unknown kernel");
    let place =
        if start.transport.is_some() { "the soft transport, and none of a kernel's RDS" } else { kernel };
    let peer = Some(&start.peer.address).filter(|address| !address.is_empty());
    let peer = peer.map_or(String::new(), |address| format!(", against {address}"));
    let seed = start.options.get("seed").map_or(String::new(), |seed| format!(", seed {seed}"));
    let work = planned(start).map_or("random runs".into(), |count| plural(count, "test"));
    printable(&format!("{work} of {place}{peer}{seed}"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Only the beginning of the evidence and of the kernel's log, so that other results stay in sight.
    Brief,
    Full,
}

/// What is known of a failure, as lines that are safe to print.
pub(crate) fn account(test: &TestRecord, detail: Detail) -> Vec<String> {
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    let run = test.run.as_deref();
    let parts = [
        ("checks:", test.proves.clone()),
        ("reason:", failure_reason(test)),
        ("expected:", text(&test.expected)),
        ("seen:", text(&test.seen)),
        ("run:", run.map(describe_run).unwrap_or_default()),
        (
            "evidence:",
            run.map(|run| evidence::text(&evidence::ends_of(run, &Host::default()))).unwrap_or_default(),
        ),
        ("kernel:", Vec::from_iter(test.kernel_lines()).join("\n")),
        ("repeat:", text(&test.command)),
    ];
    let mut account = Vec::new();
    for (label, text) in parts {
        let mut lines = Vec::from_iter(text.lines());
        if detail == Detail::Brief && lines.len() > BRIEF_LINES {
            lines.splice(
                BRIEF_LINES..,
                ["[for the rest, use --output FILE and 'rds-stress report --text FILE']"],
            );
        }
        let labelled = [label].into_iter().chain(std::iter::repeat("")).zip(lines);
        account.extend(labelled.map(|(label, line)| printable(format!("{label:9} {line}").trim_end())));
    }
    account
}

/// It is empty in the records of a release that stored none.
pub(crate) fn failure_reason(test: &TestRecord) -> String {
    let words = test.failure.map(FailureReason::words).unwrap_or_default();
    if test.listed && test.result == TestResult::Fail {
        format!("{words}, which --expect-fail does not excuse")
    } else {
        words.into()
    }
}

fn describe_run(run: &Summary) -> String {
    let (sent, answered) = (plural(run.totals.requests_sent, "request"), run.totals.acks_received);
    let resets = plural(run.resets, "reset");
    let figures =
        format!("{sent} sent and {answered} answered in {:.2} s, with {resets}", run.traffic.seconds);
    let findings = run.warnings.iter().filter(|warning| warning.is_finding());
    findings.fold(figures, |text, finding| format!("{text}\n{finding}"))
}
