//! Puts one pair's messages back in order, and says what was wrong with those that were not.
//!
//! A gap is no fault in itself, because later messages overtake the retry of a failed send. Messages beyond a
//! gap are held until it is filled or declared lost. At most two windows can be held: the peer's requests,
//! and its acks of ours.

use std::collections::VecDeque;
use std::ops::Range;

use super::payload::MessageInfo;
use crate::stress::wire::header::Seq;

/// A message that turns up after more runs of losses than this in its pair counts as a duplicate.
const REMEMBERED_LOSSES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// It is held, and nothing is wrong with it.
    Held,
    /// It is held, but came after the one with this number, which was sent later.
    OvertakenBy(Seq),
    /// It is the retry of a message that had arrived after all.
    Superfluous,
    Duplicate,
    /// It had been declared lost.
    TooLate,
    /// It is further ahead than the peer can be.
    Impossible,
}

pub(crate) struct Sequencer {
    expected: Seq,
    /// The messages beyond the gap, in order of sequence.
    held: VecDeque<MessageInfo>,
    window: usize,
    /// The latest runs of messages that were declared lost and have not turned up.
    lost: VecDeque<Range<Seq>>,
}

impl Sequencer {
    pub(crate) fn new(first: Seq, window: usize) -> Self {
        Self { expected: first, held: VecDeque::with_capacity(window), window, lost: VecDeque::new() }
    }

    pub(crate) fn expected(&self) -> Seq {
        self.expected
    }

    pub(crate) fn has_gap(&self) -> bool {
        !self.held.is_empty()
    }

    pub(crate) fn first_held(&self) -> Option<Seq> {
        self.held.front().map(|arrival| arrival.exchange.seq)
    }

    /// Takes `seq` if it is the next one and nothing is held, which is the usual case.
    pub(crate) fn take_in_order(&mut self, seq: Seq) -> bool {
        let in_order = seq == self.expected && self.held.is_empty();
        if in_order {
            self.expected = seq.next();
        }
        in_order
    }

    /// Takes a message that [`Self::take_in_order`] did not. What is held comes out of [`Self::pop`] in turn.
    pub(crate) fn admit(&mut self, arrival: MessageInfo) -> Admission {
        let seq = arrival.exchange.seq;
        let seen = if arrival.is_retry() { Admission::Superfluous } else { Admission::Duplicate };
        let Ok(ahead) = usize::try_from(seq.ahead_of(self.expected)) else {
            return if self.take_lost(seq) { Admission::TooLate } else { seen };
        };
        if ahead >= self.window {
            return Admission::Impossible;
        }
        let Err(place) = self.held.binary_search_by_key(&0, |held| held.exchange.seq.ahead_of(seq)) else {
            return seen;
        };
        let overtaker = self.held.range(place..).find(|held| !held.is_retry()).map(|held| held.exchange.seq);
        self.held.insert(place, arrival);
        overtaker.filter(|_| !arrival.is_retry()).map_or(Admission::Held, Admission::OvertakenBy)
    }

    pub(crate) fn pop(&mut self) -> Option<MessageInfo> {
        self.first_held().filter(|seq| *seq == self.expected)?;
        self.expected = self.expected.next();
        self.held.pop_front()
    }

    /// Gives up on the first run of missing messages before `limit`, and returns it.
    pub(crate) fn declare_lost(&mut self, limit: Seq) -> Option<Range<Seq>> {
        let end = self.first_held().filter(|held| held.is_before(limit)).unwrap_or(limit);
        self.expected.is_before(end).then(|| {
            let missing = std::mem::replace(&mut self.expected, end)..end;
            self.lost.push_front(missing.clone());
            self.lost.truncate(REMEMBERED_LOSSES);
            missing
        })
    }

    /// Says whether `seq` had been declared lost. From now on a copy of it is a duplicate.
    fn take_lost(&mut self, seq: Seq) -> bool {
        let place = self.lost.iter().position(|run| !seq.is_before(run.start) && seq.is_before(run.end));
        let Some(run) = place.and_then(|place| self.lost.remove(place)) else { return false };
        [run.start..seq, seq.next()..run.end]
            .into_iter()
            .filter(|rest| rest.start != rest.end)
            .for_each(|rest| self.lost.push_front(rest));
        true
    }
}
