//! The tasks of the RDS test, which exchange requests and acks and check all that arrives.
//!
//! A `plan` says what to send, an `engine` decides and checks it for one task, a `transport` moves
//! it, and `task` is the loop that joins the two.

pub mod engine;
pub mod plan;
pub mod task;
pub mod transport;
