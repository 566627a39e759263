//! Our own user-space instructions per exchange, counted by callgrind in the active end's tasks.
//! The figure is the difference between a longer and a shorter run, which cancels the set-up.

use rds_stress::testing::{Context, Result};

use crate::network::Network;
use crate::process;
use crate::process::{OURS, Process, is_installed, number_in, run, summary_in};
use crate::series::{Series, Target, rounds, skip};

/// The `--count` of the shorter and of the longer run.
#[derive(Clone, Copy)]
struct Counts {
    short: u64,
    long: u64,
}

/// These are enough to fill deep windows many times, even in the shorter run.
const MANY: Counts = Counts { short: 16384, long: 32768 };
/// These are for paced runs and the plain ones that they are compared with. What a paced request costs differs
/// from run to run, so subtracting many of them would distort the count. The shorter run has little more than
/// the set-up, and the requests that fall behind their schedule while callgrind translates the task's code.
const FEW: Counts = Counts { short: 1024, long: 9216 };

/// The limit for plain traffic. Runs with options are held to a ratio instead.
const PLAIN: Target = Target::AtMost(600.0);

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
    Ok(Counted {
        instructions: counts.sum::<Result<f64>>()?,
        exchanges: summary.totals.requests_sent + summary.totals.requests_received,
        messages_per_wakeup: summary.messages_per_wakeup.unwrap_or(f64::NAN),
    })
}

/// Shows and returns the instructions for each exchange that the active end takes part in.
fn per_exchange(transport: &str, options: &str, counts: Counts, target: Target) -> Result<Series> {
    let all = format!("--transport {transport} {options}");
    let (short, long) = (count_run(&all, counts.short)?, count_run(&all, counts.long)?);
    let exchanges = (long.exchanges - short.exchanges) as f64;
    let series = Series(vec![(long.instructions - short.instructions) / exchanges]);
    let what = format!("instructions per exchange and end, {transport} {options}");
    series.show_with(&what, target, &format!("{:.1} messages per wake-up", long.messages_per_wakeup));
    Ok(series)
}

fn show_paced(options: &str, plain: &Series) -> Result<()> {
    let what = format!("instructions, rds {options} to plain");
    per_exchange("rds", options, FEW, Target::None)?.show_against(plain, &what, "", Target::AtMost(1.5));
    Ok(())
}

fn has_valgrind() -> bool {
    is_installed("valgrind") || {
        skip("instructions", "valgrind is not installed");
        false
    }
}

pub(crate) fn on_kernel() -> Result<()> {
    if !has_valgrind() {
        return Ok(());
    }
    run("modprobe rds")?;
    let one_task = per_exchange("rds", "-d 1", FEW, PLAIN)?;
    // This rate is out of reach, so the run is as busy as a plain one. At 2k, a timer starts each request.
    show_paced("-d 1 --rate 1m", &one_task)?;
    // In some runs the timers of the two ends fire together, so that two messages share a wake-up, and in
    // others they do not. A median would hide one kind, so every round is shown.
    (0..rounds()).try_for_each(|_| show_paced("-d 1 --rate 2k", &one_task))?;
    show_paced("-d 1 -o --rate 2k", &per_exchange("rds", "-d 1 -o", FEW, Target::None)?)?;
    let batched = per_exchange("rds", "-d 16", MANY, PLAIN)?;
    let many_tasks = per_exchange("rds", "-t 32", MANY, PLAIN)?;
    many_tasks.show_against(&one_task, "instructions, rds -t 32 to -t 1", "", Target::AtMost(1.1));
    many_tasks.show_against(&batched, "instructions, rds -t 32 to -t 1 -d 16", "", Target::None);
    Ok(())
}

pub(crate) fn on_soft() -> Result<()> {
    if !has_valgrind() {
        return Ok(());
    }
    per_exchange("soft", "-d 1", MANY, PLAIN)?;
    let plain = per_exchange("soft", "-d 16", MANY, PLAIN)?;
    let with_rdma = per_exchange("soft", "-d 16 -D 4k --async", MANY, Target::None)?;
    with_rdma.show_against(&plain, "instructions, soft -D 4k --async to plain", "", Target::AtMost(2.5));
    Ok(())
}
