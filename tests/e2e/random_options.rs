//! Short runs with random, valid options get the right verdict: a healthy run passes, and one in which
//! a fault was injected fails, with counts that agree. `RDS_STRESS_SEEDS` sets the number of runs:
//!
//!     RDS_STRESS_SEEDS=1000 cargo test --test e2e random_options
//!
//! A seed fixes the command line but not the timing, so what was injected is read from the results.

use fastrand::Rng;
use rds_stress::testing::{FaultKind, Summary};

use crate::support::{self, Output};

const DEFAULT_SEEDS: u64 = 30;

/// A command line, and what the verdict depends on.
#[derive(Default)]
struct Case {
    options: Vec<String>,
    runs: usize,
    /// Set if only the count can end the run.
    count: Option<u64>,
    one_way: bool,
    verify: bool,
    rdma: bool,
    async_send: bool,
    resets: bool,
    keep_going: bool,
}

/// Draws a [`Case`]. The ranges keep a run to about a tenth of a second.
struct Generator {
    rng: Rng,
    case: Case,
}

impl Generator {
    fn generate(seed: u64) -> Case {
        let mut generator = Self { rng: Rng::with_seed(seed), case: Case::default() };
        generator.add(format!("--local --transport soft --json --seed {seed}"));
        generator.add_messages();
        generator.add_rdma();
        let requests = generator.add_load();
        generator.add_faults(requests);
        generator.add_repeats();
        generator.case
    }

    fn add(&mut self, option: impl Into<String>) {
        self.case.options.push(option.into());
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.rng.usize(..values.len())]
    }

    /// Adds `option` in `percent` of the cases, and returns whether it did.
    fn maybe(&mut self, percent: u32, option: &str) -> bool {
        let chosen = self.chance(percent);
        self.case.options.extend(chosen.then(|| option.into()));
        chosen
    }

    /// The same for an option with one of `values`.
    fn maybe_with(&mut self, percent: u32, option: &str, values: &[&str]) -> bool {
        let value = self.pick(values);
        self.maybe(percent, &format!("{option} {value}"))
    }

    fn add_messages(&mut self) {
        self.maybe_with(70, "-d", &["2", "3", "8", "32"]);
        self.maybe_with(60, "-q", &["63", "64", "100", "4k", "8448", "40000"]);
        self.maybe_with(50, "-a", &["63", "64", "256", "8k"]);
        self.maybe_with(10, "-Q", &["4", "32"]);
        self.maybe(10, "--use-cong-monitor 0");
        self.maybe(10, "--disable-inq");
        self.case.one_way = self.maybe(35, "-o");
        self.case.verify = self.maybe(60, "-v");
        self.case.async_send = self.maybe(40, "--async");
    }

    fn add_rdma(&mut self) {
        self.case.rdma = self.maybe_with(45, "-D", &["1", "64", "1001", "4k", "16k"]);
        if !self.case.rdma {
            return;
        }
        self.maybe_with(30, "-I", &["2", "3", "5"]);
        self.maybe_with(20, "--rdma-alignment", &["1", "13", "4001"]);
        self.maybe(20, "--rdma-use-get-mr 1");
        self.maybe(10, "--rdma-key-o-meter");
        if !self.maybe(25, "--rdma-use-once 1") {
            self.maybe(25, "--rdma-cache-mrs 1");
        }
        let mode = self.pick(&[0, 0, 1, 2]);
        self.add(format!("-M {mode}"));
        // Reads behind the software fence cannot be sent again, so --async refuses them.
        if !self.case.async_send || mode == 2 {
            self.maybe(25, "--rdma-use-fence 0");
        }
    }

    /// Returns about how many requests an end will send.
    fn add_load(&mut self) -> u64 {
        // Spinning tasks that share a CPU take a time slice for each message.
        let busy_poll = self.maybe(8, "--busy-poll");
        if !busy_poll {
            self.maybe_with(55, "-t", &["2", "2", "3", "4"]);
        }
        let paced = self.maybe_with(20, "--rate", &["1000", "5000", "1m"])
            || self.maybe_with(10, "--bandwidth", &["100m", "1g"]);
        self.maybe(if paced { 40 } else { 20 }, if paced { "--poisson" } else { "--always-bursty" });
        self.maybe_with(40, "--interval", &["10ms", "25ms", "0.1"]);
        let warmup = self.pick(&["0", "0", "1ms", "20ms", "50ms"]);
        self.add(format!("--warmup {warmup}"));
        if self.chance(45) {
            self.maybe_with(100, "-T", &["30ms", "50ms", "0.1"]);
            self.maybe_with(20, "--count", &["50", "5000"]);
            return if paced { 200 } else { 2000 };
        }
        let count =
            self.pick(if busy_poll || paced { &[1, 3, 20, 60] } else { &[1, 2, 10, 20, 100, 333, 1000] });
        self.add(format!("--count {count}"));
        self.case.count = Some(count);
        count
    }

    fn add_faults(&mut self, requests: u64) {
        self.case.resets = self.maybe_with(20, "--reset-every", &["20ms", "45ms", "80ms"]);
        self.case.keep_going = self.maybe(50, "--keep-going");
        if self.chance(50) {
            return;
        }
        let notified = self.case.async_send || self.case.rdma;
        let mut rates = Vec::new();
        // With each kind go the most times that it should hit, since a drop or a delay costs time, and
        // its highest rate, since the rates of arrivals and of sends may each add up to 1 at most.
        for (kind, is_valid, most_hits, highest_rate) in [
            ("drop", true, 1.0, 0.1),
            ("duplicate", true, 20.0, 0.2),
            ("reorder", true, 10.0, 0.2),
            ("corrupt", self.case.verify, 20.0, 0.2),
            ("delay", true, 4.0, 0.2),
            ("send-error", notified, 200.0, 0.5),
            ("remote-error", notified, 10.0, 0.1),
        ] {
            if is_valid && self.chance(30) {
                let hits = most_hits * self.pick(&[0.1, 0.5, 1.0]);
                rates.push(format!("{kind}={:.5}", f64::min(hits / requests as f64, highest_rate)));
            }
        }
        if !rates.is_empty() {
            self.add(format!("--inject {}", rates.join(",")));
        }
    }

    fn add_repeats(&mut self) {
        let repeated = self.maybe(12, "--repeat 2") || self.maybe_with(5, "--sweep", &["d=1,4", "q=64,2k"]);
        self.case.runs = if repeated { 2 } else { 1 };
    }
}

/// Returns from a check with this message, unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

fn injected(end: &Summary, kind: &str) -> u64 {
    end.injected.get(kind).copied().unwrap_or(0)
}

impl Case {
    /// How many faults of `kind` the injections at one end must show as.
    fn expected_faults(&self, end: &Summary, kind: FaultKind) -> u64 {
        match kind {
            FaultKind::Lost => injected(end, "drop"),
            FaultKind::Duplicated => injected(end, "duplicate"),
            FaultKind::Reordered => injected(end, "reorder"),
            FaultKind::Corrupt => injected(end, "corrupt"),
            // With --async, a send that ends in a remote error is sent again.
            FaultKind::Failed if !self.async_send => injected(end, "remote-error"),
            _ => 0,
        }
    }

    fn check(&self, output: &Output) -> Result<(), String> {
        let summaries = output.summaries();
        for summary in &summaries {
            let error = summary.error.as_deref().unwrap_or("none");
            self.check_run(summary).map_err(|problem| format!("{problem} (its error: {error})"))?;
        }
        require!(summaries.len() == self.runs, "{} of {} runs were made", summaries.len(), self.runs);
        let status = i32::from(summaries.iter().any(|summary| !summary.ok));
        require!(output.status == Some(status), "the status is {:?}, not {status}", output.status);
        Ok(())
    }

    fn check_run(&self, active: &Summary) -> Result<(), String> {
        let passive = active.peer.as_deref().ok_or("the passive end gave no result")?;
        let (mut expected_in_all, mut found_in_all) = (0, 0);
        for kind in FaultKind::ALL {
            // A remote error on a repeat is judged by the requester, and any other by the end that has it.
            let groups = if kind == FaultKind::Failed {
                vec![vec![active, passive]]
            } else {
                vec![vec![active], vec![passive]]
            };
            for ends in groups {
                let expected: u64 = ends.iter().map(|end| self.expected_faults(end, kind)).sum();
                let found: u64 = ends.iter().map(|end| end.faults.of(kind)).sum();
                // Without --keep-going the run ends at the first fault, and later ones may go unseen.
                let agrees = if self.keep_going { found == expected } else { found <= expected };
                let injected = Vec::from_iter(ends.iter().map(|end| &end.injected));
                require!(agrees, "{found} {kind:?} were found where {injected:?} were injected");
                expected_in_all += expected;
                found_in_all += found;
            }
        }
        if expected_in_all == 0 {
            return self.check_healthy_run(active, passive);
        }
        require!(!active.ok && found_in_all > 0, "none of {expected_in_all} injected faults was found");
        if let Some(count) = self.count.filter(|_| self.keep_going) {
            let sent = active.traffic.totals.requests_sent;
            require!(sent == count, "--keep-going ended after {sent} of {count} requests");
        }
        Ok(())
    }

    fn check_healthy_run(&self, active: &Summary, passive: &Summary) -> Result<(), String> {
        require!(active.ok && passive.ok, "a healthy run failed");
        for (sender, receiver) in [(active, passive), (passive, active)] {
            let (sent, received) = (sender.totals, receiver.totals);
            let counts =
                [sent.requests_sent, received.requests_received, received.acks_sent, sent.acks_received];
            require!(counts == [counts[0]; 4], "a run passed with unequal totals: {counts:?}");
            let errors = injected(sender, "send-error") + injected(sender, "remote-error");
            let failed: u64 = sender.failed_sends.values().sum();
            require!(
                failed >= errors && (self.resets || failed == errors),
                "{failed} sends failed for {errors} errors"
            );
        }
        if let Some(count) = self.count {
            let back = if self.one_way { 0 } else { count };
            let measured = [active, passive]
                .map(|end| [end.traffic.totals.requests_sent, end.traffic.totals.requests_received]);
            require!(measured == [[count, back], [back, count]], "--count {count} measured {measured:?}");
        }
        Ok(())
    }
}

#[test]
fn every_run_gets_the_right_verdict() {
    let seeds = std::env::var("RDS_STRESS_SEEDS")
        .map_or(DEFAULT_SEEDS, |count| count.parse().expect("RDS_STRESS_SEEDS must be a whole number"));
    let mut wrong = 0;
    for case in (0..seeds).map(Generator::generate) {
        let options = case.options.join(" ");
        if let Err(problem) = case.check(&support::run(&options)) {
            println!("rds-stress {options}\n    {problem}");
            wrong += 1;
        }
    }
    assert!(wrong == 0, "{wrong} of {seeds} command lines, printed above, gave a wrong result");
}
