//! Watching and interrupting a thread of this process that makes blocking calls.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Pid, getpid, gettid};

/// Nothing else in the program uses this signal, and by default it is ignored.
const INTERRUPT: Signal = Signal::SIGURG;

pub(crate) struct WatchedThread {
    id: Pid,
    stat: File,
}

impl WatchedThread {
    /// Makes the calling thread interruptible.
    pub(crate) fn current() -> io::Result<Self> {
        extern "C" fn do_nothing(_: libc::c_int) {}
        let action = SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler does nothing.
        unsafe { sigaction(INTERRUPT, &action) }?;
        SigSet::from(INTERRUPT).thread_unblock()?;
        Ok(Self { id: gettid(), stat: File::open("/proc/thread-self/stat")? })
    }

    /// Whether it is in an interruptible sleep. A thread that was woken and waits for a CPU is not.
    pub(crate) fn is_asleep(&self) -> io::Result<bool> {
        // The line begins "id (name) state", and only the name can hold a parenthesis.
        let mut line = [0; 64];
        self.stat.read_at(&mut line, 0)?;
        Ok(line.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" S")))
    }

    /// Makes the call that it sleeps in, if any, fail with EINTR.
    pub(crate) fn interrupt(&self) -> nix::Result<()> {
        // SAFETY: `tgkill` takes no pointers, and reaches only threads of this process.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_tgkill, getpid().as_raw(), self.id.as_raw(), INTERRUPT as i32)
        })
        .map(drop)
    }
}
