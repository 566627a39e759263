//! A round-robin queue of peers. It holds only those that may have something to send, so the cost of a turn
//! does not grow with the number of tasks.

use crate::record::TaskId;

/// No task has this number.
const NONE: TaskId = TaskId(u16::MAX);

/// A circular list, linked through an array that is indexed by peer.
pub(crate) struct ReadyQueue {
    current: TaskId,
    /// The peer that links back to `current`. It means nothing while the queue is empty.
    last: TaskId,
    /// Each peer's successor, or `NONE` for a peer that is not queued.
    next: Box<[TaskId]>,
}

impl ReadyQueue {
    pub(crate) fn new(peers: u16) -> Self {
        Self { current: NONE, last: TaskId(0), next: vec![NONE; peers.into()].into() }
    }

    /// Adds a peer at the back. One that is queued already keeps its place.
    #[inline(always)]
    pub(crate) fn add(&mut self, peer: TaskId) {
        let next @ &mut NONE = &mut self.next[peer.index()] else { return };
        if self.current == NONE {
            (*next, self.current) = (peer, peer);
        } else {
            *next = self.current;
            self.next[self.last.index()] = peer;
        }
        self.last = peer;
    }

    #[inline(always)]
    pub(crate) fn current(&self) -> Option<TaskId> {
        (self.current != NONE).then_some(self.current)
    }

    /// How many turns in a row the current peer gets, if it wants `wanted`, which is at least one.
    #[inline(always)]
    pub(crate) fn turns(&self, wanted: u32) -> u32 {
        if self.current == self.last { wanted } else { 1 }
    }

    /// Moves the current peer to the back.
    #[inline(always)]
    pub(crate) fn rotate(&mut self) {
        if let Some(next) = self.next.get(self.current.index()) {
            (self.current, self.last) = (*next, self.current);
        }
    }

    /// Takes the current peer out of the queue.
    #[inline(always)]
    pub(crate) fn remove_current(&mut self) {
        let Some(link) = self.next.get_mut(self.current.index()) else { return };
        let next = std::mem::replace(link, NONE);
        if next == self.current {
            self.current = NONE;
        } else {
            (self.current, self.next[self.last.index()]) = (next, next);
        }
    }
}

#[test]
fn peers_keep_their_order_and_are_queued_once() {
    let mut queue = ReadyQueue::new(4);
    [2, 0, 2, 3].into_iter().for_each(|peer| queue.add(TaskId(peer)));
    let (rotate, remove): (fn(&mut _), fn(&mut _)) = (ReadyQueue::rotate, ReadyQueue::remove_current);
    let turns = [rotate, remove, remove, rotate, remove, remove].map(|end_turn| {
        end_turn(&mut queue);
        queue.current().map(|peer| peer.0)
    });
    assert_eq!(turns, [Some(0), Some(3), Some(2), Some(2), None, None]);
}
