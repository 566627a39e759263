//! The TCP paths of a run from poll to poll: which were lost, which carried traffic, and what they sent again.

use std::collections::BTreeMap;

use crate::record::connections::{TcpPaths, TcpTransfer};
use crate::sys::rds::TcpPath;

/// RDS itself writes no more than this to a new path: a congestion map of 8 KiB, and its handshake.
const SETUP_BYTES: u64 = 9 * 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) enum PathSample {
    Established(TcpTransfer),
    /// RDS lists it, and the kernel has no tcp_diag to say more.
    Listed,
}

pub(crate) struct PathChange {
    pub is_reset: bool,
    /// How many paths of the poll before are still there.
    pub surviving: usize,
}

struct TrackedPath {
    transfer: TcpTransfer,
    /// At first contact rds_tcp makes connections that it drops at once, and losing those is no reset.
    is_accepted: bool,
    has_carried_traffic: bool,
}

#[derive(Default)]
pub(crate) struct PathHistory {
    /// It is `None` before the first poll.
    paths: Option<BTreeMap<TcpPath, TrackedPath>>,
    /// The paths that existed when a reset that is still under way began. A reset takes them one by one, and
    /// the loss of a further one is not a new reset.
    closing: Vec<TcpPath>,
    totals: Option<TcpPaths>,
}

impl PathHistory {
    /// It is `None` until the counts of a path have been read.
    pub(crate) fn totals(&self) -> Option<TcpPaths> {
        self.totals.clone()
    }

    /// What the paths of the first poll have moved belongs to earlier runs.
    pub(crate) fn advance(&mut self, samples: Vec<(TcpPath, PathSample)>) -> PathChange {
        let (is_first, before) = (self.paths.is_none(), self.paths.take().unwrap_or_default());
        let mut paths = BTreeMap::new();
        for (path, sample) in samples {
            let earlier = before.get(&path);
            let tracked = match sample {
                PathSample::Established(transfer) => {
                    let new = TcpTransfer { written_bytes: SETUP_BYTES, ..TcpTransfer::default() };
                    let baseline = earlier.map_or(if is_first { transfer } else { new }, |it| it.transfer);
                    self.totals.get_or_insert_default().retransmissions +=
                        transfer.retransmissions.saturating_sub(baseline.retransmissions);
                    TrackedPath {
                        transfer,
                        is_accepted: earlier.is_some() || transfer.received_bytes > 0,
                        has_carried_traffic: earlier.is_some_and(|it| it.has_carried_traffic)
                            || transfer.written_bytes > baseline.written_bytes,
                    }
                }
                PathSample::Listed => TrackedPath {
                    transfer: TcpTransfer::default(),
                    is_accepted: path.is_from_lower_address(),
                    has_carried_traffic: false,
                },
            };
            paths.insert(path, tracked);
        }
        if let Some(totals) = &mut self.totals {
            let carrying = paths.values().filter(|path| path.has_carried_traffic).count();
            totals.carried_traffic = totals.carried_traffic.max(carrying as u64);
        }
        let lost =
            Vec::from_iter(before.iter().filter(|(path, it)| it.is_accepted && !paths.contains_key(path)));
        let change = PathChange {
            is_reset: lost.iter().any(|(path, _)| !self.closing.contains(path)),
            surviving: before.keys().filter(|path| paths.contains_key(path)).count(),
        };
        self.closing = if lost.is_empty() { Vec::new() } else { before.keys().copied().collect() };
        self.paths = Some(paths);
        change
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each path is its port, the bytes that it has moved each way, and its retransmissions.
    fn poll(history: &mut PathHistory, paths: &[(u16, u64, u64)]) -> bool {
        let sample = |&(port, bytes, retransmissions)| {
            let path = TcpPath { local: ([192, 0, 2, 1], port).into(), peer: ([192, 0, 2, 2], 16385).into() };
            let transfer = TcpTransfer {
                written_bytes: bytes,
                received_bytes: bytes,
                retransmissions,
                ..TcpTransfer::default()
            };
            (path, PathSample::Established(transfer))
        };
        history.advance(paths.iter().map(sample).collect()).is_reset
    }

    #[test]
    fn traffic_and_retransmissions_are_the_runs_own_and_outlast_a_reset() {
        let mut history = PathHistory::default();
        assert!(!poll(&mut history, &[(1, 500, 7), (2, 500, 0), (3, 500, 0)]));
        assert!(!poll(&mut history, &[(1, 900, 9), (2, 501, 0), (3, 500, 0)]));
        assert!(poll(&mut history, &[(4, 50_000, 1), (5, 8240, 0), (6, 8240, 0)]));
        assert_eq!(history.totals(), Some(TcpPaths { carried_traffic: 2, retransmissions: 3 }));
    }

    #[test]
    fn first_contact_is_no_reset_and_paths_that_go_one_by_one_are_one() {
        let mut history = PathHistory::default();
        let polls: [&[_]; 6] =
            [&[], &[(1, 0, 0)], &[(2, 48, 0), (3, 48, 0)], &[(3, 48, 0)], &[(4, 48, 0)], &[(5, 48, 0)]];
        assert_eq!(polls.map(|paths| poll(&mut history, paths)), [false, false, false, true, false, true]);
    }
}
