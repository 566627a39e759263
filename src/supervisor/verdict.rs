//! Whether a run passed and, of several reasons why it did not, which one is given.

use std::collections::BTreeMap;

use crate::failure::{Failure, FailureKind, Result};
use crate::record::Summary;
use crate::text::printable;

/// The kinds of reason for which a run does not pass. Their order is their precedence: a cause comes before
/// what it may have brought about, a breach before a signal, and a signal before a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ground {
    /// A signal came before any traffic, when there was nothing to call healthy or broken.
    SignalBeforeTraffic,
    /// The failure, of whatever kind, that ended the run. All that is found after it may be its consequence.
    EndedRun,
    Fault,
    KernelReport,
    /// The faults that were counted, as with `--keep-going`.
    FaultCount,
    /// A signal came within the first second and before any exchange was measured, which excuses the next.
    SignalAtOnce,
    /// The run or one of its flows completed no exchange, or no RDMA operation.
    NoTraffic,
    /// A signal came before the first request of a paced run or flow fell due.
    SignalBeforeRequest,
    /// No exchange was completed in the measured time, and no drain showed that all was well.
    NothingMeasured,
    PeerFailed,
    TotalsDiffer,
    /// A worker failed or could not be commanded. Once the run is over, this and the next two are side effects.
    Worker,
    Stall,
    PeerLost,
    /// A signal cut short a run that would have ended by itself.
    Signal,
    Gate,
}

/// The first failure that was found on each ground.
#[derive(Default)]
pub(crate) struct Failures(BTreeMap<Ground, Failure>);

impl Failures {
    pub(crate) fn add(&mut self, ground: Ground, failure: Failure) {
        self.0.entry(ground).or_insert(failure);
    }
}

/// The failure on the foremost ground, together with the peer's own if that says something else.
pub(crate) fn verdict(failures: &Failures, peer: Option<&Summary>) -> Result<()> {
    let at_peer = peer.and_then(failure_of_peer);
    let all = failures.0.iter().chain(at_peer.iter().map(|failure| (&Ground::PeerFailed, failure)));
    let Some((ground, foremost)) = all.min_by_key(|(ground, _)| **ground) else { return Ok(()) };
    Err(match peer.map(Summary::verdict) {
        Some(Err(theirs)) if at_peer.is_some() && *ground != Ground::SignalBeforeTraffic => {
            join(foremost, &theirs)
        }
        _ => foremost.clone(),
    })
}

/// The peer's own failure as a failure of ours, unless it was only cut short.
pub(crate) fn failure_of_peer(peer: &Summary) -> Option<Failure> {
    peer.verdict().err().filter(|failure| !failure.status().is_signal()).as_ref().map(relayed)
}

/// A failure of one end as the other end reports it.
fn relayed(failure: &Failure) -> Failure {
    Failure::of_kind(FailureKind::AtPeer, printable(&failure.to_string())).within("at the peer")
}

/// Adds the peer's failure to ours, unless one only repeats the other.
fn join(ours: &Failure, theirs: &Failure) -> Failure {
    match ours.kind {
        FailureKind::AtPeer => ours.clone(),
        _ if theirs.cause == relayed(ours).cause => ours.clone(),
        FailureKind::Interrupted { .. } => relayed(theirs),
        kind if theirs.cause == ours.to_string() => {
            Failure::of_kind(kind, format!("{ours}; the same at the peer"))
        }
        kind => Failure::of_kind(kind, format!("{ours}; {}", relayed(theirs))),
    }
}

/// A signal that ends the run, and the end that got it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interrupt {
    Here(u8),
    AtPeer(u8),
}

impl Interrupt {
    pub(crate) fn signal(self) -> u8 {
        let (Self::Here(signal) | Self::AtPeer(signal)) = self;
        signal
    }

    pub(crate) fn failure(self) -> Failure {
        let mut failure = Failure::interrupted(self.signal());
        if let Self::AtPeer(_) = self {
            failure.cause += " at the peer";
        }
        failure
    }
}

#[cfg(test)]
mod tests {
    use super::Ground::*;
    use super::*;

    /// The verdict's text, if each failure is named after its ground.
    fn judge(grounds: &[Ground], peer: Option<Failure>) -> Option<String> {
        let mut failures = Failures::default();
        for ground in grounds {
            let failure = match ground {
                SignalBeforeTraffic | SignalAtOnce | SignalBeforeRequest | Signal => Failure::interrupted(2),
                _ => Failure::new(format!("{ground:?}")),
            };
            failures.add(*ground, failure);
        }
        let peer = peer.map_or_else(Summary::default, |failure| Summary::refused(&failure));
        verdict(&failures, Some(&peer)).err().map(|failure| failure.to_string())
    }

    #[track_caller]
    fn assert_wins(winner: Ground, others: &[Ground]) {
        for other in others {
            assert_eq!(judge(&[winner, *other], None), judge(&[winner], None), "{other:?}");
            assert_eq!(judge(&[*other, winner], None), judge(&[winner], None), "{other:?}");
        }
    }

    #[test]
    fn a_run_passes_only_if_nothing_was_found_at_either_end() {
        assert_eq!(judge(&[], None), None);
        assert_eq!(judge(&[Gate], None).unwrap(), "Gate");
        assert_eq!(judge(&[], Some(Failure::new("lost"))).unwrap(), "at the peer: lost");
        assert_eq!(judge(&[], Some(Failure::interrupted(2))), None);
    }

    #[test]
    fn what_ended_the_run_comes_before_its_consequences() {
        assert_wins(EndedRun, &[Fault, KernelReport, FaultCount, NoTraffic, TotalsDiffer, Stall, PeerLost]);
        assert_wins(Fault, &[FaultCount, TotalsDiffer, Worker, Stall, PeerLost]);
    }

    #[test]
    fn no_signal_or_gate_hides_a_fault_or_a_kernel_report() {
        for breach in [Fault, FaultCount, KernelReport] {
            assert_wins(breach, &[SignalAtOnce, SignalBeforeRequest, Signal, Gate]);
        }
        assert_wins(TotalsDiffer, &[Signal, Gate]);
        assert_wins(Signal, &[Gate]);
    }

    #[test]
    fn an_early_signal_excuses_the_lack_of_traffic_but_not_that_of_another_flow() {
        assert_wins(SignalAtOnce, &[NoTraffic, NothingMeasured]);
        assert_wins(SignalBeforeRequest, &[NothingMeasured]);
        assert_wins(NoTraffic, &[SignalBeforeRequest]);
    }

    #[test]
    fn the_peers_failure_is_added_once() {
        let with_peer = |ground, theirs| judge(&[ground], Some(Failure::new(theirs))).unwrap();
        assert_eq!(with_peer(Fault, "lost"), "Fault; at the peer: lost");
        assert_eq!(with_peer(Fault, "Fault"), "Fault; the same at the peer");
        assert_eq!(with_peer(Fault, "at the peer: Fault"), "Fault");
        assert_eq!(with_peer(Stall, "lost"), "at the peer: lost");
        assert_eq!(with_peer(SignalAtOnce, "lost"), "at the peer: lost");
        assert_eq!(with_peer(SignalBeforeTraffic, "lost"), "cut short by SIGINT");
    }
}
