//! Rows of cells as lines of text, in columns that are as wide as their cells.

use super::page::columns;
use crate::text::printable;

/// The first `names` columns are aligned left. Empty columns are left out, and without rows there are no lines.
pub(crate) fn lines<const N: usize>(
    headings: [&str; N],
    names: usize,
    rows: Vec<[String; N]>,
) -> Vec<String> {
    let mut rows = Vec::from_iter(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    let widest = |rows: &[[String; N]], at: usize| rows.iter().map(|row| columns(&row[at])).max();
    let used = Vec::from_iter((0..N).filter(|at| widest(&rows, *at) > Some(0)));
    rows.splice(..0, (!used.is_empty()).then(|| headings.map(String::from)));
    let widths = Vec::from_iter(used.into_iter().map(|at| (at, widest(&rows, at).unwrap_or(0))));
    let line = |row: &[String; N]| {
        let cells = widths.iter().map(|&(at, width)| {
            let padding = " ".repeat(width - columns(&row[at]));
            if at < names { format!("{}{padding}", row[at]) } else { format!("{padding}{}", row[at]) }
        });
        Vec::from_iter(cells).join("  ").trim_end().into()
    };
    rows.iter().map(line).collect()
}
