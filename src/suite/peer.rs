//! The control connection of `suite -s`.
//!
//! An ordinary passive end serves one client, but any number of runs on that client's connection. So
//! the suite connects once, and the active end of each run inherits the connection. A run that is
//! killed leaves it in the middle of the protocol, and the suite then has to connect again.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use nix::poll::PollFlags;

use crate::control::{self, ConnectOptions, Peer, needs_our_peer};
use crate::failure::{Context, Failure, Result};
use crate::host::net;
use crate::output::Reporter;
use crate::session::Endpoint;
use crate::session::client::{self, Job};
use crate::session::handshake::dial::dial;
use crate::stress::plan::Plan;
use crate::sys::shared::Shared;
use crate::sys::signals::Signals;
use crate::sys::time::Moment;

/// Dropping it says goodbye, so that a passive end without `--persist` exits.
pub(crate) struct RemotePeer {
    connect: ConnectOptions,
    pub local: SocketAddr,
    pub address: SocketAddr,
    connection: RefCell<Option<Peer>>,
    /// The runs that have taken the connection and not left it ready for another, in any process.
    unfinished_runs: Shared<AtomicU32>,
}

impl RemotePeer {
    pub(crate) fn connect(connect: ConnectOptions, signals: &mut Signals) -> Result<Self> {
        let peer = open(&connect, signals)?;
        let [local, address] =
            [peer.local_address(), peer.address()].map(|address| net::with_port(address, 0));
        let unfinished_runs = Shared::new(1).cannot("share memory with the tests")?;
        Ok(Self { connect, local, address, connection: RefCell::new(Some(peer)), unfinished_runs })
    }

    /// Sees to it that the next test finds a connection on which it can offer a run.
    pub(crate) fn prepare(&mut self, signals: &mut Signals) -> Result<()> {
        let is_spoilt = self.unfinished_runs[0].swap(0, Relaxed) > 0;
        let connection = self.connection.get_mut();
        connection.take_if(|peer| is_spoilt || !settle(peer));
        if connection.is_none() {
            let reopened = open(&ConnectOptions { retries: 0, ..self.connect }, signals);
            *connection = Some(reopened.map_err(|failure| {
                failure.within("the connection to the peer was lost").cure("start the peer with --persist")
            })?);
        }
        Ok(())
    }

    /// Makes one run. Only a forked active end calls this.
    pub(crate) fn run(&self, end: &mut Endpoint, job: &Job<Plan>) -> Result<()> {
        let is_free = self.unfinished_runs[0].fetch_add(1, Relaxed) == 0;
        let peer = self.connection.take().filter(|_| is_free);
        let peer = peer.ok_or_else(|| Failure::new("an earlier run of this test still has the peer"))?;
        let (mut peer, outcome) = client::run_on(end, peer, job);
        if settle(&mut peer) {
            self.unfinished_runs[0].fetch_sub(1, Relaxed);
        }
        outcome
    }
}

impl Drop for RemotePeer {
    fn drop(&mut self) {
        self.connection
            .take()
            .filter(|_| self.unfinished_runs[0].load(Relaxed) == 0)
            .into_iter()
            .for_each(Peer::finish);
    }
}

fn open(connect: &ConnectOptions, signals: &mut Signals) -> Result<Peer> {
    let opening = Plan { port: connect.to.port(), ..Plan::default() };
    let peer = dial(connect, &opening, signals, &mut Reporter::default())?;
    if peer.is_ours() { Ok(peer) } else { Err(needs_our_peer("the suite")) }
}

/// Empties this process's buffers of the connection, which no other process can see, and says whether
/// the peer is still there.
fn settle(peer: &mut Peer) -> bool {
    let deadline = Moment::now() + control::TIMEOUT;
    while Moment::now() < deadline {
        if let Ok(Some(_)) = peer.next_message() {
            continue;
        }
        match peer.poll_fd() {
            Some(fd) if fd.events().contains(PollFlags::POLLOUT) => {
                drop(crate::sys::poll(&mut [fd], deadline))
            }
            _ => return !peer.is_lost(),
        }
    }
    false
}
