//! The header that starts every request and ack. Its layout is the C tool's.

use std::fmt;
use std::net::IpAddr;

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// OFED's 2.0.7 and older have no retry byte.
pub(crate) const OFED_LEN: usize = 60;
pub(crate) const V4_LEN: usize = 63;
pub(crate) const V6_LEN: usize = 96;

/// Where the IPv4 addresses and the ports stand.
pub(crate) const ROUTE: std::ops::Range<usize> = 4..16;
/// The byte here is non-zero on a message that is sent again after a failure.
pub(crate) const RETRY_AT: usize = 60;
/// Where the sender's and then the receiver's IPv6 address stand.
pub(crate) const V6_ADDRESSES_AT: usize = 64;

pub(crate) const REQUEST: u8 = 1;
pub(crate) const ACK: u8 = 2;

pub(crate) fn len_for(address: IpAddr) -> usize {
    if address.is_ipv6() { V6_LEN } else { V4_LEN }
}

/// The part of the header that every release has.
#[derive(Clone, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Header {
    pub seq: U32,
    /// The sender's and the receiver's IPv4 address; zero on IPv6.
    pub addresses: [u8; 8],
    pub from_port: U16,
    pub to_port: U16,
    pub slot: U16,
    pub op: u8,
    pub rdma_op: u8,
    /// The requester chooses this and the next two fields, and the responder only repeats them.
    pub buffer: U64,
    /// Under `--sizes` this is the number of the request among those of its pair. Under `--breakdown` an ack
    /// has here how long its request waited in the queue, and how long the responder then took.
    pub offset: U64,
    pub pattern: U64,
    pub cookie: U64,
    pub rdma_bytes: U32,
    pub rdma_buffers: U32,
}

const _: () = assert!(size_of::<Header>() == OFED_LEN);

impl Header {
    pub(crate) fn of(message: &[u8]) -> Option<&Self> {
        message.first_chunk::<OFED_LEN>().map(|bytes| zerocopy::transmute_ref!(bytes))
    }

    /// The header of a message of our own, which is never too short for one.
    pub(crate) fn of_mut(message: &mut [u8]) -> &mut Self {
        zerocopy::transmute_mut!(message.first_chunk_mut::<OFED_LEN>().expect("a message holds a header"))
    }
}

/// The addresses in the headers that go one way between two hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Addresses {
    pub v4: [u8; 8],
    pub v6: Option<[u8; 32]>,
}

impl Addresses {
    pub(crate) fn new(from: IpAddr, to: IpAddr) -> Self {
        let mut addresses = Self { v4: [0; 8], v6: None };
        for (index, address) in [from, to].into_iter().enumerate() {
            match address {
                IpAddr::V4(v4) => addresses.v4[4 * index..][..4].copy_from_slice(&v4.octets()),
                IpAddr::V6(v6) => {
                    addresses.v6.get_or_insert([0; 32])[16 * index..][..16].copy_from_slice(&v6.octets())
                }
            }
        }
        addresses
    }

    pub(crate) fn are_in(&self, header: &Header, message: &[u8]) -> bool {
        (self.v6.is_some() || header.addresses == self.v4) && self.v6_are_in(message)
    }

    /// Whether the message has the right IPv6 addresses. On IPv4 there are none to be wrong.
    #[inline(always)]
    pub(crate) fn v6_are_in(&self, message: &[u8]) -> bool {
        self.v6.as_ref().is_none_or(|v6| message.get(V6_ADDRESSES_AT..V6_LEN) == Some(v6))
    }
}

/// What a request asks the responder to do with the region it offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RdmaOp {
    #[default]
    None = 0,
    Read = 1,
    Write = 2,
}

impl RdmaOp {
    pub(crate) fn from_byte(byte: u8) -> Option<Self> {
        [Self::None, Self::Read, Self::Write].get(usize::from(byte)).copied()
    }
}

/// Counts the requests and acks that go one way between two tasks. It wraps, so it has no `Ord`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Seq(pub u32);

impl Seq {
    pub(crate) fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    /// The distance from `other`, which is negative if `other` is the later one.
    pub(crate) fn ahead_of(self, other: Self) -> i32 {
        self.0.wrapping_sub(other.0) as i32
    }

    pub(crate) fn is_before(self, other: Self) -> bool {
        self.ahead_of(other) < 0
    }
}

impl From<Seq> for u32 {
    fn from(seq: Seq) -> Self {
        seq.0
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A place in a pair's window, from 0 to depth - 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slot(pub u16);

impl Slot {
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    pub(crate) fn next(self, depth: u32) -> Self {
        let next = u32::from(self.0) + 1;
        Self(if next < depth { next as u16 } else { 0 })
    }
}
