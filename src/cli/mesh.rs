//! The options of `rds-stress mesh`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::mesh_workload;
use crate::failure::{Result, require, require_or};
use crate::mesh::{LOGINS_AT_ONCE, Launcher, MeshOptions, Pattern, Test, hosts};
use crate::output::Reporter;
use crate::session::outputs::Outputs;
use crate::{mesh, units};

const EXAMPLES: &str = "\
Examples:
  rds-stress mesh --hosts 'node[01-16]'
  rds-stress mesh --hostfile rack --output rack.jsonl -- -t 4 -d 8 -q 8k
  rds-stress mesh --hosts 'node[01-16]' -- check";

/// Test the links between many hosts, and find the bad ones
///
/// The hosts need sh, this program and an RDS transport, but no daemon.
#[derive(clap::Args, Debug)]
#[command(before_help = EXAMPLES)]
#[command(override_usage = "rds-stress mesh <--hosts LIST|--hostfile FILE> [OPTIONS] [-- WORKLOAD...]")]
#[command(group = clap::ArgGroup::new("where").args(["hosts", "hostfile"]).required(true).multiple(true))]
pub(crate) struct MeshArgs {
    /// Hosts, such as 'a,b,node[01-16]'
    ///
    /// Where the RDS addresses are not the login name, write LOGIN=ADDRESS, or LOGIN=ADDRESS+ADDRESS for two
    /// rails. Ranges advance together, as in db[1-4]=192.0.2.[1-4]. A name is resolved on its own host. A
    /// link runs all the rails that both hosts have at once.
    #[arg(long, value_name = "LIST")]
    hosts: Vec<String>,

    /// A file of hosts as for --hosts, on any number of lines and with # comments ('-' reads
    /// standard input)
    #[arg(long, value_name = "FILE")]
    hostfile: Option<PathBuf>,

    /// Which links to test, and which of them at the same time
    #[arg(long, value_enum, default_value_t)]
    pattern: Pattern,

    /// Test at most N links at the same time
    #[arg(long, value_name = "N", value_parser = count::<NonZeroUsize>)]
    parallel: Option<NonZeroUsize>,

    /// Run every link this many times, so that 'rds-stress compare' can tell a change from noise
    #[arg(long, value_name = "N", default_value = "1", value_parser = count::<NonZeroU32>)]
    repeat: NonZeroU32,

    /// A gate: no link, rail or host may be degraded
    #[arg(long)]
    fail_on_degraded: bool,

    /// What runs a command on {host} and passes standard input to it, such as 'kubectl exec -i {host} --'.
    /// 'local' runs every end on this host
    ///
    /// It gets 'sh' as a further word. 'ip netns exec {host}' suits namespaces, and 'srun --overlap
    /// --unbuffered -N1 -n1 -w {host}' a Slurm allocation.
    #[arg(long, value_name = "COMMAND", default_value = Launcher::SSH, value_parser = Launcher::parse)]
    launcher: Launcher,

    /// How long a host may take to log in, and again to listen
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = units::parse_duration)]
    launch_timeout: Duration,

    /// Have at most N logins under way at the same time; a jump host turns more than ten away
    #[arg(long, value_name = "N", default_value_t = NonZeroUsize::new(LOGINS_AT_ONCE).unwrap(), value_parser = count::<NonZeroUsize>)]
    max_logins: NonZeroUsize,

    /// Where rds-stress is on the hosts [default: where it is here, or else on their PATH]
    #[arg(long, value_name = "PATH")]
    program: Option<String>,

    /// Use the ports from this one up, for hosts behind a firewall [default: any free ports]
    ///
    /// The first line of output names the range to open.
    #[arg(short, long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,

    /// Print JSON Lines in place of the matrix
    #[arg(long)]
    json: bool,

    /// Write the JSON Lines to FILE, for 'rds-stress report' and 'rds-stress compare'
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The options of each run, gates included. Without -T or --count, a run takes 5 seconds. They may begin
    /// with 'verbs bw', 'verbs lat' or 'suite'; 'check' compares the hosts
    ///
    /// Options that make several runs, name addresses or write files are refused there.
    #[arg(last = true, value_name = "WORKLOAD")]
    workload: Vec<String>,
}

impl ValueEnum for Pattern {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Pairs, Self::Incast, Self::All]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Pairs => ("pairs", "Every pair, with each host in one pair at a time"),
            Self::Incast => ("incast", "Every other host to the first one, at once"),
            Self::All => ("all", "Every pair at once"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl MeshArgs {
    pub(crate) fn run(self) -> Result<()> {
        let mut reporter = Reporter::default();
        let input = self.hostfile.clone().map(|path| ("--hostfile", path));
        let outputs = Outputs { json: self.json, file: self.output.clone(), input, ..Outputs::default() };
        let outcome = outputs.open(&mut reporter).and_then(|()| mesh::run(&self.options()?, &mut reporter));
        reporter.finish(outcome)
    }

    fn options(self) -> Result<MeshOptions> {
        let Self { pattern, parallel, launcher, launch_timeout, program, port, json, .. } = self;
        require(!launch_timeout.is_zero(), "--launch-timeout must be more than 0")?;
        let hosts = hosts::gather(&self.hosts, self.hostfile.as_deref())?;
        let workload = mesh_workload::check(self.workload, &hosts)?;
        require_or(
            workload.test != Test::Check
                || (self.repeat.get() == 1 && port.is_none() && pattern == Pattern::Pairs),
            "'mesh -- check' asks each host once, and tests no link",
            "drop --repeat, --port and --pattern",
        )?;
        require_or(
            workload.test != Test::Suite || port.is_none(),
            "the tests of a suite need varying numbers of ports",
            "drop --port",
        )?;
        Ok(MeshOptions {
            hosts,
            pattern,
            parallel,
            repeats: self.repeat,
            fail_on_degraded: self.fail_on_degraded,
            launcher,
            max_logins: self.max_logins,
            launch_timeout,
            program,
            port,
            json,
            workload,
        })
    }
}

fn count<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| "expected a whole number above 0".into())
}
