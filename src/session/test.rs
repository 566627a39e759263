//! The kinds of test that a session can run, and what an offer of one requires of the peer.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::control::ConnectOptions;
use crate::control::channel::Offer;
use crate::failure::{Failure, Result};
use crate::output::RunPlan;
use crate::record::{Fields, Start, Summary, fields_of, with_fields};
use crate::stress::plan::Plan;
use crate::supervisor::Session;
use crate::verbs;

/// The plan of a kind of test, as the active end runs it.
pub(crate) trait Test: RunPlan + Default + Serialize + DeserializeOwned {
    /// The options that every release understands, separated by spaces. This list never grows.
    const FIRST_OPTIONS: &str;

    /// The `test` of its records and offers.
    fn name(&self) -> &'static str;

    /// The stress run that the option block describes, in case the peer is the C tool.
    fn opening(&self, connect: &ConnectOptions) -> Plan {
        Plan { port: connect.to.port(), ..Plan::default() }
    }

    /// This test with the options of `point` in place of its own.
    fn with_options(&self, point: &Fields) -> serde_json::Result<Self> {
        with_fields(self, point)
    }

    /// Fails if it is known without the peer that this host cannot run the test.
    fn check_locally(&self, connect: &ConnectOptions) -> Result<()>;

    /// Sets the run up with the peer, reports `start` once that has worked, and runs it. `offer`
    /// lacks only its `transport`. An error means that there was no run.
    fn run(&self, session: &mut Session<'_>, start: Start, offer: Offer) -> Result<Summary>;
}

/// `test` with the options of `point` in place of its own.
pub(crate) fn at_point<T: Test>(test: &T, point: &Fields) -> Result<T> {
    test.with_options(point).map_err(|error| Failure::usage(error).within("a swept value is out of range"))
}

/// The options of `test` that an older passive end would ignore, and so run something else. Every
/// option that is added to a plan appears here as soon as it differs from its default.
pub(crate) fn requirements<T: Test>(test: &T) -> Vec<String> {
    let defaults = fields_of(&T::default());
    let changed = fields_of(test).into_iter().filter(|(key, value)| defaults.get(key) != Some(value));
    changed.map(|(key, _)| key).filter(|key| T::FIRST_OPTIONS.split(' ').all(|known| known != key)).collect()
}

/// The plan of an offer, unless that requires an option which this release does not have.
pub(crate) fn offered<T: Test>(offer: &Offer) -> Result<T> {
    let plan = T::deserialize(&offer.plan)
        .map_err(|error| Failure::new(error).within("the client's options are malformed"))?;
    let understood = fields_of(&plan);
    offer
        .requires
        .iter()
        .find(|option| !understood.contains_key(*option))
        .map_or(Ok(plan), |option| Err(too_old_for(option)))
}

pub(crate) fn too_old_for(feature: &str) -> Failure {
    Failure::new(format!("this rds-stress is too old for '{feature}'")).cure("upgrade the passive end")
}

impl Test for verbs::plan::Plan {
    const FIRST_OPTIONS: &str = "kind op size ud queue_pairs connecting tx_depth rx_depth cq_per_qp srq \
        outstanding_reads retry_count rnr_retry rnr_timer ack_timeout resolve_retries wait verify from to \
        records method delta region_size huge_pages lock theta seed \
        time warmup interval count stall_timeout rate bandwidth poisson";

    fn name(&self) -> &'static str {
        self.kind.name()
    }

    fn check_locally(&self, connect: &ConnectOptions) -> Result<()> {
        verbs::launch::survey(self, connect).map(drop)
    }

    fn run(&self, session: &mut Session<'_>, start: Start, offer: Offer) -> Result<Summary> {
        verbs::launch::run(self, session, start, offer)
    }
}
