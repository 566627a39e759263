//! Two parents agreeing on runs over one control connection: the client at the active end, the
//! server at the passive end, or both on this host. Every run that is offered ends with a summary.

pub(crate) mod client;
pub(crate) mod handshake;
pub(crate) mod local;
pub(crate) mod outputs;
pub(crate) mod peers;
pub(crate) mod rate_search;
pub(crate) mod run_order;
pub(crate) mod server;
pub(crate) mod stress;
pub(crate) mod sweep;
pub(crate) mod test;

use crate::failure::{Context as _, Result};
use crate::output::Reporter;
use crate::record::Role;
use crate::supervisor::{Preferences, Session, Soakers};
use crate::sys::signals::Signals;
use crate::sys::time::SystemClock;

/// What one end keeps for as long as it runs, whichever peers it talks to.
pub struct Endpoint {
    pub signals: Signals,
    pub reporter: Reporter,
    pub preferences: Preferences,
    soakers: Option<Soakers>,
}

impl Endpoint {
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
        Session {
            peer,
            role,
            signals,
            reporter,
            preferences,
            soakers: soakers.as_ref(),
            clock: &SystemClock,
            log_watcher: None,
        }
    }
}
