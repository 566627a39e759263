//! What `compare` found: as text that fits a commit message, or as Markdown for a review.

use super::assessment::{Assessment, Row};
use super::markdown::{self, code};
use crate::output::page::{TextPage, WIDTH, columns};
use crate::output::table::{Align, Column, Table};
use crate::results::ResultFile;
use crate::results::metric::Metric;
use crate::text::printable;

const NO_RUN: &str = "no sound run to compare";
/// The heading of a file's column may reach over the columns beside it, up to this width.
const WIDEST_HEADING: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    /// This differs from `Plain` only for the cost of RDS over the fabric.
    Narrow,
    Markdown,
}

/// Says which file is A and which is B.
pub(crate) fn legend(files: &[ResultFile; 2], style: Style) -> String {
    let line = |(letter, file): (&str, &ResultFile)| {
        let about = [Some(file.name.as_str()), file.label(), file.kernel()];
        labelled(letter, &Vec::from_iter(about.into_iter().flatten()).join(", "), style)
    };
    ["A: ", "B: "].into_iter().zip(files).map(line).collect()
}

/// Heads the columns of the two files with what tells them apart. They are safe to print.
pub(crate) fn headings(files: &[ResultFile; 2]) -> [String; 2] {
    let [before, after] = files.each_ref().map(|file| [file.label(), file.kernel(), Some(&file.name)]);
    let pairs = before.into_iter().zip(after).filter_map(|(old, new)| Some([old?, new?].map(printable)));
    let mut usable =
        pairs.filter(|[old, new]| old != new && columns(old).max(columns(new)) <= WIDEST_HEADING);
    usable.next().unwrap_or(["A", "B"].map(String::from))
}

/// The files, the `workloads`, the table and the verdict.
pub(crate) fn account(
    files: &[ResultFile; 2],
    workloads: &[String],
    assessment: &Assessment,
    style: Style,
) -> String {
    let workloads = String::from_iter(workloads.iter().map(|words| labelled("Workload: ", words, style)));
    let table = match style {
        Style::Markdown => markdown(assessment, &headings(files)),
        Style::Plain | Style::Narrow => plain(assessment, &headings(files)),
    };
    format!("{}{workloads}\n{table}", legend(files, style))
}

/// Writes `text`, which comes from a file, after a `label` of our own.
fn labelled(label: &str, text: &str, style: Style) -> String {
    if style == Style::Markdown {
        return format!("- {label}{}\n", code(text));
    }
    let mut page = TextPage::default();
    page.hanging(label, text);
    page.finish()
}

fn cells(Row { change, verdict }: &Row) -> [String; 6] {
    let [before, after] = change.show_means();
    let metric = change.metric;
    // The longest name would leave too little room for the verdict.
    let name = if metric == Metric::CorrectedP99 { metric.name().into() } else { metric.full_name() };
    [name, before, after, change.show_percent(), change.show_half_width(), verdict.words().into()]
}

/// Gives the name of each section a line of its own, which leaves room for its figures within [`WIDTH`].
fn plain(assessment: &Assessment, [old_heading, new_heading]: &[String; 2]) -> String {
    const OLD: usize = 1;
    const NEW: usize = 2;
    const INTERVAL: usize = 4;
    let words = || Column::left("");
    let figure = || Column::right("");
    let mut table = Table::new([words(), figure(), figure(), figure(), figure().after_gap(1), words()]);
    // The cells are made once to be measured and again to be written, since a large mesh has too many to keep.
    assessment.rows().for_each(|(_, row)| table.fit(&cells(row)));
    // The first heading may reach over the names, and the second takes what room is left.
    let room = |table: &Table| WIDTH.saturating_sub(table.width_of_first(usize::MAX));
    table.widen(OLD, columns(old_heading).saturating_sub(table.width_of_first(OLD + 1)).min(room(&table)));
    table.widen(NEW, columns(new_heading).saturating_sub(table.column_width(NEW)).min(room(&table)));

    let mut page = TextPage::default();
    let change_heading = if columns(new_heading) <= table.column_width(NEW) { "change" } else { "" };
    page.line(&table.line(&["", old_heading, new_heading, change_heading]));
    for (index, section) in assessment.sections.iter().enumerate() {
        if index > 0 {
            page.gap();
        }
        page.line(&format!("{}, {}:", section.name, section.scope.words()));
        if section.rows.is_empty() {
            page.line(NO_RUN);
        }
        section.rows.iter().for_each(|row| page.line(&table.line(&cells(row))));
    }
    page.gap();
    if table.column_width(INTERVAL) > 0 {
        page.line("Figures are means of the runs, and ± is the 95% interval of the change.");
    }
    page.line(&assessment.conclusion());
    page.finish()
}

/// The geometric means come first, since a reviewer may read no further.
fn markdown(assessment: &Assessment, headings: &[String; 2]) -> String {
    let mut sections = Vec::from_iter(&assessment.sections);
    sections.sort_by_key(|section| section.is_point());
    let rows = sections.into_iter().flat_map(|section| {
        let mut rows = Vec::from_iter(section.rows.iter().map(markdown_row));
        if rows.is_empty() {
            rows.push(["", "", "", "", "", "", NO_RUN].map(String::from));
        }
        rows[0][0] = format!("{}, {}", code(&section.name), section.scope.words());
        rows
    });
    let [before, after] = headings.each_ref().map(|heading| code(heading));
    let columns = [
        ("point", Align::Left),
        ("figure", Align::Left),
        (before.as_str(), Align::Right),
        (after.as_str(), Align::Right),
        ("change", Align::Right),
        ("95% interval", Align::Right),
        ("verdict", Align::Left),
    ];
    format!("{}\n{}\n", markdown::table(columns, rows), assessment.conclusion())
}

fn markdown_row(Row { change, verdict }: &Row) -> [String; 7] {
    let stress = if verdict.is_loss() || verdict.is_gain() { "**" } else { "" };
    let [before, after] = change.show_means();
    [
        String::new(),
        change.metric.full_name(),
        before,
        after,
        change.show_percent(),
        change.show_interval(),
        format!("{stress}{}{stress}", verdict.words()),
    ]
}
