//! Where connections to the passive end wait until they have shown that they are clients.
//!
//! All are served at once and each has a time limit, so none can hold up another, and their number
//! and their buffers are bounded.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;

use ipnet::IpNet;
use nix::poll::{PollFd, PollFlags};
use socket2::Socket;

use super::greeting::{ClientRequest, Greeting};
use crate::control::{Peer, Stream};
use crate::failure::{Context, Failure, Result};
use crate::host::net;
use crate::output::Reporter;
use crate::record::{Event, EventKind};
use crate::stress::plan::Route;
use crate::sys::signals::Signals;
use crate::sys::time::Moment;
use crate::text::printable;

/// The most pending connections. When one more comes, an old one is dropped.
const CAPACITY: usize = 256;

pub(crate) struct Acceptor {
    listeners: Vec<Socket>,
    pub address: SocketAddr,
    /// Empty allows everyone.
    allowed: Vec<IpNet>,
    pending_connections: VecDeque<Pending>,
}

struct Pending {
    stream: Stream,
    greeting: Greeting,
    arrived: Moment,
    deadline: Moment,
    has_sent: bool,
}

/// A connection that has shown itself to be a client.
pub(crate) struct Client {
    pub peer: Peer,
    pub request: ClientRequest,
}

impl Acceptor {
    /// Without an address it listens on all, IPv6 ones too if it can. Port 0 takes a free one.
    pub(crate) fn open(address: Option<SocketAddr>, port: u16, allowed: Vec<IpNet>) -> Result<Self> {
        let wanted = net::with_port(address.unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into()), port);
        let listener = net::listen(wanted).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => Failure::new(format!("port {port} is in use"))
                .cure("end the program that has it, or choose another with -p"),
            ErrorKind::AddrNotAvailable => net::not_local(wanted.ip()),
            ErrorKind::PermissionDenied => {
                Failure::new(format!("port {port} needs privilege")).cure("choose one above 1023 with -p")
            }
            _ => Failure::new(format!("cannot listen on {wanted}: {error}")),
        })?;
        let bound = listener.local_addr().cannot("read the control port")?.as_socket().unwrap_or(wanted);
        let ipv6 = address.is_none().then(|| net::listen((Ipv6Addr::UNSPECIFIED, bound.port()).into()).ok());
        let listeners = [listener].into_iter().chain(ipv6.flatten()).collect();
        Ok(Self { listeners, address: bound, allowed, pending_connections: VecDeque::new() })
    }

    /// A forked server calls this, so that it holds no connection but its own client's.
    pub(crate) fn close_in_child(&mut self) {
        self.listeners.clear();
        self.pending_connections.clear();
    }

    /// Waits until there is a client, a signal has come, or the deadline has passed.
    pub(crate) fn next_client(
        &mut self,
        signals: &mut Signals,
        deadline: Moment,
        reporter: &mut Reporter,
    ) -> Result<Option<Client>> {
        loop {
            for _ in 0..self.pending_connections.len() {
                let Some(mut pending) = self.pending_connections.pop_front() else { break };
                match pending.advance() {
                    Ok(None) => self.pending_connections.push_back(pending),
                    Ok(Some(request)) => return Ok(Some(pending.into_client(request))),
                    // Health checks connect and say nothing, and are not worth a line.
                    Err(_) if !pending.has_sent => {}
                    Err(reason) => dropped(pending.stream.remote, &reason, reporter),
                }
            }
            let wake =
                self.pending_connections.iter().map(|pending| pending.deadline).fold(deadline, Moment::min);
            let own = [signals.as_fd()].into_iter().chain(self.listeners.iter().map(Socket::as_fd));
            let pending_connections =
                self.pending_connections.iter().filter_map(|pending| pending.stream.poll_fd());
            let mut fds: Vec<_> =
                own.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).chain(pending_connections).collect();
            crate::sys::poll(&mut fds, wake).cannot("wait for a client")?;
            if crate::sys::fired(&fds[0]) || Moment::now() >= deadline {
                signals.collect();
                return Ok(None);
            }
            self.admit(reporter);
        }
    }

    fn admit(&mut self, reporter: &mut Reporter) {
        // A few at a time, so that a flood cannot push out a client before it has been read.
        for (socket, from) in
            self.listeners.iter().flat_map(|listener| std::iter::from_fn(|| net::accept(listener)).take(16))
        {
            if !self.allowed.is_empty()
                && !self.allowed.iter().any(|net| net.contains(&from.ip().to_canonical()))
            {
                dropped(from, "--allow does not cover it", reporter);
            } else if let Ok(stream) = Stream::new(socket) {
                if self.pending_connections.len() == CAPACITY {
                    make_room(&mut self.pending_connections);
                }
                let arrived = Moment::now();
                self.pending_connections.push_back(Pending {
                    stream,
                    greeting: Greeting::default(),
                    arrived,
                    deadline: arrived + Greeting::FIRST_TIMEOUT,
                    has_sent: false,
                });
            }
        }
    }
}

/// Drops the oldest connection of the larger group: those that have sent an option block, or those
/// that have not. A flood of either kind then displaces only connections of that kind.
fn make_room(pending_connections: &mut VecDeque<Pending>) {
    let has_opened = |pending: &Pending| !matches!(pending.greeting, Greeting::Block);
    let most_have = pending_connections.iter().filter(|pending| has_opened(pending)).count()
        > pending_connections.len() / 2;
    let group =
        pending_connections.iter().enumerate().filter(|(_, pending)| has_opened(pending) == most_have);
    if let Some((oldest, _)) = group.min_by_key(|(_, pending)| pending.arrived) {
        pending_connections.remove(oldest);
    }
}

fn dropped(from: SocketAddr, reason: &str, reporter: &mut Reporter) {
    reporter.event(Event::now(
        EventKind::Warning,
        printable(&format!("dropped a connection from {from}: {reason}")),
    ));
}

impl Pending {
    fn advance(&mut self) -> Result<Option<ClientRequest>, String> {
        let route = Route { local: self.stream.local, peer: self.stream.remote };
        self.stream.pump();
        while let Some(step) = self.stream.take(|input| {
            self.has_sent |= !input.is_empty();
            self.greeting.advance(input, route)
        })? {
            self.stream.write(&step.reply);
            self.deadline = step.timeout.map_or(self.deadline, |timeout| Moment::now() + timeout);
            if let Some(request) = step.request {
                self.stream.pump();
                let has_left =
                    self.stream.is_closed() && matches!(request, ClientRequest::Classic { go: Some(_), .. });
                return if has_left { Err("it left before the run".into()) } else { Ok(Some(request)) };
            }
        }
        if self.stream.is_closed() {
            Err("it left before it had asked for a run".into())
        } else if Moment::now() >= self.deadline {
            Err("it took too long to ask for a run".into())
        } else {
            Ok(None)
        }
    }

    fn into_client(self, request: ClientRequest) -> Client {
        let peer = match &request {
            ClientRequest::Ours(_) | ClientRequest::OtherVersion(_) => Peer::ours(self.stream),
            ClientRequest::Classic { block, .. } if block.json => Peer::c_tool_after_json(self.stream),
            ClientRequest::Classic { go, .. } => Peer::c_tool(self.stream, *go),
        };
        Client { peer, request }
    }
}
