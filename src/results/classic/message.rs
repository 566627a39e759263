//! Recognises the messages with which either tool begins a run or fails it.
//!
//! A saved table has no exit status, and its average proves nothing: the C tool prints one after its
//! peer has died, and this tool prints one before its error. So these messages are the only record of a
//! failure, and their wording is a stored format here. What other programs print decides nothing.

use super::prefix::is_margin;
use crate::failure::{Failure, FailureKind};
use crate::record::Role;

/// This tool begins each of its errors with this word.
pub(crate) const TAG: &str = "rds-stress:";
/// No logger puts more words than this before an error.
const LONGEST_MARGIN: usize = 16;
/// What follows these words is quoted, and is no error of the run.
const QUOTING: [&str; 3] = ["warning:", "the kernel logged", "the kernel reported"];
/// Parts of the messages with which Rust's runtime ends a process.
const RUNTIME_ERRORS: [&str; 3] = [" panicked at ", "fatal runtime error: ", "memory allocation of "];
/// Parts of the messages with which the C tool, or one of its tasks, exits.
const C_ERRORS: [&str; 17] = [
    ", errno: ",
    "An incoming message ha",
    "child pid ",
    "Peer unexpectedly closed",
    "SEQ Out-Of-Sync",
    "Exceeded MAX retry",
    "Unexpected RDMA ",
    "RDMA Rd w/o",
    "RDMA not supported by",
    "Remote server does not support",
    "sendto() truncated",
    "recvmsg() returned short",
    "received bad task index",
    " data too small",
    "< sizeof(sockaddr)",
    "ERROR: failed to ",
    "waitpid returned",
];
/// Further such messages have words so common that both their beginning and a later part must match.
const C_ERROR_PAIRS: [(&str, &str); 7] = [
    ("header from ", " bogus"),
    ("child ", ") exited"),
    ("req size ", ", not "),
    ("ack size ", ", not "),
    ("unknown ", " op "),
    ("connect(", ") failed"),
    ("invalid host name ", " or address"),
];
/// The lines that come before a table, each with the end that prints it if only one does.
const GREETINGS: [(&str, Stage, Option<Role>); 9] = [
    ("waiting for incoming connection", Stage::Announced, Some(Role::Passive)),
    ("cycle soaking processes", Stage::Announced, None),
    ("Options:", Stage::Announced, None),
    ("Options of flow", Stage::Announced, None),
    ("accepted connection from", Stage::Connecting, Some(Role::Passive)),
    ("connecting to", Stage::Connecting, Some(Role::Active)),
    ("local run on", Stage::Connecting, None),
    ("negotiated options,", Stage::Starting, None),
    ("Starting up....", Stage::Starting, None),
];

/// How far a run has come before its table.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Unseen,
    /// The program was started, but a passive end may never get a client.
    Announced,
    Connecting,
    Starting,
}

pub(crate) struct Greeting {
    pub stage: Stage,
    pub role: Option<Role>,
    /// How many words come before it.
    pub margin: usize,
}

pub(crate) fn greeting_in(words: &[&str]) -> Option<Greeting> {
    GREETINGS.iter().find_map(|&(text, stage, role)| {
        let length = text.split(' ').count();
        let at = words.windows(length).position(|window| window.iter().copied().eq(text.split(' ')))?;
        let margin = match words[..at] {
            [ref margin @ .., "started", _] => margin,
            ref margin => margin,
        };
        (is_margin(margin) && margin != [TAG]).then_some(Greeting { stage, role, margin: margin.len() })
    })
}

/// Recognises the error text of either tool. The first `margin` words of the run's own lines are a
/// logger's, but it may have put them on stdout alone, or on stderr alone.
pub(crate) fn error_in(words: &[&str], margin: usize) -> Option<Failure> {
    let line = words.join(" ");
    let quoted_from = QUOTING.iter().filter_map(|mark| line.find(mark)).min();
    let said = &line[..quoted_from.unwrap_or(line.len())];
    let places = 0..said.split_whitespace().count().min(LONGEST_MARGIN);
    let mut beginnings = places.filter(|at| *at == margin || is_margin(&words[..*at]));
    // A logger may put this tool's name before every line, and there it marks no error.
    let ends_margin = |at: usize| at > 0 && at + 1 == margin;
    if let Some(at) = beginnings.clone().find(|at| words[*at] == TAG && !ends_margin(*at)) {
        return own_error(&words[at + 1..].join(" "));
    }
    let begins_a_pair = |at: usize| {
        let text = words[at..].join(" ");
        C_ERROR_PAIRS.iter().any(|(start, part)| text.starts_with(start) && said.contains(part))
    };
    let is_error = C_ERRORS.iter().chain(&RUNTIME_ERRORS).any(|part| said.contains(part))
        || beginnings.any(begins_a_pair);
    is_error.then(|| Failure::new(format_args!("{line:.1000}")))
}

fn own_error(message: &str) -> Option<Failure> {
    let kind = match message {
        _ if message.starts_with("warning:") => return None,
        _ if message.starts_with("gate missed") => FailureKind::Missed,
        _ if message.starts_with("cut short by") => FailureKind::Interrupted { signal: libc::SIGINT as u8 },
        _ => FailureKind::Failed,
    };
    Some(Failure::of_kind(kind, format_args!("{message:.1000}")))
}

/// Recognises the counts of faults that this tool prints on stdout, unless all of them are zero.
pub(crate) fn faults_in(line: &str) -> Option<Failure> {
    let counts = line.strip_prefix("found here:").or_else(|| line.strip_prefix("found at peer:"))?;
    counts.contains(|digit| ('1'..='9').contains(&digit)).then(|| Failure::new(format_args!("{line:.1000}")))
}
