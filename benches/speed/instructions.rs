//! Our own user-space instructions per exchange, counted by callgrind in the active end's tasks.
//! The figure is the difference between a longer and a shorter run, which cancels the set-up.

use rds_stress::util::failure::{Context, Result};

use crate::network::Network;
use crate::process;
use crate::process::{OURS, Process, is_installed, number_in, run, summary_in};
use crate::series::{Series, Target, skip};

const REQUESTS: u64 = 16384;
/// The limit for plain traffic. Runs with options are held to a ratio instead.
const PLAIN: Target = Target::AtMost(600.0);

/// The instructions of a run, and its messages per wake-up, on which they depend.
fn instructions(options: &str, count: u64) -> Result<(f64, f64)> {
    let folder = tempfile::tempdir().cannot("make a folder")?;
    let (_passive, port) = process::passive(Network::LOOPBACK)?;
    let callgrind = format!("valgrind --tool=callgrind --callgrind-out-file={}/%p", folder.path().display());
    let active = Process::start(&format!(
        "{callgrind} {} -p {port} --stall-timeout 0 --warmup 0 --count {count} --json {options}",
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
    Ok((counts.sum::<Result<f64>>()?, summary.messages_per_wakeup.unwrap_or(f64::NAN)))
}

/// Both ends make requests, so an end takes part in two exchanges for each request of its own.
fn per_exchange(transport: &str, options: &str, target: Target) -> Result<Series> {
    let all = format!("--transport {transport} {options}");
    let ((short, _), (long, batch)) = (instructions(&all, REQUESTS)?, instructions(&all, 2 * REQUESTS)?);
    let series = Series(vec![(long - short) / (2 * REQUESTS) as f64]);
    let what = format!("instructions per exchange and end, {transport} {options}");
    series.show_with(&what, target, &format!("{batch:.1} messages per wake-up"));
    Ok(series)
}

fn has_valgrind() -> bool {
    is_installed("valgrind") || {
        skip("instructions", "valgrind is not installed");
        false
    }
}

pub fn on_kernel() -> Result<()> {
    if !has_valgrind() {
        return Ok(());
    }
    run("modprobe rds")?;
    let one_task = per_exchange("rds", "-d 1", PLAIN)?;
    // The first rate is out of reach, so the run is as busy as a plain one. At the second, a timer starts each request.
    for rate in ["1m", "2k"] {
        let what = format!("instructions, rds --rate {rate} to plain");
        per_exchange("rds", &format!("-d 1 --rate {rate}"), Target::None)?.show_against(
            &one_task,
            &what,
            "",
            Target::AtMost(1.5),
        );
    }
    let (batched, many_tasks) = (per_exchange("rds", "-d 16", PLAIN)?, per_exchange("rds", "-t 32", PLAIN)?);
    many_tasks.show_against(&one_task, "instructions, rds -t 32 to -t 1", "", Target::AtMost(1.1));
    many_tasks.show_against(&batched, "instructions, rds -t 32 to -t 1 -d 16", "", Target::None);
    Ok(())
}

pub fn on_soft() -> Result<()> {
    if !has_valgrind() {
        return Ok(());
    }
    per_exchange("soft", "-d 1", PLAIN)?;
    let (plain, with_rdma) =
        (per_exchange("soft", "-d 16", PLAIN)?, per_exchange("soft", "-d 16 -D 4k --async", Target::None)?);
    with_rdma.show_against(&plain, "instructions, soft -D 4k --async to plain", "", Target::AtMost(2.5));
    Ok(())
}
