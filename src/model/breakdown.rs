//! `--breakdown` in whole runs, where the time that the network takes is known.

use std::time::Duration;

use crate::model::parents::WholeRun;
use crate::record::Summary;

fn summary(options: &str, jitter_ms: u64) -> Summary {
    let mut run = WholeRun::new(&format!("-T 20 {options}"));
    run.impairments.jitter = Duration::from_millis(jitter_ms);
    let summary = run.play()[0].summary().clone();
    assert!(summary.ok, "{options}: {:?}", summary.error);
    summary
}

#[test]
fn the_networks_time_goes_to_the_path_and_to_no_other_part() {
    for options in ["-o", "-t 2 -d 2 -v", "--sizes 64..8k -v", "-D 4k --async -v"] {
        let traffic = summary(&format!("--breakdown {options}"), 40).traffic;
        let (breakdown, rtt) = (traffic.breakdown.unwrap(), traffic.rtt_us);
        for parts in [breakdown.median, breakdown.tail] {
            assert!(parts.path_us > 0.99 * parts.rtt_us, "{options}: {parts:?}");
        }
        let is_near = |mean: f64, percentile: Option<f64>| (mean / percentile.unwrap() - 1.0).abs() < 0.1;
        assert!(is_near(breakdown.median.rtt_us, rtt.p50), "{options}: {breakdown:?}, {rtt:?}");
        assert!(is_near(breakdown.tail.rtt_us, rtt.p99), "{options}: {breakdown:?}, {rtt:?}");
    }
}

#[test]
fn it_changes_no_traffic_and_is_absent_unless_asked_for() {
    let [plain, split] = ["-v -d 2", "-v -d 2 --breakdown"].map(|options| summary(options, 40));
    assert_eq!((plain.totals, &plain.rtt_histogram), (split.totals, &split.rtt_histogram));
    assert_eq!([plain, split].map(|it| it.traffic.breakdown.is_some()), [false, true]);
}

#[test]
fn a_c_peer_cannot_run_it() {
    assert_eq!(WholeRun::new("--breakdown").plan.needs_our_peer(), Some("--breakdown"));
}
