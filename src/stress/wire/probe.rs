//! The message with which two of our tasks establish what has been lost.
//!
//! RDS keeps order, so a probe arrives after everything sent before it. What is still missing then
//! is lost, however slow the network: no timer has to guess. A probe takes no sequence number, and
//! is told from other messages by being shorter than a header.

use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned};

#[derive(Clone, Debug, Default, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Probe {
    /// Keeps a late probe from an earlier run on the same ports out of this one.
    pub run: U64,
    /// The sender's next sequence number.
    pub sent: U32,
    /// The sender will not send any message before this one again.
    pub settled: U32,
    /// The sender has no ack pending for any request before this one.
    pub acked: U32,
    /// Non-zero if the sender wants a probe in return.
    pub wants_reply: u8,
}
