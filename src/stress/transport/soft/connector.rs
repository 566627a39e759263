//! Makes the TCP connections of one task, and makes them again when they drop.
//!
//! The active end's tasks connect and the passive end's accept, so only the passive end has ports open. A
//! client is admitted if it comes from the peer's address and knows the run's token.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags};
use socket2::Socket;
use zerocopy::IntoBytes;

use super::connection::Connection;
use super::frame::Hello;
use crate::host::net;
use crate::record::TaskId;
use crate::stress::plan::Route;
use crate::sys::stream;
use crate::sys::time::Moment;

/// Epoll keys below this belong to established connections, and are the number of the peer's task.
pub(crate) const FIRST_KEY: u64 = 1 << 16;
const LISTENER_KEY: u64 = u64::MAX;

/// How many unidentified clients may wait, beyond one for each of the peer's tasks.
const SPARE_PENDING: usize = 16;
const MIN_BACKOFF: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_millis(500);

/// What both ends' tasks agree on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConnectorConfig {
    pub route: Route,
    pub task: TaskId,
    pub token: u64,
    pub tos: u8,
}

pub(crate) struct Connector {
    config: ConnectorConfig,
    listener: Option<Socket>,
    /// The sockets whose hello has not arrived yet. At the active end, each is at the index of its peer.
    pending: Box<[Option<PendingSocket>]>,
    next_pending: usize,
    peers: Box<[Peer]>,
    next_connect: Moment,
}

struct PendingSocket {
    socket: Socket,
    hello: Hello,
    received: usize,
    /// The TCP connection is still being made.
    connecting: bool,
}

/// A socket whose peer has identified itself.
pub(crate) struct Established {
    pub peer: TaskId,
    pub socket: Socket,
    pub hello: Hello,
}

#[derive(Clone)]
struct Peer {
    attempt: u64,
    connect_at: Moment,
    backoff: Duration,
}

pub(crate) fn set_tos(socket: &Socket, address: SocketAddr, tos: u8) -> io::Result<()> {
    match address {
        _ if tos == 0 => Ok(()),
        SocketAddr::V4(_) => socket.set_tos_v4(tos.into()),
        SocketAddr::V6(_) => socket.set_tclass_v6(tos.into()),
    }
}

impl Connector {
    /// A task without a listener is the one that connects.
    pub(crate) fn new(
        config: ConnectorConfig,
        listener: Option<Socket>,
        peers: u16,
        epoll: &Epoll,
    ) -> io::Result<Self> {
        if let Some(listener) = &listener {
            epoll.add(listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER_KEY))?;
        }
        let connect_at = if listener.is_some() { Moment::NEVER } else { Moment::ZERO };
        Ok(Self {
            config,
            listener,
            pending: (0..usize::from(peers) + SPARE_PENDING).map(|_| None).collect(),
            next_pending: 0,
            peers: vec![Peer { attempt: 0, connect_at, backoff: Duration::ZERO }; peers.into()].into(),
            next_connect: connect_at,
        })
    }

    /// Schedules a new attempt after the connection to `peer` has dropped or could not be made.
    pub(crate) fn lost(&mut self, peer: TaskId) {
        if self.listener.is_none() {
            let state = &mut self.peers[peer.index()];
            state.connect_at = Moment::now() + state.backoff;
            state.backoff = (2 * state.backoff).clamp(MIN_BACKOFF, MAX_BACKOFF);
            self.next_connect = self.next_connect.min(state.connect_at);
        }
    }

    /// Starts the connection attempts that are due, and returns when the next one is.
    pub(crate) fn connect_due(&mut self, now: Moment, epoll: &Epoll) -> io::Result<Moment> {
        if now < self.next_connect {
            return Ok(self.next_connect);
        }
        let ConnectorConfig { route, tos, .. } = self.config;
        for peer in TaskId::all(self.peers.len() as u16) {
            if self.peers[peer.index()].connect_at <= now {
                self.peers[peer.index()].connect_at = Moment::NEVER;
                let socket = net::tcp_socket(route.peer)?;
                set_tos(&socket, route.peer, tos)?;
                match net::start_connecting(&socket, Some(route.local), route.peer_task(peer)) {
                    Ok(()) => self.add_pending(peer.index(), socket, epoll)?,
                    Err(_) => self.lost(peer),
                }
            }
        }
        self.next_connect = self.peers.iter().map(|peer| peer.connect_at).fold(Moment::NEVER, Moment::min);
        Ok(self.next_connect)
    }

    /// Handles the descriptor with this epoll key. It returns a connection once its peer's hello has arrived.
    /// At the passive end, the peer then still waits for [`Self::greet`].
    pub(crate) fn handle_ready(
        &mut self,
        key: u64,
        connections: &mut [Connection],
        epoll: &Epoll,
    ) -> io::Result<Option<Established>> {
        if key == LISTENER_KEY {
            return self.accept(epoll).map(|()| None);
        }
        let index = (key - FIRST_KEY) as usize;
        let Some(mut pending) = self.pending[index].take() else { return Ok(None) };
        let received = if std::mem::take(&mut pending.connecting) {
            self.peers[index].attempt += 1;
            epoll.modify(&pending.socket, &mut EpollEvent::new(EpollFlags::EPOLLIN, key))?;
            self.send_hello(TaskId(index as u16), &pending.socket, &mut connections[index]).ok().map(|()| 0)
        } else {
            match stream::receive(
                &pending.socket,
                &mut [],
                &mut pending.hello.as_mut_bytes()[pending.received..],
                false,
            ) {
                Err(Errno::EAGAIN | Errno::EINTR) => Some(0),
                result => result.ok().filter(|count| *count > 0),
            }
        };
        pending.received += received.unwrap_or(0);
        if received.is_some() && pending.received < size_of::<Hello>() {
            self.pending[index] = Some(pending);
        } else if let Some(peer) = received.and_then(|_| self.identify(&pending.hello, index)) {
            return Ok(Some(Established { peer, socket: pending.socket, hello: pending.hello }));
        } else if self.listener.is_none() {
            self.lost(TaskId(index as u16));
        }
        Ok(None)
    }

    /// At the passive end, replies to the peer's hello with our own.
    pub(crate) fn greet(&self, peer: TaskId, socket: &Socket, connection: &mut Connection) -> io::Result<()> {
        if self.listener.is_some() { self.send_hello(peer, socket, connection) } else { Ok(()) }
    }

    fn send_hello(&self, peer: TaskId, socket: &Socket, connection: &mut Connection) -> io::Result<()> {
        let mut hello = Hello {
            token: self.config.token.into(),
            attempt: self.peers[peer.index()].attempt.into(),
            from_task: self.config.task.0.into(),
            to_task: peer.0.into(),
            ..Hello::default()
        };
        connection.fill_hello(&mut hello);
        // A new connection always has room for this much.
        stream::send(socket, &[io::IoSlice::new(hello.as_bytes())]).map(drop)
    }

    fn identify(&mut self, hello: &Hello, index: usize) -> Option<TaskId> {
        let peer = TaskId(hello.from_task.get());
        let state = self.peers.get_mut(peer.index())?;
        let expected = match self.listener {
            Some(_) => hello.attempt.get() > state.attempt,
            None => peer.index() == index,
        };
        let admitted =
            expected && hello.token.get() == self.config.token && hello.to_task.get() == self.config.task.0;
        if admitted {
            (state.attempt, state.backoff) = (hello.attempt.get(), Duration::ZERO);
        }
        admitted.then_some(peer)
    }

    /// Accepts at most one client for each handshake slot. When all slots are busy they are reused in turn,
    /// so that idle unknown connections cannot keep the peer out.
    fn accept(&mut self, epoll: &Epoll) -> io::Result<()> {
        for _ in 0..self.pending.len() {
            let Some((socket, from)) = self.listener.as_ref().and_then(net::accept) else { break };
            if from.ip() == self.config.route.peer.ip() {
                self.next_pending = (self.next_pending + 1) % self.pending.len();
                self.add_pending(self.next_pending, socket, epoll)?;
            }
        }
        Ok(())
    }

    fn add_pending(&mut self, index: usize, socket: Socket, epoll: &Epoll) -> io::Result<()> {
        // Closing then resets the connection: at once, and without leaving it in TIME_WAIT.
        socket.set_linger(Some(Duration::ZERO))?;
        let connecting = self.listener.is_none();
        let interest = if connecting { EpollFlags::EPOLLOUT } else { EpollFlags::EPOLLIN };
        epoll.add(&socket, EpollEvent::new(interest, FIRST_KEY + index as u64))?;
        self.pending[index] =
            Some(PendingSocket { socket, hello: Hello::default(), received: 0, connecting });
        Ok(())
    }
}
