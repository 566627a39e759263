//! The fuzzers' checks on seeded mutations of well-formed input, and round trips.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::control::channel;
use crate::control::channel::Message;
use crate::fuzz_targets;
use crate::fuzz_targets::{Target, route};
use crate::session::handshake::block;
use crate::stress::plan::{Flows, Plan, Workload};

fn runner() -> TestRunner {
    let config = Config { cases: 2000, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

fn withstands_mutation(target: Target) {
    let seeds = (target.seeds)();
    let byte = prop_oneof![any::<u8>(), 0..4u8, b'0'..=b'9', Just(0xff)];
    let edits = vec((any::<Index>(), 0..12u8, byte), 0..6);
    let check = |(seed, edits): (Index, Vec<(Index, u8, u8)>)| {
        let mut input = seed.get(&seeds).clone();
        for (place, edit, byte) in edits {
            let at = place.index(input.len());
            match edit {
                0 => input.truncate(at + 1),
                1 => input.insert(at, byte),
                2 => input.extend_from_within(at..),
                _ => input[at] = byte,
            }
        }
        (target.check)(&input);
        Ok(())
    };
    runner().run(&(any::<Index>(), edits), check).unwrap();
}

#[test]
fn an_accepted_option_block_can_be_passed_on_unchanged() {
    withstands_mutation(fuzz_targets::OPTION_BLOCK);
}

#[test]
fn accepted_json_options_can_be_echoed() {
    withstands_mutation(fuzz_targets::JSON_OPTIONS);
}

#[test]
fn an_accepted_offer_can_be_sized_and_paced() {
    withstands_mutation(fuzz_targets::CHANNEL);
}

#[test]
fn a_greeting_does_not_depend_on_how_it_is_cut_up() {
    withstands_mutation(fuzz_targets::GREETING);
}

#[test]
fn no_message_makes_the_engine_leave_its_window() {
    withstands_mutation(fuzz_targets::HEADER);
}

#[test]
fn control_messages_are_never_read_past_their_end() {
    withstands_mutation(fuzz_targets::CONTROL_MESSAGES);
}

#[test]
fn no_soft_frame_reaches_memory_that_was_not_lent() {
    withstands_mutation(fuzz_targets::SOFT_FRAMES);
}

#[test]
fn an_option_block_carries_every_shared_option() {
    let sizes = (1..=1024u16, 1..65_536u32, any::<[u32; 5]>(), 0..3u8);
    let check = |((tasks, depth, numbers, mode), tos, on): ((_, _, [u32; 5], u8), u8, [bool; 15])| {
        let [req_bytes, ack_bytes, rdma_bytes, rdma_buffers, rdma_alignment] = numbers;
        let workload = Workload {
            tasks,
            depth,
            req_bytes,
            ack_bytes,
            rdma_bytes,
            rdma_buffers,
            rdma_alignment,
            rdma_mode: mode.try_into().unwrap(),
            tos: tos % 3,
            one_way: on[0],
            async_send: on[1],
            verify: on[2],
            trace: on[3],
            use_cong_monitor: on[4],
            rdma_use_once: on[5],
            rdma_use_get_mr: on[6],
            rdma_use_fence: on[7],
            rdma_cache_mrs: on[8],
            rdma_key_o_meter: on[9],
            ..Workload::default()
        };
        let [report_summary, show_params, show_perfdata, rtprio, ipv6] = *on.last_chunk().unwrap();
        let plan = Plan {
            flows: Flows::of(workload),
            port: 4000,
            report_summary,
            show_params,
            show_perfdata,
            rtprio,
            ..Plan::default()
        };
        let bytes = block::encode(&plan, route(ipv6), 3);
        let (block, used) = block::decode(&bytes, route(ipv6)).unwrap().unwrap();
        prop_assert_eq!((block.plan, used), (plan, bytes.len()));
        Ok(())
    };
    runner().run(&(sizes, any::<u8>(), any::<[bool; 15]>()), check).unwrap();
}

#[test]
fn too_long_a_frame_is_refused_by_its_length_alone() {
    let frame = channel::encode(&Message::Begin { port: 7 });
    assert_eq!(channel::decode(&frame, 100).unwrap(), Some((Message::Begin { port: 7 }, frame.len())));
    assert!(channel::decode::<Message>(&frame[..4], 10).is_err());
}
