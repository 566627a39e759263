//! Failures, units and text: what every other module needs. Nothing here knows about RDS.

pub mod failure;
pub mod lines;
pub mod stdout;
pub mod text;
pub mod units;
