//! Follows the kernel's connection under a run: its resets, whoever causes them, and its TCP paths.
//!
//! The `conn_reset` counter cannot show a reset alone, because it is host-wide and keeps growing while any
//! peer is unreachable. So nothing is counted without a second sign that points at this connection.

use std::collections::BTreeMap;

use super::paths::{PathHistory, PathSample};
use super::storm::{self, StormDetector};
use super::tables::TableReader;
use crate::failure::Result;
use crate::record::connections::ConnectionReport;
use crate::stress::plan::Route;
use crate::sys::rds::{Carrier, Connection, TcpPath};
use crate::sys::time::Moment;

pub struct ConnectionWatch {
    pub reader: TableReader,
    /// The `conn_reset` counter at the first poll and at the last.
    first_counter: Option<u64>,
    counter: Option<u64>,
    paths: PathHistory,
    storm: StormDetector,
    ib: IbState,
    is_unreadable: bool,
}

impl ConnectionWatch {
    pub fn new(carrier: Carrier, route: Route) -> Result<Self> {
        Ok(Self {
            reader: TableReader::new(carrier, route)?,
            first_counter: None,
            counter: None,
            paths: PathHistory::default(),
            storm: StormDetector::default(),
            ib: IbState::default(),
            is_unreadable: false,
        })
    }

    /// Whether the connection has been reset since the last call. The first call begins all counts.
    pub fn poll(&mut self) -> bool {
        if self.reader.carrier == Carrier::Loopback {
            return false;
        }
        let counter = self.reader.socket.counter("conn_reset").unwrap_or_default();
        let before = std::mem::replace(&mut self.counter, counter);
        self.first_counter = self.first_counter.or(counter);
        let growth = growth(before, counter).unwrap_or(0);
        let was_reset =
            if self.reader.carrier == Carrier::Tcp { self.poll_tcp(growth) } else { self.poll_ib(growth) };
        self.is_unreadable |= counter.is_none() || was_reset.is_none();
        was_reset.unwrap_or(false)
    }

    pub fn report(&self) -> ConnectionReport {
        ConnectionReport {
            tcp_paths: self.paths.totals(),
            storm_resets: self.storm.resets,
            counter_growth: growth(self.first_counter, self.counter),
            is_unreadable: self.is_unreadable,
        }
    }

    fn poll_tcp(&mut self, counter_growth: u64) -> Option<bool> {
        let reader = &self.reader;
        let all = reader.socket.tcp_paths().ok()?;
        let (ours, others): (Vec<_>, Vec<_>) = all
            .into_iter()
            .filter(TcpPath::has_peer)
            .partition(|path| reader.is_route(path.local.ip(), path.peer.ip()));
        let sample = |path| match &reader.diag {
            Some(diag) => Some((path, PathSample::Established(diag.transfer(&path)?))),
            None => Some((path, PathSample::Listed)),
        };
        let change = self.paths.advance(ours.into_iter().filter_map(sample).collect());
        let is_suspect = storm::lacks_paths(change.surviving) && !self.another_lacks_paths(&others);
        let is_storm = self.storm.advance(Moment::now(), if is_suspect { counter_growth } else { 0 }, || {
            let connections = reader.socket.connections().ok()?;
            let is_other = |it: &&Connection| !reader.is_route(it.local, it.peer);
            storm::Corroboration::read(connections.iter().filter(is_other).filter(|it| !it.connected).count())
        });
        Some(change.is_reset && !is_storm)
    }

    /// On kernels whose tables are host-wide, a peer on this host shows as the route reversed.
    fn another_lacks_paths(&self, others: &[TcpPath]) -> bool {
        let mut counts = BTreeMap::new();
        for path in others.iter().filter(|path| !self.reader.is_route(path.peer.ip(), path.local.ip())) {
            *counts.entry((path.local.ip(), path.peer.ip())).or_default() += 1;
        }
        counts.into_values().any(storm::lacks_paths)
    }

    fn poll_ib(&mut self, counter_growth: u64) -> Option<bool> {
        let connections = self.reader.socket.connections().ok()?;
        let is_ours = |it: &Connection| self.reader.is_route(it.local, it.peer);
        let now = IbState {
            up: connections.iter().filter(|it| is_ours(it) && it.connected).count(),
            any_is_down: connections.iter().any(|it| !it.connected),
        };
        Some(std::mem::replace(&mut self.ib, now).was_reset(now, counter_growth))
    }
}

fn growth(earlier: Option<u64>, later: Option<u64>) -> Option<u64> {
    later?.checked_sub(earlier?)
}

#[derive(Clone, Copy, Default)]
struct IbState {
    /// How many connections to the peer are up. Each type of service has one.
    up: usize,
    any_is_down: bool,
}

impl IbState {
    /// Only a connection that was up can be reset, so neither first contact nor a failed attempt to
    /// reconnect counts. One that is up again already leaves no trace but the counter.
    fn was_reset(self, later: Self, counter_growth: u64) -> bool {
        self.up > 0 && (later.up < self.up || (counter_growth > 0 && !self.any_is_down && !later.any_is_down))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_ib_the_counter_shows_a_reset_only_if_nothing_else_explains_it() {
        let (down, up) = (IbState::default(), IbState { up: 1, any_is_down: false });
        let beside_a_dead_peer = IbState { any_is_down: true, ..up };
        assert!(up.was_reset(up, 1) && up.was_reset(down, 0) && beside_a_dead_peer.was_reset(down, 3));
        assert!(!up.was_reset(up, 0) && !down.was_reset(up, 2) && !down.was_reset(down, 2));
        let both_lanes = IbState { up: 2, ..up };
        assert!(both_lanes.was_reset(beside_a_dead_peer, 1) && !up.was_reset(both_lanes, 0));
        assert!(!up.was_reset(beside_a_dead_peer, 1) && !beside_a_dead_peer.was_reset(up, 1));
    }
}
