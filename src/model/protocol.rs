//! Whatever a transport may do within its contract, a run stays sound: see [`crate::model::audit`] and
//! [`Simulation::finish_soundly`](crate::model::simulation::Simulation::finish_soundly).

use std::time::Duration;

use crate::model::network::{Impairments, Node};
use crate::model::simulation::Scenario;
use crate::record::{FaultKind, SendError};
use crate::stress::engine::Dialect;
use crate::stress::transport::Sent;
use crate::stress::wire::header::Seq;

const WORKLOADS: [&str; 15] = [
    "",
    "-t 3 -d 4 -a 256",
    "-t 2 -d 3 -o",
    "-t 2 -d 4 --always-bursty",
    "--async",
    "-t 2 -d 5 --async",
    "-D 100",
    "-t 2 -d 4 -D 100 -I 3 --rdma-alignment 5",
    "-t 2 -d 4 -D 100 --async",
    "-d 3 -D 100 --async --rdma-use-once 1",
    "-d 3 -D 100 --async --rdma-use-once 1 --rdma-use-get-mr 1",
    "-d 2 -D 100 -M 1 --rdma-cache-mrs 1",
    "-d 3 -D 100 --async --rdma-cache-mrs 1 -o",
    "-t 2 -d 3 -D 100 --rdma-use-fence 0",
    "-d 3 -D 100 --rdma-use-fence 0 --rdma-use-once 1",
];

pub(crate) fn congested_network() -> Impairments {
    let (jitter, completion_delay) = (Duration::from_micros(200), Duration::from_millis(1));
    Impairments {
        full: 0.05,
        peer_full: 0.05,
        congested: 0.05,
        jitter,
        completion_delay,
        ..Impairments::default()
    }
}

/// Runs every workload that `adapt` keeps with several seeds, half of them across the wrap of the
/// sequence. Returns the retries.
fn run_all_workloads(impairments: Impairments, adapt: impl Fn(&mut Scenario) -> bool) -> u64 {
    let seeds = std::env::var("RDS_STRESS_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    let mut retries = 0;
    for options in WORKLOADS {
        let mut scenario = Scenario { impairments, ..Scenario::new(&format!("-q 200 {options}")) };
        for seed in 0..if adapt(&mut scenario) { seeds } else { 0 } {
            (scenario.seed, scenario.first_seq) = (seed, Seq(if seed % 2 == 0 { 0 } else { u32::MAX - 30 }));
            // Without `-v`, plain traffic takes the fast path.
            scenario.plan.flows.first.workload.verify = !matches!(seed % 8, 2..5);
            eprintln!("'{options}', seed {seed}");
            scenario.play(|run| {
                run.finish_soundly();
                assert_eq!(
                    run.totals(false).acks_received,
                    100 * u64::from(scenario.plan.flows.first.workload.tasks)
                );
                if impairments.dropped_but_delivered == 0.0 {
                    assert_eq!(run.totals(false).rdma_bytes_in, run.totals(true).rdma_bytes_out);
                    assert_eq!(run.totals(false).rdma_bytes_out, run.totals(true).rdma_bytes_in);
                }
                retries += run.total(|stats| &stats.retries);
            });
        }
    }
    retries
}

#[test]
fn an_ideal_network_needs_no_retries() {
    assert_eq!(run_all_workloads(Impairments::default(), |_| true), 0);
}

#[test]
fn full_queues_congestion_and_late_completions_only_delay() {
    assert_eq!(run_all_workloads(congested_network(), |_| true), 0);
}

#[test]
fn dropped_sends_are_retried_although_later_ones_overtake_them() {
    assert!(run_all_workloads(Impairments { dropped: 0.15, ..congested_network() }, |_| true) > 0);
}

#[test]
fn a_send_reported_as_dropped_may_have_arrived() {
    assert!(
        run_all_workloads(
            Impairments { dropped: 0.05, dropped_but_delivered: 0.15, ..congested_network() },
            |_| true
        ) > 0
    );
}

#[test]
fn async_send_retries_remote_errors() {
    let impairments = Impairments { dropped: 0.05, remote_error: 0.1, ..congested_network() };
    assert!(run_all_workloads(impairments, |scenario| scenario.plan.flows.first.workload.async_send) > 0);
}

#[test]
fn completions_later_than_a_probe_are_not_taken_for_losses() {
    let impairments =
        Impairments { dropped: 0.1, completion_delay: Duration::from_millis(400), ..congested_network() };
    assert!(run_all_workloads(impairments, |_| true) > 0);
}

#[test]
fn the_c_dialect_is_as_sound() {
    let speak_c = |scenario: &mut Scenario| {
        scenario.dialect = Dialect::C;
        true
    };
    assert_eq!(run_all_workloads(congested_network(), speak_c), 0);
}

#[test]
fn a_remote_error_without_async_is_a_fault() {
    let impairments = Impairments { remote_error: 1.0, ..Impairments::default() };
    Scenario { impairments, ..Scenario::new("-D 100 -o") }.play(|run| {
        run.finish(false);
        let [(node, fault)] = &run.faults()[..] else { panic!("{:?}", run.faults()) };
        assert_eq!((*node, fault.kind, fault.sequence), (Node::passive(0), FaultKind::Failed, Some(0)));
        assert_eq!(run.total(|stats| &stats.failed_sends[SendError::Remote as usize]), 1);
        assert_eq!(run.total(|stats| &stats.totals.rdma_bytes_in), 0);
    });
}

#[test]
fn every_byte_moved_by_rdma_is_counted_and_reads_alternate_with_writes() {
    for fence in [0, 1] {
        Scenario::new(&format!("-d 4 -D 100 -I 3 -o --rdma-use-fence {fence}")).play(|run| {
            run.finish_soundly();
            let totals = run.totals(false);
            assert_eq!([totals.rdma_bytes_in, totals.rdma_bytes_out], [50 * 300; 2]);
        });
    }
}

#[test]
fn regions_are_freed_as_their_acks_come_unless_they_are_cached() {
    for (cached, registered, kept) in [(0, 200, 0), (1, 8, 8)] {
        Scenario::new(&format!("-d 4 -D 100 --rdma-cache-mrs {cached}")).play(|run| {
            run.finish(false);
            let network = run.network.borrow();
            assert_eq!((network.registrations, network.regions.len()), (registered, kept));
        });
    }
}

#[test]
fn no_peer_starves_when_the_queue_is_nearly_always_full() {
    let impairments = Impairments { full: 0.7, ..Impairments::default() };
    Scenario { impairments, share: u64::MAX, ..Scenario::new("-t 4 -d 8") }.play(|run| {
        run.run_for(Duration::from_millis(30));
        for node in (0..4).flat_map(|task| [Node::active(task), Node::passive(task)]) {
            let requests = run.requests_of(node);
            let (least, most) = (requests.iter().min().unwrap(), requests.iter().max().unwrap());
            assert!(*least > 8 && 2 * least > *most, "{node:?} made {requests:?}");
        }
    });
}

#[test]
fn acks_that_could_fill_the_queue_leave_requests_their_share() {
    for refusal in [Sent::Full, Sent::PeerFull, Sent::Congested] {
        for options in ["-d 8", "-t 3 -d 8", "-t 3 -d 8 -v --async"] {
            let impairments = Impairments { bottleneck: Some(refusal), ..Impairments::default() };
            Scenario { impairments, share: u64::MAX, ..Scenario::new(options) }.play(|run| {
                run.run_for(Duration::from_millis(100));
                let requests = [Node::active(0), Node::passive(0)].map(|node| run.requests_of(node)).concat();
                let (least, most) = (requests.iter().min().unwrap(), requests.iter().max().unwrap());
                assert!(*least > 16 && 2 * least > *most, "{refusal:?} {options}: {requests:?}");
            });
        }
    }
}

#[test]
fn a_stopped_task_holds_up_only_its_own_pairs() {
    Scenario { share: 1000, ..Scenario::new("-t 2 -d 4") }.play(|run| {
        run.frozen = Some(Node::passive(1));
        run.run_for(Duration::from_secs(1));
        assert_eq!(run.requests_of(Node::active(0)), [996, 4]);
        run.frozen = None;
        run.finish_soundly();
    });
}

#[test]
fn progress_resumes_when_the_faults_stop() {
    let ideal = Impairments { completion_delay: Duration::from_millis(1), ..Impairments::default() };
    for impairments in [
        Impairments { full: 1.0, ..ideal },
        Impairments { congested: 1.0, ..ideal },
        Impairments { dropped: 1.0, ..ideal },
    ] {
        Scenario::new("-t 2 -d 4 -D 100 --async -v").play(|run| {
            run.run_for(Duration::from_micros(50));
            run.network.borrow_mut().impairments = impairments;
            run.run_for(Duration::from_millis(250));
            assert!((1..200).contains(&run.totals(false).acks_received));
            run.network.borrow_mut().impairments = ideal;
            run.finish_soundly();
            assert_eq!(run.totals(false).acks_received, 200);
        });
    }
}
