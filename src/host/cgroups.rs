//! The control groups that this process is in.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    V1,
    V2,
}

/// The folders of our groups for `controller`, and of all groups above them.
pub(crate) fn folders(controller: &str) -> Vec<(PathBuf, Version)> {
    let mut folders = Vec::new();
    for line in std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (folder, version) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", path] => (format!("/sys/fs/cgroup{path}"), Version::V2),
            [_, controllers, path] if controllers.split(',').any(|name| name == controller) => {
                (format!("/sys/fs/cgroup/{controller}{path}"), Version::V1)
            }
            _ => continue,
        };
        let groups = Path::new(&folder).ancestors().take_while(|group| group.starts_with("/sys/fs/cgroup"));
        folders.extend(groups.map(|group| (group.to_owned(), version)));
    }
    folders
}
