//! The soft transport on loopback, beside sockperf and iperf3. Every client and every server is
//! pinned to a CPU of its own, since placement moves these figures more than anything else.

use rds_stress::testing::{Context, Failure, Result, Traffic};

use crate::process;
use crate::process::{Process, free_port, is_installed, number_in, summary};
use crate::series::{alternate, alternate_more, skip};

fn cpus() -> [usize; 2] {
    let allowed = rds_stress::testing::allowed_cpus();
    [allowed[0], allowed[allowed.len() - 1]]
}

fn ours(options: &str) -> Result<Traffic> {
    let [client, server] = cpus();
    Ok(summary(&format!(
        "--local --transport soft --warmup 0.3 -T 1 --cpus {client} --peer-cpus {server} -o {options}"
    ))?
    .traffic)
}

/// Starts a server, waits for its `ready` line, and returns the client's output.
fn run_other_tool(server: &str, ready: &str, client: &str) -> Result<String> {
    let ([client_cpu, server_cpu], port) = (cpus(), free_port()?);
    let mut server = Process::start(&format!("taskset -c {server_cpu} {server} -p {port}"))?;
    server.await_line(ready)?;
    process::run(&format!("taskset -c {client_cpu} {client} -p {port}"))
}

fn sockperf_median() -> Result<f64> {
    let client = "sockperf ping-pong --tcp -i 127.0.0.1 -m 64 -t 1 --full-rtt";
    number_in(
        &run_other_tool("stdbuf -oL sockperf server --tcp -i 127.0.0.1", "to block on socket", client)?,
        "percentile 50.000",
        5,
    )
}

fn iperf3_gigabytes() -> Result<f64> {
    let output =
        run_other_tool("iperf3 -s -B 127.0.0.1 --forceflush", "listening", "iperf3 -c 127.0.0.1 -t 1 -J")?;
    let result: serde_json::Value = serde_json::from_str(&output).cannot("read iperf3's output")?;
    result["end"]["sum_received"]["bits_per_second"]
        .as_f64()
        .map(|bits| bits / 8e9)
        .ok_or_else(|| Failure::new("iperf3 gave no rate"))
}

pub(crate) fn run() -> Result<()> {
    let median = |options: &str| Ok(ours(&format!("-q 64 -a 64 {options}"))?.rtt_us.p50.unwrap_or(f64::NAN));

    let what = "median RTT at -d 1, to sockperf";
    if is_installed("sockperf") {
        let [ours, theirs] = alternate_more(5, [&|| median("-d 1"), &sockperf_median])?;
        ours.show_against(&theirs, what, "us");
    } else {
        skip(what, "sockperf is not installed");
    }

    let [spinning, sleeping] = alternate_more(5, [&|| median("--busy-poll"), &|| median("")])?;
    spinning.show_against(&sleeping, "median RTT with --busy-poll, to without", "us");

    let what = "-d 4 -D 1M -M 2, to one iperf3 stream";
    if is_installed("iperf3") {
        let written =
            || ours("-d 4 -D 1M -M 2").map(|traffic| traffic.per_second(traffic.totals.rdma_bytes_in) / 1e9);
        let [ours, theirs] = alternate([&written, &iperf3_gigabytes])?;
        ours.show_against(&theirs, what, "GB/s");
    } else {
        skip(what, "iperf3 is not installed");
    }
    Ok(())
}
