//! What a run is. A plan comes from the command line or from a peer, passes the same checks either
//! way, and does not change afterwards. Field names are the long options', and appear in results.

mod flow;
mod inject;
mod route;
mod sizes;
mod workload;

pub(crate) use flow::{Flow, Flows, NamedFlow, RunningFlow};
pub(crate) use inject::Injection;
pub use route::Route;
use serde::{Deserialize, Serialize};
pub(crate) use sizes::Share;
pub use sizes::Sizes;
pub(crate) use workload::{RdmaMode, limits};
pub use workload::{TransportChoice, Workload};

use crate::failure::{Result, require_or};
use crate::record::Role;
use crate::worker::{Placement, Schedule};

/// The name of the stress run among the kinds of test.
pub(crate) const TEST: &str = "stress";
pub(crate) const DEFAULT_PORT: u16 = 4000;

/// The options that the active end shares with the passive one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    #[serde(flatten)]
    pub flows: Flows,
    #[serde(flatten)]
    pub schedule: Schedule,

    /// The control port, above which the tasks' ports lie.
    pub port: u16,
    pub report_summary: bool,
    pub show_params: bool,
    pub show_perfdata: bool,
    pub rtprio: bool,
}

impl Plan {
    /// `header` is the length of a message header, which depends on the address family and the peer.
    pub fn validate(&self, header: usize) -> Result<()> {
        self.flows.validate(header)?;
        let has_several = self.flows.named.len() > 1;
        require_or(
            !has_several || self.schedule.count.is_none(),
            "flows are measured over the same time, and --count would end one before another",
            "use -T",
        )?;
        require_or(
            !has_several || !self.show_perfdata,
            "the lines of --show-perfdata describe one workload, not several flows",
            "use --json",
        )?;
        self.schedule.validate()
    }

    /// An option of this plan that the C tool's protocol has no room for.
    pub fn needs_our_peer(&self) -> Option<&'static str> {
        let workload = &self.flows.first.workload;
        let two_way = !workload.one_way;
        [
            (!self.flows.named.is_empty(), "--flow"),
            (workload.transport == TransportChoice::Soft, "--transport soft"),
            (workload.sizes.is_some(), "--sizes"),
            (workload.breakdown, "--breakdown"),
            (two_way && self.schedule.count.is_some(), "--count without -o"),
        ]
        .into_iter()
        .find_map(|(used, option)| used.then_some(option))
    }

    /// The flow and the CPU of each worker. The tasks of the flows that have no CPUs of their own
    /// take `cpus` in turn. A flow that runs alone stays where it is beside the others.
    pub fn placements(&self, role: Role, cpus: &[usize]) -> Vec<Placement> {
        let (mut shared, mut all) = (cpus.iter().cycle(), Vec::new());
        let together = Flows { alone: None, ..self.flows.clone() };
        for running in together.running() {
            let own =
                running.named.map(|named| if role == Role::Active { &named.cpus } else { &named.peer_cpus });
            let (mut own, flow) = (own.into_iter().flatten().cycle(), running.name().map(String::from));
            let mut next = || own.next().or_else(|| shared.next()).copied();
            all.extend(running.workers.map(|_| Placement { flow: flow.clone(), cpu: next() }));
        }
        all.retain(|placement| self.flows.alone.is_none() || placement.flow == self.flows.alone);
        all
    }
}
