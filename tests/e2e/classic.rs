//! What scripts written for the C tool rely on: its lines, its spellings and its exit statuses.

use std::net::TcpListener;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::ends::{Ends, local, own_address};
use crate::support;
use crate::support::{Output, Process};

const HEADER: &str = "tsks   tx/s   rx/s  tx+rx K/s    mbi K/s    mbo K/s tx us/c   rtt us cpu %";

/// Stdout without the rows, and without the silences that a busy machine can cause.
fn fixed_lines(output: &Output) -> Vec<&str> {
    let is_row = |line: &str| line.split_whitespace().filter(|word| word.parse::<f64>().is_ok()).count() == 9;
    let is_silence = |line: &str| line.starts_with("outage") || line.starts_with("starved");
    output.stdout.lines().filter(|line| !is_row(line) && !is_silence(line)).collect()
}

#[test]
fn the_c_tools_options_give_its_lines_and_one_that_names_the_transport() {
    let passive = support::start("-p 0 -t 9 -q 4k -T 100");
    let port = passive.port();
    let mut command = support::command(&format!("-s 127.0.0.1 -p {port} -t 2 -T 2"));
    command.env("RDS_STRESS_TRANSPORT", "soft");
    let [active, passive] = Ends { active: Process::spawn(command), passive }.finish();

    let (active_lines, passive_lines) = (fixed_lines(&active), fixed_lines(&passive));
    assert_eq!(active_lines[0], format!("connecting to 127.0.0.1:{port}"));
    assert_eq!(passive_lines[0], format!("waiting for incoming connection on 0.0.0.0:{port}"));
    assert!(passive_lines[1].starts_with("accepted connection from 127.0.0.1:"), "{passive}");
    for (end, lines) in [(&active, &active_lines[1..]), (&passive, &passive_lines[2..])] {
        assert!(lines[0].contains("soft"), "{end}");
        let rule = "-".repeat(45);
        assert_eq!(
            lines[1..],
            ["negotiated options, tasks will start in 2 seconds", "Starting up....", HEADER, &rule]
        );
        let average = end.is_healthy().average();
        assert_eq!([average[0], average[4], average[5], average[8]], [2.0, 0.0, 0.0, -1.0], "{end}");
        assert!(average[3] > 0.0 && average[7] > 0.0, "{end}");
    }
}

/// The lines after the table, without the doubts that a busy machine can cause.
fn closing_lines(output: &Output) -> Vec<&str> {
    let after = output.stdout.lines().skip_while(|line| !line.ends_with("(average)")).skip(1);
    after.filter(|line| !line.starts_with("warning:") && !line.starts_with("outages:")).collect()
}

#[test]
fn a_healthy_run_ends_with_the_percentiles_that_it_can_tell_and_its_verdict() {
    for (options, figures, verdict) in [
        ("--count 5", "min max", "5 requests answered; headers and order verified, data not (-v)"),
        (
            "--count 1000 -v",
            "min p50 p90 p99 max",
            "1,000 requests answered; headers, order and data verified",
        ),
    ] {
        let run = local(options);
        let [percentiles, last] = closing_lines(run.is_healthy())[..] else { panic!("{run}") };
        let names = percentiles.strip_prefix("rtt us:").unwrap().split_whitespace().step_by(2);
        assert_eq!(Vec::from_iter(names).join(" "), figures);
        assert_eq!(last, format!("passed on soft (no kernel RDS): {verdict}"));
        assert!(run.stdout.trim_end().ends_with(last) && !run.stdout.contains("too few"), "{run}");
    }
    local("--count 5 --show-latency").is_healthy().prints("p99.99").prints("too few").prints("\nthe peer\n");
}

#[test]
fn a_gate_on_a_percentile_that_the_run_cannot_tell_is_doubted() {
    let run = local("--count 100 --max-rtt p90=100s --max-rtt p99.9=100s --max-rtt max=100s");
    run.is_healthy().prints("--max-rtt p99.9 was judged by 100 round trips, and takes 10000");
    assert_eq!(run.stdout.matches("was judged by").count(), 1, "{run}");
}

#[test]
fn the_last_line_claims_only_what_was_verified() {
    let failed = local("--count 100 --keep-going --inject duplicate=1");
    let last = failed.exits(1).prints("found here:").stdout.lines().last().unwrap();
    assert!(last.starts_with("failed on soft") && !last.contains("verified"), "{failed}");
    local("--count 100 --min-rate 1g").exits(4).prints("\nmissed a gate on soft");
    crate::flows::local("", &["a: -v", "b: -t 1"]).is_healthy().prints("data only in a\n");
}

#[test]
fn tsks_and_average_are_each_on_one_line_whatever_else_is_shown() {
    let shown = "--show-latency --per-task --show-histogram";
    let options =
        "--show-params --count 400 --rate 2000 --interval 50ms -t 2 -D 4k --async --rdma-key-o-meter";
    for end in Ends::start(&format!("{shown} {options} --inject send-error=5%"), shown).finish() {
        end.is_healthy()
            .prints("p99.9")
            .prints("slowest: task")
            .prints("RTT histogram")
            .prints("key-o-meter");
        for word in ["tsks", "average"] {
            assert_eq!(end.stdout.lines().filter(|line| line.contains(word)).count(), 1, "{word} in {end}");
        }
    }
}

#[test]
fn the_summary_option_leaves_out_the_rows_and_the_rule_at_both_ends() {
    for end in Ends::start("-z --count 200 --rate 1000 --interval 20ms", "").finish() {
        let mut table = end.is_healthy().stdout.lines().skip_while(|line| *line != HEADER);
        assert!(table.find(|line| line.starts_with([' ', '-'])).unwrap().ends_with("(average)"), "{end}");
    }
}

#[test]
fn perfdata_rows_have_as_many_fields_as_their_header() {
    let run = local("--show-perfdata --count 200 --rate 1000 --interval 20ms");
    let lines = run.is_healthy().stdout.lines().filter(|line| line.starts_with("::"));
    let widths: Vec<_> = lines.map(|line| line.split(',').count()).collect();
    assert!(widths.len() > 1 && widths.iter().all(|width| *width == widths[0]), "{run}");
}

#[test]
fn the_histogram_holds_every_round_trip() {
    let run = local("--show-histogram --count 777");
    let rows = run.is_healthy().stdout.lines().filter(|line| line.starts_with('['));
    let count = |row: &str| row.split("\t\t").nth(1).unwrap().trim().parse::<u64>().unwrap();
    assert_eq!(rows.map(count).sum::<u64>(), 777, "{run}");
}

#[test]
fn outliers_go_to_stderr_in_decimal() {
    let run = local("--count 3 --inject delay=1 --show-outliers 1000");
    let micros = |line: &str| line.strip_prefix("Found RTT = ")?.strip_suffix(" us")?.parse::<u64>().ok();
    assert_eq!(run.exits(0).stderr.lines().filter(|line| micros(line) > Some(1000)).count(), 3, "{run}");
}

#[test]
fn options_can_be_spelled_as_getopt_allows() {
    for spelling in [
        "-q 2048 -d 16 -t 2 -v -o",
        "-q2k -d16 -vot2",
        "--req-bytes=2K --depth=0x10 --tasks 02 --verify --one-way",
        "--req 0x800 --dep 020 --ta=2 --ver --one",
        "-q 1m -q 2k -d 1 -d 16 -t 2 -a 0 -vv -o",
    ] {
        let options = local(&format!("--json --count 8 {spelling}")).is_healthy().starts().remove(0).options;
        let chosen =
            ["req_bytes", "ack_bytes", "depth", "tasks", "verify", "one_way"].map(|key| &options[key]);
        assert_eq!(json!(chosen), json!([2048, 63, 16, 2, true, true]), "{spelling}");
    }
}

#[test]
fn a_usage_error_names_the_option_and_exits_2() {
    for (options, named) in [
        ("-t 0", "-t"),
        ("-d 65536", "-d"),
        ("-q 62", "at least 63"),
        ("-q 2m", "1 MiB"),
        ("-q 12x", "--req-bytes"),
        ("-D 1m -I 2", "1 MiB"),
        ("-M 3", "RDMA mode"),
        ("-Q 256", "--tos"),
        ("--rdma-cache-mrs 1 --rdma-use-once 1", "choose one"),
        ("-D 4k --async --rdma-use-fence 0", "software fence"),
        ("--inject corrupt=1%", "add -v"),
        ("--sweep t=1,2", "add -T"),
        ("stray -T 1", "stray"),
    ] {
        assert_eq!(local(options).exits(2).complains(named).stdout, "", "{options}");
    }
}

#[test]
fn a_client_that_came_early_retries_and_the_tasks_take_the_ports_above_the_control_port() {
    let address = own_address();
    let is_free = |port| TcpListener::bind((address, port)).is_ok();
    let port = (5000..9000).find(|port| (*port..port + 3).all(is_free)).unwrap();
    let client = format!("--transport soft -s {address} -p {port} -t 2 --warmup 0");
    support::run(&client).exits(1).complains("start rds-stress there first");

    let active = support::start(&format!("{client} --connect-retries 100"));
    active.wait_for_text("Connection refused - retrying.");
    let passive = support::start(&format!("-r {address} -p {port}"));
    passive.wait_for_text(HEADER);
    assert!(!is_free(port + 1) && !is_free(port + 2));
    active.wait_for_text("\n   2 ");
    active.signal(Signal::SIGINT);
    for end in (Ends { active, passive }).finish() {
        end.is_healthy();
    }
}

#[test]
fn a_port_in_use_is_refused_with_the_cure() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let run = support::run(&format!("-r 127.0.0.1 -p {}", taken.local_addr().unwrap().port()));
    assert_eq!(run.exits(1).complains("is in use").complains("-p").stdout, "");
}
