//! The traffic of a stress run, and the limits on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Injection, Sizes};
use crate::failure::{Result, require, require_or};
use crate::record::{InjectedFault, Role};
use crate::stress::wire::header;
use crate::sys::arena::page_size;
use crate::units::{seconds, show_bytes};

pub(crate) mod limits {
    pub(crate) const TASKS: u16 = 1024;
    /// A slot number has 16 bits.
    pub(crate) const DEPTH: u32 = 65_535;
    /// The kernel's limit for a message, and separately for an RDMA operation.
    pub(crate) const BYTES: u32 = 1 << 20;
    pub(crate) const RDMA_BUFFERS: u32 = 512;
    pub(crate) const FLOW_NAME: usize = 32;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TransportChoice {
    #[default]
    Rds,
    RdsTcp,
    RdsIb,
    Soft,
}

impl TransportChoice {
    /// The value of `--transport`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rds => "rds",
            Self::RdsTcp => "rds-tcp",
            Self::RdsIb => "rds-ib",
            Self::Soft => "soft",
        }
    }
}

/// What the *responder* does with the region that a request offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u8", into = "u8")]
pub enum RdmaMode {
    #[default]
    Alternate = 0,
    Read = 1,
    Write = 2,
}

impl From<RdmaMode> for u8 {
    fn from(mode: RdmaMode) -> u8 {
        mode as u8
    }
}

impl std::fmt::Display for RdmaMode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        u8::from(*self).fmt(f)
    }
}

impl TryFrom<u8> for RdmaMode {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        let modes = [Self::Alternate, Self::Read, Self::Write];
        modes.get(usize::from(number)).copied().ok_or("the RDMA mode is 0 (alternate), 1 (read) or 2 (write)")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub transport: TransportChoice,
    pub tasks: u16,
    pub depth: u32,
    /// With `sizes`, this is the largest of them.
    pub req_bytes: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Sizes>,
    pub ack_bytes: u32,
    pub one_way: bool,
    pub tos: u8,
    pub rdma_bytes: u32,
    pub rdma_buffers: u32,
    pub rdma_mode: RdmaMode,
    pub rdma_use_once: bool,
    pub rdma_use_get_mr: bool,
    pub rdma_cache_mrs: bool,
    pub rdma_use_fence: bool,
    pub rdma_alignment: u32,
    pub rdma_key_o_meter: bool,
    pub use_cong_monitor: bool,
    #[serde(rename = "async")]
    pub async_send: bool,
    pub verify: bool,
    pub trace: bool,
    pub disable_inq: bool,
    pub always_bursty: bool,
    pub sync_always_bursty: bool,
    pub keep_going: bool,
    pub busy_poll: bool,
    pub cold: bool,
    pub breakdown: bool,
    /// Zero is never.
    #[serde(with = "seconds")]
    pub reset_every: Duration,
    pub inject: Injection,
    /// For `--inject`, `--poisson` and `--sizes`.
    pub seed: u32,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            transport: TransportChoice::Rds,
            tasks: 1,
            depth: 1,
            req_bytes: 1024,
            sizes: None,
            ack_bytes: header::V4_LEN as u32,
            one_way: false,
            tos: 0,
            rdma_bytes: 0,
            rdma_buffers: 1,
            rdma_mode: RdmaMode::Alternate,
            rdma_use_once: false,
            rdma_use_get_mr: false,
            rdma_cache_mrs: false,
            rdma_use_fence: true,
            rdma_alignment: 0,
            rdma_key_o_meter: false,
            use_cong_monitor: true,
            async_send: false,
            verify: false,
            trace: false,
            disable_inq: false,
            always_bursty: false,
            sync_always_bursty: false,
            keep_going: false,
            busy_poll: false,
            cold: false,
            breakdown: false,
            reset_every: Duration::ZERO,
            inject: Injection::default(),
            seed: 0,
        }
    }
}

impl Workload {
    pub fn has_rdma(&self) -> bool {
        self.rdma_bytes > 0
    }

    pub fn has_requests_from(&self, role: Role) -> bool {
        !self.one_way || role == Role::Active
    }

    pub fn pairs(&self) -> u64 {
        u64::from(self.tasks).pow(2)
    }

    /// The requests that one task keeps outstanding, to all of its peers.
    pub fn window(&self) -> usize {
        usize::from(self.tasks) * self.depth as usize
    }

    /// The size of the region that a request offers.
    pub fn region_bytes(&self) -> u64 {
        u64::from(self.rdma_bytes) * u64::from(self.rdma_buffers)
    }

    /// The largest request and its ack.
    pub fn message_bytes(&self) -> u64 {
        u64::from(self.req_bytes) + u64::from(self.ack_bytes)
    }

    pub fn largest_message(&self) -> usize {
        self.req_bytes.max(self.ack_bytes) as usize
    }

    /// A request of the mean size, to the nearest byte, and its ack.
    pub fn mean_message_bytes(&self) -> u64 {
        u64::from(self.sizes.as_ref().map_or(self.req_bytes, Sizes::mean)) + u64::from(self.ack_bytes)
    }

    /// A request of the mean size, its ack and its RDMA.
    pub fn exchange_bytes(&self) -> u64 {
        self.mean_message_bytes() + self.region_bytes()
    }

    /// Whether a message or an operation is beyond what any kernel takes.
    pub fn is_too_large(&self) -> bool {
        self.region_bytes().max(self.largest_message() as u64) > limits::BYTES.into()
    }

    /// The size of the socket buffers that a task asks for.
    pub fn buffer_bytes(&self) -> u64 {
        2 * self.window() as u64 * self.message_bytes()
    }

    pub(super) fn validate(&self, header: usize) -> Result<()> {
        let within = |option, value: u32, least: u32, most: u32| {
            require(
                (least..=most).contains(&value),
                format_args!("{option} must be {least} to {most}, not {value}"),
            )
        };
        within("-t/--tasks", self.tasks.into(), 1, limits::TASKS.into())?;
        within("-d/--depth", self.depth, 1, limits::DEPTH)?;
        if let Some(sizes) = &self.sizes {
            require_or(
                sizes.smallest() as usize >= header,
                format_args!(
                    "--sizes has {}, but a request begins with a header of {header} bytes",
                    sizes.smallest()
                ),
                format_args!("use sizes of at least {header}"),
            )?;
            require_or(
                self.req_bytes == sizes.largest(),
                "--sizes takes the place of -q/--req-bytes",
                "give or sweep only one of them",
            )?;
        }
        for (option, bytes) in [("-q/--req-bytes", self.req_bytes), ("-a/--ack-bytes", self.ack_bytes)] {
            require(
                bytes as usize >= header,
                format_args!("{option} must be at least {header}, the size of the header"),
            )?;
            require_or(
                bytes <= limits::BYTES,
                format_args!("{option} is {bytes}, but an RDS message holds at most 1 MiB"),
                "lower it",
            )?;
        }
        within("-I/--rdma-buffers", self.rdma_buffers, 1, limits::RDMA_BUFFERS)?;
        within("--rdma-alignment", self.rdma_alignment, 0, page_size() as u32)?;
        require_or(
            self.region_bytes() <= limits::BYTES.into(),
            format_args!(
                "-D times -I is {}, but an RDMA operation moves at most 1 MiB",
                show_bytes(self.region_bytes())
            ),
            "lower either",
        )?;
        require_or(
            !(self.rdma_cache_mrs && self.rdma_use_once),
            "--rdma-cache-mrs keeps regions that --rdma-use-once frees",
            "choose one",
        )?;
        require_or(
            self.rdma_use_fence || !self.async_send || !self.has_rdma() || self.rdma_mode == RdmaMode::Write,
            "--async cannot resend reads behind the software fence",
            "use --rdma-use-fence 1, or -M 2",
        )?;
        require(
            self.reset_every.is_zero() || self.reset_every >= Duration::from_millis(1),
            "--reset-every must be at least 1ms",
        )?;
        self.validate_injection()
    }

    fn validate_injection(&self) -> Result<()> {
        let inject = &self.inject;
        require_or(
            inject.is_empty() || self.transport == TransportChoice::Soft,
            "--inject works only on the soft transport",
            "add --transport soft",
        )?;
        require_or(inject.is_possible(), "the rates of --inject add up to more than 1", "lower them")?;
        require_or(
            self.verify || !inject.has(InjectedFault::Corrupt),
            "--inject corrupt changes payloads, which only -v looks at",
            "add -v",
        )?;
        require_or(
            self.async_send || self.has_rdma() || !inject.0.keys().any(|kind| kind.is_error()),
            "--inject send-error and remote-error need sends that are notified",
            "add --async",
        )
    }
}
