//! A pipe that is read as lines, without blocking and in bounded memory.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

/// A longer line is cut into pieces. This is far more than the summary of the largest run.
const LONGEST_LINE: usize = 8 << 20;

pub(crate) struct Lines {
    pipe: Option<PipeReader>,
    partial: Vec<u8>,
}

impl Lines {
    /// Makes `pipe` non-blocking.
    pub(crate) fn new(pipe: PipeReader) -> io::Result<Self> {
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { pipe: Some(pipe), partial: Vec::new() })
    }

    /// Returns `None` once the pipe has ended.
    pub(crate) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Returns the lines that are now complete. One call reads at most what a pipe can hold, so that
    /// a writer that never pauses cannot block the caller.
    pub(crate) fn read(&mut self) -> Vec<String> {
        let Some(pipe) = &mut self.pipe else { return Vec::new() };
        const MOST: usize = 1 << 20;
        let outcome = pipe.take(MOST as u64).read_to_end(&mut self.partial);
        if outcome.map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |length| length < MOST) {
            self.pipe = None;
        }
        let whole = if self.pipe.is_none() || self.partial.len() > LONGEST_LINE {
            self.partial.len()
        } else {
            self.partial.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)
        };
        let lines = String::from_utf8_lossy(&self.partial[..whole]).lines().map(String::from).collect();
        self.partial = self.partial[whole..].to_vec();
        lines
    }
}
