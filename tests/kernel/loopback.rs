//! The loopback transport, and what is the same on every transport.

use nix::sys::signal::Signal;

use crate::ends::{COUNT, Endpoint, Endpoints};
use crate::lab::{Counter, Lab};
use crate::runner::{Test, tests};
use crate::support::{run, start};

pub(crate) const TESTS: &[Test] = tests![
    messages_of_every_shape_go_through_the_kernel: [Rds],
    both_ends_may_have_one_address: [Rds],
    soft_runs_on_ipv6_with_the_longer_header: [],
    a_local_run_takes_the_kernel_unless_it_cannot_do_what_is_asked: [Rds],
    perfdata_has_a_name_for_every_column_and_shows_the_kernels_counters: [Rds],
    a_task_asleep_in_the_kernel_wakes_to_report_a_stall: [Rds],
];

fn messages_of_every_shape_go_through_the_kernel() {
    let mut lab = Lab::enter();
    let link = lab.loopback();
    lab.limit_buffers(8 << 20);
    for options in ["", "-t 4 -d 8 -a 256", "-q 63", "-o -q 1m", "-t 2 -d 4 --always-bursty"] {
        let delivered = Counter::watch("recv_delivered");
        let totals = link.passes("rds-loopback", options).totals;
        assert_eq!(totals.requests_received, if options.contains("-o") { 0 } else { COUNT });
        assert!(delivered.growth() >= 2 * (totals.requests_sent + totals.requests_received), "{options}");
    }
}

fn both_ends_may_have_one_address() {
    let mut lab = Lab::enter();
    lab.loopback();
    for address in ["127.0.0.1", "::1"] {
        Endpoints::new(Endpoint::here(address), Endpoint::here(address)).passes("rds-loopback", "-t 2");
    }
}

fn soft_runs_on_ipv6_with_the_longer_header() {
    for listening in ["-p 0", "-p 0 -r ::1"] {
        let passive = start(listening);
        let options = "--transport soft -s ::1 --json -v -D 4k -t 2 --warmup 0 --count 200";
        let active = run(&format!("{options} -p {}", passive.port()));
        let start = active.is_healthy().starts().remove(0);
        assert_eq!((start.peer.address.as_str(), start.options["ack_bytes"].as_u64()), ("::1", Some(96)));
        passive.finish().is_healthy();
    }
}

fn a_local_run_takes_the_kernel_unless_it_cannot_do_what_is_asked() {
    let mut lab = Lab::enter();
    lab.loopback();
    run("--local --count 20")
        .is_healthy()
        .prints("local run on the kernel's RDS (rds-loopback on 127.0.0.1)");
    let fallback = run("--local -r 127.0.0.1 --count 20 -D 4k");
    fallback
        .is_healthy()
        .prints("local run on the soft transport")
        .prints("because rds-loopback has no RDMA");
}

fn perfdata_has_a_name_for_every_column_and_shows_the_kernels_counters() {
    let mut lab = Lab::enter();
    let ends = lab.loopback().start_with("", &format!("--show-perfdata --count {COUNT}")).finish();
    for end in ends.both() {
        let mut lines = end.is_healthy().stdout.lines().filter_map(|line| line.strip_prefix("::"));
        let names: Vec<_> = lines.next().unwrap().split(',').collect();
        let rows: Vec<Vec<f64>> =
            lines.map(|row| row.split(',').map(|figure| figure.parse().unwrap()).collect()).collect();
        assert!(rows.iter().all(|row| row.len() == names.len()), "{end}");
        for name in ["req_sent:count", "recv_delivered:count", "send_queued:count"] {
            let column = names.iter().position(|found| *found == name).unwrap();
            assert!(rows.iter().any(|row| row[column] > 0.0), "no {name} from {end}");
        }
    }
}

fn a_task_asleep_in_the_kernel_wakes_to_report_a_stall() {
    let mut lab = Lab::enter();
    let ends = lab.loopback().start_with("--stall-timeout 0 --json", "--json --warmup 0 --stall-timeout 10");
    ends.wait_for_traffic();
    let task = ends.passive.descendants()[0];
    nix::sys::signal::kill(task, Signal::SIGSTOP).unwrap();
    for end in ends.finish().both() {
        let error = end.exits(1).summary().error.unwrap();
        assert!(error.contains("waits for an ack"), "{end}");
    }
}
