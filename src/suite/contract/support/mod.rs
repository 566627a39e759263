//! What the cases share: bound sockets that check what they receive, and ways to wait.

mod contact;
mod endpoint;
mod sleeper;
mod stalled;
mod tables;
mod watch;

use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use nix::errno::Errno;

pub use contact::make_contact;
pub use endpoint::{Endpoint, Pair, expect_bytes, open, payload};
pub use sleeper::with_sleeper;
pub use stalled::{Stalled, unrouted};
pub use tables::Layout;
pub use watch::{Wait, Watch, readiness};

use crate::suite::{Case, CaseContext, End, Outcome, Step, Transport, skip};

/// How long a case waits for something that must happen. Only a case that fails waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// For what the socket layer decides before any transport is involved.
pub const LOOPBACK: &[Transport] = &[Transport::Loopback];
pub const BOTH_FAMILIES: &[Transport] = &[Transport::Loopback, Transport::Loopback6];
pub const TCP: &[Transport] = &[Transport::Tcp];
/// Loopback acknowledges at once. Neither it nor soft is ever congested, or has a link to impair.
pub const NETWORKS: &[Transport] = &[Transport::Tcp, Transport::Rdma];
pub const CARRIERS: &[Transport] = &[Transport::Loopback, Transport::Tcp, Transport::Rdma];
/// For what depends on both the transport and the address family.
pub const KERNEL: &[Transport] = &[
    Transport::Loopback,
    Transport::Loopback6,
    Transport::Tcp,
    Transport::Tcp6,
    Transport::Rdma,
    Transport::Rdma6,
];

/// A case whose time limit leaves room for [`TIMEOUT`] on a busy host.
pub const fn case(
    name: &'static str,
    transports: &'static [Transport],
    body: fn(&CaseContext) -> Outcome,
    proves: &'static str,
) -> Case {
    Case::new(name, proves, transports, body).time_limit(90)
}

pub fn joined<T>(thread: thread::ScopedJoinHandle<'_, Outcome<T>>) -> Outcome<T> {
    thread.join().map_err(|_| "it panicked").succeeds("a thread of the test")?
}

/// The port 0 that `from` pings to test the way to `to`. On loopback that is its own, because the answer
/// from another address goes astray, which has a case of its own.
pub fn ping_responder(context: &CaseContext, from: End, to: End) -> Outcome<SocketAddr> {
    match std::fs::read_to_string("/proc/sys/net/rds/ping_enable") {
        Ok(value) if value.trim() == "0" => skip("net.rds.ping_enable is off"),
        _ => Ok(if context.transport == Transport::Loopback { from } else { to }.at_port(0)),
    }
}

/// The error of a call that was made through `socket2`.
pub fn with_errno<T>(result: std::io::Result<T>) -> nix::Result<T> {
    result.map_err(|error| Errno::from_raw(error.raw_os_error().unwrap_or(0)))
}

pub fn has_ipv6() -> bool {
    std::path::Path::new("/proc/net/if_inet6").exists()
}
