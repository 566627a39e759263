//! What the queue pairs of one worker share: a device, a protection domain that holds only this
//! run's memory, the completion queues, and the way to sleep for them.

use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};

use super::completions::{CompletionQueues, Wakeup};
use super::credits::MAX_GRANTS;
use super::plan::{Kind, Plan};
use crate::failure::{Context, Failure, Result};
use crate::sys::time::Moment;
use crate::sys::verbs::{
    Access, Backing, CompletionChannel, CompletionQueue, Device, EventChannel, Id, ProtectionDomain,
    QueuePair, QueueSizes, Region, SharedReceiveQueue,
};

/// The receives posted on the counter queue pair. Its messages come singly, a tenth of a second apart.
pub(crate) const COUNTER_DEPTH: u32 = 32;
/// A worker polls this long after its last completion before it sleeps, which costs an interrupt.
pub(crate) const POLL_BEFORE_SLEEP: Duration = Duration::from_micros(20);

pub(crate) struct DeviceContext {
    pub events: EventChannel,
    pub domain: ProtectionDomain,
    channel: CompletionChannel,
    pub completions: CompletionQueues,
    /// Whether each queue pair brings a completion queue of its own.
    cq_per_qp: bool,
    pub backing: Backing,
}

impl DeviceContext {
    /// `work` is the most that can be posted at once on all the data queue pairs.
    pub(crate) fn new(events: EventChannel, device: &Device, plan: &Plan, work: u64) -> Result<Self> {
        let limits = device.limits();
        if plan.ud && device.is_iwarp() {
            return Err(
                Failure::new(format!("{} is iWARP, which has no datagrams", device.name())).cure("drop --ud")
            );
        } else if plan.ud {
            device.require("bytes in a datagram", plan.size, "active_mtu", limits.mtu)?;
        }
        device.require("bytes in a message", plan.message_bytes(), "max_msg_sz", limits.max_msg_sz)?;
        // A connection test counts those that the device refuses.
        if plan.kind != Kind::Connect {
            device.require("queue pairs", plan.queue_pairs + 1, "max_qp", limits.max_qp)?;
        }
        let mut context = Self {
            events,
            domain: device.protection_domain()?,
            channel: CompletionChannel::new(device)?,
            completions: CompletionQueues::new(),
            cq_per_qp: plan.cq_per_qp,
            backing: Backing { relaxed_ordering: plan.relaxed_ordering, ..Backing::default() },
        };
        if !context.cq_per_qp {
            let grants = if device.is_iwarp() { plan.queue_pairs * MAX_GRANTS } else { 0 };
            let depth = work + u64::from(COUNTER_DEPTH + grants);
            device
                .require("entries in a completion queue", depth, "max_cqe", limits.max_cqe.into())
                .map_err(|limit| limit.cure("lower the depths, or use --cq-per-qp"))?;
            context.add_queue(depth as u32)?;
        }
        Ok(context)
    }

    fn add_queue(&mut self, depth: u32) -> Result<()> {
        self.completions.add(|index| CompletionQueue::new(depth, &self.channel, index))
    }

    pub(crate) fn region(&self, bytes: u64, access: Access) -> Result<Region> {
        Region::new(&self.domain, bytes as usize, access, self.backing)
    }

    pub(crate) fn queue_pair(
        &mut self,
        id: &Id,
        sizes: QueueSizes,
        shared: Option<&SharedReceiveQueue>,
    ) -> Result<QueuePair> {
        if self.cq_per_qp {
            self.add_queue(sizes.send_depth + sizes.receive_depth)?;
        }
        let completions = self.completions.last().expect("one was made above or at the start");
        QueuePair::new(id, &self.domain, completions, shared, sizes)
    }

    /// Sleeps as [`CompletionQueues::sleep`] allows, until any event or the deadline.
    pub(crate) fn sleep(&mut self, deadline: Moment) -> Result<Wakeup> {
        self.completions.sleep(|unarmed| {
            let mut fds =
                [self.channel.as_fd(), self.events.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            if !crate::sys::poll(&mut fds, deadline).cannot("wait for completions")? {
                return Ok(Wakeup::Other);
            }
            if crate::sys::fired(&fds[0]) {
                self.channel.read_events(unarmed)?;
            }
            Ok(if crate::sys::fired(&fds[1]) { Wakeup::ConnectionEvent } else { Wakeup::Other })
        })
    }

    pub(crate) fn await_event(&self, deadline: Moment) -> Result<()> {
        let mut fds = [PollFd::new(self.events.as_fd(), PollFlags::POLLIN)];
        crate::sys::poll(&mut fds, deadline).map(drop).cannot("wait for the connection manager")
    }
}

/// Sizes for a queue pair that sends single spans. Some devices refuse a depth of 0, so it becomes 1.
pub(crate) fn sizes(send_depth: u32, receive_depth: u32) -> QueueSizes {
    QueueSizes {
        send_depth: send_depth.max(1),
        receive_depth: receive_depth.max(1),
        gather: 1,
        inline_bytes: 0,
    }
}
