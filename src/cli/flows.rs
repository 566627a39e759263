//! `--flow` and `--alone`. A flow's options are parsed as a command line of their own, and those that
//! it gives are laid over the options outside.

use std::collections::{BTreeMap, BTreeSet};

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, Args, Command, FromArgMatches};

use super::{RunArgs, spelling, usage};
use crate::failure::{Failure, Result, require_or};
use crate::record::flow::within_flow;
use crate::record::{Fields, fields_of, with_fields};
use crate::stress::plan::{Flow, Flows, NamedFlow, TransportChoice};
use crate::supervisor::Gates;
use crate::text::printable;

const EXAMPLE: &str = "--flow 'small: -q 256 --rate 1000'";

/// The fields of a workload that must be the same for all flows.
const OF_THE_RUN: [&str; 4] = ["transport", "keep_going", "reset_every", "seed"];
/// What a flow can have besides the other fields of its workload and pace.
const ALSO_OF_A_FLOW: [&str; 7] =
    ["sizes", "async_send", "rdma_use_notify", "cpus", "peer_cpus", "min_rate", "max_rtt"];
/// The options that decide other fields than the one of their own name.
const DECIDES: [(&str, &str); 6] = [
    ("async_send", "async"),
    ("sync_always_bursty", "always_bursty"),
    ("sizes", "req_bytes"),
    ("req_bytes", "sizes"),
    ("rate", "bandwidth"),
    ("bandwidth", "rate"),
];

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Flows")]
pub struct FlowArgs {
    /// Run a group of tasks with its own workload, pace, CPUs, --min-rate and --max-rtt beside other such
    /// flows, as in 'small: -q 256 --rate 1000'. The options outside are the defaults of all
    ///
    /// A flow takes the options under Workload and RDMA, except --transport, and also --inject. Its -q or
    /// --sizes replaces both outside, and so does its --rate or --bandwidth. Gates hold for each flow, and
    /// not for the total. A name has up to 32 letters, digits, - and _; without one the flows are flow1,
    /// flow2 and so on. A run has at most 16 flows, and no --count or --show-perfdata if it has several.
    #[arg(long, value_name = "NAME: OPTIONS", allow_hyphen_values = true)]
    flow: Vec<String>,

    /// First run each flow by itself, and then show what the others cost it; needs -T
    #[arg(long, requires = "flow")]
    pub alone: bool,
}

/// One `--flow`, as it was given.
struct GivenFlow {
    name: String,
    args: RunArgs,
    /// The options that it gives, by the names of their fields.
    options: BTreeSet<String>,
}

impl FlowArgs {
    pub fn is_used(&self) -> bool {
        !self.flow.is_empty()
    }

    /// `outside` has the options outside any flow, for a header of `header_len` bytes.
    pub fn flows(&self, outside: Flow, header_len: usize) -> Result<Flows> {
        let named =
            self.parse()?.into_iter().zip(0..).map(|(given, index)| given.over(&outside, index, header_len));
        Ok(Flows { named: named.collect::<Result<_>>()?, first: outside, alone: None })
    }

    /// The gates of each flow. One of its own takes the place of those of that kind in `outside`.
    pub fn gates(&self, outside: &Gates) -> Result<BTreeMap<String, Gates>> {
        let gates = |given: GivenFlow| {
            let Gates { min_rate, max_rtt, .. } = given.args.results.gates();
            let max_rtt = if max_rtt.is_empty() { outside.max_rtt.clone() } else { max_rtt };
            (given.name, Gates { min_rate: min_rate.or(outside.min_rate), max_rtt, ..Gates::default() })
        };
        Ok(self.parse()?.into_iter().map(gates).collect())
    }

    fn parse(&self) -> Result<Vec<GivenFlow>> {
        // Without quotes the shell ends a flow at its name, and its options would become those of all.
        let bare = Vec::from_iter(self.flow.iter().filter(|text| NamedFlow::check_name(text).is_ok()));
        let cut_off =
            self.flow.iter().find(|text| text.strip_suffix(':').is_some_and(|name| !name.contains(' ')));
        if let Some(text) = cut_off.or(bare.get(1).copied()) {
            let cause = format!("--flow '{:.40}' has no options", printable(text));
            return Err(Failure::usage(cause)
                .cure(format!("put quotes around a flow and its options, as in {EXAMPLE}")));
        }
        self.flow.iter().zip(1..).map(|(text, number)| GivenFlow::parse(text.trim(), number)).collect()
    }
}

impl GivenFlow {
    /// A flow without a name is called after its `number` on the command line.
    fn parse(text: &str, number: usize) -> Result<Self> {
        let (name, options) = match text.split_once(':') {
            _ if text.starts_with('-') => (format!("flow{number}"), text),
            Some((name, options)) if !name.contains(" -") => (name.trim().into(), options),
            _ => {
                require_or(
                    !text.contains(char::is_whitespace),
                    format_args!("--flow '{:.40}' has no colon after its name", printable(text)),
                    format_args!("write it as in {EXAMPLE}"),
                )?;
                (text.into(), "")
            }
        };
        NamedFlow::check_name(&name)?;
        let (args, options) = parse_options(options).map_err(within_flow(Some(&name)))?;
        Ok(Self { name, args, options })
    }

    /// Every flow has a seed of its own, so that the random choices of two are not the same.
    fn over(mut self, outside: &Flow, index: u32, header_len: usize) -> Result<NamedFlow> {
        // The largest of --sizes depends on the transport.
        self.args.workload.transport =
            Some(outside.workload.transport).filter(|it| *it == TransportChoice::Soft);
        let by_itself = fields_of(&self.args.flow(header_len));
        let own =
            self.options.iter().map(|key| (key.clone(), by_itself.get(key).cloned().unwrap_or_default()));
        let mut flow = with_fields(outside, &Fields::from_iter(own))
            .map_err(|error| within_flow(Some(&self.name))(Failure::usage(error)))?;
        flow.workload.seed = flow.workload.seed.wrapping_add(index);
        let (cpus, peer_cpus) = (self.args.load.cpus(), self.args.load.peer_cpus());
        Ok(NamedFlow { name: self.name, flow, cpus, peer_cpus, own_options: self.options })
    }
}

/// Returns the arguments, and the fields that they decide.
fn parse_options(text: &str) -> Result<(RunArgs, BTreeSet<String>)> {
    let words = shlex::split(text)
        .ok_or_else(|| Failure::usage("a quote is not closed, or a backslash ends the options"))?;
    let run = Command::new("flow").args_override_self(true).infer_long_args(true);
    let mut command = RunArgs::augment_args(run);
    let words = spelling::expand(["flow".to_owned()].into_iter().chain(words).map(Into::into));
    let matches = command.try_get_matches_from_mut(words).map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp => Failure::usage("--help is no option of a flow").cure("give it by itself"),
        _ => usage(&error),
    })?;
    let is_given = |arg: &&Arg| matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
    let (fields, mut options) = (fields_of(&Flow::default()), BTreeSet::new());
    for arg in command.get_arguments().filter(is_given) {
        let id = arg.get_id().as_str();
        let short = arg.get_short().map(|short| format!("-{short}/")).unwrap_or_default();
        require_or(
            ALSO_OF_A_FLOW.contains(&id) || (fields.contains_key(id) && !OF_THE_RUN.contains(&id)),
            format_args!("{short}--{} is an option of the whole run", arg.get_long().unwrap_or(id)),
            "put it outside the quotes",
        )?;
        let others = DECIDES.iter().filter(|(option, _)| *option == id).map(|(_, field)| *field);
        options.extend(others.chain([id]).map(String::from));
    }
    Ok((RunArgs::from_arg_matches(&matches).map_err(|error| usage(&error))?, options))
}
