//! How `--reset` reaches a soft run in another process.
//!
//! Each end listens on an abstract Unix socket whose name says whose run it is and between which
//! addresses. Connecting is the whole request, so there is nothing to parse or to wait for, and each
//! side checks that the other is the same user. Such names belong to the network namespace, and
//! vanish with their process.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::unistd::{geteuid, getpid};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::stress::plan::Route;

const PREFIX: &str = "rds-stress/";

/// One end of a running soft test.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Test {
    pub local: IpAddr,
    pub peer: IpAddr,
    pub tos: u8,
    /// The same at both ends.
    run: String,
    name: String,
}

pub(crate) struct ResetListener(UnixListener);

impl ResetListener {
    /// `run` is public, so it must not be the token that admits connections.
    pub(crate) fn install(route: Route, tos: u8, run: u32) -> io::Result<Self> {
        let bits = |address: IpAddr| match address {
            IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
            IpAddr::V6(v6) => v6.to_bits(),
        };
        let name = format!(
            "{PREFIX}{:x}/{:x}/{tos}/{run:x}/{}",
            bits(route.local.ip()),
            bits(route.peer.ip()),
            getpid()
        );
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    /// Whether our own user has asked for a reset since the last call.
    pub(crate) fn was_requested(&self) -> bool {
        self.0.incoming().map_while(Result::ok).take(64).filter(is_own_user).count() > 0
    }
}

impl AsFd for ResetListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn is_own_user(socket: &impl AsFd) -> bool {
    getsockopt(socket, PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

/// Asks this user's tests that are `wanted` to drop their connections, and returns those asked.
/// Where both ends of a test are here, one is enough.
pub(crate) fn reset(wanted: impl Fn(&Test) -> bool) -> io::Result<Vec<Test>> {
    let table = std::fs::read("/proc/net/unix")?;
    let mut runs = BTreeSet::new();
    let mut tests: Vec<Test> =
        String::from_utf8_lossy(&table).lines().filter_map(parse).filter(wanted).collect();
    tests.retain(|test| {
        !runs.contains(&test.run) && request_reset(test).unwrap_or(false) && runs.insert(test.run.clone())
    });
    Ok(tests)
}

fn parse(line: &str) -> Option<Test> {
    let name = line.rsplit_once(" @")?.1;
    let mut fields = name.strip_prefix(PREFIX)?.split('/');
    let mut address =
        || Some(Ipv6Addr::from_bits(u128::from_str_radix(fields.next()?, 16).ok()?).to_canonical());
    let (local, peer) = (address()?, address()?);
    Some(Test {
        local,
        peer,
        tos: fields.next()?.parse().ok()?,
        run: fields.next()?.into(),
        name: name.into(),
    })
}

fn request_reset(test: &Test) -> io::Result<bool> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    socket.connect(&SockAddr::unix(format!("\0{}", test.name))?)?;
    Ok(is_own_user(&socket))
}
