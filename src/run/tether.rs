//! `--tether`: when stdin closes, this process gets SIGTERM. A closed pipe is the one sign of a dead
//! coordinator that passes through ssh, srun and kubectl alike.

use std::io;

use nix::sys::signal::{Signal, kill};
use nix::unistd::getpid;

use crate::failure::{Context, Result, Status};
use crate::sys::child::Child;

/// It holds for as long as the returned process is kept.
pub(crate) fn tie() -> Result<Child> {
    let parent = getpid();
    let watch = || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = kill(parent, Signal::SIGTERM);
        Status::OK
    };
    Child::fork(Signal::SIGKILL, watch).cannot("watch stdin")
}
