//! Why a command did not succeed: one sentence for people and an exit status for scripts.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// An exit status. Scripts depend on these numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status(pub u8);

impl Status {
    pub const OK: Self = Self(0);
    /// The run was refused or broke.
    pub const FAILED: Self = Self(1);
    pub const USAGE: Self = Self(2);
    /// The socket buffers cannot hold a burst.
    pub const NO_ROOM_FOR_BURST: Self = Self(3);
    /// The run was sound, but missed a gate or regressed.
    pub const MISSED: Self = Self(4);

    /// The shell's convention for work that a signal cut short.
    pub const fn signalled(signal: u8) -> Self {
        Self(128 | signal)
    }

    /// Shows the failure, if there is one.
    pub fn of(outcome: Result<()>) -> Self {
        outcome.inspect_err(Failure::show).map_or_else(|failure| failure.status, |()| Self::OK)
    }

    pub const fn is_signal(self) -> bool {
        self.0 > 128
    }
}

/// The message gives the cause and, where there is one, the cure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self::with_status(Status::FAILED, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::with_status(Status::USAGE, message)
    }

    /// Prints it on stderr. Parts of it may have come from a peer.
    pub fn show(&self) {
        let lines: Vec<_> = self.message.lines().map(crate::text::printable).collect();
        crate::text::warn(format_args!("rds-stress: {}", lines.join("\n")));
    }

    pub fn interrupted(signal: u8) -> Self {
        let name = nix::sys::signal::Signal::try_from(i32::from(signal))
            .map_or("a signal", |signal| signal.as_str());
        Self::with_status(Status::signalled(signal), format!("cut short by {name}"))
    }

    pub fn with_status(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

/// Turns a lower-level error into a [`Failure`] that says what was being attempted.
pub trait Context<T> {
    /// `attempt` completes "cannot ...".
    fn cannot(self, attempt: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn cannot(self, attempt: impl Display) -> Result<T> {
        self.map_err(|error| Failure::new(format!("cannot {attempt}: {error}")))
    }
}
