//! The real binary at both ends of the soft transport. None of this needs RDS or privilege.

#[path = "../support/mod.rs"]
mod support;

mod classic;
mod ends;
mod faults;
mod measuring;
mod mock;
mod passive;
mod processes;
mod resets;
mod results;
mod strangers;
mod sweeps;
mod workloads;
