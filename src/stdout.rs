//! Standard output, whose errors are remembered so that a command cannot succeed without its results.
//! A reader that has closed the pipe has seen all that it wanted, so that is no error.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::OnceLock;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::failure::{Failure, FailureKind, Result};

static FIRST_ERROR: OnceLock<Failure> = OnceLock::new();

/// Takes the result of a write to stdout. The first error is shown at once.
pub(crate) fn check_write(result: io::Result<()>) {
    if let Err(error) = result
        && error.kind() != ErrorKind::BrokenPipe
    {
        let failure = Failure::new(error).within("cannot write standard output");
        if FIRST_ERROR.set(failure.clone()).is_ok() {
            warn_of_loss(&failure);
        }
    }
}

/// Says that an output can no longer be written, while the command goes on.
pub(crate) fn warn_of_loss(failure: &Failure) {
    failure.clone().within("warning: results are being lost").show();
}

pub(crate) fn first_error() -> Option<Failure> {
    FIRST_ERROR.get().cloned()
}

/// The outcome of a command that has `lost` results, or may have.
pub(crate) fn with_loss(outcome: Result<()>, lost: Option<Failure>) -> Result<()> {
    match (outcome, lost) {
        (outcome, None) => outcome,
        (Ok(()), Some(lost)) => Err(lost),
        (Err(failure), Some(lost)) => {
            // Status 4 would say that nothing is wrong but the figures.
            let is_mild = matches!(failure.kind, FailureKind::Missed | FailureKind::NothingTested { .. });
            let kind = if is_mild { lost.kind } else { failure.kind };
            Err(Failure::of_kind(kind, format!("{failure}; {lost}")))
        }
    }
}

/// Whether stdout is a pipe or terminal whose other end has been closed. Nothing is written.
pub(crate) fn reader_has_gone() -> bool {
    poll(&mut [PollFd::new(io::stdout().as_fd(), PollFlags::empty())], PollTimeout::ZERO) == Ok(1)
}
