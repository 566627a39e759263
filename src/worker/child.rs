//! A forked process that does not outlast its handle.

use std::time::Duration;
use std::{fmt, io};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::failure::Status;
use crate::sys::time::Moment;

/// A process can be stuck in the kernel beyond SIGKILL's reach, and we must exit all the same.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Child {
    pid: Pid,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Running,
    Stopped,
    Exited(i32),
    Killed(Signal),
}

impl State {
    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Exited(_) | Self::Killed(_))
    }
}

impl Child {
    /// See [`crate::sys::process::fork`].
    pub(crate) fn spawn(orphaned: Signal, body: impl FnOnce() -> Status) -> io::Result<Self> {
        Ok(Self { pid: crate::sys::process::fork(orphaned, body)?, state: State::Running })
    }

    /// The state at the last [`Self::update`].
    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Once a process has been reaped, its id may be another's.
    pub(crate) fn pid(&self) -> Option<Pid> {
        (!self.state.has_ended()).then_some(self.pid)
    }

    /// Whether it is in an interruptible sleep.
    pub(crate) fn is_blocked(&self) -> bool {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('S'))
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let _ = self.pid().map(|pid| kill(pid, signal));
    }

    pub(crate) fn update(&mut self) {
        let flags = WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED | WaitPidFlag::WCONTINUED;
        while let Some(pid) = self.pid() {
            self.state = match waitpid(pid, Some(flags)) {
                Ok(WaitStatus::Exited(_, status)) => State::Exited(status),
                Ok(WaitStatus::Signaled(_, signal, _)) => State::Killed(signal),
                Ok(WaitStatus::Stopped(..)) => State::Stopped,
                Ok(WaitStatus::Continued(_)) => State::Running,
                Ok(_) => return,
                Err(_) => State::Exited(Status::FAILED.0.into()),
            };
        }
    }

    /// Waits up to `timeout` for the process to end by itself.
    pub(crate) fn wait(&mut self, timeout: Duration) {
        let deadline = Moment::now() + timeout;
        self.update();
        while self.state == State::Running && Moment::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
            self.update();
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.state.has_ended() {
            self.signal(Signal::SIGKILL);
            self.state = State::Running;
            self.wait(KILL_TIMEOUT);
        }
    }
}

impl fmt::Display for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(pid {}) ", self.pid)?;
        match self.state {
            State::Running => write!(f, "does not respond"),
            State::Stopped => write!(f, "is stopped"),
            State::Exited(status) => write!(f, "exited with status {status}"),
            State::Killed(signal) => write!(f, "was killed by {signal}"),
        }
    }
}
