//! Every kind of traffic arrives whole, and is counted as what it is.

use crate::ends::{Ends, healthy_summary, local, own_address};
use crate::support;

#[test]
fn the_command_lines_that_people_use_run_at_both_ends() {
    // Those with many tasks and large buffers have fewer tasks here.
    for line in [
        "-r 127.0.0.2 -q 256 -a 8192 -d16 -t16 -T30",
        "-r 127.0.0.2 -q 256 -a 8192 -d16 -t16 -T30 -o",
        "-r 127.0.0.2 -t 16 -d 4 -q 8448 -v -T 4",
        "-q 1m -d 10 -T 300 -t 2",
        "-r 127.0.0.2 -t 16 -d 32 -q 64 -a 64 -o",
        "-t 1 -q 1K -a 1K -D 1M",
        "-o -t 1 -d 1 -D 1M -M 1 -T 15 --rdma-use-fence=0",
        "-r 127.0.0.2 -D 1024K -t 2 -d 16 -T 10",
        "-d 40000 -c -T 10",
    ] {
        let count = if line.contains("40000") { 50_000 } else { 512 };
        for end in Ends::start(&format!("{line} -T 0 --count {count}"), "").finish() {
            let average = end.is_healthy().average();
            assert!(average[3] > 0.0, "{end}");
            assert_eq!(average[4] + average[5] > 0.0, line.contains("-D"), "{end}");
        }
    }
}

#[test]
fn a_depth_that_the_queues_cannot_hold_runs_with_a_warning() {
    local("-o -q 1m -d 32 --count 100").is_healthy();
    local("-o -q 1m -d 128 --count 200").exits(0).complains("-d 128 may not be reached");
}

#[test]
fn a_run_too_large_for_the_host_is_refused_at_both_ends_with_the_figure() {
    for end in Ends::start("-D 1024K -t 32 -d 65535 -T 10", "").finish() {
        end.exits(1).complains("TiB of memory per end").complains("is available");
    }
}

#[test]
fn each_end_sees_the_other_at_the_address_that_was_asked_for() {
    let (here, there) = (own_address(), own_address());
    let ends = Ends::start(&format!("--json -r {here} -s {there} --count 10"), &format!("--json -r {there}"));
    let [active, passive] = ends.finish().map(|end| end.is_healthy().starts().remove(0));
    assert_eq!([active.local.address, active.peer.address], [here.to_string(), there.to_string()]);
    assert_eq!([passive.peer.address, passive.local.address], [here.to_string(), there.to_string()]);
    assert_eq!(active.options, passive.options);
}

#[test]
fn the_rdma_mode_decides_which_way_the_bytes_go() {
    const REGION: u64 = 3 * 4096;
    for (mode, reads, writes) in [(0, true, true), (1, true, false), (2, false, true)] {
        let summary = healthy_summary(&format!("-o -v -D 4k -I 3 -M {mode} --count 200"));
        let (here, there) = (summary.totals, summary.peer.unwrap().totals);
        assert_eq!((here.rdma_bytes_out > 0, here.rdma_bytes_in > 0), (reads, writes), "-M {mode}");
        assert_eq!((here.rdma_bytes_out, here.rdma_bytes_in), (there.rdma_bytes_in, there.rdma_bytes_out));
        // The first few requests of a pair carry no RDMA.
        assert!(
            (189 * REGION..=200 * REGION).contains(&(here.rdma_bytes_in + here.rdma_bytes_out)),
            "{here:?}"
        );
    }
}

#[test]
fn every_switch_carries_verified_rdma() {
    for switch in [
        "--async",
        "--rdma-use-once 1",
        "--rdma-use-get-mr 1",
        "--rdma-cache-mrs 1",
        "--rdma-use-fence 0",
        "--rdma-use-fence 0 -M 2 --async",
        "--rdma-alignment 13 -I 5",
        "--rdma-use-notify 0 --use-cong-monitor 0",
        "-Q 32",
        "--disable-inq",
        "--always-bursty",
        "--always-bursty -o --async",
        "--busy-poll -t 1",
    ] {
        let summary = healthy_summary(&format!("-v -t 2 -d 4 -a 300 -D 5000 --count 400 {switch}"));
        assert_eq!(summary.totals.acks_received, 400, "{switch}");
        assert!(summary.totals.rdma_bytes_in > 0, "{switch}");
    }
}

#[test]
fn tracing_goes_to_stderr_at_both_ends() {
    for end in Ends::start("-V --count 5", "").finish() {
        assert!(end.exits(0).stderr.lines().count() >= 20, "{end}");
    }
}

#[test]
fn a_local_run_says_first_which_transport_it_took() {
    let unasked = support::run("--local -D 64k --async -v --count 100");
    let first = unasked.exits(0).stdout.lines().next().unwrap();
    assert!(
        first.contains("kernel's RDS (") || (first.contains("soft") && first.contains("because")),
        "{unasked}"
    );
    let asked = local("--count 100");
    assert!(asked.is_healthy().prints("p90").stdout.lines().next().unwrap().contains("soft"), "{asked}");
}

#[test]
fn a_run_between_two_ends_never_falls_back_to_soft() {
    // No kernel has RDS over InfiniBand on the loopback interface.
    let [active, passive] = Ends::start("--json --transport rds-ib --count 10", "--json").finish();
    let cause = active.exits(1).summary().error.unwrap();
    assert_eq!(passive.exits(1).summary().error.unwrap(), format!("the peer refused: {cause}"));
}
