//! Runs a test in a process group of its own, so that one that hangs or crashes costs only itself.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, setpgid};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::pipe::{self, Arrival};
use super::{Outcome, Stop};
use crate::failure::{Context, Failure, Result, Status};
use crate::record::test::FailureReason;
use crate::sys::signals::Signals;
use crate::sys::time::Moment;
use crate::units::show_duration;

/// A process can be stuck in the kernel beyond the reach of SIGKILL, and is then left behind.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const STUCK: &str = "a process of the test is stuck in the kernel";

/// Returns once all of the test's processes have gone. SIGINT and SIGTERM kill them, and are the error.
pub(crate) fn run<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
    time_limit: Duration,
    signals: &mut Signals,
    body: impl FnOnce() -> Outcome<T>,
) -> Result<Outcome<T>> {
    // Orphans come to this process, so that it can wait until their sockets are closed.
    nix::sys::prctl::set_child_subreaper(true).cannot("adopt the processes of tests")?;
    let (sender, mut receiver) = pipe::open::<Outcome<T>>()?;
    let group = crate::sys::process::fork(Signal::SIGKILL, move || {
        let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
        let _ = SigSet::empty().thread_set_mask();
        // Stdout is for the results alone, and its reader must not wait for a test that is stuck.
        let _ = nix::unistd::dup2_stdout(std::io::stderr());
        let sender = Arc::new(sender);
        let on_panic = Arc::clone(&sender);
        std::panic::set_hook(Box::new(move |panic| on_panic.send(&Err(no_verdict(panic)))));
        sender.send(&body());
        Status::OK
    })
    .cannot("start a process for the test")?;
    // Both sides set the group, because either may run first.
    let _ = setpgid(group, group);
    let deadline = Moment::now() + time_limit;
    let ending = loop {
        let arrival = receiver.receive(deadline, Some(signals.as_fd()));
        signals.collect();
        match (arrival, signals.interrupt()) {
            (Err(failure), _) => break Err(failure),
            (Ok(Arrival::Value(outcome)), _) => break Ok(Some(outcome)),
            (_, Some(signal)) => break Err(Failure::interrupted(signal)),
            (Ok(Arrival::Closed), _) => break Ok(None),
            (Ok(Arrival::Nothing), _) if Moment::now() >= deadline => {
                let expected = format!("the test ends within {}", show_duration(time_limit));
                let seen = format!("it was still running{}", waiting_place(group));
                break Ok(Some(Err(Stop::failed_by(FailureReason::Timeout, expected, seen))));
            }
            (Ok(Arrival::Nothing), _) => {}
        }
    };
    let leader = kill_group(group, signals);
    Ok(match (ending?, leader) {
        (Some(Err(Stop::Fail { expected, seen, run, .. })), None) => {
            let seen = format!("{seen}\n{STUCK}");
            Err(Stop::Fail { reason: FailureReason::Timeout, expected, seen, run })
        }
        (_, None) => {
            Err(Stop::failed_by(FailureReason::Timeout, "the test's processes can be killed", STUCK))
        }
        (Some(outcome), _) => outcome,
        (None, Some(WaitStatus::Signaled(_, signal, _))) => {
            Err(no_verdict(format_args!("its process was killed by {signal}")))
        }
        (None, _) => Err(no_verdict("its process ended without one")),
    })
}

fn no_verdict(seen: impl std::fmt::Display) -> Stop {
    Stop::failed_by(FailureReason::Killed, "the test comes to a verdict", seen)
}

/// The kernel function in which a process sleeps, as the end of a sentence.
fn waiting_place(process: Pid) -> String {
    let function = std::fs::read_to_string(format!("/proc/{process}/wchan")).unwrap_or_default();
    if function.len() > 1 { format!(", asleep in {function}") } else { String::new() }
}

/// Returns how the group's leader ended, or `None` if a member would not die.
fn kill_group(group: Pid, signals: &mut Signals) -> Option<WaitStatus> {
    let _ = killpg(group, Signal::SIGKILL);
    let (deadline, mut leader) = (Moment::now() + KILL_TIMEOUT, WaitStatus::StillAlive);
    loop {
        match waitpid(Pid::from_raw(-group.as_raw()), Some(WaitPidFlag::WNOHANG)) {
            Err(_) => return Some(leader),
            Ok(WaitStatus::StillAlive) if Moment::now() >= deadline => return None,
            Ok(WaitStatus::StillAlive) => {
                let mut fds = [nix::poll::PollFd::new(signals.as_fd(), nix::poll::PollFlags::POLLIN)];
                let _ = crate::sys::poll(&mut fds, deadline);
                signals.collect();
            }
            Ok(status) if status.pid() == Some(group) => leader = status,
            Ok(_) => {}
        }
    }
}
