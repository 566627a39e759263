//! What `compare` found: as a table with a line for each figure, as one that fits a commit message, or as
//! Markdown for a review.

use std::iter::once;

use super::markdown::{self, Align, code};
use super::text_report::page::{TextPage, WIDTH, columns};
use crate::results::ResultFile;
use crate::results::assessment::{Assessment, Row, Scope, Section, Verdict};
use crate::results::metric::Metric;
use crate::stats::sample::Percent;
use crate::util::text::printable;

const WIDEST_COLUMN: usize = 200;
const NO_RUN: &str = "no sound run to compare";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Scripts read its lines, columns and words, so those of the first release stay.
    Plain,
    Narrow,
    Markdown,
}

/// Says which file is A and which is B.
pub fn legend(files: &[ResultFile; 2], style: Style) -> String {
    let line = |(letter, file): (&str, &ResultFile)| {
        let kernel = file.runs.iter().find_map(|run| run.start.local.kernel.as_deref());
        let about = Vec::from_iter([Some(file.name.as_str()), file.label(), kernel].into_iter().flatten());
        match style {
            Style::Plain => format!("{letter}{}\n", printable(&about.join(", "))),
            Style::Narrow => {
                let mut page = TextPage::default();
                page.hanging(letter, &about.join(", "));
                page.finish()
            }
            Style::Markdown => format!("- {letter}{}\n", code(&about.join(", "))),
        }
    };
    ["A: ", "B: "].into_iter().zip(files).map(line).collect()
}

pub fn table(assessment: &Assessment, style: Style) -> String {
    match style {
        Style::Plain => plain(assessment),
        Style::Narrow => narrow(assessment),
        Style::Markdown => markdown(assessment),
    }
}

/// Returns what follows the name of a section.
pub fn scope_words(scope: Scope) -> String {
    match scope {
        Scope::Point { runs: [before, after] } => format!("runs {before}:{after}"),
        Scope::GeometricMean { points } => format!("geometric mean of {points} points"),
    }
}

/// Sets a change against the noise, and adds the answer where that does not give it. A change that passes
/// only its own test, and not that of all figures together, is called neither beyond the noise nor within it.
pub fn remark(Row { change, verdict, is_beyond_noise }: &Row, threshold: Percent) -> String {
    let direction = if change.percent_worse() > 0.0 { Verdict::Worse } else { Verdict::Better };
    match verdict {
        _ if change.uncertainty.is_none() => "too few runs to tell".into(),
        Verdict::Better | Verdict::Worse => format!("{verdict}, beyond the noise"),
        Verdict::Unchanged if *is_beyond_noise => {
            format!("{direction}, beyond the noise, but unchanged within {threshold}")
        }
        Verdict::Unchanged if change.is_noise_by_itself() => {
            format!("within the noise, and unchanged within {threshold}")
        }
        Verdict::Unchanged => format!("unchanged within {threshold}"),
        Verdict::CannotTell { .. } if change.is_noise_by_itself() => {
            format!("within the noise, but {verdict}")
        }
        Verdict::CannotTell { .. } => verdict.to_string(),
    }
}

/// The geometric means and the conclusions follow the table, after an empty line.
fn plain(assessment: &Assessment) -> String {
    let (points, means): (Vec<_>, Vec<_>) =
        assessment.sections.iter().partition(|section| matches!(section.scope, Scope::Point { .. }));
    let rows = || {
        let headings = ["point", "runs", "", "A", "B", "change", ""].map(String::from);
        once(headings).chain(points.iter().flat_map(|section| rows_of_point(section, assessment.threshold)))
    };
    let [w0, w1, w2, w3, w4, w5, _] = widths(rows(), |cell| cell.chars().count().min(WIDEST_COLUMN));
    let mut text = String::new();
    for [point, runs, metric, before, after, change, remark] in rows() {
        let line = format!(
            "{point:w0$}  {runs:>w1$}  {metric:w2$}  {before:>w3$}  {after:>w4$}  {change:>w5$}  {remark}"
        );
        text += &format!("{}\n", line.trim_end());
    }
    let mut page = TextPage::default();
    write_sections(&mut page, &means, None);
    page.gap();
    assessment.conclusions().iter().for_each(|sentence| page.line(sentence));
    let advice = assessment.advice_on_single_runs().map(|advice| format!("\n{advice}\n"));
    text + "\n" + &page.finish() + &advice.unwrap_or_default()
}

/// The cells are made once to be measured and again to be written, since those of a large mesh are too many to keep.
fn widths<const N: usize>(rows: impl Iterator<Item = [String; N]>, width: fn(&str) -> usize) -> [usize; N] {
    rows.fold([0; N], |widest, row| std::array::from_fn(|at| widest[at].max(width(&row[at]))))
}

fn rows_of_point(section: &Section, threshold: Percent) -> Vec<[String; 7]> {
    let Scope::Point { runs: [old, new] } = section.scope else { return Vec::new() };
    let cells = |row @ Row { change, .. }: &Row| {
        let ([before, after], metric) = (change.show_sides(), change.metric.full_name());
        [String::new(), String::new(), metric, before, after, change.show_percent(), remark(row, threshold)]
    };
    let mut rows = Vec::from_iter(section.rows.iter().map(cells));
    if rows.is_empty() {
        rows.push(["", "", "", "-", "-", "-", NO_RUN].map(String::from));
    }
    (rows[0][0], rows[0][1]) = (printable(&section.name), format!("{old}:{new}"));
    rows
}

fn narrow(assessment: &Assessment) -> String {
    let mut page = TextPage::default();
    let headings = ["", "A", "B", "change", ""].map(String::from);
    write_sections(&mut page, &Vec::from_iter(&assessment.sections), Some(headings));
    page.gap();
    assessment.closing_sentences().iter().for_each(|sentence| page.line(sentence));
    page.finish()
}

/// Gives the name of each section a line of its own, which leaves room for its figures within [`WIDTH`].
fn write_sections(page: &mut TextPage, sections: &[&Section], headings: Option<[String; 5]>) {
    let cells = |Row { change, verdict, .. }: &Row| {
        let metric = if change.metric == Metric::CorrectedP99 {
            "corr. p99".into()
        } else {
            change.metric.full_name()
        };
        let [before, after] = change.show_sides();
        [metric, before, after, change.show_percent(), verdict.to_string()]
    };
    let rows = sections.iter().flat_map(|section| &section.rows);
    let widths = widths(rows.map(cells).chain(headings.clone()), |cell| columns(cell).min(WIDTH));
    let gap = if widths.iter().sum::<usize>() + 2 * widths.len() <= WIDTH { "  " } else { " " };
    let [w0, w1, w2, w3, _] = widths;
    let means = sections.iter().flat_map(|section| &section.rows).filter(|row| row.change.sides.is_none());
    let widest_interval = means.map(|row| row.change.show_interval().len()).max().unwrap_or(0).min(WIDTH);
    let w1 = w1.max(widest_interval.saturating_sub(gap.len() + w2));
    let write =
        |page: &mut TextPage, [metric, before, after, change, verdict]: [String; 5], interval: &str| {
            // A mean over points has its interval in the place of the two sides.
            let sides =
                if interval.is_empty() { format!("{before:>w1$}{gap}{after:>w2$}") } else { interval.into() };
            let figures = format!("{metric:w0$}{gap}{sides:>0$}{gap}{change:>w3$}", w1 + gap.len() + w2);
            let line = format!("{figures}{gap}{verdict}");
            if gap.len() + columns(&line) <= WIDTH {
                page.hanging(gap, &line);
            } else {
                page.hanging(gap, &figures);
                page.hanging(gap, &format!("{verdict:>0$}", WIDTH - gap.len()));
            }
        };
    headings.into_iter().for_each(|headings| write(page, headings, ""));
    for Section { name, scope, rows } in sections {
        let is_mean = matches!(scope, Scope::GeometricMean { .. });
        let has_intervals = is_mean && rows.iter().any(|row| row.change.uncertainty.is_some());
        if is_mean {
            page.gap();
        }
        let intervals = if has_intervals { ", with 95% intervals" } else { "" };
        page.line(&format!("{name}, {}{intervals}", scope_words(*scope)));
        if rows.is_empty() {
            page.hanging(gap, NO_RUN);
        }
        for row in rows {
            write(page, cells(row), &if is_mean { row.change.show_interval() } else { String::new() });
        }
    }
}

/// The geometric means come first, since a reviewer may read no further.
fn markdown(assessment: &Assessment) -> String {
    let mut sections = Vec::from_iter(&assessment.sections);
    sections.sort_by_key(|section| matches!(section.scope, Scope::Point { .. }));
    let rows = sections.into_iter().flat_map(|section| {
        let mut rows = Vec::from_iter(section.rows.iter().map(markdown_row));
        if rows.is_empty() {
            rows.push(["", "", "", "", "", "", NO_RUN].map(String::from));
        }
        rows[0][0] = format!("{}, {}", code(&section.name), scope_words(section.scope));
        rows
    });
    let [left, right] = [Align::Left, Align::Right].map(|align| move |heading| (heading, align));
    let columns = [
        left("point"),
        left("figure"),
        right("A"),
        right("B"),
        right("change"),
        right("95% interval"),
        left("verdict"),
    ];
    format!("{}\n{}\n", markdown::table(columns, rows), assessment.closing_sentences().join("\n"))
}

fn markdown_row(Row { change, verdict, .. }: &Row) -> [String; 7] {
    let stress = if matches!(verdict, Verdict::Better | Verdict::Worse) { "**" } else { "" };
    let ([before, after], verdict) = (change.show_sides(), format!("{stress}{verdict}{stress}"));
    [
        String::new(),
        change.metric.full_name(),
        before,
        after,
        change.show_percent(),
        change.show_interval(),
        verdict,
    ]
}
