//! Finds the headings that people and scripts put above their tables.
//!
//! A heading holds until the next one. Counters and times of day are removed from it, so that
//! "run 1" and "run 2" stay repeats.

use super::prefix::is_time;

const MOST_WORDS: usize = 12;
/// The messages of either tool are longer than this, or have a label and a colon.
const MOST_PLAIN_WORDS: usize = 6;
const MOST_BYTES: usize = 120;
const DECORATION: [char; 7] = ['#', '=', '-', '*', '[', ']', ':'];
const COUNTERS: [&str; 12] = [
    "run",
    "iteration",
    "iter",
    "repeat",
    "repetition",
    "rep",
    "round",
    "pass",
    "try",
    "trial",
    "attempt",
    "loop",
];
/// One of these with a number is a heading even without a mark, as in `depth 16`.
const SETTINGS: [&str; 12] =
    ["depth", "size", "tasks", "threads", "bytes", "rdma", "tos", "req", "ack", "d", "q", "t"];

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// The line begins with `#`, which can also be the prompt of root's shell.
    Comment,
    /// The line is decorated in another way, or names a setting.
    Marked,
    /// A plain line is a heading only if it has a blank line before it and the run right after it.
    Plain,
}

#[derive(Default)]
pub(crate) struct Headings {
    current: Option<String>,
    candidate: Option<(String, Style)>,
    /// Whether the line before had text on it.
    in_paragraph: bool,
}

impl Headings {
    /// Takes a line that is no part of a run's output.
    pub(crate) fn read(&mut self, line: &str, words: &[&str]) {
        self.candidate.take_if(|(_, style)| *style == Style::Plain);
        let stands_alone = !std::mem::replace(&mut self.in_paragraph, true) && self.candidate.is_none();
        if words.len() > MOST_WORDS || line.len() > MOST_BYTES {
            return;
        }
        let style = if line.starts_with('#') {
            Style::Comment
        } else if is_decorated(line) || names_a_setting(words) {
            Style::Marked
        } else if stands_alone && words.len() <= MOST_PLAIN_WORDS && !line.contains([':', '$']) {
            Style::Plain
        } else {
            return;
        };
        let text = without_counters(line.trim_matches(DECORATION));
        if text.contains(char::is_alphanumeric) {
            self.candidate = Some((text, style));
        }
    }

    pub(crate) fn read_blank_line(&mut self) {
        self.in_paragraph = false;
    }

    /// Says that `#` has turned out to be a prompt, so the line that began with it was a command.
    pub(crate) fn forget_comment(&mut self) {
        self.candidate.take_if(|(_, style)| *style == Style::Comment);
    }

    /// Says that a row has been read. Text between the rows of one table is no heading of the next.
    pub(crate) fn forget_candidate(&mut self) {
        self.candidate = None;
        self.in_paragraph = true;
    }

    /// Says that a run begins here, and returns its heading.
    pub(crate) fn confirm(&mut self) -> Option<&str> {
        self.in_paragraph = true;
        self.current = self.candidate.take().map(|(text, _)| text).or(self.current.take());
        self.current.as_deref()
    }
}

fn is_decorated(line: &str) -> bool {
    let is_between = |(open, close): (char, char)| line.starts_with(open) && line.ends_with(close);
    line.starts_with('=')
        || line.ends_with(':')
        || [('-', '-'), ('*', '*'), ('[', ']')].into_iter().any(is_between)
}

/// Whether a setting with its number is among the first words, as in `depth 16` or `run 2: d=16`.
fn names_a_setting(words: &[&str]) -> bool {
    let parts =
        Vec::from_iter(words.iter().flat_map(|word| word.split(['=', ':'])).filter(|it| !it.is_empty()));
    parts.windows(2).take(3).any(|pair| {
        SETTINGS.iter().any(|setting| pair[0].trim_start_matches('-').eq_ignore_ascii_case(setting))
            && pair[1].starts_with(|it: char| it.is_ascii_digit())
    })
}

fn without_counters(text: &str) -> String {
    let is_count = |word: &str| word == "of" || !word.contains(char::is_alphabetic);
    let mut words = text.split_whitespace().filter(|word| !is_time(word)).peekable();
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let name = word.trim_matches(|it: char| !it.is_alphabetic());
        if COUNTERS.iter().any(|counter| name.eq_ignore_ascii_case(counter)) {
            // This passes over the "2" of "run 2" and the "2 of 5" of "run 2 of 5".
            let has_count =
                word.contains(|it: char| it.is_ascii_digit()) || words.next_if(|it| is_count(it)).is_some();
            if has_count && words.next_if_eq(&"of").is_some() {
                words.next();
            }
        } else if !word.starts_with('#') {
            kept.push(word.trim_end_matches([',', ':']));
        }
    }
    kept.join(" ").trim_matches([' ', '-']).into()
}
