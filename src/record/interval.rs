//! The record of one interval, which a long run writes hundreds of thousands of times.

use serde::{Deserialize, Serialize};

use super::flow::FlowInterval;
use super::latency_causes::{Breakdown, Contention};
use super::{Details, Faults, Latency, Timestamp, Totals, Traffic};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "FlatInterval")]
pub struct Interval {
    /// When it ended.
    pub time: Timestamp,
    /// When it began, in seconds since the measurement did.
    pub at: f64,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// What happened since the interval before. The first one includes the warm-up.
    #[serde(flatten)]
    pub incidents: Incidents,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flows: Vec<FlowInterval>,
    /// Figures that only some tests have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Details>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incidents {
    pub faults: Faults,
    pub resets: u64,
    pub retries: u64,
}

/// An interval as it is read. Serde copies every field of a flattened part into a buffer before it reads the
/// part, which would be a third of the time that a long run takes to read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FlatInterval {
    time: Timestamp,
    at: f64,
    seconds: f64,
    rate: f64,
    #[serde(flatten)]
    totals: Totals,
    send_us: Option<f64>,
    rtt_us: Latency,
    corrected_rtt_us: Option<Latency>,
    cpu_percent: Option<f64>,
    contention: Option<Contention>,
    breakdown: Option<Breakdown>,
    faults: Faults,
    resets: u64,
    retries: u64,
    flows: Vec<FlowInterval>,
    details: Option<Details>,
}

/// Every field is named here, so that one which is added to an interval must be added to its flat form too.
impl From<FlatInterval> for Interval {
    fn from(flat: FlatInterval) -> Self {
        let traffic = Traffic {
            seconds: flat.seconds,
            rate: flat.rate,
            totals: flat.totals,
            send_us: flat.send_us,
            rtt_us: flat.rtt_us,
            corrected_rtt_us: flat.corrected_rtt_us,
            cpu_percent: flat.cpu_percent,
            contention: flat.contention,
            breakdown: flat.breakdown,
        };
        let incidents = Incidents { faults: flat.faults, resets: flat.resets, retries: flat.retries };
        Self { time: flat.time, at: flat.at, traffic, incidents, flows: flat.flows, details: flat.details }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::details::KeyReuse;

    #[test]
    fn every_field_of_an_interval_is_read_as_it_was_written() {
        let traffic = Traffic {
            seconds: 1.0,
            rate: 2.0,
            totals: Totals::<u64>::default().map(|_| 3),
            send_us: Some(4.0),
            rtt_us: Latency { samples: 5, ..Latency::default() },
            corrected_rtt_us: Some(Latency::default()),
            cpu_percent: Some(6.0),
            contention: Some(Contention::default()),
            breakdown: Some(Breakdown::default()),
        };
        let written = Interval {
            time: Timestamp::now(),
            at: 7.0,
            traffic,
            incidents: Incidents { faults: Faults([1, 2, 3, 4, 5, 6, 7]), resets: 8, retries: 9 },
            flows: vec![FlowInterval::default()],
            details: Some(Details::KeyReuse(KeyReuse::default())),
        };
        let read: Interval = serde_json::from_str(&serde_json::to_string(&written).unwrap()).unwrap();
        assert_eq!(read, written);
    }
}
