//! The C tool's JSON options: a host-order length and an object that repeats the option block and
//! adds three switches.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use serde_json::{Map, Value, json};

use super::block::{Body, SWITCHES, VERSION};
use crate::stress::plan::{Plan, Route};

/// Twenty times what the C tool sends.
pub(crate) const MAX_LEN: usize = 16 * 1024;

/// A C end neither knows nor echoes this key, so it tells two of our ends that they have met.
const OUR_KEY: &str = "rds_stress_channel";

/// Which tool an object says that it comes from. We answer a C end as the C tool would.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Author {
    #[default]
    CTool,
    Ours,
}

/// Always has every key: a C passive end that misses an address sends to itself.
pub(crate) fn encode(plan: &Plan, route: Route, connect_retries: u32, author: Author) -> Vec<u8> {
    let body = Body::new(plan, route, connect_retries);
    let workload = &plan.flows.first.workload;
    let v6 = |address: SocketAddr| match address.ip() {
        IpAddr::V4(_) => Ipv6Addr::UNSPECIFIED,
        IpAddr::V6(v6) => v6,
    };
    let scope = match route.peer {
        SocketAddr::V4(_) => -1,
        SocketAddr::V6(peer) => peer.scope_id() as i32,
    };
    // The C tool reads and writes its unsigned values as signed ones.
    let mut object = json!({
        "version": VERSION,
        "req_depth": body.depth.get() as i32,
        "req_size": body.req_bytes.get() as i32,
        "ack_size": body.ack_bytes.get() as i32,
        "rdma_size": body.rdma_bytes.get() as i32,
        "send_addr": i32::from_be_bytes(body.passive_address),
        "receive_addr": i32::from_be_bytes(body.active_address),
        "starting_port": body.port.get(),
        "nr_tasks": body.tasks.get(),
        "run_time": body.time.get() as i32,
        "suppress_warnings": body.suppress_warnings,
        "simplex": body.one_way,
        "rw_mode": body.rdma_mode,
        "rdma_vector": body.rdma_buffers.get() as i32,
        "rdma_alignment": body.rdma_alignment.get() as i32,
        "connect_retries": connect_retries as i32,
        "tos": workload.tos,
        "async": u8::from(workload.async_send),
        "send_addr6": v6(route.peer),
        "receive_addr6": v6(route.local),
        // The trailing space is part of the key.
        "addr_scope_id ": scope,
        // Despite its name, 1 means that INQ is on.
        "disable_inq": u8::from(!workload.disable_inq),
        "always_bursty": u8::from(workload.always_bursty),
        "sync_always_bursty": u8::from(workload.sync_always_bursty),
    });
    for ((key, _), value) in SWITCHES.iter().zip(body.switches) {
        object[key] = value.into();
    }
    if author == Author::Ours {
        object[OUR_KEY] = 1.into();
    }
    let text = object.to_string();
    [&(text.len() as i32).to_ne_bytes(), text.as_bytes()].concat()
}

/// What we take from a peer's object. The rest is in the block already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct JsonOptions {
    pub disable_inq: Setting,
    pub always_bursty: Setting,
    pub sync_always_bursty: Setting,
    pub author: Author,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Setting {
    /// The peer does not know the option.
    #[default]
    Unknown,
    Off,
    On,
}

impl JsonOptions {
    pub(crate) fn apply_to(self, plan: &mut Plan) {
        let workload = &mut plan.flows.first.workload;
        workload.disable_inq = self.disable_inq == Setting::On;
        workload.sync_always_bursty = self.sync_always_bursty == Setting::On;
        workload.always_bursty = self.always_bursty == Setting::On || workload.sync_always_bursty;
    }

    /// An option of `plan` that the peer's answer shows it does not know.
    pub(crate) fn lacks(self, plan: &Plan) -> Option<&'static str> {
        let workload = &plan.flows.first.workload;
        [
            (workload.disable_inq, self.disable_inq, "--disable-inq"),
            (workload.sync_always_bursty, self.sync_always_bursty, "--sync-always-bursty"),
            (workload.always_bursty, self.always_bursty, "--always-bursty"),
        ]
        .into_iter()
        .find_map(|(wanted, echoed, option)| (wanted && echoed == Setting::Unknown).then_some(option))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("its JSON options claim {0} bytes, and the limit is {MAX_LEN}")]
    Length(i32),
    #[error("its JSON options are malformed: {0}")]
    Syntax(#[from] serde_json::Error),
}

/// Returns the options at the start of `bytes` and their length, or `None` if more bytes are needed.
pub(crate) fn decode(bytes: &[u8]) -> Result<Option<(JsonOptions, usize)>, Error> {
    let Some((prefix, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let claimed = i32::from_ne_bytes(*prefix);
    let len = usize::try_from(claimed).ok().filter(|len| *len <= MAX_LEN).ok_or(Error::Length(claimed))?;
    let Some(text) = rest.get(..len) else { return Ok(None) };
    // The C tool's longer IPv6 strings hold arbitrary bytes, which we have no use for.
    let text: Vec<u8> = text.iter().map(|byte| if byte.is_ascii_graphic() { *byte } else { b' ' }).collect();
    let object: Map<String, Value> = serde_json::from_slice(&text)?;
    let switch = |key, if_zero, otherwise| match object.get(key).and_then(Value::as_i64) {
        None => Setting::Unknown,
        Some(0) => if_zero,
        Some(_) => otherwise,
    };
    let options = JsonOptions {
        disable_inq: switch("disable_inq", Setting::On, Setting::Off),
        always_bursty: switch("always_bursty", Setting::Off, Setting::On),
        sync_always_bursty: switch("sync_always_bursty", Setting::Off, Setting::On),
        author: if object.contains_key(OUR_KEY) { Author::Ours } else { Author::CTool },
    };
    Ok(Some((options, prefix.len() + len)))
}
