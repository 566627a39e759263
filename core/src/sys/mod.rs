//! The system-call boundary, and the only place with `unsafe`. What it exports is safe to call.
#![allow(unsafe_code)]

pub mod affinity;
pub mod arena;
pub mod counting_allocator;
pub mod netdev;
pub mod process;
pub mod rds;
pub mod semaphores;
pub mod shared;
pub mod signals;
pub mod stream;
pub mod thread;
pub mod time;
pub mod verbs;

use std::io;

use nix::errno::Errno;
use nix::poll::{PollFd, ppoll};
use nix::sys::time::TimeSpec;

use time::Moment;

/// The monotonic clock, without the checks and conversions of `Instant`: it is read for every message.
#[inline]
pub fn monotonic_nanos() -> u64 {
    let mut time = std::mem::MaybeUninit::<libc::timespec>::uninit();
    // SAFETY: the pointer is valid for writing, and with this clock the call cannot fail, so it
    // initialises `time`.
    let time = unsafe {
        libc::clock_gettime(libc::CLOCK_MONOTONIC, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Runs `work` compiled for the widest vectors this CPU has. For that it must be inlined.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the CPU has just been found to have AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Sleeps until a descriptor is ready, the deadline passes or a signal is caught, and says whether
/// it was the first.
pub fn poll(fds: &mut [PollFd<'_>], deadline: Moment) -> io::Result<bool> {
    match ppoll(fds, deadline.timeout().map(TimeSpec::from_duration), None) {
        Ok(ready) => Ok(ready > 0),
        Err(Errno::EINTR) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

/// Whether the last [`poll`] reported anything for this descriptor.
pub fn fired(fd: &PollFd<'_>) -> bool {
    fd.any().unwrap_or(true)
}
