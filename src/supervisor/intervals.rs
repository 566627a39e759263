//! The records of the intervals.

use std::ops::Range;

use super::event_loop::Supervisor;
use super::watch::Input;
use crate::output::Raw;
use crate::record::flow::FlowInterval;
use crate::record::{Faults, Incidents, Interval, Record, Timestamp};

/// The faults, resets and retries up to the end of the last interval, of the run and of each named flow.
pub(crate) struct Intervals {
    reported: Incidents,
    reported_by_flow: Vec<Incidents>,
}

impl Intervals {
    pub(crate) fn new(flows: usize) -> Self {
        Self { reported: Incidents::default(), reported_by_flow: vec![Incidents::default(); flows] }
    }

    /// Reports the interval that is open, and begins the next.
    pub(crate) fn close(&mut self, supervisor: &mut Supervisor) {
        let run = supervisor.run_mut();
        let sample = run.sampler.sample(&run.pool, run.figures);
        let run = supervisor.run();
        let watch = supervisor.watch();
        let so_far = |workers: Range<usize>| Incidents {
            faults: watch.faults().count(run, workers.clone()),
            resets: watch.resets().count(run),
            retries: run.pool.total_of(workers, |stats| &stats.retries),
        };
        let flows = run.profile.flows.iter().zip(&sample.flows).zip(&mut self.reported_by_flow);
        let flows = flows.map(|((flow, sample), reported)| {
            let Incidents { faults, retries, .. } = growth(reported, so_far(flow.workers.clone()));
            FlowInterval { name: flow.name.clone(), traffic: sample.traffic.clone(), faults, retries }
        });
        let mut interval = Interval {
            time: Timestamp::now(),
            at: sample.offset.as_secs_f64(),
            traffic: sample.traffic.clone(),
            incidents: growth(&mut self.reported, so_far(run.pool.all())),
            flows: flows.collect(),
            ..Interval::default()
        };
        let run = supervisor.run_mut();
        run.figures.complete_interval(&mut interval, &sample.per_task);
        let flow_counts = Vec::from_iter(sample.flows.iter().map(|flow| &flow.counts));
        let raw = Raw {
            counts: Some(&sample.counts),
            flow_counts: &flow_counts,
            kernel: &sample.kernel,
            plan: None,
        };
        run.session.reporter.record(&Record::Interval(interval.into()), raw);
        run.waits.note_medians(sample.flows.iter().map(|flow| flow.traffic.rtt_us.p50));
        supervisor.observe(Input::Interval(&sample));
    }
}

/// Moves `reported` up to `now`, and returns what has happened on the way.
fn growth(reported: &mut Incidents, now: Incidents) -> Incidents {
    let before = std::mem::replace(reported, now);
    Incidents {
        faults: Faults(std::array::from_fn(|kind| now.faults.0[kind].saturating_sub(before.faults.0[kind]))),
        resets: now.resets.saturating_sub(before.resets),
        retries: now.retries - before.retries,
    }
}
