//! The command lines of the two ends of a link, and the ports that they use. Every argument is quoted.

use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::time::Duration;

use super::hosts::{self, literal};
use super::link_end::{GRACE, ListenAddress};
use super::link_run::LinkRun;
use super::{MeshOptions, Test};
use crate::failure::{Failure, Result};
use crate::units::LONGEST;
use crate::worker::Schedule;

/// This is read once, because the path changes if the file is replaced while the mesh runs.
static OWN_PATH: LazyLock<Option<String>> =
    LazyLock::new(|| Some(std::env::current_exe().ok()?.to_str()?.into()));

impl MeshOptions {
    /// With `--port`, the ports that the links in the first `slots` slots use.
    pub(super) fn port_range(&self, slots: usize) -> Result<Option<RangeInclusive<u16>>> {
        let Some(first) = self.port else { return Ok(None) };
        let needed = self.port_offset(slots, 0);
        let last = u16::try_from(usize::from(first) + needed - 1).map_err(|_| {
            Failure::usage(format!("this mesh needs {needed} ports from {first} up"))
                .cure("lower --port or -t")
        })?;
        Ok(Some(first..=last))
    }

    /// Each run has a control port, followed by one port for each task.
    fn port_offset(&self, slot: usize, rail: usize) -> usize {
        (slot * hosts::rails(&self.hosts) + rail) * (self.workload.tasks + 1)
    }

    /// The time for the rest of the round to listen, and then for the two ends to connect.
    fn accept_timeout(&self) -> Duration {
        2 * self.launch_timeout + GRACE
    }

    /// How long a run can take, unless only a count ends it.
    pub(super) fn run_timeout(&self) -> Option<Duration> {
        let Schedule { time, warmup, stall_timeout, .. } = self.workload.schedule;
        (!time.is_zero()).then(|| self.accept_timeout() + warmup + time + stall_timeout)
    }

    pub(super) fn passive_command(&self, run: &LinkRun) -> String {
        let [from, to] = run.addresses(&self.hosts);
        let offset = self.port_offset(run.link.slot, run.rail);
        let port = self.port.map_or(0, |first| usize::from(first) + offset).to_string();
        let timeout = self.accept_timeout().min(LONGEST).as_secs().to_string();
        let peer = literal(from).map(|address| address.to_string());
        let allow = peer.iter().flat_map(|peer| ["--allow", peer]);
        // A suite connects again after a test that it had to kill.
        let patience =
            if run.passive.persists { &["--persist"][..] } else { &["--accept-timeout", &timeout] };
        self.command(
            &[],
            ["-r", to, "-p", &port, "--share-kernel-log"]
                .into_iter()
                .chain(patience.iter().copied())
                .chain(allow),
        )
    }

    pub(super) fn check_command(&self, run: &LinkRun) -> String {
        let arguments = self.workload.arguments.iter().map(String::as_str);
        self.command(Test::Check.words(), ["-r", run.addresses(&self.hosts)[0]].into_iter().chain(arguments))
    }

    pub(super) fn active_command(&self, run: &LinkRun, to: &ListenAddress) -> String {
        let [from, _] = run.addresses(&self.hosts);
        // A link-local address is reached through this end's interface, not the other's.
        let scope = from.find('%').map_or("", |at| &from[at..]);
        let peer = literal(&to.address).map_or(to.address.clone(), |address| format!("{address}{scope}"));
        let workload = self.workload.arguments.iter().map(String::as_str).chain(run.one_way.then_some("-o"));
        let port = to.port.to_string();
        self.command(
            self.workload.test.words(),
            ["-r", from, "-s", &peer, "-p", &port].into_iter().chain(workload),
        )
    }

    /// Shell text that prints the version of the host's rds-stress, or nothing if that has none to tell. A check
    /// does not ask, because it shows the versions of the hosts side by side.
    pub(super) fn version_command(&self) -> String {
        match self.workload.test {
            Test::Check => String::new(),
            _ => format!(r#"{}; "$1" --version </dev/null 2>/dev/null"#, self.choose_program()),
        }
    }

    /// Shell text that replaces the shell with rds-stress.
    fn command<'a>(&self, subcommand: &[&'a str], arguments: impl Iterator<Item = &'a str>) -> String {
        let words = subcommand.iter().copied().chain(["--json"]).chain(arguments);
        let words = Vec::from_iter(words.map(quote)).join(" ");
        format!(r#"{}; exec "$1" --tether {words}"#, self.choose_program())
    }

    /// Shell text that sets `$1` to rds-stress. This program's own path is tried first, because the PATH
    /// of a login often lacks it or leads to the C tool.
    fn choose_program(&self) -> String {
        match (self.program.as_deref(), OWN_PATH.as_deref().map(quote)) {
            (None, Some(own)) => format!(r#"set -- {own}; [ -x "$1" ] || set -- rds-stress"#),
            (program, _) => format!("set -- {}", quote(program.unwrap_or("rds-stress"))),
        }
    }
}

/// Makes `word` one word of a POSIX shell.
fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
