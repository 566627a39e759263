//! Results that cannot be written never pass for results that were.

use std::fs::File;
use std::process::Stdio;

use crate::support::{command, start};

const LOCAL: &str = "--local --transport soft --warmup 0";

#[test]
fn a_full_stdout_fails_every_command() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/results/run.jsonl");
    for arguments in [
        format!("{LOCAL} --count 10"),
        format!("{LOCAL} --count 10 --json"),
        format!("{LOCAL} --count 10 --min-rate 1e12"),
        "mesh --launcher local --hosts 127.0.0.1,127.0.0.2 -- --transport soft --count 10".into(),
        format!("compare {file} {file}"),
        format!("report {file} -o -"),
        "--help".into(),
    ] {
        let output = command(&arguments).stdout(File::create("/dev/full").unwrap()).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{arguments}: {errors}");
        assert!(errors.contains("cannot write standard output: No space left"), "{arguments}: {errors}");
    }
}

#[test]
fn an_endless_run_ends_without_an_error_when_its_only_reader_has_gone() {
    for options in ["", "-z", "--json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut program = crate::support::command_behind(
            "timeout -s KILL 120",
            crate::support::BINARY,
            &format!("{LOCAL} {options}"),
        );
        let output = program.stdout(Stdio::from(writer)).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{options}");
    }
}

#[test]
fn a_file_that_cannot_be_written_is_named_while_the_run_goes_on() {
    for option in ["--output", "--hdr-log"] {
        let process = start(&format!("{LOCAL} {option} /dev/full"));
        process.wait_for("the warning", |output| {
            output.stderr.find("results are being lost: cannot write /dev/full")
        });
        process.signal(nix::sys::signal::Signal::SIGTERM);
        assert_ne!(process.finish().status, Some(0));
    }
}
