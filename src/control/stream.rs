//! A buffered TCP connection that never blocks, so that no peer can hold up a parent.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};
use socket2::{Socket, TcpKeepalive};

use crate::host::net;
use crate::sys::time::Moment;

pub(crate) struct Stream {
    /// `None` in a child that has closed its copy.
    socket: Option<Socket>,
    pub local: SocketAddr,
    pub remote: SocketAddr,

    /// The buffer for reads. It is kept, because zeroing a new one would be most of a tick's cost.
    chunk: Box<[u8]>,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    closed: bool,
    /// The parser has seen all of the inbox and wants more. Only then is more read, which bounds
    /// the inbox by the parser's limits.
    starved: bool,
}

impl Stream {
    pub(crate) fn new(socket: Socket) -> io::Result<Self> {
        let address = |address: socket2::SockAddr| {
            address.as_socket().map(net::canonical).ok_or(ErrorKind::Unsupported)
        };
        // This ends a run that has no stall timeout if the other host vanishes.
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(600)))?;
        socket.set_tcp_nodelay(true)?;
        let (local, remote) = (address(socket.local_addr()?)?, address(socket.peer_addr()?)?);
        Ok(Self::between(socket, local, remote))
    }

    /// `socket` is any stream socket that does not block.
    pub(crate) fn between(socket: Socket, local: SocketAddr, remote: SocketAddr) -> Self {
        Self {
            socket: Some(socket),
            local,
            remote,

            chunk: vec![0; 16 * 1024].into(),
            inbox: Vec::new(),
            outbox: Vec::new(),
            closed: false,
            starved: true,
        }
    }

    /// Closes the descriptor without ending a connection that another process still has.
    pub(crate) fn close(&mut self) {
        self.socket = None;
    }

    pub(crate) fn poll_fd(&self) -> Option<PollFd<'_>> {
        let room = if self.is_backed_up() { PollFlags::POLLOUT } else { PollFlags::empty() };
        self.socket
            .as_ref()
            .filter(|_| !self.closed)
            .map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN | room))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(crate) fn is_backed_up(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.outbox.extend(bytes);
        self.flush();
    }

    fn flush(&mut self) {
        if let Some(socket) = self.socket.as_ref().filter(|_| self.is_backed_up()) {
            match crate::sys::stream::send(socket, &[IoSlice::new(&self.outbox)]) {
                Ok(count) => drop(self.outbox.drain(..count)),
                Err(error) if is_transient(&error) => {}
                // The next read reports the error, after whatever the peer sent before it left.
                Err(_) => self.outbox.clear(),
            }
        }
    }

    /// Writes and reads what can be without waiting.
    pub(crate) fn pump(&mut self) {
        self.flush();
        let wants_more = !self.closed && (self.starved || self.inbox.is_empty());
        let Some(socket) = self.socket.as_mut().filter(|_| wants_more) else { return };
        match socket.read(&mut self.chunk) {
            Err(error) if is_transient(&error) => {}
            Ok(0) | Err(_) => self.closed = true,
            Ok(count) => {
                self.inbox.extend(&self.chunk[..count]);
                self.starved = false;
            }
        }
    }

    /// Shows the unread bytes to `parse`, which returns a value and its length once there are enough.
    pub(crate) fn take<T, E>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Result<Option<(T, usize)>, E>,
    ) -> Result<Option<T>, E> {
        let parsed = parse(&self.inbox)?;
        self.starved = parsed.is_none();
        Ok(parsed.map(|(value, len)| {
            self.inbox.drain(..len);
            value
        }))
    }

    pub(crate) fn take_byte(&mut self) -> Option<u8> {
        (!self.inbox.is_empty()).then(|| self.inbox.remove(0))
    }

    pub(crate) fn shut_down(&self) {
        let _ = self.socket.as_ref().map(|socket| socket.shutdown(Shutdown::Write));
    }

    /// Finishes writing, and reads on until the peer has closed too or the deadline has passed.
    pub(crate) fn linger(&mut self, deadline: Moment) {
        while Moment::now() < deadline {
            if !self.is_backed_up() {
                self.shut_down();
            }
            let Some(fd) = self.poll_fd() else { return };
            let _ = crate::sys::poll(&mut [fd], deadline);
            self.inbox.clear();
            self.pump();
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
