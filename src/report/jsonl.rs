//! JSON Lines: each record in one write, as it happens, so that a crash costs one line at most.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use super::record::Record;
use super::{Raw, Sink};
use crate::failure::{Context, Result};
use crate::text::say;

pub enum JsonLines {
    Stdout,
    File(File, PathBuf),
}

impl JsonLines {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self::File(File::create(path).cannot(format_args!("create {}", path.display()))?, path.into()))
    }
}

impl Sink for JsonLines {
    fn record(&mut self, record: &Record, _: Raw<'_>) -> Result<()> {
        let line = serde_json::to_string(record).cannot("write a record")?;
        match self {
            Self::Stdout => say(line),
            Self::File(file, path) => {
                file.write_all((line + "\n").as_bytes()).cannot(format_args!("write {}", path.display()))?
            }
        }
        Ok(())
    }

    fn raw_fd(&self) -> Option<RawFd> {
        if let Self::File(file, _) = self { Some(file.as_raw_fd()) } else { None }
    }
}
