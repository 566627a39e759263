//! Peers that take turns. Only those with work are listed, so the cost of a turn does not grow with
//! the number of tasks.

use std::collections::VecDeque;

use crate::plan::TaskId;

pub struct Rota {
    queue: VecDeque<TaskId>,
    listed: Box<[bool]>,
}

impl Rota {
    pub fn new(peers: u16) -> Self {
        Self { queue: VecDeque::with_capacity(peers.into()), listed: vec![false; peers.into()].into() }
    }

    /// A peer that is listed already keeps its place.
    #[inline(always)]
    pub fn add(&mut self, peer: TaskId) {
        if !std::mem::replace(&mut self.listed[peer.index()], true) {
            self.queue.push_back(peer);
        }
    }

    #[inline(always)]
    pub fn current(&self) -> Option<TaskId> {
        self.queue.front().copied()
    }

    /// Ends the current peer's turn. With `again` it gets another after everyone else.
    #[inline(always)]
    pub fn pass(&mut self, again: bool) {
        if again && self.queue.len() == 1 {
            return;
        }
        match self.queue.pop_front() {
            Some(peer) if again => self.queue.push_back(peer),
            Some(peer) => self.listed[peer.index()] = false,
            None => {}
        }
    }
}
