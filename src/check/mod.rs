//! `rds-stress check`: what this host can do, and how to mend what it cannot.
//!
//! The answers come from the calls with which a run sets itself up, so the two cannot disagree. None
//! of them may load a module or touch a connection that exists; only a ping sends anything.

mod address;
mod host;
mod modules;
mod ping;
mod screen;
mod tables;

use std::net::SocketAddr;

use address::AddressSurvey;
use host::HostSurvey;
use ping::Ping;
pub(crate) use ping::PingPlan;
use serde::Serialize;
use tables::HostTables;

use crate::failure::{Failure, Result, Status, require, require_or};
use crate::host::net;
use crate::record::connections::TcpPathState;
use crate::record::system::System;
use crate::record::{SCHEMA, Timestamp};
use crate::text;

/// What the user asked about.
pub(crate) struct CheckOptions {
    pub local: Option<String>,
    pub peer: Option<String>,
    pub pings: PingPlan,
    pub verbose: bool,
    pub json: bool,
}

/// Everything that was found. As JSON it is a stored format (docs/json.md).
#[derive(Serialize)]
#[serde(tag = "type", rename = "check")]
struct Survey {
    schema: u32,
    time: Timestamp,
    ok: bool,
    error: Option<String>,
    status: Status,
    #[serde(flatten)]
    host: HostSurvey,
    addresses: Vec<AddressSurvey>,
    /// The hardware and settings behind the address that is best suited to a run.
    system: Option<System>,
    /// The first of `pings`.
    ping: Option<Ping>,
    pings: Vec<Ping>,
    /// Those to the peer, after the pings.
    tcp_paths: Vec<TcpPathState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tables: Option<HostTables>,
    /// Causes and cures for what is missing, besides `error`.
    advice: Vec<String>,
}

pub(crate) fn run(options: &CheckOptions) -> Result<()> {
    let ends = Endpoints::resolve(options);
    // A mistaken address is reported without a survey, unless a script expects its record.
    if let (Err(failure), false) = (&ends, options.json) {
        return Err(failure.clone());
    }
    let host = HostSurvey::survey();
    let addresses = ends.as_ref().map_or(Vec::new(), |ends| ends.survey(&host));
    let best = AddressSurvey::best(&addresses);
    let (mut pings, mut tcp_paths) = (Vec::new(), Vec::new());
    let verdict = ends.and_then(|ends| {
        let from = ends.ready_address(&host, best)?;
        let Some(peer) = ends.peer else { return Ok(()) };
        options.pings.send(from, peer, &mut pings)?;
        tcp_paths = tables::paths_between(from, peer);
        pings.iter().try_for_each(|ping| ping.verdict(&tcp_paths))
    });
    let mut advice = best.map(AddressSurvey::advice).unwrap_or_default();
    advice.extend(host.advice());
    let tables = (options.verbose && host.require_rds().is_ok()).then(HostTables::read).transpose();
    advice.extend(tables.as_ref().err().map(Failure::to_string));
    let findings = Survey {
        schema: SCHEMA,
        time: Timestamp::now(),
        ok: verdict.is_ok(),
        status: verdict.as_ref().err().map_or(Status::OK, Failure::status),
        error: verdict.as_ref().err().map(Failure::to_string),
        host,
        system: best.and_then(|best| crate::host::describe(best.socket_address).system),
        addresses,
        ping: pings.first().cloned(),
        pings,
        tcp_paths,
        tables: tables.unwrap_or_default(),
        advice,
    };
    text::say(if options.json { serde_json::json!(findings).to_string() } else { screen::draw(&findings) });
    verdict
}

/// The addresses that the user asked about. A peer implies a local address, as it does in a run.
#[derive(Clone, Copy)]
struct Endpoints {
    local: Option<SocketAddr>,
    peer: Option<SocketAddr>,
}

impl Endpoints {
    fn resolve(options: &CheckOptions) -> Result<Self> {
        let resolve = |text: &Option<String>, like| text.as_ref().map(|t| net::resolve(t, like)).transpose();
        let peer = resolve(&options.peer, resolve(&options.local, None)?)?;
        let local = resolve(&options.local, peer)?.filter(|local| !local.ip().is_unspecified());
        if let Some(local) = local.filter(|local| !net::is_local(*local)) {
            return Err(net::not_local(local.ip()));
        }
        let Some(peer) = peer else { return Ok(Self { local, peer }) };
        let far = peer.ip();
        let is_one_host = !far.is_unspecified() && !far.is_multicast();
        require_or(is_one_host, format!("{far} is not one host"), "give -s the peer's address")?;
        let local = local.map_or_else(|| net::source_for(peer), Ok).map_err(|error| {
            Failure::new(format!("cannot reach {far}: {error}")).cure(format!("look at 'ip route get {far}'"))
        })?;
        let near = local.ip();
        require(
            near.is_ipv6() == far.is_ipv6(),
            format!("{near} and {far} must both be IPv4 or both be IPv6"),
        )?;
        // The loopback transport would answer a ping from loopback to another host itself.
        let reaches = !near.is_loopback() || net::is_local(peer);
        require_or(reaches, format!("{near} reaches only this host"), "drop -r, or give another")?;
        Ok(Self { local: Some(local), peer: Some(peer) })
    }

    fn survey(&self, host: &HostSurvey) -> Vec<AddressSurvey> {
        // Every interface has a link-local address, and few people mean to use it.
        let locals = match self.local {
            Some(local) => vec![local],
            None => net::local_addresses().into_iter().filter(|at| !net::is_link_local(at.ip())).collect(),
        };
        locals.into_iter().map(|local| AddressSurvey::survey(host, local, self.peer)).collect()
    }

    /// The address that a run could start from. Loopback counts only if the user asked for it.
    fn ready_address(&self, host: &HostSurvey, best: Option<&AddressSurvey>) -> Result<SocketAddr> {
        host.require_rds()?;
        let Some(best) = best.filter(|best| self.local.is_some() || !best.address.is_loopback()) else {
            let cause = "this host has no address that another could reach";
            return Err(Failure::new(cause).cure("add one, or name one with -r"));
        };
        best.error.as_ref().map_or(Ok(best.socket_address), |error| Err(Failure::new(error)))
    }
}
