//! Which files of JSON records are read, and which are refused.

use std::process::Command;

use serde_json::Value;

use super::{Finished, RUN, has, rds_stress};

#[test]
fn every_way_of_keeping_json_reads_the_same() {
    let records: Vec<Value> = RUN.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let expected = rds_stress("compare a b", RUN, RUN).out;
    has(&expected, "100,000/s");
    for kept in [
        format!("\u{feff}{}", RUN.replace('\n', "\r\n\r\n")).into_bytes(),
        records.iter().map(|record| format!("{record:#}\n")).collect::<String>().into_bytes(),
        serde_json::to_vec_pretty(&records).unwrap(),
        format!("```json\n// saved\n{}```\n", RUN.replace(":100000,", ":100000.0,")).into_bytes(),
        format!("{{\"type\":\"later\"}}\n{RUN}").into_bytes(),
        format!("\u{feff}{RUN}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{RUN}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        RUN.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        RUN.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        let result = rds_stress("compare a b", kept, RUN);
        assert_eq!((&result.out, result.err.as_str()), (&expected, ""));
    }
}

#[test]
fn a_cut_off_run_gives_its_whole_intervals_and_says_so() {
    let result = rds_stress("compare a b", RUN, &RUN[..RUN.len() - 30]);
    assert_eq!(result.status, 0);
    has(&result.err, "b:4: this record is cut off");
    has(&result.out, "mean rtt");
}

#[test]
fn anything_else_is_refused_with_file_and_line() {
    for (content, message) in [
        (String::new(), "b:1: the file is empty"),
        (format!("{RUN}oops\n"), "b:5: expected a JSON record"),
        (RUN.replace("\"at\":1.0", "\"at\":?"), "b:3: broken JSON"),
        (RUN.replace("\"schema\":1", "\"schema\":2"), "b:1: this run has schema 2"),
        (
            RUN.replace("\"ok\":true", "\"ok\":true,\"faults\":{\"lost\":\"3\"}"),
            "b:4: cannot read this summary record",
        ),
        ("1 2 (average)".into(), "b:1: expected 9 numbers"),
    ] {
        let result = rds_stress("compare a b", RUN, content);
        assert_eq!(result.status, 1);
        has(&result.err, message);
    }
}

/// Runs a shell command in which `$0` is the program, with 1 GiB of address space.
fn capped(script: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("run"), RUN).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -v 1048576; {script}"), env!("CARGO_BIN_EXE_rds-stress")]);
    let output = shell.current_dir(&folder).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { status: output.status.code().unwrap(), out, err }
}

#[test]
fn endless_and_huge_files_are_refused_in_bounded_memory() {
    for (script, status, message) in [
        ("$0 report /dev/zero", 1, "more than 32 MiB of zeros"),
        ("yes | $0 report -", 1, "no result in more than 250000 lines"),
        ("(cat run; yes '') | $0 report -", 1, "no result in more than 250000 lines"),
        ("tr '\\0' x </dev/zero | $0 report -", 1, "input:1: this line is longer than 8 MiB"),
        ("(printf '{\"a\":['; yes 1,) | $0 report -", 1, "input:1: this record is longer than 8 MiB"),
        ("truncate -s 3G run; $0 compare run run", 1, "run is larger than 2 GiB"),
        ("cp run big; truncate -s 3G big; $0 report run -o big", 2, "big holds results"),
    ] {
        let result = capped(script);
        has(&result.err, message);
        assert_eq!(result.status, status, "{script}");
    }
}

#[test]
fn deep_nesting_and_long_names_are_refused_with_their_line() {
    let nested = |depth: usize| {
        format!(
            "{RUN}{{\"type\":\"summary\",{}\"ok\":true{}",
            "\"peer\":{".repeat(depth - 1),
            "}".repeat(depth)
        )
    };
    let labelled = |length| RUN.replace("\"label\":null", &format!("\"label\":\"{}\"", "[".repeat(length)));
    for (within, beyond, message) in [
        (nested(16), nested(17), "b:5: this record is nested more than 16 levels deep"),
        (labelled(1024), labelled(1025), "is longer than 1024 bytes"),
    ] {
        assert_eq!(rds_stress("compare a b", RUN, within).status, 0);
        has(&rds_stress("compare a b", RUN, &beyond).err, message);
        assert_eq!(rds_stress("report -o a b", beyond, RUN).status, 2);
    }
}

#[test]
fn a_line_of_many_records_may_be_longer_than_a_record() {
    let interval = format!(r#"{{"type":"interval","seconds":1,"rate":7,"time":"{}"}},"#, "x".repeat(10_000));
    let result = rds_stress("compare a b", format!("[{}", interval.repeat(2500)), RUN);
    has(&result.err, "no summary after 2500.0 s");
}
