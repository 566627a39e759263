//! What tasks count, and how the parent reads it.

mod histogram;
pub mod sample;
mod shared;
mod snapshot;
mod stages;

pub use histogram::{Distribution, Extremes, Recorder};
pub use shared::{Counter, Gap, Stats};
pub use snapshot::{Counts, Snapshot};
pub use stages::{StageSums, StageTable, Stages};
