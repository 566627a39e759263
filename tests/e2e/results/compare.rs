//! What `compare` pairs, warns of and fails on.

use serde_json::json;

use super::{RUN, has, plain, rds_stress, runs};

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
