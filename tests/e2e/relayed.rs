//! Two real ends whose control connection goes through a relay that delays it or changes its numbers.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use rds_stress::testing::{Introduction, Message, channel};
use serde_json::{Value, json};

use crate::ends::listen;
use crate::mock::Mock;
use crate::support::{self, Output};

/// The bytes that come before the first frame. They go back and forth once.
const BLOCK_AND_GO: usize = 60;

/// Makes a run through a relay, and returns the output of the active and the passive end. `delay` holds
/// up the passive end's answer to GO, and `change` gets every frame.
pub(crate) fn relay(options: [&str; 2], delay: Duration, change: impl Fn(&mut Value) + Sync) -> [Output; 2] {
    relay_command([&format!("--warmup 0 {}", options[0]), options[1]], delay, change)
}

/// The same for an active end that may be a subcommand.
pub(crate) fn relay_command(
    options: [&str; 2],
    delay: Duration,
    change: impl Fn(&mut Value) + Sync,
) -> [Output; 2] {
    let passive = listen(options[1]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let active = support::start(&format!("{} --transport soft -s 127.0.0.1 -p {port}", options[0]));
    let mut client = Mock::accept(&listener);
    let mut server = Mock::connect(passive.port()).sends(&client.read(BLOCK_AND_GO));
    std::thread::sleep(delay);
    let mut client = client.sends(&server.read(1));
    let introduction = channel::encode(&Introduction::ours()).len();
    let mut server = server.sends(&client.read(channel::MAGIC.len() + introduction));
    let client = client.sends(&server.read(introduction));
    std::thread::scope(|scope| {
        scope.spawn(|| pass_frames(&client.0, &server.0, &change));
        pass_frames(&server.0, &client.0, &change);
    });
    [active.finish(), passive.finish()]
}

fn pass_frames(mut from: &TcpStream, mut to: &TcpStream, change: impl Fn(&mut Value)) {
    let mut length = [0; 4];
    while from.read_exact(&mut length).is_ok() {
        let mut json = vec![0; u32::from_be_bytes(length) as usize];
        from.read_exact(&mut json).unwrap();
        let mut frame = serde_json::from_slice(&json).unwrap();
        change(&mut frame);
        let _ = to.write_all(&channel::encode(&serde_json::from_value::<Message>(frame).unwrap()));
    }
    let _ = to.shutdown(Shutdown::Write);
}

/// Calls `visit` on every number and null, with the key of the field that it is in.
fn for_each_number(value: &mut Value, key: &str, visit: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, it)| for_each_number(it, key, visit)),
        Value::Array(items) => items.iter_mut().for_each(|it| for_each_number(it, key, visit)),
        Value::Number(_) | Value::Null => visit(key, value),
        _ => {}
    }
}

/// Gives all numbers under `key` the first of `extremes` that leaves the frame a valid message.
fn set_extreme(frame: &mut Value, key: &str, extremes: &[Value]) {
    for extreme in extremes {
        let mut changed = frame.clone();
        for_each_number(&mut changed, "", &mut |own_key, number| {
            // An array can hold both times and counts.
            if own_key == key && (extreme.is_u64() || !number.is_u64()) {
                *number = extreme.clone();
            }
        });
        if serde_json::from_value::<Message>(changed.clone()).is_ok() {
            *frame = changed;
            return;
        }
    }
}

#[track_caller]
fn assert_no_panic(output: &Output) {
    assert!(!output.stderr.contains("panicked"), "{output}");
}

#[test]
fn our_client_is_recognised_however_long_the_round_trip() {
    for end in relay(["--count 100", ""], Duration::from_secs(3), |_| {}) {
        end.is_healthy();
    }
}

#[test]
fn extreme_numbers_from_the_peer_break_neither_a_run_nor_its_reports() {
    let workloads = ["--breakdown --per-task", "--flow=-d2 --flow=--rate=500", "-o --inject duplicate=1"];
    for seed in 0..12 {
        let change = |frame: &mut Value| {
            if ["offer", "accept", "begin", "stop"].contains(&frame["message"].as_str().unwrap()) {
                return;
            }
            let mut random = fastrand::Rng::with_seed(seed);
            let mut keys = BTreeSet::new();
            for_each_number(frame, "", &mut |key, _| _ = keys.insert(key.to_owned()));
            // The first seeds make every number as large as it can be, and the others mix the extremes.
            for key in keys {
                let mut extremes =
                    [json!(u64::MAX), json!(u32::MAX), json!(u16::MAX), json!(u8::MAX), json!(0)];
                if seed >= 3 {
                    let float = [f64::MAX, f64::MIN, -1.0, 1e-300, 1e20][random.usize(..5)];
                    set_extreme(frame, &key, &[json!(float)]);
                    random.shuffle(&mut extremes);
                }
                if seed < 3 || random.bool() {
                    set_extreme(frame, &key, &extremes);
                }
            }
        };
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("run.jsonl").display().to_string();
        let active = format!("-T 0.3 --show-latency --output {file} {}", workloads[seed as usize % 3]);
        let ends = relay([&active, "--show-latency"], Duration::ZERO, change);
        ends.iter().for_each(assert_no_panic);
        assert!(std::fs::read_to_string(&file).unwrap().contains(r#""peer":{"ok""#), "{}", ends[0]);
        for command in ["report --text", "report -o -", &format!("compare {file}")] {
            assert_no_panic(&support::run(&format!("{command} {file}")));
        }
    }
}

#[test]
fn extreme_numbers_in_setting_up_a_run_are_refused_or_served() {
    let keys =
        ["time", "warmup", "interval", "stall_timeout", "reset_every", "count", "rate", "bandwidth", "port"];
    for (key, extreme) in keys.into_iter().flat_map(|key| [(key, u64::MAX - 4096), (key, u16::MAX.into())]) {
        let change = |frame: &mut Value| set_extreme(frame, key, &[extreme.into()]);
        let [active, passive] = relay(["-o -t 2 -T 0.1", ""], Duration::ZERO, change);
        assert_no_panic(&active);
        assert_no_panic(&passive);
        if (key, extreme) == ("port", u16::MAX.into()) {
            active.exits(1).complains("cannot have the ports from 65535");
        }
    }
}
