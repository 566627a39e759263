//! Makes connections in batches. A step is begun for all of them, and ends when all have finished it.
//!
//! Every step is timed, and a connection that fails one drops out without holding up the others.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use zerocopy::{FromBytes, IntoBytes};

use super::Worker;
use super::device_context::DeviceContext;
use super::handshake::{ConnectReply, ConnectRequest};
use crate::failure::{Failure, Result};
use crate::sys::time::Moment;
use crate::sys::verbs::{AddressHandle, CmParameters, Event, EventKind, Id, QueuePair, QueueSizes, Service};
use crate::units::show_duration;

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
/// The most connection requests that are unanswered at once. The kernel cuts a listener's backlog down
/// to `net.rdma_ucm.max_backlog`, which is this by default, and drops further requests without an
/// answer. They are sent again only after seconds, which would pass for the time that connecting takes.
const LISTEN_BACKLOG: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    CreateId,
    Bind,
    ResolveAddress,
    ResolveRoute,
    CreateQueuePair,
    Connect,
    Disconnect,
    Destroy,
}

impl Step {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::CreateId => "create id",
            Self::Bind => "bind",
            Self::ResolveAddress => "resolve address",
            Self::ResolveRoute => "resolve route",
            Self::CreateQueuePair => "create queue pair",
            Self::Connect => "connect",
            Self::Disconnect => "disconnect",
            Self::Destroy => "destroy",
        }
    }

    fn ends_with_event(self) -> bool {
        matches!(self, Self::ResolveAddress | Self::ResolveRoute | Self::Connect | Self::Disconnect)
    }
}

/// What the connections of a batch have in common.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub peer: SocketAddr,
    pub service: Service,
    pub sizes: QueueSizes,
}

/// A connection that has been made. Its queue pair keeps its id alive.
pub(crate) struct ConnectedQp {
    pub qp: QueuePair,
    pub reply: ConnectReply,
    pub datagram_peer: Option<AddressHandle>,
}

#[derive(Default)]
struct Attempt {
    id: Option<Id>,
    qp: Option<QueuePair>,
    reply: ConnectReply,
    datagram_peer: Option<AddressHandle>,
    /// When the current step began. It is `None` between steps.
    began: Option<Moment>,
    retries: u8,
    failure: Option<Failure>,
}

pub(crate) struct Timing {
    pub step: Step,
    pub total: Duration,
    /// When each connection that succeeded began and ended the step.
    pub spans: Vec<Range<Moment>>,
}

pub(crate) struct Batch<'b, 'a> {
    worker: &'b mut Worker<'a>,
    context: &'b mut DeviceContext,
    target: Target,
    /// The index of the first queue pair. Each id has the index of its queue pair as its tag.
    first: usize,
    attempts: Vec<Attempt>,
    pending: usize,
    spans: Vec<Range<Moment>>,
}

impl<'b, 'a> Batch<'b, 'a> {
    pub(crate) fn new(
        worker: &'b mut Worker<'a>,
        context: &'b mut DeviceContext,
        target: Target,
        qp_indices: Range<usize>,
    ) -> Self {
        let attempts = qp_indices.clone().map(|_| Attempt::default()).collect();
        Self { worker, context, target, first: qp_indices.start, attempts, pending: 0, spans: Vec::new() }
    }

    /// Takes the steps up to and including the connecting.
    pub(crate) fn open(&mut self) -> Result<Vec<Timing>> {
        use Step::*;
        [CreateId, Bind, ResolveAddress, ResolveRoute, CreateQueuePair, Connect]
            .into_iter()
            .map(|step| self.take(step))
            .collect()
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.attempts.iter().filter_map(|attempt| attempt.failure.as_ref())
    }

    /// Returns all the connections, or the first failure.
    pub(crate) fn connect_all(mut self) -> Result<Vec<ConnectedQp>> {
        self.open()?;
        let made = |Attempt { qp, reply, datagram_peer, failure, .. }| match failure {
            Some(failure) => Err(failure),
            None => Ok(ConnectedQp { qp: qp.expect("it took every step"), reply, datagram_peer }),
        };
        self.attempts.into_iter().map(made).collect()
    }

    pub(crate) fn take(&mut self, step: Step) -> Result<Timing> {
        let start = Moment::now();
        let max_pending = if step == Step::Connect { LISTEN_BACKLOG } else { usize::MAX };
        let mut timed_out = None;
        for index in 0..self.attempts.len() {
            if self.attempts[index].failure.is_some() {
                continue;
            }
            if self.pending == max_pending {
                timed_out = self.await_pending(step, max_pending - 1)?;
            }
            let now = Moment::now();
            self.worker.follow_parent(now)?;
            (self.attempts[index].began, self.attempts[index].retries) = (Some(now), 0);
            self.pending += 1;
            // Once the peer has fallen silent, the rest fail at once and do not each wait in turn.
            match timed_out.clone().map_or_else(|| self.begin(step, index), Err) {
                // Without handling events here, a connection's time would include all later starts.
                Ok(()) if step.ends_with_event() => self.handle_events(step)?,
                outcome => self.end(step, index, outcome),
            }
        }
        self.await_pending(step, 0)?;
        Ok(Timing { step, total: Moment::now().since(start), spans: std::mem::take(&mut self.spans) })
    }

    /// Waits until at most `limit` connections are in the step. If the stall timeout passes without
    /// progress, all of them fail, and that failure is returned.
    fn await_pending(&mut self, step: Step, limit: usize) -> Result<Option<Failure>> {
        let timeout = self.worker.job.plan.schedule.stall_timeout;
        let mut deadline = Moment::now().limited_by(timeout);
        while self.pending > limit {
            let before = self.pending;
            self.context.await_event(deadline)?;
            self.handle_events(step)?;
            let now = Moment::now();
            self.worker.follow_parent(now)?;
            if self.pending < before {
                deadline = now.limited_by(timeout);
            } else if now >= deadline {
                let timed_out = Failure::new(format!("no answer within {}", show_duration(timeout)));
                (0..self.attempts.len()).for_each(|index| self.end(step, index, Err(timed_out.clone())));
                return Ok(Some(timed_out));
            }
        }
        Ok(None)
    }

    fn begin(&mut self, step: Step, index: usize) -> Result<()> {
        let (attempt, qp_index) = (&mut self.attempts[index], self.first + index);
        let Some(id) = &attempt.id else {
            attempt.id = Some(self.context.events.create_id(self.target.service, qp_index)?);
            return Ok(());
        };
        match step {
            Step::CreateId => {}
            Step::Bind => {
                id.bind(crate::host::net::with_port(self.worker.job.local, 0))?;
                self.worker.job.plan.tos.iter().try_for_each(|tos| id.set_type_of_service(*tos))?
            }
            Step::ResolveAddress => id.resolve_address(self.target.peer, RESOLVE_TIMEOUT)?,
            Step::ResolveRoute => id.resolve_route(RESOLVE_TIMEOUT)?,
            Step::CreateQueuePair => {
                attempt.qp = Some(self.context.queue_pair(id, self.target.sizes, None)?)
            }
            Step::Connect => send_request(self.worker, id, qp_index)?,
            Step::Disconnect => id.disconnect()?,
            Step::Destroy => (attempt.qp, attempt.id) = (None, None),
        }
        Ok(())
    }

    fn end(&mut self, step: Step, index: usize, outcome: Result<()>) {
        let attempt = &mut self.attempts[index];
        let Some(began) = attempt.began.take() else { return };
        self.pending -= 1;
        match outcome {
            Ok(()) => self.spans.push(began..Moment::now()),
            Err(cause) => {
                let (from, to) = (self.worker.job.local.ip(), self.target.peer.ip());
                attempt.failure = Some(cause.within(format!("{from} to {to}, at '{}'", step.name())));
            }
        }
    }

    fn handle_events(&mut self, step: Step) -> Result<()> {
        while self.pending > 0
            && let Some(Event { tag, kind, private_data }) = self.context.events.next_event()?
        {
            let index = tag.wrapping_sub(self.first);
            let Some(attempt) = self.attempts.get_mut(index).filter(|attempt| attempt.began.is_some()) else {
                continue;
            };
            let outcome = match (step, kind) {
                (Step::ResolveAddress, EventKind::AddressResolved)
                | (Step::ResolveRoute, EventKind::RouteResolved)
                | (Step::Disconnect, EventKind::Disconnected) => Ok(()),
                (Step::Connect, EventKind::Established) => ConnectReply::read_from_prefix(&private_data)
                    .map(|(reply, _)| attempt.reply = reply)
                    .map_err(|_| Failure::new("the answer is not that of rds-stress")),
                (Step::Connect, EventKind::PeerFound(peer)) => self
                    .context
                    .domain
                    .address_handle(&peer)
                    .map(|handle| attempt.datagram_peer = Some(handle)),
                (_, EventKind::Failed(error))
                    if error.is_resolution() && attempt.retries < self.worker.job.plan.resolve_retries =>
                {
                    attempt.retries += 1;
                    self.worker.stats.retries.add(1);
                    let Err(failure) = self.begin(step, index) else { continue };
                    Err(failure)
                }
                (_, other) => Err(Failure::new(other)),
            };
            self.end(step, index, outcome);
        }
        Ok(())
    }
}

fn send_request(worker: &Worker<'_>, id: &Id, qp_index: usize) -> Result<()> {
    let plan = worker.job.plan;
    let most = id.device()?.limits().max_qp_init_rd_atom.try_into().unwrap_or(u8::MAX);
    let reads = plan.outstanding_reads.unwrap_or(most);
    let request =
        ConnectRequest { token: worker.job.token.into(), qp_index: (qp_index as u32).into(), reads };
    if let (Service::Reliable, Some(exponent)) = (id.service(), plan.ack_timeout) {
        id.set_ack_timeout(exponent)?;
    }
    id.connect(&CmParameters {
        private_data: request.as_bytes(),
        initiator_depth: reads,
        responder_resources: 1,
        retry_count: plan.retry_count,
        rnr_retry_count: 7,
    })
}
