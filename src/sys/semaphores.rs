//! The System V semaphores through which `--sync-always-bursty` processes keep in step, C tools
//! included. Each counts the processes that are in one phase.

use std::io;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::time::TimeSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Semaphore {
    Sending = 0,
    Receiving = 1,
}

pub(crate) struct Semaphores(libc::c_int);

impl Semaphores {
    pub(crate) fn open() -> io::Result<Self> {
        // Without the module there is no C tool to meet, and any key that we agree on will do.
        const KEY_WITHOUT_RDS: libc::key_t = i32::from_be_bytes(*b"Srds");
        // SAFETY: the path is NUL-terminated.
        let key = unsafe { libc::ftok(c"/sys/module/rds".as_ptr(), b'S'.into()) };
        let key = if key == -1 { KEY_WITHOUT_RDS } else { key };
        // SAFETY: `semget` takes no pointers.
        Ok(Self(Errno::result(unsafe { libc::semget(key, 2, libc::IPC_CREAT | 0o666) })?))
    }

    pub(crate) fn leave(&self, phase: Semaphore) -> io::Result<()> {
        self.apply(&[step(phase, -1)], Duration::ZERO).map(drop)
    }

    /// Enters `phase` if the other one empties within `timeout`.
    pub(crate) fn enter(&self, phase: Semaphore, timeout: Duration) -> io::Result<bool> {
        let other = if phase == Semaphore::Sending { Semaphore::Receiving } else { Semaphore::Sending };
        self.apply(&[step(other, 0), step(phase, 1)], timeout)
    }

    fn apply(&self, steps: &[libc::sembuf], timeout: Duration) -> io::Result<bool> {
        let timeout = TimeSpec::from_duration(timeout);
        let timeout: *const libc::timespec = timeout.as_ref();
        // SAFETY: the kernel only reads the steps and the timeout, which outlive the call.
        let result =
            unsafe { libc::syscall(libc::SYS_semtimedop, self.0, steps.as_ptr(), steps.len(), timeout) };
        match Errno::result(result) {
            Ok(_) => Ok(true),
            Err(Errno::EAGAIN | Errno::EINTR) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }
}

/// The kernel undoes the step if the process dies, so that nobody waits for it.
fn step(semaphore: Semaphore, change: i16) -> libc::sembuf {
    libc::sembuf { sem_num: semaphore as u16, sem_op: change, sem_flg: libc::SEM_UNDO as i16 }
}
