//! The scheduling of this process.

use nix::errno::Errno;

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
