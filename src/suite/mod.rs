//! The tests of `rds-stress suite`, and what runs them.
//!
//! A [`Case`] on one [`Transport`] is a test. Every test runs in a process of its own, so a case may
//! block, leak, panic or change its process as it likes. RDS's bind table, congestion maps and
//! counters belong to the whole host, so tests run one at a time.

mod case;
pub mod catalogue;
mod connection;
mod context;
mod contract;
pub mod hunt;
pub mod isolation;
pub mod kernel_log;
pub mod lab;
mod link;
mod outcome;
mod peer;
mod pipe;
mod resources;
mod run;
pub mod selection;
pub mod site;
mod traffic;

pub use case::{Case, Impact, Reach, Transport};
pub use context::CaseContext;
pub use lab::{LabLink, Namespace};
pub use link::{End, Link};
pub use outcome::{
    Outcome, Pass, Step, Stop, expect, expect_eq, expect_error, fail, precondition, skip, wait_until,
};
pub use run::{Run, RunParser};
