//! Text on its way from a file or to a terminal.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

static FIRST_STDOUT_ERROR: OnceLock<String> = OnceLock::new();

/// Makes text from a peer or a file safe to print: one line, with everything that could steer a
/// terminal escaped. Applying it twice changes nothing.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            let _ = write!(safe, "{}", character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Turns the bytes of a file into text with `\n` line ends. The file is UTF-8 unless a byte-order
/// mark says otherwise.
pub(crate) fn decode(bytes: Vec<u8>) -> String {
    let mut text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
    drop_litter(&mut text);
    unify_line_ends(text)
}

/// Does what [`decode`] does, for a file that is read in blocks.
pub(crate) struct TextDecoder {
    decoder: encoding_rs::Decoder,
    /// Carriage returns at the end of a block wait here, since the next block may complete their line end.
    pending: String,
}

impl Default for TextDecoder {
    fn default() -> Self {
        Self { decoder: encoding_rs::UTF_8.new_decoder(), pending: String::new() }
    }
}

impl TextDecoder {
    pub(crate) fn decode(&mut self, block: &[u8]) -> String {
        let mut text = std::mem::take(&mut self.pending);
        text.reserve(self.decoder.max_utf8_buffer_length(block.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(block, &mut text, false);
        drop_litter(&mut text);
        let returns = text.bytes().rev().take(2).take_while(|byte| *byte == b'\r').count();
        self.pending = text.split_off(text.len() - returns);
        unify_line_ends(text)
    }

    /// Returns what was held back, once the file has ended.
    pub(crate) fn finish(&mut self) -> String {
        unify_line_ends(std::mem::take(&mut self.pending))
    }
}

/// Joining files leaves byte-order marks in the middle, and a crash can leave a block of zeros.
/// Dropping zeros also recovers ASCII text from UTF-16 that has no byte-order mark.
fn drop_litter(text: &mut String) {
    const LITTER: [char; 3] = ['\u{feff}', '\0', '\x1a'];
    // These are their first bytes, which one fast pass over clean text does not find.
    if memchr::memchr3(0xef, 0, 0x1a, text.as_bytes()).is_some() {
        text.retain(|character| !LITTER.contains(&character));
    }
}

fn unify_line_ends(text: String) -> String {
    if memchr::memchr(b'\r', text.as_bytes()).is_some() {
        text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text
    }
}

/// Prints a line on stdout in one write. An error fails the command when it ends.
pub fn say(line: impl Display) {
    check_write(io::stdout().write_all(format!("{line}\n").as_bytes()));
}

/// Takes the result of a write to stdout. The first error is shown at once.
pub(crate) fn check_write(result: io::Result<()>) {
    if let Err(error) = result
        && error.kind() != ErrorKind::BrokenPipe
    {
        let cause = format!("cannot write standard output: {error}");
        if FIRST_STDOUT_ERROR.set(cause.clone()).is_ok() {
            warn_of_loss(cause);
        }
    }
}

pub(crate) fn first_stdout_error() -> Option<&'static String> {
    FIRST_STDOUT_ERROR.get()
}

/// Says that an output can no longer be written, while the command goes on.
pub(crate) fn warn_of_loss(cause: impl Display) {
    warn(printable(&format!("rds-stress: warning: results are being lost: {cause}")));
}

/// Prints a line on stderr in one write, so that lines of several processes do not mix.
pub(crate) fn warn(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Counts a noun, as in "1 task" and "2 tasks".
pub(crate) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_decodes_the_same_wherever_its_blocks_end() {
        let text = "\u{feff}a\r\r\né\r\n\0c\rd\r";
        for bytes in [text.into(), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))] {
            assert_eq!(decode(bytes.clone()), "a\né\nc\nd\n");
            for size in 1..bytes.len() {
                let mut decoder = TextDecoder::default();
                let blocks = String::from_iter(bytes.chunks(size).map(|block| decoder.decode(block)));
                assert_eq!(blocks + &decoder.finish(), "a\né\nc\nd\n", "blocks of {size}");
            }
        }
    }

    #[test]
    fn terminal_escapes_and_line_breaks_are_spelled_out_once() {
        let safe = printable("a\x1b[2J\nb\u{202e}é");
        assert_eq!(safe, r"a\u{1b}[2J\nb\u{202e}é");
        assert_eq!(printable(&safe), safe);
    }
}
