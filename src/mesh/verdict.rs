//! Judges a mesh as a whole: which links failed, which hosts are to blame, and the one verdict.

use std::collections::BTreeMap;

use super::blame;
use super::confirm::{Examination, MOST_SUSPECTS, Standing};
use super::figures::{FlowFigures, RailResult};
use super::link_run::FinishedRun;
use crate::failure::{Failure, FailureKind, Result, Status};
use crate::record::details::{MeshTotals, OutlyingLink};
use crate::record::mesh::{Findings, Grade, Place, Verdict};
use crate::results::mesh::{Link, LinkFigures, Mesh};
use crate::stats::sample::Sample;
use crate::text::{plural, printable};

const MOST_REMARKS: usize = 20;
const MOST_IN_HEADLINE: usize = 2;

#[derive(Default)]
pub(crate) struct LinkResults {
    runs: Vec<RailResult>,
    passed: usize,
    launch_failures: BTreeMap<usize, Failure>,
}

/// A sentence of the verdict, and the grade that it alone would give.
pub(crate) struct Remark {
    pub grade: Grade,
    pub text: String,
}

/// How a mesh of any test ends.
pub(crate) struct Conclusion {
    pub outcome: Result<()>,
    pub remarks: Vec<Remark>,
    /// The details of the closing summary.
    pub details: MeshTotals,
}

impl Conclusion {
    /// `degraded` says what is, and `passed` is the headline if nothing is wrong. A mesh that was
    /// interrupted gets no verdict.
    pub(crate) fn new(
        outcome: Result<()>,
        degraded: &[String],
        passed: String,
        mut remarks: Vec<Remark>,
        mut details: MeshTotals,
    ) -> Self {
        if let Some(first) = remarks.get(MOST_REMARKS) {
            let text = format!("and {} more, which --output records", remarks.len() - MOST_REMARKS);
            let more = Remark { grade: first.grade, text };
            remarks.splice(MOST_REMARKS.., [more]);
        }
        let (grade, headline) = match (&outcome, degraded.len()) {
            (Err(failure), _) => (Grade::Failed, failure.to_string()),
            (_, 0) => (Grade::Passed, passed),
            (_, ..=MOST_IN_HEADLINE) => (Grade::Degraded, degraded.join(", and ")),
            (_, count) => (Grade::Degraded, format!("{}, and {} more", degraded[0], count - 1)),
        };
        let sentences = remarks.iter().map(|remark| remark.text.clone()).collect();
        let was_interrupted = outcome.as_ref().is_err_and(|failure| failure.status().is_signal());
        details.verdict = (!was_interrupted).then_some(Verdict { grade, headline, sentences });
        Self { outcome, remarks, details }
    }
}

impl LinkResults {
    pub(crate) fn add(&mut self, finished: &FinishedRun) {
        self.add_result(RailResult::of(finished));
        self.launch_failures.extend(finished.launch_failures.clone());
    }

    pub(crate) fn add_result(&mut self, result: RailResult) {
        self.passed += usize::from(result.status == Status::OK);
        self.runs.extend(Some(result).filter(|result| !result.status.is_signal()));
    }

    /// The counts so far, for the progress line.
    pub(crate) fn progress(&self) -> String {
        format!(": {} passed, {} did not", self.passed, self.runs.len() - self.passed)
    }

    pub(crate) fn examine<'a>(&mut self, names: &'a [String], rails: usize) -> Examination<'a> {
        self.runs.sort_by_key(RailResult::key);
        Examination::new(&self.runs, names, rails)
    }

    /// `planned` is the number of links in the schedule, and `ending` says whether it was run to its end.
    /// The hosts of the mesh are in the order of `names`.
    pub(crate) fn judge(
        &self,
        examination: &Examination<'_>,
        (names, rails): (&[String], usize),
        planned: usize,
        ending: Result<()>,
    ) -> (Mesh, Conclusion) {
        let on_rail = |rail: usize| if rails > 1 { format!("rail {}: ", rail + 1) } else { String::new() };
        let mut mesh = Mesh { hosts: names.into(), ..Mesh::default() };
        for repeats in self.runs.chunk_by(|one, next| one.key() == next.key()) {
            let ([from, to], rail) = repeats[0].key();
            let link = mesh.links.entry((from, to)).or_default();
            add_means(link, repeats);
            if let Some(run) = repeats.iter().find(|run| run.status != Status::OK) {
                link.failed = true;
                link.remarks.push(on_rail(rail) + run.error.as_deref().unwrap_or("failed"));
            }
        }
        let mut bad_hosts = if ending.is_ok() { self.failed_hosts(&mesh) } else { BTreeMap::new() };
        let mut remarks = failures(&mesh, &bad_hosts);

        let mut outliers = Vec::new();
        for degraded in examination.links.iter().filter(|link| link.is_degraded()) {
            let [from, to] = degraded.hosts.map(|host| names[host].clone());
            let reason = on_rail(degraded.rail) + &blame::evidence(degraded, names);
            let outlier = OutlyingLink { from, to, reason, symptoms: degraded.symptoms.clone() };
            mesh.links.entry(degraded.hosts.into()).or_default().add_outlier(&outlier);
            outliers.push(outlier);
        }
        let (mut degraded, mut statements) = (Vec::new(), Vec::new());
        for blame::Blame { degradation, evidence } in blame::assign(&examination.links, names, rails) {
            let statement = blame::statement(&degradation);
            remarks.push(Remark { grade: Grade::Degraded, text: format!("{statement}: {evidence}") });
            if let (Place::Host { host, .. }, None) = (&degradation.place, degradation.rail) {
                bad_hosts.extend(names.iter().position(|name| name == host).map(|at| (at, evidence)));
            }
            statements.push(statement);
            degraded.push(degradation);
        }
        let [suspects_cleared, suspects_left] =
            [Standing::Cleared, Standing::Suspect].map(|it| examination.count(it));
        if suspects_left > 0 && ending.is_ok() {
            let left = plural(suspects_left as u64, "more suspect");
            let text =
                format!("only {MOST_SUSPECTS} suspects are run again, which left {left}: try fewer hosts");
            remarks.push(Remark { grade: Grade::Passed, text });
        }

        let failed = self.links_where(|status| status != Status::OK && status != Status::MISSED);
        let missed = self.links_where(|status| status != Status::OK) - failed;
        let details = MeshTotals {
            links: planned,
            passed: mesh.links.len() - failed - missed,
            failed,
            missed,
            outliers,
            bad_hosts: bad_hosts.keys().map(|host| names[*host].clone()).collect(),
            verdict: None,
            findings: Findings { degraded, suspects_cleared, suspects_left, ..Findings::default() },
        };
        let passed = match suspects_left {
            0 => format!("{} tested, none degraded", plural(planned as u64, "link")),
            left => format!("no link failed, but {} could not be examined", plural(left as u64, "suspect")),
        };
        (mesh, Conclusion::new(outcome(ending, &details), &statements, passed, remarks, details))
    }

    fn links_where(&self, wanted: fn(Status) -> bool) -> usize {
        let links = self.runs.chunk_by(|one, next| one.hosts() == next.hosts());
        links.filter(|rails| rails.iter().any(|run| wanted(run.status))).count()
    }

    /// Failed links point to a host only if it has several and some other link is good, or if nothing
    /// could be started on it.
    fn failed_hosts(&self, mesh: &Mesh) -> BTreeMap<usize, String> {
        let mut links_of = vec![Vec::new(); mesh.hosts.len()];
        for (&(from, to), link) in &mesh.links {
            links_of[from].push((to, link));
            links_of[to].push((from, link));
        }
        let some_good = mesh.links.values().any(|link| !link.failed);
        let cause = |host: usize| {
            let links = &links_of[host];
            let mut launched = links.iter().filter(|(other, _)| !self.launch_failures.contains_key(other));
            match (self.launch_failures.get(&host), launched.next(), launched.next()) {
                _ if links.iter().any(|(_, link)| !link.failed) => None,
                (Some(failure), ..) => Some(printable(&failure.to_string())),
                (None, Some((other, link)), Some(_)) if some_good => {
                    Some(format!("with {}, {}", mesh.hosts[*other], link.remarks.join("; ")))
                }
                _ => None,
            }
        };
        (0..mesh.hosts.len()).filter_map(|host| Some((host, cause(host)?))).collect()
    }
}

/// Takes in one rail, with the mean of each figure over its repeats.
fn add_means(link: &mut Link, repeats: &[RailResult]) {
    let flows = repeats.iter().map(|run| &run.figures.flows).max_by_key(|flows| flows.len());
    for (index, flow) in flows.into_iter().flatten().enumerate() {
        let mean = |figure: fn(&FlowFigures) -> Option<f64>| {
            let values =
                Vec::from_iter(repeats.iter().filter_map(|run| figure(run.figures.flows.get(index)?)));
            Sample::of(&values).map(|sample| sample.mean)
        };
        let figures = LinkFigures {
            rate: mean(|it| it.rate),
            throughput: mean(|it| it.throughput),
            p99: mean(|it| it.p99),
        };
        link.add_figures(figures);
        flow.name.iter().for_each(|name| link.flow(name).add_figures(figures));
    }
}

/// A host that failed is listed in place of its links.
fn failures(mesh: &Mesh, hosts: &BTreeMap<usize, String>) -> Vec<Remark> {
    let of_hosts =
        hosts.iter().map(|(host, cause)| format!("{}: all of its links are bad: {cause}", mesh.hosts[*host]));
    let links = mesh
        .links
        .iter()
        .filter(|((from, to), link)| link.failed && !hosts.contains_key(from) && !hosts.contains_key(to));
    let of_links = links.map(|((from, to), link)| {
        format!("{} to {}: {}", mesh.hosts[*from], mesh.hosts[*to], link.remarks.join("; "))
    });
    of_hosts.chain(of_links).map(|text| Remark { grade: Grade::Failed, text }).collect()
}

fn outcome(ending: Result<()>, &MeshTotals { links, passed, failed, missed, .. }: &MeshTotals) -> Result<()> {
    let of_all = format!("of {}", plural(links as u64, "link"));
    match (ending, failed, missed) {
        (Err(why), ..) => {
            Err(Failure::of_kind(why.kind, format!("{why} after {} {of_all}", passed + failed + missed)))
        }
        (_, 0, 0) => Ok(()),
        (_, 0, _) => Err(Failure::of_kind(FailureKind::Missed, format!("{missed} {of_all} missed a gate"))),
        (_, _, 0) => Err(Failure::new(format!("{failed} {of_all} failed"))),
        _ => Err(Failure::new(format!("{failed} {of_all} failed, and {missed} missed a gate"))),
    }
}
