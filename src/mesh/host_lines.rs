//! Splits the text of a host file into words. Every step takes time in proportion to its input.
//!
//! A line is split in two ways. Its *fields* are what white space separates, as Ansible, MPI and
//! genders see it. Its *entries* are what any separator separates, as a plain list sees it.

pub(crate) const QUOTES: &str = "\"'\u{201c}\u{201d}";

/// Splits one line after another into fields, and drops the comments: `#`, and Open MPI's `//` and
/// `/* */`.
#[derive(Default)]
pub(crate) struct FieldSplitter {
    /// The number of the line with a `/*` that has not been closed.
    pub open_comment: Option<usize>,
}

impl FieldSplitter {
    /// White space next to `=`, `+` or `,`, or after `;`, does not end a field.
    pub(crate) fn split(&mut self, mut rest: &str, number: usize) -> Vec<String> {
        let mut fields: Vec<String> = Vec::new();
        loop {
            if self.open_comment.is_some() {
                let Some((_, after)) = rest.split_once("*/") else { return fields };
                (rest, self.open_comment) = (after, None);
            }
            rest = rest.trim_start_matches(is_blank);
            if let Some(after) = rest.strip_prefix("/*") {
                (rest, self.open_comment) = (after, Some(number));
                continue;
            } else if rest.is_empty() || rest.starts_with('#') || rest.starts_with("//") {
                return fields;
            }
            let (field, after) = rest.split_at(field_length(rest));
            // In `a= b=c`, the first attribute has an empty value.
            let continues = |last: &String| {
                field.starts_with(['=', '+', ','])
                    || last.ends_with(['+', ',', ';'])
                    || last.ends_with('=') && !field.contains('=')
            };
            match fields.last_mut() {
                Some(last) if continues(last) => last.push_str(field),
                _ => fields.push(field.into()),
            }
            rest = after;
        }
    }
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
}

/// Brackets and quoted values may hold white space.
fn field_length(text: &str) -> usize {
    let (mut closer, mut previous) = (None, ' ');
    for (at, character) in text.char_indices() {
        match closer {
            Some(wanted) if wanted == character && previous != '\\' => closer = None,
            None if is_blank(character) || character == '#' => return at,
            None if character == '[' => closer = Some(']'),
            None if previous == '=' && matches!(character, '"' | '\'') => closer = Some(character),
            _ => {}
        }
        previous = character;
    }
    text.len()
}

/// Splits a line at separators that are neither in brackets nor next to `=` or `+`.
pub(crate) fn entries(line: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    let (mut in_brackets, mut apart) = (false, true);
    for character in line.chars().take_while(|character| *character != '#') {
        if !in_brackets
            && (is_blank(character) || matches!(character, ',' | ';') || QUOTES.contains(character))
        {
            apart = true;
            continue;
        }
        in_brackets = character == '[' || in_brackets && character != ']';
        match entries.last_mut() {
            Some(entry) if !apart || matches!(character, '=' | '+') || entry.ends_with(['=', '+']) => {
                entry.push(character);
            }
            _ => entries.push(character.into()),
        }
        apart = false;
    }
    entries
}

/// What comes before `=`, or the whole word if it has none.
pub(crate) fn key(word: &str) -> &str {
    word.split_once('=').map_or(word, |(key, _)| key)
}

pub(crate) fn value(word: &str) -> Option<&str> {
    Some(word.split_once('=')?.1.trim_matches(|character| QUOTES.contains(character)))
}

/// The characters of a word that are not part of a range.
fn outside_brackets(word: &str) -> impl Iterator<Item = char> {
    word.split('[').zip(0..).flat_map(|(part, index)| {
        if index == 0 { part } else { part.split_once(']').map_or("", |(_, after)| after) }.chars()
    })
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a word has the form of an IP address, or of a range of them.
pub(crate) fn is_address(word: &str) -> bool {
    let count = |wanted| outside_brackets(word).filter(|character| *character == wanted).count();
    let ipv4 = outside_brackets(word).all(|it| it == '.' || it.is_ascii_digit()) && count('.') == 3;
    !word.contains('=')
        && (ipv4 || count(':') > 1 || super::hosts::literal(word.trim_matches(['[', ']'])).is_some())
}

/// Drops the `:16` of `host:16`, which is a number of processes to MPICH and a port to others.
pub(crate) fn without_count(entry: &str) -> &str {
    match entry.rsplit_once(':') {
        Some((host, count)) if is_number(count) && !outside_brackets(host).any(|it| it == ':') => host,
        _ => entry,
    }
}
