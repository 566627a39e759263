//! Where the tasks of a run are.

use std::net::SocketAddr;

use crate::record::TaskId;
use crate::worker::WorkerId;

/// The addresses of task 0 at both ends. Task *i* is *i* ports higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

impl Route {
    pub fn local_task(&self, task: TaskId) -> SocketAddr {
        shifted(self.local, task)
    }

    pub fn peer_task(&self, task: TaskId) -> SocketAddr {
        shifted(self.peer, task)
    }

    /// Which of the peer's `tasks` has this address, if any.
    pub fn peer_at(&self, address: SocketAddr, tasks: u16) -> Option<TaskId> {
        let task = address.port().wrapping_sub(self.peer.port());
        (task < tasks && address.ip() == self.peer.ip()).then_some(TaskId(task))
    }

    /// The route of a flow whose task 0 is worker `first` at both ends.
    pub fn from_worker(&self, first: WorkerId) -> Self {
        Self { local: self.local_task(TaskId(first.0)), peer: self.peer_task(TaskId(first.0)) }
    }

    /// The same route as the other end sees it.
    pub fn reversed(&self) -> Self {
        Self { local: self.peer, peer: self.local }
    }
}

fn shifted(mut address: SocketAddr, task: TaskId) -> SocketAddr {
    address.set_port(address.port().wrapping_add(task.0));
    address
}
