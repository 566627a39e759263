//! What a result file may hold at most.
//!
//! Each limit lies above what a run of 240 hours or a mesh of 256 hosts needs.

pub(crate) const MIB: usize = 1 << 20;

pub(crate) const FILE_BYTES: u64 = 2 << 30;
/// This bounds a line of text, and a JSON record however it is laid out.
pub(crate) const LINE_BYTES: usize = 8 * MIB;
/// This bounds a label, the names of a test and a host, and a key or value of a point.
pub(crate) const NAME_BYTES: usize = 1024;
/// The deepest record that rds-stress writes has five levels.
pub(crate) const NESTING: usize = 16;
/// Each flow of a run counts as one.
pub(crate) const RUNS: usize = 250_000;
/// A row of a table counts as a record.
pub(crate) const RECORDS: usize = 4_000_000;

/// The last three bound a stretch without any result, so that an endless stream of something else
/// is refused long before it reaches the size of a file.
pub(crate) const GAP_BYTES: usize = 16 * MIB;
pub(crate) const GAP_LINES: usize = 250_000;
pub(crate) const GAP_ZEROS: usize = 32 * MIB;
