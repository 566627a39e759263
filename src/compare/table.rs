//! What `compare` found: as text that fits a commit message, or as Markdown for a review.

use super::assessment::{Assessment, Row};
use super::markdown::{self, Align, code};
use crate::output::page::{TextPage, WIDTH, columns};
use crate::results::ResultFile;
use crate::results::metric::Metric;
use crate::text::printable;

const NO_RUN: &str = "no sound run to compare";
/// The heading of a file's column may reach over the columns beside it, up to this width.
const WIDEST_HEADING: usize = 28;
const GAP: &str = "  ";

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

fn cells(Row { change, .. }: &Row) -> [String; 5] {
    let [before, after] = change.show_means();
    let metric = change.metric;
    // The longest name would leave too little room for the verdict.
    let name = if metric == Metric::CorrectedP99 { metric.name().into() } else { metric.full_name() };
    [name, before, after, change.show_percent(), change.show_half_width()]
}

/// Gives the name of each section a line of its own, which leaves room for its figures within [`WIDTH`].
fn plain(assessment: &Assessment, [old_heading, new_heading]: &[String; 2]) -> String {
    // The cells are made once to be measured and again to be written, since a large mesh has too many to keep.
    let mut widths = [0; 5];
    let mut verdict_width = 0;
    for (_, row) in assessment.rows() {
        for (width, cell) in widths.iter_mut().zip(cells(row)) {
            *width = columns(&cell).min(WIDTH).max(*width);
        }
        verdict_width = row.verdict.words().len().max(verdict_width);
    }
    let [name_width, mut old_width, mut new_width, percent_width, interval_width] = widths;
    let change_width = percent_width + if interval_width > 0 { 1 + interval_width } else { 0 };
    let used = name_width + old_width + new_width + change_width + verdict_width + 4 * GAP.len();
    // The first heading may reach over the names, and the second takes what room is left.
    let old_growth = columns(old_heading).saturating_sub(name_width + GAP.len() + old_width);
    let old_growth = old_growth.min(WIDTH.saturating_sub(used));
    old_width += old_growth;
    new_width += columns(new_heading).saturating_sub(new_width).min(WIDTH.saturating_sub(used + old_growth));

    let mut page = TextPage::default();
    let old_end = name_width + GAP.len() + old_width;
    let change_heading = if columns(new_heading) <= new_width { "change" } else { "" };
    page.line(&format!(
        "{old_heading:>old_end$}{GAP}{new_heading:>new_width$}{GAP}{change_heading:>percent_width$}"
    ));
    for (index, section) in assessment.sections.iter().enumerate() {
        if index > 0 {
            page.gap();
        }
        page.line(&format!("{}, {}:", section.name, section.scope.words()));
        if section.rows.is_empty() {
            page.line(NO_RUN);
        }
        for row in &section.rows {
            let [name, old, new, percent, interval] = cells(row);
            let change = format!("{percent:>percent_width$} {interval:>interval_width$}");
            page.line(&format!(
                "{name:name_width$}{GAP}{old:>old_width$}{GAP}{new:>new_width$}{GAP}{:change_width$}{GAP}{}",
                change.trim_end(),
                row.verdict.words()
            ));
        }
    }
    page.gap();
    if interval_width > 0 {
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
