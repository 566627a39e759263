//! The length of each request under `--sizes`.
//!
//! It depends only on the seed, the pair and the request's number, which the header carries. So both ends
//! agree on it whatever has been lost or repeated.

use super::Setup;
use super::payload::Origin;
use crate::record::{Role, TaskId};

/// A large prime, which spreads the pairs' first requests over a cycle of any length.
const PAIR_SPACING: u64 = 0x9e37_79b1;

pub(crate) struct SizeCycle {
    sizes: Box<[u32]>,
    task: TaskId,
    role: Role,
}

impl SizeCycle {
    pub(crate) fn new(setup: &Setup) -> Option<Self> {
        let sizes = setup.workload.sizes.as_ref()?.cycle(setup.workload.seed).into();
        Some(Self { sizes, task: setup.task, role: setup.role })
    }

    /// It is kept out of line, so that a run of one size carries only the test for it.
    #[inline(never)]
    pub(crate) fn size(&self, peer: TaskId, origin: Origin, number: u64) -> u32 {
        let (from, to) = if origin == Origin::Local { (self.task, peer) } else { (peer, self.task) };
        let by_active = (self.role == Role::Active) == (origin == Origin::Local);
        let pair = u64::from(from.0) << 12 | u64::from(to.0) << 1 | u64::from(by_active);
        self.sizes[(number.wrapping_add(pair * PAIR_SPACING) % self.sizes.len() as u64) as usize]
    }
}
