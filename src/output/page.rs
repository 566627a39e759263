//! Lines of plain text. Prose is wrapped at [`WIDTH`], and no line can steer a terminal.

use unicode_width::UnicodeWidthChar;

use crate::text::printable;

pub(crate) const WIDTH: usize = 72;
/// The width of the names in [`TextPage::field`], with their indent.
const NAME_WIDTH: usize = 14;

#[derive(Default)]
pub(crate) struct TextPage {
    text: String,
}

impl TextPage {
    pub(crate) fn finish(self) -> String {
        self.text
    }

    /// Leaves one empty line, unless there is one already or the page is empty.
    pub(crate) fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// It is not underlined with dashes, which `git am` takes for the end of a message.
    pub(crate) fn heading(&mut self, title: &str) {
        self.paragraph(title);
        self.line(&"=".repeat(columns(title).min(WIDTH)));
        self.gap();
    }

    pub(crate) fn paragraph(&mut self, text: &str) {
        self.gap();
        self.line(text);
    }

    pub(crate) fn line(&mut self, text: &str) {
        self.hanging("", text);
    }

    pub(crate) fn item(&mut self, text: &str) {
        self.hanging("  - ", text);
    }

    /// Writes a name and its value, unless the value is empty.
    pub(crate) fn field(&mut self, name: &'static str, value: &str) {
        if !value.is_empty() {
            self.hanging(&format!("{:NAME_WIDTH$}", format!("  {name} ")), value);
        }
    }

    /// Writes a field for each line of each text.
    pub(crate) fn fields(&mut self, facts: impl IntoIterator<Item = (&'static str, String)>) {
        for (label, text) in facts {
            text.lines().for_each(|line| self.field(label, line));
        }
    }

    /// Writes one line however long it is, for what is searched for, given to a program or pasted into a shell.
    pub(crate) fn verbatim(&mut self, lead: &str, text: &str) {
        self.text += format!("{lead}{}", printable(text)).trim_end();
        self.text.push('\n');
    }

    /// Quotes lines of a kernel's log.
    pub(crate) fn log<'a>(&mut self, lines: impl IntoIterator<Item = &'a str>) {
        lines.into_iter().for_each(|line| self.verbatim("  | ", line));
    }

    /// Writes the first `most` texts as items, and says how many more there are.
    pub(crate) fn items(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>, most: usize) {
        let mut texts = texts.into_iter();
        texts.by_ref().take(most).for_each(|text| self.item(text.as_ref()));
        if let more @ 1.. = texts.count() {
            self.item(&format!("and {more} more"));
        }
    }

    /// Writes `text` after a `lead` of our own, and indents its further lines as far. Lines break at
    /// spaces, and within a word only if that is wider than a line.
    pub(crate) fn hanging(&mut self, lead: &str, text: &str) {
        let (text, mut lead) = (printable(text), lead[..fitting(lead, WIDTH / 2)].to_owned());
        let mut rest = text.trim_end();
        while !rest.is_empty() {
            let fits = fitting(rest, WIDTH - columns(&lead));
            let at_word_end = fits == rest.len() || rest[fits..].starts_with(' ');
            let space = rest[..fits].rfind(' ').filter(|space| *space > 0 && !at_word_end);
            let (line, after) = rest.split_at(space.unwrap_or(fits));
            self.text += format!("{lead}{line}").trim_end();
            self.text.push('\n');
            (rest, lead) = (after.trim_start_matches(' '), " ".repeat(columns(&lead)));
        }
    }
}

/// The columns that `text` takes on a terminal.
pub(crate) fn columns(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

/// Returns the length in bytes of as much of `text` as fits in `width` columns.
fn fitting(text: &str, width: usize) -> usize {
    let mut used = 0;
    let overflows = |character: char| {
        used += columns(character.encode_utf8(&mut [0; 4]));
        used > width
    };
    text.find(overflows).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_fits_and_loses_only_spaces(text in "([a-z]{0,90}|[ \t\n\x1bé漢]{0,50}){0,6}") {
            let mut page = TextPage::default();
            page.hanging("   ", &text);
            let wrapped = page.finish();
            prop_assert!(wrapped.lines().all(|line| columns(line) <= WIDTH && !line.ends_with(' ')));
            prop_assert_eq!(wrapped.replace([' ', '\n'], ""), printable(&text).replace(' ', ""));
        }
    }
}
