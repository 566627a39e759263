//! The workers of `rds-stress verbs`: one process at each end for each path, a path being a local
//! and a peer address.
//!
//! The active worker makes every connection and posts every operation. Besides its data queue pairs it
//! has one on which it sends its counts, since the passive end cannot see reads, writes or lost
//! datagrams for itself. The libraries are used only here, after the fork.

mod blocks;
mod completions;
pub(crate) mod connect;
mod credits;
mod crossover;
mod device_context;
mod dial;
mod figures;
pub(crate) mod gather_table;
mod handshake;
pub(crate) mod initiator;
pub(crate) mod launch;
pub(crate) mod plan;
mod records;
pub(crate) mod responder;
pub(crate) mod table;
mod zipf;

use std::net::SocketAddr;
use std::time::Duration;

use zerocopy::FromZeros;

use self::plan::Plan;
use crate::failure::{Context, Failure, Result};
use crate::record::{FaultKind, TaskId};
use crate::stats::{Counter, Stats};
use crate::sys::time::Moment;
use crate::sys::verbs::{Device, EventChannel, Id, Service};
use crate::worker::parent_link::{DeviceInfo, Env, Notice, ParentLink, Phase};

/// What a worker counts besides its [`Stats`].
#[derive(FromZeros)]
#[repr(C, align(128))]
pub(crate) struct WorkerCounters {
    /// Operations posted, and those completed here or, by the active end's word, at the passive end.
    pub posted: Counter,
    pub completed: Counter,
    /// The bytes of sends, and those that reads and writes moved.
    pub message_bytes: Counter,
    pub rdma_bytes_in: Counter,
    pub rdma_bytes_out: Counter,
    /// Messages gathered while measuring, and the nanoseconds they spent in each of the stages
    /// of `GatherStages`, in that order.
    pub gathered: Counter,
    pub stages: [Counter; 4],
    /// At the passive end, the sends that the peer says it has completed.
    pub peer_sends: Counter,
    /// At the active end, the queue pairs that send inline.
    pub inline_pairs: Counter,
}

fn describe(device: &Device, port: u16) -> DeviceInfo {
    let limits = device.limits();
    let name = match device.port() {
        1 => device.name().into(),
        number => format!("{}/{number}", device.name()),
    };
    DeviceInfo { device: name, mtu: limits.mtu, max_sge: limits.max_sge, iwarp: device.is_iwarp(), port }
}

/// The whole work of a process that only reports the device behind `address`, and is then killed.
fn survey_device(address: SocketAddr, mut parent: ParentLink<'_>) -> Result<()> {
    let id = bound_id(&EventChannel::open()?, Service::Reliable, address)?;
    parent.env.notify(Notice::Device(describe(&id.device()?, 0)));
    loop {
        crate::sys::poll(&mut [], Moment::NEVER).cannot("wait to be ended")?;
    }
}

/// An id on a free port of `address`, which must belong to a device.
fn bound_id(events: &EventChannel, service: Service, address: SocketAddr) -> Result<Id> {
    let id = events.create_id(service, usize::MAX)?;
    id.bind(crate::host::net::with_port(address, 0))?;
    id.device().cannot(format_args!("use {}", address.ip()))?;
    Ok(id)
}

/// What a worker is given.
pub(crate) struct Assignment<'a> {
    pub plan: &'a Plan,
    pub task: TaskId,
    /// Admits the run's connections, and seeds its data.
    pub token: u64,
    pub local: SocketAddr,
    pub outliers: Option<Duration>,
    pub counters: &'a WorkerCounters,
    /// For each queue pair, the operations completed while measuring.
    pub per_pair: &'a [Counter],
}

pub(crate) struct Worker<'a> {
    job: Assignment<'a>,
    parent: ParentLink<'a>,
    stats: &'a Stats,
    phase: Phase,
    /// When the phase began.
    since: Moment,
    measured_from: Moment,
}

impl<'a> Worker<'a> {
    /// Runs `work`, which ends only with an error: a real one, or the command to exit.
    pub(crate) fn run(
        job: Assignment<'a>,
        parent: ParentLink<'a>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let measured_from = if job.plan.schedule.warmup.is_zero() { Moment::ZERO } else { Moment::NEVER };
        let stats = &parent.slot.stats;
        let mut worker = Self { job, parent, stats, phase: Phase::Setup, since: Moment::ZERO, measured_from };
        work(&mut worker).or_else(|failure| if worker.phase == Phase::Exit { Ok(()) } else { Err(failure) })
    }

    /// Reads the command if that is due. The command to exit is an error, so that it ends any wait.
    fn follow_parent(&mut self, now: Moment) -> Result<()> {
        if !self.parent.is_due(now) {
            return Ok(());
        }
        let (command, schedule) = (self.parent.read_command(now), &self.job.plan.schedule);
        (self.phase, self.since) = (command.phase, command.since);
        self.measured_from = match self.phase {
            Phase::Setup => self.measured_from,
            // Without a count, no command marks the end of the warm-up.
            Phase::Warm if schedule.count.is_none() => self.since + schedule.warmup,
            Phase::Measure => Moment::ZERO,
            Phase::Exit => return Err(Failure::new("told to exit")),
            _ => Moment::NEVER,
        };
        Ok(())
    }

    /// Sleeps until the deadline, or until the parent has begun `phase`.
    fn idle_until(&mut self, phase: Phase, deadline: Moment) -> Result<()> {
        loop {
            let now = Moment::now();
            self.follow_parent(now)?;
            if self.phase >= phase || now >= deadline {
                return Ok(());
            }
            crate::sys::poll(&mut [], deadline).cannot("wait for the parent")?;
        }
    }

    fn is_measuring(&self, now: Moment) -> bool {
        now >= self.measured_from
    }

    /// Tells the parent which device this worker has, and the port on which it listens, if any.
    fn announce(&mut self, device: &Device, port: u16) {
        self.parent.env.notify(Notice::Device(describe(device, port)));
    }

    /// Counts a fault, and returns it as the end of the run.
    fn fault(&self, kind: FaultKind, link: usize, what: impl std::fmt::Display) -> Failure {
        self.stats.faults[kind].add(1);
        Failure::new(format!("queue pair {link}: {what}"))
    }
}
