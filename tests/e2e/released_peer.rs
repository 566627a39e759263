//! A released binary as the passive end of a run. `RDS_STRESS_RELEASED` names it:
//!
//!     RDS_STRESS_RELEASED=/path/to/rds-stress cargo test --test e2e released -- --include-ignored

use rds_stress::testing::{FaultKind, Totals};

use crate::ends::Ends;
use crate::support::released::{Programs, pairings};
use crate::support::{BINARY, Output, start_program};

/// The active end's output, and the passive end's.
fn run(programs: &Programs, options: &str) -> [Output; 2] {
    let passive = start_program(&programs.passive, "--json -r 127.0.0.1 -p 0");
    let options = format!("--json --transport soft -s 127.0.0.1 -p {} {options}", passive.port());
    Ends { active: start_program(&programs.active, &options), passive }.finish()
}

#[test]
#[ignore = "needs RDS_STRESS_RELEASED"]
fn a_run_passes_with_equal_totals() {
    for programs in pairings() {
        for options in
            ["", "-v -t 2 -d 4 -a 256", "-v -o -D 4k --async", "--disable-inq", "--rate 2000 --poisson"]
        {
            let ends = run(&programs, &format!("--count 200 {options}"));
            let [active, passive] = ends.map(|end| end.is_healthy().summary());
            assert_eq!(
                [active.traffic.totals.acks_received, passive.totals.requests_received],
                [200; 2],
                "{options}"
            );
            // The released program's totals have no bytes.
            let messages =
                |it: Totals| [it.requests_sent, it.requests_received, it.acks_sent, it.acks_received];
            assert_eq!(messages(active.peer.unwrap().totals), messages(passive.totals), "{options}");
        }
    }
}

#[test]
#[ignore = "needs RDS_STRESS_RELEASED"]
fn a_run_with_a_warm_up_passes() {
    for programs in pairings() {
        for length in ["-T 1", "--count 5000"] {
            for end in run(&programs, &format!("-v --warmup 0.1 {length}")) {
                assert!(end.is_healthy().summary().traffic.totals.acks_received > 0, "{end}");
            }
        }
    }
}

#[test]
#[ignore = "needs RDS_STRESS_RELEASED"]
fn a_fault_fails_both_ends() {
    for programs in pairings() {
        for end in run(&programs, "--count 50 --keep-going --inject duplicate=1") {
            assert_eq!(end.exits(1).summary().faults.of(FaultKind::Duplicated), 100, "{end}");
        }
    }
}

#[test]
#[ignore = "needs RDS_STRESS_RELEASED"]
fn a_sweep_runs_every_point() {
    for programs in pairings() {
        for end in run(&programs, "--sweep q=64,1k --repeat 2 --count 50") {
            let sizes = Vec::from_iter(
                end.is_healthy().starts().into_iter().map(|start| start.options["req_bytes"].clone()),
            );
            // The active end chooses the order, and our repeats go round the matrix.
            assert_eq!(
                sizes,
                if programs.active == BINARY { [64, 1024, 64, 1024] } else { [64, 64, 1024, 1024] }
            );
            assert_eq!(Vec::from_iter(end.summaries().iter().map(|run| run.totals.acks_received)), [50; 4]);
        }
    }
}

#[test]
#[ignore = "needs RDS_STRESS_RELEASED"]
fn a_released_passive_end_refuses_a_breakdown() {
    let [ours_is_active] = pairings();
    run(&ours_is_active, "--breakdown --count 50")[0].exits(1).complains("too old for 'breakdown'");
}
