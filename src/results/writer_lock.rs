//! How a reader, or a second writer, learns that a file of results is still being written.
//!
//! The writer holds a POSIX record lock on the file. Such a lock belongs to one process and ends with
//! it. `flock` would not do: it would live on in a shell that has redirected our output. A copy of the
//! file has no lock, and neither has a pipe.

use std::os::fd::AsFd;

use nix::fcntl::{FcntlArg, fcntl};

use crate::record::Record;

/// Each writer locks one byte beyond this offset, where the lock is in nobody's way.
const FIRST_BYTE: libc::off_t = libc::off_t::MAX / 2;
/// The one writer that has opened the file by its name locks this byte, from before its first run.
const OWNER_BYTE: libc::off_t = FIRST_BYTE - 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WriterState {
    Running,
    /// It has ended, or has never written to this copy of the file.
    #[default]
    Absent,
}

/// Makes this process the file's only writer, and returns false if it has another. Neither a file system
/// without locks nor another program's lock on the whole file stands in the way.
pub(crate) fn claim(file: impl AsFd) -> bool {
    let is_locked = fcntl(&file, FcntlArg::F_SETLK(&write_lock(OWNER_BYTE, 1))).is_ok();
    let is_owned = !is_locked && first_locked_byte(&file, OWNER_BYTE) == Some(OWNER_BYTE);
    // A writer whose standard output is the file holds only the lock of its run.
    !is_owned && writer_of(file) == WriterState::Absent
}

/// Must be called before `record` is written to `file`. The lock is taken only as a run starts,
/// because until then the last run in the file may be that of a writer that has died.
pub(crate) fn take(file: impl AsFd, record: &Record) {
    if matches!(record, Record::Start(_)) {
        // Where the file system has no locks, a reader takes the run for one that was cut off.
        let _ =
            fcntl(file, FcntlArg::F_SETLK(&write_lock(FIRST_BYTE + std::process::id() as libc::off_t, 1)));
    }
}

/// Takes no lock, so it cannot disturb a writer.
pub(crate) fn writer_of(file: impl AsFd) -> WriterState {
    // A lock that begins earlier is another program's, on the whole file.
    match first_locked_byte(file, FIRST_BYTE) {
        Some(FIRST_BYTE..) => WriterState::Running,
        _ => WriterState::Absent,
    }
}

/// Where a lock of another process begins that covers any byte from `start` on.
fn first_locked_byte(file: impl AsFd, start: libc::off_t) -> Option<libc::off_t> {
    let mut lock = write_lock(start, 0);
    fcntl(file, FcntlArg::F_GETLK(&mut lock)).ok()?;
    (lock.l_type != libc::F_UNLCK as libc::c_short).then_some(lock.l_start)
}

/// A `length` of zero has no end.
fn write_lock(start: libc::off_t, length: libc::off_t) -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: start,
        l_len: length,
        l_pid: 0,
    }
}
