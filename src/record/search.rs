//! What `--find-rate` adds to the records: the part that each run plays, and the result.

use serde::{Deserialize, Serialize};

use super::Fields;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SearchStep {
    /// A run at full speed, which shows where to begin.
    Unpaced,
    /// A further run at the highest rate that has passed.
    Confirmation,
    /// The first run at a rate.
    #[serde(other)]
    Trial,
}

/// Why a search found no higher rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RateLimit {
    /// The next rate was not reached.
    Throughput,
    /// `--rate` allowed none.
    Ceiling,
    /// The next rate missed a gate.
    #[default]
    #[serde(other)]
    Gate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FoundRate {
    pub test: String,
    /// The swept options, without the rate.
    pub point: Fields,
    /// Requests a second, or null if no rate met the gates.
    pub rate: Option<f64>,
    pub limited_by: RateLimit,
}
