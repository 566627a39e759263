//! Compares one run with healthy ones, and says in which ways it is worse.
//!
//! A low rate or a high p99 counts against the link only if waits for a CPU do not explain it.

use super::figures::{EndFigures, FlowFigures, RunFigures};
use crate::record::flow::about_flow;
use crate::record::mesh::{Symptom, SymptomKind};
use crate::results::metric::Unit;
use crate::stats::lost_time::{WasItTheCpu, was_it_the_cpu};

/// A rate is low below this share of the reference.
const LOW_RATE: f64 = 0.7;
/// A round trip, a loss or a count is high above this many times the reference.
const HIGH: f64 = 3.0;
/// The fastest round trip must also be this many microseconds longer, which no further switch explains.
const LEAST_DELAY_US: f64 = 500.0;
/// Between hosts that are busy all the time, even the fastest one can wait for some timeslices.
const BUSY_DELAY_US: f64 = 20_000.0;
const LEAST_LOSS: f64 = 0.001;
const FEWEST_SEGMENTS_LOST: u64 = 3;
/// The rate and the p99 of a shorter run say more about how it began than about its link.
const SHORTEST_SECONDS: f64 = 0.4;
/// Waiting for a CPU for this share of the run explains any p99.
const SHORTAGE_FOR_TAIL: f64 = 0.1;
/// A host is short of CPU if its tasks wait for this share of the run.
const SERIOUS_SHORTAGE: f64 = 0.4;
/// With fewer runs than this, the median does not show which of them is the outlier.
const FEWEST_TO_COMPARE: usize = 3;

/// What a healthy link achieves.
#[derive(Clone, Default)]
pub(crate) struct Reference {
    flows: Vec<FlowFigures>,
    loss: f64,
    errors: f64,
    resets: f64,
    cpu_shortage: f64,
    tcp_paths: Option<f64>,
}

/// Where a figure of the reference is taken from among runs that are sorted from best to worst.
type Rank = fn(usize) -> usize;

impl Reference {
    /// Speeds are the medians of `rail`. Of two middle values the better is taken, so that a slow host stands
    /// out even among four, where half of the links are its own. Counts are the better quartile of `all`
    /// rails, so that a whole rail can stand out.
    pub(crate) fn typical(rail: &[&RunFigures], all: &[&RunFigures]) -> Self {
        let rail = if rail.len() < FEWEST_TO_COMPARE { &[] } else { rail };
        Self::new(rail, |count| (count - 1) / 2, all, |count| (count - 1) / 4)
    }

    /// Each figure is the worst of any run, so that one lucky run of the reference names nothing.
    pub(crate) fn worst(rail: &[&RunFigures], all: &[&RunFigures]) -> Self {
        Self::new(rail, |count| count - 1, all, |count| count - 1)
    }

    fn new(rail: &[&RunFigures], of_speeds: Rank, all: &[&RunFigures], of_counts: Rank) -> Self {
        let speed = |figure: &dyn Fn(&RunFigures) -> Option<f64>| pick(rail, of_speeds, figure);
        let count = |figure: fn(&RunFigures) -> f64| pick(all, of_counts, &|run| Some(figure(run)));
        let flow = |flow: usize| FlowFigures {
            rate: speed(&|run| Some(-run.flows.get(flow)?.rate?)),
            min: pick(rail, of_counts, &|run| run.flows.get(flow)?.min),
            p99: speed(&|run| run.flows.get(flow)?.p99),
            ..FlowFigures::default()
        };
        Self {
            flows: (0..rail.iter().map(|run| run.flows.len()).max().unwrap_or(0)).map(flow).collect(),
            loss: count(|run| at_worse_end(run, EndFigures::loss)).unwrap_or(0.0),
            errors: count(|run| at_worse_end(run, |end| end.errors() as f64)).unwrap_or(0.0),
            resets: count(|run| run.unasked_resets as f64).unwrap_or(0.0),
            cpu_shortage: speed(&|run| run.cpu_shortages().into_iter().reduce(f64::max)).unwrap_or(1.0),
            tcp_paths: speed(&|run| Some(-(run.tcp_paths? as f64))),
        }
    }
}

/// `figure` is lower for a better run, so one of which more is better is given negated.
fn pick(runs: &[&RunFigures], rank: Rank, figure: &dyn Fn(&RunFigures) -> Option<f64>) -> Option<f64> {
    let mut all = Vec::from_iter(runs.iter().filter_map(|run| figure(run)));
    all.sort_by(f64::total_cmp);
    (!all.is_empty()).then(|| all[rank(all.len())].abs())
}

fn at_worse_end(run: &RunFigures, figure: fn(&EndFigures) -> f64) -> f64 {
    figure(&run.ends[0]).max(figure(&run.ends[1]))
}

pub(crate) fn new(kind: SymptomKind, value: f64, reference: f64) -> Symptom {
    Symptom { kind, host: None, flow: None, detail: None, value, reference }
}

/// `hosts` names the active and the passive end. The symptom that says most about the cause comes first.
pub(crate) fn find(run: &RunFigures, hosts: [&str; 2], reference: &Reference) -> Vec<Symptom> {
    let mut found = Vec::from_iter((0..2).flat_map(|sender| of_direction(run, hosts, sender, reference)));
    if run.unasked_resets as f64 > HIGH * reference.resets {
        found.push(new(SymptomKind::Resets, run.unasked_resets as f64, reference.resets));
    }
    for (flow, healthy) in run.flows.iter().zip(&reference.flows) {
        let of_flow = of_speed(run, hosts, flow, healthy, reference).into_iter();
        found.extend(of_flow.map(|symptom| Symptom { flow: flow.name.clone(), ..symptom }));
    }
    if let Some((own, usual)) = run.tcp_paths.zip(reference.tcp_paths)
        && (own as f64) < usual
        && found.iter().any(|symptom| symptom.kind == SymptomKind::LowRate)
    {
        found.push(new(SymptomKind::FewerPaths, own as f64, usual));
    }
    found.sort_by_key(|symptom| symptom.kind);
    found
}

/// What the counters say about the traffic that one end sends.
fn of_direction(run: &RunFigures, hosts: [&str; 2], sender: usize, reference: &Reference) -> Vec<Symptom> {
    let (sending, receiving) = (&run.ends[sender], &run.ends[1 - sender]);
    let mut found = Vec::new();
    let least = LEAST_LOSS.max(HIGH * reference.loss).max(receiving.loss() / HIGH);
    if sending.segments_lost >= FEWEST_SEGMENTS_LOST && sending.loss() > least {
        found.push(new(SymptomKind::Loss, sending.loss(), reference.loss));
    }
    let errors = [(&receiving.receive_errors, 1 - sender), (&sending.send_errors, sender)];
    let errors = errors.into_iter().filter_map(|(errors, end)| Some((errors.as_ref()?, hosts[end])));
    if let Some(((counter, count), host)) = errors.max_by_key(|((_, count), _)| *count)
        && *count as f64 > HIGH * reference.errors
    {
        let detail = Some(format!("{counter} on {host}"));
        found.push(Symptom { detail, ..new(SymptomKind::AdapterErrors, *count as f64, reference.errors) });
    }
    found.into_iter().map(|symptom| Symptom { host: Some(hosts[sender].into()), ..symptom }).collect()
}

fn of_speed(
    run: &RunFigures,
    hosts: [&str; 2],
    flow: &FlowFigures,
    healthy: &FlowFigures,
    reference: &Reference,
) -> Vec<Symptom> {
    let is_cpu_ruled_out = |share_of_run| was_it_the_cpu(run.lost_time, share_of_run) == WasItTheCpu::No;
    let mut found = Vec::new();
    if let Some((own, usual)) = flow.min.zip(healthy.min)
        && own > HIGH * usual
        && let excess = own - usual - LEAST_DELAY_US
        && (excess > BUSY_DELAY_US || is_cpu_ruled_out(excess / BUSY_DELAY_US))
    {
        found.push(new(SymptomKind::Delay, own, usual));
    }
    if run.seconds < SHORTEST_SECONDS {
        return found;
    }
    if let Some((own, usual)) = flow.rate.zip(healthy.rate).filter(|(own, usual)| *own < LOW_RATE * usual) {
        let shortages = run.cpu_shortages();
        let end = usize::from(shortages[1] > shortages[0]);
        let elsewhere = reference.cpu_shortage.max(shortages[1 - end]);
        if is_cpu_ruled_out(1.0 - own / (LOW_RATE * usual)) {
            found.push(new(SymptomKind::LowRate, own, usual));
        } else if shortages[end] > SERIOUS_SHORTAGE.max(HIGH * elsewhere) {
            let shortage = new(SymptomKind::ShortOfCpu, shortages[end], reference.cpu_shortage);
            found.push(Symptom { host: Some(hosts[end].into()), ..shortage });
        }
    }
    if let Some((own, usual)) = flow.p99.zip(healthy.p99)
        && own > HIGH * usual
        && !flow.has_tail_of_host
        && is_cpu_ruled_out(SHORTAGE_FOR_TAIL)
    {
        found.push(new(SymptomKind::HighP99, own, usual));
    }
    found
}

/// Whether two runs show the same thing, whatever its size.
pub(crate) fn is_alike(one: &Symptom, other: &Symptom) -> bool {
    (one.kind, &one.host, &one.flow) == (other.kind, &other.host, &other.flow)
}

/// The figures of the symptoms, each beside that of a healthy link.
pub(crate) fn evidence(symptoms: &[Symptom]) -> String {
    Vec::from_iter(symptoms.iter().map(describe)).join("; ")
}

fn describe(Symptom { kind, host, flow, detail, value, reference }: &Symptom) -> String {
    let versus = |show: &dyn Fn(f64) -> String| format!("{} against {}", show(*value), show(*reference));
    let (count, time) = (versus(&|count| format!("{count:.0}")), versus(&|us| Unit::Microseconds.show(us)));
    let percent = |decimals: usize| versus(&|share| format!("{:.decimals$}%", 100.0 * share));
    let from = host.as_ref().map(|host| format!(" from {host}")).unwrap_or_default();
    let (host, detail) = (host.as_deref().unwrap_or("a host"), detail.as_deref().unwrap_or_default());
    let text = match kind {
        SymptomKind::RerunFailed | SymptomKind::Unknown => detail.into(),
        SymptomKind::Loss => format!("TCP segments lost{from} {}", percent(1)),
        SymptomKind::AdapterErrors => format!("{detail} {count}"),
        SymptomKind::Resets => format!("unasked resets {count}"),
        SymptomKind::Delay => format!("fastest round trip {time}"),
        SymptomKind::ShortOfCpu => format!("time without a CPU on {host} {}", percent(0)),
        SymptomKind::FewerPaths => format!("TCP paths of both ends {count}"),
        SymptomKind::LowRate => format!("rate {}", versus(&|rate| Unit::PerSecond.show(rate))),
        SymptomKind::HighP99 => format!("p99 {time}"),
    };
    about_flow(flow.as_deref(), text)
}
