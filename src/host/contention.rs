//! What the scheduler, the hypervisor and the cgroups say of time in which tasks could not run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{File, read_to_string};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Pid;

use super::attributes::{number_after, reread};
use super::cgroups::{self, Version};
use crate::record::latency_causes::Contention;

/// The unit of `/proc/stat`, which is the same on all architectures that have RDS.
const USER_TICK: Duration = Duration::from_millis(10);

pub(crate) struct ContentionMeter {
    /// The scheduler's statistics of each task.
    schedstats: Vec<Option<File>>,
    /// The CPU of each task that is pinned, and those that the others may use.
    pinned: Vec<Option<usize>>,
    allowed: Vec<usize>,
    /// The statistics of each cgroup that can be throttled.
    quotas: Vec<(PathBuf, Version)>,
    /// What the last reading of `/proc/stat` said.
    stolen: RefCell<BTreeMap<usize, Duration>>,
}

/// When to read the stolen time. The kernel takes longer to write `/proc/stat` than all else in a reading.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Steal {
    Always,
    /// Only on a host from which some has been stolen before.
    IfSeen,
}

/// Totals that only grow. The difference between two readings is a [`Contention`].
#[derive(Clone, Default)]
pub(crate) struct Reading {
    tasks: Vec<Option<RunQueueWait>>,
    pinned: Vec<Option<usize>>,
    /// For each CPU that any task may use.
    stolen: BTreeMap<usize, Duration>,
    throttled: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct RunQueueWait {
    time: Duration,
    timeslices: u64,
}

impl ContentionMeter {
    /// `pinned` has for each task the CPU that it is pinned to, if it is. One that has ended has no process id.
    pub(crate) fn new(
        tasks: impl Iterator<Item = Option<Pid>>,
        pinned: impl Iterator<Item = Option<usize>>,
    ) -> Self {
        let statistics = cgroups::folders("cpu").into_iter().map(|(group, it)| (group.join("cpu.stat"), it));
        Self {
            schedstats: tasks.map(|pid| File::open(format!("/proc/{}/schedstat", pid?)).ok()).collect(),
            pinned: pinned.collect(),
            allowed: super::allowed_cpus(),
            quotas: statistics.filter(|quota| throttled(quota).is_some()).collect(),
            stolen: RefCell::default(),
        }
    }

    pub(crate) fn read(&self, steal: Steal) -> Reading {
        if self.schedstats.is_empty() {
            return Reading::default();
        }
        let is_used = |cpu| self.allowed.contains(&cpu) || self.pinned.contains(&Some(cpu));
        let mut stolen = self.stolen.borrow_mut();
        if steal == Steal::Always || stolen.is_empty() || !stolen.values().all(Duration::is_zero) {
            *stolen = parse_steal(&read_to_string("/proc/stat").unwrap_or_default(), is_used);
        }
        Reading {
            tasks: self.schedstats.iter().map(|file| reread(file.as_ref()?, parse_schedstat)).collect(),
            pinned: self.pinned.clone(),
            stolen: stolen.clone(),
            throttled: self.quotas.iter().filter_map(throttled).reduce(Duration::saturating_add),
        }
    }
}

impl Reading {
    /// What these tasks together have met since `earlier`, unless nothing is known.
    pub(crate) fn since(&self, earlier: &Self, tasks: Range<usize>) -> Option<Contention> {
        let sum = self.waits_since(earlier, tasks.clone()).reduce(|sum, wait| {
            let (sum, wait) = sum.zip(wait)?;
            Some(RunQueueWait { time: sum.time + wait.time, timeslices: sum.timeslices + wait.timeslices })
        });
        self.contention(earlier, tasks, sum.flatten())
    }

    /// The same for the task that has waited longest.
    pub(crate) fn worst_since(&self, earlier: &Self, tasks: Range<usize>) -> Option<Contention> {
        let worst = self.waits_since(earlier, tasks.clone()).flatten().max_by_key(|wait| wait.time);
        self.contention(earlier, tasks, worst)
    }

    fn waits_since(&self, earlier: &Self, tasks: Range<usize>) -> impl Iterator<Item = Option<RunQueueWait>> {
        self.tasks.iter().zip(&earlier.tasks).take(tasks.end).skip(tasks.start).map(|(now, before)| {
            let (now, before) = now.zip(*before)?;
            let timeslices = now.timeslices.saturating_sub(before.timeslices);
            Some(RunQueueWait { time: now.time.saturating_sub(before.time), timeslices })
        })
    }

    fn contention(
        &self,
        earlier: &Self,
        tasks: Range<usize>,
        wait: Option<RunQueueWait>,
    ) -> Option<Contention> {
        let growth = |(now, before): (&Duration, &Duration)| now.saturating_sub(*before).as_secs_f64();
        let pinned = self.pinned.get(tasks).unwrap_or_default();
        let stolen =
            self.stolen.iter().filter(|(cpu, _)| pinned.contains(&None) || pinned.contains(&Some(**cpu)));
        let stolen = stolen.filter_map(|(cpu, now)| Some((now, earlier.stolen.get(cpu)?)));
        let contention = Contention {
            cpu_wait_seconds: wait.map(|wait| wait.time.as_secs_f64()),
            timeslices: wait.map(|wait| wait.timeslices),
            steal_seconds: stolen.map(growth).reduce(f64::max),
            throttled_seconds: self.throttled.as_ref().zip(earlier.throttled.as_ref()).map(growth),
        };
        (contention != Contention::default()).then_some(contention)
    }
}

/// Whether this kernel counts how long a process waits for a CPU. Tasks that have ended cannot show that.
pub(crate) fn has_wait_statistics() -> bool {
    File::open("/proc/self/schedstat").is_ok_and(|file| reread(&file, parse_schedstat).is_some())
}

fn throttled((statistics, version): &(PathBuf, Version)) -> Option<Duration> {
    match version {
        Version::V1 => number_after(statistics, "throttled_time ").map(Duration::from_nanos),
        Version::V2 => number_after(statistics, "throttled_usec ").map(Duration::from_micros),
    }
}

/// A kernel that keeps no such statistics has no file, or writes zeros.
fn parse_schedstat(text: &str) -> Option<RunQueueWait> {
    let mut numbers = text.split_whitespace().skip(1).map(|word| word.parse::<u64>().ok());
    let (nanos, timeslices) = (numbers.next()??, numbers.next()??);
    (timeslices > 0).then_some(RunQueueWait { time: Duration::from_nanos(nanos), timeslices })
}

fn parse_steal(stat: &str, is_used: impl Fn(usize) -> bool) -> BTreeMap<usize, Duration> {
    let of_line = |line: &str| {
        let mut words = line.split_whitespace();
        let cpu = words.next()?.strip_prefix("cpu")?.parse().ok()?;
        let ticks: u32 = words.nth(7)?.parse().ok()?;
        is_used(cpu).then(|| (cpu, USER_TICK * ticks))
    };
    stat.lines().filter_map(of_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(schedstats: &[&str], steal: [u32; 3]) -> Reading {
        let line = |cpu: usize| format!("cpu{cpu} 1 2 3 4 5 6 7 {} 9 10\n", steal[cpu]);
        let stat = format!("cpu  9 9 9 9 9 9 9 999 9 9\n{}{}{}intr 5\n", line(0), line(1), line(2));
        let tasks = schedstats.iter().map(|text| parse_schedstat(text)).collect();
        Reading {
            tasks,
            pinned: vec![Some(0), None],
            stolen: parse_steal(&stat, |cpu| cpu < 2),
            throttled: None,
        }
    }

    #[test]
    fn waits_are_summed_and_steal_is_that_of_the_worst_cpu_in_use() {
        let before = reading(&["5 1000000000 10", "5 0 1"], [100, 100, 100]);
        let after = reading(&["9 1250000000 15", "9 500000000 3"], [110, 150, 900]);
        let all = Contention {
            cpu_wait_seconds: Some(0.75),
            timeslices: Some(7),
            steal_seconds: Some(0.5),
            throttled_seconds: None,
        };
        assert_eq!(after.since(&before, 0..2), Some(all));
        let worst = Contention { cpu_wait_seconds: Some(0.5), timeslices: Some(2), ..all };
        assert_eq!(after.worst_since(&before, 0..2), Some(worst));
        let first =
            Contention { cpu_wait_seconds: Some(0.25), timeslices: Some(5), steal_seconds: Some(0.1), ..all };
        assert_eq!(after.since(&before, 0..1), Some(first));
    }

    #[test]
    fn a_kernel_without_statistics_is_not_taken_for_an_idle_one() {
        let silent = reading(&["0 0 0"], [0; 3]);
        assert_eq!(silent.since(&silent, 0..1).unwrap().cpu_wait_seconds, None);
    }
}
