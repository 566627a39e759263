//! The phases of a run and its verdict, with real supervisors on the virtual clock.

use std::time::Duration;

use crate::model::network::Node;
use crate::model::parents::{C_DELAY, Party, Records, WholeRun};
use crate::record::{FaultKind, Record, Role, Warning};
use crate::sys::time::Moment;

const SECOND: Duration = Duration::from_secs(1);

/// Plays `options` with our end in `role`, and returns that end's records.
fn against_c(role: Role, killed_at: Duration, options: &str) -> Records {
    let mut run = WholeRun::new(options);
    run.parties = [Party::C { killed_at }; 2];
    run.parties[role as usize] = Party::Ours;
    run.play().into_iter().nth(role as usize).unwrap()
}

#[track_caller]
fn assert_fails(records: &Records, words: &str) {
    let summary = records.summary();
    assert!(summary.status.0 == 1 && summary.error.as_ref().unwrap().contains(words), "{:?}", summary.error);
}

#[test]
fn a_timed_run_measures_exactly_its_time_in_whole_intervals() {
    for end in WholeRun::new("-t 2 -d 2 -v -T 3").play() {
        let summary = end.summary();
        assert_eq!((summary.error.as_deref(), summary.traffic.seconds), (None, 3.0));
        assert_eq!(end.0.iter().filter(|record| matches!(record, Record::Interval(_))).count(), 3);
        assert_eq!(summary.totals.requests_sent, summary.peer.as_ref().unwrap().totals.acks_sent);
        assert!(summary.traffic.totals.requests_sent < summary.totals.requests_sent, "the warm-up counted");
    }
}

#[test]
fn a_task_that_is_held_in_a_call_does_not_keep_the_others_sending_past_the_end() {
    let requests = |held| {
        let [active, _] = WholeRun { held, ..WholeRun::new("-t 2 -T 1") }.play();
        assert_eq!(active.summary().error, None);
        active.summary().totals.requests_sent
    };
    let span = Moment::ZERO + SECOND..Moment::ZERO + 20 * SECOND;
    assert!(requests(Some((Node::active(0), span))) < requests(None));
}

#[test]
fn bytes_are_those_of_the_messages_that_moved() {
    let [active, passive] = WholeRun::new("-o -q 1000 -a 100 -d 4 --count 50").play();
    assert_eq!([active, passive].map(|end| end.summary().traffic.totals.message_bytes), [55_000; 2]);
}

#[test]
fn a_lost_message_fails_both_ends_and_names_its_pair() {
    let ends = WholeRun::new("-o -T 3").play_with(|network| {
        if network.now.0 > 2_500_000_000 && network.tamper.is_none() {
            let mut is_first = true;
            network.tamper =
                Some(Box::new(
                    move |packet| if std::mem::take(&mut is_first) { vec![] } else { vec![packet] },
                ));
        }
    });
    ends.iter().for_each(|end| assert_fails(end, "lost message in pair task 0 / peer task 0"));
    assert_eq!(ends.iter().map(|end| end.summary().faults.of(FaultKind::Lost)).sum::<u64>(), 1);
}

#[test]
fn a_whole_run_against_a_c_peer_passes_in_both_roles() {
    for role in [Role::Active, Role::Passive] {
        let end = against_c(role, Duration::MAX, "-t 2 -d 2 -v -T 3");
        let summary = end.summary();
        assert_eq!((summary.error.as_deref(), &summary.peer), (None, &None), "{role:?}");
        assert!((summary.traffic.seconds - 3.0).abs() < 1e-6 && summary.traffic.totals.acks_received > 1000);
    }
}

#[test]
fn a_c_peer_that_dies_while_measuring_fails_the_run() {
    for role in [Role::Active, Role::Passive] {
        assert_fails(&against_c(role, 2 * C_DELAY + SECOND, "-T 10"), "before the end of the run");
    }
}

#[test]
fn a_c_peer_that_dies_during_the_warm_up_fails_the_run() {
    for (role, options) in
        [Role::Active, Role::Passive].into_iter().flat_map(|role| [(role, "-T 1"), (role, "")])
    {
        assert_fails(&against_c(role, 2 * C_DELAY - SECOND / 10, options), "before the end of the run");
    }
}

#[test]
fn both_ends_measure_exactly_the_count_after_a_warm_up() {
    for (seed, options) in (0..40).zip(["-o -d 32", "-t 2 -d 4"].into_iter().cycle()) {
        let run = WholeRun { seed, ..WholeRun::new(&format!("{options} --count 20 --warmup 0.05")) };
        let [active, passive] = run.play().map(|end| end.summary().clone());
        assert_eq!([&active.error, &passive.error], [&None; 2]);
        let (here, there) = (active.traffic.totals, passive.traffic.totals);
        assert_eq!(
            [here.requests_sent, here.acks_received, there.requests_received, there.acks_sent],
            [20; 4]
        );
        assert_eq!(here.message_bytes, there.message_bytes, "seed {seed}");
    }
}

#[test]
fn a_run_that_is_shorter_than_its_round_trip_passes_with_a_warning() {
    let mut run = WholeRun::new("-T 0.001 --warmup 0");
    run.impairments.jitter = SECOND;
    for end in run.play() {
        assert_eq!(end.summary().error, None);
        assert!(end.summary().warnings.contains(&Warning::NothingMeasured));
    }
}

#[test]
fn a_paced_run_does_not_carry_the_backlog_of_its_warm_up() {
    let [active, _] = WholeRun::new("-o --rate 50 -T 2").play_with(|network| {
        network.impairments.jitter = if network.now.0 < 1_990_000_000 { SECOND / 4 } else { Duration::ZERO };
    });
    assert_eq!(active.summary().traffic.totals.requests_sent, 100);
}

#[test]
fn ends_that_find_many_faults_still_exchange_their_results() {
    for seed in 0..20 {
        let run = WholeRun { seed, ..WholeRun::new("-t 4 -d 8 -v -T 2 --warmup 0") };
        for end in run.play_with(|network| {
            if network.now.0 > 50_000_000 && network.tamper.is_none() {
                network.tamper = Some(Box::new(|packet| vec![packet; 2]));
            }
        }) {
            assert_fails(&end, "duplicated message in pair");
            assert!(end.summary().peer.is_some(), "seed {seed}");
        }
    }
}
