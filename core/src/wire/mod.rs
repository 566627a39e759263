//! Bytes to values and back. Nothing here does I/O, and no input can make it panic.

pub mod header;
pub mod pattern;
pub mod probe;
