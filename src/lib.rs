//! The inside of the `rds-stress` program. **Nothing here is a public interface**: it is a library
//! only so that the binary, the tests and the fuzzers can share it, and it changes without notice.
#![doc(hidden)]

pub mod failure;
pub mod report;
pub mod sys;
pub mod text;
pub mod units;
