//! What a run from one local address could do, found by setting such runs up and sending nothing.

use std::net::{IpAddr, SocketAddr};

use serde::Serialize;

use super::host::HostSurvey;
use crate::failure::{Failure, Result};
use crate::host::net;
use crate::stress::plan::{TransportChoice, Workload};
use crate::stress::transport::rds::reset::{Resetter, Target};
use crate::stress::transport::rds::{Completions, Kernel, bind, transport_name};
use crate::sys::rds::Carrier;

#[derive(Serialize)]
pub(crate) struct AddressSurvey {
    #[serde(skip)]
    pub socket_address: SocketAddr,
    #[serde(skip)]
    carrier: Option<Carrier>,
    pub address: IpAddr,
    pub transport: Option<&'static str>,
    /// Why there is no transport.
    pub error: Option<String>,
    pub system: Option<crate::record::system::System>,
    #[serde(flatten)]
    pub abilities: Option<Abilities>,
}

#[derive(Serialize)]
pub(crate) struct Abilities {
    pub rdma: Ability,
    #[serde(rename = "async")]
    pub async_send: Ability,
    pub tos: Ability,
    pub reset: Ability,
}

#[derive(Serialize)]
pub(crate) struct Ability {
    pub ok: bool,
    /// The mechanism, where kernels have several.
    pub how: Option<&'static str>,
    /// The message with which a run would be refused.
    pub error: Option<String>,
}

impl From<Result<Option<&'static str>>> for Ability {
    fn from(outcome: Result<Option<&'static str>>) -> Self {
        let error = outcome.as_ref().err().map(Failure::to_string);
        Self { ok: outcome.is_ok(), how: outcome.unwrap_or_default(), error }
    }
}

impl AddressSurvey {
    /// Without a peer, the answers hold for one on another host.
    pub(crate) fn survey(host: &HostSurvey, local: SocketAddr, peer: Option<SocketAddr>) -> Self {
        let target = Target { local, peer: peer.unwrap_or(net::any_like(local)), tos: 0 };
        let kernel = host.require_rds().and_then(|()| set_up(target, Workload::default()));
        let carrier = kernel.as_ref().ok().map(|kernel| kernel.carrier);
        Self {
            socket_address: local,
            carrier,
            address: local.ip(),
            transport: carrier.map(transport_name),
            error: kernel.err().map(|failure| failure.to_string()),
            system: crate::host::describe(local).system,
            abilities: carrier.map(|_| Abilities::survey(target)),
        }
    }

    /// The rank is lower for an address that is better suited to a run to another host.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (self.address.is_loopback(), self.carrier != Some(Carrier::Ib), self.error.is_some())
    }

    pub(crate) fn best(all: &[Self]) -> Option<&Self> {
        all.iter().min_by_key(|address| address.rank())
    }

    pub(crate) fn advice(&self) -> Vec<String> {
        self.abilities.iter().flat_map(Abilities::all).filter_map(|ability| ability.error.clone()).collect()
    }
}

impl Abilities {
    pub(crate) fn all(&self) -> [&Ability; 4] {
        [&self.rdma, &self.async_send, &self.tos, &self.reset]
    }

    fn survey(target: Target) -> Self {
        let plain = Workload::default;
        let with_rdma = || Workload { rdma_bytes: 4096, ..plain() };
        let notified = |workload| set_up(target, Workload { async_send: true, ..workload });
        let completions = notified(plain()).or_else(|refusal| notified(with_rdma()).map_err(|_| refusal));
        let resetter = Resetter::new(TransportChoice::Rds, target);
        Self {
            rdma: set_up(target, with_rdma()).map(|_| None).into(),
            async_send: completions.map(|kernel| mechanism(kernel.completions)).into(),
            tos: set_up(target, Workload { tos: 1, ..plain() }).map(|_| None).into(),
            reset: resetter.and_then(|resetter| resetter.check_privilege()).map(|()| None).into(),
        }
    }
}

/// Does what a task does before its first send. The workload must not insist on a transport, since that
/// loads the transport's module.
fn set_up(target: Target, workload: Workload) -> Result<Kernel> {
    let kernel = Kernel::probe(&workload, target.local, target.peer)?;
    bind(&kernel, &workload, target.local)?;
    Ok(kernel)
}

fn mechanism(completions: Completions) -> Option<&'static str> {
    match completions {
        Completions::None => None,
        Completions::AsyncSend => Some("async-send"),
        Completions::ZeroCopy => Some("zero-copy"),
        Completions::RdmaOnly => Some("rdma-only"),
    }
}
