//! Both ends' production task loops on the simulated network, with a stand-in for their parents.

use std::cell::RefCell;
use std::time::Duration;

use zerocopy::FromZeros;

use crate::fuzz_targets::{route, setup};
use crate::model::audit::Audit;
use crate::model::network::{Impairments, Network, Node, Port, Shared};
use crate::record::{Role, TaskId, Totals};
use crate::stats::{Counter, Counts, Snapshot, Stats};
use crate::stress::engine::{Dialect, Setup};
use crate::stress::plan::Plan;
use crate::stress::task::Task;
use crate::stress::transport::faulty::Faulty;
use crate::stress::wire::header::Seq;
use crate::sys::counting_allocator::CountingAllocator;
use crate::sys::time::Moment;
use crate::worker::parent_link::{ControlBlock, Env, HEARTBEAT, Notice, ParentLink, Phase, WorkerSlot};
use crate::worker::{Fault, Observation};

/// No test needs nearly this many turns, so a run that takes them is spinning or stuck.
const TURN_LIMIT: u64 = 3_000_000;

/// The plan of a command line.
pub(crate) fn plan(options: &str) -> Plan {
    let args = crate::cli::parse_run(options.split_whitespace()).unwrap();
    args.plan(route(options.contains("::")).peer.ip()).unwrap()
}

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub plan: Plan,
    pub seed: u64,
    pub impairments: Impairments,
    pub dialect: Dialect,
    pub first_seq: Seq,
    /// The requests that each task makes.
    pub share: u64,
    pub first_phase: Phase,
}

impl Scenario {
    pub(crate) fn new(options: &str) -> Self {
        let (impairments, dialect) = (Impairments::default(), Dialect::Ours { run: 7 });
        // The command line's default seed differs from run to run.
        Self {
            plan: plan(&format!("--seed 1 {options}")),
            seed: 0,
            impairments,
            dialect,
            first_seq: Seq(0),
            share: 100,
            first_phase: Phase::Measure,
        }
    }

    /// Starts the first phase, and leaves the rest to `script`.
    pub(crate) fn play<T>(&self, script: impl FnOnce(&mut Simulation<'_>) -> T) -> T {
        let workload = &self.plan.flows.first.workload;
        let network = Network::new(self.seed, Audit::new(workload.depth, self.first_seq));
        network.borrow_mut().impairments = self.impairments;
        network.borrow_mut().offers_outlive_failure = workload.rdma_use_get_mr;
        let nodes = (0..workload.tasks).flat_map(|task| [Node::active(task), Node::passive(task)]);
        let slots: Vec<_> = nodes.map(|node| (node, WorkerSlot::new_zeroed())).collect();
        let (control, findings) = (ControlBlock::new_zeroed(), RefCell::default());
        let tasks = slots.iter().map(|(node, slot)| {
            let setup = Setup {
                task: node.task,
                dialect: self.dialect,
                first_seq: self.first_seq,
                offers_outlive_failure: workload.rdma_use_get_mr,
                pair_rate: self.plan.flows.first.pair_rate(),
                poisson: self.plan.flows.first.pace.poisson,
                stall_timeout: self.plan.schedule.stall_timeout,
                ..setup(workload, if node.passive { Role::Passive } else { Role::Active }, route(false))
            };
            let transport = Faulty::new(
                Port::new(&network, *node),
                workload.inject.clone(),
                setup.seed(),
                workload.tasks,
                setup.header_len,
                &slot.stats.injected,
            );
            let env = SimulatedEnv { network: network.clone(), node: *node, findings: &findings };
            Task::new(setup, self.share, false, transport, ParentLink::new(env, &control, slot)).unwrap()
        });
        let mut simulation = Simulation {
            tasks: tasks.collect(),
            network: network.clone(),
            control: &control,
            findings: &findings,
            frozen: None,
            allocations: 0,
            turns: 0,
            next_poke: Moment::ZERO,
        };
        simulation.set_phase(self.first_phase, simulation.now());
        script(&mut simulation)
    }
}

struct SimulatedEnv<'a> {
    network: Shared,
    node: Node,
    findings: &'a RefCell<Vec<(Node, Observation)>>,
}

impl Env for SimulatedEnv<'_> {
    fn now(&self) -> Moment {
        self.network.borrow().now
    }

    fn notify(&mut self, notice: Notice) {
        if let Notice::Found(finding) = notice {
            self.findings.borrow_mut().push((self.node, finding));
        }
    }

    fn is_orphaned(&mut self) -> bool {
        false
    }
}

pub(crate) struct Simulation<'a> {
    pub network: Shared,
    pub findings: &'a RefCell<Vec<(Node, Observation)>>,
    /// A task that gets no turns, as if it had been stopped.
    pub frozen: Option<Node>,
    /// Made by the tasks, apart from the network.
    pub allocations: u64,
    tasks: Vec<Task<'a, Faulty<'a, Port>, SimulatedEnv<'a>>>,
    control: &'a ControlBlock,
    turns: u64,
    next_poke: Moment,
}

impl Simulation<'_> {
    pub(crate) fn now(&self) -> Moment {
        self.network.borrow().now
    }

    pub(crate) fn set_phase(&mut self, phase: Phase, since: Moment) {
        self.control.set_phase(phase, since);
        self.network.borrow_mut().poke();
    }

    /// Gives a turn to each task that is awake or, if none is, moves the clock on, but not past `limit`.
    fn step(&mut self, limit: Moment) {
        let (now, mut next) = (self.now(), limit.min(self.next_poke));
        for task in self.tasks.iter_mut().filter(|task| Some(task.parent.env.node) != self.frozen) {
            let wakes_at = self.network.borrow().wakes_at(task.parent.env.node);
            next = next.min(wakes_at);
            if wakes_at <= now {
                self.turns += 1;
                assert!(self.turns < TURN_LIMIT, "no end by {now:?}; found {:?}", self.findings.borrow());
                let (_, allocations) = CountingAllocator::during(|| task.turn().unwrap());
                self.allocations += allocations - std::mem::take(&mut self.network.borrow_mut().allocations);
            }
        }
        let mut network = self.network.borrow_mut();
        network.now = next.max(now);
        if network.now >= self.next_poke {
            self.next_poke = network.now + HEARTBEAT;
            network.poke();
        }
    }

    pub(crate) fn run_for(&mut self, time: Duration) {
        let end = self.now() + time;
        while self.now() < end {
            self.step(end);
        }
    }

    /// Lets each task make its share of requests, and drains as the parents do. A fault ends it early,
    /// unless the plan keeps going.
    pub(crate) fn finish(&mut self, keep_going: bool) {
        for phase in [Phase::Measure, Phase::Drain, Phase::Settle] {
            self.set_phase(phase, self.now());
            while !self.tasks.iter().all(|task| task.parent.slot.has_reached(phase)) {
                let found = self.findings.borrow();
                let stalled = found.iter().any(|(_, finding)| matches!(finding, Observation::Stalled { .. }));
                assert!(!stalled, "in phase {phase:?}: {found:?}");
                if !keep_going && !found.is_empty() {
                    return;
                }
                drop(found);
                self.step(Moment::NEVER);
            }
        }
    }

    /// Finishes, and holds the run to everything that a sound one promises.
    pub(crate) fn finish_soundly(&mut self) {
        self.finish(false);
        assert_eq!(*self.findings.borrow(), []);
        assert!(!self.network.borrow().audit.awaits_completions(), "it settled too soon");
        let [active, passive] = [false, true].map(|passive| self.totals(passive));
        for (ours, theirs) in [(active, passive), (passive, active)] {
            let exchanges = [theirs.requests_received, theirs.acks_sent, ours.acks_received];
            assert_eq!(exchanges, [ours.requests_sent; 3]);
        }
        self.tasks.iter_mut().for_each(|task| task.free_regions().unwrap());
        assert_eq!(self.network.borrow().regions.len(), 0, "regions were never released");
    }

    pub(crate) fn faults(&self) -> Vec<(Node, Fault)> {
        let fault = |(node, finding): &(Node, Observation)| match finding {
            Observation::Fault(fault) => Some((*node, fault.clone())),
            _ => None,
        };
        self.findings.borrow().iter().filter_map(fault).collect()
    }

    pub(crate) fn totals(&self, passive: bool) -> Totals {
        let tasks = self.tasks.iter().filter(|task| task.parent.env.node.passive == passive);
        tasks.fold(Totals::default(), |sum, task| {
            sum.zip(task.parent.slot.stats.totals.map(Counter::get), u64::wrapping_add)
        })
    }

    /// Over both ends.
    pub(crate) fn total(&self, counter: impl Fn(&Stats) -> &Counter) -> u64 {
        self.tasks.iter().map(|task| counter(&task.parent.slot.stats).get()).sum()
    }

    /// Over both ends, read as a parent reads them. That can be done only once.
    pub(crate) fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for task in &self.tasks {
            counts.add(
                &Snapshot::default()
                    .advance(task.parent.slot.stats.totals.map(Counter::get), &task.parent.slot.stats)
                    .0,
            );
        }
        counts
    }

    /// How many requests `from` has made of each of the peer's tasks.
    pub(crate) fn requests_of(&self, from: Node) -> Vec<usize> {
        let lanes = &self.network.borrow().audit.lanes;
        let requests = |peer| lanes.get(&(from, from.peer(peer))).map_or(0, |lane| lane.requests.len());
        TaskId::all(self.tasks.len() as u16 / 2).map(requests).collect()
    }
}
