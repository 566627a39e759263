//! What the counts of a finished run say against it.

use super::Profile;
use super::verdict::{Ground, Interrupt};
use crate::failure::{Failure, Result};
use crate::record::flow::within_flow;
use crate::record::{SendError, Summary, Totals};

/// What one end can tell by itself. `signal` is the one that ended the run, if any did.
pub(crate) fn check_end(
    summary: &Summary,
    profile: &Profile,
    first_fault: Option<&str>,
    signal: Option<Interrupt>,
) -> Vec<(Ground, Failure)> {
    let mut found = Vec::new();
    if summary.faults.any() {
        let first = first_fault.map(|fault| format!("; the first: {fault}")).unwrap_or_default();
        found.push((Ground::FaultCount, Failure::new(format!("found {}{first}", summary.faults))));
    }
    if let Some(signal) = signal.filter(|_| measured_nothing(summary) && summary.traffic.seconds < 1.0) {
        found.push((Ground::SignalAtOnce, signal.failure()));
    }
    if let Some(of_run) = check_traffic(summary, profile, signal) {
        found.push(of_run);
        return found;
    }
    for (flow, own) in profile.flows.iter().zip(&summary.flows) {
        let of_flow = check_traffic(&own.as_summary(), &flow.profile, signal);
        found.extend(of_flow.map(|(ground, failure)| (ground, within_flow(Some(&flow.name))(failure))));
    }
    found
}

pub(crate) fn measured_nothing(summary: &Summary) -> bool {
    summary.traffic.totals.acks_received + summary.traffic.totals.acks_sent == 0
}

fn check_traffic(
    summary: &Summary,
    profile: &Profile,
    signal: Option<Interrupt>,
) -> Option<(Ground, Failure)> {
    let totals = summary.totals;
    let none_fell_due = totals == Totals::default()
        && profile.target_rate.is_some_and(|rate| rate * summary.traffic.seconds < 1.0 || profile.poisson);
    let failure = if none_fell_due {
        if let Some(signal) = signal {
            return Some((Ground::SignalBeforeRequest, signal.failure()));
        }
        Failure::new("no exchange was completed, since no request fell due").cure("raise -T or the rate")
    } else if totals.exchanges() == 0 {
        Failure::new(format!(
            "no exchange was completed ({} requests sent, {} received)",
            totals.requests_sent, totals.requests_received
        ))
        .cure("check that both ends use the same transport and that nothing filters it")
    } else if summary.failed_sends.contains_key(SendError::Remote.name())
        && totals.rdma_bytes_in + totals.rdma_bytes_out == 0
        && profile.rdma
    {
        Failure::new("every RDMA operation ended in a remote error")
    } else {
        return None;
    };
    Some((Ground::NoTraffic, failure))
}

/// After a drain, what one end sent is what the other received.
pub(crate) fn compare_totals(ours: &Summary, theirs: &Summary) -> Result<()> {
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
