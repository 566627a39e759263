//! The RDS test, whose tasks exchange requests and acks and check all that arrives.
//!
//! A `plan` says what to send. In the parent, a `backend` sets a transport up and `launch` forks the tasks. In
//! a task, an `engine` decides and checks what is sent, a `transport` moves it, and `task` is the loop that
//! joins the two.

pub(crate) mod backend;
pub(crate) mod engine;
pub(crate) mod launch;
mod perfdata;
pub(crate) mod plan;
pub(crate) mod ports;
pub(crate) mod profile;
pub(crate) mod table;
pub(crate) mod task;
pub(crate) mod transport;
pub(crate) mod wire;
