//! An engine's fixed settings, and what follows from them: its code path and the layout of its RDMA buffers.

use std::time::Duration;

use crate::record::{Role, TaskId};
use crate::stress::plan::{Route, Workload};
use crate::stress::wire::header::Seq;
use crate::sys::arena::{Span, page_size};

/// What the peer understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Another rds-stress, which knows probes and checks data that is unique to `run`.
    Ours {
        run: u64,
    },
    C,
    /// A C tool whose first request will show whether its header has 60 bytes.
    CMaybeOfed,
}

impl Dialect {
    pub(crate) fn is_ours(self) -> bool {
        matches!(self, Self::Ours { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CodePath {
    Fast,
    General,
}

#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub workload: Workload,
    pub role: Role,
    pub task: TaskId,
    pub route: Route,
    pub dialect: Dialect,
    pub header_len: usize,
    /// Every send asks for a completion, and not only those with an RDMA operation.
    pub notify_all: bool,
    /// A region survives the failure of the send that offered it, as one from `GET_MR` does.
    pub offers_outlive_failure: bool,
    pub pair_rate: Option<f64>,
    pub poisson: bool,
    /// Zero switches the timeout off.
    pub stall_timeout: Duration,
    /// Round trips longer than this many nanoseconds are reported one by one.
    pub outlier_nanos: u64,
    /// This is zero, except in tests of a sequence that wraps.
    pub first_seq: Seq,
}

impl Setup {
    pub(crate) fn makes_requests(&self) -> bool {
        self.workload.has_requests_from(self.role)
    }

    pub(crate) fn takes_requests(&self) -> bool {
        !self.workload.one_way || self.role == Role::Passive
    }

    /// The fast path serves a run unless an option changes how a message is sent or settled. The patterns name
    /// every field, so a new option does not compile until someone has decided whether the fast path can serve it.
    #[rustfmt::skip]
    pub(crate) fn code_path(&self) -> CodePath {
        match self {
            Self {
                dialect: Dialect::Ours { .. } | Dialect::C, notify_all: false,
                role: _, task: _, route: _, header_len: _, stall_timeout: _, outlier_nanos: _, first_seq: _,
                pair_rate: _, poisson: _, offers_outlive_failure: _,
                workload: Workload {
                    trace: false, breakdown: false, rdma_bytes: 0,
                    // These matter only together with an option that is ruled out above.
                    async_send: _, rdma_buffers: _, rdma_mode: _, rdma_use_once: _,
                    rdma_use_get_mr: _, rdma_cache_mrs: _, rdma_use_fence: _, rdma_alignment: _,
                    rdma_key_o_meter: _,
                    // The fast path follows these itself, or they act outside the engine.
                    tasks: _, depth: _, req_bytes: _, sizes: _, ack_bytes: _, one_way: _, transport: _, tos: _,
                    seed: _, cold: _, verify: _, always_bursty: _, sync_always_bursty: _,
                    use_cong_monitor: _, disable_inq: _, keep_going: _, busy_poll: _, reset_every: _, inject: _,
                },
            } => CodePath::Fast,
            _ => CodePath::General,
        }
    }

    /// The workload's seed, made different for every task of both ends.
    pub(crate) fn seed(&self) -> u64 {
        u64::from(self.workload.seed) << 32 | u64::from(self.task.0) << 1 | self.role as u64
    }

    /// The size of a task's arena. It has a buffer for each slot in which the task makes requests, and then
    /// one for each slot in which it responds.
    pub(crate) fn arena_bytes(workload: &Workload) -> usize {
        workload.window() * stride(workload) * if workload.one_way { 1 } else { 2 }
    }

    pub(super) fn request_buffer(&self, place: usize) -> Span {
        let workload = &self.workload;
        Span {
            offset: place * stride(workload) + workload.rdma_alignment as usize,
            len: workload.region_bytes() as usize,
        }
    }

    pub(super) fn response_buffer(&self, place: usize) -> Span {
        self.request_buffer(place + if self.workload.one_way { 0 } else { self.workload.window() })
    }
}

fn stride(workload: &Workload) -> usize {
    match workload.region_bytes() as usize {
        0 => 0,
        bytes => (bytes + workload.rdma_alignment as usize).next_multiple_of(page_size()),
    }
}
