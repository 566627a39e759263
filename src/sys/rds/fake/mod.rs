//! Under test, a kernel that stands where the system calls would be: UEK, or as much of mainline as it takes
//! to tell the two apart. Each thread has its own, and both ends of a run can use it. This file is its
//! behaviour: sockets, a key table and one connection. RDMA checks keys and moves no data.

mod syscalls;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};

use libc::c_int;
use nix::errno::Errno;
pub(crate) use syscalls::*;

/// What the kernel understood.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Transport(i32),
    Bind(SocketAddr),
    CongestionMonitor,
    Inq,
    /// A region was registered, by the socket option or by the control message.
    Register {
        address: u64,
        bytes: u64,
        flags: u64,
    },
    Free {
        cookie: u64,
        flags: u64,
    },
    Reset {
        tos: u8,
        source: IpAddr,
        destination: IpAddr,
    },
    Cancel(SocketAddr),
    Destination(u64),
    Rdma {
        cookie: u64,
        remote: [u64; 2],
        local: Vec<[u64; 2]>,
        flags: u64,
        token: u64,
    },
    AsyncSend {
        token: u64,
        flags: u64,
    },
    Send(SocketAddr, Vec<u8>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum ConnectionState {
    /// Each message is delivered as it is sent.
    #[default]
    Up,
    /// The first connection is not up yet. Messages wait for [`Kernel::transmit`].
    Connecting,
    /// Messages stay in flight until [`Kernel::transmit`] or [`Kernel::reset`].
    Slow,
}

#[derive(Default)]
pub(crate) struct Kernel {
    pub mainline: bool,
    pub privileged: bool,
    /// Addresses are served by rds_tcp, and not by an IB adapter.
    pub tcp: bool,
    pub async_send_enabled: bool,
    pub connection: ConnectionState,
    /// The next send returns this although it has queued its message.
    pub error_after_queueing: Option<Errno>,
    /// The next FREE_MR fails with this.
    pub free_error: Option<Errno>,
    pub calls: Vec<Call>,
    /// The number of an info query, and its records.
    pub tables: Vec<(c_int, Vec<Vec<u8>>)>,
    pub tos: u8,
    pub buffer: i32,
    pub sockets: BTreeMap<c_int, Socket>,
    /// The flags of each registered region, by its cookie.
    pub keys: BTreeMap<u64, u64>,
    pub registrations: u64,
    pub in_flight: VecDeque<Message>,
}

#[derive(Default)]
pub(crate) struct Socket {
    pub address: Option<SocketAddr>,
    pub inq: bool,
    /// The path of a TCP connection that the socket's first send chose, and that it keeps.
    pub path: Option<u16>,
    pub notifications: VecDeque<Notification>,
    pub datagrams: VecDeque<Datagram>,
}

pub(crate) struct Notification {
    pub token: u64,
    pub status: i32,
}

pub(crate) struct Datagram {
    pub from: SocketAddr,
    pub data: Vec<u8>,
    pub cookie: Option<u64>,
}

pub(crate) struct Message {
    sender: c_int,
    to: SocketAddr,
    datagram: Datagram,
    /// The token of an async send or an RDMA operation.
    token: Option<u64>,
    /// The region that an RDMA operation names.
    pub target: Option<u64>,
    /// The region that the send itself registered.
    mapped: Option<u64>,
}

/// The cookie of the first region. UEK puts an address in the high half.
pub(crate) const COOKIE: u64 = 0x7f00_1000_0000_0301;

thread_local! {
    static KERNEL: RefCell<Option<Kernel>> = const { RefCell::new(None) };
}

/// Until this is called, RDS is not loaded.
pub(crate) fn boot(kernel: Kernel) {
    KERNEL.set(Some(kernel));
}

pub(crate) fn with<T>(action: impl FnOnce(&mut Kernel) -> T) -> T {
    KERNEL.with_borrow_mut(|kernel| action(kernel.as_mut().expect("a kernel was booted")))
}

impl Kernel {
    pub(crate) fn socket_at(&mut self, address: SocketAddr) -> Option<&mut Socket> {
        self.sockets.values_mut().find(|socket| socket.address == Some(address))
    }

    fn socket(&mut self, fd: c_int) -> &mut Socket {
        self.sockets.get_mut(&fd).expect("the socket is open")
    }

    /// As on older kernels, the loopback transport has no number of its own, and reads as 0 like IB.
    fn transport_id(&self, fd: c_int) -> i32 {
        match self.sockets[&fd].address {
            None => -1,
            Some(address) if self.tcp && !address.ip().is_loopback() => 2,
            Some(_) => 0,
        }
    }

    /// The adapter of an address is known only once a connection from it has come up.
    fn register(&mut self, flags: u64) -> nix::Result<u64> {
        assert_eq!(flags & !0x9, 0, "only USE_ONCE and READWRITE are allowed");
        if self.connection == ConnectionState::Connecting {
            return Err(Errno::ENODEV);
        }
        let cookie = COOKIE + self.registrations;
        self.registrations += 1;
        self.keys.insert(cookie, flags);
        Ok(cookie)
    }

    /// Refuses a send while a failed one has not been read.
    fn check_flush(&self) -> nix::Result<()> {
        let mut unread = self.sockets.values().flat_map(|socket| &socket.notifications);
        if self.async_send_enabled && unread.any(|it| it.status != 0) { Err(Errno::EAGAIN) } else { Ok(()) }
    }

    fn enqueue(&mut self, message: Message) -> nix::Result<()> {
        // The number of paths is unknown until the connection is up, and until then there is only path 0.
        let paths = if self.connection == ConnectionState::Connecting { 1 } else { 8 };
        self.socket(message.sender).path.get_or_insert(message.datagram.from.port() % paths);
        self.in_flight.push_back(message);
        if self.connection == ConnectionState::Up {
            self.transmit();
        }
        self.error_after_queueing.take().map_or(Ok(()), Err)
    }

    /// Delivers all that is in flight. An operation on an unknown key fails, and drops the connection.
    pub(crate) fn transmit(&mut self) {
        while let Some(message) = self.in_flight.pop_front() {
            let is_allowed = message.target.is_none_or(|cookie| self.keys.contains_key(&cookie));
            self.notify(&message, if is_allowed { 0 } else { 1 });
            if is_allowed { self.deliver(&message) } else { self.reset(0) }
        }
    }

    /// Drops the connection and makes it again. The first `arrived` messages in flight have reached the peer
    /// without their senders knowing. Plain messages are sent again, and the others fail.
    pub(crate) fn reset(&mut self, arrived: usize) {
        for (index, message) in std::mem::take(&mut self.in_flight).into_iter().enumerate() {
            if index < arrived {
                self.deliver(&message);
            }
            if message.token.is_some() {
                self.notify(
                    &message,
                    if message.target.is_some() && self.async_send_enabled { 1 } else { 3 },
                );
                self.keys.retain(|cookie, _| Some(*cookie) != message.mapped);
            } else if index >= arrived {
                self.in_flight.push_back(message);
            }
        }
    }

    fn notify(&mut self, message: &Message, status: i32) {
        let notification = message.token.map(|token| Notification { token, status });
        self.socket(message.sender).notifications.extend(notification);
    }

    /// Port 0 answers a ping. The message that accompanies an operation frees a region for a single use.
    fn deliver(&mut self, &Message { to, target, ref datagram, .. }: &Message) {
        self.keys.retain(|cookie, flags| Some(*cookie) != target || *flags & 0x8 == 0);
        let (from, to) = if to.port() == 0 { (to, datagram.from) } else { (datagram.from, to) };
        if let Some(socket) = self.socket_at(to) {
            socket.datagrams.push_back(Datagram {
                from,
                data: datagram.data.clone(),
                cookie: datagram.cookie,
            });
        }
    }
}
