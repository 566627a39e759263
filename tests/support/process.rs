//! A running process whose output is gathered as it comes. Dropping it kills its process group.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use rds_stress::testing::{Event, EventKind, Record};

use super::{Output, children, poll};

pub(crate) struct Process {
    command: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
    finished: bool,
}

/// The whole lines read from a pipe so far.
struct Capture {
    text: Arc<Mutex<String>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(pipe: Option<impl Read + Send + 'static>) -> Self {
        let text = Arc::new(Mutex::new(String::new()));
        let sink = text.clone();
        let reader = std::thread::spawn(move || {
            let Some(mut pipe) = pipe.map(BufReader::new) else { return };
            let mut line = Vec::new();
            while pipe.read_until(b'\n', &mut line).unwrap() > 0 {
                sink.lock().unwrap().push_str(&String::from_utf8_lossy(&line));
                line.clear();
            }
        });
        Self { text, reader }
    }

    fn text(&self) -> String {
        self.text.lock().unwrap().clone()
    }
}

impl Process {
    /// Starts it in a process group of its own, as a shell would.
    pub(crate) fn spawn(mut command: Command) -> Self {
        let mut child =
            command.process_group(0).spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (stdout, stderr) = (Capture::new(child.stdout.take()), Capture::new(child.stderr.take()));
        Self { command: format!("{command:?}"), child, stdout, stderr, finished: false }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Signals it and all that it has forked, as a terminal does for Ctrl-C.
    pub(crate) fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    /// Its living children, then theirs.
    pub(crate) fn descendants(&self) -> Vec<Pid> {
        let (mut family, mut next) = (children(self.pid()), 0);
        while let Some(parent) = family.get(next) {
            family.extend(children(*parent));
            next += 1;
        }
        family
    }

    pub(crate) fn is_running(&self) -> bool {
        super::is_alive(self.pid())
    }

    /// What it has printed so far.
    pub(crate) fn output(&self) -> Output {
        Output {
            command: self.command.clone(),
            status: None,
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }

    /// Waits until `find` finds something in the output.
    #[track_caller]
    pub(crate) fn wait_for<T>(&self, what: &str, find: impl Fn(&Output) -> Option<T>) -> T {
        let found = poll(|| {
            let ended = self.pipes_are_closed();
            find(&self.output()).map(Some).or(ended.then_some(None))
        });
        let Some(found) = found.flatten() else {
            panic!("timed out waiting for {what} from {}", self.output())
        };
        found
    }

    /// Waits until `text` is on stdout or stderr.
    #[track_caller]
    pub(crate) fn wait_for_text(&self, text: &str) {
        self.wait_for(text, |output| {
            (output.stdout.contains(text) || output.stderr.contains(text)).then_some(())
        });
    }

    /// Waits until an end that prints JSON has reported intervals without an exchange for `length` in a row.
    #[track_caller]
    pub(crate) fn wait_for_silence(&self, length: Duration) {
        self.wait_for("silence", |output| {
            let latest_first = output.intervals().into_iter().rev().map(|interval| interval.traffic);
            let silent = latest_first
                .take_while(|traffic| traffic.totals.acks_received + traffic.totals.acks_sent == 0);
            (silent.map(|traffic| traffic.seconds).sum::<f64>() >= length.as_secs_f64()).then_some(())
        });
    }

    /// Waits for a passive end's ready line, or its record, and returns the control port.
    #[track_caller]
    pub(crate) fn port(&self) -> u16 {
        self.wait_for("the ready line", |output| {
            let line = output.stdout.lines().next()?;
            match serde_json::from_str(line) {
                Ok(Record::Event(Event { kind: EventKind::Listening { port, .. }, .. })) => Some(port),
                _ => {
                    line.strip_prefix("waiting for incoming connection on ")?.rsplit(':').next()?.parse().ok()
                }
            }
        })
    }

    fn pipes_are_closed(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    /// Waits until it has exited and its pipes have closed, which they do only once all that it
    /// forked has gone too.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Output {
        let status = poll(|| self.pipes_are_closed().then(|| self.child.try_wait().unwrap()).flatten());
        let Some(status) = status else { panic!("timed out waiting for the end of {}", self.output()) };
        self.finished = true;
        Output { status: status.code().or(status.signal().map(|signal| -signal)), ..self.output() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Until the leader is reaped, the group's id cannot have passed to another process.
        if !self.finished {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
