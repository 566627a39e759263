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
