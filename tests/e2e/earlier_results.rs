//! A file's earlier results are never destroyed by a mistake, and never pass for new ones.

use std::fs::{self, File, read_to_string};
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::ends::listen;
use crate::support::{command, run, start, wait_until};

const LOCAL: &str = "--local --transport soft --warmup 0";
const MESH: &str = "mesh --hosts 127.0.0.1,127.0.0.2";
const RESULTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/results/run.jsonl");

fn paths<const N: usize>(folder: &TempDir, names: [&str; N]) -> [String; N] {
    names.map(|name| folder.path().join(name).display().to_string())
}

#[test]
fn commands_that_measure_nothing_cost_no_results_however_often_they_run() {
    let folder = TempDir::new().unwrap();
    let [file, previous] = paths(&folder, ["file", "file.previous"]);
    for (sound, mistaken) in [
        (format!("{LOCAL} --count 10 --output {file}"), format!("{LOCAL} --max-memory 1k --output {file}")),
        (format!("{LOCAL} --count 10 --hdr-log {file}"), format!("{LOCAL} --max-memory 1k --hdr-log {file}")),
        (
            format!("{MESH} --launcher local --output {file} -- --transport soft --count 10"),
            format!("{MESH} --launcher local --program /bin/false --output {file}"),
        ),
        (
            format!("suite --transport soft --only traffic/soft/ping-pong --junit {file}"),
            format!("suite --junit {file} --output /dev/null/records"),
        ),
        (format!("report {RESULTS} -o {file}"), format!("report {RESULTS}.missing -o {file}")),
    ] {
        fs::write(&file, "").unwrap();
        run(&sound).exits(0);
        let results = read_to_string(&file).unwrap();
        for _ in 0..2 {
            run(&mistaken).exits(1);
            assert_eq!(read_to_string(&previous).unwrap(), results, "{mistaken}");
            assert_ne!(read_to_string(&file).unwrap(), results, "{mistaken}");
        }
    }
}

#[test]
fn a_file_has_one_writer_and_is_not_stale_when_that_is_killed() {
    let folder = TempDir::new().unwrap();
    let [file, log] = paths(&folder, ["file", "log"]);
    fs::copy(RESULTS, &file).unwrap();
    fs::write(&log, "an earlier log").unwrap();
    let passive = listen(&format!("--output {file} --hdr-log {log}"));
    passive.port();
    for second in [format!("{LOCAL} --count 10 --output {file}"), format!("report {RESULTS} -o {log}")] {
        run(&second).exits(2).complains("another rds-stress is writing");
    }
    passive.signal(Signal::SIGKILL);
    passive.finish();
    assert!(!read_to_string(&file).unwrap().contains("summary"));
    assert_eq!(read_to_string(&log).unwrap(), "");
    assert_eq!(read_to_string(format!("{file}.previous")).unwrap(), read_to_string(RESULTS).unwrap());
    run(&format!("{LOCAL} --count 10 --output {file}")).is_healthy();
}

#[test]
fn a_junit_file_is_red_until_the_suite_has_ended() {
    let folder = TempDir::new().unwrap();
    let [file] = paths(&folder, ["junit.xml"]);
    let suite = start(&format!(
        "suite --transport soft --repeat 100000 --only traffic/soft/ping-pong --junit {file}"
    ));
    wait_until("a test is in the file", || read_to_string(&file).is_ok_and(|xml| xml.contains("ping-pong")));
    suite.signal(Signal::SIGKILL);
    suite.finish();
    let xml = read_to_string(&file).unwrap();
    assert!(xml.contains(r#"errors="1""#) && xml.contains("<error "), "{xml}");
}

#[test]
fn one_file_under_two_names_is_refused_before_anything_is_changed() {
    let folder = TempDir::new().unwrap();
    let [old, hard, soft, new, dangling] = paths(&folder, ["old", "hard", "soft", "new", "dangling"]);
    let [roundabout] = paths(&folder, ["./new"]);
    fs::write(&old, "127.0.0.1\n127.0.0.2\n").unwrap();
    fs::hard_link(&old, &hard).unwrap();
    symlink("old", &soft).unwrap();
    symlink("new", &dangling).unwrap();
    for arguments in [
        format!("{LOCAL} --count 10 --output {old} --hdr-log {hard}"),
        format!("{LOCAL} --count 10 --output {new} --hdr-log {dangling}"),
        format!("{LOCAL} --count 10 --output {old} --hdr-log {old}.previous"),
        format!("suite --transport soft --output {new} --junit {roundabout}"),
        format!("suite --transport soft --expect-fail {old} --output {hard}"),
        format!("mesh --launcher local --hostfile {old} --output {soft}"),
        format!("report {old} -o {soft}"),
    ] {
        run(&arguments).exits(2).complains("name one file");
        assert_eq!(read_to_string(&old).unwrap(), "127.0.0.1\n127.0.0.2\n", "{arguments}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 4, "{arguments}");
    }
}

#[test]
fn links_devices_and_standard_output_are_written_through() {
    let folder = TempDir::new().unwrap();
    let [file, link] = paths(&folder, ["file", "link"]);
    fs::write(&file, "earlier\n").unwrap();
    symlink("file", &link).unwrap();
    run(&format!("{LOCAL} --count 10 --output {link}")).is_healthy();
    assert!(fs::symlink_metadata(&link).unwrap().is_symlink());
    assert_eq!(read_to_string(format!("{file}.previous")).unwrap(), "earlier\n");

    let before = read_to_string(&file).unwrap();
    let appending = File::options().append(true).open(&file).unwrap();
    let status = command(&format!("{LOCAL} --count 10 --output /dev/stdout")).stdout(appending).status();
    assert!(status.unwrap().success());
    assert!(read_to_string(&file).unwrap().strip_prefix(&before).unwrap().contains(r#""type":"summary""#));

    run(&format!("{LOCAL} --count 10 --output /dev/null --hdr-log /dev/null")).is_healthy();
    let piped = run("suite --transport soft --only traffic/soft/ping-pong --junit /dev/stdout");
    assert_eq!(piped.exits(0).stdout.matches("<testsuites>").count(), 1);
}
