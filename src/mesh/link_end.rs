//! One end of a link: a shell on its host, then the rds-stress that replaces it, and their output.
//!
//! Whatever else a login prints is skipped. Only the first failure is kept, since the rest follow from it.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::host_checks::{CheckAnswer, CheckRecord};
use super::launch::{Launcher, Shell};
use crate::control::version::PROGRAM;
use crate::failure::{Context, Failure, Status};
use crate::record::test::TestRecord;
use crate::record::{Event, EventKind, Record, Start, Summary};
use crate::sys::time::Moment;
use crate::text::printable;

/// The shell echoes this to show that the login has worked, followed by the version of its rds-stress.
const READY_MARKER: &str = "rds-stress-mesh-ready";
const STDERR_LINES_KEPT: usize = 2;
const MOST_TESTS: usize = 100_000;
/// How long an end that was told to stop has to report.
pub(crate) const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Queued,
    LoggingIn,
    LoggedIn,
    Started,
    /// Only a passive end gets here.
    Listening,
}

/// Where a passive end says that it listens.
pub(crate) struct ListenAddress {
    pub address: String,
    pub port: u16,
}

struct StageTimeout {
    due: Moment,
    failure: Failure,
}

#[derive(Default)]
pub(crate) struct LinkEnd {
    pub host: usize,
    /// The last stage that it reached. Stopping does not change it.
    pub stage: Stage,
    /// Whether it has ended, or has been told to.
    pub stopped: bool,
    pub listening: Option<ListenAddress>,
    pub start: Option<Box<Start>>,
    pub summary: Option<Box<Summary>>,
    /// The results of a suite's tests.
    pub tests: Vec<TestRecord>,
    /// What `check` found.
    pub check: Option<Box<CheckAnswer>>,
    /// Whether it serves run after run, so that a summary is not its end.
    pub persists: bool,
    pub login_began: Moment,
    /// Why this end gave no summary, unless it was told to stop.
    pub failure: Option<Failure>,
    /// This is present while the launcher runs.
    shell: Option<Shell>,
    timeout: Option<StageTimeout>,
    stderr_tail: Vec<String>,
}

impl LinkEnd {
    pub(crate) fn on(host: usize) -> Self {
        Self { host, ..Self::default() }
    }

    pub(crate) fn is_at(&self, stage: Stage) -> bool {
        !self.stopped && self.stage == stage
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.stopped && self.shell.is_none()
    }

    pub(crate) fn log_in(&mut self, launcher: &Launcher, login: &str, version_command: &str) {
        (self.stage, self.login_began) = (Stage::LoggingIn, Moment::now());
        match launcher.open(login).cannot("start the launcher") {
            Ok(shell) => {
                self.shell.insert(shell).send(&format!(r#"echo "{READY_MARKER} $({version_command})""#))
            }
            Err(failure) => self.fail(failure.cure("lower --parallel")),
        }
    }

    pub(crate) fn run(&mut self, command: &str) {
        if let Some(shell) = &mut self.shell {
            shell.send(command);
            self.stage = Stage::Started;
        }
    }

    /// Fails with `failure` unless this end reaches its next stage, or ends, within `limit`.
    pub(crate) fn set_timeout(&mut self, limit: Duration, failure: Failure) {
        let due = Moment::now() + limit;
        if self.timeout.as_ref().is_none_or(|earlier| due < earlier.due) {
            self.timeout = Some(StageTimeout { due, failure });
        }
    }

    pub(crate) fn stop(&mut self, grace: Duration) {
        self.stopped = true;
        if let Some(shell) = &mut self.shell {
            // A login that is under way does not read its input, and has nothing to report.
            shell.close_input(if self.stage == Stage::LoggingIn { Duration::ZERO } else { grace });
        }
    }

    pub(crate) fn fail(&mut self, failure: Failure) {
        if !self.stopped {
            self.failure = Some(failure);
        }
        self.stop(Duration::ZERO);
    }

    pub(crate) fn handle_timeouts(&mut self, now: Moment) {
        if let Some(StageTimeout { mut failure, .. }) = self.timeout.take_if(|timeout| timeout.due <= now) {
            failure.cause.extend(self.stderr_tail.last().map(|line| format!(" ({line})")));
            self.fail(failure);
        }
        self.shell.iter_mut().for_each(|shell| shell.signal_if_due(now));
    }

    /// When [`Self::handle_timeouts`] next has something to do.
    pub(crate) fn deadline(&self) -> Moment {
        let due = self.timeout.as_ref().map_or(Moment::NEVER, |timeout| timeout.due);
        self.shell.as_ref().map_or(Moment::NEVER, |shell| shell.signal_due.min(due))
    }

    /// The pipes that [`Self::read`] reads and that are still open.
    pub(crate) fn pipes(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.shell.iter().flat_map(|shell| [shell.output.fd(), shell.errors.fd()]).flatten()
    }

    pub(crate) fn read(&mut self) {
        let Some(shell) = &mut self.shell else { return };
        let (output, errors) = (shell.output.read(), shell.errors.read());
        output.iter().for_each(|line| self.handle_line(line));
        let errors = errors.iter().map(|line| line.trim()).filter(|line| !line.is_empty());
        self.stderr_tail.extend(errors.map(|line| printable(&format!("{line:.200}"))));
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_LINES_KEPT));
    }

    fn handle_line(&mut self, line: &str) {
        if self.stage == Stage::LoggingIn
            && let Some((_, program)) = line.split_once(READY_MARKER)
        {
            (self.stage, self.timeout) = (Stage::LoggedIn, None);
            self.stderr_tail.clear();
            return self.check_version(program.trim());
        }
        // A launcher may put a label before each line.
        let Some(json) = line.find('{').map(|at| &line[at..]) else { return };
        match serde_json::from_str(json).ok() {
            Some(Record::Event(Event { kind: EventKind::Listening { address, port }, .. }))
                if self.stage == Stage::Started =>
            {
                (self.stage, self.timeout) = (Stage::Listening, None);
                self.listening = Some(ListenAddress { address, port });
            }
            Some(Record::Start(start)) => self.start = Some(start),
            Some(Record::Test(test)) if self.tests.len() < MOST_TESTS => self.tests.push(*test),
            Some(Record::Summary(summary)) if !self.persists || self.stage < Stage::Listening => {
                self.summary = Some(summary);
                self.stop(GRACE);
            }
            None => {
                if let Ok(CheckRecord::Check(answer)) = serde_json::from_str(json) {
                    self.check = Some(answer);
                    self.stop(GRACE);
                }
            }
            _ => {}
        }
    }

    /// A program that tells no version is started all the same, and its own failure then says what it is.
    fn check_version(&mut self, program: &str) {
        if program.starts_with("rds-stress ") && program != PROGRAM {
            let cause = format!("it has {} and the mesh is run by {PROGRAM}", printable(program));
            self.fail(Failure::new(cause).cure("upgrade the older one, or give --program"));
        }
    }

    /// If the launcher has exited, reads the rest of its output and works out why it ended.
    pub(crate) fn reap(&mut self) {
        let Some(Status(status)) = self.shell.as_mut().and_then(Shell::reap) else { return };
        self.read();
        self.shell = None;
        let stderr = self.stderr_tail.join(" ");
        let stderr = if stderr.is_empty() { format!("status {status}") } else { stderr };
        self.fail(match (self.stage, status) {
            (Stage::LoggingIn, 0) => Failure::new("the launcher ended without running anything")
                .cure("it must pass its standard input on (kubectl exec -i, and no ssh -n)"),
            (Stage::LoggingIn, _) => Failure::new(stderr).within("cannot log in"),
            (Stage::Started, 126 | 127) => {
                Failure::new(stderr).cure("install rds-stress there, or give --program")
            }
            (Stage::Started, 1 | 2) if self.start.is_none() => {
                Failure::new(format!("no JSON came from its rds-stress ({stderr})"))
                    .cure("is that the C tool? See --program")
            }
            _ => Failure::new(stderr).within("ended without a result"),
        });
    }
}
