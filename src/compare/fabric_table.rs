//! The table in which `compare` gives the cost of RDS over the fabric.

use super::fabric::{FabricCosts, HEADINGS, NAMES, TITLE};
use super::markdown::{self, code};
use super::table::Style;
use crate::output::page::TextPage;
use crate::output::table::{Align, Table};

pub(crate) fn table(costs: &FabricCosts, style: Style) -> String {
    let rows = costs.rows.iter().cloned();
    match style {
        Style::Plain => {
            format!("{TITLE}:\n{}", Table::with_headings(&HEADINGS, NAMES).lines(&costs.rows).join("\n"))
        }
        Style::Markdown => {
            let columns =
                std::array::from_fn(|at| (HEADINGS[at], if at < NAMES { Align::Left } else { Align::Right }));
            let rows = rows.map(|mut row| {
                (row[0], row[1]) = (code(&row[0]), code(&row[1]));
                row
            });
            format!("{TITLE}:\n\n{}", markdown::table(columns, rows))
        }
        Style::Narrow => {
            let mut page = TextPage::default();
            page.line(&format!("{TITLE}:"));
            for [name, operation, figure, fabric, rds, _, change, _] in rows {
                if !name.is_empty() {
                    page.line(&format!("{name}, against verbs {operation}"));
                }
                page.hanging("  ", &format!("{figure}: fabric {fabric}, RDS {rds}, {change}"));
            }
            page.finish()
        }
    }
}
