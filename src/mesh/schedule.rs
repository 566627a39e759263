//! Which links run together. Hosts are numbered in the order of the list.
//!
//! Every link is in exactly one round, and links of one round that share a host differ in slot.

/// The help of `--pattern` describes each of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Pattern {
    #[default]
    Pairs,
    Incast,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlannedLink {
    /// The host of the active end.
    pub from: usize,
    pub to: usize,
    /// Which range of ports the link may use on both hosts.
    pub slot: usize,
}

/// `parallel` is the most links in a round, and at least 1.
pub(crate) fn rounds(hosts: usize, pattern: Pattern, parallel: usize) -> Vec<Vec<PlannedLink>> {
    let turns = 0..hosts.next_multiple_of(2) - 1;
    let to_first = |from| PlannedLink { from, to: 0, slot: from - 1 };
    let whole: Vec<Vec<PlannedLink>> = match pattern {
        Pattern::Pairs => turns.map(|turn| matching(hosts, turn, 0).collect()).collect(),
        Pattern::All => vec![turns.flat_map(|turn| matching(hosts, turn, turn)).collect()],
        Pattern::Incast => vec![(1..hosts).map(to_first).collect()],
    };
    whole.iter().flat_map(|round| round.chunks(parallel)).map(Vec::from).collect()
}

/// Rounds in which each host has a link to itself, for a test that needs no peer.
pub(crate) fn each_host(hosts: usize, parallel: usize) -> Vec<Vec<PlannedLink>> {
    let all = Vec::from_iter((0..hosts).map(|host| PlannedLink { from: host, to: host, slot: 0 }));
    all.chunks(parallel).map(Vec::from).collect()
}

/// One turn of a round-robin tournament, by the circle method. All hosts but one stand in a circle.
/// Host `turn` is paired with the host outside it, and the others with their mirror images about
/// `turn`. With an odd number of hosts all are in the circle, and host `turn` is idle.
fn matching(hosts: usize, turn: usize, slot: usize) -> impl Iterator<Item = PlannedLink> {
    let circle = hosts.next_multiple_of(2) - 1;
    let across = (1..=circle / 2).map(move |step| ((turn + step) % circle, (turn + circle - step) % circle));
    let outside = if turn.is_multiple_of(2) { (turn, circle) } else { (circle, turn) };
    across.chain((circle < hosts).then_some(outside)).map(move |(from, to)| PlannedLink { from, to, slot })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use nix::time::{ClockId, clock_gettime};

    use super::*;

    fn pairs(rounds: &[Vec<PlannedLink>]) -> Vec<(usize, usize)> {
        let ends = |link: &PlannedLink| (link.from.min(link.to), link.from.max(link.to));
        let mut pairs = Vec::from_iter(rounds.iter().flatten().map(ends));
        pairs.sort_unstable();
        pairs
    }

    #[test]
    fn every_pair_meets_once_and_no_host_uses_a_slot_twice_in_a_round() {
        for (hosts, parallel) in (2..20).flat_map(|hosts| [(hosts, 1), (hosts, 3), (hosts, usize::MAX)]) {
            let every = Vec::from_iter((0..hosts).flat_map(|a| (a + 1..hosts).map(move |b| (a, b))));
            for pattern in [Pattern::Pairs, Pattern::All, Pattern::Incast] {
                let rounds = rounds(hosts, pattern, parallel);
                let expected = if pattern == Pattern::Incast { &every[..hosts - 1] } else { &every };
                assert_eq!(pairs(&rounds), expected);
                for round in &rounds {
                    let used = round.iter().flat_map(|link| [(link.from, link.slot), (link.to, link.slot)]);
                    assert_eq!(used.collect::<HashSet<_>>().len(), 2 * round.len());
                    assert!(round.len() <= parallel);
                    assert!(pattern != Pattern::Pairs || round.iter().all(|link| link.slot == 0));
                }
            }
        }
    }

    #[test]
    fn pairs_take_the_fewest_rounds_possible_and_the_other_patterns_one() {
        let count = |hosts, pattern| rounds(hosts, pattern, usize::MAX).len();
        assert_eq!([2, 7, 8].map(|hosts| count(hosts, Pattern::Pairs)), [1, 7, 7]);
        assert_eq!([count(8, Pattern::All), count(8, Pattern::Incast)], [1, 1]);
    }

    #[test]
    fn a_thousand_hosts_are_scheduled_in_under_a_second_of_processor_time() {
        let clock = || std::time::Duration::from(clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap());
        let before = clock();
        let rounds = rounds(1000, Pattern::Pairs, usize::MAX);
        let spent = clock() - before;
        assert_eq!((rounds.len(), rounds.iter().flatten().count()), (999, 499_500));
        assert!(spent.as_secs() < 1, "{spent:?}");
    }
}
