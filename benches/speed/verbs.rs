//! The verbs tests on soft-RoCE, beside perftest and cmtime. Both sides spin for completions and
//! run at the same priority, since they share a CPU with the adapter's emulation.

use std::time::Duration;

use rds_stress::testing::{Failure, Result, Summary};

use crate::network::{Network, over_roce};
use crate::process;
use crate::process::{OURS, Process, free_port, is_installed, number_in, summary};
use crate::series::{alternate, skip};

const SERVER: &str = Network::ROCE.passive.address;

fn ours(test: &str) -> Result<Summary> {
    let (_passive, port) = process::passive(Network::ROCE)?;
    summary(&format!("verbs {test} -s {SERVER} -p {port}"))
}

fn detail(summary: &Summary, key: &str) -> Result<f64> {
    rds_stress::testing::fields_of(&summary.details)
        .get(key)
        .and_then(|value| value.as_f64())
        .ok_or_else(|| Failure::new(format!("{OURS} gave no {key}")))
}

/// Returns the client's output. Neither program says when its server is ready.
fn run_other_tool(program: &str, server: &str, client: &str) -> Result<String> {
    let command = format!("nice -n 5 {program} -p {}", free_port()?);
    let _server = Process::start(&format!("{command} {server}"))?;
    std::thread::sleep(Duration::from_secs(1));
    process::run(&format!("{command} {client}"))
}

/// The figure in a column of the row that follows perftest's heading.
fn perftest(program: &str, column: usize) -> Result<f64> {
    let output = run_other_tool(&format!("{program} -R -F"), "", SERVER)?;
    let row = output.lines().skip_while(|line| !line.contains("#bytes")).nth(1);
    number_in(row.unwrap_or(&output), "", column)
}

/// The steps' total times, summed.
fn cmtime_millis(connections: u32) -> Result<f64> {
    let output = run_other_tool(
        &format!("cmtime -c {connections}"),
        &format!("-b {SERVER}"),
        &format!("-s {SERVER}"),
    )?;
    let steps =
        output.lines().skip_while(|line| !line.contains("total ms")).filter_map(|line| line.split_once(':'));
    steps.map(|(_, figures)| number_in(figures, "", 0)).sum()
}

pub(crate) fn run() -> Result<()> {
    if !is_installed("ib_write_bw") || !is_installed("cmtime") {
        skip("verbs", "perftest or rdmacm-utils is not installed");
        return Ok(());
    }
    over_roce(|| {
        for op in ["write", "read", "send"] {
            let test = format!("bw --op {op} -q 64k -d 64 --count 300 --wait spin");
            let [ours, theirs] = alternate([
                &|| Ok(detail(&ours(&test)?, "bytes_per_second")? / f64::from(1 << 20)),
                &|| perftest(&format!("ib_{op}_bw -s 65536 -t 64 -n 300"), 3),
            ])?;
            ours.show_against(&theirs, &format!("bw --op {op}, to ib_{op}_bw"), "MiB/s");
        }
        let [latency, theirs] = alternate([
            &|| Ok(ours("lat -q 2 --count 500")?.traffic.rtt_us.p50.unwrap_or(f64::NAN)),
            &|| perftest("ib_read_lat -s 2 -n 500", 4),
        ])?;
        latency.show_against(&theirs, "median of lat, to ib_read_lat", "us");
        let [time, theirs] =
            alternate([&|| detail(&ours("connect -n 100")?, "total_ms"), &|| cmtime_millis(100)])?;
        time.show_against(&theirs, "connect -n 100, to cmtime", "ms");
        Ok(())
    })
}
