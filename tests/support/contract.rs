//! The contract of `Transport`, as checks that any pair of transports can be put through.

use std::time::{Duration, Instant};

use rds_stress::testing::{
    Arena, Cookie, Direction, KeyFlush, Moment, Operation, Outgoing, Rdma, SendError, Sent, Span, TaskId,
    Token, Transport, TransportEvent, Workload,
};

const LARGEST: usize = 5000;
/// This is more than one read of a stream brings in.
pub(crate) const REGION: Span = Span { offset: 8, len: 300_000 };

struct End<T> {
    transport: T,
    memory: Arena,
    blocked: bool,
    messages: Vec<(Vec<u8>, Option<Cookie>)>,
    completions: Vec<(Token, Result<(), SendError>)>,
}

/// Two ends of one task each, in one thread.
pub(crate) struct Pair<T> {
    ends: [End<T>; 2],
    clock: Box<dyn FnMut() -> Moment>,
}

impl<T: Transport> Pair<T> {
    pub(crate) fn new(transports: [T; 2], clock: impl FnMut() -> Moment + 'static) -> Self {
        let ends = transports.map(|transport| {
            let memory = Arena::new(2 * REGION.len).unwrap();
            End { transport, memory, blocked: false, messages: Vec::new(), completions: Vec::new() }
        });
        let mut pair = Self { ends, clock: Box::new(clock) };
        pair.run_until(|ends| ends.iter().all(|end| end.transport.is_established()));
        pair
    }

    fn step(&mut self) {
        let now = (self.clock)();
        for end in &mut self.ends {
            end.transport.flush(&end.memory).unwrap();
            end.transport.wait(now, Moment::ZERO, &mut end.memory).unwrap();
            let sink = |event: TransportEvent<'_>, _: &Arena| match event {
                TransportEvent::Message { bytes, cookie, .. } => end.messages.push((bytes.to_vec(), cookie)),
                TransportEvent::Completed(token, outcome) => end.completions.push((token, outcome)),
                TransportEvent::Unblocked(_) => end.blocked = false,
                TransportEvent::Unannounced(_)
                | TransportEvent::Reconnected(_)
                | TransportEvent::Queued(_) => {}
                TransportEvent::Foreign(sender) => panic!("a message from {sender}"),
            };
            end.transport.deliver(&mut end.memory, sink).unwrap();
        }
    }

    #[track_caller]
    fn run_until(&mut self, done: impl Fn(&[End<T>; 2]) -> bool) {
        let start = Instant::now();
        while !done(&self.ends) {
            assert!(start.elapsed() < Duration::from_secs(120), "timed out waiting for the transport");
            self.step();
        }
    }

    /// Tries until the message is accepted.
    fn send(
        &mut self,
        from: usize,
        bytes: &[u8],
        rdma: Option<Rdma>,
        notify: Option<Token>,
    ) -> Option<Cookie> {
        loop {
            let end = &mut self.ends[from];
            match end.transport.send(&Outgoing { peer: TaskId(0), bytes, rdma, notify }, &end.memory).unwrap()
            {
                Sent::Accepted(cookie) => return cookie,
                Sent::Full => self.step(),
                Sent::PeerFull | Sent::Congested => {
                    end.blocked = true;
                    self.run_until(|ends| !ends[from].blocked);
                }
            }
        }
    }

    /// End 0 offers its region.
    fn offer(&mut self, use_once: bool) -> Cookie {
        let cookie = self.send(0, b"request", Some(Rdma::Offer { buffer: REGION, use_once }), None);
        self.run_until(|ends| !ends[1].messages.is_empty());
        assert_eq!(self.ends[1].messages.pop(), Some((b"request".to_vec(), cookie)));
        cookie.unwrap()
    }

    /// End 1 operates on it. The message arrives only if that succeeds.
    fn operate(&mut self, direction: Direction, region: Cookie, local: Span) -> Result<(), SendError> {
        self.send(1, b"ack", Some(Rdma::Operate(Operation { direction, region, local })), Some(Token(5)));
        self.run_until(|ends| !ends[1].completions.is_empty());
        let (token, outcome) = self.ends[1].completions.remove(0);
        assert_eq!((token, self.ends[0].messages.pop().is_some()), (Token(5), outcome.is_ok()));
        outcome
    }
}

/// The messages have lengths from empty to the largest.
fn message(number: usize) -> Vec<u8> {
    let len = [0, LARGEST].get(number).copied().unwrap_or(number * 397 % LARGEST);
    (0..len).map(|at| (at + number) as u8).collect()
}

pub(crate) fn messages_arrive_whole_and_in_order(mut pair: Pair<impl Transport>) {
    (0..300).for_each(|number| (0..2).for_each(|from| _ = pair.send(from, &message(number), None, None)));
    pair.run_until(|ends| ends.iter().all(|end| end.messages.len() >= 300));
    for end in &pair.ends {
        assert!(end.messages.iter().cloned().eq((0..300).map(|number| (message(number), None))));
        assert_eq!(end.completions, []);
    }
}

pub(crate) fn each_notified_send_completes_once(mut pair: Pair<impl Transport>) {
    (0..50).for_each(|number| _ = pair.send(0, &message(number), None, Some(Token(number as u32))));
    pair.run_until(|ends| ends[0].completions.len() >= 50);
    pair.ends[0].completions.sort_by_key(|(token, _)| token.0);
    assert!(pair.ends[0].completions.iter().copied().eq((0..50).map(|token| (Token(token), Ok(())))));
    assert_eq!(pair.ends[1].messages.len(), 50);
}

pub(crate) fn rdma_moves_the_bytes_both_ways(mut pair: Pair<impl Transport>) {
    let region = pair.offer(false);
    for (direction, source, period) in [(Direction::Read { fence: true }, 0, 251), (Direction::Write, 1, 241)]
    {
        let data: Vec<u8> = (0..REGION.len).map(|at| (at % period) as u8).collect();
        pair.ends[source].memory.bytes_mut(REGION).copy_from_slice(&data);
        assert_eq!(pair.operate(direction, region, REGION), Ok(()));
        assert!(pair.ends[1 - source].memory.bytes(REGION) == data, "{direction:?}");
    }
}

pub(crate) fn keys_and_bounds_are_checked(mut pair: Pair<impl Transport>) {
    let (write, refused) = (Direction::Write, Err(SendError::Remote));
    let region = pair.offer(false);
    pair.ends[1].memory.bytes_mut(REGION).fill(0xee);
    assert_eq!(pair.operate(write, region, Span { len: REGION.len + 1, ..REGION }), refused);
    assert_eq!(pair.operate(write, Cookie::from_wire(region.get() + 1).unwrap(), REGION), refused);
    pair.ends[0].transport.release(region, KeyFlush::Now).unwrap();
    assert_eq!(pair.operate(write, region, REGION), refused);
    assert!(!pair.ends[0].memory.bytes(REGION).contains(&0xee));

    let once = pair.offer(true);
    assert_eq!([(); 2].map(|()| pair.operate(write, once, REGION)), [Ok(()), refused]);
    pair.ends[0].transport.release(once, KeyFlush::Lazy).expect("a region that is gone already is no error");
}

pub(crate) fn workload() -> Workload {
    Workload { depth: 4, req_bytes: LARGEST as u32, ..Workload::default() }
}
