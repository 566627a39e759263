//! The supervisor's watch over the kernel log. It turns entries into events, warnings and the
//! run's failure. The runs on one control connection read the log with one watcher, one after the
//! other, so each report belongs to exactly one of them.

use std::time::Duration;

use super::{Detector, Finding, Input, Tick};
use crate::failure::Failure;
use crate::host::kernel_log::{Condenser, LogEntry, LogWatcher};
use crate::record::kernel_log::{
    KernelEvent, KernelLog, KernelReport, KernelWarning, LogTopic, ReportKind, merge_lines,
};
use crate::record::{EventKind, Role, Summary, Warning};
use crate::supervisor::evidence::{Capture, Subject};
use crate::supervisor::run::Run;
use crate::supervisor::verdict::Ground;
use crate::supervisor::{Profile, Session};
use crate::sys::time::Moment;
use crate::text::plural;

const EVENTS_PER_PERIOD: u32 = 20;
/// Messages about other things get events only while fewer than this many are spent.
const UNRELATED_PER_PERIOD: u32 = 5;
const RATION_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct KernelWatch {
    /// There is none with `--ignore-kernel-log`.
    watcher: Option<LogWatcher>,
    condenser: Condenser,
    /// The peer is to learn nothing of the log but the kind of report that failed the run.
    is_private: bool,
    is_in_lab: bool,
    latest_report: Vec<String>,
    /// The first report that fails the run.
    fatal: Option<KernelReport>,
    has_failed_run: bool,
    ration: EventRation,
}

impl KernelWatch {
    pub(crate) fn new(session: &mut Session<'_>) -> Self {
        let preferences = session.preferences;
        let mut watcher = (!preferences.ignore_kernel_log)
            .then(|| session.log_watcher.take().unwrap_or_else(LogWatcher::open));
        if let Some(watcher) = &mut watcher {
            watcher.follow_devices_of(session.peer.local_address());
        }
        let mut watch = Self {
            watcher,
            condenser: Condenser::default(),
            is_private: session.role == Role::Passive && !preferences.share_kernel_log,
            is_in_lab: preferences.is_in_lab,
            latest_report: Vec::new(),
            fatal: None,
            has_failed_run: false,
            ration: EventRation::default(),
        };
        watch.note_unseen();
        watch
    }

    /// This end's summary as the peer may see it. Anyone who can connect is a passive end's client, and
    /// the log has other users' addresses and the kernel's own.
    pub(crate) fn summary_for_peer(&self, summary: &Summary) -> Summary {
        let mut shared = summary.clone();
        if self.is_private {
            shared.kernel_log = shared.kernel_log.map(|log| KernelLog {
                watched: log.watched,
                not_watched_because: log.not_watched_because,
                records_lost: log.records_lost,
                reports: self.fatal.iter().map(KernelReport::without_text).collect(),
                ..KernelLog::default()
            });
            shared.warnings.retain(|warning| !matches!(warning, Warning::Kernel(_)));
            shared.evidence.iter_mut().for_each(|evidence| evidence.kernel_log.clear());
        }
        shared
    }

    fn note_unseen(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            self.condenser.add_unseen(watcher.take_unseen());
        }
    }

    /// In the lab all faults are the run's, whoever's code they name.
    fn fails_run(&self, report: &KernelReport, profile: &Profile) -> bool {
        if self.is_in_lab {
            report.kind != ReportKind::FailedAllocation
        } else {
            profile.kernel_rds && report.blames_rds_or_rdma()
        }
    }

    /// Keeps an entry for the summary, and returns the events that the ration allows, with their texts.
    fn record(&mut self, entry: LogEntry, profile: &Profile, now: Moment) -> Vec<(EventKind, String)> {
        let is_kept = self.condenser.add(&entry);
        let mut events = Vec::new();
        match entry {
            LogEntry::Message { topic, line } => {
                let limit = if topic == LogTopic::Other { UNRELATED_PER_PERIOD } else { EVENTS_PER_PERIOD };
                if self.ration.admit(now, limit) {
                    let event = KernelEvent::Message { topic, line: line.to_string() };
                    events.push((EventKind::Kernel(event), format!("the kernel logged \"{}\"", line.text)));
                }
            }
            LogEntry::Report(report) => {
                let fails_run = self.fails_run(&report, profile);
                // A flood of messages must not cost the first reports their events.
                if is_kept || self.ration.admit(now, EVENTS_PER_PERIOD) {
                    let event = KernelEvent::Report { kind: report.kind, code: report.code, fails_run };
                    events.push((EventKind::Kernel(event), report.to_string()));
                }
                if fails_run && self.fatal.is_none() {
                    // Neither the failure nor the peer will quote the report, so this end's output has to.
                    let whole = || format!("{report}\n{}", report.lines.join("\n"));
                    events.extend(self.is_private.then(|| (EventKind::Warning, whole())));
                    self.fatal = Some(report.clone());
                }
                self.latest_report = report.lines;
            }
        }
        events
    }

    fn read(&mut self, tick: &Tick, read: fn(&mut LogWatcher) -> Vec<LogEntry>) -> Vec<Finding> {
        let entries = self.watcher.as_mut().map(read).unwrap_or_default();
        let events = entries.into_iter().flat_map(|entry| self.record(entry, tick.run.profile, tick.now));
        events.map(|(kind, text)| Finding::Event { kind, when: tick.now, text }).collect()
    }

    fn report_left_out(&mut self, now: Moment) -> Option<Finding> {
        let count = std::mem::take(&mut self.ration.left_out);
        (count > 0).then(|| Finding::Event {
            kind: EventKind::Kernel(KernelEvent::LeftOut { count }),
            when: now,
            text: format!("left out {} of the kernel", plural(count, "more message")),
        })
    }

    /// Fails the run, once, if a report is to fail it.
    fn fail_run(&mut self, tick: &Tick) -> Vec<Finding> {
        let Some(report) = self.fatal.as_ref().filter(|_| !self.has_failed_run) else { return Vec::new() };
        self.has_failed_run = true;
        // A failure reaches the peer in several ways, so that of a private log quotes nothing from it.
        let failure = if self.is_private {
            Failure::new(report.without_text())
                .cure("see the passive end's output or its host's dmesg, or give that end --share-kernel-log")
        } else {
            Failure::new(report)
                .cure("see dmesg on that host for the trace, or give that end --ignore-kernel-log")
        };
        let capture = Capture::of_failure(Subject::KernelReport, &failure, tick.run);
        let mut findings = vec![Finding::Failure(Ground::KernelReport, failure)];
        // Once the results have been exchanged, the peer would take a request for evidence as its next run's.
        if !matches!(tick.input, Input::Ended) {
            findings.push(Finding::Capture { capture, replaces: None });
        }
        findings
    }

    /// For evidence: the latest lines about RDS, RDMA and the link, in order with those of the report
    /// that fails the run, or else of the latest one.
    pub(crate) fn recent_lines(&self) -> Vec<String> {
        let report = self.fatal.as_ref().map_or(&self.latest_report, |report| &report.lines);
        merge_lines(report, &self.condenser.log().lines).into_iter().map(String::from).collect()
    }

    /// It may be called several times on one summary.
    pub(crate) fn add_to(&self, summary: &mut Summary, profile: &Profile) {
        let log = self.condenser.log();
        let ours = log.warnings();
        let theirs =
            summary.peer.iter().filter_map(|peer| peer.kernel_log.as_ref()).flat_map(KernelLog::warnings);
        // Two ends that share a kernel see the same things.
        let only_theirs = theirs.filter(|warning| !ours.contains(warning));
        let at_peer = Vec::from_iter(only_theirs.map(|warning| KernelWarning::AtPeer(warning.into())));
        // A run that does not use the kernel's RDS cannot fail by the log, so a gap in the watch
        // is no reason to doubt it.
        let warnings = ours
            .into_iter()
            .chain(at_peer)
            .filter(|it| it.is_finding() || profile.kernel_rds || self.is_in_lab);
        summary.warnings.retain(|warning| !matches!(warning, Warning::Kernel(_)));
        summary.warnings.extend(warnings.map(Warning::Kernel));
        summary.kernel_log = self.watcher.is_some().then_some(log);
    }

    pub(crate) fn into_watcher(self) -> Option<LogWatcher> {
        self.watcher
    }
}

impl Detector for KernelWatch {
    fn observe(&mut self, tick: &Tick) -> Vec<Finding> {
        let mut findings = Vec::new();
        match tick.input {
            Input::Period { .. } => {
                if self.ration.is_period_over(tick.now) {
                    findings.extend(self.report_left_out(tick.now));
                }
                findings.extend(self.read(tick, LogWatcher::poll));
                if !tick.run.profile.keep_going {
                    findings.extend(self.fail_run(tick));
                }
            }
            Input::Capturing => findings.extend(self.read(tick, LogWatcher::poll)),
            // Closing the sockets runs kernel code too, so the log is read again when the workers have gone.
            Input::Closing | Input::Ended => {
                findings.extend(self.read(tick, LogWatcher::settle));
                findings.extend(self.report_left_out(tick.now));
                self.note_unseen();
                findings.extend(self.fail_run(tick));
            }
            _ => {}
        }
        findings
    }

    fn summarise(&self, run: &Run, summary: &mut Summary) {
        self.add_to(summary, run.profile);
    }
}

/// Allows so many events in each period, and counts the others.
#[derive(Default)]
struct EventRation {
    period_end: Option<Moment>,
    spent: u32,
    left_out: u64,
}

impl EventRation {
    fn is_period_over(&self, now: Moment) -> bool {
        self.period_end.is_none_or(|end| now >= end)
    }

    fn admit(&mut self, now: Moment, limit: u32) -> bool {
        if self.is_period_over(now) {
            (self.period_end, self.spent) = (Some(now + RATION_PERIOD), 0);
        }
        let is_admitted = self.spent < limit;
        self.spent += u32::from(is_admitted);
        self.left_out += u64::from(!is_admitted);
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_has_its_own_ration_of_events() {
        let mut ration = EventRation::default();
        for now in [Moment::ZERO, Moment::ZERO + RATION_PERIOD] {
            assert_eq!((0..50).filter(|_| ration.admit(now, EVENTS_PER_PERIOD)).count(), 20);
        }
        assert_eq!(ration.left_out, 60);
    }
}
