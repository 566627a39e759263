//! Calls of iproute2 and kmod.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};

use crate::failure::{Context, Failure, Result};
use crate::sys::time::Moment;
use crate::units::show_duration;

/// A kernel in which RDS is wedged can hold `rmmod` or `rdma link delete` for ever.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

/// Runs a program and returns what it printed. The line is split at spaces, and no shell reads it.
pub(crate) fn command(line: &str) -> Result<String> {
    run(line, "", TIMEOUT)
}

/// Several commands of `ip`, one a line, for the cost of one process.
pub(crate) fn ip_batch(commands: &str) -> Result<()> {
    run("ip -batch -", commands, TIMEOUT).map(drop)
}

/// Asks `is_done` until it agrees or `timeout` has passed, and returns its last answer.
pub(crate) fn eventually(timeout: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let deadline = Moment::now() + timeout;
    loop {
        // The clock is read first, so that a host that stood still gets one more look.
        let is_last = Moment::now() >= deadline;
        let answer = is_done()?;
        if answer || is_last {
            return Ok(answer);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// As [`command`], with an input and a time limit of its own.
pub(crate) fn run(line: &str, input: &str, timeout: Duration) -> Result<String> {
    let Output { status, stdout, stderr } = output(line, input, timeout)?;
    if status.success() {
        return Ok(String::from_utf8_lossy(&stdout).into());
    }
    let complaint = String::from_utf8_lossy(&stderr).lines().next().map_or(status.to_string(), str::to_owned);
    Err(Failure::new(format!("'{line}' failed: {complaint}")))
}

/// Fails only if the program cannot start, or does not end in time.
pub(crate) fn output(line: &str, input: &str, timeout: Duration) -> Result<Output> {
    let mut words = line.split_whitespace();
    let program = words.next().unwrap_or_default();
    let mut child = Command::new(program)
        .args(words)
        // Ctrl-C must not leave a step half done.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => Failure::new(format!("the program '{program}' is missing"))
                .cure("install iproute2 and kmod, and have /usr/sbin in PATH"),
            _ => Failure::new(format!("cannot start {program}: {error}")),
        })?;
    // A program that stops reading says why on stderr.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let deadline = Moment::now() + timeout;
    // These programs write far less to stderr than a pipe holds, so it can be read second.
    let [Some(stdout), Some(stderr)] = pipes.map(|pipe| read_all(pipe?.into(), deadline)) else {
        let _ = child.kill();
        return Err(Failure::new(format!("'{line}' did not end within {}", show_duration(timeout))));
    };
    let status = child.wait().cannot(format_args!("wait for {program}"))?;
    Ok(Output { status, stdout, stderr })
}

/// `None` means that the pipe was still open at the deadline.
fn read_all(mut pipe: File, deadline: Moment) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut block = [0; 4096];
    loop {
        if crate::sys::poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], deadline).ok()? {
            match pipe.read(&mut block).ok()? {
                0 => return Some(bytes),
                length => bytes.extend(&block[..length]),
            }
        } else if Moment::now() >= deadline {
            return None;
        }
    }
}
