//! What `report` draws, and which files it will not replace.

use serde_json::json;

use super::{CLASSIC, RUN, has, rds_stress, runs};

#[test]
fn the_page_keeps_labels_and_host_names_as_text() {
    let hostile = RUN.replace("db1", "<script>").replace("\"label\":null", "\"label\":\"<script>\\u001b\"");
    let page = rds_stress("report a b -o -", hostile, CLASSIC).out;
    has(&page, r"&lt;script&gt;\u{1b}");
    has(&page, "Round trip by percentile");
    assert!(!page.contains("<script") && !page.contains("NaN"));
}

#[test]
fn the_page_never_replaces_results() {
    assert_eq!(rds_stress("report -o a b", RUN, RUN).status, 2);
    assert_eq!(rds_stress("report a -o b", RUN, "<!DOCTYPE html>").status, 0);
}

#[test]
fn a_sweep_is_drawn_along_its_longest_option() {
    let at = |size: u32| runs(json!({"point": {"depth": 1, "req_bytes": size}}), &[5.0]);
    let page = rds_stress("report a -o -", at(64) + &at(65536), "").out;
    has(&page, "Rate per second by req_bytes");
    has(&page, ">64k</text>");
}

#[test]
fn unlike_sweeps_get_charts_of_their_own_with_the_range_of_repeats() {
    let at = |key: &str, value: u32, rates: &[f64]| runs(json!({"point": {key: value}}), rates);
    let sizes = at("req_bytes", 64, &[5.0]) + &at("req_bytes", 128, &[5.0]);
    let page =
        rds_stress("report a b -o -", sizes, at("depth", 1, &[4.0, 6.0]) + &at("depth", 2, &[5.0])).out;
    let whiskers = |key: &str| {
        let chart = page.split("<figure>").find(|chart| chart.contains(&format!("Rate per second by {key}")));
        chart.map(|chart| chart.matches("<line class=\"whisker\"").count())
    };
    assert_eq!([whiskers("req_bytes"), whiskers("depth")], [Some(0), Some(1)]);
}

#[test]
fn a_warning_names_its_point_and_stands_for_those_like_it() {
    let at = |depth: u32, warnings: &[&str]| {
        let summary = json!({"type": "summary", "ok": true, "seconds": 1, "warnings": warnings});
        format!("{}\n{summary}\n", json!({"type": "start", "point": {"depth": depth}}))
    };
    let page = rds_stress(
        "report a -o -",
        at(1, &["only 5 for p99"]) + &at(2, &["only 7 for p99", "only 7 for p50"]),
        "",
    )
    .out;
    has(&page, "<li>depth=2: only 7 for p50</li><li>depth=1: only 5 for p99 (and 1 more like it)</li>");
}

#[test]
fn a_mesh_totals_rails_and_marks_failed_links() {
    let link =
        |to: &str, rail: u32, rate| runs(json!({"point": {"from": "x", "to": to, "rail": rail}}), &[rate]);
    let page =
        rds_stress("report a -o -", link("y", 0, 100.0) + &link("y", 1, 200.0) + &link("z", 0, -1.0), "").out;
    has(&page, "x to y: 300/s");
    has(&page, "class=\"failed\" title=\"x to z");
    assert!(!page.contains("<h2>Runs"));
}

#[test]
fn a_day_of_intervals_makes_a_small_page_that_shows_its_outage() {
    let interval =
        |at| format!("{{\"type\":\"interval\",\"at\":{at},\"seconds\":1,\"rate\":{}}}\n", at % 977);
    let outage = r#"{"type":"event","event":"outage","seconds":0.1,"reset":true,"at":500}"#;
    let page = rds_stress("report a -o -", (0..86_400).map(interval).collect::<String>() + outage, "").out;
    has(&page, "<rect class=\"outage\"");
    assert!(page.len() < 100_000);
}

#[test]
fn damaged_results_are_not_replaced_by_the_page() {
    for damaged in [format!("{RUN}oops\n"), format!("{CLASSIC}1 2 (average)\n")] {
        assert_eq!(rds_stress("report -o a b", damaged, RUN).status, 2);
    }
}

#[test]
fn the_text_report_keeps_the_columns_of_a_wide_table_of_costs() {
    let run = |alone: Option<&str>, rate: u32| {
        let start = json!({"type": "start", "point": {"alone": alone}, "options": {"alone": alone}});
        let flow = json!({"name": "transactions", "seconds": 1, "rate": rate});
        format!("{start}\n{}\n", json!({"type": "summary", "ok": true, "seconds": 1, "flows": [flow]}))
    };
    let alone = [200_000, 202_000].map(|rate| run(Some("transactions"), rate));
    let together = [100_000, 102_000].map(|rate| run(None, rate));
    let text = rds_stress("report --text a", alone.concat() + &together.concat(), "").out;
    let table = [
        "                  alone          together  change",
        "transactions",
        "  rate  201,000/s ±6.3%  101,000/s ±12.6%  -49.8%",
        "                    95% interval -52.8% to -46.7%",
    ];
    has(&text, &table.join("\n"));
}
