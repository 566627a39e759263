//! Several flows in one run: what each inherits, and how the supervisor keeps them apart.

use std::time::Duration;

use serde_json::json;

use crate::cli::parse_run;
use crate::fuzz_targets::route;
use crate::model::network::Network;
use crate::model::parents::{Records, WholeRun};
use crate::record::evidence::Action;
use crate::record::{EventKind, FaultKind, Record, Role, Summary, Totals, fields_of};
use crate::session::test::at_point;
use crate::stress::plan::{Flow, Plan};

fn plan(outside: &str, flows: &[&str]) -> Plan {
    let flows = flows.iter().flat_map(|flow| ["--flow", flow]);
    let words = ["--seed", "1"].into_iter().chain(outside.split_whitespace()).chain(flows);
    parse_run(words).unwrap().plan(route(false).peer.ip()).unwrap()
}

fn run(outside: &str, flows: &[&str]) -> WholeRun {
    WholeRun { plan: plan(outside, flows), ..WholeRun::new("") }
}

fn events(records: &Records) -> Vec<&EventKind> {
    let kinds =
        records.0.iter().map(|record| if let Record::Event(it) = record { Some(&it.kind) } else { None });
    kinds.flatten().collect()
}

/// Loses `count` messages of the second flow, from half a second into the run.
fn lose_in_second_flow(count: usize) -> impl FnMut(usize, &mut Network) {
    move |flow, network| {
        if flow == 1 && network.now.0 > 500_000_000 && network.tamper.is_none() {
            let mut losses = 0..count;
            network.tamper = Some(Box::new(move |packet| losses.next().map_or(vec![packet], |_| vec![])));
        }
    }
}

#[test]
fn a_flow_is_the_run_that_its_options_would_make_after_those_outside() {
    for (outside, own, same_as) in [
        ("-d 4 -q 2k -v", "-q 256 -o", "-d 4 -q 256 -v -o"),
        ("-d 4 --rdma-use-fence 0", "-d 1 --rdma-use-fence 1", ""),
        ("--sizes 64..8k", "-q 100", "-q 100"),
        ("-q 100", "--sizes 64:3,1k", "--sizes 64:3,1k"),
        ("--transport soft", "--sizes edges", "--transport soft --sizes edges"),
        ("--rate 10 --poisson", "--bandwidth 1m", "--bandwidth 1m --poisson"),
        ("--bandwidth 1m", "--rate '10'", "--rate 10"),
        ("", "--asy --sync-always-bursty -t2", "--async --sync-always-bursty -t 2"),
    ] {
        let flows = plan(outside, &[&format!("a: {own}")]).flows;
        assert_eq!(Vec::from_iter(flows.iter()), [&plan(same_as, &[]).flows.first], "{outside}, then {own}");
    }
}

#[test]
fn flows_have_different_seeds_and_a_c_peer_cannot_run_them() {
    let plan = plan("", &["-o", "b"]);
    let named = plan.flows.named.iter().map(|named| (named.name.as_str(), named.flow.workload.seed));
    assert_eq!(Vec::from_iter(named), [("flow1", 1), ("b", 2)]);
    assert_eq!(plan.needs_our_peer(), Some("--flow"));
}

#[test]
fn a_swept_option_goes_to_the_flow_that_it_names_or_to_all_that_lack_their_own() {
    let plan = plan("", &["a: -d 7", "b: -o", "c: -o"]);
    let depths = |point| {
        let plan = at_point(&plan, &fields_of(&point)).unwrap();
        Vec::from_iter(plan.flows.iter().map(|Flow { workload, .. }| workload.depth))
    };
    assert_eq!(depths(json!({"depth": 4})), [7, 4, 4]);
    assert_eq!(depths(json!({"a.depth": 2})), [2, 1, 1]);
    assert_eq!(depths(json!({"c.depth": 2, "depth": 4})), [7, 4, 2]);
    assert_eq!(depths(json!({"c.depth": 2, "alone": "c"})), [2]);
}

#[test]
fn tasks_take_the_cpus_outside_in_turn_and_keep_them_when_alone() {
    let mut plan = plan("", &["a: -t 2", "b: -t 3 --cpus 8,9", "c: -t 2 --peer-cpus 5"]);
    let cpus = |plan: &Plan, role, outside: &[usize]| {
        json!(Vec::from_iter(plan.placements(role, outside).iter().map(|it| it.cpu)))
    };
    assert_eq!(cpus(&plan, Role::Active, &[0, 1, 2]), json!([0, 1, 8, 9, 8, 2, 0]));
    assert_eq!(cpus(&plan, Role::Passive, &[]), json!([null, null, null, null, null, 5, 5]));
    plan.flows.alone = Some("c".into());
    assert_eq!(cpus(&plan, Role::Active, &[0, 1, 2]), json!([2, 0]));
}

#[test]
fn one_flow_gives_the_figures_of_the_same_run_without_a_name() {
    for options in ["-t 2 -d 2 -v", "-o -D 8k -M 1", "-q 256 -a 256 --rate 100"] {
        let named = run("-T 2", &[&format!("only: {options}")]).play();
        for (named, plain) in named.iter().zip(run(&format!("-T 2 {options}"), &[]).play()) {
            let figures =
                |it: &Summary| (it.traffic.clone(), it.totals, it.rtt_histogram.clone(), it.target_rate);
            assert!(plain.summary().ok && plain.summary().traffic.rate > 0.0, "{options}");
            assert_eq!(figures(named.summary()), figures(plain.summary()), "{options}");
            assert_eq!(
                figures(&named.summary().flows[0].as_summary()),
                figures(plain.summary()),
                "{options}"
            );
        }
    }
}

#[test]
fn flows_are_measured_over_the_same_time_and_add_up_to_the_total() {
    for end in run("-T 3", &["bulk: -o -t 2 -D 8k", "small: -q 256 -a 256 --rate 100"]).play() {
        let summary = end.summary();
        let [bulk, small] = [0, 1].map(|flow| &summary.flows[flow].traffic);
        assert_eq!((&summary.error, bulk.seconds, small.seconds), (&None, 3.0, 3.0));
        assert_eq!((small.rate, small.totals.rdma_bytes_in + small.totals.rdma_bytes_out), (100.0, 0));
        assert_eq!(summary.traffic.totals, [bulk.totals, small.totals].into_iter().sum());
        assert!(bulk.rate > 0.0 && (summary.traffic.rate - bulk.rate - small.rate).abs() < 1e-6);
        assert_eq!(summary.traffic.rtt_us.samples, bulk.rtt_us.samples + small.rtt_us.samples);
        assert!(bulk.corrected_rtt_us.is_none() && small.corrected_rtt_us.is_some());
        let of_intervals = end.0.iter().filter_map(|record| match record {
            Record::Interval(interval) => Some(interval.flows[0].traffic.totals),
            _ => None,
        });
        assert_eq!(of_intervals.sum::<Totals>(), bulk.totals);
        let flows_of_tasks = Vec::from_iter(summary.tasks.iter().map(|task| task.flow.as_deref().unwrap()));
        assert_eq!(flows_of_tasks, ["bulk", "bulk", "small"]);
    }
}

#[test]
fn a_fault_names_its_flow_and_both_ends_have_the_history_of_its_pair() {
    let ends = run("-T 3 --warmup 0", &["a: -t 3", "b: -o"]).play_flows(lose_in_second_flow(1));
    let mut lost = [0; 2];
    for summary in ends.iter().map(Records::summary) {
        let error = summary.error.as_deref().unwrap();
        assert!(error.contains("flow b: lost message in pair task 3 / peer task 3"), "{error}");
        let evidence = &summary.evidence[0];
        assert_eq!(
            (evidence.incident.flow.as_deref(), evidence.port, evidence.peer_port),
            (Some("b"), Some(4004), Some(4004))
        );
        let was_sent = evidence
            .history
            .iter()
            .any(|it| it.action == Action::Sent && it.sequence == evidence.incident.sequence);
        assert!(!evidence.history.is_empty() && (evidence.found_here || was_sent), "{evidence:?}");
        (0..2).for_each(|flow| lost[flow] += summary.flows[flow].faults.of(FaultKind::Lost));
    }
    assert_eq!(lost, [0, 1]);
}

#[test]
fn a_flow_that_stalls_fails_the_run_though_the_other_moves() {
    let run = run("-T 10 --warmup 0 --stall-timeout 1", &["a: -t 2 --rate 100", "b: -o"]);
    let [active, _] = run.play_flows(lose_in_second_flow(usize::MAX));
    let error = active.summary().error.as_deref().unwrap();
    assert!(error.contains("task 2 / peer task 2 of flow b waits for"), "{error}");
}

#[test]
fn the_ordinary_round_trip_of_a_slow_flow_is_neither_an_outage_nor_an_outlier() {
    let [active, _] = run("-T 10", &["fast: -o", "slow: -o"]).play_flows(|flow, network| {
        network.impairments.jitter = Duration::from_millis([2, 600][flow]);
    });
    let summary = active.summary();
    assert!(summary.ok && summary.flows[1].traffic.rtt_us.max > Some(500_000.0), "{summary:?}");
    assert_eq!(summary.outages.count, 0);
    let slow_outliers =
        events(&active).into_iter().filter(|kind| matches!(kind, EventKind::Outlier { task: 1, .. }));
    assert!(slow_outliers.count() < 5, "against the median of both flows, each interval would have one");
}
