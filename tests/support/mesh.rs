//! What the tests of `mesh` share: reading its records, and a network of namespaces.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::support::{BINARY, Output, Process, wait_until};

/// A run that ends by count, and so does the same work on a machine of any speed.
pub(crate) const BRIEF: [&str; 4] = ["--transport", "soft", "--count", "50"];
/// A run that does next to nothing until it is stopped.
pub(crate) const ENDLESS: [&str; 6] = ["--transport", "soft", "--rate", "10", "-T", "10min"];

/// Takes the command that a chain of calls has built.
pub(crate) fn start(command: &mut Command) -> Process {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env_remove("RDS_STRESS_TRANSPORT");
    Process::spawn(std::mem::replace(command, Command::new("")))
}

#[track_caller]
pub(crate) fn run(command: &mut Command) -> Output {
    start(command).finish()
}

pub(crate) struct Results {
    /// The start and summary of every run but the closing one.
    pub links: Vec<(Value, Value)>,
    pub verdict: Value,
}

impl Results {
    /// Checks the shape that every result has.
    #[track_caller]
    pub(crate) fn parse(text: &str) -> Self {
        let records = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let records = Vec::from_iter(records.filter(|record| record["type"] != "test"));
        let mut links = Vec::from_iter(records.chunks(2).map(|run| (run[0].clone(), run[1].clone())));
        assert!(
            links.iter().all(|(start, summary)| start["type"] == "start" && summary["type"] == "summary")
        );
        let (start, verdict) = links.pop().expect("no records");
        assert_eq!(start["test"], "mesh");
        Self { links, verdict }
    }

    /// The runs that passed, or those that did not, as sorted names: `a-b`, or `a-b/2` for a rail.
    pub(crate) fn names(&self, ok: bool) -> Vec<String> {
        let name = |(start, _): &(Value, Value)| {
            let mut ends = ["from", "to"].map(|key| start["point"][key].as_str().unwrap());
            ends.sort_unstable();
            ends.join("-") + &start["point"].get("rail").map(|rail| format!("/{rail}")).unwrap_or_default()
        };
        let mut names =
            Vec::from_iter(self.links.iter().filter(|(_, summary)| summary["ok"] == ok).map(name));
        names.sort();
        names
    }
}

/// Namespaces for hosts 1, 2, ... at 192.0.2.1, .2, ..., on a bridge in the namespace of "host" 0.
/// Nothing connects them to the machine's network.
pub(crate) struct Network {
    pub prefix: String,
    hosts: usize,
}

impl Network {
    pub(crate) fn new(hosts: usize) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("rds-mesh-{}-{}-", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let network = Self { prefix, hosts };
        for host in 0..=hosts {
            network.ip(None, &format!("netns add {}", network.name(host)));
            network.ip(Some(host), "link set lo up");
        }
        network.ip(Some(0), "link add switch up type bridge");
        network.ip(Some(0), "address add 192.0.2.254/24 dev switch");
        for host in 1..=hosts {
            let name = network.name(host);
            network.ip(Some(0), &format!("link add port{host} type veth peer name eth0 netns {name}"));
            network.ip(Some(0), &format!("link set port{host} master switch up"));
            network.ip(Some(host), &format!("address add 192.0.2.{host}/24 dev eth0"));
            network.ip(Some(host), "link set eth0 up");
        }
        network
    }

    pub(crate) fn name(&self, host: usize) -> String {
        format!("{}{host}", self.prefix)
    }

    #[track_caller]
    pub(crate) fn ip(&self, host: Option<usize>, line: &str) {
        let within = host.into_iter().flat_map(|host| ["-n".into(), self.name(host)]);
        run(Command::new("ip").args(within).args(line.split(' '))).exits(0);
    }

    pub(crate) fn command(&self, host: usize, program: &str) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.name(host), program]);
        command
    }

    /// A mesh of all hosts, to which further options can be added.
    pub(crate) fn mesh(&self) -> Command {
        let mut mesh = Command::new(BINARY);
        mesh.args(["mesh", "--launcher", "ip netns exec {host}", "--launch-timeout", "2min", "--hosts"]);
        mesh.arg(format!("{0}[1-{1}]=192.0.2.[1-{1}]", self.prefix, self.hosts));
        mesh
    }

    /// Drops every `nth` packet that `from` sends to `to`.
    pub(crate) fn drop_packets(&self, from: usize, to: usize, nth: usize) {
        let rules = format!(
            "add table ip loss; add chain ip loss input {{ type filter hook input priority 0; }}; \
             add rule ip loss input ip saddr 192.0.2.{from} numgen inc mod {nth} == 0 drop"
        );
        run(self.command(to, "/usr/sbin/nft").arg(rules)).exits(0);
    }

    /// Waits until every host has an end, with its tether and a task.
    pub(crate) fn wait_for_runs(&self) {
        for host in 1..=self.hosts {
            let ours = || self.processes(host).iter().filter(|name| name.starts_with("rds-stress")).count();
            wait_until("the host has a tether and a task", || ours() >= 3);
        }
    }

    /// The names of the processes in a namespace.
    pub(crate) fn processes(&self, host: usize) -> Vec<String> {
        let pids = run(Command::new("ip").args(["netns", "pids", &self.name(host)])).stdout;
        let name = |pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).ok();
        pids.lines().filter_map(name).map(|name| name.trim().into()).collect()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in 0..=self.hosts {
            let _ = Command::new("ip").args(["netns", "delete", &self.name(host)]).output();
        }
    }
}
