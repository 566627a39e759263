//! What is kept of each link of a mesh, and how much memory that takes.

use std::io::Read;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{RUN, has, rds_stress};
use crate::support;

/// Every pair of hosts has the options of a real run. A link's rate, warning and error hold its number.
fn mesh(hosts: usize, status: u8) -> String {
    let mut start: Value = serde_json::from_str(RUN.lines().next().unwrap()).unwrap();
    let pairs = (0..hosts).flat_map(|to| (0..to).map(move |from| (from, to)));
    let link = |((from, to), number): ((usize, usize), u32)| {
        start["point"] = json!({"from": format!("n{from}"), "to": format!("n{to}")});
        let summary = json!({
            "type": "summary", "ok": status == 0, "status": status, "seconds": 1, "rate": 100 + number,
            "error": (status != 0).then(|| format!("cause {number}")), "resets": 2,
            "rtt_us": {"p50": 20, "p99": 30}, "warnings": [format!("only {number} round trips")],
        });
        format!("{start}\n{summary}\n")
    };
    pairs.zip(1..).map(link).collect()
}

/// The output must be larger than a pipe, so that the program has done its work and still lives.
fn peak_bytes(command: &str, hosts: usize, status: u8) -> usize {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, mesh(hosts, status)).unwrap();
    let mut command = support::command(&command.replace("FILE", &file.path().to_string_lossy()));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    assert!(child.wait_with_output().unwrap().status.success());
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    1024 * peak.trim_end_matches("kB").trim().parse::<usize>().unwrap()
}

/// The 32,640 links of 256 hosts have 150 MB, which is 4,600 bytes for each. The limit here leaves
/// 20 MB of that to the program itself.
#[test]
fn a_further_link_takes_less_than_4_kb_even_if_it_missed_a_gate() {
    let links = |hosts: usize| hosts * (hosts - 1) / 2;
    for (command, status) in [("compare FILE FILE", 0), ("report FILE -o -", 4)] {
        let [small, large] = [48, 96].map(|hosts| peak_bytes(command, hosts, status));
        let each = large.saturating_sub(small) / (links(96) - links(48));
        assert!(each < 4000, "{command}: {each} bytes");
    }
}

#[test]
fn the_last_link_keeps_its_hosts_figures_warnings_and_error() {
    let page = rds_stress("report a -o -", mesh(6, 4), "").out;
    for part in ["n4 to n5: 115/s", "cause 15", "only 1 round trips (and 14 more like it)", "<dd>30</dd>"] {
        has(&page, part);
    }
    let text = rds_stress("report --text a", mesh(6, 4), "").out;
    has(&text, "from=n4 to=n5: missed a gate, 1.00 s, rate 115/s");
    assert_eq!(text.matches("The run ended with: cause").count(), 3, "{text}");
}
