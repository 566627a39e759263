//! RDS beside the fabric under it: RDS runs and verbs runs that moved data of the same size.
//!
//! Both are measured by the payload that one end sends, and by the time until that end knows it has arrived.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::record::RDS_IB;
use crate::results::change::Change;
use crate::results::metric::{Metric, Unit};
use crate::results::point::Point;
use crate::results::{fields, mesh};

pub(crate) const TITLE: &str = "The cost of RDS over the fabric";
pub(crate) const HEADINGS: [&str; 8] =
    ["RDS run", "verbs", "", "fabric", "RDS", "added", "change", "95% interval"];
/// How many of the columns name a row.
pub(crate) const NAMES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Layer {
    Rds,
    Bandwidth,
    Latency,
}

impl Layer {
    /// The figures that its runs are fit to give.
    pub(crate) fn metrics(self) -> &'static [Metric] {
        match self {
            Self::Rds => &[Metric::Throughput, Metric::P50, Metric::P99],
            Self::Bandwidth => &[Metric::Throughput],
            Self::Latency => &[Metric::P50, Metric::P99],
        }
    }
}

/// A point in which every request or operation had the same payload.
#[derive(Clone, Copy)]
pub(crate) struct SizedPoint<'a> {
    pub point: &'a Point<'a>,
    pub layer: Layer,
    pub bytes: u64,
    /// The option that sets the size.
    pub size_key: &'static str,
}

impl<'a> SizedPoint<'a> {
    /// The payload of an RDS request is its RDMA data if it has any, and otherwise the request itself.
    pub(crate) fn of(point: &'a Point<'a>) -> Option<Self> {
        let number = |key| number(point, key);
        let (layer, size_key, count) = match point.test() {
            _ if mesh::is_link(point.start()) || point.start().search.is_some() => return None,
            "verbs bw" => (Layer::Bandwidth, "size", 1),
            "verbs lat" => (Layer::Latency, "size", 1),
            "stress" if number("rdma_bytes") > Some(0) => {
                (Layer::Rds, "rdma_bytes", number("rdma_buffers").unwrap_or(1))
            }
            "stress" if point.setting("sizes").is_none_or(Value::is_null) => (Layer::Rds, "req_bytes", 1),
            _ => return None,
        };
        let bytes = number(size_key)?.checked_mul(count).filter(|bytes| *bytes > 0)?;
        Some(Self { point, layer, bytes, size_key })
    }

    /// The throughput counts only the payload that this end sent, and no acks or requests of the peer.
    pub(crate) fn values(&self, metric: Metric) -> Option<Vec<f64>> {
        let values = match metric {
            _ if !self.layer.metrics().contains(&metric) => None,
            Metric::Throughput => {
                Some(self.point.values(Metric::Rate)?.iter().map(|rate| rate * self.bytes as f64).collect())
            }
            _ => self.point.values(metric),
        };
        values.filter(|values| !values.is_empty())
    }

    /// Names a verbs run, as in "bw write".
    pub(crate) fn operation(&self) -> String {
        let test = if self.layer == Layer::Bandwidth { "bw" } else { "lat" };
        format!("{test} {}", self.point.setting("op").map(fields::show).unwrap_or_default()).trim_end().into()
    }

    fn lane(&self) -> u64 {
        number(self.point, "tos").unwrap_or(0)
    }

    /// It is higher for a run that shows more of what the fabric can do.
    fn merit(&self) -> Option<f64> {
        let metric = self.layer.metrics()[0];
        let values = self.values(metric)?;
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        Some(if metric.more_is_better() { mean } else { -mean })
    }
}

fn number(point: &Point, key: &str) -> Option<u64> {
    point.setting(key)?.as_f64().map(|number| number as u64)
}

#[derive(Default)]
pub(crate) struct FabricCosts {
    /// The cells under [`HEADINGS`].
    pub rows: Vec<[String; HEADINGS.len()]>,
    /// Why a difference may not be the cost of RDS alone.
    pub caveats: BTreeSet<String>,
}

impl FabricCosts {
    /// Sets each RDS point against the best `bw` and `lat` of its size: on its own lane, or else on any.
    pub(crate) fn new<'a>(points: impl Iterator<Item = &'a Point<'a>>) -> Self {
        let (mut rds, fabric): (Vec<_>, Vec<_>) =
            points.filter_map(SizedPoint::of).partition(|it| it.layer == Layer::Rds);
        let mut best: HashMap<_, SizedPoint> = HashMap::new();
        for one in fabric.into_iter().filter(|one| one.merit().is_some()) {
            for lane in [Some(one.lane()), None] {
                let held = best.entry((one.layer, one.bytes, lane)).or_insert(one);
                if one.merit() > held.merit() {
                    *held = one;
                }
            }
        }
        rds.sort_by_key(|one| one.bytes);
        let mut costs = Self::default();
        for layer in [Layer::Bandwidth, Layer::Latency] {
            for one in &rds {
                let on = |lane| best.get(&(layer, one.bytes, lane));
                on(Some(one.lane())).or(on(None)).into_iter().for_each(|fabric| costs.add(one, fabric));
            }
        }
        costs
    }

    fn add(&mut self, rds: &SizedPoint, fabric: &SizedPoint) {
        let mut name = rds.point.place().into_owned();
        name.extend(rds.point.setting(rds.size_key).map(|size| (rds.size_key.into(), size.clone())));
        let (mut names, before) = ([fields::describe(&name), fabric.operation()], self.rows.len());
        for &metric in fabric.layer.metrics() {
            let values = fabric.values(metric).zip(rds.values(metric));
            let Some(change) = values.and_then(|values| Change::of(metric, &values.into())) else { continue };
            let step = change.sides[1].mean - change.sides[0].mean;
            let added = (metric.unit() == Unit::Microseconds)
                .then(|| format!("{}{}", if step < 0.0 { '-' } else { '+' }, metric.unit().show(step.abs())));
            let figure = if metric == Metric::Throughput { "payload".into() } else { metric.full_name() };
            let ([name, operation], [own, of_rds]) = (std::mem::take(&mut names), change.show_sides());
            let (percent, interval) = (change.show_percent(), change.show_interval());
            self.rows.push([
                name,
                operation,
                figure,
                own,
                of_rds,
                added.unwrap_or_default(),
                percent,
                interval,
            ]);
        }
        if self.rows.len() > before {
            self.caveats.extend(caveats(rds, fabric));
        }
    }
}

fn caveats(rds: &SizedPoint, fabric: &SizedPoint) -> impl Iterator<Item = String> {
    let both = [rds.point, fabric.point];
    let is_paced = |point: &Point| {
        ["rate", "bandwidth"].iter().any(|key| point.setting(key).is_some_and(Value::is_number))
    };
    let is_two_way = rds.point.setting("one_way") == Some(&Value::Bool(false));
    let is_queued = is_two_way || ["tasks", "depth"].iter().any(|key| number(rds.point, key) > Some(1));
    let [own, other] =
        both.map(|point| BTreeSet::from([&point.start().local.address, &point.start().peer.address]));
    let is_bandwidth = fabric.layer == Layer::Bandwidth;
    let transport = rds.point.transport().filter(|transport| *transport != RDS_IB);
    [
        transport.map(|transport| {
            format!("RDS ran on {transport}, and not on the RDMA devices that verbs measured")
        }),
        (own != other).then(|| "RDS and verbs ran between different addresses".into()),
        (rds.lane() != fabric.lane()).then(|| {
            format!("RDS ran with TOS {} and verbs with {}: give both the same -Q", rds.lane(), fabric.lane())
        }),
        (is_bandwidth && both.into_iter().any(is_paced))
            .then(|| "a paced run shows its pace, and not its limit".into()),
        (is_bandwidth && is_two_way)
            .then(|| "RDS also carried the peer's requests, which are not counted: add -o".into()),
        (is_bandwidth && number(rds.point, "depth") == Some(1) && number(fabric.point, "tx_depth") > Some(1))
            .then(|| "RDS waited for each ack while verbs streamed: raise -d for its bandwidth".into()),
        (!is_bandwidth && is_queued).then(|| {
            "RDS had several requests in flight, so its times include queueing: use -o -t 1 -d 1".into()
        }),
    ]
    .into_iter()
    .flatten()
}
