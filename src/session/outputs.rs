//! Which outputs a command writes, and the end that writes to them.

use std::path::{Path, PathBuf};

use crate::failure::Result;
use crate::output::Reporter;
use crate::output::cost_table::CostTable;
use crate::output::details::{DetailLines, Shown};
use crate::output::file::require_distinct;
use crate::output::hdr_log::HdrLog;
use crate::output::jsonl::JsonLines;
use crate::output::junit::Junit;
use crate::output::notices::Notices;
use crate::session::Endpoint;
use crate::session::sweep::Sweep;
use crate::stress::table::ClassicTable;
use crate::supervisor::Preferences;
use crate::verbs::table::VerbsTable;
use crate::worker::Schedule;

#[derive(Default)]
pub struct Outputs {
    /// JSON on stdout takes the place of all text.
    pub json: bool,
    pub file: Option<PathBuf>,
    pub hdr_log: Option<PathBuf>,
    pub junit: Option<PathBuf>,
    /// The file that the command reads, and the option that names it. No output may be that file.
    pub input: Option<(&'static str, PathBuf)>,
    pub details: Shown,
    pub show_outliers: bool,
    pub show_histogram: bool,
}

impl Outputs {
    /// Opens the outputs that are for programs and runs `work`. If anything fails, they end with a
    /// summary that says why.
    pub fn run(&self, work: impl FnOnce(&mut Endpoint) -> Result<()>) -> Result<()> {
        let mut end = Endpoint::new(Reporter::default(), Preferences::default())?;
        let outcome = self.open(&mut end.reporter).and_then(|()| work(&mut end));
        end.reporter.finish(outcome)
    }

    pub fn is_only_stdout(&self) -> bool {
        self.file.is_none() && self.hdr_log.is_none() && self.junit.is_none()
    }

    pub fn open(&self, reporter: &mut Reporter) -> Result<()> {
        if self.json {
            reporter.add(JsonLines::stdout());
        }
        let named = [("--output", &self.file), ("--hdr-log", &self.hdr_log), ("--junit", &self.junit)];
        let files =
            Vec::from_iter(named.into_iter().filter_map(|(option, path)| Some((option, path.as_deref()?))));
        let input: Option<(&str, &Path)> =
            self.input.as_ref().map(|(option, path)| (*option, path.as_path()));
        require_distinct(&files, input.as_slice())?;
        // One file that cannot be opened must not leave earlier results in the others.
        let records =
            self.file.iter().try_for_each(|path| JsonLines::create(path).map(|sink| reporter.add(sink)));
        let log =
            self.hdr_log.iter().try_for_each(|path| HdrLog::create(path).map(|sink| reporter.add(sink)));
        let junit = self.junit.iter().try_for_each(|path| Junit::create(path).map(|sink| reporter.add(sink)));
        records.and(log).and(junit).and(reporter.begin())
    }

    /// Adds the outputs that are for people: a row for each point of a sweep, or else the table of
    /// the test and the details after it.
    pub fn add_text(&self, reporter: &mut Reporter, sweep: &Sweep, schedule: Schedule) {
        if self.json {
            return;
        }
        let (show_outliers, show_latency) = (self.show_outliers, self.details.intervals);
        reporter.add(Notices {
            terse: !sweep.is_single(),
            show_outliers,
            show_latency,
            ..Notices::default()
        });
        if sweep.is_single() {
            let table = if self.show_histogram { ClassicTable::with_histogram() } else { Default::default() };
            reporter.add(table);
            reporter.add(VerbsTable::default());
            reporter.add(DetailLines::new(self.details));
        } else {
            reporter.add(sweep.table(schedule));
            reporter.add(CostTable::default());
        }
    }
}
