//! Flows: groups of tasks that share a workload and a pace. A task talks only to the tasks of the
//! same flow at the other end, and knows itself and them by their index in that flow.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{TransportChoice, Workload, limits};
use crate::failure::{Result, require, require_or};
use crate::record::flow::{MOST_FLOWS, TOTAL, within_flow};
use crate::record::{Fields, with_fields};
use crate::text::printable;
use crate::worker::Pace;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    #[serde(flatten)]
    pub workload: Workload,
    #[serde(flatten)]
    pub pace: Pace,
}

impl Flow {
    fn validate(&self, header: usize) -> Result<()> {
        self.workload.validate(header)?;
        self.pace.validate()?;
        let paced_bursts = self.workload.always_bursty && self.pace.is_set();
        require_or(!paced_bursts, "bursts cannot be paced", "drop --always-bursty, or --rate and --bandwidth")
    }

    /// Requests a second from each task to each of the peer's, if the flow is paced.
    pub fn pair_rate(&self) -> Option<f64> {
        self.pace.pair_rate(self.workload.pairs(), self.workload.exchange_bytes())
    }
}

/// A flow that `--flow` has named.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamedFlow {
    pub name: String,
    #[serde(flatten)]
    pub flow: Flow,
    /// The CPUs of its tasks at the active and at the passive end, if it has any of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cpus: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peer_cpus: Vec<usize>,
    /// The options that it does not take from outside. Only the active end knows them.
    #[serde(skip)]
    pub own_options: BTreeSet<String>,
}

impl NamedFlow {
    /// A name goes unquoted into tables, the keys of sweeps and the tags of histogram logs.
    pub fn check_name(name: &str) -> Result<()> {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
        require_or(
            name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.chars().all(is_plain)
                && name.len() <= limits::FLOW_NAME,
            format_args!("'{:.40}' cannot be the name of a flow", printable(name)),
            format_args!(
                "use a letter or digit, then letters, digits, - and _, at most {} in all",
                limits::FLOW_NAME
            ),
        )?;
        // Scripts find the table's heading and its last row by these two words.
        require_or(
            name != TOTAL && !name.contains("tsks") && !name.contains("average"),
            format_args!("a flow called '{name}' would be mistaken for a part of the table"),
            "choose a name that is not 'total', and has neither 'tsks' nor 'average' in it",
        )
    }

    /// This flow at a point of a sweep. `NAME.key` is for the flow of that name, and a plain key for
    /// every flow that does not set the option itself.
    pub fn at_point(&self, point: &Fields) -> serde_json::Result<Self> {
        let inherited = point.iter().map(|(key, value)| (key.as_str(), value));
        let own = inherited.clone().filter_map(|(key, value)| {
            key.split_once('.').filter(|(flow, _)| *flow == self.name).map(|(_, key)| (key, value))
        });
        let changes = inherited.filter(|(key, _)| !self.own_options.contains(*key)).chain(own);
        let changes = changes.map(|(key, value)| (key.to_owned(), value.clone())).collect();
        Ok(Self { flow: with_fields(&self.flow, &changes)?, ..self.clone() })
    }
}

/// The flows of a plan. Workers are numbered through them in order, and so are their ports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flows {
    /// The options outside any `--flow`, which are all that a C peer learns. They are the run's one
    /// flow unless there are named ones.
    #[serde(flatten)]
    pub first: Flow,
    #[serde(rename = "flows", skip_serializing_if = "Vec::is_empty")]
    pub named: Vec<NamedFlow>,
    /// The name of the only flow that runs, in one of the runs of `--alone`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alone: Option<String>,
}

/// A flow that takes part in a run.
#[derive(Clone, Debug)]
pub struct RunningFlow<'a> {
    pub flow: &'a Flow,
    pub named: Option<&'a NamedFlow>,
    pub workers: Range<u16>,
}

impl<'a> RunningFlow<'a> {
    pub fn name(&self) -> Option<&'a str> {
        self.named.map(|named| named.name.as_str())
    }
}

impl Flows {
    /// One flow that is not paced.
    pub fn of(workload: Workload) -> Self {
        Self { first: Flow { workload, pace: Pace::default() }, ..Self::default() }
    }

    pub fn running(&self) -> impl Iterator<Item = RunningFlow<'_>> {
        let runs = |named: &&NamedFlow| self.alone.as_ref().is_none_or(|alone| *alone == named.name);
        let named = self.named.iter().filter(runs).map(|named| (&named.flow, Some(named)));
        let unnamed = self.named.is_empty().then_some((&self.first, None));
        unnamed.into_iter().chain(named).scan(0u16, |next, (flow, named)| {
            let first = std::mem::replace(next, next.saturating_add(flow.workload.tasks));
            Some(RunningFlow { flow, named, workers: first..*next })
        })
    }

    /// The flows that run.
    pub fn iter(&self) -> impl Iterator<Item = &Flow> {
        self.running().map(|running| running.flow)
    }

    /// The number of tasks at one end.
    pub fn workers(&self) -> u16 {
        self.running().last().map_or(0, |last| last.workers.end)
    }

    /// All flows of a run are on one transport.
    pub fn set_transport(&mut self, transport: TransportChoice) {
        self.first.workload.transport = transport;
        self.named.iter_mut().for_each(|named| named.flow.workload.transport = transport);
    }

    pub(super) fn validate(&self, header: usize) -> Result<()> {
        require_or(
            self.named.len() <= MOST_FLOWS,
            format_args!("a run has at most {MOST_FLOWS} flows, not {}", self.named.len()),
            "give similar flows one name and more tasks",
        )?;
        let shared =
            |flow: &Flow| (flow.workload.transport, flow.workload.keep_going, flow.workload.reset_every);
        for (index, NamedFlow { name, flow, .. }) in self.named.iter().enumerate() {
            NamedFlow::check_name(name)?;
            require_or(
                self.named[..index].iter().all(|earlier| earlier.name != *name),
                format_args!("two flows are called '{name}'"),
                "give each a name of its own",
            )?;
            require(
                shared(flow) == shared(&self.first),
                "--transport, --keep-going and --reset-every must be the same for all flows",
            )?;
            flow.validate(header).map_err(within_flow(Some(name)))?;
        }
        let is_named = |alone: &String| self.named.iter().any(|named| named.name == *alone);
        require(self.alone.as_ref().is_none_or(is_named), "the flow that is to run alone does not exist")?;
        let tasks: u32 = self.named.iter().map(|named| u32::from(named.flow.workload.tasks)).sum();
        require_or(
            tasks <= limits::TASKS.into(),
            format_args!("the flows have {tasks} tasks together, and an end has at most {}", limits::TASKS),
            "lower -t",
        )?;
        if self.named.is_empty() { self.first.validate(header) } else { Ok(()) }
    }
}
