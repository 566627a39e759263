//! What the other flows cost each flow, in a table that fits the page.

use crate::output::cost_table;
use crate::output::page::{TextPage, WIDTH, columns};
use crate::output::table::{Column, Table};
use crate::results::flow_costs::{FlowCosts, HEADINGS, TITLE};

/// Where the table is too wide, each name and each interval gets a line of its own.
pub(crate) fn write(page: &mut TextPage, costs: &FlowCosts) {
    let lines = cost_table::lines(costs);
    if lines.is_empty() {
        return;
    }
    page.paragraph(&format!("{TITLE}:"));
    if lines.iter().all(|line| columns(line) <= WIDTH) {
        return lines.iter().for_each(|line| page.line(line));
    }
    let ([_, headings @ .., interval_heading], rows) = (HEADINGS, costs.rows());
    let figures = rows.iter().map(|[_, figures @ .., _]| figures.clone());
    let lines = Table::with_headings(&headings, 1).lines(&Vec::from_iter(figures));
    let intervals = Table::new([Column::right("").at_least(columns(&lines[0]).min(WIDTH - 2))]);
    page.hanging("  ", &lines[0]);
    for ([name, .., interval], line) in rows.iter().zip(&lines[1..]) {
        page.line(name);
        page.hanging("  ", line);
        if !interval.is_empty() {
            page.hanging("  ", &intervals.line(&[format!("{interval_heading} {interval}")]));
        }
    }
}
