//! A shell on a host, reached through a launcher such as ssh.
//!
//! Launchers disagree about arguments: ssh joins them for a shell, and srun keeps them apart. So
//! the launcher only ever starts `sh`, and commands go to its standard input, quoted once. When
//! that pipe closes, for whatever reason, `--tether` ends the program on the host.

use std::io::{self, PipeWriter, Write};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;

use crate::failure::{Context, Result, Status, require_or};
use crate::sys::child::{Child, Streams};
use crate::sys::pipe::{self, Lines};
use crate::sys::time::Moment;

/// The time between SIGTERM and SIGKILL.
const KILL_DELAY: Duration = Duration::from_secs(2);

/// The start of a command line for the local shell, to which `sh` is appended.
#[derive(Clone, Debug)]
pub(crate) struct Launcher(String);

impl Launcher {
    /// Hundreds of logins cannot share a terminal, so none may ask for a password.
    pub(crate) const SSH: &str = "ssh -T -o BatchMode=yes {host}";

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match text.trim() {
            "local" => Ok(Self(String::new())),
            text if text.contains("{host}") => Ok(Self(text.into())),
            _ => Err("it must hold {host}, as in 'ssh {host}', or be 'local'".into()),
        }
    }

    pub(crate) fn open(&self, login: &str) -> io::Result<Shell> {
        let line = format!("exec {} sh", self.0.replace("{host}", login));
        let (launcher, Streams { input, output, errors }) = Child::spawn(&["/bin/sh", "-c", &line])?;
        pipe::never_block(&input)?;
        Ok(Shell {
            launcher,
            input: Some(input),
            output,
            errors,
            signal_due: Moment::NEVER,
            next_signal: Signal::SIGTERM,
        })
    }
}

/// Raises the limit on open files to what this many shells need at once.
pub(crate) fn raise_file_limit(shells: usize) -> Result<()> {
    let needed = (3 * shells + 64) as libc::rlim_t;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).cannot("read the limit on open files")?;
    require_or(
        needed <= hard,
        format_args!("a round needs {needed} open files and {hard} are allowed"),
        "give --parallel, or raise ulimit -Hn",
    )?;
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(needed), hard).cannot("raise the limit on open files")
}

/// No call blocks. Dropping it kills the launcher, if that still runs.
pub(crate) struct Shell {
    /// It leads a process group, which keeps Ctrl-C from killing it before the remote end has reported.
    launcher: Child,
    input: Option<PipeWriter>,
    pub output: Lines,
    pub errors: Lines,
    /// When the launcher gets `next_signal`, unless it has ended by then.
    pub signal_due: Moment,
    next_signal: Signal,
}

impl Shell {
    /// If the shell cannot take the line, its input is closed, so that it ends and is reaped.
    pub(crate) fn send(&mut self, line: &str) {
        if self.input.as_mut().is_some_and(|input| input.write_all(format!("{line}\n").as_bytes()).is_err()) {
            self.close_input(KILL_DELAY);
        }
    }

    /// Closes the shell's input. [`Self::signal_if_due`] ends a launcher that still runs after `grace`.
    pub(crate) fn close_input(&mut self, grace: Duration) {
        self.input = None;
        self.signal_due = self.signal_due.min(Moment::now() + grace);
    }

    pub(crate) fn signal_if_due(&mut self, now: Moment) {
        if self.signal_due <= now {
            self.launcher.signal(self.next_signal);
            (self.signal_due, self.next_signal) = (now + KILL_DELAY, Signal::SIGKILL);
        }
    }

    /// The launcher's status, once it has ended. The pipes may stay open for longer, because ssh can
    /// hand them to a master connection.
    pub(crate) fn reap(&mut self) -> Option<Status> {
        self.launcher.update();
        self.launcher.state().status()
    }
}
