//! Judges meshes of modelled links, from the first runs through the reruns to the screen.

use super::confirm::{MOST_SUSPECTS, RERUNS, Rerun};
use super::figures::{FlowFigures, RailResult, RunFigures};
use super::schedule::{Pattern, PlannedLink};
use super::verdict::{Conclusion, LinkResults};
use super::{matrix, screen};
use crate::failure::{Failure, Status};
use crate::record::mesh::{Grade, Verdict};
use crate::results::mesh::Mesh;

/// A run that the model is asked for. `rerun` counts those of the whole mesh from 1, and is 0 at first.
#[derive(Clone, Copy)]
struct Asked {
    hosts: [usize; 2],
    rail: usize,
    rerun: usize,
    one_way: bool,
}

struct Judged {
    mesh: Mesh,
    conclusion: Conclusion,
    reruns: usize,
}

impl Judged {
    fn verdict(&self) -> &Verdict {
        self.conclusion.details.verdict.as_ref().unwrap()
    }

    #[track_caller]
    fn names(&self, headline: &str) {
        assert_eq!((self.verdict().grade, self.verdict().headline.as_str()), (Grade::Degraded, headline));
        assert_eq!(self.conclusion.outcome, Ok(()));
    }

    #[track_caller]
    fn names_nothing(&self) {
        assert_eq!((self.verdict().grade, &self.verdict().sentences), (Grade::Passed, &vec![]));
        assert!(self.mesh.links.values().all(|link| !link.degraded));
    }

    fn screen(&self) -> String {
        screen::draw(matrix::draw(&self.mesh, Pattern::Pairs), &self.conclusion)
    }
}

fn healthy() -> RunFigures {
    let flow = FlowFigures { rate: Some(1000.0), min: Some(20.0), p99: Some(50.0), ..FlowFigures::default() };
    let mut run = RunFigures { seconds: 5.0, flows: vec![flow], tcp_paths: Some(8), ..RunFigures::default() };
    run.ends.iter_mut().for_each(|end| end.segments_sent = 10_000);
    run
}

/// Judges hosts `n0`, `n1`, ..., whose runs are healthy until `impair` changes them.
fn judge(hosts: usize, rails: usize, impair: impl Fn(Asked, &mut RailResult)) -> Judged {
    let run = |asked @ Asked { hosts: [from, to], rail, .. }| {
        let link = PlannedLink { from, to, slot: 0 };
        let mut result = RailResult { link, rail, status: Status::OK, error: None, figures: healthy() };
        impair(asked, &mut result);
        result
    };
    let mut results = LinkResults::default();
    for hosts in (0..hosts).flat_map(|from| (from + 1..hosts).map(move |to| [from, to])) {
        (0..rails).for_each(|rail| results.add_result(run(Asked { hosts, rail, rerun: 0, one_way: false })));
    }
    let names = Vec::from_iter((0..hosts).map(|host| format!("n{host}")));
    let (mut examination, mut reruns) = (results.examine(&names, rails), 0);
    let ending = examination.confirm(true, &mut |Rerun { link, rail, one_way }| {
        reruns += 1;
        Ok(run(Asked { hosts: [link.from, link.to], rail, rerun: reruns, one_way }))
    });
    let (mesh, conclusion) = results.judge(&examination, (&names, rails), hosts * (hosts - 1) / 2, ending);
    Judged { mesh, conclusion, reruns }
}

fn set_rate(run: &mut RailResult, rate: f64) {
    run.figures.flows[0].rate = Some(rate);
}

fn fail(run: &mut RailResult) {
    (run.status, run.error, run.figures) = (Status::FAILED, Some("broke".into()), RunFigures::default());
}

/// Makes `sender` lose 2% of its segments, if it is an end of the run.
fn lose_from(sender: usize, run: &mut RailResult) {
    run.hosts()
        .iter()
        .position(|host| *host == sender)
        .into_iter()
        .for_each(|end| run.figures.ends[end].segments_lost = 200);
}

#[test]
fn a_lossy_link_is_named_with_its_direction_though_it_is_the_fastest() {
    let judged = judge(6, 1, |asked, run| {
        if asked.hosts == [1, 4] {
            lose_from(4, run);
            set_rate(run, 1200.0);
        }
    });
    judged.names("the link from n4 to n1 loses packets in that direction");
    let evidence = "TCP segments lost from n4 2.0% against 0.0% (in 3 of 3 reruns, against n0 to n2)";
    assert!(judged.verdict().sentences[0].ends_with(evidence));
    assert_eq!((judged.reruns, judged.screen().matches(" 1200*").count()), (2 * RERUNS, 2));
}

#[test]
fn a_link_that_misses_a_gate_is_examined_too() {
    let judged = judge(4, 1, |_, run| {
        if run.hosts().contains(&1) && run.hosts().contains(&3) {
            lose_from(1, run);
            run.status = Status::MISSED;
        }
    });
    let Verdict { grade, sentences, .. } = judged.verdict();
    assert_eq!(*grade, Grade::Failed);
    assert!(sentences.iter().any(|it| it.contains("loses packets in that direction")), "{sentences:?}");
}

#[test]
fn loss_in_both_directions_is_given_none() {
    judge(4, 1, |asked, run| {
        asked.hosts.into_iter().filter(|_| asked.hosts == [1, 2]).for_each(|it| lose_from(it, run))
    })
    .names("the link between n1 and n2 loses packets");
}

#[test]
fn a_suspect_is_cleared_by_one_good_rerun_or_by_one_run_of_the_reference_that_is_as_bad() {
    for good in [1, 3, 5] {
        let judged = judge(4, 1, |asked, run| {
            (asked.hosts == [0, 1] && asked.rerun != good).then(|| set_rate(run, 500.0));
        });
        judged.names_nothing();
        assert_eq!((judged.reruns, judged.conclusion.details.findings.suspects_cleared), (good + 1, 1));
    }
    judge(4, 1, |asked, run| _ = (asked.hosts == [0, 1] || asked.rerun == 4).then(|| set_rate(run, 500.0)))
        .names_nothing();
}

#[test]
fn a_host_is_named_even_among_four_and_two_of_its_links_stand_for_the_rest() {
    for hosts in [4, 100] {
        let judged = judge(hosts, 1, |asked, run| {
            asked.hosts.contains(&3).then(|| run.figures.flows[0].min = Some(60_000.0));
        });
        judged.names("host n3 has a long delay on all of its links");
        assert_eq!(
            (judged.reruns, &judged.conclusion.details.bad_hosts[..]),
            (4 * RERUNS, &["n3".into()][..])
        );
        assert_eq!(judged.conclusion.details.outliers.len(), hosts - 1);
    }
}

#[test]
fn a_rail_of_a_link_of_a_host_and_of_the_whole_mesh_are_told_apart() {
    let lossy = |is_hit: fn([usize; 2]) -> bool| {
        judge(5, 2, move |asked, run| {
            let sender = if asked.hosts.contains(&2) { 2 } else { asked.hosts[0] };
            (asked.rail == 1 && is_hit(asked.hosts)).then(|| lose_from(sender, run));
        })
    };
    lossy(|hosts| hosts == [0, 2]).names("rail 2 of the link from n2 to n0 loses packets in that direction");
    lossy(|hosts| hosts.contains(&2))
        .names("rail 2 of host n2 loses packets on all of its links when it sends");
    lossy(|_| true).names("rail 2 loses packets on all of its links");
}

#[test]
fn rails_are_totalled_but_the_speed_of_each_is_compared_with_its_own_kind() {
    let judged = judge(4, 2, |asked, run| _ = (asked.rail == 1).then(|| set_rate(run, 100.0)));
    judged.names_nothing();
    assert_eq!((judged.reruns, judged.mesh.links[&(0, 1)].figures.rate), (0, Some(1100.0)));
}

#[test]
fn errors_resets_and_missing_paths_are_evidence() {
    let with = |change: fn(&mut RailResult)| {
        judge(4, 1, move |asked, run| _ = (asked.hosts == [0, 2]).then(|| change(run)))
    };
    let errors = with(|run| run.figures.ends[0].receive_errors = Some(("mlx5_0/1 symbol_error".into(), 9)));
    errors.names("the link from n2 to n0 has adapter errors in that direction");
    assert!(errors.verdict().sentences[0].contains("mlx5_0/1 symbol_error on n0 9 against 0"));
    with(|run| run.figures.unasked_resets = 1).names("the link between n0 and n2 has unasked resets");
    with(|run| run.figures.tcp_paths = Some(2)).names_nothing();
    with(|run| {
        run.figures.tcp_paths = Some(2);
        set_rate(run, 400.0);
    })
    .names("the link between n0 and n2 is slow and uses fewer TCP paths");
}

#[test]
fn a_shortage_of_cpu_is_never_blamed_on_a_link() {
    let starved = |is_hit: fn([usize; 2]) -> bool, elsewhere: f64| {
        judge(5, 1, move |asked, run| {
            run.figures.lost_time.iter_mut().for_each(|lost| lost.at_most = Some(elsewhere));
            if is_hit(asked.hosts) {
                run.figures.lost_time[1].at_most = Some(0.7);
                run.figures.flows[0].p99 = Some(9000.0);
                set_rate(run, 300.0);
            }
        })
    };
    starved(|hosts| hosts[1] == 4, 0.0).names("host n4 is short of CPU on all of its links");
    starved(|hosts| hosts == [0, 4], 0.0).names_nothing();
    starved(|hosts| hosts[1] == 4, 0.3).names_nothing();
}

#[test]
fn busy_hosts_explain_a_few_milliseconds_of_delay_and_not_sixty() {
    let delayed = |min: f64| {
        judge(4, 1, move |asked, run| {
            run.figures.lost_time.iter_mut().for_each(|lost| lost.at_most = Some(0.7));
            run.figures.flows[0].min = Some(if asked.hosts == [0, 1] { min } else { 2000.0 });
        })
    };
    delayed(15_000.0).names_nothing();
    delayed(62_000.0).names("the link between n0 and n1 has a long delay");
}

#[test]
fn a_link_that_is_slow_one_way_is_run_in_each_direction() {
    let judged = judge(4, 1, |asked, run| {
        (asked.hosts == [2, 1] || (asked.hosts == [1, 2] && !asked.one_way)).then(|| set_rate(run, 100.0));
    });
    judged.names("the link from n2 to n1 is slow in that direction");
}

#[test]
fn a_link_is_degraded_if_any_of_its_flows_is_and_only_that_flow_is_marked() {
    let judged = judge(3, 1, |asked, run| {
        let flow = |name: &str, rate| FlowFigures {
            name: Some(name.into()),
            rate: Some(rate),
            ..Default::default()
        };
        let is_hit = !asked.hosts.contains(&0);
        run.figures.flows = vec![flow("bulk", 1e5), flow("small", if is_hit { 50.0 } else { 100.0 })];
    });
    assert!(judged.verdict().sentences[0].contains("flow small: rate 50.00/s against 100/s"));
    let screen = judged.screen();
    assert!(screen.contains(" 50!") && !screen.contains("100.0k!"), "{screen}");
}

#[test]
fn a_suspect_that_fails_its_rerun_is_named() {
    let judged = judge(4, 1, |asked, run| match (asked.hosts, asked.rerun) {
        ([0, 1], 0) => set_rate(run, 10.0),
        ([0, 1], _) => fail(run),
        _ => {}
    });
    assert_eq!(
        judged.verdict().sentences,
        ["the link between n0 and n1 failed when it was run again: broke"]
    );
}

#[test]
fn suspects_beyond_the_limit_are_counted_and_not_passed_over_in_silence() {
    let judged = judge(70, 1, |Asked { hosts: [from, to], rerun, .. }, run| {
        (rerun == 0 && from + 35 == to).then(|| set_rate(run, 10.0));
    });
    assert_eq!(judged.reruns, 2 * MOST_SUSPECTS);
    assert_eq!(judged.verdict().headline, "no link failed, but 3 suspects could not be examined");
}

#[test]
fn a_gate_that_every_link_misses_blames_no_host_and_a_failure_outranks_it() {
    let missed = judge(3, 1, |_, run| run.status = Status::MISSED).conclusion;
    assert_eq!((missed.outcome.unwrap_err().status(), missed.details.bad_hosts), (Status::MISSED, vec![]));
    let both =
        judge(3, 1, |asked, run| if asked.hosts[0] == 1 { fail(run) } else { run.status = Status::MISSED });
    assert_eq!(both.conclusion.outcome, Err(Failure::new("1 of 3 links failed, and 2 missed a gate")));
}

fn sample(hosts: usize) -> Judged {
    judge(hosts, 1, |asked, run| match asked.hosts {
        [_, 3] => fail(run),
        [0, 2] | [2, 0] => (run.figures.flows[0].rate, run.figures.flows[0].p99) = (Some(90.0), Some(40.0)),
        _ => {}
    })
}

#[test]
fn the_screen_opens_with_the_verdict_and_marks_only_the_figure_that_is_bad() {
    let expected = "
failed: 3 of 6 links failed

requests a second
           1       2       3       4
1 n0       -    1000      90!   failX
2 n1    1000       -    1000    failX
3 n2      90!   1000       -    failX
4 n3    failX   failX   failX      -

p99 round trip
           1       2       3       4
1 n0       -  50.0us  40.0us    failX
2 n1  50.0us       -  50.0us    failX
3 n2  40.0us  50.0us       -    failX
4 n3    failX   failX   failX      -

rate lowest 90.00/s, median 1,000/s, highest 1,000/s
p99  lowest 40.0 us, median 50.0 us, highest 50.0 us

X n3: all of its links are bad: with n0, broke
! the link between n0 and n2 is slow: rate 90.00/s against 1,000/s (in 3 of 3 reruns, against n0 to n1)";
    assert_eq!(sample(4).screen(), expected);
}

#[test]
fn a_large_mesh_gets_one_character_a_link() {
    let text = sample(20).screen();
    assert!(text.contains("\n 1 n0    .!X................\n"), "{text}");
}
