//! How the saved tables of either tool are judged, told apart and paired.

use rds_stress::testing::{RecordedRun, ResultFile};

use super::{CLASSIC, RUN, has, rds_stress};

const COLUMN_NAMES: &str = "tsks   tx/s   rx/s  tx+rx K/s    mbi K/s    mbo K/s tx us/c   rtt us cpu %\n";
const RULE: &str = "---------------------------------------------\n";

/// A row of a two-way run whose request and ack have `bytes` together, with `rdma` bytes beside them.
fn row(rate: u32, bytes: u32, rdma: u32) -> String {
    let kib = |bytes: u32| f64::from(rate) * f64::from(bytes) / 1024.0;
    let (messages, rdma, rtt) = (2.0 * kib(bytes), kib(rdma), if rate > 0 { 250.0 } else { 0.0 });
    format!("   2 {rate:6} {rate:6} {messages:10.2} {rdma:10.2} {rdma:10.2}    4.00 {rtt:8.2} -1.00")
}

fn table(rates: &[u32]) -> String {
    let rows = String::from_iter(rates.iter().map(|rate| row(*rate, 1087, 0) + "\n"));
    let mean = rates.iter().sum::<u32>() / rates.len() as u32;
    format!("{COLUMN_NAMES}{rows}{RULE}{}  (average)\n", row(mean, 1087, 0))
}

fn average(rate: u32, bytes: u32, rdma: u32) -> String {
    format!("{COLUMN_NAMES}{}  (average)\n", row(rate, bytes, rdma))
}

/// Returns the verdict at the top of the page, and the causes below it.
fn verdict(log: &str) -> String {
    let page = rds_stress("report a -o -", log, "").out;
    page.split_once("<strong>").and_then(|it| it.1.split_once("<dl>")).expect(log).0.into()
}

#[test]
fn saved_tables_compare_by_their_mean_with_a_warning() {
    let result = rds_stress("compare a b", CLASSIC.repeat(2), RUN);
    for part in ["2 runs against 1", "90.00/s", "mean rtt", "164 ms"] {
        has(&result.out, part);
    }
    has(&result.err, "not all options were recorded");
}

#[test]
fn a_table_fails_if_nothing_moved_or_traffic_stopped() {
    has(&verdict(&table(&[0, 0, 0])), "run failed: nothing moved");
    has(&verdict(&average(0, 0, 0)), "run failed: nothing moved");
    has(&verdict(&table(&[900, 900, 0, 0])), "nothing moved in the last 2 of 4 rows");
    has(&verdict(&table(&[900, 0, 0, 900, 0])), "traffic stopped before the end");
    has(&verdict("1 64 0 64.00 0.00 0.00 3.00 -nan -1.00 (average)"), "none was acknowledged");
    assert_eq!(rds_stress("compare a b --fail-on-regression 99", table(&[900]), table(&[900, 0])).status, 4);
    let passive = format!("accepted connection from 192.0.2.2:1\n{}", table(&[900, 900, 0]));
    for sound in
        [table(&[900, 0, 0, 900]), table(&[3, 0, 3, 0]), table(&[90, 0, 90, 0, 90, 0, 90, 0]), passive]
    {
        assert_eq!(verdict(&sound), "passed</strong></header>", "{sound}");
    }
}

#[test]
fn a_stall_fails_a_table_wherever_it_is_and_however_low_the_average() {
    let paused = |rows| table(&[&[900][..], &vec![0; rows], &[900]].concat());
    has(&verdict(&paused(29)), "passed</strong>");
    has(&verdict(&paused(30)), "nothing moved in 30 rows, from row 2");
    has(&verdict(&table(&[9, 9, 0, 0, 0, 0, 0, 0, 0, 0])), "nothing moved in the last 8 of 10 rows");
    // The margin loses a word when its time gains a digit.
    let stalled = table(&[900, 900, 0, 0]);
    let stamped = stalled.lines().zip(7..).map(|(line, second)| format!("[{second:2}.0] {line}\n"));
    has(&verdict(&String::from_iter(stamped)), "nothing moved in the last 2 of 4 rows");
}

#[test]
fn a_log_that_ends_anywhere_within_a_run_does_not_pass() {
    let run = format!("connecting to 192.0.2.1:4000\nStarting up....\n{}", table(&[900, 900]));
    let lines = Vec::from_iter(run.split_inclusive('\n'));
    for kept in 1..lines.len() {
        let cut = lines[..kept].concat();
        has(&verdict(&format!("{run}{cut}Killed\n")), "cut off");
        if kept > 1 {
            has(&verdict(&format!("{cut}{run}")), "cut off");
        }
    }
    has(&verdict(&format!("{run}waiting for incoming connection on 0.0.0.0:4000\n")), "passed</strong>");
    has(
        &verdict(&format!("{run}$ rds-stress verbs bw -s a\nconnecting to 192.0.2.1:4000\n")),
        "passed</strong>",
    );
}

/// Describes each run of a log by its host, its seconds and its outcome.
fn runs_by_host(log: &str) -> Vec<String> {
    let file = ResultFile::read("log", log.as_bytes()).unwrap();
    let describe =
        |run: &RecordedRun| format!("{} {} s {}", run.name(), run.figures.seconds, run.outcome.words());
    file.runs.iter().map(describe).collect()
}

#[test]
fn a_prefix_keeps_the_lines_of_hosts_apart() {
    let healthy = include_str!("../../data/results/pdsh-healthy.txt");
    let stall = include_str!("../../data/results/pdsh-stall.txt");
    assert_eq!(runs_by_host(healthy), ["host=db1 3 s passed", "host=db2 3 s passed"]);
    let stamped = String::from_iter(stall.lines().map(|line| format!("> Jan 31 12:00:01 {line}\n")));
    let coloured = stall.replace("db2:", "\x1b[32mdb2\x1b[0m:").replace(' ', "\t");
    for log in [stall, &stamped, &coloured] {
        assert_eq!(runs_by_host(log), ["host=db2 3 s failed", "host=db1 3 s passed"]);
    }
    for (more, expected) in [
        ("db1: rds-stress: found 1 lost", &["host=db1 3 s failed", "host=db2 3 s passed"][..]),
        ("db3: rds-stress: no RDS", &["host=db1 3 s passed", "host=db2 3 s passed", "host=db3 0 s failed"]),
        ("db3: ssh: no route", &["host=db1 3 s passed", "host=db2 3 s passed", "host=db3 0 s failed"]),
        ("db1: ssh: slow\nSubject: Re: rates", &["host=db1 3 s passed", "host=db2 3 s passed"]),
        ("db3: Starting up....", &["host=db1 3 s passed", "host=db2 3 s passed", "host=db3 0 s cut off"]),
    ] {
        assert_eq!(runs_by_host(&format!("{healthy}{more}\n")), expected);
    }
    let [shallow, deep] =
        [1, 8].map(|depth| format!("$ pdsh -w db[1-2] rds-stress -s a -d {depth}\n{healthy}"));
    has(&rds_stress("compare a b", shallow.clone() + &deep, shallow + &deep).out, "host=db2 depth=8");
    // Mixed lines that name no host cannot be sorted, and must not pass.
    let unsorted = runs_by_host(&healthy.replace("db1: ", "").replace("db2: ", ""));
    assert!(unsorted[0].ends_with("cut off"), "{unsorted:?}");
}

#[test]
fn averages_from_several_files_are_repeats() {
    let log =
        String::from_iter([1, 2].map(|run| format!("run{run}.log:{}  (average)\n", row(1000, 1087, 0))));
    has(&rds_stress("compare a b", &log, &log).out, "2 runs each");
}

#[test]
fn error_text_of_either_tool_decides_the_run_that_it_follows() {
    let sound = table(&[900, 900]);
    for (text, expected) in [
        ("rds-stress: at the peer: found 1 lost", "run failed: at the peer: found 1 lost"),
        ("found at peer: lost 2, corrupt 0", "run failed: found at peer: lost 2"),
        ("rds-stress: gate missed: the rate is 900", "missed a gate</strong>"),
        ("rds-stress: cut short by SIGTERM", "interrupted</strong>"),
        (
            "sendto() failed, errno: 22 (Invalid argument)\nchild pid 7 exited with status 1",
            "failed: sendto()",
        ),
        ("header from 192.0.2.1:4001 to id 4001 bogus", "run failed: header from"),
        ("[12:00:01] connect(192.0.2.1) failed", "run failed: [12:00:01] connect("),
        ("ack size 60, not 63", "run failed: ack size"),
        ("Setting RDS_INQ flag failed errno = 92\nfound here: lost 0", "passed</strong>"),
        ("Is this bogus?", "passed</strong>"),
        ("thread 'main' panicked at src/main.rs:1:1:", "run failed: thread"),
        ("[12:00:01] rds-stress: found 4 lost", "run failed: found 4 lost"),
        ("Jan 31 12:00:01 rds-stress: found 4 lost", "run failed: found 4 lost"),
        ("db1: rds-stress: gate missed: the rate is 900", "missed a gate</strong>"),
        ("rds-stress: found 1 lost at 2026-01-31T12:00:00.000000Z (+1.500 s)", "run failed: found 1 lost"),
        ("rds-stress: warning: a is short", "passed</strong>"),
        ("db1: rds-stress: warning: a:1: run failed: child pid 7 exited", "passed</strong>"),
        ("warning:   the kernel logged: rds-stress: page allocation failure", "passed</strong>"),
        ("# 12:00 rds-stress: next\nSo much for rds-stress: bye", "passed</strong>"),
        ("$ rds-stress compare x y\nrds-stress: cannot read x", "passed</strong>"),
    ] {
        has(&verdict(&format!("{sound}{text}\n")), expected);
    }
    let died = format!("{COLUMN_NAMES}{}\nchild pid 7 exited with signal 9\n{sound}", row(5, 1087, 0));
    let unconnected = format!("{sound}connecting to 192.0.2.1:4000\nconnect(192.0.2.1) failed\n");
    for (log, expected) in
        [(died, "a:1: run failed: child pid 7"), (unconnected, "a:6: run failed: connect(")]
    {
        let result = rds_stress("compare a b", log, &sound);
        has(&result.err, expected);
        has(&result.out, "1 run each:\ntwo-way rate  1,800/s");
    }
}

#[test]
fn workloads_are_told_apart_by_command_lines_headings_and_figures() {
    let sizes = [(1087, 0), (1087, 0)];
    for (above, [first, second], name) in [
        (
            ["$ rds-stress -s peer -d1 -T 5\n", "$ rds-stress -s peer \\\n  -vd 16 | tee x\n"],
            sizes,
            "depth=16",
        ),
        (["+ ./rds-stress -sdb\n", "+ ./rds-stress -sdb --rdma-use-f=0\n"], sizes, "rdma_use_fence=false"),
        (["=== idle ===\n", "=== loaded, run 1 ===\n"], sizes, "heading=loaded"),
        (["depth 1\n", "depth 8\n"], sizes, "heading=depth 8"),
        (["--async off:\n", "--async on:\n"], sizes, "heading=async on"),
        (["One rail\n", "\nTwo rails\n\n"], sizes, "heading=Two rails"),
        (["", ""], [(1087, 0), (512, 0)], "exchange_bytes=512"),
        (["", ""], [(1087, 0), (1087, 65536)], "exchange_rdma_bytes=64k"),
    ] {
        let one = |rate| above[0].to_owned() + &average(rate, first.0, first.1);
        let other = |rate| above[1].to_owned() + &average(rate, second.0, second.1);
        let result = rds_stress(
            "compare a b --fail-on-regression 2",
            one(2000) + &other(5000),
            one(1500) + &other(6000),
        );
        for part in [name, "-25.0%", "+20.0%"] {
            has(&result.out, part);
        }
        assert_eq!(result.status, 4);
    }
}

#[test]
fn repeats_stay_repeats_under_counters_times_and_other_ports() {
    for above in [
        ["## Run 1 of 2\n", "## Run 2 of 2\n"],
        ["small, iteration 1 at 10:00:01:\n", "small, iteration 2 at 10:00:31:\n"],
        ["# rds-stress -s a -p 4000 -q 1k\n", "# dmesg -c\n# rds-stress -s a -p 5000 -d 1\n"],
        ["$ for i in 1 2; do rds-stress -s a -d 4; done\n", ""],
    ] {
        let log = [above[0], &average(1000, 1087, 0), above[1], &average(1200, 1090, 0)].concat();
        has(&rds_stress("compare a b", &log, &log).out, "2 runs each");
    }
}

#[test]
fn a_logger_that_tags_every_line_with_our_name_fails_no_run() {
    let log = format!("connecting to 192.0.2.1:4000\nStarting up....\n{}done\n", table(&[900, 900]));
    let tagged = |log: &str| {
        String::from_iter(log.lines().map(|line| format!("Jan 31 12:00:01 db1 rds-stress: {line}\n")))
    };
    has(&verdict(&tagged(&log)), "passed</strong>");
    has(&verdict(&tagged(&(log + "rds-stress: found 4 lost"))), "run failed: found 4 lost");
}

#[test]
fn our_own_notices_are_no_headings() {
    let run = average(1000, 1087, 0);
    for notice in [
        "--async: this kernel has no async send; using zero-copy completions",
        "--rdma-use-get-mr: this kernel has no GET_MR; using the MAP control message",
        "     in that row: 1 reset, 2 retries",
        "so far: 1.0 s, 900 requests/s; no faults",
        "warning:   tasks outnumber the 2 CPUs",
        "rds-stress: warning: cannot read the CPU affinity",
        "kernel:    ack_received +4",
        "outages:   1 (median 1.00 s, longest 1.00 s); 1 reset; 0 retries",
        "outage of 1.00 s (reset) at 2026-01-31T12:00:00.000000Z (+1.500 s)",
        "task 1 starved for 2.00 s at 2026-01-31T12:00:00.000000Z",
        "the kernel logged \"rds: send failed, errno: 5\" at 2026-01-31T12:00:00.000000Z (-0.500 s)",
    ] {
        let log = format!("{run}\n{notice}\n{run}");
        let result = rds_stress("compare a b", &log, &log);
        assert!(
            result.out.contains("2 runs each") && !result.out.contains("heading"),
            "{notice}\n{}",
            result.out
        );
    }
    let log = table(&[900, 900]).replace(RULE, &format!("--- link down ---\n{RULE}")) + &table(&[900]);
    has(&rds_stress("compare a b", &log, &log).out, "2 runs each");
}

#[test]
fn tables_pair_by_what_their_figures_imply() {
    let before =
        format!("# small on 6.1\n{}# large on 6.1\n{}", average(1000, 128, 0), average(100, 8192, 0));
    let result = rds_stress("compare a b", &before, average(150, 8192, 0) + &average(900, 128, 0));
    has(&result.out, "-10.0%");
    has(&result.out, "+50.0%");
    let unlike = rds_stress("compare a b", average(100, 128, 0), average(100, 8192, 0));
    has(&unlike.err, "the figures imply different workloads");
}

#[test]
fn an_average_is_taken_without_its_tag_or_wrapped() {
    let whole = table(&[900, 1300]).replace(" 1100   1100 ", " 1101   1101 ");
    let summary_only = format!("{COLUMN_NAMES}{}\n", row(1101, 1087, 0));
    for kept in [
        whole.replace("(average)", ""),
        whole.replace("  (average)", "\n(average)"),
        whole.replace(" -1.00", "\n-1.00").replace("cpu %", "\ncpu %").replace('\n', "\n> "),
        whole.replace("   250.00", "\n250.00").replace("(average)", ""),
        format!("{summary_only}(average)\n"),
        format!("$ rds-stress -s peer -t2 -z\n{summary_only}"),
    ] {
        let result = rds_stress("compare a b", &whole, &kept);
        assert_eq!((result.status, result.err.lines().count()), (0, 1), "{kept}{}", result.err);
        has(&result.out, "2,202/s  2,202/s");
    }
    has(&verdict(&summary_only), "cut off");
}
