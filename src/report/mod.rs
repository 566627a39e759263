//! Renders what happens in a run.

pub mod html;
pub mod record;
