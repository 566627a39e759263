//! Our own user-space instructions per exchange, counted by callgrind in the active end's tasks.
//! The figure is the difference between a longer and a shorter run, which cancels the set-up.

use rds_stress::testing::{Context, Result};

use crate::network::Network;
use crate::process;
use crate::process::{OURS, Process, is_installed, number_in, run, summary_in};
use crate::promise::Promise;
use crate::series::{Series, skip};

/// The `--count` of the shorter run, which is enough to fill deep windows many times.
const SHORT: u64 = 16384;

/// What the active end's tasks did in one run.
struct Counted {
    instructions: f64,
    /// The requests that they made and those that they answered.
    exchanges: u64,
    messages_per_wakeup: f64,
}

fn count_run(options: &str, count: u64) -> Result<Counted> {
    let folder = tempfile::tempdir().cannot("make a folder")?;
    let (_passive, port) = process::passive(Network::LOOPBACK)?;
    let callgrind = format!("valgrind --tool=callgrind --callgrind-out-file={}/%p", folder.path().display());
    let active = Process::start(&format!(
        "{callgrind} {} -p {port} --transport rds --stall-timeout 0 --warmup 0 --count {count} --json {options}",
        Network::LOOPBACK.call(OURS)
    ))?;
    let parent = active.pid().to_string();
    let summary = summary_in(&active.finish()?)?;
    let files = std::fs::read_dir(&folder)
        .cannot("list callgrind's files")?
        .flatten()
        .filter(|file| file.file_name() != *parent);
    let counts = files.map(|file| {
        number_in(&std::fs::read_to_string(file.path()).cannot("read callgrind's file")?, "summary:", 1)
    });
    Ok(Counted {
        instructions: counts.sum::<Result<f64>>()?,
        exchanges: summary.totals.requests_sent + summary.totals.requests_received,
        messages_per_wakeup: summary.messages_per_wakeup.unwrap_or(f64::NAN),
    })
}

/// Shows and returns the instructions for each exchange that the active end takes part in.
fn per_exchange(options: &str) -> Result<Series> {
    let short = count_run(options, SHORT)?;
    let long = count_run(options, 2 * SHORT)?;
    let exchanges = (long.exchanges - short.exchanges) as f64;
    let series = Series(vec![(long.instructions - short.instructions) / exchanges]);
    let what = format!("instructions per exchange and end, {options}");
    series.show_with(&what, &format!("{:.1} messages per wake-up", long.messages_per_wakeup));
    Ok(series)
}

pub(crate) fn on_kernel() -> Result<()> {
    if !is_installed("valgrind") {
        skip("instructions", "valgrind is not installed");
        return Ok(());
    }
    run("modprobe rds")?;
    let one_task = per_exchange("-d 1")?;
    per_exchange("-d 16")?;
    let many_tasks = per_exchange("-t 32")?;
    many_tasks.judge_against(&one_task, "-t 32, to -t 1", "instructions", Promise::ProportionalTime);
    Ok(())
}
