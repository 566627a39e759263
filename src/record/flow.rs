//! The figures of one flow of a run. The fields beside `flows` in a record are the total of all.

use serde::{Deserialize, Serialize};

use super::latency_causes::TailCause;
use super::{Batching, Buffers, Faults, Summary, Totals, Traffic, Warning};
use crate::failure::{Failure, Status};

pub(crate) const MOST_FLOWS: usize = 16;
/// What tables call the sum of the flows. No flow can have this name.
pub(crate) const TOTAL: &str = "total";
/// The option, and the key of a point, that names the only flow which runs.
pub(crate) const ALONE: &str = "alone";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FlowInterval {
    pub name: String,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub faults: Faults,
    pub retries: u64,
}

/// Declares the fields of [`Summary`] that a flow has too, and the conversions both ways.
macro_rules! flow_summary {
    ($($(#[$attribute:meta])* $field:ident: $kind:ty,)*) => {
        /// Each field means what it does in [`Summary`], for the tasks of this flow alone.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct FlowSummary {
            pub name: String,
            /// The gates that it missed, as sentences.
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub missed_gates: Vec<String>,
            $($(#[$attribute])* pub $field: $kind,)*
        }

        impl FlowSummary {
            pub fn new(name: &str, summary: Summary) -> Self {
                Self { name: name.into(), missed_gates: Vec::new(), $($field: summary.$field,)* }
            }

            /// Its figures as those of a run, for all that reads a summary.
            pub fn as_summary(&self) -> Summary {
                let own = self.clone();
                Summary { $($field: own.$field,)* ..Summary::default() }
            }
        }
    };
}

flow_summary! {
    #[serde(flatten)]
    traffic: Traffic,
    retries: u64,
    faults: Faults,
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    failed_sends: std::collections::BTreeMap<String, u64>,
    totals: Totals,
    #[serde(skip_serializing_if = "Option::is_none")]
    target_rate: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    target_rate_missed: bool,
    messages_per_wakeup: Option<f64>,
    #[serde(rename = "flow")]
    batching: Option<Batching>,
    cpu_us_per_request: Option<f64>,
    buffers: Option<Buffers>,
    tail_cause: Option<TailCause>,
    warnings: Vec<Warning>,
    rtt_histogram: Vec<(f64, u64)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    corrected_rtt_histogram: Vec<(f64, u64)>,
}

impl Summary {
    /// Replaces the run's copies of its flows' warnings with those that the flows have now.
    pub fn copy_warnings_of_flows(&mut self) {
        self.warnings.retain(|warning| !matches!(warning, Warning::OfFlow { .. }));
        for flow in &self.flows {
            let of_flow =
                |it: &Warning| Warning::OfFlow { flow: flow.name.clone(), warning: it.clone().into() };
            self.warnings.extend(flow.warnings.iter().map(of_flow));
        }
    }

    pub fn flow(&self, name: &str) -> Option<&FlowSummary> {
        self.flows.iter().find(|flow| flow.name == name)
    }

    /// The name and the traffic of each flow. A run without named flows is its own only flow.
    pub fn traffic_by_flow(&self) -> impl Iterator<Item = (Option<&str>, &Traffic)> {
        let named = self.flows.iter().map(|flow| (Some(flow.name.as_str()), &flow.traffic));
        named.chain(self.flows.is_empty().then_some((None, &self.traffic)))
    }

    /// The run as one of its flows saw it. A failure is every flow's, and a missed gate only that of
    /// the flow which missed it.
    pub fn of_flow(&self, flow: &FlowSummary) -> Self {
        let is_anothers = self.status == Status::MISSED && flow.missed_gates.is_empty();
        let peer = self.peer.as_ref().and_then(|peer| Some(peer.of_flow(peer.flow(&flow.name)?).into()));
        Self {
            ok: self.ok || is_anothers,
            error: self.error.clone().filter(|_| !is_anothers),
            status: if is_anothers { Status::OK } else { self.status },
            time: self.time.clone(),
            transport: self.transport.clone(),
            tasks: self.tasks.iter().filter(|task| task.flow.as_ref() == Some(&flow.name)).cloned().collect(),
            peer,
            ..flow.as_summary()
        }
    }
}

/// Begins a sentence with the flow that it is about, if the run has named flows.
pub(crate) fn about_flow(flow: Option<&str>, text: impl std::fmt::Display) -> String {
    flow.map_or_else(|| text.to_string(), |name| format!("flow {name}: {text}"))
}

/// Does the same for a failure.
pub(crate) fn within_flow(flow: Option<&str>) -> impl Fn(Failure) -> Failure {
    move |failure| Failure { cause: about_flow(flow, &failure.cause), ..failure }
}
