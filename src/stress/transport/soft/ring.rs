//! A queue of bytes with a fixed capacity, addressed by positions that count all bytes ever queued.

use std::ops::Range;

pub(crate) struct Ring {
    bytes: Box<[u8]>,
    start: u64,
    end: u64,
    /// Where in `bytes` the position `end` is. It goes round only when the next byte comes.
    tail: usize,
}

impl Ring {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { bytes: vec![0; capacity].into(), start: 0, end: 0, tail: 0 }
    }

    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    pub(crate) fn used(&self) -> usize {
        (self.end - self.start) as usize
    }

    pub(crate) fn room(&self) -> usize {
        self.bytes.len() - self.used()
    }

    /// There must be room for both parts.
    #[inline(always)]
    pub(crate) fn push<const N: usize>(&mut self, prefix: [u8; N], body: &[u8]) {
        let len = N + body.len();
        debug_assert!(len <= self.room());
        let Some(place) = self.bytes[self.tail..].get_mut(..len) else {
            return self.push_around(prefix, body);
        };
        (self.tail, self.end) = (self.tail + len, self.end + len as u64);
        place[..N].copy_from_slice(&prefix);
        place[N..].copy_from_slice(body);
    }

    #[inline(never)]
    fn push_around<const N: usize>(&mut self, prefix: [u8; N], body: &[u8]) {
        for part in [&prefix, body] {
            let (front, back) = part.split_at(part.len().min(self.bytes.len() - self.tail));
            self.bytes[self.tail..][..front.len()].copy_from_slice(front);
            self.bytes[..back.len()].copy_from_slice(back);
            self.tail = if back.is_empty() { self.tail + front.len() } else { back.len() };
            self.end += part.len() as u64;
        }
    }

    /// All that is queued from a position on, unless that goes round the end.
    #[inline(always)]
    pub(crate) fn stretch_from(&self, position: u64) -> Option<&[u8]> {
        self.bytes.get(self.tail.checked_sub((self.end - position) as usize)?..self.tail)
    }

    /// The second slice is empty unless the range goes round the end.
    pub(crate) fn slices(&self, range: &Range<u64>) -> [&[u8]; 2] {
        let (before, after) = self.bytes.split_at(self.index(range.start));
        let len = (range.end - range.start) as usize;
        [&after[..len.min(after.len())], &before[..len.saturating_sub(after.len())]]
    }

    /// An emptied ring starts from its beginning, so that a shallow queue seldom goes round.
    #[inline(always)]
    pub(crate) fn discard_before(&mut self, position: u64) {
        self.start = position;
        if position == self.end {
            self.tail = 0;
        }
    }

    /// Moves the first `len` bytes to the back, where they get new positions.
    pub(crate) fn requeue(&mut self, len: usize) {
        let mut left = len;
        while left > 0 {
            let (from, to) = (self.index(self.start), self.index(self.end));
            let step = left.min(self.bytes.len() - from.max(to));
            self.bytes.copy_within(from..from + step, to);
            (self.start, self.end) = (self.start + step as u64, self.end + step as u64);
            (self.tail, left) = (to + step, left - step);
        }
    }

    fn index(&self, position: u64) -> usize {
        (self.tail + self.bytes.len() - (self.end - position) as usize) % self.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_holds_what_a_deque_would(steps in prop::collection::vec((0..3u8, 0..24usize), 1..200)) {
            let (mut ring, mut model, mut fresh) = (Ring::new(23), VecDeque::new(), (0..=u8::MAX).cycle());
            for (step, len) in steps {
                let held = len.min(ring.used());
                match step {
                    0 if ring.room() >= 3 => {
                        let bytes: Vec<u8> = fresh.by_ref().take(len.clamp(3, ring.room())).collect();
                        ring.push([bytes[0], bytes[1], bytes[2]], &bytes[3..]);
                        model.extend(bytes);
                    }
                    1 => {
                        ring.discard_before(ring.start() + held as u64);
                        model.drain(..held);
                    }
                    _ => {
                        ring.requeue(held);
                        model.rotate_left(held);
                    }
                }
                prop_assert_eq!(&model, &ring.slices(&(ring.start()..ring.end())).concat());
                prop_assert!(ring.stretch_from(ring.start()).is_none_or(|stretch| model == stretch));
            }
        }
    }
}
