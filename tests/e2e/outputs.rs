//! What a run writes for programs, and reading it back.

use std::fs::read_to_string;

use hdrhistogram::Histogram;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use nix::sys::signal::Signal;
use rds_stress::testing::{Record, Role};
use serde_json::Value;

use crate::ends::{Ends, listen, local};
use crate::support;
use crate::support::Output;

#[test]
fn json_has_the_promised_fields_and_both_ends_results() {
    let [active, passive] = Ends::start("--json --label tuned --rate 5000 --count 100", "--json").finish();
    for (end, role) in [(&active, Role::Active), (&passive, Role::Passive)] {
        let start = end.is_healthy().starts().remove(0);
        assert_eq!((start.schema, start.role, start.label.as_deref()), (1, role, Some("tuned")));
        assert!([start.local, start.peer].iter().all(|host| host.kernel.is_some() && host.version.is_some()));
        let summary: Value = serde_json::from_str(end.stdout.lines().last().unwrap()).unwrap();
        let promised = "ok error transport seconds requests_sent requests_received acks_received rdma_bytes_in \
            rdma_bytes_out retries resets faults/lost faults/duplicated faults/reordered faults/corrupt \
            rtt_us/min rtt_us/mean rtt_us/p50 rtt_us/p99 rtt_us/p99_9 rtt_us/max corrected_rtt_us/p99 peer/ok";
        for field in promised.split_whitespace() {
            assert!(summary.pointer(&format!("/{field}")).is_some(), "{field} in {end}");
        }
    }
    assert_eq!(active.summary().peer.unwrap().totals, passive.summary().totals);
}

#[test]
fn json_ends_with_a_summary_that_has_the_status_however_the_command_fails() {
    for (arguments, status) in [
        ("--no-such-option", 2),
        ("--local -t 0", 2),
        ("--reset", 2),
        ("-r 127.0.0.1 -s ::1", 2),
        ("-r 127.0.0.1 -p 0 --accept-timeout 10ms", 1),
        ("--local --transport rds-ib -r 127.0.0.1", 1),
        ("--local --transport soft --max-memory 1k", 1),
        ("--local --transport soft --output /dev/null/results", 1),
        ("--local --transport soft --count 10 --output /dev/full", 1),
        ("--local --transport soft --inject duplicate=1", 1),
        ("--local --transport soft --count 10 --min-rate 1g", 4),
    ] {
        let run = support::run(&format!("--json {arguments}"));
        let summary = run.exits(status).summary();
        assert_eq!((summary.ok, i32::from(summary.status.0)), (false, status), "{run}");
        assert!(summary.error.is_some_and(|error| !error.is_empty()), "{run}");
    }
}

#[test]
fn a_missed_gate_does_not_hide_that_results_were_lost() {
    let run = local("--count 10 --min-rate 1g --output /dev/full");
    run.exits(1).complains("gate missed").complains("cannot write /dev/full");
}

#[test]
fn a_result_file_is_written_as_the_run_goes_and_survives_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let (file, page) = (folder.path().join("run.jsonl"), folder.path().join("page.html"));
    let passive = listen("");
    let active = crate::ends::call(&passive, &format!("--interval 50ms --output {}", file.display()));
    support::wait_until("intervals are in the file", || {
        read_to_string(&file).is_ok_and(|text| text.matches(r#""type":"interval""#).count() > 3)
    });
    active.signal(Signal::SIGKILL);
    active.finish().prints("tsks");
    support::run(&format!("report {} -o {}", file.display(), page.display())).exits(0);
    assert!(read_to_string(page).unwrap().contains("<svg"));
}

#[test]
fn a_result_file_has_the_records_of_stdout() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = local(&format!("--json --count 100 --output {}", file.path().display()));
    let stored = Output { stdout: read_to_string(file.path()).unwrap(), ..run.clone() };
    assert_eq!(stored.records(), run.is_healthy().records());
    assert!(matches!(stored.records().last(), Some(Record::Summary(_))));
}

#[test]
fn the_hdr_log_reads_back_to_the_summarys_distribution() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run =
        local(&format!("--json --rate 2000 --count 400 --interval 50ms --hdr-log {}", file.path().display()));
    let traffic = run.is_healthy().summary().traffic;
    let log = std::fs::read(file.path()).unwrap();
    for (tag, latency) in
        [(None, &traffic.rtt_us), (Some("corrected"), traffic.corrected_rtt_us.as_ref().unwrap())]
    {
        let (mut sum, mut parts) = (Histogram::<u64>::new(3).unwrap(), 0);
        for entry in IntervalLogIterator::new(&log) {
            if let LogEntry::Interval(interval) = entry.unwrap()
                && interval.tag().map(|tag| tag.as_str()) == tag
            {
                let bytes = from_base64(interval.encoded_histogram());
                let part: Histogram<u64> = hdrhistogram::serialization::Deserializer::new()
                    .deserialize(&mut bytes.as_slice())
                    .unwrap();
                sum.add(part).unwrap();
                parts += 1;
            }
        }
        assert_eq!((sum.len(), parts), (400, run.intervals().len()));
        let ratio = sum.value_at_quantile(0.5) as f64 / 1e3 / latency.p50.unwrap();
        assert!((0.98..1.02).contains(&ratio), "the medians differ by a factor of {ratio}");
    }
}

/// hdrhistogram's parser leaves this step to its caller.
fn from_base64(text: &str) -> Vec<u8> {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let digits = text.trim_end_matches('=').chars().map(|digit| DIGITS.find(digit).unwrap() as u8);
    let bits: Vec<u8> = digits.flat_map(|digit| (0..6).rev().map(move |bit| digit >> bit & 1)).collect();
    bits.chunks_exact(8).map(|bits| bits.iter().fold(0, |byte, bit| byte << 1 | bit)).collect()
}

#[test]
fn a_sweep_is_drawn_and_compared_from_its_own_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let (file, page) = (path("sweep.jsonl"), path("page.html"));
    local(&format!("--sweep q=64,128 --repeat 2 --count 200 --label <b>old --output {file}")).is_healthy();
    support::run(&format!("report {file} -o {page}")).is_healthy();
    let html = read_to_string(page).unwrap();
    assert!(html.contains("<svg") && html.contains("&lt;b&gt;old") && !html.contains("<b>old"));
    support::run(&format!("compare {file} {file}")).exits(0).prints("128");
}

#[test]
fn compare_finds_a_real_regression_against_saved_classic_output() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let (before, after) = (path("before.txt"), path("after.jsonl"));
    std::fs::write(&before, &local("--count 2000").is_healthy().stdout).unwrap();
    local(&format!("--count 3 --rate 2 --output {after}")).is_healthy();
    support::run(&format!("compare {before} {after} --fail-on-regression 10")).exits(4);
}

#[test]
fn a_usage_error_keeps_earlier_results_beside_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (path, old) = (file.path().display(), "old results\n".repeat(10_000));
    std::fs::write(&file, &old).unwrap();
    support::run(&format!("--local -t 0 --output {path}")).exits(2);
    let previous = format!("{path}.previous");
    assert_eq!(std::fs::read_to_string(&previous).unwrap(), old);
    std::fs::remove_file(previous).unwrap();
    support::run(&format!("--local --transport soft --count 10 --output {path}")).exits(0);
    assert!(!std::fs::read_to_string(&file).unwrap().contains("old results"));
}

#[test]
fn a_sweep_says_which_rates_were_not_reached() {
    let sweep = support::run("--local --transport soft --sweep rate=1g --count 10").exits(0).stdout.clone();
    assert!(sweep.contains("times corrected; the rate was NOT REACHED"), "{sweep}");
}
