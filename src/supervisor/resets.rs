//! The resets of a run: those that it is asked to cause, and those that it detects.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::reset_log::ResetLog;
use crate::record::connections::{ConnectionReport, KernelTables};
use crate::sys::time::Moment;
use crate::util::failure::Result;
use crate::worker::WorkerPool;

/// A transport's means to reset its connections and to observe them.
pub trait ResetSource {
    /// Traffic is about to begin.
    fn start(&mut self) {}

    /// Descriptors of which one is readable when a reset [`is_requested`](Self::is_requested).
    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    /// Whether another process has asked for a reset since the last call.
    fn is_requested(&mut self) -> bool {
        false
    }

    /// Who would see a reset, if either end caused one now.
    fn would_be_seen(&self) -> Seen {
        Seen::ByParent
    }

    fn cause(&mut self, pool: &WorkerPool) -> Result<Seen>;

    /// Whether the parent can see that the connection was reset since the last call, by anyone.
    fn has_reset(&mut self) -> bool {
        false
    }

    /// What the calls of [`Self::has_reset`] have found out besides.
    fn report(&self) -> ConnectionReport {
        ConnectionReport::default()
    }

    /// The kernel's view of this end of the run, if the transport is the kernel's and it answers.
    fn kernel_tables(&self, _pool: &WorkerPool) -> Option<KernelTables> {
        None
    }
}

/// Who gets to see a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// There was no connection to reset.
    Nothing,
    ByParent,
    /// The workers own the connections, and report when these are back.
    ByWorkers,
}

/// Drives a [`ResetSource`] on the run's schedule.
pub struct Resets {
    source: Option<Box<dyn ResetSource>>,
    /// How often this end causes one. Zero is never.
    every: Duration,
    next: Moment,
    /// When the source was last polled. It is `None` before traffic begins and after it has ended.
    pub polled: Option<Moment>,
    pub log: ResetLog,
}

impl Resets {
    pub fn new(source: Option<Box<dyn ResetSource>>, every: Duration) -> Self {
        Self { source, every, next: Moment::NEVER, polled: None, log: ResetLog::default() }
    }

    pub fn start(&mut self, now: Moment) {
        (self.next, self.polled) = (now.limited_by(self.every), Some(now));
        self.source.iter_mut().for_each(|source| source.start());
    }

    /// No more resets fall due.
    pub fn stop(&mut self) {
        self.next = Moment::NEVER;
    }

    pub fn deadline(&self) -> Moment {
        self.next
    }

    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.source.as_ref().map(|source| source.fds()).unwrap_or_default()
    }

    /// Says whether a reset is due, and if so schedules the next.
    pub fn take_due(&mut self, now: Moment) -> bool {
        let is_due = now >= self.next;
        if is_due {
            self.next = (self.next + self.every).max(now);
        }
        is_due
    }

    pub fn is_requested(&mut self) -> bool {
        self.source.as_mut().is_some_and(|source| source.is_requested())
    }

    pub fn would_be_seen(&self) -> Seen {
        self.source.as_ref().map_or(Seen::Nothing, |source| source.would_be_seen())
    }

    pub fn cause(&mut self, pool: &WorkerPool) -> Result<Seen> {
        self.source.as_mut().map_or(Ok(Seen::Nothing), |source| source.cause(pool))
    }

    /// If the connection was reset since the last poll, returns the time of that poll.
    pub fn poll(&mut self, now: Moment) -> Option<Moment> {
        let earlier = std::mem::replace(self.polled.as_mut()?, now);
        let source = self.source.as_mut()?;
        let has_reset = source.has_reset();
        self.log.note_storm(source.report().storm_resets, now);
        has_reset.then_some(earlier)
    }

    pub fn report(&self) -> ConnectionReport {
        self.source.as_ref().map(|source| source.report()).unwrap_or_default()
    }

    pub fn kernel_tables(&self, pool: &WorkerPool) -> Option<KernelTables> {
        self.source.as_ref()?.kernel_tables(pool)
    }
}
