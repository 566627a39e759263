//! The histories of the two tasks of a pair, side by side and in the order in which things happened.
//!
//! Only the stretches around the faulty message and the last reset are shown, and every gap is counted.

use super::occurrence::{Occurrence, PairEnd};
use crate::output::facts::joined;
use crate::output::page::{TextPage, WIDTH};
use crate::output::table::Table;
use crate::record::evidence::{Action, Evidence, HistoryEntry, MessageType};

const COLUMN: usize = (WIDTH - 2) / 2;
/// How many rows are shown before and after one that matters.
const CONTEXT: usize = 6;
/// How many of an end's last rows are shown if its history lacks the faulty message.
const LAST_ROWS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Column {
    Finder,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Weight {
    /// It is shown only near a row that matters.
    Filler,
    Shown,
    ShownWithContext,
}

struct Row {
    column: Column,
    /// Its time on the finder's clock.
    at: f64,
    text: String,
    weight: Weight,
}

pub(crate) fn write(page: &mut TextPage, occurrence: &Occurrence) {
    let Occurrence { finder, other, .. } = occurrence;
    for pair_end in [finder, other] {
        let end = pair_end.end;
        if pair_end.evidence.is_none() {
            let gave_other = end.summary.is_some_and(|summary| !summary.evidence.is_empty());
            let reason = if gave_other {
                "it had sent its result by then"
            } else {
                "it ran the C tool or an earlier release, or was dead or cut off"
            };
            page.paragraph(&format!("The {end} gave no evidence of this: {reason}."));
        } else if occurrence.incident.sequence.is_some() && pair_end.transfers().is_empty() {
            page.paragraph(&format!("The message is not in the {end}'s history."));
        }
    }
    if finder.history().is_empty() && other.history().is_empty() {
        return;
    }
    page.paragraph(
        "The pair's history. Times are seconds, and each end counts them from its own start of \
         measurement, so the order between the columns is an estimate. Events of one batch share a time.",
    );
    page.gap();
    write_cells(page, &title(finder), &title(other));
    page.line(&format!("{0}=+{0}", "=".repeat(COLUMN)));
    let rows =
        merge(rows(finder, Column::Finder, 0.0), rows(other, Column::Other, occurrence.clock_offset()));
    let is_shown = |at: usize| {
        let near = &rows[at.saturating_sub(CONTEXT)..rows.len().min(at + CONTEXT + 1)];
        rows[at].weight == Weight::Shown || near.iter().any(|row| row.weight == Weight::ShownWithContext)
    };
    for stretch in Vec::from_iter(0..rows.len()).chunk_by(|one, next| is_shown(*one) == is_shown(*next)) {
        let stretch_rows = stretch.iter().map(|at| &rows[*at]);
        if is_shown(stretch[0]) {
            stretch_rows.for_each(|row| match row.column {
                Column::Finder => write_cells(page, &row.text, ""),
                Column::Other => write_cells(page, "", &row.text),
            });
        } else {
            let [left, right] = [Column::Finder, Column::Other].map(|column| {
                let count = stretch_rows.clone().filter(|row| row.column == column).count();
                if count == 0 { String::new() } else { format!("  [{count} left out]") }
            });
            write_cells(page, &left, &right);
        }
    }
    page.paragraph(&legend(occurrence));
}

fn write_cells(page: &mut TextPage, left: &str, right: &str) {
    page.line(&Table::of_labels(COLUMN).line(&[format!("{left:.COLUMN$}"), format!("|{right:.COLUMN$}")]));
}

fn title(PairEnd { end, task, port, .. }: &PairEnd) -> String {
    let (task, port) = (task.map(|task| format!("task {task}")), port.map(|port| format!("port {port}")));
    format!(" {}", joined([Some(end.role_name().into()), task, port]))
}

/// `offset` is how far this end's clock is ahead of the finder's.
fn rows(end: &PairEnd, column: Column, offset: f64) -> Vec<Row> {
    let (history, lacks_message) = (end.history(), end.transfers().is_empty());
    let after_gap = history.iter().position(|entry| lacks_message && end.follows_faulty_message(entry));
    let row = |(index, entry): (usize, &HistoryEntry)| {
        let is_marked = end.is_faulty_message(entry);
        let weight = match entry.action {
            Action::Sent | Action::Received if is_marked => Weight::ShownWithContext,
            _ if after_gap == Some(index) => Weight::ShownWithContext,
            _ if lacks_message && index + LAST_ROWS >= history.len() => Weight::Shown,
            _ => Weight::Filler,
        };
        let text = format!("{}{:10.6} {}", if is_marked { '*' } else { ' ' }, entry.at, describe(entry));
        let with_slot = entry.slot.map(|slot| format!("{text} ({slot})")).filter(|text| text.len() <= COLUMN);
        Row { column, at: entry.at - offset, text: with_slot.unwrap_or(text), weight }
    };
    let mut rows = Vec::from_iter(history.iter().enumerate().map(row));
    let resets = Vec::from_iter(end.evidence.into_iter().flat_map(Evidence::resets));
    // Of those that are older than the history, only the last is shown.
    let older =
        resets.iter().take_while(|reset| history.first().is_none_or(|first| reset.at < first.at)).count();
    for reset in &resets[older.saturating_sub(1)..] {
        let (at, text) = (reset.at - offset, format!(" {:10.6} RESET {}", reset.at, reset.number));
        let place = rows.iter().position(|row| row.at > at).unwrap_or(rows.len());
        let weight =
            if place > 0 && resets.last() == Some(reset) { Weight::ShownWithContext } else { Weight::Shown };
        rows.insert(place, Row { column, at, text, weight });
    }
    rows
}

/// Keeps the order within each end, whatever its times say.
fn merge(finders: Vec<Row>, others: Vec<Row>) -> Vec<Row> {
    let (mut merged, mut others) = (Vec::new(), others.into_iter().peekable());
    for row in finders {
        merged.extend(std::iter::from_fn(|| others.next_if(|other| other.at <= row.at)));
        merged.push(row);
    }
    merged.extend(others);
    merged
}

fn describe(entry: &HistoryEntry) -> String {
    let message = match entry.message {
        _ if matches!(entry.action, Action::Completed | Action::Failed) && entry.sequence.is_none() => "send",
        MessageType::Request => "req",
        MessageType::Ack => "ack",
        MessageType::Probe => "probe",
    };
    let sequence = entry.sequence.map(|sequence| format!(" {sequence}")).unwrap_or_default();
    format!("{} {message}{sequence}", abbreviation(entry.action))
}

fn abbreviation(action: Action) -> &'static str {
    match action {
        Action::Sent => "sent",
        Action::Received => "recv",
        Action::RefusedFull => "full",
        Action::RefusedCongested => "cong",
        Action::Completed => "done",
        Action::Failed => "fail",
    }
}

/// Explains only the abbreviations that the histories have.
fn legend(occurrence: &Occurrence) -> String {
    let mut legend = String::from(
        "Each direction numbers its requests and acks in one sequence. The number in brackets is the \
         slot, which an ack shares with its request.",
    );
    if occurrence.incident.sequence.is_some() {
        legend.insert_str(0, "* marks the message. ");
    }
    for (action, meaning) in [
        (Action::RefusedFull, "a send that was refused because the queue was full"),
        (Action::RefusedCongested, "a send that was refused because the peer was congested"),
        (Action::Completed, "a completion"),
        (Action::Failed, "a completion with an error"),
    ] {
        if occurrence
            .finder
            .history()
            .iter()
            .chain(occurrence.other.history())
            .any(|entry| entry.action == action)
        {
            legend += &format!(" \"{}\" is {meaning}.", abbreviation(action));
        }
    }
    legend
}
