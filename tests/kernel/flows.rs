//! Bulk transfers beside small messages, on two lanes of soft-RoCE between two guests.

use rds_stress::testing::Socket;

use crate::pair::Guest;
use crate::runner::{Test, tests};

pub(crate) const TESTS: &[Test] = tests![
    two_flows_have_a_connection_and_a_gate_each: [TwoGuests],
];

const BULK: &str = "bulk: -o -D 1M -M 1 -Q 2";
/// An emulated guest reaches this rate.
const SMALL: &str = "small: -q 256 -a 256 --rate 5";

fn two_flows_have_a_connection_and_a_gate_each() {
    let guest = Guest::on_roce();
    let run =
        |name, gate| guest.start_end(name, "-T 10", &[BULK, &format!("{SMALL} --max-rtt {gate}")]).finish();
    let summary = run("met", "p99=1min").is_healthy().summary();
    assert_eq!(summary.transport.as_deref(), Some("rds-ib"));
    let [bulk, small] = [0, 1].map(|flow| &summary.flows[flow].traffic);
    let moved = if guest.is_active() { bulk.totals.rdma_bytes_out } else { bulk.totals.rdma_bytes_in };
    assert!(moved >= 1 << 20 && small.rtt_us.samples > 0 && bulk.seconds == small.seconds, "{summary:?}");
    assert_eq!(small.totals.rdma_bytes_in + small.totals.rdma_bytes_out, 0);
    println!(
        "bulk: {:.1} MiB/s; small: {:.1}/s, {:?}",
        bulk.throughput() / 1048576.0,
        small.rate,
        small.rtt_us
    );

    let connections = Socket::open().unwrap().connections().unwrap();
    let mut lanes = Vec::from_iter(connections.iter().filter(|it| it.connected).map(|it| it.tos));
    lanes.sort();
    assert_eq!(lanes, [0, 2], "{connections:?}");

    let missed = run("missed", "p99=1us");
    if guest.is_active() {
        missed.exits(4).complains("gate missed: flow small: corrected RTT p99 is");
    } else {
        missed.is_healthy();
    }
    guest.barrier("done");
}
