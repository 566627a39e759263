//! One of the two guests of `tests/kernel/guest --pair`, both of which run the same test.

use crate::lab::shell;
use crate::support::{Process, start, start_flows, wait_until};

pub(crate) const PASSIVE: &str = "192.0.2.1";

pub(crate) struct Guest {
    index: String,
}

impl Guest {
    /// Puts soft-RoCE on the link between the guests.
    pub(crate) fn on_roce() -> Self {
        let index = std::env::var("GUEST_INDEX").expect("run this under tests/kernel/guest --pair");
        shell("modprobe -a rdma_rxe rds_rdma && rdma link add rxe0 type rxe netdev eth0");
        Self { index }
    }

    pub(crate) fn is_active(&self) -> bool {
        self.index == "2"
    }

    /// Returns once the other guest has come to the same point.
    pub(crate) fn barrier(&self, point: &str) {
        let share = std::env::var("GUEST_SHARE").unwrap();
        std::fs::write(format!("{share}/{point}{}", self.index), "").unwrap();
        wait_until(point, || {
            ["1", "2"].iter().all(|guest| std::fs::exists(format!("{share}/{point}{guest}")).unwrap())
        });
    }

    /// Starts this guest's end of the run called `name`. Both ends write JSON.
    pub(crate) fn start_end(&self, name: &str, options: &str, flows: &[&str]) -> Process {
        let passive = (!self.is_active()).then(|| start(&format!("--json -r {PASSIVE}")));
        passive.iter().for_each(|passive| _ = passive.port());
        self.barrier(name);
        passive.unwrap_or_else(|| start_flows(&format!("--json -s {PASSIVE} {options}"), flows))
    }
}
