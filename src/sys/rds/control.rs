//! Control messages: built for a send, and parsed after a receive.
//!
//! The kernel follows the addresses in these messages, so they are made only from an [`Arena`] and from
//! memory that the [`Control`] owns. The kernel pins those pages, and so never touches memory that has been
//! put to another use.

use std::cell::Cell;
use std::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::abi::{self, AsyncSend, GetMr, IoVec, RdmaArgs, SOL_RDS, cmsg, flag};
use crate::sys::arena::{Arena, Span};

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Header {
    pub len: usize,
    pub level: i32,
    pub kind: i32,
}

pub(super) const HEADER: usize = size_of::<Header>();
pub(super) const ALIGN: usize = size_of::<usize>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read { fence: bool },
    Write,
}

/// The control messages of one send.
pub struct Control {
    words: [u64; 16],
    len: usize,
    vectors: Box<[IoVec]>,
    cookie: Box<Cell<u64>>,
}

impl Control {
    /// An RDMA operation will treat its local buffer as this many equal ones.
    pub fn new(vectors: usize) -> Self {
        let vectors = vec![IoVec::default(); vectors.max(1)].into();
        Self { words: [0; 16], len: 0, vectors, cookie: Box::default() }
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Registers `buffer` as part of the send. If that succeeds, [`Self::cookie`] names the region.
    pub fn map(&mut self, memory: &Arena, buffer: Span, use_once: bool) {
        self.push(cmsg::RDMA_MAP, &self.registration(memory, buffer, use_once));
    }

    /// Passes on the cookie of a region that is registered already.
    pub fn share(&mut self, cookie: u64) {
        self.push(cmsg::RDMA_DEST, &cookie);
    }

    /// Moves data between `local` and the peer's region, and asks to be notified.
    pub fn operation(&mut self, direction: Direction, cookie: u64, memory: &Arena, local: Span, token: u64) {
        let start = address(memory.pointer(local));
        let bytes = (local.len / self.vectors.len()) as u64;
        for (index, vector) in (0..).zip(&mut self.vectors) {
            *vector = IoVec { address: start + index * bytes, bytes };
        }
        let flags = match direction {
            Direction::Read { fence: false } => 0,
            Direction::Read { fence: true } => flag::FENCE,
            Direction::Write => flag::READWRITE,
        };
        let arguments = RdmaArgs {
            cookie,
            remote: IoVec { address: 0, bytes: local.len as u64 },
            local_vectors_address: address(self.vectors.as_ptr()),
            local_vectors: self.vectors.len() as u64,
            flags: flags | flag::NOTIFY_ME,
            token,
        };
        self.push(cmsg::RDMA_ARGS, &arguments);
    }

    /// Asks UEK for a completion of this send.
    pub fn async_send(&mut self, token: u64) {
        self.push(cmsg::UEK_ASYNC_SEND, &AsyncSend { token, flags: flag::UEK_SEND_NOTIFY_ME });
    }

    /// Gives mainline the token for the completion of a zero-copy send.
    pub fn zero_copy(&mut self, token: u32) {
        self.push(cmsg::MAINLINE_ZCOPY_COOKIE, &token);
    }

    /// What the kernel wrote back for the last registration. Meaningless if that call failed.
    pub fn cookie(&self) -> u64 {
        self.cookie.get()
    }

    pub(super) fn registration(&self, memory: &Arena, buffer: Span, use_once: bool) -> abi::GetMr {
        GetMr {
            buffer: IoVec { address: address(memory.pointer(buffer)), bytes: buffer.len as u64 },
            cookie_address: address(self.cookie.as_ptr()),
            flags: flag::READWRITE | if use_once { flag::USE_ONCE } else { 0 },
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.words.as_bytes()[..self.len]
    }

    fn push<T: IntoBytes + Immutable>(&mut self, kind: i32, payload: &T) {
        let len = HEADER + size_of::<T>();
        let space = &mut self.words.as_mut_bytes()[self.len..][..len];
        space[..HEADER].copy_from_slice(Header { len, level: SOL_RDS, kind }.as_bytes());
        space[HEADER..].copy_from_slice(payload.as_bytes());
        self.len += len.next_multiple_of(ALIGN);
    }
}

fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

/// A received control message that we have a use for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ancillary {
    Cookie(u64),
    Status {
        token: u64,
        status: i32,
    },
    /// The first stage of the latency trace that was asked for.
    Queued(Duration),
    /// Ports that may have room again, as bits modulo 64.
    Uncongested(u64),
    ZeroCopyDone {
        count: usize,
        tokens: [u32; 8],
    },
}

/// Skips what it does not know, and stops at what is malformed.
pub(crate) fn ancillaries(mut bytes: &[u8]) -> impl Iterator<Item = Ancillary> {
    std::iter::from_fn(move || {
        loop {
            let (header, _) = Header::read_from_prefix(bytes).ok()?;
            let payload = bytes.get(HEADER..header.len)?;
            bytes = bytes.get(header.len.next_multiple_of(ALIGN)..).unwrap_or_default();
            if header.level == SOL_RDS
                && let Some(ancillary) = decode(header.kind, payload)
            {
                return Some(ancillary);
            }
        }
    })
}

fn decode(kind: i32, payload: &[u8]) -> Option<Ancillary> {
    match kind {
        cmsg::RDMA_DEST => Some(Ancillary::Cookie(u64::read_from_prefix(payload).ok()?.0)),
        cmsg::CONG_UPDATE => Some(Ancillary::Uncongested(u64::read_from_prefix(payload).ok()?.0)),
        cmsg::RXPATH_LATENCY => {
            // The kernel subtracts the clocks of two CPUs, so a short wait can come out negative.
            let (_, [nanos, ..]) = <[i64; 3]>::read_from_suffix(payload).ok()?;
            Some(Ancillary::Queued(Duration::from_nanos(nanos.max(0) as u64)))
        }
        cmsg::STATUS => {
            let (token, rest) = u64::read_from_prefix(payload).ok()?;
            Some(Ancillary::Status { token, status: i32::read_from_prefix(rest).ok()?.0 })
        }
        cmsg::MAINLINE_ZCOPY_COMPLETION => {
            let ([count, tokens @ ..], _) = <[u32; 9]>::read_from_prefix(payload).ok()?;
            Some(Ancillary::ZeroCopyDone { count: tokens.len().min(count as usize), tokens })
        }
        _ => None,
    }
}
