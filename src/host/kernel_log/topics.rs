//! Which single lines of the kernel's log are of interest. That goes by what a line names and by its
//! level, and never by the wording of one driver.

use std::net::SocketAddr;
use std::path::Path;

use super::kmsg::{Level, LogLine};
use super::syntax;
use crate::host::{attributes, devices};
use crate::record::kernel_log::LogTopic;

/// The devices of this host, by the names that the kernel's messages give them.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeviceNames {
    /// The interfaces that carry the run, their bus addresses and their RDMA devices.
    pub in_use: Vec<String>,
    /// The addresses of all PCI devices.
    pub on_bus: Vec<String>,
}

impl DeviceNames {
    /// `address` is the run's, if there is one run.
    pub(crate) fn read(address: Option<SocketAddr>) -> Self {
        let sysfs = Path::new("/sys");
        let devices = address.map(|address| devices::carrying(address, sysfs)).unwrap_or_default();
        let interfaces = devices.interfaces.into_iter().flat_map(|it| [Some(it.name), it.bus]).flatten();
        let adapters = devices.rdma_ports.into_iter().map(|port| port.device);
        Self {
            in_use: interfaces.chain(adapters).collect(),
            on_bus: attributes::list(sysfs.join("bus/pci/devices")),
        }
    }

    /// What a line is about, if it is a message of its own and of interest.
    pub(crate) fn topic(&self, line: &LogLine) -> Option<LogTopic> {
        let text = &line.text;
        if syntax::is_of_trace(text) || syntax::is_packet_log(text) {
            return None;
        }
        if let Some(topic) = syntax::subject(text) {
            return Some(topic);
        }
        if syntax::names(text).any(|name| self.in_use.iter().any(|used| used == name)) {
            return Some(LogTopic::Link);
        }
        // A device that was not on the bus at the start, such as an adapter that comes back from a
        // reset, is not known to be unused.
        let device = syntax::pci_device(text);
        let is_unknown = device.is_some_and(|device| self.on_bus.iter().all(|known| known != device.address));
        let is_interface = device.is_some_and(|device| device.has_interface);
        let topic = if is_interface { LogTopic::Link } else { LogTopic::Other };
        (is_unknown || line.level <= Level::WARNING).then_some(topic)
    }
}
