//! Standard output, whose errors are remembered so that a command cannot succeed without its results.
//! A reader that has closed the pipe has seen all that it wanted, so that is no error.

use std::io;
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::failure::{Failure, FailureKind, Result};
use crate::text::first_stdout_error;

pub(crate) fn first_error() -> Option<Failure> {
    first_stdout_error().map(Failure::new)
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
