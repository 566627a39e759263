//! One file or folder for each thing that a user can ask for.

pub mod compare;
pub mod report;
