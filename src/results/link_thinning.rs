//! Keeps a large mesh small in memory. Its links repeat the same options and hosts thousands of times,
//! and of a link that passed, no report shows more than its figures and warnings.

use std::collections::HashSet;
use std::mem::take;
use std::rc::Rc;

use super::mesh;
use super::run::{Outcome, RecordedRun};
use crate::record::flow::ALONE;
use crate::record::{Fields, Start, Summary};

#[derive(Default)]
pub struct LinkThinning {
    /// The hosts and rails that a whole run has described.
    described: HashSet<(String, Option<u64>)>,
    /// The latest options of each flow or plain run, with their digest.
    options: Vec<(u64, Rc<Fields>)>,
}

impl LinkThinning {
    /// A link stays whole if it did not pass, or if it is the first to describe one of its hosts.
    pub fn thin(&mut self, run: &mut RecordedRun) {
        let start = &run.start;
        let Some(ends) = mesh::ends(start) else { return };
        if run.outcome != Outcome::Passed || start.point.contains_key(ALONE) {
            return;
        }
        let rail = start.point.get("rail").and_then(|rail| rail.as_u64());
        let is_new = ends.map(|login| self.described.insert((login, rail)));
        if is_new == [false; 2] {
            self.strip(0, run);
            run.flows.iter_mut().zip(1..).for_each(|(flow, place)| self.strip(place, flow));
        }
    }

    fn strip(&mut self, place: usize, run: &mut RecordedRun) {
        let Start { test, role, label, transport, options, point, repeat, search, .. } = take(&mut run.start);
        if self.options.get(place).is_none_or(|(digest, _)| *digest != run.options_digest) {
            self.options.truncate(place);
            self.options.push((run.options_digest, options.into()));
        }
        run.shared_options = Some(self.options[place].1.clone());
        // A copy has no spare capacity.
        run.start =
            Start { test, role, label, transport, point: point.clone(), repeat, search, ..Start::default() };
        let Summary { ok, status, traffic, resets, outages, warnings, flows, .. } = take(&mut run.summary);
        run.summary = Summary { ok, status, traffic, resets, outages, warnings, flows, ..Summary::default() };
        run.summary.warnings.shrink_to_fit();
        (run.intervals, run.events) = Default::default();
    }
}
