//! The memory and time of `report` and `compare` on the largest files that they are meant for.
//!
//! The files repeat the records of short real runs. `compare` is given the same file twice.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use rds_stress::testing::{Context, Failure, Result};
use serde_json::{Value, json};

use crate::process::{self, OURS, is_installed, number_in};
use crate::promise::Promise;
use crate::series::{Series, skip};

/// There are few, because each reads gigabytes.
const ROUNDS: usize = 3;
const WORKLOAD: &str = "--transport soft --warmup 0.1 -T 1";
/// The name and the arguments of each command.
const COMMANDS: [(&str, &str); 3] = [
    ("report", "report FILE -o -"),
    ("report --text", "report --text FILE"),
    ("compare", "compare FILE FILE"),
];

pub(crate) fn run() -> Result<()> {
    if !is_installed("time") {
        skip("all", "GNU time is not installed");
        return Ok(());
    }
    let folder = tempfile::tempdir().cannot("make a temporary folder")?;
    let [file, larger] = ["results.jsonl", "larger.jsonl"].map(|name| folder.path().join(name));
    let run = records(&format!("--local --json {WORKLOAD}"))?;
    let mesh = records(&format!("mesh --launcher local --hosts '127.0.0.[1-3]' --json -- {WORKLOAD}"))?;

    write(&file, long_run(&run, 240 * 3600))?;
    measure("240 hours", &file, None)?;
    write(&file, large_mesh(&mesh, 256))?;
    measure("256 hosts", &file, None)?;
    write(&file, differing_runs(&run, 1000))?;
    write(&larger, differing_runs(&run, 10_000))?;
    measure("1,000 runs", &file, Some(&larger))
}

fn measure(what: &str, file: &Path, ten_times: Option<&Path>) -> Result<()> {
    for (command, arguments) in COMMANDS {
        let [mut megabytes, mut seconds, mut tenth_of_larger] = [(); 3].map(|()| Series(Vec::new()));
        for _ in 0..ROUNDS {
            let ours = cost(arguments, file)?;
            megabytes.0.push(ours.megabytes);
            seconds.0.push(ours.seconds);
            if let Some(file) = ten_times {
                tenth_of_larger.0.push(cost(arguments, file)?.seconds / 10.0);
            }
        }
        megabytes.show(&format!("peak MB of {command}, {what}"));
        seconds.show(&format!("seconds of {command}, {what}"));
        if ten_times.is_some() {
            let what = "the same within ten times the runs, to that";
            tenth_of_larger.judge_against(&seconds, what, "s", Promise::ProportionalTime);
        }
    }
    Ok(())
}

struct Cost {
    megabytes: f64,
    seconds: f64,
}

fn cost(arguments: &str, file: &Path) -> Result<Cost> {
    let arguments = arguments.replace("FILE", &format!("'{}'", file.display()));
    let start = Instant::now();
    let stderr = process::run(&format!("time -f 'peak-KiB %M' {OURS} {arguments} 2>&1 >/dev/null"))?;
    let seconds = start.elapsed().as_secs_f64();
    Ok(Cost { megabytes: number_in(&stderr, "peak-KiB", 1)? * 1024.0 / 1e6, seconds })
}

/// The records of a real run or mesh, without its events.
fn records(arguments: &str) -> Result<Vec<Value>> {
    let output = process::run(&format!("{OURS} {arguments}"))?;
    let all = output.lines().map(serde_json::from_str).collect::<serde_json::Result<Vec<Value>>>();
    let mut all = all.map_err(|error| Failure::new(format!("{error} in:\n{output}")))?;
    all.retain(|record| record["type"] != "event");
    Ok(all)
}

fn write(path: &Path, mut records: impl Iterator<Item = Value>) -> Result<()> {
    let mut file = BufWriter::new(File::create(path).cannot("create a file of results")?);
    let written = records.try_for_each(|record| writeln!(file, "{record}"));
    written.and_then(|()| file.flush()).cannot("write a file of results")
}

fn long_run(run: &[Value], seconds: u32) -> impl Iterator<Item = Value> {
    let intervals = (0..seconds).map(|at| {
        let mut interval = run[1].clone();
        interval["at"] = f64::from(at).into();
        interval["rate"] = (50_000.5 + f64::from(at % 977)).into();
        interval
    });
    run.first().cloned().into_iter().chain(intervals).chain(run.last().cloned())
}

/// Each link is a start and a summary, and so is the verdict at the end.
fn large_mesh(mesh: &[Value], hosts: usize) -> impl Iterator<Item = Value> {
    let pairs = (0..hosts).flat_map(|to| (0..to).map(move |from| [from, to]));
    let links = mesh.chunks(2).filter(|run| run[0]["point"].is_object()).cycle();
    let links = pairs.zip(links).flat_map(|([from, to], link)| {
        let mut link = link.to_vec();
        link[0]["point"] = json!({"from": format!("node{from}"), "to": format!("node{to}")});
        link
    });
    links.chain(mesh[mesh.len() - 2..].iter().cloned())
}

fn differing_runs(run: &[Value], count: u32) -> impl Iterator<Item = Value> {
    (0..count).flat_map(|number| {
        let mut run = run.to_vec();
        run[0]["options"]["req_bytes"] = (1024 + number).into();
        run[0]["options"]["depth"] = (1 + number % 64).into();
        run
    })
}
