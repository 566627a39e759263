//! Whether two paths lead to one file, by whatever links, and even if it does not exist yet.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path};

/// The kernel follows no more symbolic links than this.
const MOST_LINKS: usize = 40;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FileIdentity {
    device: u64,
    inode: u64,
    /// The name of a file that is yet to be created, in which case the inode is its folder's.
    new_name: Option<OsString>,
}

impl FileIdentity {
    /// There is none for a device such as /dev/null, which any number of options may share, or for a
    /// path at which no file can be created.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        if let Ok(metadata) = fs::metadata(path) {
            return Self::of_existing(&metadata);
        }
        let follow = |link: &path::PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let target = std::iter::successors(path::absolute(path).ok(), follow).take(MOST_LINKS).last()?;
        let folder = Self::of_existing(&fs::metadata(target.parent()?).ok()?)?;
        Some(Self { new_name: Some(target.file_name()?.into()), ..folder })
    }

    pub(crate) fn of_existing(metadata: &Metadata) -> Option<Self> {
        let identity = Self { device: metadata.dev(), inode: metadata.ino(), new_name: None };
        (!metadata.file_type().is_char_device()).then_some(identity)
    }
}
