//! Waits for a CPU, the cause of the tail and `--breakdown`, between real processes.
//!
//! Other load on the host is a true cause of a tail too, so these tests expect only what no load can change.
//! The diagnosis of given waits is pinned in `supervisor::tail` and `supervisor::cpu_waits`.

use std::time::Duration;

use rds_stress::testing::{CpuShortage, EventKind, TailCause, allowed_cpus};
use serde_json::{Value, json};

use crate::ends::{healthy_summary, local};
use crate::flows::{self, BULK, SMALL};
use crate::relayed::relay;
use crate::support::run;

/// One of the two is always waiting, and any other load only adds to that.
#[test]
fn the_waits_of_two_polling_tasks_on_one_cpu_are_measured() {
    let cpu = allowed_cpus()[0];
    let summary = healthy_summary(&format!("--busy-poll --count 100 --cpus {cpu} --peer-cpus {cpu}"));
    let waits = [&summary, summary.peer.as_ref().unwrap()]
        .map(|end| end.traffic.contention.unwrap().cpu_wait_seconds.unwrap());
    assert!(waits[0] + waits[1] > summary.traffic.seconds / 2.0, "{:?}: {waits:?}", summary.traffic);
}

/// The injected delays make the tail, and the peer claims waits that dwarf any real ones.
#[test]
fn the_waits_that_the_peer_tells_of_explain_outliers_and_the_tail() {
    let claim_long_waits = |frame: &mut Value| {
        let contention = json!({"cpu_wait_seconds": 1e6, "timeslices": 1_000_000});
        if frame["message"] == "contention" {
            frame["seconds"] = 1000.into();
            frame["contention"] = contention;
        } else if frame["message"] == "result" {
            frame["summary"]["contention"] = contention;
        }
    };
    let options = "--json -o --count 1000 --inject delay=20% --show-outliers 4ms";
    let [active, _] = relay([options, ""], Duration::ZERO, claim_long_waits);
    let summary = active.exits(0).summary();
    assert_eq!(summary.tail_cause, Some(TailCause::PeerHost), "{active}");
    assert!(summary.warnings.iter().any(|warning| warning.to_string().contains("--peer-cpus")), "{active}");
    let causes = active.events().into_iter().filter_map(|event| match event.kind {
        EventKind::Outlier { cause, shortage, .. } => cause.zip(shortage),
        _ => None,
    });
    assert!(Vec::from_iter(causes).contains(&(TailCause::PeerHost, CpuShortage::CpuWait)), "{active}");
}

#[test]
fn an_injected_delay_is_a_part_of_the_path() {
    let summary = healthy_summary("-o --count 20 --inject delay=100% --breakdown");
    let parts = summary.traffic.breakdown.unwrap().median;
    assert_eq!((parts.peer_queue_us, parts.own_queue_us), (None, None));
    assert!(parts.path_us > 4000.0, "{parts:?}");
}

#[test]
fn a_breakdown_adds_up_whatever_the_workload() {
    for options in ["", "-t 2 -d 4 -v", "--sizes 64..8k -v", "-D 8k --async -v", "--rate 500"] {
        let output = local(&format!("--json --breakdown --count 200 {options}"));
        let summary = output.is_healthy().summary();
        for traffic in [&summary.traffic, &summary.peer.as_ref().unwrap().traffic] {
            let (breakdown, rtt) = (traffic.breakdown.unwrap(), &traffic.rtt_us);
            let wholes = [rtt.min.unwrap(), breakdown.median.rtt_us, breakdown.tail.rtt_us, rtt.max.unwrap()];
            assert!(wholes.is_sorted_by(|one, next| *one <= next + 0.01), "{output}");
            assert!(breakdown.median.turn_round_us > 0.0, "{output}");
        }
    }
}

#[test]
fn only_the_flow_that_asks_has_a_breakdown_and_both_reports_show_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.jsonl").display().to_string();
    let live = flows::local(&format!("--output {file}"), &[BULK, &format!("{SMALL} --breakdown")]);
    let (bulk, small) = live.is_healthy().stdout.split_once("\nflow small\n").unwrap();
    assert!(!bulk.contains("turn-round") && small.contains("turn-round"), "{live}");
    run(&format!("report --text {file}")).is_healthy().prints("slowest 1%  round trip").prints("CPU wait");
    run(&format!("report -o - {file}"))
        .is_healthy()
        .prints("This end, flow small")
        .prints("turn-round")
        .prints("CPU wait");
}
