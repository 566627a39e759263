//! The options that say what traffic a stress run makes. The active end's are the ones that count.

use std::time::Duration;

use crate::stress::plan::{Injection, RdmaMode, Sizes, TransportChoice, Workload, limits};
use crate::units::{parse_duration, parse_number};

fn switch(text: &str) -> Result<bool, String> {
    parse_number::<u32>(text).map(|number| number != 0).map_err(|_| "expected 0 or 1".into())
}

fn bit(on: bool) -> &'static str {
    if on { "1" } else { "0" }
}

fn mode(text: &str) -> Result<RdmaMode, String> {
    Ok(parse_number::<u8>(text)?.try_into()?)
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Workload")]
pub(crate) struct WorkloadArgs {
    /// What carries the messages [default: rds; with --local, soft where rds cannot]
    #[arg(long, env = "RDS_STRESS_TRANSPORT", value_name = "NAME", hide_env_values = true)]
    #[arg(value_parser = super::values::transports())]
    pub transport: Option<TransportChoice>,

    /// Size of a request, header included
    ///
    /// At most 1m, and on the kernel's RDS at most net.core.wmem_max.
    #[arg(short = 'q', long, value_name = "BYTES", default_value_t = Workload::default().req_bytes, value_parser = parse_number::<u32>)]
    req_bytes: u32,

    /// Vary the size of requests: a weighted list (256:80,8448:20), a range (64..8k), or 'edges' for every
    /// size around the page, fragment and buffer boundaries
    ///
    /// A weight that is left out is 1, and edges:4000..20k keeps to that range. The sizes form a cycle that
    /// --seed shuffles. Acks and RDMA buffers keep their sizes.
    #[arg(long, value_name = "SIZES", conflicts_with = "req_bytes")]
    sizes: Option<Sizes>,

    /// Size of an ack [default: the header, 63 on IPv4 and 96 on IPv6]
    #[arg(short, long, value_name = "BYTES", value_parser = parse_number::<u32>)]
    ack_bytes: Option<u32>,

    /// Requests in flight on each pair of tasks
    ///
    /// At most 65535.
    #[arg(short, long, value_name = "N", default_value_t = Workload::default().depth, value_parser = parse_number::<u32>)]
    depth: u32,

    /// Tasks at each end
    ///
    /// Each talks to all of the other's. At most 1024.
    #[arg(short, long, value_name = "N", default_value_t = Workload::default().tasks, value_parser = parse_number::<u16>)]
    tasks: u16,

    /// Only the active end sends requests
    #[arg(short, long)]
    one_way: bool,

    /// Type of service, 0 to 255
    #[arg(short = 'Q', long, value_name = "TOS", default_value_t = Workload::default().tos, value_parser = parse_number::<u8>)]
    pub tos: u8,

    /// Check every byte of every message and buffer
    #[arg(short, long)]
    verify: bool,

    /// Ask for a completion for each send, and send again what is reported as dropped
    #[arg(long = "async")]
    async_send: bool,

    /// Have the kernel say when congestion ends; with 0, try again on a timer
    #[arg(long, value_name = "0|1", default_value = bit(Workload::default().use_cong_monitor), value_parser = switch, action = clap::ArgAction::Set)]
    use_cong_monitor: bool,

    /// Do not ask UEK for the count of queued bytes with each message
    #[arg(long)]
    disable_inq: bool,

    /// Alternate strictly: fill every window, then wait until all are empty
    #[arg(long)]
    always_bursty: bool,

    /// The same, in step with all other such processes on the host
    #[arg(long)]
    sync_always_bursty: bool,

    /// Never sleep: the lowest latency, for a whole CPU per task at both ends
    #[arg(long)]
    busy_poll: bool,

    /// Send from the first moment, without the pings that bring the connection up first
    #[arg(long)]
    cold: bool,

    /// Split the median and the slowest round trips into the send call, the waits in both socket queues, the
    /// peer's turn-round and the path
    #[arg(long)]
    breakdown: bool,

    /// Trace each message and completion on stderr
    #[arg(short = 'V', long)]
    trace: bool,

    #[command(flatten)]
    rdma: RdmaArgs,

    #[command(flatten)]
    faults: FaultArgs,
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "RDMA")]
struct RdmaArgs {
    /// Size of an RDMA buffer that each request moves
    #[arg(short = 'D', long, value_name = "BYTES", default_value_t = Workload::default().rdma_bytes, value_parser = parse_number::<u32>)]
    rdma_bytes: u32,

    /// RDMA buffers for each request; at most 512, and 1m in all
    #[arg(short = 'I', long, value_name = "N", default_value_t = Workload::default().rdma_buffers, value_parser = parse_number::<u32>)]
    rdma_buffers: u32,

    /// What the responder does: 0 alternates, 1 reads, 2 writes
    #[arg(short = 'M', long, value_name = "MODE", default_value_t = Workload::default().rdma_mode, value_parser = mode)]
    rdma_mode: RdmaMode,

    /// Have the kernel free a region after one use
    #[arg(long, value_name = "0|1", default_value = bit(Workload::default().rdma_use_once), value_parser = switch, action = clap::ArgAction::Set)]
    rdma_use_once: bool,

    /// Register regions by socket option, where the kernel can, and not with the send
    #[arg(long, value_name = "0|1", default_value = bit(Workload::default().rdma_use_get_mr), value_parser = switch, action = clap::ArgAction::Set)]
    rdma_use_get_mr: bool,

    /// Keep regions for the whole run
    #[arg(long, value_name = "0|1", default_value = bit(Workload::default().rdma_cache_mrs), value_parser = switch, action = clap::ArgAction::Set)]
    rdma_cache_mrs: bool,

    /// Have the adapter hold an ack until its read is done; with 0, wait for the completion instead
    #[arg(long, value_name = "0|1", default_value = bit(Workload::default().rdma_use_fence), value_parser = switch, action = clap::ArgAction::Set)]
    rdma_use_fence: bool,

    /// No effect: operations are always notified
    #[arg(long, value_name = "0|1", value_parser = parse_number::<u32>)]
    rdma_use_notify: Option<u32>,

    /// Offset of the buffers from a page boundary
    #[arg(long, value_name = "BYTES", default_value_t = Workload::default().rdma_alignment, value_parser = parse_number::<u32>)]
    rdma_alignment: u32,

    /// Report how often, and how soon, remote keys are issued again
    #[arg(long)]
    rdma_key_o_meter: bool,
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Resets and faults")]
struct FaultArgs {
    /// Reset the connection this often during the run
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    reset_every: Option<Duration>,

    /// Count faults and carry on; the run still fails
    #[arg(long)]
    keep_going: bool,

    /// On soft, damage this share of the messages: drop, duplicate, reorder, corrupt, delay, send-error,
    /// remote-error
    ///
    /// An example is drop=0.1%,corrupt=0.1%. Only -v finds corrupt, and the two errors need --async or -D.
    #[arg(long, value_name = "KIND=RATE,...")]
    inject: Option<Injection>,

    /// Repeat the random choices of --inject, --poisson and --sizes [default: a new one, recorded with the result]
    #[arg(long, value_name = "N", value_parser = parse_number::<u32>)]
    seed: Option<u32>,
}

impl WorkloadArgs {
    /// Whether the workload is one that no script of the C tool asks for, so that the run may end with more lines.
    pub(crate) fn is_beyond_the_c_tool(&self) -> bool {
        let FaultArgs { reset_every, keep_going, inject, .. } = &self.faults;
        self.breakdown
            || self.cold
            || self.sizes.is_some()
            || *keep_going
            || reset_every.is_some()
            || inject.is_some()
    }

    /// A message must fit the send buffer, which the host caps.
    fn largest_request(&self) -> u32 {
        /// Linux's default, for the network namespaces that do not show the setting.
        const USUAL_LIMIT: u32 = 212_992;
        if self.transport == Some(TransportChoice::Soft) {
            return limits::BYTES;
        }
        let limit = std::fs::read_to_string("/proc/sys/net/core/wmem_max").unwrap_or_default();
        limit.trim().parse().unwrap_or(USUAL_LIMIT)
    }

    pub(crate) fn to_workload(&self, header_len: usize) -> Workload {
        let Self { rdma, faults, .. } = self;
        let sizes = self.sizes.clone().map(|sizes| sizes.fitted(header_len as u32, self.largest_request()));
        Workload {
            transport: self.transport.unwrap_or_default(),
            tasks: self.tasks,
            depth: self.depth,
            req_bytes: sizes.as_ref().map_or(self.req_bytes, Sizes::largest),
            sizes,
            ack_bytes: self.ack_bytes.filter(|bytes| *bytes > 0).unwrap_or(header_len as u32),
            one_way: self.one_way,
            tos: self.tos,
            rdma_bytes: rdma.rdma_bytes,
            rdma_buffers: rdma.rdma_buffers,
            rdma_mode: rdma.rdma_mode,
            rdma_use_once: rdma.rdma_use_once,
            rdma_use_get_mr: rdma.rdma_use_get_mr,
            rdma_cache_mrs: rdma.rdma_cache_mrs,
            rdma_use_fence: rdma.rdma_use_fence,
            rdma_alignment: rdma.rdma_alignment,
            rdma_key_o_meter: rdma.rdma_key_o_meter,
            use_cong_monitor: self.use_cong_monitor,
            async_send: self.async_send,
            verify: self.verify,
            trace: self.trace,
            disable_inq: self.disable_inq,
            always_bursty: self.always_bursty || self.sync_always_bursty,
            sync_always_bursty: self.sync_always_bursty,
            keep_going: faults.keep_going,
            busy_poll: self.busy_poll,
            cold: self.cold,
            breakdown: self.breakdown,
            reset_every: faults.reset_every.unwrap_or_default(),
            inject: faults.inject.clone().unwrap_or_default(),
            seed: faults.seed.unwrap_or_else(|| crate::host::random() as u32),
        }
    }
}
