//! Commands as text that a shell turns back into the same words.

use super::page::{WIDTH, columns};
use crate::text::printable;

const INDENT: &str = "  ";
const CONTINUATION_INDENT: &str = "      ";
/// A line must keep room for a space and a backslash.
const ROOM: usize = WIDTH - 2;

pub(crate) fn one_line(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| quote(word))).join(" ")
}

/// Breaks a command into lines that end in backslashes. An option stays with its value if they fit.
pub(crate) fn wrapped(words: &[String]) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), INDENT.to_owned());
    for group in words.chunk_by(|one, next| one.starts_with('-') && !next.starts_with('-')) {
        for (at, word) in group.iter().enumerate() {
            if line != INDENT {
                let next = if at == 0 { one_line(group) } else { quote(word) };
                line.push(' ');
                if columns(&line) + columns(&next) > ROOM {
                    lines.push(std::mem::replace(&mut line, CONTINUATION_INDENT.into()) + "\\");
                }
            }
            let (mut piece, is_too_wide) = (String::new(), columns(&line) + columns(&quote(word)) > ROOM);
            for character in word.chars() {
                piece.push(character);
                if is_too_wide && columns(&line) + columns(&quote(&piece)) > ROOM {
                    // The word goes on in the first column, because a space would end it.
                    piece.pop();
                    lines.push(std::mem::take(&mut line) + &quote(&piece) + "\\");
                    piece = character.into();
                }
            }
            line += &quote(&piece);
        }
    }
    lines.push(line);
    lines
}

fn quote(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "%+,-./:=@_".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else if printable(word) == word {
        format!("'{}'", word.replace('\'', r"'\''"))
    } else {
        let escape =
            |byte: u8| if is_plain(byte.into()) { char::from(byte).into() } else { format!("\\{byte:03o}") };
        format!("$'{}'", String::from_iter(word.bytes().map(escape)))
    }
}
