//! Bytes to values and back. Nothing here does I/O, and no input can make it panic.

pub mod block;
pub mod channel;
pub mod header;
pub mod json_options;
pub mod pattern;
pub mod probe;
