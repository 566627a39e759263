//! The little Markdown that `compare` writes. Text from a file goes through [`code`], and stays text.

use crate::output::table::Align;
use crate::text::printable;

/// Writes `text` as code spans, in which nothing is markup, a link or a mention. A bar would end a
/// table's cell even there, so bars stand escaped between the spans.
pub(crate) fn code(text: &str) -> String {
    let span = |part: &str| {
        let longest = part.split(|character| character != '`').map(str::len).max().unwrap_or(0);
        let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
        if part.is_empty() { String::new() } else { format!("{fence}{pad}{part}{pad}{fence}") }
    };
    Vec::from_iter(printable(text).split('|').map(span)).join("\\|")
}

pub(crate) fn table<const N: usize>(
    columns: [(&str, Align); N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let headings = columns.map(|(heading, _)| heading.to_owned());
    let rules = columns.map(|(_, align)| if let Align::Left = align { ":--" } else { "--:" }.to_owned());
    [headings, rules].into_iter().chain(rows).map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_can_leave_neither_its_span_nor_its_cell() {
        assert_eq!(code("<b>*x*</b> @y"), "`<b>*x*</b> @y`");
        assert_eq!(code("``a`"), "``` ``a` ```");
        assert_eq!(code("a\\||b\n"), r"`a\`\|\|`b\n`");
    }
}
