//! What becomes of the faults that tasks find: which are described, and which end the run.
//!
//! Every fault is counted. A probe can overtake a message in a kernel that reorders, so a loss is
//! announced only after the message has had time to turn up.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use super::{Detector, Finding, Input, Tick};
use crate::failure::Failure;
use crate::record::{EventKind, FaultKind, Faults, Summary, TaskId};
use crate::supervisor::SHORT_TIMEOUT;
use crate::supervisor::evidence::{Capture, Subject};
use crate::supervisor::run::Run;
use crate::supervisor::verdict::Ground;
use crate::sys::time::Moment;
use crate::text::plural;
use crate::worker::parent_link::Notice;
use crate::worker::{self, Fault, WorkerId};

/// How long a message that the kernel seems to have lost is waited for.
const LOSS_GRACE: Duration = Duration::from_secs(1);
const MOST_PENDING: usize = 1024;
/// With `--keep-going` a token bucket limits the descriptions. It holds this many, and gains one at this interval.
const BUCKET_SIZE: u32 = 20;
const REFILL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct FaultWatch {
    /// The description of the run's first fault.
    first: Option<String>,
    /// Oldest first.
    pending: VecDeque<PendingLoss>,
    /// A loss whose messages have all turned up. The reordering that is reported next takes over its evidence.
    disproved: Option<Capture>,
    /// The messages of each worker that were proven stuck, which the workers cannot count.
    stuck: BTreeMap<usize, u64>,
    bucket_full_at: Moment,
    /// The messages whose faults have been described or said to be left out, and those left out since.
    accounted: u64,
    left_out: u64,
    /// When the counters first showed a fault.
    counted_since: Option<Moment>,
}

struct PendingLoss {
    worker: WorkerId,
    fault: Fault,
    missing: u32,
    capture: Capture,
}

impl FaultWatch {
    /// The faults that these workers have had so far.
    pub(crate) fn count(&self, run: &Run, workers: Range<usize>) -> Faults {
        let mut faults = run.pool.faults_of(workers.clone());
        faults.0[FaultKind::Stuck] += self.stuck.range(workers).map(|(_, count)| count).sum::<u64>();
        faults
    }

    pub(crate) fn first(&self) -> Option<&str> {
        self.first.as_deref()
    }

    /// Whether the faults that have been counted have their right names and a description.
    pub(crate) fn is_settled(&self, run: &Run) -> bool {
        let awaits_description = self.first.is_none() && run.profile.classic && run.pool.faults().any();
        self.pending.is_empty() && !awaits_description
    }

    fn handle_fault(
        &mut self,
        tick: &Tick,
        worker: WorkerId,
        fault: &Fault,
        replaces: Option<Capture>,
    ) -> Vec<Finding> {
        let profile = tick.run.profile;
        let text = profile.about(worker, fault.describe(worker));
        let capture = Capture {
            sequence: fault.sequence,
            ..Capture::of_pair(Subject::Fault(fault.kind), tick.now, text, worker, fault.peer)
        };
        let mut findings = vec![Finding::Capture { capture: capture.clone(), replaces }];
        if fault.kind == FaultKind::Lost && profile.kernel_rds && self.pending.len() < MOST_PENDING {
            self.pending.push_back(PendingLoss {
                worker,
                fault: fault.clone(),
                missing: fault.count,
                capture,
            });
        } else {
            findings.extend(self.announce(tick, worker, fault, tick.now));
        }
        findings
    }

    fn handle_turned_up(&mut self, worker: WorkerId, peer: TaskId, sequence: u32) {
        let covers = |PendingLoss { worker: finder, fault, .. }: &PendingLoss| {
            (*finder, fault.peer) == (worker, Some(peer))
                && fault.sequence.is_some_and(|first| sequence.wrapping_sub(first) < fault.count)
        };
        let Some(place) = self.pending.iter().position(covers) else { return };
        self.pending[place].missing -= 1;
        if self.pending[place].missing == 0 {
            self.disproved = self.pending.remove(place).map(|loss| loss.capture);
        }
    }

    /// Announces the losses whose messages have had their time by `until`.
    fn confirm_losses(&mut self, tick: &Tick, until: Moment) -> Vec<Finding> {
        let mut findings = Vec::new();
        while self.deadline() <= until
            && let Some(PendingLoss { worker, mut fault, missing, capture }) = self.pending.pop_front()
        {
            if missing < fault.count {
                fault.detail += &format!("; {} of them turned up later", fault.count - missing);
            }
            findings.extend(self.announce(tick, worker, &Fault { count: missing, ..fault }, capture.when));
        }
        findings
    }

    fn announce(&mut self, tick: &Tick, worker: WorkerId, fault: &Fault, when: Moment) -> Vec<Finding> {
        let profile = tick.run.profile;
        let text = profile.about(worker, fault.describe(worker));
        let is_described = if profile.keep_going { self.take_token(tick.now) } else { self.first.is_none() };
        let first = self.first.get_or_insert_with(|| text.clone()).clone();
        let mut findings = Vec::new();
        if is_described {
            self.accounted += u64::from(fault.count);
            findings.extend(self.report_left_out(tick.now));
            let kind = EventKind::Fault {
                fault: fault.kind.name().into(),
                task: worker.0,
                peer_task: fault.peer.map(|peer| peer.0),
                sequence: fault.sequence,
                flow: profile.flow_name(worker),
            };
            findings.push(Finding::Event { kind, when, text });
        } else {
            self.left_out += u64::from(fault.count);
        }
        if !profile.keep_going {
            findings.push(Finding::Failure(Ground::Fault, Failure::new(first)));
        }
        findings
    }

    fn take_token(&mut self, now: Moment) -> bool {
        let full_at = self.bucket_full_at.max(now) + REFILL_INTERVAL;
        let has_token = full_at <= now + REFILL_INTERVAL * BUCKET_SIZE;
        if has_token {
            self.bucket_full_at = full_at;
        }
        has_token
    }

    fn report_left_out(&mut self, now: Moment) -> Option<Finding> {
        let count = std::mem::take(&mut self.left_out);
        self.accounted += count;
        (count > 0).then(|| Finding::Event {
            kind: EventKind::FaultsLeftOut { count },
            when: now,
            text: format!("{} counted and not described", plural(count, "more fault")),
        })
    }

    /// A fault normally ends the run with its description. That is lost only if the pipe was full.
    fn find_undescribed(&mut self, &Tick { now, run, .. }: &Tick) -> Option<Finding> {
        let faults = Some(run.pool.faults()).filter(|faults| faults.any() && !run.profile.keep_going)?;
        let is_overdue = now >= *self.counted_since.get_or_insert(now) + SHORT_TIMEOUT;
        is_overdue.then(|| Finding::Failure(Ground::Fault, Failure::new(format!("found {faults}"))))
    }

    /// Announces all losses, and says how many of all the run's faults have not been mentioned, including
    /// those whose descriptions a full pipe has dropped.
    fn close(&mut self, tick: &Tick) -> Vec<Finding> {
        let mut findings = self.confirm_losses(tick, Moment::NEVER);
        if self.first.is_some() {
            let all: u64 = self.count(tick.run, tick.run.pool.all()).0.iter().sum();
            self.left_out = all.saturating_sub(self.accounted);
            findings.extend(self.report_left_out(tick.now));
        }
        findings
    }
}

impl Detector for FaultWatch {
    fn observe(&mut self, tick: &Tick) -> Vec<Finding> {
        match tick.input {
            Input::Notice(worker, Notice::Found(worker::Observation::Fault(fault))) => {
                let replaces = self.disproved.take();
                self.handle_fault(tick, worker, fault, replaces)
            }
            Input::Notice(worker, &Notice::Found(worker::Observation::TurnedUp { peer, sequence })) => {
                self.handle_turned_up(worker, peer, sequence);
                Vec::new()
            }
            Input::Found(Finding::Stuck { worker, fault, held }) => {
                *self.stuck.entry(worker.index()).or_default() += 1;
                self.handle_fault(tick, *worker, fault, held.clone())
            }
            Input::Period { .. } => Vec::from_iter(self.find_undescribed(tick)),
            Input::Wake => self.confirm_losses(tick, tick.now),
            Input::Closing => self.close(tick),
            _ => Vec::new(),
        }
    }

    fn deadline(&self) -> Moment {
        self.pending.front().map_or(Moment::NEVER, |loss| loss.capture.when + LOSS_GRACE)
    }

    fn summarise(&self, run: &Run, summary: &mut Summary) {
        summary.faults = self.count(run, run.pool.all());
    }
}
