//! The small files of sysfs and /proc/sys. One that cannot be read is absent, and never an error.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A host's description travels in one message of the control connection, so its values are short.
const MOST_CHARACTERS: usize = 80;

/// Returns the words of a file with single spaces between them, unless it has none.
pub(crate) fn read(path: impl AsRef<Path>) -> Option<String> {
    shorten(&std::fs::read_to_string(path).ok()?)
}

pub(crate) fn shorten(text: &str) -> Option<String> {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    (!words.is_empty()).then(|| words.chars().take(MOST_CHARACTERS).collect())
}

/// Returns the number that follows `key` at the start of a line.
pub(crate) fn number_after(path: impl AsRef<Path>, key: &str) -> Option<u64> {
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// Parses what a file of one short line says now. Opening it for each reading would cost several times as much.
pub(crate) fn reread<T>(file: &File, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut line = [0; 128];
    let len = file.read_at(&mut line, 0).ok()?;
    parse(str::from_utf8(&line[..len]).ok()?)
}

/// Returns the names in a folder, sorted.
pub(crate) fn list(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
    names.sort();
    names
}

/// Makes a folder with these files, to stand in for a part of /sys or /proc.
#[cfg(test)]
pub(crate) fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
    }
    root
}
