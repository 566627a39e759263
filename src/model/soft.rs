//! Both ends' task loops on the soft transport, taking turns in one thread.

use std::time::{Duration, Instant};

use zerocopy::FromZeros;

use crate::fuzz_targets::setup;
use crate::model::simulation::plan;
use crate::record::{Role, TaskId};
use crate::stats::Counter;
use crate::stress::plan::{Route, Workload};
use crate::stress::task::Task;
use crate::stress::transport::soft::{ConnectorConfig, Soft};
use crate::stress::transport::{Transport, soft};
use crate::sys::shared::Shared;
use crate::sys::time::Moment;
use crate::worker::parent_link::{ControlBlock, Env, Notice, ParentLink, Phase, WorkerSlot};

/// The active and the passive end of a run with one task, on loopback.
pub(crate) fn pair(workload: &Workload) -> ([Soft; 2], Route) {
    let local = "127.0.0.1:0".parse().unwrap();
    let listener = soft::bind(local, 0).unwrap().unwrap();
    let route = Route { local, peer: listener.local_addr().unwrap().as_socket().unwrap() };
    let end = |(route, listener)| {
        Soft::new(ConnectorConfig { route, task: TaskId(0), token: 7, tos: 0 }, listener, workload).unwrap()
    };
    ([(route, None), (route.reversed(), Some(listener))].map(end), route)
}

/// Tolerates no fault.
pub(crate) struct NoFaultEnv;

impl Env for NoFaultEnv {
    fn now(&self) -> Moment {
        Moment::now()
    }

    fn notify(&mut self, notice: Notice) {
        use crate::worker::Observation::Fault;
        assert!(!matches!(notice, Notice::Found(Fault(_))), "{notice:?}");
    }

    fn is_orphaned(&mut self) -> bool {
        false
    }
}

pub(crate) struct SoftRun<'a> {
    pub tasks: [Task<'a, Soft, NoFaultEnv>; 2],
    control: &'a ControlBlock,
    start: Instant,
}

impl SoftRun<'_> {
    pub(crate) fn play(options: &str, script: impl FnOnce(&mut SoftRun<'_>)) {
        let workload = Workload { busy_poll: true, ..plan(options).flows.first.workload };
        let (control, slots) = (ControlBlock::new_zeroed(), Shared::<WorkerSlot>::new(2).unwrap());
        let ([active, passive], route) = pair(&workload);
        let tasks = [(Role::Active, active), (Role::Passive, passive)].map(|(role, transport)| {
            let parent = ParentLink::new(NoFaultEnv, &control, &slots[role as usize]);
            Task::new(setup(&workload, role, route), u64::MAX, false, transport, parent).unwrap()
        });
        let mut run = SoftRun { tasks, control: &control, start: Instant::now() };
        run.reach(Phase::Setup);
        control.set_phase(Phase::Measure, Moment::now());
        script(&mut run);
    }

    fn turn(&mut self, end: usize) {
        assert!(self.start.elapsed() < Duration::from_secs(120), "the run is stuck");
        self.tasks[end].turn().unwrap();
    }

    fn reach(&mut self, phase: Phase) {
        self.control.set_phase(phase, Moment::now());
        while !self.tasks.iter().all(|task| task.parent.slot.has_reached(phase)) {
            (0..2).for_each(|end| self.turn(end));
        }
    }

    /// Goes on until the active end has had this many more acks.
    pub(crate) fn exchange(&mut self, count: u64) {
        let acks = &self.tasks[0].parent.slot.stats.totals.acks_received;
        let goal = acks.get() + count;
        while acks.get() < goal {
            (0..2).for_each(|end| self.turn(end));
        }
    }
}

#[test]
fn resets_at_any_point_lose_nothing() {
    for (options, notified) in [
        ("-d 8", false),
        ("-d 64 -q 60k", false),
        // More than the queue holds.
        ("-d 80 -q 1m", false),
        ("-d 8 --async", true),
        ("-d 8 -D 64k", true),
        ("-d 8 -D 64k --async --rdma-use-once 1", true),
        ("-d 8 -D 64k --async --rdma-cache-mrs 1", true),
        ("-d 4 -D 64k --rdma-use-fence 0", true),
    ] {
        eprintln!("'{options}'");
        SoftRun::play(&format!("-v {options}"), |run| {
            let mut rng = fastrand::Rng::with_seed(1);
            for _ in 0..60 {
                run.exchange(rng.u64(0..4));
                (0..rng.usize(0..6)).for_each(|_| run.turn(rng.usize(0..2)));
                run.tasks[rng.usize(0..2)].transport.reset();
            }
            run.reach(Phase::Drain);
            run.reach(Phase::Settle);
            let [active, passive] = run.tasks.each_ref().map(|task| &task.parent.slot.stats);
            for (ours, theirs) in [
                (active.totals.map(Counter::get), passive.totals.map(Counter::get)),
                (passive.totals.map(Counter::get), active.totals.map(Counter::get)),
            ] {
                assert_eq!([theirs.requests_received, ours.acks_received], [ours.requests_sent; 2]);
                assert_eq!(ours.rdma_bytes_in, theirs.rdma_bytes_out);
            }
            assert_eq!(active.retries.get() + passive.retries.get() > 0, notified);
        });
    }
}
