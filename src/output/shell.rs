//! Commands as text that a shell turns back into the same words.

use crate::text::printable;

pub(crate) fn one_line(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| quote(word))).join(" ")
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
