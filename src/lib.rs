//! The inside of the `rds-stress` program. **Nothing here is a public interface**: it is a library
//! only so that the binary, the tests and the fuzzers can share it, and it changes without notice.
#![doc(hidden)]

pub mod cli;
pub mod commands;
pub mod control;
pub mod output;
pub mod results;
pub mod session;
pub mod stress;
pub mod suite;
pub mod supervisor;
pub mod verbs;

pub use rds_stress_core::{host, record, stats, sys, util, wire, worker};
