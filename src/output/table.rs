//! Rows of cells as lines of text. Every table is written here, except the one that must match the C tool's.
//!
//! A table that is printed while its rows come states the widths of its columns. Any other fits them to its cells.

use super::page::columns;
use crate::text::printable;

/// One huge cell from a file must not widen every row.
const WIDEST_COLUMN: usize = 200;

#[derive(Clone, Copy)]
pub(crate) enum Align {
    Left,
    Right,
}

#[derive(Clone)]
pub(crate) struct Column {
    heading: String,
    align: Align,
    width: usize,
    /// The spaces between it and the column before it.
    gap: usize,
}

impl Column {
    pub(crate) fn left(heading: &str) -> Self {
        Self { heading: heading.into(), align: Align::Left, width: 0, gap: 2 }
    }

    pub(crate) fn right(heading: &str) -> Self {
        Self { align: Align::Right, ..Self::left(heading) }
    }

    /// Makes it at least this wide, and as wide as its heading.
    pub(crate) fn at_least(self, width: usize) -> Self {
        Self { width: width.max(columns(&self.heading)), ..self }
    }

    pub(crate) fn after_gap(self, gap: usize) -> Self {
        Self { gap, ..self }
    }
}

pub(crate) struct Table {
    columns: Vec<Column>,
}

impl Table {
    pub(crate) fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect() }
    }

    /// The first `names` columns are aligned left, and the others right.
    pub(crate) fn with_headings(headings: &[&str], names: usize) -> Self {
        let (names, figures) = headings.split_at(names);
        Self::new(names.iter().copied().map(Column::left).chain(figures.iter().copied().map(Column::right)))
    }

    /// A column of labels that is `width` wide, and one of their texts.
    pub(crate) fn of_labels(width: usize) -> Self {
        Self::new([Column::left("").at_least(width), Column::left("").after_gap(1)])
    }

    /// Widens the columns to hold `row`.
    pub(crate) fn fit(&mut self, row: &[impl AsRef<str>]) {
        for (column, cell) in self.columns.iter_mut().zip(row) {
            let width = columns(&printable(cell.as_ref()));
            column.width = column.width.max(width.min(WIDEST_COLUMN));
        }
    }

    pub(crate) fn widen(&mut self, column: usize, extra: usize) {
        self.columns[column].width += extra;
    }

    pub(crate) fn column_width(&self, column: usize) -> usize {
        self.columns[column].width
    }

    /// The width of the first `count` columns with the gaps between them.
    pub(crate) fn width_of_first(&self, count: usize) -> usize {
        let used = self.columns.iter().take(count).filter(|column| column.width > 0);
        used.fold(0, |end, column| if end == 0 { column.width } else { end + column.gap + column.width })
    }

    pub(crate) fn heading(&self) -> String {
        self.line(&Vec::from_iter(self.columns.iter().map(|column| &column.heading)))
    }

    /// The line is safe to print. A cell that is wider than its column takes the room of empty cells beside
    /// it, and is never cut.
    pub(crate) fn line(&self, row: &[impl AsRef<str>]) -> String {
        let mut line = String::new();
        let mut written = 0;
        let mut column_end = 0;
        for (column, cell) in self.columns.iter().zip(row) {
            let cell = printable(cell.as_ref());
            let after = |end: usize| if end == 0 { 0 } else { end + column.gap };
            let column_start = after(column_end);
            if column.width > 0 {
                column_end = column_start + column.width;
            }
            if cell.is_empty() {
                continue;
            }
            let aligned = match column.align {
                Align::Left => column_start,
                Align::Right => column_end.saturating_sub(columns(&cell)),
            };
            let start = aligned.max(after(written));
            line.extend(std::iter::repeat_n(' ', start - written));
            line.push_str(&cell);
            written = start + columns(&cell);
        }
        line.trim_end().into()
    }

    /// Fits the columns to `rows`, and returns the heading and the rows. Empty columns are left out, and so is
    /// an empty heading.
    pub(crate) fn lines(mut self, rows: &[impl AsRef<[String]>]) -> Vec<String> {
        rows.iter().for_each(|row| self.fit(row.as_ref()));
        for column in &mut self.columns {
            match column.width {
                0 => column.heading.clear(),
                width => column.width = width.max(columns(&column.heading)),
            }
        }
        let heading = Some(self.heading()).filter(|heading| !heading.is_empty());
        heading.into_iter().chain(rows.iter().map(|row| self.line(row.as_ref()))).collect()
    }
}

/// The cell of a figure that may be unknown.
pub(crate) fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_fit_what_a_terminal_shows_and_empty_ones_are_left_out() {
        let rows = [["漢字", "", "1"], ["e\u{301}\t", "", "12345"]].map(|row| row.map(String::from));
        let lines = Table::with_headings(&["a", "unused", "n"], 2).lines(&rows);
        assert_eq!(lines, ["a         n", "漢字      1", "e\u{301}\\t   12345"]);
    }

    #[test]
    fn a_wide_cell_takes_the_room_of_empty_ones_and_touches_no_other() {
        let table =
            Table::new([Column::left(""), Column::right(""), Column::right("")].map(|it| it.at_least(3)));
        assert_eq!(table.line(&["a", "b", "c"]), "a      b    c");
        assert_eq!(table.line(&["abcdef", "", "c"]), "abcdef      c");
        assert_eq!(table.line(&["", "abcdef", "c"]), "  abcdef    c");
        assert_eq!(table.line(&["abc", "12345", "c"]), "abc  12345  c");
    }
}
