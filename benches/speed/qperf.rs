//! Messages a second on kernel loopback, beside qperf's `rds_lat` and `rds_bw`.
//!
//! qperf neither checks nor times a message, and in `rds_bw` nothing is acked. So ours runs with acks as large
//! as its requests, and both kinds count.

use rds_stress::testing::Result;

use crate::kernel::MEASURED;
use crate::process::{Process, free_port, is_installed, number_in, run, summary};
use crate::series::{alternate, skip};

const BYTES: u32 = 1024;
/// The server names a port before it listens there, so on one CPU the client is often refused.
const ATTEMPTS: usize = 30;

pub(crate) fn compare() -> Result<()> {
    if !is_installed("qperf") {
        skip("qperf", "it is not installed");
        return Ok(());
    }
    run("modprobe rds")?;
    let (port, seconds) = (free_port()?, MEASURED.as_secs());
    let _server = Process::start(&format!("qperf --listen_port {port}"))?;
    for (test, depth) in [("rds_lat", 1), ("rds_bw", 64)] {
        let ours = || {
            let options = format!("--local --transport rds -T {seconds} -o -d {depth} -q {BYTES} -a {BYTES}");
            Ok(2.0 * summary(&options)?.traffic.rate)
        };
        let theirs = || {
            let client = || run(&format!("qperf 127.0.0.1 -lp {port} -t {seconds} -m {BYTES} -uu -v {test}"));
            let output = (1..ATTEMPTS).find_map(|_| client().ok()).map_or_else(client, Ok)?;
            number_in(&output, "msg_rate", 2)
        };
        let [ours, theirs] = alternate([&ours, &theirs])?;
        ours.show_against(&theirs, &format!("-o -d {depth}, to {test}"), "messages/s");
    }
    Ok(())
}
