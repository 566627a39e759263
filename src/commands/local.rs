//! `--local`: both ends on this host. The passive one is a silent child, and the two talk exactly
//! as they would across a network.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use nix::sys::signal::Signal;

use super::active::{self, Errand, at_point};
use super::passive::{self, Terms};
use super::{End, stress};
use crate::control::lobby::Lobby;
use crate::failure::{Context, Result, Status};
use crate::net;
use crate::plan::{Plan, TransportChoice};
use crate::report::Reporter;
use crate::supervisor::Preferences;
use crate::supervisor::child::Child;
use crate::transport::soft;

/// With `choose`, the transport is the kernel's if that can run every point, and otherwise soft.
pub fn run(end: &mut End, mut errand: Errand<Plan>, choose: bool) -> Result<()> {
    let fallback = errand.call.from.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    let (address, line) = match (errand.test.workload.transport, choose) {
        (TransportChoice::Soft, _) => (fallback, format!("{}, as asked", soft::DESCRIPTION)),
        _ => match find_kernel_address(&errand, fallback) {
            Ok((address, name)) => (
                address,
                format!("the kernel's RDS ({name} on {}), which can do what was asked", address.ip()),
            ),
            Err(failure) if choose => {
                errand.test.workload.transport = TransportChoice::Soft;
                let cause = failure.message.split(": ").next().unwrap_or_default();
                (fallback, format!("{}, because {cause}", soft::DESCRIPTION))
            }
            Err(failure) => return Err(failure),
        },
    };
    end.reporter.notice(format!("local run on {line}"));
    end.preferences.transport_is_named = true;

    let lobby = Lobby::open(Some(address), 0, vec![address.ip().into()])?;
    (errand.call.from, errand.call.to) = (Some(address), lobby.address);
    let preferences = Preferences { max_memory: end.preferences.max_memory, ..Preferences::default() };
    let mut passive_end = Child::spawn(&lobby.raw_fds(), Signal::SIGKILL, || {
        let terms = Terms { free_ports: true, ..Terms::default() };
        // Whatever goes wrong here, the active end hears of it and says so.
        let outcome = End::new(Reporter::default(), preferences)
            .and_then(|mut end| passive::run(&mut end, lobby, terms));
        outcome.map_or_else(|failure| failure.status, |()| Status::OK)
    })
    .cannot("start the passive end")?;
    let outcome = active::run(end, &errand);
    passive_end.signal(Signal::SIGTERM);
    passive_end.wait(Duration::from_secs(5));
    outcome
}

/// Tries loopback first, and then, for RDMA, the host's other addresses. Returns the first refusal.
fn find_kernel_address(errand: &Errand<Plan>, first: SocketAddr) -> Result<(SocketAddr, &'static str)> {
    let plans: Vec<Plan> =
        errand.sweep.points().iter().filter_map(|point| at_point(&errand.test, point).ok()).collect();
    let probe = |address| {
        let names = plans.iter().map(|plan| {
            stress::Carriage::probe(&plan.workload, address, address).map(|carriage| carriage.name())
        });
        names.collect::<Result<Vec<_>>>().map(|names| (address, names.first().copied().unwrap_or_default()))
    };
    probe(first).or_else(|refusal| {
        let others =
            net::local_addresses().into_iter().filter(|other| errand.call.from.is_none() && other.is_ipv4());
        others.map(probe).find(Result::is_ok).unwrap_or(Err(refusal))
    })
}
