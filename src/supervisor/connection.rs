//! The connection under a run: causing the resets that the run is asked for, and polling it for others.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::failure::Result;
use crate::record::connections::{ConnectionReport, KernelTables};
use crate::sys::time::Moment;
use crate::worker::WorkerPool;

/// However often resets fall due, the connection is polled no more often than this before them.
const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A transport's means to reset its connections and to observe them.
pub(crate) trait ResetSource {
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
pub(crate) enum Seen {
    /// There was no connection to reset.
    Nothing,
    ByParent,
    /// The workers own the connections, and report when these are back.
    ByWorkers,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ConnectionEvent {
    /// This end has caused a reset for `--reset-every`.
    Caused(Seen),
    /// Another process has had this end's workers reset their connections.
    Requested,
    /// A poll has shown a reset, which happened no sooner than `earliest`.
    Detected { earliest: Moment },
    /// The kernel keeps resetting paths by itself, and has done so this often.
    Storm { total: u64 },
}

/// Drives a [`ResetSource`] on the run's schedule.
pub(crate) struct Connection {
    source: Option<Box<dyn ResetSource>>,
    /// How often this end causes one. Zero is never.
    every: Duration,
    next: Moment,
    /// When the source was last polled. It is `None` before traffic begins and after it has ended.
    polled: Option<Moment>,
}

impl Connection {
    pub(crate) fn new(source: Option<Box<dyn ResetSource>>, every: Duration) -> Self {
        Self { source, every, next: Moment::NEVER, polled: None }
    }

    pub(crate) fn start(&mut self, now: Moment) {
        self.next = now.limited_by(self.every);
        self.polled = Some(now);
        self.source.iter_mut().for_each(|source| source.start());
    }

    pub(crate) fn stop_polling(&mut self) {
        self.polled = None;
    }

    pub(crate) fn stop_resets(&mut self) {
        self.next = Moment::NEVER;
    }

    pub(crate) fn deadline(&self) -> Moment {
        self.next
    }

    pub(crate) fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.source.as_ref().map(|source| source.fds()).unwrap_or_default()
    }

    /// Says whether a reset is due and there is a connection to reset. The next one is scheduled either way.
    pub(crate) fn take_due(&mut self, now: Moment) -> bool {
        let is_due = now >= self.next;
        if is_due {
            self.next = (self.next + self.every).max(now);
        }
        is_due && self.would_be_seen() != Seen::Nothing
    }

    /// Causes the reset that another process has asked for, if one has.
    pub(crate) fn serve_request(&mut self, pool: &WorkerPool) -> Result<Option<ConnectionEvent>> {
        if !self.source.as_mut().is_some_and(|source| source.is_requested()) {
            return Ok(None);
        }
        Ok(self.cause(pool)?.map(|_| ConnectionEvent::Requested))
    }

    pub(crate) fn would_be_seen(&self) -> Seen {
        self.source.as_ref().map_or(Seen::Nothing, |source| source.would_be_seen())
    }

    pub(crate) fn cause(&mut self, pool: &WorkerPool) -> Result<Option<ConnectionEvent>> {
        let seen = self.source.as_mut().map_or(Ok(Seen::Nothing), |source| source.cause(pool))?;
        Ok((seen != Seen::Nothing).then_some(ConnectionEvent::Caused(seen)))
    }

    pub(crate) fn was_just_polled(&self, now: Moment) -> bool {
        self.polled.is_some_and(|polled| now < polled + SHORTEST_POLL_INTERVAL)
    }

    /// What has happened since the last poll.
    pub(crate) fn poll(&mut self, now: Moment) -> Vec<ConnectionEvent> {
        let (Some(earliest), Some(source)) = (self.polled, &mut self.source) else { return Vec::new() };
        self.polled = Some(now);
        let detected = source.has_reset().then_some(ConnectionEvent::Detected { earliest });
        let total = source.report().storm_resets;
        (total > 0).then_some(ConnectionEvent::Storm { total }).into_iter().chain(detected).collect()
    }

    pub(crate) fn report(&self) -> ConnectionReport {
        self.source.as_ref().map(|source| source.report()).unwrap_or_default()
    }

    pub(crate) fn kernel_tables(&self, pool: &WorkerPool) -> Option<KernelTables> {
        self.source.as_ref()?.kernel_tables(pool)
    }
}
