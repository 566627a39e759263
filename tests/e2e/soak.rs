//! Watching a long run: rows that had faults, the summary so far, a hang-up and a crash.

use nix::sys::signal::Signal;
use rds_stress::testing::{EventKind, Evidence};

use crate::support::{BINARY, Process, command_behind, run, start};

const ENDLESS: &str = "--local --transport soft --warmup 0";

#[test]
fn a_row_that_had_faults_says_so() {
    run(&format!("{ENDLESS} --count 200 --keep-going --inject duplicate=0.2"))
        .exits(1)
        .prints("in that row: ");
}

#[test]
fn sigusr1_gives_the_summary_so_far_and_the_run_goes_on() {
    let process = start(&format!("{ENDLESS} --interval 1h --json"));
    process.wait_for_text("measuring");
    let so_far = crate::support::poll(|| {
        process.signal(Signal::SIGUSR1);
        process.output().events().into_iter().find_map(|event| match event.kind {
            EventKind::SoFar { summary } if summary.traffic.totals.acks_received > 0 => Some(summary),
            _ => None,
        })
    });
    process.signal(Signal::SIGINT);
    let output = process.finish();
    let (whole, intervals) = (output.exits(0).summary().traffic.totals, output.intervals());
    assert!(whole.acks_received >= so_far.unwrap().traffic.totals.acks_received);
    assert_eq!(Vec::from_iter(intervals.iter().map(|interval| interval.traffic.totals)), [whole]);
}

#[test]
fn a_hang_up_ends_a_run_with_its_summary() {
    // The tests themselves may run under nohup.
    let options = format!("{ENDLESS} --interval 50ms --json");
    let process = Process::spawn(command_behind("env --default-signal=HUP", BINARY, &options));
    process.wait_for("traffic", |output| {
        output.intervals().iter().position(|row| row.traffic.totals.acks_received > 0)
    });
    process.signal_group(Signal::SIGHUP);
    assert!(process.finish().exits(0).summary().peer.unwrap().ok);
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let process = Process::spawn(command_behind("nohup", BINARY, &format!("{ENDLESS} -T 1h --json")));
    process.wait_for_text("measuring");
    process.signal_group(Signal::SIGHUP);
    // The status names the first signal that the run has taken.
    process.signal(Signal::SIGTERM);
    process.finish().exits(128 + Signal::SIGTERM as i32);
}

#[test]
fn the_history_of_a_task_outlives_its_crash() {
    let process = start(&format!("{ENDLESS} --interval 50ms --json"));
    process.wait_for("traffic", |output| {
        output.intervals().iter().position(|row| row.traffic.totals.acks_received > 0)
    });
    nix::sys::signal::kill(*process.descendants().last().unwrap(), Signal::SIGKILL).unwrap();
    let summary = process.finish().exits(1).summary();
    let mut evidence = summary.evidence.iter().chain(&summary.peer.as_ref().unwrap().evidence);
    let is_of_crash = |it: &&Evidence| it.found_here && it.incident.text.contains("SIGKILL");
    assert!(!evidence.find(is_of_crash).unwrap().history.is_empty(), "{summary:?}");
}
