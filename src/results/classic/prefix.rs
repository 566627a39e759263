//! What parallel shells and loggers put before a line: the name of a host, and the time.

use std::net::Ipv6Addr;

use super::message::TAG;
use crate::results::limits::NAME_BYTES;

/// `grep` puts the name of a file where a parallel shell puts that of a host.
const FILE_ENDINGS: [&str; 3] = [".log", ".out", ".txt"];

/// Takes `NAME:` out of a line, if it comes first or right after a time.
pub(crate) fn split_host<'a>(words: &[&'a str]) -> Option<(&'a str, Vec<&'a str>)> {
    let name_at = |at: usize| Some((at, name_in(words.get(at)?)?));
    let (at, name) = name_at(0).or_else(|| name_at(words.iter().position(|word| is_time(word))? + 1))?;
    Some((name, [&words[..at], &words[at + 1..]].concat()))
}

fn name_in(word: &str) -> Option<&str> {
    let name = word.strip_suffix(':').filter(|name| word != TAG && (1..=NAME_BYTES).contains(&name.len()))?;
    let is_name = name.chars().all(|it| it.is_ascii_alphanumeric() || "._-@/".contains(it));
    (is_name || name.parse::<Ipv6Addr>().is_ok()).then_some(name)
}

/// Whether a line begins as programs begin their errors: with a name in lower case, and a colon.
pub(crate) fn names_a_program(words: &[&str]) -> bool {
    let name = words.first().and_then(|word| name_in(word));
    name.is_some_and(|name| name.starts_with(|it: char| it.is_ascii_lowercase()))
}

pub(crate) fn is_file_name(name: &str) -> bool {
    name.contains('/') || FILE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether the words are such as a logger writes: they hold a time, or end in `:`, `]` or `|`.
pub(crate) fn is_margin(words: &[&str]) -> bool {
    words.last().is_none_or(|last| last.ends_with([':', ']', '|'])) || words.iter().any(|word| is_time(word))
}

/// Whether a word holds a time of day, such as `9:41`. The port of an address has too many digits.
pub(crate) fn is_time(word: &str) -> bool {
    let Some((hours, minutes)) = word.split_once(':') else { return false };
    hours.ends_with(|it: char| it.is_ascii_digit())
        && minutes.bytes().take_while(u8::is_ascii_digit).count() == 2
}
