//! `--local`: both ends on this host. The passive one is a silent child, and the two talk exactly
//! as they would across a network.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use nix::sys::signal::Signal;

use super::Endpoint;
use super::client::{self, Job};
use super::server::{self, ServerConfig};
use super::test::at_point;
use crate::failure::{Context, Result, Status};
use crate::host::net;
use crate::output::Reporter;
use crate::record::Role;
use crate::session::handshake::acceptor::Acceptor;
use crate::stress::backend;
use crate::stress::plan::{Plan, Route, TransportChoice};
use crate::stress::transport::soft;
use crate::supervisor::Preferences;
use crate::sys::child::Child;

/// What to do if the kernel's RDS cannot run every point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fallback {
    Soft,
    Refuse,
}

pub(crate) fn run(end: &mut Endpoint, mut job: Job<Plan>, if_unable: Fallback) -> Result<()> {
    let fallback = job.connect.from.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    let (address, line) = match job.test.flows.first.workload.transport {
        TransportChoice::Soft => (fallback, format!("{}, as asked", soft::DESCRIPTION)),
        _ => match find_kernel_address(&job, fallback) {
            Ok((address, name)) => (
                address,
                format!("the kernel's RDS ({name} on {}), which can do what was asked", address.ip()),
            ),
            Err(failure) if if_unable == Fallback::Soft => {
                job.test.flows.set_transport(TransportChoice::Soft);
                (fallback, format!("{}, because {}", soft::DESCRIPTION, failure.cause))
            }
            Err(failure) => return Err(failure),
        },
    };
    end.reporter.notice(format!("local run on {line}"));
    end.preferences.transport_is_named = true;

    let acceptor = Acceptor::open(Some(address), 0, vec![address.ip().into()])?;
    job.connect.from = Some(address);
    run_against(end, job, acceptor, || Ok(()))
}

/// Runs `job` against a forked passive end, which calls `prepare` and then serves on `acceptor`.
pub(crate) fn run_against(
    end: &mut Endpoint,
    mut job: Job<Plan>,
    acceptor: Acceptor,
    prepare: impl FnOnce() -> Result<()>,
) -> Result<()> {
    job.connect.to = acceptor.address;
    let preferences = Preferences {
        max_memory: end.preferences.max_memory,
        // Both ends have the same kernel, so one watch is enough.
        ignore_kernel_log: true,
        ..Preferences::default()
    };
    let mut passive_end = Child::fork(Signal::SIGKILL, || {
        let config = ServerConfig { free_ports: true, ..ServerConfig::default() };
        // Whatever goes wrong here, the active end is told, and reports it.
        let outcome = prepare()
            .and_then(|()| Endpoint::new(Reporter::default(), preferences))
            .and_then(|mut end| server::run(&mut end, acceptor, config));
        outcome.map_or_else(|failure| failure.status(), |()| Status::OK)
    })
    .cannot("start the passive end")?;
    let outcome = client::run(end, &job);
    passive_end.signal(Signal::SIGTERM);
    passive_end.wait(Duration::from_secs(5));
    outcome
}

/// Tries loopback first, and then, for RDMA, the host's other addresses. Returns the first refusal.
fn find_kernel_address(job: &Job<Plan>, first: SocketAddr) -> Result<(SocketAddr, &'static str)> {
    let plans: Vec<Plan> =
        job.sweep.points().iter().filter_map(|point| at_point(&job.test, point).ok()).collect();
    let probe = |address| {
        let names = plans.iter().flat_map(|plan| plan.flows.iter()).map(|flow| {
            let backend = backend::probe(&flow.workload, address, address)?;
            backend.resets(Role::Active, Route { local: address, peer: address }, 0).map(|_| backend.name())
        });
        names.collect::<Result<Vec<_>>>().map(|names| (address, names.first().copied().unwrap_or_default()))
    };
    probe(first).or_else(|refusal| {
        let others =
            net::local_addresses().into_iter().filter(|other| job.connect.from.is_none() && other.is_ipv4());
        others.map(probe).find(Result::is_ok).unwrap_or(Err(refusal))
    })
}
