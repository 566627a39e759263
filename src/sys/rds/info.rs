//! The `RDS_INFO_*` queries. Records differ in size between kernels, so they are stepped through by
//! the size that the kernel returns, and only their common beginning is read.

use std::net::{IpAddr, SocketAddr};

use nix::Result;
use nix::errno::Errno;

use super::Socket;
use super::abi::{SOL_RDS, option};

/// An RDS connection: there is one for each pair of addresses and type of service.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Connection {
    pub local: IpAddr,
    pub peer: IpAddr,
    /// `loopback`, `tcp` or `infiniband`.
    pub transport: String,
    pub tos: u8,
    pub connected: bool,
}

/// One of the TCP connections that carry an RDS connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcpPath {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

/// One of the host's counters. It allocates nothing, since a run reads a hundred of them at a time.
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    name: [u8; 32],
    pub value: u64,
}

impl Counter {
    pub fn name(&self) -> String {
        text(&self.name)
    }

    /// How far each has grown. A counter may have moved in the later list: loading a transport adds more.
    pub fn growth(earlier: &[Self], later: &[Self]) -> Vec<Self> {
        let grown = |(place, &Self { name, value }): (usize, &Self)| {
            let same = later.get(place).into_iter().chain(later).find(|other| other.name == name);
            Self { name, value: same.map_or(0, |same| same.value.saturating_sub(value)) }
        };
        earlier.iter().enumerate().map(grown).collect()
    }
}

impl Socket {
    /// The host's counters, in the kernel's order.
    pub fn counters(&self) -> Result<Vec<Counter>> {
        self.query(option::INFO_COUNTERS, |record| {
            let (name, value) = record.split_first_chunk()?;
            Some(Counter { name: *name, value: u64::from_ne_bytes(*value.first_chunk()?) })
        })
    }

    pub fn counter(&self, name: &str) -> Result<Option<u64>> {
        let is_it = |counter: &Counter| {
            counter.name.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(&[0]))
        };
        Ok(self.counters()?.into_iter().find(is_it).map(|counter| counter.value))
    }

    pub fn connections(&self) -> Result<Vec<Connection>> {
        let mut all = self.query(option::INFO_CONNECTIONS, connection::<4>)?;
        // The IPv6 table repeats IPv4 connections, but mainline's leaves out the type of service.
        let six = self.query(option::INFO_CONNECTIONS6, connection::<16>).unwrap_or_default();
        all.extend(six.into_iter().filter(|connection| connection.local.is_ipv6()));
        Ok(all)
    }

    /// Empty if rds_tcp is not loaded.
    pub fn tcp_paths(&self) -> Result<Vec<TcpPath>> {
        match self.query(option::INFO_TCP_SOCKETS6, tcp_path::<16>) {
            Err(Errno::ENOPROTOOPT) => match self.query(option::INFO_TCP_SOCKETS, tcp_path::<4>) {
                Err(Errno::ENOPROTOOPT) => Ok(Vec::new()),
                result => result,
            },
            result => result,
        }
    }

    fn query<T>(&self, name: i32, parse: impl Fn(&[u8]) -> Option<T>) -> Result<Vec<T>> {
        let mut buffer = vec![0; 4096];
        loop {
            match self.get(SOL_RDS, name, &mut buffer) {
                (Err(Errno::ENOSPC), needed) if needed > buffer.len() => buffer.resize(2 * needed, 0),
                (size, used) => {
                    buffer.truncate(used);
                    return Ok(buffer.chunks_exact(size?.max(1)).filter_map(parse).collect());
                }
            }
        }
    }
}

fn connection<const N: usize>(record: &[u8]) -> Option<Connection>
where
    IpAddr: From<[u8; N]>,
{
    const CONNECTED: u8 = 4;
    let (local, rest) = address(record.get(16..)?)?;
    let (peer, rest) = address(rest)?;
    let (name, rest) = rest.split_at_checked(16)?;
    let connected = rest.first()? & CONNECTED != 0;
    Some(Connection { local, peer, transport: text(name), tos: rest.get(1).copied().unwrap_or(0), connected })
}

fn tcp_path<const N: usize>(record: &[u8]) -> Option<TcpPath>
where
    IpAddr: From<[u8; N]>,
{
    let end = |bytes: &[u8]| {
        let (address, port) = address(bytes)?;
        Some(SocketAddr::new(address, u16::from_be_bytes(*port.first_chunk()?)))
    };
    Some(TcpPath { local: end(record)?, peer: end(record.get(N + 2..)?)? })
}

fn address<const N: usize>(bytes: &[u8]) -> Option<(IpAddr, &[u8])>
where
    IpAddr: From<[u8; N]>,
{
    let (octets, rest) = bytes.split_first_chunk::<N>()?;
    Some((IpAddr::from(*octets).to_canonical(), rest))
}

fn text(padded: &[u8]) -> String {
    String::from_utf8_lossy(padded.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}
