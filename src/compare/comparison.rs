//! Pairs the points of two files.
//!
//! Only points of the same test are ever paired, and a point is in at most one pair.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ptr;

use serde_json::Value;

use super::assessment::PairedFigures;
use crate::failure::Failure;
use crate::results::exchange::ExchangeShape;
use crate::results::metric::Metric;
use crate::results::point::Point;
use crate::results::{classic, fields, mesh, point};

/// The options that decide what is exchanged, and not only how it is carried or for how long.
const WORKLOAD: &str = "tasks depth req_bytes sizes ack_bytes one_way rdma_bytes rdma_buffers rdma_mode always_bursty \
    rate bandwidth poisson beside op size ud queue_pairs tx_depth records delta";

/// The figures that are compared, each with those that stand in where a side lacks it.
const FIGURES: [&[Metric]; 5] = [
    &[Metric::TwoWayRate, Metric::Rate],
    &[Metric::P50, Metric::Mean],
    &[Metric::P99],
    &[Metric::CorrectedP99],
    &[Metric::Cpu, Metric::OwnCpu],
];

pub(crate) struct Comparison<'a> {
    /// The pairs are in the order of the baseline.
    pub pairs: Vec<PointPair<'a>>,
    /// The points without a partner: the baseline's, then the candidate's.
    pub unpaired: [Vec<&'a Point<'a>>; 2],
    /// The runs of searches are not paired. The first of each side stand for the options of all.
    searches: Option<PointPair<'a>>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(before: &'a [Point<'a>], after: &'a [Point<'a>]) -> Self {
        let is_searched = |point: &&Point| point.start().search.is_some();
        let [old, new] = [before, after].map(|side| side.iter().find(is_searched));
        let mut this = Self {
            pairs: Vec::new(),
            unpaired: [before, after].map(|side| side.iter().filter(|point| !is_searched(point)).collect()),
            searches: old.zip(new).map(|(before, after)| PointPair { before, after }),
        };
        // The surest evidence that two points measured the same thing is tried first.
        this.pair_by(|point| Some(format!("{}\n{:?}", point.identity(), point.transport())));
        this.pair_by(|point| Some(point.identity()));
        this.pair_by(|point| {
            let place = fields::identity(&point.place());
            (!place.is_empty()).then(|| format!("{}\n{place}", point.test()))
        });
        this.pair_where(this.at_one_place(), lie_on_each_other);
        this.pair_where(this.with_a_table(), imply_one_workload);
        let mut counts: HashMap<&str, [usize; 2]> = HashMap::new();
        for (side, points) in [before, after].into_iter().enumerate() {
            points.iter().for_each(|point| counts.entry(point.test()).or_default()[side] += 1);
        }
        let is_only_one = |test: &str| counts[test].iter().all(|count| *count < 2);
        this.add(this.unique_by(|point| is_only_one(point.test()).then(|| point.test().into())));
        this.pairs.sort_by_key(|pair| ptr::from_ref(pair.before));
        this
    }

    fn pair_by(&mut self, key: impl Fn(&Point) -> Option<String>) {
        let mut pairs = self.unique_by(key);
        pairs.retain(|[before, after]| !imply_different_workloads(before, after));
        self.add(pairs);
    }

    /// Finds the points that share a key with exactly one point of the other side.
    fn unique_by(&self, key: impl Fn(&Point) -> Option<String>) -> Vec<[&'a Point<'a>; 2]> {
        let mut by_key: HashMap<String, [Vec<&Point>; 2]> = HashMap::new();
        for (side, points) in self.unpaired.iter().enumerate() {
            for (key, point) in points.iter().filter_map(|point| Some((key(point)?, point))) {
                by_key.entry(key).or_default()[side].push(point);
            }
        }
        let unique = by_key.into_values().filter(|sides| sides.iter().all(|side| side.len() == 1));
        unique.map(|sides| sides.map(|side| side[0])).collect()
    }

    /// The unpaired points of a side that can have a partner with other options.
    fn loose(&self, side: usize) -> impl Iterator<Item = &'a Point<'a>> {
        self.unpaired[side].iter().copied().filter(|point| !mesh::is_link(point.start()))
    }

    /// Finds the points that agree on all the coordinates of both, without trying each with each.
    fn at_one_place(&self) -> Vec<[&'a Point<'a>; 2]> {
        let [before, after] = [0, 1].map(|side| {
            let mut by_keys: HashMap<BTreeSet<&String>, Vec<&Point>> = HashMap::new();
            self.loose(side)
                .for_each(|it| by_keys.entry(it.coordinates.keys().collect()).or_default().push(it));
            by_keys
        });
        let mut found = Vec::new();
        for ((own_keys, own), (other_keys, others)) in
            before.iter().flat_map(|one| after.iter().map(move |other| (one, other)))
        {
            let place = |point: &Point| -> Option<Vec<String>> {
                own_keys.union(other_keys).map(|key| point.setting(key).map(fields::show)).collect()
            };
            let mut by_place: HashMap<_, Vec<&Point>> = HashMap::new();
            for (place, other) in others.iter().filter_map(|other| Some((place(other)?, other))) {
                by_place.entry(place).or_default().push(other);
            }
            for (one, others) in own.iter().filter_map(|one| Some((one, by_place.get(&place(one)?)?))) {
                found.extend(others.iter().map(|other| [*one, *other]));
            }
        }
        found
    }

    /// Lists the pairs in which a side is a saved table.
    fn with_a_table(&self) -> impl Iterator<Item = [&'a Point<'a>; 2]> + use<'a> {
        let [before, after] = [0, 1].map(|side| Vec::from_iter(self.loose(side)));
        let tables = Vec::from_iter(after.iter().copied().filter(|point| point.is_from_table()));
        before.into_iter().flat_map(move |one| {
            let others = if one.is_from_table() { after.clone() } else { tables.clone() };
            others.into_iter().map(move |other| [one, other])
        })
    }

    /// Pairs those of the `candidates` that are `alike` with each other and with no other point.
    fn pair_where(
        &mut self,
        candidates: impl IntoIterator<Item = [&'a Point<'a>; 2]>,
        alike: fn(&Point, &Point) -> bool,
    ) {
        let mut found = Vec::from_iter(candidates.into_iter().filter(|[one, other]| {
            one.test() == other.test() && alike(one, other) && !imply_different_workloads(one, other)
        }));
        let mut partners: HashMap<*const Point, usize> = HashMap::new();
        found.iter().flatten().for_each(|point| *partners.entry(ptr::from_ref(*point)).or_default() += 1);
        found.retain(|pair| pair.iter().all(|point| partners[&ptr::from_ref(*point)] == 1));
        self.add(found);
    }

    fn add(&mut self, pairs: Vec<[&'a Point<'a>; 2]>) {
        let paired: HashSet<_> = pairs.iter().flatten().map(|point| ptr::from_ref(*point)).collect();
        self.unpaired.iter_mut().for_each(|side| side.retain(|it| !paired.contains(&ptr::from_ref(*it))));
        self.pairs.extend(pairs.into_iter().map(|[before, after]| PointPair { before, after }));
    }

    /// The pairs, and the one that stands for the searches.
    pub(crate) fn all_pairs(&self) -> impl Iterator<Item = &PointPair<'a>> {
        self.pairs.iter().chain(&self.searches)
    }

    /// Says why the pairs may not be like for like, giving each reason once.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        self.all_pairs().flat_map(PointPair::caveats).filter(|caveat| seen.insert(caveat.clone())).collect()
    }
}

/// This finds a plain run, or a saved table, its place in the other side's sweep.
fn lie_on_each_other(one: &Point, other: &Point) -> bool {
    let lies_on = |point: &Point, other: &Point| {
        let mut coordinates = point.coordinates.iter();
        coordinates.all(|(key, value)| other.setting(key).map(fields::show) == Some(fields::show(value)))
    };
    lies_on(one, other) && lies_on(other, one)
}

/// Returns what the figures of two points imply, if one is a table and so may lack options.
fn shapes(one: &Point, other: &Point) -> Option<[ExchangeShape; 2]> {
    (one.is_from_table() || other.is_from_table()).then(|| Some([one.shape()?, other.shape()?]))?
}

fn imply_different_workloads(one: &Point, other: &Point) -> bool {
    shapes(one, other).is_some_and(|[one, other]| !one.matches(&other))
}

/// The figures must agree, and so must every option that both sides recorded. Headings may differ,
/// since they often name the kernel under test.
fn imply_one_workload(one: &Point, other: &Point) -> bool {
    let mut options = fields::significant(one.options()).filter(|(key, _)| *key != classic::HEADING);
    shapes(one, other).is_some_and(|[one, other]| one.matches(&other))
        && options
            .all(|(key, value)| other.setting(key).is_none_or(|it| fields::show(it) == fields::show(value)))
}

pub(crate) struct PointPair<'a> {
    pub before: &'a Point<'a>,
    pub after: &'a Point<'a>,
}

impl PointPair<'_> {
    pub(crate) fn name(&self) -> String {
        let named = if self.before.coordinates.is_empty() { self.after } else { self.before };
        format!("{} {}", named.test(), named.name()).trim_end().into()
    }

    /// Each figure is the first of its kind that both sides have.
    pub(crate) fn figures(&self) -> PairedFigures {
        let sides = [self.before, self.after];
        let figure = |metric: &Metric| {
            let [before, after] = sides.map(|point| point.values_of_both_ends(*metric));
            Some((*metric, [before?, after?]))
        };
        PairedFigures {
            name: self.name(),
            matrix: self.before.matrix(),
            runs: sides.map(|point| point.counted().len()),
            figures: FIGURES.iter().filter_map(|kind| kind.iter().find_map(figure)).collect(),
        }
    }

    /// Whether the candidate lacks a round trip that the baseline has. A saved table has only the mean.
    pub(crate) fn has_lost_round_trips(&self) -> bool {
        let expected: &[Metric] = if self.after.is_from_table() {
            &[Metric::Mean]
        } else {
            &[Metric::Mean, Metric::P50, Metric::P99]
        };
        let is_lost = |metric: &Metric| {
            self.before.values_of_both_ends(*metric).is_some()
                && self.after.values_of_both_ends(*metric).is_none()
        };
        !self.after.counted().is_empty() && expected.iter().any(is_lost)
    }

    pub(crate) fn has_unlike_transports(&self) -> bool {
        self.before.transport().zip(self.after.transport()).is_some_and(|(old, new)| old != new)
    }

    fn is_partly_known(&self) -> bool {
        [self.before, self.after].iter().any(|it| it.is_from_table() || it.options().is_empty())
    }

    /// Returns the key of each option that differs, with words such as "depth 1 against 8".
    fn differences(&self) -> impl Iterator<Item = (&String, String)> {
        let sides @ [before, after] = [self.before, self.after].map(Point::options);
        let added = fields::significant(after).filter(|(key, _)| !before.contains_key(*key));
        let keys = fields::significant(before).chain(added).map(|(key, _)| key);
        keys.filter(|key| *key != classic::HEADING).filter_map(move |key| {
            let values = sides.map(|options| options.get(key));
            if values[0] == values[1] || (self.is_partly_known() && values.contains(&None)) {
                return None;
            }
            let [old, new] = values.map(|value| fields::show_option(key, value.unwrap_or(&Value::Null)));
            (old != new).then(|| (key, format!("{key} {old} against {new}")))
        })
    }

    /// Whether the two did different work, so that a percentage between them would say nothing of the system.
    pub(crate) fn has_unlike_workloads(&self) -> bool {
        // The option of another flow has a key such as `bulk.depth`.
        let is_workload = |key: &str| WORKLOAD.split(' ').any(|known| key.rsplit('.').next() == Some(known));
        imply_different_workloads(self.before, self.after)
            || self.differences().any(|(key, _)| is_workload(key))
    }

    fn caveats(&self) -> Vec<String> {
        let sides = [self.before, self.after];
        let [before, after] = sides.map(Point::start);
        let unknown = Failure::new("not all options were recorded")
            .cure("make sure that both sides ran the same workload");
        let mut caveats = Vec::from_iter(self.is_partly_known().then(|| unknown.to_string()));
        let differences = Vec::from_iter(self.differences().map(|(_, words)| words));
        if !differences.is_empty() {
            caveats.push(format!("the options differ: {}", differences.join(", ")));
        }
        if let Some([old, new]) = shapes(self.before, self.after).filter(|[old, new]| !old.matches(new)) {
            let [old, new] = [old, new].map(|shape| fields::describe(&shape.fields()));
            caveats.push(format!("the figures imply different workloads: {old} against {new}"));
        }
        if let [Some(old), Some(new)] = sides.map(Point::transport)
            && old != new
        {
            caveats.push(format!("the transports differ: {old} against {new}"));
        }
        if before.role != after.role {
            caveats.push(format!("the ends differ: {} against {}", point::end(before), point::end(after)));
        }
        caveats
    }
}
