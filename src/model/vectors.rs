//! Bytes and lines recorded from the C tool.

use serde_json::Value;
use zerocopy::FromZeros;

use crate::fuzz_targets::{greet, route, setup, take_sends};
use crate::model::simulation::plan;
use crate::record::{Latency, Role, TaskId, Totals, Traffic};
use crate::session::handshake::greeting::ClientRequest;
use crate::session::handshake::json_options::Author;
use crate::session::handshake::{block, json_options};
use crate::stats::Stats;
use crate::stress::engine::{Dialect, Engine, Setup};
use crate::stress::plan::{Plan, Route};
use crate::stress::table;
use crate::stress::transport::{Cookie, Event, Rdma};
use crate::stress::wire::header;
use crate::stress::wire::header::{Header, Seq};
use crate::sys::arena::Arena;
use crate::sys::time::Moment;

const ACTIVE: &str = include_str!("../../tests/data/captures/active.txt");
const PASSIVE: &str = include_str!("../../tests/data/captures/passive.txt");
const CONNECT_RETRIES: u32 = 20;

struct Capture {
    /// Our reading of the recorded command line.
    plan: Plan,
    route: Route,
    entry: Value,
}

impl Capture {
    fn named(name: &str) -> Self {
        let all: Value = serde_json::from_str(include_str!("../../tests/data/captures/wire.json")).unwrap();
        let mut plan = plan(all[name]["active_arguments"].as_str().unwrap());
        plan.flows.first.workload.seed = 0;
        if name == "ofed" {
            // That release has other defaults.
            (plan.flows.first.workload.ack_bytes, plan.flows.first.workload.rdma_use_once) = (60, true);
        }
        let mut route = route(name == "v3");
        [&mut route.local, &mut route.peer].into_iter().for_each(|end| end.set_port(plan.port + 1));
        Self { plan, route, entry: all[name].clone() }
    }

    fn bytes(&self, list: &str, key: &str, value: &str) -> Vec<Vec<u8>> {
        let unhex = |hex: &str| {
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
        };
        let items = self.entry[list].as_array().unwrap().iter().filter(|item| item[key] == value);
        items.map(|item| unhex(item["hex"].as_str().unwrap())).collect()
    }

    fn control(&self, from: &str) -> Vec<Vec<u8>> {
        self.bytes("control", "from", from)
    }

    fn datagram(&self, what: &str) -> Vec<u8> {
        self.bytes("datagrams_from_active", "what", what).remove(0)
    }

    fn setup(&self, role: Role, first_seq: u32) -> Setup {
        Setup {
            dialect: Dialect::C,
            first_seq: Seq(first_seq),
            ..setup(&self.plan.flows.first.workload, role, self.route)
        }
    }
}

/// An engine that may make `requests`, after it has received `arrivals` without complaint: what it sends.
fn converse(setup: Setup, requests: u64, arrivals: &[Vec<u8>]) -> Vec<(Vec<u8>, Option<Rdma>)> {
    let mut memory = Arena::new(Setup::arena_bytes(&setup.workload)).unwrap();
    let (stats, mut sent) = (Stats::new_zeroed(), Vec::new());
    let mut engine = Engine::new(setup, &stats);
    engine.allow_requests(requests, Moment::ZERO);
    for arrival in arrivals.iter().map(Some).chain([None]) {
        take_sends(&mut engine, &mut memory, |message| sent.push((message.bytes.to_vec(), message.rdma)));
        if let Some(bytes) = arrival {
            let message = Event::Message { peer: TaskId(0), bytes, cookie: Cookie::from_wire(0x300) };
            engine.handle_event(message, Moment::ZERO, &memory);
            assert_eq!(engine.poll_finding(), None);
        }
    }
    sent
}

fn object(framed: &[u8]) -> Value {
    assert_eq!(i32::from_ne_bytes(*framed.first_chunk().unwrap()) as usize, framed.len() - 4);
    serde_json::from_slice(&framed[4..]).unwrap()
}

#[test]
fn the_same_command_line_gives_the_same_option_block() {
    for name in ["v1", "v2", "v3", "json", "rdma", "ofed"] {
        let capture = Capture::named(name);
        let block = block::encode(&capture.plan, capture.route, CONNECT_RETRIES);
        assert_eq!(block, capture.control("active")[0], "{name}");
    }
}

#[test]
fn a_c_client_is_understood_however_its_bytes_are_cut_up() {
    for name in ["v1", "v2", "v3", "rdma", "ofed"] {
        let capture = Capture::named(name);
        for piece in [1, 60, 1000] {
            let (reply, request) =
                greet(&capture.control("active").concat(), piece, capture.route.reversed());
            let Ok(Some(ClientRequest::Classic { block, go })) = request else {
                panic!("{name}: {request:?}")
            };
            assert_eq!((reply, go), (vec![], Some(capture.control("passive")[0][0])));
            assert_eq!(block.plan.flows.first.workload, capture.plan.flows.first.workload, "{name}");
            assert_eq!(
                (block.plan.port, block.plan.schedule.time),
                (capture.plan.port, capture.plan.schedule.time)
            );
            assert_eq!(block.unversioned, !["v2", "v3"].contains(&name));
        }
    }
}

#[test]
fn an_old_client_is_served_whatever_go_byte_it_sends() {
    let capture = Capture::named("ofed");
    for sent in 0..=u8::MAX {
        let (_, request) =
            greet(&[capture.control("active").remove(0), vec![sent]].concat(), 1, capture.route);
        match request {
            Ok(Some(ClientRequest::Classic { go, .. })) => assert_eq!(go, Some(sent)),
            _ => panic!("{sent}: {request:?}"),
        }
    }
}

#[test]
#[cfg_attr(target_endian = "big", ignore = "the recorded lengths are little-endian")]
fn json_options_match_in_both_roles() {
    let capture = Capture::named("json");
    let (active, passive) = (capture.control("active"), capture.control("passive"));
    let ours = json_options::encode(&capture.plan, capture.route, CONNECT_RETRIES, Author::CTool);
    assert_eq!(object(&ours), object(&active[2]));
    let (answer, _) = json_options::decode(&passive[1..3].concat()).unwrap().unwrap();
    assert_eq!((answer.lacks(&capture.plan), answer.author), (None, Author::CTool));

    let (reply, request) = greet(&active[..3].concat(), 100, capture.route.reversed());
    let Ok(Some(ClientRequest::Classic { block, .. })) = request else { panic!("{request:?}") };
    assert_eq!(block.plan.flows.first.workload, capture.plan.flows.first.workload);
    let mut expected = object(&passive[1..3].concat());
    // It means nothing to a passive end, and we do not keep it.
    expected["connect_retries"] = 0.into();
    assert_eq!((&reply[..1], object(&reply[1..])), (&passive[0][..], expected));
}

#[test]
fn requests_and_acks_are_the_c_tools_byte_for_byte() {
    for (name, depth) in [("v1", 2), ("v3", 1)] {
        let capture = Capture::named(name);
        let (peers_request, _) = converse(capture.setup(Role::Passive, 0), 1, &[]).remove(0);
        let sent = converse(capture.setup(Role::Active, 0), depth, &[peers_request]);
        assert_eq!(sent[0].0, capture.datagram("request"), "{name}");
        assert_eq!(sent.last().unwrap().0, capture.datagram("ack"), "{name}");
    }
}

#[test]
fn the_c_tools_requests_and_acks_are_accepted() {
    for (name, arrivals) in [("v3", ["request", "ack"]), ("rdma", ["ack", "request"])] {
        let capture = Capture::named(name);
        let sent = converse(capture.setup(Role::Passive, 0), 1, &arrivals.map(|what| capture.datagram(what)));
        let ops: Vec<_> = sent.iter().map(|(bytes, _)| Header::of(bytes).unwrap().op).collect();
        assert_eq!(ops, [header::REQUEST, header::ACK], "{name}");
    }
}

#[test]
fn an_rdma_request_differs_only_in_the_private_address_and_process_id() {
    let capture = Capture::named("rdma");
    let (mut ours, rdma) = converse(capture.setup(Role::Active, 11), 1, &[]).remove(0);
    let theirs = capture.datagram("request, RDMA read");
    for private in [20..28, 40..44] {
        ours[private.clone()].copy_from_slice(&theirs[private]);
    }
    assert_eq!(ours, theirs);
    assert!(matches!(rdma, Some(Rdma::Offer { buffer, .. }) if buffer.len == 8192));
    assert_eq!(converse(capture.setup(Role::Active, 10), 1, &[])[0].1, None, "not before sequence 11");
}

#[test]
fn an_rdma_ack_echoes_its_request_as_the_c_tools_does() {
    let capture = Capture::named("rdma");
    for (op, seq) in [("read", 11), ("write", 13)] {
        let request = capture.datagram(&format!("request, RDMA {op}"));
        let (ours, rdma) =
            converse(capture.setup(Role::Passive, seq), 0, std::slice::from_ref(&request)).remove(0);
        // The recorded ack goes the other way, and answers the passive end's request.
        let theirs = capture.datagram(&format!("ack, RDMA {op}"));
        assert_eq!((&ours[12..20], &ours[52..]), (&theirs[12..20], &theirs[52..]));
        assert_eq!((&ours[20..44], &ours[44..52]), (&request[20..44], &0x300u64.to_be_bytes()[..]));
        assert!(matches!(rdma, Some(Rdma::Operate(operation)) if operation.local.len == 8192));
    }
}

#[test]
fn ofeds_short_header_is_recognised_from_its_first_request() {
    let mut capture = Capture::named("ofed");
    let request = capture.datagram("request");
    let short = Setup { header_len: header::OFED_LEN, ..capture.setup(Role::Active, 0) };
    assert_eq!(converse(short, 1, &[])[0].0, request);

    // With `-a 100` the sizes would not give it away.
    capture.plan.flows.first.workload.ack_bytes = 100;
    let unsure = Setup { dialect: Dialect::CMaybeOfed, ..capture.setup(Role::Passive, 0) };
    assert_eq!(converse(unsure.clone(), 1, &[]), [], "nothing is sent before it is known");
    let sent = converse(unsure, 1, std::slice::from_ref(&request));
    assert_eq!((&sent[0].0[60..], &sent[1].0[60..]), (&request[60..100], &request[60..]));
}

#[test]
fn every_recorded_row_is_printed_alike() {
    let rows: Vec<_> =
        ACTIVE.lines().chain(PASSIVE.lines()).filter(|line| line.starts_with("   2 ")).collect();
    assert_eq!(rows.len(), 8);
    for line in rows.iter().map(|line| line.trim_end_matches("  (average)")) {
        let columns: Vec<f64> = line.split_whitespace().map(|column| column.parse().unwrap()).collect();
        let count = |column: usize, unit: f64| (columns[column] * unit * 100.0).round() as u64;
        let traffic = Traffic {
            seconds: 100.0,
            totals: Totals {
                requests_sent: count(1, 1.0),
                requests_received: count(2, 1.0),
                message_bytes: count(3, 1024.0),
                rdma_bytes_in: count(4, 1024.0),
                rdma_bytes_out: count(5, 1024.0),
                ..Totals::default()
            },
            send_us: Some(columns[6]),
            rtt_us: Latency { mean: Some(columns[7]), ..Latency::default() },
            cpu_percent: Some(columns[8]).filter(|percent| *percent != -1.0),
            ..Traffic::default()
        };
        assert_eq!(table::row(2, &traffic), line);
    }
}

#[test]
fn the_histogram_and_the_options_block_are_printed_alike() {
    let histogram = table::histogram(&[(4096.0, 2), (16_383.0, 1), (20_000.0, 10), (65_535.0, 12)]);
    assert_eq!(ACTIVE.split_once("(average)\n").unwrap().1, histogram + "\n");
    let options = &ACTIVE[ACTIVE.find("Options:").unwrap()..ACTIVE.find("connecting").unwrap()];
    assert_eq!(table::parameters(&plan("-t 2 -D 65536")) + "\n", options);
}
