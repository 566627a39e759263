//! Starting the two ends of a run.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU8, Ordering};

use rds_stress::testing::{EventKind, Summary};

use crate::support;
use crate::support::{Output, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Active,
    Passive,
}

pub(crate) const SIDES: [Side; 2] = [Side::Active, Side::Passive];

/// A loopback address that no other test has, in this process or another.
pub(crate) fn own_address() -> Ipv4Addr {
    static NEXT: AtomicU8 = AtomicU8::new(1);
    let [.., high, low] = std::process::id().to_be_bytes();
    Ipv4Addr::new(127, NEXT.fetch_add(1, Ordering::Relaxed), high, low)
}

/// A passive end on 127.0.0.1 and free ports.
pub(crate) fn listen(options: &str) -> Process {
    support::start(&format!("-r 127.0.0.1 -p 0 {options}"))
}

/// An active end for `passive`, with no warm-up. `options` may override that, and the address.
pub(crate) fn call(passive: &Process, options: &str) -> Process {
    support::start(&format!("--transport soft -s 127.0.0.1 -p {} --warmup 0 {options}", passive.port()))
}

/// Both ends in one command, with no warm-up.
pub(crate) fn local(options: &str) -> Output {
    support::run(&format!("--local --transport soft --warmup 0 {options}"))
}

/// The summary of a local run that must be healthy.
#[track_caller]
pub(crate) fn healthy_summary(options: &str) -> Summary {
    local(&format!("--json {options}")).is_healthy().summary()
}

/// Waits until an end that prints JSON has completed an exchange in an interval yet to be printed.
#[track_caller]
pub(crate) fn wait_for_traffic(end: &Process) {
    // The interval under way may hold traffic from before now.
    let seen = end.output().intervals().len() + 1;
    end.wait_for("traffic", |output| {
        let mut intervals = output.intervals().into_iter().skip(seen);
        intervals
            .find(|interval| interval.traffic.totals.acks_received + interval.traffic.totals.acks_sent > 0)
    });
}

pub(crate) struct Outage {
    pub seconds: f64,
    /// Whether a reset caused it.
    pub reset: bool,
}

pub(crate) fn outages(output: &Output) -> Vec<Outage> {
    let outage = |kind| {
        if let EventKind::Outage { seconds, reset } = kind { Some(Outage { seconds, reset }) } else { None }
    };
    output.events().into_iter().filter_map(|event| outage(event.kind)).collect()
}

pub(crate) struct Ends {
    pub active: Process,
    pub passive: Process,
}

impl Ends {
    pub(crate) fn start(active_options: &str, passive_options: &str) -> Self {
        let passive = listen(passive_options);
        Self { active: call(&passive, active_options), passive }
    }

    /// Both ends print JSON, and traffic is flowing.
    pub(crate) fn running(options: &str) -> Self {
        let ends = Self::start(&format!("--json --interval 50ms {options}"), "--json");
        wait_for_traffic(&ends.active);
        wait_for_traffic(&ends.passive);
        ends
    }

    /// The end on `side`, and the other.
    pub(crate) fn split(self, side: Side) -> (Process, Process) {
        match side {
            Side::Active => (self.active, self.passive),
            Side::Passive => (self.passive, self.active),
        }
    }

    /// The active end's output, and the passive end's.
    #[track_caller]
    pub(crate) fn finish(self) -> [Output; 2] {
        [self.active.finish(), self.passive.finish()]
    }
}
