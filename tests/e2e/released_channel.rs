//! Transcripts of the control channel of release 3.0.0, replayed against our ends.
//!
//! A transcript holds none of the tasks' traffic, so no replayed run can pass. What a replay shows is
//! that the run is agreed as it was then, and that the peer's result or refusal is understood.

use std::net::TcpListener;

use rds_stress::testing::{OUR_MARK, VERSION, channel};
use serde_json::Value;

use crate::ends::{Side, listen, own_address};
use crate::mock::Mock;
use crate::support::released::{FOLDER, assert_keeps};
use crate::support::{self, Output};

/// The transcripts that can be replayed, with the options of their active and passive ends.
const RUNS: [(&str, &str, &str); 4] = [
    ("run", "-t 2 -d 4 -q 2k -v -D 4k --async --count 60 --label before", ""),
    ("sweep", "--sweep q=64,1k --count 20", ""),
    ("failed", "--count 20 --inject duplicate=1 -o --seed 1", ""),
    ("refused", "-D 1m -d 16 --count 20", "--max-memory 1m"),
];

/// Without traffic, our end may wait in its drain until this has passed.
const STALL_TIMEOUT: &str = "--stall-timeout 3";

/// What one end sent at once: a part of the opening, or a frame.
struct Entry {
    sender: Side,
    bytes: Vec<u8>,
    /// The JSON of a frame, and null in the opening.
    frame: Value,
}

impl Entry {
    fn parse(line: &str) -> Self {
        let words = Vec::from_iter(line.splitn(4, ' '));
        let sender = if words[0] == "active" { Side::Active } else { Side::Passive };
        let byte = |at| u8::from_str_radix(&words[2][at..at + 2], 16).unwrap();
        let json = words.get(3).unwrap_or(&"");
        let bytes = (0..words[2].len()).step_by(2).map(byte).chain(json.bytes()).collect();
        Self { sender, bytes, frame: if words[1] == "frame" { json.parse().unwrap() } else { Value::Null } }
    }

    fn kind(&self) -> Option<&str> {
        self.frame["message"].as_str()
    }
}

fn read_transcript(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/channel-{name}.txt")).unwrap()
}

fn parse(transcript: &str) -> Vec<Entry> {
    let mut entries = Vec::from_iter(transcript.lines().map(Entry::parse));
    // That release did not mark its option block. The mark is followed by the TOS and `--async`, if at all.
    let block = &mut entries[0].bytes;
    let end = block.len() - if block.starts_with(VERSION.as_bytes()) { 2 } else { 0 };
    block[end - 4..end].copy_from_slice(&OUR_MARK.to_be_bytes());
    entries
}

fn frames<'a>(entries: &'a [Entry], sender: Side, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    entries
        .iter()
        .filter(move |entry| entry.sender == sender && entry.kind() == Some(kind))
        .map(|entry| &entry.frame)
}

/// Reads up to our end's next frame of this kind.
fn receive(mock: &mut Mock, kind: &str) -> Value {
    std::iter::repeat_with(|| mock.frame()).find(|frame| frame["message"] == kind).unwrap()
}

/// `frame` without the fields that differ from host to host or from run to run, or that the test sets.
fn stable_fields(frame: &Value) -> Value {
    let mut frame = frame.clone();
    for (parent, keys) in [
        ("", &["token", "host", "boot_id", "port", "version"][..]),
        ("/plan", &["seed", "stall_timeout"]),
        ("/failure", &["message"]),
    ] {
        if let Some(Value::Object(fields)) = frame.pointer_mut(parent) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }
    frame
}

/// Sends what `side` sent. Until each run is agreed, our end must answer as the other side did.
fn replay(mut mock: Mock, entries: &[Entry], side: Side) {
    for entry in entries {
        match (entry.sender == side, entry.kind()) {
            (true, kind) => {
                mock = mock.sends(&entry.bytes);
                if kind == Some("result") {
                    receive(&mut mock, "result");
                }
            }
            (false, None) => assert_eq!(mock.read(entry.bytes.len()), entry.bytes),
            (false, Some(kind @ ("offer" | "accept" | "begin" | "refuse"))) => {
                assert_keeps(&receive(&mut mock, kind), &stable_fields(&entry.frame), kind);
            }
            (false, Some(_)) => {}
        }
    }
    mock.half_closes().wait_until_dropped();
}

/// Our end has reported every result and refusal that `side` sent.
fn assert_understood(ours: &Output, entries: &[Entry], side: Side) {
    let summaries = ours.exits(1).summaries();
    assert_eq!(summaries.len(), frames(entries, Side::Active, "offer").count(), "{ours}");
    for (summary, result) in summaries.iter().zip(frames(entries, side, "result")) {
        assert_keeps(&serde_json::to_value(&summary.peer).unwrap(), &result["summary"], &ours.to_string());
    }
    for refusal in frames(entries, side, "refuse") {
        ours.complains(refusal["failure"]["message"].as_str().unwrap());
    }
}

#[test]
fn every_frame_decodes_with_nothing_lost() {
    for name in RUNS.map(|(name, ..)| name).into_iter().chain(["verbs"]) {
        for entry in parse(&read_transcript(name)).iter().filter(|entry| entry.kind().is_some()) {
            let (message, used) = channel::decode(&entry.bytes, channel::MAX_FRAME).unwrap().unwrap();
            assert_eq!(used, entry.bytes.len());
            assert_keeps(
                &serde_json::from_slice(&channel::encode(&message)[4..]).unwrap(),
                &entry.frame,
                name,
            );
        }
    }
}

#[test]
fn our_passive_end_follows_the_released_active_end() {
    for (name, _, options) in RUNS {
        let (entries, passive) =
            (parse(&read_transcript(name)), listen(&format!("--json {STALL_TIMEOUT} {options}")));
        replay(Mock::connect(passive.port()), &entries, Side::Active);
        let passive = passive.finish();
        assert_understood(&passive, &entries, Side::Active);
        for (start, offer) in passive.starts().into_iter().zip(frames(&entries, Side::Active, "offer")) {
            assert_keeps(&start.options.into(), &stable_fields(offer)["plan"], name);
            assert_eq!(start.peer.name.as_deref(), offer["host"]["name"].as_str());
        }
    }
}

#[test]
fn our_active_end_follows_the_released_passive_end() {
    for (name, options, _) in RUNS {
        // The recorded ports are free on an address of our own. It replaces the passive end's address,
        // which is the first in the option block.
        let address = own_address();
        let entries =
            parse(&read_transcript(name).replacen("7f000001", &format!("{:08x}", address.to_bits()), 1));
        let bind = |port: u64| TcpListener::bind((address, port as u16)).unwrap();
        let plan = &frames(&entries, Side::Active, "offer").next().unwrap()["plan"];
        let (port, tasks) = (plan["port"].as_u64().unwrap(), plan["tasks"].as_u64().unwrap());
        let first_ports =
            frames(&entries, Side::Passive, "accept").map(|accept| accept["port"].as_u64().unwrap());
        let _task_ports = Vec::from_iter(first_ports.flat_map(|first| first..first + tasks).map(bind));

        let control = bind(port);
        let active = support::start(&format!(
            "--json --transport soft -r 127.0.0.1 -s {address} -p {port} {STALL_TIMEOUT} {options}"
        ));
        replay(Mock::accept(&control), &entries, Side::Passive);
        assert_understood(&active.finish(), &entries, Side::Passive);
    }
}
