//! The state between two tasks, which outlives the TCP connections that carry it. It does no I/O of its own,
//! and nothing that a peer sends can reach memory outside the regions offered to it.

use std::io::IoSlice;

use zerocopy::FromBytes;

use super::frame::{FRAME_LEN, Frame, Hello, Kind};
use super::outbox::{Extras, Outbox, Receipt, WriteState};
use super::regions::Regions;
use crate::record::{SendError, TaskId};
use crate::stress::plan::Workload;
use crate::stress::transport::{Cookie, Event, Outgoing, Rdma, Sent};
use crate::sys::arena::{Arena, Span};
use crate::units::show_bytes;

/// Bounds for the buffers, which otherwise hold a whole window. A task's connections share the first.
const MAX_QUEUED: usize = 64 * 1024 * 1024;
const MAX_READ_AHEAD: usize = 64 * 1024;
/// Room in the queue for probes.
const SPARE_MESSAGES: usize = 4;

/// Why a connection cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disconnect {
    /// The peer named a region that it may not use. As on an adapter, the connection drops.
    AccessDenied,
    /// The peer broke the protocol.
    Protocol(&'static str),
}

pub(crate) struct Connection {
    peer: TaskId,
    outbox: Outbox,
    largest_message: usize,
    /// `inbox[parsed..filled]` has been read and not yet looked at.
    inbox: Box<[u8]>,
    parsed: usize,
    filled: usize,
    /// The RDMA data that is arriving: its kind, and where the rest belongs.
    transfer: Option<(Kind, Span)>,
    /// The region of the operation whose message comes next.
    operated_on: Option<Cookie>,
    received: u32,
    denied: bool,
    /// A send was refused, and the caller waits for [`Event::Unblocked`].
    blocked: bool,
    /// There may be something to write.
    pub dirty: bool,
}

impl Connection {
    /// The sizes of the outbox and the inbox.
    pub(crate) fn buffer_bytes(workload: &Workload) -> [usize; 2] {
        let frame = workload.largest_message() + FRAME_LEN;
        let (window, share) = (Self::window_bytes(workload), MAX_QUEUED / usize::from(workload.tasks));
        [window.min(share.max(2 * frame)), window.min(MAX_READ_AHEAD) + frame]
    }

    fn window_bytes(workload: &Workload) -> usize {
        workload.depth as usize * (workload.message_bytes() as usize + 3 * FRAME_LEN) + SPARE_MESSAGES * 64
    }

    /// Says so if the outbox cannot hold a window, since round trips are then those of a smaller depth.
    pub(crate) fn warning(workload: &Workload) -> Option<String> {
        let ([outbox, _], window) = (Self::buffer_bytes(workload), Self::window_bytes(workload));
        let ([needed, queued], depth) =
            ([window, outbox].map(|bytes| show_bytes(bytes as u64)), workload.depth);
        (outbox < window).then(|| format!("-d {depth} may not be reached: it takes {needed} for each pair, and the soft transport queues {queued}; lower -d, -t or the sizes"))
    }

    pub(crate) fn new(peer: TaskId, workload: &Workload) -> Self {
        let [outbox, inbox] = Self::buffer_bytes(workload);
        let messages = (3 * workload.depth as usize + SPARE_MESSAGES).min(outbox / FRAME_LEN);
        Self {
            peer,
            outbox: Outbox::new(outbox, messages, workload.async_send || workload.has_rdma()),
            largest_message: workload.largest_message(),
            inbox: vec![0; inbox].into(),
            parsed: 0,
            filled: 0,
            transfer: None,
            operated_on: None,
            received: 0,
            denied: false,
            blocked: false,
            dirty: false,
        }
    }

    #[inline(always)]
    pub(crate) fn send(&mut self, message: &Outgoing<'_>, regions: &mut Regions) -> Sent {
        self.dirty = true;
        if !self.outbox.has_room(message.bytes.len()) {
            self.blocked = true;
            self.outbox.send_receipt(Receipt::WantsReply);
            return Sent::PeerFull;
        }
        let mut extras = Extras { token: message.notify, ..Extras::default() };
        let mut offered = None;
        match message.rdma {
            Some(Rdma::Offer { buffer, use_once }) => {
                offered = Some(regions.register(buffer, self.peer, use_once));
                extras.registered = offered;
            }
            Some(Rdma::Share(cookie)) => offered = Some(cookie),
            Some(Rdma::Operate(operation)) => extras.operation = Some(operation),
            None => {}
        }
        let frame = Frame::new(Kind::Message, message.bytes.len(), self.received, offered);
        self.outbox.push(frame, message.bytes, message.notify.map(|_| extras));
        Sent::Accepted(extras.registered)
    }

    /// See [`Outbox::drain`].
    #[inline(always)]
    pub(crate) fn write<E>(
        &mut self,
        memory: &Arena,
        write: impl FnMut(&[IoSlice<'_>]) -> Result<usize, E>,
    ) -> Result<WriteState, E> {
        self.dirty = false;
        self.outbox.drain(self.received, memory, write)
    }

    /// Lets `read` fill two buffers in turn: the rest of any RDMA transfer, straight in its place,
    /// and then the inbox. [`Self::parse`] must come between two calls.
    #[inline(always)]
    pub(crate) fn read<E>(
        &mut self,
        memory: &mut Arena,
        read: impl FnOnce(&mut [u8], &mut [u8]) -> Result<usize, E>,
    ) -> Result<usize, E> {
        if self.parsed == self.filled {
            (self.parsed, self.filled) = (0, 0);
        } else if self.parsed > 0 {
            self.inbox.copy_within(self.parsed..self.filled, 0);
            (self.parsed, self.filled) = (0, self.filled - self.parsed);
        }
        let Some((_, rest)) = &mut self.transfer else {
            return read(&mut [], &mut self.inbox[self.filled..]).inspect(|count| self.filled += count);
        };
        let count = read(memory.bytes_mut(*rest), &mut self.inbox[self.filled..])?;
        let direct = count.min(rest.len);
        *rest = rest.skip(direct);
        self.filled += count - direct;
        Ok(count)
    }

    /// Acts on every frame that has arrived whole.
    #[inline(always)]
    pub(crate) fn parse(
        &mut self,
        regions: &mut Regions,
        memory: &mut Arena,
        sink: &mut impl FnMut(Event<'_>, &Arena),
    ) -> Result<(), Disconnect> {
        while self.finish_transfer(memory)
            && let Some(frame) = self.parse_messages(regions, memory, sink)?
        {
            self.begin_rdma(&frame, regions)?;
        }
        Ok(())
    }

    /// Stops after a frame that is not a message, and returns that.
    #[inline(always)]
    fn parse_messages(
        &mut self,
        regions: &mut Regions,
        memory: &Arena,
        sink: &mut impl FnMut(Event<'_>, &Arena),
    ) -> Result<Option<Frame>, Disconnect> {
        let mut unread = &self.inbox[self.parsed..self.filled];
        let other = loop {
            let Ok((frame, rest)) = Frame::ref_from_prefix(unread) else { break None };
            let len = if frame.is_message() { frame.len.get() as usize } else { 0 };
            if len > self.largest_message {
                return Err(Disconnect::Protocol("a message longer than agreed"));
            }
            let Some((bytes, rest)) = rest.split_at_checked(len) else { break None };
            unread = rest;
            let completed = |token| sink(Event::Completed(token, Ok(())), memory);
            if self.outbox.confirm(frame.received.get(), completed)? > 0 && self.blocked {
                self.blocked = false;
                sink(Event::Unblocked(self.peer), memory);
            }
            if frame.wants_receipt != 0 {
                self.outbox.send_receipt(Receipt::Plain);
                self.dirty = true;
            }
            if !frame.is_message() {
                break Some(*frame);
            }
            self.received = self.received.wrapping_add(1);
            if let Some(region) = self.operated_on {
                self.operated_on = None;
                regions.used(region);
            }
            sink(Event::Message { peer: self.peer, bytes, cookie: frame.cookie() }, memory);
        };
        self.parsed = self.filled - unread.len();
        Ok(other)
    }

    #[inline(never)]
    fn begin_rdma(&mut self, frame: &Frame, regions: &Regions) -> Result<(), Disconnect> {
        let kind = frame.kind().ok_or(Disconnect::Protocol("a frame of unknown kind"))?;
        let (len, cookie) = (frame.len.get() as usize, frame.cookie());
        match kind {
            Kind::Message | Kind::Receipt => {}
            Kind::ReadData => {
                let local = self.outbox.awaited_read().filter(|local| local.len == len);
                self.transfer =
                    Some((kind, local.ok_or(Disconnect::Protocol("data that was not asked for"))?));
            }
            Kind::Write | Kind::Read => {
                let buffer = cookie.and_then(|cookie| regions.access(cookie, self.peer, len));
                self.denied = buffer.is_none();
                let buffer = buffer.ok_or(Disconnect::AccessDenied)?;
                self.operated_on = cookie;
                if kind == Kind::Write {
                    self.transfer = Some((kind, buffer));
                } else {
                    self.outbox.serve_read(buffer)?;
                    self.dirty = true;
                }
            }
        }
        Ok(())
    }

    /// Moves RDMA data that came in with other frames to its place, and says whether the transfer is
    /// complete.
    fn finish_transfer(&mut self, memory: &mut Arena) -> bool {
        let Some((kind, rest)) = self.transfer else { return true };
        let here = rest.take(self.filled - self.parsed);
        memory.bytes_mut(here).copy_from_slice(&self.inbox[self.parsed..][..here.len]);
        self.parsed += here.len;
        self.transfer = (here.len < rest.len).then(|| (kind, rest.skip(here.len)));
        if self.transfer.is_none() && kind == Kind::ReadData {
            self.outbox.finish_read();
            self.dirty = true;
        }
        self.transfer.is_none()
    }

    /// Discards whatever had not been delivered when the socket was lost.
    pub(crate) fn disconnect(&mut self) {
        (self.parsed, self.filled, self.transfer, self.operated_on) = (0, 0, None, None);
    }

    /// Tells the peer, through `hello`, how far this end has got.
    pub(crate) fn fill_hello(&mut self, hello: &mut Hello) {
        hello.received = self.received.into();
        hello.denied = std::mem::take(&mut self.denied).into();
    }

    /// Carries on from where the peer's `hello` says that it has got to.
    pub(crate) fn resume(
        &mut self,
        hello: &Hello,
        regions: &mut Regions,
        events: &mut Vec<Event<'static>>,
    ) -> Result<(), Disconnect> {
        self.outbox.confirm(hello.received.get(), |token| events.push(Event::Completed(token, Ok(()))))?;
        let first_error = if hello.denied != 0 { SendError::Remote } else { SendError::Dropped };
        self.outbox.restart(first_error, |extras, error| {
            extras.registered.into_iter().for_each(|cookie| regions.release(cookie));
            events.extend(extras.token.map(|token| Event::Completed(token, Err(error))));
        });
        if std::mem::take(&mut self.blocked) {
            events.push(Event::Unblocked(self.peer));
        }
        self.dirty = true;
        Ok(())
    }
}
