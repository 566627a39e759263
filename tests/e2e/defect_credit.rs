//! The rule in `tests/defects/credit`, on records that are written for it.

use rds_stress::testing::{FailureReason, Record, TestRecord, TestResult};

use crate::support::{Process, command_behind};

/// Each letter is a try: a pass, a flaky or a listed one, or a failure by an assertion, a time-out, a missed
/// precondition or an assertion while the defect never struck.
fn record(letter: char) -> Record {
    let failure = match letter {
        'A' | '0' => Some(FailureReason::Assertion),
        'T' => Some(FailureReason::Timeout),
        'P' => Some(FailureReason::Precondition),
        _ => None,
    };
    let test = TestRecord {
        name: "g/tcp/case".into(),
        result: if failure.is_some() { TestResult::Fail } else { TestResult::Pass },
        flaky: (letter == 'f').then(|| "it stuck".into()),
        listed: letter == 'l',
        failure,
        ..TestRecord::default()
    };
    Record::Test(test.into())
}

fn claim(without_defect: &str, with_defect: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (defect, tries) in [("none", without_defect), ("bug", with_defect)] {
        for (letter, number) in tries.chars().zip(1..) {
            let path = |kind| folder.path().join(format!("{defect}.{number}.{kind}"));
            std::fs::write(path("jsonl"), serde_json::to_string(&record(letter)).unwrap() + "\n").unwrap();
            std::fs::write(path("hits"), if letter == '0' { "0" } else { "3" }).unwrap();
        }
    }
    let mut shell = command_behind("", "bash", "-euc");
    shell.arg(r#"source "$0"; standings >standings; claims bug"#);
    shell.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/defects/credit")).current_dir(&folder);
    Process::spawn(shell).finish().is_healthy().stdout.trim().trim_start_matches("g/tcp/case ").into()
}

#[test]
fn a_steady_test_finds_a_defect_by_failing_twice_while_it_strikes() {
    assert_eq!(claim(".....", "A"), "pending");
    assert_eq!(claim(".....", "AT"), "found");
    assert_eq!(claim(".....", "A."), "failed in only 1 of 2 tries");
    assert_eq!(claim(".....", "A0"), "failed in only 1 of 2 tries");
    assert_eq!(claim(".....", "P"), "failed only by the reason precondition");
    assert_eq!(claim(".....", "f"), "");
}

#[test]
fn a_test_that_can_fail_without_a_defect_needs_many_tries_on_both_sides() {
    for racy in ["A...........", "f...........", "llllllllllll"] {
        assert_eq!(claim(&racy[..5], "AAAAAAAA"), "");
        assert_eq!(claim(racy, "AAAAAAA"), "pending");
        assert_eq!(claim(racy, "AAAAAAAA"), "found");
    }
    assert_eq!(claim("AAAAAAA.....", "AAAAAAAA"), "");
}
