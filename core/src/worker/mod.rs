//! What all forked workers have in common, whatever they send: the pool that owns them, their link
//! to the parent, and the schedule and pace that they keep. No worker outlives its pool.

pub mod child;
mod finding;
pub mod history;
mod liveness;
mod pacer;
pub mod parent_link;
mod pool;
mod progress;
mod schedule;

pub use finding::{Fault, Finding, Waiting};
pub use liveness::Liveness;
pub use pacer::Pacer;
pub use pool::{Orphans, Placement, WorkerId, WorkerPool};
pub use progress::Progress;
pub use schedule::{Pace, Schedule, ordinary_silence};
