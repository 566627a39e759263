//! The results of `--find-rate` in a file.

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
}
