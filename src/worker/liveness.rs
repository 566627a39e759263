//! When a worker last showed a sign of life.
//!
//! A worker updates its heartbeat only between turns, and on a starved host the sends of one turn can outlast
//! the stall time-out. So the parent also takes each accepted send for a sign, which costs the worker nothing.

use super::Progress;
use super::parent_link::WorkerSlot;
use crate::sys::time::Moment;

#[derive(Clone)]
pub(crate) struct Liveness {
    sends: Progress,
}

impl Liveness {
    pub(crate) const NEW: Self = Self { sends: Progress::NOT_BEGUN };

    /// Looks at the worker's slot, and returns the time of its latest sign of life.
    pub(crate) fn update(&mut self, slot: &WorkerSlot, now: Moment) -> Moment {
        let sends = slot.stats.totals.requests_sent.get() + slot.stats.totals.acks_sent.get();
        self.sends.update(Some(sends), now).max(slot.heartbeat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::shared::Shared;

    #[test]
    fn a_worker_without_a_heartbeat_is_alive_for_as_long_as_it_sends() {
        let (slots, mut liveness) = (Shared::<WorkerSlot>::new(1).unwrap(), Liveness::NEW);
        let totals = &slots[0].stats.totals;
        assert_eq!(liveness.update(&slots[0], Moment(10)), Moment::ZERO);
        totals.requests_sent.add(1);
        assert_eq!(liveness.update(&slots[0], Moment(20)), Moment(20));
        totals.acks_sent.add(1);
        assert_eq!(liveness.update(&slots[0], Moment(30)), Moment(30));
        assert_eq!(liveness.update(&slots[0], Moment(40)), Moment(30));
    }
}
