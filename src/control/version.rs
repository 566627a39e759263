//! Whether two of our ends can work together. They can if they have the same [`PROTOCOL`].

use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::record::Role;
use crate::text::printable;

/// Raise this with every change to the messages, to the options of a plan, or to what the tasks exchange.
pub const PROTOCOL: u32 = 4;

/// This program, as `--version` prints it.
pub(crate) const PROGRAM: &str = concat!("rds-stress ", env!("CARGO_PKG_VERSION"));

/// The first frame from each end. Its form must never change.
///
/// On the wire it is an offer of a test that has the program's name. Version 3.0.0 answers nothing but
/// offers, and refuses this one with "too old for 'rds-stress 4.0.0'".
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, tag = "message", rename = "offer")]
pub struct Introduction {
    #[serde(rename = "version")]
    pub protocol: u32,
    #[serde(rename = "test")]
    pub program: String,
}

impl Introduction {
    pub fn ours() -> Self {
        Self { protocol: PROTOCOL, program: PROGRAM.into() }
    }

    /// Fails unless this end can work with the sender, whose role is `role`.
    pub(crate) fn check(&self, role: Role) -> Result<()> {
        if self.protocol == PROTOCOL { Ok(()) } else { Err(self.mismatch(role)) }
    }

    /// Both ends print this, so it names them by their roles.
    pub(crate) fn mismatch(&self, role: Role) -> Failure {
        // Only one release does not introduce itself.
        let program = if self.protocol < 4 { "rds-stress 3.0.0".into() } else { printable(&self.program) };
        let (theirs, ours) = match role {
            Role::Active => ("active", "passive"),
            Role::Passive => ("passive", "active"),
        };
        let older = if self.protocol < PROTOCOL { theirs } else { ours };
        Failure::new(format!(
            "the {theirs} end has {program} and the {ours} end has {PROGRAM}, which cannot work together"
        ))
        .cure(format!("upgrade the {older} end"))
    }
}
