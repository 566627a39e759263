//! Sorts lines of the kernel's log into reports and single messages. It does no I/O and reads no
//! clock, and it gives out each report exactly once.

use std::time::Duration;

use super::kmsg::LogLine;
use super::syntax::{self, Frame};
use crate::record::kernel_log::{KernelCode, KernelReport, LogTopic, ReportKind};

/// A report that has no end marker is over when no line has been added to it for this long.
const QUIET: Duration = Duration::from_millis(400);
/// It is also over this long after its headline, since a busy log is never quiet.
const LONGEST_REPORT: Duration = Duration::from_secs(3);
/// Later lines still count for the attribution.
const LINES_KEPT: usize = 150;
const MOST_OPEN: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum LogEntry {
    Message { topic: LogTopic, line: LogLine },
    Report(KernelReport),
}

#[derive(Default)]
pub struct Classifier {
    /// The reports that may still get lines, oldest first.
    open: Vec<OpenReport>,
    entries: Vec<LogEntry>,
}

struct OpenReport {
    report: KernelReport,
    caller: Option<String>,
    /// When its first and its latest line were read.
    opened: Duration,
    extended: Duration,
    has_frames: bool,
    /// The frames that now come are those of an interrupted task, which is not to blame.
    is_below_interrupt: bool,
}

impl Classifier {
    /// `now` is when the line was read, by any clock that [`Self::expire`] is given too.
    pub fn push(&mut self, line: LogLine, now: Duration) {
        let headline = syntax::headline(&line.text);
        // Without caller IDs, a line is taken for the newest report's.
        let newest = self.open.iter().rposition(|open| open.caller == line.caller);
        match (headline, newest) {
            (Some(kind), Some(index)) if self.open[index].continues_with(kind) => {
                self.open[index].add(&line, now)
            }
            (Some(kind), _) => {
                // One that has an end marker stays open, since two CPUs may be reporting at once.
                if let Some(index) = newest.filter(|index| !self.open[*index].awaits_marker()) {
                    self.close(index);
                } else if self.open.len() == MOST_OPEN {
                    self.close(0);
                }
                self.open.push(OpenReport::new(kind, &line, now));
            }
            (None, _) => {
                let is_of_report = newest.is_some() && syntax::is_lock_site(&line.text);
                match (syntax::topic(&line.text).filter(|_| !is_of_report), newest) {
                    (Some(topic), _) => self.entries.push(LogEntry::Message { topic, line }),
                    (None, Some(index)) => {
                        self.open[index].add(&line, now);
                        if syntax::ends_report(self.open[index].report.kind, &line.text) {
                            self.close(index);
                        }
                    }
                    (None, None) => {}
                }
            }
        }
    }

    /// Ends the reports that have waited long enough for more lines. `Duration::MAX` ends them all.
    pub fn expire(&mut self, now: Duration) {
        let is_over = |open: &OpenReport| now >= (open.extended + QUIET).min(open.opened + LONGEST_REPORT);
        while let Some(index) = self.open.iter().position(is_over) {
            self.close(index);
        }
    }

    pub fn has_open_report(&self) -> bool {
        !self.open.is_empty()
    }

    /// The messages and the ended reports since the last call.
    pub fn take(&mut self) -> Vec<LogEntry> {
        std::mem::take(&mut self.entries)
    }

    fn close(&mut self, index: usize) {
        self.entries.push(LogEntry::Report(self.open.remove(index).report));
    }
}

impl OpenReport {
    fn new(kind: ReportKind, line: &LogLine, now: Duration) -> Self {
        let mut open = Self {
            report: KernelReport { kind, headline: line.text.clone(), ..KernelReport::default() },
            caller: line.caller.clone(),
            opened: now,
            extended: now,
            has_frames: false,
            is_below_interrupt: false,
        };
        open.add(line, now);
        open
    }

    /// One fault can have several headlines before its stack: a corrupt list is followed by a
    /// `WARNING` or a `BUG`, and a `BUG` by an oops.
    fn continues_with(&self, next: ReportKind) -> bool {
        use ReportKind::{Bug, Corruption, Oops, Warning};
        !self.has_frames
            && matches!((self.report.kind, next), (Corruption, Warning | Bug | Oops) | (Bug | Oops, Oops))
    }

    fn awaits_marker(&self) -> bool {
        !matches!(self.report.kind, ReportKind::Lockdep | ReportKind::HungTask | ReportKind::Lockup)
    }

    fn add(&mut self, line: &LogLine, now: Duration) {
        self.extended = now;
        if self.report.lines.len() < LINES_KEPT {
            self.report.lines.push(line.to_string());
        }
        self.report.code = self.report.code.max(self.attribute(&line.text));
    }

    /// The code that this line blames. The list of modules and the name of the task blame none.
    fn attribute(&mut self, text: &str) -> KernelCode {
        let kind = self.report.kind;
        if let Some(frame) = Frame::parse(text) {
            self.has_frames = true;
            // A lockup is found by a timer interrupt, so there the interrupted code is the one at fault.
            self.is_below_interrupt |= frame.is_interrupt_entry() && kind != ReportKind::Lockup;
            return if self.is_below_interrupt { KernelCode::Other } else { frame.code() };
        }
        self.is_below_interrupt &= !syntax::separates_stacks(text);
        if syntax::headline(text).is_some() || (kind == ReportKind::Lockdep && syntax::is_lock_site(text)) {
            syntax::code_named(text)
        } else {
            syntax::workqueue_code(text).unwrap_or_default()
        }
    }
}
