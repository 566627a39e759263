//! The latest sends, receives, refusals and completions of each of a task's pairs, in shared memory.
//!
//! It is always on, so recording is a few plain stores. The parent can read it after the task has
//! died. An entry that is read while it is overwritten may mix two events, and nothing else can happen.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use zerocopy::FromZeros;

use crate::record::TaskId;
use crate::record::evidence::{Action, HistoryEntry, MessageType};
use crate::sys::time::Moment;

/// The entries are shared out equally among the pairs, and up to `MOST_PER_PAIR` of each are read.
const ENTRIES: usize = 4096;
const MOST_PER_PAIR: usize = 256;
const MOST_PAIRS: usize = 1024;

/// The values of a [`Subject`]'s op. Any other stands for a probe.
pub(crate) const REQUEST_OP: u8 = 1;
pub(crate) const ACK_OP: u8 = 2;

/// The pairs' rings are interleaved, so that one addition finds a pair's next entry.
#[derive(FromZeros)]
pub(crate) struct History {
    /// The distance between two entries of a pair: the number of pairs, rounded up to a power of two.
    stride: AtomicU32,
    /// Where each pair's next entry goes, modulo `ENTRIES`.
    cursors: [AtomicU32; MOST_PAIRS],
    rings: Entries<ENTRIES>,
    /// One more than the number of the pair whose ring was copied to `saved`, or 0.
    saved_pair: AtomicU32,
    saved: Entries<MOST_PER_PAIR>,
}

#[derive(FromZeros)]
struct Entries<const N: usize> {
    stamps: [AtomicU64; N],
    sequences: [AtomicU32; N],
    slots_and_ops: [AtomicU32; N],
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The time, with the action in its three lowest bits.
    stamp: u64,
    subject: Subject,
}

/// What an event was about. These are bytes of the header as they stand, to be decoded only if read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject {
    sequence: [u8; 4],
    slot_and_op: [u8; 4],
}

impl Subject {
    #[inline(always)]
    pub(crate) fn message(sequence: [u8; 4], slot_and_op: [u8; 4]) -> Self {
        Self { sequence, slot_and_op }
    }

    pub(crate) fn slot(op: u8, slot: u16) -> Self {
        let [high, low] = slot.to_be_bytes();
        Self { sequence: [0; 4], slot_and_op: [high, low, op, 0] }
    }
}

impl<const N: usize> Entries<N> {
    #[inline(always)]
    fn set(&self, place: usize, Entry { stamp, subject }: Entry) {
        self.stamps[place % N].store(stamp, Relaxed);
        self.sequences[place % N].store(u32::from_ne_bytes(subject.sequence), Relaxed);
        self.slots_and_ops[place % N].store(u32::from_ne_bytes(subject.slot_and_op), Relaxed);
    }

    fn get(&self, place: usize) -> Entry {
        let [sequence, slot_and_op] =
            [&self.sequences, &self.slots_and_ops].map(|words| words[place % N].load(Relaxed).to_ne_bytes());
        Entry { stamp: self.stamps[place % N].load(Relaxed), subject: Subject { sequence, slot_and_op } }
    }
}

impl History {
    /// The task calls this once, before it records anything.
    pub(crate) fn share_among(&self, pairs: u16) {
        self.stride.store(u32::from(pairs).next_power_of_two(), Relaxed);
        (0..).zip(&self.cursors).for_each(|(pair, cursor)| cursor.store(pair, Relaxed));
        // The pages are touched now, so that their faults do not fall into the measurement.
        (0..ENTRIES).for_each(|place| self.rings.set(place, Entry::default()));
    }

    #[inline(always)]
    pub(crate) fn record(&self, peer: TaskId, action: Action, subject: Subject, time: Moment) {
        let cursor = &self.cursors[peer.index() % MOST_PAIRS];
        let place = cursor.load(Relaxed);
        self.rings.set(place as usize, Entry { stamp: time.0 * 8 + action as u64, subject });
        cursor.store(place.wrapping_add(self.stride.load(Relaxed)), Relaxed);
    }

    /// A pair's latest entries, from the oldest on.
    fn ring(&self, peer: TaskId) -> impl Iterator<Item = Entry> {
        let next = self.cursors[peer.index() % MOST_PAIRS].load(Relaxed) as usize;
        let stride = self.stride.load(Relaxed) as usize;
        let length = ENTRIES.checked_div(stride).unwrap_or(0).min(MOST_PER_PAIR);
        (1..=length).rev().map(move |age| self.rings.get(next.wrapping_sub(age * stride)))
    }

    /// The task keeps a copy of a pair's ring at a fault, because traffic may overwrite the ring
    /// before the parent looks. The copy stays until the parent calls [`Self::release_saved`].
    #[cold]
    pub(crate) fn save(&self, peer: TaskId) {
        if self.saved_pair.load(Acquire) == 0 {
            self.ring(peer).enumerate().for_each(|(place, entry)| self.saved.set(place, entry));
            self.saved_pair.store(u32::from(peer.0) + 1, Release);
        }
    }

    /// The pair of the task's latest event.
    pub(crate) fn latest_pair(&self) -> Option<TaskId> {
        let pairs = TaskId::all(self.stride.load(Relaxed) as u16);
        let stamps = pairs.filter_map(|peer| Some((self.ring(peer).last()?.stamp, peer.0)));
        stamps.max().filter(|(stamp, _)| *stamp != 0).map(|(_, peer)| TaskId(peer))
    }

    pub(crate) fn release_saved(&self) {
        self.saved_pair.store(0, Release);
    }

    /// The pair's events, oldest first: those saved at its fault, or else the latest. `run_time` turns
    /// a moment into the seconds that records use.
    pub(crate) fn read(&self, peer: TaskId, run_time: impl Fn(Moment) -> f64) -> Vec<HistoryEntry> {
        let is_saved = self.saved_pair.load(Acquire) == u32::from(peer.0) + 1;
        let entries = self
            .ring(peer)
            .enumerate()
            .map(|(place, live)| if is_saved { self.saved.get(place) } else { live });
        entries.filter_map(|entry| entry.decode(&run_time)).collect()
    }
}

impl Entry {
    /// It is `None` for an entry that has never been written.
    fn decode(&self, run_time: impl Fn(Moment) -> f64) -> Option<HistoryEntry> {
        use Action::*;
        let Self { stamp, subject: Subject { sequence, slot_and_op: [high, low, op, _] } } = *self;
        let actions = [Sent, Received, RefusedFull, RefusedCongested, Completed, Failed];
        let action = actions.into_iter().find(|action| *action as u64 == stamp % 8).filter(|_| stamp != 0)?;
        let message = match op {
            REQUEST_OP => MessageType::Request,
            ACK_OP => MessageType::Ack,
            _ => MessageType::Probe,
        };
        let has_header = message != MessageType::Probe;
        Some(HistoryEntry {
            at: run_time(Moment(stamp / 8)),
            action,
            message,
            sequence: (has_header && !matches!(action, Completed | Failed))
                .then_some(u32::from_be_bytes(sequence)),
            slot: has_header.then_some(u16::from_be_bytes([high, low])),
        })
    }
}
