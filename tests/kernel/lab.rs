//! Networks with no route to any other, and the kernel's view of what happens on them.

use std::net::IpAddr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use rds_stress::testing::Socket;

use crate::ends::{Endpoint, Endpoints};
use crate::support::{Process, command_behind};

/// The changes that a test makes to the host. Dropping it undoes them.
pub(crate) struct Lab {
    undo: Vec<String>,
}

impl Lab {
    pub(crate) fn enter() -> Self {
        assert!(nix::unistd::geteuid().is_root(), "the kernel suite needs root: use tests/kernel/run");
        Self { undo: Vec::new() }
    }

    pub(crate) fn loopback(&mut self) -> Endpoints {
        shell("modprobe rds");
        Endpoints::new(Endpoint::here("127.0.0.1"), Endpoint::here("127.0.0.2"))
    }

    /// Two namespaces on a veth pair.
    pub(crate) fn tcp(&mut self) -> Endpoints {
        self.join(Subnet::fresh().v4(), [(); 2].map(|()| unique_name()))
    }

    pub(crate) fn tcp6(&mut self) -> Endpoints {
        self.join(Subnet::fresh().v6(), [(); 2].map(|()| unique_name()))
    }

    /// Another pair of addresses in the namespaces of `link`.
    pub(crate) fn tcp_beside(&mut self, link: &Endpoints) -> Endpoints {
        let namespaces = [&link.passive, &link.active].map(|endpoint| endpoint.namespace.clone().unwrap());
        self.join(Subnet::fresh().v4(), namespaces)
    }

    /// Two addresses of one soft-RoCE device. Between them, RDS does go through the adapter.
    pub(crate) fn roce(&mut self) -> Endpoints {
        self.adapter(Subnet::fresh().v4())
    }

    pub(crate) fn roce6(&mut self) -> Endpoints {
        self.adapter(Subnet::fresh().v6())
    }

    /// Caps the socket buffers of the whole host.
    pub(crate) fn limit_buffers(&mut self, bytes: u64) {
        for file in ["/proc/sys/net/core/wmem_max", "/proc/sys/net/core/rmem_max"] {
            let old = std::fs::read_to_string(file).unwrap();
            self.change(format!("echo {bytes} >{file}"), format!("echo {} >{file}", old.trim()));
        }
    }

    fn join(&mut self, addresses: [IpAddr; 2], namespaces: [String; 2]) -> Endpoints {
        shell("modprobe -a rds_tcp veth");
        for name in namespaces.iter().filter(|name| !std::fs::exists(format!("/run/netns/{name}")).unwrap()) {
            self.change(format!("ip netns add {name}"), format!("ip netns delete {name}"));
        }
        let (device, [left, right]) = (unique_name(), &namespaces);
        shell(&format!("ip link add {device} netns {left} type veth peer name {device} netns {right}"));
        let [passive, active] = [0, 1].map(|end| {
            let (name, address) = (&namespaces[end], addresses[end]);
            shell(&format!(
                "printf '%s\\n' 'link set lo up' '{}' 'link set {device} up' | ip -n {name} -batch -",
                add_address(address, &device)
            ));
            Endpoint { namespace: Some(name.clone()), ..Endpoint::here(&address.to_string()) }
        });
        Endpoints::new(passive, active)
    }

    fn adapter(&mut self, addresses: [IpAddr; 2]) -> Endpoints {
        shell("modprobe -a rdma_rxe rds_rdma && modprobe dummy numdummies=0");
        let device = unique_name();
        self.change(format!("ip link add {device} up type dummy"), format!("ip link delete {device}"));
        addresses.iter().for_each(|address| shell(&format!("ip {}", add_address(*address, &device))));
        self.change(
            format!("rdma link add {device} type rxe netdev {device}"),
            format!("rdma link delete {device}"),
        );
        let [passive, active] = addresses.map(|address| Endpoint::here(&address.to_string()));
        Endpoints::new(passive, active)
    }

    fn change(&mut self, command: String, undo: String) {
        shell(&command);
        self.undo.push(undo);
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let undone: Vec<_> = self.undo.iter().rev().map(|command| start_shell(command).finish()).collect();
        if !std::thread::panicking() {
            for output in undone {
                output.exits(0);
            }
        }
    }
}

/// A pair of documentation addresses. RDS remembers connections and congestion by address, across
/// namespaces and after the devices have gone, so no two tests share one.
struct Subnet(u8);

impl Subnet {
    fn fresh() -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(0);
        Self(NEXT.fetch_add(1, Relaxed).checked_mul(4).expect("the suite has run out of subnets"))
    }

    fn v4(self) -> [IpAddr; 2] {
        [1, 2].map(|host| [192, 0, 2, self.0 + host].into())
    }

    fn v6(self) -> [IpAddr; 2] {
        [1, 2].map(|host| [0x2001, 0xdb8, 0, self.0.into(), 0, 0, 0, host].into())
    }
}

fn add_address(address: IpAddr, device: &str) -> String {
    let rest = if address.is_ipv4() { "30" } else { "64 nodad" };
    format!("address add dev {device} {address}/{rest}")
}

fn unique_name() -> String {
    static NEXT: AtomicU8 = AtomicU8::new(0);
    format!("rds{}x{}", std::process::id(), NEXT.fetch_add(1, Relaxed))
}

fn start_shell(script: &str) -> Process {
    let mut command = command_behind("", "sh", "-ec");
    command.arg(script);
    Process::spawn(command)
}

#[track_caller]
pub(crate) fn shell(script: &str) {
    start_shell(script).finish().exits(0);
}

/// One of the kernel's RDS counters, from the moment it was first read.
pub(crate) struct Counter {
    name: &'static str,
    start: u64,
}

impl Counter {
    pub(crate) fn watch(name: &'static str) -> Self {
        Self { name, start: Self { name, start: 0 }.growth() }
    }

    pub(crate) fn growth(&self) -> u64 {
        let found = Socket::open().unwrap().counter(self.name).unwrap();
        found.unwrap_or_else(|| panic!("the kernel has no counter {}", self.name)) - self.start
    }
}
