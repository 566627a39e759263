//! Decides whether degraded links point to a rail, to a host or only to themselves, and says so.

use std::collections::{BTreeMap, BTreeSet};

use super::confirm::{ExaminedLink, RERUNS, Standing};
use super::symptoms;
use crate::record::mesh::{Degradation, Direction, Place, SymptomKind};

pub(crate) struct Blame {
    pub degradation: Degradation,
    /// The figures of one of its links, and how they were confirmed.
    pub evidence: String,
}

/// A rail or a host is blamed if it has several links, all of them are degraded, and some other link is not.
/// The widest come first.
pub(crate) fn assign(links: &[ExaminedLink], names: &[String], rails: usize) -> Vec<Blame> {
    let mut groups: BTreeMap<(Option<usize>, Option<usize>), Vec<usize>> = BTreeMap::new();
    let suspected: BTreeSet<_> = links.iter().filter(|it| it.is_degraded()).flat_map(|it| it.hosts).collect();
    for (at, link) in links.iter().enumerate() {
        let hosts = link.hosts.into_iter().filter(|host| suspected.contains(host));
        let of_hosts = hosts.flat_map(|host| [(Some(host), None), (Some(host), Some(link.rail))]);
        of_hosts.chain([(None, Some(link.rail))]).for_each(|group| groups.entry(group).or_default().push(at));
    }
    let some_good = links.iter().any(|link| !link.is_degraded());
    let mut unexplained = BTreeSet::from_iter((0..links.len()).filter(|at| links[*at].is_degraded()));
    let number = |rail: Option<usize>| rail.filter(|_| rails > 1).map(|rail| rail + 1);
    let mut blames = Vec::new();
    for ((host, rail), members) in groups {
        let group = Vec::from_iter(members.iter().map(|at| &links[*at]));
        if some_good
            && group.iter().all(|link| link.is_degraded())
            && group.iter().any(|link| link.hosts != group[0].hosts)
            && members.iter().any(|at| unexplained.contains(at))
        {
            members.iter().for_each(|at| _ = unexplained.remove(at));
            let rerun =
                group.iter().min_by_key(|link| link.standing == Standing::Implied).unwrap_or(&group[0]);
            let place = host.map_or(Place::Rail, |host| place_of_host(&names[host], &group));
            let [from, to] = rerun.hosts.map(|host| &names[host]);
            blames.push(Blame {
                degradation: Degradation { place, rail: number(rail), symptom: rerun.symptoms[0].kind },
                evidence: format!("between {from} and {to}, {}", evidence(rerun, names)),
            });
        }
    }
    blames.extend(unexplained.into_iter().map(|at| &links[at]).map(|link| {
        let [from, to] = link.hosts.map(|host| names[host].clone());
        let place = match sender(link) {
            Some(sender) if *sender == to => Place::Link { from: to, to: from, one_way: true },
            sender => Place::Link { from, to, one_way: sender.is_some() },
        };
        let degradation =
            Degradation { place, rail: number(Some(link.rail)), symptom: link.symptoms[0].kind };
        Blame { degradation, evidence: evidence(link, names) }
    }));
    blames
}

/// The host that sends in the bad direction, if the main symptom shows in only one.
fn sender(link: &ExaminedLink) -> Option<&String> {
    let first = link.symptoms.first().filter(|first| first.kind != SymptomKind::ShortOfCpu)?;
    let mut senders = link.symptoms.iter().filter(|it| it.kind == first.kind).flat_map(|it| &it.host);
    first.host.as_ref().filter(|host| senders.all(|other| other == *host))
}

fn place_of_host(host: &String, links: &[&ExaminedLink]) -> Place {
    let direction = |link: &&ExaminedLink| {
        sender(link).map(|sender| if sender == host { Direction::Sending } else { Direction::Receiving })
    };
    let directions = links.iter().filter(|link| link.standing != Standing::Implied).map(direction);
    let direction = directions.reduce(|one, other| one.filter(|_| one == other)).flatten();
    Place::Host { host: host.clone(), direction }
}

pub(crate) fn evidence(link: &ExaminedLink, names: &[String]) -> String {
    let how = match link.standing {
        _ if link.symptoms[0].kind == SymptomKind::RerunFailed => String::new(),
        Standing::Confirmed { beside: Some([from, to]) } => {
            format!(" (in {RERUNS} of {RERUNS} reruns, against {} to {})", names[from], names[to])
        }
        Standing::Confirmed { beside: None } => format!(" (in {RERUNS} of {RERUNS} reruns)"),
        _ => " (as on the links that were run again)".into(),
    };
    symptoms::evidence(&link.symptoms) + &how
}

/// Says what is wrong where, as in "the link from n2 to n5 loses packets in that direction".
pub(crate) fn statement(Degradation { place, rail, symptom }: &Degradation) -> String {
    let wrong = match symptom {
        SymptomKind::RerunFailed => "failed when it was run again",
        SymptomKind::Loss => "loses packets",
        SymptomKind::AdapterErrors => "has adapter errors",
        SymptomKind::Resets => "has unasked resets",
        SymptomKind::Delay => "has a long delay",
        SymptomKind::ShortOfCpu => "is short of CPU",
        SymptomKind::FewerPaths => "is slow and uses fewer TCP paths",
        SymptomKind::LowRate | SymptomKind::Unknown => "is slow",
        SymptomKind::HighP99 => "has a high p99",
    };
    let of_rail = rail.map(|rail| format!("rail {rail} of ")).unwrap_or_default();
    match place {
        Place::Link { from, to, one_way: true } => {
            format!("{of_rail}the link from {from} to {to} {wrong} in that direction")
        }
        Place::Link { from, to, .. } => format!("{of_rail}the link between {from} and {to} {wrong}"),
        Place::Host { host, direction } => {
            let when = match direction {
                Some(Direction::Sending) => " when it sends",
                Some(Direction::Receiving) => " when it receives",
                None => "",
            };
            format!("{of_rail}host {host} {wrong} on all of its links{when}")
        }
        Place::Rail => format!("rail {} {wrong} on all of its links", rail.unwrap_or(1)),
    }
}
