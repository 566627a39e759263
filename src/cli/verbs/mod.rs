//! `rds-stress verbs`: the active end of the four tests of the fabric itself.

mod options;

use std::time::Duration;

use options::{BwArgs, CommonArgs, ConnectArgs, FabricArgs, GatherArgs, LatArgs};
pub(crate) use options::{Command, EXAMPLES};

use super::common::{Addresses, LoadArgs};
use super::repeats;
use crate::control::ConnectOptions;
use crate::failure::{Failure, Result, require, require_or};
use crate::host::net;
use crate::run::verbs;
use crate::run::verbs::Options;
use crate::session::client::Job;
use crate::session::sweep::Axis;
use crate::session::test::at_point;
use crate::sys::verbs::MAX_GATHER;
use crate::units::doubling;
use crate::verbs::launch;
use crate::verbs::plan::{Gather, Kind, Method, Op, Plan, Wait};
use crate::worker::Schedule;
use crate::worker::parent_link::DeviceInfo;

const LAT_COUNT: u64 = 1000;
/// Adapters that send inline at all mostly take this much.
const LAT_INLINE: u32 = 220;
const GATHER_TIME: Duration = Duration::from_secs(1);
const GATHER_WARMUP: Duration = Duration::from_millis(250);
const MIXED_QUEUE_PAIRS: u32 = 2;
const ZIPF_THETA: f64 = 0.5;

fn range(key: &str, first: u32, last: u32) -> Result<Axis> {
    let values =
        doubling(first.into(), last.into()).map_err(|_| Failure::usage("--max-size is below --size"))?;
    Ok(Axis { key: key.into(), values: values.map(Into::into).collect() })
}

impl FabricArgs {
    fn plan(&self, kind: Kind, load: &LoadArgs) -> Plan {
        let &Self { verify, retry_count, ack_timeout, rnr_retry, rnr_timer, tos, .. } = self;
        Plan {
            kind,
            verify,
            retry_count,
            ack_timeout,
            rnr_retry,
            rnr_timer,
            tos,
            // A write is checked by a read that must not overtake it.
            relaxed_ordering: !self.no_relaxed_ordering && !verify,
            wait: self.wait.unwrap_or(if kind == Kind::Lat { Wait::Spin } else { Wait::Sleep }),
            from: self.from.clone(),
            to: self.to.clone(),
            schedule: load.schedule(),
            pace: load.pace(),
            ..Plan::default()
        }
    }
}

/// The least that the local devices allow. If they cannot be asked, the run will say why.
fn limit(plan: &Plan, connect: &ConnectOptions, of: impl Fn(&DeviceInfo) -> u32) -> Option<u32> {
    plan.validate().and_then(|()| launch::survey(plan, connect)).ok()?.iter().map(of).min()
}

impl BwArgs {
    fn plan(&self, connect: &ConnectOptions) -> Result<(Plan, Vec<Axis>)> {
        let &Self { ud, connecting, tx_depth, rx_depth, cq_per_qp, srq, outstanding_reads, .. } = self;
        let op = self.op.unwrap_or(if ud || srq { Op::Send } else { Op::Write });
        let base = self.fabric.plan(Kind::Bw, &self.common.load);
        let queue_pairs =
            self.queue_pairs.unwrap_or(if op == Op::Mixed { MIXED_QUEUE_PAIRS } else { base.queue_pairs });
        let mtu = || ud.then(|| limit(&base, connect, |device| device.mtu)).flatten();
        let size = self.size.or_else(mtu).unwrap_or(base.size);
        let fit_mtu = ud && self.size.is_none() && self.sweep.iter().all(|axis| axis.key != "size");
        let plan = Plan {
            op,
            size,
            ud,
            fit_mtu,
            queue_pairs,
            connecting,
            tx_depth,
            rx_depth,
            cq_per_qp,
            srq,
            outstanding_reads,
            inline: self.max_inline.filter(|bytes| *bytes > 0),
            ..base
        };
        Ok((plan, self.sweep.clone()))
    }
}

impl LatArgs {
    fn plan(&self) -> Result<(Plan, Vec<Axis>)> {
        let load = &self.common.load;
        let mut plan =
            Plan { op: self.op, size: self.size, tx_depth: 1, ..self.fabric.plan(Kind::Lat, load) };
        plan.inline =
            self.max_inline.or((self.op != Op::Read).then_some(LAT_INLINE)).filter(|bytes| *bytes > 0);
        if plan.verify {
            // Each receive then has a buffer of its own.
            plan.rx_depth = 16;
        }
        if load.time.is_none() && load.count.is_none() {
            (plan.schedule.count, plan.schedule.warmup) = (Some(LAT_COUNT), load.warmup.unwrap_or_default());
        }
        let all = self.all.then(|| range("size", self.size, self.max_size)).transpose()?;
        Ok((plan, self.sweep.iter().cloned().chain(all).collect()))
    }
}

impl GatherArgs {
    fn plan(&self, connect: &ConnectOptions) -> Result<(Plan, Vec<Axis>)> {
        let &Self { delta, region_size, huge_pages, lock, seed, tx_depth, .. } = self;
        let (load, method) = (&self.common.load, self.method.unwrap_or(Method::ZeroCopy));
        let theta = self.theta.unwrap_or(if self.zipf { ZIPF_THETA } else { 0.0 });
        require(theta.is_finite(), "--theta must lie between 0 and 4")?;
        let gather = Gather { records: 1, method, delta, region_size, huge_pages, lock, theta, seed };
        let mut plan =
            Plan { size: 1, tx_depth, gather: Some(gather), ..self.fabric.plan(Kind::Gather, load) };
        if load.count.is_none() {
            plan.schedule.time = load.time.unwrap_or(GATHER_TIME);
            plan.schedule.warmup = load.warmup.unwrap_or(GATHER_WARMUP);
        }
        let records = match &self.records {
            Some(records) => records.clone(),
            None => {
                let entries =
                    limit(&plan, connect, |device| device.max_sge).filter(|_| method == Method::ZeroCopy);
                let entries = entries.unwrap_or(u32::MAX).clamp(1, MAX_GATHER as u32);
                range("records", (!delta).into(), entries - u32::from(delta))?
            }
        };
        let methods = [Method::ZeroCopy, Method::CopyOut].map(|method| serde_json::json!(method));
        let methods = self.method.is_none().then(|| Axis { key: "method".into(), values: methods.into() });
        Ok((plan, [records, self.size.clone()].into_iter().chain(methods).collect()))
    }
}

impl ConnectArgs {
    fn plan(&self) -> Result<(Plan, Vec<Axis>)> {
        let load = &self.common.load;
        require_or(
            load.time.is_none() && load.count.is_none() && load.warmup.is_none() && !load.pace().is_set(),
            "'verbs connect' opens its connections once and at once",
            "use -n and --repeat, not a time, count or pace",
        )?;
        let count = Some(self.connections.max(1).into());
        let plan = Plan {
            kind: Kind::Connect,
            queue_pairs: self.connections,
            resolve_retries: self.resolve_retries,
            tos: self.tos,
            from: self.from.into_iter().collect(),
            to: self.to.into_iter().collect(),
            schedule: Schedule { count, warmup: Duration::ZERO, ..load.schedule() },
            ..Plan::default()
        };
        Ok((plan, Vec::new()))
    }
}

impl Command {
    pub(super) fn run(&self) -> Result<()> {
        let (Self::Bw(BwArgs { common, .. })
        | Self::Lat(LatArgs { common, .. })
        | Self::Gather(GatherArgs { common, .. })
        | Self::Connect(ConnectArgs { common, .. })) = self;
        let mut outputs = common.results.outputs();
        outputs.details.summary |= matches!(self, Self::Lat(_));
        verbs::run(&outputs, self.options(common))
    }

    fn options(&self, CommonArgs { addresses, load, results }: &CommonArgs) -> Result<Options> {
        let Addresses { local, peer } = addresses.resolve()?;
        let peer = peer.ok_or_else(|| {
            Failure::usage("start a plain 'rds-stress' on the peer, and name it here with -s")
        })?;
        let connect = addresses.connect_options(local, peer)?;
        require_or(
            !load.repeats.find_rate || matches!(self, Self::Bw(_) | Self::Lat(_)),
            "--find-rate is for 'verbs bw', 'verbs lat' and RDS runs",
            "drop it",
        )?;
        let (test, axes) = match self {
            Self::Bw(args) => args.plan(&connect),
            Self::Lat(args) => args.plan(),
            Self::Gather(args) => args.plan(&connect),
            Self::Connect(args) => args.plan(),
        }?;
        let sweep = repeats::sweep(axes, load, results)?;
        sweep.check_bounded(test.schedule)?;
        sweep.points().iter().try_for_each(|point| at_point(&test, point)?.validate())?;

        let more = if let Self::Gather(args) = self { args.peers.as_slice() } else { &[] };
        let more = more.iter().map(|name| net::resolve(name, Some(peer)));
        let peers = [Ok(peer)].into_iter().chain(more).collect::<Result<Vec<_>>>()?;
        let job = Job { test, sweep, connect, peer_cpus: load.peer_cpus() };
        Ok(Options { job, peers, preferences: results.preferences(load)? })
    }
}
