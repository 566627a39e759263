//! The proof that a message was stuck in the kernel, and moved only because we nudged it.
//!
//! A nudge wakes the tasks and lets them probe, and either can free a message that a kernel bug
//! holds. So when traffic falls silent, both ends first leave it alone and look at their kernels. A
//! message is stuck if it sits in a queue with nothing in its way, stays there for as long as we
//! choose to wait, and moves as soon as we nudge, three times in a row with ever longer waits. A
//! stopped or starved task is not asleep, a slow or lossy link is not idle, and a reset changes the
//! epoch, so none of them gets this far.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::event_loop::Supervisor;
use crate::control::channel::{self, Inspection, Message};
use crate::record::connections::{KernelTables, QueuedMessage};
use crate::record::evidence::Incident;
use crate::record::{DetectorGap, FaultKind, Role, TaskId};
use crate::sys::time::Moment;
use crate::util::failure::Result;
use crate::util::units::show_duration;
use crate::worker::parent_link::Phase;
use crate::worker::{Fault, WorkerId, ordinary_silence};

/// The longest that a nudge is put off, unless the stall timeout demands less.
const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// The waits of the three trials, and the time for an answer or an effect, as shares of that.
const WAITS: [f64; 3] = [0.06, 0.18, 0.5];
const ANSWER: f64 = 0.3;
const EFFECT: Duration = Duration::from_millis(100);
/// With more requests in flight, reading the kernel's queues would itself disturb the run.
const LARGEST_WINDOW: u64 = 1 << 14;
/// These counters grow when the IB transport has had to wait for its ring or for credits.
const IB_THROTTLING: [&str; 2] = ["ib_tx_ring_full", "ib_tx_throttle"];

#[derive(Default)]
pub struct StuckWatch {
    /// How long a nudge may be put off. It is zero while nudges are not held back at all.
    pub hold: Duration,
    /// A task here or at the peer has reported a silent pair since the last nudge.
    pub silence_reported: bool,
    /// At an end that waits for its peer's `Nudge`: since when it has.
    waiting_since: Option<Moment>,
    trial: Option<Trial>,
    /// The id of the latest `Inspect`.
    inspections: u64,
    /// The waits of the trials in a row in which a message moved only with the nudge.
    streak: Vec<Duration>,
    /// How many silences have ended so, and how many of those were proven faults of each worker.
    pub nudges: u64,
    pub proven: BTreeMap<usize, u64>,
    pub gap: Option<DetectorGap>,
}

/// One silence under observation.
struct Trial {
    stage: Stage,
    /// When to inspect next or, while `own` waits for the peer's answer, when to give up.
    due: Moment,
    own: Option<Inspection>,
}

enum Stage {
    Opening,
    /// These seemed to be held at `since`.
    Waiting {
        suspects: Vec<Suspect>,
        since: Moment,
        epochs: [u64; 2],
    },
    Nudged {
        suspect: Suspect,
        waited: Duration,
        epochs: [u64; 2],
        evidence: Option<u64>,
    },
}

#[derive(Clone, PartialEq)]
enum Suspect {
    Queued {
        at_peer: bool,
        queue: Queue,
        message: QueuedMessage,
    },
    /// An ack is awaited and no table shows why. The number counts the messages that have moved.
    Unseen(u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Queue {
    Send,
    Receive,
}

/// What the kernels hold without a reason. `ends` are this end's inspection and the peer's.
fn suspects(ends: &[Inspection; 2]) -> Vec<Suspect> {
    let has_reason = |suspect: &Suspect| match suspect {
        Suspect::Queued { at_peer, queue, .. } => {
            *queue == Queue::Send && !ends[usize::from(*at_peer)].link_is_idle
        }
        Suspect::Unseen(_) => {
            !(ends.iter().all(|end| end.all_is_idle) && ends.iter().any(|end| end.awaits_acks))
        }
    };
    held(ends).filter(|suspect| !has_reason(suspect)).collect()
}

fn held(ends: &[Inspection; 2]) -> impl Iterator<Item = Suspect> {
    let queues = [false, true].into_iter().zip(ends).flat_map(|(at_peer, end)| {
        [(at_peer, Queue::Send, &end.send_queue), (at_peer, Queue::Receive, &end.receive_queue)]
    });
    let queued = queues.flat_map(|(at_peer, queue, messages)| {
        messages.iter().map(move |message| Suspect::Queued { at_peer, queue, message: message.clone() })
    });
    queued.chain([Suspect::Unseen(ends[0].messages.wrapping_add(ends[1].messages))])
}

impl StuckWatch {
    /// The run has drained, so a message that was nudged just before the end has moved too.
    pub fn close(&mut self) {
        let stage = self.trial.take().map(|trial| trial.stage);
        self.nudges +=
            u64::from(matches!(stage, Some(Stage::Nudged { suspect: Suspect::Queued { .. }, .. })));
    }

    pub fn deadline(&self) -> Moment {
        self.trial.as_ref().map_or(Moment::NEVER, |trial| trial.due)
    }
}

impl Supervisor<'_, '_> {
    /// Traffic is about to begin. From now on nudges are held back, if the kernel's queues can be seen.
    pub fn begin_stuck_watch(&mut self) {
        if !self.profile.kernel_rds {
            return;
        }
        if self.profile.window > LARGEST_WINDOW {
            self.stuck.gap = Some(DetectorGap::WindowTooLarge { most: LARGEST_WINDOW });
        } else if self.kernel_tables().is_none() {
            self.stuck.gap = Some(DetectorGap::QueuesUnreadable);
        } else {
            self.stuck.gap = (!self.peer_takes_part()).then_some(DetectorGap::PeerCannotInspect);
            let limit = self.profile.schedule.stall_timeout;
            self.stuck.hold = if limit.is_zero() { LONGEST_HOLD } else { LONGEST_HOLD.min(limit / 4) };
            self.pool.control[0].hold_probes();
        }
    }

    /// Whether the peer inspects its kernel for us, and holds its nudges back until we are done.
    fn peer_takes_part(&self) -> bool {
        self.session.peer.version >= channel::EVIDENCE
    }

    /// It is called on every tick, and sees to it that no task sleeps for long.
    pub fn watch_for_silence(&mut self, now: Moment) -> Result<()> {
        let ordinary = ordinary_silence(self.profile.window, self.profile.schedule.stall_timeout);
        if self.stuck.hold.is_zero() || self.pool.phase() >= Phase::Mute {
            self.stuck.trial = None;
            self.pool.wake_sleepers(now, ordinary);
        } else if !self.stuck.silence_reported && !self.pool.has_sleepers(now, ordinary) {
            self.stuck.waiting_since = None;
        } else if self.session.role == Role::Passive && self.peer_takes_part() {
            self.session.peer.send(&Message::Silent);
            if now >= *self.stuck.waiting_since.get_or_insert(now) + self.stuck.hold {
                self.nudge();
            }
        } else if self.stuck.trial.is_none() {
            self.stuck.trial = Some(Trial { stage: Stage::Opening, due: now, own: None });
        }
        self.advance_trial(now)
    }

    pub fn nudge(&mut self) {
        (self.stuck.silence_reported, self.stuck.waiting_since) = (false, None);
        if self.session.role == Role::Active && self.peer_takes_part() {
            self.session.peer.send(&Message::Nudge);
        }
        self.pool.nudge();
    }

    /// Takes the next step of the trial, if one is due.
    pub fn advance_trial(&mut self, now: Moment) -> Result<()> {
        let Some(trial) = self.stuck.trial.take_if(|trial| trial.due <= now) else { return Ok(()) };
        if trial.own.is_some() {
            // The peer does not answer, which explains the silence.
            self.stuck.gap = Some(DetectorGap::PeerAnsweredLate);
            self.nudge();
        } else if self.peer_takes_part() {
            self.stuck.inspections += 1;
            self.session.peer.send(&Message::Inspect { id: self.stuck.inspections });
            let due = now + self.stuck.hold.mul_f64(ANSWER);
            self.stuck.trial = Some(Trial { due, own: Some(self.inspect()), ..trial });
        } else {
            let own = self.inspect();
            return self.weigh(trial.stage, [own, Inspection::default()]);
        }
        Ok(())
    }

    pub fn handle_inspected(&mut self, id: u64, theirs: Inspection) -> Result<()> {
        match self.stuck.trial.take_if(|trial| trial.own.is_some() && id == self.stuck.inspections) {
            Some(Trial { stage, own: Some(own), .. }) => self.weigh(stage, [own, theirs]),
            _ => Ok(()),
        }
    }

    fn weigh(&mut self, stage: Stage, ends: [Inspection; 2]) -> Result<()> {
        let (now, epochs, mut suspects) = (self.now(), ends.each_ref().map(|end| end.epoch), suspects(&ends));
        let (stage, pause) = match stage {
            Stage::Opening if suspects.is_empty() => {
                self.nudge();
                return Ok(());
            }
            Stage::Opening => {
                // Once the fault is proven, the shortest wait is enough to count it again.
                let trial =
                    if matches!(suspects[0], Suspect::Unseen(_)) { 1 } else { self.stuck.streak.len() };
                let wait = self.stuck.hold.mul_f64(*WAITS.get(trial).unwrap_or(&WAITS[0]));
                (Stage::Waiting { suspects, since: now, epochs }, wait)
            }
            Stage::Waiting { suspects: earlier, since, epochs: before } => {
                suspects.retain(|suspect| earlier.contains(suspect) && epochs == before);
                let suspect = suspects.into_iter().next();
                let is_last_trial = self.stuck.streak.len() + 1 >= WAITS.len();
                let evidence =
                    suspect.as_ref().filter(|_| is_last_trial).and_then(|it| self.capture_held(it));
                self.nudge();
                let Some(suspect) = suspect else {
                    self.stuck.streak.clear();
                    return Ok(());
                };
                (Stage::Nudged { suspect, waited: now.since(since), epochs, evidence }, EFFECT)
            }
            Stage::Nudged { suspect, waited, epochs: before, evidence } => {
                if epochs != before || held(&ends).any(|held| held == suspect) {
                    self.stuck.streak.clear();
                    return Ok(());
                }
                return self.count_nudge(suspect, waited, evidence);
            }
        };
        self.stuck.trial = Some(Trial { stage, due: now + pause, own: None });
        Ok(())
    }

    /// The tasks at this end and at the peer between which a suspect travels.
    fn pair_with(&self, suspect: &Suspect) -> Option<(WorkerId, TaskId)> {
        let (Suspect::Queued { at_peer, message, .. }, Some(ports)) = (suspect, self.profile.first_ports)
        else {
            return None;
        };
        let (here, there) = if *at_peer {
            (message.peer_port, message.local_port)
        } else {
            (message.local_port, message.peer_port)
        };
        Some((WorkerId(here.wrapping_sub(ports.here)), TaskId(there.wrapping_sub(ports.peer))))
    }

    /// Records evidence while the suspect is still in its queue.
    fn capture_held(&mut self, suspect: &Suspect) -> Option<u64> {
        let (worker, peer) = self.pair_with(suspect)?;
        self.capture_if_due(Incident {
            kind: "silence".into(),
            text: "a message sat in a queue of the kernel with nothing in its way".into(),
            task: Some(worker.0),
            peer_task: Some(peer.0),
            ..Incident::default()
        })
    }

    /// The suspect has stayed put for `waited`, and moved with the nudge.
    fn count_nudge(&mut self, suspect: Suspect, waited: Duration, evidence: Option<u64>) -> Result<()> {
        let (Some((worker, peer)), Suspect::Queued { at_peer, queue, message }) =
            (self.pair_with(&suspect), suspect)
        else {
            // A lost message also shows in no table, and the probe only finds that out.
            self.stuck.nudges += u64::from(!self.faults().any() && !self.peer_state.aborted);
            return Ok(());
        };
        self.stuck.nudges += 1;
        self.stuck.streak.truncate(WAITS.len());
        self.stuck.streak.push(waited);
        if self.stuck.streak.len() < WAITS.len() {
            return Ok(());
        }
        *self.stuck.proven.entry(worker.index()).or_default() += 1;
        let place = match queue {
            Queue::Send => "send queue, with the connection up and idle,",
            Queue::Receive => "receive queue, with its reader asleep,",
        };
        let detail = format!(
            "{} bytes sat in {} {place} for as long as we waited, and moved as soon as we nudged; that happened {} times in a row, with waits of {}",
            message.bytes,
            if at_peer { "the peer's" } else { "this end's" },
            self.stuck.streak.len(),
            Vec::from_iter(self.stuck.streak.iter().map(|wait| show_duration(*wait))).join(", ")
        );
        self.fault_log.renamed = evidence;
        self.handle_fault(worker, Fault::unnumbered(FaultKind::Stuck, Some(peer), detail))
    }

    pub fn inspect(&mut self) -> Inspection {
        let (Some(tables), Some(ports)) = (self.kernel_tables(), self.profile.first_ports) else {
            self.stuck.gap = self.stuck.gap.or(Some(DetectorGap::QueuesUnreadable));
            return Inspection::default();
        };
        let KernelTables { connections, paths, send_queue, receive_queue, .. } = tables;
        let is_ib = self.profile.transport == crate::record::RDS_IB;
        let is_throttled = is_ib && {
            let counters = self.sampler.kernel_counters_so_far();
            IB_THROTTLING.iter().any(|name| counters.contains_key(*name))
        };
        if is_throttled {
            self.stuck.gap = Some(DetectorGap::AdapterThrottled);
        }
        let link_is_idle = !is_throttled
            && !connections.is_empty()
            && connections.iter().all(|connection| connection.connected && !connection.sending)
            && paths.iter().all(|path| path.transfer.is_some_and(|it| it.unacked_bytes == 0));
        let is_asleep = |message: &QueuedMessage| {
            self.pool.is_blocked(WorkerId(message.local_port.wrapping_sub(ports.here)))
        };
        let mut epoch = DefaultHasher::new();
        self.count_resets().hash(&mut epoch);
        paths.iter().for_each(|path| {
            (path.local, path.peer, path.transfer.map(|it| it.retransmissions)).hash(&mut epoch)
        });
        let totals = self.totals();
        Inspection {
            link_is_idle,
            // What an adapter is still working on shows in no table.
            all_is_idle: link_is_idle
                && !is_ib
                && send_queue.length + receive_queue.length == 0
                && self.pool.stats().all(|(worker, _)| self.pool.is_blocked(worker)),
            send_queue: send_queue.first,
            receive_queue: receive_queue.first.into_iter().filter(is_asleep).collect(),
            awaits_acks: totals.requests_sent > totals.acks_received,
            messages: totals.requests_sent
                + totals.requests_received
                + totals.acks_sent
                + totals.acks_received,
            epoch: epoch.finish(),
        }
    }
}
