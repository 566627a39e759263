//! The channel on which two of our parents talk, once they have recognised each other.
//!
//! After [`MAGIC`] from the active end, both send frames: a big-endian length and a JSON object.
//! The first from each is an [`Introduction`](super::version::Introduction), and all others are [`Message`]s.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::Failure;
use crate::record::connections::QueuedMessage;
use crate::record::evidence::Incident;
use crate::record::latency_causes::Contention;
use crate::record::{Fields, Host, Summary, SweepPosition};

/// The GO byte of our active end. A C passive end echoes it.
pub const GO: u8 = 0x52;
/// What our passive end answers to [`GO`].
pub const GO_OURS: u8 = 0x53;
/// What any passive end answers when JSON options follow.
pub const GO_JSON: u8 = 97;

pub const MAGIC: &[u8] = b"rds-stress channel\n";

/// The limit for the frames up to the first offer, which anyone who can connect may send.
pub const MAX_OFFER: usize = 64 * 1024;
/// Room for the summary of the largest run.
pub const MAX_FRAME: usize = 4 * 1024 * 1024;

/// One run goes `Offer`, `Accept`, `Begin`; then from both ends `Ready`, `Stop`, `Drained` and
/// `Result`. `Refuse` can take the place of any message before `Ready`. A connection serves any
/// number of runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "message", rename_all = "snake_case")]
pub enum Message {
    Offer(Box<Offer>),
    Accept(Box<Accept>),
    /// The active end has bound its tasks, from this port up.
    Begin {
        port: u16,
    },
    Refuse {
        failure: Failure,
    },
    /// The sender's tasks are set up. Traffic starts when both ends' are.
    Ready,
    /// Shows that the sender is neither frozen nor cut off.
    Heartbeat,
    /// What the sender's longest-waiting task of a flow met in the last `seconds`.
    Contention {
        flow: usize,
        seconds: f64,
        contention: Contention,
    },
    /// The warm-up of a run with a count is over, and the sender's `requests` have all been answered.
    Paused {
        requests: u64,
    },
    /// After `Paused` from both ends: the sender counts whatever comes from now on as measured.
    Measuring,
    /// The sender is about to reset the connection, as the run was asked to.
    Reset,
    /// The sender has recorded evidence, and the receiver is to record its own side. If it has done so
    /// for this `id` already, only the description changes.
    Capture {
        id: u64,
        incident: Incident,
    },
    /// A task of the passive end has fallen silent, and is neither woken nor probed until `Nudge`.
    Silent,
    /// The active end asks what the kernel holds at the passive end, which answers with the same `id`.
    Inspect {
        id: u64,
    },
    Inspected {
        id: u64,
        inspection: Inspection,
    },
    /// The active end has seen enough, so both ends wake their tasks and let them probe.
    Nudge,
    /// The measurement is over, by the clock or because of a signal.
    Stop {
        signal: Option<u8>,
    },
    /// The sender's requests have all been answered, and it will make no more.
    Drained,
    /// With `aborted`, the sender's tasks have stopped sending and there is no point in draining.
    Result {
        summary: Box<Summary>,
        aborted: bool,
    },
    /// There will be no more runs.
    Goodbye,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    /// Names the kind of test, and so the type of `plan`.
    pub test: String,
    pub plan: Value,
    /// A random number that names the run and admits its connections.
    pub token: u64,
    pub host: Host,
    /// Equal at both ends if they share a kernel, and so its memory.
    pub boot_id: Option<String>,
    /// What the active end's choice of transport came to on its host.
    pub transport: String,
    /// The CPUs for the passive end's tasks.
    pub cpus: Vec<usize>,
    pub label: Option<String>,
    pub point: Fields,
    pub repeat: Option<u32>,
    pub sweep: Option<SweepPosition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accept {
    pub host: Host,
    /// The port of the passive end's task 0.
    pub port: u16,
    /// The passive end was told to use any free ports, so the active end should too.
    pub free_ports: bool,
    /// The least MTU of the passive end's RDMA devices, if the plan asks for it.
    pub mtu: Option<u32>,
}

/// What one end sees while traffic is silent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inspection {
    /// Messages that wait to be sent, and messages that have arrived for a task that is asleep.
    pub send_queue: Vec<QueuedMessage>,
    pub receive_queue: Vec<QueuedMessage>,
    /// The connection is up, and the transport has nothing in flight that could hold a message back.
    pub link_is_idle: bool,
    /// Besides that, all tasks are asleep and no queue holds anything.
    pub all_is_idle: bool,
    /// Whether any request is unanswered, and how many messages the tasks have sent and received.
    pub awaits_acks: bool,
    pub messages: u64,
    /// It changes with every reset, new TCP path and retransmission.
    pub epoch: u64,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(message).expect("messages have only string keys");
    [&(json.len() as u32).to_be_bytes(), json.as_slice()].concat()
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it sent a frame of {len} bytes, and the limit is {limit}")]
    TooLong { len: usize, limit: usize },
    #[error("it sent a malformed frame: {0}")]
    Malformed(#[from] serde_json::Error),
}

/// Returns the message at the start of `bytes` and its length, or `None` if more bytes are needed.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], limit: usize) -> Result<Option<(T, usize)>, Error> {
    let Some((prefix, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let len = u32::from_be_bytes(*prefix) as usize;
    if len > limit {
        return Err(Error::TooLong { len, limit });
    }
    let Some(json) = rest.get(..len) else { return Ok(None) };
    Ok(Some((serde_json::from_slice(json)?, prefix.len() + len)))
}
