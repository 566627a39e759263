//! Flows in sweeps, with `--alone`, and in `compare`, `report` and `mesh`.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::flows::{BULK, SMALL, local};
use crate::support::{run, start_flows};

fn path(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).display().to_string()
}

/// Writes a copy of the records in `from`, each as `change` leaves it.
fn rewrite(from: &str, to: &str, change: impl Fn(&mut Value)) {
    let line = |line: &str| {
        let mut record = serde_json::from_str(line).unwrap();
        change(&mut record);
        format!("{record}\n")
    };
    std::fs::write(to, String::from_iter(std::fs::read_to_string(from).unwrap().lines().map(line))).unwrap();
}

#[test]
fn a_sweep_changes_only_the_flow_that_it_names() {
    let sweep = local("--json --sweep bulk.d=1..2 --sweep bulk.M=1,2", &[BULK, SMALL]);
    assert_eq!(sweep.is_healthy().summaries().len(), 4);
    for (start, summary) in sweep.starts().iter().zip(sweep.summaries()) {
        let (flows, moved) = (&start.options["flows"], summary.flows[0].totals);
        assert_eq!([&flows[0]["depth"], &flows[1]["depth"]], [&start.point["bulk.depth"], &json!(1)]);
        let other_way =
            if start.point["bulk.rdma_mode"] == 1 { moved.rdma_bytes_in } else { moved.rdma_bytes_out };
        assert_eq!((&flows[0]["rdma_mode"], other_way), (&start.point["bulk.rdma_mode"], 0));
    }
}

#[test]
fn the_rdma_mode_of_a_plain_run_can_be_swept() {
    let sweep = local("--json -T 0 --count 40 -o -D 4k --sweep M=0..2", &[]);
    let totals = sweep.is_healthy().summaries().into_iter().map(|summary| summary.totals);
    let directions = Vec::from_iter(totals.map(|it| (it.rdma_bytes_out > 0, it.rdma_bytes_in > 0)));
    assert_eq!(directions, [(true, true), (true, false), (false, true)]);
}

#[test]
fn each_flow_runs_alone_first_and_its_cost_comes_from_those_runs() {
    let folder = TempDir::new().unwrap();
    let [file, doubled] = ["alone.jsonl", "doubled.jsonl"].map(|name| path(&folder, name));
    let live = local(&format!("--alone --output {file}"), &[BULK, SMALL]);
    let rows = live.is_healthy().stdout.lines().skip_while(|line| !line.contains("rate/s")).skip(1);
    let names = Vec::from_iter(rows.take(5).map(|row| row[..11].trim()));
    assert_eq!(names, ["bulk alone", "small alone", "bulk", "small", "total"], "{live}");
    live.prints("What the other flows cost").prints("corrected p99 rtt");

    rewrite(&file, &doubled, |record| {
        let is_summary = record["type"] == "summary";
        let flows = record.get_mut("flows").and_then(Value::as_array_mut).filter(|_| is_summary);
        let Some(flows) = flows else { return };
        let median = 100 * flows.len();
        flows.iter_mut().for_each(|flow| flow["rtt_us"]["p50"] = median.into());
    });
    let report = run(&format!("report --text {doubled}"));
    let words = Vec::from_iter(report.is_healthy().stdout.split_whitespace()).join(" ");
    assert_eq!(words.matches("p50 rtt 100 us 200 us +100.0%").count(), 2, "{report}");
    run(&format!("report -o - {doubled}")).is_healthy().prints("What the other flows cost").prints("+100.0%");
}

#[test]
fn compare_finds_the_loss_of_a_small_flow_that_the_total_hides() {
    let folder = TempDir::new().unwrap();
    let [before, after, deeper] = ["before", "after", "deeper"].map(|name| path(&folder, name));
    local(&format!("--output {before}"), &[BULK, SMALL]).is_healthy();
    rewrite(&before, &after, |record| {
        if record["type"] == "summary" {
            record["flows"][1]["rate"] = (record["flows"][1]["rate"].as_f64().unwrap() / 2.0).into();
        }
    });
    for file in [&before, &after] {
        std::fs::write(file, std::fs::read(file).unwrap().repeat(2)).unwrap();
    }
    run(&format!("compare {before} {before} --fail-on-regression 2")).is_healthy().prints("stress flow=bulk");
    let worse = run(&format!("compare {before} {after} --fail-on-regression 2"));
    assert!(
        !worse.exits(4).complains("stress flow=small two-way rate -50.0%").stderr.contains("bulk"),
        "{worse}"
    );

    local(&format!("--output {deeper}"), &[&format!("{BULK} -d 2"), SMALL]).is_healthy();
    run(&format!("compare {before} {deeper}")).exits(0).complains("the options differ: bulk.depth");
}

#[test]
fn one_flow_compares_with_the_same_run_without_a_name() {
    let folder = TempDir::new().unwrap();
    let [plain, named] = ["plain", "named"].map(|name| path(&folder, name));
    local(&format!("--output {plain} -q 256 -d 2"), &[]).is_healthy();
    local(&format!("--output {named} --sizes 64..1k"), &["only: -q 256 -d 2"]).is_healthy();
    run(&format!("compare {plain} {named}")).is_healthy().prints("p99 rtt");
}

#[test]
fn a_saved_table_and_a_file_without_its_summary_keep_their_flows() {
    let folder = TempDir::new().unwrap();
    let [whole, cut, table] = ["whole", "cut", "table"].map(|name| path(&folder, name));
    std::fs::write(&table, &local(&format!("--output {whole}"), &[BULK, SMALL]).is_healthy().stdout).unwrap();
    let records = std::fs::read_to_string(&whole).unwrap();
    std::fs::write(&cut, records.trim_end().rsplit_once('\n').unwrap().0).unwrap();
    for other in [cut, table] {
        let compared = run(&format!("compare {whole} {other}"));
        compared.exits(0).prints("stress flow=bulk").prints("stress flow=small");
        assert!(!compared.stderr.contains("only in"), "{compared}");
    }
}

#[test]
fn the_name_of_a_flow_in_a_file_stays_text() {
    let folder = TempDir::new().unwrap();
    let [file, hostile, crowded] = ["file", "hostile", "crowded"].map(|name| path(&folder, name));
    local(&format!("--alone --output {file}"), &[BULK, SMALL]).is_healthy();
    let records = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&hostile, records.replace(r#""small""#, r#""<script>\u001b[2J""#)).unwrap();
    let page = run(&format!("report -o - {hostile}"));
    assert!(!page.is_healthy().prints("flow=&lt;script&gt;").stdout.contains("<script>"));
    for output in [page, run(&format!("report --text {hostile}")), run(&format!("compare {hostile} {file}"))]
    {
        assert!(!(output.exits(0).stdout.clone() + &output.stderr).contains('\x1b'), "{output}");
    }
    rewrite(&file, &crowded, |record| record["flows"] = vec![json!({}); 17].into());
    run(&format!("report --text {crowded}")).exits(1).complains("more than 16 flows");
}

#[test]
fn a_mesh_has_matrices_and_gates_for_each_flow() {
    let folder = TempDir::new().unwrap();
    let file = path(&folder, "mesh.jsonl");
    let mesh = format!(
        "mesh --launcher local --hosts 127.0.0.1,127.0.0.2 --output {file} -- --transport soft -T 0.3 --warmup 0"
    );
    let links = start_flows(&mesh, &[BULK, &format!("{SMALL} --max-rtt p99=1us")]).finish();
    links.exits(4).prints("\nflow bulk\n\nrequests a second").prints("gate missed: flow small: ");
    run(&format!("report -o - {file}")).is_healthy().prints("flow small: p99 round trip");
    start_flows(&format!("{mesh} --alone"), &[BULK, SMALL]).finish().exits(2).complains("drop --alone");
}
