//! Load control and the figures of a run. Upper bounds on a rate and lower bounds on a time hold on
//! any machine, so only those are checked.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use rds_stress::testing::{EventKind, Traffic, allowed_cpus};

use crate::ends::{Ends, healthy_summary, local, wait_for_traffic};
use crate::support::has_lowest_priority;

#[test]
fn intervals_sum_to_the_summary_at_both_ends() {
    let ends = Ends::running("-t 2 -d 4 -D 4k --warmup 0.1");
    ends.active.signal(Signal::SIGINT);
    for end in ends.finish() {
        let (intervals, whole) = (end.intervals(), end.is_healthy().summary().traffic);
        let counts = |of: &Traffic| {
            let messages = [
                of.totals.requests_sent,
                of.totals.requests_received,
                of.totals.acks_sent,
                of.totals.acks_received,
            ];
            [
                messages,
                [
                    of.totals.message_bytes,
                    of.totals.rdma_bytes_in,
                    of.totals.rdma_bytes_out,
                    of.rtt_us.samples,
                ],
            ]
            .concat()
        };
        for (field, total) in counts(&whole).into_iter().enumerate() {
            assert_eq!(
                intervals.iter().map(|part| counts(&part.traffic)[field]).sum::<u64>(),
                total,
                "{end}"
            );
        }
        let seconds: f64 = intervals.iter().map(|part| part.traffic.seconds).sum();
        assert!((seconds - whole.seconds).abs() < 1e-6, "{end}");
    }
}

#[test]
fn a_count_is_met_exactly_however_it_divides() {
    for (options, count) in
        [("", 1), ("-t 3 -d 7", 1000), ("-t 4", 3), ("-t 2 -d 9 --warmup 0.1", 555), ("-o -t 3", 100)]
    {
        let summary = healthy_summary(&format!("{options} --count {count}"));
        let (here, there) = (summary.traffic, summary.peer.unwrap().traffic);
        assert_eq!(
            [here.totals.requests_sent, here.totals.acks_received, here.rtt_us.samples],
            [count; 3],
            "{options}"
        );
        assert_eq!(there.totals.requests_sent, if options.contains("-o") { 0 } else { count }, "{options}");
    }
}

#[test]
fn a_paced_run_never_runs_ahead_and_shows_both_latencies() {
    // The second pace is also 500 a second: it has four pairs, and an exchange is 1,000 bytes.
    for pace in ["--rate 500", "-t 2 -q 900 -a 100 --bandwidth 125000"] {
        let summary = healthy_summary(&format!("{pace} -d 8 --count 200"));
        let (raw, corrected) = (summary.traffic.rtt_us, summary.traffic.corrected_rtt_us.unwrap());
        assert_eq!(summary.target_rate, Some(500.0));
        assert!(summary.traffic.seconds > 0.38, "{pace} took {}", summary.traffic.seconds);
        assert!(corrected.samples == raw.samples && corrected.mean >= raw.mean, "{corrected:?} {raw:?}");
    }
}

#[test]
fn a_rate_that_was_not_reached_is_reported() {
    local("--rate 100000 --inject delay=1 --count 20").is_healthy().prints("was not reached");
}

#[test]
fn corrected_latency_counts_every_request_that_a_stop_held_back() {
    const STOP: Duration = Duration::from_secs(1);
    let ends = Ends::running("--rate 200");
    let task = ends.passive.descendants()[0];
    kill(task, Signal::SIGSTOP).unwrap();
    ends.active.wait_for_silence(STOP);
    kill(task, Signal::SIGCONT).unwrap();
    let slow = |histogram: &[(f64, u64)]| {
        histogram.iter().filter(|(micros, _)| *micros > 300_000.0).map(|(_, count)| count).sum::<u64>()
    };
    ends.active.wait_for("the backlog to clear", |output| {
        let mut since_stop =
            output.intervals().into_iter().skip_while(|part| part.traffic.rtt_us.max < Some(5e5));
        since_stop
            .find(|part| part.traffic.corrected_rtt_us.as_ref().unwrap().min.is_some_and(|min| min < 2e5))
    });
    ends.active.signal(Signal::SIGINT);
    let [active, _] = ends.finish();
    let summary = active.is_healthy().summary();
    // One request waited out the stop, and about 140 were due more than 0.3 s before its end.
    assert!(slow(&summary.corrected_rtt_histogram) > 50 + slow(&summary.rtt_histogram), "{active}");
}

#[test]
fn an_outlier_has_its_time_and_pair() {
    let run = local("--json -t 2 --count 8 --inject delay=1 --show-outliers 1ms");
    let outliers: Vec<_> =
        run.events().into_iter().filter(|event| matches!(event.kind, EventKind::Outlier { .. })).collect();
    assert_eq!(outliers.len(), 8, "{run}");
    let (began, ended) = (run.starts().remove(0).time.0, run.summary().time.0);
    assert!(outliers.iter().all(|outlier| began <= outlier.time.0 && outlier.time.0 <= ended), "{run}");
    assert!(outliers.iter().all(|outlier| outlier.text.contains("/ peer task")));
}

#[test]
fn a_missed_gate_exits_4_and_says_what_was_missed() {
    local("--count 100 --min-rate 0.001 --max-rtt p99=1h --max-rtt max=1h").is_healthy();
    let missed = local("--count 100 --min-rate 1g --max-rtt p50=1h --max-rtt p99.9=0.001us");
    missed.exits(4).prints("(average)").complains("below --min-rate").complains("RTT p99.9 is");
    assert!(!missed.stderr.contains("p50"), "{missed}");
}

#[test]
fn a_broken_run_exits_1_whatever_its_gates_say() {
    local("--count 100 --min-rate 1g --keep-going --inject duplicate=1").exits(1);
}

#[test]
fn each_task_has_its_share_of_the_result() {
    let summary = healthy_summary("-t 3 --count 300");
    assert_eq!(summary.tasks.iter().map(|task| task.requests_sent).collect::<Vec<_>>(), [100; 3]);
    assert!(
        summary.buffers.is_some() && summary.cpu_us_per_request > Some(0.0) && summary.batching.is_some()
    );
    let run = local("-t 3 --count 300 --per-task");
    let table = run.is_healthy().stdout.lines().skip_while(|line| !line.starts_with("task  requests/s"));
    let first_words: Vec<_> =
        table.skip(1).take(4).filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(first_words, ["0", "1", "2", "slowest:"], "{run}");
}

#[test]
fn the_cpu_share_is_the_time_that_the_soakers_did_not_get() {
    let (ends, cpus) = (Ends::running("-c --rate 100"), allowed_cpus().len());
    ends.active.wait_for_text(&format!("started {cpus} cycle soaking processes"));
    let soakers =
        Vec::from_iter(ends.active.descendants().into_iter().filter(|pid| has_lowest_priority(*pid)));
    assert_eq!(soakers.len(), cpus);
    let signal_soakers = |signal| soakers.iter().for_each(|soaker| kill(*soaker, signal).unwrap());
    let wait_for_share = |what, holds: fn(f64) -> bool| {
        let seen = ends.active.output().intervals().len();
        ends.active.wait_for(what, |output| {
            output.intervals().into_iter().skip(seen).find(|row| row.traffic.cpu_percent.is_some_and(holds))
        });
    };
    wait_for_share("a share below 100 while the soakers run", |share| share < 100.0);
    signal_soakers(Signal::SIGSTOP);
    wait_for_share("a share of 100 while they are stopped", |share| share == 100.0);
    signal_soakers(Signal::SIGCONT);
    wait_for_share("a share below 100 again", |share| share < 100.0);
}

#[test]
fn a_run_in_which_no_request_fell_due_fails_and_says_so() {
    local("--rate 0.001 -T 0.1").exits(1).complains("no request fell due");
}

#[test]
fn the_tasks_of_both_ends_are_pinned_by_the_active_ends_options() {
    let cpus = allowed_cpus();
    let (first, last) = (cpus[0], cpus[cpus.len() - 1]);
    let ends = Ends::running(&format!("--cpus {first} --peer-cpus {last}"));
    for (end, cpu) in [(&ends.active, first), (&ends.passive, last)] {
        wait_for_traffic(end);
        let status = std::fs::read_to_string(format!("/proc/{}/status", end.descendants()[0])).unwrap();
        assert!(status.contains(&format!("Cpus_allowed_list:\t{cpu}\n")), "{status}");
    }
}

#[test]
fn a_cpu_that_the_peer_lacks_fails_both_ends() {
    for end in Ends::start("--peer-cpus 1023 --count 10", "").finish() {
        end.exits(1).complains("cannot run on CPU");
    }
}
