//! The two ends of a run, and what is expected of both.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::signal::Signal;
use rds_stress::testing::{Faults, Summary};

use crate::support::{BINARY, Output, Process, command_behind};

/// Where one end runs.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub address: String,
    pub namespace: Option<String>,
    /// A command to run behind, such as one that drops a privilege.
    pub wrapper: &'static str,
}

impl Endpoint {
    pub(crate) fn here(address: &str) -> Self {
        Self { address: address.into(), namespace: None, wrapper: "" }
    }

    pub(crate) fn start_program(&self, program: &str, arguments: &str) -> Process {
        let enter = self.namespace.as_ref().map(|name| format!("nsenter --net=/run/netns/{name}"));
        let prefix = format!("{} {}", enter.unwrap_or_default(), self.wrapper);
        Process::spawn(command_behind(&prefix, program, arguments))
    }

    pub(crate) fn start(&self, arguments: &str) -> Process {
        self.start_program(BINARY, arguments)
    }
}

#[derive(Clone)]
pub(crate) struct Endpoints {
    pub passive: Endpoint,
    pub active: Endpoint,
}

/// A control port with room above it for tasks, for runs that cannot take `-p 0`.
pub(crate) fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    let candidates = std::iter::repeat_with(|| NEXT.fetch_add(20, Relaxed));
    candidates.take(100).find(|port| std::net::TcpListener::bind(("::", *port)).is_ok()).unwrap()
}

impl Endpoints {
    pub(crate) fn new(passive: Endpoint, active: Endpoint) -> Self {
        Self { passive, active }
    }

    /// The options that send the active end to the passive one.
    pub(crate) fn route(&self) -> String {
        format!("-s {} -r {}", self.passive.address, self.active.address)
    }

    pub(crate) fn start_with(&self, passive_options: &str, active_options: &str) -> Ends<Process> {
        let passive = self.passive.start(&format!("-r {} -p 0 {passive_options}", self.passive.address));
        let active = self.active.start(&format!("{} -p {} {active_options}", self.route(), passive.port()));
        Ends { passive, active }
    }

    /// Both ends write JSON.
    pub(crate) fn start(&self, options: &str) -> Ends<Process> {
        self.start_with("--json", &format!("--json {options}"))
    }

    /// An endless verified run, once its traffic flows.
    #[track_caller]
    pub(crate) fn start_endless(&self, options: &str) -> Ends<Process> {
        let ends = self.start(&format!("-v --warmup 0 --interval 0.2 {options}"));
        ends.wait_for_traffic();
        ends
    }

    /// Runs [`COUNT`] verified requests to their end, and returns the active end's summary.
    #[track_caller]
    pub(crate) fn passes(&self, transport: &str, options: &str) -> Summary {
        let summary = self.start(&format!("-v --count {COUNT} {options}")).finish().both_pass(transport);
        assert_eq!(summary.totals.acks_received, COUNT, "{options}");
        summary
    }

    /// Both ends exit before the run, each with one line that holds all of `words`.
    #[track_caller]
    pub(crate) fn refuses(&self, options: &str, words: &[&str]) {
        self.start_with("", &format!("--count 1 {options}")).finish().refused([1, 1], words);
    }
}

/// Enough for every pair of the runs here to pass sequence 10, where RDMA starts.
pub(crate) const COUNT: u64 = 120;

pub(crate) struct Ends<T> {
    pub passive: T,
    pub active: T,
}

impl Ends<Process> {
    /// Waits for acks in an interval that has not begun yet.
    #[track_caller]
    pub(crate) fn wait_for_traffic(&self) {
        let past = self.active.output().intervals().len() + 1;
        self.active.wait_for("traffic", |output| {
            output.intervals().iter().skip(past).any(|row| row.traffic.totals.acks_received > 0).then_some(())
        });
    }

    /// As Ctrl-C at the active end.
    #[track_caller]
    pub(crate) fn interrupt(self) -> Ends<Output> {
        self.active.signal_group(Signal::SIGINT);
        self.finish()
    }

    #[track_caller]
    pub(crate) fn finish(self) -> Ends<Output> {
        Ends { active: self.active.finish(), passive: self.passive.finish() }
    }
}

impl Ends<Output> {
    pub(crate) fn both(&self) -> [&Output; 2] {
        [&self.active, &self.passive]
    }

    /// Returns the active end's summary.
    #[track_caller]
    pub(crate) fn both_pass(&self, transport: &str) -> Summary {
        let [active, passive] = self.both().map(|end| end.is_healthy().summary());
        for summary in [&active, &passive] {
            assert_eq!(summary.transport.as_deref(), Some(transport));
            assert_eq!((summary.ok, summary.faults), (true, Faults::default()));
        }
        assert!(active.totals.acks_received > 0);
        assert_eq!(active.totals.acks_received, passive.totals.requests_received);
        active
    }

    /// `statuses` are the active end's and the passive end's.
    #[track_caller]
    pub(crate) fn refused(&self, statuses: [i32; 2], words: &[&str]) {
        for (end, status) in self.both().into_iter().zip(statuses) {
            end.exits(status);
            assert!(end.stderr.lines().count() == 1 && !end.stdout.contains("Starting up"), "{end}");
            for word in words {
                end.complains(word);
            }
        }
    }
}
