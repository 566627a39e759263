//! Whether a run's round trips have a tail, and whether a host or the path caused it.
//!
//! Half of the time that round trips lost in the tail is set against the time that the tasks could not run.
//! Where that leaves the cause open, a breakdown can settle it.

use crate::record::latency_causes::{Breakdown, Diagnosis, RoundTripParts, TailCause};
use crate::record::{Summary, Traffic, Warning};
use crate::stats::lost_time::{LostTime, WasItTheCpu, open_requests, was_it_the_cpu};

/// A round trip is in the tail if it exceeds the median by the median itself, kept within these microseconds.
const LEAST_EXCESS: f64 = 50.0;
const ENOUGH_EXCESS: f64 = 1000.0;
/// A tail needs this many round trips, and either this share of all of them or that share of their time.
const LEAST_SAMPLES: u64 = 5;
const LEAST_SHARE: f64 = 0.01;
const LEAST_SHARE_OF_TIME: f64 = 0.05;
/// With fewer round trips, one stall would decide the parts of the slowest hundredth.
const SAMPLES_FOR_PARTS: u64 = 1000;

/// Sets the `tail_cause` of both ends, and fits this end's advice to it.
pub(crate) fn explain(summary: &mut Summary) {
    if summary.flows.is_empty() {
        return explain_flow(summary);
    }
    // The round trips of a slow flow are no tail of a fast one, so the total's histogram says nothing.
    for index in 0..summary.flows.len() {
        let mut own = summary.of_flow(&summary.flows[index]);
        explain_flow(&mut own);
        let flow = &mut summary.flows[index];
        (flow.tail_cause, flow.warnings) = (own.tail_cause, own.warnings);
        let mut at_peer = summary.peer.iter_mut().flat_map(|peer| &mut peer.flows);
        if let Some((theirs, explained)) = at_peer.find(|it| it.name == flow.name).zip(own.peer) {
            theirs.tail_cause = explained.tail_cause;
        }
    }
    summary.copy_warnings_of_flows();
    summary.tail_cause = common_cause(summary);
    if let Some(peer) = &mut summary.peer {
        peer.tail_cause = common_cause(peer);
    }
}

/// The cause on which all flows that have one agree.
fn common_cause(summary: &Summary) -> Option<TailCause> {
    let mut causes = summary.flows.iter().filter_map(|flow| flow.tail_cause);
    causes.next().filter(|first| causes.all(|cause| cause == *first))
}

fn explain_flow(summary: &mut Summary) {
    let mut peer = summary.peer.take();
    let finding = find_cause(summary, peer.as_deref());
    if let Some(peer) = &mut peer {
        peer.tail_cause = find_cause(peer, Some(summary)).map(|(cause, _)| cause);
    }
    (summary.peer, summary.tail_cause) = (peer, finding.map(|(cause, _)| cause));
    for warning in &mut summary.warnings {
        if let Warning::RateVaried { cause, .. } | Warning::RateNotReached { cause, .. } = warning {
            *cause = finding;
        }
    }
    if let Some((host, Some(shortage))) = finding {
        summary.warnings.push(Warning::TailFromHost { host, shortage });
        // Curing one end would not help much if the other is nearly as short.
        let [here, at_peer] = LostTime::in_run(summary, summary.peer.as_deref());
        let (worse, other, other_host) = match host {
            TailCause::ThisHost => (here, at_peer, TailCause::PeerHost),
            _ => (at_peer, here, TailCause::ThisHost),
        };
        if 2.0 * other.at_least >= worse.at_least {
            summary.warnings.push(Warning::TailFromHost { host: other_host, shortage: other.reason });
        }
    }
}

/// The seconds that the round trips of the tail took beyond the median, if there is a tail to speak of.
fn time_in_tail(traffic: &Traffic, histogram: &[(f64, u64)]) -> Option<f64> {
    let (median, samples) = (traffic.rtt_us.p50?, traffic.rtt_us.samples as f64);
    let threshold = median + median.clamp(LEAST_EXCESS, ENOUGH_EXCESS);
    let tail = || histogram.iter().filter(|(micros, _)| *micros >= threshold);
    let count = tail().map(|(_, count)| *count).fold(0, u64::saturating_add);
    let excess: f64 = tail().map(|(micros, count)| (micros - median) * *count as f64).sum();
    let matters = count as f64 >= LEAST_SHARE * samples
        || excess >= LEAST_SHARE_OF_TIME * samples * traffic.rtt_us.mean?;
    (count >= LEAST_SAMPLES && matters).then_some(excess / 1e6)
}

fn find_cause(own: &Summary, peer: Option<&Summary>) -> Option<Diagnosis> {
    let traffic = &own.traffic;
    // A task that cannot run holds up all the requests that it has open.
    let delay = time_in_tail(traffic, &own.rtt_histogram)? / open_requests(own).max(1.0);
    match was_it_the_cpu(LostTime::in_run(own, peer), delay / 2.0) {
        WasItTheCpu::Yes(host, shortage) => Some((host, Some(shortage))),
        WasItTheCpu::No => Some((TailCause::Path, None)),
        WasItTheCpu::CannotTell if traffic.rtt_us.samples < SAMPLES_FOR_PARTS => None,
        WasItTheCpu::CannotTell => Some((cause_by_parts(traffic.breakdown?)?, None)),
    }
}

/// The place that has more than half of what the slowest round trips take beyond typical ones. Without the
/// waits in the queues, a task's wait for a CPU would pass for a part of the path.
fn cause_by_parts(Breakdown { median, tail }: Breakdown) -> Option<TailCause> {
    let places = |it: RoundTripParts| {
        Some([it.send_us + it.own_queue_us?, it.peer_queue_us? + it.turn_round_us, it.path_us])
    };
    let growth = places(tail)?.into_iter().zip(places(median)?).map(|(slow, typical)| slow - typical);
    let mut causes = [TailCause::ThisHost, TailCause::PeerHost, TailCause::Path].into_iter().zip(growth);
    causes.find(|(_, growth)| 2.0 * growth > tail.rtt_us - median.rtt_us).map(|(cause, _)| cause)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Latency;
    use crate::record::flow::FlowSummary;
    use crate::record::latency_causes::Contention;

    /// 9,800 round trips of 30 us and 200 of `slow_us`, with each end's waits for a CPU.
    fn measured(slow_us: f64, here: Option<Contention>, there: Option<Contention>) -> Summary {
        let seconds = (9800.0 * 30.0 + 200.0 * slow_us) / 1e6;
        let rtt_us =
            Latency { samples: 10_000, p50: Some(30.0), mean: Some(seconds * 100.0), ..Latency::default() };
        let traffic = |contention| Traffic { contention, ..Traffic::default() };
        Summary {
            traffic: Traffic { seconds, rate: 1e4 / seconds, rtt_us, ..traffic(here) },
            rtt_histogram: vec![(30.0, 9800), (slow_us, 200)],
            peer: Some(Summary { traffic: traffic(there), ..Summary::default() }.into()),
            ..Summary::default()
        }
    }

    fn explained(slow_us: f64, here: Option<Contention>, there: Option<Contention>) -> Summary {
        let mut summary = measured(slow_us, here, there);
        explain(&mut summary);
        summary
    }

    fn waited(seconds: f64) -> Option<Contention> {
        Some(Contention {
            cpu_wait_seconds: Some(seconds),
            timeslices: Some(10_000),
            ..Contention::default()
        })
    }

    #[test]
    fn the_cause_is_the_end_whose_waits_cover_the_tail_or_else_the_path() {
        let (idle, busy) = (waited(0.03), waited(0.63));
        assert_eq!(explained(3000.0, busy, idle).tail_cause, Some(TailCause::ThisHost));
        assert_eq!(explained(3000.0, idle, busy).tail_cause, Some(TailCause::PeerHost));
        assert_eq!(explained(3000.0, idle, idle).tail_cause, Some(TailCause::Path));
    }

    #[test]
    fn of_two_busy_ends_the_busier_is_the_cause_and_both_get_advice() {
        let summary = explained(3000.0, waited(0.40), waited(0.43));
        assert_eq!(summary.tail_cause, Some(TailCause::PeerHost));
        let advice = Vec::from_iter(summary.warnings.iter().map(ToString::to_string));
        assert!(advice[0].contains("--peer-cpus") && advice[1].contains("--cpus"), "{advice:?}");
        assert_eq!(explained(3000.0, waited(0.03), waited(0.63)).warnings.len(), 1);
    }

    #[test]
    fn each_flow_has_its_own_cause_and_the_run_only_one_that_they_share() {
        let (idle, busy) = (waited(0.03), waited(0.63));
        let run = |flows: [(f64, Option<Contention>); 2]| {
            let (mut run, mut peer) = (Summary::default(), Summary::default());
            for (name, (slow_us, here)) in ["a", "b"].into_iter().zip(flows) {
                let mut own = measured(slow_us, here, idle);
                peer.flows.push(FlowSummary::new(name, *own.peer.take().unwrap()));
                run.flows.push(FlowSummary::new(name, own));
            }
            run.peer = Some(peer.into());
            explain(&mut run);
            run
        };
        let causes = |run: &Summary| [run.flows[0].tail_cause, run.flows[1].tail_cause, run.tail_cause];
        let (host, path) = (Some(TailCause::ThisHost), Some(TailCause::Path));
        let mixed = run([(3000.0, idle), (3000.0, busy)]);
        assert_eq!(causes(&mixed), [path, host, None]);
        assert!(mixed.warnings[0].to_string().starts_with("flow b: the tail"));
        assert_eq!(causes(&run([(45.0, busy), (3000.0, idle)])), [None, path, path]);
    }

    #[test]
    fn the_path_is_blamed_only_if_all_waits_together_are_less_than_half_of_the_tail() {
        let cause = |seconds| explained(130.0, waited(seconds), waited(seconds)).tail_cause;
        assert_eq!([cause(0.004), cause(0.006)], [Some(TailCause::Path), None]);
    }

    #[test]
    fn a_breakdown_with_the_queues_settles_what_the_waits_leave_open() {
        let cause = |peer_queue_us: Option<f64>, path_us: f64| {
            let zero = peer_queue_us.map(|_| 0.0);
            let median =
                RoundTripParts { peer_queue_us: zero, own_queue_us: zero, ..RoundTripParts::default() };
            let tail = RoundTripParts { rtt_us: 270.0, peer_queue_us, path_us, ..median };
            let mut summary = measured(300.0, waited(0.1), waited(0.1));
            summary.traffic.breakdown = Some(Breakdown { median, tail });
            explain(&mut summary);
            summary.tail_cause
        };
        assert_eq!(cause(Some(250.0), 20.0), Some(TailCause::PeerHost));
        assert_eq!(cause(Some(20.0), 250.0), Some(TailCause::Path));
        assert_eq!(cause(None, 270.0), None);
    }

    #[test]
    fn steal_counts_neither_by_its_first_step_nor_while_no_request_is_open() {
        let stolen = |seconds| waited(0.03).map(|it| Contention { steal_seconds: Some(seconds), ..it });
        assert_eq!(explained(110.0, stolen(0.01), waited(0.03)).tail_cause, None);
        let mut paced = measured(3000.0, stolen(0.6), waited(0.03));
        paced.traffic.rate /= 20.0;
        explain(&mut paced);
        assert_eq!(paced.tail_cause, None);
    }

    #[test]
    fn without_a_tail_or_without_evidence_there_is_no_cause() {
        assert_eq!(explained(45.0, waited(0.63), waited(0.03)).tail_cause, None);
        // Ordinary waits could add up to this tail, and need not.
        assert_eq!(explained(300.0, waited(0.1), waited(0.1)).tail_cause, None);
        assert_eq!(explained(3000.0, waited(0.03), None).tail_cause, None);
        let no_statistics = Some(Contention { steal_seconds: Some(0.0), ..Contention::default() });
        assert_eq!(explained(3000.0, no_statistics, no_statistics).tail_cause, None);
    }

    #[test]
    fn no_figures_of_the_peer_cause_a_panic() {
        let extremes = [f64::MAX, f64::MIN, -1.0, 0.0, 1e-300, 30.0, 1e20];
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || extremes[random.usize(..extremes.len())];
        for _ in 0..10_000 {
            let mut peer = measured(any(), waited(any()), None);
            peer.rtt_histogram = vec![(any(), u64::MAX), (any(), u64::MAX)];
            peer.traffic.rate = any();
            peer.traffic.rtt_us =
                Latency { p50: Some(any()), mean: Some(any()), min: Some(any()), ..peer.traffic.rtt_us };
            explain(&mut Summary { peer: Some(peer.into()), ..measured(3000.0, waited(0.03), None) });
        }
    }

    #[test]
    fn the_advice_fits_what_kept_the_tasks_from_running() {
        let advice = |there| {
            let mut summary = measured(3000.0, waited(0.03), there);
            summary.warnings.push(Warning::RateVaried { percent: 50.0, cause: None });
            explain(&mut summary);
            let [varied, tail] = [0, 1].map(|index| summary.warnings[index].to_string());
            assert_eq!(varied.rsplit(": ").next(), tail.rsplit(": ").next());
            tail
        };
        assert!(advice(waited(0.63)).contains("--peer-cpus"));
        assert!(
            advice(waited(0.63).map(|it| Contention { throttled_seconds: Some(0.6), ..it }))
                .contains("cpu.max")
        );
        assert!(
            advice(waited(0.03).map(|it| Contention { steal_seconds: Some(0.6), ..it })).contains("virtual")
        );
    }
}
