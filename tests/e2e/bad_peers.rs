//! Clients that break the protocol, and servers that cannot do the run.

use std::net::TcpListener;
use std::time::Duration;

use nix::sys::signal::Signal;
use rds_stress::testing::{GO, GO_JSON, Message, Offer, Plan};
use serde_json::json;

use crate::ends::{Ends, call, listen, wait_for_traffic};
use crate::mock::{Mock, block, offer};
use crate::support;
use crate::support::Output;

/// One of each kind of connection that can be told from a client at once.
pub(crate) fn broken_clients() -> Vec<fn(u16) -> Mock> {
    fn json_options(port: u16) -> Mock {
        let mut mock = Mock::connect(port)
            .sends(&block(|plan| plan.flows.first.workload.disable_inq = true))
            .sends(&[0]);
        assert_eq!(mock.read(1), [GO_JSON]);
        mock
    }
    vec![
        |port| Mock::connect(port).half_closes(),
        |port| Mock::connect(port).sends(&b"GET / HTTP/1.1\r\nHost: localhost\r\n".repeat(3)),
        |port| Mock::connect(port).sends(&[0; 100_000]),
        |port| Mock::connect(port).sends(&block(|_| {})[..30]).half_closes(),
        |port| Mock::connect(port).sends(&block(|_| {})).half_closes(),
        |port| json_options(port).sends(&i32::MAX.to_ne_bytes()),
        |port| json_options(port).sends(&(-1i32).to_ne_bytes()),
        |port| json_options(port).sends(&3i32.to_ne_bytes()).sends(b"{{{"),
        |port| Mock::opens_channel(port).sends(&u32::MAX.to_be_bytes()),
        |port| Mock::ours(port).sends(&u32::MAX.to_be_bytes()),
        |port| Mock::ours(port).sends(b"\0\0\0\x04\x1b[2J"),
    ]
}

#[test]
fn a_broken_client_is_dropped_and_does_not_use_up_a_one_shot_end() {
    let passive = listen("");
    for connect in broken_clients() {
        connect(passive.port()).wait_until_dropped();
    }
    call(&passive, "--count 100").finish().is_healthy();
    let passive = passive.finish();
    assert!(!passive.exits(0).complains("dropped a connection").stderr.contains('\x1b'), "{passive}");
}

#[test]
fn silent_and_slow_connections_do_not_delay_a_client() {
    let passive = listen("");
    let port = passive.port();
    let mut idle: Vec<_> = (0..300).map(|_| Mock::connect(port)).collect();
    // A C client may take ten minutes over its GO.
    idle.push(Mock::connect(port).sends(&block(|_| {})));
    call(&passive, "--count 100").finish().is_healthy();
    passive.finish().is_healthy();
}

#[test]
fn a_flood_does_not_push_out_a_client_that_is_halfway_in() {
    let passive = listen("");
    let client = Mock::ours(passive.port());
    let mut flood: Vec<_> = (0..300).map(|_| Mock::connect(passive.port())).collect();
    flood.remove(0).wait_until_dropped();
    assert!(matches!(client.offers(offer()).message(), Message::Accept(_)));
}

#[test]
fn silent_and_slow_connections_are_dropped() {
    let passive = listen("");
    let port = passive.port();
    let (silent, silent_after_opening, mut slow) =
        (Mock::connect(port), Mock::ours(port), Mock::connect(port));
    // Each byte comes well within the time limit, which must count from the first.
    let mut unsent = block(|_| {}).into_iter();
    while !slow.is_dropped_within(Duration::from_millis(500)) {
        slow = slow.sends(&[unsent.next().expect("a slow connection was kept for a whole block")]);
    }
    for mock in [silent, silent_after_opening] {
        assert_eq!(mock.wait_until_dropped(), b"");
    }
    passive.wait_for_text("took too long");
    assert!(passive.is_running());
}

#[test]
fn a_c_clients_options_are_checked_as_a_command_line_is() {
    type Change = fn(&mut Plan);
    let cases: [(Change, &str); 5] = [
        (|plan| plan.flows.first.workload.tasks = 0, "-t/--tasks"),
        (|plan| plan.flows.first.workload.tasks = u16::MAX, "-t/--tasks"),
        (|plan| plan.flows.first.workload.depth = u32::MAX, "-d/--depth"),
        (|plan| plan.flows.first.workload.req_bytes = 1, "-q/--req-bytes"),
        (|plan| plan.flows.first.workload.rdma_bytes = u32::MAX, "1 MiB"),
    ];
    for (change, named) in cases {
        let passive = listen("");
        assert_eq!(Mock::connect(passive.port()).sends(&block(change)).wait_until_dropped(), b"");
        passive.finish().exits(1).complains("out of bounds").complains(named);
    }
}

/// Makes an offer that must be refused, and returns the reason and the passive end's output.
fn refusal_of(offer: Offer) -> (String, Output) {
    let passive = listen("");
    let Message::Refuse { failure } = Mock::ours(passive.port()).offers(offer).message() else {
        panic!("the offer was not refused by {}", passive.output())
    };
    (failure.to_string(), passive.finish())
}

#[test]
fn an_offer_out_of_bounds_is_refused_with_the_same_reason_at_both_ends() {
    for (key, value, named) in [
        ("tasks", json!(5000), "-t/--tasks"),
        ("depth", json!(-1), "malformed"),
        ("interval", json!(0), "--interval"),
        ("time", json!(1e300), "options"),
        ("rate", json!(-5), "--rate"),
        ("inject", json!({"drop": 7}), "--inject"),
    ] {
        let mut offer = offer();
        offer.plan[key] = value;
        let (reason, passive) = refusal_of(offer);
        assert!(reason.contains(named), "{key}: {reason}");
        passive.exits(1).complains(&reason);
    }
}

#[test]
fn a_clients_text_cannot_control_the_terminal_or_forge_a_line() {
    const TEXT: &str = "\x1b[2J\nforged";
    let mut in_options = offer();
    in_options.plan["transport"] = TEXT.into();
    for offer in
        [Offer { test: TEXT.into(), ..offer() }, Offer { transport: TEXT.into(), ..offer() }, in_options]
    {
        let (_, passive) = refusal_of(offer);
        let stderr = &passive.exits(1).complains("forged").stderr;
        assert!(!stderr.contains('\x1b') && stderr.lines().count() == 1, "{passive}");
    }
}

/// Runs a soft active end against a server that answers its GO with `answer`.
fn against_server(answer: &[u8]) -> Output {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let active = support::start(&format!(
        "--transport soft -s 127.0.0.1 -p {}",
        listener.local_addr().unwrap().port()
    ));
    let mut server = Mock::accept(&listener);
    assert_eq!(server.read(60)[59], GO);
    assert_eq!(
        server.sends(answer).half_closes().wait_until_dropped(),
        b"",
        "the C tool takes any byte as the end"
    );
    active.finish()
}

#[test]
fn the_active_end_says_what_is_wrong_with_its_server() {
    against_server(&[GO])
        .exits(1)
        .complains("the peer is the C rds-stress, which cannot do --transport soft");
    against_server(b"220 mail\r\n").exits(1).complains("is not rds-stress");
    against_server(b"").exits(1).complains("hung up before the run");
}

#[test]
fn a_data_port_admits_nobody_without_the_runs_token() {
    let ends = Ends::running("-v -t 2");
    let port = listening_port(ends.passive.descendants()[0]);
    let idle: Vec<_> = (0..40).map(|_| Mock::connect(port)).collect();
    for hello in [[0; 64], [1; 64], [0xff; 64]] {
        assert_eq!(Mock::connect(port).sends(&hello).wait_until_dropped(), b"");
    }
    wait_for_traffic(&ends.active);
    drop(idle);
    ends.active.signal(Signal::SIGINT);
    for end in ends.finish() {
        assert_eq!(end.is_healthy().summary().resets, 0);
    }
}

/// The port of the one listening socket that `task` holds.
fn listening_port(task: nix::unistd::Pid) -> u16 {
    const LISTEN: &str = "0A";
    let descriptors = std::fs::read_dir(format!("/proc/{task}/fd")).unwrap();
    let held: Vec<_> = descriptors.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok()).collect();
    let port_of = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let is_ours = fields[3] == LISTEN && held.contains(&format!("socket:[{}]", fields[9]).into());
        is_ours.then(|| u16::from_str_radix(fields[1].rsplit(':').next().unwrap(), 16).unwrap())
    };
    support::poll(|| std::fs::read_to_string("/proc/net/tcp").unwrap().lines().find_map(port_of)).unwrap()
}
