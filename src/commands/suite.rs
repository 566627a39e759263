//! `suite`: runs the chosen tests one after another, and says whether this kernel's RDS works.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use glob::Pattern;
use nix::sys::signal::Signal;
use serde_json::json;

use super::outputs::Outputs;
use crate::output::Raw;
use crate::output::junit::Junit;
use crate::output::progress::ProgressLine;
use crate::output::tap::Tap;
use crate::output::test_lines::TestLines;
use crate::record::kernel_log::{KernelLog, KernelWarning};
use crate::record::test::{PLANNED, SUITE, TestCounts, TestRecord, TestResult};
use crate::record::{Event, EventKind, Host, Record, SCHEMA, Start, Summary, Timestamp, fields_of};
use crate::session::Endpoint;
use crate::stress::plan::TransportChoice;
use crate::suite::catalogue::SuiteTest;
use crate::suite::hunt::{Hunt, HuntOptions, Runner};
use crate::suite::kernel_log::{self, TestLogWatcher};
use crate::suite::selection::{self, Selection};
use crate::suite::site::{Site, SiteOptions, Venue};
use crate::suite::{Outcome, Stop, isolation};
use crate::sys::time::Moment;
use crate::util::failure::{Failure, FailureKind, Result, Status, require_or};
use crate::util::stdout;
use crate::util::text::{plural, say};

pub struct SuiteOutputs {
    pub records: Outputs,
    /// TAP on stdout takes the place of the text.
    pub tap: bool,
    pub junit: Option<PathBuf>,
}

pub struct Options {
    pub site: SiteOptions,
    pub selection: Selection,
    pub expect_fail: Option<PathBuf>,
    pub fail_fast: bool,
    pub repeats: u32,
    /// How long to hunt, in place of running the tests.
    pub hunt: Option<Duration>,
    /// The seed of the first repetition. Each further one takes the next number.
    pub seed: u32,
    pub skip_status: Status,
    pub label: Option<String>,
    /// The beginning of a shell command that runs tests in the same place.
    pub command: String,
}

pub fn list(selection: &Selection, outputs: &SuiteOutputs) -> Result<()> {
    let tests = selection.tests()?;
    if tests.is_empty() {
        return Err(no_test_chosen());
    }
    let width = tests.iter().map(|test| test.name.len()).max().unwrap_or_default();
    for SuiteTest { name, case, .. } in &tests {
        if outputs.records.json {
            say(json!({"type": "listed_test", "name": name, "proves": case.proves}));
        } else {
            say(format_args!("{name:width$}  {}", case.proves));
        }
    }
    Ok(())
}

fn no_test_chosen() -> Failure {
    Failure::new("--transport, --only and --exclude leave no test")
        .cure("see the tests with --list, and give --transport soft for those of soft")
}

/// A mistake in `options` is reported through the outputs, like any other failure.
pub fn run(outputs: &SuiteOutputs, options: Result<Options>) -> Result<()> {
    outputs.records.run(|end| {
        if outputs.tap {
            end.reporter.add(Tap::default());
        } else if !outputs.records.json {
            end.reporter.add(TestLines::default());
        }
        if let Some(path) = &outputs.junit {
            let is_its_own = outputs.records.file.as_ref() != Some(path);
            require_or(is_its_own, "--output and --junit name one file", "give each its own")?;
            end.reporter.add(Junit::create(path)?);
        }
        end.preferences.only_stdout = outputs.records.is_only_stdout() && outputs.junit.is_none();
        let options = &options?;
        let tests = options.selection.tests()?;
        let listed = options.expect_fail.as_deref().map(selection::expected_failures).transpose()?;
        let (listed, began) = (listed.unwrap_or_default(), Moment::now());
        let log_watcher = (options.site.transport != TransportChoice::Soft).then(TestLogWatcher::open);
        let mut suite =
            SuiteRun { options, listed, counts: TestCounts::default(), first_skip: None, log_watcher };
        let verdict = match Site::open(options.site, &mut end.signals) {
            Ok(site) => suite.run(end, site, &tests).and_then(|()| suite.verdict(end)),
            // As for any kselftest, a host that cannot have a lab is skipped. A missing peer is a failure.
            Err(failure) if matches!(options.site.venue, Venue::Lab) && !failure.status().is_signal() => {
                Err(suite.nothing_tested(failure))
            }
            Err(failure) => return Err(failure),
        };
        let mut summary = Summary { time: Timestamp::now(), tests: Some(suite.counts), ..Summary::default() };
        summary.traffic.seconds = Moment::now().since(began).as_secs_f64();
        summary.set_verdict(verdict.as_ref().copied());
        end.reporter.record(&Record::Summary(summary.into()), Raw::default());
        verdict
    })
}

struct SuiteRun<'a> {
    options: &'a Options,
    /// The tests that are expected to fail.
    listed: Vec<Pattern>,
    counts: TestCounts,
    first_skip: Option<String>,
    /// Soft tests no kernel, so it has none.
    log_watcher: Option<TestLogWatcher>,
}

impl SuiteRun<'_> {
    fn run(&mut self, end: &mut Endpoint, mut site: Site, tests: &[SuiteTest]) -> Result<()> {
        let repeats = self.options.repeats;
        let planned = tests.len() * repeats as usize;
        if planned == 0 {
            return Ok(());
        } else if let Some(duration) = self.options.hunt {
            return self.hunt(end, site, tests, duration);
        }
        end.reporter.record(&Record::Start(self.start(planned).into()), Raw::default());
        let (with_peer, here): (Vec<_>, Vec<_>) = tests.iter().partition(|test| site.uses_peer(test));
        let mut progress = ProgressLine::new("test", planned, None);
        for batch in [with_peer, here] {
            for (round, test) in (0..repeats).flat_map(|round| batch.iter().map(move |test| (round, test))) {
                progress.show(&format!(", {}", test.name));
                let record = self.run_test(&mut site, end, test, round)?;
                progress.clear();
                progress.finish_step();
                self.counts.add(record.result);
                self.first_skip = self.first_skip.take().or(record.reason.clone());
                end.reporter.record(&Record::Test(record.into()), Raw::default());
                if self.options.fail_fast && self.counts.fail > 0 {
                    return Ok(());
                } else if end.preferences.only_stdout && stdout::reader_has_gone() {
                    return Err(Failure::interrupted(Signal::SIGPIPE as u8));
                }
            }
            site.dismiss_peer();
        }
        Ok(())
    }

    /// Hunts on the transports of `tests`. The records come at the end, when their number is known.
    fn hunt(
        &mut self,
        end: &mut Endpoint,
        site: Site,
        tests: &[SuiteTest],
        duration: Duration,
    ) -> Result<()> {
        let Options { seed, fail_fast, .. } = *self.options;
        let transports = Vec::from_iter(BTreeSet::from_iter(tests.iter().map(|test| test.transport)));
        let (time, length) = (Timestamp::now(), humantime::format_duration(duration));
        end.reporter.notice(format!("hunting for {length} with seed {seed}"));
        let runner = Runner::new(site, self.options.site, self.log_watcher.as_mut());
        let mut hunt = Hunt::new(runner, HuntOptions { duration, seed, fail_fast }, &transports, end);
        let (ending, results) = (hunt.run(end), hunt.results());
        end.reporter
            .record(&Record::Start(Start { time, ..self.start(results.len()) }.into()), Raw::default());
        if results.is_empty() {
            self.first_skip = Some("a hunt uses none of the chosen transports here".into());
        }
        for result in results {
            let record = TestRecord {
                listed: selection::any_matches(&self.listed, &result.name),
                name: result.name,
                proves: result.proves,
                time: Timestamp::now(),
                seconds: result.seconds,
                seed,
                reproduction: result.reproduction,
                kernel_log: Some(result.kernel_log)
                    .filter(|log| !log.lines.is_empty() || !log.reports.is_empty()),
                ..TestRecord::default()
            };
            let record = TestRecord { command: result.command, ..self.with_outcome(record, result.outcome) };
            self.counts.add(record.result);
            self.first_skip = self.first_skip.take().or(record.reason.clone());
            end.reporter.record(&Record::Test(record.into()), Raw::default());
        }
        ending
    }

    fn run_test(
        &mut self,
        site: &mut Site,
        end: &mut Endpoint,
        test: &SuiteTest,
        round: u32,
    ) -> Result<TestRecord> {
        let (seed, signals) = (self.options.seed.wrapping_add(round), &mut end.signals);
        let context = site.context(test, seed, signals);
        signals.collect();
        signals.interrupt().map_or(Ok(()), |signal| Err(Failure::interrupted(signal)))?;
        let began = Moment::now();
        let outcome = match context {
            Ok(context) => isolation::run(test.case.time_limit, signals, || test.run(&context))?,
            Err(stop) => Err(stop),
        };
        let seconds = Moment::now().since(began).as_secs_f64();
        let log = self.take_kernel_log(end, &format!("during {}", test.name));
        let outcome = kernel_log::judge(outcome, &log);
        let record = TestRecord {
            name: test.name.clone(),
            proves: test.case.proves.into(),
            time: Timestamp::now(),
            seconds,
            kernel_log: Some(log).filter(|log| !log.lines.is_empty() || !log.reports.is_empty()),
            repeat: (self.options.repeats > 1).then_some(round + 1),
            seed,
            listed: selection::any_matches(&self.listed, &test.name),
            ..TestRecord::default()
        };
        Ok(self.with_outcome(record, outcome))
    }

    /// Warns of all in the log that fails no test.
    fn take_kernel_log(&mut self, end: &mut Endpoint, when: &str) -> KernelLog {
        let log = self.log_watcher.as_mut().map(TestLogWatcher::take).unwrap_or_default();
        for warning in log.warnings() {
            let text = match &warning {
                KernelWarning::Report(report) if kernel_log::fatal_report(&log) == Some(report) => continue,
                KernelWarning::NotWatched { .. } if self.counts.tested() == 0 => continue,
                KernelWarning::NotWatched { .. } => warning.to_string(),
                _ => format!("{when}: {warning}"),
            };
            end.reporter.once(Event::now(EventKind::Warning, text));
        }
        log
    }

    fn with_outcome(&self, record: TestRecord, outcome: Outcome) -> TestRecord {
        match outcome {
            Ok(()) => TestRecord { result: TestResult::Pass, ..record },
            Err(Stop::Skip(reason)) => {
                TestRecord { result: TestResult::Skip, reason: Some(reason), ..record }
            }
            Err(Stop::Fail { expected, seen, run }) => TestRecord {
                result: if record.listed { TestResult::ExpectedFail } else { TestResult::Fail },
                expected: Some(expected),
                seen: Some(seen),
                command: Some(format!(
                    "{} --only {} --seed {}",
                    self.options.command, record.name, record.seed
                )),
                run,
                ..record
            },
        }
    }

    fn start(&self, planned: usize) -> Start {
        let Options { site, seed, repeats, label, .. } = self.options;
        let lab = matches!(site.venue, Venue::Lab);
        let options = json!({PLANNED: planned, "seed": seed, "repeat": repeats, "lab": lab,
            "disruptive": lab || site.allows_disruption, "transport": site.transport});
        let peer =
            if let Venue::Peer(connect) = site.venue { connect.to.ip().to_string() } else { String::new() };
        Start {
            schema: SCHEMA,
            time: Timestamp::now(),
            test: SUITE.into(),
            label: label.clone(),
            transport: (site.transport == TransportChoice::Soft).then(|| "soft".into()),
            options: fields_of(&options),
            command_line: std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect(),
            local: Host { address: String::new(), ..crate::host::describe(([0; 4], 0).into()) },
            peer: Host { address: peer, ..Host::default() },
            ..Start::default()
        }
    }

    /// Must come after the site has been taken down, which runs kernel code too.
    fn verdict(&mut self, end: &mut Endpoint) -> Result<()> {
        let when = "after the last test";
        if let Some(report) = kernel_log::fatal_report(&self.take_kernel_log(end, when)) {
            report.lines.iter().for_each(|line| end.reporter.notice(line));
            return Err(Failure::new(report).within(when));
        }
        match (self.counts, &self.first_skip) {
            (TestCounts { fail: count @ 1.., .. }, _) => {
                Err(Failure::new(format!("{} failed", plural(count, "test"))))
            }
            (counts, _) if counts.tested() > 0 => Ok(()),
            (_, Some(reason)) => Err(self.nothing_tested(Failure::new(reason))),
            (_, None) => Err(self.nothing_tested(no_test_chosen())),
        }
    }

    fn nothing_tested(&self, failure: Failure) -> Failure {
        let kind = FailureKind::NothingTested { status: self.options.skip_status };
        Failure { kind, ..failure.within("nothing could be tested") }
    }
}
