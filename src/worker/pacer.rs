//! Pacing by deadline.
//!
//! Each lane has a schedule of its own that nothing can move. A lane that falls behind catches up,
//! and the time at which a request was due is known when it is finally made, so a stall shows in
//! the corrected latency of every request that it held back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

use crate::sys::time::Moment;

pub(crate) struct Pacer {
    /// Nanoseconds between two requests of a lane, on average.
    period: f64,
    /// Draws the gaps of a Poisson process; without it they are even.
    rng: Option<Rng>,
    origin: Moment,
    lanes: Box<[Lane]>,
    sleepers: BinaryHeap<Reverse<(Moment, usize)>>,
}

#[derive(Clone, Default)]
struct Lane {
    due: Moment,
    /// The same time in nanoseconds from the origin. It has a fraction, so that rounding does not add up.
    offset: f64,
    asleep: bool,
}

impl Pacer {
    /// `rate` is per lane and second.
    pub(crate) fn new(rate: f64, poisson_seed: Option<u64>, lanes: usize) -> Self {
        Self {
            period: 1e9 / rate,
            rng: poisson_seed.map(Rng::with_seed),
            origin: Moment::ZERO,
            lanes: vec![Lane::default(); lanes].into(),
            sleepers: BinaryHeap::with_capacity(lanes),
        }
    }

    /// Starts the schedules at `origin`. This is pacer `index` of `pacers`, and all their lanes are
    /// spread evenly over the first period, clear of its edges, where intervals begin and end.
    pub(crate) fn restart(&mut self, origin: Moment, index: usize, pacers: usize) {
        self.origin = origin;
        self.sleepers.clear();
        let count = self.lanes.len();
        for lane in 0..count {
            let turn = (lane + count - index % count) % count * pacers + index;
            let even = (turn as f64 + 0.5) / (count * pacers) as f64 * self.period;
            let first = if self.rng.is_some() { self.gap() } else { even };
            self.lanes[lane] = Lane::default();
            self.postpone(lane, first);
        }
    }

    /// When the lane's next request was due, if that time has come. Otherwise the lane sleeps until
    /// [`Self::poll_due`] names it.
    pub(crate) fn claim(&mut self, lane: usize, now: Moment) -> Option<Moment> {
        let Lane { due, asleep, .. } = self.lanes[lane];
        if due > now && !asleep {
            self.put_to_sleep(lane);
        }
        (due <= now).then_some(due)
    }

    /// The request that was claimed has been made.
    pub(crate) fn advance(&mut self, lane: usize) {
        let gap = self.gap();
        self.postpone(lane, gap);
    }

    pub(crate) fn is_asleep(&self, lane: usize) -> bool {
        self.lanes[lane].asleep
    }

    pub(crate) fn next_due(&self) -> Moment {
        self.sleepers.peek().map_or(Moment::NEVER, |Reverse((due, _))| *due)
    }

    /// Wakes a sleeping lane whose time has come.
    pub(crate) fn poll_due(&mut self, now: Moment) -> Option<usize> {
        if self.next_due() > now { None } else { self.wake_first() }
    }

    /// The heap's code stays out of line, here and below, because most calls of the pacer do not need it.
    #[inline(never)]
    fn put_to_sleep(&mut self, lane: usize) {
        self.lanes[lane].asleep = true;
        self.sleepers.push(Reverse((self.lanes[lane].due, lane)));
    }

    #[inline(never)]
    fn wake_first(&mut self) -> Option<usize> {
        let Reverse((_, lane)) = self.sleepers.pop()?;
        self.lanes[lane].asleep = false;
        Some(lane)
    }

    fn postpone(&mut self, lane: usize, nanos: f64) {
        let lane = &mut self.lanes[lane];
        lane.offset += nanos;
        lane.due = Moment(self.origin.0.saturating_add(lane.offset as u64));
    }

    fn gap(&mut self) -> f64 {
        self.period * self.rng.as_mut().map_or(1.0, |rng| -(1.0 - rng.f64()).ln())
    }
}
