//! A round-robin queue of peers. It holds only those that may have something to send, so the cost of a turn
//! does not grow with the number of tasks.

use crate::record::TaskId;

/// A circular list, linked through an array that is indexed by peer.
pub struct ReadyQueue {
    current: Option<TaskId>,
    /// The peer that links back to `current`. It means nothing while the queue is empty.
    last: TaskId,
    /// Each peer's successor, or `None` for a peer that is not queued.
    next: Box<[Option<TaskId>]>,
}

impl ReadyQueue {
    pub fn new(peers: u16) -> Self {
        Self { current: None, last: TaskId(0), next: vec![None; peers.into()].into() }
    }

    /// Adds a peer at the back. One that is queued already keeps its place.
    #[inline(always)]
    pub fn add(&mut self, peer: TaskId) {
        let next @ None = &mut self.next[peer.index()] else { return };
        *next = self.current.or(Some(peer));
        match self.current {
            None => self.current = Some(peer),
            Some(_) => self.next[self.last.index()] = Some(peer),
        }
        self.last = peer;
    }

    #[inline(always)]
    pub fn current(&self) -> Option<TaskId> {
        self.current
    }

    /// How many turns in a row the current peer gets, if it wants `wanted`, which is at least one.
    #[inline(always)]
    pub fn turns(&self, wanted: u32) -> u32 {
        if self.current == Some(self.last) { wanted } else { 1 }
    }

    /// Moves the current peer to the back.
    #[inline(always)]
    pub fn rotate(&mut self) {
        let Some(peer) = self.current.filter(|peer| *peer != self.last) else { return };
        (self.current, self.last) = (self.next[peer.index()], peer);
    }

    /// Takes the current peer out of the queue.
    #[inline(always)]
    pub fn remove_current(&mut self) {
        let Some(peer) = self.current else { return };
        self.current = self.next[peer.index()].take().filter(|_| peer != self.last);
        if self.current.is_some() {
            self.next[self.last.index()] = self.current;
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
