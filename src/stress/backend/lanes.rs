//! The resets of a run whose flows have several types of service, and so several connections.

use std::os::fd::BorrowedFd;

use crate::failure::Result;
use crate::record::connections::{ConnectionReport, KernelTables};
use crate::supervisor::{ResetSource, Seen};
use crate::worker::WorkerPool;

/// A source for each type of service, of which there is at least one. Any of them watches all the
/// connections between the two addresses, so only the first is asked what it has seen.
pub(crate) struct Lanes(pub Vec<Box<dyn ResetSource>>);

impl ResetSource for Lanes {
    fn start(&mut self) {
        self.0[0].start();
    }

    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.0.iter().flat_map(|lane| lane.fds()).collect()
    }

    fn is_requested(&mut self) -> bool {
        self.0.iter_mut().any(|lane| lane.is_requested())
    }

    fn would_be_seen(&self) -> Seen {
        self.0[0].would_be_seen()
    }

    fn cause(&mut self, pool: &WorkerPool) -> Result<Seen> {
        let mut seen = Seen::Nothing;
        for lane in &mut self.0 {
            match lane.cause(pool)? {
                // The workers of all flows have been told.
                Seen::ByWorkers => return Ok(Seen::ByWorkers),
                Seen::ByParent => seen = Seen::ByParent,
                Seen::Nothing => {}
            }
        }
        Ok(seen)
    }

    fn has_reset(&mut self) -> bool {
        self.0[0].has_reset()
    }

    fn report(&self) -> ConnectionReport {
        self.0[0].report()
    }

    fn kernel_tables(&self, pool: &WorkerPool) -> Option<KernelTables> {
        self.0[0].kernel_tables(pool)
    }
}
