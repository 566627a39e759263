//! Buffers for zero-copy sends, which the kernel reads after the call has returned.
//!
//! There is one for each token. A token is used again only after both its completion and the peer's response,
//! because on one host the receiver reads straight from these pages, possibly after the completion.

use std::io;

use crate::stress::plan::Workload;
use crate::stress::transport::{Purpose, Token};
use crate::sys::arena::{Arena, Span};
use crate::sys::rds::Payload;

pub(crate) struct ZeroCopyPool {
    memory: Arena,
    req_bytes: usize,
    stride: usize,
    /// The length of the header, if nothing after it ever changes.
    constant_after: Option<usize>,
    /// For each slot, the lengths of the longest request and ack that have been copied in.
    written: Box<[[u32; 2]]>,
}

impl ZeroCopyPool {
    pub(crate) fn new(workload: &Workload, constant_after: Option<usize>) -> io::Result<Self> {
        let stride = workload.message_bytes() as usize;
        Ok(Self {
            memory: Arena::new(workload.window() * stride)?,
            req_bytes: workload.req_bytes as usize,
            stride,
            constant_after,
            written: vec![[0; 2]; workload.window()].into(),
        })
    }

    pub(crate) fn copy_in(&mut self, token: Token, message: &[u8]) -> Payload<'_> {
        let half = usize::from(token.purpose() == Purpose::Ack);
        let buffer = Span { offset: token.place() * self.stride + half * self.req_bytes, len: message.len() };
        let (written, len) = (&mut self.written[token.place()][half], message.len() as u32);
        let changed = self.constant_after.filter(|_| len <= *written).unwrap_or(message.len());
        *written = len.max(*written);
        self.memory.bytes_mut(buffer.take(changed)).copy_from_slice(&message[..changed]);
        Payload::ZeroCopy(&self.memory, buffer)
    }
}
