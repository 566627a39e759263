//! Tests that run in one process: the task loop on a simulated network, the transports, and the
//! wire formats.

mod allocation;
mod audit;
mod breakdown;
mod comparisons;
mod conformance;
mod detectors;
mod flows;
mod latency;
mod network;
mod outages;
mod parsers;
mod protocol;
mod scheduling;
mod simulation;
mod sizes;
mod soft;
mod vectors;

#[global_allocator]
static ALLOCATOR: crate::sys::counting_allocator::CountingAllocator =
    crate::sys::counting_allocator::CountingAllocator;
mod parents;
mod stuck;
mod whole_runs;
