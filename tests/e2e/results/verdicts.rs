//! The verdicts of `compare`, its statuses, and its tables.

use serde_json::json;

use super::{has, plain, rds_stress, runs, words};

/// A sweep over the depth, with these rates of its repeats.
fn matrix(points: &[[f64; 3]]) -> String {
    points.iter().zip(1..).map(|(rates, depth)| runs(json!({"point": {"depth": depth}}), rates)).collect()
}

fn around(mean: f64) -> [f64; 3] {
    [mean * 0.999, mean, mean * 1.001]
}

#[test]
fn each_verdict_has_its_status() {
    let steady = [999.0, 1000.0, 1000.0, 1000.0, 1001.0];
    for (after, verdict, statuses) in [
        (&around(900.0)[..], "worse", [4, 0, 4]),
        (&around(1100.0), "better", [0, 0, 0]),
        (&around(990.0), "unchanged", [0, 0, 0]),
        (&[1005.0, 1015.0, 1025.0], "no worse", [0, 5, 5]),
        (&[500.0, 750.0, 1000.0], "cannot tell", [4, 5, 5]),
        (&[900.0, 1000.0, 1100.0], "cannot tell", [4, 5, 5]),
        (&[1000.0], "cannot tell", [4, 5, 5]),
        (&[950.0, 940.0, 945.0, 955.0, 100.0], "all runs worse", [4, 0, 4]),
        (&[1000.0, -1.0, 1000.0, 1000.0], "unchanged", [4, 0, 4]),
    ] {
        let (gate, open) = ("--fail-on-regression 2", "--fail-if-inconclusive");
        let results = [gate, open, &format!("{gate} {open}")]
            .map(|flags| rds_stress(&format!("compare a b {flags}"), plain(&steady), plain(after)));
        has(&results[0].out, &format!("%  {verdict}\n"));
        assert_eq!(results.map(|result| result.status), statuses, "{after:?}");
    }
}

#[test]
fn the_threshold_decides_what_is_unchanged() {
    let compare =
        |flags: &str| rds_stress(&format!("compare a b {flags}"), plain(&[1000.0; 2]), plain(&[970.0; 2]));
    has(&compare("--fail-on-regression 0").out, "Worse in the one figure: rate (-3.0%).");
    has(&compare("--fail-on-regression 5").out, "Unchanged within 5%");
    has(&compare("--threshold 4%").out, "Unchanged within 4%");
    assert_eq!([compare("--threshold 0").status, compare("--threshold -1").status], [2, 2]);
    assert_eq!(compare("--threshold 10 --fail-on-regression 2").status, 4);
}

#[test]
fn a_matrix_has_the_geometric_mean_of_its_changes() {
    let before = matrix(&[around(100.0), around(9000.0)]);
    let after = matrix(&[around(50.0), around(11520.0)]);
    // The square root of 0.5 * 1.28 is 0.8.
    let out = words(&rds_stress("compare a b", &before, &after).out);
    has(&out, "stress, geometric mean of 2 points: rate 949/s 759/s -20.0% ±0.2% worse");
    has(
        &rds_stress("report a b -o -", before, after).out,
        "<td>-20.0%</td><td>-20.2% to -19.8%</td><td>worse</td>",
    );
}

#[test]
fn one_point_of_twenty_that_passes_its_own_test_is_not_called_worse_and_does_not_pass() {
    let mut points = [[995.0, 1000.0, 1005.0]; 20];
    let before = matrix(&points);
    points[0] = [970.0, 975.0, 980.0];
    let gate = rds_stress("compare a b --fail-on-regression 2", &before, matrix(&points));
    has(&gate.out, "-2.5% ±1.1%  cannot tell");
    has(&gate.err, "not shown to be within 2%: stress depth=1 rate -2.5% ±1.1%");
    assert_eq!(gate.status, 4);
    assert_eq!(rds_stress("compare a b --fail-on-regression 2", &before, &before).status, 0);
}

/// Five runs in which the two ends have these rates, and the same CPU time for each request of either.
fn two_way(kernel: &str, rates: [(u32, u32); 5]) -> String {
    let options =
        json!({"tasks": 4, "depth": 8, "req_bytes": 1024, "ack_bytes": 64, "verify": true, "time": 1});
    let start =
        json!({"type": "start", "transport": "rds-tcp", "options": options, "local": {"kernel": kernel}});
    let end = |sent: u32, received: u32| {
        let rtt = 32e6 / f64::from(sent);
        json!({"type": "summary", "ok": true, "seconds": 1, "rate": sent,
            "requests_sent": sent, "requests_received": received,
            "rtt_us": {"samples": sent, "p50": rtt, "p99": 2.0 * rtt},
            "cpu_us_per_request": 1.5 * f64::from(sent + received) / f64::from(sent)})
    };
    String::from_iter(rates.map(|(own, peers)| {
        let mut summary = end(own * 1000, peers * 1000);
        summary["peer"] = end(peers * 1000, own * 1000);
        format!("{start}\n{summary}\n")
    }))
}

const TRADED: [(u32, u32); 5] = [(275, 356), (397, 239), (300, 333), (350, 284), (240, 392)];

#[test]
fn ends_that_trade_rate_are_compared_by_their_work_together() {
    let gate = |rates| {
        rds_stress("compare a b --fail-on-regression 2", two_way("6.1", TRADED), two_way("6.1", rates))
    };
    let same = gate(TRADED.map(|(own, peers)| (peers, own)));
    assert_eq!((same.status, same.err.as_str()), (0, ""));
    let slower_peer = gate(TRADED.map(|(own, peers)| (own, peers - 50)));
    has(&slower_peer.err, "regression of more than 2%: stress two-way rate -7.9%");
    assert_eq!(slower_peer.status, 4);
}

#[test]
fn the_table_can_go_into_a_commit_message_as_it_is() {
    let before = two_way("6.12.122+deb12-amd64", TRADED);
    let after = two_way("7.3.8", TRADED.map(|(own, peers)| (own + 20, peers + 20)));
    let expected = "\
A: a, 6.12.122+deb12-amd64
B: b, 7.3.8
Workload: stress on rds-tcp: 4 tasks, depth 8, 1 KiB requests, 64 B
          acks, data verified, 1 s a run

   6.12.122+deb12-amd64      7.3.8  change
stress, 5 runs each:
two-way rate  633,200/s  673,200/s  +6.3% ±0.4%  better
p50 rtt          101 us    95.1 us  -5.9% ±0.4%  better
p99 rtt          202 us     190 us  -5.9% ±0.4%  better
CPU/request     3.00 us    3.00 us  +0.0% ±0.0%  unchanged

Figures are means of the runs, and ± is the 95% interval of the change.
Better in 3 of 4 figures, most of all two-way rate (+6.3%). Unchanged
within 2% in 1 of 4 figures.
";
    assert_eq!(rds_stress("compare a b", before, after).out, expected);
}

#[test]
fn the_table_fits_a_commit_message_whatever_it_holds() {
    let file = |scale: f64| {
        let start = json!({"type": "start", "label": "漢 ".repeat(90), "point": {"name": "x".repeat(200)}});
        String::from_iter([1.0, 9.0].map(|noise| {
            let times = json!({"p50": scale * noise, "p99": 1e3 * noise});
            let summary = json!({"type": "summary", "ok": true, "seconds": 1, "rate": 1e6 * scale * noise,
                "rtt_us": times, "corrected_rtt_us": times});
            format!("{start}\n{summary}\n")
        }))
    };
    for scale in [0.0, 1.0, 1e9, 1e300] {
        let result = rds_stress("compare a b", file(scale), file(2.0));
        has(&result.out, "corrected p99");
        let width = |line: &str| line.chars().count() + line.matches('漢').count();
        assert!(result.out.lines().all(|line| width(line) <= 72), "{}", result.out);
    }
}

#[test]
fn markdown_keeps_names_as_text() {
    let named = |label| runs(json!({"label": label, "point": {"x": "a|`b`\n# c"}}), &[50_000.0]);
    let out = rds_stress("compare a b --markdown", named("<b>@all"), named("new")).out;
    has(&out, "- A: `a, <b>@all");
    has(&out, "| figure | `<b>@all` | `new` |");
    has(
        &out,
        r"| `stress x=a`\|`` `b`\n# c ``, 1 run each | rate | 50,000/s | 50,000/s | +0.0% |  | cannot tell |",
    );
}
