//! The resets of a run: those it is asked to cause, and those it sees.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use super::Crew;
use crate::failure::Result;
use crate::time::Moment;
use crate::transport::rds::reset::{ResetWatch, Resetter};
use crate::transport::soft::remote_reset::Doorbell;

#[derive(Default)]
pub enum Means {
    #[default]
    None,
    /// The tasks own the connections, and count their resets themselves.
    Soft(Doorbell),
    Kernel(Box<ResetWatch>, Option<Resetter>),
}

#[derive(Default)]
pub struct Resets {
    means: Means,
    /// Zero is never.
    every: Duration,
    next: Option<Moment>,
    /// Of the kernel's connection.
    pub seen: u64,
    /// Of the tasks' connections, by this end.
    ordered: u64,
}

impl Resets {
    pub fn new(means: Means, every: Duration) -> Self {
        Self { means, every, next: None, seen: 0, ordered: 0 }
    }

    pub fn start(&mut self, now: Moment) {
        self.next = Some(now.limited_by(self.every));
        // At first contact, rds_tcp replaces some of its paths by itself.
        if let Means::Kernel(watch, _) = &mut self.means {
            watch.forget();
            watch.look();
        }
    }

    pub fn stop(&mut self) {
        self.next = None;
    }

    pub fn deadline(&self) -> Moment {
        self.next.unwrap_or(Moment::NEVER)
    }

    /// The resets of the whole run, which `outages` of them showed in. Tasks drop their connections
    /// one after another, so one of them can take a single reset for several.
    pub fn count(&self, crew: &Crew, outages: u64) -> u64 {
        let felt = crew.desks.iter().map(|desk| desk.stats.resets.get()).max().unwrap_or(0);
        self.seen + felt.min(self.ordered.max(outages))
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        if let Means::Soft(doorbell) = &self.means { Some(doorbell.as_fd()) } else { None }
    }

    /// Causes a reset if one is due or has been asked for. With `look`, or after causing one, checks
    /// the kernel's connection, and says whether it has been reset.
    pub fn attend(&mut self, now: Moment, look: bool, crew: &mut Crew) -> Result<bool> {
        let due = now >= self.deadline();
        if due {
            self.next = Some((self.deadline() + self.every).max(now));
        }
        let was_reset = match &mut self.means {
            Means::Soft(doorbell) if doorbell.has_rung() || due => {
                crew.order_reset();
                self.ordered += 1;
                false
            }
            Means::Kernel(watch, Some(resetter)) if due => {
                let dropped = resetter.reset()?.is_some();
                watch.forget();
                dropped
            }
            Means::Kernel(watch, _) => look && watch.look() && self.next.is_some(),
            _ => false,
        };
        self.seen += u64::from(was_reset);
        Ok(was_reset)
    }
}
