//! Compares the results of `--find-rate`. Two searches walk different rates, so it is the rates that
//! they found which are compared, and not their runs.

use super::assessment::PairedFigures;
use crate::record::search::FoundRate;
use crate::results::metric::Metric;
use crate::results::searches::Searches;
use crate::results::{ResultFile, fields};

/// The rates found at each point, which is named. Several are repeats, and "no rate" counts as zero.
fn by_point(searches: &Searches) -> Vec<(&FoundRate, Vec<f64>)> {
    let mut points: Vec<(&FoundRate, Vec<f64>)> = Vec::new();
    let mut places = std::collections::HashMap::new();
    for (found, _) in &searches.results {
        let at = *places.entry(identity(found)).or_insert(points.len());
        if at == points.len() {
            points.push((found, Vec::new()));
        }
        points[at].1.push(found.rate.unwrap_or(0.0).max(0.0));
    }
    points
}

fn identity(found: &FoundRate) -> String {
    format!("{}\n{}", found.test, fields::identity(&found.point))
}

fn name(found: &FoundRate) -> String {
    format!("{} {}", found.test, fields::describe(&found.point)).trim_end().into()
}

/// Returns the searches that both files have, and then the names of those that only each has.
pub(crate) fn pair(files: [&ResultFile; 2]) -> (Vec<PairedFigures>, [Vec<String>; 2]) {
    let [before, after] = files.map(|file| by_point(&file.searches));
    let mut after = std::collections::BTreeMap::from_iter(after.into_iter().map(|it| (identity(it.0), it)));
    let (mut pairs, mut only_before) = (Vec::new(), Vec::new());
    for (found, old) in before {
        match after.remove(&identity(found)) {
            Some((_, new)) => pairs.push(PairedFigures {
                name: name(found),
                matrix: found.test.clone(),
                runs: [old.len(), new.len()],
                figures: vec![(Metric::FoundRate, [old, new])],
            }),
            None => only_before.push(name(found)),
        }
    }
    (pairs, [only_before, after.values().map(|(found, _)| name(found)).collect()])
}
