//! The workload of a comparison in words, for a reader who has neither the files nor the command line.

use serde_json::Value;

use super::comparison::PointPair;
use crate::results::fields;
use crate::results::point::Point;
use crate::text::plural;

/// The options that are named, in this order. `{}` stands for the value. One that is off or zero is left out.
const PHRASES: [(&str, &str); 22] = [
    ("op", "{}"),
    ("size", "{} messages"),
    ("queue_pairs", "{} QP"),
    ("tx_depth", "depth {}"),
    ("depth", "depth {}"),
    ("sizes", "sizes {}"),
    ("req_bytes", "{} requests"),
    ("ack_bytes", "{} acks"),
    ("rdma_bytes", "{} of RDMA"),
    ("one_way", "one way"),
    ("ud", "UD"),
    ("tos", "TOS {}"),
    ("rate", "paced at {}/s"),
    ("bandwidth", "paced at {} B/s"),
    ("poisson", "Poisson arrivals"),
    ("always_bursty", "in bursts"),
    ("async", "asynchronous sends"),
    ("busy_poll", "busy polling"),
    ("verify", "data verified"),
    ("reset_every", "a reset every {} s"),
    ("time", "{} s a run"),
    ("count", "a count of {}"),
];

/// One phrase for each test or flow, such as "stress on rds-tcp: 4 tasks, depth 8, 1 KiB requests". It has only what
/// all the points of both files share, and its text comes from them.
pub(crate) fn describe(pairs: &[&PointPair]) -> Vec<String> {
    let mut tests = Vec::from_iter(pairs.iter().map(|pair| pair.before.matrix()));
    tests.sort_unstable();
    tests.dedup();
    let of_test = |test: String| {
        let pairs = pairs.iter().filter(|pair| pair.before.matrix() == test);
        describe_test(&test, &Vec::from_iter(pairs.flat_map(|pair| [pair.before, pair.after])))
    };
    tests.into_iter().map(of_test).collect()
}

fn describe_test(test: &str, points: &[&Point]) -> String {
    let shared = |key: &str| {
        let value = only(points.iter().map(|point| point.options().get(key)))??;
        let is_off = matches!(value, Value::Null | Value::Bool(false)) || value.as_f64() == Some(0.0);
        (!is_off).then_some(value)
    };
    let phrase = |(key, phrase): (&str, &str)| {
        // Beside `sizes`, this is only the largest of them.
        let value = shared(key).filter(|_| key != "req_bytes" || shared("sizes").is_none())?;
        let bytes = value.as_u64().filter(|_| key.ends_with("bytes") || key == "size");
        Some(phrase.replace("{}", &bytes.map_or_else(|| fields::show(value), exact_size)))
    };
    let tasks = shared("tasks").and_then(Value::as_u64).map(|tasks| plural(tasks, "task"));
    let phrases = Vec::from_iter(tasks.into_iter().chain(PHRASES.into_iter().filter_map(phrase)));
    let transport = only(points.iter().map(|point| point.transport())).flatten();
    let subject = transport.map_or_else(|| test.into(), |transport| format!("{test} on {transport}"));
    if phrases.is_empty() { subject } else { format!("{subject}: {}", phrases.join(", ")) }
}

/// Writes a size without rounding it, as in "64 KiB" or "1500 B".
fn exact_size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let (size, unit) = units.into_iter().find(|(size, _)| bytes.is_multiple_of(*size)).unwrap_or((1, "B"));
    format!("{} {unit}", bytes / size)
}

/// The value that all are equal to.
fn only<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|value| value == *first))
}
