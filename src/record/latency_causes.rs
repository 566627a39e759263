//! Where the time of round trips went: waits for a CPU, the cause of the tail, and `--breakdown`.

use serde::{Deserialize, Serialize};

/// How long one end's tasks were kept from running. What the host does not say is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contention {
    /// The time that the tasks were ready to run and had no CPU, summed over them.
    pub cpu_wait_seconds: Option<f64>,
    /// How often they were then given one.
    pub timeslices: Option<u64>,
    /// The most that a hypervisor took from any of the CPUs that they may use.
    pub steal_seconds: Option<f64>,
    /// The time for which their cgroups had used up their quota of CPU.
    pub throttled_seconds: Option<f64>,
}

/// What kept a task from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CpuShortage {
    CpuWait,
    Steal,
    Throttling,
}

impl CpuShortage {
    /// What happened to a task, as the rest of a sentence about it.
    pub fn words(self) -> &'static str {
        match self {
            Self::CpuWait => "waited for a CPU",
            Self::Steal => "lost the CPU to the hypervisor",
            Self::Throttling => "ran out of the cgroup's CPU quota",
        }
    }
}

/// What made the slowest round trips slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TailCause {
    ThisHost,
    PeerHost,
    /// Neither end's tasks were kept from running for long enough to explain it.
    Path,
}

impl TailCause {
    pub fn words(self) -> &'static str {
        match self {
            Self::ThisHost => "this host",
            Self::PeerHost => "the peer's host",
            Self::Path => "the path",
        }
    }
}

/// The cause of a tail and, if a host's waits showed it, their kind.
pub(crate) type Diagnosis = (TailCause, Option<CpuShortage>);

/// The parts of typical round trips, and of the slowest hundredth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breakdown {
    pub median: RoundTripParts,
    pub tail: RoundTripParts,
}

/// Means in microseconds, which add up to `rtt_us`. Only the kernel's RDS tells the waits in its queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoundTripParts {
    pub rtt_us: f64,
    pub send_us: f64,
    pub peer_queue_us: Option<f64>,
    pub turn_round_us: f64,
    pub own_queue_us: Option<f64>,
    pub path_us: f64,
}

impl RoundTripParts {
    /// The whole, and then each part, under its heading in a table.
    pub fn by_name(&self) -> [(&'static str, Option<f64>); 6] {
        [
            ("round trip", Some(self.rtt_us)),
            ("send call", Some(self.send_us)),
            ("peer queue", self.peer_queue_us),
            ("turn-round", Some(self.turn_round_us)),
            ("own queue", self.own_queue_us),
            ("path", Some(self.path_us)),
        ]
    }
}
