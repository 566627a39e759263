//! Finds the suspects among the links that did not break, and runs each again before it is named.
//!
//! A suspect runs with nothing else going on, in turn with a healthy link. A symptom is confirmed if every
//! such run shows it against the worst run of that link, so the first run without it clears the suspect.

use std::collections::HashSet;

use super::figures::{RailResult, RunFigures};
use super::schedule::PlannedLink;
use super::symptoms::{self, Reference, is_alike};
use crate::failure::{Result, Status};
use crate::record::mesh::{Symptom, SymptomKind};

pub(crate) const RERUNS: usize = 3;
/// This bounds the time that confirmation takes in a large mesh.
pub(crate) const MOST_SUSPECTS: usize = 32;
/// If all links of a host or of a rail have the same symptom, this many of them stand for the rest.
const ENOUGH_FOR_ALL: usize = 2;

/// One run of one rail, with nothing else going on.
pub(crate) struct Rerun {
    pub link: PlannedLink,
    pub rail: usize,
    /// Whether only the active end sends requests.
    pub one_way: bool,
}

/// One rail of one link, all of whose runs were sound.
pub(crate) struct ExaminedLink {
    pub hosts: [usize; 2],
    pub rail: usize,
    /// A healthy link has none.
    pub symptoms: Vec<Symptom>,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Healthy,
    Suspect,
    Cleared,
    /// It was run again, in turn with the link between these hosts if there was a healthy one.
    Confirmed {
        beside: Option<[usize; 2]>,
    },
    /// Other links of its host or its rail were confirmed to have the same symptom.
    Implied,
}

impl ExaminedLink {
    pub(crate) fn is_degraded(&self) -> bool {
        matches!(self.standing, Standing::Confirmed { .. } | Standing::Implied)
    }

    fn has(&self, kind: SymptomKind) -> bool {
        self.symptoms.iter().any(|symptom| symptom.kind == kind)
    }

    fn clear(&mut self) {
        (self.standing, self.symptoms) = (Standing::Cleared, Vec::new());
    }
}

pub(crate) struct Examination<'a> {
    names: &'a [String],
    /// What the mesh as a whole says is healthy, for each rail.
    typical: Vec<Reference>,
    pub links: Vec<ExaminedLink>,
}

impl<'a> Examination<'a> {
    /// `runs` are sorted by their keys. A link that was repeated is a suspect if any of its runs is.
    pub(crate) fn new(runs: &[RailResult], names: &'a [String], rails: usize) -> Self {
        let sound = || runs.iter().filter(|run| !run.figures.flows.is_empty());
        let all = Vec::from_iter(sound().map(|run| &run.figures));
        let of_rail = |rail| Vec::from_iter(sound().filter(|run| run.rail == rail).map(|run| &run.figures));
        let typical = Vec::from_iter((0..rails).map(|rail| Reference::typical(&of_rail(rail), &all)));
        let repeats = runs.chunk_by(|one, next| one.key() == next.key());
        let links = repeats
            .filter(|runs| runs.iter().all(|run| [Status::OK, Status::MISSED].contains(&run.status)))
            .map(|runs| {
                let (hosts, rail) = runs[0].key();
                let ends = hosts.map(|host| names[host].as_str());
                let found = runs.iter().map(|run| symptoms::find(&run.figures, ends, &typical[rail]));
                let symptoms = found.max_by_key(Vec::len).unwrap_or_default();
                let standing = if symptoms.is_empty() { Standing::Healthy } else { Standing::Suspect };
                ExaminedLink { hosts, rail, symptoms, standing }
            });
        Self { names, links: links.collect(), typical }
    }

    pub(crate) fn count(&self, standing: Standing) -> usize {
        self.links.iter().filter(|link| link.standing == standing).count()
    }

    /// With `try_directions`, a link that is only slow is also run in each direction by itself. An error
    /// of `run` ends the examination.
    pub(crate) fn confirm(
        &mut self,
        try_directions: bool,
        run: &mut dyn FnMut(Rerun) -> Result<RailResult>,
    ) -> Result<()> {
        for _ in 0..MOST_SUSPECTS {
            let suspects = (0..self.links.len()).filter(|at| self.links[*at].standing == Standing::Suspect);
            let Some(at) = suspects.min_by_key(|at| self.links[*at].symptoms[0].kind) else { break };
            self.run_again(at, run)?;
            let Some(first) = self.links[at].symptoms.first() else { continue };
            if try_directions && first.kind == SymptomKind::LowRate {
                self.links[at].symptoms[0].host = self.slow_sender(&self.links[at], run)?;
            }
            self.imply_from(at);
        }
        self.clear_passing_shortages();
        Ok(())
    }

    fn run_again(&mut self, at: usize, run: &mut dyn FnMut(Rerun) -> Result<RailResult>) -> Result<()> {
        let ExaminedLink { hosts, rail, .. } = self.links[at];
        let healthy = self.healthy_link_for(&self.links[at]).map(|link| (link.hosts, link.rail));
        let (mut own, mut references, mut lasting) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..RERUNS {
            let result = run(rerun(hosts, rail, false))?;
            if result.figures.flows.is_empty() {
                let failed = symptoms::new(SymptomKind::RerunFailed, 0.0, 0.0);
                lasting = vec![Symptom { detail: result.error, ..failed }];
                break;
            }
            own.push(result.figures);
            if let Some((hosts, rail)) = healthy {
                references
                    .extend(Some(run(rerun(hosts, rail, false))?.figures).filter(|it| !it.flows.is_empty()));
            }
            let all = Vec::from_iter(&references);
            let reference = match healthy {
                _ if all.is_empty() => self.typical[rail].clone(),
                // The speed of another rail says nothing about this one.
                Some((_, other)) if other != rail => Reference::worst(&[], &all),
                _ => Reference::worst(&all, &all),
            };
            lasting = self.shown_by_all(&own, hosts, &reference);
            if lasting.is_empty() {
                self.links[at].clear();
                return Ok(());
            }
        }
        let beside = healthy.filter(|_| !references.is_empty()).map(|(hosts, _)| hosts);
        (self.links[at].standing, self.links[at].symptoms) = (Standing::Confirmed { beside }, lasting);
        Ok(())
    }

    /// The symptoms of the last run that all the others have too.
    fn shown_by_all(&self, runs: &[RunFigures], hosts: [usize; 2], reference: &Reference) -> Vec<Symptom> {
        let ends = hosts.map(|host| self.names[host].as_str());
        let found = runs.iter().map(|run| symptoms::find(run, ends, reference));
        let common = found.reduce(|earlier, mut later| {
            later.retain(|symptom| earlier.iter().any(|other| is_alike(symptom, other)));
            later
        });
        common.unwrap_or_default()
    }

    /// The best choice is on the same rail, and shares no host with the suspect.
    fn healthy_link_for(&self, suspect: &ExaminedLink) -> Option<&ExaminedLink> {
        let healthy = self.links.iter().filter(|link| link.symptoms.is_empty());
        healthy.min_by_key(|link| {
            let shared = link.hosts.iter().filter(|host| suspect.hosts.contains(host)).count();
            (link.rail != suspect.rail, shared, link.standing != Standing::Healthy)
        })
    }

    /// The host whose requests are slow when only one end sends them, if the other's are not.
    fn slow_sender(
        &self,
        &ExaminedLink { hosts: [from, to], rail, .. }: &ExaminedLink,
        run: &mut dyn FnMut(Rerun) -> Result<RailResult>,
    ) -> Result<Option<String>> {
        let runs = [run(rerun([from, to], rail, true))?, run(rerun([to, from], rail, true))?];
        let is_slow = |at: &usize| {
            let other = [&runs[1 - at].figures];
            let found = symptoms::find(&runs[*at].figures, [""; 2], &Reference::worst(&other, &other));
            found.iter().any(|it| it.kind == SymptomKind::LowRate && 2.0 * it.value < it.reference)
        };
        Ok((0..2).find(is_slow).map(|at| self.names[[from, to][at]].clone()))
    }

    /// Spares the other links of a host or a rail their reruns, once the link `at` has made it plain.
    fn imply_from(&mut self, at: usize) {
        let (rail, kind, [from, to]) =
            (self.links[at].rail, self.links[at].symptoms[0].kind, self.links[at].hosts);
        for host in [None, Some(from), Some(to)] {
            let in_group = |link: &&mut ExaminedLink| {
                link.rail == rail && host.is_none_or(|it| link.hosts.contains(&it))
            };
            let group = Vec::from_iter(self.links.iter_mut().filter(in_group));
            let confirmed = group.iter().filter(|link| matches!(link.standing, Standing::Confirmed { .. }));
            if confirmed.count() >= ENOUGH_FOR_ALL && group.iter().all(|link| link.has(kind)) {
                let suspects = group.into_iter().filter(|link| link.standing == Standing::Suspect);
                suspects.for_each(|link| link.standing = Standing::Implied);
            }
        }
    }

    /// A host that is short of CPU is so with every partner. If it is not, the shortage has passed.
    fn clear_passing_shortages(&mut self) {
        let healthy = self.links.iter().filter(|link| link.symptoms.is_empty());
        let with_healthy_link: HashSet<_> =
            healthy.flat_map(|link| link.hosts).map(|at| &self.names[at]).collect();
        let has_passed = |symptom: &Symptom| {
            symptom.kind == SymptomKind::ShortOfCpu
                && symptom.host.iter().any(|it| with_healthy_link.contains(it))
        };
        let degraded = self.links.iter_mut().filter(|link| link.is_degraded());
        degraded.filter(|link| link.symptoms.iter().all(has_passed)).for_each(ExaminedLink::clear);
    }
}

fn rerun([from, to]: [usize; 2], rail: usize, one_way: bool) -> Rerun {
    Rerun { link: PlannedLink { from, to, slot: 0 }, rail, one_way }
}
