//! `--inject`: a transport that damages what another one carries, and counts what it did.
//!
//! It proves the detectors only if its counts are exact, so a message gets at most one fault, which is
//! counted when it takes effect. Retries, probes and empty messages are spared on arrival, because the
//! protocol lets those come twice or late and there would be nothing to detect.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;

use super::{Cookie, Event, Outgoing, Sent, Token, Transport};
use crate::failure::Result;
use crate::record::{InjectedFault, SendError, TaskId};
use crate::stats::Counter;
use crate::stress::plan::Injection;
use crate::stress::wire::header;
use crate::sys::arena::Arena;
use crate::sys::rds::KeyFlush;
use crate::sys::time::Moment;

/// How long `delay` holds a message, and with it all that follow from the same task.
pub(crate) const DELAY: Duration = Duration::from_millis(5);
/// How long `reorder` waits for a second message to change places with.
const SWAP_TIMEOUT: Duration = Duration::from_millis(2);

pub(crate) struct Faulty<'a, T> {
    inner: T,
    injector: Injector<'a>,
    /// The sends that were withheld from the inner transport, and the errors to report for them.
    failed: Vec<(Token, SendError)>,
}

struct Injector<'a> {
    rates: Injection,
    header_len: usize,
    counts: &'a [Counter; InjectedFault::COUNT],
    peers: Vec<PeerState>,
    now: Moment,
}

/// The traffic with one of the peer's tasks. Each has its own random numbers, so that a seed repeats the same
/// faults however the peers' messages interleave.
struct PeerState {
    arrival_rng: Rng,
    send_rng: Rng,
    hold: Option<Hold>,
    held: VecDeque<(Vec<u8>, Option<Cookie>)>,
}

#[derive(Clone, Copy)]
struct Hold {
    fault: InjectedFault,
    until: Moment,
}

impl<'a, T> Faulty<'a, T> {
    pub(crate) fn new(
        inner: T,
        rates: Injection,
        seed: u64,
        peers: u16,
        header_len: usize,
        counts: &'a [Counter; InjectedFault::COUNT],
    ) -> Self {
        let mut rng = Rng::with_seed(seed);
        let state = |_| PeerState {
            arrival_rng: rng.fork(),
            send_rng: rng.fork(),
            hold: None,
            held: VecDeque::new(),
        };
        let injector =
            Injector { rates, header_len, counts, peers: (0..peers).map(state).collect(), now: Moment::ZERO };
        Self { inner, injector, failed: Vec::new() }
    }
}

/// Draws at most one of the faults that are `wanted`, each at its rate.
fn draw(rng: &mut Rng, rates: &Injection, wanted: impl Fn(InjectedFault) -> bool) -> Option<InjectedFault> {
    let mut sample = rng.f64();
    let mut kinds = rates.0.iter().filter(|(kind, _)| wanted(**kind));
    kinds.find_map(|(kind, rate)| {
        sample -= rate;
        (sample < 0.0).then_some(*kind)
    })
}

impl Injector<'_> {
    fn inject(
        &mut self,
        peer: TaskId,
        bytes: &[u8],
        cookie: Option<Cookie>,
        sink: &mut impl FnMut(Event<'_>),
    ) {
        let eligible = bytes.len() >= self.header_len && bytes[header::RETRY_AT] == 0;
        let message = Event::Message { peer, bytes, cookie };
        let state = &mut self.peers[peer.index()];
        match state.hold.map(|hold| hold.fault) {
            Some(InjectedFault::Reorder) if eligible => {
                self.counts[InjectedFault::Reorder].add(1);
                sink(message);
                return self.end_hold(peer, sink);
            }
            Some(InjectedFault::Reorder) => {
                self.end_hold(peer, sink);
                return sink(message);
            }
            Some(_) => return state.held.push_back((bytes.to_vec(), cookie)),
            None if !eligible => return sink(message),
            None => {}
        }
        let fault = draw(&mut state.arrival_rng, &self.rates, |kind| !kind.is_error());
        match fault {
            Some(InjectedFault::Drop) => {}
            Some(InjectedFault::Duplicate) => [message; 2].into_iter().for_each(sink),
            Some(InjectedFault::Corrupt) if bytes.len() > self.header_len => {
                let mut bytes = bytes.to_vec();
                let at = state.arrival_rng.usize(self.header_len..bytes.len());
                bytes[at] ^= state.arrival_rng.u8(1..);
                sink(Event::Message { peer, bytes: &bytes, cookie });
            }
            Some(kind @ (InjectedFault::Reorder | InjectedFault::Delay)) => {
                let time = if kind == InjectedFault::Delay { DELAY } else { SWAP_TIMEOUT };
                state.hold = Some(Hold { fault: kind, until: self.now + time });
                state.held.push_back((bytes.to_vec(), cookie));
            }
            _ => return sink(message),
        }
        if let Some(kind) = fault.filter(|kind| *kind != InjectedFault::Reorder) {
            self.counts[kind].add(1);
        }
    }

    /// Delivers the held message. Those that queued up behind it can each still get a fault of their own.
    fn end_hold(&mut self, peer: TaskId, sink: &mut impl FnMut(Event<'_>)) {
        let state = &mut self.peers[peer.index()];
        state.hold = None;
        let mut held = std::mem::take(&mut state.held);
        if let Some((bytes, cookie)) = held.pop_front() {
            sink(Event::Message { peer, bytes: &bytes, cookie });
        }
        for (bytes, cookie) in held {
            self.inject(peer, &bytes, cookie, sink);
        }
    }
}

impl<T: Transport> Transport for Faulty<'_, T> {
    const SENDS_IN_FLUSH: bool = T::SENDS_IN_FLUSH;

    fn is_established(&self) -> bool {
        self.inner.is_established()
    }

    fn reset_status(&self) -> SendError {
        self.inner.reset_status()
    }

    fn send(&mut self, message: &Outgoing<'_>, memory: &Arena) -> Result<Sent> {
        let rng = &mut self.injector.peers[message.peer.index()].send_rng;
        if let Some(token) = message.notify
            && let Some(kind) = draw(rng, &self.injector.rates, |kind| kind.is_error())
        {
            self.injector.counts[kind].add(1);
            let error = if kind == InjectedFault::SendError { SendError::Dropped } else { SendError::Remote };
            self.failed.push((token, error));
            return Ok(Sent::Accepted(None));
        }
        self.inner.send(message, memory)
    }

    fn flush(&mut self, memory: &Arena) -> Result<()> {
        self.inner.flush(memory)
    }

    fn wait(&mut self, now: Moment, deadline: Moment, memory: &mut Arena) -> Result<()> {
        let holds = self.injector.peers.iter().filter_map(|state| state.hold).map(|hold| hold.until);
        let deadline = if self.failed.is_empty() { holds.fold(deadline, Moment::min) } else { Moment::ZERO };
        self.injector.now = now;
        self.inner.wait(now, deadline, memory)
    }

    fn deliver(&mut self, memory: &mut Arena, mut sink: impl FnMut(Event<'_>, &Arena)) -> Result<()> {
        self.failed.drain(..).for_each(|(token, error)| sink(Event::Completed(token, Err(error)), memory));
        let injector = &mut self.injector;
        self.inner.deliver(memory, |event, memory| match event {
            Event::Message { peer, bytes, cookie } => {
                injector.inject(peer, bytes, cookie, &mut |event| sink(event, memory))
            }
            _ => sink(event, memory),
        })?;
        for peer in TaskId::all(injector.peers.len() as u16) {
            if injector.peers[peer.index()].hold.is_some_and(|hold| hold.until <= injector.now) {
                injector.end_hold(peer, &mut |event| sink(event, memory));
            }
        }
        Ok(())
    }

    fn release(&mut self, cookie: Cookie, flush: KeyFlush) -> Result<()> {
        self.inner.release(cookie, flush)
    }

    fn cancel(&mut self, peer: TaskId) -> Result<()> {
        self.inner.cancel(peer)
    }

    fn reset(&mut self) {
        self.inner.reset();
    }
}
