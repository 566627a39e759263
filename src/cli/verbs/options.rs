//! The options of the verbs tests.

use std::net::IpAddr;

use clap::Arg;

use super::{GATHER_TIME, GATHER_WARMUP, LAT_COUNT, LAT_INLINE, MIXED_QUEUE_PAIRS, ZIPF_THETA};
use crate::cli::common::{AddressArgs, LoadArgs, ResultArgs};
use crate::host::net;
use crate::session::sweep::{Axis, Keys};
use crate::sys::verbs::MAX_GATHER;
use crate::units::parse_number;
use crate::verbs::plan::{Method, Op, Plan, Wait};

const BW_KEYS: Keys =
    &[&["size", "q", "size"], &["d", "tx_depth"], &["t", "queue_pairs"], &["rate"], &["Q", "tos"]];
const LAT_KEYS: Keys = &[&["size", "q", "size"], &["rate"], &["Q", "tos"]];

pub(crate) const EXAMPLES: &str = "\
Examples:
  rds-stress                          on one host: wait for a client
  rds-stress verbs bw -s HOST -T 10   on the other: measure the bandwidth";

const BW_EXAMPLES: &str = "\
Examples:
  rds-stress verbs bw -s HOST -T 10 --op read -q 1M -t 4
  rds-stress verbs bw -s HOST -T 2 --sweep size=64..1M";

const LAT_EXAMPLES: &str = "\
Examples:
  rds-stress verbs lat -s HOST
  rds-stress verbs lat -s HOST --op send --all --max-size 64k";

const GATHER_EXAMPLES: &str = "\
Examples:
  rds-stress verbs gather -s HOST --repeat 5
  rds-stress verbs gather -s HOST --peers OTHER,THIRD --delta -q 100 --zipf";

const CONNECT_EXAMPLES: &str = "\
Examples:
  rds-stress verbs connect -s HOST -n 1000";

/// The shared options that mean nothing to `connect`, which opens its connections once and at once.
const NOT_FOR_CONNECT: [&str; 7] = ["time", "count", "warmup", "rate", "bandwidth", "poisson", "find_rate"];

/// Keeps these options out of the help, and those of a passive end too. They are still parsed, so that a
/// refusal can give its reason.
fn hiding(ids: &[&str]) -> impl Fn(Arg) -> Arg {
    |arg| {
        let is_hidden = arg.get_id() == "share_kernel_log" || ids.contains(&arg.get_id().as_str());
        arg.hide(is_hidden)
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Streaming bandwidth
    #[command(args_override_self = true, before_help = BW_EXAMPLES, mut_args = hiding(&[]))]
    Bw(BwArgs),
    #[command(args_override_self = true, before_help = LAT_EXAMPLES, mut_args = hiding(&[]))]
    #[command(mut_arg("time", |arg| arg.help("The measured time, in place of a count")))]
    #[command(about = format!("The time from posting one operation to its completion [default: --count {LAT_COUNT}]"))]
    Lat(LatArgs),
    #[command(args_override_self = true, before_help = GATHER_EXAMPLES, mut_args = hiding(&["find_rate"]))]
    #[command(mut_arg("time", |arg| arg.help("The measured time of each point")))]
    #[command(about = format!("Is it faster to let the adapter gather records, or to copy them first? [default: -T {} --warmup {}]", GATHER_TIME.as_secs_f64(), GATHER_WARMUP.as_secs_f64()))]
    Gather(GatherArgs),
    /// Open many connections at once, and time each step
    #[command(args_override_self = true, before_help = CONNECT_EXAMPLES, mut_args = hiding(&NOT_FOR_CONNECT))]
    Connect(ConnectArgs),
}

#[derive(clap::Args)]
pub(crate) struct BwArgs {
    /// The operation [default: write, or send with --ud or --srq]
    #[arg(long)]
    pub(super) op: Option<Op>,

    /// Send unreliable datagrams, and show how many were lost
    #[arg(long)]
    pub(super) ud: bool,

    #[arg(short = 'q', long, value_name = "BYTES", value_parser = parse_number::<u32>)]
    #[arg(help = format!("Bytes in a message, up to 1G [default: {}k, or the MTU with --ud]", Plan::default().size >> 10))]
    pub(super) size: Option<u32>,

    #[arg(short = 't', long, value_name = "N", value_parser = parse_number::<u32>)]
    #[arg(help = format!("Queue pairs on each path [default: {}, or {MIXED_QUEUE_PAIRS} with --op mixed]", Plan::default().queue_pairs))]
    pub(super) queue_pairs: Option<u32>,

    /// The most queue pairs that connect at once on a path
    #[arg(long, value_name = "N", default_value_t = Plan::default().connecting, value_parser = parse_number::<u32>)]
    pub(super) connecting: u32,

    /// Operations in flight on each queue pair
    #[arg(short = 'd', long, value_name = "N", default_value_t = Plan::default().tx_depth, value_parser = parse_number::<u32>)]
    pub(super) tx_depth: u32,

    /// Receives posted on each queue pair, or on the shared queue
    #[arg(long, value_name = "N", default_value_t = Plan::default().rx_depth, value_parser = parse_number::<u32>)]
    pub(super) rx_depth: u32,

    /// A completion queue for each queue pair, rather than one for the device
    #[arg(long)]
    pub(super) cq_per_qp: bool,

    /// Receive through one shared queue
    #[arg(long)]
    pub(super) srq: bool,

    /// Reads that the adapter has under way on a queue pair [default: the devices' limit]
    #[arg(long, value_name = "N", value_parser = parse_number::<u8>)]
    pub(super) outstanding_reads: Option<u8>,

    /// Copy sends and writes of up to this size into their requests, where the device can [default: 0]
    #[arg(short = 'I', long, value_name = "BYTES", value_parser = parse_number::<u32>)]
    pub(super) max_inline: Option<u32>,

    /// Run once for each value of size, d, t, Q or rate, as in size=64..1M (doubling) or t=1,4,16
    #[arg(long, value_name = "KEY=VALUES", value_parser = |text: &str| Axis::parse(text, BW_KEYS))]
    pub(super) sweep: Vec<Axis>,

    #[command(flatten)]
    pub(super) fabric: FabricArgs,

    #[command(flatten)]
    pub(super) common: CommonArgs,
}

#[derive(clap::Args)]
pub(crate) struct LatArgs {
    /// The operation
    #[arg(long, default_value = "read", value_parser = crate::cli::values::single_operations())]
    pub(super) op: Op,

    /// Bytes in a message
    #[arg(short = 'q', long, value_name = "BYTES", default_value = "2", value_parser = parse_number::<u32>)]
    pub(super) size: u32,

    /// Run every size from --size to --max-size, doubling
    #[arg(short, long)]
    pub(super) all: bool,

    /// Where --all ends
    #[arg(long, value_name = "BYTES", default_value = "8M", requires = "all", value_parser = parse_number::<u32>)]
    pub(super) max_size: u32,

    #[arg(short = 'I', long, value_name = "BYTES", value_parser = parse_number::<u32>)]
    #[arg(help = format!("Copy sends and writes of up to this size into their requests, where the device can [default: {LAT_INLINE}]"))]
    pub(super) max_inline: Option<u32>,

    /// Run once for each value of size, Q or rate, as in size=2,64,4k
    #[arg(long, value_name = "KEY=VALUES", value_parser = |text: &str| Axis::parse(text, LAT_KEYS))]
    pub(super) sweep: Vec<Axis>,

    #[command(flatten)]
    pub(super) fabric: FabricArgs,

    #[command(flatten)]
    pub(super) common: CommonArgs,
}

#[derive(clap::Args)]
pub(crate) struct GatherArgs {
    /// Bytes in a record, as a list in which FIRST..LAST doubles
    #[arg(short = 'q', long, value_name = "VALUES", default_value = "1..1k", value_parser = |text: &str| values(&[&["size"]], text))]
    pub(super) size: Axis,

    #[arg(long, value_name = "VALUES", value_parser = |text: &str| values(&[&["records"]], text))]
    #[arg(help = format!("Records in a message [default: 1..{MAX_GATHER}, or 0..{} with --delta, within the device's limit]", MAX_GATHER - 1))]
    pub(super) records: Option<Axis>,

    /// Run one method alone [default: both]
    #[arg(long)]
    pub(super) method: Option<Method>,

    /// Begin each message with a base page of 16k
    #[arg(long)]
    pub(super) delta: bool,

    /// The registered region that each worker takes its records from
    #[arg(long, value_name = "BYTES", default_value = "256M", value_parser = parse_number::<u64>)]
    pub(super) region_size: u64,

    /// Put the region on pages of 2M, which must be reserved, as in /sys/kernel/mm/hugepages
    #[arg(long)]
    pub(super) huge_pages: bool,

    /// Lock the region in memory
    #[arg(long)]
    pub(super) lock: bool,

    /// Draw the records by a Zipf law rather than uniformly
    #[arg(long)]
    pub(super) zipf: bool,

    #[arg(long, value_name = "X")]
    #[arg(help = format!("The law's exponent; implies --zipf [default: {ZIPF_THETA}]"))]
    pub(super) theta: Option<f64>,

    /// The seed of the draw
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_number::<u64>)]
    pub(super) seed: u64,

    /// Further passive ends, on the same port, to send to at the same time as -s
    ///
    /// Each has a worker of its own.
    #[arg(long, value_name = "HOSTS", value_delimiter = ',', conflicts_with_all = ["to", "from", "hdr_log", "report_cpu"])]
    pub(super) peers: Vec<String>,

    /// Messages in flight from each worker
    #[arg(short = 'd', long, value_name = "N", default_value = "32", value_parser = parse_number::<u32>)]
    pub(super) tx_depth: u32,

    #[command(flatten)]
    pub(super) fabric: FabricArgs,

    #[command(flatten)]
    pub(super) common: CommonArgs,
}

#[derive(clap::Args)]
pub(crate) struct ConnectArgs {
    /// Connections to open at once
    #[arg(short = 'n', long, value_name = "N", default_value = "100", value_parser = parse_number::<u32>)]
    pub(super) connections: u32,

    /// Try again this often to resolve an address or a route
    #[arg(long, value_name = "N", default_value_t = Plan::default().resolve_retries, value_parser = parse_number::<u8>)]
    pub(super) resolve_retries: u8,

    /// Type of service, 0 to 255, as an RDS run's [default: the connection manager's]
    #[arg(short = 'Q', long, value_name = "TOS", value_parser = parse_number::<u8>)]
    pub(super) tos: Option<u8>,

    /// The peer's RDMA address [default: that of -s]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub(super) to: Option<IpAddr>,

    /// The local RDMA address [default: that of the control connection, or of the route to --to]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub(super) from: Option<IpAddr>,

    #[command(flatten)]
    pub(super) common: CommonArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fabric")]
pub(super) struct FabricArgs {
    /// The peer's RDMA addresses, with a worker for each [default: that of -s]
    #[arg(long, value_name = "ADDRESSES", value_delimiter = ',', value_parser = address)]
    pub(super) to: Vec<IpAddr>,

    /// The local addresses, paired with those in turn [default: by the routes]
    #[arg(long, value_name = "ADDRESSES", value_delimiter = ',', value_parser = address)]
    pub(super) from: Vec<IpAddr>,

    /// Check all data
    ///
    /// Writes are read back for that, so the figures are not the best that the fabric can do.
    #[arg(short, long)]
    pub(super) verify: bool,

    /// Type of service, 0 to 255, as an RDS run's [default: the connection manager's]
    ///
    /// On RoCE that default need not be 0.
    #[arg(short = 'Q', long, value_name = "TOS", value_parser = parse_number::<u8>)]
    pub(super) tos: Option<u8>,

    /// Do not let the adapters reorder their accesses to memory; -v implies this
    #[arg(long)]
    pub(super) no_relaxed_ordering: bool,

    /// How to wait for a completion [default: spin for lat, otherwise sleep]
    #[arg(long)]
    pub(super) wait: Option<Wait>,

    /// Resends after a time-out, up to 7
    #[arg(long, value_name = "N", default_value_t = Plan::default().retry_count)]
    pub(super) retry_count: u8,

    /// The time-out, as 4.096 us * 2^N [default: the connection manager's]
    #[arg(long, value_name = "N")]
    pub(super) ack_timeout: Option<u8>,

    /// Resends when the peer has no receive posted; 7 is without end
    #[arg(long, value_name = "N", default_value_t = Plan::default().rnr_retry)]
    pub(super) rnr_retry: u8,

    /// The pause before those, in InfiniBand's code: 1 is 10 us, 12 is 0.64 ms, 31 is 492 ms
    #[arg(long, value_name = "CODE", default_value_t = Plan::default().rnr_timer)]
    pub(super) rnr_timer: u8,
}

#[derive(clap::Args)]
pub(super) struct CommonArgs {
    #[command(flatten)]
    pub(super) addresses: AddressArgs,

    #[command(flatten)]
    pub(super) load: LoadArgs,

    #[command(flatten)]
    pub(super) results: ResultArgs,
}

/// These addresses are sent to the peer, where an interface of this host would mean nothing.
fn address(text: &str) -> Result<IpAddr, String> {
    let bare = text.trim_matches(['[', ']']).split('%').next().unwrap_or_default();
    if bare.parse().is_ok_and(net::is_link_local) {
        return Err(format!(
            "{bare} is link-local; give it to -s or -r, and name the interface, as in {bare}%eth0"
        ));
    }
    net::resolve(text, None).map(|address| address.ip()).map_err(|failure| failure.to_string())
}

/// An option that is itself the values of the one axis in `keys`.
fn values(keys: Keys, text: &str) -> Result<Axis, String> {
    Axis::parse(&format!("{}={text}", keys[0][0]), keys)
}
