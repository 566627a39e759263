//! The control messages that two workers exchange over the fabric, in network byte order.
//!
//! A request for a connection carries the run's token, which travelled on the control connection.
//! Only such a request is accepted, so no one else learns the buffer's address and key.

use zerocopy::network_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::sys::verbs::RemoteBuffer;

/// The private data of a request.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct ConnectRequest {
    pub token: U64,
    /// The data queue pairs count from 0, and the counter queue pair comes after them.
    pub qp_index: U32,
    /// How many reads the active end would like to have outstanding.
    pub reads: u8,
}

impl ConnectRequest {
    /// The request in `data`, if it belongs to the run with this token.
    pub(crate) fn admit(data: &[u8], token: u64) -> Option<Self> {
        Self::read_from_prefix(data).ok().map(|(request, _)| request).filter(|request| request.token == token)
    }
}

/// The private data of an answer.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct ConnectReply {
    pub address: U64,
    pub key: U32,
    /// The RDMA port of the datagram listener, if the run has one.
    pub datagram_port: U16,
}

impl ConnectReply {
    pub(crate) fn buffer(&self) -> RemoteBuffer {
        RemoteBuffer { address: self.address.get(), key: self.key.get() }
    }
}

/// What the active worker has completed since the run began.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct PeerCounters {
    pub reads: U64,
    pub writes_and_sends: U64,
    /// This is not zero in the last message of the run.
    pub last: u8,
}

impl PeerCounters {
    pub(crate) const LENGTH: u32 = size_of::<Self>() as u32;
    /// The tag of its work requests, which no slot or queue pair index can equal.
    pub(crate) const TAG: u64 = 1 << 63;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_request_with_the_token_is_admitted() {
        let request = ConnectRequest { token: 7.into(), qp_index: 3.into(), reads: 1 };
        let padded = [request.as_bytes(), &[0; 43]].concat();
        assert_eq!(ConnectRequest::admit(&padded, 7).map(|request| request.qp_index.get()), Some(3));
        assert!(ConnectRequest::admit(&padded, 8).is_none());
        assert!(ConnectRequest::admit(&padded[..8], 7).is_none());
    }
}
