//! Whether this kernel has RDS, and its module parameters and sysctls. Reading these loads no module and resets
//! no connection.

use std::collections::BTreeMap;
use std::path::Path;

use super::attributes::{list, read};

const MODULES: [&str; 3] = ["rds", "rds_tcp", "rds_rdma"];
/// This keeps a host's description well within one message of the control connection.
const MOST_SETTINGS: usize = 100;

pub(crate) fn module_parameters(sysfs: &Path) -> BTreeMap<String, String> {
    let of_module = |module: &&str| settings(&sysfs.join("module").join(module).join("parameters"), module);
    MODULES.iter().flat_map(of_module).take(MOST_SETTINGS).collect()
}

pub(crate) fn sysctls(procfs: &Path) -> BTreeMap<String, String> {
    settings(&procfs.join("sys/net/rds"), "net.rds").into_iter().take(MOST_SETTINGS).collect()
}

/// Reads a file, or all those under a folder, whose names then continue `name` with dots.
fn settings(path: &Path, name: &str) -> BTreeMap<String, String> {
    if !path.is_dir() {
        return read(path).map(|value| (name.into(), value)).into_iter().collect();
    }
    list(path).iter().flat_map(|entry| settings(&path.join(entry), &format!("{name}.{entry}"))).collect()
}

/// Whether RDS is loaded or built in. Opening a socket to find out could load it. Unlike /sys/module, this list
/// also has what is built in, and it is there in every namespace.
pub(crate) fn has_rds() -> bool {
    let protocols = std::fs::read_to_string("/proc/net/protocols").unwrap_or_default();
    protocols.lines().any(|line| line.starts_with("RDS "))
}

#[cfg(test)]
mod tests {
    use super::super::attributes::tree;
    use super::*;

    #[test]
    fn settings_have_the_names_by_which_they_are_set() {
        let root = tree(&[
            ("module/rds_rdma/parameters/rds_ib_retry_count", "7"),
            ("module/other/parameters/debug", "1"),
            ("sys/net/rds/max_unacked_packets", "8"),
            ("sys/net/rds/tcp/rds_tcp_sndbuf", "1\t2"),
        ]);
        let shown = |settings| format!("{settings:?}");
        assert_eq!(shown(module_parameters(root.path())), r#"{"rds_rdma.rds_ib_retry_count": "7"}"#);
        assert_eq!(
            shown(sysctls(root.path())),
            r#"{"net.rds.max_unacked_packets": "8", "net.rds.tcp.rds_tcp_sndbuf": "1 2"}"#
        );
    }
}
