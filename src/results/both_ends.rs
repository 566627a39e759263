//! The figures of a run's two ends together. Where both send requests they trade rate and latency with
//! each other from run to run, so that one end's figures are noisy while their work together is steady.

use super::metric::Metric;
use crate::record::{Summary, Traffic};

/// Returns `None` if the run did not measure it.
pub(crate) fn figure(metric: Metric, summary: &Summary) -> Option<f64> {
    let own = &summary.traffic;
    let sent = own.totals.requests_sent as f64;
    let received = own.totals.requests_received as f64;
    let value = match metric {
        Metric::TwoWayRate => (sent > 0.0 && received > 0.0).then(|| own.rate * (sent + received) / sent),
        Metric::OwnCpu => Some(cpu_us(summary)? / (sent + received)),
        Metric::Cpu => Some((cpu_us(summary)? + cpu_us(summary.peer.as_deref()?)?) / (sent + received)),
        Metric::Mean | Metric::P50 | Metric::P99 | Metric::CorrectedP99 => {
            round_trip(metric, own, summary.peer.as_deref().map(|peer| &peer.traffic))
        }
        _ => metric.of(own),
    };
    value.filter(|value| value.is_finite() && *value >= 0.0)
}

/// The CPU time of one end's tasks. An end records it for each request that it sent or, if none, received.
fn cpu_us(end: &Summary) -> Option<f64> {
    let totals = end.traffic.totals;
    let requests = if totals.requests_sent > 0 { totals.requests_sent } else { totals.requests_received };
    Some(end.cpu_us_per_request? * requests as f64)
}

/// The mean of the two ends' figures, weighted by their round trips.
fn round_trip(metric: Metric, own: &Traffic, peer: Option<&Traffic>) -> Option<f64> {
    let weighted = |end: &Traffic| Some((metric.of(end)?, end.rtt_us.samples as f64));
    match (weighted(own), peer.and_then(weighted)) {
        (Some((own, own_samples)), Some((peer, peer_samples))) if peer_samples > 0.0 => {
            Some((own * own_samples + peer * peer_samples) / (own_samples + peer_samples))
        }
        (own, peer) => own.or(peer).map(|(value, _)| value),
    }
}
