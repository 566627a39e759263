//! What this host says of itself, and whether it has the resources for a run.

mod attributes;
mod cgroups;
pub mod contention;
mod cpu_model;
mod cpus;
mod devices;
mod identity;
pub mod kernel_log;
mod memory;
pub mod net;
pub mod network_meter;
mod rds_settings;

pub use cpus::{CpuList, allowed_cpus, pin, pin_to_node};
pub use identity::{boot_id, describe};
pub use memory::check_memory;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::util::failure::{Failure, Result};

/// Returns a number that nobody can guess.
pub fn random() -> u64 {
    getrandom::u64().expect("Linux always has random numbers")
}

/// Raises the limit on open files as far as is allowed, and refuses if that is less than `needed`.
pub fn check_descriptors(needed: u64) -> Result<()> {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return Ok(()) };
    if needed <= soft || (needed <= hard && setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok()) {
        return Ok(());
    }
    let cause = format!("the run needs {needed} open files, and the limit is {hard}");
    Err(Failure::new(cause).cure("raise it with 'ulimit -n', or lower -t"))
}
