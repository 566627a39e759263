//! The active end: it connects once, and takes the peer through one run or a sweep of them.

use super::Endpoint;
use super::run_order::NextRun;
use super::sweep::Sweep;
use super::test::{Test, at_point};
use crate::control::channel::Offer;
use crate::control::{ConnectOptions, Peer, needs_our_peer};
use crate::failure::{Failure, FailureKind, Result, Status};
use crate::host;
use crate::host::net;
use crate::output::Reporter;
use crate::record::{Role, Start, Summary, SweepPosition, fields_of};
use crate::session::handshake::dial::dial;
use crate::stress::plan::Plan;
use crate::supervisor::Session;

/// What the active end is to do.
pub(crate) struct Job<T> {
    pub test: T,
    pub sweep: Sweep,
    pub connect: ConnectOptions,
    pub peer_cpus: Vec<usize>,
}

pub(crate) fn run<T: Test>(end: &mut Endpoint, job: &Job<T>) -> Result<()> {
    let Job { test, sweep, connect, .. } = job;
    if let Some(from) = connect.from.filter(|from| net::cannot_bind(*from)) {
        return Err(decline(end, &ConnectOptions { from: None, ..*connect }, net::not_local(from.ip())));
    }
    end.start_soakers()?;
    let opening = test.opening(connect);
    if opening.show_params {
        end.reporter.progress(crate::stress::table::parameters(&opening));
    }
    // Even if this host cannot run the test, the peer is called, so that it fails too and says why.
    let peer = dial(connect, &opening, &mut end.signals, &mut end.reporter)
        .or_else(|failure| test.check_locally(connect).and(Err(failure)))?;
    let mut session = end.session(peer, Role::Active);
    let outcome = if session.peer.is_ours() || (sweep.is_single() && job.peer_cpus.is_empty()) {
        run_all(&mut session, job)
    } else if !opening.flows.named.is_empty() {
        Err(needs_our_peer("--flow"))
    } else if sweep.search.is_some() {
        Err(needs_our_peer("--find-rate"))
    } else {
        Err(needs_our_peer(if sweep.is_single() { "--peer-cpus" } else { "--sweep or --repeat" }))
    };
    session.peer.finish();
    outcome
}

/// Takes a peer of ours through a job on a connection that is open already, and stays so for more.
pub(crate) fn run_on<T: Test>(end: &mut Endpoint, peer: Peer, job: &Job<T>) -> (Peer, Result<()>) {
    let mut session = end.session(peer, Role::Active);
    let outcome = run_all(&mut session, job);
    (session.peer, outcome)
}

/// Tells a passive end of ours why there will be no run, so that it does not wait for ever, and
/// returns that failure.
pub(crate) fn decline(end: &mut Endpoint, connect: &ConnectOptions, failure: Failure) -> Failure {
    let opening = Plan { port: connect.to.port(), ..Plan::default() };
    if let Ok(mut peer) = dial(connect, &opening, &mut end.signals, &mut Reporter::default()) {
        peer.refuse(&failure);
        peer.finish();
    }
    failure
}

fn run_all<T: Test>(session: &mut Session<'_>, job: &Job<T>) -> Result<()> {
    let mut order = job.sweep.run_order(job.test.name());
    let (mut total, mut failures) = (0, Vec::new());
    while let Some(run) = order.next_run() {
        session.signals.collect();
        if let Some(signal) = session.signals.interrupt().filter(|_| total > 0) {
            return Err(Failure::interrupted(signal));
        }
        total += 1;
        let position = SweepPosition { run: total, planned: total + order.runs_sure_to_follow() };
        let summary = run_one(session, job, &run, (!job.sweep.is_single()).then_some(position));
        match order.finish_run(&summary, session.reporter) {
            Err(failure) if job.sweep.is_single() || failure.status().is_signal() => return Err(failure),
            Err(failure) if !session.peer.will_stay() => {
                let planned = order.planned().map(|runs| format!(" of {runs}")).unwrap_or_default();
                return Err(Failure::new(format!("the sweep ended at run {total}{planned}: {failure}")));
            }
            Err(failure) => failures.push((run.point, failure)),
            Ok(()) => {}
        }
    }
    // A run that broke is reported before one that only missed a gate.
    let Some((point, first)) = failures.iter().min_by_key(|(_, failure)| failure.status() == Status::MISSED)
    else {
        return order.conclude(session.reporter);
    };
    let kind = if first.kind == FailureKind::Missed { first.kind } else { FailureKind::Failed };
    let place = if point.is_empty() {
        String::new()
    } else {
        format!(" at {}", crate::results::fields::describe(point))
    };
    Err(Failure::of_kind(
        kind,
        format!("{} of {total} runs failed; the first{place}: {first}", failures.len()),
    ))
}

fn run_one<T: Test>(
    session: &mut Session<'_>,
    job: &Job<T>,
    run: &NextRun,
    sweep: Option<SweepPosition>,
) -> Summary {
    let &NextRun { ref point, repeat, search, .. } = run;
    let test = at_point(&job.test, &run.options);
    let options = fields_of(test.as_ref().unwrap_or(&job.test));
    let start = Start {
        point: point.clone(),
        repeat,
        sweep,
        search,
        ..session.start(job.test.name(), options.clone())
    };
    let offer = Offer {
        test: start.test.clone(),
        plan: options.into(),
        token: host::random(),
        host: start.local.clone(),
        boot_id: host::boot_id(),
        cpus: job.peer_cpus.clone(),
        label: start.label.clone(),
        point: point.clone(),
        repeat,
        sweep,
        transport: String::new(),
    };
    test.and_then(|test| test.run(session, start.clone(), offer))
        .unwrap_or_else(|failure| session.refuse(start, &failure))
}
