//! The simulated and the soft transport keep the contract of `Transport`.

#[path = "../../tests/support/contract.rs"]
mod contract;

use std::time::Duration;

use contract::{Pair, REGION, workload};

use crate::model::audit::Audit;
use crate::model::network::{Network, Node, Port};
use crate::model::protocol::congested_network;
use crate::stress::plan::Workload;
use crate::sys::time::Moment;

fn simulated() -> Pair<Port> {
    let network = Network::new(1, Audit::default());
    network.borrow_mut().impairments = congested_network();
    Pair::new([Node::active(0), Node::passive(0)].map(|node| Port::new(&network, node)), move || {
        let mut network = network.borrow_mut();
        network.now = network.now + Duration::from_micros(50);
        network.now
    })
}

fn soft() -> Pair<crate::stress::transport::soft::Soft> {
    Pair::new(
        crate::model::soft::pair(&Workload { rdma_bytes: REGION.len as u32, ..workload() }).0,
        Moment::now,
    )
}

macro_rules! conforms {
    ($($transport:ident),*) => {$(
        mod $transport {
            conforms!($transport: messages_arrive_whole_and_in_order each_notified_send_completes_once);
            conforms!($transport: rdma_moves_the_bytes_both_ways keys_and_bounds_are_checked);
        }
    )*};
    ($transport:ident: $($check:ident)*) => {$(
        #[test]
        fn $check() {
            super::contract::$check(super::$transport());
        }
    )*};
}

conforms!(simulated, soft);
