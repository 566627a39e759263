//! Keeps a large mesh small in memory. Its links repeat the same options, hosts and warnings thousands of
//! times, and of most links no report shows more than the ends, the figures and the error.
//!
//! A thinned link keeps those, and shares its `start` and `summary` with the links that are like it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::run::{RecordedRun, RunEnding};
use super::{MOST_TOLD_RUNS, mesh, warning_gist};
use crate::record::flow::{ALONE, FlowSummary};
use crate::record::{Start, Summary};

#[derive(Default)]
pub(crate) struct LinkThinning {
    /// The hosts and rails that a whole run has described.
    described: HashSet<(String, Option<u64>)>,
    /// How many links have had each outcome.
    outcomes: HashMap<RunEnding, usize>,
    /// Each is found by a text of all that its links have in common.
    starts: HashMap<String, Rc<Start>>,
    summaries: HashMap<String, Rc<Summary>>,
}

impl LinkThinning {
    /// A link stays whole if it is the first to describe one of its hosts, or if a report may tell it in full.
    pub(crate) fn thin(&mut self, run: &mut RecordedRun) {
        let (Some([from, to]), start) = (mesh::ends(run), &run.start) else { return };
        let rail = start.point.get("rail").and_then(Value::as_u64);
        let is_new = [(&from, &start.local), (&to, &start.peer)]
            .map(|(login, host)| host.kernel.is_some() && self.described.insert((login.clone(), rail)));
        let count = self.outcomes.entry(run.outcome).or_default();
        *count += 1;
        let is_plain = start.search.is_none()
            && !start.point.contains_key(ALONE)
            && mesh::ENDS.iter().all(|end| start.point[*end].is_string());
        if is_plain && is_new == [false; 2] && *count > MOST_TOLD_RUNS {
            let ends = Rc::new([from, to]);
            self.strip(run, &ends);
            run.flows.iter_mut().for_each(|flow| self.strip(flow, &ends));
        }
    }

    fn strip(&mut self, run: &mut RecordedRun, ends: &Rc<[String; 2]>) {
        run.start = self.shared_start(&run.start, run.options_digest);
        run.summary = self.shared_summary(&run.summary);
        run.thinned_ends = Some(ends.clone());
        (run.intervals, run.timeline, run.events) = Default::default();
    }

    fn shared_start(&mut self, start: &Start, options_digest: u64) -> Rc<Start> {
        let Start { test, role, label, transport, repeat, .. } = start;
        let mut point = start.point.clone();
        mesh::ENDS.iter().for_each(|end| point[*end] = Value::Null);
        let key = format!("{:?}", (test, role, label, transport, repeat, &point, options_digest));
        let shared = self.starts.entry(key).or_insert_with(|| {
            let Start { test, role, label, transport, repeat, options, .. } = start.clone();
            Start { test, role, label, transport, repeat, options, point, ..Start::default() }.into()
        });
        shared.clone()
    }

    /// It has only the names of the flows, and the warnings as the first such link worded them.
    fn shared_summary(&mut self, Summary { warnings, flows, .. }: &Summary) -> Rc<Summary> {
        let names = Vec::from_iter(flows.iter().map(|flow| &flow.name));
        let key = format!("{:?}", (Vec::from_iter(warnings.iter().map(warning_gist)), &names));
        let shared = self.summaries.entry(key).or_insert_with(|| {
            let flows =
                names.into_iter().map(|name| FlowSummary { name: name.clone(), ..FlowSummary::default() });
            Summary { warnings: warnings.clone(), flows: flows.collect(), ..Summary::default() }.into()
        });
        shared.clone()
    }
}
