//! rds_tcp between two network namespaces.

use nix::sys::signal::{Signal, kill};
use rds_stress::testing::FaultKind;

use crate::ends::{COUNT, Endpoints};
use crate::lab::{Counter, Lab};
use crate::runner::{Test, tests};
use crate::support::wait_until;

pub(crate) const TESTS: &[Test] = tests![
    messages_cross_on_ipv4: [RdsTcp],
    messages_cross_on_ipv6: [RdsTcp],
    the_paths_that_carried_traffic_are_counted_without_privilege: [RdsTcp],
    async_is_done_by_zero_copy_completions: [RdsTcp],
    zero_copy_waits_when_the_memlock_limit_is_reached: [RdsTcp],
    congestion_passes_with_the_monitor_and_without: [RdsTcp],
    small_socket_buffers_give_the_c_tools_warning: [RdsTcp],
    tasks_cancel_what_they_sent_once_the_parent_has_aborted: [RdsTcp],
    a_cold_start_counts_as_lost_only_what_the_kernel_did_not_deliver: [RdsTcp],
];

fn messages_cross_on_ipv4() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    // Many tasks first: at first contact the kernel can reorder what is sent too early.
    for options in ["-t 8 -d 8 -a 256", "--transport rds-tcp", "-o -q 20000 -d 4", "-d 4 --always-bursty"] {
        let arrivals = Counter::watch("tcp_data_ready_calls");
        link.passes("rds-tcp", options);
        assert!(arrivals.growth() > 0, "{options}");
    }
}

fn messages_cross_on_ipv6() {
    let mut lab = Lab::enter();
    let summary = lab.tcp6().passes("rds-tcp", "-t 2 -d 4 -q 200");
    assert_eq!(summary.totals.requests_received, COUNT);
}

fn the_paths_that_carried_traffic_are_counted_without_privilege() {
    let mut lab = Lab::enter();
    for mut link in [lab.tcp(), lab.tcp6()] {
        link.active.wrapper = "setpriv --bounding-set=-all";
        // A socket's port chooses its path by a hash, so even many tasks may leave some paths idle.
        for (options, expected) in [("-t 10", 2..=8), ("-t 1", 1..=1)] {
            let summary = link.passes("rds-tcp", options);
            for end in [&summary, summary.peer.as_ref().unwrap()] {
                let paths = end.tcp_paths.as_ref().unwrap();
                assert!(expected.contains(&paths.carried_traffic) && end.resets == 0, "{options}: {end:?}");
            }
        }
    }
}

fn async_is_done_by_zero_copy_completions() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    for options in ["", "-t 2 -d 8 -q 5000"] {
        let copied = Counter::watch("copy_from_user");
        let ends = link.start(&format!("--async -v --count {COUNT} {options}")).finish();
        assert_eq!(ends.both_pass("rds-tcp").totals.acks_received, COUNT);
        for end in ends.both() {
            end.prints("using zero-copy completions");
        }
        // Only the few bytes with which a silent peer is probed may be copied.
        assert!(copied.growth() < COUNT * 63, "the kernel copied {} bytes", copied.growth());
    }
}

fn zero_copy_waits_when_the_memlock_limit_is_reached() {
    let mut lab = Lab::enter();
    let mut link = lab.tcp();
    link.active.wrapper = "prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock";
    link.passes("rds-tcp", "--async -d 32");
}

/// The receiver is stopped until the kernel has refused a send for congestion.
fn survives_congestion(link: &Endpoints, monitor: u8) {
    let ends = link.start_endless(&format!("-o -q 16k -d 64 --use-cong-monitor {monitor}"));
    let (task, refusals) = (ends.passive.descendants()[0], Counter::watch("cong_send_error"));
    kill(task, Signal::SIGSTOP).unwrap();
    wait_until("the port is congested", || refusals.growth() > 0);
    kill(task, Signal::SIGCONT).unwrap();
    ends.wait_for_traffic();
    ends.interrupt().both_pass("rds-tcp");
}

fn congestion_passes_with_the_monitor_and_without() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    lab.limit_buffers(64 << 10);
    survives_congestion(&link, 1);
    survives_congestion(&link, 0);
}

fn small_socket_buffers_give_the_c_tools_warning() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    lab.limit_buffers(8 << 10);
    for end in link.start_with("", &format!("-v -d 16 --count {COUNT}")).finish().both() {
        end.exits(0).complains("getsockopt(SNDBUF) returned 16384, we wanted 34784 * 2");
    }
}

fn tasks_cancel_what_they_sent_once_the_parent_has_aborted() {
    let mut lab = Lab::enter();
    let link = lab.tcp();
    let ends = link.start_with("", "-t 2 -d 8 --warmup 0 --abort-after 0.5 --cancel-sent-to").finish();
    ends.active.exits(-(Signal::SIGALRM as i32));
    let report = format!("RDS_CANCEL_SENT_TO({}:", link.passive.address);
    let reports =
        ends.active.stdout.lines().filter(|line| line.starts_with(&report) && line.ends_with(" msec"));
    assert_eq!(reports.count(), 2 * 2, "{}", ends.active);
    ends.passive.exits(1);
}

/// Linux 6.12 reorders messages in about half of these runs, and now and then never delivers one.
fn a_cold_start_counts_as_lost_only_what_the_kernel_did_not_deliver() {
    let mut lab = Lab::enter();
    for _ in 0..4 {
        let link = lab.tcp();
        let [queued, pings, delivered] = ["send_queued", "send_pong", "recv_queued"].map(Counter::watch);
        let ends = link.start("--cold -t 4 -d 4 -q 8448 -v --keep-going --warmup 0 --count 160").finish();
        let undelivered = queued.growth() - pings.growth() - delivered.growth();
        let faults = ends.both().map(|end| end.summary().faults);
        let count = |kind| faults.iter().map(|faults| faults.of(kind)).sum::<u64>();
        println!("{} reordered, {undelivered} undelivered", count(FaultKind::Reordered));
        // The kernel's count also has the probes that were on their way when the sockets closed.
        assert!(count(FaultKind::Lost) <= undelivered, "{}", ends.active);
        let is_faulty = count(FaultKind::Lost) + count(FaultKind::Reordered) > 0;
        let summary = ends.active.exits(is_faulty.into()).summary();
        for end in [&summary, summary.peer.as_ref().unwrap()] {
            let has_evidence = end.evidence.iter().any(|it| !it.history.is_empty() && it.tables.is_some());
            assert_eq!(has_evidence, is_faulty, "{end:?}");
        }
    }
}
