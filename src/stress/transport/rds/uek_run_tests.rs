//! Both ends of a run on the fake kernel, while its connection is slow, reset or refused.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use nix::errno::Errno;
use zerocopy::FromZeros;

use super::{Completions, Kernel, Rds, bind};
use crate::record::{Buffers, FaultKind, Role, SendError, TaskId};
use crate::stats::{Counter, Stats};
use crate::stress::engine::{Dialect, Setup};
use crate::stress::plan::{Route, Workload};
use crate::stress::task::Task;
use crate::stress::wire::header;
use crate::stress::wire::header::Seq;
use crate::sys::rds::fake::{self, ConnectionState};
use crate::sys::rds::{Carrier, Flavour};
use crate::sys::time::Moment;
use crate::worker::parent_link::{ControlBlock, Env, Notice, ParentLink, Phase, WorkerSlot};
use crate::worker::{Fault, Observation};

const REQUESTS: u64 = 40;

fn route() -> Route {
    Route { local: "192.0.2.1:4001".parse().unwrap(), peer: "192.0.2.2:4002".parse().unwrap() }
}

#[derive(Default)]
struct World {
    now: Cell<Moment>,
    faults: RefCell<Vec<Fault>>,
}

impl Env for &World {
    fn now(&self) -> Moment {
        self.now.get()
    }

    fn notify(&mut self, notice: Notice) {
        if let Notice::Found(Observation::Fault(fault)) = notice {
            self.faults.borrow_mut().push(fault);
        }
    }

    fn is_orphaned(&mut self) -> bool {
        false
    }
}

struct FakeRun<'a> {
    /// The active end's task, and the passive end's.
    tasks: [Task<'a, Rds, &'a World>; 2],
    control: &'a ControlBlock,
    world: &'a World,
}

impl FakeRun<'_> {
    fn play(fake: fake::Kernel, workload: Workload, script: impl FnOnce(&mut FakeRun<'_>)) {
        let flavour = if fake.mainline { Flavour::Mainline } else { Flavour::Uek };
        let carrier = if fake.tcp { Carrier::Tcp } else { Carrier::Ib };
        let buffers = Buffers { send: 1 << 20, receive: 1 << 20 };
        let kernel = Kernel::choose(&workload, flavour, carrier, fake.async_send_enabled, buffers).unwrap();
        fake::boot(fake);
        let (control, world) = (ControlBlock::new_zeroed(), World::default());
        let slots = [WorkerSlot::new_zeroed(), WorkerSlot::new_zeroed()];
        let tasks = [(Role::Active, route()), (Role::Passive, route().reversed())].map(|(role, route)| {
            let setup = Setup {
                workload: workload.clone(),
                role,
                task: TaskId(0),
                route,
                dialect: Dialect::Ours { run: 7 },
                header_len: header::V4_LEN,
                notify_all: kernel.completions == Completions::AsyncSend,
                offers_outlive_failure: kernel.get_mr,
                pair_rate: None,
                poisson: false,
                stall_timeout: Duration::ZERO,
                outlier_nanos: u64::MAX,
                first_seq: Seq(0),
            };
            let socket = bind(&kernel, &workload, route.local).unwrap().unwrap();
            let transport = Rds::new(socket, kernel, route, &workload, None).unwrap();
            let parent = ParentLink::new(&world, &control, &slots[role as usize]);
            Task::new(setup, REQUESTS, false, transport, parent).unwrap()
        });
        script(&mut FakeRun { tasks, control: &control, world: &world });
    }

    fn turn(&mut self, role: Role) {
        self.tasks[role as usize].turn().unwrap();
    }

    fn turns(&mut self, count: usize) {
        (0..count).for_each(|_| [Role::Active, Role::Passive].into_iter().for_each(|role| self.turn(role)));
    }

    fn set_phase(&mut self, phase: Phase) {
        self.control.set_phase(phase, self.world.now.get());
    }

    /// Makes contact, and starts the measurement on a connection that delivers only when told to.
    fn start_slowly(&mut self) {
        self.turns(5);
        fake::with(|kernel| kernel.connection = ConnectionState::Slow);
        self.set_phase(Phase::Measure);
        self.turns(2);
    }

    /// Lets the connection work, and returns the faults of the whole run.
    fn finish(&mut self) -> Vec<Fault> {
        fake::with(|kernel| kernel.connection = ConnectionState::Up);
        fake::with(fake::Kernel::transmit);
        for phase in [Phase::Measure, Phase::Settle] {
            self.set_phase(phase);
            self.turns(300);
            let has_settled = self.tasks.iter().all(|task| task.parent.slot.has_reached(phase));
            assert!(has_settled || !self.world.faults.borrow().is_empty(), "it is stuck in {phase:?}");
        }
        self.world.faults.take()
    }

    fn finish_soundly(&mut self) {
        assert_eq!(self.finish(), []);
        let totals = self.tasks[0].parent.slot.stats.totals.map(Counter::get);
        assert_eq!([totals.requests_sent, totals.acks_received], [REQUESTS; 2]);
        assert_eq!(fake::with(|kernel| kernel.keys.len()), 0, "regions were never freed");
    }

    fn total(&self, counter: impl Fn(&Stats) -> &Counter) -> u64 {
        self.tasks.iter().map(|task| counter(&task.parent.slot.stats).get()).sum()
    }
}

fn rdma() -> Workload {
    Workload { depth: 4, one_way: true, rdma_bytes: 1000, ..Workload::default() }
}

fn with_async_send() -> fake::Kernel {
    fake::Kernel { async_send_enabled: true, ..Default::default() }
}

#[test]
fn the_remote_errors_of_a_reset_are_no_fault() {
    let use_once = Workload { rdma_use_once: true, ..rdma() };
    let software_fence = Workload { rdma_use_fence: false, ..rdma() };
    for workload in [rdma(), use_once, software_fence] {
        // The last window is reset too, after which the peer reuses no slot and only a probe shows what came.
        for arrived in 0..=4 {
            FakeRun::play(with_async_send(), workload.clone(), |run| {
                run.start_slowly();
                for round in 0..200 {
                    fake::with(
                        |kernel| if round % 3 == 1 { kernel.reset(arrived) } else { kernel.transmit() },
                    );
                    run.turns(2);
                }
                run.finish_soundly();
                assert!(run.total(|stats| &stats.failed_sends[SendError::Remote]) > 0);
                let totals = run.tasks[0].parent.slot.stats.totals.map(Counter::get);
                assert_eq!(totals.rdma_bytes_in + totals.rdma_bytes_out, REQUESTS * 1000, "{arrived}");
            });
        }
    }
}

#[test]
fn one_bad_key_fails_a_run_whatever_status_a_reset_has() {
    for kernel in [with_async_send(), fake::Kernel::default()] {
        FakeRun::play(kernel, rdma(), |run| {
            run.start_slowly();
            fake::with(|kernel| kernel.keys.remove(&(fake::COOKIE + 2)).unwrap());
            let faults = run.finish();
            assert_eq!((faults[0].kind, faults[0].sequence), (FaultKind::Failed, Some(2)), "{faults:?}");
        });
    }
}

#[test]
fn get_mr_waits_for_a_first_connection_that_outlasts_the_ping() {
    let kernel = fake::Kernel { connection: ConnectionState::Connecting, ..Default::default() };
    FakeRun::play(kernel, Workload { rdma_use_get_mr: true, ..rdma() }, |run| {
        run.turns(2);
        run.world.now.set(Moment::ZERO + Duration::from_secs(4));
        run.turns(4);
        assert!(run.tasks[0].parent.slot.has_reached(Phase::Setup));
        run.set_phase(Phase::Measure);
        run.turns(5);
        assert_eq!(run.total(|stats| &stats.totals.requests_sent), 0);
        run.finish_soundly();
    });
}

#[test]
fn a_retry_whose_single_use_region_has_been_used_counts_as_delivered() {
    let workload =
        Workload { depth: 1, async_send: true, rdma_use_get_mr: true, rdma_use_once: true, ..rdma() };
    FakeRun::play(with_async_send(), workload, |run| {
        run.start_slowly();
        // The request arrives and is reported as dropped. Its ack then comes before the retry is sent.
        fake::with(|kernel| kernel.reset(1));
        run.turn(Role::Active);
        (0..2).for_each(|_| run.turn(Role::Passive));
        fake::with(fake::Kernel::transmit);
        assert_eq!(fake::with(|kernel| kernel.keys.len()), 0);
        run.finish_soundly();
        assert_eq!(run.total(|stats| &stats.failed_sends[SendError::Dropped]), 1);
    });
}

#[test]
fn a_message_that_was_queued_before_its_tcp_error_is_sent_once() {
    use Errno::*;
    for errno in [EPIPE, ECONNRESET, ECONNABORTED, ETIMEDOUT, ECONNREFUSED, EHOSTUNREACH, ENETUNREACH] {
        let kernel = fake::Kernel { mainline: true, tcp: true, ..Default::default() };
        FakeRun::play(kernel, Workload::default(), |run| {
            run.start_slowly();
            fake::with(|kernel| kernel.error_after_queueing = Some(errno));
            run.finish_soundly();
            assert_eq!(fake::with(|kernel| kernel.error_after_queueing), None);
        });
    }
}

#[test]
fn an_error_from_before_the_queue_still_ends_the_task() {
    FakeRun::play(
        fake::Kernel { mainline: true, tcp: true, ..Default::default() },
        Workload::default(),
        |run| {
            run.turns(5);
            run.set_phase(Phase::Measure);
            run.turn(Role::Active);
            fake::with(|kernel| kernel.error_after_queueing = Some(Errno::EMSGSIZE));
            assert!(run.tasks[0].turn().unwrap_err().cause.contains("EMSGSIZE"));
        },
    );
}

#[test]
fn tasks_on_ueks_tcp_get_the_paths_of_their_ports() {
    let kernel = fake::Kernel { tcp: true, connection: ConnectionState::Connecting, ..Default::default() };
    FakeRun::play(kernel, Workload::default(), |run| {
        run.turns(3);
        fake::with(|kernel| kernel.connection = ConnectionState::Up);
        fake::with(fake::Kernel::transmit);
        run.turns(5);
        assert!(run.tasks.iter().all(|task| task.parent.slot.has_reached(Phase::Setup)));
        run.finish_soundly();
        let path_of = |address| fake::with(|kernel| kernel.socket_at(address).unwrap().path);
        assert_eq!([route().local, route().peer].map(path_of), [Some(1), Some(2)]);
    });
}

#[test]
fn a_fault_is_described_although_the_transport_fails_in_the_same_turn() {
    FakeRun::play(fake::Kernel::default(), rdma(), |run| {
        run.start_slowly();
        fake::with(fake::Kernel::transmit);
        (0..2).for_each(|_| run.turn(Role::Passive));
        fake::with(|kernel| {
            let stranger =
                fake::Datagram { from: "192.0.2.9:7".parse().unwrap(), data: vec![], cookie: None };
            kernel.transmit();
            let socket = kernel.socket_at(route().local).unwrap();
            socket.datagrams.push_front(stranger);
            kernel.free_error = Some(Errno::EIO);
        });
        assert!(run.tasks[0].run().unwrap_err().cause.contains("EIO"));
        assert_eq!(
            Vec::from_iter(run.world.faults.take().iter().map(|fault| fault.kind)),
            [FaultKind::Foreign]
        );
    });
}
