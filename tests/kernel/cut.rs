//! A link that is cut under RDMA. Both guests of `tests/kernel/guest --pair` run this test.

use std::time::Duration;

use crate::lab::shell;
use crate::pair::Guest;
use crate::runner::{Test, tests};
use crate::support::{Output, wait_until};

pub(crate) const TESTS: &[Test] = tests![
    a_cut_link_ends_in_recovery_or_a_stall_report: [TwoGuests],
];

fn has_rdma(output: &Output, after: usize) -> bool {
    output.intervals().iter().skip(after).any(|row| row.traffic.totals.rdma_bytes_in > 0)
}

fn a_cut_link_ends_in_recovery_or_a_stall_report() {
    let guest = Guest::on_roce();
    let end = guest.start_end("first", "-D 64k --async -v --warmup 0 --stall-timeout 20", &[]);
    if guest.is_active() {
        end.wait_for("RDMA", |output| has_rdma(output, 0).then_some(()));
        shell("ip link set eth0 down");
        end.wait_for_silence(Duration::from_secs(3));
        shell("ip link set eth0 up");
        let restored = end.output().intervals().len() + 1;
        wait_until("the run has recovered or ended", || {
            !end.is_running() || has_rdma(&end.output(), restored)
        });
        if end.is_running() {
            end.signal(nix::sys::signal::Signal::SIGINT);
        }
    }
    let output = end.finish();
    let summary = output.summary();
    match &summary.error {
        None => assert!(output.exits(0).summary().outages.count > 0, "{output}"),
        Some(error) => {
            assert!(error.contains("stalled: "), "{output}");
            output.exits(1);
        }
    }
    println!(
        "after the cut: {}, {} retries",
        summary.error.as_deref().unwrap_or("recovered"),
        summary.retries
    );
    guest.barrier("done");
}
