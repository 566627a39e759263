//! One run on one rail of a link. However its two ends fare, it leaves one start and one summary.
//! A check of one host is a run whose link leads from that host to itself, and that has no passive end.

use std::collections::BTreeMap;
use std::time::Duration;

use super::MeshOptions;
use super::host_checks::CheckAnswer;
use super::hosts::{self, MeshHost, literal};
use super::link_end::{GRACE, LinkEnd, Stage};
use super::schedule::PlannedLink;
use crate::failure::{Failure, Status};
use crate::record::test::TestRecord;
use crate::record::{Start, Summary};

pub(crate) struct LinkRun {
    pub link: PlannedLink,
    /// Rails count from 0 here, and from 1 in what users see.
    pub rail: usize,
    /// Whether only the active end sends requests, whatever the workload says.
    pub one_way: bool,
    pub active: LinkEnd,
    pub passive: LinkEnd,
}

pub(crate) struct FinishedRun {
    pub link: PlannedLink,
    pub rail: usize,
    pub start: Start,
    pub tests: Vec<TestRecord>,
    pub summary: Summary,
    pub check: Option<Box<CheckAnswer>>,
    /// The hosts on which an end could not be started, each with the cause.
    pub launch_failures: BTreeMap<usize, Failure>,
}

impl LinkRun {
    pub(crate) fn new(link: PlannedLink, rail: usize) -> Self {
        let mut passive = LinkEnd::on(link.to);
        passive.stopped = link.from == link.to;
        Self { link, rail, one_way: false, active: LinkEnd::on(link.from), passive }
    }

    pub(crate) fn is_of_one_host(&self) -> bool {
        self.link.from == self.link.to
    }

    pub(crate) fn ends(&self) -> [&LinkEnd; 2] {
        [&self.active, &self.passive]
    }

    pub(crate) fn ends_mut(&mut self) -> [&mut LinkEnd; 2] {
        [&mut self.active, &mut self.passive]
    }

    /// The addresses of the active and of the passive end.
    pub(crate) fn addresses<'a>(&self, hosts: &'a [MeshHost]) -> [&'a str; 2] {
        self.ends().map(|end| hosts[end.host].addresses[self.rail].as_str())
    }

    /// Keeps an end from waiting for a peer that has stopped. A login is allowed to finish, so that
    /// if both hosts are down, both are reported.
    pub(crate) fn stop_if_peer_stopped(&mut self) {
        if self.is_of_one_host() {
            return;
        }
        if self.active.stopped && self.passive.stage >= Stage::LoggedIn {
            self.passive.stop(GRACE);
        }
        if self.passive.stopped && self.active.stage == Stage::LoggedIn {
            self.active.stop(GRACE);
        } else if self.passive.stopped && self.active.stage == Stage::Started {
            self.active.set_timeout(2 * GRACE, Failure::new("no result came after its peer ended"));
        }
    }

    /// Stops the active end first, which then collects the passive end's figures.
    pub(crate) fn interrupt(&mut self, grace: Duration) {
        let running =
            self.active.stage == Stage::Started && self.active.summary.is_none() && !self.active.has_exited();
        self.active.stop(grace);
        if !running || grace.is_zero() {
            self.passive.stop(grace);
        }
    }

    /// `interrupt` is the signal that cut the mesh short, if one has.
    pub(crate) fn finish(
        self,
        MeshOptions { hosts, workload, .. }: &MeshOptions,
        interrupt: Option<u8>,
    ) -> FinishedRun {
        let [from, to] = self.addresses(hosts);
        let name = |end: &LinkEnd| hosts[end.host].login.clone();
        let cause = |end: &LinkEnd| {
            end.failure.clone().or_else(|| end.summary.as_ref()?.error.as_ref().map(Failure::new))
        };
        let never_began = |end: &&LinkEnd| match end.stage {
            Stage::Listening => false,
            Stage::Started if end.host == self.link.from => end.start.is_none() && end.summary.is_none(),
            _ => interrupt.is_none(),
        };
        let not_started = self.ends().into_iter().filter(never_began);
        let launch_failures = not_started.filter_map(|end| Some((end.host, cause(end)?))).collect();

        let mut start = self.active.start.as_deref().cloned().unwrap_or_else(|| {
            let mut start = super::new_start(workload.test.name());
            (start.local.address, start.peer.address) = (from.into(), to.into());
            start
        });
        start.point.insert("from".into(), name(&self.active).into());
        start.point.insert("to".into(), name(&self.passive).into());
        if hosts::rails(hosts) > 1 {
            start.point.insert("rail".into(), (self.rail + 1).into());
        }

        // Some hosts resolve their own name to loopback, where no other host can reach them.
        let on_loopback = self.passive.listening.as_ref().map(|at| &at.address).filter(|address| {
            literal(to).is_none() && literal(address).is_some_and(|address| address.is_loopback())
        });
        let mut summary = self.active.summary.as_deref().cloned().unwrap_or_else(|| {
            let first = self.ends().into_iter().find_map(|end| {
                cause(end).map(|cause| if self.is_of_one_host() { cause } else { cause.within(name(end)) })
            });
            Summary::refused(&first.unwrap_or_else(|| Failure::new("no result came")))
        });
        if let Some(signal) = interrupt
            && !(summary.ok || summary.faults.any() || summary.status == Status::MISSED)
        {
            summary.set_verdict(Err(&Failure::interrupted(signal)));
        } else if summary.status.is_signal() {
            // Somebody else signalled that end, so the link has failed and the mesh goes on.
            summary.status = Status::FAILED;
        } else if let (Some(error), Some(address), None) = (&mut summary.error, on_loopback, &summary.peer) {
            let failure = Failure::new(format!("{error} (on its own host {to} means {address})"));
            *error = failure.cure("write HOST=ADDRESS").to_string();
        }
        let LinkEnd { tests, check, .. } = self.active;
        FinishedRun { link: self.link, rail: self.rail, start, tests, summary, check, launch_failures }
    }
}
