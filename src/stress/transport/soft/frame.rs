//! What the soft transport writes on a TCP connection: a [`Hello`] each way, then [`Frame`]s.

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::stress::transport::Cookie;

/// Opens a connection, and says where the last one left off.
#[derive(Clone, Debug, Default, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Hello {
    /// The run's token, which only the two ends know.
    pub token: U64,
    /// This grows with each attempt to connect, so that a stale connection cannot replace a newer one.
    pub attempt: U64,
    pub from_task: U16,
    pub to_task: U16,
    /// How many messages the sender has received on all earlier connections.
    pub received: U32,
    /// Non-zero if the sender disconnected because the next message's RDMA operation was not allowed.
    pub denied: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A datagram follows. The cookie is that of the region it offers.
    Message = 1,
    /// Data for the region follows.
    Write = 2,
    /// Asks for the first `len` bytes of the region.
    Read = 3,
    /// The data that a read asked for follows.
    ReadData = 4,
    /// Carries nothing but `received`.
    Receipt = 5,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Frame {
    kind: u8,
    /// Non-zero if the sender wants a receipt for this frame.
    pub wants_receipt: u8,
    reserved: [u8; 2],
    pub len: U32,
    /// How many messages the sender had received. In a retransmission it is out of date.
    pub received: U32,
    cookie: U64,
}

pub(crate) const FRAME_LEN: usize = size_of::<Frame>();

impl Frame {
    pub(crate) fn new(kind: Kind, len: usize, received: u32, cookie: Option<Cookie>) -> Self {
        Self {
            kind: kind as u8,
            wants_receipt: 0,
            reserved: [0; 2],
            len: (len as u32).into(),
            received: received.into(),
            cookie: Cookie::to_wire(cookie).into(),
        }
    }

    pub(crate) fn is_message(&self) -> bool {
        self.kind == Kind::Message as u8
    }

    pub(crate) fn cookie(&self) -> Option<Cookie> {
        Cookie::from_wire(self.cookie.get())
    }

    pub(crate) fn kind(&self) -> Option<Kind> {
        let kinds = [Kind::Message, Kind::Write, Kind::Read, Kind::ReadData, Kind::Receipt];
        kinds.get(usize::from(self.kind.wrapping_sub(1))).copied()
    }
}
