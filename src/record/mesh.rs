//! What a mesh concludes, which its closing summary stores.

use serde::{Deserialize, Serialize};

/// What a link, a mesh or a file comes to, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Passed,
    /// Nothing went wrong, but not everything was measured. A mesh then stores no verdict.
    Incomplete,
    /// Every run passed, but a link, a rail or a host is worse than the rest.
    Degraded,
    /// A run failed or missed a gate.
    Failed,
}

impl Grade {
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Incomplete => "incomplete",
            Self::Degraded => "degraded",
            Self::Failed => "failed",
        }
    }
}

/// The one verdict that the terminal, the records and the reports all show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub grade: Grade,
    /// What follows the grade's word and a colon, as in "n2 to n5 loses packets".
    pub headline: String,
    /// One sentence for each link, rail or host that is named, with its evidence. Failures come first.
    pub sentences: Vec<String>,
}

/// A way in which a run was worse than a healthy one. The kinds that say most about the cause come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SymptomKind {
    /// The link passed at first, and failed when it was run again.
    RerunFailed,
    /// The share of TCP segments that were lost.
    Loss,
    AdapterErrors,
    /// The resets that the run did not ask for.
    Resets,
    /// The fastest round trip, in microseconds.
    Delay,
    /// The share of the time in which one end's tasks could not run.
    ShortOfCpu,
    /// The TCP paths that carried traffic, in a run that was also slow.
    FewerPaths,
    LowRate,
    HighP99,
    /// A later release wrote it.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub kind: SymptomKind,
    /// The host that sends in the bad direction, if that is known, or the host that was short of CPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flow: Option<String>,
    /// The error counter that grew most, with its host, or why the run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    pub value: f64,
    /// The same figure of a healthy link.
    pub reference: f64,
}

/// A link, a rail or a host that was confirmed to be worse than the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Degradation {
    #[serde(flatten)]
    pub place: Place,
    /// It counts from 1. It is absent if there is only one rail, or if a host is degraded on all of its rails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rail: Option<usize>,
    pub symptom: SymptomKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "scope", rename_all = "snake_case")]
pub enum Place {
    /// With `one_way`, only what `from` sends to `to` is affected.
    Link {
        from: String,
        to: String,
        one_way: bool,
    },
    /// Without a direction, both are affected or the evidence does not tell.
    Host {
        host: String,
        direction: Option<Direction>,
    },
    Rail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Sending,
    Receiving,
}

/// What a mesh found besides its counts and its verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub degraded: Vec<Degradation>,
    /// The suspects that were healthy when run again, and those that were not run again.
    pub suspects_cleared: usize,
    pub suspects_left: usize,
    /// Only `mesh -- check` has hosts and differences.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<CheckedHost>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckedHost {
    pub login: String,
    /// Why it is not ready for a run.
    pub error: Option<String>,
    /// There is one for each address at which `check` answered.
    pub rails: Vec<super::Host>,
}

/// Hosts that have another value of some property than the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Difference {
    pub property: String,
    /// It counts from 1, and is absent if there is only one rail or the property is the whole host's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rail: Option<usize>,
    pub hosts: Vec<String>,
    pub value: String,
    /// The value that most hosts have, and how many those are.
    pub usual: String,
    pub usual_hosts: usize,
}
