//! The table that ends the runs of `--alone`.

use super::table::Table;
use super::{Raw, Sink};
use crate::failure::Result;
use crate::record::{Record, Start};
use crate::results::flow_costs::{FlowCosts, HEADINGS, TITLE};
use crate::text::say;

/// The columns that name a row are aligned left.
const NAMES: usize = 2;

#[derive(Default)]
pub(crate) struct CostTable {
    start: Option<Start>,
    costs: FlowCosts,
}

/// There are no lines unless some flow has run both alone and with the others.
pub(crate) fn lines(costs: &FlowCosts) -> Vec<String> {
    Table::with_headings(&HEADINGS, NAMES).lines(&costs.rows())
}

impl Sink for CostTable {
    fn record(&mut self, record: &Record, _: Raw<'_>) -> Result<()> {
        match record {
            Record::Start(start) => self.start = Some((**start).clone()),
            Record::Summary(summary) => {
                self.start.take().iter().for_each(|start| self.costs.add(start, summary))
            }
            _ => {}
        }
        Ok(())
    }
}

impl Drop for CostTable {
    /// Runs that ended early still show the costs that they have measured.
    fn drop(&mut self) {
        let lines = lines(&self.costs);
        if !lines.is_empty() {
            say(format_args!("\n{TITLE}:\n{}", lines.join("\n")));
        }
    }
}
