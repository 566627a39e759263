//! Which run comes next on a control connection. The client makes whatever runs a [`RunOrder`] names,
//! so a new way of choosing them is one more implementation.

use crate::failure::Result;
use crate::output::Reporter;
use crate::record::search::SearchStep;
use crate::record::{Fields, Summary};
use crate::results::repeats::{Repeats, Tally};
use crate::text::plural;

#[derive(Clone, Debug, Default)]
pub struct NextRun {
    /// The options that take the place of the job's own.
    pub options: Fields,
    /// Those of them that name the run in the results.
    pub point: Fields,
    pub repeat: Option<u32>,
    pub search: Option<SearchStep>,
}

impl NextRun {
    pub fn at(point: Fields) -> Self {
        Self { options: point.clone(), point, ..Self::default() }
    }
}

pub trait RunOrder {
    /// Every run that this names is passed to [`Self::finish_run`] before it is asked again.
    fn next_run(&mut self) -> Option<NextRun>;

    /// Takes the summary of a run, and fails if that run is to count against the command.
    fn finish_run(&mut self, summary: &Summary, reporter: &mut Reporter) -> Result<()>;

    /// How many runs will follow the one that was named last, whatever they measure.
    fn runs_sure_to_follow(&self) -> usize;

    /// The number of runs, if that is known beforehand.
    fn planned(&self) -> Option<usize> {
        None
    }

    /// Has the last word, once all runs are made and none has counted against the command.
    fn conclude(&self, reporter: &mut Reporter) -> Result<()>;
}

/// Every point once, and then round again for those that need more runs. A drift of the hosts then
/// widens the interval of every point, and does not pass for a difference between them.
pub(crate) struct Rounds {
    repeats: Repeats,
    points: Vec<(Fields, Tally)>,
    /// The point whose turn it is.
    turn: usize,
}

impl Rounds {
    pub(crate) fn new(points: Vec<Fields>, repeats: Repeats) -> Self {
        Self { repeats, points: points.into_iter().map(|point| (point, Tally::default())).collect(), turn: 0 }
    }
}

impl RunOrder for Rounds {
    fn next_run(&mut self) -> Option<NextRun> {
        let mut turns = (self.turn..self.points.len()).chain(0..self.turn);
        self.turn = turns.find(|turn| !self.repeats.is_done(&self.points[*turn].1))?;
        let (point, tally) = &self.points[self.turn];
        let repeat = (self.repeats != Repeats::ONCE).then_some(tally.runs + 1);
        Some(NextRun { repeat, ..NextRun::at(point.clone()) })
    }

    fn finish_run(&mut self, summary: &Summary, _: &mut Reporter) -> Result<()> {
        self.points[self.turn].1.add(summary);
        self.turn += 1;
        summary.verdict()
    }

    fn runs_sure_to_follow(&self) -> usize {
        let open = self.points.iter().filter(|(_, tally)| !self.repeats.is_done(tally));
        let left = open.map(|(_, tally)| self.repeats.fewest().saturating_sub(tally.runs).max(1) as usize);
        left.sum::<usize>().saturating_sub(1)
    }

    fn planned(&self) -> Option<usize> {
        let Repeats::Fixed(count) = self.repeats else { return None };
        Some(self.points.len() * count as usize)
    }

    fn conclude(&self, reporter: &mut Reporter) -> Result<()> {
        let wide = self.points.iter().filter(|(_, tally)| self.repeats.is_too_wide(tally)).count();
        if let (Repeats::Auto { precision, most }, 1..) = (self.repeats, wide) {
            reporter.notice(format!(
                "{} did not come within {precision} in {most} runs: raise -T or --max-repeats, or pin the tasks",
                plural(wide as u64, "point")
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::sample::Percent;

    /// The points that are run, each with its repeat. Only point `b` is noisy.
    fn order(repeats: Repeats) -> String {
        let points = ["a", "b", "c"].map(|name| Fields::from_iter([(name.into(), 1.into())]));
        let (mut rounds, mut order) = (Rounds::new(points.into(), repeats), String::new());
        while let Some(NextRun { point, repeat: Some(repeat), .. }) = rounds.next_run() {
            let mut summary = Summary { ok: true, ..Summary::default() };
            summary.traffic.rate = if point.contains_key("b") { repeat.into() } else { 1.0 };
            rounds.finish_run(&summary, &mut Reporter::default()).unwrap();
            order += &format!("{}{repeat} ", point.keys().next().unwrap());
        }
        order
    }

    #[test]
    fn repeats_go_round_the_points_that_still_need_them() {
        assert_eq!(order(Repeats::Fixed(2)), "a1 b1 c1 a2 b2 c2 ");
        let auto = order(Repeats::Auto { precision: Percent(1.0), most: 7 });
        assert!(auto.ends_with("c4 a5 b5 c5 b6 b7 "), "{auto}");
    }
}
