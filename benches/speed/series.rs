//! Rounds, medians and the lines that show them.

use rds_stress::testing::{Result, say};

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

/// One figure from each round.
pub(crate) struct Series(pub Vec<f64>);

pub(crate) fn rounds() -> usize {
    std::env::var("RDS_STRESS_ROUNDS").ok().and_then(|rounds| rounds.parse().ok()).unwrap_or(5).max(1)
}

/// Measures the programs in turn, round after round, so that drift reaches them all alike.
pub(crate) fn alternate<const N: usize>(programs: [&dyn Fn() -> Result<f64>; N]) -> Result<[Series; N]> {
    alternate_more(1, programs)
}

/// With `factor` times as many rounds, for figures that a host can move by more than their margin.
pub(crate) fn alternate_more<const N: usize>(
    factor: usize,
    programs: [&dyn Fn() -> Result<f64>; N],
) -> Result<[Series; N]> {
    let mut all = [(); N].map(|()| Series(Vec::new()));
    for _ in 0..factor * rounds() {
        for (series, program) in all.iter_mut().zip(programs) {
            series.0.push(program()?);
        }
    }
    Ok(all)
}

impl Series {
    pub(crate) fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        (sorted[sorted.len() / 2] + sorted[(sorted.len() - 1) / 2]) / 2.0
    }

    pub(crate) fn show(&self, what: &str, target: Target) {
        self.show_with(what, target, "");
    }

    /// Shows the ratio to `other`, taken round by round.
    pub(crate) fn show_against(&self, other: &Self, what: &str, unit: &str, target: Target) {
        let ratios = Self(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours / theirs).collect());
        ratios.show_with(
            what,
            target,
            &format!("{} : {} {unit}", figure(self.median()), figure(other.median())),
        );
    }

    pub(crate) fn show_with(&self, what: &str, target: Target, note: &str) {
        let median = self.median();
        let [least, most] =
            [f64::min, f64::max].map(|pick| figure(self.0.iter().copied().fold(median, pick)));
        let judge = |meets: &dyn Fn(f64) -> bool| {
            let word = if meets(median) { "met" } else { "MISSED" };
            match self.0.iter().filter(|round| meets(**round) == meets(median)).count() {
                agreeing if agreeing < self.0.len() => format!("{word} in {agreeing} of {}", self.0.len()),
                _ => word.into(),
            }
        };
        let verdict = match target {
            Target::AtLeast(limit) => format!(">= {limit} {}", judge(&|value| value >= limit)),
            Target::AtMost(limit) => format!("<= {limit} {}", judge(&|value| value <= limit)),
            Target::None => String::new(),
        };
        say(format_args!(
            "  {what:<52} {:>7} {:<18} {verdict:<24} {note}",
            figure(median),
            format!("({least} to {most})")
        ));
    }
}

fn figure(value: f64) -> String {
    format!("{value:.*}", if value < 10.0 { 3 } else { usize::from(value < 100.0) })
}

pub(crate) fn skip(what: &str, why: &str) {
    say(format_args!("  {what:<52} skipped: {why}"));
}
