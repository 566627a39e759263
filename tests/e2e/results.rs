//! `compare` and `report` through the real binary, on files as people keep them. Each module tests
//! one job, and this file has what they share.

mod compare;
mod fabric;
mod gate;
mod large_mesh;
mod page;
mod reading;
mod report;
mod running;
mod tables;
mod verdicts;

use std::process::Command;

use serde_json::{Value, json};

const RUN: &str = include_str!("../data/results/run.jsonl");
const CLASSIC: &str = include_str!("../data/results/classic.txt");

struct Finished {
    status: i32,
    out: String,
    err: String,
}

/// Runs a command line in a folder that holds the files `a` and `b`, which must survive it.
fn rds_stress(line: &str, a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a"), &a).unwrap();
    std::fs::write(folder.path().join("b"), b).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rds-stress"));
    let output = command.args(line.split(' ')).current_dir(&folder).output().unwrap();
    assert!(std::fs::read(folder.path().join("a")).unwrap() == a.as_ref());
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { status: output.status.code().unwrap(), out, err }
}

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// The text with single spaces between its words, however it was aligned and wrapped.
fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// One run for each rate; a negative rate is a run that failed.
fn runs(mut start: Value, rates: &[f64]) -> String {
    start["type"] = "start".into();
    let summary = |rate: f64| json!({"type": "summary", "ok": rate > 0.0, "seconds": 1, "rate": rate.abs()});
    rates.iter().map(|rate| format!("{start}\n{}\n", summary(*rate))).collect()
}

fn plain(rates: &[f64]) -> String {
    runs(json!({"options": {"depth": 1, "port": rates[0]}}), rates)
}
