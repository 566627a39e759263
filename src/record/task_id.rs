//! The number of a task.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A task's number at its end, from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskId(pub u16);

impl TaskId {
    pub fn all(tasks: u16) -> impl Iterator<Item = Self> + Clone {
        (0..tasks).map(Self)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
