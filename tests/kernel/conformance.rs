//! The kernel's transport keeps the contract of `Transport`.

use rds_stress::testing::{Kernel, Moment, Rds, Route, rds};

use crate::lab::shell;
use crate::runner::{Test, tests};
use crate::support::contract::{Pair, messages_arrive_whole_and_in_order, workload};

pub(crate) const TESTS: &[Test] = tests![
    loopback_messages_arrive_whole_and_in_order: [Rds],
];

/// The loopback transport has neither notices nor RDMA.
fn loopback_messages_arrive_whole_and_in_order() {
    shell("modprobe rds");
    let (workload, any) = (workload(), "127.0.0.1:0".parse().unwrap());
    let kernel = Kernel::probe(&workload, any, any).unwrap();
    let mut free = (20_000..30_000).filter_map(|port| {
        let address = rds_stress::testing::with_port(any, port);
        Some((address, rds::bind(&kernel, &workload, address).unwrap()?))
    });
    let [(local, near), (peer, far)] = [(); 2].map(|()| free.next().unwrap());
    let route = Route { local, peer };
    let ends = [(near, route), (far, route.reversed())]
        .map(|(socket, route)| Rds::new(socket, kernel, route, &workload, None).unwrap());
    messages_arrive_whole_and_in_order(Pair::new(ends, Moment::now));
}
