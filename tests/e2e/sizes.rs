//! `--sizes` between real processes: its totals, its records and its refusals.

use rds_stress::testing::Sizes;

use crate::ends::{healthy_summary, local};

#[test]
fn every_edge_up_to_the_largest_message_arrives_and_is_counted_at_both_ends() {
    let edges = "edges:63..1m".parse::<Sizes>().unwrap().in_order();
    let bytes: u64 = edges.iter().map(|size| u64::from(*size) + 63).sum();
    let summary = healthy_summary(&format!("--sizes edges -v -o -d 4 --count {}", edges.len()));
    assert_eq!([summary.totals.message_bytes, summary.peer.unwrap().totals.message_bytes], [bytes; 2]);
}

#[test]
fn sizes_survive_resets_and_failed_sends() {
    let options = "--sizes 64..8k -v -t 2 -d 4 -D 1k --async --inject send-error=5% --reset-every 20ms";
    assert!(healthy_summary(&format!("{options} --count 1000")).retries > 0);
}

#[test]
fn results_name_the_option_only_when_it_is_given() {
    let options =
        |more: &str| local(&format!("--json --count 5 {more}")).is_healthy().starts().remove(0).options;
    assert!(!options("").contains_key("sizes"));
    let given = options("--sizes 256:80,8k");
    assert_eq!((given["sizes"].as_str(), given["req_bytes"].as_u64()), (Some("256:80,8192"), Some(8192)));
}

#[test]
fn bad_sizes_are_refused_with_cause_and_cure() {
    let long_list = ["64"; 1025].join(",");
    for (sizes, words) in [
        ("big", "expected a list such as"),
        ("64,", "expected a list such as"),
        ("64..", "expected a list such as"),
        ("edges:4k", "expected a range after edges"),
        ("8k..64", "write 64..8192"),
        ("64..2m", "at most 1 MiB: lower it"),
        ("64:0", "a weight is a whole number from 1"),
        ("64:60000,128:60000", "scale them down"),
        (&long_list, "use a range"),
        ("64..8k -q 100", "cannot be used with"),
        ("62,100", "use sizes of at least 63"),
        ("edges:1..9", "use sizes of at least 63"),
        ("64..8k --sweep q=100,200", "takes the place of -q"),
    ] {
        local(&format!("--count 5 --sizes {sizes}")).exits(2).complains(words);
    }
}
