//! What a run costs besides its messages: time to start and stop, and memory.

use std::time::Instant;

use rds_stress::testing::{Context, Result};

use crate::network::Network;
use crate::process;
use crate::process::{Ends, OURS, children, number_in};
use crate::series::{Target, alternate};

fn overhead_seconds(options: &str) -> Result<f64> {
    let start = Instant::now();
    process::run(&format!("{OURS} --local --warmup 0.1 -T 0.2 {options}"))?;
    Ok(start.elapsed().as_secs_f64() - 0.3)
}

/// The most private memory that any of the active end's tasks has.
fn private_mib(options: &str) -> Result<f64> {
    let ends = Ends::start(Network::LOOPBACK, options)?;
    let of = |pid| {
        let rollup =
            std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).cannot("read a task's memory")?;
        Ok((number_in(&rollup, "Private_Dirty", 1)? + number_in(&rollup, "Private_Clean", 1)?) / 1024.0)
    };
    children(ends.active.pid())
        .into_iter()
        .try_fold(0.0, |most: f64, pid| of(pid).map(|mib: f64| most.max(mib)))
}

fn measure(transport: &str) -> Result<()> {
    let seconds = |options| overhead_seconds(&format!("--transport {transport} {options}"));
    let [one, many] = alternate([&|| seconds(""), &|| seconds("-t 64")])?;
    one.show(&format!("seconds to start and stop, {transport}"), Target::AtMost(0.2));
    many.show(&format!("seconds to start and stop, {transport} -t 64"), Target::AtMost(1.0));

    let mib = |options| private_mib(&format!("--transport {transport} {options}"));
    let [base, deeper, wider] =
        alternate([&|| mib("-t 16 -d 16"), &|| mib("-t 16 -d 160"), &|| mib("-t 51 -d 16")])?;
    base.show(&format!("private MiB per task, {transport} -t 16 -d 16"), Target::AtMost(1.0));
    deeper.show_against(&base, "the same at ten times the depth, to that", "MiB", Target::AtMost(10.0));
    wider.show_against(&base, "the same at ten times the pairs, to that", "MiB", Target::AtMost(51.0 / 16.0));
    Ok(())
}

pub(crate) fn on_kernel() -> Result<()> {
    process::run("modprobe rds")?;
    measure("rds")
}

pub(crate) fn on_soft() -> Result<()> {
    measure("soft")
}
