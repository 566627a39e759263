//! Renders what happens in a run.

pub mod record;
