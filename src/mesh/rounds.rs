//! Takes a mesh through its rounds and its reruns, and hands the results to be judged.

use super::confirm::{Rerun, Standing};
use super::coordinator::Coordinator;
use super::figures::RailResult;
use super::host_checks::{self, Answers};
use super::link_run::{FinishedRun, LinkRun};
use super::schedule::PlannedLink;
use super::verdict::{Conclusion, LinkResults};
use super::{MeshOptions, Test, hosts, matrix, record};
use crate::failure::{Failure, Result};
use crate::output::Reporter;
use crate::output::progress::{self, ProgressLine};
use crate::text::plural;

/// What is printed between the verdict and its sentences, as groups of lines.
pub(crate) type Tables = Vec<Vec<String>>;

impl MeshOptions {
    fn names(&self) -> Vec<String> {
        self.hosts.iter().map(|host| host.login.clone()).collect()
    }

    /// A run for each rail that both hosts of each link have.
    fn runs_of(&self, round: &[PlannedLink]) -> Vec<LinkRun> {
        let runs = round.iter().flat_map(|link| {
            let rails = self.hosts[link.from].addresses.len().min(self.hosts[link.to].addresses.len());
            (0..rails).map(|rail| LinkRun::new(*link, rail))
        });
        runs.collect()
    }
}

pub(crate) fn check_hosts(options: &MeshOptions, rounds: &[Vec<PlannedLink>]) -> (Tables, Conclusion) {
    let (names, rails, mut answers) = (options.names(), hosts::rails(&options.hosts), Answers::new());
    let mut add = |FinishedRun { link, rail, check, summary, .. }| {
        if check.is_some() || !summary.status.is_signal() {
            let failure = || Failure::new(summary.error.unwrap_or_default());
            answers.insert((link.from, rail), check.ok_or_else(failure));
        }
    };
    let ending = Coordinator::new(options).and_then(|mut coordinator| {
        rounds.iter().try_for_each(|round| coordinator.run_round(options.runs_of(round), &mut add))
    });
    let conclusion = host_checks::judge(&answers, &names, rails, ending);
    (vec![host_checks::table(&answers, &names, rails, &conclusion.details.findings.differences)], conclusion)
}

pub(crate) fn test_links(
    options: &MeshOptions,
    rounds: &[Vec<PlannedLink>],
    reporter: &mut Reporter,
) -> (Tables, Conclusion) {
    let (names, rails, mut results) = (options.names(), hosts::rails(&options.hosts), LinkResults::default());
    // An error here is what cut the mesh short. The failures of links go to `results`.
    let surveyed = Coordinator::new(options).and_then(|mut coordinator| {
        survey(options, rounds, &mut coordinator, &mut results, reporter).map(|()| coordinator)
    });
    let mut examination = results.examine(&names, rails);
    let suspects = plural(examination.count(Standing::Suspect) as u64, "suspect");
    let ending = surveyed.and_then(|mut coordinator| {
        let ending = examination.confirm(options.workload.can_load_one_direction, &mut |rerun| {
            let [from, to] = [rerun.link.from, rerun.link.to].map(|host| &names[host]);
            progress::draw(&format!("confirming {suspects}: {from} to {to}"));
            run_alone(&mut coordinator, &rerun)
        });
        progress::draw("");
        ending
    });
    let (mut mesh, conclusion) =
        results.judge(&examination, (&names, rails), rounds.iter().flatten().count(), ending);
    mesh.is_of_bandwidth = options.workload.test == Test::VerbsBw;
    (matrix::draw(&mesh, options.pattern), conclusion)
}

/// Every link has its first run before any has its second, so that a drift affects all alike.
fn survey(
    options: &MeshOptions,
    rounds: &[Vec<PlannedLink>],
    coordinator: &mut Coordinator<'_>,
    results: &mut LinkResults,
    reporter: &mut Reporter,
) -> Result<()> {
    let repeats = options.repeats.get();
    let mut progress = ProgressLine::new("round", rounds.len().saturating_mul(repeats as usize), None);
    for (repeat, round) in (1..=repeats).flat_map(|repeat| rounds.iter().map(move |round| (repeat, round))) {
        progress.show(&results.progress());
        let mut waiting = options.runs_of(round);
        while let Some(rail) = waiting.first().map(|run| run.rail) {
            // The suites of two rails would disturb each other.
            let is_due = |run: &mut LinkRun| options.workload.test != Test::Suite || run.rail == rail;
            coordinator.run_round(waiting.extract_if(.., is_due).collect(), &mut |mut finished| {
                results.add(&finished);
                finished.start.repeat = (repeats > 1).then_some(repeat);
                record(reporter, finished.start, finished.tests, finished.summary);
                progress.show(&results.progress());
            })?;
        }
        progress.finish_step();
    }
    Ok(())
}

fn run_alone(
    coordinator: &mut Coordinator<'_>,
    &Rerun { link, rail, one_way }: &Rerun,
) -> Result<RailResult> {
    let mut result = None;
    let run = LinkRun { one_way, ..LinkRun::new(link, rail) };
    coordinator.run_round(vec![run], &mut |finished| result = Some(RailResult::of(&finished)))?;
    Ok(result.expect("a round finishes all of its runs"))
}
