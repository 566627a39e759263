//! RDS beside the fabric under it, in `compare` and on the page.

use serde_json::{Value, json};

use super::{has, rds_stress, words};

fn run(test: &str, point: Value, mut options: Value, rate: f64, p50: f64) -> String {
    options.as_object_mut().unwrap().extend(point.as_object().unwrap().clone());
    let transport = if test == "stress" { "rds-ib" } else { "verbs" };
    let start =
        json!({"type": "start", "test": test, "transport": transport, "point": point, "options": options});
    format!(
        "{start}\n{}\n",
        json!({"type": "summary", "ok": true, "seconds": 1, "rate": rate, "rtt_us": {"p50": p50}})
    )
}

fn rds(options: Value) -> String {
    [1024, 4096].map(|size| run("stress", json!({"req_bytes": size}), options.clone(), 600.0, 30.0)).concat()
}

fn verbs(test: &str, options: Value, rate: f64) -> String {
    [1024, 4096].map(|size| run(test, json!({"size": size}), options.clone(), rate, 20.0)).concat()
}

#[test]
fn compare_gives_the_cost_of_rds_whichever_file_comes_first() {
    let fabric =
        verbs("verbs bw", json!({"op": "send"}), 1000.0) + &verbs("verbs lat", json!({"op": "send"}), 1.0);
    for line in ["compare a b", "compare b a"] {
        let result = rds_stress(line, rds(json!({"one_way": true})), &fabric);
        assert_eq!((result.status, result.err.as_str()), (0, ""));
        has(&words(&result.out), "req_bytes=1k bw send payload 1000 KiB/s 600 KiB/s -40.0%");
        has(&words(&result.out), "req_bytes=4k lat send p50 rtt 20.0 us 30.0 us +10.0 us +50.0%");
    }
    has(&rds_stress("compare a b --markdown", rds(json!({})), &fabric).out, "| `req_bytes=1k` | `bw send` |");
    assert_eq!(rds_stress("compare a b --fail-on-regression 5", rds(json!({})), &fabric).status, 1);
}

#[test]
fn the_payload_of_an_rdma_run_is_its_rdma_data() {
    let rds = run(
        "stress",
        json!({}),
        json!({"req_bytes": 1024, "rdma_bytes": 2048, "rdma_buffers": 2}),
        500.0,
        1.0,
    );
    let table = words(&rds_stress("compare a b", rds, verbs("verbs bw", json!({}), 1000.0)).out);
    has(&table, "rdma_bytes=2k bw payload 3.91 MiB/s 1.95 MiB/s -50.0%");
}

#[test]
fn rds_is_set_against_its_own_lane_and_other_differences_are_warned_of() {
    let lanes = verbs("verbs bw", json!({"tos": 4}), 800.0) + &verbs("verbs bw", json!({"tos": 0}), 1200.0);
    has(&rds_stress("compare a b", rds(json!({"tos": 4})), &lanes).out, "-25.0%");
    let unlike = rds(json!({"tos": 8, "one_way": false})).replace("rds-ib", "rds-tcp");
    let result = rds_stress("compare a b", unlike, &lanes);
    has(&result.out, "-50.0%");
    ["RDS ran with TOS 8 and verbs with 0", "ran on rds-tcp", "add -o"]
        .iter()
        .for_each(|part| has(&result.err, part));
}

#[test]
fn sweeps_of_rds_and_verbs_share_a_chart() {
    let page =
        rds_stress("report a b -o -", rds(json!({})), verbs("verbs bw", json!({"op": "write"}), 1000.0)).out;
    let chart =
        page.split("<figure>").find(|chart| chart.contains("Payload in one direction by size")).unwrap();
    ["RDS (a)", "verbs bw write (b)", ">4k</text>"].iter().for_each(|part| has(chart, part));
    has(&page, "-40.0%");
}
