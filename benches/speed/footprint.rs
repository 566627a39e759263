//! What a run costs besides its messages: time to start and stop, and memory.

use std::time::Instant;

use rds_stress::failure::{Context, Result};

use crate::path::Path;
use crate::process::{self, Ends, OURS, children, number_in};
use crate::score::{Target, alternate};

fn overhead_seconds(options: &str) -> Result<f64> {
    let start = Instant::now();
    process::run(&format!("{OURS} --local --transport soft --warmup 0.1 -T 0.2 {options}"))?;
    Ok(start.elapsed().as_secs_f64() - 0.3)
}

/// The largest among the active end's tasks.
fn private_mib(options: &str) -> Result<f64> {
    let ends = Ends::start(Path::LOOPBACK, &format!("--transport soft {options}"))?;
    let of = |pid| {
        let rollup =
            std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).cannot("read a task's memory")?;
        Ok((number_in(&rollup, "Private_Dirty", 1)? + number_in(&rollup, "Private_Clean", 1)?) / 1024.0)
    };
    children(ends.active.pid())
        .into_iter()
        .try_fold(0.0, |most: f64, pid| of(pid).map(|mib: f64| most.max(mib)))
}

pub fn run() -> Result<()> {
    let [one, many] = alternate([&|| overhead_seconds(""), &|| overhead_seconds("-t 64")])?;
    one.show("seconds to start and stop", Target::AtMost(0.2));
    many.show("seconds to start and stop, -t 64", Target::AtMost(1.0));

    let [base, tenfold] = alternate([&|| private_mib("-t 16 -d 16"), &|| private_mib("-t 16 -d 160")])?;
    base.show("private MiB per task, -t 16 -d 16", Target::AtMost(1.0));
    tenfold.show_against(&base, "memory at -d 160, to -d 16", "MiB", Target::AtMost(10.0));
    Ok(())
}
