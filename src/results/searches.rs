//! The results of `--find-rate` in a file. Two searches walk different rates, so it is the rates that
//! they found which are compared, and not their runs.

use super::ResultFile;
use super::assessment::PairedFigures;
use super::fields;
use super::metric::Metric;
use crate::record::search::FoundRate;

#[derive(Debug, Default)]
pub struct Searches {
    /// Each result has the sentence that the search printed.
    pub results: Vec<(FoundRate, String)>,
    /// Whether the file ends in the middle of a search.
    pub is_unfinished: bool,
}

impl Searches {
    /// Whether any search ended without a rate that meets its gates.
    pub fn has_found_nothing(&self) -> bool {
        self.results.iter().any(|(found, _)| found.rate.is_none())
    }

    /// The rates found at each point, which is named. Several are repeats, and "no rate" counts as zero.
    fn by_point(&self) -> Vec<(&FoundRate, Vec<f64>)> {
        let mut points: Vec<(&FoundRate, Vec<f64>)> = Vec::new();
        let mut places = std::collections::HashMap::new();
        for (found, _) in &self.results {
            let at = *places.entry(identity(found)).or_insert(points.len());
            if at == points.len() {
                points.push((found, Vec::new()));
            }
            points[at].1.push(found.rate.unwrap_or(0.0).max(0.0));
        }
        points
    }
}

fn identity(found: &FoundRate) -> String {
    format!("{}\n{}", found.test, fields::identity(&found.point))
}

fn name(found: &FoundRate) -> String {
    format!("{} {}", found.test, fields::describe(&found.point)).trim_end().into()
}

/// Returns the searches that both files have, and then the names of those that only each has.
pub fn pair(files: [&ResultFile; 2]) -> (Vec<PairedFigures>, [Vec<String>; 2]) {
    let [before, after] = files.map(|file| file.searches.by_point());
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
