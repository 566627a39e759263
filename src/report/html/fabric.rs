//! RDS and the fabric under it, on shared charts by the size of the payload, and the cost of RDS as a table.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::ShownFile;
use super::axis::Axis;
use super::chart::{Chart, Series, grid};
use super::markup::{list, table};
use crate::compare::fabric::{FabricCosts, HEADINGS, Layer, NAMES, SizedPoint, TITLE};
use crate::results::fields;
use crate::results::metric::Metric;

/// Draws nothing unless an RDS run and a verbs run have a size in common.
pub(crate) fn draw(files: &[ShownFile]) -> Markup {
    let costs = FabricCosts::new(files.iter().flat_map(ShownFile::measured));
    html! { @if !costs.rows.is_empty() {
        (charts(files))
        h3 { (TITLE) }
        (list("doubts", costs.caveats, 12))
        (table(&HEADINGS, NAMES, &Vec::from_iter(costs.rows.into_iter().map(Vec::from))))
    } }
}

fn charts(files: &[ShownFile]) -> Markup {
    let mut curves: BTreeMap<String, BTreeMap<u64, SizedPoint>> = BTreeMap::new();
    for file in files {
        for sized in file.measured().filter_map(SizedPoint::of) {
            let layer =
                if sized.layer == Layer::Rds { "RDS".into() } else { format!("verbs {}", sized.operation()) };
            let others =
                fields::describe(sized.point.coordinates.iter().filter(|(key, _)| *key != sized.size_key));
            let name = Some(file.qualify(&others)).filter(|name| !name.is_empty());
            let name = name.map_or(layer.clone(), |name| format!("{layer} ({name})"));
            curves.entry(name).or_default().insert(sized.bytes, sized);
        }
    }
    let sizes = BTreeSet::from_iter(curves.values().flat_map(BTreeMap::keys));
    if sizes.len() < 2 {
        return Markup::default();
    }
    let x = Axis::of_settings(
        sizes.iter().map(|size| (**size as f64, fields::show_option("size", &(**size).into()))).collect(),
    );
    let chart = |metric: Metric| {
        let series = curves.iter().zip(0..).map(|((name, curve), style)| {
            Series::of_repeats(
                name,
                style,
                curve.iter().map(|(bytes, it)| (*bytes as f64, it.values(metric))),
            )
        });
        let title = if metric == Metric::Throughput {
            "Payload in one direction".into()
        } else {
            super::title(metric)
        };
        let (title, series) = (&format!("{title} by size"), series.collect());
        Chart { title, x: &x, unit: metric.unit(), series, annotations: &Default::default() }.draw()
    };
    grid(&Vec::from_iter(Layer::Rds.metrics().iter().copied().map(chart)))
}
