//! `--flow` between real processes: the table, the gates, the records and the refusals.

use std::net::TcpListener;

use nix::sys::signal::Signal;
use rds_stress::testing::{EventKind, FaultKind, GO, Message, Offer};
use serde_json::json;

use crate::ends::{Ends, listen, wait_for_traffic};
use crate::mock::{Mock, offer};
use crate::support::{Output, Process, start_flows};

pub(crate) const BULK: &str = "bulk: -o -D 1M -M 1 -Q 2";
pub(crate) const SMALL: &str = "small: -q 256 -a 256 --rate 1000";

/// A short local run. `options` may override its time.
pub(crate) fn local(options: &str, flows: &[&str]) -> Output {
    start_flows(&format!("--local --transport soft --warmup 0 -T 0.3 {options}"), flows).finish()
}

fn call(port: u16, options: &str, flows: &[&str]) -> Process {
    start_flows(&format!("--transport soft -s 127.0.0.1 -p {port} --warmup 0 {options}"), flows)
}

#[test]
fn the_table_has_a_row_for_each_flow_and_one_average() {
    let run = local("--show-params --show-histogram", &[BULK, &format!("{SMALL} -t 2")]);
    run.is_healthy().prints("Options of flow small:\n  Tasks      2").prints("\nflow bulk\nRTT histogram");
    let rows = run.stdout.lines().filter(|line| line.contains("-1.00  "));
    let ends = Vec::from_iter(rows.map(|row| (row[..4].trim(), row.rsplit("  ").next().unwrap())));
    assert_eq!(ends[..3], [("1", "(flow bulk)"), ("2", "(flow small)"), ("3", "(total)")], "{run}");
    assert_eq!(
        ends[ends.len() - 3..],
        [("1", "(flow bulk)"), ("2", "(flow small)"), ("3", "(average)")],
        "{run}"
    );
    assert_eq!([run.stdout.matches("tsks").count(), run.stdout.matches("average").count()], [1, 1]);
}

#[test]
fn a_missed_gate_gives_status_4_and_names_its_flow_alone() {
    let run = local("--json --max-rtt max=1h", &[BULK, &format!("{SMALL} --max-rtt p99=1us")]);
    run.exits(4).complains("gate missed: flow small: corrected RTT p99 is");
    assert_eq!(Vec::from_iter(run.summary().flows.iter().map(|flow| flow.missed_gates.len())), [0, 1]);
    let run = local("--min-rate 1e9", &[BULK, &format!("{SMALL} --min-rate 0.001")]);
    assert!(!run.exits(4).complains("gate missed: flow bulk: the rate is").stderr.contains("small"), "{run}");
}

#[test]
fn a_persistent_passive_end_serves_flows_and_then_a_plain_run() {
    let passive = listen("--json --persist");
    let [mixed, plain] = [&[BULK, SMALL][..], &[]]
        .map(|flows| call(passive.port(), "--json -v -T 0.3", flows).finish().is_healthy().summary());
    let peer = mixed.peer.unwrap();
    for (here, there) in [0, 1].map(|flow| (mixed.flows[flow].totals, peer.flows[flow].totals)) {
        assert!(here.acks_received > 0 && here.acks_received == there.requests_received);
    }
    assert_eq!((peer.flows[0].totals.requests_sent, plain.flows.len()), (0, 0));
    passive.signal(Signal::SIGTERM);
    assert_eq!(passive.finish().is_healthy().starts()[0].options["flows"][0]["tos"], 2);
}

#[test]
fn an_endless_run_answers_signals_and_resets_for_all_flows() {
    let passive = listen("--json");
    let active =
        call(passive.port(), "--json -v --interval 50ms --reset-every 30ms", &["a: -Q 2 -t 2", SMALL]);
    wait_for_traffic(&active);
    active.wait_for("a reset", |output| output.intervals().into_iter().find(|it| it.incidents.resets > 0));
    active.signal(Signal::SIGUSR1);
    active.wait_for_text("; flow small: ");
    active.signal_group(Signal::SIGINT);
    for end in (Ends { active, passive }).finish() {
        let summary = end.is_healthy().summary();
        assert_eq!((summary.flows.len(), summary.unasked_resets), (2, 0), "{end}");
    }
}

#[test]
fn faults_are_counted_and_described_in_their_flow() {
    let run = local("--json --keep-going", &["sound: -t 2", "damaged: --inject duplicate=1"]);
    let summary =
        run.exits(1).complains("flow damaged: duplicated message in pair task 2 / peer task 2").summary();
    let duplicates = summary.faults.of(FaultKind::Duplicated);
    assert_eq!([0, 1].map(|flow| summary.flows[flow].faults.of(FaultKind::Duplicated)), [0, duplicates]);
    assert!(run.intervals().iter().all(|interval| !interval.flows[0].faults.any()));
    let names_it = |kind| matches!(kind, EventKind::Fault { flow: Some(name), .. } if name == "damaged");
    assert!(run.events().into_iter().any(|event| names_it(event.kind)), "{run}");
}

#[test]
fn a_text_report_names_the_flow_of_a_fault_and_quotes_the_flows_in_its_command() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.jsonl").display().to_string();
    local(&format!("--output {file}"), &["a: -t 2", "b: --inject duplicate=1"]).exits(1);
    let report = crate::support::run(&format!("report --text {file}"));
    report.prints("--flow 'a: -t 2'").prints("--flow 'b: --inject duplicate=1'");
    assert!(report.stdout.replace('\n', " ").contains("The pair belongs to flow b."), "{report}");
}

#[test]
fn a_histogram_log_has_tags_for_the_flows() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.hlog");
    local(&format!("--hdr-log {}", file.display()), &[BULK, SMALL]).is_healthy();
    let log = std::fs::read_to_string(file).unwrap();
    let tags = log.lines().filter_map(|line| line.strip_prefix("Tag=")?.split(',').next());
    assert_eq!(Vec::from_iter(tags.take(3)), ["flow.bulk", "flow.small", "flow.small.corrected"]);
}

#[test]
fn mistakes_in_flows_are_refused_with_cause_and_cure() {
    let (many, long) = (["-o"; 17], format!("{}: -o", "n".repeat(33)));
    for (options, flows, words) in [
        ("", &["bulk:"][..], "put quotes around a flow"),
        ("", &["bulk", "small"], "put quotes around a flow"),
        ("", &["bulk -o"], "no colon after its name"),
        ("", &["bulk --sizes 64:3,1k"], "no colon after its name"),
        ("", &[": -o"], "cannot be the name of a flow"),
        ("", &["a.b: -o"], "cannot be the name of a flow"),
        ("", &[&long], "at most 32 in all"),
        ("", &["\x1b[2J<b>: -o"], r"'\u{1b}[2J<b>' cannot be the name"),
        ("", &["total: -o"], "mistaken for a part of the table"),
        ("", &["a: -o", "a: -v"], "two flows are called 'a'"),
        ("", &many, "at most 16 flows"),
        ("", &["a: -t 1000", "b: -t 25"], "1025 tasks together"),
        ("", &["a: -q '1k"], "flow a: a quote is not closed"),
        ("", &["a: -q 1"], "flow a: -q/--req-bytes must be at least"),
        ("", &["a: -o stray"], "flow a: unexpected argument 'stray'"),
        ("", &["a: --help"], "no option of a flow"),
        ("", &["a: -T 3"], "flow a: -T/--time is an option of the whole run"),
        ("", &["a: -s 127.0.0.1"], "--send-addr is an option of the whole run"),
        ("", &["a: --json"], "--json is an option of the whole run"),
        ("", &["a: --transport rds"], "--transport is an option of the whole run"),
        ("", &["a: --max-resets 0"], "--max-resets is an option of the whole run"),
        ("--count 5", &[BULK, SMALL], "--count would end one before another"),
        ("--show-perfdata", &[BULK, SMALL], "use --json"),
        ("--sweep big.d=1,2", &[BULK, SMALL], "the flows are bulk, small"),
        ("--sweep bulk.d=1,2", &[], "add --flow 'bulk: OPTIONS'"),
        ("--sweep q=64,128", &[SMALL], "as in --sweep small.req_bytes="),
        ("--sweep M=1..3", &[], "the RDMA mode is 0"),
        ("--sweep M=1,2", &[], "without RDMA"),
        ("--alone", &[BULK], "there is only one"),
        ("--alone -T 0", &[BULK, SMALL], "add -T"),
    ] {
        local(options, flows).exits(2).complains(words);
    }
    start_flows("-r 127.0.0.1 -p 0", &[BULK]).finish().exits(2).complains("--flow is for the active end");
}

#[test]
fn the_memory_of_all_flows_counts_against_the_limit() {
    let flows = ["a: -o -D 1m -d 40", "b: -o -D 1m -d 40"];
    local("--max-memory 70m", &flows).exits(1).complains("of memory");
    local("--max-memory 70m", &flows[..1]).is_healthy();
}

#[test]
fn a_passive_end_checks_a_clients_flows_as_it_would_a_command_line() {
    let soft = |name: &str, tasks: u16| json!({"name": name, "transport": "soft", "tasks": tasks});
    for (flows, alone, words) in [
        (json!([soft("\x1b[2J", 1)]), json!(null), "cannot be the name"),
        (json!([soft("a", u16::MAX), soft("b", u16::MAX)]), json!(null), "-t/--tasks"),
        (json!([soft("a", 1), {"name": "b"}]), json!(null), "the same for all flows"),
        (json!([soft("a", 1)]), json!("b"), "does not exist"),
        (json!([]), json!("b"), "does not exist"),
    ] {
        let (passive, mut plan) = (listen(""), offer().plan);
        (plan["flows"], plan["alone"]) = (flows, alone);
        let answer = Mock::ours(passive.port()).offers(Offer { plan, ..offer() }).message();
        assert!(
            matches!(&answer, Message::Refuse { failure } if failure.cause.contains(words)),
            "{answer:?}"
        );
        assert!(!passive.finish().exits(1).stderr.contains('\x1b'));
    }
}

#[test]
fn a_c_peer_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let active = call(listener.local_addr().unwrap().port(), "-T 1", &[BULK, SMALL]);
    let _peer = Mock::accept(&listener).sends(&[GO]);
    active.finish().exits(1).complains("the peer is the C rds-stress, which cannot do --flow");
}
