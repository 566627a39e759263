//! What is injected is found, by the same name and in the same number.

use rds_stress::testing::{EventKind, FaultKind, Faults, Summary};

use crate::ends::{Ends, healthy_summary, local};

/// Each kind of injection, and the fault that it must be reported as.
const INJECTED_AS: [(&str, &str); 4] =
    [("drop", "lost"), ("duplicate", "duplicated"), ("reorder", "reordered"), ("corrupt", "corrupt")];

fn as_injected(summary: &Summary) -> Faults {
    let [lost, duplicated, reordered, corrupt] =
        INJECTED_AS.map(|(kind, _)| summary.injected.get(kind).copied().unwrap_or(0));
    Faults(FaultKind::ALL.map(|kind| match kind {
        FaultKind::Lost => lost,
        FaultKind::Duplicated => duplicated,
        FaultKind::Reordered => reordered,
        FaultKind::Corrupt => corrupt,
        _ => 0,
    }))
}

#[track_caller]
fn finds_what_was_injected(options: &str) -> Summary {
    let run = local(&format!("--json --keep-going -v -a 256 --seed 7 {options}"));
    let summary = run.exits(1).summary();
    let peer = summary.peer.as_deref().unwrap_or_else(|| panic!("no result from the peer in {run}"));
    assert!(summary.faults.any() || peer.faults.any(), "{run}");
    assert_eq!([summary.faults, peer.faults], [as_injected(&summary), as_injected(peer)], "{run}");
    assert!(summary.error.as_ref().unwrap().contains("found "), "the run did not reach its end: {run}");
    summary
}

#[test]
fn the_first_fault_ends_the_run_at_both_ends_with_its_pair_and_sequence() {
    for (kind, fault) in INJECTED_AS {
        for end in Ends::start(&format!("-v -d 8 -a 256 --inject {kind}=1%"), "").finish() {
            end.exits(1).complains(&format!("{fault} message in pair task 0 / peer task 0, sequence "));
        }
    }
}

#[test]
fn a_message_lost_at_depth_1_is_called_lost_though_nothing_follows_it() {
    for end in Ends::start("-o --inject drop=5%", "").finish() {
        end.exits(1).complains("lost message in pair");
    }
}

#[test]
fn keep_going_counts_each_kind_exactly() {
    for (kind, _) in INJECTED_AS {
        let summary = finds_what_was_injected(&format!("-t 2 -d 8 --count 2000 --inject {kind}=1%"));
        assert_eq!(summary.totals.requests_sent, 2000);
    }
}

#[test]
fn keep_going_resynchronises_at_depth_1() {
    for direction in ["", "-o"] {
        // At this depth no message has another to change places with.
        for kind in ["drop", "duplicate", "corrupt"] {
            let summary = finds_what_was_injected(&format!("{direction} --count 200 --inject {kind}=2%"));
            assert_eq!(summary.totals.requests_sent, 200);
        }
    }
}

#[test]
fn keep_going_tells_the_kinds_apart_when_they_come_together() {
    for traffic in ["", "-D 4k", "-D 4k --async", "-o"] {
        finds_what_was_injected(&format!(
            "-t 2 -d 8 {traffic} --count 3000 --inject drop=0.5%,duplicate=1%,reorder=1%,corrupt=1%,delay=0.1%"
        ));
    }
}

#[test]
fn a_seed_repeats_the_injected_faults() {
    let corrupted = |seed| {
        let run =
            local(&format!("--json --keep-going -v -a 256 -o --count 300 --inject corrupt=3% --seed {seed}"));
        let sequence = |kind| if let EventKind::Fault { sequence, .. } = kind { sequence } else { None };
        run.events().into_iter().filter_map(|event| sequence(event.kind)).collect::<Vec<_>>()
    };
    assert_eq!(corrupted(1), corrupted(1));
    assert_ne!(corrupted(1), corrupted(2));
}

#[test]
fn failed_sends_are_retried() {
    for kind in ["send-error", "remote-error"] {
        for traffic in ["-o", "-t 2 -d 8", "-t 2 -d 8 -D 4k", "-d 8 -D 4k --keep-going"] {
            let summary = healthy_summary(&format!("{traffic} -v --async --count 500 --inject {kind}=5%"));
            assert!(summary.injected[kind] > 0);
            assert_eq!(
                summary.failed_sends.values().sum::<u64>(),
                summary.injected[kind],
                "{kind} {traffic}"
            );
            assert_eq!(summary.retries, summary.injected[kind], "{kind} {traffic}");
        }
    }
}

#[test]
fn a_delay_shows_only_in_the_round_trip() {
    for traffic in ["-o", "-d 8 --keep-going"] {
        let summary = healthy_summary(&format!("{traffic} -v --count 300 --inject delay=5%"));
        assert!(summary.injected["delay"] > 0 && summary.traffic.rtt_us.max > Some(4000.0), "{summary:?}");
        assert_eq!(summary.retries, 0);
    }
}

#[test]
fn the_table_shows_what_was_injected_beside_what_was_found() {
    let run = local("--keep-going -d 8 --count 100 --inject duplicate=1");
    run.exits(1).prints("injected here: duplicate 200").prints("found here: lost 0, duplicated 200,");
    run.prints("injected at peer: duplicate 200").prints("found at peer: lost 0, duplicated 200,");
}

#[test]
fn faults_at_both_ends_are_both_shown_at_both() {
    // Only the acks have a payload to corrupt, so the two ends find different things.
    let options = "--json --keep-going -o -v -q 63 -a 256 --count 100 --inject duplicate=50%,corrupt=50%";
    let [active, passive] = Ends::start(options, "--json").finish().map(|end| end.exits(1).summary());
    for (here, there) in [(&active, &passive), (&passive, &active)] {
        let (own, peers) = here.error.as_ref().unwrap().split_once("; at the peer: ").unwrap();
        assert!(
            own.starts_with(&format!("found {} duplicated", here.faults.of(FaultKind::Duplicated))),
            "{own}"
        );
        assert!(
            peers.starts_with(&format!("found {} duplicated", there.faults.of(FaultKind::Duplicated))),
            "{peers}"
        );
    }
}
