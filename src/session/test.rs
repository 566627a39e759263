//! The kinds of test that a session can run.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::control::ConnectOptions;
use crate::control::channel::Offer;
use crate::failure::{Failure, Result};
use crate::output::RunPlan;
use crate::record::{Fields, Start, Summary, with_fields};
use crate::stress::plan::Plan;
use crate::supervisor::Session;
use crate::verbs;

/// The plan of a kind of test, as the active end runs it.
pub(crate) trait Test: RunPlan + Serialize + DeserializeOwned {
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

/// The plan of an offer.
pub(crate) fn offered<T: Test>(offer: &Offer) -> Result<T> {
    T::deserialize(&offer.plan)
        .map_err(|error| Failure::new(error).within("the client's options are malformed"))
}

impl Test for verbs::plan::Plan {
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
