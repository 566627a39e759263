//! The parent's side of the RDS test. A `backend` sets a transport up, and `launch` forks the tasks.

pub mod backend;
pub mod launch;
mod perfdata;
pub mod ports;
pub mod profile;
pub mod table;

pub use rds_stress_core::stress::{engine, plan, task, transport};
