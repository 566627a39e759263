//! What the page opens with, and what it marks.

use serde_json::{Value, json};

use super::{RUN, has, rds_stress, runs};
use crate::support;

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn page_of_two(a: &str, b: &str) -> String {
    rds_stress("report a b -o -", a, b).out
}

#[track_caller]
fn between<'a>(page: &'a str, from: &str, to: &str) -> &'a str {
    page.split_once(from).and_then(|(_, rest)| rest.split_once(to)).expect(page).0
}

#[test]
fn the_page_opens_with_the_worst_verdict_its_cause_and_what_differs() {
    let start = |depth: u32| json!({"type": "start", "command_line": ["-d", depth.to_string()], "options": {"depth": depth, "tasks": 7}});
    let passed = json!({"type": "summary", "ok": true, "seconds": 1, "rate": 500});
    let failed = json!({"type": "summary", "status": 1, "error": "found 1 lost", "seconds": 1, "rate": 321});
    let page = page_of_two(&lines(&[start(1), passed]), &lines(&[start(8), failed]));
    has(between(&page, "<div class=\"banner failed\">", "</div>"), "b: run failed: found 1 lost");
    let unfolded = between(&page, "<article class=\"failed\">", "<details");
    ["321/s", "rds-stress -d 8", "Differs from a in <code>depth=8</code>"]
        .iter()
        .for_each(|part| has(unfolded, part));
    assert!(!unfolded.contains("tasks=7"));
    has(between(&page, "<h2>Figures", "</section>"), "<td>failed</td><td>321/s</td>");
}

#[test]
fn the_card_says_unfolded_when_and_on_what_a_file_was_made() {
    let card = |transport: &str| {
        let start = json!({"time": "2026-01-31T12:00:05.123456Z", "transport": transport, "local": {"kernel": "7.3.8"}});
        let page = rds_stress("report a -o -", runs(start, &[100.0]), "").out;
        between(&page, "<article", "<details").to_owned()
    };
    ["2026-01-31 12:00:05 UTC", "7.3.8", "no kernel RDS was tested"]
        .iter()
        .for_each(|part| has(&card("soft"), part));
    assert!(!card("rds-tcp").contains("no kernel RDS"));
}

#[test]
fn every_failure_of_a_suite_is_open() {
    let failure = |number| json!({"type": "test", "name": format!("g/tcp/{number}"), "result": "fail"});
    let records = [json!({"type": "start", "test": "suite"})].into_iter().chain((0..9).map(failure));
    let page = rds_stress("report a -o -", lines(&Vec::from_iter(records)), "").out;
    assert_eq!(between(&page, "<h2>Tests", "</section>").matches("<details open>").count(), 9);
}

#[test]
fn unlike_workloads_get_no_percentage_and_other_transports_do() {
    let changes = |options: Value| {
        let before = runs(json!({"options": {"depth": 1, "transport": "rds"}}), &[100.0]);
        between(
            &page_of_two(&before, &runs(json!({"options": options}), &[150.0])),
            "<h2>Changes",
            "</section>",
        )
        .to_owned()
    };
    has(&changes(json!({"depth": 1, "transport": "soft"})), "+50.0%");
    let unlike = changes(json!({"depth": 8, "transport": "rds"}));
    has(&unlike, "<td>100/s</td><td>150/s</td>");
    assert!(!unlike.contains('%'), "{unlike}");
}

/// Ten intervals of a second, of which the eighth counts a reset.
fn ten_seconds_from(second: u32) -> String {
    let interval = |at: u32| {
        let time = format!("2026-01-31T12:00:{:02}Z", second + at + 1);
        json!({"type": "interval", "time": time, "at": at, "seconds": 1, "rate": 5, "resets": u8::from(at == 7)})
    };
    lines(&Vec::from_iter((0..10).map(interval)))
}

#[test]
fn faults_resets_and_kernel_messages_are_marked_at_their_times() {
    let events = lines(&[
        json!({"type": "event", "event": "fault", "fault": "lost", "task": 0, "at": 2, "text": "lost <one>"}),
        json!({"type": "event", "event": "kernel", "logged": "message", "topic": "rds", "line": "", "at": 4, "text": "logged"}),
        json!({"type": "summary", "seconds": 10, "evidence": [{"at": 9, "incident": {"kind": "stall", "text": "stalled"}}]}),
    ]);
    let page = rds_stress("report a -o -", ten_seconds_from(0) + &events, "").out;
    for (kind, text, place) in [
        ("fault", "lost &lt;one&gt;", 20),
        ("kernel", "logged", 40),
        ("reset", "a reset between 7.0 s and 8.0 s", 75),
        ("fault", "at the peer: stalled", 90),
    ] {
        has(
            &page,
            &format!("<g class=\"mark {kind}\"><title>stress: {text}</title><line x1=\"{place}.00%\""),
        );
    }
}

#[test]
fn only_runs_that_overlapped_are_drawn_by_the_clock() {
    let page = page_of_two(&ten_seconds_from(0), &ten_seconds_from(5));
    let chart = between(&page, "clocks from 2026-01-31T12:00:00Z", "</figure>");
    // The middle of the later run's first interval is 5.5 s along 15 s.
    ["<path d=\"M3.33 ", "<path d=\"M36.67 ", ">12:00:10</text>"].iter().for_each(|part| has(chart, part));
    let page = page_of_two(&ten_seconds_from(0), &ten_seconds_from(30));
    assert_eq!(between(&page, "<h2>Over time</h2><div", "</figure>").matches("<path d=\"M5.00 ").count(), 2);
}

/// Every pair of four hosts, of which only n3 has other firmware.
fn mesh(verdict: Value, rate: f64) -> String {
    let host = |number: u32| {
        let port = json!({"device": "mlx5_0", "firmware": if number == 3 { "1.0" } else { "2.0" }});
        json!({"kernel": "6.12", "system": {"rdma_ports": [port]}})
    };
    let link = |(from, to): (u32, u32)| {
        let point = json!({"from": format!("n{from}"), "to": format!("n{to}")});
        runs(json!({"point": point, "options": {"depth": 4}, "local": host(from), "peer": host(to)}), &[rate])
    };
    let details = json!({"links": 6, "passed": 6, "failed": 0, "missed": 0, "outliers": [], "bad_hosts": [], "verdict": verdict});
    let end = [
        json!({"type": "start", "test": "mesh"}),
        json!({"type": "summary", "ok": true, "details": details}),
    ];
    [(0, 1), (2, 3), (0, 2), (1, 3), (0, 3), (1, 2)].map(link).concat() + &lines(&end)
}

#[test]
fn a_degraded_mesh_opens_the_page_and_its_hosts_are_grouped_by_hardware() {
    let verdict = json!({"grade": "degraded", "headline": "n1 to n2 loses packets", "sentences": ["n1 to n2 loses packets: <why>"]});
    let page = rds_stress("report a -o -", mesh(verdict, 70.0), "").out;
    let top = between(&page, "<article class=\"degraded\">", "<dl>");
    ["<strong>degraded</strong>", "\"trouble\"><li>n1 to n2 loses packets: &lt;why&gt;</li>"]
        .iter()
        .for_each(|part| has(top, part));
    has(between(&page, "<h3>n0, n1, n2</h3>", "<h3>"), "firmware 2.0");
    has(between(&page, "<h3>n3</h3>", "</section>"), "firmware 1.0");
}

#[test]
fn every_link_of_a_mesh_keeps_its_figures_and_options() {
    let result = rds_stress("compare a b", mesh(Value::Null, 100.0), mesh(Value::Null, 110.0));
    assert_eq!(
        (super::words(&result.out).matches("each: rate 100/s 110/s").count(), result.err.as_str()),
        (6, "")
    );
    let deeper = mesh(Value::Null, 100.0);
    let (whole, last) = deeper.rsplit_once("\"depth\":4").unwrap();
    has(&rds_stress("compare a b", &deeper, format!("{whole}\"depth\":9{last}")).err, "depth 4 against 9");
}

#[test]
fn a_check_is_accepted_alone_and_among_runs() {
    let check = support::run("check --json -s 0.0.0.0").stdout;
    let page = rds_stress("report a -o -", &check, "").out;
    has(between(&page, "<article class=\"failed\">", "</article>"), "is not ready: 0.0.0.0 is not one host");
    has(&rds_stress("report --text a", &check, "").out, "FAILED, 1 check");
    has(&rds_stress("compare a b", &check, RUN).err, "a check has no figures");
    let ready = json!({"type": "check", "ok": true, "name": "<db>", "ping": {"peer": "x", "sent": 5, "rtt_us": [9, 8]}});
    let page = rds_stress("report a -o -", format!("{ready}\n{RUN}"), "").out;
    ["<strong>passed</strong>", "&lt;db&gt;: ", "2 of 5 answered", "50,000/s"]
        .iter()
        .for_each(|part| has(&page, part));
}

#[test]
fn runs_whose_options_all_differ_are_paired_by_their_values_and_drawn_within_bounds() {
    let file = |extra: &str| {
        let run = |depth: u32| {
            runs(json!({"options": {"depth": depth, "tasks": depth, extra: true}}), &[depth.into()])
        };
        String::from_iter((1..=600).map(run))
    };
    assert_eq!(rds_stress("compare a b", file("old"), file("new")).out.matches("1 run each").count(), 600);
    has(&rds_stress("report a -o -", file("old"), "").out, "The first 24 of 600 lines.");
}
