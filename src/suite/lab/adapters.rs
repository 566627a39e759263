//! The lab's soft-RoCE adapters. Each has the name of its network device, in the first namespace.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use nix::net::if_::InterfaceFlags;
use serde::Deserialize;

use super::tools::{command, eventually, ip_batch};
use super::{modules, slot};
use crate::sys::rds::{Carrier, Connection, Socket};
use crate::util::failure::{Context, Result};

/// What the name of the second device of a veth pair has after that of the first.
const SECOND: &str = "b";
/// On Linux 6.12 connections shut down one after another, and each can sleep for a second.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// One adapter on a dummy device, or two on a veth pair.
#[derive(Clone)]
pub(super) struct Adapters {
    pub first: String,
    pub second: Option<String>,
}

impl Adapters {
    pub fn single(name: String) -> Self {
        Self { first: name, second: None }
    }

    pub fn pair(name: String) -> Self {
        Self { second: Some(format!("{name}{SECOND}")), first: name }
    }

    /// Those of all labs, including labs that were killed.
    pub fn all() -> Result<Vec<Self>> {
        let interfaces = nix::net::if_::if_nameindex().cannot("list the network devices")?;
        let names = Vec::from_iter(interfaces.iter().map(|it| it.name().to_string_lossy().into_owned()));
        let with_second = |name: &String| {
            let pair = Self::pair(name.clone());
            if pair.names().all(|name| names.contains(name)) { pair } else { Self::single(pair.first) }
        };
        Ok(names.iter().filter(|name| slot::is_lab_device(name)).map(with_second).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.first].into_iter().chain(&self.second)
    }

    /// Whether they can serve a new link: they have lost their addresses, and were never switched off.
    pub fn are_idle(&self) -> bool {
        let mut entries =
            nix::ifaddrs::getifaddrs().into_iter().flatten().filter(|it| it.interface_name == self.first);
        entries.all(|entry| {
            let is_ip = entry.address.is_some_and(|address| address.as_link_addr().is_none());
            !is_ip && entry.flags.contains(InterfaceFlags::IFF_UP)
        })
    }

    /// Gives each network device its adapter, unless it has one from an earlier link.
    pub fn attach(&self) -> Result<()> {
        let mut missing = self.names().filter(|name| !has_adapter(name));
        missing
            .try_for_each(|name| command(&format!("rdma link add {name} type rxe netdev {name}")).map(drop))
    }

    /// rds_rdma must not be loaded. When an adapter is removed it frees its regions later, without making the
    /// removal wait, and so may use freed memory. That has locked up Linux 6.12.
    pub fn delete(&self) -> Result<()> {
        for name in self.names().filter(|name| has_adapter(name)) {
            command(&format!("rdma link delete {name}"))?;
        }
        command(&format!("ip link delete {}", self.first)).map(drop)
    }
}

fn has_adapter(name: &str) -> bool {
    std::path::Path::new("/sys/class/infiniband").join(name).exists()
}

/// Takes all RDMA connections of labs down for good, and says whether they went.
pub(super) fn disconnect_all() -> Result<bool> {
    let all = Adapters::all()?;
    let names = Vec::from_iter(all.iter().flat_map(Adapters::names));
    if names.is_empty() {
        return Ok(true);
    }
    // The table is read last, because a shutdown goes on after it has destroyed its queue pair.
    let is_over = || Ok(!have_queue_pairs(&names)? && busy_connections(&slot::is_lab_address).is_empty());
    if disconnect(&names, slot::is_lab_address, DISCONNECT_TIMEOUT)?
        && eventually(DISCONNECT_TIMEOUT, is_over)?
    {
        return Ok(true);
    }
    // Recent kernels break every queue pair of a device that is switched off, but the adapter never recovers.
    ip_batch(&String::from_iter(names.iter().map(|name| format!("link set {name} down\n"))))?;
    eventually(DISCONNECT_TIMEOUT, is_over)
}

/// Takes the addresses from these devices, and waits until no connection from a `chosen` address is up.
///
/// Mainline has no call for this. Without its address a connection fails at its next send, and cannot be made
/// again. So each gets a ping, from a socket that was bound while the address was still there.
pub(super) fn disconnect(
    devices: &[&String],
    chosen: impl Fn(IpAddr) -> bool,
    timeout: Duration,
) -> Result<bool> {
    let pingers = Vec::from_iter(busy_connections(&chosen).iter().filter_map(Pinger::bind));
    ip_batch(&String::from_iter(devices.iter().map(|name| format!("address flush dev {name}\n"))))?;
    eventually(timeout, || {
        let busy = busy_connections(&chosen);
        pingers.iter().filter(|pinger| busy.contains(&pinger.connection)).for_each(Pinger::ping);
        Ok(busy.is_empty())
    })
}

/// The connections that are up. On Linux 7.3 one that is shutting down shows as sending.
fn busy_connections(chosen: &impl Fn(IpAddr) -> bool) -> Vec<Connection> {
    let entries = modules::connections(Carrier::Ib).into_iter();
    let busy = entries.filter(|entry| entry.connection.connected || entry.sending);
    busy.map(|entry| entry.connection).filter(|connection| chosen(connection.local)).collect()
}

/// This also sees the passive half of a connection from an address to itself, which RDS does not list.
fn have_queue_pairs(adapters: &[&String]) -> Result<bool> {
    #[derive(Deserialize)]
    struct QueuePair {
        #[serde(default)]
        ifname: String,
    }
    if !adapters.iter().any(|name| has_adapter(name)) {
        return Ok(false);
    }
    let listing = command("rdma --json resource show qp type RC")?;
    let pairs: Vec<QueuePair> = serde_json::from_str(&listing).cannot("read the list of queue pairs")?;
    Ok(pairs.iter().any(|pair| adapters.contains(&&pair.ifname)))
}

struct Pinger {
    socket: Socket,
    connection: Connection,
}

impl Pinger {
    fn bind(connection: &Connection) -> Option<Self> {
        let socket = Socket::open().ok()?;
        socket.set_carrier(Carrier::Ib).ok()?;
        socket.set_tos(connection.tos).ok()?;
        socket.bind((connection.local, 0).into()).ok()?;
        Some(Self { socket, connection: connection.clone() })
    }

    fn ping(&self) {
        let _ = self.socket.send(&SocketAddr::from((self.connection.peer, 0)).into(), &[]);
    }
}
