//! A worker's completion queues, and the rule by which it may sleep on them.
//!
//! A queue counts as armed from the call that arms it until its event has been read, and is never
//! armed again in between. On mlx4, mlx5 and hns the request to arm carries a sequence number that
//! only reading the event advances. The adapter ignores a number that has had its event, so arming
//! earlier would have no effect, and the worker would sleep through later completions.

use crate::failure::Result;
use crate::sys::verbs::{Completion, CompletionQueue};

/// The most completions taken from one queue at a time.
const POLL_BATCH: usize = 32;

/// A [`CompletionQueue`], or a model of one.
pub(crate) trait Armable {
    fn poll<'a>(&self, buffer: &'a mut [Completion]) -> Result<&'a [Completion]>;
    fn arm(&self) -> Result<()>;
}

impl Armable for CompletionQueue {
    fn poll<'a>(&self, buffer: &'a mut [Completion]) -> Result<&'a [Completion]> {
        Self::poll(self, buffer)
    }

    fn arm(&self) -> Result<()> {
        Self::arm(self)
    }
}

/// Why a sleep ended.
#[derive(PartialEq, Eq)]
pub(crate) enum Wakeup {
    /// The connection manager has an event waiting.
    ConnectionEvent,
    Other,
}

pub(crate) struct CompletionQueues<Q = CompletionQueue> {
    queues: Vec<Q>,
    /// The indices of the queues that are new, or whose event has been read.
    unarmed: Vec<usize>,
    buffer: [Completion; POLL_BATCH],
}

impl<Q: Armable> CompletionQueues<Q> {
    pub(crate) fn new() -> Self {
        Self { queues: Vec::new(), unarmed: Vec::new(), buffer: [Completion::default(); POLL_BATCH] }
    }

    /// Adds the queue that `make` returns. It is given the index that the queue's events must carry.
    pub(crate) fn add(&mut self, make: impl FnOnce(usize) -> Result<Q>) -> Result<()> {
        let index = self.queues.len();
        self.queues.push(make(index)?);
        self.unarmed.push(index);
        Ok(())
    }

    pub(crate) fn last(&self) -> Option<&Q> {
        self.queues.last()
    }

    /// Replaces the contents of `found` with some completions from each queue.
    pub(crate) fn poll(&mut self, found: &mut Vec<Completion>) -> Result<()> {
        found.clear();
        for queue in &self.queues {
            found.extend_from_slice(queue.poll(&mut self.buffer)?);
        }
        Ok(())
    }

    /// Call this after a poll that found nothing. It calls `wait` only if every queue was armed before
    /// that poll. Otherwise it arms them, and the caller must poll again. `wait` must add to its list
    /// the index of every queue whose event it reads.
    pub(crate) fn sleep(&mut self, wait: impl FnOnce(&mut Vec<usize>) -> Result<Wakeup>) -> Result<Wakeup> {
        if self.unarmed.is_empty() {
            return wait(&mut self.unarmed);
        }
        self.unarmed.drain(..).try_for_each(|index| self.queues[index].arm())?;
        Ok(Wakeup::Other)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// A queue of an adapter that ignores a request to arm with a number that has had its event.
    #[derive(Default)]
    struct NumberedQueue {
        waiting: Cell<usize>,
        armed: Cell<bool>,
        events_raised: Cell<u32>,
        /// The number that the provider puts in a request to arm.
        events_read: Cell<u32>,
    }

    impl NumberedQueue {
        fn complete(&self) {
            self.waiting.set(self.waiting.get() + 1);
            self.events_raised.set(self.events_raised.get() + u32::from(self.armed.take()));
        }

        fn has_event(&self) -> bool {
            self.events_read < self.events_raised
        }
    }

    impl Armable for &NumberedQueue {
        fn poll<'a>(&self, buffer: &'a mut [Completion]) -> Result<&'a [Completion]> {
            Ok(&buffer[..self.waiting.take()])
        }

        fn arm(&self) -> Result<()> {
            self.armed.set(self.armed.get() || !self.has_event());
            Ok(())
        }
    }

    #[test]
    fn a_worker_blocks_only_when_the_next_completion_on_any_queue_would_wake_it() {
        const STEPS: u32 = 9;
        let mut times_blocked = 0;
        // Each digit of `schedule` in base 3 says which queue, if any, gets a completion before a step.
        for schedule in 0..3usize.pow(STEPS) {
            let (adapter, mut queues) = (<[NumberedQueue; 2]>::default(), CompletionQueues::new());
            (0..2).for_each(|_| queues.add(|index| Ok(&adapter[index])).unwrap());
            let (mut found, mut may_sleep) = (Vec::new(), false);
            for step in 0..2 * STEPS {
                let digit = if step < STEPS { schedule / 3usize.pow(step) % 3 } else { 2 };
                adapter.get(digit).inspect(|queue| queue.complete());
                if !std::mem::take(&mut may_sleep) {
                    queues.poll(&mut found).unwrap();
                    may_sleep = found.is_empty();
                    continue;
                }
                let wait = |unarmed: &mut Vec<usize>| {
                    if !adapter.iter().any(NumberedQueue::has_event) {
                        times_blocked += 1;
                        let safe = adapter.iter().all(|queue| queue.armed.get() && queue.waiting.get() == 0);
                        assert!(safe, "schedule {schedule}, step {step}");
                    }
                    for (index, queue) in adapter.iter().enumerate().filter(|(_, queue)| queue.has_event()) {
                        queue.events_read.set(queue.events_raised.get());
                        unarmed.push(index);
                    }
                    Ok(Wakeup::Other)
                };
                queues.sleep(wait).unwrap();
            }
        }
        assert!(times_blocked >= 3usize.pow(STEPS), "the worker spins instead of sleeping");
    }
}
