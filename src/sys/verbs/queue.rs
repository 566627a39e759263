//! Queue pairs and shared receive queues: where work is posted.
//!
//! Posting allocates nothing unless it fails, and every span is checked against its region.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::rc::Rc;

use super::abi;
use super::cm::{Id, Service};
use super::completion::CompletionQueue;
use super::device::{AddressHandle, ProtectionDomain};
use super::library::{Owned, check, pinning_failure};
use super::region::{Region, RemoteBuffer, Span};
use crate::failure::{Context, Failure, Result};

/// The most spans in one request, whatever the device allows.
pub(crate) const MAX_GATHER: usize = 32;

/// A received datagram begins this far into its buffer, and its length includes these bytes.
pub(crate) const UD_HEADER: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueSizes {
    pub send_depth: u32,
    /// This is ignored with a shared receive queue.
    pub receive_depth: u32,
    /// The most spans in one request.
    pub gather: u32,
    /// Sends and writes of up to this many bytes are copied into their requests, if the device can do that.
    pub inline_bytes: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Send,
    Write(RemoteBuffer),
    Read(RemoteBuffer),
    /// A datagram service can do only this, and no other service can do it.
    SendTo(&'a AddressHandle),
}

#[derive(Clone, Copy)]
pub(crate) struct SendRequest<'a> {
    /// The completion carries this number.
    pub tag: u64,
    pub operation: Operation<'a>,
    pub region: &'a Region,
    pub spans: &'a [Span],
    /// Unsignalled work completes only if it fails, and keeps its place in the queue until later
    /// signalled work has been polled.
    pub signalled: bool,
}

pub(crate) struct QueuePair {
    raw: *mut abi::Qp,
    post_send: abi::Post<abi::Qp, abi::SendWr>,
    post_recv: abi::Post<abi::Qp, abi::RecvWr>,
    service: Service,
    /// The most spans in one request, as the device granted it.
    max_gather: usize,
    inline_bytes: u32,
    id: Id,
    domain: ProtectionDomain,
    shared: Option<SharedReceiveQueue>,
    _completions: CompletionQueue,
}

impl QueuePair {
    /// Makes the one queue pair of `id`. Receives may be posted at once, sends when it is connected.
    pub(crate) fn new(
        id: &Id,
        domain: &ProtectionDomain,
        completions: &CompletionQueue,
        shared: Option<&SharedReceiveQueue>,
        wanted: QueueSizes,
    ) -> Result<Self> {
        let device = id.device()?;
        device.require_own("protection domain", domain.device())?;
        device.require_own("completion queue", &completions.channel.device)?;
        if let Some(shared) = shared {
            device.require_own("shared receive queue", shared.domain.device())?;
        }
        if !id.raw_queue_pair().is_null() {
            return Err(Failure::new("a connection can have only one queue pair"));
        }
        let (limits, service) = (device.limits(), id.service());
        let receive_depth = if shared.is_some() { 0 } else { wanted.receive_depth };
        device.require("entries in a send queue", wanted.send_depth, "max_qp_wr", limits.max_qp_wr)?;
        device.require("entries in a receive queue", receive_depth, "max_qp_wr", limits.max_qp_wr)?;
        device.require("entries in a gather list", wanted.gather, "max_sge", limits.max_sge)?;
        let (post_send, post_recv) = device.operation(|ops| ops.post_send.zip(ops.post_recv))?;

        let mut attributes = abi::QpInitAttr {
            qp_context: ptr::null_mut(),
            send_cq: completions.object.raw,
            recv_cq: completions.object.raw,
            srq: shared.map_or(ptr::null_mut(), |shared| shared.object.raw),
            cap: abi::QpCap {
                max_send_wr: wanted.send_depth,
                max_recv_wr: receive_depth,
                max_send_sge: wanted.gather,
                max_recv_sge: 1,
                max_inline_data: wanted.inline_bytes,
            },
            qp_type: if service == Service::Reliable { abi::IBV_QPT_RC } else { abi::IBV_QPT_UD },
            sq_sig_all: 0,
        };
        let plain =
            abi::QpInitAttr { cap: abi::QpCap { max_inline_data: 0, ..attributes.cap }, ..attributes };
        let create = |attributes: &mut _| {
            // SAFETY: all these objects are alive, belong to one device, and are kept by the result.
            check(unsafe { (id.api().rdma_create_qp)(id.raw(), domain.object.raw, attributes) })
        };
        let mut outcome = create(&mut attributes);
        // No attribute of a device tells how much it takes inline, and asking for more is an error.
        if outcome.is_err() && wanted.inline_bytes > 0 {
            attributes = plain;
            outcome = create(&mut attributes);
        }
        outcome.map_err(|error| {
            pinning_failure(format_args!("make a queue pair on {}", device.name()), error)
        })?;
        let inline_bytes =
            if attributes.cap.max_inline_data >= wanted.inline_bytes { wanted.inline_bytes } else { 0 };
        Ok(Self {
            raw: id.raw_queue_pair(),
            post_send,
            post_recv,
            service,
            max_gather: MAX_GATHER.min(attributes.cap.max_send_sge as usize),
            inline_bytes,
            id: id.clone(),
            domain: domain.clone(),
            shared: shared.cloned(),
            _completions: completions.clone(),
        })
    }

    /// The size up to which sends and writes go inline. It is zero if the device lacks the room that was wanted.
    pub(crate) fn inline_bytes(&self) -> u32 {
        self.inline_bytes
    }

    pub(crate) fn number(&self) -> u32 {
        // SAFETY: the queue pair is alive.
        unsafe { (*self.raw).qp_num }
    }

    /// Sets how long a peer pauses when it finds no receive posted here, in InfiniBand's code: 1 is
    /// 10 us, 12 is 0.64 ms, 31 is 492 ms. A new connection has 0, which is 655 ms. Call it when connected.
    pub(crate) fn set_rnr_timer(&self, code: u8) -> Result<()> {
        if code > 31 {
            return Err(Failure::new(format!("the RNR timer is a code up to 31, not {code}")));
        }
        let mut attributes = abi::QpAttr { min_rnr_timer: code, ..Default::default() };
        // SAFETY: the queue pair is alive and the struct has the library's layout.
        check(unsafe { (self.id.api().ibv_modify_qp)(self.raw, &mut attributes, abi::IBV_QP_MIN_RNR_TIMER) })
            .cannot("set the RNR timer")
    }

    /// Posts a signalled send on a reliable connection.
    pub(crate) fn send(&self, tag: u64, region: &Region, spans: &[Span]) -> Result<()> {
        self.post_send(&SendRequest { tag, operation: Operation::Send, region, spans, signalled: true })
    }

    pub(crate) fn post_send(&self, request: &SendRequest) -> Result<()> {
        if request.spans.len() > self.max_gather {
            return Err(Failure::new("the gather list is longer than the queue pair allows"));
        }
        let mut list = [MaybeUninit::<abi::Sge>::uninit(); MAX_GATHER];
        for (entry, &span) in list.iter_mut().zip(request.spans) {
            entry.write(request.region.entry(span)?);
        }
        let mut work = abi::SendWr {
            wr_id: request.tag,
            sg_list: list.as_mut_ptr().cast(),
            num_sge: request.spans.len() as c_int,
            send_flags: if request.signalled { abi::IBV_SEND_SIGNALED } else { 0 },
            ..Default::default()
        };
        let target = |remote: RemoteBuffer| abi::RdmaTarget { remote_addr: remote.address, rkey: remote.key };
        match (self.service, request.operation) {
            (Service::Reliable, Operation::Send) => work.opcode = abi::IBV_WR_SEND,
            (Service::Reliable, Operation::Write(remote)) => {
                (work.opcode, work.wr.rdma) = (abi::IBV_WR_RDMA_WRITE, target(remote));
            }
            (Service::Reliable, Operation::Read(remote)) => {
                (work.opcode, work.wr.rdma) = (abi::IBV_WR_RDMA_READ, target(remote));
            }
            (Service::Datagram, Operation::SendTo(peer))
                if peer.domain.object.raw == self.domain.object.raw =>
            {
                (work.opcode, work.wr.ud) = (abi::IBV_WR_SEND, peer.target);
            }
            _ => return Err(Failure::new("the operation does not suit the queue pair's service or domain")),
        }
        if let [only] = request.spans
            && (1..=self.inline_bytes).contains(&only.length)
            && work.opcode != abi::IBV_WR_RDMA_READ
        {
            work.send_flags |= abi::IBV_SEND_INLINE;
        }
        // SAFETY: the first `num_sge` entries are written and lie within a live region, and the target
        // is of the kind that this service reads. The provider keeps no pointer to the request.
        check(unsafe { (self.post_send)(self.raw, &mut work, &mut ptr::null_mut()) }).cannot("post a send")
    }

    pub(crate) fn post_receive(&self, tag: u64, region: &Region, span: Span) -> Result<()> {
        if self.shared.is_some() {
            return Err(Failure::new("this queue pair receives through its shared queue"));
        }
        // SAFETY: the queue pair is alive and has a receive queue, and the function is its provider's.
        unsafe { post_receive(self.post_recv, self.raw, tag, region.entry(span)?) }
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: the id is alive and this is its queue pair.
        unsafe { (self.id.api().rdma_destroy_qp)(self.id.raw()) }
    }
}

/// Receive buffers that any of several queue pairs may take.
#[derive(Clone)]
pub(crate) struct SharedReceiveQueue {
    object: Rc<Owned>,
    post: abi::Post<std::ffi::c_void, abi::RecvWr>,
    domain: ProtectionDomain,
}

impl SharedReceiveQueue {
    pub(crate) fn new(domain: &ProtectionDomain, depth: u32) -> Result<Self> {
        let device = domain.device();
        let limit = device.limits().max_srq_wr;
        device.require("entries in a shared receive queue", depth, "max_srq_wr", limit)?;
        let post = device.operation(|ops| ops.post_srq_recv)?;
        let attr = abi::SrqAttr { max_wr: depth, max_sge: 1, srq_limit: 0 };
        let mut attributes = abi::SrqInitAttr { srq_context: ptr::null_mut(), attr };
        let (create, destroy) = (device.api().ibv_create_srq, device.api().ibv_destroy_srq);
        // SAFETY: the domain is alive and is kept. Queue pairs keep their shared queue.
        let object = unsafe { Owned::new(create(domain.object.raw, &mut attributes), destroy) };
        let object = object.map_err(|error| pinning_failure("make a shared receive queue", error))?.into();
        Ok(Self { object, post, domain: domain.clone() })
    }

    pub(crate) fn post_receive(&self, tag: u64, region: &Region, span: Span) -> Result<()> {
        // SAFETY: the queue is alive and the function is its provider's.
        unsafe { post_receive(self.post, self.object.raw, tag, region.entry(span)?) }
    }
}

/// # Safety
/// `queue` must be alive, and `post` its provider's function for it.
unsafe fn post_receive<Q>(
    post: abi::Post<Q, abi::RecvWr>,
    queue: *mut Q,
    tag: u64,
    mut entry: abi::Sge,
) -> Result<()> {
    let mut work = abi::RecvWr { wr_id: tag, next: ptr::null_mut(), sg_list: &mut entry, num_sge: 1 };
    // SAFETY: by the caller's promise; the provider keeps no pointer to the request.
    check(unsafe { post(queue, &mut work, &mut ptr::null_mut()) }).cannot("post a receive")
}
