//! The stress run: agreeing on it with the peer, in either role and with either kind of peer.

use super::handshake::block::Block;
use super::server::ServerConfig;
use super::test::{Test, offered};
use crate::control::channel::{Accept, Message, Offer};
use crate::control::{ConnectOptions, needs_our_peer};
use crate::failure::{Failure, Result};
use crate::host::{self, net};
use crate::record::flow::within_flow;
use crate::record::{Fields, Role, Start, Summary, fields_of, with_fields};
use crate::stress::backend::{self, Backend};
use crate::stress::engine::Dialect;
use crate::stress::launch::{Launch, prepare};
use crate::stress::plan::{self, Plan, TransportChoice, Workload};
use crate::stress::ports::{self, Ports};
use crate::stress::wire::header;
use crate::supervisor::Session;

const ONE_ADDRESS: &str = "a run with one address at both ends";

fn probe(workload: &Workload, connect: &ConnectOptions) -> Result<Box<dyn Backend>> {
    let local =
        connect.from.or_else(|| net::source_for(connect.to).ok()).unwrap_or(net::any_like(connect.to));
    backend::probe(workload, local, connect.to)
}

impl Test for Plan {
    fn name(&self) -> &'static str {
        plan::TEST
    }

    fn opening(&self, connect: &ConnectOptions) -> Plan {
        let mut plan = Self { port: connect.to.port(), ..self.clone() };
        if let Ok(backend) = probe(&self.flows.first.workload, connect) {
            backend.limit_for_c_peer(&mut plan.flows.first.workload);
        }
        plan
    }

    fn check_locally(&self, connect: &ConnectOptions) -> Result<()> {
        self.flows.running().try_for_each(|running| {
            probe(&running.flow.workload, connect).map(drop).map_err(within_flow(running.name()))
        })
    }

    fn with_options(&self, point: &Fields) -> serde_json::Result<Self> {
        let mut plan = with_fields(self, point)?;
        plan.flows.named =
            self.flows.named.iter().map(|flow| flow.at_point(point)).collect::<Result<_, _>>()?;
        Ok(plan)
    }

    fn run(&self, session: &mut Session<'_>, mut start: Start, offer: Offer) -> Result<Summary> {
        let (local, peer) = (session.peer.local_address(), session.peer.address());
        let (header_len, tasks) = (header::len_for(local.ip()), self.flows.workers());
        self.validate(header_len)?;
        let backends = &prepare(session, self, 1 + u64::from(net::is_local(peer)))?;
        let first_port = |offset: u16| ports::first_above(peer.port(), offset, tasks);
        let (dialect, ports, peer_port) = if session.peer.is_ours() {
            let dialect = Dialect::Ours { run: offer.token };
            let offer = Offer { transport: backends[0].name().into(), ..offer };
            let accept = session.peer.propose(session.signals, offer)?;
            start.peer.learn(&accept.host);
            // At one address, the two ends cannot have the same ports.
            let offset = if local.ip() == peer.ip() { tasks } else { 0 };
            let ports = if accept.free_ports { Ports::Free } else { Ports::From(first_port(offset)?) };
            (dialect, ports, accept.port)
        } else if let Some(option) =
            self.needs_our_peer().or((local.ip() == peer.ip()).then_some(ONE_ADDRESS))
        {
            return Err(needs_our_peer(option));
        } else {
            (Dialect::C, Ports::From(first_port(0)?), first_port(0)?)
        };
        check_peer_ports(peer_port, tasks)?;
        let sockets = ports::bind(&self.flows, backends, Role::Active, local, ports)?;
        session.peer.send(&Message::Begin { port: sockets.first.port() });
        let (peer, cpus) = (net::with_port(peer, peer_port), &session.preferences.cpus);
        Launch { plan: self, backends, peer, dialect, header_len, cpus }.run(session, start, sockets)
    }
}

/// Serves a run that our own active end has offered.
pub(crate) fn serve(
    session: &mut Session<'_>,
    mut start: Start,
    offer: &Offer,
    config: ServerConfig,
) -> Result<Summary> {
    let (local, peer) = (session.peer.local_address(), session.peer.address());
    let header_len = header::len_for(local.ip());
    let plan = &adopt(session, offered(offer)?, header_len, config)?;
    start.options = fields_of(plan);
    let peer_is_here = offer.boot_id.is_some() && offer.boot_id == host::boot_id();
    let backends = &prepare(session, plan, 1 + u64::from(peer_is_here))?;
    if backends[0].name() != offer.transport {
        let cause =
            format!("the active end is on {} and the passive end on {}", offer.transport, backends[0].name());
        return Err(Failure::new(cause).cure("use addresses on one fabric, or the same --transport at both"));
    }
    let first_port = ports::first_above(local.port(), 0, plan.flows.workers());
    let ports = if config.free_ports { Ports::Free } else { Ports::From(first_port?) };
    let sockets = ports::bind(&plan.flows, backends, Role::Passive, local, ports)?;
    let (host, port) = (start.local.clone(), sockets.first.port());
    let accept = Accept { host, port, free_ports: config.free_ports, mtu: None };
    session.peer.send(&Message::Accept(accept.into()));
    let peer = net::with_port(peer, session.peer.expect_port(session.signals)?);
    check_peer_ports(peer.port(), plan.flows.workers())?;
    let cpus = if offer.cpus.is_empty() { &session.preferences.cpus } else { &offer.cpus };
    let dialect = Dialect::Ours { run: offer.token };
    Launch { plan, backends, peer, dialect, header_len, cpus }.run(session, start, sockets)
}

/// Serves a C client.
pub(crate) fn serve_classic(
    session: &mut Session<'_>,
    mut start: Start,
    block: &Block,
    config: ServerConfig,
) -> Result<Summary> {
    let (local, peer) = (session.peer.local_address(), session.peer.address());
    let workload = &block.plan.flows.first.workload;
    // OFED's release shows in a message that is too short for today's header, or in its payload.
    let may_be_ofed = block.unversioned && local.is_ipv4();
    let (header_len, dialect) = match workload.req_bytes.min(workload.ack_bytes) as usize {
        ..header::V4_LEN if may_be_ofed => (header::OFED_LEN, Dialect::C),
        _ if may_be_ofed && workload.verify => (header::V4_LEN, Dialect::CMaybeOfed),
        _ => (header::len_for(local.ip()), Dialect::C),
    };
    let plan = &adopt(session, block.plan.clone(), header_len, config)?;
    start.options = fields_of(plan);
    let backends = &prepare(session, plan, 1 + u64::from(net::is_local(peer)))?;
    if local.ip() == peer.ip() {
        return Err(needs_our_peer(ONE_ADDRESS));
    }
    let port = ports::first_above(plan.port, 0, plan.flows.workers())?;
    let sockets = ports::bind(&plan.flows, backends, Role::Passive, local, Ports::From(port))?;
    let (peer, cpus) = (net::with_port(peer, port), &session.preferences.cpus);
    Launch { plan, backends, peer, dialect, header_len, cpus }.run(session, start, sockets)
}

/// The peer's tasks have consecutive ports from `first`.
fn check_peer_ports(first: u16, tasks: u16) -> Result<()> {
    match first.checked_add(tasks.saturating_sub(1)) {
        Some(_) if first > 0 => Ok(()),
        _ => Err(Failure::new(format!("the peer's tasks cannot have the ports from {first} that it names"))),
    }
}

/// Checks a client's plan as strictly as a command line, and applies this end's own options.
fn adopt(session: &Session<'_>, mut plan: Plan, header_len: usize, config: ServerConfig) -> Result<Plan> {
    plan.validate(header_len)
        .map_err(|failure| Failure::new(failure).within("the client's options are out of bounds"))?;
    plan.schedule.stall_timeout = session.preferences.stall_timeout.unwrap_or(plan.schedule.stall_timeout);
    if let Some(required @ (TransportChoice::RdsTcp | TransportChoice::RdsIb)) = config.transport {
        plan.flows.set_transport(required);
    }
    Ok(plan)
}
