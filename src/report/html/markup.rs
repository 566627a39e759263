//! The lists and tables that the parts of the page share. Each is left out when it would be empty.

use maud::{Markup, html};

const MOST_ROWS: usize = 500;

pub(crate) fn section(title: &str, body: Markup) -> Markup {
    html! { @if !body.0.is_empty() { section { h2 { (title) } (body) } } }
}

/// Lists the first `most` items, and says how many more there are.
pub(crate) fn list(class: &str, items: impl IntoIterator<Item = String>, most: usize) -> Markup {
    let mut items = items.into_iter().peekable();
    html! { @if items.peek().is_some() {
        ul class=(class) {
            @for item in items.by_ref().take(most) { li { (item) } }
            @if let more @ 1.. = items.count() { li { "and " (more) " more" } }
        }
    } }
}

/// Lists names with their values, leaving out those whose value is empty.
pub(crate) fn definitions<'a>(values: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    let values = values.into_iter().filter(|(_, value)| !value.is_empty());
    html! { dl { @for (name, value) in values { div { dt { (name) } dd { (value) } } } } }
}

/// Lists facts one under another, with their labels in a column.
pub(crate) fn listed_facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    let facts = facts.into_iter().filter(|(_, text)| !text.is_empty());
    html! { dl.facts { @for (label, text) in facts { dt { (label) } @for line in text.lines() { dd { (line) } } } } }
}

/// Shows lines as they are. The page spells out control characters, so an element ends each line.
pub(crate) fn verbatim<'a>(title: &str, lines: impl IntoIterator<Item = &'a str>) -> Markup {
    let mut lines = lines.into_iter().peekable();
    html! { @if lines.peek().is_some() {
        details.more open { summary { (title) } pre { @for line in lines { (line) br; } } }
    } }
}

/// Evidence has columns of text, so its lines scroll on a narrow screen where others would wrap.
pub(crate) fn evidence_block(text: &str) -> Markup {
    html! { @if !text.is_empty() { div.evidence { (verbatim("Evidence", text.lines())) } } }
}

/// Draws a table whose first `names` columns are aligned left. Empty columns are left out.
pub(crate) fn table(headings: &[&str], names: usize, rows: &[Vec<String>]) -> Markup {
    let used = Vec::from_iter((0..headings.len()).filter(|&at| rows.iter().any(|row| !row[at].is_empty())));
    let class = |at: usize| (at < names).then_some("name");
    html! { @if !rows.is_empty() {
        div.scroll { table {
            tr { @for &at in &used { th class=[class(at)] { (headings[at]) } } }
            @for row in rows.iter().take(MOST_ROWS) {
                tr { @for &at in &used { td class=[class(at)] { (row[at]) } } }
            }
        } }
        @if rows.len() > MOST_ROWS { p.aside { "The first " (MOST_ROWS) " of " (rows.len()) " rows." } }
    } }
}
