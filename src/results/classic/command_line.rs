//! Finds the workload in a command line that was saved with its output.
//!
//! The line may be the C tool's, abridged or full of shell variables, so nothing in it is an error.
//! Only the options that shape the traffic are taken, under the keys of a `start` record.

use serde_json::Value;

use crate::record::Fields;
use crate::units::parse_number;

/// How an option is given, and what the C tool takes where it is absent.
#[derive(Clone, Copy, PartialEq)]
enum Argument {
    Number(u32),
    /// The option takes 0 or 1.
    Switch(u32),
    Flag,
    /// The option takes a value, and has no fixed default.
    Other,
}

const WORKLOAD: [(Option<char>, &str, Argument); 29] = [
    (Some('t'), "tasks", Argument::Number(1)),
    (Some('d'), "depth", Argument::Number(1)),
    (Some('q'), "req-bytes", Argument::Number(1024)),
    (Some('a'), "ack-bytes", Argument::Other),
    (Some('o'), "one-way", Argument::Flag),
    (Some('Q'), "tos", Argument::Number(0)),
    (Some('D'), "rdma-bytes", Argument::Number(0)),
    (Some('I'), "rdma-buffers", Argument::Number(1)),
    (Some('M'), "rdma-mode", Argument::Number(0)),
    (Some('v'), "verify", Argument::Flag),
    (Some('g'), "lgrpid", Argument::Other),
    (None, "rdma-use-once", Argument::Switch(0)),
    (None, "rdma-use-get-mr", Argument::Switch(0)),
    (None, "rdma-cache-mrs", Argument::Switch(0)),
    (None, "rdma-use-fence", Argument::Switch(1)),
    (None, "rdma-alignment", Argument::Number(0)),
    (None, "use-cong-monitor", Argument::Switch(1)),
    (None, "async", Argument::Flag),
    (None, "disable-inq", Argument::Flag),
    (None, "always-bursty", Argument::Flag),
    (None, "sync-always-bursty", Argument::Flag),
    (None, "busy-poll", Argument::Flag),
    (None, "poisson", Argument::Flag),
    (None, "transport", Argument::Other),
    (None, "rate", Argument::Other),
    (None, "bandwidth", Argument::Other),
    (None, "reset-every", Argument::Other),
    (None, "inject", Argument::Other),
    (None, "cpus", Argument::Other),
];
/// These short options take a value too, but say nothing of the workload.
const OTHER_VALUES: [char; 4] = ['r', 's', 'p', 'T'];
const SUBCOMMANDS: [&str; 6] = ["check", "compare", "mesh", "report", "suite", "verbs"];

pub(crate) enum SavedCommand {
    Active(SavedWorkload),
    /// A passive end takes its workload from its peer.
    Passive,
    /// The command prints no table, so its errors belong to no run.
    Unrelated,
}

#[derive(Clone, Default)]
pub(crate) struct SavedWorkload {
    pub options: Fields,
    /// With `-z` the only row is the average.
    pub summary_only: bool,
}

impl SavedCommand {
    pub(crate) fn find(words: &[&str]) -> Option<Self> {
        let mut words = words.iter().map(|word| word.trim_matches(['\'', '"', '`']));
        words.find(|word| {
            word.strip_suffix("rds-stress").is_some_and(|path| path.is_empty() || path.ends_with('/'))
        })?;
        let mut arguments = Vec::new();
        for word in words.take_while(|word| !word.starts_with(['|', '&', ';', '#'])) {
            arguments.push(word.trim_end_matches(';'));
            if word.ends_with(';') {
                break;
            }
        }
        let first = arguments.first()?;
        if SUBCOMMANDS.contains(first) || arguments.contains(&"--reset") {
            return Some(Self::Unrelated);
        }
        (first.len() > 1 && first.starts_with('-')).then(|| Self::parse(&arguments))
    }

    fn parse(arguments: &[&str]) -> Self {
        let (mut given, mut letters, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for (index, argument) in arguments.iter().enumerate() {
            let next = arguments.get(index + 1).copied().unwrap_or_default();
            if let Some(long) = argument.strip_prefix("--") {
                let (name, value) = long.split_once('=').unwrap_or((long, next));
                let mut matches = WORKLOAD.iter().filter(|option| option.1.starts_with(name));
                given.extend(
                    matches.next().filter(|_| matches.next().is_none()).map(|option| (option, value)),
                );
                names.push(name);
            } else if let Some(bundle) = argument.strip_prefix('-') {
                for (at, letter) in bundle.char_indices() {
                    let attached = &bundle[at + letter.len_utf8()..];
                    let option = WORKLOAD.iter().find(|option| option.0 == Some(letter));
                    given.extend(
                        option.map(|option| (option, if attached.is_empty() { next } else { attached })),
                    );
                    letters.push(letter);
                    if OTHER_VALUES.contains(&letter)
                        || option.is_some_and(|option| option.2 != Argument::Flag)
                    {
                        break;
                    }
                }
            }
        }
        let has = |letter, name| letters.contains(&letter) || names.contains(&name);
        if given.is_empty() && !has('s', "send-addr") && !names.contains(&"local") {
            return Self::Passive;
        }
        // The quotes that say which option belongs to which flow may not have been saved.
        let has_flows = names.contains(&"flow");
        let options = WORKLOAD.iter().filter(|_| !has_flows).filter_map(|(_, name, argument)| {
            let text = given.iter().rfind(|(option, _)| option.1 == *name).map(|(_, text)| *text);
            Some((name.replace('-', "_"), argument.value(text)?))
        });
        Self::Active(SavedWorkload { options: options.collect(), summary_only: has('z', "report-summary") })
    }
}

impl Argument {
    /// Returns `None` where the value is not known, as when it is a shell variable.
    fn value(self, text: Option<&str>) -> Option<Value> {
        let number = |default| text.map_or(Some(default), |text| parse_number::<u32>(text).ok());
        match self {
            Self::Number(default) => number(default).map(Value::from),
            Self::Switch(default) => number(default).map(|number| (number != 0).into()),
            Self::Flag => Some(text.is_some().into()),
            Self::Other => {
                let text = text.filter(|text| !text.contains('$'))?;
                Some(parse_number::<u32>(text).map_or_else(|_| format!("{text:.100}").into(), Value::from))
            }
        }
    }
}
