//! The network interfaces and RDMA ports that carry an address.
//!
//! sysfs shows the interfaces of the network namespace that mounted it, which may not be ours, and the
//! RDMA devices of all namespaces. So nothing in it is believed for its name alone: it must also have
//! the right hardware address.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::path::Path;

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;

use super::attributes::{list, read};
use crate::record::system::{NetworkInterface, RdmaPort};
use crate::sys::netdev::Netdev;

/// This bounds the interfaces, and also the RDMA ports.
const MOST_DEVICES: usize = 8;

#[derive(Default)]
pub(crate) struct Devices {
    pub interfaces: Vec<NetworkInterface>,
    pub rdma_ports: Vec<RdmaPort>,
}

/// An interface of our network namespace.
#[derive(Clone, Debug)]
struct Link {
    name: String,
    index: usize,
    /// `getifaddrs` gives only the first 6 of IPoIB's 20 bytes.
    hardware_address: Vec<u8>,
}

pub(crate) fn carrying(address: SocketAddr, sysfs: &Path) -> Devices {
    let entries = Vec::from_iter(getifaddrs().into_iter().flatten());
    let Some(name) = interface_with(address, &entries) else { return Devices::default() };
    let links = entries.iter().filter_map(|entry| {
        let link = entry.address.as_ref()?.as_link_addr()?;
        let hardware_address = link.addr().map(Vec::from).unwrap_or_default();
        Some(Link { name: entry.interface_name.clone(), index: link.ifindex(), hardware_address })
    });
    let stack = stack_under(name, &Vec::from_iter(links), sysfs);
    let lower = stack.iter().skip(1).map(|link| link.name.as_str());
    Devices {
        interfaces: [name].into_iter().chain(lower).map(describe_interface).collect(),
        rdma_ports: rdma_ports(&stack, sysfs),
    }
}

fn interface_with(address: SocketAddr, entries: &[InterfaceAddress]) -> Option<&str> {
    let has_it = |entry: &&InterfaceAddress| match (super::net::canonical(address), &entry.address) {
        (SocketAddr::V4(wanted), Some(own)) => {
            own.as_sockaddr_in().is_some_and(|own| own.ip() == *wanted.ip())
        }
        // Several interfaces can have the same link-local address.
        (SocketAddr::V6(wanted), Some(own)) => own
            .as_sockaddr_in6()
            .is_some_and(|own| own.ip() == *wanted.ip() && [0, own.scope_id()].contains(&wanted.scope_id())),
        (_, None) => false,
    };
    // All of 127.0.0.0/8 is local, though only one address of it is listed.
    let is_loopback = |entry: &&InterfaceAddress| {
        IpAddr::is_loopback(&address.ip().to_canonical())
            && entry.flags.contains(InterfaceFlags::IFF_LOOPBACK)
    };
    let entry = entries.iter().find(has_it).or_else(|| entries.iter().find(is_loopback))?;
    // An address with a label is listed as `eth0:1`.
    entry.interface_name.split(':').next()
}

/// Returns the named link, and then all that lie under it, such as a VLAN's bond and that bond's ports.
fn stack_under(name: &str, links: &[Link], sysfs: &Path) -> Vec<Link> {
    let find = |name: &str| links.iter().find(|link| link.name == name).cloned();
    let mut stack = Vec::from_iter(find(name));
    for at in 0..MOST_DEVICES {
        let Some(link) = stack.get_mut(at) else { break };
        let folder = sysfs.join("class/net").join(&link.name);
        let address = read(folder.join("address")).unwrap_or_default();
        let address = Vec::from_iter(address.split(':').filter_map(|byte| u8::from_str_radix(byte, 16).ok()));
        if read(folder.join("ifindex")) != Some(link.index.to_string())
            || !address.starts_with(&link.hardware_address)
        {
            continue;
        }
        link.hardware_address = address;
        for lower in list(&folder).iter().filter_map(|entry| find(entry.strip_prefix("lower_")?)) {
            if stack.len() < MOST_DEVICES && stack.iter().all(|link| link.index != lower.index) {
                stack.push(lower);
            }
        }
    }
    stack
}

fn describe_interface(name: &str) -> NetworkInterface {
    let netdev = Netdev::open(name);
    let info = netdev.as_ref().and_then(Netdev::driver_info).unwrap_or_default();
    NetworkInterface {
        name: name.into(),
        driver: info.driver,
        driver_version: info.version,
        firmware: info.firmware,
        bus: info.bus,
        megabits_per_second: netdev.as_ref().and_then(Netdev::megabits_per_second),
        mtu: netdev.as_ref().and_then(Netdev::mtu),
    }
}

fn rdma_ports(links: &[Link], sysfs: &Path) -> Vec<RdmaPort> {
    let (class, mut found) = (sysfs.join("class/infiniband"), Vec::new());
    for device in list(&class) {
        let folder = class.join(&device);
        for port in list(folder.join("ports")).iter().filter_map(|port| port.parse::<u32>().ok()) {
            let of_port = |name: &str| read(folder.join(format!("ports/{port}/{name}")));
            let gid = of_port("gids/0").and_then(|gid| gid.parse().ok());
            if gid.is_some_and(|gid| links.iter().any(|link| is_made_from(gid, &link.hardware_address))) {
                let driver = folder.join("device/driver").read_link().ok();
                found.push(RdmaPort {
                    device: device.clone(),
                    port,
                    driver: driver.and_then(|path| Some(path.file_name()?.to_str()?.into())),
                    firmware: read(folder.join("fw_ver")),
                    board: read(folder.join("board_id")),
                    link_layer: of_port("link_layer"),
                    rate: of_port("rate"),
                });
            }
        }
    }
    found.truncate(MOST_DEVICES);
    found
}

/// Whether the first GID of a port and the hardware address of an interface belong together.
fn is_made_from(gid: Ipv6Addr, hardware_address: &[u8]) -> bool {
    let gid = gid.octets();
    match *hardware_address {
        // An unused GID is zero too.
        [0, 0, 0, 0, 0, 0] => false,
        // iWARP begins its GID with the MAC address, and RoCE ends it with the EUI-64 of that.
        [a, b, c, d, e, f] => {
            gid.starts_with(hardware_address) || (gid[8..11] == [a ^ 2, b, c] && gid[13..] == [d, e, f])
        }
        // An IPoIB address ends with the GUID of its port.
        _ => hardware_address.len() == 20 && hardware_address.ends_with(&gid[8..]),
    }
}

#[cfg(test)]
mod tests {
    use super::super::attributes::tree;
    use super::*;

    const MAC: [u8; 6] = [0x0c, 0x42, 0xa1, 1, 2, 3];

    fn link(name: &str, index: usize, hardware_address: [u8; 6]) -> Link {
        Link { name: name.into(), index, hardware_address: hardware_address.into() }
    }

    fn found(name: &str, links: &[Link], sysfs: &Path) -> String {
        let stack = stack_under(name, links, sysfs);
        let ports = rdma_ports(&stack, sysfs).into_iter().map(|it| format!("{}/{}", it.device, it.port));
        Vec::from_iter(stack.iter().map(|link| link.name.clone()).chain(ports)).join(" ")
    }

    #[test]
    fn a_vlan_leads_through_its_bond_to_a_roce_port_unless_sysfs_is_another_namespaces() {
        let sysfs = tree(&[
            ("class/net/vlan7/ifindex", "5"),
            ("class/net/vlan7/address", "0c:42:a1:01:02:03"),
            ("class/net/vlan7/lower_bond0", ""),
            ("class/net/bond0/ifindex", "4"),
            ("class/net/bond0/address", "0c:42:a1:01:02:03"),
            ("class/net/bond0/lower_eth0", ""),
            ("class/net/bond0/lower_eth1", ""),
            ("class/infiniband/mlx5_0/ports/1/gids/0", "fe80:0000:0000:0000:0e42:a1ff:fe01:0203"),
            ("class/infiniband/mlx5_1/ports/1/gids/0", "fe80:0000:0000:0000:0e42:a1ff:fe01:0204"),
        ]);
        let mut links =
            [link("vlan7", 5, MAC), link("bond0", 4, MAC), link("eth0", 2, MAC), link("eth1", 3, MAC)];
        assert_eq!(found("vlan7", &links, sysfs.path()), "vlan7 bond0 eth0 eth1 mlx5_0/1");
        links[0] = link("vlan7", 5, [2, 0, 0, 0, 0, 1]);
        assert_eq!(found("vlan7", &links, sysfs.path()), "vlan7");
    }

    #[test]
    fn ipoib_and_iwarp_lead_to_their_ports_and_loopback_to_none() {
        let sysfs = tree(&[
            ("class/net/ib1/ifindex", "3"),
            ("class/net/ib1/address", "80:00:02:09:fe:80:00:00:00:00:00:00:00:02:c9:03:00:0a:0b:02"),
            ("class/infiniband/mlx4_0/ports/1/gids/0", "fe80:0000:0000:0000:0002:c903:000a:0b01"),
            ("class/infiniband/mlx4_0/ports/2/gids/0", "fe80:0000:0000:0000:0002:c903:000a:0b02"),
            ("class/infiniband/siw0/ports/1/gids/0", "0c42:a101:0203:0000:0000:0000:0000:0000"),
            ("class/infiniband/down0/ports/1/gids/0", "0000:0000:0000:0000:0000:0000:0000:0000"),
        ]);
        let links =
            [link("lo", 1, [0; 6]), link("eth0", 2, MAC), link("ib1", 3, [0x80, 0, 2, 9, 0xfe, 0x80])];
        let found = ["ib1", "eth0", "lo"].map(|name| found(name, &links, sysfs.path()));
        assert_eq!(found, ["ib1 mlx4_0/2", "eth0 siw0/1", "lo"]);
    }

    #[test]
    fn every_loopback_address_is_on_the_loopback_interface_even_without_sysfs() {
        let Devices { interfaces, .. } = carrying(([127, 1, 2, 3], 0).into(), tree(&[]).path());
        assert_eq!((interfaces.len(), interfaces[0].name.as_str()), (1, "lo"));
        assert!(interfaces[0].mtu.is_some_and(|mtu| mtu >= 1280));
    }
}
