//! Completion queues, the channel on which to sleep for them, and their statuses in words.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::{fmt, io, ptr};

use super::abi::{self, Opaque};
use super::device::Device;
use super::library::{Owned, check, pinning_failure, set_nonblocking};
use crate::failure::{Context, Failure, Result};

/// The result of one work request.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(crate) struct Completion(abi::Wc);

impl Completion {
    /// The tag that the request was posted with. Only it tells a failed send from a failed receive.
    pub(crate) fn tag(&self) -> u64 {
        self.0.wr_id
    }

    /// The [`QueuePair::number`](super::QueuePair::number) that did the work.
    pub(crate) fn queue_pair(&self) -> u32 {
        self.0.qp_num
    }

    /// On success, returns how many bytes arrived. Only receives and reads set that number.
    pub(crate) fn result(&self) -> Result<u32, CompletionError> {
        match self.0.status {
            abi::IBV_WC_SUCCESS => Ok(self.0.byte_len),
            status => Err(CompletionError { status, vendor_code: self.0.vendor_err }),
        }
    }
}

/// The status of a failed work request. It displays as what happened and the likely cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CompletionError {
    status: u32,
    vendor_code: u32,
}

impl CompletionError {
    /// Whether the work was merely cancelled, by a disconnection or by an earlier error.
    pub(crate) fn is_flush(self) -> bool {
        self.status == abi::IBV_WC_WR_FLUSH_ERR
    }
}

impl fmt::Display for CompletionError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.status {
            abi::IBV_WC_LOC_LEN_ERR => {
                "local length error: the message is too long for its buffer or the port"
            }
            abi::IBV_WC_LOC_QP_OP_ERR => "local operation error: the queue pair cannot do what was posted",
            abi::IBV_WC_LOC_PROT_ERR => "local protection error: the buffer is not registered for this use",
            abi::IBV_WC_WR_FLUSH_ERR => "work flushed: the connection had already ended or failed",
            abi::IBV_WC_BAD_RESP_ERR => "bad response: the peer's adapter broke the protocol",
            abi::IBV_WC_LOC_ACCESS_ERR => "local access error: the peer wrote where it may not",
            abi::IBV_WC_REM_INV_REQ_ERR => {
                "invalid request: the peer's buffer is too small, or it allows fewer outstanding reads"
            }
            abi::IBV_WC_REM_ACCESS_ERR => {
                "remote access error: the peer's buffer is gone or does not allow this"
            }
            abi::IBV_WC_REM_OP_ERR => "remote operation error: the peer could not use its receive buffer",
            abi::IBV_WC_RETRY_EXC_ERR => "retry count exceeded: the peer did not answer",
            abi::IBV_WC_RNR_RETRY_EXC_ERR => "RNR retry count exceeded: the peer had no receive posted",
            abi::IBV_WC_REM_ABORT_ERR => "remote abort: the peer gave the operation up",
            abi::IBV_WC_FATAL_ERR => "fatal error: the adapter failed; see dmesg",
            abi::IBV_WC_RESP_TIMEOUT_ERR => "response time-out: the peer did not answer",
            _ => {
                let Self { status, vendor_code } = self;
                return write!(f, "adapter error {status} (vendor code {vendor_code:#x}): see dmesg");
            }
        })
    }
}

/// Its descriptor becomes readable when a queue that is [armed](CompletionQueue::arm) gets a completion.
#[derive(Clone)]
pub(crate) struct CompletionChannel {
    object: Rc<Owned<abi::CompChannel>>,
    pub(super) device: Device,
}

impl CompletionChannel {
    pub(crate) fn new(device: &Device) -> Result<Self> {
        let (api, context) = (device.api(), device.context());
        // SAFETY: the context is open and is kept. The channel's queues keep the channel.
        let object =
            unsafe { Owned::new((api.ibv_create_comp_channel)(context), api.ibv_destroy_comp_channel) };
        let channel =
            Self { object: object.cannot("make a completion channel")?.into(), device: device.clone() };
        set_nonblocking(&channel).map(|()| channel)
    }

    /// Reads and acknowledges all waiting events, and adds the tag of each one's queue to `tags`. Only
    /// then may that queue be armed again.
    pub(crate) fn read_events(&self, tags: &mut Vec<usize>) -> Result<()> {
        let api = self.device.api();
        let (mut queue, mut tag) = (ptr::null_mut(), ptr::null_mut());
        loop {
            // SAFETY: the channel is open.
            match check(unsafe { (api.ibv_get_cq_event)(self.object.raw, &mut queue, &mut tag) }) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                result => result.cannot("read a completion event")?,
            }
            // SAFETY: the queue is alive, since the kernel discards the events of one that is destroyed.
            unsafe { (api.ibv_ack_cq_events)(queue, 1) };
            tags.push(tag.addr());
        }
    }
}

impl AsFd for CompletionChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as the channel is.
        unsafe { BorrowedFd::borrow_raw((*self.object.raw).fd) }
    }
}

#[derive(Clone)]
pub(crate) struct CompletionQueue {
    pub(super) object: Rc<Owned>,
    poll: unsafe extern "C" fn(Opaque, c_int, *mut abi::Wc) -> c_int,
    notify: unsafe extern "C" fn(Opaque, c_int) -> c_int,
    pub(super) channel: CompletionChannel,
}

impl CompletionQueue {
    /// `depth` must cover all the work that can be posted at once: an overflow breaks the queue. The
    /// queue's events will carry `tag`.
    pub(crate) fn new(depth: u32, channel: &CompletionChannel, tag: usize) -> Result<Self> {
        let device = &channel.device;
        device.require("entries in a completion queue", depth, "max_cqe", device.limits().max_cqe)?;
        let (poll, notify) = device.operation(|ops| ops.poll_cq.zip(ops.req_notify_cq))?;
        let (api, context, events) = (device.api(), device.context(), channel.object.raw);
        // SAFETY: the context is open, and the channel is its own and is kept. Queue pairs keep their
        // queue, and `read_events` leaves no event unacknowledged.
        let object = unsafe {
            Owned::new(
                (api.ibv_create_cq)(context, depth as c_int, ptr::without_provenance_mut(tag), events, 0),
                api.ibv_destroy_cq,
            )
        };
        let object = object.map_err(|error| pinning_failure("make a completion queue", error))?.into();
        Ok(Self { object, poll, notify, channel: channel.clone() })
    }

    /// Moves waiting completions into `buffer` and returns them.
    pub(crate) fn poll<'a>(&self, buffer: &'a mut [Completion]) -> Result<&'a [Completion]> {
        let most = buffer.len().try_into().unwrap_or(c_int::MAX);
        // SAFETY: the queue is alive, and there is room for `most` of the C struct.
        let count = unsafe { (self.poll)(self.object.raw, most, buffer.as_mut_ptr().cast()) };
        buffer
            .get(..count as usize)
            .ok_or_else(|| Failure::new("cannot poll a completion queue").cure("see dmesg"))
    }

    /// Asks for one event. Completions that are already waiting cause none, so poll before sleeping.
    pub(crate) fn arm(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        check(unsafe { (self.notify)(self.object.raw, 0) }).cannot("arm a completion queue")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_status(status: u32) -> Result<u32, CompletionError> {
        Completion(abi::Wc { status, byte_len: 9, vendor_err: 0x81, ..Default::default() }).result()
    }

    #[test]
    fn a_failed_completion_gives_its_cause_and_an_unknown_one_its_numbers() {
        assert_eq!(with_status(0), Ok(9));
        assert_eq!(with_status(12).unwrap_err().to_string(), "retry count exceeded: the peer did not answer");
        assert!(with_status(99).unwrap_err().to_string().contains("99 (vendor code 0x81)"));
    }
}
