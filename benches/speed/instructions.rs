//! Our own user-space instructions per exchange, counted by callgrind in the active end's tasks.
//! The figure is the difference between a longer and a shorter run, which cancels the set-up.

use rds_stress::failure::{Context, Result};

use crate::process::{self, OURS, Process, is_installed, number_in, run};
use crate::score::{Series, Target, skip};

const EXCHANGES: u64 = 4096;

fn instructions(options: &str, count: u64) -> Result<f64> {
    let folder = tempfile::tempdir().cannot("make a folder")?;
    let (_passive, port) = process::passive("127.0.0.1")?;
    let callgrind = format!("valgrind --tool=callgrind --callgrind-out-file={}/%p", folder.path().display());
    let active = Process::start(&format!(
        "{callgrind} {OURS} -s 127.0.0.1 -p {port} --stall-timeout 0 --count {count} {options}"
    ))?;
    let parent = active.pid().to_string();
    active.finish()?;
    let files = std::fs::read_dir(&folder)
        .cannot("list callgrind's files")?
        .flatten()
        .filter(|file| file.file_name() != *parent);
    files
        .map(|file| {
            number_in(&std::fs::read_to_string(file.path()).cannot("read callgrind's file")?, "summary:", 1)
        })
        .sum()
}

/// Both ends make requests, so an end takes part in two exchanges for each request of its own.
fn per_exchange(options: &str) -> Result<Series> {
    let extra = instructions(options, 2 * EXCHANGES)? - instructions(options, EXCHANGES)?;
    Ok(Series(vec![extra / (2 * EXCHANGES) as f64]))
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
    let one_task = per_exchange("-d 1")?;
    one_task.show("instructions per exchange and end, loopback -d 1", Target::AtMost(600.0));
    per_exchange("-d 16")?.show("instructions per exchange and end, loopback -d 16", Target::AtMost(600.0));
    per_exchange("-t 32")?.show_against(
        &one_task,
        "instructions, loopback -t 32 to -t 1",
        "",
        Target::AtMost(1.1),
    );
    Ok(())
}

pub fn on_soft() -> Result<()> {
    for depth in [1, 16].into_iter().filter(|_| has_valgrind()) {
        let what = format!("instructions per exchange and end, soft -d {depth}");
        per_exchange(&format!("--transport soft -d {depth}"))?.show(&what, Target::AtMost(600.0));
    }
    Ok(())
}
