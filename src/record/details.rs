//! The figures that only some tests have, which records store under `details`.

use serde::{Deserialize, Serialize};

/// It is stored without a tag, and the fields tell the variants apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Details {
    KeyReuse(KeyReuse),
    Bandwidth(Box<Bandwidth>),
    Connect(Connections),
    Mesh(Box<MeshTotals>),
    /// A later release wrote it.
    Unknown(super::Fields),
}

/// What `--rdma-key-o-meter` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyReuse {
    pub keys_issued: u64,
    pub keys_reissued: u64,
    pub key_reissue_soonest_us: Option<f64>,
    pub key_reissue_mean_us: Option<f64>,
}

/// What a verbs test moved, in all and by device and queue pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bandwidth {
    #[serde(flatten)]
    pub total: ByteRate,
    pub devices: Vec<PartRate>,
    #[serde(flatten)]
    pub spread: Option<Spread>,
    #[serde(flatten)]
    pub spread_since_start: Option<SpreadSinceStart>,
    /// Empty if there is only one, or too many to list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queue_pairs: Vec<PartRate>,
    #[serde(flatten)]
    pub stages: Option<GatherStages>,
    #[serde(flatten)]
    pub datagrams: Option<Datagrams>,
    /// Whether the messages went inline, where `--max-inline` asked for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inline: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ByteRate {
    pub bytes_per_second: f64,
    /// Only intervals have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes_per_second_since_start: Option<f64>,
}

/// The share of one device or, with `queue_pair` and `op`, of one queue pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartRate {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue_pair: Option<usize>,
    pub device: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    #[serde(flatten)]
    pub rate: ByteRate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub qp_min_bytes_per_second: f64,
    pub qp_mean_bytes_per_second: f64,
    pub qp_max_bytes_per_second: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpreadSinceStart {
    pub qp_min_bytes_per_second_since_start: f64,
    pub qp_mean_bytes_per_second_since_start: f64,
    pub qp_max_bytes_per_second_since_start: f64,
}

/// The mean time that a message of a gather spent in each stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GatherStages {
    pub wait_ns: f64,
    pub copy_ns: f64,
    pub list_ns: f64,
    pub post_ns: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Datagrams {
    pub datagrams_sent: u64,
    pub datagrams_received: u64,
    pub loss_percent: f64,
}

/// What `verbs connect` measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Connections {
    pub connections: u32,
    pub failed: u64,
    pub first_failure: Option<String>,
    pub total_ms: f64,
    pub steps: Vec<StepTimes>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepTimes {
    pub step: String,
    pub done: usize,
    pub total_ms: f64,
    pub min_us: Option<f64>,
    pub median_us: Option<f64>,
    pub max_us: Option<f64>,
    pub per_connection_us: Option<f64>,
}

/// What a mesh found, in its closing summary. The counts are of links.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MeshTotals {
    pub links: usize,
    pub passed: usize,
    pub failed: usize,
    pub missed: usize,
    pub outliers: Vec<OutlyingLink>,
    pub bad_hosts: Vec<String>,
    /// It is absent if the mesh was cut short, and from the files of the first release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<super::mesh::Verdict>,
    #[serde(flatten)]
    pub findings: super::mesh::Findings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutlyingLink {
    pub from: String,
    pub to: String,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub symptoms: Vec<super::mesh::Symptom>,
}
