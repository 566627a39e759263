//! A link of rds_tcp that drops every packet, so that messages stay in the send buffer.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::errno::Errno;
use nix::poll::PollFlags;

use super::{Endpoint, Pair, TIMEOUT, Wait, Watch, readiness};
use crate::lab::LabLink;
use crate::suite::{CaseContext, Outcome, Step, expect, expect_error};

/// An address for documentation, to which the namespaces of a fresh tcp link have no route.
pub(crate) fn unrouted(context: &CaseContext, port: u16) -> SocketAddr {
    if context.transport.is_ipv6() {
        (Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1), port).into()
    } else {
        (Ipv4Addr::new(192, 0, 2, 1), port).into()
    }
}

pub(crate) struct Stalled {
    pub pair: Pair,
    pub link: LabLink,
}

impl Stalled {
    /// The size of the sender's buffer.
    pub(crate) const BUFFER: usize = 16384;

    /// The connection is up, so messages are transmitted but never acknowledged.
    pub(crate) fn new(context: &CaseContext) -> Outcome<Self> {
        Self::after(context, |pair| pair.sender.cancel_sent_to(pair.receiver.address).succeeds("a cancel"))
    }

    /// Stalls the link after `traffic`, which must leave the send buffer empty.
    pub(crate) fn after(context: &CaseContext, traffic: impl FnOnce(&Pair) -> Outcome) -> Outcome<Self> {
        let link = context.impaired_link("")?;
        let pair = Pair::on(context, &link)?;
        pair.sender.set_send_buffer(Self::BUFFER)?;
        pair.sender.monitor()?;
        traffic(&pair)?;
        link.netem("loss 100%")?;
        Ok(Self { pair, link })
    }

    /// There is no connection yet, so messages are not even transmitted.
    pub(crate) fn before_contact(context: &CaseContext) -> Outcome<Self> {
        let link = context.impaired_link("")?;
        let pair = Pair {
            sender: Endpoint::new(context, link.passive)?,
            receiver: Endpoint::new(context, link.active)?,
        };
        pair.sender.set_send_buffer(Self::BUFFER)?;
        link.netem("loss 100%")?;
        Ok(Self { pair, link })
    }

    /// Returns once the receiver has a message. TCP backs off for about as long as the link was stalled,
    /// which on a busy host is long.
    pub(crate) fn resume(&self) -> Outcome {
        self.pair.receiver.monitor()?;
        self.link.netem("")?;
        Watch::new(&self.pair.receiver, Wait::Poll, PollFlags::POLLIN)?.expect_within(4 * TIMEOUT)
    }

    pub(crate) fn enqueue(&self, bytes: &[u8]) -> Outcome {
        self.pair.sender.enqueue(self.pair.receiver.address, bytes)
    }

    pub(crate) fn cancel(&self) -> Outcome {
        self.pair.sender.cancel_sent_to(self.pair.receiver.address).succeeds("RDS_CANCEL_SENT_TO")
    }

    /// Fills the send buffer, and expects that to take exactly `room` bytes.
    pub(crate) fn fill(&self, room: usize) -> Outcome {
        let Pair { sender, receiver } = &self.pair;
        let is_writable = || readiness(sender).map(|events| events.contains(PollFlags::POLLOUT));
        let expected = format!("the send buffer has room for {room} bytes");
        self.enqueue(&vec![1; room - 1])?;
        expect(is_writable()?, &expected, "one byte fewer filled it")?;
        self.enqueue(&[2])?;
        expect(!is_writable()?, &expected, "it was still writable after them")?;
        expect_error("a send with a full buffer", sender.try_send(receiver.address, &[3]), Errno::EAGAIN)
    }
}
