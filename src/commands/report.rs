//! `rds-stress report`: result files as one HTML page.
//!
//! Every file is read before the page is written, and the page never replaces a file of results.

use std::path::{Path, PathBuf};

use crate::failure::{Context, Failure, Result};
use crate::report::html;
use crate::results::ResultFile;
use crate::results::run::Outcome;
use crate::text::{self, printable};

/// Draw result files as one self-contained HTML page
#[derive(clap::Args, Debug)]
pub struct Args {
    /// JSON from --output or --json, or saved tables ('-' reads standard input). Several files are
    /// laid over each other and compared with the first
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,

    /// Where to write the page ('-' for standard output)
    #[arg(short, long, value_name = "PAGE", default_value = "report.html")]
    pub output: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let files = args.files.iter().map(|path| ResultFile::load(path)).collect::<Result<Vec<_>>>()?;
    for file in &files {
        let cut_off = file.runs.iter().filter(|run| run.outcome == Outcome::CutOff);
        let cut_off =
            cut_off.filter_map(|run| Some(format!("{}:{}: {}", file.name, run.line, run.trouble()?)));
        for note in file.notes.iter().cloned().chain(cut_off) {
            text::warn(format_args!("rds-stress: warning: {}", printable(&note)));
        }
    }
    let page = html::page(&files);
    if args.output == Path::new("-") {
        text::say(page);
        return Ok(());
    }
    let name = printable(&args.output.to_string_lossy());
    // `report -o *.jsonl` is an easy slip, and results can take a day to make again.
    if holds_results(&args.output) {
        return Err(Failure::usage(format!("{name} holds results: give -o another name for the page")));
    }
    std::fs::write(&args.output, page).cannot(format_args!("write {name}"))?;
    text::say(format_args!("wrote {name}"));
    Ok(())
}

fn holds_results(path: &Path) -> bool {
    let bytes = if path.is_file() { std::fs::read(path).unwrap_or_default() } else { Vec::new() };
    !bytes.starts_with(html::DOCTYPE.as_bytes()) && ResultFile::parse(String::new(), bytes).is_ok()
}
