//! The options of `rds-stress check`.

use crate::check;
use crate::failure::{Result, require};
use crate::units::parse_number;

const MOST_PINGS: u32 = 100_000;

const EXAMPLES: &str = "\
Examples:
  rds-stress check           is this host ready for a run?
  rds-stress check -s HOST   does HOST answer over RDS?";

/// Say what this host's RDS can do, and how to mend what it cannot
///
/// Shows the kernel, its modules, the transport and abilities of each address, the limits, and the
/// connections that exist. It loads no module and changes no setting. It passes if a run on the kernel's
/// RDS would work: to the peer, or from the local address, or else to some other host.
#[derive(clap::Args, Debug)]
#[command(before_help = EXAMPLES)]
pub(crate) struct CheckArgs {
    /// Check only this local address
    #[arg(short = 'r', long, value_name = "LOCAL")]
    recv_addr: Option<String>,

    /// Send RDS pings to this peer, whose kernel answers them by itself
    ///
    /// It must answer every one. The TCP control port is not tried.
    #[arg(short = 's', long, value_name = "PEER")]
    send_addr: Option<String>,

    /// Ping on each of these types of service, as in 0,4,8
    #[arg(short = 'Q', long, value_name = "TOS", value_delimiter = ',', default_value = "0")]
    #[arg(requires = "send_addr", value_parser = parse_number::<u8>)]
    tos: Vec<u8>,

    /// Pings of each size on each type of service
    #[arg(short, long, value_name = "N", default_value = "5", requires = "send_addr", value_parser = parse_number::<u32>)]
    count: u32,

    /// Bytes in the large pings that follow the empty ones; 0 sends none
    #[arg(long, value_name = "BYTES", default_value = "16k", requires = "send_addr", value_parser = parse_number::<u32>)]
    large_bytes: u32,

    /// Add the kernel's tables of connections, TCP paths, sockets and queued messages, as rds-info shows them
    #[arg(long)]
    verbose: bool,

    /// Write the findings as one line of JSON
    #[arg(long)]
    json: bool,
}

impl CheckArgs {
    pub(crate) fn run(self) -> Result<()> {
        let Self { recv_addr: local, send_addr: peer, tos: mut lanes, count, large_bytes, verbose, json } =
            self;
        require(
            (1..=MOST_PINGS).contains(&count),
            format_args!("--count must lie between 1 and {MOST_PINGS}"),
        )?;
        require(large_bytes <= 1 << 20, "--large-bytes is at most 1M")?;
        lanes.sort_unstable();
        lanes.dedup();
        let pings = check::PingPlan { lanes, count: count as usize, large_bytes };
        check::run(&check::CheckOptions { local, peer, pings, verbose, json })
    }
}
