//! Gives each test the part of the kernel log that was written during it.

use super::{Outcome, Stop, fail};
use crate::host::kernel_log::{Condenser, LogEntry, LogWatcher};
use crate::record::kernel_log::{KernelCode, KernelLog, KernelReport};

pub struct TestLogWatcher(LogWatcher);

impl TestLogWatcher {
    pub fn open() -> Self {
        Self(LogWatcher::open())
    }

    /// What was logged since the last call.
    pub fn take(&mut self) -> KernelLog {
        let mut condenser = condense(self.0.settle());
        condenser.add_unseen(self.0.take_unseen());
        condenser.log()
    }
}

fn condense(entries: Vec<LogEntry>) -> Condenser {
    let mut condenser = Condenser::default();
    for entry in &entries {
        condenser.add(entry);
    }
    condenser
}

/// As in an ordinary run, a report outside RDS and RDMA code is only a warning.
pub fn fatal_report(log: &KernelLog) -> Option<&KernelReport> {
    log.reports.iter().find(|report| report.code != KernelCode::Other)
}

/// The outcome of a test, given what the kernel logged meanwhile.
pub fn judge(outcome: Outcome, log: &KernelLog) -> Outcome {
    match (outcome, fatal_report(log)) {
        (outcome, None) => outcome,
        (Err(Stop::Fail { expected, seen, run }), Some(report)) => {
            Err(Stop::Fail { expected, seen: format!("{seen}\n{report}"), run })
        }
        (_, Some(report)) => fail("the kernel reports no fault of its own", report),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(code: KernelCode) -> LogEntry {
        LogEntry::Report(KernelReport { code, headline: format!("in {code:?}"), ..KernelReport::default() })
    }

    #[test]
    fn a_report_in_rds_code_fails_a_test_however_many_others_came_first() {
        let mut entries = vec![report(KernelCode::Other); 10];
        assert!(judge(Ok(()), &condense(entries.clone()).log()).is_ok());
        entries.push(report(KernelCode::Rds));
        let log = condense(entries).log();
        assert_eq!(log.reports_left_out, 5);
        for outcome in [Ok(()), Err(Stop::Skip("no reason".into())), fail("one", "another")] {
            assert!(matches!(judge(outcome, &log), Err(Stop::Fail { seen, .. }) if seen.contains("in Rds")));
        }
    }
}
