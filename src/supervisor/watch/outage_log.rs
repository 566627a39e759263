//! Turns reports of silences and resets into outages. Many pairs feel the same one, so reports that overlap
//! are merged. A silence in which a task could not run is kept apart as starvation.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::record::Outages;
use crate::record::connections::ConnectionWarning;
use crate::supervisor::cpu_waits::FlowWaits;
use crate::sys::time::Moment;

/// The scheduler can cause shorter silences, and they show in the latency.
const SHORTEST_SILENCE: Duration = Duration::from_millis(400);
/// Tasks do not all notice a reset at the same instant.
const SLACK: Duration = Duration::from_millis(5);
/// How long an outage is kept open for further reports of it.
const SETTLING: Duration = Duration::from_millis(300);
/// How long a silence is kept open for both ends to say whether their tasks could run.
const LONGEST_SETTLING: Duration = Duration::from_secs(10);
/// How many of the outages that have been reported are remembered, so that none is reported twice.
const REPORTED_KEPT: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outage {
    pub span: Range<Moment>,
    pub cause: Cause,
}

/// Of two reports that are merged, the cause that comes later in this list holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    Starvation,
    Unknown,
    /// A silence that has lasted for the stall timeout, which is never put down to the load.
    Stall,
    KernelReset,
    /// A task has lost its own connections, and made them again.
    Reconnection,
}

pub(crate) struct OutageLog {
    /// Reports that are no further apart are of one outage.
    slack: Duration,
    /// In order, and not overlapping.
    open: Vec<Outage>,
    /// The latest outages that have settled.
    reported: VecDeque<Outage>,
    /// When a kernel reset was seen whose length is not known yet, and the longest silence since.
    unmeasured: Option<(Moment, Option<Range<Moment>>)>,
    nanos: Histogram<u64>,
    starved: u64,
    longest_starved: Duration,
}

impl OutageLog {
    /// `reset_every` is how often the run itself causes a reset, or zero.
    pub(crate) fn new(reset_every: Duration) -> Self {
        let slack = if reset_every.is_zero() { SLACK } else { SLACK.min(reset_every / 4) };
        let nanos = Histogram::new(3).expect("three digits are allowed");
        Self {
            slack,
            open: Vec::new(),
            reported: VecDeque::new(),
            unmeasured: None,
            nanos,
            starved: 0,
            longest_starved: Duration::ZERO,
        }
    }

    /// A report that reaches beyond an outage which has settled is one of its own, with its whole length.
    pub(crate) fn add(&mut self, mut outage: Outage) {
        let covers = |known: &Outage| {
            known.span.start <= outage.span.start + self.slack
                && outage.span.end <= known.span.end + self.slack
                && (known.cause != Cause::Starvation || outage.cause <= Cause::Unknown)
        };
        if self.reported.iter().any(covers) {
            return;
        }
        self.open.retain(|other| {
            let apart = other.span.end + self.slack < outage.span.start
                || outage.span.end + self.slack < other.span.start;
            if !apart {
                outage.span = outage.span.start.min(other.span.start)..outage.span.end.max(other.span.end);
                outage.cause = outage.cause.max(other.cause);
            }
            apart
        });
        let place = self.open.partition_point(|other| other.span.start < outage.span.start);
        self.open.insert(place, outage);
    }

    /// The kernel's connection has been reset, about now.
    pub(crate) fn note_reset(&mut self, now: Moment) {
        let earlier = self.unmeasured.replace((now, None));
        if let Some((_, Some(span))) = earlier {
            self.add(Outage { span, cause: Cause::KernelReset });
        }
    }

    /// Takes the longest silence of the latest period. `round` is how long the load alone makes a pair wait.
    pub(crate) fn note_silence(&mut self, silence: Range<Moment>, round: Duration) {
        let length = |span: &Range<Moment>| span.end.since(span.start);
        if let Some((seen, longest)) = &mut self.unmeasured {
            let span = longest
                .take()
                .filter(|longest| length(longest) > length(&silence))
                .unwrap_or(silence.clone());
            if silence.end > *seen + SETTLING {
                self.unmeasured = None;
                self.add(Outage { span, cause: Cause::KernelReset });
            } else {
                *longest = Some(span);
            }
        }
        if length(&silence) >= SHORTEST_SILENCE.max(round.saturating_mul(4)) {
            self.add(Outage { span: silence, cause: Cause::Unknown });
        }
    }

    /// Removes and returns the outages that no further report can extend. `Moment::NEVER` gives all.
    pub(crate) fn settled(&mut self, now: Moment, waits: &[FlowWaits]) -> Vec<Outage> {
        if now == Moment::NEVER {
            self.note_reset(now);
        }
        let has_settled = |Outage { span, cause }: &&Outage| {
            let is_known = *cause != Cause::Unknown || waits.iter().all(|flow| flow.cover(span.end));
            now >= span.end + if is_known { SETTLING } else { LONGEST_SETTLING }
        };
        let count = self.open.iter().take_while(has_settled).count();
        let mut settled: Vec<_> = self.open.drain(..count).collect();
        for Outage { span, cause } in &mut settled {
            if *cause == Cause::Unknown && waits.iter().any(|flow| flow.explanation(span).is_some()) {
                *cause = Cause::Starvation;
            }
            if *cause == Cause::Starvation {
                self.starved += 1;
                self.longest_starved = self.longest_starved.max(span.end.since(span.start));
            } else {
                let _ = self.nanos.record(span.end.nanos_since(span.start));
            }
        }
        self.reported.extend(settled.iter().cloned());
        self.reported.drain(..self.reported.len().saturating_sub(REPORTED_KEPT));
        settled
    }

    /// The start of the latest reconnection that has not settled yet.
    pub(crate) fn open_reconnection(&self) -> Option<Moment> {
        self.open.iter().rfind(|outage| outage.cause == Cause::Reconnection).map(|outage| outage.span.start)
    }

    pub(crate) fn starvation(&self) -> Option<ConnectionWarning> {
        (self.starved > 0)
            .then_some(ConnectionWarning::Starved { count: self.starved, longest: self.longest_starved })
    }

    pub(crate) fn summary(&self) -> Outages {
        let seconds = |nanos: u64| (!self.nanos.is_empty()).then_some(nanos as f64 / 1e9);
        Outages {
            count: self.nanos.len(),
            median_seconds: seconds(self.nanos.value_at_quantile(0.5)),
            longest_seconds: seconds(self.nanos.max()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::latency_causes::Contention;
    use crate::supervisor::cpu_waits::CpuWaits;

    fn span(from_ms: u64, to_ms: u64) -> Range<Moment> {
        Moment(from_ms * 1_000_000)..Moment(to_ms * 1_000_000)
    }

    #[test]
    fn reports_of_one_outage_are_merged_and_others_kept_apart() {
        let mut log = OutageLog::new(Duration::ZERO);
        for (from, to) in [(100, 102), (150, 151), (101, 110)] {
            log.add(Outage { span: span(from, to), cause: Cause::KernelReset });
        }
        let spans: Vec<_> = log.settled(Moment::NEVER, &[]).into_iter().map(|outage| outage.span).collect();
        assert_eq!(spans, [span(100, 110), span(150, 151)]);
    }

    #[test]
    fn a_short_outage_does_not_clip_the_long_one_that_it_lies_in() {
        let mut log = OutageLog::new(Duration::ZERO);
        log.note_silence(span(8000, 8500), Duration::ZERO);
        assert_eq!(log.settled(span(0, 9000).end, &[]).len(), 1);
        log.note_silence(span(0, 10_000), Duration::ZERO);
        assert_eq!(log.settled(Moment::NEVER, &[])[0].span, span(0, 10_000));
        log.note_silence(span(1000, 10_000), Duration::ZERO);
        assert_eq!(log.settled(Moment::NEVER, &[]), []);
    }

    #[test]
    fn resets_in_quick_succession_are_not_one_long_outage() {
        let mut log = OutageLog::new(Duration::from_millis(4));
        (1..=100).for_each(|turn| {
            log.add(Outage { span: span(4 * turn, 4 * turn + 1), cause: Cause::KernelReset })
        });
        assert_eq!(log.settled(Moment::NEVER, &[]).len(), 100);
    }

    #[test]
    fn a_silence_counts_only_if_the_load_does_not_explain_it() {
        let mut log = OutageLog::new(Duration::ZERO);
        log.note_silence(span(0, 900), Duration::from_secs(1));
        log.note_silence(span(1000, 1100), Duration::ZERO);
        log.note_silence(span(2000, 2500), Duration::from_millis(1));
        assert_eq!(
            log.settled(Moment::NEVER, &[]),
            [Outage { span: span(2000, 2500), cause: Cause::Unknown }]
        );
    }

    #[test]
    fn starvation_warns_and_is_no_outage_unless_a_reset_falls_into_it() {
        let mut log = OutageLog::new(Duration::ZERO);
        let mut waits = CpuWaits::new(std::iter::once(0..1));
        for silence in [span(0, 900), span(2000, 3000)] {
            let contention = Contention { cpu_wait_seconds: Some(1.0), ..Contention::default() };
            waits.add_peers(0, 1.0, contention, silence.end);
            log.note_silence(silence, Duration::ZERO);
        }
        log.add(Outage { span: span(2100, 2200), cause: Cause::KernelReset });
        log.settled(Moment::NEVER, waits.flows());
        let warning = ConnectionWarning::Starved { count: 1, longest: Duration::from_millis(900) };
        assert_eq!((log.starvation(), log.summary().count), (Some(warning), 1));
    }

    #[test]
    fn a_kernel_reset_lasts_as_long_as_the_longest_silence_around_it() {
        let mut log = OutageLog::new(Duration::ZERO);
        log.note_reset(Moment(1_000_000_000));
        for silence in [span(990, 991), span(995, 1060), span(1400, 1401)] {
            log.note_silence(silence, Duration::ZERO);
        }
        assert_eq!(
            log.settled(Moment::NEVER, &[]),
            [Outage { span: span(995, 1060), cause: Cause::KernelReset }]
        );
    }
}
