//! What a case says about itself.

use std::net::IpAddr;
use std::time::Duration;

use super::{CaseContext, Outcome};
use crate::stress::plan::TransportChoice;
use crate::sys::rds::Carrier;

/// What carries a test's messages. It is the middle part of the test's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transport {
    Loopback,
    Loopback6,
    Tcp,
    Tcp6,
    Rdma,
    Rdma6,
    Soft,
}

impl Transport {
    pub const ALL: &[Self] =
        &[Self::Loopback, Self::Loopback6, Self::Tcp, Self::Tcp6, Self::Rdma, Self::Rdma6, Self::Soft];

    /// The kernel's transport between addresses like this one.
    pub fn of(carrier: Carrier, address: IpAddr) -> Self {
        let [ipv4, ipv6] = match carrier {
            Carrier::Loopback => [Self::Loopback, Self::Loopback6],
            Carrier::Tcp => [Self::Tcp, Self::Tcp6],
            Carrier::Ib => [Self::Rdma, Self::Rdma6],
        };
        if address.is_ipv6() { ipv6 } else { ipv4 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Loopback => "loopback",
            Self::Loopback6 => "loopback6",
            Self::Tcp => "tcp",
            Self::Tcp6 => "tcp6",
            Self::Rdma => "rdma",
            Self::Rdma6 => "rdma6",
            Self::Soft => "soft",
        }
    }

    pub fn is_ipv6(self) -> bool {
        matches!(self, Self::Loopback6 | Self::Tcp6 | Self::Rdma6)
    }

    /// The kernel's transport. Soft has none.
    pub fn carrier(self) -> Option<Carrier> {
        match self {
            Self::Loopback | Self::Loopback6 => Some(Carrier::Loopback),
            Self::Tcp | Self::Tcp6 => Some(Carrier::Tcp),
            Self::Rdma | Self::Rdma6 => Some(Carrier::Ib),
            Self::Soft => None,
        }
    }

    /// The `--transport` that makes a run use this transport or fail.
    pub fn choice(self) -> TransportChoice {
        match self.carrier() {
            Some(Carrier::Loopback) => TransportChoice::Rds,
            Some(Carrier::Tcp) => TransportChoice::RdsTcp,
            Some(Carrier::Ib) => TransportChoice::RdsIb,
            None => TransportChoice::Soft,
        }
    }
}

/// What a case may do to the host, and so which option it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impact {
    Harmless,
    /// It disturbs other users of RDS or can wedge the host, and needs `--lab` or `--disruptive`.
    Disruptive,
    /// It changes links or modules, and needs `--lab`.
    LabOnly,
}

/// Where the two ends of a case may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Both are on this host, even with `-s`.
    ThisHost,
    /// The case needs its passive end only for runs, so with `-s` that is the peer.
    Peer,
}

#[derive(Clone, Copy)]
pub struct Case {
    /// The last part of the names of its tests: lower-case words joined by hyphens. It never changes.
    pub name: &'static str,
    /// One sentence on what a pass proves.
    pub proves: &'static str,
    pub transports: &'static [Transport],
    pub impact: Impact,
    pub reach: Reach,
    /// How the test is known to crash a kernel, if it is. It then runs only when it is asked for by name.
    pub crash: Option<&'static str>,
    /// The test fails, and its processes are killed, after this long.
    pub time_limit: Duration,
    /// Reaches the body as [`CaseContext::options`], so that the rows of a table can share one function.
    pub options: &'static str,
    pub body: fn(&CaseContext) -> Outcome,
}

impl Case {
    pub const fn new(
        name: &'static str,
        proves: &'static str,
        transports: &'static [Transport],
        body: fn(&CaseContext) -> Outcome,
    ) -> Self {
        let (impact, reach, time_limit) = (Impact::Harmless, Reach::ThisHost, Duration::from_secs(20));
        Self { name, proves, transports, impact, reach, crash: None, time_limit, options: "", body }
    }

    /// A case that passes if one verified run with these options does.
    pub const fn of_run(
        name: &'static str,
        proves: &'static str,
        transports: &'static [Transport],
        options: &'static str,
    ) -> Self {
        Self::new(name, proves, transports, |context| context.run(context.options).map(drop))
            .with_options(options)
            .reaches_peer()
    }

    /// See [`Impact::Disruptive`].
    pub const fn disruptive(self) -> Self {
        Self { impact: Impact::Disruptive, ..self }
    }

    /// See [`Impact::LabOnly`].
    pub const fn lab_only(self) -> Self {
        Self { impact: Impact::LabOnly, ..self }
    }

    /// See [`Self::crash`].
    pub const fn can_crash(self, reason: &'static str) -> Self {
        Self { crash: Some(reason), ..self }
    }

    /// See [`Reach::Peer`].
    pub const fn reaches_peer(self) -> Self {
        Self { reach: Reach::Peer, ..self }
    }

    pub const fn time_limit(self, seconds: u64) -> Self {
        Self { time_limit: Duration::from_secs(seconds), ..self }
    }

    pub const fn with_options(self, options: &'static str) -> Self {
        Self { options, ..self }
    }
}
