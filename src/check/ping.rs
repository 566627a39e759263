//! RDS pings: messages to port 0, which the peer's kernel answers with no program running.
//!
//! Mainline answers a ping that has a payload, UEK drops it on arrival, and the peer cannot be asked
//! which it is. So an empty ping follows each large one. RDS keeps the order of a socket's messages, and
//! a pong to either therefore proves that the large one arrived.
//!
//! A pong is always empty, so large pings try large packets only on the way to the peer.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};
use serde::Serialize;

use crate::failure::{Context, Failure, Result};
use crate::host::net;
use crate::record::connections::TcpPathState;
use crate::stress::plan::Workload;
use crate::stress::transport::rds::{self, Kernel};
use crate::sys::rds::{Batch, Carrier, ReadMode, Socket};
use crate::sys::time::Moment;
use crate::units::show_bytes;

/// The send buffer has room for this many pings, because one can stay queued after its pong has come.
const QUEUED_PINGS: u32 = 16;
/// The first ping waits for the connection, whose attempts the kernel spaces by up to a second.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Which pings to send.
pub(crate) struct PingPlan {
    /// The types of service, each of which has a connection of its own.
    pub lanes: Vec<u8>,
    pub count: usize,
    /// Zero stands for no large pings.
    pub large_bytes: u32,
}

impl PingPlan {
    /// Adds a series for each lane and size. Large pings follow only where all the empty ones were answered.
    pub(crate) fn send(&self, local: SocketAddr, peer: SocketAddr, series: &mut Vec<Ping>) -> Result<()> {
        let workload = |tos| Workload {
            tos,
            req_bytes: self.large_bytes.max(Workload::default().req_bytes),
            depth: QUEUED_PINGS as _,
            ..Workload::default()
        };
        // A lane that cannot exist is refused before anything is sent.
        let kernels = self.lanes.iter().map(|tos| Kernel::probe(&workload(*tos), local, peer));
        for (kernel, &tos) in kernels.collect::<Result<Vec<_>>>()?.iter().zip(&self.lanes) {
            // The loopback transport addresses a pong to the peer, so only a socket there can receive it.
            let local = net::with_port(if kernel.carrier == Carrier::Loopback { peer } else { local }, 0);
            let lane = Lane { kernel, workload: workload(tos), local, peer };
            let empty = lane.ping(0, self.count)?;
            let tries_large = empty.is_answered() && self.large_bytes > 0;
            series.push(empty);
            if tries_large {
                series.push(lane.ping(self.large_bytes, self.count)?);
            }
        }
        Ok(())
    }
}

struct Lane<'a> {
    kernel: &'a Kernel,
    workload: Workload,
    local: SocketAddr,
    peer: SocketAddr,
}

impl Lane<'_> {
    fn ping(&self, bytes: u32, count: usize) -> Result<Ping> {
        let mut pinger = self.bind()?;
        let rtt_us = round_trips(&mut pinger, || self.bind(), bytes, count)?;
        let connections = pinger.socket.connections().cannot("list the RDS connections")?;
        let (local, peer, tos) = (self.local.ip(), self.peer.ip(), self.workload.tos);
        let connected =
            connections.iter().any(|c| c.connected && (c.local, c.peer, c.tos) == (local, peer, tos));
        let sent = count.min(rtt_us.len() + 1);
        Ok(Ping { carrier: pinger.socket.carrier().ok(), local, peer, tos, bytes, sent, rtt_us, connected })
    }

    fn bind(&self) -> Result<RdsPinger> {
        let socket = rds::bind(self.kernel, &self.workload, self.local)?;
        let socket = socket.ok_or_else(|| Failure::new("no RDS port is free"))?;
        Ok(RdsPinger { socket, responder: net::with_port(self.peer, 0) })
    }
}

/// A socket that pings one peer.
trait Pinger {
    fn send(&mut self, payload: &[u8]) -> Result<()>;

    /// Says whether a pong came before the deadline.
    fn receive_pong(&mut self, deadline: Moment) -> Result<bool>;
}

/// Returns the microseconds of each round trip, up to the first ping that goes unanswered.
fn round_trips<P: Pinger>(
    pinger: &mut P,
    bind: impl Fn() -> Result<P>,
    bytes: u32,
    count: usize,
) -> Result<Vec<f64>> {
    let payload = vec![0; bytes as usize];
    let mut rtt_us = Vec::new();
    for _ in 0..count {
        let start = Moment::now();
        pinger.send(&payload)?;
        if bytes > 0 {
            pinger.send(&[])?;
        }
        if !pinger.receive_pong(start + TIMEOUT)? {
            break;
        }
        rtt_us.push(Moment::now().since(start).as_nanos() as f64 / 1e3);
        // A pong does not say which ping it answers, so a second one must not reach the next ping's socket.
        if bytes > 0 {
            *pinger = bind()?;
        }
    }
    Ok(rtt_us)
}

struct RdsPinger {
    socket: Socket,
    responder: SocketAddr,
}

impl Pinger for RdsPinger {
    fn send(&mut self, payload: &[u8]) -> Result<()> {
        let sent = self.socket.send(&self.responder.into(), payload);
        sent.map(drop).cannot(format_args!("ping {}", self.responder.ip()))
    }

    fn receive_pong(&mut self, deadline: Moment) -> Result<bool> {
        let mut batch = Batch::new(1, 0);
        while Moment::now() < deadline {
            let mut fds = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
            crate::sys::poll(&mut fds, deadline).cannot("poll the RDS socket")?;
            self.socket.receive(&mut batch, ReadMode::Poll).cannot("receive from the RDS socket")?;
            if batch.iter().any(|received| received.sender() == Some((self.responder.ip(), 0).into())) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The pings of one size on one lane.
#[derive(Clone, Serialize)]
pub(crate) struct Ping {
    #[serde(skip)]
    carrier: Option<Carrier>,
    pub local: IpAddr,
    pub peer: IpAddr,
    pub tos: u8,
    pub bytes: u32,
    pub sent: usize,
    /// One for each answer, in order. The first may include the making of the connection.
    pub rtt_us: Vec<f64>,
    /// Whether the kernel had a connection to the peer afterwards.
    pub connected: bool,
}

impl Ping {
    fn is_answered(&self) -> bool {
        self.rtt_us.len() == self.sent
    }

    /// Only answers prove anything: a connection stays up for a while after its link has failed.
    pub(crate) fn verdict(&self, paths: &[TcpPathState]) -> Result<()> {
        let cure = match self.carrier {
            _ if self.is_answered() => return Ok(()),
            _ if !self.rtt_us.is_empty() => "it answered at first, so look for a failing link in dmesg",
            _ if self.bytes > 0 => {
                "it answered empty ones, so large packets are lost; compare the MTUs of the hosts and switches"
            }
            // A new connection begins with a congestion map of 8 KiB in each direction.
            _ if self.connected && !paths.is_empty() => {
                "TCP has connected, so large packets are lost (compare the MTUs), the link has just failed, \
                 or net.rds.ping_enable is 0 there"
            }
            _ if self.connected => {
                "the connection is up, so either the link has just failed or net.rds.ping_enable is 0 there"
            }
            Some(Carrier::Ib) if self.tos != 0 => {
                "load rds_rdma there, and see that the fabric carries this type of service"
            }
            Some(Carrier::Ib) => {
                "load rds_rdma there, and give both ends addresses of RDMA devices on one fabric"
            }
            _ => "load rds_tcp there, and let TCP port 16385 through in both directions",
        };
        let size =
            if self.bytes > 0 { format!(" of {}", show_bytes(self.bytes.into())) } else { String::new() };
        let lane = if self.tos != 0 { format!(" with TOS {}", self.tos) } else { String::new() };
        let cause =
            format!("{} did not answer an RDS ping{size}{lane} in {} s", self.peer, TIMEOUT.as_secs());
        Err(Failure::new(cause).cure(cure))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// A socket on an ordered connection, where a message that cannot pass holds up all that follow it.
    struct ModelPinger<'a> {
        answers_payloads: bool,
        /// How many more large messages the link will carry.
        large_left: &'a Cell<usize>,
        is_blocked: bool,
        pongs: usize,
    }

    impl Pinger for ModelPinger<'_> {
        fn send(&mut self, payload: &[u8]) -> Result<()> {
            if !payload.is_empty() {
                self.is_blocked |= self.large_left.get() == 0;
                self.large_left.set(self.large_left.get().saturating_sub(1));
            }
            if !self.is_blocked && (payload.is_empty() || self.answers_payloads) {
                self.pongs += 1;
            }
            Ok(())
        }

        fn receive_pong(&mut self, _: Moment) -> Result<bool> {
            let has_pong = self.pongs > 0;
            self.pongs -= usize::from(has_pong);
            Ok(has_pong)
        }
    }

    #[test]
    fn a_large_ping_counts_exactly_if_it_arrived_whether_or_not_the_peer_answers_payloads() {
        for answers_payloads in [true, false] {
            for carried in [0, 2, 5] {
                let large_left = &Cell::new(carried);
                let bind = || Ok(ModelPinger { answers_payloads, large_left, is_blocked: false, pongs: 0 });
                let answered = |bytes| round_trips(&mut bind().unwrap(), bind, bytes, 5).unwrap().len();
                assert_eq!(answered(0), 5);
                assert_eq!(answered(16 << 10), carried, "answers payloads: {answers_payloads}");
            }
        }
    }

    fn ping(sent: usize, answered: usize, connected: bool) -> Ping {
        let (local, peer) = ([192, 0, 2, 1].into(), [192, 0, 2, 2].into());
        Ping {
            carrier: Some(Carrier::Tcp),
            local,
            peer,
            tos: 0,
            bytes: 0,
            sent,
            rtt_us: vec![50.0; answered],
            connected,
        }
    }

    #[test]
    fn any_unanswered_ping_fails_with_the_likeliest_cause() {
        assert_eq!(ping(5, 5, true).verdict(&[]), Ok(()));
        for (ping, cause) in [
            (ping(1, 0, false), "16385"),
            (ping(1, 0, true), "ping_enable"),
            (ping(3, 2, true), "at first"),
            (Ping { bytes: 4096, ..ping(1, 0, true) }, "MTU"),
            (Ping { tos: 4, ..ping(1, 0, false) }, "with TOS 4"),
        ] {
            assert!(ping.verdict(&[]).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
