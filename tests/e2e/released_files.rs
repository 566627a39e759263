//! Result files that release 3.0.0 wrote still open whole, and give the figures that it gave.

use std::path::{Path, PathBuf};

use rds_stress::testing::Record;
use serde_json::Value;

use crate::support::released::{self, FOLDER, assert_keeps};
use crate::support::{BINARY, Output, Process, command_behind};

const FILES: [&str; 8] =
    ["run", "failed", "sweep", "mesh", "verbs-bw", "verbs-lat", "verbs-gather", "verbs-connect"];

/// The figures that the page of `program` shows for a file, in their order.
fn figures(program: &str, name: &str) -> Vec<String> {
    let page = tempfile::NamedTempFile::new().unwrap();
    run_in_folder(program, &format!("report {name}.jsonl -o {}", page.path().display())).is_healthy();
    figures_in(&visible_text(&std::fs::read_to_string(page).unwrap()))
}

/// The file that holds the released binary's figures, separated by `|`.
fn expected_file(name: &str) -> PathBuf {
    Path::new(FOLDER).join("figures").join(format!("{name}.report"))
}

fn expected(name: &str) -> Vec<String> {
    let text = std::fs::read_to_string(expected_file(name)).unwrap();
    text.trim_end().split('|').map(String::from).collect()
}

fn run_in_folder(program: &str, arguments: &str) -> Output {
    let mut command = command_behind("", program, arguments);
    command.current_dir(FOLDER);
    Process::spawn(command).finish()
}

/// The body of a page without its tags. The scales of its charts are no figures of the file, and nor is
/// the program's version in the footer, so they are left out.
fn visible_text(page: &str) -> String {
    let body = page.split_once("<body").unwrap().1.split_once("<footer").unwrap().0;
    let parts = body.split('<').filter(|part| !part.starts_with("text "));
    Vec::from_iter(parts.filter_map(|part| Some(part.split_once('>')?.1))).join(" ")
}

/// Each word that begins with a number, with the unit that follows it.
fn figures_in(text: &str) -> Vec<String> {
    const UNITS: [&str; 8] = ["ns", "us", "ms", "s", "B/s", "KiB/s", "MiB/s", "GiB/s"];
    let words =
        Vec::from_iter(text.split_whitespace().map(|word| word.trim_end_matches([',', ':', ';', '.'])));
    let is_number =
        |word: &str| word.trim_start_matches(['+', '-', '±']).starts_with(|c: char| c.is_ascii_digit());
    let with_unit = |at: usize| match words.get(at + 1) {
        Some(unit) if UNITS.contains(unit) => format!("{} {unit}", words[at]),
        _ => words[at].into(),
    };
    (0..words.len()).filter(|at| is_number(words[*at])).map(with_unit).collect()
}

#[test]
fn every_record_decodes_with_nothing_lost() {
    for name in FILES {
        for line in std::fs::read_to_string(format!("{FOLDER}/{name}.jsonl")).unwrap().lines() {
            let record: Record = serde_json::from_str(line).unwrap();
            assert_keeps(&serde_json::to_value(record).unwrap(), &line.parse::<Value>().unwrap(), name);
        }
    }
}

#[test]
fn compare_pairs_every_point_of_a_file_with_itself() {
    for name in FILES {
        let output = run_in_folder(BINARY, &format!("compare {name}.jsonl {name}.jsonl"));
        if name == "failed" {
            output.exits(1).complains("run failed: found 3 duplicated");
        } else {
            output.is_healthy().prints("p99 rtt").prints("+0.0%");
        }
    }
}

/// A later release may show more figures, between the old ones.
#[test]
fn report_gives_the_released_figures() {
    for name in FILES {
        let shown = figures(BINARY, name);
        let mut rest = shown.iter();
        for (index, figure) in expected(name).iter().enumerate() {
            let found = rest.any(|shown| shown == figure);
            assert!(found, "the page of {name} lacks figure {index}, {figure}: {shown:?}");
        }
    }
}

/// With `RDS_STRESS_BLESS=1` this writes the expected figures, which no other binary may do.
#[test]
#[ignore = "needs RDS_STRESS_RELEASED"]
fn the_expected_figures_are_those_of_the_released_binary() {
    for name in FILES {
        let figures = figures(&released::binary(), name);
        if crate::support::is_blessing() {
            std::fs::write(expected_file(name), figures.join("|") + "\n").unwrap();
        }
        assert_eq!(figures, expected(name), "{name}");
    }
}
