//! The end of a gather sweep: the two methods side by side, and where they cross.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::crossover::{self, Contest};
use super::table::{MIB, bandwidth, cell};
use crate::failure::Result;
use crate::output::{Raw, Sink};
use crate::record::Record;
use crate::record::details::GatherStages;
use crate::results::fields;
use crate::stats::sample::Sample;
use crate::text::plural;
use crate::verbs::plan::{Method, PEER, Plan};

/// The sound runs, by series and then record size.
type Points = BTreeMap<Series, BTreeMap<u32, Vec<GatherRun>>>;

struct GatherRun {
    method: Method,
    bytes_per_second: f64,
    stages: GatherStages,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    /// " to" and its address if there are several peers, and otherwise empty.
    peer: String,
    records: u32,
}

/// Its clones share what they have seen, so that one can be kept while the reporter has another.
#[derive(Clone, Default)]
pub(crate) struct GatherTable {
    points: Rc<RefCell<Points>>,
    /// The run under way, and its [`Series::peer`].
    plan: Option<Plan>,
    peer: String,
}

impl Sink for GatherTable {
    fn record(&mut self, record: &Record, raw: Raw<'_>) -> Result<()> {
        if let Record::Start(start) = record {
            let peer = start.point.get(PEER).map(|peer| format!(" to {}", fields::show(peer)));
            (self.plan, self.peer) = (raw.plan::<Plan>().cloned(), peer.unwrap_or_default());
        } else if let Record::Summary(summary) = record
            && let Some(Plan { size, gather: Some(gather), .. }) = self.plan.take().filter(|_| summary.ok)
        {
            let stages = bandwidth(&summary.details).and_then(|it| it.stages.clone()).unwrap_or_default();
            let run =
                GatherRun { method: gather.method, bytes_per_second: summary.traffic.throughput(), stages };
            let series = Series { peer: self.peer.clone(), records: gather.records };
            self.points.borrow_mut().entry(series).or_default().entry(size).or_default().push(run);
        }
        Ok(())
    }
}

fn sample(runs: &[GatherRun], method: Method, figure: fn(&GatherRun) -> f64) -> Option<Sample> {
    Sample::of(&Vec::from_iter(runs.iter().filter(|run| run.method == method).map(figure)))
}

fn mean(runs: &[GatherRun], method: Method, figure: fn(&GatherRun) -> f64) -> Option<f64> {
    sample(runs, method, figure).map(|sample| sample.mean)
}

impl GatherTable {
    pub(crate) fn table(&self) -> Vec<String> {
        let mut lines = vec![
            format!("{:16}{:>51}{:>51}", "", "zero-copy, ns per message", "copy-out, ns per message"),
            format!("records     size{0}{0}", "      MiB/s      wait      copy      list      post"),
        ];
        for (Series { peer, records }, sizes) in self.points.borrow().iter() {
            for (size, runs) in sizes {
                let figures = [Method::ZeroCopy, Method::CopyOut].map(|method| {
                    let stage = |figure| cell(mean(runs, method, figure), 10, 0);
                    cell(mean(runs, method, |run| run.bytes_per_second / MIB), 11, 2)
                        + &stage(|run| run.stages.wait_ns)
                        + &stage(|run| run.stages.copy_ns)
                        + &stage(|run| run.stages.list_ns)
                        + &stage(|run| run.stages.post_ns)
                });
                lines.push(format!("{records:7}{size:9}{}{peer}", figures.concat()));
            }
        }
        if lines.len() > 2 { lines } else { Vec::new() }
    }

    /// A sentence for each number of records at which both methods ran.
    pub(crate) fn crossings(&self) -> Vec<String> {
        let contest = |(&size, runs): (&u32, &Vec<GatherRun>)| {
            let rate = |method| sample(runs, method, |run| run.bytes_per_second);
            Some(Contest { size, zero_copy: rate(Method::ZeroCopy)?, copy_out: rate(Method::CopyOut)? })
        };
        let points = self.points.borrow();
        let sentences = points.iter().filter_map(|(Series { peer, records }, sizes)| {
            let crossing = crossover::describe(&Vec::from_iter(sizes.iter().filter_map(contest)))?;
            Some(format!("{}{peer}: {crossing}", plural((*records).into(), "record")))
        });
        sentences.collect()
    }
}
