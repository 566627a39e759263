//! How the host's counters of loss and of errors grew during a run. Other traffic counts too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkCounters {
    /// All the TCP of the network namespace.
    pub tcp_segments_sent: u64,
    pub tcp_retransmissions: u64,
    /// The retransmissions that the receiver reported as duplicates, so that the original was not lost.
    pub tcp_needless_retransmissions: u64,
    /// The error counters that grew on the adapters of the run's address, as in `eth0 rx_crc_errors`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub send_errors: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub receive_errors: BTreeMap<String, u64>,
}

impl NetworkCounters {
    /// The segments from this host that did not arrive. Loss in one direction makes both ends
    /// retransmit, because acknowledgements are lost too, but only one end does so with reason.
    pub fn tcp_segments_lost(&self) -> u64 {
        self.tcp_retransmissions.saturating_sub(self.tcp_needless_retransmissions)
    }
}
