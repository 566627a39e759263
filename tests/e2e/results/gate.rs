//! `compare --fail-on-regression` and `report` pass only what a file shows to be whole and sound.

use serde_json::{Value, json};

use super::{Finished, has, plain, rds_stress, runs};
use crate::support;

const STEADY: [f64; 3] = [999.0, 1000.0, 1001.0];

fn gate(before: &str, after: &str) -> Finished {
    rds_stress("compare a b --fail-on-regression 2", before, after)
}

#[track_caller]
fn assert_refused(before: &str, after: &str, reason: &str) {
    assert_eq!(gate(before, before).status, 0, "the baseline must pass against itself");
    let result = gate(before, after);
    has(result.err.lines().last().unwrap_or_default(), reason);
    assert_eq!(result.status, 4);
}

/// The first line of the text report.
fn verdict(file: &str) -> String {
    rds_stress("report --text a", file, "").out.lines().next().unwrap().into()
}

/// Returns the file as it was after each of its runs.
fn after_each_run(file: &str) -> Vec<String> {
    let mut text = String::new();
    let mut states = Vec::new();
    for line in file.lines() {
        text += &format!("{line}\n");
        if serde_json::from_str::<Value>(line).unwrap()["type"] == "summary" {
            states.push(text.clone());
        }
    }
    states
}

#[test]
fn a_halved_rate_does_not_pass_for_noise() {
    let result = gate(&plain(&[100_000.0, 102_000.0]), &plain(&[40_000.0, 60_000.0]));
    has(&result.out, "The rate may be worse (-50.5%).");
    has(&result.err, "not shown to be within 2%: stress rate -50.5%");
    assert_eq!(result.status, 4);
}

#[test]
fn a_gate_that_cannot_tell_names_repeats_with_which_it_passes() {
    let noisy =
        |count: usize| plain(&Vec::from_iter([985.0, 1015.0, 1000.0].into_iter().cycle().take(count)));
    has(&gate(&noisy(1), &noisy(1)).err, "run both sides with --repeat 5");
    let few = gate(&noisy(3), &noisy(3));
    assert_eq!(few.status, 4);
    let asked = few.err.split_once("--repeat ").unwrap().1.split(',').next().unwrap().parse().unwrap();
    assert_eq!(gate(&noisy(asked), &noisy(asked)).status, 0);
}

#[test]
fn every_point_needs_a_like_partner() {
    let at = |depth: u32| runs(json!({"point": {"depth": depth}}), &STEADY);
    assert_refused(&(at(1) + &at(2)), &at(1), "b lacks stress depth=2");
    assert_refused(&at(1), &(at(1) + &at(2)), "a has no baseline for stress depth=2");
    let on =
        |transport, bytes| runs(json!({"transport": transport, "options": {"req_bytes": bytes}}), &STEADY);
    assert_refused(&on("rds-tcp", 64), &on("soft", 64), "workloads or transports differ");
    assert_refused(&on("rds-tcp", 4096), &on("rds-tcp", 64), "workloads or transports differ");
    let timed = plain(&STEADY).replace("\"seconds\"", "\"rtt_us\":{\"p99\":9},\"seconds\"");
    assert_refused(&timed, &plain(&STEADY), "lacks the round trips");
    let unsound = gate(&(at(1) + &runs(json!({"point": {"depth": 2}}), &[-1.0])), &(at(1) + &at(2)));
    has(&unsound.err, "without a sound run in both files: stress depth=2");
    assert_eq!(unsound.status, 4);
}

#[test]
fn a_failed_run_counts_beside_a_suite() {
    let suite = r#"{"type":"start","test":"suite"}
        {"type":"test","name":"traffic/soft/ping-pong","result":"pass"}
        {"type":"summary","ok":true,"tests":{"pass":1}}
        "#;
    let with = |rates: &[f64]| format!("{suite}{}", plain(rates));
    assert_refused(&with(&STEADY), &with(&[-1.0]), "1 run in b failed");
    assert_refused(suite, &with(&[-1.0]), "1 run in b failed");
    assert_refused(&with(&STEADY), &with(&[500.0; 3]), "regression of more than 2%");
    assert_refused(&with(&STEADY), &plain(&STEADY), "b lacks the suite");
    assert_refused(&with(&STEADY), suite, "no sound partners");
    let broken = suite.replace("\"ok\":true", "\"ok\":false,\"status\":1,\"error\":\"no tidy-up\"");
    assert_refused(suite, &broken, "no tidy-up");
}

#[test]
fn ok_does_not_outweigh_what_else_was_recorded() {
    let sound = plain(&STEADY);
    let beside_ok = |fields: &str| sound.replacen("\"ok\":true", &format!("\"ok\":true,{fields}"), 1);
    let fault = r#"{"type":"event","event":"fault","fault":"lost","task":0,"text":"lost one"}"#;
    for file in [
        beside_ok(r#""faults":{"lost":2}"#),
        beside_ok(r#""peer":{"ok":true,"faults":{"corrupt":1}}"#),
        beside_ok(r#""peer":{"ok":false,"status":1,"error":"an oops"}"#),
        beside_ok(r#""status":1"#),
        beside_ok(r#""error":"stalled""#),
        format!("{fault}\n{sound}"),
    ] {
        assert_refused(&sound, &file, "1 run in b failed");
        has(&verdict(&file), "FAILED");
    }
}

#[test]
fn a_failed_check_or_a_cut_record_after_sound_runs_does_not_pass() {
    let sound = plain(&STEADY);
    let check = json!({"type": "check", "ok": false, "name": "db1"});
    assert_refused(&sound, &format!("{sound}{check}\n"), "db1 is not ready");
    let cut = format!("{sound}{{\"type\":\"start\",\"te");
    assert_refused(&sound, &cut, "this record is cut off");
    has(&verdict(&cut), "CUT OFF");
}

#[test]
fn a_search_that_found_no_rate_has_not_passed() {
    let search = r#"{"type":"start","search":"trial","point":{"rate":8}}
        {"type":"summary","ok":false,"status":4,"error":"gate missed","seconds":1,"rate":8}
        {"type":"event","event":"rate_found","test":"stress","rate":null}
        "#;
    has(&verdict(search), "MISSED A GATE");
    has(&gate(search, search).err, "found no rate");
}

#[test]
fn a_sweep_that_was_killed_between_two_runs_is_cut_off() {
    let line = "--local --transport soft --sweep=q=64..128 --repeat 2 --count 20 --json";
    let recorded = support::run(line).is_healthy().stdout.clone();
    let without = |field: &str| {
        String::from_iter(recorded.lines().map(|line| {
            let mut record: Value = serde_json::from_str(line).unwrap();
            record.as_object_mut().unwrap().remove(field);
            format!("{record}\n")
        }))
    };
    // Release 3.0.0 wrote the command line, and no position in the sweep.
    for file in [without("command_line"), without("sweep")] {
        let states = after_each_run(&file);
        let (whole, cut) = states.split_last().unwrap();
        assert_eq!(cut.len(), 3);
        has(&verdict(&whole.repeat(2)), "PASSED");
        for (cut, run) in cut.iter().zip(1..) {
            for file in [cut.clone(), format!("{whole}{cut}"), format!("{cut}{whole}")] {
                has(&verdict(&file), "CUT OFF");
            }
            let result = gate(cut, cut);
            has(result.err.lines().last().unwrap(), &format!("the sweep stops here, at run {run} of 4"));
            assert_eq!(result.status, 4);
        }
    }
}

#[test]
fn a_mesh_that_was_killed_between_two_runs_is_cut_off() {
    let links = ["n1", "n2"].map(|to| runs(json!({"point": {"from": "n0", "to": to}}), &[1000.0])).concat();
    let whole = links.clone() + &runs(json!({"test": "mesh"}), &[1.0]);
    for file in [format!("{whole}{whole}{links}"), format!("{links}{whole}")] {
        assert_refused(&whole.repeat(2), &file, "the mesh stops here");
        has(&verdict(&file), "CUT OFF");
    }
}
