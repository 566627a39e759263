//! `--find-rate`: the search for the highest paced rate that meets the gates.
//!
//! It comes from above, because an idle host can be slower than a busy one: it halves the rate until
//! one passes, and then bisects. A rate that has missed once is never the result.

use std::collections::VecDeque;
use std::time::Duration;

use super::run_order::{NextRun, RunOrder};
use super::sweep::RATE;
use crate::failure::{Failure, FailureKind, Result, require, require_or};
use crate::output::Reporter;
use crate::record::search::{FoundRate, RateLimit, SearchStep};
use crate::record::{Event, EventKind, Fields, Summary};
use crate::results::fields;
use crate::results::metric::Unit;
use crate::results::run::RunEnding;
use crate::stats::sample::Percent;
use crate::text::plural;

/// After this many rates the search no longer looks for a higher one than has passed.
const MOST_TRIALS: usize = 40;
const STEP_UP: f64 = 1.25;
/// A run of fewer requests says too little about any percentile.
const FEWEST_REQUESTS: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
pub struct SearchOptions {
    /// The search goes down to this rate and no further.
    lowest: f64,
    highest: Option<f64>,
    /// The search ends when a rate that misses is at most this much above one that passes.
    precision: Percent,
    /// How many runs the result must pass, without missing any.
    passes: u32,
}

impl SearchOptions {
    /// `time` is that of each run.
    pub fn new(
        time: Duration,
        min_rate: Option<f64>,
        highest: Option<f64>,
        precision: Percent,
        passes: u32,
    ) -> Result<Self> {
        require((1..=1000).contains(&passes), "with --find-rate, --repeat must lie between 1 and 1000")?;
        require_or(
            min_rate.zip(highest).is_none_or(|(least, most)| least <= most),
            "--find-rate goes no higher than --rate, which is below --min-rate",
            "raise --rate",
        )?;
        // A run that is paced at exactly --min-rate can fall short of it by one request.
        let lowest = (FEWEST_REQUESTS / time.as_secs_f64()).max(1.01 * min_rate.unwrap_or(0.0)).ceil();
        Ok(Self { lowest, highest, precision, passes })
    }
}

/// The runs at one rate.
#[derive(Clone, Copy, Debug)]
struct Trial {
    rate: f64,
    passes: u32,
    /// Why a run missed, if one did. The rate is then never run again.
    miss: Option<RateLimit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Unpaced,
    Try(f64),
    /// Holds the rate and the number of its next run.
    Confirm(f64, u32),
    Found(Option<f64>, RateLimit),
}

/// The search at one point.
#[derive(Debug)]
struct Search {
    options: SearchOptions,
    /// What the latest run reached that was unpaced or fell behind.
    capacity: Option<f64>,
    /// They ascend by rate.
    trials: Vec<Trial>,
}

impl Search {
    fn new(options: SearchOptions) -> Self {
        Self { options, capacity: None, trials: Vec::new() }
    }

    fn next_step(&self) -> Step {
        let SearchOptions { lowest, highest, precision, passes } = self.options;
        let Some(slowest) = self.trials.first() else {
            let first = highest.or(self.capacity.map(|rate| self.rounded(rate).max(lowest)));
            return first.map_or(Step::Unpaced, Step::Try);
        };
        let Some(at) = self.trials.iter().rposition(|trial| trial.miss.is_none()) else {
            return match slowest.miss {
                Some(limit) if slowest.rate <= lowest => Step::Found(None, limit),
                _ => {
                    let lower = (slowest.rate / 2.0).min(self.capacity.unwrap_or(f64::MAX));
                    Step::Try(self.rounded(lower).max(lowest))
                }
            };
        };
        let (best, above) = (self.trials[at], self.trials.get(at + 1));
        let higher = match above {
            Some(above) => Some(self.rounded((best.rate * above.rate).sqrt()))
                .filter(|rate| *rate < above.rate && above.rate > best.rate * (1.0 + precision.0 / 100.0)),
            // Pacing can reach more than the unpaced run happened to.
            None => highest.is_none().then(|| self.rounded(best.rate * STEP_UP)),
        };
        match higher.filter(|rate| *rate > best.rate && self.trials.len() < MOST_TRIALS) {
            Some(rate) => Step::Try(rate),
            None if best.passes < passes => Step::Confirm(best.rate, best.passes + 1),
            None => Step::Found(Some(best.rate), above.and_then(|it| it.miss).unwrap_or(RateLimit::Ceiling)),
        }
    }

    /// Keeps no more digits than the precision needs.
    fn rounded(&self, rate: f64) -> f64 {
        let decimals = if self.options.precision.0 < 2.0 { 4 } else { 2 };
        format!("{rate:.decimals$e}").parse().unwrap_or(rate)
    }

    /// Takes the sound run that [`Self::next_step`] asked for.
    fn add(&mut self, summary: &Summary) {
        let (Step::Try(rate) | Step::Confirm(rate, _)) = self.next_step() else {
            self.capacity = Some(summary.traffic.rate);
            return;
        };
        let at = self.trials.partition_point(|trial| trial.rate < rate);
        if self.trials.get(at).is_none_or(|trial| trial.rate != rate) {
            self.trials.insert(at, Trial { rate, passes: 0, miss: None });
        }
        match summary {
            Summary { target_rate_missed: true, .. } => {
                self.trials[at].miss = Some(RateLimit::Throughput);
                self.capacity = Some(summary.traffic.rate);
            }
            Summary { ok: false, .. } => self.trials[at].miss = Some(RateLimit::Gate),
            _ => self.trials[at].passes += 1,
        }
    }

    /// Says what was found, and why it is no more.
    fn describe(&self, rate: Option<f64>, limit: RateLimit) -> String {
        let show = |rate| Unit::PerSecond.show(rate);
        let Some(rate) = rate else {
            let lowest = self.trials.first().map_or(self.options.lowest, |trial| trial.rate);
            return format!("no rate met the gates, down to {}", show(lowest));
        };
        let next = self.trials.iter().find(|trial| trial.rate > rate).map(|trial| show(trial.rate));
        let reason = match (next, limit) {
            (None, _) => "no higher rate was tried".into(),
            (Some(next), RateLimit::Throughput) => format!("{next} was not reached"),
            (Some(next), _) => format!("{next} missed"),
        };
        let runs = plural(self.options.passes.into(), "run");
        format!("highest rate within the gates: {}, met in {runs}; {reason}", show(rate))
    }
}

/// A search for each point, one after the other.
pub(crate) struct RateSearch {
    test: &'static str,
    /// The first is being searched.
    points: VecDeque<Fields>,
    search: Search,
    /// The results of the searches that found no rate.
    fruitless: Vec<String>,
}

impl RateSearch {
    pub(crate) fn new(test: &'static str, points: Vec<Fields>, options: SearchOptions) -> Self {
        Self { test, points: points.into(), search: Search::new(options), fruitless: Vec::new() }
    }

    /// Moves on to the next point, and returns the one that is left.
    fn advance(&mut self) -> Fields {
        self.search = Search::new(self.search.options);
        self.points.pop_front().unwrap_or_default()
    }
}

impl RunOrder for RateSearch {
    fn next_run(&mut self) -> Option<NextRun> {
        let mut point = self.points.front()?.clone();
        let (step, rate, repeat) = match self.search.next_step() {
            Step::Unpaced => (SearchStep::Unpaced, None, None),
            Step::Try(rate) => (SearchStep::Trial, Some(rate), None),
            Step::Confirm(rate, repeat) => (SearchStep::Confirmation, Some(rate), Some(repeat)),
            Step::Found(..) => return None,
        };
        point.insert(RATE.into(), rate.into());
        let mut run = NextRun { repeat, search: Some(step), ..NextRun::at(point) };
        if rate.is_none() {
            run.options.insert("poisson".into(), false.into());
        }
        Some(run)
    }

    /// A missed gate is what the search looks for. A run that breaks ends the search at its point.
    fn runs_sure_to_follow(&self) -> usize {
        self.points.len().saturating_sub(1)
    }

    fn finish_run(&mut self, summary: &Summary, reporter: &mut Reporter) -> Result<()> {
        if !RunEnding::of(summary).is_complete() {
            self.advance();
            return summary.verdict();
        }
        self.search.add(summary);
        if let Step::Found(rate, limited_by) = self.search.next_step() {
            let (result, point) = (self.search.describe(rate, limited_by), self.advance());
            let text =
                if point.is_empty() { result } else { format!("{}: {result}", fields::describe(&point)) };
            self.fruitless.extend(rate.is_none().then(|| text.clone()));
            let found = FoundRate { test: self.test.into(), point, rate, limited_by };
            reporter.event(Event::now(EventKind::RateFound(found), text));
        }
        Ok(())
    }

    fn conclude(&self, _: &mut Reporter) -> Result<()> {
        let Some((first, others)) = self.fruitless.split_first() else { return Ok(()) };
        let others = match others.len() {
            0 => String::new(),
            count => format!(", nor at {}", plural(count as u64, "other point")),
        };
        Err(Failure::of_kind(FailureKind::Missed, format!("gate missed: {first}{others}"))
            .cure("loosen the gates, or raise -T to try lower rates"))
    }
}

#[cfg(test)]
mod tests;
