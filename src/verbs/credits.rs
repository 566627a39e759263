//! Flow control for sends on iWARP, where a send that finds no receive posted breaks the connection.
//! InfiniBand and RoCE try again instead, and there the retries are part of what is measured.
//!
//! A queue pair starts with one credit for each receive posted for it. Whenever the passive end has
//! reposted half of them, it sends a grant on that queue pair: one byte, whose value is not used.

use super::device_context::DeviceContext;
use super::plan::Plan;
use crate::failure::{Failure, Result};
use crate::sys::verbs::{Access, QueuePair, Region, Span};

/// The most grants in flight on one queue pair. The worst case is three credits, granted singly.
pub(crate) const MAX_GRANTS: u32 = 3;
/// A grant's tag is this bit and the queue pair's index. No other tag has the bit.
const TAG: u64 = 1 << 62;
const BYTE: Span = Span { offset: 0, length: 1 };

/// If `tag` is that of a grant, returns the index of its queue pair.
pub(crate) fn grant_index(tag: u64) -> Option<usize> {
    (tag & TAG != 0).then_some((tag & !TAG) as usize)
}

/// The credits that each queue pair starts with, or `None` if the run needs no flow control.
fn initial_credits(plan: &Plan, context: &DeviceContext) -> Result<Option<u32>> {
    match plan.rx_depth / if plan.srq { plan.queue_pairs } else { 1 } {
        _ if !(plan.is_two_sided() && context.domain.device().is_iwarp()) => Ok(None),
        0 => Err(Failure::new("on iWARP a shared queue needs a receive for each queue pair")
            .cure("raise --rx-depth")),
        credits => Ok(Some(credits)),
    }
}

fn credits_per_grant(initial: u32) -> u32 {
    (initial / 2).max(1)
}

/// The active end's credits for each queue pair.
pub(crate) struct Credits {
    credits: Box<[u32]>,
    /// How many queue pairs have no credit.
    empty: usize,
    per_grant: u32,
    region: Region,
}

impl Credits {
    pub(crate) fn new(plan: &Plan, context: &DeviceContext) -> Result<Option<Self>> {
        let Some(initial) = initial_credits(plan, context)? else { return Ok(None) };
        let region = context.region(BYTE.length.into(), Access::default())?;
        let credits = vec![initial; plan.qp_count()].into();
        Ok(Some(Self { credits, empty: 0, per_grant: credits_per_grant(initial), region }))
    }

    /// Posts the receives for grants. Call it before the queue pair's first send.
    pub(crate) fn open(&self, index: usize, qp: &QueuePair) -> Result<()> {
        (0..MAX_GRANTS).try_for_each(|_| qp.post_receive(TAG | index as u64, &self.region, BYTE))
    }

    pub(crate) fn is_empty(&self, index: usize) -> bool {
        self.credits[index] == 0
    }

    pub(crate) fn any_is_empty(&self) -> bool {
        self.empty > 0
    }

    pub(crate) fn spend(&mut self, index: usize) {
        self.credits[index] -= 1;
        self.empty += usize::from(self.is_empty(index));
    }

    pub(crate) fn take_grant(&mut self, index: usize, qp: &QueuePair) -> Result<()> {
        self.empty -= usize::from(self.is_empty(index));
        self.credits[index] = self.credits[index].saturating_add(self.per_grant);
        qp.post_receive(TAG | index as u64, &self.region, BYTE)
    }
}

/// Sends the passive end's grants.
pub(crate) struct CreditIssuer {
    qps: Box<[GrantState]>,
    per_grant: u32,
    region: Region,
}

#[derive(Clone, Default)]
struct GrantState {
    /// The reposted receives that the peer has not been granted yet.
    owed: u32,
    in_flight: bool,
}

impl CreditIssuer {
    pub(crate) fn new(plan: &Plan, context: &DeviceContext) -> Result<Option<Self>> {
        let Some(per_grant) = initial_credits(plan, context)?.map(credits_per_grant) else { return Ok(None) };
        let region = context.region(BYTE.length.into(), Access::default())?;
        Ok(Some(Self { qps: vec![GrantState::default(); plan.qp_count()].into(), per_grant, region }))
    }

    pub(crate) fn receive_posted(&mut self, index: usize, qp: &QueuePair) -> Result<()> {
        self.qps[index].owed += 1;
        self.grant_if_due(index, qp)
    }

    pub(crate) fn grant_completed(&mut self, index: usize, qp: &QueuePair) -> Result<()> {
        self.qps[index].in_flight = false;
        self.grant_if_due(index, qp)
    }

    /// Only one grant is posted at a time, because the send queue has room for one.
    fn grant_if_due(&mut self, index: usize, qp: &QueuePair) -> Result<()> {
        let state = &mut self.qps[index];
        if state.in_flight || state.owed < self.per_grant {
            return Ok(());
        }
        *state = GrantState { owed: state.owed - self.per_grant, in_flight: true };
        qp.send(TAG | index as u64, &self.region, &[BYTE])
    }
}
