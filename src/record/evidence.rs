//! What one end knew at the moment of a fault or a stall.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Timestamp;
use super::connections::{KernelTables, LastReset, TcpPathState};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// It is the same at both ends for one occurrence.
    pub id: u64,
    pub incident: Incident,
    /// Whether this end found the incident, or was told of it by the peer.
    pub found_here: bool,
    /// When this end recorded the evidence. `at` counts seconds from the start of its measurement.
    pub time: Timestamp,
    pub at: f64,
    /// The ports of the pair at this end and at the peer.
    pub port: Option<u16>,
    pub peer_port: Option<u16>,
    pub last_reset: Option<LastReset>,
    /// The few before that one, oldest first. The incident can be older than the last reset.
    pub earlier_resets: Vec<LastReset>,
    /// The TCP connection on which this end's task sends. It is looked for on rds_tcp when the
    /// incident has ended the run, and is not among `tables` if it was made after those were read.
    pub path: Option<TcpPathState>,
    /// The pair's latest events at this end, oldest first.
    pub history: Vec<HistoryEntry>,
    pub tables: Option<KernelTables>,
    /// The growth of the host's RDS counters since traffic began.
    pub kernel_counters: BTreeMap<String, u64>,
    /// The latest lines of the kernel log about RDS, RDMA and the link.
    pub kernel_log: Vec<String>,
}

impl Evidence {
    pub fn resets(&self) -> impl Iterator<Item = &LastReset> {
        self.earlier_resets.iter().chain(&self.last_reset)
    }
}

/// A fault, a stall or a kernel report, as the end that found it describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incident {
    /// The name of a [`super::FaultKind`], `stall`, `kernel`, `failure` for any other end of a run, or
    /// `silence` for a message that was not proven stuck.
    pub kind: String,
    pub text: String,
    /// The task at the end that found it, and the other task of its pair.
    pub task: Option<u16>,
    pub peer_task: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<String>,
    pub sequence: Option<u32>,
    /// What the message with that sequence number was, if the history shows it.
    pub message: Option<MessageType>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HistoryEntry {
    /// Seconds since this end's measurement began.
    pub at: f64,
    pub action: Action,
    pub message: MessageType,
    /// Probes and completions have no sequence number.
    pub sequence: Option<u32>,
    pub slot: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Sent,
    Received,
    /// The transport refused the message because its queue was full.
    RefusedFull,
    RefusedCongested,
    Completed,
    /// A send completed with an error.
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageType {
    Request,
    Ack,
    /// A probe, or the empty message that carries a read under the software fence.
    #[default]
    Probe,
}
