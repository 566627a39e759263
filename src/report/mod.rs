//! `rds-stress report`: result files as one HTML page, or as plain text.
//!
//! The report never replaces a file of results.

mod html;
mod mail;

use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};
use crate::output::file::{OutputFile, require_distinct};
use crate::results::ResultFile;
use crate::text;
use crate::text::printable;

#[derive(Clone, Copy)]
pub(crate) enum ReportFormat {
    Html,
    Text,
}

impl ReportFormat {
    fn default_output(self) -> &'static Path {
        Path::new(match self {
            Self::Html => "report.html",
            Self::Text => "-",
        })
    }
}

pub(crate) fn run(files: &[PathBuf], format: ReportFormat, output: Option<&Path>) -> Result<()> {
    let output = output.unwrap_or(format.default_output());
    if output == Path::new("-") {
        text::say(draw(files, format)?.trim_end());
        return Ok(());
    }
    let name = printable(&output.to_string_lossy());
    require_distinct(
        &[("-o", output)],
        &Vec::from_iter(files.iter().map(|path| ("an input", path.as_path()))),
    )?;
    // `report -o *.jsonl` is an easy slip, and results can take a day to make again.
    if ResultFile::is_at(output) {
        return Err(
            Failure::usage(format!("{name} holds results")).cure("give -o another name for the report")
        );
    }
    // An earlier report must go even if no new one comes about, but no empty one is to be created.
    let mut earlier = output.is_file().then(|| OutputFile::open(output)).transpose()?;
    earlier.iter_mut().try_for_each(OutputFile::begin)?;
    let report = draw(files, format)?;
    earlier.map_or_else(|| OutputFile::open(output), Ok)?.rewrite_from(0, report.as_bytes())?;
    text::say(format_args!("wrote {name}"));
    Ok(())
}

fn draw(files: &[PathBuf], format: ReportFormat) -> Result<String> {
    let files = files.iter().map(|path| ResultFile::load(path)).collect::<Result<Vec<_>>>()?;
    for file in &files {
        let unfinished = file.runs.iter().filter(|run| run.outcome.lacks_summary());
        let unfinished =
            unfinished.filter_map(|run| Some(format!("{}:{}: {}", file.name, run.line, run.problem()?)));
        for note in file.notes.iter().cloned().chain(unfinished) {
            text::warn(format_args!("rds-stress: warning: {}", printable(&note)));
        }
    }
    Ok(match format {
        ReportFormat::Html => html::page(&files),
        ReportFormat::Text => mail::account(&files),
    })
}
