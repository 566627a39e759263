//! The end of a gather sweep: the two methods side by side, and where they cross.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::crossover::{self, Contest};
use super::table::{MIB, bandwidth};
use crate::failure::Result;
use crate::output::table::{Column, Table, figure};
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
        let mut rows = Vec::new();
        for (Series { peer, records }, sizes) in self.points.borrow().iter() {
            for (size, runs) in sizes {
                let figures = [Method::ZeroCopy, Method::CopyOut].map(|method| {
                    let stage = |of| figure(mean(runs, method, of), 0);
                    [
                        figure(mean(runs, method, |run| run.bytes_per_second / MIB), 2),
                        stage(|run| run.stages.wait_ns),
                        stage(|run| run.stages.copy_ns),
                        stage(|run| run.stages.list_ns),
                        stage(|run| run.stages.post_ns),
                    ]
                });
                let names = [records.to_string(), size.to_string()];
                rows.push([&names[..], &figures.concat(), &[peer.trim_start().into()]].concat());
            }
        }
        if rows.is_empty() {
            return Vec::new();
        }
        let of_method = ["MiB/s", "wait", "copy", "list", "post"];
        let headings = [&["records", "size"][..], &of_method, &of_method].concat();
        let figures = headings.iter().map(|heading| Column::right(heading).at_least(8));
        let mut table = Table::new(figures.chain([Column::left("")]));
        rows.iter().for_each(|row| table.fit(row));
        // The title of a method ends with its last column.
        let titles =
            ["zero-copy, ns per message", "copy-out, ns per message"].map(|title| ["", "", "", "", title]);
        let titles = table.line(&[&["", ""][..], &titles.concat()].concat());
        [titles].into_iter().chain(table.lines(&rows)).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_has_its_title_above_its_own_columns() {
        let run =
            GatherRun { method: Method::CopyOut, bytes_per_second: MIB, stages: GatherStages::default() };
        let table = GatherTable::default();
        let series = Series { peer: " to b".into(), records: 4 };
        table.points.borrow_mut().entry(series).or_default().insert(100, vec![run]);
        let [titles, headings, row] = &table.table()[..] else { panic!("expected one row") };
        assert_eq!(
            titles.find("message").map(|at| at + "message".len()),
            headings.find("post").map(|at| at + 4)
        );
        assert_eq!(titles.len(), headings.len());
        assert_eq!(Vec::from_iter(row.split_whitespace()).join(" "), "4 100 - - - - - 1.00 0 0 0 0 to b");
        assert_eq!(row.len(), headings.len() + "  to b".len());
    }
}
