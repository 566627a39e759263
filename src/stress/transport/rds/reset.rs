//! Drops a kernel RDS connection.

use std::net::{IpAddr, SocketAddr};

use nix::errno::Errno;

use super::sock_diag::SockDiag;
use super::{Kernel, bind, transport_name};
use crate::failure::{Context, Failure, Result};
use crate::stress::plan::{TransportChoice, Workload};
use crate::sys::rds::{Carrier, Flavour, Socket, TcpPath};
use crate::text::plural;

fn needs_privilege() -> Failure {
    Failure::new("resetting a connection needs CAP_NET_ADMIN").cure("run as root")
}

/// The connections that a reset is aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub local: SocketAddr,
    /// The unspecified address stands for every peer, and then for every type of service too.
    pub peer: SocketAddr,
    pub tos: u8,
}

impl Target {
    pub fn covers(&self, local: IpAddr, peer: IpAddr, tos: u8) -> bool {
        local == self.local.ip()
            && (self.peer.ip().is_unspecified() || (peer == self.peer.ip() && tos == self.tos))
    }

    fn paths(&self, socket: &Socket) -> Result<Vec<TcpPath>> {
        let mut paths = socket.tcp_paths().cannot("list the TCP connections of RDS")?;
        paths.retain(|path| path.has_peer() && self.covers(path.local.ip(), path.peer.ip(), 0));
        Ok(paths)
    }
}

pub struct Resetter {
    socket: Socket,
    flavour: Flavour,
    target: Target,
}

impl Resetter {
    /// Fails if this kernel has no way to reset such a connection.
    pub fn new(transport: TransportChoice, mut target: Target) -> Result<Self> {
        target.local.set_port(0);
        // UEK looks the connection up by the transport and scope of the socket that asks.
        let workload = Workload { transport, ..Workload::default() };
        let kernel = Kernel::probe(&workload, target.local, target.peer)?;
        if kernel.flavour != Flavour::Uek && kernel.carrier != Carrier::Tcp {
            let cause =
                format!("this kernel cannot reset a connection on {}", transport_name(kernel.carrier));
            return Err(Failure::unsupported(cause).cure("only UEK, rds_tcp and --transport soft can"));
        }
        let socket =
            bind(&kernel, &workload, target.local)?.ok_or_else(|| Failure::new("no RDS port is free"))?;
        Ok(Self { socket, flavour: kernel.flavour, target })
    }

    /// Fails as [`Self::reset`] would for want of privilege, but drops nothing.
    pub fn check_privilege(&self) -> Result<()> {
        const CAP_NET_ADMIN: u32 = 12;
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let capabilities = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
        match capabilities {
            Some(bits) if bits >> CAP_NET_ADMIN & 1 == 0 => Err(needs_privilege()),
            _ => Ok(()),
        }
    }

    /// Fails as [`Self::reset`] would, and has the kernel load what that needs, so that the first
    /// reset of a run does not wait for a module.
    pub fn prepare(&self) -> Result<()> {
        self.check_privilege()?;
        if self.flavour == Flavour::Uek {
            return Ok(());
        }
        self.sock_diag().map(drop)
    }

    fn sock_diag(&self) -> Result<SockDiag> {
        SockDiag::open(self.target.local).map_err(|errno| {
            Failure::unsupported(format!("cannot reach TCP sockets through sock_diag ({errno})"))
                .cure("run 'modprobe tcp_diag'")
        })
    }

    /// Whether there is anything to drop. UEK keeps a connection in its table while it is down.
    pub fn has_connection(&self) -> bool {
        self.flavour == Flavour::Uek || !self.target.paths(&self.socket).is_ok_and(|paths| paths.is_empty())
    }

    /// Drops the connections, and returns a description of them if there were any.
    pub fn reset(&self) -> Result<Option<String>> {
        let Target { local, peer, tos } = self.target;
        let explain = |errno| match errno {
            Errno::EPERM | Errno::EACCES => needs_privilege(),
            Errno::EOPNOTSUPP => Failure::unsupported("this kernel cannot destroy TCP sockets")
                .cure("it needs CONFIG_INET_DIAG_DESTROY"),
            _ => Failure::new(format!("cannot reset the connection: {errno}")),
        };
        let (count, noun) = if self.flavour == Flavour::Uek {
            // The kernel reports success whether or not anything matched.
            let connections = self.socket.connections().cannot("list the RDS connections")?;
            self.socket.reset_connection(local.ip(), peer.ip(), tos).map_err(explain)?;
            let covered = connections.iter().filter(|c| self.target.covers(c.local, c.peer, c.tos));
            (covered.count(), "RDS connection")
        } else {
            let paths = self.target.paths(&self.socket)?;
            if paths.is_empty() {
                return Ok(None);
            }
            let diag = self.sock_diag()?;
            let destroyed = paths.iter().map(|path| diag.destroy(path).map(usize::from));
            (destroyed.sum::<nix::Result<_>>().map_err(explain)?, "rds_tcp path")
        };
        Ok((count > 0).then(|| plural(count as u64, noun)))
    }
}
