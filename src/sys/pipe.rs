//! The one pipe from children to their parent: lines, which a forked child fills with values as JSON.
//! The parent reads without blocking and in bounded memory.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::time::Moment;
use crate::failure::{Context, Result};

/// A longer line is cut into pieces. This is far more than the summary of the largest run.
const LONGEST_LINE: usize = 8 << 20;
/// The most that Linux lets a pipe hold without privilege.
const LARGEST_PIPE: usize = 1 << 20;

pub(crate) struct Lines {
    pipe: Option<PipeReader>,
    partial: Vec<u8>,
}

impl Lines {
    /// Makes `pipe` non-blocking.
    pub(crate) fn new(pipe: PipeReader) -> io::Result<Self> {
        never_block(&pipe)?;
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
        let outcome = pipe.take(LARGEST_PIPE as u64).read_to_end(&mut self.partial);
        if outcome
            .map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |length| length < LARGEST_PIPE)
        {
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

pub(crate) fn never_block(pipe: impl AsFd) -> io::Result<()> {
    Ok(fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop)?)
}

/// Sleeps until one of `fds` is readable, the deadline passes or a signal is caught.
pub(crate) fn wait_for_any<'a>(
    fds: impl IntoIterator<Item = BorrowedFd<'a>>,
    deadline: Moment,
) -> Result<()> {
    let mut fds = Vec::from_iter(fds.into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
    super::poll(&mut fds, deadline).map(drop).cannot("wait for a child process")
}

/// A pipe for values of `T`.
pub(crate) fn open<T>() -> Result<(Sender<T>, Receiver<T>)> {
    let (reader, writer) = io::pipe().cannot("create a pipe")?;
    never_block(&writer).cannot("set up a pipe")?;
    let lines = Lines::new(reader).cannot("set up a pipe")?;
    Ok((
        Sender { pipe: writer, values: PhantomData },
        Receiver { lines, unread: VecDeque::new(), values: PhantomData },
    ))
}

pub(crate) struct Sender<T> {
    pipe: PipeWriter,
    values: PhantomData<fn(T)>,
}

impl<T: Serialize> Sender<T> {
    pub(crate) fn try_clone(&self) -> Result<Self> {
        Ok(Self { pipe: self.pipe.try_clone().cannot("share a pipe")?, values: PhantomData })
    }

    /// Sends a value of any size, and waits for room as long as it takes. Only one process may write.
    pub(crate) fn send(&self, value: &T) -> Result<()> {
        let line = serde_json::to_string(value).cannot("encode a value for the parent")? + "\n";
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            match (&self.pipe).write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.wait_for_room(Moment::NEVER),
                Err(error) => return Err(error).cannot("write to the parent"),
            }
        }
        Ok(())
    }

    /// Sends a value in one write, so that many processes can share the pipe. It neither waits nor
    /// allocates, and drops a value that does not fit.
    #[cold]
    pub(crate) fn try_send(&self, value: &T) {
        // A longer write could be interleaved with another process's.
        let mut line = io::Cursor::new([0; libc::PIPE_BUF]);
        if serde_json::to_writer(&mut line, value).is_ok() && line.write_all(b"\n").is_ok() {
            let _ = (&self.pipe).write(&line.get_ref()[..line.position() as usize]);
        }
    }

    pub(crate) fn wait_for_room(&self, deadline: Moment) {
        let _ = super::poll(&mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLOUT)], deadline);
    }
}

pub(crate) struct Receiver<T> {
    lines: Lines,
    unread: VecDeque<String>,
    values: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Receiver<T> {
    /// Makes room for bursts of [`Sender::try_send`], as far as the user's quota of pipe buffers allows.
    pub(crate) fn enlarge(&self) {
        let _ = self.fd().map(|fd| fcntl(fd, FcntlArg::F_SETPIPE_SZ(LARGEST_PIPE as i32)));
    }

    /// What to wait for once [`Self::try_receive`] has nothing. It is `None` when all senders have gone.
    pub(crate) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.lines.fd()
    }

    /// The next value that has arrived, if any. It never blocks.
    pub(crate) fn try_receive(&mut self) -> Result<Option<T>> {
        if self.unread.is_empty() {
            self.unread = self.lines.read().into();
        }
        self.unread.pop_front().map_or(Ok(None), |line| parse(&line))
    }

    /// The values that have arrived and can be understood. It never blocks, however fast they come.
    pub(crate) fn drain(&mut self) -> Vec<T> {
        self.unread.extend(self.lines.read());
        self.unread.drain(..).filter_map(|line| parse(&line).ok()?).collect()
    }
}

/// A child that is killed while it writes leaves half a value, which counts as none.
fn parse<T: DeserializeOwned>(line: &str) -> Result<Option<T>> {
    match serde_json::from_str(line) {
        Err(error) if error.is_eof() => Ok(None),
        value => value.map(Some).cannot("understand a child process"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_pipe_drops_whole_values_and_never_holds_up_its_sender() {
        let (sender, mut receiver) = open::<String>().unwrap();
        let value = "x".repeat(1000);
        sender.try_send(&"y".repeat(libc::PIPE_BUF));
        (0..2 * LARGEST_PIPE / value.len()).for_each(|_| sender.try_send(&value));
        let lines = receiver.lines.read();
        assert!((1..=LARGEST_PIPE / value.len()).contains(&lines.len()));
        assert!(lines.iter().all(|line| parse(line) == Ok(Some(value.clone()))));
    }

    #[test]
    fn a_value_larger_than_the_pipe_arrives_whole_and_half_a_value_does_not() {
        let (sender, mut receiver) = open::<String>().unwrap();
        let value = "x".repeat(2 * LARGEST_PIPE);
        let mut received = Vec::new();
        std::thread::scope(|scope| {
            let value = &value;
            scope.spawn(move || {
                sender.send(value).unwrap();
                sender.wait_for_room(Moment::NEVER);
                (&sender.pipe).write_all(b"\"cut").unwrap();
            });
            while let Some(fd) = receiver.fd() {
                wait_for_any([fd], Moment::NEVER).unwrap();
                received.extend(std::iter::from_fn(|| receiver.try_receive().unwrap()));
            }
        });
        assert!(received == [value]);
    }
}
