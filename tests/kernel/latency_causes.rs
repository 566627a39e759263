//! The cause of the tail and `--breakdown` on rds_tcp, with delays that netem makes.

use rds_stress::testing::{Summary, TailCause};

use crate::runner::{Test, tests};
use crate::support::{Process, command};

pub(crate) const TESTS: &[Test] = tests![
    a_delay_each_way_goes_to_the_path_alone: [RdsTcp, Alone],
    jitter_is_a_tail_of_the_path: [RdsTcp, Alone],
];

fn run_with_netem(impairment: &str) -> Summary {
    let mut command = command("--local --lab --json -o --breakdown --count 60 --warmup 1 --netem");
    command.arg(impairment);
    let summary = Process::spawn(command).finish().exits(0).summary();
    assert_eq!(summary.transport.as_deref(), Some("rds-tcp"));
    println!("{impairment}: {:?}, {:?}", summary.tail_cause, summary.traffic.breakdown);
    summary
}

/// The delays are long, so that a slow guest's own time is small beside them.
fn a_delay_each_way_goes_to_the_path_alone() {
    let [short, long] =
        ["delay 20ms", "delay 220ms"].map(|delay| run_with_netem(delay).traffic.breakdown.unwrap().median);
    assert!(((long.path_us - short.path_us) / 400_000.0 - 1.0).abs() < 0.05, "{short:?}, {long:?}");
    assert!(
        ((long.rtt_us - long.path_us) - (short.rtt_us - short.path_us)).abs() < 20_000.0,
        "{short:?}, {long:?}"
    );
    assert!(long.peer_queue_us > Some(0.0) && long.own_queue_us > Some(0.0), "{long:?}");
}

fn jitter_is_a_tail_of_the_path() {
    let summary = run_with_netem("delay 200ms 190ms");
    assert_eq!(summary.tail_cause, Some(TailCause::Path), "{summary:?}");
}
