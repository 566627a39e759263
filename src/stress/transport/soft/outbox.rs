//! The messages that one connection has yet to send, or whose arrival the peer has yet to confirm.
//!
//! Messages wait here, already framed, until the peer confirms them, so that a new socket can carry on where
//! the old one broke. They leave in order, and none passes a read that is still waiting for its data, so
//! every read is fenced. Receipts and the data for the peer's reads bypass the queue, or two fenced ends
//! would wait for each other.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;

use zerocopy::IntoBytes;

use super::connection::Disconnect;
use super::frame::{FRAME_LEN, Frame, Kind};
use super::ring::Ring;
use crate::record::SendError;
use crate::stress::transport::{Cookie, Direction, Operation, Token};
use crate::sys::arena::{Arena, Span};

/// The most pieces in one write.
const PIECES: usize = 24;
/// From this many queued bytes on, receipts are asked for before the queue is full.
const EAGER_BYTES: usize = 128 * 1024;

/// What goes with a queued message besides its bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extras {
    pub token: Option<Token>,
    pub operation: Option<Operation>,
    /// The region that this send registered, which is freed if the send fails.
    pub registered: Option<Cookie>,
}

/// A message that has extras. Plain ones need nothing but their place in `ends`.
struct WithExtras {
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Receipt {
    Plain,
    WantsReply,
}

/// Whether the socket took all that could be sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteState {
    Drained,
    Blocked,
}

pub(crate) struct Outbox {
    queue: Ring,
    /// The messages numbered from `confirmed` up to `queued` are unconfirmed.
    confirmed: u32,
    queued: u32,
    /// Where each of those ends, by the low bits of its number.
    ends: Box<[u64]>,
    with_extras: VecDeque<WithExtras>,
    /// How far the queue has been turned into pieces, in bytes and in entries of `with_extras`.
    staged: u64,
    staged_extras: usize,
    /// How far the queue has been written.
    written: u64,
    pieces: VecDeque<Piece>,
    read: Read,
    read_data: Option<Span>,
    receipt: Option<Receipt>,
}

impl Outbox {
    /// `limit` is in bytes, frames included.
    pub(crate) fn new(limit: usize, messages: usize, notified: bool) -> Self {
        let messages = messages.next_power_of_two();
        Self {
            queue: Ring::new(limit),
            confirmed: 0,
            queued: 0,
            ends: vec![0; messages].into(),
            with_extras: VecDeque::with_capacity(if notified { messages } else { 0 }),
            staged: 0,
            staged_extras: 0,
            written: 0,
            pieces: VecDeque::with_capacity(PIECES),
            read: Read::None,
            read_data: None,
            receipt: None,
        }
    }

    #[inline(always)]
    pub(crate) fn has_room(&self, len: usize) -> bool {
        FRAME_LEN + len <= self.queue.room() && (self.unconfirmed() as usize) < self.ends.len()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, mut frame: Frame, message: &[u8], extras: Option<Extras>) {
        let notified = extras.is_some_and(|extras| extras.token.is_some());
        frame.wants_receipt = (notified || self.queue.used() + message.len() >= EAGER_BYTES).into();
        if let Some(extras) = extras {
            self.with_extras.push_back(WithExtras { number: self.queued, extras });
        }
        self.number_next(FRAME_LEN + message.len());
        self.queue.push::<FRAME_LEN>(zerocopy::transmute!(frame), message);
    }

    /// Gives a number to the next `len` bytes that will be queued.
    #[inline(always)]
    fn number_next(&mut self, len: usize) {
        *self.end_of(self.queued) = self.queue.end() + len as u64;
        self.queued = self.queued.wrapping_add(1);
    }

    #[inline(always)]
    fn end_of(&mut self, number: u32) -> &mut u64 {
        &mut self.ends[number as usize & (self.ends.len() - 1)]
    }

    #[inline(always)]
    fn unconfirmed(&self) -> u32 {
        self.queued.wrapping_sub(self.confirmed)
    }

    pub(crate) fn send_receipt(&mut self, receipt: Receipt) {
        self.receipt = self.receipt.max(Some(receipt));
    }

    pub(crate) fn serve_read(&mut self, data: Span) -> Result<(), Disconnect> {
        self.read_data
            .replace(data)
            .map_or(Ok(()), |_| Err(Disconnect::Protocol("a read before the last was served")))
    }

    /// Where the data of our own read belongs.
    pub(crate) fn awaited_read(&self) -> Option<Span> {
        if let Read::Awaited(local) = self.read { Some(local) } else { None }
    }

    pub(crate) fn finish_read(&mut self) {
        self.read = Read::Done;
    }

    /// Records that the peer has received `count` messages in all, and returns how many of them are news.
    #[inline(always)]
    pub(crate) fn confirm(
        &mut self,
        count: u32,
        mut completed: impl FnMut(Token),
    ) -> Result<u32, Disconnect> {
        let fresh = count.wrapping_sub(self.confirmed) as i32;
        if fresh <= 0 {
            return Ok(0);
        }
        let end = *self.end_of(count.wrapping_sub(1));
        if fresh as u32 > self.unconfirmed() || end > self.written {
            return Err(Disconnect::Protocol("a receipt for more than was sent"));
        }
        self.queue.discard_before(end);
        self.confirmed = count;
        while let Some(entry) =
            self.with_extras.front().filter(|entry| (entry.number.wrapping_sub(count) as i32) < 0)
        {
            entry.extras.token.into_iter().for_each(&mut completed);
            self.with_extras.pop_front();
            self.staged_extras = self.staged_extras.saturating_sub(1);
        }
        Ok(fresh as u32)
    }

    /// Starts over for a new socket, as UEK does. Of the unconfirmed messages, the plain ones are sent again
    /// and the notified ones fail: the first with `first_error`, and the others as dropped.
    pub(crate) fn restart(&mut self, first_error: SendError, mut failed: impl FnMut(Extras, SendError)) {
        let (first, count, mut with_extras) = (self.confirmed, self.unconfirmed(), self.with_extras.len());
        // Each survivor moves from the front of the queues to their back, under the next free number.
        self.queued = first;
        for number in (0..count).map(|offset| first.wrapping_add(offset)) {
            let end = *self.end_of(number);
            let has_extras = with_extras > 0 && self.with_extras[0].number == number;
            with_extras -= usize::from(has_extras);
            match has_extras.then(|| self.with_extras.pop_front()).flatten() {
                Some(WithExtras { extras, .. }) if extras.token.is_some() => {
                    self.queue.discard_before(end);
                    failed(extras, if number == first { first_error } else { SendError::Dropped });
                }
                entry => {
                    self.with_extras.extend(entry.map(|entry| WithExtras { number: self.queued, ..entry }));
                    let len = (end - self.queue.start()) as usize;
                    self.number_next(len);
                    self.queue.requeue(len);
                }
            }
        }
        (self.staged, self.written, self.staged_extras) = (self.queue.start(), self.queue.start(), 0);
        (self.read, self.read_data, self.receipt) = (Read::None, None, None);
        self.pieces.clear();
    }

    /// Offers the next bytes to `write`, which says how many it took.
    #[inline(always)]
    pub(crate) fn drain<E>(
        &mut self,
        received: u32,
        memory: &Arena,
        mut write: impl FnMut(&[IoSlice<'_>]) -> Result<usize, E>,
    ) -> Result<WriteState, E> {
        // Usually there are only plain messages, in one stretch, and the socket takes them all.
        let is_plain = self.pieces.is_empty()
            && self.with_extras.is_empty()
            && self.receipt.is_none()
            && self.read_data.is_none();
        let end = self.queue.end();
        let taken = match self.queue.stretch_from(self.staged) {
            Some(stretch) if is_plain && !stretch.is_empty() => write(&[IoSlice::new(stretch)])?,
            _ => return self.drain_in_pieces(received, memory, write),
        };
        if self.staged + taken as u64 == end {
            (self.staged, self.written) = (end, end);
            return Ok(WriteState::Drained);
        }
        self.stage_queue(end);
        self.advance(taken);
        Ok(WriteState::Blocked)
    }

    #[inline(never)]
    fn drain_in_pieces<E>(
        &mut self,
        received: u32,
        memory: &Arena,
        mut write: impl FnMut(&[IoSlice<'_>]) -> Result<usize, E>,
    ) -> Result<WriteState, E> {
        loop {
            if self.pieces.is_empty() {
                self.stage(received);
            }
            let state = match self.pieces.len() {
                0 => return Ok(WriteState::Drained),
                1 => self.write_pieces::<2, E>(memory, &mut write)?,
                _ => self.write_pieces::<{ 2 * PIECES }, E>(memory, &mut write)?,
            };
            if state == WriteState::Blocked {
                return Ok(state);
            }
        }
    }

    fn write_pieces<const N: usize, E>(
        &mut self,
        memory: &Arena,
        write: &mut impl FnMut(&[IoSlice<'_>]) -> Result<usize, E>,
    ) -> Result<WriteState, E> {
        let mut slices = [IoSlice::new(&[]); N];
        let (mut count, mut offered) = (0, 0);
        for piece in &self.pieces {
            let parts = match piece {
                Piece::Frame(frame, done) => [&frame.as_bytes()[*done..], &[]],
                Piece::Memory(span) => [memory.bytes(*span), &[]],
                Piece::Queue(range) => self.queue.slices(range),
            };
            for part in parts.into_iter().filter(|part| !part.is_empty()) {
                slices[count] = IoSlice::new(part);
                (count, offered) = (count + 1, offered + part.len());
            }
        }
        let taken = write(&slices[..count])?;
        self.advance(taken);
        Ok(if taken < offered { WriteState::Blocked } else { WriteState::Drained })
    }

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
    fn stage(&mut self, received: u32) {
        if let Some(receipt) = self.receipt.take() {
            let mut frame = Frame::new(Kind::Receipt, 0, received, None);
            frame.wants_receipt = (receipt == Receipt::WantsReply).into();
            self.pieces.push_back(Piece::Frame(frame, 0));
        }
        if let Some(data) = self.read_data.take() {
            self.pieces.extend([
                Piece::Frame(Frame::new(Kind::ReadData, data.len, received, None), 0),
                Piece::Memory(data),
            ]);
        }
        while let Some(&WithExtras { number, extras }) = self.with_extras.get(self.staged_extras) {
            if let Some(Operation { direction, region, local }) = extras.operation {
                if self.pieces.len() + 4 > PIECES {
                    return;
                }
                if number != self.confirmed {
                    self.stage_through(number.wrapping_sub(1));
                }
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
                self.stage_through(number);
            }
            self.staged_extras += 1;
        }
        self.stage_queue(self.queue.end());
    }

    fn stage_through(&mut self, number: u32) {
        let end = *self.end_of(number);
        self.stage_queue(end);
    }

    fn stage_queue(&mut self, to: u64) {
        let from = std::mem::replace(&mut self.staged, to);
        match self.pieces.back_mut() {
            _ if from == to => {}
            Some(Piece::Queue(range)) => range.end = to,
            _ => self.pieces.push_back(Piece::Queue(from..to)),
        }
    }
}
