//! The summary of one end and of each of its flows, with the reasons to doubt its figures.

use std::ops::Range;

use super::run::Run;
use super::watch::Watch;
use super::{FlowProfile, Profile};
use crate::host::contention::has_wait_statistics;
use crate::record::flow::FlowSummary;
use crate::record::{Batching, DetectorGap, SendError, Summary, Timestamp, Warning};
use crate::stats::Counts;
use crate::stats::sample::Running;
use crate::worker::WorkerPool;

/// The summary without evidence or verdict, and the counts behind each of its flows, named or not.
pub(crate) fn summarise(run: &mut Run, watch: &Watch) -> (Summary, Vec<Counts>) {
    let profile = run.profile;
    let mut summary = Summary {
        time: Timestamp::now(),
        transport: Some(profile.transport.clone()),
        target_rate: profile.target_rate,
        totals: run.totals(),
        ..Summary::default()
    };
    let counts = run.sampler.summarise(&mut summary);
    count_sends(&run.pool, run.pool.all(), &mut summary);
    watch.summarise(run, &mut summary);
    if !has_wait_statistics() {
        summary.warnings.push(Warning::DetectorOff(DetectorGap::NoWaitStatistics));
    }
    if run.timeline.started.is_some() && !run.timeline.is_measuring {
        summary.warnings.push(Warning::EndedInWarmup);
    }
    add_warnings(&mut summary, profile, undisturbed_rates(run, 0));
    let counts = if profile.flows.is_empty() { vec![counts] } else { add_flows(run, watch, &mut summary) };
    run.figures.complete_summary(&mut summary, &run.pool);
    (summary, counts)
}

/// Adds each flow as a run of its own would be summarised, and returns the counts behind them.
fn add_flows(run: &Run, watch: &Watch, whole: &mut Summary) -> Vec<Counts> {
    let mut counts = Vec::new();
    for (index, FlowProfile { name, workers, profile }) in run.profile.flows.iter().enumerate() {
        let mut own = Summary {
            target_rate: profile.target_rate,
            totals: run.totals_of(workers.clone()),
            faults: watch.faults().count(run, workers.clone()),
            ..Summary::default()
        };
        counts.push(run.sampler.summarise_part(workers.clone(), profile, &mut own));
        count_sends(&run.pool, workers.clone(), &mut own);
        add_warnings(&mut own, profile, undisturbed_rates(run, index));
        if own.traffic.totals.exchanges() == 0
            && whole.traffic.totals.exchanges() > 0
            && own.totals.exchanges() > 0
        {
            own.warnings.push(Warning::NothingMeasured);
        }
        whole.target_rate_missed |= own.target_rate_missed;
        whole.flows.push(FlowSummary::new(name, own));
    }
    whole.copy_warnings_of_flows();
    counts
}

/// Rates that a reset or an outage has disturbed say nothing of how steadily the tasks were scheduled.
fn undisturbed_rates(run: &Run, flow: usize) -> Running {
    if run.timeline.last_disturbance > run.timeline.origin {
        Running::default()
    } else {
        run.sampler.rates(flow)
    }
}

/// Fills in the retries and the failed sends, which cover the whole run.
fn count_sends(pool: &WorkerPool, workers: Range<usize>, summary: &mut Summary) {
    summary.retries = pool.total_of(workers.clone(), |stats| &stats.retries);
    let failed = SendError::ALL.map(|error| {
        (error.name().to_owned(), pool.total_of(workers.clone(), |stats| &stats.failed_sends[error]))
    });
    summary.failed_sends = failed.into_iter().filter(|(_, count)| *count > 0).collect();
}

/// Says how traffic flowed, and adds the reasons to doubt a number.
fn add_warnings(summary: &mut Summary, profile: &Profile, rates: Running) {
    // Up to two messages arrive together even at depth 1: an ack, and the next request.
    const STREAMING_UP_TO: f64 = 2.5;
    summary.batching = summary
        .messages_per_wakeup
        .map(|messages| if messages > STREAMING_UP_TO { Batching::Bursts } else { Batching::Streaming });
    // Each flow has warnings of its own, and their total is no workload.
    if !profile.flows.is_empty() {
        return;
    }
    let (traffic, warnings) = (&summary.traffic, &mut summary.warnings);
    // Each task makes its own share of a count, so the run lasts as long as the slowest task's schedule.
    let schedules = if profile.schedule.count.is_some() { summary.tasks.len().max(1) as f64 } else { 1.0 };
    // Chance, or a request that falls on either side of the end, explains a small shortfall.
    if let Some(target) = profile.target_rate
        && let expected = target * traffic.seconds
        && (traffic.totals.requests_sent as f64)
            < 0.99 * expected - if profile.poisson { 3.0 * (expected * schedules).sqrt() } else { schedules }
    {
        summary.target_rate_missed = true;
        warnings.push(Warning::RateNotReached { target, reached: traffic.rate, cause: None });
    }
    if let Some(task) = summary.tasks.iter().find(|task| !profile.busy_poll && task.cpu_percent > Some(90.0))
    {
        warnings.push(Warning::CpuBound { task: task.task, percent: task.cpu_percent.unwrap_or_default() });
    }
    if let Some(count) =
        profile.schedule.count.filter(|count| profile.makes_requests && traffic.totals.requests_sent < *count)
    {
        warnings.push(Warning::CountNotReached { sent: traffic.totals.requests_sent, count });
    }
    let samples = traffic.rtt_us.samples;
    if let Some(first) = traffic.rtt_us.percentiles().iter().find(|it| (1..it.needs).contains(&samples)) {
        warnings.push(Warning::FewSamples { samples, percentile: first.percent, needed: first.needs });
    }
    if let Some(variation) = rates.variation().filter(|variation| *variation > 0.1 && !profile.poisson) {
        warnings.push(Warning::RateVaried { percent: 100.0 * variation, cause: None });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_task_to_finish_a_random_count_is_no_shortfall() {
        let falls_short = |count, seconds| {
            let mut profile = Profile { target_rate: Some(1000.0), poisson: true, ..Profile::default() };
            let mut summary = Summary { tasks: vec![Default::default(); 8], ..Summary::default() };
            profile.schedule.count = count;
            (summary.traffic.totals.requests_sent, summary.traffic.seconds) = (1000, seconds);
            add_warnings(&mut summary, &profile, Running::default());
            summary.target_rate_missed
        };
        assert!(!falls_short(Some(1000), 1.23));
        assert!(falls_short(Some(1000), 1.5) && falls_short(None, 1.23));
    }
}
