//! The lower half of the `rds-stress` program: all that a task runs, and all that it shares with its
//! parent. It is a crate of its own so that a quick build can optimise it and nothing else.
//!
//! **Nothing here is a public interface**, and it changes without notice.
#![doc(hidden)]

pub mod host;
pub mod record;
pub mod stats;
pub mod stress;
pub mod sys;
pub mod util;
pub mod wire;
pub mod worker;
