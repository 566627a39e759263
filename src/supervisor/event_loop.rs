//! The parent's poll loop. Whichever phase it waits for, it handles signals, the workers' notices
//! and the peer's messages, and fails the run as soon as any of them gives a reason.

use std::ops::Range;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};

use super::drain::SHORT_TIMEOUT;
use super::evidence::EvidenceLog;
use super::faults::FaultLog;
use super::kernel_watch::KernelWatch;
use super::outages::OutageLog;
use super::outliers::{Outlier, OutlierLog};
use super::resets::Resets;
use super::sampler::Sampler;
use super::stuck::StuckWatch;
use super::verdict::Interrupt;
use super::{Figures, Profile, ResetSource, Session, verdict};
use crate::control;
use crate::control::channel::Message;
use crate::host::network_meter::NetworkMeter;
use crate::record::evidence::Incident;
use crate::record::{Event, EventKind, Incidents, Role, Summary, TaskId, Totals};
use crate::sys::time::Moment;
use crate::util::failure::{Context, Failure, FailureKind, Result};
use crate::util::stdout;
use crate::util::text::plural;
use crate::util::units::show_duration;
use crate::worker::parent_link::{Notice, Phase};
use crate::worker::{Finding, Waiting, WorkerId, WorkerPool};

pub const TICK: Duration = Duration::from_millis(200);
/// How soon a worker that has not read its command is woken again.
const WAKE_AGAIN: Duration = Duration::from_millis(5);
/// A stall, or a task's SIGTERM, is acted on this much later: other pairs will have stalled too,
/// and the parent may be about to get the same signal.
const VERDICT_DELAY: Duration = Duration::from_millis(300);
/// A persistent passive end's limit for a client that has fallen silent.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

const STALLS_NAMED: usize = 6;

pub struct Supervisor<'r, 's> {
    pub session: &'r mut Session<'s>,
    pub profile: &'r Profile,
    pub pool: WorkerPool,
    pub resets: Resets,
    pub figures: &'r mut dyn Figures,
    pub sampler: Sampler<'r>,
    pub outages: OutageLog,
    pub outliers: OutlierLog,
    pub peer_state: PeerState,
    pub fault_log: FaultLog,
    pub evidence: EvidenceLog,
    pub stuck: StuckWatch,
    /// The faults, resets and retries up to the end of the last interval.
    pub reported_incidents: Incidents,
    pub reported_by_flow: Vec<Incidents>,
    /// When the measurement began or is due to, once traffic has started.
    pub origin: Option<Moment>,
    /// When traffic started, and when an exchange was last seen to complete.
    pub started: Moment,
    pub last_progress: Moment,
    pub last_message: Moment,
    /// The warm-up is over.
    pub is_measuring: bool,
    /// This endless run is to end because nobody reads its results.
    pub reader_has_gone: bool,
    /// When a fault was first seen in the counters that has not been described yet.
    undescribed_since: Moment,
    pub exchanges: u64,
    /// The total length of the ticks in which an exchange completed.
    pub busy_time: Duration,
    pub kernel_watch: KernelWatch,
    pub network: Option<NetworkMeter>,

    stalls: Vec<Stall>,
    terminated: Option<WorkerId>,
    delayed_verdict: Moment,
    next_tick: Moment,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Stall {
    worker: WorkerId,
    peer: TaskId,
    waiting: Waiting,
}

/// What the peer has said so far.
#[derive(Default)]
pub struct PeerState {
    pub ready: bool,
    pub stop: bool,
    pub signal: Option<u8>,
    /// It has ended the warm-up of a count after this many requests, and has then begun to measure.
    pub paused_after: Option<u64>,
    pub measuring: bool,
    pub drained: bool,
    pub result: Option<Box<Summary>>,
    /// Its tasks have stopped sending.
    pub aborted: bool,
}

impl<'r, 's> Supervisor<'r, 's> {
    pub fn new(
        session: &'r mut Session<'s>,
        profile: &'r Profile,
        pool: WorkerPool,
        resets: Option<Box<dyn ResetSource>>,
        figures: &'r mut dyn Figures,
    ) -> Self {
        let now = session.clock.now();
        // Only the active end causes resets.
        let reset_every = if session.role == Role::Active { profile.reset_every } else { Duration::ZERO };
        Self {
            kernel_watch: KernelWatch::new(session),
            network: NetworkMeter::start(session.peer.local_address()),
            sampler: Sampler::new(profile, &pool, session.soakers, session.clock),
            session,
            profile,
            pool,
            resets: Resets::new(resets, reset_every),
            figures,
            outages: OutageLog::new(profile.reset_every),
            outliers: OutlierLog::new(profile.flows.len().max(1)),
            peer_state: PeerState::default(),
            last_message: now,
            fault_log: FaultLog::default(),
            evidence: EvidenceLog::default(),
            stuck: StuckWatch::default(),
            reported_incidents: Incidents::default(),
            reported_by_flow: vec![Incidents::default(); profile.flows.len()],
            is_measuring: false,
            reader_has_gone: false,
            undescribed_since: Moment::NEVER,
            origin: None,
            started: Moment::NEVER,
            last_progress: now,
            exchanges: 0,
            busy_time: Duration::ZERO,

            stalls: Vec::new(),
            terminated: None,
            delayed_verdict: Moment::NEVER,
            next_tick: Moment::ZERO,
        }
    }

    pub fn now(&self) -> Moment {
        self.session.clock.now()
    }

    /// What all workers have moved since they started.
    pub fn totals(&self) -> Totals {
        self.totals_of(self.pool.all())
    }

    pub fn totals_of(&self, workers: Range<usize>) -> Totals {
        let stats = self.pool.stats().take(workers.end).skip(workers.start);
        stats.map(|(worker, stats)| self.figures.totals(worker, stats)).sum()
    }

    /// The signal that either end got.
    pub fn signal(&self) -> Option<Interrupt> {
        self.session
            .signals
            .interrupt()
            .map(Interrupt::Here)
            .or(self.peer_state.signal.map(Interrupt::AtPeer))
    }

    pub fn must_stop(&self) -> bool {
        self.peer_state.stop || self.peer_state.aborted || self.signal().is_some()
    }

    /// Handles events until `done` holds or the deadline passes, and returns whether `done` held.
    pub fn wait_until(&mut self, deadline: Moment, done: impl Fn(&Self) -> bool) -> Result<bool> {
        self.read_peer()?;
        while !done(self) {
            if self.now() >= deadline {
                return Ok(false);
            }
            self.sleep(deadline)?;
            // At the deadline the caller goes first, so that it samples on time.
            if self.now() < deadline {
                self.handle_events()?;
            }
        }
        Ok(true)
    }

    /// Waits like [`Self::wait_until`], but to the end, and then returns the first reason to fail.
    pub fn wait_regardless(&mut self, deadline: Moment, done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut outcome = Ok(());
        while let Err(failure) = self.wait_until(deadline, &done) {
            outcome = outcome.and(Err(failure));
        }
        outcome
    }

    fn sleep(&mut self, deadline: Moment) -> Result<()> {
        let wake_again = if self.pool.phase() > Phase::Setup && self.pool.wake_for_command() {
            self.now() + WAKE_AGAIN
        } else {
            Moment::NEVER
        };
        let wake = deadline
            .min(self.next_tick)
            .min(self.delayed_verdict)
            .min(self.resets.deadline())
            .min(self.fault_log.deadline())
            .min(self.stuck.deadline())
            .min(wake_again);
        let peer = self.session.peer.poll_fd().filter(|_| self.peer_state.result.is_none());
        let readable =
            [self.session.signals.as_fd()].into_iter().chain(self.pool.fd()).chain(self.resets.fds());
        let mut fds: Vec<_> = readable.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).chain(peer).collect();
        self.session.clock.sleep(&mut fds, wake).cannot("wait for the tasks")
    }

    pub fn handle_events(&mut self) -> Result<()> {
        self.session.signals.collect();
        // A worker sends its failure before it exits, and that says more than its exit status.
        let dead = self.session.signals.take_child_change().then(|| self.pool.find_dead()).flatten();
        self.read_workers()?;
        dead.map_or(Ok(()), |cause| Err(Failure::new(cause)))?;
        self.read_peer()?;
        let now = self.now();
        self.cause_resets(now)?;
        if now >= self.next_tick {
            self.tick(now)?;
        }
        self.advance_trial(now)?;
        self.confirm_losses(now)?;
        if self.session.signals.take_summary_request() {
            self.report_so_far();
        }
        if now >= self.delayed_verdict {
            self.delayed_verdict = Moment::NEVER;
            self.give_delayed_verdict()?;
        }
        Ok(())
    }

    fn tick(&mut self, now: Moment) -> Result<()> {
        // If this process was stopped, nobody has woken the sleeping workers, so they only seem frozen.
        let punctual = now < std::mem::replace(&mut self.next_tick, now + TICK) + TICK;
        let ordinary =
            crate::worker::ordinary_silence(self.profile.window, self.profile.schedule.stall_timeout);
        self.watch_for_silence(now)?;
        let exchanges = self.totals().exchanges();
        if std::mem::replace(&mut self.exchanges, exchanges) != exchanges {
            (self.last_progress, self.busy_time) = (now, self.busy_time + TICK);
        }
        self.watch_connections(now);
        // Any message shows the peer that we are alive, so a tick needs only one.
        if !self.watch_contention(now) {
            self.session.peer.send(&Message::Heartbeat);
        }
        self.watch_kernel_log().inspect_err(|failure| self.capture_failure("kernel", failure))?;
        let limit = self.profile.schedule.stall_timeout;
        // The heartbeat of a sleeping worker is as old as the last time that it was woken.
        if let Some(frozen) = self
            .pool
            .find_frozen(now, if limit.is_zero() { limit } else { limit + ordinary + self.stuck.hold + TICK })
            && punctual
        {
            return Err(Failure::of_kind(
                FailureKind::WorkerFrozen,
                format!("{frozen}, and has been silent for {}", show_duration(limit)),
            ));
        }
        // A fault normally ends the run with its description. That is lost only if the pipe was full.
        if !self.profile.keep_going && self.pool.faults().any() {
            self.undescribed_since = self.undescribed_since.min(now);
            if now >= self.undescribed_since + SHORT_TIMEOUT {
                return Err(Failure::new(format!("found {}", self.pool.faults())));
            }
        }
        let may_end =
            self.session.role == Role::Active && !self.profile.schedule.is_bounded() && exchanges > 0;
        self.reader_has_gone |= may_end && self.session.preferences.only_stdout && stdout::reader_has_gone();
        self.check_peer_is_alive(now)
    }

    fn check_peer_is_alive(&mut self, now: Moment) -> Result<()> {
        let (peer, preferences) = (&mut self.session.peer, self.session.preferences);
        let mut limit = self.profile.schedule.stall_timeout;
        if preferences.persistent
            && preferences.stall_timeout.is_none()
            && (limit.is_zero() || limit > LONGEST_SILENCE)
        {
            limit = LONGEST_SILENCE;
        }
        let last_sign = if peer.is_ours() { self.last_message } else { self.last_progress };
        // A C peer's silence shows in the stalls of the pairs, unless those are never reported.
        let watched = peer.is_ours() || limit != self.profile.schedule.stall_timeout;
        if !watched
            || peer.is_lost()
            || self.peer_state.result.is_some()
            || now < (last_sign + TICK).limited_by(limit)
        {
            return Ok(());
        }
        peer.abandon();
        let cause = format!(
            "the peer at {} is frozen or cut off: nothing heard for {}",
            peer.address().ip(),
            show_duration(limit)
        );
        Err(Failure::new(if self.stalls.is_empty() {
            cause
        } else {
            format!("{cause}; {}", self.describe_stalls())
        }))
    }

    /// Seconds from the start of the measurement to `when`. It is `None` before traffic has begun.
    pub fn run_time(&self, when: Moment) -> Option<f64> {
        self.origin.map(|origin| (when.0 as f64 - origin.0 as f64) / 1e9)
    }

    pub fn report(&mut self, kind: EventKind, when: Moment, text: String) {
        let at = self.run_time(when);
        self.session.reporter.event(Event { kind, time: when.wall_clock().into(), at, text });
    }

    /// Handles every notice that has arrived, and returns the first reason to fail.
    pub fn read_workers(&mut self) -> Result<()> {
        let notices = self.pool.notices();
        notices
            .into_iter()
            .map(|(worker, notice)| self.handle_notice(worker, notice))
            .fold(Ok(()), Result::and)
    }

    fn handle_notice(&mut self, worker: WorkerId, mut notice: Notice) -> Result<()> {
        let now = self.now();
        if let Notice::Found(finding) = &mut notice
            && let Some(peer) = finding.peer_mut()
        {
            *peer = self.profile.peer_number(worker, *peer);
        }
        match notice {
            Notice::Reached => {}
            Notice::Device(_) | Notice::Details(_) => self.figures.handle_notice(worker, notice),
            Notice::Failed(failure) => {
                return Err(Failure::new(failure)
                    .within(self.profile.about(worker, format_args!("task {}", worker.0))));
            }
            Notice::Terminated => {
                (self.terminated, self.delayed_verdict) =
                    (Some(worker), self.delayed_verdict.min(now + VERDICT_DELAY))
            }
            Notice::Found(Finding::Reconnected { start, end }) => self.handle_reconnection(start..end),
            Notice::Found(Finding::Outlier { peer, start, end }) => {
                self.handle_outlier(Outlier { worker, peer, round_trip: start..end })
            }
            Notice::Found(Finding::Silent) => self.stuck.silence_reported = true,
            Notice::Found(Finding::TurnedUp { peer, sequence }) => {
                self.fault_log.handle_turned_up(worker, peer, sequence)
            }
            Notice::Found(Finding::Stalled { peer, waiting }) => {
                self.stalls.push(Stall { worker, peer, waiting });
                if self.stalls.len() == 1 {
                    let (task, peer_task) = (Some(worker.0), Some(peer.0));
                    self.capture_anew(Incident {
                        kind: "stall".into(),
                        text: self.describe_stalls(),
                        task,
                        peer_task,
                        ..Incident::default()
                    });
                }
                self.delayed_verdict = self.delayed_verdict.min(now + VERDICT_DELAY);
            }
            Notice::Found(Finding::Fault(fault)) => return self.handle_fault(worker, fault),
        }
        Ok(())
    }

    pub fn read_peer(&mut self) -> Result<()> {
        // What follows the peer's result belongs to its next run.
        while self.peer_state.result.is_none()
            && let Some(message) = self.session.peer.next_message()?
        {
            self.last_message = self.now();
            match message {
                Message::Ready => self.peer_state.ready = true,
                Message::Stop { signal } => {
                    (self.peer_state.stop, self.peer_state.signal) =
                        (true, signal.filter(|signal| (1..128).contains(signal)))
                }
                Message::Paused { requests } => self.peer_state.paused_after = Some(requests),
                Message::Measuring => self.peer_state.measuring = true,
                Message::Contention { flow, seconds, contention } => {
                    self.handle_peer_contention(flow, seconds, contention)
                }
                Message::Reset => self.handle_peer_reset(),
                Message::Capture { id, incident } => self.record_evidence(id, incident),
                Message::Silent => self.stuck.silence_reported = true,
                Message::Inspect { id } => {
                    let inspection = self.inspect();
                    self.session.peer.send(&Message::Inspected { id, inspection });
                }
                Message::Inspected { id, inspection } => self.handle_inspected(id, inspection)?,
                Message::Nudge if self.session.role == Role::Passive => self.nudge(),
                Message::Drained => self.peer_state.drained = true,
                Message::Refuse { failure } => {
                    (self.peer_state.aborted, self.peer_state.result) =
                        (true, Some(Summary::refused(&failure).into()));
                    return Err(control::refusal(&failure));
                }
                Message::Result { summary, aborted } => {
                    let verdict = if aborted { verdict::judge_peer(&summary) } else { Ok(()) };
                    (self.peer_state.aborted, self.peer_state.result) = (aborted, Some(summary));
                    verdict?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn give_delayed_verdict(&mut self) -> Result<()> {
        if !self.stalls.is_empty() {
            return Err(Failure::new(self.describe_stalls()));
        }
        match self.terminated.take() {
            Some(worker) if self.signal().is_none() => Err(Failure::new(
                self.profile.about(worker, format_args!("task {} was sent SIGTERM", worker.0)),
            )),
            _ => Ok(()),
        }
    }

    fn describe_stalls(&self) -> String {
        let mut stalls = self.stalls.clone();
        stalls.sort();
        let named = stalls.iter().take(STALLS_NAMED).map(|Stall { worker, peer, waiting }| {
            let flow = self.profile.flow_name(*worker).map(|name| format!(" of flow {name}"));
            format!("task {} / peer task {peer}{} waits for {waiting}", worker.0, flow.unwrap_or_default())
        });
        let more = (stalls.len() > STALLS_NAMED).then(|| format!("and {} more", stalls.len() - STALLS_NAMED));
        format!(
            "stalled: {} made no progress for {}: {}",
            plural(stalls.len() as u64, "pair"),
            show_duration(self.profile.schedule.stall_timeout),
            named.chain(more).collect::<Vec<_>>().join(", ")
        )
    }
}
