//! One round of sends, and the timing of its requests.
//!
//! Reading the clock is the costliest thing that the tool itself does, so the reading that ends one request's
//! send call also begins the next one's. That can only make a round trip look longer.

use super::subject::subject_of;
use crate::failure::Result;
use crate::record::evidence::Action;
use crate::stress::engine::{SendResult, Sender, Timing};
use crate::stress::transport::{Outgoing, Sent, Transport};
use crate::sys::arena::Arena;
use crate::sys::time::Moment;
use crate::worker::history::History;
use crate::worker::parent_link::{Env, ParentLink};

pub(crate) struct SendBatch<'a, T, W> {
    transport: &'a mut T,
    pub env: &'a W,
    history: &'a History,
    pub now: Moment,
    /// Nothing has taken time since `now` was read, so it can serve as the start of the next request.
    now_is_fresh: bool,
    pub transport_is_full: bool,
    /// How many requests and other messages have been accepted, and how many requests the batch may have.
    requests: u32,
    others: u32,
    limit: u32,
    nanos: u64,
}

impl<'a, T: Transport, W: Env> SendBatch<'a, T, W> {
    #[inline(always)]
    pub(crate) fn new(transport: &'a mut T, parent: &'a ParentLink<'_, W>, now: Moment, limit: u32) -> Self {
        let (now_is_fresh, transport_is_full) = (false, false);
        let (env, history) = (&parent.env, &parent.slot.history);
        Self {
            transport,
            env,
            history,
            now,
            now_is_fresh,
            transport_is_full,
            requests: 0,
            others: 0,
            limit,
            nanos: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn reached_limit(&self) -> bool {
        self.requests == self.limit
    }

    /// Flushes, and returns the time spent on sending requests. A transport that only queues is
    /// timed once, and the requests get their share of that.
    #[inline(always)]
    pub(crate) fn finish(&mut self, memory: &Arena) -> Result<u64> {
        self.transport.flush(memory)?;
        if T::SENDS_IN_FLUSH && self.requests > 0 {
            let start = std::mem::replace(&mut self.now, self.env.now());
            self.nanos = self.now.nanos_since(start) * u64::from(self.requests)
                / u64::from(self.requests + self.others);
        }
        Ok(self.nanos)
    }
}

impl<T: Transport, W: Env> Sender for SendBatch<'_, T, W> {
    #[inline(always)]
    fn send(&mut self, message: &Outgoing<'_>, timing: Timing, memory: &Arena) -> Result<SendResult> {
        let timed = timing == Timing::Timed;
        if timed && !self.now_is_fresh {
            self.now = self.env.now();
        }
        let started = self.now;
        let sent = self.transport.send(message, memory)?;
        let record = |action| self.history.record(message.peer, action, subject_of(message.bytes), started);
        let Sent::Accepted(_) = sent else {
            record(if sent == Sent::Congested { Action::RefusedCongested } else { Action::RefusedFull });
            (self.now_is_fresh, self.transport_is_full) = (false, sent == Sent::Full);
            return Ok(SendResult { sent, started });
        };
        record(Action::Sent);
        self.now_is_fresh = timed;
        self.requests += u32::from(timed);
        if T::SENDS_IN_FLUSH {
            self.others += u32::from(!timed);
        } else if timed {
            self.now = self.env.now();
            self.nanos += self.now.0 - started.0;
        }
        Ok(SendResult { sent, started })
    }

    #[inline(always)]
    fn handle_delay(&mut self) {
        self.now_is_fresh = false;
    }

    #[inline(always)]
    fn now(&self) -> Moment {
        self.now
    }

    #[inline(always)]
    fn room(&self) -> u32 {
        if self.transport_is_full { 0 } else { self.limit - self.requests }
    }
}
