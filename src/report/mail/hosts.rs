//! What a run ran on: the facts of each host, by name.

use std::collections::BTreeMap;

use crate::output::evidence::RunEnd;
use crate::output::facts::joined;
use crate::output::page::TextPage;
use crate::record::Host;
use crate::record::system::{Cpu, NetworkInterface, RdmaPort};
use crate::results::check::HostCheck;

/// Returns names and values, in the order in which they are shown. What is unknown is left out.
pub(crate) fn host_facts(host: &Host) -> Vec<(&'static str, String)> {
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
    facts.retain(|(_, value)| !value.is_empty());
    facts
}

pub(crate) fn write(page: &mut TextPage, ends: &[RunEnd; 2]) {
    if ends.iter().all(|end| end.host.address.is_empty()) {
        return;
    }
    page.heading("On what");
    let mut shown = Vec::new();
    for end in ends {
        page.paragraph(&format!("The {end}, {}:", end.host.address));
        let facts = host_facts(end.host);
        if facts.is_empty() {
            page.hanging("  ", "Only its address is known: it ran the C tool, or did not answer.");
        } else if facts == shown {
            page.hanging("  ", "The same in all of these.");
        } else {
            for fact @ (name, value) in &facts {
                let is_long_repeat = value.len() > crate::output::page::WIDTH && shown.contains(fact);
                page.field(name, if is_long_repeat { "the same" } else { value });
            }
        }
        shown = facts;
    }
}

pub(crate) fn write_check(page: &mut TextPage, check: &HostCheck) {
    page.paragraph(&check.problem().map_or(format!("{} is ready.", check.name), |problem| problem + "."));
    for (name, value) in host_facts(&check.host()).into_iter().chain(check.findings()) {
        page.field(name, &value);
    }
    check.advice.iter().for_each(|note| page.field("note", note));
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
