//! A network on a virtual clock. It keeps RDS's contract, in the most awkward ways that the kernels
//! are allowed to, unless a test tampers with it. The same seed gives the same run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use crate::failure::Result;
use crate::model::audit::Audit;
use crate::record::{SendError, TaskId};
use crate::stress::transport::{Cookie, Direction, Event, Operation, Outgoing, Rdma, Sent, Token, Transport};
use crate::stress::wire::header::Header;
use crate::sys::arena::{Arena, Span};
use crate::sys::counting_allocator::CountingAllocator;
use crate::sys::rds::KeyFlush;
use crate::sys::time::Moment;

/// How long a full queue or congestion lasts.
const REFUSAL: Duration = Duration::from_micros(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node {
    pub passive: bool,
    pub task: TaskId,
}

impl Node {
    pub(crate) const fn active(task: u16) -> Self {
        Self { passive: false, task: TaskId(task) }
    }

    pub(crate) const fn passive(task: u16) -> Self {
        Self { passive: true, task: TaskId(task) }
    }

    pub(crate) fn peer(self, task: TaskId) -> Self {
        Self { passive: !self.passive, task }
    }
}

/// How the network misbehaves. Each number is the share of sends that it affects. Only notified sends can
/// fail.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Impairments {
    pub full: f64,
    pub peer_full: f64,
    pub congested: f64,
    /// The active end's tasks get this refusal for any message that follows another too closely.
    pub bottleneck: Option<Sent>,
    pub dropped: f64,
    /// The send is reported as dropped, but delivered.
    pub dropped_but_delivered: f64,
    pub remote_error: f64,
    /// The most that is added to the ten microseconds that a message takes.
    pub jitter: Duration,
    /// A completion comes up to this long after its message, and so in any order.
    pub completion_delay: Duration,
    pub withholds_completions: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Packet {
    pub from: Node,
    pub to: Node,
    pub bytes: Vec<u8>,
    pub cookie: Option<Cookie>,
    pub operation: Option<Operation>,
    /// What goes wrong with the operation's data.
    pub damage: Option<Damage>,
    /// The data of a write.
    pub data: Vec<u8>,
    receipt: Option<Receipt>,
}

impl Packet {
    /// `None` for probes and empty messages.
    pub(crate) fn header(&self) -> Option<&Header> {
        Header::of(&self.bytes)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Damage {
    FlipByte(usize),
    /// The operation succeeds without moving anything.
    Stale,
    /// The peer refills the buffer under a read, whose first bytes are still those of the read before.
    Torn(usize),
}

#[derive(Clone, Copy, Debug)]
struct Receipt {
    token: Token,
    outcome: Result<(), SendError>,
    /// The region that the send registered, which is freed if the send fails.
    registered: Option<Cookie>,
}

enum Arrival {
    Packet(Packet),
    /// With the data of a read, and its place.
    Receipt(Receipt, Option<(Span, Vec<u8>)>),
    Event(Event<'static>),
    Room,
}

/// One send call, without its payload.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SendRecord {
    pub at: Moment,
    pub from: Node,
    pub to: TaskId,
    /// Probes have none.
    pub header: Option<Header>,
    pub refusal: Option<Sent>,
}

pub(crate) struct Region {
    owner: Node,
    buffer: Span,
    use_once: bool,
}

type Tamper = Box<dyn FnMut(Packet) -> Vec<Packet>>;

pub(crate) struct Network {
    pub now: Moment,
    pub impairments: Impairments,
    /// Replaces each accepted packet with those that arrive.
    pub tamper: Option<Tamper>,
    pub audit: Audit,
    pub transcript: Vec<SendRecord>,
    pub regions: BTreeMap<u64, Region>,
    pub registrations: u64,
    pub offers_outlive_failure: bool,
    /// The allocations that are the network's own.
    pub allocations: u64,
    /// When each node's latest wait ends by itself, and how many waits in a row brought nothing.
    waits: BTreeMap<Node, (Moment, u32)>,
    arrivals: BTreeMap<(Node, Moment, u64), Arrival>,
    last_arrival: BTreeMap<(Node, Node), Moment>,
    /// When a bottleneck, for all of a task's messages or those to one peer, takes the next.
    free_at: BTreeMap<(Node, Option<TaskId>), Moment>,
    /// What was last read from each buffer, by its owner and place.
    last_read: BTreeMap<(Node, usize), Vec<u8>>,
    serial: u64,
    rng: Rng,
}

pub(crate) type Shared = Rc<RefCell<Network>>;

impl Network {
    pub(crate) fn new(seed: u64, audit: Audit) -> Shared {
        Rc::new(RefCell::new(Self {
            now: Moment(1),
            impairments: Impairments::default(),
            tamper: None,
            audit,
            transcript: Vec::new(),
            regions: BTreeMap::new(),
            registrations: 0,
            offers_outlive_failure: false,
            allocations: 0,
            waits: BTreeMap::new(),
            arrivals: BTreeMap::new(),
            last_arrival: BTreeMap::new(),
            free_at: BTreeMap::new(),
            last_read: BTreeMap::new(),
            serial: 0,
            rng: Rng::with_seed(seed),
        }))
    }

    /// A wait cannot block here. One that brings nothing is to the task like one that a signal cut
    /// short, so it is only after the second that the task counts as asleep.
    pub(crate) fn wakes_at(&self, node: Node) -> Moment {
        match self.waits.get(&node) {
            Some((deadline, 2..)) => self.next_arrival(node).map_or(*deadline, |key| key.1.min(*deadline)),
            _ => self.now,
        }
    }

    pub(crate) fn poke(&mut self) {
        self.waits.clear();
    }

    pub(crate) fn raise(&mut self, node: Node, event: Event<'static>) {
        self.schedule(node, self.now, Arrival::Event(event));
    }

    fn next_arrival(&self, node: Node) -> Option<(Node, Moment, u64)> {
        self.arrivals.range((node, Moment::ZERO, 0)..(node, Moment::NEVER, 0)).next().map(|(key, _)| *key)
    }

    fn schedule(&mut self, node: Node, at: Moment, arrival: Arrival) {
        self.serial += 1;
        self.arrivals.insert((node, at, self.serial), arrival);
    }

    fn happens(&mut self, share: f64) -> bool {
        self.rng.f64() < share
    }

    fn after(&mut self, spread: Duration) -> Moment {
        self.now + Duration::from_micros(10) + spread.mul_f64(self.rng.f64().powi(3))
    }

    fn refusal(&mut self, from: Node, peer: TaskId) -> Option<Sent> {
        let Impairments { full, peer_full, congested, .. } = self.impairments;
        let kinds = [(full, Sent::Full), (peer_full, Sent::PeerFull), (congested, Sent::Congested)];
        let by_chance = kinds.into_iter().find(|(share, _)| self.happens(*share)).map(|(_, refusal)| refusal);
        let refusal = by_chance.or_else(|| self.bottleneck(from, peer))?;
        let end = if refusal == Sent::Full { Arrival::Room } else { Arrival::Event(Event::Unblocked(peer)) };
        self.schedule(from, self.now + REFUSAL, end);
        Some(refusal)
    }

    fn bottleneck(&mut self, from: Node, peer: TaskId) -> Option<Sent> {
        let refusal = self.impairments.bottleneck.filter(|_| !from.passive)?;
        let free_at = self.free_at.entry((from, (refusal != Sent::Full).then_some(peer))).or_default();
        if self.now < *free_at {
            return Some(refusal);
        }
        *free_at = self.now + REFUSAL;
        None
    }

    fn send(&mut self, from: Node, message: &Outgoing<'_>, memory: &Arena) -> Sent {
        let refusal = self.refusal(from, message.peer);
        self.audit.offered(from, message, refusal, memory, self.now);
        let header = Header::of(message.bytes).cloned();
        self.transcript.push(SendRecord { at: self.now, from, to: message.peer, header, refusal });
        if let Some(refusal) = refusal {
            return refusal;
        }
        let (mut registered, mut cookie, mut operation, mut data) = (None, None, None, Vec::new());
        match message.rdma {
            Some(Rdma::Offer { buffer, use_once }) => {
                let registered_here = |region: &Region| region.owner == from && region.buffer == buffer;
                assert!(
                    !self.regions.values().any(registered_here),
                    "{from:?} offers a buffer that is still lent"
                );
                self.registrations += 1;
                self.regions.insert(self.registrations, Region { owner: from, buffer, use_once });
                registered = Cookie::from_wire(self.registrations);
            }
            Some(Rdma::Share(shared)) => cookie = Some(shared),
            Some(Rdma::Operate(op)) => (operation, data) = (Some(op), memory.bytes(op.local).to_vec()),
            None => {}
        }
        let mut receipt = message.notify.map(|token| Receipt { token, outcome: Ok(()), registered });
        if let Some(receipt) = &mut receipt {
            let Impairments { dropped, remote_error, dropped_but_delivered, .. } = self.impairments;
            let errors = [(dropped, SendError::Dropped), (remote_error, SendError::Remote)];
            if let Some((_, error)) = errors.into_iter().find(|(share, _)| self.happens(*share)) {
                self.complete(from, Receipt { outcome: Err(error), ..*receipt }, None);
                return Sent::Accepted(registered);
            } else if self.happens(dropped_but_delivered) {
                receipt.outcome = Err(SendError::Dropped);
            }
        }
        let (to, bytes, cookie) = (from.peer(message.peer), message.bytes.to_vec(), cookie.or(registered));
        let packet = Packet { from, to, bytes, cookie, operation, damage: None, data, receipt };
        let packets = match &mut self.tamper {
            Some(tamper) => tamper(packet),
            None => vec![packet],
        };
        for packet in packets {
            let at = self.after(self.impairments.jitter);
            let last = self.last_arrival.entry((packet.from, packet.to)).or_default();
            *last = at.max(*last);
            let at = *last;
            self.schedule(packet.to, at, Arrival::Packet(packet));
        }
        Sent::Accepted(registered)
    }

    fn complete(&mut self, node: Node, receipt: Receipt, read: Option<(Span, Vec<u8>)>) {
        if !self.impairments.withholds_completions {
            let at = self.after(self.impairments.completion_delay);
            self.schedule(node, at, Arrival::Receipt(receipt, read));
        }
    }

    /// Carries out the packet's operation, and says whether the message is delivered.
    fn perform_rdma(&mut self, packet: &mut Packet, memory: &mut Arena) -> bool {
        let mut read = None;
        if let Some(Operation { direction, region: key, local }) = packet.operation {
            let allowed = |region: &&Region| region.owner == packet.to && local.len <= region.buffer.len;
            let Some(Region { buffer, use_once, .. }) = self.regions.get(&key.get()).filter(allowed) else {
                let receipt = packet.receipt.expect("operations are notified");
                self.complete(packet.from, Receipt { outcome: Err(SendError::Remote), ..receipt }, None);
                return false;
            };
            let (remote, is_write) =
                (memory.bytes_mut(buffer.take(local.len)), direction == Direction::Write);
            let mut data = if is_write { std::mem::take(&mut packet.data) } else { remote.to_vec() };
            let before =
                if is_write { None } else { self.last_read.insert((packet.to, buffer.offset), data.clone()) };
            match (packet.damage, before) {
                (Some(Damage::FlipByte(offset)), _) => data[offset] ^= 0x10,
                (Some(Damage::Torn(at)), Some(before)) => data[..at].copy_from_slice(&before[..at]),
                _ => {}
            }
            match packet.damage {
                Some(Damage::Stale) => {}
                _ if is_write => remote.copy_from_slice(&data),
                _ => read = Some((local, data)),
            }
            if *use_once {
                self.regions.remove(&key.get());
            }
        }
        if let Some(receipt) = packet.receipt {
            self.complete(packet.from, receipt, read.filter(|_| receipt.outcome.is_ok()));
        }
        true
    }

    fn receive(&mut self, node: Node, deadline: Moment, memory: &mut Arena) -> Vec<Arrival> {
        let mut batch = Vec::new();
        while let Some(key) = self.next_arrival(node).filter(|key| key.1 <= self.now) {
            let mut arrival = self.arrivals.remove(&key).unwrap();
            match &mut arrival {
                Arrival::Packet(packet) => {
                    if !self.perform_rdma(packet, memory) {
                        continue;
                    }
                    self.audit.delivered(packet, self.now);
                }
                Arrival::Receipt(receipt, read) => {
                    self.audit.completed(node, receipt.token, receipt.outcome, memory);
                    read.iter().for_each(|(local, data)| memory.bytes_mut(*local).copy_from_slice(data));
                    if let (Err(_), Some(cookie)) = (receipt.outcome, receipt.registered)
                        && !self.offers_outlive_failure
                    {
                        self.regions.remove(&cookie.get());
                    }
                }
                Arrival::Event(Event::Unblocked(peer)) => self.audit.unblocked(node, *peer),
                Arrival::Event(_) | Arrival::Room => {}
            }
            batch.push(arrival);
        }
        let wait = self.waits.entry(node).or_default();
        *wait = (deadline, if batch.is_empty() && deadline > self.now { wait.1 + 1 } else { 0 });
        batch
    }
}

/// One task's socket.
pub(crate) struct Port {
    network: Shared,
    node: Node,
    batch: Vec<Arrival>,
}

impl Port {
    pub(crate) fn new(network: &Shared, node: Node) -> Self {
        Self { network: network.clone(), node, batch: Vec::new() }
    }

    fn call<T>(&self, work: impl FnOnce(&mut Network) -> T) -> T {
        let network = &mut *self.network.borrow_mut();
        let (result, allocations) = CountingAllocator::during(|| work(network));
        network.allocations += allocations;
        result
    }
}

impl Transport for Port {
    fn is_established(&self) -> bool {
        true
    }

    fn send(&mut self, message: &Outgoing<'_>, memory: &Arena) -> Result<Sent> {
        Ok(self.call(|network| network.send(self.node, message, memory)))
    }

    fn wait(&mut self, _: Moment, deadline: Moment, memory: &mut Arena) -> Result<()> {
        self.batch = self.call(|network| network.receive(self.node, deadline, memory));
        Ok(())
    }

    fn deliver(&mut self, memory: &mut Arena, mut sink: impl FnMut(Event<'_>, &Arena)) -> Result<()> {
        for arrival in self.batch.drain(..) {
            match arrival {
                Arrival::Packet(Packet { from, bytes, cookie, .. }) => {
                    sink(Event::Message { peer: from.task, bytes: &bytes, cookie }, memory)
                }
                Arrival::Receipt(done, _) => sink(Event::Completed(done.token, done.outcome), memory),
                Arrival::Event(event) => sink(event, memory),
                Arrival::Room => {}
            }
        }
        Ok(())
    }

    fn release(&mut self, cookie: Cookie, _: KeyFlush) -> Result<()> {
        let region = self.call(|network| network.regions.remove(&cookie.get()));
        assert!(region.is_none_or(|region| region.owner == self.node), "it freed another task's region");
        Ok(())
    }

    fn cancel(&mut self, peer: TaskId) -> Result<()> {
        let lane = (self.node, self.node.peer(peer));
        let stays = |arrival: &Arrival| !matches!(arrival, Arrival::Packet(p) if (p.from, p.to) == lane);
        self.call(|network| network.arrivals.retain(|_, arrival| stays(arrival)));
        Ok(())
    }
}
