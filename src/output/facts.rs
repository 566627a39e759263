//! Facts in words.

use std::collections::BTreeMap;

/// Joins the parts that are there with commas.
pub(crate) fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// Lists the counts that are not zero, as in "conn_reset=2, send_queued=7".
pub(crate) fn counts(counts: &BTreeMap<String, u64>) -> String {
    joined(counts.iter().map(|(name, count)| (*count > 0).then(|| format!("{name}={count}"))))
}
