//! The passive end: it waits for a client and serves its runs, once or for ever.

use std::collections::VecDeque;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::test::offered;
use super::{Endpoint, stress};
use crate::control::channel::{Message, Offer};
use crate::control::refusal;
use crate::control::version::Introduction;
use crate::failure::{Context, Failure, Result, Status};
use crate::host::net;
use crate::record::{Event, EventKind, Fields, Role, Start, Summary};
use crate::session::handshake::acceptor::{Acceptor, Client};
use crate::session::handshake::greeting::ClientRequest;
use crate::stress::plan;
use crate::supervisor::Session;
use crate::sys::child::{Child, State};
use crate::sys::time::Moment;
use crate::text::printable;
use crate::units::show_duration;
use crate::verbs;

/// A client that calls just as the last one leaves waits this long before it is told "busy".
const GRACE_WHEN_BUSY: Duration = Duration::from_millis(1500);
const MOST_WAITING: usize = 16;

/// The passive end's own options for the runs that it serves.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ServerConfig {
    /// Requires one of the kernel's transports.
    pub transport: Option<plan::TransportChoice>,
    /// The tasks of both ends take any free ports.
    pub free_ports: bool,
    /// How long to wait for the first client. Zero is for ever.
    pub accept_timeout: Duration,
}

pub(crate) fn run(end: &mut Endpoint, mut acceptor: Acceptor, config: ServerConfig) -> Result<()> {
    announce(end, &acceptor);
    let deadline = Moment::now().limited_by(config.accept_timeout);
    let client = loop {
        if let Some(client) = acceptor.next_client(&mut end.signals, deadline, &mut end.reporter)? {
            break client;
        } else if let Some(signal) = end.signals.interrupt() {
            return if end.preferences.persistent { Ok(()) } else { Err(Failure::interrupted(signal)) };
        } else if Moment::now() >= deadline {
            return Err(Failure::new(format!(
                "no client came within {}",
                show_duration(config.accept_timeout)
            )));
        }
    };
    if end.preferences.persistent {
        return persist(end, acceptor, config, client);
    }
    drop(acceptor);
    serve(end, client, config)
}

fn announce(end: &mut Endpoint, acceptor: &Acceptor) {
    let kind =
        EventKind::Listening { address: acceptor.address.ip().to_string(), port: acceptor.address.port() };
    end.reporter.event(Event::now(
        kind,
        format!("waiting for incoming connection on {}", net::classic(acceptor.address)),
    ));
}

/// Each client is served by a process of its own, so that nothing it does can outlast it, and the
/// acceptor stays open meanwhile.
fn persist(end: &mut Endpoint, mut acceptor: Acceptor, config: ServerConfig, first: Client) -> Result<()> {
    let mut waiting = VecDeque::from([(first, Moment::NEVER)]);
    let mut server: Option<Child> = None;
    // A server that has been stopped is given up on at this moment, as a stopped task would be.
    let mut overdue = Moment::NEVER;
    let timeout = end.preferences.stall_timeout.unwrap_or(crate::worker::Schedule::default().stall_timeout);
    while end.signals.interrupt().is_none() {
        server.iter_mut().for_each(Child::update);
        if end.signals.take_summary_request() {
            server.iter().for_each(|server| server.signal(Signal::SIGUSR1));
        }
        let stopped = server.as_ref().is_some_and(|server| server.state() == State::Stopped);
        overdue = if stopped { overdue.min(Moment::now().limited_by(timeout)) } else { Moment::NEVER };
        if let Some(ended) = server.take_if(|server| server.state().has_ended() || Moment::now() >= overdue) {
            overdue = Moment::NEVER;
            if !matches!(ended.state(), State::Exited(_)) {
                let failure = Failure::new(format!("the process that served the client {ended}"));
                failure.show();
                end.reporter.refused(&failure);
            }
            announce(end, &acceptor);
        }
        if server.is_none()
            && let Some((client, _)) = waiting.pop_front()
        {
            let forked = Child::fork(Signal::SIGKILL, || {
                acceptor.close_in_child();
                waiting.clear();
                let outcome = serve(end, client, config);
                Status::of(end.reporter.finish(outcome))
            });
            server = forked.cannot("start a process for the client").inspect_err(Failure::show).ok();
        }
        while waiting.len() > MOST_WAITING
            || waiting.front().is_some_and(|(_, deadline)| *deadline <= Moment::now())
        {
            let Some((mut client, _)) = waiting.pop_front() else { break };
            client.peer.refuse(&Failure::new("it is busy with another client").cure("try again later"));
            end.reporter.notice(format!("busy: turned away {}", net::classic(client.peer.address())));
        }
        let deadline = waiting.front().map_or(overdue, |(_, deadline)| overdue.min(*deadline));
        let client = acceptor.next_client(&mut end.signals, deadline, &mut end.reporter)?;
        waiting.extend(client.map(|client| (client, Moment::now() + GRACE_WHEN_BUSY)));
    }
    if let Some(mut server) = server {
        server.signal(Signal::SIGTERM);
        server.wait(crate::control::TIMEOUT);
    }
    Ok(())
}

/// Serves all the runs of one client, and returns the first failure among them.
pub(crate) fn serve(
    end: &mut Endpoint,
    Client { mut peer, mut request }: Client,
    config: ServerConfig,
) -> Result<()> {
    let (from, on) = (net::classic(peer.address()), net::classic(peer.local_address()));
    end.reporter.notice(format!("accepted connection from {from} on {on}"));
    if peer.is_unmarked_release(&mut end.signals)? {
        request = ClientRequest::OtherVersion(Introduction::default().mismatch(Role::Active));
    }
    end.start_soakers()?;
    let mut session = end.session(peer, Role::Passive);
    let outcome = match request {
        ClientRequest::Classic { block, .. } => {
            let start = session.start(plan::TEST, crate::record::fields_of(&block.plan));
            stress::serve_classic(&mut session, start.clone(), &block, config)
                .unwrap_or_else(|failure| session.refuse(start, &failure))
                .verdict()
        }
        ClientRequest::Ours(message) => serve_offers(&mut session, message, config),
        ClientRequest::OtherVersion(failure) => {
            session.peer.refuse(&failure);
            session.reporter.refused(&failure).verdict()
        }
    };
    session.peer.finish();
    outcome
}

fn serve_offers(session: &mut Session<'_>, first: Message, config: ServerConfig) -> Result<()> {
    let (mut message, mut outcome) = (first, Ok(()));
    loop {
        let verdict = match message {
            Message::Offer(offer) => serve_offer(session, &offer, config).verdict(),
            Message::Refuse { failure } => session.reporter.refused(&refusal(&failure)).verdict(),
            _ => return outcome,
        };
        outcome = outcome.and(verdict);
        if session.peer.is_lost() || session.signals.interrupt().is_some() {
            return outcome;
        }
        let opens_or_ends = |message: &Message| {
            matches!(message, Message::Offer(_) | Message::Refuse { .. } | Message::Goodbye)
        };
        message = match session.peer.await_message(session.signals, opens_or_ends) {
            Ok(message) => message,
            Err(failure) => return outcome.and_then(|()| session.reporter.refused(&failure).verdict()),
        };
    }
}

fn serve_offer(session: &mut Session<'_>, offer: &Offer, config: ServerConfig) -> Summary {
    let mut start = session.start(&offer.test, offer.plan.as_object().cloned().unwrap_or_else(Fields::new));
    start = Start {
        label: start.label.or(offer.label.clone()),
        point: offer.point.clone(),
        repeat: offer.repeat,
        sweep: offer.sweep,
        ..start
    };
    start.peer.learn(&offer.host);
    let served = match offer.test.as_str() {
        plan::TEST => stress::serve(session, start.clone(), offer, config),
        test if verbs::launch::serves(test) => {
            offered(offer).and_then(|plan| verbs::launch::serve(plan, session, start.clone(), offer))
        }
        test => Err(Failure::new(format!("there is no test called '{test}'"))),
    };
    // Any refusal may quote the offer.
    served.unwrap_or_else(|failure| {
        session.refuse(start, &Failure::of_kind(failure.kind, printable(&failure.to_string())))
    })
}
