//! One file or folder for each thing that a user can ask for.

pub mod active;
pub mod check;
pub mod compare;
pub mod local;
pub mod mesh;
pub mod passive;
pub mod report;
pub mod reset;
pub mod stress;
pub mod sweep;
pub mod verbs;

use crate::failure::{Context as _, Result};
use crate::report::Reporter;
use crate::report::record::Role;
use crate::supervisor::{Preferences, Session, Soakers};
use crate::sys::signals::Signals;

/// What one end of any test has to hand, whichever peers it comes to talk to.
pub struct End {
    pub signals: Signals,
    pub reporter: Reporter,
    pub preferences: Preferences,
    soakers: Option<Soakers>,
}

impl End {
    pub fn new(reporter: Reporter, preferences: Preferences) -> Result<Self> {
        Ok(Self {
            signals: Signals::take_over().cannot("take over signals")?,
            reporter,
            preferences,
            soakers: None,
        })
    }

    fn start_soakers(&mut self) -> Result<()> {
        if self.preferences.report_cpu {
            let count = self.soakers.insert(Soakers::start()?).count();
            self.reporter.progress(format!("started {count} cycle soaking processes"));
        }
        Ok(())
    }

    fn session(&mut self, peer: crate::control::Peer, role: Role) -> Session<'_> {
        let Self { signals, reporter, preferences, soakers } = self;
        Session { peer, role, signals, reporter, preferences, soakers: soakers.as_ref() }
    }
}
