//! Reads JSON records, however they are laid out, and joins them into runs.
//!
//! Between records, brackets and commas count as white space. That one rule covers JSON Lines,
//! pretty-printing, arrays, and arrays that lost their end.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::check::{CHECK, HostCheck};
use super::collector::RunCollector;
use super::input::{ResultText, first_line, too_long};
use super::suite::StartedTest;
use super::writer_lock::WriterState;
use super::{fields, flows, limits};
use crate::failure::Result;
use crate::record::flow::MOST_FLOWS;
use crate::record::{Event, EventKind, Record, SCHEMA, Start};

/// How every record begins when rds-stress writes it.
pub(crate) const OPENING: &str = r#"{"type":"#;
/// These begin stderr that was caught by `2>&1`, comments, and the fence of a Markdown block.
const IGNORED_LINES: [&str; 5] = ["rds-stress:", "warning:", "#", "//", "```"];
const KINDS: [&str; 5] = ["start", "interval", "event", "test", "summary"];

pub(crate) fn is_json(text: &str) -> bool {
    text.trim_start_matches(is_separator).starts_with('{')
        || text.starts_with("```json")
        || text.contains(OPENING)
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || matches!(character, '[' | ']' | ',')
}

pub(crate) fn read(text: &mut ResultText, runs: &mut RunCollector) -> Result<()> {
    loop {
        let window = text.window(runs)?;
        let gap = window.len() - window.trim_start_matches(is_separator).len();
        let length = if window.is_empty() {
            return Ok(());
        } else if gap > 0 {
            gap
        } else if IGNORED_LINES.iter().any(|prefix| window.starts_with(prefix)) {
            first_line(window, runs)?.len()
        } else if let Some((record, length)) = usual_record(window) {
            add(record, runs)?;
            length
        } else if window.starts_with('{') {
            read_object(window, runs)?
        } else {
            let found = window.lines().next().unwrap_or_default();
            let cause = format!("expected a JSON record, found '{found:.40}'");
            return Err(runs.error(cause).cure("remove this line"));
        };
        text.consume(length, runs)?;
    }
}

/// Reads an interval or a summary, and its length, if it is a line of usual size as rds-stress writes it. Nearly
/// all of a large file is such lines, and [`read_object`] would take twice as long for them.
fn usual_record(window: &str) -> Option<(Record, usize)> {
    const LONGEST: usize = 64 << 10;
    let kind = window.strip_prefix(OPENING)?;
    let parse: fn(&str) -> serde_json::Result<Record> = if kind.starts_with(r#""interval","#) {
        |line| serde_json::from_str(line).map(Record::Interval)
    } else if kind.starts_with(r#""summary","#) {
        |line| serde_json::from_str(line).map(Record::Summary)
    } else {
        return None;
    };
    let length = memchr::memchr(b'\n', &window.as_bytes()[..LONGEST.min(window.len())])?;
    let line = Some(&window[..length]).filter(|line| !is_too_deep(line))?;
    Some((parse(line).ok()?, length))
}

/// Reads the object at the front of `window`, and returns its length. The limits are checked before
/// anything is built, because the cost of a record grows with its length times its depth.
fn read_object(window: &str, runs: &mut RunCollector) -> Result<usize> {
    let object = match value_length(window) {
        Ok(length) if length <= limits::LINE_BYTES => &window[..length],
        Err(error) if window.len() <= limits::LINE_BYTES || !ends_early(window) => {
            return skip_cut_record(window, &error, runs);
        }
        _ => return Err(too_long("record", runs)),
    };
    if is_too_deep(object) {
        let cause = format!("this record is nested more than {} levels deep", limits::NESTING);
        return Err(runs.error(cause).cure("remove it, since rds-stress did not write it"));
    }
    match serde_json::from_str(object) {
        Ok(record) => add(record, runs)?,
        Err(_) => read_loosely(object, runs)?,
    }
    Ok(object.len())
}

fn add(record: Record, runs: &mut RunCollector) -> Result<()> {
    runs.results += usize::from(!matches!(record, Record::Interval(_)));
    match record {
        Record::Start(start) => {
            check_names(&start, runs)?;
            check_schema(start.schema.into(), runs)?;
            runs.close(None);
            runs.open();
            runs.file.searches.is_unfinished |= start.search.is_some();
            runs.start = *start;
        }
        Record::Interval(interval) => {
            check_flows(interval.flows.iter().map(|flow| &flow.name), runs)?;
            runs.add_interval(&interval);
        }
        Record::Test(test) => {
            check_name(&test.name, runs)?;
            runs.add_test(*test);
        }
        Record::Event(Event { kind: EventKind::TestStarted { name, command }, .. }) => {
            check_name(&name, runs)?;
            runs.started_test = Some(StartedTest { name, command });
        }
        Record::Event(Event { kind: EventKind::RateFound(found), text, .. }) => {
            [&found.test, &fields::describe(&found.point)]
                .into_iter()
                .try_for_each(|name| check_name(name, runs))?;
            runs.file.searches.results.push((found, text));
            runs.file.searches.is_unfinished = false;
        }
        Record::Event(event) => runs.events.push(event),
        Record::Summary(summary) => {
            check_flows(summary.flows.iter().map(|flow| &flow.name), runs)?;
            check_name(summary.transport.as_deref().unwrap_or_default(), runs)?;
            runs.open();
            runs.close(Some(*summary));
        }
    }
    Ok(())
}

/// Measures the JSON value at the front of `text` without building it.
fn value_length(text: &str) -> serde_json::Result<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next().unwrap_or_else(|| serde_json::from_str(text))?;
    Ok(values.byte_offset())
}

/// Whether the object at the front of `json` is nested beyond the limit.
fn is_too_deep(json: &str) -> bool {
    // An interval does not even have that many brackets.
    if memchr::memchr2_iter(b'{', b'[', json.as_bytes()).nth(limits::NESTING).is_none() {
        return false;
    }
    let (mut bytes, mut in_string, mut depth) = (json.bytes(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' if !in_string && depth == limits::NESTING => return true,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string && depth == 1 => break,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    false
}

/// Returns the length of broken JSON if it is a record that was cut off, and otherwise says where it breaks.
fn skip_cut_record(text: &str, error: &serde_json::Error, runs: &mut RunCollector) -> Result<usize> {
    if let Some(length) = cut_length(text) {
        let is_being_written = runs.file.writer == WriterState::Running && length == text.len();
        if !is_being_written {
            runs.note_gap("this record is cut off; using the whole ones");
        }
        return Ok(length);
    }
    let cure = format!("mend or remove the record that starts on line {}", runs.line);
    runs.line += error.line().saturating_sub(1);
    Err(runs.error(format_args!("broken JSON ({error} of the record)")).cure(cure))
}

/// Reads an object that is not a [`Record`] as it stands. It is passed over only if its type is from
/// a later release.
fn read_loosely(object: &str, runs: &mut RunCollector) -> Result<()> {
    let mut value: Value = serde_json::from_str(object)
        .map_err(|error| runs.error(format_args!("broken JSON ({error} of the record)")))?;
    restore_integers(&mut value);
    let Some(kind) = value["type"].as_str() else {
        return Err(runs.error("not an rds-stress record: it has no \"type\""));
    };
    if kind != CHECK && !KINDS.contains(&kind) {
        return Ok(());
    }
    check_schema(value["schema"].as_u64().unwrap_or(0), runs)?;
    let unreadable = |error: serde_json::Error| {
        runs.error(format_args!("cannot read this {kind} record: {:.200}", error.to_string()))
            .cure("mend or remove it")
    };
    if kind != CHECK {
        return add(Record::deserialize(&value).map_err(unreadable)?, runs);
    }
    let check = HostCheck::deserialize(&value).map_err(unreadable)?;
    check_name(&check.name, runs)?;
    runs.add_check(check);
    Ok(())
}

/// Tools such as pandas write the count 5 back as `5.0`.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(fields) => fields.values_mut().for_each(restore_integers),
        _ => {
            if let Some(number) = value.as_f64().filter(|it| value.is_f64() && *it == *it as u64 as f64) {
                *value = (number as u64).into();
            }
        }
    }
}

/// A record was cut off if it is sound as far as the end of the file, or as far as a later run.
fn cut_length(text: &str) -> Option<usize> {
    let Some(length) = text[1..].find(OPENING).map(|at| at + 1) else {
        return ends_early(text.trim_end()).then_some(text.len());
    };
    let same_run_goes_on = text[length + OPENING.len()..].starts_with("\"interval\"");
    (!same_run_goes_on && ends_early(text[..length].trim_end())).then_some(length)
}

fn ends_early(text: &str) -> bool {
    // The parser calls a number that is cut after its sign, point or exponent invalid, not unfinished.
    value_length(text.trim_end_matches(['-', '+', '.', 'e', 'E'])).is_err_and(|error| error.is_eof())
}

/// Names are repeated in every row, legend and cell that they belong to.
fn check_names(start: &Start, runs: &RunCollector) -> Result<()> {
    let hosts = [&start.local, &start.peer];
    let optional = hosts.into_iter().flat_map(|host| [&host.name, &host.kernel, &host.version]);
    let optional = optional.chain([&start.label, &start.transport]).flatten();
    let keys = start.point.keys().chain(start.options.keys());
    let mut names = optional.chain(keys).chain([&start.test, &start.local.address, &start.peer.address]);
    names.try_for_each(|name| check_name(name, runs))?;
    for (flow, options) in flows::own_options(start) {
        options.keys().map(String::as_str).chain([flow]).try_for_each(|name| check_name(name, runs))?;
    }
    start.point.values().try_for_each(|value| check_name(&fields::show(value), runs))
}

fn check_flows<'a>(mut names: impl ExactSizeIterator<Item = &'a String>, runs: &RunCollector) -> Result<()> {
    if names.len() > MOST_FLOWS {
        let cause = format!("this record has more than {MOST_FLOWS} flows");
        return Err(runs.error(cause).cure("remove it, since rds-stress did not write it"));
    }
    names.try_for_each(|name| check_name(name, runs))
}

fn check_name(name: &str, runs: &RunCollector) -> Result<()> {
    if name.len() <= limits::NAME_BYTES {
        return Ok(());
    }
    let cause = format!("the name '{name:.40}...' is longer than {} bytes", limits::NAME_BYTES);
    Err(runs.error(cause).cure("shorten it"))
}

fn check_schema(schema: u64, runs: &RunCollector) -> Result<()> {
    if schema <= SCHEMA.into() {
        return Ok(());
    }
    let cause = format!("this run has schema {schema}, and this rds-stress reads up to {SCHEMA}");
    Err(runs.error(cause).cure("use the release that wrote the file, or a later one"))
}
