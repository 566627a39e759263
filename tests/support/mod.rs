//! Running real processes from a test, and whatever else the test binaries share.
//!
//! Tests wait for conditions and never for a length of time, so a slow machine cannot fail them. A
//! wait that passes [`TIMEOUT`] is a hang, and fails with all that the process has printed.
#![allow(dead_code, reason = "each test binary uses its own part of this")]

pub(crate) mod check;
pub(crate) mod contract;
pub(crate) mod mesh;
mod output;
mod process;
pub(crate) mod verbs;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::Pid;
pub(crate) use output::Output;
pub(crate) use process::Process;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_rds-stress");
/// Only a hang may take this long, even on a slow and busy machine.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(300);

/// rds-stress with `arguments`, which are split at spaces.
pub(crate) fn command(arguments: &str) -> Command {
    command_behind("", BINARY, arguments)
}

/// Any `program`, behind a `prefix` such as `ip netns exec left`, which may be empty.
pub(crate) fn command_behind(prefix: &str, program: &str, arguments: &str) -> Command {
    let mut words = prefix.split_whitespace().chain([program]).chain(arguments.split_whitespace());
    let mut command = Command::new(words.next().unwrap());
    command.args(words).env_remove("RDS_STRESS_TRANSPORT");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Starts rds-stress with a `--flow` for each of `flows`, which are not split.
pub(crate) fn start_flows(arguments: &str, flows: &[&str]) -> Process {
    let mut command = command(arguments);
    command.args(flows.iter().flat_map(|flow| ["--flow", flow]));
    Process::spawn(command)
}

pub(crate) fn start(arguments: &str) -> Process {
    Process::spawn(command(arguments))
}

pub(crate) fn start_program(program: &str, arguments: &str) -> Process {
    Process::spawn(command_behind("", program, arguments))
}

pub(crate) fn run(arguments: &str) -> Output {
    start(arguments).finish()
}

/// Whether tests are to write the files that they would otherwise compare with.
pub(crate) fn is_blessing() -> bool {
    std::env::var_os("RDS_STRESS_BLESS").is_some_and(|value| value == "1")
}

/// Asks `probe` until it has an answer, or until [`TIMEOUT`] has passed.
pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match probe() {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
            answer => return answer,
        }
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(|| holds().then_some(())).is_some(), "timed out waiting until {what}");
}

/// The fields of /proc/PID/stat after the name: state, parent, process group and so on.
fn stat(pid: Pid) -> Option<Vec<String>> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit_once(')')?.1.split_whitespace().map(String::from).collect())
}

/// A zombie does not count: it holds nothing, and waits only to be reaped.
pub(crate) fn is_alive(pid: Pid) -> bool {
    stat(pid).is_some_and(|fields| !matches!(fields[0].as_str(), "Z" | "X"))
}

/// Whether it runs only when nothing else wants the CPU: under `SCHED_IDLE`, or at nice 19.
pub(crate) fn has_lowest_priority(pid: Pid) -> bool {
    stat(pid).is_some_and(|fields| fields[38] == libc::SCHED_IDLE.to_string() || fields[16] == "19")
}

/// The living children of `parent`, by ascending id.
pub(crate) fn children(parent: Pid) -> Vec<Pid> {
    let ids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_child = |pid: &Pid| stat(*pid).is_some_and(|fields| fields[1] == parent.to_string());
    ids.map(Pid::from_raw).filter(is_child).filter(|pid| is_alive(*pid)).collect()
}
