//! The links of a mesh result as a matrix of hosts, with the rails of each link totalled.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::fields;
use super::metric::Metric;
use super::point::Point;
use super::run::{RecordedRun, RunEnding};
use crate::record::details::OutlyingLink;
use crate::record::flow::MOST_FLOWS;
pub(crate) use crate::record::mesh::{Grade, Verdict};
use crate::record::mesh::{Symptom, SymptomKind};
use crate::record::{Details, Host, Start};
use crate::text::plural;

pub(crate) const BANDWIDTH_TEST: &str = "verbs bw";
/// The keys of a link's point that name its active and its passive host.
pub(crate) const ENDS: [&str; 2] = ["from", "to"];

pub(crate) fn is_link(start: &Start) -> bool {
    ENDS.iter().all(|end| start.point.contains_key(*end))
}

/// Whether this is the run that closes a mesh and judges it as a whole.
pub(crate) fn is_verdict(run: &RecordedRun) -> bool {
    run.start.test == "mesh" && !is_link(&run.start)
}

/// The verdict of the last mesh among `runs`. A mesh that was interrupted or cut off has none.
/// Its text comes from a file, and is not yet safe to print.
pub(crate) fn verdict(runs: &[RecordedRun]) -> Option<Verdict> {
    let last = runs.iter().rfind(|run| is_verdict(run) || is_link(&run.start))?;
    let Some(Details::Mesh(totals)) = &last.summary.details else { return None };
    if totals.verdict.is_some() || last.outcome == RunEnding::Interrupted {
        return totals.verdict.clone();
    }
    // The first release stored no verdict, and did not run its outliers again.
    let hosts = totals.bad_hosts.iter().map(|host| format!("{host}: all of its links are bad"));
    let outliers = totals.outliers.iter().map(|it| format!("{} to {}: {}", it.from, it.to, it.reason));
    let (grade, headline) = match &last.summary.error {
        Some(error) => (Grade::Failed, error.clone()),
        None if totals.outliers.is_empty() => (Grade::Passed, plural(totals.links as u64, "link")),
        None => {
            let outliers = plural(totals.outliers.len() as u64, "outlier");
            (Grade::Degraded, format!("{outliers}, not confirmed by a second run"))
        }
    };
    Some(Verdict { grade, headline, sentences: hosts.chain(outliers).collect() })
}

/// The two hosts of each link that the last mesh among `runs` found degraded, the active one first.
pub(crate) fn degraded_links(runs: &[RecordedRun]) -> HashSet<[String; 2]> {
    let last = runs.iter().rfind(|run| is_verdict(run)).and_then(|run| run.summary.details.as_ref());
    let Some(Details::Mesh(totals)) = last else { return HashSet::new() };
    totals.outliers.iter().map(|link| [link.from.clone(), link.to.clone()]).collect()
}

/// The active and the passive host, if this is the run of a link.
pub(crate) fn ends(RecordedRun { start, thinned_ends, .. }: &RecordedRun) -> Option<[String; 2]> {
    let recorded = || is_link(start).then(|| ENDS.map(|end| fields::show(&start.point[end])));
    thinned_ends.as_deref().cloned().or_else(recorded)
}

/// What one host of a mesh said of itself.
#[derive(Debug)]
pub(crate) struct HostHardware<'a> {
    /// Its name in the list of hosts.
    pub login: String,
    /// One description for each of its addresses, since each rail has its own adapter.
    pub rails: Vec<&'a Host>,
}

/// The hosts that described themselves in any run, with node2 before node10.
pub(crate) fn hardware(runs: &[RecordedRun]) -> Vec<HostHardware<'_>> {
    let mut hosts: BTreeMap<_, BTreeMap<Option<u64>, &Host>> = BTreeMap::new();
    for run @ RecordedRun { start, .. } in runs {
        let Some([from, to]) = ends(run) else { continue };
        let rail = start.point.get("rail").and_then(|rail| rail.as_u64());
        for (login, host) in [(from, &start.local), (to, &start.peer)] {
            if host.kernel.is_some() {
                hosts.entry((natural_order(&login), login)).or_default().entry(rail).or_insert(host);
            }
        }
    }
    for run in runs {
        let Some(Details::Mesh(totals)) = &run.summary.details else { continue };
        for host in totals.findings.hosts.iter().filter(|host| !host.rails.is_empty()) {
            let rails = (1..).map(Some).zip(&host.rails).collect();
            hosts.entry((natural_order(&host.login), host.login.clone())).or_insert(rails);
        }
    }
    let hosts = hosts.into_iter();
    hosts.map(|((_, login), rails)| HostHardware { login, rails: rails.into_values().collect() }).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LinkFigures {
    /// The rate and the throughput are sums over the rails that gave figures.
    pub rate: Option<f64>,
    pub throughput: Option<f64>,
    /// The p99 of the slowest rail.
    pub p99: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Link {
    pub figures: LinkFigures,
    /// The figures of each named flow.
    pub flows: Vec<(String, Link)>,
    /// Whether a run on any rail failed, or missed a gate.
    pub failed: bool,
    pub degraded: bool,
    pub symptoms: Vec<Symptom>,
    /// Why it failed or is degraded.
    pub remarks: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Mesh {
    /// The names of the hosts. Those read from records are sorted, with node2 before node10.
    pub hosts: Vec<String>,
    /// The key holds the indices of the active and of the passive host.
    pub links: BTreeMap<(usize, usize), Link>,
    pub bad_hosts: Vec<String>,
    /// Whether its runs are `verbs bw`, whose speed is told in bytes.
    pub is_of_bandwidth: bool,
}

impl Mesh {
    /// Returns `None` if no point is a link.
    pub(crate) fn new(runs: &[RecordedRun], points: &[Point]) -> Option<Self> {
        let rails: Vec<([String; 2], &Point)> =
            points.iter().filter_map(|point| Some((ends(point.runs[0])?, point))).collect();
        let mut hosts = Vec::from_iter(
            HashSet::<&String>::from_iter(rails.iter().flat_map(|(ends, _)| ends)).into_iter().cloned(),
        );
        hosts.sort_by_cached_key(|name| (natural_order(name), name.clone()));
        let index: HashMap<&String, usize> = hosts.iter().zip(0..).collect();

        let is_of_bandwidth = rails.iter().all(|(_, rail)| rail.test() == BANDWIDTH_TEST);
        let mut mesh = Self { is_of_bandwidth, ..Self::default() };
        for ([from, to], rail) in &rails {
            mesh.links.entry((index[from], index[to])).or_default().add_rail(rail);
        }
        for verdict in runs.iter().filter(|run| is_verdict(run)) {
            let Some(Details::Mesh(totals)) = &verdict.summary.details else { continue };
            mesh.bad_hosts.extend_from_slice(&totals.bad_hosts);
            for outlier in &totals.outliers {
                let [from, to] = [&outlier.from, &outlier.to].map(|host| index.get(host).copied());
                let ends = from
                    .zip(to)
                    .map(|ends| if mesh.links.contains_key(&ends) { ends } else { (ends.1, ends.0) });
                if let Some(link) = ends.and_then(|ends| mesh.links.get_mut(&ends)) {
                    link.add_outlier(outlier);
                }
            }
        }
        (!hosts.is_empty()).then_some(Self { hosts, ..mesh })
    }

    /// A mesh with the figures of each named flow, and the marks of the whole links. It is empty if there
    /// are no such flows.
    pub(crate) fn by_flow(&self) -> Vec<(&str, Self)> {
        let most = self.links.values().map(|link| &link.flows).max_by_key(|flows| flows.len());
        let of_flow = |name: &str| {
            let links = self.links.iter().map(|(ends, link)| {
                let own = link.flows.iter().find(|(flow, _)| flow == name);
                let figures = own.map(|(_, own)| own.figures).unwrap_or_default();
                let mut link = Link { figures, flows: Vec::new(), ..link.clone() };
                link.symptoms.retain(|symptom| symptom.flow.as_ref().is_none_or(|flow| flow == name));
                (*ends, link)
            });
            Self {
                hosts: self.hosts.clone(),
                links: links.collect(),
                bad_hosts: self.bad_hosts.clone(),
                ..*self
            }
        };
        most.into_iter().flatten().take(MOST_FLOWS).map(|(name, _)| (name.as_str(), of_flow(name))).collect()
    }

    /// The figures that get a matrix, which are those that some link has.
    pub(crate) fn metrics(&self) -> impl Iterator<Item = Metric> {
        let speed = if self.is_of_bandwidth { Metric::Throughput } else { Metric::Rate };
        [speed, Metric::P99].into_iter().filter(|metric| !self.sorted(*metric).is_empty())
    }

    pub(crate) fn sorted(&self, metric: Metric) -> Vec<f64> {
        let mut values = Vec::from_iter(self.links.values().filter_map(|link| link.figure(metric)));
        values.sort_by(f64::total_cmp);
        values
    }

    /// A pair that was tested from one end only fills both of its cells.
    pub(crate) fn between(&self, from: usize, to: usize) -> Option<&Link> {
        self.links.get(&(from, to)).or_else(|| self.links.get(&(to, from)))
    }
}

impl Link {
    pub(crate) fn figure(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Rate => self.figures.rate,
            Metric::Throughput => self.figures.throughput,
            _ => self.figures.p99,
        }
    }

    /// The grade of one cell of a matrix. What one figure shows does not count against the other.
    pub(crate) fn grade(&self, metric: Metric) -> Grade {
        let shows_in_other = self.shows_symptom(!metric.more_is_better());
        if self.failed {
            Grade::Failed
        } else if self.shows_symptom(metric.more_is_better()) || (self.degraded && !shows_in_other) {
            Grade::Degraded
        } else {
            Grade::Passed
        }
    }

    /// The sign of that grade. It is `*` where other evidence than this figure shows the link to be degraded.
    pub(crate) fn mark(&self, metric: Metric) -> Option<char> {
        match self.grade(metric) {
            Grade::Failed => Some('X'),
            Grade::Degraded if self.shows_symptom(metric.more_is_better()) => Some('!'),
            Grade::Degraded => Some('*'),
            Grade::Passed | Grade::Incomplete => None,
        }
    }

    /// Whether a symptom shows in the link's speed, or else in its latency.
    fn shows_symptom(&self, in_speed: bool) -> bool {
        self.symptoms.iter().any(|symptom| match symptom.kind {
            SymptomKind::LowRate | SymptomKind::ShortOfCpu => in_speed,
            SymptomKind::HighP99 | SymptomKind::Delay => !in_speed,
            _ => false,
        })
    }

    pub(crate) fn add_outlier(&mut self, outlier: &OutlyingLink) {
        self.degraded = true;
        self.symptoms.extend_from_slice(&outlier.symptoms);
        self.remarks.push(outlier.reason.clone());
    }

    /// Takes in the figures of one more rail.
    pub(crate) fn add_figures(&mut self, rail: LinkFigures) {
        let sum = |own: Option<f64>, more| own.into_iter().chain(more).reduce(|sum, more| sum + more);
        let LinkFigures { rate, throughput, p99 } = self.figures;
        self.figures = LinkFigures {
            rate: sum(rate, rail.rate),
            throughput: sum(throughput, rail.throughput),
            p99: p99.into_iter().chain(rail.p99).reduce(f64::max),
        };
    }

    pub(crate) fn flow(&mut self, name: &str) -> &mut Self {
        let at = self.flows.iter().position(|(flow, _)| flow == name).unwrap_or(self.flows.len());
        if at == self.flows.len() {
            self.flows.push((name.into(), Self::default()));
        }
        &mut self.flows[at].1
    }

    fn add_means(&mut self, point: &Point) {
        let mean = |metric| point.sample(metric).map(|sample| sample.mean);
        let [rate, throughput, p99] = [Metric::Rate, Metric::Throughput, Metric::P99].map(mean);
        self.add_figures(LinkFigures { rate, throughput, p99 });
    }

    fn add_rail(&mut self, rail: &Point) {
        self.add_means(rail);
        for (index, flow) in rail.runs[0].summary.flows.iter().enumerate() {
            let runs = rail.runs.iter().filter_map(|run| run.flows.get(index)).collect();
            self.flow(&flow.name).add_means(&Point { coordinates: Default::default(), runs });
        }
        for run in rail.runs.iter().filter(|run| run.outcome != RunEnding::Passed) {
            self.failed |= matches!(run.outcome, RunEnding::Failed | RunEnding::Missed);
            let rail = run.start.point.get("rail").map(|rail| format!("rail {}: ", fields::show(rail)));
            let cause = run.error.as_deref().unwrap_or(run.outcome.words());
            self.remarks.push(format!("{}{cause}", rail.unwrap_or_default()));
        }
    }
}

/// Puts node2 before node10: runs of digits compare by length first.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let pieces = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    pieces.map(|piece| (if piece[0].is_ascii_digit() { piece.len() } else { 0 }, piece.into())).collect()
}
