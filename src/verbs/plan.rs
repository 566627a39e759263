//! What a verbs run is. Like a stress plan it passes the same checks whether it comes from the
//! command line or from a peer, and its field names are the long options'.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::failure::{Result, require, require_or};
use crate::record::Role;
use crate::sys::verbs::{MAX_GATHER, Service, Span, UD_HEADER};
use crate::worker::{Pace, Schedule};

pub(crate) const LARGEST_MESSAGE: u32 = 1 << 30;
/// The page that opens every message in the delta mode.
pub(crate) const BASE_PAGE: u32 = 16 << 10;
/// The key that names the peer in points and options, where a gather has several.
pub(crate) const PEER: &str = "peer";
const MAX_PATHS: usize = 64;
const MAX_ENTRIES: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    #[default]
    Bw,
    Lat,
    Gather,
    Connect,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bw => "verbs bw",
            Self::Lat => "verbs lat",
            Self::Gather => "verbs gather",
            Self::Connect => "verbs connect",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Op {
    #[default]
    Send,
    Write,
    Read,
    /// Reads and writes on alternate queue pairs
    Mixed,
}

impl Op {
    /// The operation that the queue pair with this index performs.
    pub(crate) fn on(self, qp_index: usize) -> Self {
        match self {
            Self::Mixed if qp_index.is_multiple_of(2) => Self::Read,
            Self::Mixed => Self::Write,
            op => op,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Wait {
    /// Until the adapter signals a completion
    #[default]
    Sleep,
    /// Poll without a pause
    Spin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Method {
    /// The adapter gathers the records
    ZeroCopy,
    /// They are copied into one buffer first
    CopyOut,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gather {
    pub records: u32,
    pub method: Method,
    pub delta: bool,
    pub region_size: u64,
    pub huge_pages: bool,
    pub lock: bool,
    /// The exponent of the Zipf law; zero is uniform.
    pub theta: f64,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Plan {
    pub kind: Kind,
    pub op: Op,
    /// The bytes in a message or, for a gather, in a record.
    pub size: u32,
    pub ud: bool,
    /// The size is only the active end's MTU, so the passive end may lower it to its own. A passive end
    /// that ignores this runs the same test, or refuses the size. It is cleared once the size is agreed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fit_mtu: bool,
    /// The number of data queue pairs on each path.
    pub queue_pairs: u32,
    pub connecting: u32,
    pub tx_depth: u32,
    pub rx_depth: u32,
    pub cq_per_qp: bool,
    pub srq: bool,
    /// The default is the most that both devices allow.
    pub outstanding_reads: Option<u8>,
    pub retry_count: u8,
    pub rnr_retry: u8,
    pub rnr_timer: u8,
    /// The default is the connection manager's.
    pub ack_timeout: Option<u8>,
    pub resolve_retries: u8,
    pub wait: Wait,
    pub verify: bool,
    /// The default is the connection manager's, which need not be 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tos: Option<u8>,
    /// Sends and writes of up to this many bytes go inline, where the device can do that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inline: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub relaxed_ordering: bool,
    /// The addresses of the paths. The shorter list repeats, and an empty one stands for the address
    /// of the control connection.
    pub from: Vec<IpAddr>,
    pub to: Vec<IpAddr>,
    #[serde(flatten)]
    pub gather: Option<Gather>,
    #[serde(flatten)]
    pub schedule: Schedule,
    #[serde(flatten)]
    pub pace: Pace,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            kind: Kind::Bw,
            op: Op::Send,
            size: 64 << 10,
            ud: false,
            fit_mtu: false,
            queue_pairs: 1,
            connecting: 64,
            tx_depth: 250,
            rx_depth: 500,
            cq_per_qp: false,
            srq: false,
            outstanding_reads: None,
            retry_count: 7,
            rnr_retry: 7,
            rnr_timer: 12,
            ack_timeout: None,
            resolve_retries: 2,
            wait: Wait::Sleep,
            verify: false,
            tos: None,
            inline: None,
            relaxed_ordering: false,
            from: Vec::new(),
            to: Vec::new(),
            gather: None,
            schedule: Schedule::default(),
            pace: Pace::default(),
        }
    }
}

impl Plan {
    pub(crate) fn validate(&self) -> Result<()> {
        self.schedule.validate()?;
        self.pace.validate()?;
        require((1..=LARGEST_MESSAGE).contains(&self.size), "--size must lie between 1 and 1G")?;
        let pairs = if self.kind == Kind::Connect { "--connections" } else { "--queue-pairs" };
        for (option, count) in [
            (pairs, self.queue_pairs),
            ("--connecting", self.connecting),
            ("--tx-depth", self.tx_depth),
            ("--rx-depth", self.rx_depth),
        ] {
            let in_range = (1..=MAX_ENTRIES).contains(&count);
            require(in_range, format_args!("{option} must lie between 1 and {MAX_ENTRIES}"))?;
        }
        let paths = self.from.len().max(self.to.len());
        require(paths <= MAX_PATHS, format_args!("--from and --to take at most {MAX_PATHS} addresses"))?;
        let enough = self.schedule.count.is_none_or(|count| count >= paths as u64);
        require(enough, "--count must be at least the number of addresses")?;
        require(self.retry_count.max(self.rnr_retry) <= 7, "--retry-count and --rnr-retry are at most 7")?;
        let codes = self.rnr_timer.max(self.ack_timeout.unwrap_or(0));
        require(codes <= 31, "--rnr-timer and --ack-timeout are codes up to 31")?;
        require(self.outstanding_reads != Some(0), "--outstanding-reads must be at least 1")?;
        require_or(!self.ud || self.op == Op::Send, "--ud can only send", "drop --op")?;
        require_or(!self.srq || self.op == Op::Send, "--srq is for receives", "add --op send")?;
        require_or(
            self.op != Op::Mixed || self.queue_pairs > 1,
            "--op mixed alternates between queue pairs",
            "use 'verbs bw' with -t 2 or more",
        )?;
        require_or(
            self.inline.is_none() || self.op != Op::Read,
            "a read has no data to send inline",
            "drop --max-inline",
        )?;
        require(!(self.verify && self.relaxed_ordering), "-v cannot check data under relaxed ordering")?;
        require(self.gather.is_some() == (self.kind == Kind::Gather), "a gather option is out of range")?;
        self.gather.iter().try_for_each(|gather| self.validate_gather(gather))
    }

    fn validate_gather(&self, gather: &Gather) -> Result<()> {
        let (least, most) = if gather.delta { (0, MAX_GATHER as u32 - 1) } else { (1, MAX_GATHER as u32) };
        require(
            (least..=most).contains(&gather.records),
            format_args!("--records must lie between {least} and {most}"),
        )?;
        require_or(self.size <= 1 << 20, "a record is at most 1M", "lower --size")?;
        require(
            (u64::from(self.size.max(BASE_PAGE))..=1 << 40).contains(&gather.region_size),
            "--region-size must hold a record and 16k, and be at most 1024G",
        )?;
        require((0.0..=4.0).contains(&gather.theta), "--theta must lie between 0 and 4")?;
        require(self.op == Op::Send && !self.ud && self.queue_pairs == 1, "a gather sends on one connection")
    }

    /// The plan as it runs against a peer with this MTU, if that is known.
    pub(crate) fn fitted_to(&self, peer_mtu: Option<u32>) -> Self {
        let size = peer_mtu.filter(|_| self.fit_mtu).map_or(self.size, |mtu| mtu.min(self.size));
        Self { size, fit_mtu: false, ..self.clone() }
    }

    pub(crate) fn paths(&self) -> u16 {
        self.from.len().max(self.to.len()).max(1) as u16
    }

    pub(crate) fn qp_count(&self) -> usize {
        self.queue_pairs as usize
    }

    pub(crate) fn message_bytes(&self) -> u32 {
        match &self.gather {
            Some(gather) => gather.records * self.size + u32::from(gather.delta) * BASE_PAGE,
            None => self.size,
        }
    }

    /// The room that a request needs for its data, which is zero unless messages of this size go inline.
    pub(crate) fn inline_bytes(&self) -> u32 {
        if self.gather.is_none() && self.inline >= Some(self.size) { self.size } else { 0 }
    }

    /// Operations a second on each queue pair, if the run is paced.
    pub(crate) fn pair_rate(&self) -> Option<f64> {
        self.pace.pair_rate(self.all_pairs(), self.message_bytes().into())
    }

    pub(crate) fn all_pairs(&self) -> u64 {
        u64::from(self.paths()) * u64::from(self.queue_pairs)
    }

    /// Whether the passive end posts receives for the data.
    pub(crate) fn is_two_sided(&self) -> bool {
        self.op == Op::Send && self.kind != Kind::Connect
    }

    /// Whether each write is followed by a read of the same place, to check it.
    pub(crate) fn reads_back(&self) -> bool {
        self.verify && matches!(self.op, Op::Write | Op::Mixed)
    }

    /// Whether the active end posts any reads.
    pub(crate) fn has_reads(&self) -> bool {
        matches!(self.op, Op::Read | Op::Mixed) || self.reads_back()
    }

    /// The service of the data queue pairs.
    pub(crate) fn service(&self) -> Service {
        if self.ud { Service::Datagram } else { Service::Reliable }
    }

    /// The receives that one passive worker keeps posted for the data.
    pub(crate) fn receives(&self) -> u64 {
        let queues = if self.srq { 1 } else { u64::from(self.queue_pairs) };
        u64::from(self.is_two_sided()) * queues * u64::from(self.rx_depth)
    }

    /// How one worker's buffer is divided. All operations share one slot unless their data is used.
    pub(crate) fn slots(&self, role: Role) -> Slots {
        let window = u64::from(self.queue_pairs) * u64::from(self.tx_depth);
        let count = match role {
            Role::Active if self.gather.is_some() => window,
            _ if !self.verify => 1,
            Role::Active => window * (1 + u64::from(self.reads_back())),
            Role::Passive if self.is_two_sided() => self.receives(),
            Role::Passive => window,
        };
        let header = if self.ud && role == Role::Passive { UD_HEADER } else { 0 };
        Slots { count, length: self.message_bytes() + header }
    }

    /// The bytes that all the workers of one end allocate for data.
    pub(crate) fn memory(&self, role: Role) -> u64 {
        let records = self.gather.as_ref().filter(|_| role == Role::Active || self.verify);
        let each = self.slots(role).bytes().saturating_add(records.map_or(0, |gather| gather.region_size));
        each.saturating_mul(self.paths().into())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Slots {
    pub count: u64,
    pub length: u32,
}

impl Slots {
    pub(crate) fn bytes(self) -> u64 {
        self.count.saturating_mul(self.length.into())
    }

    /// Slot numbers wrap around at `count`.
    pub(crate) fn span(self, slot: u64) -> Span {
        Span { offset: (slot % self.count * u64::from(self.length)) as usize, length: self.length }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_default_datagram_size_is_lowered_to_the_peers_mtu() {
        let chosen = Plan { ud: true, size: 2048, ..Plan::default() };
        let default = Plan { fit_mtu: true, ..chosen.clone() };
        assert_eq!(default.fitted_to(Some(1024)), Plan { size: 1024, ..chosen.clone() });
        for plan in [default.fitted_to(Some(4096)), default.fitted_to(None), chosen.fitted_to(Some(1024))] {
            assert_eq!(plan, chosen);
        }
    }
}
