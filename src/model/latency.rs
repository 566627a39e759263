//! The figures of a run against the truth, which a virtual clock makes known.

use std::time::Duration;

use crate::model::network::{Impairments, Node};
use crate::model::simulation::Scenario;
use crate::stats::Counts;
use crate::worker::parent_link::Phase;

#[test]
fn percentiles_are_within_one_percent_and_the_mean_and_extremes_exact() {
    let impairments = Impairments { jitter: Duration::from_millis(20), ..Impairments::default() };
    Scenario { impairments, share: 2503, ..Scenario::new("-t 2 -d 2") }.play(|run| {
        run.finish_soundly();
        let mut truth = run.network.borrow().audit.round_trips.clone();
        truth.sort();
        let (latency, micros) = (run.counts().rtt.latency(), |nanos: u64| nanos as f64 / 1e3);
        assert_eq!(latency.samples, 10_012);
        let exact = [truth[0], truth.iter().sum::<u64>() / 10_012, truth[10_011]];
        assert_eq!([latency.min, latency.mean, latency.max], exact.map(|nanos| Some(micros(nanos))));
        let shown = [latency.p50, latency.p90, latency.p99, latency.p99_9, latency.p99_99];
        for (share, shown) in [0.5, 0.9, 0.99, 0.999, 0.9999].into_iter().zip(shown) {
            let exact = micros(truth[f64::ceil(share * 10_012.0) as usize - 1]);
            assert!((shown.unwrap() / exact - 1.0).abs() < 0.01, "{share}: {shown:?} for {exact}");
        }
    });
}

#[test]
fn a_paced_run_keeps_its_rate() {
    for (options, tolerance) in [("", 0), ("--poisson", 200)] {
        Scenario { share: u64::MAX, ..Scenario::new(&format!("-t 2 -d 4 --rate 4000 {options}")) }.play(
            |run| {
                run.run_for(Duration::from_secs(1));
                let sent = run.totals(false).requests_sent;
                assert!(sent.abs_diff(4000) <= tolerance, "{sent} with '{options}'");
            },
        );
    }
}

#[test]
fn the_backlog_of_the_warm_up_is_not_carried_into_the_measurement() {
    for options in ["", "-t 2 -d 4"] {
        Scenario {
            share: u64::MAX,
            first_phase: Phase::Warm,
            ..Scenario::new(&format!("-o --rate 50 {options}"))
        }
        .play(|run| {
            run.frozen = Some(Node::passive(0));
            run.run_for(Duration::from_millis(995));
            run.frozen = None;
            let before = run.totals(false).requests_sent;
            run.set_phase(Phase::Measure, run.now());
            run.run_for(Duration::from_secs(1));
            assert_eq!(run.totals(false).requests_sent - before, 50, "'{options}'");
        });
    }
}

#[test]
fn a_task_that_learns_of_the_measurement_late_makes_no_request_twice() {
    Scenario { share: u64::MAX, first_phase: Phase::Warm, ..Scenario::new("-o -d 4 --rate 50") }.play(
        |run| {
            run.run_for(Duration::from_millis(200));
            let (origin, before) = (run.now(), run.totals(false).requests_sent);
            run.run_for(Duration::from_millis(55));
            run.set_phase(Phase::Measure, origin);
            run.run_for(Duration::from_millis(945));
            assert_eq!(run.totals(false).requests_sent - before, 50);
        },
    );
}

#[test]
fn corrected_latency_shows_a_stall_that_plain_latency_hides() {
    Scenario { share: 1000, ..Scenario::new("-o --rate 1000") }.play(|run| {
        run.run_for(Duration::from_millis(400));
        run.frozen = Some(Node::passive(0));
        run.run_for(Duration::from_millis(200));
        run.frozen = None;
        run.finish_soundly();
        // Of 1000 requests, 200 were due in the stall, and only the first of those was in flight.
        let Counts { rtt: plain, corrected_rtt: corrected, .. } = run.counts();
        assert!(plain.percentile(99.0).unwrap() < 21.0);
        assert!(corrected.percentile(75.0).unwrap() < 21.0);
        assert!((98_000.0..104_000.0).contains(&corrected.percentile(90.0).unwrap()));
    });
}
