//! The verbs tests: agreeing on one with the peer, in either role, and handing it to the supervisor.
//!
//! The passive end forks its workers first. Once all listen it accepts the offer, and sends one
//! `Begin` for each with its RDMA port. No parent touches the libraries, which do not survive a fork.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};

use super::figures::{SharedCounters, VerbsFigures};
use crate::control::channel::{Accept, Message, Offer};
use crate::control::{ConnectOptions, needs_our_peer};
use crate::failure::{Context, Failure, Result, require_or};
use crate::host::net;
use crate::output::{Layout, RunPlan};
use crate::record::{Role, Start, Summary, TaskId, fields_of};
use crate::supervisor::{Profile, Session};
use crate::sys::time::Moment;
use crate::verbs::plan::{Kind, Plan, Wait};
use crate::verbs::{Assignment, Worker, connect, initiator, responder};
use crate::worker::parent_link::{DeviceInfo, Notice};
use crate::worker::{Orphans, WorkerPool};
use crate::{host, supervisor};

pub(crate) const TRANSPORT: &str = "verbs";

/// The addresses between which an active worker runs.
struct Path {
    local: SocketAddr,
    peer: SocketAddr,
}

/// Whether `test` names one of these tests.
pub(crate) fn serves(test: &str) -> bool {
    [Kind::Bw, Kind::Lat, Kind::Gather, Kind::Connect].iter().any(|kind| kind.name() == test)
}

impl RunPlan for Plan {
    fn layout(&self) -> Layout {
        Layout { interval: self.schedule.interval, ..Layout::default() }
    }
}

/// Offers the run to the peer, and is its active end.
pub(crate) fn run(plan: &Plan, session: &mut Session<'_>, mut start: Start, offer: Offer) -> Result<Summary> {
    if !session.peer.is_ours() {
        return Err(needs_our_peer("the verbs tests"));
    }
    plan.validate()?;
    let token = offer.token;
    let mut paths = paths(plan, Some(session.peer.local_address()), session.peer.address())?;
    check_room(session, plan, &offer)?;
    let accept = session
        .peer
        .propose(session.signals, Offer { transport: TRANSPORT.into(), ..offer })
        .or_else(|refusal| {
            // If both ends lack a device, the more useful message is the one about this end.
            if refusal.status().is_signal() { Err(refusal) } else { survey_paths(&paths).and(Err(refusal)) }
        })?;
    start.peer.learn(&accept.host);
    let plan = &plan.fitted_to(accept.mtu);
    plan.validate().map_err(|failure| Failure::new(failure).within("the peer's MTU is out of bounds"))?;
    start.options = fields_of(plan);
    for path in &mut paths {
        path.peer.set_port(session.peer.expect_port(session.signals)?);
    }
    let chosen = &session.preferences.cpus;
    let cpus = if plan.kind == Kind::Gather { pinned(chosen) } else { chosen.clone() };
    let counters = SharedCounters::new(plan)?;
    let locals: Vec<_> = paths.iter().map(|path| path.local).collect();
    let pool = spawn(session, plan, token, &counters, &locals, &cpus, |worker, task| match plan.kind {
        Kind::Connect => connect::work(worker, paths[task.index()].peer),
        _ => initiator::work(worker, paths[task.index()].peer),
    })?;
    Ok(supervise(session, start, plan, pool, VerbsFigures::new(plan, Role::Active, &counters, Vec::new())))
}

/// Serves a run that an active end has offered.
pub(crate) fn serve(
    mut plan: Plan,
    session: &mut Session<'_>,
    mut start: Start,
    offer: &Offer,
) -> Result<Summary> {
    plan.validate()
        .map_err(|failure| Failure::new(failure).within("the client's options are out of bounds"))?;
    plan.schedule.stall_timeout = session.preferences.stall_timeout.unwrap_or(plan.schedule.stall_timeout);
    check_room(session, &plan, offer)?;
    let control = session.peer.local_address();
    let locals: Vec<_> =
        TaskId::all(plan.paths()).map(|task| pick(&plan.to, task).unwrap_or(control)).collect();
    let surveyed = if plan.fit_mtu { survey_devices(&locals)? } else { Vec::new() };
    let mtu = surveyed.iter().map(|device| device.mtu).min();
    let plan = plan.fitted_to(mtu);
    start.options = fields_of(&plan);
    let cpus = if offer.cpus.is_empty() { &session.preferences.cpus } else { &offer.cpus };
    let counters = SharedCounters::new(&plan)?;
    let mut pool =
        spawn(session, &plan, offer.token, &counters, &locals, cpus, |worker, _| responder::work(worker))?;
    let devices = await_devices(&mut pool)?;

    let accept = Accept { host: start.local.clone(), mtu, ..Accept::default() };
    session.peer.send(&Message::Accept(accept.into()));
    devices.iter().for_each(|device| session.peer.send(&Message::Begin { port: device.port }));
    Ok(supervise(session, start, &plan, pool, VerbsFigures::new(&plan, Role::Passive, &counters, devices)))
}

/// The devices that the active end would use.
pub(crate) fn survey(plan: &Plan, call: &ConnectOptions) -> Result<Vec<DeviceInfo>> {
    survey_paths(&paths(plan, call.from, call.to)?)
}

fn survey_paths(paths: &[Path]) -> Result<Vec<DeviceInfo>> {
    survey_devices(&Vec::from_iter(paths.iter().map(|path| path.local)))
}

fn survey_devices(locals: &[SocketAddr]) -> Result<Vec<DeviceInfo>> {
    let mut pool = WorkerPool::new(locals.len() as u16, &[])?;
    for local in locals {
        pool.spawn(Orphans::Killed, |_, parent| super::survey_device(*local, parent))?;
    }
    await_devices(&mut pool)
}

/// The CPUs of a gather's workers, which are pinned even if the user chose none.
pub(crate) fn pinned(chosen: &[usize]) -> Vec<usize> {
    if chosen.is_empty() { host::allowed_cpus() } else { chosen.to_vec() }
}

fn pick(addresses: &[IpAddr], task: TaskId) -> Option<SocketAddr> {
    addresses.iter().cycle().nth(task.index()).map(|address| (*address, 0).into())
}

/// The path of each active worker, given the addresses of the control connection.
fn paths(plan: &Plan, local: Option<SocketAddr>, peer: SocketAddr) -> Result<Vec<Path>> {
    let path = |task| {
        let to = pick(&plan.to, task).unwrap_or(peer);
        let from = match pick(&plan.from, task).or(local.filter(|_| plan.to.is_empty())) {
            Some(from) => from,
            None => net::source_for(to).cannot(format_args!("find a route to {}", to.ip()))?,
        };
        let cause = format!("{} and {} are of different families", from.ip(), to.ip());
        require_or(from.is_ipv4() == to.is_ipv4(), cause, "pair --from with --to")?;
        Ok(Path { local: from, peer: to })
    };
    TaskId::all(plan.paths()).map(path).collect()
}

fn check_room(session: &Session<'_>, plan: &Plan, offer: &Offer) -> Result<()> {
    let peer_is_here = match session.role {
        Role::Active => net::is_local(session.peer.address()),
        Role::Passive => offer.boot_id.is_some() && offer.boot_id == host::boot_id(),
    };
    host::check_memory(plan.memory(session.role), 1 + u64::from(peer_is_here), session.preferences.max_memory)
}

/// Forks a worker for each of `locals`.
fn spawn(
    session: &Session<'_>,
    plan: &Plan,
    token: u64,
    counters: &SharedCounters,
    locals: &[SocketAddr],
    cpus: &[usize],
    work: impl Fn(&mut Worker<'_>, TaskId) -> Result<()>,
) -> Result<WorkerPool> {
    let (mut pool, outliers) = (WorkerPool::new(plan.paths(), cpus)?, session.preferences.show_outliers);
    for (&local, per_pair) in locals.iter().zip(counters.per_pair.chunks(plan.qp_count())) {
        pool.spawn(Orphans::Killed, |worker, parent| {
            let task = TaskId(worker.0);
            let counters = &counters.per_worker[task.index()];
            let job = Assignment { plan, task, token, local, outliers, counters, per_pair };
            Worker::run(job, parent, |worker| work(worker, task))
        })?;
    }
    Ok(pool)
}

/// Waits until every worker has named its device, or one has failed.
fn await_devices(pool: &mut WorkerPool) -> Result<Vec<DeviceInfo>> {
    let (mut devices, deadline) = (vec![None; pool.slots.len()], Moment::now() + crate::control::TIMEOUT);
    loop {
        let dead = pool.find_dead();
        for (task, notice) in pool.notices() {
            match notice {
                Notice::Device(device) => devices[task.index()] = Some(device),
                Notice::Failed(failure) => return Err(Failure::new(failure)),
                _ => {}
            }
        }
        if let Some(devices) = devices.iter().cloned().collect() {
            return Ok(devices);
        } else if let Some(cause) = dead {
            return Err(Failure::new(cause));
        } else if Moment::now() >= deadline {
            let failure = Failure::new("the RDMA device was not set up in time");
            return Err(failure.cure("lower the sizes, or see dmesg"));
        }
        let soon = Moment::now() + Duration::from_millis(100);
        crate::sys::poll(&mut Vec::from_iter(pool.fd().map(|fd| PollFd::new(fd, PollFlags::POLLIN))), soon)
            .cannot("wait for the tasks")?;
    }
}

fn supervise(
    session: &mut Session<'_>,
    mut start: Start,
    plan: &Plan,
    pool: WorkerPool,
    mut figures: VerbsFigures<'_>,
) -> Summary {
    start.transport = Some(TRANSPORT.into());
    session.announce(start, Some(plan));
    let active = session.role == Role::Active;
    let profile = Profile {
        transport: TRANSPORT.into(),
        schedule: plan.schedule,
        makes_requests: active,
        window: plan.all_pairs() * u64::from(plan.tx_depth),
        target_rate: plan.pair_rate().filter(|_| active).map(|rate| rate * plan.all_pairs() as f64),
        poisson: plan.pace.poisson,
        keep_going: plan.kind == Kind::Connect,
        busy_poll: plan.wait == Wait::Spin || plan.kind == Kind::Connect,
        balanced: !plan.ud && plan.kind != Kind::Connect,
        ..Profile::default()
    };
    supervisor::supervise(session, &profile, pool, None, &mut figures)
}
