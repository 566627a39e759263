//! Reads the saved table of the C tool, or of this one, into runs.
//!
//! Such a log is mixed with whatever else was on the terminal, so lines that are not recognised
//! are passed over. A line that looks like figures and cannot be read always gets a note.
//!
//! Parallel shells mix the lines of several hosts, each behind `HOST:`. This module sorts the lines
//! by host, and each host has a [`HostLog`] that reads its own.

mod command_line;
mod heading;
mod host_log;
mod message;
mod prefix;
mod row;
mod table;

use std::collections::BTreeMap;

use host_log::HostLog;

use super::collector::RunCollector;
use super::input::{ResultText, first_line};
use crate::failure::Result;

/// The key under which a run's heading is kept among its options.
pub(crate) const HEADING: &str = "heading";
/// This bounds the memory that a file of ever new prefixes can take.
const MOST_HOSTS: usize = 16_384;

pub(crate) fn read(text: &mut ResultText, runs: &mut RunCollector) -> Result<()> {
    let mut log = Log::default();
    loop {
        let line = first_line(text.window(runs)?, runs)?;
        if line.is_empty() {
            log.finish(runs);
            return Ok(());
        }
        log.read_line(line, runs)?;
        let length = line.len();
        text.consume(length, runs)?;
    }
}

#[derive(Default)]
struct Log {
    /// This reads the lines that name no host.
    unnamed: HostLog,
    hosts: BTreeMap<String, HostLog>,
    /// The first complaint of another program, as in `db2: ssh: no route`, behind each name that is no host yet.
    complaints: BTreeMap<String, String>,
}

impl Log {
    fn read_line(&mut self, line: &str, runs: &mut RunCollector) -> Result<()> {
        // `grep --color` and `script` leave colours, and tables in mail are quoted.
        let line = anstream::adapter::strip_str(line).to_string();
        let line = line.trim_start_matches(|it: char| it == '>' || it.is_whitespace());
        let words = Vec::from_iter(line.split_whitespace());
        let prefixed = prefix::split_host(&words);
        if let Some((name, rest)) = &prefixed
            && prefix::names_a_program(rest)
            && self.complaints.len() < MOST_HOSTS
        {
            self.complaints.entry((*name).into()).or_insert_with(|| format!("{:.1000}", rest.join(" ")));
        }
        let host = prefixed.filter(|(name, rest)| self.is_host(name, rest, &words));
        let Some((name, rest)) = host else {
            return self.unnamed.read_line(&words, runs);
        };
        if self.hosts.len() > MOST_HOSTS {
            let cause = format!("this file has more than {MOST_HOSTS} hosts");
            return Err(runs.error(cause).cure("split it between hosts"));
        }
        let host = self.hosts.entry(name.into()).or_insert_with(|| HostLog::named(name));
        host.inherit(&mut self.unnamed);
        host.read_line(&rest, runs)
    }

    /// Much else ends in a colon, so a name is a host only once it has stood before the output of a run.
    /// An error behind a new name belongs to the run above it, if there is one without a name.
    fn is_host(&self, name: &str, rest: &[&str], line: &[&str]) -> bool {
        let has_unnamed_run = self.unnamed.has_had_table() || self.unnamed.has_begun_run();
        self.hosts.contains_key(name)
            || host_log::is_output_of_a_run(rest)
            || !has_unnamed_run && message::error_in(line, 0).is_some()
    }

    fn finish(mut self, runs: &mut RunCollector) {
        let has_hosts = self.hosts.values().any(HostLog::has_had_table);
        // In the log of a parallel shell, a host that has only a complaint never started its run.
        if has_hosts && !self.unnamed.has_had_table() {
            for (name, complaint) in self.complaints {
                self.hosts.entry(name).or_insert_with_key(|name| HostLog::failed(name, &complaint));
            }
        }
        let has_tables = has_hosts || self.unnamed.has_had_table();
        for mut log in self.hosts.into_values().chain([self.unnamed]) {
            // Beside hosts that ran, an error by itself is that of a host that could not.
            if has_hosts && log.has_error() || log.has_begun_run() && (has_tables || log.has_error()) {
                log.open_run(runs);
            }
            log.finish(runs);
        }
        runs.file.runs.sort_by_key(|run| run.line);
    }
}
