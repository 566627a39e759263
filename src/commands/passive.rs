//! The passive end: it waits for a client and serves its runs, once or for ever.

use std::collections::VecDeque;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::{End, stress};
use crate::control::greeting::Wish;
use crate::control::lobby::{Caller, Lobby};
use crate::control::refusal;
use crate::failure::{Context, Failure, Result, Status};
use crate::report::record::{Event, EventKind, Fields, Role, Start, Summary};
use crate::supervisor::Session;
use crate::supervisor::child::{Child, State};
use crate::sys::signals::Signals;
use crate::text::printable;
use crate::time::Moment;
use crate::units::show_duration;
use crate::wire::channel::{Message, Offer};
use crate::{net, plan};

/// A client that calls just as the last one leaves waits this long before it is told "busy".
const GRACE_WHEN_BUSY: Duration = Duration::from_millis(1500);
const MOST_WAITING: usize = 16;

/// The passive end's own say in the runs that it serves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// Insists on one of the kernel's transports.
    pub transport: Option<plan::TransportChoice>,
    /// The tasks of both ends take any free ports.
    pub free_ports: bool,
    /// For the first client; zero is for ever.
    pub accept_timeout: Duration,
}

pub fn run(end: &mut End, mut lobby: Lobby, terms: Terms) -> Result<()> {
    announce(end, &lobby);
    let deadline = Moment::now().limited_by(terms.accept_timeout);
    let caller = loop {
        if let Some(caller) = lobby.next_caller(&mut end.signals, deadline, &mut end.reporter)? {
            break caller;
        } else if let Some(signal) = end.signals.interrupt() {
            return if end.preferences.persistent { Ok(()) } else { Err(Failure::interrupted(signal)) };
        } else if Moment::now() >= deadline {
            return Err(Failure::new(format!(
                "no client came within {}",
                show_duration(terms.accept_timeout)
            )));
        }
    };
    if end.preferences.persistent {
        return persist(end, lobby, terms, caller);
    }
    drop(lobby);
    serve(end, caller, terms)
}

fn announce(end: &mut End, lobby: &Lobby) {
    let kind = EventKind::Listening { address: lobby.address.ip().to_string(), port: lobby.address.port() };
    end.reporter.event(Event::now(
        kind,
        format!("waiting for incoming connection on {}", net::classic(lobby.address)),
    ));
}

/// Each client is served by a process of its own, so that nothing it does can outlast it, and the
/// lobby stays open meanwhile.
fn persist(end: &mut End, mut lobby: Lobby, terms: Terms, first: Caller) -> Result<()> {
    let mut waiting = VecDeque::from([(first, Moment::NEVER)]);
    let mut server: Option<Child> = None;
    // A server that has been stopped is given up on at this moment, as a stopped task would be.
    let mut overdue = Moment::NEVER;
    let patience = end.preferences.stall_timeout.unwrap_or(plan::Schedule::default().stall_timeout);
    while end.signals.interrupt().is_none() {
        server.iter_mut().for_each(Child::update);
        let stopped = server.as_ref().is_some_and(|server| server.state() == State::Stopped);
        overdue = if stopped { overdue.min(Moment::now().limited_by(patience)) } else { Moment::NEVER };
        if let Some(ended) = server.take_if(|server| server.state().has_ended() || Moment::now() >= overdue) {
            overdue = Moment::NEVER;
            if !matches!(ended.state(), State::Exited(_)) {
                let failure = Failure::new(format!("the process that served the client {ended}"));
                failure.show();
                end.reporter.refused(&failure);
            }
            announce(end, &lobby);
        }
        if server.is_none()
            && let Some((caller, _)) = waiting.pop_front()
        {
            server = fork_server(end, caller, terms).inspect_err(Failure::show).ok();
        }
        while waiting.len() > MOST_WAITING
            || waiting.front().is_some_and(|(_, deadline)| *deadline <= Moment::now())
        {
            let Some((mut caller, _)) = waiting.pop_front() else { break };
            caller.peer.refuse(&Failure::new("it is busy with another client: try again later"));
            end.reporter.notice(format!("busy: turned away {}", net::classic(caller.peer.address())));
        }
        let deadline = waiting.front().map_or(overdue, |(_, deadline)| overdue.min(*deadline));
        let caller = lobby.next_caller(&mut end.signals, deadline, &mut end.reporter)?;
        waiting.extend(caller.map(|caller| (caller, Moment::now() + GRACE_WHEN_BUSY)));
    }
    if let Some(mut server) = server {
        server.signal(Signal::SIGTERM);
        server.wait(crate::control::PATIENCE);
    }
    Ok(())
}

fn fork_server(end: &mut End, caller: Caller, terms: Terms) -> Result<Child> {
    let keep = [end.reporter.raw_fds(), vec![caller.peer.raw_fd()]].concat();
    let server = Child::spawn(&keep, Signal::SIGKILL, || {
        let outcome = Signals::take_over().cannot("take over signals").and_then(|signals| {
            // The old descriptor was closed by the fork, and its number may be the new one's.
            std::mem::forget(std::mem::replace(&mut end.signals, signals));
            serve(end, caller, terms)
        });
        Status::of(end.reporter.finish(outcome))
    });
    server.cannot("start a process for the client")
}

/// Serves all the runs of one client, and returns the first failure among them.
pub fn serve(end: &mut End, Caller { peer, wish }: Caller, terms: Terms) -> Result<()> {
    let (from, on) = (net::classic(peer.address()), net::classic(peer.local_address()));
    end.reporter.notice(format!("accepted connection from {from} on {on}"));
    end.start_soakers()?;
    let mut session = end.session(peer, Role::Passive);
    let outcome = match wish {
        Wish::Classic { block, .. } => {
            let start = session.start(plan::TEST, plan::options_of(&block.plan));
            stress::serve_classic(&mut session, start.clone(), &block, terms)
                .unwrap_or_else(|failure| session.refuse(start, &failure))
                .verdict()
        }
        Wish::Ours(message) => serve_offers(&mut session, message, terms),
    };
    session.peer.part();
    outcome
}

fn serve_offers(session: &mut Session<'_>, first: Message, terms: Terms) -> Result<()> {
    let (mut message, mut outcome) = (first, Ok(()));
    loop {
        let verdict = match message {
            Message::Offer(offer) => serve_offer(session, &offer, terms).verdict(),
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

fn serve_offer(session: &mut Session<'_>, offer: &Offer, terms: Terms) -> Summary {
    let mut start = session.start(&offer.test, offer.plan.as_object().cloned().unwrap_or_else(Fields::new));
    start = Start {
        label: start.label.or(offer.label.clone()),
        point: offer.point.clone(),
        repeat: offer.repeat,
        ..start
    };
    start.peer.learn(&offer.host);
    let too_new = |what: &str| {
        Failure::new(format!("this rds-stress is too old for '{what}': upgrade the passive end"))
    };
    let served = match (offer.requires.first(), offer.test.as_str()) {
        (Some(feature), _) => Err(too_new(feature)),
        (None, plan::TEST) => stress::serve(session, start.clone(), offer, terms),
        (None, test) if super::verbs::serves(test) => super::verbs::serve(session, start.clone(), offer),
        (None, test) => Err(too_new(test)),
    };
    // Any refusal may quote the offer.
    served.unwrap_or_else(|failure| {
        session.refuse(start, &Failure::with_status(failure.status, printable(&failure.message)))
    })
}
