//! What a run costs besides its messages: time to start and stop, memory, and CPU while waiting.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use rds_stress::failure::{Context, Result};

use crate::process::{self, OURS, Process, children, number_in};
use crate::score::{Target, alternate};

/// Both ends of an endless run, once it is being measured.
struct Ends {
    passive: Process,
    active: Process,
}

impl Ends {
    fn start(options: &str) -> Result<Self> {
        let (passive, port) = process::passive("127.0.0.1")?;
        let mut active = Process::start(&format!(
            "{OURS} --transport soft -s 127.0.0.1 -p {port} -z --warmup 0.5 {options}"
        ))?;
        active.await_line("tsks")?;
        Ok(Self { passive, active })
    }
}

fn overhead_seconds(options: &str) -> Result<f64> {
    let start = Instant::now();
    process::run(&format!("{OURS} --local --transport soft --warmup 0.1 -T 0.2 {options}"))?;
    Ok(start.elapsed().as_secs_f64() - 0.3)
}

/// The largest among the active end's tasks.
fn private_mib(options: &str) -> Result<f64> {
    let ends = Ends::start(options)?;
    let of = |pid| {
        let rollup =
            std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).cannot("read a task's memory")?;
        Ok((number_in(&rollup, "Private_Dirty", 1)? + number_in(&rollup, "Private_Clean", 1)?) / 1024.0)
    };
    children(ends.active.pid())
        .into_iter()
        .try_fold(0.0, |most: f64, pid| of(pid).map(|mib: f64| most.max(mib)))
}

/// The active end's parent and tasks together.
fn waiting_percent(options: &str, stop_peer: bool) -> Result<f64> {
    const WATCHED: Duration = Duration::from_secs(1);
    let ends = Ends::start(options)?;
    let pid = |pid: u32| Pid::from_raw(pid as i32);
    for task in children(ends.passive.pid()).into_iter().filter(|_| stop_peer) {
        kill(pid(task), Signal::SIGSTOP).cannot("stop a task")?;
    }
    let watched = [children(ends.active.pid()), vec![ends.active.pid()]].concat();
    let used = || {
        watched
            .iter()
            .map(|id| clock_getcpuclockid(pid(*id)).and_then(clock_gettime).map(Duration::from))
            .sum::<nix::Result<Duration>>()
    };
    std::thread::sleep(WATCHED / 5);
    let before = used().cannot("read CPU time")?;
    std::thread::sleep(WATCHED);
    Ok(100.0 * (used().cannot("read CPU time")? - before).div_duration_f64(WATCHED))
}

pub fn run() -> Result<()> {
    let [one, many] = alternate([&|| overhead_seconds(""), &|| overhead_seconds("-t 64")])?;
    one.show("seconds to start and stop", Target::AtMost(0.2));
    many.show("seconds to start and stop, -t 64", Target::AtMost(1.0));

    let [base, tenfold] = alternate([&|| private_mib("-t 16 -d 16"), &|| private_mib("-t 16 -d 160")])?;
    base.show("private MiB per task, -t 16 -d 16", Target::AtMost(1.0));
    tenfold.show_against(&base, "memory at -d 160, to -d 16", "MiB", Target::AtMost(10.0));

    let [paced, stopped, full] =
        alternate([&|| waiting_percent("--rate 10", false), &|| waiting_percent("-t 4", true), &|| {
            waiting_percent("-q 1m -d 64", true)
        }])?;
    paced.show("% of a core, paced at 10 a second", Target::AtMost(2.0));
    stopped.show("% of a core, peer stopped, -t 4", Target::AtMost(2.0));
    full.show("% of a core, queues full", Target::AtMost(2.0));
    Ok(())
}
