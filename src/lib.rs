//! The inside of the `rds-stress` program. **Nothing here is a public interface**: it is a library
//! only so that the binary, the tests and the fuzzers can share it, and it changes without notice.
#![doc(hidden)]

pub mod cli;
pub mod commands;
pub mod control;
pub mod engine;
pub mod failure;
pub mod host;
pub mod net;
pub mod plan;
pub mod report;
pub mod results;
pub mod stats;
pub mod supervisor;
pub mod sys;
pub mod task;
pub mod text;
pub mod time;
pub mod transport;
pub mod units;
pub mod verbs;
pub mod wire;
