//! Whether a run that reached its end was sound, and how far its numbers can be trusted.

use std::ops::Range;

use super::Profile;
use crate::record::flow::within_flow;
use crate::record::{Batching, SendError, Summary, Totals, Warning};
use crate::stats::sample::Running;
use crate::util::failure::{Failure, FailureKind, Result};
use crate::util::text::printable;
use crate::worker::WorkerPool;

/// A signal that ends the run, and the end that got it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    Here(u8),
    AtPeer(u8),
}

impl Interrupt {
    pub fn signal(self) -> u8 {
        let (Self::Here(signal) | Self::AtPeer(signal)) = self;
        signal
    }

    pub fn failure(self) -> Failure {
        let mut failure = Failure::interrupted(self.signal());
        if let Self::AtPeer(_) = self {
            failure.cause += " at the peer";
        }
        failure
    }
}

/// Fills in the counts that cover the whole run.
pub fn count_everything(pool: &WorkerPool, workers: Range<usize>, summary: &mut Summary) {
    summary.retries = pool.total_of(workers.clone(), |stats| &stats.retries);
    let failed = SendError::ALL.map(|error| {
        (error.name().to_owned(), pool.total_of(workers.clone(), |stats| &stats.failed_sends[error]))
    });
    summary.failed_sends = failed.into_iter().filter(|(_, count)| *count > 0).collect();
}

/// What one end can tell by itself. `signal` is the one that ended the run, if any did.
pub fn judge_own(
    summary: &Summary,
    profile: &Profile,
    first_fault: Option<&str>,
    signal: Option<Interrupt>,
) -> Result<()> {
    let totals = summary.totals;
    if summary.faults.any() {
        let first = first_fault.map(|fault| format!("; the first: {fault}")).unwrap_or_default();
        Err(Failure::new(format!("found {}{first}", summary.faults)))
    } else if totals == Totals::default()
        && profile.target_rate.is_some_and(|rate| rate * summary.traffic.seconds < 1.0 || profile.poisson)
    {
        let too_short = Failure::new("no exchange was completed, since no request fell due");
        Err(signal.map_or(too_short.cure("raise -T or the rate"), Interrupt::failure))
    } else if totals.exchanges() == 0 {
        Err(Failure::new(format!(
            "no exchange was completed ({} requests sent, {} received)",
            totals.requests_sent, totals.requests_received
        ))
        .cure("check that both ends use the same transport and that nothing filters it"))
    } else if summary.failed_sends.contains_key(SendError::Remote.name())
        && totals.rdma_bytes_in + totals.rdma_bytes_out == 0
        && profile.rdma
    {
        Err(Failure::new("every RDMA operation ended in a remote error"))
    } else {
        let failures = profile.flows.iter().zip(&summary.flows).filter_map(|(flow, own)| {
            judge_own(&own.as_summary(), &flow.profile, None, signal).err().map(within_flow(Some(&flow.name)))
        });
        // A flow that was only cut short must not hide the failure of a later one.
        failures.min_by_key(|failure| failure.status().is_signal()).map_or(Ok(()), Err)
    }
}

/// A failure of one end as the other end reports it.
fn relayed(failure: &Failure) -> Failure {
    Failure::of_kind(FailureKind::AtPeer, printable(&failure.to_string())).within("at the peer")
}

/// The peer's own failure, if it has one, as a failure of ours.
pub fn judge_peer(peer: &Summary) -> Result<()> {
    peer.verdict()
        .or_else(|failure| if failure.status().is_signal() { Ok(()) } else { Err(relayed(&failure)) })
}

/// Adds the peer's failure to ours, unless one only repeats the other.
pub fn join(ours: Result<()>, peer: Option<&Summary>) -> Result<()> {
    let (Err(ours), Some(Err(theirs))) = (&ours, peer.map(Summary::verdict)) else { return ours };
    let is_repeat = ours.kind == FailureKind::AtPeer || theirs.cause == relayed(ours).cause;
    Err(match ours.kind {
        _ if is_repeat || theirs.status().is_signal() => ours.clone(),
        FailureKind::Interrupted { .. } => relayed(&theirs),
        kind if theirs.cause == ours.to_string() => {
            Failure::of_kind(kind, format!("{ours}; the same at the peer"))
        }
        kind => Failure::of_kind(kind, format!("{ours}; {}", relayed(&theirs))),
    })
}

/// After a drain, what one end sent is what the other received.
pub fn compare_totals(ours: &Summary, theirs: &Summary) -> Result<()> {
    for (own, peers) in ours.flows.iter().zip(&theirs.flows) {
        compare_totals(&own.as_summary(), &peers.as_summary()).map_err(within_flow(Some(&own.name)))?;
    }
    let (here, there) = (ours.totals, theirs.totals);
    let mut pairs = vec![
        ("requests from this end", here.requests_sent, there.requests_received),
        ("requests from the peer", there.requests_sent, here.requests_received),
        ("acks from this end", here.acks_sent, there.acks_received),
        ("acks from the peer", there.acks_sent, here.acks_received),
        ("acks for this end's requests", here.requests_sent, here.acks_received),
        ("acks for the peer's requests", there.requests_sent, there.acks_received),
    ];
    // An operation that is reported as failed may have moved its data, and then only one end counts it.
    if ours.failed_sends.is_empty() && theirs.failed_sends.is_empty() {
        pairs.push(("RDMA bytes from this end", here.rdma_bytes_out, there.rdma_bytes_in));
        pairs.push(("RDMA bytes from the peer", there.rdma_bytes_out, here.rdma_bytes_in));
    }
    match pairs.into_iter().find(|(_, expected, received)| expected != received) {
        Some((what, expected, received)) => {
            Err(Failure::new(format!("the totals differ: expected {expected} {what}, received {received}")))
        }
        None => Ok(()),
    }
}

/// Says how traffic flowed, and adds the reasons to doubt a number.
pub fn add_warnings(summary: &mut Summary, profile: &Profile, rates: Running) {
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
    let needs = [(50.0, 20), (90.0, 100), (99.0, 1_000), (99.9, 10_000), (99.99, 100_000)];
    if let Some((percentile, needed)) = needs.into_iter().find(|(_, needed)| (1..*needed).contains(&samples))
    {
        warnings.push(Warning::FewSamples { samples, percentile, needed });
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
