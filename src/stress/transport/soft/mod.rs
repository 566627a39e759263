//! RDS's contract in user space, over one TCP connection for each pair of tasks.
//!
//! Sends are queued and go out together, so a window of small messages costs one system call. When
//! a connection drops it behaves as UEK does: it reconnects, retransmits plain messages, and
//! reports notified ones as dropped.

pub(crate) mod connection;
mod connector;
pub(crate) mod frame;
mod outbox;
pub(crate) mod regions;
pub(crate) mod remote_reset;
mod ring;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsFd;

use connection::{Connection, Disconnect};
pub(crate) use connector::ConnectorConfig;
use connector::{Connector, Established, FIRST_KEY};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use outbox::WriteState;
use regions::Regions;
use socket2::Socket;

use super::{Cookie, Event, Outgoing, Sent, Transport};
use crate::failure::{Context, Failure, Result};
use crate::record::TaskId;
use crate::stress::plan::Workload;
use crate::sys::arena::Arena;
use crate::sys::rds::{KeyFlush, ReadMode};
use crate::sys::stream as tcp;
use crate::sys::time::Moment;

pub(crate) const NAME: &str = "soft";
/// No output of a soft run may pass for a test of the kernel.
pub(crate) const DESCRIPTION: &str =
    "the soft transport (RDS in user space over TCP; no kernel RDS is tested)";

/// The listener of a task at the passive end, or `None` if the port is taken.
pub(crate) fn bind(address: SocketAddr, tos: u8) -> Result<Option<Socket>> {
    match crate::host::net::listen(address) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Ok(None),
        result => result
            .and_then(|listener| connector::set_tos(&listener, address, tos).map(|()| Some(listener)))
            .cannot(format_args!("listen on {address}")),
    }
}

pub(crate) struct Soft {
    connections: Box<[Connection]>,
    streams: Box<[Option<Stream>]>,
    regions: Regions,
    connector: Connector,
    epoll: Epoll,
    ready: Box<[EpollEvent]>,
    /// The connections that have something to write, and those that have something to parse.
    dirty: Vec<TaskId>,
    unparsed: Vec<TaskId>,
    /// The events that reconnecting has caused, for the next `deliver`.
    events: Vec<Event<'static>>,
    down: usize,
    established: bool,
    down_since: Option<Moment>,
    /// The last blocking read was interrupted, so the next wait looks at the listener too.
    interrupted: bool,
}

/// The TCP socket that currently carries a [`Connection`].
struct Stream {
    socket: Socket,
    state: WriteState,
}

impl Stream {
    /// Has epoll report data, and also room while the socket's buffer is full.
    fn watch(&self, epoll: &Epoll, peer: TaskId) -> io::Result<()> {
        let mut interest = EpollFlags::EPOLLIN;
        interest.set(EpollFlags::EPOLLOUT, self.state == WriteState::Blocked);
        Ok(epoll.modify(&self.socket, &mut EpollEvent::new(interest, peer.0.into()))?)
    }
}

impl Soft {
    /// The passive end's tasks have a listener, and the active end's tasks connect to them.
    pub(crate) fn new(
        config: ConnectorConfig,
        listener: Option<Socket>,
        workload: &Workload,
    ) -> Result<Self> {
        let peers = usize::from(workload.tasks);
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).cannot("create an epoll set")?;
        Ok(Self {
            connections: TaskId::all(workload.tasks).map(|peer| Connection::new(peer, workload)).collect(),
            streams: (0..peers).map(|_| None).collect(),
            regions: Regions::with_capacity(if workload.has_rdma() { workload.window() } else { 0 }),
            connector: Connector::new(config, listener, workload.tasks, &epoll)
                .cannot("watch the listener")?,
            epoll,
            ready: vec![EpollEvent::empty(); peers + 1].into(),
            dirty: Vec::with_capacity(peers),
            unparsed: Vec::with_capacity(peers),
            events: Vec::new(),
            down: peers,
            established: false,
            down_since: None,
            interrupted: false,
        })
    }

    /// Runs `action` on a connection, and lists it for `flush` if that gave it something to write.
    #[inline(always)]
    fn with_connection<T>(
        &mut self,
        peer: TaskId,
        action: impl FnOnce(&mut Connection, &mut Regions) -> T,
    ) -> T {
        let connection = &mut self.connections[peer.index()];
        let listed = connection.dirty;
        let result = action(connection, &mut self.regions);
        if connection.dirty && !listed {
            self.dirty.push(peer);
        }
        result
    }

    #[cold]
    fn disconnect(&mut self, peer: TaskId) {
        if self.streams[peer.index()].take().is_some() {
            self.connections[peer.index()].disconnect();
            self.connector.lost(peer);
            self.down += 1;
            self.down_since.get_or_insert_with(Moment::now);
        }
    }

    /// Reads from one connection. It fails only with EAGAIN or EINTR, since any other error disconnects.
    #[inline(always)]
    fn read(&mut self, peer: TaskId, memory: &mut Arena, mode: ReadMode) -> nix::Result<()> {
        let Some(stream) = &self.streams[peer.index()] else { return Ok(()) };
        let blocks = mode == ReadMode::Block;
        let receive = |first: &mut _, second: &mut _| tcp::receive(&stream.socket, first, second, blocks);
        match self.connections[peer.index()].read(memory, receive) {
            Err(errno @ (Errno::EAGAIN | Errno::EINTR)) => return Err(errno),
            Ok(0) | Err(_) => self.disconnect(peer),
            Ok(_) => self.unparsed.push(peer),
        }
        Ok(())
    }

    #[inline(never)]
    fn wait_for_any(&mut self, now: Moment, deadline: Moment, memory: &mut Arena) -> Result<()> {
        let deadline =
            deadline.min(self.connector.connect_due(now, &self.epoll).cannot("open a soft connection")?);
        // Epoll's own timeout counts milliseconds, which is too coarse for pacing.
        if ![Moment::ZERO, Moment::NEVER].contains(&deadline)
            && !crate::sys::poll(&mut [PollFd::new(self.epoll.0.as_fd(), PollFlags::POLLIN)], deadline)
                .cannot("poll")?
        {
            return Ok(());
        }
        let timeout = if deadline == Moment::NEVER { EpollTimeout::NONE } else { EpollTimeout::ZERO };
        let count = match self.epoll.wait(&mut self.ready, timeout) {
            Err(Errno::EINTR) => 0,
            result => result.cannot("poll")?,
        };
        for index in 0..count {
            let (key, flags) = (self.ready[index].data(), self.ready[index].events());
            if key >= FIRST_KEY {
                self.advance_handshake(key)?;
                continue;
            }
            if flags.contains(EpollFlags::EPOLLOUT) {
                self.with_connection(TaskId(key as u16), |connection, _| connection.dirty = true);
            }
            if flags != EpollFlags::EPOLLOUT {
                let _ = self.read(TaskId(key as u16), memory, ReadMode::Poll);
            }
        }
        Ok(())
    }

    #[cold]
    fn advance_handshake(&mut self, key: u64) -> Result<()> {
        let established = self
            .connector
            .handle_ready(key, &mut self.connections, &self.epoll)
            .cannot("open a soft connection")?;
        let Some(Established { peer, socket, hello }) = established else { return Ok(()) };
        self.disconnect(peer);
        if self.connector.greet(peer, &socket, &mut self.connections[peer.index()]).is_err() {
            return Ok(());
        }
        let mut events = std::mem::take(&mut self.events);
        let resumed =
            self.with_connection(peer, |connection, regions| connection.resume(&hello, regions, &mut events));
        self.events = events;
        // From now on each call on the socket says whether it may block.
        let stream = Stream { socket, state: WriteState::Drained };
        let watched = stream.socket.set_nonblocking(false).and_then(|()| stream.watch(&self.epoll, peer));
        watched.cannot("watch a soft connection")?;
        self.streams[peer.index()] = Some(stream);
        self.down -= 1;
        if self.down == 0 {
            self.established = true;
            self.events.extend(self.down_since.take().map(Event::Reconnected));
        }
        resumed.or_else(|cause| self.handle_error(peer, cause))
    }

    #[cold]
    fn handle_error(&mut self, peer: TaskId, cause: Disconnect) -> Result<()> {
        self.disconnect(peer);
        match cause {
            Disconnect::AccessDenied => Ok(()),
            Disconnect::Protocol(what) => {
                Err(Failure::new(format!("the peer's task {peer} sent {what} on the soft transport")))
            }
        }
    }
}

impl Transport for Soft {
    const SENDS_IN_FLUSH: bool = true;

    fn is_established(&self) -> bool {
        self.established
    }

    #[inline(always)]
    fn send(&mut self, message: &Outgoing<'_>, _: &Arena) -> Result<Sent> {
        let connection = &mut self.connections[message.peer.index()];
        if !connection.dirty {
            self.dirty.push(message.peer);
        }
        Ok(connection.send(message, &mut self.regions))
    }

    #[inline(always)]
    fn flush(&mut self, memory: &Arena) -> Result<()> {
        while let Some(peer) = self.dirty.pop() {
            let connection = &mut self.connections[peer.index()];
            let Some(stream) = &mut self.streams[peer.index()] else {
                connection.dirty = false;
                continue;
            };
            let written = connection.write(memory, |parts| match tcp::send(&stream.socket, parts) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
                result => result,
            });
            match written {
                Ok(state) if state != stream.state => {
                    stream.state = state;
                    stream.watch(&self.epoll, peer).cannot("watch a soft connection")?;
                }
                Ok(_) => {}
                Err(_) => self.disconnect(peer),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn wait(&mut self, now: Moment, deadline: Moment, memory: &mut Arena) -> Result<()> {
        // With one peer and nothing else to wait for, sleeping in the read saves a system call.
        if let [Some(Stream { state: WriteState::Drained, .. })] = &*self.streams
            && deadline == Moment::NEVER
            && !self.interrupted
        {
            self.interrupted = self.read(TaskId(0), memory, ReadMode::Block).is_err();
            return Ok(());
        }
        self.interrupted = false;
        self.wait_for_any(now, deadline, memory)
    }

    #[inline(always)]
    fn deliver(&mut self, memory: &mut Arena, mut sink: impl FnMut(Event<'_>, &Arena)) -> Result<()> {
        if !self.events.is_empty() {
            self.events.drain(..).for_each(|event| sink(event, memory));
        }
        while let Some(peer) = self.unparsed.pop() {
            if let Err(cause) =
                self.with_connection(peer, |connection, regions| connection.parse(regions, memory, &mut sink))
            {
                self.handle_error(peer, cause)?;
            }
        }
        Ok(())
    }

    fn release(&mut self, cookie: Cookie, _: KeyFlush) -> Result<()> {
        self.regions.release(cookie);
        Ok(())
    }

    fn cancel(&mut self, peer: TaskId) -> Result<()> {
        self.disconnect(peer);
        Ok(())
    }

    fn reset(&mut self) {
        TaskId::all(self.connections.len() as u16).for_each(|peer| self.disconnect(peer));
    }
}
