//! When the network breaks its contract, the tasks say exactly what it did.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use crate::model::network::{Damage, Impairments, Node, Packet};
use crate::model::protocol::congested_network;
use crate::model::simulation::Scenario;
use crate::record::{FaultKind, InjectedFault, TaskId};
use crate::stress::engine::Dialect;
use crate::stress::transport::{Event, Token};
use crate::stress::wire::header::{RETRY_AT, Seq, V4_LEN};
use crate::sys::time::Moment;
use crate::worker::{Fault, Observation, Waiting};

/// The pair that is tampered with. With `-o`, request and ack number *n* both have sequence *n*.
const REQUESTER: Node = Node::active(1);
const RESPONDER: Node = Node::passive(0);

fn scenario(options: &str) -> Scenario {
    Scenario::new(&format!("-t 2 -o -v --keep-going {options}"))
}

fn is(packet: &Packet, from: Node, seq: u32) -> bool {
    let to = if from == REQUESTER { RESPONDER } else { REQUESTER };
    (packet.from, packet.to) == (from, to) && packet.header().is_some_and(|header| header.seq == seq)
}

fn faults(scenario: &Scenario, tamper: impl FnMut(Packet) -> Vec<Packet> + 'static) -> Vec<(Node, Fault)> {
    scenario.play(|run| {
        run.network.borrow_mut().audit.depth = None;
        run.network.borrow_mut().tamper = Some(Box::new(tamper));
        run.finish(true);
        assert_eq!(run.totals(false).requests_sent, 200, "the run goes on to its end");
        run.faults()
    })
}

/// Makes a tamperer that changes message `seq` from `from`.
fn alter(from: Node, seq: u32, change: impl Fn(&mut Packet)) -> impl FnMut(Packet) -> Vec<Packet> {
    move |mut packet| {
        if is(&packet, from, seq) {
            change(&mut packet);
        }
        vec![packet]
    }
}

/// Makes one that holds the requester's message `seq` back until the next, and lets `join` deal with both.
fn pair_up(seq: u32, join: fn(Packet, Packet) -> Vec<Packet>) -> impl FnMut(Packet) -> Vec<Packet> {
    let mut held = None;
    move |packet| {
        if is(&packet, REQUESTER, seq) {
            held = Some(packet);
            Vec::new()
        } else if is(&packet, REQUESTER, seq + 1) {
            join(held.take().unwrap(), packet)
        } else {
            vec![packet]
        }
    }
}

#[track_caller]
fn assert_found(found: &[(Node, Fault)], by: Node, kind: FaultKind, sequences: &[u32], words: &str) {
    let peer = Some(if by == REQUESTER { RESPONDER } else { REQUESTER }.task);
    let brief: Vec<_> = found.iter().map(|(node, f)| (*node, f.kind, f.peer, f.sequence)).collect();
    let expected: Vec<_> = sequences.iter().map(|seq| (by, kind, peer, Some(*seq))).collect();
    assert_eq!(brief, expected, "{found:?}");
    assert!(found.iter().all(|(_, fault)| fault.detail.contains(words)), "{found:?} lacks '{words}'");
}

#[test]
fn a_lost_request_or_ack_is_named_at_any_depth_and_across_the_wrap() {
    for (depth, first) in [(1, 0), (4, 0), (1, u32::MAX - 5), (4, u32::MAX - 5)] {
        for (from, by) in [(REQUESTER, RESPONDER), (RESPONDER, REQUESTER)] {
            let scenario = Scenario { first_seq: Seq(first), ..scenario(&format!("-d {depth}")) };
            let seq = first.wrapping_add(5);
            let found =
                faults(&scenario, move |packet| if is(&packet, from, seq) { vec![] } else { vec![packet] });
            assert_found(&found, by, FaultKind::Lost, &[seq], "(1 missing)");
        }
    }
}

#[test]
fn a_c_peers_missing_ack_is_declared_lost_after_a_grace_period() {
    let scenario = Scenario { dialect: Dialect::C, ..scenario("-d 4") };
    let found = faults(&scenario, |packet| if is(&packet, RESPONDER, 0) { vec![] } else { vec![packet] });
    assert_found(&found, REQUESTER, FaultKind::Lost, &[0], "expected 0, received 1");
}

#[test]
fn a_duplicate_is_named() {
    for (from, by) in [(REQUESTER, RESPONDER), (RESPONDER, REQUESTER)] {
        let twice = move |packet| vec![Packet::clone(&packet); if is(&packet, from, 9) { 2 } else { 1 }];
        assert_found(&faults(&scenario("-d 4"), twice), by, FaultKind::Duplicated, &[9], "9 a second time");
    }
}

#[test]
fn a_reordering_is_not_taken_for_a_loss() {
    let found = faults(&scenario("-d 4"), pair_up(8, |first, second| vec![second, first]));
    assert_found(&found, RESPONDER, FaultKind::Reordered, &[8], "before 9");
}

#[test]
fn a_wrong_byte_in_a_message_is_named_by_its_offset() {
    for dialect in [Dialect::Ours { run: 7 }, Dialect::C] {
        for (from, by, offset, what) in [
            (REQUESTER, RESPONDER, V4_LEN, "request"),
            (REQUESTER, RESPONDER, 4999, "request"),
            (RESPONDER, REQUESTER, 99, "ack"),
        ] {
            let scenario = Scenario { dialect, ..scenario("-d 2 -q 5000 -a 100") };
            let found = faults(&scenario, alter(from, 7, move |packet| packet.bytes[offset] ^= 1));
            assert_found(&found, by, FaultKind::Corrupt, &[7], &format!("offset {offset} of the {what}"));
        }
    }
}

#[test]
fn a_wrong_header_is_named_by_its_field() {
    for (offset, field) in
        [(5, "addresses"), (12, "source port"), (14, "destination port"), (16, "slot"), (18, "op")]
    {
        let found =
            faults(&scenario("-d 2"), alter(REQUESTER, 7, move |packet| packet.bytes[offset] ^= 0x40));
        assert_found(&found[..1], RESPONDER, FaultKind::Corrupt, &[7], field);
    }
    let found = faults(&scenario("-d 2"), alter(REQUESTER, 7, |packet| packet.bytes.truncate(1000)));
    assert_found(&found[..1], RESPONDER, FaultKind::Corrupt, &[7], "length should be 1024, received 1000");
}

#[test]
fn a_wrong_byte_is_found_in_every_rdma_buffer_read_or_written() {
    for (mode, by, verb) in [("-M 1", RESPONDER, "read"), ("-M 2", REQUESTER, "written")] {
        for offset in [0, 1000, 3002] {
            let flip = alter(RESPONDER, 7, move |packet| packet.damage = Some(Damage::FlipByte(offset)));
            let found = faults(&scenario(&format!("-d 2 -D 1001 -I 3 {mode}")), flip);
            assert_found(
                &found,
                by,
                FaultKind::Corrupt,
                &[7],
                &format!("offset {offset} of the data {verb}"),
            );
        }
    }
}

#[test]
fn data_read_behind_the_software_fence_is_checked_too() {
    let mut reads = 0;
    let found = faults(&scenario("-d 2 -D 100 -M 1 --rdma-use-fence 0"), move |mut packet| {
        if (packet.from, packet.to) == (RESPONDER, REQUESTER) && packet.operation.is_some() {
            packet.damage = (reads == 7).then_some(Damage::FlipByte(99));
            reads += 1;
        }
        vec![packet]
    });
    assert_found(&found, RESPONDER, FaultKind::Corrupt, &[7], "offset 99 of the data read");
}

#[test]
fn a_repeated_read_is_checked_too() {
    let impairments = Impairments { dropped: 0.3, ..Impairments::default() };
    let found = faults(&Scenario { impairments, ..scenario("-d 2 -D 100 -M 1") }, |mut packet| {
        let retry = packet.operation.is_some() && packet.bytes[RETRY_AT] != 0;
        packet.damage = retry.then_some(Damage::FlipByte(50));
        vec![packet]
    });
    assert!(!found.is_empty() && found.iter().all(|(_, fault)| fault.detail.contains("offset 50")));
}

#[test]
fn a_torn_read_is_a_fault_unless_it_is_a_needless_repeat() {
    let impairments = Impairments { dropped_but_delivered: 0.3, ..congested_network() };
    let scenario = Scenario { impairments, ..scenario("-d 1 -D 1000 -M 1 --rdma-cache-mrs 1") };
    let tear = |repeats: bool, at| {
        move |mut packet: Packet| {
            let chosen = packet.operation.is_some() && (packet.bytes[RETRY_AT] != 0) == repeats;
            packet.damage = chosen.then_some(Damage::Torn(at));
            vec![packet]
        }
    };
    let found = faults(&scenario, tear(true, 333));
    assert!(found.is_empty(), "{found:?}");
    for found in [faults(&scenario, tear(false, 333)), faults(&scenario, tear(true, 990))] {
        assert!(!found.is_empty() && found.iter().all(|(_, fault)| fault.kind == FaultKind::Corrupt));
    }
}

#[test]
fn rdma_that_moves_nothing_leaves_stale_data_that_does_not_pass() {
    for (mode, by) in [("-M 1", RESPONDER), ("-M 2", REQUESTER)] {
        let stale = alter(RESPONDER, 7, |packet| packet.damage = Some(Damage::Stale));
        assert_found(
            &faults(&scenario(&format!("-D 100 {mode}")), stale),
            by,
            FaultKind::Corrupt,
            &[7],
            "RDMA",
        );
    }
}

#[test]
fn payloads_swapped_within_a_pair_do_not_pass() {
    let swap = pair_up(8, |mut first, mut second| {
        first.bytes[V4_LEN..].swap_with_slice(&mut second.bytes[V4_LEN..]);
        vec![first, second]
    });
    assert_found(&faults(&scenario("-d 4"), swap), RESPONDER, FaultKind::Corrupt, &[8, 9], "of the request");
}

#[test]
fn another_pairs_data_of_the_same_sequence_does_not_pass() {
    let mut other = None;
    let found = faults(&scenario("-d 1 -D 100 -M 2"), move |mut packet| {
        if packet.operation.is_some() && packet.header().unwrap().seq == 7 && packet.from == RESPONDER {
            match packet.to {
                REQUESTER => packet.data = other.take().expect("task 0 is served first"),
                _ => other = Some(packet.data.clone()),
            }
        }
        vec![packet]
    });
    assert_found(&found, REQUESTER, FaultKind::Corrupt, &[7], "written by RDMA");
}

#[test]
fn a_foreign_message_and_a_completion_for_nothing_are_named() {
    for (event, kind, words) in [
        (Event::Foreign("192.0.2.9:77".parse().unwrap()), FaultKind::Foreign, "192.0.2.9:77"),
        (Event::Completed(Token(0xbad0), Ok(())), FaultKind::Failed, "0xbad0"),
    ] {
        scenario("").play(|run| {
            run.network.borrow_mut().raise(RESPONDER, event);
            run.finish(true);
            let [(RESPONDER, fault)] = &run.faults()[..] else { panic!("{:?}", run.faults()) };
            assert!(fault.kind == kind && fault.detail.contains(words), "{fault:?}");
        });
    }
}

#[test]
fn what_is_found_equals_what_was_injected() {
    let inject = "--transport soft --keep-going -v -a 100 --inject drop=2%,duplicate=2%,reorder=2%,corrupt=2%,delay=1%";
    for options in ["", "-o", "-t 2 -d 8", "-d 4 -D 100", "-d 4 -D 100 --async", "-d 4 --always-bursty"] {
        for seed in 0..6 {
            eprintln!("'{options}', seed {seed}");
            let scenario = Scenario::new(&format!("{inject} {options} --seed {seed}"));
            let impairments = if seed % 2 == 0 { Impairments::default() } else { congested_network() };
            Scenario { share: 400, impairments, ..scenario }.play(|run| {
                run.network.borrow_mut().audit.depth = None;
                run.finish(true);
                let injected = [
                    InjectedFault::Drop,
                    InjectedFault::Duplicate,
                    InjectedFault::Reorder,
                    InjectedFault::Corrupt,
                ]
                .map(|kind| run.total(|stats| &stats.injected[kind as usize]));
                let found =
                    [FaultKind::Lost, FaultKind::Duplicated, FaultKind::Reordered, FaultKind::Corrupt]
                        .map(|kind| run.total(|stats| &stats.faults[kind as usize]));
                assert!(injected[0] > 0);
                assert_eq!(found, injected, "{:#?}", run.faults().last());
                assert_eq!(run.network.borrow().regions.len(), 0);
            });
        }
    }
}

#[test]
fn injected_errors_are_retried_and_delays_are_no_fault() {
    let inject = "--inject send-error=5%,remote-error=5%,delay=2%";
    Scenario::new(&format!("--transport soft -t 2 -d 4 -D 100 --async -v {inject}")).play(|run| {
        // The audit never sees the sends that the injector swallows.
        run.network.borrow_mut().audit.depth = None;
        run.finish_soundly();
        let [dropped, remote] = [InjectedFault::SendError, InjectedFault::RemoteError]
            .map(|kind| run.total(|stats| &stats.injected[kind as usize]));
        assert!(dropped > 0 && remote > 0);
        assert_eq!(run.total(|stats| &stats.retries), dropped + remote);
    });
}

#[test]
fn an_injected_remote_error_is_found_also_on_the_repeat_of_a_dropped_send() {
    let inject = "--transport soft --keep-going -D 64 --inject send-error=0.5,remote-error=0.05";
    for options in ["", "-t 2 -d 4 -v", "-d 4 --rdma-use-once 1", "-d 4 --rdma-use-fence 0 -M 1"] {
        for seed in 0..4 {
            Scenario::new(&format!("{inject} {options} --seed {seed}")).play(|run| {
                run.network.borrow_mut().audit.depth = None;
                run.finish(true);
                let injected = run.total(|stats| &stats.injected[InjectedFault::RemoteError]);
                assert!(injected > 0);
                assert_eq!(
                    run.total(|stats| &stats.faults[FaultKind::Failed]),
                    injected,
                    "'{options}', {seed}"
                );
            });
        }
    }
}

#[test]
fn the_first_fault_is_described_however_many_findings_surround_it() {
    for findings_before in [0, 62, 63, 64, 100] {
        scenario("").play(|run| {
            let foreign = |port| Event::Foreign(([192, 0, 2, 9], port).into());
            let before = (0..findings_before).map(|_| Event::Reconnected(Moment::ZERO));
            for event in before.chain((1..100).map(foreign)) {
                run.network.borrow_mut().raise(RESPONDER, event);
            }
            run.finish(true);
            assert!(run.faults()[0].1.detail.ends_with("192.0.2.9:1"), "after {findings_before}");
        });
    }
}

#[test]
fn a_stall_is_reported_in_time_with_what_the_pair_waits_for() {
    let ideal = Impairments::default();
    for (impairments, frozen, waiting) in [
        (ideal, Some(Node::passive(0)), Waiting::Ack),
        (Impairments { congested: 1.0, ..ideal }, None, Waiting::Congestion),
        (Impairments { full: 1.0, ..ideal }, None, Waiting::QueueSpace),
        (Impairments { peer_full: 1.0, ..ideal }, None, Waiting::QueueSpace),
        (Impairments { withholds_completions: true, ..ideal }, None, Waiting::Completion),
    ] {
        // One of these limits has the verdict fall just as the network lifts a refusal.
        for millis in [500, 600, 700] {
            Scenario { impairments, ..Scenario::new(&format!("-o --async --stall-timeout {millis}ms")) }
                .play(|run| {
                    run.frozen = frozen;
                    run.run_for(Duration::from_millis(millis - 1));
                    assert_eq!(*run.findings.borrow(), []);
                    run.run_for(Duration::from_millis(400));
                    let stall = (Node::active(0), Observation::Stalled { peer: TaskId(0), waiting });
                    assert_eq!(*run.findings.borrow(), [stall]);
                });
        }
    }
}

#[test]
fn neither_a_slow_pace_nor_a_pause_without_a_limit_is_a_stall() {
    Scenario { share: 3, ..Scenario::new("--rate 0.2 --stall-timeout 1") }.play(|run| run.finish_soundly());
    Scenario::new("--stall-timeout 0").play(|run| {
        run.frozen = Some(Node::passive(0));
        run.run_for(Duration::from_secs(100));
        run.frozen = None;
        run.finish_soundly();
    });
}

#[test]
fn a_queue_that_holds_up_only_probes_is_not_blamed_for_a_stall() {
    Scenario::new("-o --stall-timeout 3").play(|run| {
        run.frozen = Some(Node::passive(0));
        run.run_for(Duration::from_millis(1));
        run.network.borrow_mut().impairments.peer_full = 1.0;
        run.run_for(Duration::from_secs(4));
        let stall = Observation::Stalled { peer: TaskId(0), waiting: Waiting::Ack };
        assert_eq!(*run.findings.borrow(), [(Node::active(0), stall)]);
    });
}

#[test]
fn silent_pairs_take_turns_to_probe() {
    Scenario::new("-t 8 -o").play(|run| {
        let probed = Rc::new(RefCell::new(Vec::new()));
        let log = probed.clone();
        run.network.borrow_mut().tamper = Some(Box::new(move |packet| {
            if packet.from == REQUESTER && packet.header().is_none() {
                log.borrow_mut().push(packet.to.task.0);
            }
            Vec::new()
        }));
        run.run_for(Duration::from_millis(450));
        assert!((1..4).contains(&probed.borrow().len()), "{probed:?}");
        run.run_for(Duration::from_secs(1));
        assert_eq!(probed.borrow()[..9], [0, 1, 2, 3, 4, 5, 6, 7, 0]);
    });
}

#[test]
fn the_fast_path_detects_the_same_faults() {
    let plain = Scenario::new("-t 2 -d 4 -o --keep-going");
    for (from, by) in [(REQUESTER, RESPONDER), (RESPONDER, REQUESTER)] {
        for (copies, kind) in [(0, FaultKind::Lost), (2, FaultKind::Duplicated)] {
            let copy =
                move |packet| vec![Packet::clone(&packet); if is(&packet, from, 9) { copies } else { 1 }];
            assert_found(&faults(&plain, copy), by, kind, &[9], "expected");
        }
        for offset in [5, 9, 12, 14, 16, 18, 19] {
            let found = faults(&plain, alter(from, 7, move |packet| packet.bytes[offset] ^= 0x40));
            assert_found(&found[..1], by, FaultKind::Corrupt, &[7], "should be");
        }
    }
    let found = faults(&plain, pair_up(8, |first, second| vec![second, first]));
    assert_found(&found, RESPONDER, FaultKind::Reordered, &[8], "before 9");
}
