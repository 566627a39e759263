//! What a mesh prints at its end: the verdict, the tables, and then what is wrong where.

use super::rounds::Tables;
use super::verdict::{Conclusion, Remark};
use crate::record::details::MeshTotals;
use crate::record::mesh::Grade;
use crate::text::plural;

pub(crate) fn draw(tables: Tables, Conclusion { remarks, details, .. }: &Conclusion) -> String {
    let verdict = details.verdict.iter().map(|it| format!("{}: {}", it.grade.word(), it.headline));
    let remarks = remarks.iter().map(|Remark { grade, text }| match grade {
        Grade::Failed => format!("X {text}"),
        Grade::Degraded => format!("! {text}"),
        Grade::Passed | Grade::Incomplete => text.clone(),
    });
    let parts = [verdict.collect()].into_iter().chain(tables).chain([remarks.collect(), counts(details)]);
    let parts = Vec::from_iter(parts.filter(|lines| !lines.is_empty()));
    let lines =
        parts.iter().flat_map(|lines| [""].into_iter().chain(lines.iter().map(|line| line.trim_end())));
    // A table of hosts has no line of introduction to be set off from.
    Vec::from_iter(lines.skip(usize::from(details.links == 0))).join("\n")
}

fn counts(MeshTotals { links, outliers, verdict, findings, .. }: &MeshTotals) -> Vec<String> {
    let mut lines = Vec::new();
    if findings.suspects_cleared > 0 {
        lines.push(format!("reruns cleared {}", plural(findings.suspects_cleared as u64, "suspect")));
    }
    let degraded = outliers.chunk_by(|one, next| (&one.from, &one.to) == (&next.from, &next.to)).count();
    let all = plural(*links as u64, "link");
    match verdict.as_ref().map(|verdict| verdict.grade) {
        _ if *links == 0 => {}
        Some(Grade::Passed) => lines.push(format!("{all} passed")),
        Some(Grade::Degraded) => lines.push(format!("{degraded} of {all} degraded")),
        _ => {}
    }
    lines
}
