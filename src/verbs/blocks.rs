//! The messages of `bw` and `lat`: one block each, and with `-v` a pattern that is checked.
//!
//! The passive end checks sends. The active end checks reads, and writes by reading them back.

use super::Assignment;
use super::device_context::DeviceContext;
use super::plan::{Op, Plan, Slots};
use crate::failure::Result;
use crate::record::Role;
use crate::stress::wire::pattern::{Mismatch, Pattern};
use crate::sys::time::Moment;
use crate::sys::verbs::{
    Access, AddressHandle, Operation, QueuePair, Region, RemoteBuffer, SendRequest, Service, Span,
};

/// Identifies an operation within a worker, by its queue pair and its number on that queue pair.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OperationId {
    pub qp_index: usize,
    pub number: u64,
}

impl OperationId {
    /// Each queue pair cycles through its own window of slots, in the same way at both ends.
    fn slot(self, plan: &Plan) -> u64 {
        let depth = u64::from(plan.tx_depth);
        self.qp_index as u64 * depth + self.number % depth
    }

    fn pattern(self, token: u64) -> Pattern {
        Pattern::unique([token, self.qp_index as u64, self.number])
    }

    pub(crate) fn describe(self, Mismatch { offset, expected, found }: Mismatch) -> String {
        format!("message {} is corrupt: byte {offset} is {found:#04x}, not {expected:#04x}", self.number)
    }

    /// The receiver cannot know a datagram's number, because some get lost. So a datagram's first
    /// byte holds the number that seeds its pattern, and one that has only a single byte uses 0.
    fn fill(self, token: u64, service: Service, data: &mut [u8]) {
        let (number, body) = match service {
            Service::Reliable => (self.number, data),
            Service::Datagram if data.len() < 2 => (0, data),
            Service::Datagram => {
                data[0] = self.number as u8;
                (data[0].into(), &mut data[1..])
            }
        };
        Self { number, ..self }.pattern(token).fill(body);
    }

    pub(crate) fn check(self, token: u64, service: Service, data: &[u8]) -> Option<Mismatch> {
        let (number, start) = match service {
            Service::Reliable => (self.number, 0),
            Service::Datagram if data.len() < 2 => (0, 0),
            Service::Datagram => (data[0].into(), 1),
        };
        let mismatch = Self { number, ..self }.pattern(token).check(&data[start..])?;
        Some(Mismatch { offset: start + mismatch.offset, ..mismatch })
    }
}

/// What the passive end keeps in a slot for the peer to read.
pub(crate) fn readable_pattern(token: u64, slot: u64) -> Pattern {
    Pattern::unique([token, slot])
}

/// The active end's buffer. When writes are checked, they are read back into its second half.
pub(crate) struct Blocks<'a> {
    plan: &'a Plan,
    token: u64,
    region: Region,
    slots: Slots,
    pub remote: RemoteBuffer,
}

impl<'a> Blocks<'a> {
    pub(crate) fn new(job: &Assignment<'a>, context: &DeviceContext) -> Result<Self> {
        let (plan, slots) = (job.plan, job.plan.slots(Role::Active));
        // iWARP delivers the answer to a read as a write.
        let access = Access { remote_write: plan.has_reads(), remote_read: false };
        let region = context.region(slots.bytes(), access)?;
        Ok(Self { plan, token: job.token, region, slots, remote: RemoteBuffer::default() })
    }

    fn read_back_span(&self, id: OperationId) -> Span {
        self.slots.span(id.slot(self.plan) + self.slots.count / 2)
    }

    /// Posts an operation and returns the time of posting. Its one completion has the queue pair's
    /// index as its tag.
    pub(crate) fn post(
        &mut self,
        qp: &QueuePair,
        to: Option<&AddressHandle>,
        id: OperationId,
    ) -> Result<Moment> {
        let (plan, op) = (self.plan, self.plan.op.on(id.qp_index));
        let span = self.slots.span(id.slot(plan));
        if plan.verify {
            // The slot is overwritten before a read too, so that a read that moves nothing is noticed.
            self.region.write(span, |data| id.fill(self.token, plan.service(), data))?;
        }
        let remote = self.remote.at(span.offset as u64);
        let operation = match op {
            Op::Read => Operation::Read(remote),
            Op::Write => Operation::Write(remote),
            _ => to.map_or(Operation::Send, Operation::SendTo),
        };
        let signalled = !(plan.verify && op == Op::Write);
        let (tag, region) = (id.qp_index as u64, &self.region);
        let request = SendRequest { tag, operation, region, spans: &[span], signalled };
        let posted = Moment::now();
        qp.post_send(&request)?;
        if !signalled {
            let (operation, spans) = (Operation::Read(remote), &[self.read_back_span(id)]);
            qp.post_send(&SendRequest { operation, spans, signalled: true, ..request })?;
        }
        Ok(posted)
    }

    /// Checks the data that a completed read, or the read that follows a write, has fetched.
    pub(crate) fn check(&self, id: OperationId) -> Result<Option<Mismatch>> {
        let slot = id.slot(self.plan);
        match self.plan.op.on(id.qp_index) {
            Op::Read => {
                self.region.read(self.slots.span(slot), |data| readable_pattern(self.token, slot).check(data))
            }
            Op::Write => self
                .region
                .read(self.read_back_span(id), |data| id.check(self.token, Service::Reliable, data)),
            _ => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_out_of_turn_fails_the_check_unless_it_is_a_datagram() {
        let (sent, expected) =
            (OperationId { qp_index: 1, number: 300 }, OperationId { qp_index: 1, number: 299 });
        for service in [Service::Reliable, Service::Datagram] {
            let mut data = [0; 64];
            sent.fill(9, service, &mut data);
            assert_eq!(sent.check(9, service, &data), None);
            assert_eq!(expected.check(9, service, &data).is_none(), service == Service::Datagram);
            data[40] ^= 1;
            assert_eq!(sent.check(9, service, &data).map(|mismatch| mismatch.offset), Some(40));
        }
    }
}
