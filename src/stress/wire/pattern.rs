//! The data that `-v` writes and checks.

use crate::sys::avx2;

/// The first place where data differs from what it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mismatch {
    pub offset: usize,
    pub expected: u8,
    pub found: u8,
}

impl Mismatch {
    pub(crate) fn between(expected: &[u8], found: &[u8]) -> Option<Self> {
        if expected == found {
            return None;
        }
        let offset = expected.iter().zip(found).position(|(expected, found)| expected != found)?;
        Some(Self { offset, expected: expected[offset], found: found[offset] })
    }
}

/// Writes the C tool's payload, which is the same in every message.
pub(crate) fn fill_classic(payload: &mut [u8]) {
    let mut value = 11u8;
    for (index, byte) in (1usize..).zip(payload) {
        *byte = value;
        value = value.wrapping_add(3).wrapping_mul(41).wrapping_add((index / 256) as u8);
    }
}

/// A run of little-endian words, each a fixed step from the one before. That makes every word
/// depend on its position, and still fills and compares at the speed of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    first: u64,
    step: u64,
}

const WORD: usize = 8;

impl Pattern {
    /// Data that is unrelated to that of any other `identity`.
    #[inline(always)]
    pub(crate) fn unique(identity: impl IntoIterator<Item = u64>) -> Self {
        let first = identity.into_iter().fold(0, |state, part| scramble(state ^ part));
        Self { first, step: scramble(first) | 1 }
    }

    /// The C tool's RDMA data: one word, over and over.
    pub(crate) fn repeating(word: [u8; WORD]) -> Self {
        Self { first: u64::from_le_bytes(word), step: 0 }
    }

    #[inline(always)]
    pub(crate) fn fill(self, data: &mut [u8]) {
        let len = data.len();
        let rest = avx2::fill(self.first, self.step, data);
        self.skip(len - rest.len()).fill_by_words(rest);
    }

    #[inline(always)]
    fn fill_by_words(mut self, data: &mut [u8]) {
        let (words, tail) = data.as_chunks_mut();
        for word in words {
            *word = self.next_word();
        }
        tail.iter_mut().zip(self.next_word()).for_each(|(byte, value)| *byte = value);
    }

    #[inline(always)]
    pub(crate) fn check(self, data: &[u8]) -> Option<Mismatch> {
        match avx2::compare(self.first, self.step, data) {
            Some(rest) if self.skip(data.len() - rest.len()).matches_by_words(rest) => None,
            _ => self.locate(data),
        }
    }

    /// How many bytes of `data` are right, from offset `from` up to the first wrong one.
    pub(crate) fn agreement(self, data: &[u8], from: usize) -> usize {
        let byte = |at: usize| self.skip(at).next_word()[at % WORD];
        (from..data.len()).take_while(|at| data[*at] == byte(*at)).count()
    }

    /// It never stops early, which lets the compiler use vector instructions.
    #[inline(always)]
    fn matches_by_words(mut self, data: &[u8]) -> bool {
        let (words, tail) = data.as_chunks();
        let mut difference = 0;
        for word in words {
            difference |= u64::from_le_bytes(*word) ^ u64::from_le_bytes(self.next_word());
        }
        difference == 0 && tail.iter().zip(self.next_word()).all(|(byte, value)| *byte == value)
    }

    /// The pattern from the word on that has the byte at `offset`.
    #[inline(always)]
    fn skip(self, offset: usize) -> Self {
        Self { first: self.first.wrapping_add(self.step.wrapping_mul((offset / WORD) as u64)), ..self }
    }

    #[cold]
    fn locate(self, data: &[u8]) -> Option<Mismatch> {
        let mut expected = vec![0; data.len()];
        self.fill(&mut expected);
        Mismatch::between(&expected, data)
    }

    #[inline(always)]
    fn next_word(&mut self) -> [u8; WORD] {
        let word = self.first;
        self.first = word.wrapping_add(self.step);
        word.to_le_bytes()
    }
}

/// A bijection in which every input bit reaches every output bit (SplitMix64's constants).
#[inline(always)]
pub(crate) fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_wrong_byte_is_found_where_it_is(identity: u64, len in 1..10_000usize, at: prop::sample::Index, flip in 1..=255u8) {
            let pattern = Pattern::unique([identity]);
            let mut data = vec![0; len];
            pattern.fill(&mut data);
            prop_assert_eq!(pattern.check(&data), None);
            let mut by_words = vec![0; len];
            pattern.fill_by_words(&mut by_words);
            prop_assert!(by_words == data && pattern.matches_by_words(&data));
            let offset = at.index(len);
            let expected = data[offset];
            data[offset] ^= flip;
            prop_assert_eq!(pattern.check(&data), Some(Mismatch { offset, expected, found: expected ^ flip }));
            prop_assert!(!pattern.matches_by_words(&data));
            prop_assert_eq!(pattern.agreement(&data, 0), offset);
            prop_assert_eq!(pattern.agreement(&data, offset + 1), len - offset - 1);
        }
    }

    #[test]
    fn shifted_and_swapped_data_does_not_pass() {
        let mut data = [0; 256];
        Pattern::unique([1, 2]).fill(&mut data);
        assert!(Pattern::unique([1, 2]).check(&data[8..]).is_some());
        assert!(Pattern::unique([2, 1]).check(&data).is_some());
    }
}
