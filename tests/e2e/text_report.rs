//! `report --text`, on real runs and on records that stand for what only a kernel can do.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::run;

/// Returns the account of a file, whose prose must fit a mail whatever the file holds.
fn account_of(path: &str) -> String {
    let output = run(&format!("report --text {path}"));
    output.exits(0);
    for line in output.stdout.lines() {
        let is_verbatim = line.starts_with("  | ") || line.starts_with("  rds-stress -");
        assert!(is_verbatim || line.chars().count() <= 72, "too wide: {line}");
        assert!(!line.contains(char::is_control) && !line.ends_with(' '), "{line:?}");
    }
    output.stdout
}

fn file_of(records: &[Value]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, String::from_iter(records.iter().map(|record| format!("{record}\n")))).unwrap();
    file
}

fn account(records: &[Value]) -> String {
    account_of(file_of(records).path().to_str().unwrap())
}

/// Looks for words, wherever the lines break.
#[track_caller]
fn says(account: &str, words: &str) {
    assert!(
        Vec::from_iter(account.split_whitespace()).join(" ").contains(words),
        "no {words:?} in:\n{account}"
    );
}

fn start() -> Value {
    json!({
        "type": "start", "test": "stress", "transport": "rds-tcp", "options": {"port": 4000, "seed": 77},
        "command_line": ["-s", "192.0.2.2", "-t", "2", "--reset-every", "1"],
        "local": {"address": "192.0.2.1", "name": "left", "version": "3.0.0", "system": {
            "interfaces": [{"name": "eth0", "driver": "mlx5_core", "firmware": "22.39", "mtu": 9000}],
            "sysctls": {"net.rds.max_unacked_packets": "8"},
        }},
        "peer": {"address": "192.0.2.2", "name": "right", "version": "3.0.0"},
    })
}

/// The passive end gets request 140 a second time, 25 ms after a reset. Its clock is 0.1 s ahead.
fn duplicate() -> Value {
    let entry = |at: f64, action, message, sequence| json!({"at": at, "action": action, "message": message, "sequence": sequence, "slot": 0});
    let (mut active, mut passive) = (Vec::new(), Vec::new());
    for sequence in 100..160 {
        let at = 1.0 + f64::from(sequence) / 1000.0;
        active.extend([
            entry(at, "sent", "request", sequence),
            entry(at + 0.0005, "received", "ack", sequence),
        ]);
        passive.extend([
            entry(at + 0.1002, "received", "request", sequence),
            entry(at + 0.1003, "sent", "ack", sequence),
        ]);
    }
    passive.push(entry(1.325, "received", "request", 140));
    let incident =
        json!({"kind": "duplicated", "text": "140 again", "task": 1, "peer_task": 0, "sequence": 140});
    let paths = json!([
        {"local": "192.0.2.1:40001", "peer": "192.0.2.2:16385"},
        {"local": "192.0.2.1:40002", "peer": "192.0.2.2:16385", "transfer": {"written_bytes": 512}},
    ]);
    json!({
        "type": "summary", "ok": false, "status": 1, "error": "the peer failed", "seconds": 1.3, "resets": 1,
        "evidence": [{
            "id": 9, "incident": incident, "at": 1.23, "port": 4001, "peer_port": 4002, "history": active,
            "last_reset": {"number": 1, "asked": true, "at": 1.2}, "path": paths[1], "tables": {"paths": paths},
            "kernel_counters": {"conn_reset": 1}, "kernel_log": ["RDS/tcp: reconnecting"],
        }],
        "peer": {"faults": {"duplicated": 1}, "evidence": [{
            "id": 9, "incident": incident, "found_here": true, "at": 1.326, "port": 4002, "peer_port": 4001,
            "history": passive, "last_reset": {"number": 1, "at": 1.32},
            "path": {"local": "192.0.2.2:16385", "peer": "192.0.2.1:40001"},
        }]},
    })
}

#[test]
fn a_duplicate_is_told_with_its_message_path_and_reset() {
    let text = account(&[start(), duplicate()]);
    let top = text.split("What happened").next().unwrap();
    says(top, "rds-stress report: FAILED");
    says(
        top,
        "The request with sequence 140 from task 0 of the active end (192.0.2.1, port 4001) to task 1 of the \
         passive end (192.0.2.2, port 4002) was delivered twice.",
    );
    says(top, "The second arrival was 25.0 ms after reset 1, which the run asked for");
    says(top, "Its path was the TCP connection from 192.0.2.1:40002 to 192.0.2.2:16385.");
    let marked = text.lines().filter(|line| line.contains('*') && line.contains('|'));
    assert_eq!(
        Vec::from_iter(marked.map(|line| Vec::from_iter(line.split_whitespace()).join(" "))),
        ["|* 1.140000 sent req 140 (0)", "* 1.240200 recv req 140 (0) |", "* 1.325000 recv req 140 (0) |"]
    );
    let left_out = text.split('[').filter_map(|rest| rest.split_once(" left out]")?.0.parse::<usize>().ok());
    assert_eq!(left_out.sum::<usize>() + text.matches(" (0)").count(), 241, "{text}");
    for words in [
        "eth0, driver mlx5_core, firmware 22.39, MTU 9000",
        "rds-stress -r 192.0.2.2 -p 4000",
        "rds-stress -s 192.0.2.2 -t 2 --reset-every 1 --seed 77",
        "conn_reset=1",
        "RDS/tcp: reconnecting",
    ] {
        says(&text, words);
    }
}

#[test]
fn a_reset_after_the_duplicate_is_not_taken_for_its_cause() {
    let mut summary = duplicate();
    let sender = &mut summary["evidence"][0];
    sender["earlier_resets"] = json!([sender["last_reset"]]);
    sender["last_reset"] = json!({"number": 2, "asked": true, "at": 1.228});
    let text = account(&[start(), summary]);
    says(&text, "The second arrival was 25.0 ms after reset 1");
    says(&text, "Its path was reset afterwards, and came back as the TCP connection from 192.0.2.1:40002");
}

#[test]
fn a_path_that_the_sender_does_not_know_is_not_guessed() {
    let mut summary = duplicate();
    summary["evidence"][0]["path"] = Value::Null;
    says(
        &account(&[start(), summary]),
        "is unknown. These TCP connections existed: - 192.0.2.1:40001 - 192.0.2.2:16385 - 192.0.2.1:40002",
    );
}

#[test]
fn the_evidence_of_one_end_is_enough_to_name_the_message() {
    let mut summary = duplicate();
    summary["peer"] = Value::Null;
    let text = account(&[start(), summary]);
    says(
        &text,
        "The request with sequence 140 from task 0 of the active end (192.0.2.1, port 4001) to task 1",
    );
    says(&text, "The passive end gave no evidence");
}

#[test]
fn a_report_of_the_kernel_is_quoted_once_with_or_without_evidence() {
    let lines = json!(["WARNING: at net/rds/send.c:1", " rds_send_xmit+0x1/0x2 [rds]"]);
    let mut summary = duplicate();
    summary["kernel_log"] =
        json!({"watched": true, "reports": [{"kind": "warning", "code": "rds", "lines": lines}]});
    for in_evidence in [json!([]), lines] {
        summary["evidence"][0]["kernel_log"] = in_evidence;
        let text = account(&[start(), summary.clone()]);
        assert_eq!(text.matches("  |  rds_send_xmit+0x1/0x2 [rds]\n").count(), 1, "{text}");
    }
}

#[test]
fn the_log_is_in_order_and_neither_it_nor_a_command_is_wrapped() {
    let oops = format!("[   10.000001] Modules linked in:{}", " rds_tcp".repeat(20));
    let log = [
        "[    9.000000] before",
        &oops,
        "[   10.000002] rds: during",
        "[   10.000003] end",
        "[  100.0] after",
    ];
    let kernel_log =
        json!({"watched": true, "lines": [log[0], log[2], log[4]], "reports": [{"lines": log[1..4]}]});
    let command = format!("rds-stress --only {}", "a/b/c ".repeat(20).trim_end());
    let test = json!({"type": "test", "name": "a/b/c", "result": "fail", "command": command, "kernel_log": kernel_log});
    let suite = account(&[json!({"type": "start", "test": "suite"}), test, json!({"type": "summary"})]);
    assert!(suite.contains(&format!("\n  {command}\n")), "{suite}");
    let plain = account(&[start(), json!({"type": "summary", "seconds": 1, "kernel_log": kernel_log})]);
    let mut summary = duplicate();
    summary["evidence"][0]["kernel_log"] = json!([log[0], log[4], log[1], log[2], log[3]]);
    for text in [suite, plain, account(&[start(), summary])] {
        assert_eq!(Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("  | "))), log, "{text}");
    }
}

#[test]
fn the_page_has_the_command_the_hosts_and_the_evidence() {
    let mut summary = duplicate();
    summary["evidence"][0]["kernel_log"] = json!(["<script>"]);
    let file = file_of(&[start(), summary]);
    run(&format!("report {} -o -", file.path().display()))
        .prints("rds-stress -s 192.0.2.2 -t 2")
        .prints("net.rds.max_unacked_packets=8")
        .prints("open><summary>Evidence</summary>")
        .prints("<details class=\"more\"><summary>all options</summary>")
        .prints("| &lt;script&gt;<br>");
}

#[test]
fn text_from_a_file_stays_text_and_a_shell_reads_the_command_back() {
    let odd = format!("it's $HOME `x` \\ \n\x1b[2J 漢{}", "é'".repeat(90));
    let words = ["--local", "--label", &odd, "", "--output", &"long/".repeat(40), "a  b", "--seed=1"];
    let (mut start, mut summary) = (start(), duplicate());
    start["command_line"] = json!(words);
    start["local"]["name"] = json!(odd);
    summary["error"] = json!(odd);
    summary["peer"]["evidence"][0]["history"][120]["at"] = json!(1e300);
    let text = account(&[start, summary]);
    let command = text.split("\n\n").find_map(|part| part.strip_prefix("  rds-stress --local")).unwrap();
    let echoed =
        Command::new("bash").arg("-c").arg(format!(r"printf '%s\0' --local{command}")).output().unwrap();
    assert_eq!(String::from_utf8(echoed.stdout).unwrap(), words.join("\0") + "\0");
}

#[test]
fn a_healthy_run_says_what_it_ran_on_and_its_account_can_be_written_again() {
    let folder = tempfile::tempdir().unwrap();
    let [results, report] = ["results", "report"].map(|name| folder.path().join(name).display().to_string());
    run(&format!("--local --transport soft --count 50 --output {results}")).exits(0);
    let text = account_of(&results);
    for words in ["PASSED, stress run on soft", "interface lo,", " MTU ", "--count 50", "--seed "] {
        says(&text, words);
    }
    for _ in 0..2 {
        run(&format!("report --text {results} -o {report}")).exits(0);
    }
    assert_eq!(std::fs::read_to_string(&report).unwrap(), text);
    run(&format!("report --text {results} -o {results}")).exits(2).complains("name one file");
    run(&format!("report --text {report} -o {results}")).exits(2).complains("holds results");
}

#[test]
fn an_injected_duplicate_is_marked_at_its_sender_and_at_both_arrivals() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    run(&format!("--local --transport soft --count 1000 --inject duplicate=0.05 --output {path}")).exits(1);
    let text = account_of(path);
    says(&text, "was delivered twice.");
    let first = text.split("\nEvidence ").nth(1).unwrap();
    let marked = |action| first.lines().filter(|line| line.contains('*') && line.contains(action)).count();
    assert_eq!((marked(" sent "), marked(" recv ")), (1, 2), "{text}");
}

#[test]
fn files_of_the_first_release_and_saved_tables_get_an_account() {
    for (file, words) in [
        ("released/run.jsonl", "The file does not have the command line. The options were:"),
        ("released/failed.jsonl", "0.024 duplicated message in pair task 0 / peer task 0, sequence 26"),
        ("released/sweep.jsonl", "The first run follows in full."),
        ("released/mesh.jsonl", "3 passed. The mesh as a whole: passed."),
        ("released/verbs-bw.jsonl", "PASSED, verbs bw run"),
        ("results/classic.txt", "This is a saved table."),
    ] {
        let text = account_of(&format!("tests/data/{file}"));
        assert!(text.is_ascii());
        says(&text, words);
    }
}
