//! The verdicts of `compare` on generated results, whose true change is known.

use fastrand::Rng;

use crate::compare::assessment::{Assessment, ChangeVerdict, DEFAULT_THRESHOLD, PairedFigures, Row, Scope};
use crate::record::Summary;
use crate::results::metric::Metric;
use crate::results::repeats::{Repeats, Tally};
use crate::stats::sample::Percent;

/// How the runs of a matrix scatter. All amounts are standard deviations of logarithms.
#[derive(Clone, Copy, Debug)]
struct Host {
    points: usize,
    /// The noise of each run's rate. The median has the same, and p99 four times as much.
    noise: f64,
    /// The noise that all the runs of one round share.
    drift: f64,
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

impl Host {
    /// Compares two files. In the second, the rate of the first `slowed` points is 2% lower.
    fn compare(self, rng: &mut Rng, repeats: [usize; 2], slowed: usize) -> Assessment {
        let drifts = repeats.map(|rounds| Vec::from_iter((0..rounds).map(|_| self.drift * normal(rng))));
        let points = (0..self.points).map(|point| {
            let figures =
                [(Metric::Rate, 1.0), (Metric::P50, 1.0), (Metric::P99, 4.0)].map(|(metric, scale)| {
                    let values = [0, 1].map(|side| {
                        let loss =
                            if side == 1 && point < slowed && metric == Metric::Rate { 0.98 } else { 1.0 };
                        let mean = 1000.0 * (point + 1) as f64 * loss;
                        let run = |drift: &f64| mean * (drift + scale * self.noise * normal(rng)).exp();
                        drifts[side].iter().map(run).collect()
                    });
                    (metric, values)
                });
            PairedFigures {
                name: point.to_string(),
                matrix: "all".into(),
                runs: repeats,
                figures: figures.into(),
            }
        });
        Assessment::new(&Vec::from_iter(points), DEFAULT_THRESHOLD)
    }
}

fn has_a_change(assessment: &Assessment) -> bool {
    assessment.rows().any(|(_, row)| matches!(row.verdict, ChangeVerdict::Better | ChangeVerdict::Worse))
}

fn rate_at_first_point(assessment: &Assessment) -> &Row {
    &assessment.sections[0].rows[0]
}

fn mean_rate(assessment: &Assessment) -> &Row {
    let means = assessment.sections.last().unwrap();
    assert!(matches!(means.scope, Scope::GeometricMean { .. }));
    &means.rows[0]
}

/// The share of `trials` that say yes, among those that have an answer.
fn share(name: String, trials: usize, mut trial: impl FnMut(&mut Rng) -> Option<bool>) -> f64 {
    let mut rng = Rng::with_seed(1);
    let answers = Vec::from_iter((0..trials).filter_map(|_| trial(&mut rng)));
    assert!(answers.len() > trials / 2, "{name}: only {} answers", answers.len());
    let share = answers.iter().filter(|yes| **yes).count() as f64 / answers.len() as f64;
    println!("{name}: {:.1}% of {}", 100.0 * share, answers.len());
    share
}

#[test]
fn equal_distributions_are_called_changed_in_at_most_one_matrix_of_twenty() {
    for (points, drift, repeats) in [
        (1, 0.0, [2, 2]),
        (1, 0.0, [10, 10]),
        (20, 0.0, [3, 3]),
        (20, 0.0, [10, 10]),
        (8, 0.05, [5, 5]),
        (8, 0.0, [5, 12]),
        (8, 0.0, [2, 10]),
        (8, 0.0, [4, 30]),
    ] {
        let host = Host { points, noise: 0.05, drift };
        let alarms = share(format!("{host:?}, {repeats:?}"), 1000, |rng| {
            Some(has_a_change(&host.compare(rng, repeats, 0)))
        });
        assert!(alarms <= 0.05, "{host:?}, {repeats:?}: {alarms}");
    }
}

/// A point stops when its runs happen to agree, which makes its interval look narrower than it is.
#[test]
fn automatic_repeats_keep_false_alarms_within_one_matrix_of_twenty() {
    let repeats = Repeats::Auto { precision: Percent(1.0), most: 30 };
    for noise in [0.01, 0.015, 0.02, 0.025] {
        let point = |rng: &mut Rng| {
            let values = [(); 2].map(|()| {
                let (mut tally, mut rates) = (Tally::default(), Vec::new());
                while !repeats.is_done(&tally) {
                    let mut summary = Summary { ok: true, ..Summary::default() };
                    summary.traffic.rate = (noise * normal(rng)).exp();
                    tally.add(&summary);
                    rates.push(summary.traffic.rate);
                }
                rates
            });
            let runs = values.each_ref().map(Vec::len);
            PairedFigures {
                name: "one".into(),
                matrix: "all".into(),
                runs,
                figures: vec![(Metric::Rate, values)],
            }
        };
        let alarms = share(format!("automatic repeats, noise {noise}"), 1000, |rng| {
            Some(has_a_change(&Assessment::new(&[(); 8].map(|()| point(rng)), DEFAULT_THRESHOLD)))
        });
        assert!(alarms <= 0.05, "{noise}: {alarms}");
    }
}

/// Compares a few runs, then as many as that asked for, and returns how often the loss was then found.
fn found_with_the_repeats_asked_for(
    host: Host,
    first: usize,
    slowed: usize,
    row: fn(&Assessment) -> &Row,
) -> f64 {
    share(format!("{host:?}, first {first}, {slowed} slowed"), 400, |rng| {
        let few = host.compare(rng, [first; 2], slowed);
        let open = Some(row(&few)).filter(|row| row.verdict.is_inconclusive())?;
        let repeats = open.change.repeats_to_show(DEFAULT_THRESHOLD, few.tested).unwrap();
        Some(row(&host.compare(rng, [repeats as usize; 2], slowed)).verdict.is_loss())
    })
}

#[test]
fn a_loss_of_two_percent_at_one_point_is_found_with_the_repeats_asked_for() {
    for (points, noise, first) in [(1, 0.01, 2), (1, 0.03, 3), (1, 0.05, 20), (12, 0.01, 3), (12, 0.02, 5)] {
        let host = Host { points, noise, drift: 0.0 };
        let found = found_with_the_repeats_asked_for(host, first, 1, rate_at_first_point);
        assert!(found >= 0.8, "{host:?}: {found}");
    }
}

#[test]
fn a_loss_of_two_percent_everywhere_is_found_by_the_geometric_mean() {
    for drift in [0.0, 0.02] {
        let host = Host { points: 8, noise: 0.04, drift };
        let found = found_with_the_repeats_asked_for(host, 3, 8, mean_rate);
        assert!(found >= 0.8, "{host:?}: {found}");
    }
}

#[test]
fn the_interval_of_the_geometric_mean_holds_the_truth_even_when_rounds_drift() {
    for drift in [0.0, 0.05] {
        let host = Host { points: 8, noise: 0.02, drift };
        let held = share(format!("{host:?}"), 1000, |rng| {
            let change = mean_rate(&host.compare(rng, [5, 5], 8)).change.clone();
            Some((change.percent + 2.0).abs() <= change.uncertainty?.half_width.0)
        });
        assert!((0.94..0.995).contains(&held), "{host:?}: {held}");
    }
}

#[test]
fn a_loss_as_large_as_the_limit_is_seldom_shown_to_be_within_it() {
    for repeats in [[2, 2], [5, 5], [3, 12], [30, 30]] {
        let host = Host { points: 1, noise: 0.02, drift: 0.0 };
        let passed = share(format!("a loss at the limit, {repeats:?}"), 1000, |rng| {
            Some(rate_at_first_point(&host.compare(rng, repeats, 1)).change.loses_at_most(DEFAULT_THRESHOLD))
        });
        assert!(passed <= 0.04, "{repeats:?}: {passed}");
    }
}
