//! Sorts lines of the kernel's log into reports and single messages. It does no I/O and reads no
//! clock, and it gives out each report exactly once.

use std::time::Duration;

use super::kmsg::LogLine;
use super::syntax::{self, Frame};
use super::topics::DeviceNames;
use crate::record::kernel_log::{KernelCode, KernelReport, LogTopic, ReportKind};

/// A report that did not begin with "cut here" is over when no line has been added to it for this long.
const QUIET: Duration = Duration::from_millis(400);
/// A report is over this long after its first line, since a busy log is never quiet.
const LONGEST_REPORT: Duration = Duration::from_secs(3);
/// One that began with "cut here" and has blamed nobody yet gets this long, since a slow console can hold it up.
const LONGEST_UNATTRIBUTED: Duration = Duration::from_secs(60);
/// Later lines still count for the attribution.
const LINES_KEPT: usize = 300;
const MOST_OPEN: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LogEntry {
    Message { topic: LogTopic, line: LogLine },
    Report(KernelReport),
}

#[derive(Default)]
pub(crate) struct Classifier {
    pub(super) devices: DeviceNames,
    /// The reports that may still get lines, oldest first.
    open: Vec<OpenReport>,
    entries: Vec<LogEntry>,
}

struct OpenReport {
    report: KernelReport,
    /// Who prints it: one task or CPU, and in a lockup also the CPUs that are asked for their stacks.
    callers: Vec<Option<String>>,
    /// When its first and its latest line were read.
    opened: Duration,
    extended: Duration,
    began_with_cut: bool,
    has_headline: bool,
    has_frames: bool,
    /// The lines that now come are the stacks of other CPUs, which are not to blame.
    is_at_bystanders: bool,
    /// The frames that now come are those of an interrupted task, which is not to blame.
    is_below_interrupt: bool,
}

impl Classifier {
    /// `now` is when the line was read, by any clock that [`Self::expire`] is given too.
    pub(crate) fn push(&mut self, line: LogLine, now: Duration) {
        let headline = syntax::headline(&line.text);
        let begins_report = headline.is_some() || syntax::is_cut_here(&line.text);
        match self.report_of(&line) {
            // A leak is reported in one line, which may come in the middle of another report.
            _ if headline == Some(ReportKind::Leak) => {
                self.entries.push(LogEntry::Report(OpenReport::new(&line, now).report));
            }
            Some(index) if !begins_report => self.extend(index, line, now),
            Some(index) if self.open[index].continues_with(headline) => self.open[index].add(&line, now),
            newest if begins_report => {
                // One that has an end marker stays open, since two CPUs may be reporting at once.
                if let Some(index) = newest.filter(|index| !self.open[*index].awaits_marker()) {
                    self.close(index);
                } else if self.open.len() == MOST_OPEN {
                    self.close(0);
                }
                self.open.push(OpenReport::new(&line, now));
            }
            _ => {
                self.entries.extend(self.devices.topic(&line).map(|topic| LogEntry::Message { topic, line }))
            }
        }
    }

    /// The open report that a line can belong to. Without caller IDs, that is the newest.
    fn report_of(&mut self, line: &LogLine) -> Option<usize> {
        let own = self.open.iter().rposition(|open| open.callers.contains(&line.caller));
        if own.is_some() || !syntax::begins_cpu_backtrace(&line.text) {
            return own;
        }
        let lockup = self.open.iter().rposition(|open| open.report.kind == ReportKind::Lockup)?;
        self.open[lockup].callers.push(line.caller.clone());
        Some(lockup)
    }

    /// A report keeps every line up to its end. A line about RDS, RDMA or the link may have come in
    /// between by chance, so it is a message as well.
    fn extend(&mut self, index: usize, line: LogLine, now: Duration) {
        let open = &mut self.open[index];
        open.add(&line, now);
        let is_end = syntax::ends_report(open.report.kind, &line.text);
        let may_be_message = open.has_headline && !syntax::is_lock_site(&line.text);
        let topic = self.devices.topic(&line).filter(|topic| may_be_message && *topic != LogTopic::Other);
        self.entries.extend(topic.map(|topic| LogEntry::Message { topic, line }));
        if is_end {
            self.close(index);
        }
    }

    /// Ends the reports that have waited long enough for more lines. `Duration::MAX` ends them all.
    pub(crate) fn expire(&mut self, now: Duration) {
        let is_over = |open: &OpenReport| {
            let is_undecided = open.began_with_cut && open.report.code == KernelCode::Other;
            let longest = if is_undecided { LONGEST_UNATTRIBUTED } else { LONGEST_REPORT };
            now >= open.opened + longest || !open.began_with_cut && now >= open.extended + QUIET
        };
        while let Some(index) = self.open.iter().position(is_over) {
            self.close(index);
        }
    }

    pub(crate) fn has_open_report(&self) -> bool {
        !self.open.is_empty()
    }

    /// The messages and the ended reports since the last call.
    pub(crate) fn take(&mut self) -> Vec<LogEntry> {
        std::mem::take(&mut self.entries)
    }

    fn close(&mut self, index: usize) {
        self.entries.push(LogEntry::Report(self.open.remove(index).report));
    }
}

impl OpenReport {
    /// `line` is a headline, or "cut here".
    fn new(line: &LogLine, now: Duration) -> Self {
        let mut open = Self {
            report: KernelReport::default(),
            callers: vec![line.caller.clone()],
            opened: now,
            extended: now,
            began_with_cut: syntax::is_cut_here(&line.text),
            has_headline: false,
            has_frames: false,
            is_at_bystanders: false,
            is_below_interrupt: false,
        };
        open.add(line, now);
        open
    }

    /// One fault can have several openings before its stack: a corrupt list is followed by "cut here"
    /// and a `WARNING` or a `BUG`, and a `BUG` by an oops. `next` is `None` for "cut here".
    fn continues_with(&self, next: Option<ReportKind>) -> bool {
        use ReportKind::{Bug, Corruption, Oops, Warning};
        let is_sequel = matches!(
            (self.report.kind, next),
            (Corruption, None | Some(Warning | Bug | Oops)) | (Bug | Oops, Some(Oops))
        );
        !self.has_frames && (is_sequel || !self.has_headline)
    }

    fn awaits_marker(&self) -> bool {
        use ReportKind::{FailedAllocation, HungTask, Lockdep, Lockup};
        !matches!(self.report.kind, Lockdep | HungTask | Lockup | FailedAllocation)
    }

    fn add(&mut self, line: &LogLine, now: Duration) {
        self.extended = now;
        if self.report.lines.len() < LINES_KEPT {
            self.report.lines.push(line.to_string());
        }
        if !self.has_headline {
            self.look_for_headline(&line.text);
        }
        self.report.code = self.report.code.max(self.attribute(&line.text));
    }

    /// Until a known headline comes, the first line after "cut here" stands in for it.
    fn look_for_headline(&mut self, text: &str) {
        let kind = syntax::headline(text);
        if kind.is_some() || self.report.lines.len() <= 2 {
            self.report.headline = text.into();
            self.report.kind = kind.unwrap_or_default();
            self.has_headline = kind.is_some();
        }
    }

    /// The code that this line blames. The list of modules and the name of the task blame none.
    fn attribute(&mut self, text: &str) -> KernelCode {
        let kind = self.report.kind;
        // An RCU stall shows only the CPUs that are stalled. Other reports show the culprit first.
        self.is_at_bystanders |= self.has_frames
            && syntax::begins_cpu_backtrace(text)
            && !syntax::is_rcu_stall(&self.report.headline);
        if self.is_at_bystanders {
            return KernelCode::Other;
        }
        if let Some(frame) = Frame::parse(text) {
            self.has_frames = true;
            // A lockup is found by a timer interrupt, so there the interrupted code is the one at fault.
            self.is_below_interrupt |= frame.is_interrupt_entry() && kind != ReportKind::Lockup;
            return if self.is_below_interrupt { KernelCode::Other } else { frame.code() };
        }
        self.is_below_interrupt &= !syntax::separates_stacks(text);
        let is_message_of_warning = !self.has_headline && !self.has_frames;
        if let Some(code) = syntax::workqueue_code(text) {
            code
        } else if is_message_of_warning
            || syntax::headline(text).is_some()
            || (kind == ReportKind::Lockdep && syntax::is_lock_site(text))
        {
            syntax::code_named(text)
        } else {
            KernelCode::Other
        }
    }
}
