//! What results say about the tests of `suite`. A suite is one `start`, a `test` for each test, and
//! one `summary`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::kernel_log::KernelLog;
use super::{Summary, Timestamp};

/// The `test` of a suite's `start` record.
pub const SUITE: &str = "suite";
/// The option of that record which says how many `test` records are to follow.
pub const PLANNED: &str = "tests";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestResult {
    #[default]
    Skip,
    Pass,
    /// It failed, and `--expect-fail` lists it.
    ExpectedFail,
    Fail,
}

impl TestResult {
    pub fn word(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Pass => "pass",
            Self::ExpectedFail => "xfail",
            Self::Fail => "FAIL",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestRecord {
    /// `group/transport/case`.
    pub name: String,
    pub result: TestResult,
    #[serde(default)]
    pub proves: String,
    /// When it ended.
    #[serde(default)]
    pub time: Timestamp,
    #[serde(default)]
    pub seconds: f64,
    /// Which repetition this is, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
    #[serde(default)]
    pub seed: u32,
    /// Whether `--expect-fail` lists it, whatever its result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub listed: bool,
    /// Why it was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
    /// The shell command that repeats a failed test alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// How often that command showed a failure that a hunt found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduction: Option<Reproduction>,
    /// The summary of the run that shows the failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Box<Summary>>,
    /// What the kernel logged meanwhile, if it logged anything about RDS, RDMA, the link or a fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_log: Option<KernelLog>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reproduction {
    pub failed: u32,
    pub runs: u32,
}

impl fmt::Display for Reproduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.failed, crate::util::text::plural(u64::from(self.runs), "run"))
    }
}

impl TestRecord {
    /// The kernel's reports during the test, and then its messages.
    pub fn kernel_lines(&self) -> impl Iterator<Item = &str> {
        let logs = self.kernel_log.iter();
        logs.flat_map(|log| log.reports.iter().flat_map(|report| &report.lines).chain(&log.lines))
            .map(String::as_str)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestCounts {
    pub pass: u64,
    pub fail: u64,
    pub skip: u64,
    pub expected_fail: u64,
}

impl TestCounts {
    pub fn add(&mut self, result: TestResult) {
        *match result {
            TestResult::Skip => &mut self.skip,
            TestResult::Pass => &mut self.pass,
            TestResult::ExpectedFail => &mut self.expected_fail,
            TestResult::Fail => &mut self.fail,
        } += 1;
    }

    pub fn of<'a>(tests: impl IntoIterator<Item = &'a TestRecord>) -> Self {
        let mut counts = Self::default();
        tests.into_iter().for_each(|test| counts.add(test.result));
        counts
    }

    /// The tests that came to a verdict on the kernel.
    pub fn tested(&self) -> u64 {
        self.pass + self.fail + self.expected_fail
    }

    pub fn total(&self) -> u64 {
        self.tested() + self.skip
    }
}

impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, ", self.pass, self.fail)?;
        if self.expected_fail > 0 {
            write!(f, "{} failed as expected, ", self.expected_fail)?;
        }
        write!(f, "{} skipped", self.skip)
    }
}
