//! What must hold for every parser, whatever its input. The property tests and the fuzzers in
//! `.fuzz/` both run these, starting from the same well-formed seeds.

use std::convert::Infallible;
use std::time::Duration;

use zerocopy::{FromZeros, IntoBytes};

use crate::control::channel;
use crate::control::channel::{Message, Offer};
use crate::control::version::Introduction;
use crate::record::{Role, SendError, TaskId};
use crate::session::handshake::greeting::{ClientRequest, Greeting};
use crate::session::handshake::json_options::Author;
use crate::session::handshake::{block, json_options};
use crate::stats::Stats;
use crate::stress::engine::{Dialect, Engine, NextSend, SendResult, Setup};
use crate::stress::plan::{Flows, Plan, Route, Workload};
use crate::stress::transport::soft::connection::Connection;
use crate::stress::transport::soft::frame::{Frame, Hello, Kind};
use crate::stress::transport::soft::regions::Regions;
use crate::stress::transport::{Cookie, Direction, Event, Operation, Outgoing, Rdma, Sent, Token};
use crate::stress::wire::header;
use crate::stress::wire::header::{Header, Seq};
use crate::sys::arena::{Arena, Span};
use crate::sys::rds::{Ancillary, ancillaries};
use crate::sys::time::Moment;

pub struct Target {
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// As the active end sees it.
pub fn route(ipv6: bool) -> Route {
    let ends = if ipv6 {
        ["[2001:db8::2]:4001", "[2001:db8::1]:4001"]
    } else {
        ["192.0.2.2:4001", "192.0.2.1:4001"]
    };
    let [local, peer] = ends.map(|end| end.parse().unwrap());
    Route { local, peer }
}

/// Task 0 of one of our own ends, unpaced.
pub(crate) fn setup(workload: &Workload, role: Role, route: Route) -> Setup {
    Setup {
        workload: workload.clone(),
        role,
        task: TaskId(0),
        route: if role == Role::Active { route } else { route.reversed() },
        dialect: Dialect::Ours { run: 7 },
        header_len: header::len_for(route.local.ip()),
        notify_all: workload.async_send,
        offers_outlive_failure: false,
        pair_rate: None,
        poisson: false,
        stall_timeout: Duration::from_secs(30),
        outlier_nanos: u64::MAX,
        first_seq: Seq(0),
    }
}

fn plans() -> [Plan; 3] {
    let plain = Workload { ack_bytes: 128, ..Workload::default() };
    let bursty = Workload { always_bursty: true, ..plain.clone() };
    let rdma = Workload { tos: 4, rdma_bytes: 4096, ..plain.clone() };
    [plain, bursty, rdma].map(|workload| Plan { flows: Flows::of(workload), port: 4000, ..Plan::default() })
}

fn offer(plan: &Plan) -> Vec<u8> {
    let plan = serde_json::to_value(plan).unwrap();
    channel::encode(&Message::Offer(Offer { plan, test: "stress".into(), ..Offer::default() }.into()))
}

pub const OPTION_BLOCK: Target = Target {
    seeds: || {
        plans().iter().flat_map(|plan| [false, true].map(|v6| block::encode(plan, route(v6), 0))).collect()
    },
    check: |input| {
        for ipv6 in [false, true] {
            let Ok(Some((block, used))) = block::decode(input, route(ipv6)) else { continue };
            assert_eq!(block::decode(&input[..used - 1], route(ipv6)), Ok(None));
            if block.plan.validate(header::OFED_LEN).is_ok() {
                let again = block::decode(&block::encode(&block.plan, route(ipv6), 0), route(ipv6));
                assert_eq!(again.unwrap().unwrap().0.plan, block.plan);
            }
        }
    },
};

pub const JSON_OPTIONS: Target = Target {
    seeds: || plans().iter().map(|plan| json_options::encode(plan, route(true), 0, Author::Ours)).collect(),
    check: |input| {
        let Ok(Some((options, used))) = json_options::decode(input) else { return };
        assert!(matches!(json_options::decode(&input[..used - 1]), Ok(None)));
        let mut plan = Plan::default();
        options.apply_to(&mut plan);
        let answer = json_options::encode(&plan, route(false), 0, options.author);
        let (echo, _) = json_options::decode(&answer).unwrap().unwrap();
        assert_eq!((echo.lacks(&plan), echo.author), (None, options.author));
    },
};

pub const CHANNEL: Target = Target {
    seeds: || {
        let result = Message::Result { summary: Box::default(), aborted: false };
        let others = [result, Message::Accept(Box::default()), Message::Stop { signal: Some(2) }];
        plans().iter().map(offer).chain(others.iter().map(channel::encode)).collect()
    },
    check: |input| {
        // A wrong length would keep most changed inputs from the parser proper.
        let body = input.get(4..).unwrap_or_default();
        for frame in [input, &[&(body.len() as u32).to_be_bytes(), body].concat()] {
            let Ok(Some((message, used))) = channel::decode(frame, channel::MAX_OFFER) else { continue };
            assert!(matches!(channel::decode::<Message>(&frame[..used - 1], channel::MAX_OFFER), Ok(None)));
            if let Message::Offer(offer) = message
                && let Ok(plan) = serde_json::from_value::<Plan>(offer.plan)
                && plan.validate(header::V4_LEN).is_ok()
            {
                assert!(plan.flows.first.pair_rate().is_none_or(|rate| rate > 0.0 && rate.is_finite()));
                assert!(
                    Setup::arena_bytes(&plan.flows.first.workload) as u64
                        >= plan.flows.first.workload.region_bytes()
                );
            }
        }
    },
};

/// What a passive end replies, and concludes, when `input` comes in pieces of `piece` bytes.
pub(crate) fn greet(
    input: &[u8],
    piece: usize,
    route: Route,
) -> (Vec<u8>, Result<Option<ClientRequest>, String>) {
    let (mut greeting, mut pending, mut replies) = (Greeting::default(), Vec::new(), Vec::new());
    for piece in input.chunks(piece) {
        pending.extend(piece);
        loop {
            let (step, used) = match greeting.advance(&pending, route) {
                Ok(Some(step)) => step,
                Ok(None) => break,
                Err(why) => return (replies, Err(why)),
            };
            assert!(used > 0, "a step that uses no input would be taken for ever");
            pending.drain(..used);
            replies.extend(step.reply);
            if step.request.is_some() {
                return (replies, Ok(step.request));
            }
        }
    }
    (replies, Ok(None))
}

pub const GREETING: Target = Target {
    seeds: || {
        let opening = |plan: &Plan| {
            let json =
                block::needs_json(plan).then(|| json_options::encode(plan, route(false), 0, Author::Ours));
            let block = block::encode(plan, route(false), block::OUR_MARK);
            let introduction = channel::encode(&Introduction::ours());
            [
                block,
                vec![channel::GO],
                json.unwrap_or_default(),
                channel::MAGIC.into(),
                introduction,
                offer(plan),
            ]
            .concat()
        };
        plans().iter().map(opening).collect()
    },
    check: |input| {
        let route = route(false).reversed();
        assert_eq!(greet(input, 7, route), greet(input, usize::MAX, route));
    },
};

/// The bits of `kind` choose what sort of run it is.
fn engine_setup(kind: u8, role: Role) -> Setup {
    let bit = |index: u8| kind >> index & 1 != 0;
    let workload = Workload {
        depth: 3,
        req_bytes: 104,
        ack_bytes: 96,
        verify: bit(0) || !bit(2),
        rdma_bytes: if bit(0) { 20 } else { 0 },
        async_send: bit(1),
        rdma_use_fence: bit(1) || !bit(2),
        one_way: bit(3),
        rdma_cache_mrs: bit(4),
        ..Workload::default()
    };
    let dialect = match (bit(5), bit(6)) {
        (false, _) => Dialect::Ours { run: 7 },
        (true, false) => Dialect::C,
        (true, true) => Dialect::CMaybeOfed,
    };
    Setup { dialect, ..setup(&workload, role, route(bit(6) && !bit(5))) }
}

/// Accepts all that the engine has to send.
pub(crate) fn take_sends(engine: &mut Engine<'_>, memory: &mut Arena, mut each: impl FnMut(&Outgoing<'_>)) {
    while let Some(NextSend { message, .. }) = engine.poll_send(Moment::ZERO, memory) {
        each(&message);
        let offers = matches!(message.rdma, Some(Rdma::Offer { .. }));
        let sent = Sent::Accepted(Cookie::from_wire(offers.into()));
        engine.handle_sent(SendResult { sent, started: Moment::ZERO });
    }
}

/// After the kind of run, the input is a script: a length and a message, or else a completion or a pause.
pub const HEADER: Target = Target {
    seeds: || {
        let script = |kind| {
            let stats = [Stats::new_zeroed(), Stats::new_zeroed()];
            let mut ends = [Role::Active, Role::Passive].map(|role| {
                let setup = engine_setup(kind, role);
                let memory = Arena::new(Setup::arena_bytes(&setup.workload)).unwrap();
                (Engine::new(setup, &stats[role as usize]), memory)
            });
            ends.iter_mut().for_each(|(engine, _)| engine.allow_requests(9, Moment::ZERO));
            let mut script = vec![kind];
            for round in 0..4 {
                let [(from, source), (to, memory)] = &mut ends;
                take_sends(from, source, |message| {
                    let (peer, bytes, cookie) = (TaskId(0), message.bytes, Cookie::from_wire(1));
                    to.handle_event(Event::Message { peer, bytes, cookie }, Moment::ZERO, memory);
                    if round % 2 == 0 {
                        script.extend([bytes.len() as u8].iter().chain(bytes));
                    }
                });
                script.extend([128 + round, 161, 255]);
                ends.swap(0, 1);
            }
            script
        };
        [0, 1, 3, 4, 5, 9, 19, 33, 35, 65, 96].map(script).into()
    },
    check: |input| {
        let Some((kind, mut script)) = input.split_first() else { return };
        let setup = engine_setup(*kind, if *kind < 128 { Role::Passive } else { Role::Active });
        let mut memory = Arena::new(Setup::arena_bytes(&setup.workload)).unwrap();
        let (stats, mut now) = (Stats::new_zeroed(), Moment::ZERO);
        let mut engine = Engine::new(setup, &stats);
        engine.allow_requests(u64::MAX, now);
        while let Some((step, rest)) = script.split_first() {
            let mut sends = 0;
            take_sends(&mut engine, &mut memory, |message| {
                sends += 1;
                assert!(sends <= 13, "more than the retries, acks and requests of a window, and a probe");
                assert!(Header::of(message.bytes).is_none_or(|header| header.slot.get() < 3));
            });
            script = rest;
            match *step {
                len @ 0..128 => {
                    let bytes;
                    (bytes, script) = rest.split_at(rest.len().min(len.into()));
                    let message = Event::Message { peer: TaskId(0), bytes, cookie: Cookie::from_wire(1) };
                    engine.handle_event(message, now, &memory);
                }
                128..224 => {
                    let outcomes = [Ok(()), Err(SendError::Dropped), Err(SendError::Remote)];
                    let (token, outcome) = (Token(u32::from(step % 16)), usize::from(step - 128) / 32);
                    engine.handle_event(Event::Completed(token, outcomes[outcome]), now, &memory);
                }
                224.. => now = now + Duration::from_millis(100) * u32::from(step - 224),
            }
            engine.handle_time(now, &memory);
            while engine.poll_finding().is_some() || engine.poll_release().is_some() {}
            assert!(stats.totals.acks_received.get() <= stats.totals.requests_sent.get());
            assert!(stats.totals.acks_sent.get() <= stats.totals.requests_received.get());
        }
    },
};

pub const CONTROL_MESSAGES: Target = Target {
    seeds: || {
        let message = |(kind, len): (i32, usize)| {
            let header = [(size_of::<libc::cmsghdr>() + len).as_bytes(), [276, kind].as_bytes()].concat();
            [header, vec![1; len.next_multiple_of(size_of::<usize>())]].concat()
        };
        vec![[(2, 8), (4, 16), (5, 8), (12, 4), (13, 36)].map(message).concat()]
    },
    check: |input| {
        for (index, ancillary) in ancillaries(input).enumerate() {
            assert!(index < input.len() / size_of::<libc::cmsghdr>());
            if let Ancillary::ZeroCopyDone { count, tokens } = ancillary {
                assert!(count <= tokens.len());
            }
        }
    },
};

/// The first byte is the size of a read. The connection has offered one buffer and is reading into another.
pub const SOFT_FRAMES: Target = Target {
    seeds: || {
        let frame = |(kind, len, received, body): (Kind, usize, u32, usize)| {
            [Frame::new(kind, len, received, Cookie::from_wire(1)).as_bytes(), &vec![9; body]].concat()
        };
        let frames = [
            (Kind::ReadData, 64, 1, 64),
            (Kind::Write, 64, 1, 64),
            (Kind::Message, 63, 1, 63),
            (Kind::Read, 64, 1, 0),
            (Kind::Receipt, 0, 2, 0),
        ];
        [5, 40, 255].map(|piece| [vec![piece], frames.map(frame).concat()].concat()).into()
    },
    check: |input| {
        let Some((piece, mut stream)) = input.split_first() else { return };
        let (peer, span) = (TaskId(0), |offset, len| Span { offset, len });
        let workload = Workload { depth: 2, req_bytes: 100, rdma_bytes: 64, ..Workload::default() };
        let (mut connection, mut regions) = (Connection::new(peer, &workload), Regions::with_capacity(1));
        let mut memory = Arena::new(256).unwrap();
        memory.bytes_mut(span(0, 256)).fill(0xa5);
        let (direction, region) = (Direction::Read { fence: true }, Cookie::from_wire(1).unwrap());
        let offer = Rdma::Offer { buffer: span(64, 64), use_once: piece % 2 == 0 };
        let read = Rdma::Operate(Operation { direction, region, local: span(128, 64) });
        for (rdma, notify) in [(Some(offer), None), (Some(read), Some(Token(1))), (None, Some(Token(2)))] {
            connection.send(&Outgoing { peer, bytes: &[0; 63], rdma, notify }, &mut regions);
        }
        let mut completed = Vec::new();
        let mut note = |event: Event<'_>, _: &Arena| match event {
            Event::Message { bytes, .. } => assert!(bytes.len() <= 100, "longer than agreed"),
            Event::Completed(token, _) => {
                assert!(!completed.contains(&token), "completed twice");
                completed.push(token);
            }
            _ => {}
        };
        while !stream.is_empty() {
            let mut room = usize::from(*piece) + 1;
            let Ok(_) = connection.write(&memory, |parts| {
                let taken = parts.iter().map(|part| part.len()).sum::<usize>().min(2 * room);
                Ok::<_, Infallible>(taken)
            });
            let Ok(count) = connection.read(&mut memory, |first, second| {
                let mut count = 0;
                for buffer in [first, second] {
                    let len = buffer.len().min(stream.len()).min(room);
                    buffer[..len].copy_from_slice(stream.split_off(..len).unwrap());
                    (count, room) = (count + len, room - len);
                }
                Ok::<_, Infallible>(count)
            });
            assert!(count > 0, "the inbox is full of something that will never be parsed");
            if connection.parse(&mut regions, &mut memory, &mut note).is_err() {
                connection.disconnect();
                let (mut hello, mut events) = (Hello::default(), Vec::new());
                hello.received = u32::from(stream.first().map_or(0, |byte| byte % 5)).into();
                let resumed = connection.resume(&hello, &mut regions, &mut events);
                events.into_iter().for_each(|event| note(event, &memory));
                if resumed.is_err() {
                    break;
                }
            }
        }
        assert_eq!([memory.bytes(span(0, 64)), memory.bytes(span(192, 64))], [[0xa5; 64]; 2]);
    },
};
