//! The option block with which the active end opens the control connection, in the C tool's three
//! forms. The addresses in a received block are never used: traffic goes where the block came from.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use zerocopy::big_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned};

use crate::stress::plan::{Flows, Plan, Route, Workload};
use crate::worker::Schedule;

/// A C passive end reads a block with any other version as the oldest form.
pub const VERSION: &str = "2.0.7";
const VERSIONS: [&[u8]; 4] = [b"2.0.7\0", b"2.1.1\0", b"2.2.0\0", b"2.3.0\0"];
const VERSION_LEN: usize = 16;
const JSON_FLAG_AT: std::ops::Range<usize> = 8..12;
const JSON_FLAG: &[u8] = b"json";
/// Our active end sends this as its number of connect retries, which means nothing to a passive end. A client
/// without it will not introduce itself, so it is never waited for to do so.
pub const OUR_MARK: u32 = u32::from_be_bytes(*b"rdst");
/// Two IPv6 addresses and a scope.
const V6_TAIL_LEN: usize = 36;

#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct Body {
    pub depth: U32,
    pub req_bytes: U32,
    pub ack_bytes: U32,
    pub rdma_bytes: U32,
    pub passive_address: [u8; 4],
    pub active_address: [u8; 4],
    pub port: U16,
    pub tasks: U16,
    pub time: U32,
    /// In the order of [`SWITCHES`].
    pub switches: [u8; 12],
    pub suppress_warnings: u8,
    pub one_way: u8,
    pub rdma_mode: u8,
    pub rdma_buffers: U32,
    pub rdma_alignment: U32,
    pub connect_retries: U32,
}

const _: () = assert!(size_of::<Body>() == 59);

type Switch = (&'static str, fn(&mut Plan) -> &mut bool);

/// The block's on/off bytes in order, each with its key in the JSON options.
pub(super) const SWITCHES: [Switch; 12] = [
    ("summary_only", |plan| &mut plan.report_summary),
    ("rtprio", |plan| &mut plan.rtprio),
    ("tracing", |plan| &mut plan.flows.first.workload.trace),
    ("verify", |plan| &mut plan.flows.first.workload.verify),
    ("show_params", |plan| &mut plan.show_params),
    ("show_perfdata", |plan| &mut plan.show_perfdata),
    ("use_cong_monitor", |plan| &mut plan.flows.first.workload.use_cong_monitor),
    ("rdma_use_once", |plan| &mut plan.flows.first.workload.rdma_use_once),
    ("rdma_use_get_mr", |plan| &mut plan.flows.first.workload.rdma_use_get_mr),
    ("rdma_use_fence", |plan| &mut plan.flows.first.workload.rdma_use_fence),
    ("rdma_cache_mrs", |plan| &mut plan.flows.first.workload.rdma_cache_mrs),
    ("rdma_key_o_meter", |plan| &mut plan.flows.first.workload.rdma_key_o_meter),
];

impl Body {
    /// `route` as the sender of the block sees it.
    pub(super) fn new(plan: &Plan, route: Route, connect_retries: u32) -> Self {
        let v4 = |address: SocketAddr, on_v6| match address.ip() {
            IpAddr::V4(v4) => v4.octets(),
            IpAddr::V6(_) => [on_v6; 4],
        };
        let (workload, mut switched) = (&plan.flows.first.workload, plan.clone());
        Self {
            depth: workload.depth.into(),
            req_bytes: workload.req_bytes.into(),
            ack_bytes: workload.ack_bytes.into(),
            rdma_bytes: workload.rdma_bytes.into(),
            passive_address: v4(route.peer, 0xff),
            active_address: v4(route.local, 0),
            port: plan.port.into(),
            tasks: workload.tasks.into(),
            time: (plan.schedule.time.as_secs_f64().ceil() as u32).into(),
            switches: SWITCHES.map(|(_, switch)| (*switch(&mut switched)).into()),
            suppress_warnings: 0xff,
            one_way: workload.one_way.into(),
            rdma_mode: workload.rdma_mode.into(),
            rdma_buffers: workload.rdma_buffers.into(),
            rdma_alignment: workload.rdma_alignment.into(),
            connect_retries: connect_retries.into(),
        }
    }

    fn to_plan(&self) -> Result<Plan, NotABlock> {
        // The C tool passes on whatever number followed the options that take one.
        let plain_switches = self.switches[..6].iter().chain([&self.one_way]);
        if plain_switches.into_iter().any(|byte| *byte > 1) || self.port.get() == 0 {
            return Err(NotABlock);
        }
        let mut plan = Plan {
            flows: Flows::of(Workload {
                depth: self.depth.get(),
                req_bytes: self.req_bytes.get(),
                ack_bytes: self.ack_bytes.get(),
                rdma_bytes: self.rdma_bytes.get(),
                tasks: self.tasks.get(),
                one_way: self.one_way != 0,
                rdma_mode: self.rdma_mode.try_into().map_err(|_| NotABlock)?,
                rdma_buffers: self.rdma_buffers.get(),
                rdma_alignment: self.rdma_alignment.get(),
                ..Workload::default()
            }),
            schedule: Schedule { time: Duration::from_secs(self.time.get().into()), ..Schedule::default() },
            port: self.port.get(),
            ..Plan::default()
        };
        for ((_, switch), byte) in SWITCHES.iter().zip(self.switches) {
            *switch(&mut plan) = byte != 0;
        }
        Ok(plan)
    }
}

/// Whether the plan has options that only the JSON exchange carries.
pub fn needs_json(plan: &Plan) -> bool {
    plan.flows.first.workload.disable_inq || plan.flows.first.workload.always_bursty
}

/// The oldest form that can hold the plan, so that as many releases as possible understand it.
pub fn encode(plan: &Plan, route: Route, connect_retries: u32) -> Vec<u8> {
    let body = Body::new(plan, route, connect_retries);
    let workload = &plan.flows.first.workload;
    if route.local.is_ipv4() && workload.tos == 0 && !workload.async_send && !needs_json(plan) {
        return body.as_bytes().to_vec();
    }
    let mut block = VERSION.as_bytes().to_vec();
    block.resize(VERSION_LEN, 0);
    if needs_json(plan) {
        block[JSON_FLAG_AT].copy_from_slice(JSON_FLAG);
    }
    block.extend(body.as_bytes());
    block.extend([workload.tos, workload.async_send.into()]);
    if let (SocketAddr::V6(local), SocketAddr::V6(peer)) = (route.local, route.peer) {
        block.extend(peer.ip().octets());
        block.extend(local.ip().octets());
        block.extend(peer.scope_id().to_be_bytes());
    }
    block
}

/// A block as received. Its plan has not been validated.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub plan: Plan,
    /// The oldest form, which may come from a release with 60-byte headers.
    pub unversioned: bool,
    /// JSON options follow.
    pub json: bool,
    /// It has [`OUR_MARK`].
    pub is_ours: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("what it sent is not an rds-stress option block")]
pub struct NotABlock;

/// Returns the block at the start of `bytes` and its length, or `None` if more bytes are needed.
/// Nothing in a block says that it has the IPv6 form; that follows from the `route` of the connection.
pub fn decode(bytes: &[u8], route: Route) -> Result<Option<(Block, usize)>, NotABlock> {
    let Some(version) = bytes.first_chunk::<VERSION_LEN>() else { return Ok(None) };
    let versioned = VERSIONS.iter().any(|known| version.starts_with(known));
    let Ok((body, rest)) = Body::read_from_prefix(&bytes[if versioned { VERSION_LEN } else { 0 }..]) else {
        return Ok(None);
    };
    let mut plan = body.to_plan()?;
    let is_ours = body.connect_retries.get() == OUR_MARK;
    if !versioned {
        return Ok(Some((Block { plan, unversioned: true, json: false, is_ours }, size_of::<Body>())));
    }
    let addresses = if route.peer.is_ipv6() { V6_TAIL_LEN } else { 0 };
    let Some(tail @ [tos, async_send, ..]) = rest.get(..2 + addresses) else { return Ok(None) };
    plan.flows.first.workload.tos = *tos;
    plan.flows.first.workload.async_send = *async_send != 0;
    let block = Block { plan, unversioned: false, json: &version[JSON_FLAG_AT] == JSON_FLAG, is_ours };
    Ok(Some((block, VERSION_LEN + size_of::<Body>() + tail.len())))
}
