//! Runs the rounds, in one thread that polls.
//!
//! A round has three steps, each taken by all of its links before the next: log in, listen, run.
//! So the runs begin together however long the logins took. A link that fails drops out alone, and
//! no process of a round outlives it.

use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};

use super::end::{End, GRACE, Stage};
use super::hosts::Host;
use super::launch::Launcher;
use super::orders::Orders;
use super::schedule::Link;
use super::trial::{Finished, Trial};
use crate::failure::{Context, Failure, Result};
use crate::sys::{self, signals::Signals};
use crate::time::Moment;
use crate::units::show_duration;

/// By default sshd begins to turn clients away when ten are logging in.
const LOGINS_AT_ONCE: usize = 8;
/// After so many failed logins in a row, a host is no longer waited for in every round.
const ATTEMPTS: u32 = 3;

pub struct Coordinator<'a> {
    hosts: &'a [Host],
    launcher: &'a Launcher,
    orders: &'a Orders,
    launch_timeout: Duration,
    signals: Signals,
    /// For each host, how many logins have failed since one worked, and why the last did.
    failed_logins: Vec<(u32, String)>,
    /// Those of the current round that have not finished.
    trials: Vec<Trial>,
}

impl<'a> Coordinator<'a> {
    pub fn new(
        hosts: &'a [Host],
        launcher: &'a Launcher,
        orders: &'a Orders,
        launch_timeout: Duration,
    ) -> Result<Self> {
        let signals = Signals::take_over().cannot("take over signals")?;
        let failed_logins = vec![Default::default(); hosts.len()];
        Ok(Self { hosts, launcher, orders, launch_timeout, signals, failed_logins, trials: Vec::new() })
    }

    /// Runs every rail of `links` at once, and calls `done` for each as it finishes. It fails if
    /// the mesh is to end, as after a signal.
    pub fn run_round(&mut self, links: &[Link], done: &mut dyn FnMut(Finished)) -> Result<()> {
        let rails =
            |link: &Link| self.hosts[link.from].addresses.len().min(self.hosts[link.to].addresses.len());
        self.trials =
            links.iter().flat_map(|link| (0..rails(link)).map(|rail| Trial::new(*link, rail))).collect();
        let patience = show_duration(self.launch_timeout);

        let if_silent = format!("cannot log in: no answer in {patience}; see --launch-timeout");
        self.log_in(&if_silent);
        while self.any_at(Stage::LoggingIn) {
            self.step(done)?;
            self.log_in(&if_silent);
        }

        self.trials.iter_mut().for_each(Trial::follow_partners);
        for trial in self.trials.iter_mut().filter(|trial| trial.passive.is_going()) {
            let command = self.orders.passive(trial, self.hosts);
            trial.passive.run(&command);
            trial.passive.expect_within(self.launch_timeout, format!("not listening after {patience}"));
        }
        while self.any_at(Stage::Started) {
            self.step(done)?;
        }

        for trial in self.trials.iter_mut().filter(|trial| trial.active.is_going()) {
            let Some((address, port)) = &trial.passive.listening else { continue };
            let command = self.orders.active(trial, self.hosts, address, *port);
            trial.active.run(&command);
            if let Some(limit) = self.orders.longest_run() {
                trial.active.expect_within(limit, format!("no result after {}", show_duration(limit)));
            }
        }
        while !self.trials.is_empty() {
            self.step(done)?;
        }
        self.signals.interrupt().map(Failure::interrupted).map_or(Ok(()), Err)
    }

    fn any_at(&self, stage: Stage) -> bool {
        self.trials.iter().flat_map(Trial::ends).any(|end| end.is_at(stage))
    }

    /// Begins the logins that there is room for.
    fn log_in(&mut self, if_silent: &str) {
        let mut under_way = vec![0; self.hosts.len()];
        for end in self.trials.iter().flat_map(Trial::ends).filter(|end| end.is_at(Stage::LoggingIn)) {
            under_way[end.host] += 1;
        }
        for end in self.trials.iter_mut().flat_map(Trial::ends_mut).filter(|end| end.is_at(Stage::Queued)) {
            let (failures, why) = &self.failed_logins[end.host];
            if *failures >= ATTEMPTS {
                end.give_up(why.clone());
            } else if under_way[end.host] < LOGINS_AT_ONCE {
                under_way[end.host] += 1;
                end.log_in(self.launcher, &self.hosts[end.host]);
                end.expect_within(self.launch_timeout, if_silent);
            }
        }
    }

    /// Waits for something to happen, and deals with it.
    fn step(&mut self, done: &mut dyn FnMut(Finished)) -> Result<()> {
        let readable = self.wait()?;
        self.signals.collect();
        let child_changed = self.signals.take_child_change();
        for (end, readable) in self.trials.iter_mut().flat_map(Trial::ends_mut).zip(readable) {
            let was_logging_in = end.is_at(Stage::LoggingIn);
            if readable {
                end.read();
            }
            if child_changed {
                end.reap();
            }
            end.keep_time(Moment::now());
            let (failures, why) = &mut self.failed_logins[end.host];
            match &end.trouble {
                _ if !was_logging_in => {}
                Some(trouble) => (*failures, *why) = (*failures + 1, trouble.clone()),
                None if end.stage > Stage::LoggingIn => *failures = 0,
                None => {}
            }
        }
        let interrupt = self.signals.interrupt();
        for trial in &mut self.trials {
            match interrupt {
                Some(_) => trial.interrupt(if self.signals.insistent() { Duration::ZERO } else { GRACE }),
                None => trial.follow_partners(),
            }
        }
        for trial in self.trials.extract_if(.., |trial| trial.ends().into_iter().all(End::is_gone)) {
            done(trial.finish(self.hosts, interrupt));
        }
        Ok(())
    }

    /// Says for each end whether it has something to read.
    fn wait(&self) -> Result<Vec<bool>> {
        let ends = || self.trials.iter().flat_map(Trial::ends);
        let idle = ends().all(End::is_gone);
        let deadline = ends().map(End::deadline).min().filter(|_| !idle).unwrap_or(Moment::ZERO);
        let mut readable = vec![false; 2 * self.trials.len()];
        let shells = ends().map(|end| end.shell.as_ref()).enumerate();
        let (owners, mut fds): (Vec<usize>, Vec<PollFd>) = shells
            .filter_map(|(owner, shell)| Some([(owner, shell?.output.fd()), (owner, shell?.errors.fd())]))
            .flatten()
            .filter_map(|(owner, fd)| Some((owner, PollFd::new(fd?, PollFlags::POLLIN))))
            .unzip();
        fds.push(PollFd::new(self.signals.as_fd(), PollFlags::POLLIN));
        sys::poll(&mut fds, deadline).cannot("wait for the hosts")?;
        for (owner, fd) in owners.into_iter().zip(&fds) {
            readable[owner] |= sys::fired(fd);
        }
        Ok(readable)
    }
}
