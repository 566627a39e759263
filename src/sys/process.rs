//! Child processes and their scheduling.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{self, ForkResult, Pid};

use crate::failure::Status;

/// The status of a child that panicked, as for any Rust program.
const PANICKED: Status = Status(101);

/// Runs `body` in a child process, which exits with its result and gets `orphaned` when this
/// process dies. The child inherits every descriptor. `body` closes those that it must not hold by
/// dropping their owners, which leaves the parent's copies as they are.
///
/// Refuses to run in a process with several threads, where a child could inherit a held lock.
pub(crate) fn fork(orphaned: Signal, body: impl FnOnce() -> Status) -> io::Result<Pid> {
    let threads = std::fs::read_dir("/proc/self/task")
        .map_err(|error| io::Error::new(error.kind(), format!("/proc/self/task: {error}; mount /proc")))?;
    if threads.count() > 1 {
        return Err(io::Error::other("the process has several threads"));
    }

    let parent = unistd::getpid();
    // SAFETY: the process has one thread, so the child is a faithful copy.
    if let ForkResult::Parent { child } = unsafe { unistd::fork() }? {
        return Ok(child);
    }

    let status = if prctl::set_pdeathsig(orphaned).is_ok() && unistd::getppid() == parent {
        catch_unwind(AssertUnwindSafe(body)).unwrap_or(PANICKED)
    } else {
        Status::FAILED
    };
    // SAFETY: `_exit` ends the process without running the parent's destructors and exit handlers.
    unsafe { libc::_exit(status.0.into()) }
}

/// Lowers this process's priority by `steps`, as far as there is room.
pub(crate) fn lower_priority(steps: i32) {
    // SAFETY: `nice` takes no pointers.
    unsafe { libc::nice(steps) };
}

/// Makes this process, but not its children, `SCHED_RR` at priority 1.
pub(crate) fn become_real_time() -> nix::Result<()> {
    set_scheduler(libc::SCHED_RR | libc::SCHED_RESET_ON_FORK, 1)
}

/// Makes this process run only when its CPU has nothing else to do.
pub(crate) fn become_idle() -> nix::Result<()> {
    set_scheduler(libc::SCHED_IDLE, 0)
}

fn set_scheduler(policy: libc::c_int, priority: libc::c_int) -> nix::Result<()> {
    // SAFETY: the kernel's `sched_param` is one int, which it only reads.
    Errno::result(unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) })
        .map(drop)
}
