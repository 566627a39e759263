//! RDS's contract, and the transports that implement it. Messages between tasks are reliable, ordered and
//! whole. A request can offer a region of memory, and an ack can carry an RDMA operation on that region.

pub(crate) mod faulty;
pub mod rds;
pub(crate) mod soft;

use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::time::Duration;

use crate::failure::Result;
use crate::record::{Help, SendError, TaskId};
use crate::sys::arena::{Arena, Span};
use crate::sys::rds::KeyFlush;
use crate::sys::time::Moment;

/// One task's connection to the peer's tasks. The caller loops over `send`, `flush`, `wait` and `deliver`.
///
/// A transport only moves data. A refused send is an ordinary result, but an error ends the task.
pub trait Transport {
    /// Whether a call to `send` only queues, and `flush` makes the system calls.
    const SENDS_IN_FLUSH: bool = false;

    /// Whether the peer has been reached. The transport connects during the caller's ordinary loop.
    fn is_established(&self) -> bool;

    /// The status that an RDMA operation gets if it is in flight when the connection is reset. It is a remote
    /// error on UEK with `rds_async_send_enabled=1`, so there that status does not prove a bad key.
    fn reset_status(&self) -> SendError {
        SendError::Dropped
    }

    /// This never blocks. The transport may use the buffers that an accepted message names until the message
    /// completes or, for an offer, until the region is released.
    fn send(&mut self, message: &Outgoing<'_>, memory: &Arena) -> Result<Sent>;

    fn flush(&mut self, _memory: &Arena) -> Result<()> {
        Ok(())
    }

    /// Sleeps until there may be events or room to send, but not past `deadline` or a signal, and receives
    /// what has arrived. `now` is the caller's latest reading of the clock.
    fn wait(&mut self, now: Moment, deadline: Moment, memory: &mut Arena) -> Result<()>;

    /// Passes each event that the last `wait` received to `sink`.
    fn deliver(&mut self, memory: &mut Arena, sink: impl FnMut(Event<'_>, &Arena)) -> Result<()>;

    /// Frees a region. One that the transport has freed by itself is no error.
    fn release(&mut self, cookie: Cookie, flush: KeyFlush) -> Result<()>;

    /// Throws away what is still on its way to `peer`. Nothing may be sent afterwards.
    fn cancel(&mut self, peer: TaskId) -> Result<()>;

    /// Drops the task's connections, if the task owns them and not the kernel.
    fn reset(&mut self) {}

    /// Sends an empty message that the peer's kernel answers, on the path that the task's messages take.
    fn ping(&mut self) {}

    /// How often the transport has given this kind of help so far, if it is one that it gives.
    fn help(&self, _kind: Help) -> Option<u64> {
        None
    }
}

/// Names a registered region. The low half is the remote key; otherwise it is opaque.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cookie(NonZeroU64);

impl Cookie {
    /// Zero stands for no cookie.
    pub fn from_wire(value: u64) -> Option<Self> {
        NonZeroU64::new(value).map(Self)
    }

    pub fn to_wire(cookie: Option<Self>) -> u64 {
        cookie.map_or(0, Self::get)
    }

    pub fn get(self) -> u64 {
        self.0.get()
    }

    pub fn key(self) -> u32 {
        self.get() as u32
    }
}

/// Names a send in its completion. No two sends that await one have the same token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Request = 0,
    Ack = 1,
    /// The empty message that carries a read under the software fence.
    FenceRead = 2,
}

impl Token {
    /// `place` numbers a slot among those of all the task's pairs.
    pub fn new(place: usize, purpose: Purpose) -> Self {
        Self((place as u32) << 2 | purpose as u32)
    }

    pub fn place(self) -> usize {
        (self.0 >> 2) as usize
    }

    pub fn purpose(self) -> Purpose {
        match self.0 & 3 {
            0 => Purpose::Request,
            1 => Purpose::Ack,
            _ => Purpose::FenceRead,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Outgoing<'a> {
    pub peer: TaskId,
    pub bytes: &'a [u8],
    pub rdma: Option<Rdma>,
    /// Asks for an [`Event::Completed`]. A message with an operation always does.
    pub notify: Option<Token>,
}

impl<'a> Outgoing<'a> {
    #[inline(always)]
    pub fn plain(peer: TaskId, bytes: &'a [u8]) -> Self {
        Self { peer, bytes, rdma: None, notify: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rdma {
    /// Registers a buffer and passes its cookie along.
    Offer {
        buffer: Span,
        use_once: bool,
    },
    /// Passes along the cookie of an earlier offer.
    Share(Cookie),
    Operate(Operation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub direction: Direction,
    pub region: Cookie,
    pub local: Span,
}

pub use crate::sys::rds::Direction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// The message is on its way. If it offered a region, this has the cookie.
    Accepted(Option<Cookie>),
    /// Nothing more can go to anyone before the next `wait`.
    Full,
    /// Nothing more can go to this peer before its [`Event::Unblocked`].
    PeerFull,
    /// The same holds as for `PeerFull`, because the peer is not reading fast enough.
    Congested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Message {
        peer: TaskId,
        bytes: &'a [u8],
        cookie: Option<Cookie>,
    },
    /// The message that follows has waited this long in the socket's queue. It comes only if asked for.
    Queued(Duration),
    /// A message from something that is not one of the peer's tasks.
    Foreign(SocketAddr),
    /// Completions come in any order. A message that failed may have been delivered all the same.
    Completed(Token, Result<(), SendError>),
    /// It is worth trying this peer again, although the send may be refused once more.
    Unblocked(TaskId),
    /// Congestion at this peer keeps ending without the notice that the kernel owes.
    Unannounced(TaskId),
    /// All connections that were dropped at the given moment are back.
    Reconnected(Moment),
}
