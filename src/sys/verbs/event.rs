//! What the connection manager reports, as values and in words.
//!
//! An event is copied and acknowledged at once, so none can hold up the destruction of its id.

use std::{fmt, io, ptr, slice};

use super::abi;
use super::cm::{EventChannel, Id};
use super::device::DatagramPeer;
use super::library::check;
use crate::failure::{Context, Result};

pub(crate) struct Event {
    /// The tag of the id that the event is about. A request has the tag of its listener.
    pub tag: usize,
    pub kind: EventKind,
    /// What the peer sent with its request or answer. Fabrics pad it, so its length means nothing.
    pub private_data: Vec<u8>,
}

pub(crate) enum EventKind {
    AddressResolved,
    RouteResolved,
    /// Accept or reject it on this new id, which is then the connection.
    Request(Id),
    Established,
    /// The datagram counterpart of `Established`. Only the end that asked gets it.
    PeerFound(DatagramPeer),
    Disconnected,
    Failed(CmError),
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::AddressResolved => "address resolved",
            Self::RouteResolved => "route resolved",
            Self::Request(_) => "connection requested",
            Self::Established => "connection established",
            Self::PeerFound(_) => "datagram peer found",
            Self::Disconnected => "disconnected",
            Self::Failed(error) => return error.fmt(f),
        })
    }
}

/// A step that failed. It displays as what happened and the likely cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CmError {
    event: u32,
    /// A negated errno, or else a reason defined by the fabric.
    status: i32,
}

// Reasons in InfiniBand's and RoCE's answers, which no installed header names.
const REJECTED_NO_LISTENER: i32 = 8;
const REJECTED_BY_PROGRAM: i32 = 28;
const LOOKUP_NO_LISTENER: i32 = 1;
const LOOKUP_REJECTED_BY_PROGRAM: i32 = 2;

impl CmError {
    /// Whether it was resolving an address or a route that failed, which may be tried again.
    pub(crate) fn is_resolution(self) -> bool {
        matches!(self.event, abi::RDMA_CM_EVENT_ADDR_ERROR | abi::RDMA_CM_EVENT_ROUTE_ERROR)
    }
}

impl fmt::Display for CmError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use abi::{RDMA_CM_EVENT_REJECTED as REJECTED, RDMA_CM_EVENT_UNREACHABLE as UNREACHABLE};
        let text = match (self.event, self.status) {
            (REJECTED, REJECTED_NO_LISTENER) | (UNREACHABLE, LOOKUP_NO_LISTENER) => {
                return f.write_str("connection rejected: nothing listens on that RDMA port");
            }
            (REJECTED, REJECTED_BY_PROGRAM) | (UNREACHABLE, LOOKUP_REJECTED_BY_PROGRAM) => {
                return f.write_str("connection rejected: the program at the other end refused it");
            }
            (REJECTED, _) => "connection rejected: the peer gave up or cannot meet the request",
            (UNREACHABLE, _) => "peer unreachable: it did not answer, and may have no RDMA device there",
            (abi::RDMA_CM_EVENT_ADDR_ERROR, _) => {
                "address not resolved: the peer is down, or no RDMA device leads to it"
            }
            (abi::RDMA_CM_EVENT_ROUTE_ERROR, _) => "route not resolved: the subnet manager gave no path",
            (abi::RDMA_CM_EVENT_DEVICE_REMOVAL, _) => "device removed: its driver or link was taken away",
            _ => "connection failed: it broke while being set up",
        };
        match self.status {
            0 => f.write_str(text),
            ..0 => write!(f, "{text} ({})", io::Error::from_raw_os_error(self.status.saturating_neg())),
            reason => write!(f, "{text} (reason {reason})"),
        }
    }
}

impl EventChannel {
    /// The next event, or `None` if there is none yet. Events that need no action, such as the end
    /// of a connection's time-wait, are skipped.
    pub(crate) fn next_event(&self) -> Result<Option<Event>> {
        loop {
            let mut raw = ptr::null_mut();
            // SAFETY: the channel is open.
            match check(unsafe { (self.api().rdma_get_cm_event)(self.raw(), &mut raw) }) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                result => result.cannot("read an RDMA connection event")?,
            }
            // SAFETY: the event is fresh from this channel, and is not used after it is acknowledged.
            let event = unsafe {
                let event = self.copy_event(&*raw);
                (self.api().rdma_ack_cm_event)(raw);
                event
            };
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    /// # Safety
    /// `raw` must be an unacknowledged event of this channel that was not copied before.
    unsafe fn copy_event(&self, raw: &abi::CmEvent) -> Option<Event> {
        // SAFETY: an id outlives its unacknowledged events. The library zeroes the union before
        // filling it, and both of its members begin with the private data.
        let (tag, space, parameters) = unsafe { ((*raw.id).context, (*raw.id).ps, raw.param.ud) };
        let kind = match raw.event {
            abi::RDMA_CM_EVENT_ADDR_RESOLVED => EventKind::AddressResolved,
            abi::RDMA_CM_EVENT_ROUTE_RESOLVED => EventKind::RouteResolved,
            // SAFETY: a request brings a new id, which is the receiver's to destroy.
            abi::RDMA_CM_EVENT_CONNECT_REQUEST => EventKind::Request(unsafe { self.adopt(raw.id) }),
            abi::RDMA_CM_EVENT_ESTABLISHED if space == abi::RDMA_PS_UDP => {
                let abi::UdParam { ah_attr, qp_num, qkey, .. } = parameters;
                EventKind::PeerFound(DatagramPeer { path: ah_attr, queue_pair: qp_num, key: qkey })
            }
            abi::RDMA_CM_EVENT_ESTABLISHED => EventKind::Established,
            abi::RDMA_CM_EVENT_DISCONNECTED => EventKind::Disconnected,
            abi::RDMA_CM_EVENT_ADDR_ERROR
            | abi::RDMA_CM_EVENT_ROUTE_ERROR
            | abi::RDMA_CM_EVENT_CONNECT_ERROR
            | abi::RDMA_CM_EVENT_UNREACHABLE
            | abi::RDMA_CM_EVENT_REJECTED
            | abi::RDMA_CM_EVENT_DEVICE_REMOVAL => {
                EventKind::Failed(CmError { event: raw.event, status: raw.status })
            }
            _ => return None,
        };
        let private_data = if parameters.private_data.is_null() {
            Vec::new()
        } else {
            // SAFETY: the event holds that many bytes until it is acknowledged.
            unsafe { slice::from_raw_parts(parameters.private_data, parameters.private_data_len.into()) }
                .to_vec()
        };
        Some(Event { tag, kind, private_data })
    }
}
