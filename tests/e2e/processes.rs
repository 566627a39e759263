//! Signals, deaths and stops. `finish` returns only when every process that shares an end's stdout
//! has gone, so each of these tests also shows that nothing is left running.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};

use crate::ends::{Ends, Outage, SIDES, call, listen, outages, wait_for_traffic};
use crate::support;
use crate::support::Process;

#[test]
fn a_signal_ends_an_endless_run_with_success_at_both_ends() {
    for (side, signal) in SIDES.into_iter().flat_map(|side| [(side, Signal::SIGINT), (side, Signal::SIGTERM)])
    {
        for send in [Process::signal, Process::signal_group] {
            let (this, other) = Ends::running("-t 2 -d 4 -D 4k").split(side);
            send(&this, signal);
            for end in [this.finish(), other.finish()] {
                let summary = end.is_healthy().summary();
                assert_eq!(summary.totals.requests_sent, summary.peer.unwrap().totals.acks_sent);
            }
        }
    }
}

#[test]
fn a_timed_run_cut_short_exits_with_128_plus_the_signal_at_both_ends() {
    for (side, signal) in SIDES.into_iter().flat_map(|side| [(side, Signal::SIGINT), (side, Signal::SIGTERM)])
    {
        let (this, other) = Ends::running("-T 1h").split(side);
        this.signal_group(signal);
        for (end, place) in [(this.finish(), ""), (other.finish(), " at the peer")] {
            let summary = end.exits(128 + signal as i32).complains(signal.as_str()).summary();
            assert_eq!(summary.error, Some(format!("cut short by {signal}{place}")));
            assert!(!summary.ok && summary.traffic.totals.acks_received > 0, "{end}");
        }
    }
}

#[test]
fn a_paced_run_cut_short_before_its_first_request_is_not_called_broken() {
    for pace in ["--rate 0.001", "--flow=-d1 --flow=--rate=0.001"] {
        let ends = Ends::start(&format!("--json --interval 100ms -T 1h {pace}"), "--json");
        // Any run that is cut short in its first second is excused, so this one has to outlast that.
        ends.active.wait_for("two seconds", |output| (output.intervals().len() > 20).then_some(()));
        ends.active.signal(Signal::SIGINT);
        for end in ends.finish() {
            end.exits(130).complains("cut short by SIGINT");
        }
    }
}

#[test]
fn ctrl_c_on_a_local_run_reaches_both_ends_at_once_and_prints_the_average() {
    for (time, status) in [("0", 0), ("1h", 130)] {
        let run =
            support::start(&format!("--local --transport soft --warmup 0 --interval 50ms -t 2 -c -T {time}"));
        let has_traffic =
            |row: &str| row.starts_with("   2 ") && row.split_whitespace().nth(7) != Some("0.00");
        run.wait_for("a round trip", |output| output.stdout.lines().any(has_traffic).then_some(()));
        run.signal_group(Signal::SIGINT);
        assert!(run.finish().exits(status).average()[1] > 0.0);
    }
}

#[test]
fn ctrl_c_while_waiting_for_a_client_ends_with_a_summary() {
    let passive = listen("--json");
    passive.port();
    passive.signal(Signal::SIGINT);
    assert!(!passive.finish().exits(130).summary().ok);
}

#[test]
fn a_killed_parent_ends_its_tasks_and_fails_the_other_end() {
    for side in SIDES {
        let (this, other) = Ends::running("-t 3 -D 4k --stall-timeout 0").split(side);
        assert_eq!(this.descendants().len(), 3);
        this.signal(Signal::SIGKILL);
        this.finish().exits(-9);
        assert!(!other.finish().exits(1).complains("has died").summary().ok);
    }
}

#[test]
fn a_killed_local_run_leaves_neither_passive_end_nor_soaker() {
    let run = support::start("--local --transport soft --json --warmup 0 --interval 50ms -t 2 -c");
    wait_for_traffic(&run);
    let processes = run.descendants();
    assert!(processes.len() >= 6, "two tasks at each end, the passive parent and soakers: {processes:?}");
    run.signal(Signal::SIGKILL);
    support::wait_until("all have gone", || !processes.iter().copied().any(support::is_alive));
}

#[test]
fn a_task_that_is_ended_is_named_at_both_ends() {
    let cases = [("", Signal::SIGKILL), ("", Signal::SIGTERM), ("--rate 1k", Signal::SIGTERM)];
    for (side, (pace, signal)) in SIDES.into_iter().flat_map(|side| cases.map(|case| (side, case))) {
        let (this, other) = Ends::running(&format!("-t 2 --stall-timeout 0 {pace}")).split(side);
        kill(this.descendants()[1], signal).unwrap();
        this.finish().exits(1).complains("rds-stress: task ").complains(signal.as_str());
        other.finish().exits(1).complains("at the peer: task ").complains(signal.as_str());
    }
}

#[test]
fn a_task_stopped_for_longer_than_the_stall_timeout_fails_both_ends() {
    for side in SIDES {
        let (this, other) = Ends::running("-t 2 --stall-timeout 3").split(side);
        let task = this.descendants()[0];
        kill(task, Signal::SIGSTOP).unwrap();
        this.finish().exits(1).complains(&format!("(pid {task}) is stopped"));
        other.finish().exits(1).complains(&format!("(pid {task}) is stopped"));
    }
}

#[test]
fn a_stall_names_the_pairs_and_what_they_wait_for() {
    // The passive end would notice its own task, but is told never to.
    let ends = Ends::start("--json --interval 50ms -t 2 --stall-timeout 3", "--stall-timeout 0");
    wait_for_traffic(&ends.active);
    kill(ends.passive.descendants()[0], Signal::SIGSTOP).unwrap();
    for end in ends.finish() {
        end.exits(1).complains("stalled: ").complains("task 1 / peer task ").complains(" waits for ");
    }
}

#[test]
fn a_frozen_peer_is_noticed_without_a_closed_connection() {
    for side in SIDES {
        for freeze in [Process::signal, Process::signal_group] {
            let (this, other) = Ends::running("--stall-timeout 3").split(side);
            freeze(&this, Signal::SIGSTOP);
            other.finish().exits(1).complains("frozen or cut off");
            this.signal_group(Signal::SIGCONT);
            assert!(!this.finish().exits(1).summary().ok);
        }
    }
}

#[test]
fn a_short_stop_is_only_an_outage() {
    const STOP: Duration = Duration::from_secs(1);
    for side in SIDES {
        let (this, other) = Ends::running("").split(side);
        this.signal_group(Signal::SIGSTOP);
        other.wait_for_silence(STOP);
        this.signal_group(Signal::SIGCONT);
        wait_for_traffic(&other);
        other.signal(Signal::SIGINT);
        let [this, other] = [this.finish(), other.finish()];
        // An end that is stopped between an ack and its next request has waited for nothing.
        let has_waited = this.is_healthy().summary().traffic.rtt_us.max > Some(STOP.as_micros() as f64 / 2.0);
        for end in [Some(&other), has_waited.then_some(&this)].into_iter().flatten() {
            let is_the_stop = |Outage { seconds, reset }| !reset && seconds > STOP.as_secs_f64() / 2.0;
            assert!(outages(end.is_healthy()).into_iter().any(is_the_stop), "{end}");
        }
    }
}

#[test]
fn a_final_drain_that_cannot_finish_fails_even_without_a_stall_timeout() {
    let Ends { active, passive } = Ends::running("--stall-timeout 0");
    kill(passive.descendants()[0], Signal::SIGSTOP).unwrap();
    active.signal(Signal::SIGINT);
    for end in (Ends { active, passive }).finish() {
        end.exits(1).complains("drain timed out");
    }
}

#[test]
fn a_closed_stdout_does_not_disturb_the_run() {
    for format in ["--show-latency", "--json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = support::command(&format!("--local --transport soft --count 500 {format}"));
        command.stdout(writer);
        Process::spawn(command).finish().is_healthy();
    }
}

#[test]
fn a_tethered_run_ends_with_its_stdin_and_not_before() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = support::command("-r 127.0.0.1 -p 0 --tether --json");
    command.stdin(Stdio::from(reader));
    let passive = Process::spawn(command);
    let active = call(&passive, "--json --interval 50ms");
    writer.write_all(b"input is not the end\n").unwrap();
    wait_for_traffic(&active);
    drop(writer);
    for end in (Ends { active, passive }).finish() {
        assert!(end.is_healthy().summary().ok);
    }
}

#[test]
fn after_an_abort_each_task_cancels_what_it_sent_to_each_peer() {
    let [active, passive] = Ends::start("-t 2 --abort-after 0.2 --cancel-sent-to", "").finish();
    assert_eq!(
        active.exits(-(Signal::SIGALRM as i32)).stdout.matches("RDS_CANCEL_SENT_TO").count(),
        4,
        "{active}"
    );
    passive.exits(1).complains("has died");
}
