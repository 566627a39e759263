//! One run as it was read back, and how far its figures can be trusted.

use std::borrow::Cow;
use std::rc::Rc;

use super::figures::RunFigures;
use super::intervals::{IntervalFigures, Timeline};
use super::suite::StartedTest;
use super::{fields, mesh};
use crate::failure::Status;
use crate::record::test::{SUITE, TestRecord, TestResult};
use crate::record::{Event, EventKind, Fields, Start, Summary};
use crate::text::plural;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileFormat {
    #[default]
    Json,
    /// A saved table has a mean round trip, and few options or none.
    Classic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RunEnding {
    Passed,
    /// The run was sound, but it missed a gate.
    Missed,
    /// The run was sound until a signal ended it.
    Interrupted,
    /// It has no summary; the figures are those of its whole intervals.
    CutOff,
    /// It has no summary yet, and its writer is alive. The figures are those of its whole intervals.
    Running,
    Failed,
}

impl RunEnding {
    pub fn of(summary: &Summary) -> Self {
        match summary.status {
            _ if recorded_failure(summary).is_some() => Self::Failed,
            Status::OK if summary.ok && summary.error.is_none() => Self::Passed,
            // A suite has this status when it could test nothing.
            Status::MISSED if summary.tests.is_none() => Self::Missed,
            status if status.is_signal() => Self::Interrupted,
            _ => Self::Failed,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Missed => "missed a gate",
            Self::Interrupted => "interrupted",
            Self::CutOff => "cut off",
            Self::Running => "running",
            Self::Failed => "failed",
        }
    }

    pub fn lacks_summary(self) -> bool {
        matches!(self, Self::CutOff | Self::Running)
    }

    /// Whether the run measured all that it set out to.
    pub fn is_complete(self) -> bool {
        matches!(self, Self::Passed | Self::Missed)
    }
}

/// What a summary holds that no sound run has, whatever its `ok` says.
fn recorded_failure(summary: &Summary) -> Option<String> {
    let ends = [summary].into_iter().chain(summary.peer.as_deref());
    let mut faults = ends.flat_map(|end| end.flows.iter().map(|flow| &flow.faults).chain([&end.faults]));
    if let Some(faults) = faults.find(|faults| faults.any()) {
        return Some(format!("found {faults}"));
    }
    let failed_tests = summary.tests.map(|tests| tests.fail).filter(|failed| *failed > 0);
    let failed_peer =
        summary.peer.as_deref().filter(|peer| summary.ok && RunEnding::of(peer) == RunEnding::Failed);
    failed_tests
        .map(|failed| format!("{} failed", plural(failed, "test")))
        .or_else(|| failed_peer?.error.clone())
}

/// Most links of a mesh are thinned, and share a `start` and a `summary` that hold little. Whatever looks
/// at every run must therefore use `figures`, `error` and [`Self::point`].
#[derive(Debug)]
pub struct RecordedRun {
    pub format: FileFormat,
    /// The line of its file on which it begins.
    pub line: usize,
    /// This holds defaults if the file has no `start` record for this run.
    pub start: Rc<Start>,
    /// The hosts of a thinned link, which are null in the point of its `start`.
    pub thinned_ends: Option<Rc<[String; 2]>>,
    /// It is equal for runs whose significant options are.
    pub options_digest: u64,
    pub intervals: Vec<IntervalFigures>,
    pub timeline: Timeline,
    pub events: Vec<Event>,
    /// Only a suite has any.
    pub tests: Vec<TestRecord>,
    pub started_test: Option<StartedTest>,
    pub summary: Rc<Summary>,
    pub figures: RunFigures,
    pub error: Option<String>,
    pub outcome: RunEnding,
    /// Each named flow as a run of its own.
    pub flows: Vec<RecordedRun>,
}

impl RecordedRun {
    /// Makes a run that has no intervals, events, tests or flows yet.
    pub fn new(format: FileFormat, line: usize, start: Start, summary: Summary, outcome: RunEnding) -> Self {
        Self {
            format,
            line,
            options_digest: fields::digest(&start.options),
            figures: RunFigures::of(&start, &summary, outcome),
            error: summary.error.clone().or_else(|| recorded_failure(&summary)),
            start: start.into(),
            summary: summary.into(),
            outcome,
            thinned_ends: None,
            intervals: Vec::new(),
            timeline: Timeline::default(),
            events: Vec::new(),
            tests: Vec::new(),
            started_test: None,
            flows: Vec::new(),
        }
    }

    /// Fails a run whose summary says that it was sound, if a fault or a failed test was recorded before that.
    pub fn heed_records(&mut self) {
        let fault = self.events.iter().find(|event| matches!(event.kind, EventKind::Fault { .. }));
        let test = self.tests.iter().find(|test| test.result == TestResult::Fail);
        let cause =
            fault.map(|event| event.text.clone()).or(test.map(|test| format!("{} failed", test.name)));
        if cause.is_some() && self.outcome.is_complete() {
            self.outcome = RunEnding::Failed;
            self.error = cause;
        }
    }

    /// Its flows, or else the run itself. The percentiles of several flows together describe none of them.
    pub fn measured(&self) -> &[Self] {
        if self.flows.is_empty() { std::slice::from_ref(self) } else { &self.flows }
    }

    pub fn point(&self) -> Cow<'_, Fields> {
        self.with_ends(&self.start.point)
    }

    /// Puts the hosts of a thinned link back into its point, or into coordinates made from that.
    pub fn with_ends<'a>(&self, point: &'a Fields) -> Cow<'a, Fields> {
        let mut point = Cow::Borrowed(point);
        for (key, host) in self.thinned_ends.iter().flat_map(|ends| mesh::ENDS.iter().zip(&**ends)) {
            point.to_mut()[*key] = host.as_str().into();
        }
        point
    }

    pub fn is_suite(&self) -> bool {
        self.start.test == SUITE
    }

    /// Whether it missed a gate as a step of `--find-rate`, where that is nothing wrong.
    pub fn is_missed_trial(&self) -> bool {
        self.start.search.is_some() && self.outcome == RunEnding::Missed
    }

    /// Whether it ended before its options were recorded.
    pub fn was_refused(&self) -> bool {
        self.outcome != RunEnding::Passed
            && self.start.options.is_empty()
            && self.start.point.is_empty()
            && self.figures.seconds == 0.0
    }

    /// Says what sets the run apart in a sweep or a mesh. The name of a plain run is empty.
    pub fn name(&self) -> String {
        let repeat = self.start.repeat.map(|repeat| format!(" #{repeat}")).unwrap_or_default();
        format!("{}{repeat}", fields::describe(&*self.point())).trim().into()
    }

    /// Says what went wrong in a run that did not pass, as in "depth=16 failed: the peer is gone".
    pub fn problem(&self) -> Option<String> {
        let seconds = self.figures.seconds;
        let cause = match self.outcome {
            RunEnding::Passed => return None,
            _ if self.is_missed_trial() => return None,
            RunEnding::CutOff | RunEnding::Running if self.is_suite() => {
                format!("no summary after {}", plural(self.tests.len() as u64, "test"))
            }
            RunEnding::CutOff if self.format == FileFormat::Classic => {
                format!("no average after {seconds:.1} s")
            }
            RunEnding::CutOff => format!("no summary after {seconds:.1} s"),
            RunEnding::Running => format!("{seconds:.1} s measured so far"),
            _ => self.error.clone().unwrap_or_else(|| "no cause was recorded".into()),
        };
        let name = Some(self.name()).filter(|name| !name.is_empty()).unwrap_or_else(|| "run".into());
        // The error of a run that missed a gate says so itself.
        let outcome = if self.outcome == RunEnding::Missed { "" } else { self.outcome.words() };
        Some(format!("{}: {cause}", format!("{name} {outcome}").trim_end()))
    }
}
