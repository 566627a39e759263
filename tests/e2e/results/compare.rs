//! What `compare` pairs, warns of and fails on.

use serde_json::json;

use super::{RUN, has, plain, rds_stress, runs};

#[test]
fn a_regression_fails_the_gate_unless_it_is_noise() {
    let gate = |a: &[f64], b: &[f64]| rds_stress("compare a b --fail-on-regression 2", plain(a), plain(b));
    let clear = gate(&[999.0, 1000.0, 1001.0], &[899.0, 900.0, 901.0]);
    assert_eq!(clear.status, 4);
    has(&clear.out, "-10.0%  worse, beyond the noise\n");
    let noisy = gate(&[800.0, 1000.0, 1200.0], &[700.0, 900.0, 1100.0]);
    assert_eq!((noisy.status, noisy.err.as_str()), (0, ""));
    has(&noisy.out, "within the noise, but cannot tell: ");
    let single = gate(&[1000.0], &[900.0]);
    assert_eq!(single.status, 4);
    has(&single.out, "too few runs to tell\n");
    assert_eq!(gate(&[1000.0], &[990.0]).status, 0);
}

#[test]
fn a_failed_run_is_named_left_out_and_fails_the_gate() {
    let result = rds_stress("compare a b --fail-on-regression 2", plain(&[1000.0]), plain(&[1000.0, -5.0]));
    has(&result.out, "+0.0%");
    has(&result.err, "b:3: run failed");
    assert_eq!(result.status, 4);
}

#[test]
fn points_pair_by_their_values_and_only_within_a_test() {
    let at =
        |depth: u32, rate| runs(json!({"point": {"depth": depth}, "options": {"depth": depth}}), &[rate]);
    let result = rds_stress("compare a b", at(1, 100.0) + &at(2, 200.0), at(2, 300.0) + &at(4, 1.0));
    has(&result.out, "+50.0%");
    has(&result.err, "only in a: stress depth=1");
    has(&rds_stress("compare a b", at(2, 1.0) + &at(1, 100.0), plain(&[110.0])).out, "+10.0%");
    let unlike = rds_stress("compare a b", RUN, runs(json!({"test": "verbs bw"}), &[1.0]));
    assert_eq!(unlike.status, 1);
    has(&unlike.err, "no point in common");
}

#[test]
fn other_options_and_transports_are_warned_of() {
    let result =
        rds_stress("compare a b", RUN, RUN.replace("\"depth\":1", "\"depth\":8").replace("rds-tcp", "soft"));
    has(&result.err, "the options differ: depth 1 against 8");
    has(&result.err, "the transports differ: rds-tcp against soft");
}
