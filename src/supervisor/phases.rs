//! The phases of a run, from forked workers to the end of the measurement.

use std::time::Duration;

use super::drain::SHORT_TIMEOUT;
use super::event_loop::Supervisor;
use super::flows;
use super::outliers::Outlier;
use crate::control::channel;
use crate::control::channel::Message;
use crate::output::Raw;
use crate::record::{EventKind, Incidents, Interval, Record, Role, Summary, Timestamp};
use crate::sys::time::Moment;
use crate::util::failure::{Context, Failure, Result};
use crate::util::units::show_duration;
use crate::worker::parent_link::Phase;

/// The C tool's tasks start this long after the handshake.
const C_START_DELAY: Duration = Duration::from_secs(2);

/// A C active end that closes this much before its `-T` has died or been interrupted.
const C_EARLY: Duration = Duration::from_millis(1500);

/// Touching tens of gigabytes of buffers takes a while.
const SETUP_TIMEOUT: Duration = Duration::from_secs(300);

/// An interval's slowest round trip is an outlier if it is this many times the median of its flow.
const OUTLIER_FACTOR: f64 = 10.0;

impl Supervisor<'_, '_> {
    pub fn run(mut self) -> Summary {
        let outcome = self.await_ready().and_then(|()| {
            let measured = self.measure().and_then(|()| self.check_c_ending());
            self.note_contention(self.now());
            self.close_interval();
            self.resets.stop();
            measured.and_then(|()| self.drain())
        });
        let summary = self.conclude(outcome);
        self.session.log_watcher = self.kernel_watch.watcher;
        summary
    }

    fn await_ready(&mut self) -> Result<()> {
        let deadline = self.now() + SETUP_TIMEOUT;
        let mut ready =
            self.wait_until(deadline, |run| run.pool.all_reached(Phase::Setup) || run.must_stop())?;
        self.session.peer.send(&Message::Ready);
        ready &= self.wait_until(deadline, |run| run.peer_state.ready || run.must_stop())?;
        if ready && self.profile.classic && !self.must_stop() {
            self.session.reporter.progress("negotiated options, tasks will start in 2 seconds");
            if !self.session.peer.is_ours() {
                self.wait_until(self.now() + C_START_DELAY, Self::must_stop)?;
            }
        }
        match self.signal() {
            Some(signal) => {
                self.session.peer.send(&Message::Stop { signal: Some(signal.signal()) });
                Err(signal.failure())
            }
            // A short run can be over at the peer before its start has been seen here.
            None if self.peer_state.ready
                && self.session.peer.is_ours()
                && !self.peer_state.aborted
                && ready =>
            {
                Ok(())
            }
            None if self.must_stop() => {
                Err(Failure::new("the peer left before the run: its output says why"))
            }
            None if ready => Ok(()),
            None => {
                Err(Failure::new(format!("the tasks were not ready within {}", show_duration(SETUP_TIMEOUT))))
            }
        }
    }

    /// Returns when the measurement is over, with its last interval still open.
    fn measure(&mut self) -> Result<()> {
        let schedule = self.profile.schedule;
        self.session.reporter.progress("Starting up....");
        let mut origin = self.sampler.begin(&self.pool);
        (self.started, self.last_progress, self.origin) = (origin, origin, Some(origin + schedule.warmup));
        self.resets.start(origin);
        self.begin_stuck_watch();
        if !schedule.warmup.is_zero() {
            self.pool.begin_phase(Phase::Warm, origin);
            if self.wait_until(origin + schedule.warmup, Self::must_stop)? {
                return Ok(());
            }
            origin = if schedule.count.is_some() {
                self.pause_after_warmup()?
            } else {
                self.sampler.discard(&self.pool, self.figures)
            };
            self.origin = Some(origin);
        }
        // A count or a pace starts afresh. Other tasks have nothing to change, and are left undisturbed.
        if schedule.warmup.is_zero() || schedule.count.is_some() || self.profile.has_pace() {
            self.pool.begin_phase(Phase::Measure, origin);
        }
        self.is_measuring = true;
        self.report(EventKind::Measuring, origin, "measuring".into());
        if let Some(delay) = self.session.preferences.abort_after {
            crate::sys::signals::die_after(delay.max(Duration::from_micros(1))).cannot("set the alarm")?;
        }
        self.sample_until_over(origin)
    }

    /// Ends the warm-up of a run with a count, and returns when the measurement begins. Both ends
    /// stop, forget what they have counted, and only then let the other go on, so that both measure
    /// exactly the counted requests.
    fn pause_after_warmup(&mut self) -> Result<Moment> {
        self.pool.begin_phase(Phase::Pause, self.now());
        self.wait_until(Moment::NEVER, |run| run.pool.all_reached(Phase::Pause) || run.must_stop())?;
        if self.session.peer.version < channel::SYNCHRONISED_COUNT {
            return Ok(self.sampler.discard(&self.pool, self.figures));
        }
        self.session.peer.send(&Message::Paused { requests: self.totals().requests_sent });
        self.wait_until(Moment::NEVER, |run| run.peer_state.paused_after.is_some() || run.must_stop())?;
        self.await_acks_counted(self.peer_state.paused_after.unwrap_or(0))?;
        self.sampler.discard(&self.pool, self.figures);
        self.session.peer.send(&Message::Measuring);
        self.wait_until(Moment::NEVER, |run| run.peer_state.measuring || run.must_stop())?;
        Ok(self.sampler.begin(&self.pool))
    }

    /// The peer can get an ack, and say so, before the worker that sent it has counted it.
    fn await_acks_counted(&mut self, acks: u64) -> Result<()> {
        let is_counted =
            |run: &Self| run.totals().acks_sent >= acks || !run.profile.balanced || run.pool.faults().any();
        let deadline = self.now() + SHORT_TIMEOUT;
        while self.now() < deadline && !self.wait_until(self.now() + Duration::from_millis(1), is_counted)? {}
        Ok(())
    }

    fn sample_until_over(&mut self, origin: Moment) -> Result<()> {
        let schedule = self.profile.schedule;
        let planned_end = origin.limited_by(schedule.time);
        let end = if self.session.role == Role::Active { planned_end } else { Moment::NEVER };
        let (mut boundary, mut counted) = (origin + schedule.interval, false);
        loop {
            // The end closes the last interval, and a boundary right beside it would leave a sliver.
            let at_the_end =
                boundary.since(planned_end).max(planned_end.since(boundary)) < schedule.interval / 20;
            let count_done = |run: &Self| schedule.count.is_some() && run.pool.all_reached(Phase::Measure);
            let peer_done = |run: &Self| run.peer_state.drained || !run.session.peer.is_ours();
            let is_over = |run: &Self| {
                run.must_stop()
                    || run.reader_has_gone
                    || (run.session.role == Role::Active && count_done(run) && peer_done(run))
            };
            let deadline = if at_the_end { end.min(boundary + schedule.interval) } else { end.min(boundary) };
            self.wait_until(deadline, |run| is_over(run) || (!counted && count_done(run)))?;
            if !counted && count_done(self) {
                counted = true;
                self.session.peer.send(&Message::Drained);
            }
            let now = self.now();
            if is_over(self) && schedule.count.is_some() && self.peer_state.drained {
                return self.await_acks_counted(self.totals().requests_received);
            } else if is_over(self) || now >= end {
                return Ok(());
            } else if now >= deadline {
                self.close_interval();
                self.handle_events()?;
                while boundary <= now {
                    boundary = boundary + schedule.interval;
                }
            }
        }
    }

    /// A C peer's death looks like the end of the run, unless it comes at the wrong time.
    fn check_c_ending(&self) -> Result<()> {
        let planned_end = self.origin.unwrap_or(Moment::NEVER).limited_by(self.profile.schedule.time);
        let early = self.session.role == Role::Active
            || !self.is_measuring
            || (planned_end != Moment::NEVER && self.now() + C_EARLY < planned_end);
        if !self.session.peer.is_ours() && self.peer_state.stop && early && self.signal().is_none() {
            return Err(Failure::new(
                "the peer closed the control connection before the end of the run: it has died or failed",
            ));
        }
        Ok(())
    }

    /// The faults, resets and retries since the last call.
    fn take_incidents(&mut self) -> Incidents {
        let now = Incidents {
            faults: self.faults(),
            resets: self.count_resets(),
            retries: self.pool.total(|stats| &stats.retries),
        };
        flows::growth(&mut self.reported_incidents, now)
    }

    fn close_interval(&mut self) {
        let sample = self.sampler.sample(&self.pool, self.figures);
        let mut interval = Interval {
            time: Timestamp::now(),
            at: sample.offset.as_secs_f64(),
            traffic: sample.traffic,
            incidents: self.take_incidents(),
            flows: self.flow_intervals(sample.flows.iter().map(|flow| flow.traffic.clone()).collect()),
            ..Interval::default()
        };
        self.figures.complete_interval(&mut interval, &sample.per_task);
        let flow_counts = Vec::from_iter(sample.flows.iter().map(|flow| &flow.counts));
        let raw = Raw {
            counts: Some(&sample.counts),
            flow_counts: &flow_counts,
            kernel: &sample.kernel,
            plan: None,
        };
        self.session.reporter.record(&Record::Interval(interval.into()), raw);
        for (index, flow) in sample.flows.iter().enumerate() {
            let Some(median) = flow.traffic.rtt_us.p50 else { continue };
            self.outliers.note_median(index, median);
            if let (Some((worker, slowest)), None) = (flow.slowest, self.session.preferences.show_outliers)
                && slowest.max as f64 / 1e3 >= OUTLIER_FACTOR * median
            {
                let (peer, start) =
                    (self.profile.peer_number(worker, slowest.slowest_peer), slowest.slowest_start);
                let round_trip = start..start + Duration::from_nanos(slowest.max);
                self.handle_outlier(Outlier { worker, peer, round_trip });
                self.report_outliers(self.now());
            }
        }
    }
}
