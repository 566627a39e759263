//! The requests of one pair that have been received and not yet acked, from the oldest on.

use super::pair::Exchange;

/// A ring whose size is a power of two, which takes half the instructions of a `VecDeque`.
pub(crate) struct PendingAcks {
    ring: Box<[Exchange]>,
    /// How many have been added and how many removed. Both wrap.
    added: usize,
    removed: usize,
    limit: usize,
}

impl PendingAcks {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            ring: vec![Exchange::default(); limit.next_power_of_two()].into(),
            added: 0,
            removed: 0,
            limit,
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.added.wrapping_sub(self.removed)
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.added == self.removed
    }

    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.len() < self.limit
    }

    #[inline(always)]
    pub(crate) fn front(&self) -> Option<&Exchange> {
        (!self.is_empty()).then(|| self.oldest())
    }

    /// The queue must not be empty for this, nor for the two functions that follow.
    #[inline(always)]
    pub(crate) fn oldest(&self) -> &Exchange {
        debug_assert!(!self.is_empty());
        &self.ring[self.removed & (self.ring.len() - 1)]
    }

    pub(crate) fn oldest_mut(&mut self) -> &mut Exchange {
        debug_assert!(!self.is_empty());
        &mut self.ring[self.removed & (self.ring.len() - 1)]
    }

    #[inline(always)]
    pub(crate) fn remove_oldest(&mut self) {
        debug_assert!(!self.is_empty());
        self.removed = self.removed.wrapping_add(1);
    }

    /// There must be room.
    #[inline(always)]
    pub(crate) fn add(&mut self, exchange: Exchange) {
        debug_assert!(self.has_room());
        self.ring[self.added & (self.ring.len() - 1)] = exchange;
        self.added = self.added.wrapping_add(1);
    }
}

#[test]
fn it_keeps_the_order_and_the_limit_as_it_goes_round() {
    use crate::stress::wire::header::Seq;
    let (mut acks, mut next) = (PendingAcks::new(3), 0);
    for expected in 0..20 {
        while acks.has_room() {
            acks.add(Exchange { seq: Seq(next), ..Exchange::default() });
            next += 1;
        }
        assert_eq!((acks.len(), acks.front().map(|oldest| oldest.seq)), (3, Some(Seq(expected))));
        acks.remove_oldest();
    }
    assert!(!PendingAcks::new(0).has_room() && PendingAcks::new(0).front().is_none());
}
