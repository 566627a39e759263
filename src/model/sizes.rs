//! `--sizes`: which sizes are sent, and that each is counted and checked as what it is.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use crate::model::network::{Impairments, Node, Packet};
use crate::model::protocol::congested_network;
use crate::model::simulation::{Scenario, plan};
use crate::record::FaultKind;
use crate::stress::plan::Sizes;
use crate::stress::wire::header;

fn sizes(text: &str) -> Sizes {
    text.parse().unwrap()
}

fn is_request(packet: &Packet) -> bool {
    packet.from == Node::active(0) && packet.header().is_some_and(|header| header.op == header::REQUEST)
}

/// The lengths of the active end's requests in a sound run.
fn lengths(options: &str, share: u64) -> Vec<u32> {
    let seen = Rc::new(RefCell::new(Vec::new()));
    Scenario { share, ..Scenario::new(options) }.play(|run| {
        let seen = seen.clone();
        run.network.borrow_mut().tamper = Some(Box::new(move |packet| {
            seen.borrow_mut().extend(is_request(&packet).then_some(packet.bytes.len() as u32));
            vec![packet]
        }));
        run.finish_soundly();
    });
    seen.take()
}

#[test]
fn one_cycle_has_every_size_in_its_share_on_both_code_paths() {
    for text in ["256:80,8448:20", "64..400", "edges:63..9000"] {
        let mut expected = sizes(text).in_order();
        expected.sort();
        let [mut fast, general, reseeded] = ["-d 4", "-d 3 -v", "-d 4 --seed 2"]
            .map(|options| lengths(&format!("--sizes {text} {options}"), expected.len() as u64));
        assert_eq!(fast, general, "{text}");
        assert_ne!(fast, reseeded, "{text}");
        fast.sort();
        assert_eq!(fast, expected, "{text}");
    }
}

#[test]
fn the_cycle_is_the_same_in_every_release() {
    assert_eq!(sizes("100..107").cycle(1), [102, 101, 105, 103, 104, 106, 100, 107]);
    assert_eq!(sizes("edges:63..1m").cycle_len(), 502);
}

#[test]
fn edges_surround_each_boundary_and_stay_within_their_range() {
    let edges = sizes("edges").fitted(96, 212_992).in_order();
    assert_eq!([edges[0], edges[edges.len() - 1]], [96, 212_992]);
    for boundary in [256, 4096, 12_288, 16_384, 65_536, 131_072] {
        assert!((boundary - 8..=boundary + 8).chain([boundary - 48]).all(|size| edges.contains(&size)));
    }
    assert!(!edges.contains(&6000));
}

#[test]
fn bytes_are_counted_once_and_exactly_through_retries() {
    for options in ["-d 8", "-d 8 -v --async", "-d 4 -v -D 1k --async"] {
        let impairments = Impairments { dropped: 0.1, dropped_but_delivered: 0.1, ..congested_network() };
        let scenario = Scenario::new(&format!("--sizes 256:80,8448:20 -a 100 {options}"));
        Scenario { impairments, share: 300, ..scenario }.play(|run| {
            run.finish_soundly();
            assert_eq!(run.total(|stats| &stats.retries) > 0, options.contains("async"));
            for passive in [false, true] {
                assert_eq!(run.totals(passive).message_bytes, 2 * (240 * 256 + 60 * 8448 + 300 * 100));
            }
        });
    }
}

/// The kinds of fault that are found when the twentieth request is replaced by `change` of it.
fn faults_after(options: &str, change: fn(Packet) -> Vec<Packet>) -> Vec<FaultKind> {
    Scenario::new(&format!("--sizes 200..300 -d 4 --keep-going {options}")).play(|run| {
        let mut requests = 0;
        run.network.borrow_mut().audit.depth = None;
        run.network.borrow_mut().tamper = Some(Box::new(move |packet| {
            requests += u32::from(is_request(&packet));
            if requests == 20 && is_request(&packet) { change(packet) } else { vec![packet] }
        }));
        run.finish(true);
        run.faults().into_iter().map(|(_, fault)| fault.kind).collect()
    })
}

#[test]
fn a_request_that_is_cut_short_or_padded_is_a_fault_even_at_another_valid_size() {
    for options in ["", "-v"] {
        let cut = faults_after(options, |mut packet| {
            packet.bytes.pop();
            vec![packet]
        });
        let padded = faults_after(options, |mut packet| {
            packet.bytes.push(0);
            vec![packet]
        });
        assert_eq!([cut[0], padded[0]], [FaultKind::Corrupt; 2], "{options}");
    }
}

#[test]
fn a_wrong_last_byte_is_found() {
    let faults = faults_after("-v", |mut packet| {
        *packet.bytes.last_mut().unwrap() ^= 1;
        vec![packet]
    });
    assert_eq!(faults, [FaultKind::Corrupt]);
}

#[test]
fn the_requests_after_a_lost_one_still_have_their_expected_lengths() {
    assert_eq!(faults_after("-v", |_| Vec::new()), [FaultKind::Lost]);
}

#[test]
fn nothing_is_allocated_for_a_message() {
    for options in ["--sizes 64..8k -t 2 -d 4", "--sizes edges:63..9000 -d 4 -v --async"] {
        Scenario { share: u64::MAX, ..Scenario::new(options) }.play(|run| {
            run.run_for(Duration::from_millis(5));
            assert!(run.totals(false).acks_received > 100, "{options}");
            assert_eq!(run.allocations, 0, "{options}");
        });
    }
}

#[test]
fn bandwidth_goes_by_the_mean_and_buffers_by_the_largest() {
    let flow = plan("--sizes 100:3,1300 -a 100 --bandwidth 5000").flows.first;
    assert_eq!((flow.pair_rate(), flow.workload.buffer_bytes()), (Some(10.0), 2 * 1400));
}

#[test]
fn a_c_peer_cannot_run_it() {
    assert_eq!(plan("--sizes 64..8k").needs_our_peer(), Some("--sizes"));
}
