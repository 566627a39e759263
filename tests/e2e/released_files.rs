//! Result files that a release wrote still open whole, with their verdicts and figures. How those are laid
//! out is free.

use rds_stress::testing::Record;
use serde_json::Value;

use crate::support::{Output, Process, command};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/released");

struct Stored {
    name: &'static str,
    verdict: &'static str,
    /// What both reports must show.
    reported: &'static [&'static str],
    /// The status of a comparison with itself, and what that must show.
    compared: (i32, &'static [&'static str]),
}

const FILES: [Stored; 14] = [
    Stored {
        name: "run",
        verdict: "passed",
        reported: &["99.86/s", "212 KiB/s", "803 us"],
        compared: (0, &["200/s", "922 us"]),
    },
    Stored {
        name: "failed",
        verdict: "failed",
        reported: &["3 duplicated", "1,248/s"],
        compared: (1, &["3 duplicated"]),
    },
    Stored {
        name: "sweep",
        verdict: "passed",
        reported: &["req_bytes", "1k"],
        compared: (0, &["3,669/s", "3,647/s"]),
    },
    Stored {
        name: "mesh",
        verdict: "passed",
        reported: &["938/s", "1,156/s", "973/s"],
        compared: (0, &["1,877/s", "2,312/s"]),
    },
    Stored {
        name: "verbs-bw",
        verdict: "passed",
        reported: &["4.99 MiB/s", "524 us"],
        compared: (0, &["1,279/s", "524 us"]),
    },
    Stored {
        name: "verbs-lat",
        verdict: "passed",
        reported: &["1,172/s", "92.2 us"],
        compared: (0, &["1,172/s", "92.2 us"]),
    },
    Stored {
        name: "verbs-gather",
        verdict: "passed",
        reported: &["565/s", "883/s"],
        compared: (0, &["565/s", "883/s"]),
    },
    Stored { name: "verbs-connect", verdict: "passed", reported: &["63.66/s"], compared: (0, &["63.66/s"]) },
    Stored {
        name: "flows",
        verdict: "passed",
        reported: &["bulk", "73,736/s", "small", "121 us"],
        compared: (0, &["147,475/s", "400/s"]),
    },
    Stored { name: "suite", verdict: "passed", reported: &["3 passed"], compared: (0, &["3 did not"]) },
    Stored {
        name: "hunt",
        verdict: "passed",
        reported: &["1 passed", "--hunt 3"],
        compared: (0, &["1 did not"]),
    },
    Stored {
        name: "degraded-mesh",
        verdict: "degraded",
        reported: &[SLOW_LINK, "5.18 ms against 183 us", "95.69/s", "99.98/s"],
        compared: (0, &[SLOW_LINK, "202/s"]),
    },
    Stored {
        name: "check",
        verdict: "failed",
        reported: &["node is not ready", "the rds module is not loaded"],
        compared: (1, &["a check has no figures"]),
    },
    Stored {
        name: "evidence",
        verdict: "failed",
        reported: &[CORRUPTION, "154/s", "19111", "13734"],
        compared: (1, &[CORRUPTION]),
    },
];
const SLOW_LINK: &str = "the link between n2 and n3 has a long delay";
const CORRUPTION: &str = "at offset 555 of the request, expected 0x90, received 0x29";

fn run_in_folder(arguments: &str) -> Output {
    let mut command = command(arguments);
    command.current_dir(FOLDER);
    Process::spawn(command).finish()
}

/// The body of a page without its tags.
fn visible_text(page: &str) -> String {
    let body = &page[page.find("<body").unwrap()..];
    Vec::from_iter(body.split('<').filter_map(|part| Some(part.split_once('>')?.1))).join(" ")
}

#[track_caller]
fn assert_shows(text: &str, parts: &[&str], name: &str) {
    let unwrapped = Vec::from_iter(text.split_whitespace()).join(" ");
    for part in parts {
        assert!(unwrapped.contains(part), "{name} lacks '{part}': {text}");
    }
}

/// The first word in `text` that is a verdict. The file's name may be one too, and does not count.
fn first_verdict(text: &str, name: &str) -> Option<String> {
    let text = text.replace(&format!("{name}.jsonl"), "").to_lowercase();
    let mut words = text.split(|letter: char| !letter.is_alphabetic());
    words.find(|word| ["passed", "failed", "degraded"].contains(word)).map(String::from)
}

/// `new` has every field of `old` with the same value, at any depth. It may have more fields.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (key, old) in old {
                let Some(new) = new.get(key) else { panic!("{path}/{key} is missing") };
                assert_keeps(new, old, &format!("{path}/{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            for (index, (new, old)) in new.iter().zip(old).enumerate() {
                assert_keeps(new, old, &format!("{path}/{index}"));
            }
        }
        // serde_json's parser may be off in the last bit of a float.
        (Value::Number(new), Value::Number(old)) if new.is_f64() && old.is_f64() => {
            let [new, old] = [new, old].map(|number| number.as_f64().unwrap());
            assert!((new - old).abs() <= 1e-14 * old.abs(), "{path} was {old} and is {new}");
        }
        _ => assert!(new == old, "{path} was {old} and is {new}"),
    }
}

/// What `check` writes is no [`Record`], and only the reports read it.
#[test]
fn every_record_decodes_with_nothing_lost() {
    for Stored { name, .. } in FILES.iter().filter(|file| file.name != "check") {
        for line in std::fs::read_to_string(format!("{FOLDER}/{name}.jsonl")).unwrap().lines() {
            let record: Record = serde_json::from_str(line).unwrap();
            assert_keeps(&serde_json::to_value(record).unwrap(), &line.parse::<Value>().unwrap(), name);
        }
    }
}

#[test]
fn both_reports_give_each_files_verdict_and_figures_without_a_warning() {
    for Stored { name, verdict, reported, .. } in FILES {
        let page = visible_text(&run_in_folder(&format!("report {name}.jsonl -o -")).is_healthy().stdout);
        let text = run_in_folder(&format!("report --text {name}.jsonl")).is_healthy().stdout.clone();
        for report in [page, text] {
            assert_eq!(first_verdict(&report, name).as_deref(), Some(verdict), "{name}: {report}");
            assert_shows(&report, reported, name);
        }
    }
}

#[test]
fn compare_pairs_each_file_with_itself_or_says_why_it_cannot() {
    for Stored { name, verdict, compared: (status, shown), .. } in FILES {
        let output = run_in_folder(&format!("compare {name}.jsonl {name}.jsonl"));
        assert_shows(&format!("{} {}", output.exits(status).stdout, output.stderr), shown, name);
        if verdict == "passed" {
            output.is_healthy();
        }
    }
}
