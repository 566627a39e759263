//! Once a run is under way, nothing is allocated.

use std::hint::black_box;
use std::time::Duration;

use crate::model::network::Impairments;
use crate::model::protocol::congested_network;
use crate::model::simulation::Scenario;
use crate::model::soft::SoftRun;
use crate::sys::counting_allocator::CountingAllocator;

#[test]
fn the_counter_sees_allocation_and_growth() {
    let (mut bytes, allocations) = CountingAllocator::during(|| black_box(vec![0u8; 1]));
    assert_eq!((allocations, CountingAllocator::during(|| bytes.reserve(100)).1), (1, 1));
}

#[test]
fn the_engine_and_its_loop_never_allocate_even_to_retry() {
    for options in [
        "-t 3 -d 8",
        "-t 3 -d 8 -v",
        "-t 3 -d 8 --breakdown",
        "-t 2 -d 8 -D 4k --async --rdma-key-o-meter -v",
        "-d 4 -D 4k --rdma-use-fence 0",
        "-t 2 -d 4 --rate 50000 --poisson",
        "-t 2 -d 4 --always-bursty",
    ] {
        let impairments = Impairments { dropped: 0.1, ..congested_network() };
        Scenario { impairments, share: u64::MAX, ..Scenario::new(options) }.play(|run| {
            run.run_for(Duration::from_millis(120));
            assert!(run.totals(false).acks_received > 100, "{options}");
            assert_eq!(run.allocations, 0, "{options}");
        });
    }
}

#[test]
fn the_soft_transport_does_not_allocate_once_connected() {
    for options in
        ["", "-d 64 -q 8k", "-d 8 --breakdown", "-d 8 -D 16k --async -v", "-d 4 -D 4k --rdma-use-fence 0"]
    {
        SoftRun::play(options, |run| {
            assert_eq!(CountingAllocator::during(|| run.exchange(1000)).1, 0, "{options}");
        });
    }
}
