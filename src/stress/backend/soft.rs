//! The soft transport as a backend. Each task has connections of its own, and resets them itself.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use super::{Backend, BoundSocket};
use crate::failure::{Context, Result};
use crate::record::{Buffers, Event, EventKind, Role};
use crate::stress::plan::{Route, Workload};
use crate::stress::task::TaskStart;
use crate::stress::transport::soft;
use crate::stress::transport::soft::connection::Connection;
use crate::stress::transport::soft::remote_reset::ResetListener;
use crate::supervisor::{ResetSource, Seen};
use crate::worker::WorkerPool;

/// The least memory that the kernel keeps for a TCP connection.
const CONNECTION_BYTES: u64 = 16 * 1024;

pub(crate) struct SoftBackend(pub Workload);

impl Backend for SoftBackend {
    fn name(&self) -> &'static str {
        soft::NAME
    }

    fn buffers(&self) -> Buffers {
        let [send, receive] =
            Connection::buffer_bytes(&self.0).map(|bytes| bytes as u64 * u64::from(self.0.tasks));
        Buffers { send, receive }
    }

    fn memory(&self) -> u64 {
        self.buffers().send + self.buffers().receive + u64::from(self.0.tasks) * CONNECTION_BYTES
    }

    fn remarks(&self) -> Vec<Event> {
        Vec::from_iter(Connection::warning(&self.0).map(|line| Event::now(EventKind::Warning, line)))
    }

    fn bind(&self, role: Role, address: SocketAddr) -> Result<Option<BoundSocket>> {
        // Only the passive end listens.
        let listener = if role == Role::Passive { soft::bind(address, self.0.tos)? } else { None };
        if role == Role::Passive && listener.is_none() {
            return Ok(None);
        }
        Ok(Some(Box::new(move |start: TaskStart<'_>| start.run_on_soft(listener))))
    }

    fn resets(&self, _: Role, route: Route, token: u64) -> Result<Box<dyn ResetSource>> {
        let public_name = (token ^ token >> 32) as u32;
        Ok(Box::new(ResetListener::install(route, self.0.tos, public_name).cannot("listen for --reset")?))
    }
}

impl ResetSource for ResetListener {
    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.as_fd()]
    }

    fn is_requested(&mut self) -> bool {
        self.was_requested()
    }

    fn would_be_seen(&self) -> Seen {
        Seen::ByWorkers
    }

    fn cause(&mut self, pool: &WorkerPool) -> Result<Seen> {
        pool.ask_for_reset();
        Ok(Seen::ByWorkers)
    }
}
