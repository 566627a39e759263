//! Finds the sweeps and meshes that were cut off between two runs, although each of their runs is whole.

use std::collections::HashSet;

use super::repeats::FEWEST_AUTO;
use super::run::RecordedRun;
use super::{fields, mesh};
use crate::record::{Start, SweepPosition};
use crate::units::{doubling, parse_number};

/// Says of each such sweep or mesh where it stops, with the line of its last run. If the file is still
/// being written, its last one may yet go on.
pub(crate) fn gaps(runs: &[RecordedRun], is_being_written: bool) -> Vec<(usize, String)> {
    let commands = commands(runs);
    let ended = &commands[..commands.len().saturating_sub(is_being_written.into())];
    ended.iter().filter_map(|runs| Some((runs.last()?.line, gap(runs)?))).collect()
}

/// Splits the runs into those of each sweep or mesh. Any other run stands alone.
fn commands(runs: &[RecordedRun]) -> Vec<&[RecordedRun]> {
    let mut commands = Vec::new();
    let mut first = 0;
    let mut seen = HashSet::new();
    for (at, run) in runs.iter().enumerate() {
        // One command never makes the same repeat of a point twice, unless it searches.
        let key = (fields::digest(&run.point()), run.start.repeat);
        let is_again = seen.contains(&key) && run.start.search.is_none();
        if at > 0 && !goes_on(&runs[at - 1], run, is_again) {
            commands.push(&runs[first..at]);
            first = at;
            seen = HashSet::new();
        }
        seen.insert(key);
    }
    commands.push(&runs[first..]);
    commands
}

fn goes_on(previous: &RecordedRun, next: &RecordedRun, is_again: bool) -> bool {
    if mesh::is_link(&previous.start) {
        return mesh::is_verdict(next) || (mesh::is_link(&next.start) && !is_again);
    }
    match (previous.start.sweep, next.start.sweep) {
        (Some(previous), Some(next)) => previous.run.checked_add(1) == Some(next.run),
        (None, None) if mesh::is_verdict(previous) || mesh::is_link(&next.start) => false,
        (None, None) => previous.start.command_line == next.start.command_line && !is_again,
        _ => false,
    }
}

fn gap(runs: &[RecordedRun]) -> Option<String> {
    let last = runs.last()?;
    if mesh::is_link(&last.start) {
        return Some("the mesh stops here, before its verdict".into());
    } else if mesh::is_verdict(last) || last.is_suite() {
        return None;
    }
    let implied = || SweepPosition { run: runs.len(), planned: planned_by_command_line(&last.start) };
    let SweepPosition { run, planned } = last.start.sweep.unwrap_or_else(implied);
    (run < planned).then(|| format!("the sweep stops here, at run {run} of {planned}"))
}

/// The fewest runs that the command line stands for. Release 3.0.0 recorded nothing else of its plan.
fn planned_by_command_line(start: &Start) -> usize {
    let points = values_of("--sweep", start).map(values_in_axis).fold(1, usize::saturating_mul);
    let number = |option| values_of(option, start).last().and_then(|text| parse_number::<usize>(text).ok());
    let repeats = match number("--repeat") {
        _ if start.repeat.is_none() || start.search.is_some() => 1,
        Some(count) => count,
        None if values_of("--repeat", start).chain(values_of("--precision", start)).count() == 0 => 1,
        None => number("--max-repeats").unwrap_or(FEWEST_AUTO).min(FEWEST_AUTO),
    };
    if start.point.is_empty() { repeats } else { points.saturating_mul(repeats) }
}

/// The values that follow `option`, as the next word or after `=`.
fn values_of<'a>(option: &'a str, start: &'a Start) -> impl Iterator<Item = &'a str> {
    let words = &start.command_line;
    words.iter().enumerate().filter_map(move |(at, word)| match word.strip_prefix(option)? {
        "" => words.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

/// Counts the values of an axis such as `q=64..1k,1M`.
fn values_in_axis(axis: &str) -> usize {
    let in_range = |item: &str| {
        let (first, last) = item.split_once("..")?;
        Some(doubling(parse_number(first).ok()?, parse_number(last).ok()?).ok()?.count())
    };
    let items = axis.split_once('=').map_or(axis, |(_, items)| items);
    items.split(',').map(|item| in_range(item).unwrap_or(1)).sum()
}
