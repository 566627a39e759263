//! The lab's soft-RoCE adapters. Each has the name of its network device, in the first namespace.

use super::slot;
use super::tools::command;
use crate::failure::Result;
use crate::host::net;

/// What the name of the second device of a veth pair has after that of the first.
const SECOND: &str = "b";

/// One adapter on a dummy device, or two on a veth pair.
#[derive(Clone)]
pub(super) struct Adapters {
    pub first: String,
    pub second: Option<String>,
}

impl Adapters {
    pub(crate) fn single(name: String) -> Self {
        Self { first: name, second: None }
    }

    pub(crate) fn pair(name: String) -> Self {
        Self { second: Some(format!("{name}{SECOND}")), first: name }
    }

    /// Those of all labs, including labs that were killed.
    pub(crate) fn all() -> Result<Vec<Self>> {
        let names = net::device_names()?;
        let with_second = |name: &String| {
            let pair = Self::pair(name.clone());
            if pair.names().all(|name| names.contains(name)) { pair } else { Self::single(pair.first) }
        };
        Ok(names.iter().filter(|name| slot::is_lab_device(name)).map(with_second).collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        [&self.first].into_iter().chain(&self.second)
    }

    /// Whether they have lost their addresses, and so can serve a new link. They are never switched off instead,
    /// because recent soft-RoCE does not recover from that.
    pub(crate) fn are_idle(&self) -> bool {
        let entries = nix::ifaddrs::getifaddrs().into_iter().flatten();
        let mut addresses = entries.filter(|it| it.interface_name == self.first).filter_map(|it| it.address);
        addresses.all(|address| address.as_link_addr().is_some())
    }

    /// Gives each network device its adapter, unless it has one from an earlier link.
    pub(crate) fn attach(&self) -> Result<()> {
        let mut missing = self.names().filter(|name| !has_adapter(name));
        missing
            .try_for_each(|name| command(&format!("rdma link add {name} type rxe netdev {name}")).map(drop))
    }

    /// rds_rdma must not be loaded. When an adapter is removed it frees its regions later, without making the
    /// removal wait, and so may use freed memory. That has locked up Linux 6.12.
    pub(crate) fn delete(&self) -> Result<()> {
        for name in self.names().filter(|name| has_adapter(name)) {
            command(&format!("rdma link delete {name}"))?;
        }
        command(&format!("ip link delete {}", self.first)).map(drop)
    }
}

pub(super) fn has_adapter(name: &str) -> bool {
    std::path::Path::new("/sys/class/infiniband").join(name).exists()
}
