//! Bytes to values and back. Nothing here does I/O, and no input can make it panic.

pub(crate) mod header;
pub(crate) mod pattern;
pub(crate) mod probe;
