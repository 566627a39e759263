//! Running `rds-stress check`, and reading its record.

use serde_json::Value;

use super::{Output, run};

/// The record of a check, whose verdict must be that of the exit status.
#[track_caller]
pub(crate) fn record(output: Output) -> Value {
    let record: Value = serde_json::from_str(&output.stdout).unwrap();
    let status = record["status"].as_i64().unwrap();
    output.exits(status as i32);
    assert_eq!(record["type"], "check");
    assert_eq!(record["ok"], status == 0);
    assert_eq!(record["error"].is_null(), status == 0);
    record
}

#[track_caller]
pub(crate) fn check(options: &str) -> Value {
    record(run(&format!("check --json {options}")))
}

#[track_caller]
pub(crate) fn assert_contains(value: &Value, part: &str) {
    assert!(value.to_string().contains(part), "no {part:?} in {value}");
}
