//! What both ends recorded at a fault, as plain text for the suite's output and for both reports.

mod history;
mod kernel_state;
mod occurrence;
pub(crate) mod synopsis;

use std::fmt;

pub(crate) use occurrence::Occurrence;

use super::page::TextPage;
use crate::record::test::TestRecord;
use crate::record::{Host, Role, Summary};
use crate::results::run::RecordedRun;
use crate::text::plural;

const MOST_OCCURRENCES: usize = 8;

/// One end of a recorded run. It is shown as "active end" or "passive end".
#[derive(Clone, Copy)]
pub(crate) struct RunEnd<'a> {
    pub role: Role,
    pub host: &'a Host,
    pub summary: Option<&'a Summary>,
}

impl<'a> RunEnd<'a> {
    /// Returns the end that wrote the file, and then its peer.
    pub(crate) fn both(RecordedRun { start, summary, .. }: &'a RecordedRun) -> [Self; 2] {
        let peer_role = if start.role == Role::Active { Role::Passive } else { Role::Active };
        [
            Self { role: start.role, host: &start.local, summary: Some(summary) },
            Self { role: peer_role, host: &start.peer, summary: summary.peer.as_deref() },
        ]
    }

    fn role_name(&self) -> &'static str {
        if self.role == Role::Active { "active" } else { "passive" }
    }
}

impl fmt::Display for RunEnd<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} end", self.role_name())
    }
}

/// Returns the evidence of the run that shows a test's failure. Only the active end's summary is known of it.
pub(crate) fn of_test(test: &TestRecord) -> String {
    let Some(summary) = test.run.as_deref() else { return String::new() };
    let host = &Host::default();
    let ends = [(Role::Active, Some(summary)), (Role::Passive, summary.peer.as_deref())];
    text(&ends.map(|(role, summary)| RunEnd { role, host, summary }))
}

/// Returns the evidence by itself. It is empty if the ends have none.
pub(crate) fn text(ends: &[RunEnd; 2]) -> String {
    let mut page = TextPage::default();
    write(&mut page, &Occurrence::all(ends));
    page.finish()
}

pub(crate) fn write(page: &mut TextPage, occurrences: &[Occurrence]) {
    for (index, occurrence) in occurrences.iter().enumerate().take(MOST_OCCURRENCES) {
        page.heading(&format!(
            "Evidence {} of {}: {}",
            index + 1,
            occurrences.len(),
            occurrence.incident.kind
        ));
        synopsis::write(page, occurrence);
        if occurrence.incident.sequence.is_some() {
            page.paragraph(&format!("The {} reported: {}", occurrence.finder.end, occurrence.incident.text));
        }
        history::write(page, occurrence);
        kernel_state::write(page, &occurrence.finder);
        kernel_state::write(page, &occurrence.other);
    }
    if let more @ 1.. = occurrences.len().saturating_sub(MOST_OCCURRENCES) {
        page.paragraph(&format!("The file has {} of evidence.", plural(more as u64, "more piece")));
    }
}
