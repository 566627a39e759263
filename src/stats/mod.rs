//! What tasks count, and how the parent reads it.

mod histogram;
pub(crate) mod lost_time;
pub(crate) mod sample;
mod shared;
mod snapshot;
mod stages;

pub(crate) use histogram::{Distribution, Extremes, Recorder};
pub(crate) use shared::{Counter, Stats};
pub(crate) use snapshot::{Counts, Snapshot};
pub(crate) use stages::{StageSums, StageTable, Stages};
