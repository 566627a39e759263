//! Requests a second on the kernel's transports, beside the C tool and the bare loop.

use std::time::Duration;

use rds_stress::failure::Result;

use crate::bare;
use crate::process::{OURS, Process, number_in, run};
use crate::score::{Target, alternate, skip};

/// The C tool's, which cannot be changed.
pub const WARMUP: Duration = Duration::from_secs(2);
pub const MEASURED: Duration = Duration::from_secs(5);

/// Each end's address, and what to put before its command.
struct Path([(&'static str, &'static str); 2]);

const LOOPBACK: Path = Path([("127.0.0.1", ""), ("127.0.0.2", "")]);

impl Path {
    /// The mean of the two ends' `tx/s`.
    fn rate(&self, program: &str, options: &str) -> Result<f64> {
        let [(passive_address, passive_prefix), (active_address, active_prefix)] = self.0;
        let passive = Process::start(&format!("{passive_prefix} {program} -r {passive_address}"))?;
        let time = MEASURED.as_secs();
        let active = run(&format!(
            "{active_prefix} {program} -r {active_address} -s {passive_address} --connect-retries 9 -T {time} {options}"
        ))?;
        Ok((number_in(&active, "average", 1)? + number_in(&passive.finish()?, "average", 1)?) / 2.0)
    }

    fn against_c(&self, what: &str, options: &str, target: f64) -> Result<()> {
        let what = format!("{what} {options}, to the C tool");
        let Some(c_tool) = reference(&what) else { return Ok(()) };
        let [ours, theirs] = alternate([&|| self.rate(OURS, options), &|| self.rate(&c_tool, options)])?;
        ours.show_against(&theirs, &what, "requests/s", Target::AtLeast(target));
        Ok(())
    }
}

fn reference(what: &str) -> Option<String> {
    let first =
        std::env::var("RDS_STRESS_REFERENCE").ok().and_then(|list| list.split(':').next().map(String::from));
    first.or_else(|| {
        skip(what, "RDS_STRESS_REFERENCE is not set");
        None
    })
}

/// Runs `measure` between two scripts, the second of which undoes the first.
pub fn with_setup(setup: &str, undo: &str, measure: impl FnOnce() -> Result<()>) -> Result<()> {
    let outcome = run(&format!("sh -ec '{setup}'")).and_then(|_| measure());
    outcome.and(run(&format!("sh -c '{undo}'")).map(drop))
}

pub fn loopback() -> Result<()> {
    run("modprobe rds")?;
    for depth in [1, 16, 64] {
        let (options, what) = (format!("-d {depth}"), |rival| format!("loopback -d {depth}, to the {rival}"));
        let c_tool = reference(&what("C tool"));
        let theirs = || c_tool.as_ref().map_or(Ok(f64::NAN), |c_tool| LOOPBACK.rate(c_tool, &options));
        let [ours, theirs, bare] =
            alternate([&|| LOOPBACK.rate(OURS, &options), &theirs, &|| bare::rate(depth)])?;
        if c_tool.is_some() {
            ours.show_against(&theirs, &what("C tool"), "requests/s", Target::AtLeast(1.12));
        }
        ours.show_against(&bare, &what("bare loop"), "requests/s", Target::AtLeast(0.95));
    }
    LOOPBACK.against_c("loopback", "-t 32", 1.12)
}

pub fn tcp() -> Result<()> {
    const SETUP: &str = "modprobe -a rds_tcp veth; ip netns add rdsbench1; ip netns add rdsbench2
        ip link add v netns rdsbench1 type veth peer name v netns rdsbench2
        for n in 1 2; do ip -n rdsbench$n addr add 192.0.2.$n/24 dev v; ip -n rdsbench$n link set v up; done";
    let path = Path([("192.0.2.1", "ip netns exec rdsbench1"), ("192.0.2.2", "ip netns exec rdsbench2")]);
    with_setup(SETUP, "ip netns del rdsbench1; ip netns del rdsbench2", || {
        path.against_c("rds_tcp", "-d 16", 1.0)
    })
}

pub const ROCE_SETUP: &str = "modprobe -a dummy rdma_rxe rdma_ucm rds_rdma; ip link add rdsbench type dummy
    for n in 1 2; do ip addr add 198.51.100.$n/24 dev rdsbench; done; ip link set rdsbench up
    rdma link add rdsbench type rxe netdev rdsbench";
/// Removing the device can hang while RDS still has connections on it.
pub const ROCE_UNDO: &str = "[ -n \"$GUEST_INDEX\" ] || { rdma link del rdsbench; ip link del rdsbench; }";

pub fn roce() -> Result<()> {
    let path = Path([("198.51.100.1", ""), ("198.51.100.2", "")]);
    with_setup(ROCE_SETUP, ROCE_UNDO, || path.against_c("soft-RoCE", "-D 64k", 1.0))
}
