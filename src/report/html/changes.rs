//! What changed from the first file to another, judged as `compare` judges it.

use std::mem::take;

use maud::{Markup, html};

use super::ShownFile;
use super::markup::{list, table};
use crate::compare::assessment::{Assessment, DEFAULT_THRESHOLD, Row};
use crate::compare::comparison::{Comparison, PointPair};
use crate::compare::searches;
use crate::results::change::Change;

pub(crate) fn draw(baseline: &ShownFile, candidate: &ShownFile) -> Markup {
    let comparison = Comparison::new(&baseline.points, &candidate.points);
    let (unlike, pairs): (Vec<_>, Vec<_>) =
        comparison.pairs.iter().partition(|pair| pair.has_unlike_workloads());
    let (searches, _) = searches::pair([baseline.file, candidate.file]);
    let figures = Vec::from_iter(pairs.into_iter().map(PointPair::figures).chain(searches));
    let assessment = Assessment::new(&figures, DEFAULT_THRESHOLD);
    // A long table is cut short, and the means must not go with its end.
    let mut sections = Vec::from_iter(&assessment.sections);
    sections.sort_by_key(|section| section.is_point());
    let mut rows = Vec::new();
    for section in sections {
        let mut name = format!("{}, {}", section.name, section.scope.words());
        for Row { change, verdict } in &section.rows {
            let [before, after] = change.show_sides();
            let (metric, percent, interval) =
                (change.metric.full_name(), change.show_percent(), change.show_interval());
            rows.push(vec![
                take(&mut name),
                metric,
                before,
                after,
                percent,
                interval,
                verdict.words().into(),
            ]);
        }
    }
    let sides = side_by_side(&unlike);
    html! { @if !rows.is_empty() || !sides.is_empty() {
        h3 { "From " (baseline.name) " to " (candidate.name) }
        (list("doubts", comparison.caveats(), 12))
        @if !rows.is_empty() {
            (table(&["", "", "before", "after", "change", "95% interval", ""], 2, &rows))
            p.aside { (assessment.conclusion()) }
        }
        @if !sides.is_empty() {
            (table(&["", "", "before", "after"], 2, &sides))
            p.aside { "These are different workloads, so no change is given between them." }
        }
    } }
}

fn side_by_side(pairs: &[&PointPair]) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for mut pair in pairs.iter().map(|pair| pair.figures()) {
        for change in pair.figures.iter().filter_map(|(metric, values)| Change::of(*metric, values)) {
            let [before, after] = change.show_sides();
            rows.push(vec![take(&mut pair.name), change.metric.full_name(), before, after]);
        }
    }
    rows
}
