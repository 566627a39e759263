//! Values from a forked child to its parent, as lines of JSON.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};

use nix::poll::{PollFd, PollFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::{Context, Result};
use crate::sys::time::Moment;

pub(crate) struct Sender<T>(PipeWriter, PhantomData<T>);

pub(crate) struct Receiver<T> {
    pipe: PipeReader,
    unread: Vec<u8>,
    values: PhantomData<T>,
}

pub(crate) enum Arrival<T> {
    Value(T),
    /// Every process that could send has gone.
    Closed,
    /// The deadline has passed, or the other descriptor is readable.
    Nothing,
}

pub(crate) fn open<T>() -> Result<(Sender<T>, Receiver<T>)> {
    let (pipe, writer) = io::pipe().cannot("open a pipe")?;
    Ok((Sender(writer, PhantomData), Receiver { pipe, unread: Vec::new(), values: PhantomData }))
}

impl<T: Serialize> Sender<T> {
    /// A receiver that has gone needs no more values, so errors are dropped.
    pub(crate) fn send(&self, value: &T) {
        let _ = serde_json::to_string(value).map(|line| (&self.0).write_all((line + "\n").as_bytes()));
    }
}

impl<T: DeserializeOwned> Receiver<T> {
    /// Waits for a value until the deadline, or until `other` is readable.
    pub(crate) fn receive(&mut self, deadline: Moment, other: Option<BorrowedFd<'_>>) -> Result<Arrival<T>> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line = Vec::from_iter(self.unread.drain(..=end));
                return serde_json::from_slice(&line)
                    .map(Arrival::Value)
                    .cannot("understand a child process");
            }
            let fds = [self.pipe.as_fd()].into_iter().chain(other);
            let mut fds = Vec::from_iter(fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
            let is_ready = crate::sys::poll(&mut fds, deadline).cannot("wait for a child process")?;
            if is_ready && crate::sys::fired(&fds[0]) {
                let mut block = [0; 16384];
                match self.pipe.read(&mut block).cannot("read from a child process")? {
                    0 => return Ok(Arrival::Closed),
                    length => self.unread.extend(&block[..length]),
                }
            } else if is_ready || Moment::now() >= deadline {
                return Ok(Arrival::Nothing);
            }
        }
    }
}
