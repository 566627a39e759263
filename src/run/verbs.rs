//! `rds-stress verbs`: the active end of a test of the fabric, against one peer or several.

use std::net::SocketAddr;

use crate::failure::Result;
use crate::session::client::{self, Job};
use crate::session::outputs::Outputs;
use crate::session::sweep::{Axis, Sweep};
use crate::session::test::at_point;
use crate::session::{Endpoint, peers};
use crate::supervisor::Preferences;
use crate::text;
use crate::verbs::gather_table::GatherTable;
use crate::verbs::launch;
use crate::verbs::plan::{PEER, Plan};

pub(crate) struct Options {
    pub job: Job<Plan>,
    /// The first is that of `job`.
    pub peers: Vec<SocketAddr>,
    pub preferences: Preferences,
}

/// A mistake in `options` is reported through the outputs, like any other failure.
pub(crate) fn run(outputs: &Outputs, options: Result<Options>) -> Result<()> {
    outputs.run(|end| run_job(end, outputs, options?))
}

fn run_job(
    end: &mut Endpoint,
    outputs: &Outputs,
    Options { mut job, peers, preferences }: Options,
) -> Result<()> {
    // Without a device every point would fail alike. One run is enough to tell the peer.
    if !job.sweep.is_single() && launch::survey(&job.test, &job.connect).is_err() {
        (job.test, job.sweep) = (at_point(&job.test, &job.sweep.points()[0])?, Sweep::SINGLE);
    }
    end.preferences = Preferences { only_stdout: outputs.is_only_stdout(), ..preferences };
    let mut rows = job.sweep.clone();
    if peers.len() > 1 {
        let values = peers.iter().map(|peer| peer.ip().to_string().into()).collect();
        rows.axes.push(Axis { key: PEER.into(), values });
    }
    outputs.add_text(&mut end.reporter, &rows, job.test.schedule);
    let gather = GatherTable::default();
    end.reporter.add(gather.clone());
    let outcome = if peers.len() > 1 { peers::run(end, &job, &peers) } else { client::run(end, &job) };
    if !outputs.json {
        gather.table().into_iter().for_each(text::say);
    }
    // The records of a command that failed must end with its summary.
    for crossing in gather.crossings().into_iter().filter(|_| outcome.is_ok() || !outputs.json) {
        if outcome.is_ok() { end.reporter.notice(crossing) } else { text::say(crossing) }
    }
    outcome
}
