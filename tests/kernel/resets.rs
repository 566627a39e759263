//! `--reset` and `--reset-every` on a mainline kernel.
//!
//! rds_tcp can lose or repeat messages across a reset. So a run here may fail, but only by naming
//! what the kernel did.

use std::collections::BTreeSet;

use rds_stress::testing::{FaultKind, Summary, Warning};

use crate::ends::{Endpoints, Ends};
use crate::lab::{Counter, Lab};
use crate::runner::{Test, tests};
use crate::support::{Output, wait_until};

pub(crate) const TESTS: &[Test] = tests![
    a_reset_from_either_end_is_counted_and_traffic_resumes: [RdsTcp],
    a_reset_leaves_the_listener_and_other_pairs_alone: [RdsTcp],
    the_wildcard_resets_every_peer_and_finding_nothing_is_no_failure: [RdsTcp],
    a_run_under_repeated_resets_reaches_its_end: [RdsTcp],
    neither_first_contact_nor_another_pairs_resets_are_counted: [RdsTcp],
    missing_privilege_is_named: [RdsTcp],
    loopback_and_ib_say_that_they_have_no_reset: [RdsRdma],
];

const NO_NET_ADMIN: &str = "setpriv --bounding-set=-net_admin";

fn reset(link: &Endpoints) -> Output {
    link.active.start(&format!("--reset {}", link.route())).finish()
}

/// The TCP connections of RDS between the link's addresses, by the ports at the active end.
fn paths(link: &Endpoints) -> BTreeSet<String> {
    let list = link.active.start_program("ss", "-Htn state established sport 16385 or dport 16385").finish();
    let ours = list.exits(0).stdout.lines().filter(|line| line.contains(&link.passive.address));
    ours.map(|line| line.split_whitespace().skip(2).collect()).collect()
}

/// Returns the active end's summary.
#[track_caller]
fn pass_or_name_the_fault(ends: &Ends<Output>) -> Summary {
    let summaries = ends.both().map(Output::summary);
    let faults = summaries.iter().flat_map(|summary| summary.faults.by_name());
    let found: Vec<_> = faults.filter(|(_, count)| *count > 0).collect();
    for (end, summary) in ends.both().into_iter().zip(&summaries) {
        end.exits((!found.is_empty()).into());
        let error = summary.error.as_deref().unwrap_or_default();
        assert!(found.is_empty() || found.iter().any(|(name, _)| error.contains(name)), "{end}");
        assert_eq!(
            (summary.faults.of(FaultKind::Corrupt), summary.faults.of(FaultKind::Foreign)),
            (0, 0),
            "{end}"
        );
    }
    println!("the kernel's faults in {} resets: {found:?}", summaries[0].resets);
    summaries[0].clone()
}

fn a_reset_from_either_end_is_counted_and_traffic_resumes() {
    let mut lab = Lab::enter();
    for link in [lab.tcp(), lab.tcp6()] {
        let ends = link.start_endless("-t 2 -d 4 --keep-going");
        for link in [Endpoints::new(link.active.clone(), link.passive.clone()), link] {
            let resets = Counter::watch("conn_reset");
            let what = format!(" from {} to {}", link.active.address, link.passive.address);
            reset(&link).is_healthy().prints("rds_tcp path").prints(&what);
            wait_until("the kernel has counted a reset", || resets.growth() > 0);
            ends.wait_for_traffic();
        }
        let summary = pass_or_name_the_fault(&ends.interrupt());
        assert!(summary.unasked_resets > 0 && summary.outages.count > 0, "{summary:?}");
        assert_eq!(summary.resets, summary.unasked_resets);
        let warns = |warning: &Warning| warning.to_string().contains("conn_reset rose by");
        assert!(summary.warnings.iter().any(warns), "{summary:?}");
    }
}

fn a_reset_leaves_the_listener_and_other_pairs_alone() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    let other = lab.tcp_beside(&link);
    for link in [&link, &other] {
        link.passes("rds-tcp", "-t 2");
    }
    let (before, unrelated) = (paths(&link), paths(&other));
    assert!(!before.is_empty() && !unrelated.is_empty());
    reset(&link).is_healthy().prints("rds_tcp path");
    assert!(paths(&link).is_disjoint(&before));
    assert!(paths(&other).is_superset(&unrelated));
    // The lower address connects, so this needs the listener at the end that made the reset.
    link.passes("rds-tcp", "");
}

fn the_wildcard_resets_every_peer_and_finding_nothing_is_no_failure() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    reset(&link).is_healthy().prints("nothing to reset");
    link.passes("rds-tcp", "");
    let before = paths(&link);
    let output = link.active.start(&format!("--reset -s 0.0.0.0 -r {}", link.active.address)).finish();
    output.is_healthy().prints("rds_tcp path").prints("to any peer");
    assert!(!before.is_empty() && paths(&link).is_disjoint(&before));
}

fn a_run_under_repeated_resets_reaches_its_end() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    for options in ["-t 2 -d 8", "--async"] {
        let resets = Counter::watch("conn_reset");
        let ends = link.start(&format!("-v --reset-every 400ms --keep-going --warmup 0 -T 4 {options}"));
        let summary = pass_or_name_the_fault(&ends.finish());
        assert!(summary.traffic.seconds >= 4.0, "{summary:?}");
        assert!(summary.resets > 0 && resets.growth() >= summary.resets, "{summary:?}");
        // The kernel may add resets of its own, but both ends know of the same asked ones.
        let asked = |end: &Summary| end.resets - end.unasked_resets;
        assert!(asked(&summary) > 0, "{summary:?}");
        assert_eq!(summary.peer.as_deref().map(asked), Some(asked(&summary)), "{summary:?}");
    }
}

fn neither_first_contact_nor_another_pairs_resets_are_counted() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    let other = lab.tcp_beside(&link);
    let ends = link.start_endless("-t 2 --max-resets 0");
    let resets = Counter::watch("conn_reset");
    other.start("--reset-every 200ms --keep-going --warmup 0 -T 2").finish();
    assert!(resets.growth() > 0);
    let summary = ends.interrupt().both_pass("rds-tcp");
    assert_eq!((summary.resets, summary.peer.unwrap().resets), (0, 0));
}

fn missing_privilege_is_named() {
    let mut lab = Lab::enter();
    let mut link = lab.tcp();
    link.active.wrapper = NO_NET_ADMIN;
    reset(&link).exits(1).complains("needs CAP_NET_ADMIN");
    link.refuses("--reset-every 1s", &["needs CAP_NET_ADMIN"]);
}

fn loopback_and_ib_say_that_they_have_no_reset() {
    let mut lab = Lab::enter();
    for (link, name) in [(lab.loopback(), "rds-loopback"), (lab.roce(), "rds-ib")] {
        let cause = format!("this kernel cannot reset a connection on {name}");
        reset(&link).exits(1).complains(&cause);
        link.refuses("--reset-every 1s", &[&cause]);
    }
}
