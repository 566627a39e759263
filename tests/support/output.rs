//! What a process printed, with the checks that tests make of it. A failed check shows all of it.

use std::fmt;

use rds_stress::testing::{Event, Interval, Record, Start, Summary};

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub command: String,
    /// The exit status, or minus the signal that killed it; none while it runs.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub(crate) fn exits(&self, status: i32) -> &Self {
        assert!(self.status == Some(status), "expected status {status} from {self}");
        self
    }

    /// Status 0 and an empty stderr.
    #[track_caller]
    pub(crate) fn is_healthy(&self) -> &Self {
        assert!(self.exits(0).stderr.is_empty(), "expected an empty stderr from {self}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "expected '{text}' on stdout from {self}");
        self
    }

    #[track_caller]
    pub(crate) fn complains(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected '{text}' on stderr from {self}");
        self
    }

    /// The columns of the `(average)` row: tsks, tx/s, rx/s, tx+rx, mbi, mbo, tx us/c, rtt, cpu.
    #[track_caller]
    pub(crate) fn average(&self) -> Vec<f64> {
        let row = self.stdout.lines().find_map(|line| line.strip_suffix("  (average)"));
        let Some(row) = row else { panic!("expected an average from {self}") };
        row.split_whitespace().map(|column| column.parse().unwrap()).collect()
    }

    /// Stdout as JSON Lines. Any other line fails the test.
    pub(crate) fn records(&self) -> Vec<Record> {
        let parse = |line| {
            serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in '{line}' from {self}"))
        };
        self.stdout.lines().map(parse).collect()
    }

    pub(crate) fn starts(&self) -> Vec<Start> {
        self.pick(|record| if let Record::Start(start) = record { Some(*start) } else { None })
    }

    pub(crate) fn intervals(&self) -> Vec<Interval> {
        self.pick(|record| if let Record::Interval(interval) = record { Some(*interval) } else { None })
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        self.pick(|record| if let Record::Event(event) = record { Some(event) } else { None })
    }

    pub(crate) fn summaries(&self) -> Vec<Summary> {
        self.pick(|record| if let Record::Summary(summary) = record { Some(*summary) } else { None })
    }

    /// The last record, which must be a summary.
    #[track_caller]
    pub(crate) fn summary(&self) -> Summary {
        let Some(Record::Summary(summary)) = self.records().pop() else {
            panic!("expected a summary as the last record from {self}")
        };
        *summary
    }

    fn pick<T>(&self, wanted: impl Fn(Record) -> Option<T>) -> Vec<T> {
        self.records().into_iter().filter_map(wanted).collect()
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}\n--- status: {:?}", self.command, self.status)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            write!(out, "\n--- {name}:")?;
            // The last lines explain most failures. Long lines are histograms, so they are cut.
            for line in text.lines().skip(text.lines().count().saturating_sub(40)) {
                write!(out, "\n{line:.1200}")?;
            }
        }
        Ok(())
    }
}
