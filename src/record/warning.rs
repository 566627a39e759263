//! Reasons to doubt the figures of a run. Each says what was seen and which option helps.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Help;
use super::connections::ConnectionWarning;
use super::flow::about_flow;
use super::kernel_log::KernelWarning;
use super::latency_causes::{CpuShortage, Diagnosis, TailCause};
use crate::text::plural;

/// Results store only the sentence, so a warning that is read back is [`Self::Stored`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Warning {
    EndedInWarmup,
    NothingMeasured,
    RateNotReached {
        target: f64,
        reached: f64,
        cause: Option<Diagnosis>,
    },
    CpuBound {
        task: u16,
        percent: f64,
    },
    CountNotReached {
        sent: u64,
        count: u64,
    },
    FewSamples {
        samples: u64,
        percentile: f64,
        needed: u64,
    },
    GateOnFewSamples {
        samples: u64,
        percentile: f64,
        needed: u64,
    },
    RateVaried {
        percent: f64,
        cause: Option<Diagnosis>,
    },
    /// The slowest round trips were slow because one end's tasks could not run.
    TailFromHost {
        host: TailCause,
        shortage: CpuShortage,
    },
    /// The passive end of a one-sided verbs test has no counts for the measured time alone.
    WholeRunCounts,
    OneWayOnIwarp,
    NotInline,
    /// Progress came only because of our help, but that falls short of proof of a fault.
    Helped {
        help: Help,
        count: u64,
    },
    DetectorOff(DetectorGap),
    Connection(ConnectionWarning),
    Kernel(KernelWarning),
    OfFlow {
        flow: String,
        warning: Box<Warning>,
    },
    Stored(String),
}

/// Why a detector was off, or could not see all that it needs, for some of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DetectorGap {
    WindowTooLarge { most: u64 },
    QueuesUnreadable,
    PeerCannotInspect,
    PeerAnsweredLate,
    AdapterThrottled,
    ConnectionUnreadable,
    NoWaitStatistics,
}

impl DetectorGap {
    /// What the run could not find, and why.
    fn words(self) -> (String, &'static str) {
        const STUCK: &str = "stuck messages were not looked for";
        let (missed, reason) = match self {
            Self::WindowTooLarge { most } => {
                return (format!("{STUCK}, with more than {most} requests in flight"), "lower -t or -d");
            }
            Self::QueuesUnreadable => (STUCK, "the kernel's queues could not be read"),
            Self::PeerCannotInspect => {
                ("stuck messages were looked for only at this end", "the peer cannot be asked for its queues")
            }
            Self::PeerAnsweredLate => {
                ("stuck messages were not looked for in every silence", "the peer did not answer in time")
            }
            Self::AdapterThrottled => (
                "stuck messages were not looked for in the send queue",
                "the adapter's ring or credits had run out, which also holds messages there",
            ),
            Self::ConnectionUnreadable => {
                ("resets may have gone uncounted", "the kernel's tables or counters could not be read")
            }
            Self::NoWaitStatistics => (
                "waits for a CPU were not told from outages and delays on the path",
                "this kernel keeps no scheduler statistics (CONFIG_SCHED_INFO)",
            ),
        };
        (missed.into(), reason)
    }
}

impl Warning {
    /// Whether it is about the kernel or the network, and so is shown even if no figures were asked for.
    pub fn is_finding(&self) -> bool {
        match self {
            Self::Helped { help, .. } => *help != Help::ErrorPassedOver,
            Self::Connection(warning) => warning.is_finding(),
            Self::Kernel(warning) => warning.is_finding(),
            _ => false,
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seen, advice) = match self {
            Self::Connection(warning) => return warning.fmt(f),
            Self::Kernel(warning) => return warning.fmt(f),
            Self::DetectorOff(gap) => gap.words(),
            Self::OfFlow { flow, warning } => return f.write_str(&about_flow(Some(flow), warning)),
            Self::Stored(text) => return f.write_str(text),
            Self::EndedInWarmup => {
                return f.write_str("the run ended during its warm-up, so these figures are the warm-up's");
            }
            Self::WholeRunCounts => {
                return f.write_str("no counts came in the measured time, so these are the whole run's");
            }
            Self::NothingMeasured => (
                "no exchange was completed in the measured time, though all were afterwards".into(),
                "raise -T",
            ),
            Self::RateNotReached { target, reached, cause } => match cause {
                Some((host, Some(shortage))) => (shortfall(*target, *reached), more_cpu(*host, *shortage)),
                _ => (shortfall(*target, *reached), "raise -d or -t, or lower the rate"),
            },
            Self::CpuBound { task, percent } => (
                format!(
                    "task {task} kept {percent:.0}% of a CPU busy, so this host may be the limit \
                     rather than the network"
                ),
                "spread the load with -t",
            ),
            Self::CountNotReached { sent, count } => {
                return write!(f, "the run ended after {sent} of its {count} requests");
            }
            Self::FewSamples { samples, percentile, needed } => (
                format!("too few round trips ({samples}) for p{percentile} and above, which takes {needed}"),
                "run for longer",
            ),
            Self::GateOnFewSamples { samples, percentile, needed } => (
                format!("--max-rtt p{percentile} was judged by {samples} round trips, and takes {needed}"),
                "run for longer",
            ),
            Self::RateVaried { percent, cause } => (
                format!("the rate varied by {percent:.0}% between intervals"),
                match cause {
                    Some((TailCause::Path, _)) => {
                        "the delays are on the path, so look for loss or other traffic there"
                    }
                    Some((host, Some(shortage))) => more_cpu(*host, *shortage),
                    _ => "pin the tasks with --cpus, or raise --warmup",
                },
            ),
            Self::TailFromHost { host, shortage } => (
                format!(
                    "the tail of the round trips is not the network's, because tasks on {} {}",
                    host.words(),
                    shortage.words()
                ),
                more_cpu(*host, *shortage),
            ),
            Self::NotInline => (
                "the device cannot send messages of this size inline, so it fetched them from memory".into(),
                "lower --max-inline",
            ),
            Self::OneWayOnIwarp => (
                "on iWARP a write or a send can complete before it arrives, so these are not round trips"
                    .into(),
                "use --op read",
            ),
            Self::Helped { help, count } => {
                let (seen, advice) = match help {
                    Help::ErrorPassedOver => ("a send gave an error that we passed over", "look for a reset"),
                    Help::CongestionTimer => ("congestion ended without the kernel's notice", MORE_PROOF),
                    _ => ("traffic stood still, and moved only when we nudged it", MORE_PROOF),
                };
                (format!("{seen} ({})", plural(*count, "time")), advice)
            }
        };
        write!(f, "{seen}: {advice}")
    }
}

const MORE_PROOF: &str = "the kernel may be at fault, and a longer run can prove that";

fn more_cpu(host: TailCause, shortage: CpuShortage) -> &'static str {
    match (shortage, host == TailCause::PeerHost) {
        (CpuShortage::CpuWait, false) => "give each task a free CPU with --cpus, or lower -t",
        (CpuShortage::CpuWait, true) => {
            "give each of the peer's tasks a free CPU with --peer-cpus, or lower -t"
        }
        (CpuShortage::Steal, false) => "give this virtual machine CPUs of its own",
        (CpuShortage::Steal, true) => "give the peer's virtual machine CPUs of its own",
        (CpuShortage::Throttling, false) => "raise this end's cpu.max, or lower -t",
        (CpuShortage::Throttling, true) => "raise the peer's cpu.max, or lower -t",
    }
}

fn shortfall(target: f64, reached: f64) -> String {
    // Three digits show any shortfall that is worth a warning.
    let decimals = (2.0 - reached.max(target / 10.0).log10().floor()).max(0.0) as usize;
    let target = format!("{target:.decimals$}").parse().unwrap_or(target);
    format!("the rate of {target} a second was not reached, only {reached:.decimals$}")
}

impl From<String> for Warning {
    fn from(text: String) -> Self {
        Self::Stored(text)
    }
}

impl From<Warning> for String {
    fn from(warning: Warning) -> Self {
        warning.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_rate_is_shown_with_enough_digits_to_differ() {
        for (target, reached, words) in [
            (10.0, 9.83, "of 10 a second was not reached, only 9.83"),
            (0.5, 0.4, "of 0.5 a second was not reached, only 0.400"),
            (1e6, 5e5, "of 1000000 a second was not reached, only 500000:"),
        ] {
            let text = Warning::RateNotReached { target, reached, cause: None }.to_string();
            assert!(text.contains(words), "{text}");
        }
    }
}
