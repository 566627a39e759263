//! The connection manager: finds a path to a peer and connects to it.
//!
//! Resolving, connecting, accepting and disconnecting only begin here; each ends with an
//! [`Event`](super::Event) on the id's channel.

use std::cell::RefCell;
use std::ffi::c_int;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::socket::{SockaddrLike, SockaddrStorage};

use super::abi;
use super::device::{Device, DeviceList};
use super::library::{Api, Owned, api, check, created, set_nonblocking};
use crate::failure::{Context, Failure, Result};

/// Carries the events of its ids. Its descriptor is readable while one is waiting.
#[derive(Clone)]
pub(crate) struct EventChannel(Rc<ChannelInner>);

struct ChannelInner {
    raw: *mut abi::CmChannel,
    list: Rc<DeviceList>,
    /// The devices queried so far. They are cached because hundreds of ids share a few devices.
    devices: RefCell<Vec<Device>>,
}

impl EventChannel {
    /// Loads the libraries if need be. The failure names the package or device that is missing.
    pub(crate) fn open() -> Result<Self> {
        let list = Rc::new(DeviceList::open(api()?)?);
        // SAFETY: the function has no preconditions.
        let raw = created(unsafe { (list.api.rdma_create_event_channel)() })
            .cannot("open /dev/infiniband/rdma_cm")
            .map_err(|failure| failure.cure("run `modprobe rdma_ucm`"))?;
        let channel = Self(Rc::new(ChannelInner { raw, list, devices: RefCell::default() }));
        set_nonblocking(&channel).map(|()| channel)
    }

    /// The id's events will carry `tag`.
    pub(crate) fn create_id(&self, service: Service, tag: usize) -> Result<Id> {
        let space = match service {
            Service::Reliable => abi::RDMA_PS_TCP,
            Service::Datagram => abi::RDMA_PS_UDP,
        };
        let (mut raw, tag) = (ptr::null_mut(), ptr::without_provenance_mut(tag));
        // SAFETY: the channel is open, and the library only stores the tag.
        check(unsafe { (self.api().rdma_create_id)(self.raw(), &mut raw, tag, space) })
            .cannot("create a connection id")?;
        // SAFETY: the id is new, and on this channel.
        Ok(unsafe { self.adopt(raw) })
    }

    /// # Safety
    /// `raw` must be a live id on this channel that nothing else owns.
    pub(super) unsafe fn adopt(&self, raw: *mut abi::CmId) -> Id {
        // SAFETY: the id's queue pair keeps it. Destroying it would wait for unacknowledged events,
        // but `next_event` leaves none.
        let object = unsafe { Owned::new(raw, self.api().rdma_destroy_id) };
        Id { object: object.expect("a live id is not null").into(), channel: self.clone() }
    }

    pub(super) fn api(&self) -> &'static Api {
        self.0.list.api
    }

    pub(super) fn raw(&self) -> *mut abi::CmChannel {
        self.0.raw
    }

    fn device(&self, context: *mut abi::Context, port: u8) -> Result<Device> {
        let mut devices = self.0.devices.borrow_mut();
        if let Some(known) = devices.iter().find(|known| (known.context(), known.port()) == (context, port)) {
            return Ok(known.clone());
        }
        let device = Device::query(&self.0.list, context, port)?;
        devices.push(device.clone());
        Ok(device)
    }
}

impl AsFd for EventChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as the channel is.
        unsafe { BorrowedFd::borrow_raw((*self.raw()).fd) }
    }
}

impl Drop for ChannelInner {
    fn drop(&mut self) {
        // SAFETY: its ids held references to it, and are gone.
        unsafe { (self.list.api.rdma_destroy_event_channel)(self.raw) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    /// Reliable connections (RC).
    Reliable,
    /// Unreliable datagrams (UD). Connecting only looks the peer up, and there is no disconnecting.
    Datagram,
}

/// What one end asks of a connection. Datagram services use only the private data.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CmParameters<'a> {
    /// Every fabric carries 56 bytes with a request and 136 with an answer.
    pub private_data: &'a [u8],
    /// How many reads this end may have outstanding.
    pub initiator_depth: u8,
    /// How many of the peer's reads this end will serve at once.
    pub responder_resources: u8,
    /// How often to resend after a time-out, up to 7. The connecting end decides for both.
    pub retry_count: u8,
    /// How often the peer resends when this end has no receive posted. 7 means for ever.
    pub rnr_retry_count: u8,
}

/// An `rdma_cm_id`, the counterpart of a socket. It lives until its queue pair is dropped too.
#[derive(Clone)]
pub(crate) struct Id {
    object: Rc<Owned<abi::CmId>>,
    channel: EventChannel,
}

impl Id {
    /// An id that came with a request has its listener's tag until it is given its own.
    pub(crate) fn set_tag(&self, tag: usize) {
        // SAFETY: the id is alive, the field is the caller's to use, and no other thread has it.
        unsafe { (*self.raw()).context = tag }
    }

    /// Port 0 takes a free port, which [`Self::port`] then returns.
    pub(crate) fn bind(&self, address: SocketAddr) -> Result<()> {
        let local = SockaddrStorage::from(address);
        // SAFETY: the id is alive and the address outlives the call.
        check(unsafe { (self.api().rdma_bind_addr)(self.raw(), local.as_ptr()) }).map_err(|error| {
            let failure = Failure::new(format!("cannot bind {address} for RDMA: {error}"));
            match error.raw_os_error() {
                Some(libc::ENODEV | libc::EADDRNOTAVAIL) => {
                    failure.cure("use an address of an interface in `rdma link`")
                }
                _ => failure,
            }
        })
    }

    pub(crate) fn listen(&self, backlog: u16) -> Result<()> {
        // SAFETY: the id is alive.
        check(unsafe { (self.api().rdma_listen)(self.raw(), backlog.into()) })
            .cannot("listen for RDMA connections")
    }

    /// Bind first to choose the local address; otherwise the routing table does.
    pub(crate) fn resolve_address(&self, peer: SocketAddr, timeout: Duration) -> Result<()> {
        let (to, timeout) = (SockaddrStorage::from(peer), milliseconds(timeout));
        // A retry must name the source again, or the library forgets it.
        let from = self.local_address().map(SockaddrStorage::from);
        let from = from.as_ref().map_or(ptr::null(), SockaddrLike::as_ptr);
        // SAFETY: the id is alive and both addresses outlive the call.
        check(unsafe { (self.api().rdma_resolve_addr)(self.raw(), from, to.as_ptr(), timeout) })
            .cannot(format_args!("resolve {} for RDMA", peer.ip()))
    }

    pub(crate) fn resolve_route(&self, timeout: Duration) -> Result<()> {
        self.device()?; // The library follows the id's device pointer unchecked.
        // SAFETY: the id is alive and has a device.
        check(unsafe { (self.api().rdma_resolve_route)(self.raw(), milliseconds(timeout)) })
            .cannot("resolve an RDMA route")
    }

    /// Sets the wait for an ack before a resend to 4.096 us * 2^`exponent`. Call it before connecting
    /// or accepting. A datagram service refuses it.
    pub(crate) fn set_ack_timeout(&self, exponent: u8) -> Result<()> {
        if exponent > 31 {
            return Err(Failure::new(format!("the ack time-out is an exponent up to 31, not {exponent}")));
        }
        self.set_option(abi::RDMA_OPTION_ID_ACK_TIMEOUT, exponent).cannot("set the ack time-out")
    }

    /// Chooses the lane as RDS does. Call it before resolving the route, or before listening.
    pub(crate) fn set_type_of_service(&self, tos: u8) -> Result<()> {
        self.set_option(abi::RDMA_OPTION_ID_TOS, tos).cannot(format_args!("set type of service {tos}"))
    }

    fn set_option(&self, option: c_int, value: u8) -> std::io::Result<()> {
        let value = ptr::from_ref(&value).cast();
        // SAFETY: the id is alive and the value is the one byte that it is said to be.
        check(unsafe { (self.api().rdma_set_option)(self.raw(), abi::RDMA_OPTION_ID, option, value, 1) })
    }

    /// The route must be resolved, and the queue pair made.
    pub(crate) fn connect(&self, options: &CmParameters) -> Result<()> {
        let mut parameters = self.parameters(options)?;
        // SAFETY: the id is alive and has a device; the private data outlives the call.
        check(unsafe { (self.api().rdma_connect)(self.raw(), &mut parameters) }).cannot("connect over RDMA")
    }

    /// Answers the request that this id came with. The queue pair must be made.
    pub(crate) fn accept(&self, options: &CmParameters) -> Result<()> {
        let mut parameters = self.parameters(options)?;
        // SAFETY: as for `connect`.
        check(unsafe { (self.api().rdma_accept)(self.raw(), &mut parameters) })
            .cannot("accept an RDMA connection")
    }

    pub(crate) fn reject(&self) -> Result<()> {
        // SAFETY: the id is alive, and no private data is passed.
        check(unsafe { (self.api().rdma_reject)(self.raw(), ptr::null(), 0) })
            .cannot("reject an RDMA connection")
    }

    /// Flushes all posted work. An end that gets a `Disconnected` event should call this too.
    pub(crate) fn disconnect(&self) -> Result<()> {
        self.device()?; // As for `resolve_route`.
        // SAFETY: the id is alive and has a device.
        check(unsafe { (self.api().rdma_disconnect)(self.raw()) }).cannot("disconnect over RDMA")
    }

    /// The device is known once the id is bound to its address, is resolved, or came with a request.
    pub(crate) fn device(&self) -> Result<Device> {
        // SAFETY: the id is alive.
        let (context, port) = unsafe { ((*self.raw()).verbs, (*self.raw()).port_num) };
        self.channel.device(context, port)
    }

    /// The local port, which is 0 until the id is bound.
    pub(crate) fn port(&self) -> u16 {
        self.local_address().map_or(0, |address| address.port())
    }

    fn local_address(&self) -> Option<SocketAddr> {
        // SAFETY: the id is alive.
        socket_address(unsafe { &(*self.raw()).route.addr.src_storage })
    }

    pub(crate) fn service(&self) -> Service {
        // SAFETY: the id is alive.
        if unsafe { (*self.raw()).ps } == abi::RDMA_PS_UDP { Service::Datagram } else { Service::Reliable }
    }

    pub(super) fn api(&self) -> &'static Api {
        self.channel.api()
    }

    pub(super) fn raw(&self) -> *mut abi::CmId {
        self.object.raw
    }

    /// This is null until the id has a queue pair.
    pub(super) fn raw_queue_pair(&self) -> *mut abi::Qp {
        // SAFETY: the id is alive.
        unsafe { (*self.raw()).qp }
    }

    fn parameters(&self, options: &CmParameters) -> Result<abi::ConnParam> {
        let device = self.device()?;
        let &super::Limits { max_qp_init_rd_atom: issued, max_qp_rd_atom: served, .. } = device.limits();
        device.require("outstanding reads", options.initiator_depth.into(), "max_qp_init_rd_atom", issued)?;
        device.require("incoming reads", options.responder_resources.into(), "max_qp_rd_atom", served)?;
        if options.retry_count.max(options.rnr_retry_count) > 7 {
            return Err(Failure::new("a retry count is at most 7"));
        }
        if self.raw_queue_pair().is_null() {
            return Err(Failure::new("a connection needs a queue pair first"));
        }
        Ok(abi::ConnParam {
            private_data: options.private_data.as_ptr(),
            private_data_len: u8::try_from(options.private_data.len())
                .cannot("send that much private data")?,
            responder_resources: options.responder_resources,
            initiator_depth: options.initiator_depth,
            flow_control: 1,
            retry_count: options.retry_count,
            rnr_retry_count: options.rnr_retry_count,
            // The library takes these two from the queue pair.
            srq: 0,
            qp_num: 0,
        })
    }
}

fn milliseconds(timeout: Duration) -> c_int {
    timeout.as_millis().try_into().unwrap_or(c_int::MAX).max(1)
}

fn socket_address(storage: &libc::sockaddr_storage) -> Option<SocketAddr> {
    let length = size_of_val(storage) as libc::socklen_t;
    // SAFETY: all of the storage is initialised, and it is that long.
    let address = unsafe { SockaddrStorage::from_raw(ptr::from_ref(storage).cast(), Some(length)) }?;
    let v4 = address.as_sockaddr_in().map(|&v4| SocketAddr::V4(v4.into()));
    v4.or_else(|| address.as_sockaddr_in6().map(|&v6| SocketAddr::V6(v6.into())))
}
