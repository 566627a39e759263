//! The options that make many runs of each point: `--repeat`, and the search of `--find-rate`.

use super::common::{LoadArgs, ResultArgs};
use crate::failure::{Result, require, require_or};
use crate::results::repeats::Repeats;
use crate::session::rate_search::SearchOptions;
use crate::session::sweep::{Axis, Sweep};
use crate::stats::sample::Percent;
use crate::units::parse_number;

const AUTO_PRECISION: Percent = Percent(1.0);
const AUTO_LIMIT: u32 = 30;
const SEARCH_PRECISION: Percent = Percent(5.0);
const SEARCH_PASSES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Count {
    Exactly(u32),
    Auto,
}

fn count(text: &str) -> Result<Count, String> {
    if text == "auto" {
        return Ok(Count::Auto);
    }
    parse_number(text).map(Count::Exactly).map_err(|error| format!("{error}; or give 'auto'"))
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Repeats")]
pub struct RepeatArgs {
    #[arg(long, value_name = "N|auto", value_parser = count, help = "Run each point this many times")]
    #[arg(long_help = format!("Run each point this many times, or until it reaches --precision, and show the spread and a 95% interval [default: 1, or {SEARCH_PASSES} at the rate that --find-rate finds]"))]
    repeat: Option<Count>,

    #[arg(long, value_name = "PERCENT", allow_negative_numbers = true)]
    #[arg(help = format!("How narrow --repeat auto, which this implies, makes each interval [default: {AUTO_PRECISION}]; or how close --find-rate comes to a rate that misses [default: {SEARCH_PRECISION}]"))]
    precision: Option<Percent>,

    #[arg(long, value_name = "N", value_parser = parse_number::<u32>)]
    #[arg(help = format!("The most runs that --repeat auto gives a point [default: {AUTO_LIMIT}]"))]
    max_repeats: Option<u32>,

    /// Search for the highest paced rate that meets --max-rtt, up to --rate if that is given
    ///
    /// It needs -T, the time of each run, and goes no lower than --min-rate. Each point of a sweep has its
    /// own search.
    #[arg(long)]
    pub find_rate: bool,
}

impl RepeatArgs {
    /// Names an option that asks for more than one run, if there is one.
    pub fn option_in_use(&self) -> Option<&'static str> {
        let options = [
            ("--find-rate", self.find_rate),
            ("--repeat", self.repeat.is_some_and(|count| count != Count::Exactly(1))),
            ("--precision", self.precision.is_some()),
            ("--max-repeats", self.max_repeats.is_some()),
        ];
        options.into_iter().find_map(|(option, used)| used.then_some(option))
    }

    fn repeats(&self) -> Result<Repeats> {
        match self.repeat.or(self.precision.map(|_| Count::Auto)).unwrap_or(Count::Exactly(1)) {
            Count::Exactly(count) => {
                require_or(
                    self.precision.is_none() && self.max_repeats.is_none(),
                    "--precision and --max-repeats say when --repeat auto stops",
                    "give --repeat auto, or drop them",
                )?;
                Ok(Repeats::Fixed(count))
            }
            Count::Auto => {
                let most = self.max_repeats.unwrap_or(AUTO_LIMIT);
                require(most >= 2, "--max-repeats must be at least 2, since one run has no interval")?;
                Ok(Repeats::Auto { precision: self.precision.unwrap_or(AUTO_PRECISION), most })
            }
        }
    }

    fn search(&self, load: &LoadArgs, results: &ResultArgs) -> Result<SearchOptions> {
        let (gates, time) = (results.gates(), load.time.unwrap_or_default());
        require_or(
            !gates.max_rtt.is_empty(),
            "--find-rate needs a latency to stay within",
            "add a gate such as --max-rtt p99=500us",
        )?;
        require_or(
            !time.is_zero() && load.count.is_none(),
            "--find-rate tries each rate for the same time",
            "give -T, and no --count",
        )?;
        require_or(
            load.bandwidth.is_none(),
            "--find-rate paces by requests a second",
            "drop --bandwidth, or give the highest rate to try as --rate",
        )?;
        require_or(
            self.repeat != Some(Count::Auto) && self.max_repeats.is_none(),
            "--find-rate confirms its result with a fixed number of runs",
            "give --repeat a number, and no --max-repeats",
        )?;
        let passes = if let Some(Count::Exactly(count)) = self.repeat { count } else { SEARCH_PASSES };
        let precision = self.precision.unwrap_or(SEARCH_PRECISION);
        SearchOptions::new(time, gates.min_rate, load.rate, precision, passes)
    }
}

/// The runs that a command line stands for, where `axes` are the options that it sweeps.
pub(crate) fn sweep(axes: Vec<Axis>, load: &LoadArgs, results: &ResultArgs) -> Result<Sweep> {
    let args = &load.repeats;
    require(
        args.precision.is_none_or(|precision| precision.0 > 0.0 && precision.0 <= 100.0),
        "--precision must be more than 0% and at most 100%",
    )?;
    if args.find_rate {
        Sweep::searching(axes, args.search(load, results)?)
    } else {
        Sweep::new(axes, args.repeats()?)
    }
}
