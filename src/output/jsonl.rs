//! JSON Lines: each record in one write, as it happens, so that a crash costs one line at most.

use std::path::Path;

use super::file::{self, Flushing, OutputFile};
use super::{Raw, Sink};
use crate::failure::{Context, Result};
use crate::record::Record;
use crate::results::writer_lock;
use crate::text::say;

pub(crate) enum JsonLines {
    Stdout(Flushing),
    File(OutputFile),
}

impl JsonLines {
    pub(crate) fn stdout() -> Self {
        Self::Stdout(Flushing::default())
    }

    pub(crate) fn create(path: &Path) -> Result<Self> {
        OutputFile::open(path).map(Self::File)
    }
}

impl Sink for JsonLines {
    fn begin(&mut self) -> Result<()> {
        if let Self::File(file) = self { file.begin() } else { Ok(()) }
    }

    fn record(&mut self, record: &Record, _: Raw<'_>) -> Result<()> {
        let line = serde_json::to_string(record).cannot("write a record")?;
        match self {
            Self::Stdout(flushing) => {
                writer_lock::take(std::io::stdout(), record);
                say(line);
                if flushing.is_due_after(record) {
                    file::sync(std::io::stdout()).cannot("write standard output")?;
                }
            }
            Self::File(file) => file.append(record, (line + "\n").as_bytes())?,
        }
        Ok(())
    }
}
