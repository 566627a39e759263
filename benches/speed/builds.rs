//! What a newcomer waits for: the README's first command until its first row, and the build of the tests.
//! Each is timed in a fresh clone of the last commit, and of the first release. The crates are fetched before.

use std::time::Instant;

use rds_stress::util::failure::{Context, Failure, Result};

use crate::process::{Process, run};
use crate::series::{Target, alternate};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const FIRST_RELEASE: &str = "e1c7662";
const HALF: Target = Target::AtMost(0.5);

pub fn compare() -> Result<()> {
    for (what, step) in [
        ("the README's first row", first_row as fn(&FreshClone) -> Result<f64>),
        ("building the tests", build_tests),
    ] {
        let [ours, released] =
            alternate([&|| step(&FreshClone::of("HEAD")?), &|| step(&FreshClone::of(FIRST_RELEASE)?)])?;
        ours.show_against(&released, &format!("{what}, to the first release"), "s", HALF);
    }
    Ok(())
}

/// Builds in this checkout what the README's first command builds.
pub fn build_quick() -> Result<()> {
    run(&format!("cargo build --manifest-path '{CHECKOUT}/Cargo.toml' --profile quick")).map(drop)
}

struct FreshClone(tempfile::TempDir);

impl FreshClone {
    fn of(commit: &str) -> Result<Self> {
        let clone = Self(tempfile::tempdir().cannot("make a folder")?);
        for command in
            [&format!("git clone '{CHECKOUT}' ."), &format!("git checkout {commit}"), "cargo fetch"]
        {
            clone.start(command)?.finish()?;
        }
        Ok(clone)
    }

    fn start(&self, command: &str) -> Result<Process> {
        Process::start(&format!("env -u CARGO_TARGET_DIR -C '{}' {command}", self.0.path().display()))
    }
}

fn first_row(clone: &FreshClone) -> Result<f64> {
    let readme = std::fs::read_to_string(clone.0.path().join("README.md")).cannot("read the README")?;
    let command = readme.lines().find(|line| line.starts_with("cargo run"));
    let start = Instant::now();
    let mut process = clone.start(command.ok_or_else(|| Failure::new("the README has no 'cargo run'"))?)?;
    // The first row follows the heading.
    process.await_line("tsks")?;
    process.await_line("")?;
    let seconds = start.elapsed().as_secs_f64();
    process.finish().map(|_| seconds)
}

fn build_tests(clone: &FreshClone) -> Result<f64> {
    let start = Instant::now();
    clone.start("cargo test --no-run")?.finish()?;
    Ok(start.elapsed().as_secs_f64())
}
