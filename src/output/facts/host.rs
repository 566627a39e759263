//! What a host said of itself.

use std::collections::BTreeMap;

use super::{Fact, joined, known};
use crate::record::Host;
use crate::record::system::{Cpu, NetworkInterface, RdmaPort};

pub(crate) fn of_host(host: &Host) -> Vec<Fact> {
    let identity = [("host", &host.name), ("kernel", &host.kernel), ("rds-stress", &host.version)];
    let mut facts = Vec::from(identity.map(|(name, value)| (name, value.clone().unwrap_or_default())));
    if let Some(system) = &host.system {
        facts.push(("CPU", cpu(&system.cpu)));
        let names = ["interface"].into_iter().chain(std::iter::repeat("under it"));
        facts.extend(names.zip(system.interfaces.iter().map(interface)));
        facts.extend(system.rdma_ports.iter().map(|port| ("RDMA", rdma_port(port))));
        facts.push(("parameters", settings(&system.module_parameters)));
        facts.push(("sysctls", settings(&system.sysctls)));
    }
    known(facts)
}

fn labelled(label: &str, value: &Option<impl std::fmt::Display>) -> Option<String> {
    value.as_ref().map(|value| format!("{label} {value}"))
}

fn cpu(cpu: &Cpu) -> String {
    let governors = (!cpu.governors.is_empty()).then(|| cpu.governors.join(" and "));
    let online = cpu.online.map(|count| format!("{count} online"));
    joined([cpu.model.clone(), cpu.architecture.clone(), online, labelled("governor", &governors)])
}

fn interface(interface: &NetworkInterface) -> String {
    joined([
        Some(interface.name.clone()),
        labelled("driver", &interface.driver),
        labelled("version", &interface.driver_version),
        labelled("firmware", &interface.firmware),
        labelled("bus", &interface.bus),
        interface.megabits_per_second.map(|speed| format!("{speed} Mb/s")),
        labelled("MTU", &interface.mtu),
    ])
}

fn rdma_port(port: &RdmaPort) -> String {
    joined([
        Some(format!("{} port {}", port.device, port.port)),
        labelled("driver", &port.driver),
        labelled("firmware", &port.firmware),
        labelled("board", &port.board),
        port.link_layer.clone(),
        port.rate.clone(),
    ])
}

fn settings(settings: &BTreeMap<String, String>) -> String {
    Vec::from_iter(settings.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}
