//! `--always-bursty`: a task fills every window, waits until all are empty, and starts again. With
//! `--sync-always-bursty` it makes each change together with the host's other such processes.

use std::io;
use std::time::Duration;

use super::Next;
use crate::stress::engine::Engine;
use crate::stress::plan::Workload;
use crate::sys::semaphores::{Semaphore, Semaphores};

/// The wait for the other processes is cut into pieces this long, because they may be waiting for our acks.
const TIMEOUT: Duration = Duration::from_micros(500);

pub(crate) struct Bursts {
    others: Option<Semaphores>,
    phase: Semaphore,
    /// Whether `phase` has been entered, or is still waited for.
    entered: bool,
}

impl Bursts {
    pub(crate) fn new(workload: &Workload) -> io::Result<Self> {
        let others = workload.sync_always_bursty.then(Semaphores::open).transpose()?;
        Ok(Self { others, phase: Semaphore::Sending, entered: false })
    }

    /// Moves on to the next phase if this one is over.
    pub(crate) fn advance(&mut self, engine: &mut Engine<'_>) -> io::Result<Next> {
        let (sent, acked) = (engine.burst_is_sent(), engine.burst_is_acked());
        if self.entered {
            let (over, next) = match self.phase {
                Semaphore::Sending => (sent, Semaphore::Receiving),
                Semaphore::Receiving => (acked, Semaphore::Sending),
            };
            if !over {
                return Ok(Next::Sleep);
            }
            self.others.iter().try_for_each(|others| others.leave(self.phase))?;
            (self.phase, self.entered) = (next, false);
        }
        if !engine.has_budget() {
            return Ok(Next::Sleep);
        }
        self.entered = self.others.as_ref().map_or(Ok(true), |others| others.enter(self.phase, TIMEOUT))?;
        if self.entered && self.phase == Semaphore::Sending {
            engine.begin_burst();
        }
        Ok(if self.entered && self.phase == Semaphore::Receiving && !acked {
            Next::Sleep
        } else {
            Next::Poll
        })
    }
}
