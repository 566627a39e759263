//! A file of results. What it holds is replaced only when there is something to replace it with,
//! because a typing mistake must not cost a baseline.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::record::Record;
use crate::results::writer_lock;
use crate::util::failure::{Context, Result, Status};

pub struct OutputFile {
    file: File,
    path: PathBuf,
    holds_old_results: bool,
}

impl OutputFile {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = File::options().write(true).create(true).truncate(false).open(path);
        let file = opened.cannot(format_args!("create {}", path.display()))?;
        let holds_old_results =
            file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
        Ok(Self { file, path: path.into(), holds_old_results })
    }

    /// Appends the `bytes` that stand for `record`, in one write. A usage error replaces nothing.
    pub fn write(&mut self, record: &Record, bytes: &[u8]) -> Result<()> {
        if self.holds_old_results
            && matches!(record, Record::Summary(summary) if summary.status == Status::USAGE)
        {
            return Ok(());
        }
        writer_lock::take(&self.file, record);
        let emptied = if std::mem::take(&mut self.holds_old_results) { self.file.set_len(0) } else { Ok(()) };
        emptied
            .and_then(|()| self.file.write_all(bytes))
            .cannot(format_args!("write {}", self.path.display()))
    }

    pub fn can_be_rewritten(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.is_file())
    }

    /// Writes `bytes` in place of all from `offset` on. To a pipe they are only appended.
    pub fn rewrite_from(&mut self, offset: u64, record: &Record, bytes: &[u8]) -> Result<()> {
        if !self.can_be_rewritten() || self.holds_old_results {
            return self.write(record, bytes);
        }
        let resized = self.file.set_len(offset + bytes.len() as u64);
        let placed = resized.and_then(|()| self.file.seek(SeekFrom::Start(offset)));
        placed.cannot(format_args!("write {}", self.path.display()))?;
        self.write(record, bytes)
    }
}
