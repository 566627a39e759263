//! The options of the commands that read result files.

use std::path::PathBuf;

use crate::compare::assessment::DEFAULT_THRESHOLD;
use crate::compare::gates::CompareGates;
use crate::compare::table::Style;
use crate::failure::{Result, require};
use crate::report::ReportFormat;
use crate::stats::sample::Percent;
use crate::{compare, report};

const COMPARE_EXAMPLES: &str = "\
Examples:
  rds-stress compare old.jsonl new.jsonl
  rds-stress compare old.jsonl new.jsonl --fail-on-regression 2";

const REPORT_EXAMPLES: &str = "\
Examples:
  rds-stress report old.jsonl new.jsonl -o report.html
  rds-stress report --text run.jsonl";

/// Compare two result files, point by point
///
/// Runs with equal options are repeats, whether from --repeat or appended to one file.
#[derive(clap::Args, Debug)]
#[command(before_help = COMPARE_EXAMPLES)]
pub(crate) struct CompareArgs {
    /// The baseline: JSON from --output or --json, or a saved table ('-' reads standard input)
    #[arg(value_name = "A")]
    baseline: PathBuf,

    /// The results to judge against it
    #[arg(value_name = "B")]
    candidate: PathBuf,

    /// Fail unless B is whole and sound, and repeats show that none of its rates and latencies is more than
    /// PERCENT worse
    ///
    /// CPU time is not gated. For two suites give 0: no test may newly fail, fail for another reason, or be
    /// skipped or missing after a pass.
    #[arg(long, value_name = "PERCENT", allow_negative_numbers = true)]
    fail_on_regression: Option<Percent>,

    /// Fail, with a status of its own, if the repeats cannot tell whether a figure changed
    #[arg(long)]
    fail_if_inconclusive: bool,

    #[arg(long, value_name = "PERCENT", allow_negative_numbers = true)]
    #[arg(help = format!("The smallest change that matters [default: that of --fail-on-regression, or {DEFAULT_THRESHOLD}]"))]
    threshold: Option<Percent>,

    /// Print the table as Markdown, for a review
    #[arg(long)]
    markdown: bool,

    /// Keep the table of RDS against verbs within 72 columns, as the usual table is
    #[arg(long, conflicts_with = "markdown")]
    narrow: bool,
}

impl CompareArgs {
    pub(crate) fn run(&self) -> Result<()> {
        // No number of repeats can show that a figure is unchanged within 0%.
        let limit = self.fail_on_regression.filter(|limit| limit.0 > 0.0);
        let threshold = self.threshold.or(limit).unwrap_or(DEFAULT_THRESHOLD);
        require(threshold.0 > 0.0, "--threshold must be more than 0")?;
        let options = compare::Options {
            threshold,
            gates: CompareGates {
                regression: self.fail_on_regression,
                inconclusive: self.fail_if_inconclusive,
            },
            style: match (self.markdown, self.narrow) {
                (true, _) => Style::Markdown,
                (_, true) => Style::Narrow,
                _ => Style::Plain,
            },
        };
        compare::run(&self.baseline, &self.candidate, options)
    }
}

/// Draw result files as one HTML page, or tell them as plain text
#[derive(clap::Args, Debug)]
#[command(before_help = REPORT_EXAMPLES)]
pub(crate) struct ReportArgs {
    /// JSON from --output or --json, or saved tables ('-' reads standard input). Several files are
    /// laid over each other and compared with the first
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Write a plain-text account of each file, 72 columns wide, that can go to a mailing list
    #[arg(long)]
    text: bool,

    /// Where to write the report ('-' for standard output) [default: report.html, or '-' with --text]
    #[arg(short, long, value_name = "REPORT")]
    output: Option<PathBuf>,
}

impl ReportArgs {
    pub(crate) fn run(&self) -> Result<()> {
        let format = if self.text { ReportFormat::Text } else { ReportFormat::Html };
        report::run(&self.files, format, self.output.as_deref())
    }
}
