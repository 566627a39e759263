//! The text of a result file, read through a window of bounded size.
//!
//! The window always reaches to the end of the file or beyond the longest line that is allowed, so
//! a reader never has to ask for the rest of a line or a record.

use std::io::Read;

use super::collector::RunCollector;
use super::limits::{FILE_BYTES, GAP_BYTES, GAP_LINES, GAP_ZEROS, LINE_BYTES, MIB};
use crate::failure::{Context, Failure, Result};
use crate::text::TextDecoder;

/// The first bytes of compressed files, and the names of their formats.
const COMPRESSED: [(&[u8], &str); 4] =
    [(b"\x1f\x8b", "gzip"), (b"\xfd7zXZ", "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"PK\x03\x04", "zip")];
pub(crate) const GIVE_RESULTS: &str = "give the records of --json or --output, or a saved table";

pub(crate) struct ResultText<'a> {
    /// This is `None` once the file has ended.
    source: Option<&'a mut dyn Read>,
    decoder: TextDecoder,
    bytes_read: u64,
    text: String,
    /// How much of `text` has been consumed.
    position: usize,
    gap: Gap,
}

/// What has been consumed since the collector last got a result.
#[derive(Default)]
struct Gap {
    results_before: usize,
    bytes: usize,
    lines: usize,
}

impl<'a> ResultText<'a> {
    pub(crate) fn new(source: &'a mut dyn Read) -> Self {
        let (decoder, gap) = Default::default();
        Self { source: Some(source), decoder, bytes_read: 0, text: String::new(), position: 0, gap }
    }

    /// Returns the text from the current position on. It is empty only at the end of the file.
    pub(crate) fn window(&mut self, runs: &RunCollector) -> Result<&str> {
        if self.source.is_some() && self.text.len() - self.position <= LINE_BYTES {
            self.text.drain(..std::mem::take(&mut self.position));
            self.fill(runs)?;
        }
        Ok(&self.text[self.position..])
    }

    fn fill(&mut self, runs: &RunCollector) -> Result<()> {
        let (mut block, mut zeros) = (Vec::new(), 0);
        while let Some(source) = self.source.as_mut().filter(|_| self.text.len() < 2 * LINE_BYTES) {
            block.clear();
            source
                .take(MIB as u64)
                .read_to_end(&mut block)
                .cannot(format_args!("read {}", runs.file.name))?;
            let compressed = COMPRESSED.iter().find(|(magic, _)| block.starts_with(magic));
            if let Some((_, format)) = compressed.filter(|_| self.bytes_read == 0) {
                return Err(runs.error(format_args!("this is a {format} file")).cure("unpack it first"));
            }
            self.bytes_read += block.len() as u64;
            check_size(&runs.file.name, self.bytes_read)?;
            let text = self.decoder.decode(&block);
            zeros = if text.is_empty() { zeros + block.len() } else { 0 };
            if zeros > GAP_ZEROS {
                let cause =
                    format!("{} has more than {} MiB of zeros in a row", runs.file.name, GAP_ZEROS / MIB);
                return Err(Failure::new(cause).cure(GIVE_RESULTS));
            }
            self.text += &text;
            if block.len() < MIB {
                self.text += &self.decoder.finish();
                self.source = None;
            }
        }
        Ok(())
    }

    /// Moves past `length` bytes of the window, and counts their lines.
    pub(crate) fn consume(&mut self, length: usize, runs: &mut RunCollector) -> Result<()> {
        let lines = memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.position..][..length]).count();
        self.position += length;
        runs.line += lines;
        if runs.results > self.gap.results_before {
            self.gap = Gap { results_before: runs.results, ..Gap::default() };
        } else {
            self.gap.bytes += length;
            self.gap.lines += lines;
        }
        if self.gap.bytes > GAP_BYTES || self.gap.lines > GAP_LINES {
            let cause =
                format!("no result in more than {GAP_LINES} lines or {} MiB of text", GAP_BYTES / MIB);
            return Err(runs.error(cause).cure("remove what is not a result, or give another file"));
        }
        runs.check_counts()
    }
}

pub(crate) fn check_size(name: &str, bytes: u64) -> Result<()> {
    if bytes <= FILE_BYTES {
        return Ok(());
    }
    let cause = format!("{name} is larger than {} GiB", FILE_BYTES >> 30);
    Err(Failure::new(cause).cure("split it between runs, or remove its intervals"))
}

/// Returns the first line of a window, with its line end.
pub(crate) fn first_line<'a>(window: &'a str, runs: &RunCollector) -> Result<&'a str> {
    let line = window.split_inclusive('\n').next().unwrap_or_default();
    if line.len() > LINE_BYTES { Err(too_long("line", runs)) } else { Ok(line) }
}

pub(crate) fn too_long(what: &str, runs: &RunCollector) -> Failure {
    runs.error(format_args!("this {what} is longer than {} MiB", LINE_BYTES / MIB)).cure(GIVE_RESULTS)
}
