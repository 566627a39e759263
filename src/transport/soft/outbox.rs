//! What one link has yet to send, or to hear has arrived.
//!
//! Messages wait here, already framed, until the peer confirms them, so that a new connection can
//! carry on where the old one broke. They leave in order, and none passes a read that is still
//! waiting for its data: every read is fenced. Receipts and the data for the peer's reads go round
//! the queue, or two fenced ends would wait for each other.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;

use zerocopy::IntoBytes;

use super::frame::{FRAME_LEN, Frame, Kind};
use crate::sys::arena::{Arena, Span};
use crate::transport::{Cookie, Direction, Operation, SendError, Token};

/// The most pieces in one write.
const PIECES: usize = 24;
/// From this many queued bytes on, receipts are asked for before the queue is full.
const EAGER_BYTES: usize = 128 * 1024;

/// What goes with a queued message besides its bytes.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub token: Option<Token>,
    pub operation: Option<Operation>,
    /// The region that this send registered, which dies with it.
    pub registered: Option<Cookie>,
}

/// A message that has extras. Plain ones need nothing but their place in `ends`.
struct Special {
    number: u32,
    extras: Extras,
}

enum Piece {
    /// A frame and how much of it is out.
    Frame(Frame, usize),
    Queue(Range<u64>),
    Memory(Span),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Read {
    None,
    Awaited(Span),
    Done,
}

pub struct Outbox {
    /// Positions count all bytes ever queued; `bytes[0]` is at `start`.
    bytes: VecDeque<u8>,
    start: u64,
    limit: usize,
    /// Where each unconfirmed message ends. The first is message number `confirmed`.
    ends: VecDeque<u64>,
    confirmed: u32,
    specials: VecDeque<Special>,
    /// How far the queue has been turned into pieces, in bytes and in specials.
    staged: u64,
    staged_specials: usize,
    /// How far the queue has been written.
    written: u64,
    pieces: VecDeque<Piece>,
    read: Read,
    read_data: Option<Span>,
    /// A receipt is to be sent, and whether it asks for one in return.
    receipt: Option<bool>,
}

impl Outbox {
    /// `limit` is in bytes, frames included.
    pub fn new(limit: usize, messages: usize, notified: bool) -> Self {
        Self {
            bytes: VecDeque::with_capacity(limit),
            start: 0,
            limit,
            ends: VecDeque::with_capacity(messages),
            confirmed: 0,
            specials: VecDeque::with_capacity(if notified { messages } else { 0 }),
            staged: 0,
            staged_specials: 0,
            written: 0,
            pieces: VecDeque::with_capacity(PIECES),
            read: Read::None,
            read_data: None,
            receipt: None,
        }
    }

    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.bytes.len() + FRAME_LEN + len <= self.limit && self.ends.len() < self.ends.capacity()
    }

    #[inline]
    pub fn push(&mut self, mut frame: Frame, message: &[u8], extras: Option<Extras>) {
        let notified = extras.is_some_and(|extras| extras.token.is_some());
        frame.wants_receipt = (notified || self.bytes.len() + message.len() >= EAGER_BYTES).into();
        if let Some(extras) = extras {
            self.specials
                .push_back(Special { number: self.confirmed.wrapping_add(self.ends.len() as u32), extras });
        }
        self.bytes.extend(frame.as_bytes());
        self.bytes.extend(message);
        self.ends.push_back(self.end());
    }

    pub fn send_receipt(&mut self, ask_for_one: bool) {
        self.receipt = Some(ask_for_one || self.receipt == Some(true));
    }

    /// False if the peer asks before its last read was answered.
    pub fn answer_read(&mut self, data: Span) -> bool {
        self.read_data.replace(data).is_none()
    }

    /// Where the data of our own read belongs.
    pub fn awaited_read(&self) -> Option<Span> {
        if let Read::Awaited(local) = self.read { Some(local) } else { None }
    }

    pub fn finish_read(&mut self) {
        self.read = Read::Done;
    }

    /// The peer has received `count` messages in all. Returns whether that made room, or `None` if
    /// it claims more than was sent.
    #[inline]
    pub fn confirm(&mut self, count: u32, mut completed: impl FnMut(Token)) -> Option<bool> {
        let fresh = count.wrapping_sub(self.confirmed) as i32;
        if fresh <= 0 {
            return Some(false);
        }
        let end = *self.ends.get(fresh as usize - 1).filter(|end| **end <= self.written)?;
        self.bytes.drain(..(end - self.start) as usize);
        self.ends.drain(..fresh as usize);
        (self.start, self.confirmed) = (end, count);
        while let Some(special) =
            self.specials.front().filter(|special| (special.number.wrapping_sub(count) as i32) < 0)
        {
            special.extras.token.into_iter().for_each(&mut completed);
            self.specials.pop_front();
            self.staged_specials = self.staged_specials.saturating_sub(1);
        }
        Some(true)
    }

    /// Starts over for a new connection, as UEK does: of the unconfirmed messages, the plain ones go
    /// again and the notified ones fail. `denied` blames the first for the drop.
    pub fn restart(&mut self, denied: bool, mut failed: impl FnMut(Extras, SendError)) {
        let mut from = self.start;
        let (first, count) = (self.confirmed, self.ends.len());
        // Each survivor moves from the front of the queues to their back.
        self.start = self.end();
        let mut end = self.start;
        let mut specials = self.specials.len();
        let mut survivors = 0u32;
        for number in (0..count as u32).map(|offset| first.wrapping_add(offset)) {
            let to = self.ends.pop_front().expect("there are `count`");
            let len = (to - std::mem::replace(&mut from, to)) as usize;
            let is_special = specials > 0 && self.specials[0].number == number;
            specials -= usize::from(is_special);
            match is_special.then(|| self.specials.pop_front()).flatten() {
                Some(Special { extras, .. }) if extras.token.is_some() => {
                    self.bytes.drain(..len);
                    failed(
                        extras,
                        if denied && number == first { SendError::Remote } else { SendError::Dropped },
                    );
                }
                special => {
                    self.specials.extend(
                        special.map(|special| Special { number: first.wrapping_add(survivors), ..special }),
                    );
                    self.bytes.rotate_left(len);
                    end += len as u64;
                    self.ends.push_back(end);
                    survivors += 1;
                }
            }
        }
        (self.staged, self.written, self.staged_specials) = (self.start, self.start, 0);
        (self.read, self.read_data, self.receipt) = (Read::None, None, None);
        self.pieces.clear();
    }

    /// Offers the next bytes to `write`, which says how many it took. Returns whether all that can
    /// go now has gone.
    #[inline]
    pub fn drain<E>(
        &mut self,
        received: u32,
        memory: &Arena,
        mut write: impl FnMut(&[IoSlice<'_>]) -> Result<usize, E>,
    ) -> Result<bool, E> {
        loop {
            if self.pieces.is_empty() {
                self.stage(received);
            }
            let (offered, taken) = match self.pieces.len() {
                0 => return Ok(true),
                1 => self.write_pieces::<2, E>(memory, &mut write)?,
                _ => self.write_pieces::<{ 2 * PIECES }, E>(memory, &mut write)?,
            };
            self.advance(taken);
            if taken < offered {
                return Ok(false);
            }
        }
    }

    #[inline]
    fn write_pieces<const N: usize, E>(
        &self,
        memory: &Arena,
        write: &mut impl FnMut(&[IoSlice<'_>]) -> Result<usize, E>,
    ) -> Result<(usize, usize), E> {
        let mut slices = [IoSlice::new(&[]); N];
        let (mut count, mut offered) = (0, 0);
        for piece in &self.pieces {
            let parts = match piece {
                Piece::Frame(frame, done) => [&frame.as_bytes()[*done..], &[]],
                Piece::Memory(span) => [memory.bytes(*span), &[]],
                Piece::Queue(range) => self.slices(range),
            };
            for part in parts.into_iter().filter(|part| !part.is_empty()) {
                slices[count] = IoSlice::new(part);
                (count, offered) = (count + 1, offered + part.len());
            }
        }
        Ok((offered, write(&slices[..count])?))
    }

    #[inline]
    fn slices(&self, range: &Range<u64>) -> [&[u8]; 2] {
        let (from, to) = ((range.start - self.start) as usize, (range.end - self.start) as usize);
        let (front, back) = self.bytes.as_slices();
        let split = front.len();
        [&front[from.min(split)..to.min(split)], &back[from.saturating_sub(split)..to.saturating_sub(split)]]
    }

    #[inline]
    fn advance(&mut self, mut taken: usize) {
        while let Some(piece) = self.pieces.front_mut() {
            let left = match piece {
                Piece::Frame(_, done) => FRAME_LEN - *done,
                Piece::Queue(range) => (range.end - range.start) as usize,
                Piece::Memory(span) => span.len,
            };
            let step = left.min(taken);
            match piece {
                Piece::Frame(_, done) => *done += step,
                Piece::Queue(range) => {
                    range.start += step as u64;
                    self.written = range.start;
                }
                Piece::Memory(span) => *span = span.skip(step),
            }
            if step < left {
                return;
            }
            taken -= step;
            self.pieces.pop_front();
        }
    }

    /// Lines up the next pieces. It is called only between frames.
    #[inline]
    fn stage(&mut self, received: u32) {
        if let Some(ask) = self.receipt.take() {
            let mut frame = Frame::new(Kind::Receipt, 0, received, None);
            frame.wants_receipt = ask.into();
            self.pieces.push_back(Piece::Frame(frame, 0));
        }
        if let Some(data) = self.read_data.take() {
            self.pieces.extend([
                Piece::Frame(Frame::new(Kind::ReadData, data.len, received, None), 0),
                Piece::Memory(data),
            ]);
        }
        while let Some(special) = self.specials.get(self.staged_specials) {
            if let Some(Operation { direction, region, local }) = special.extras.operation {
                let earlier = special.number.wrapping_sub(self.confirmed) as usize;
                if self.pieces.len() + 4 > PIECES {
                    return;
                }
                self.stage_queue(earlier.checked_sub(1).map_or(self.start, |index| self.ends[index]));
                let frame = |kind| Piece::Frame(Frame::new(kind, local.len, received, Some(region)), 0);
                match (direction, self.read) {
                    (Direction::Write, _) => self.pieces.extend([frame(Kind::Write), Piece::Memory(local)]),
                    (_, Read::Done) => self.read = Read::None,
                    (_, Read::Awaited(_)) => return,
                    (_, Read::None) => {
                        self.read = Read::Awaited(local);
                        return self.pieces.push_back(frame(Kind::Read));
                    }
                }
                self.stage_queue(self.ends[earlier]);
            }
            self.staged_specials += 1;
        }
        self.stage_queue(self.end());
    }

    #[inline]
    fn stage_queue(&mut self, to: u64) {
        let from = std::mem::replace(&mut self.staged, to);
        match self.pieces.back_mut() {
            _ if from == to => {}
            Some(Piece::Queue(range)) => range.end = to,
            _ => self.pieces.push_back(Piece::Queue(from..to)),
        }
    }

    #[inline]
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}
