//! Options and points as text. Equal values give equal text, even after jq has turned `5.0` into
//! `5` or sorted the keys.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use crate::record::Fields;

/// Options that differ from run to run without changing what is measured.
const INCIDENTAL: [&str; 2] = ["port", "seed"];

pub(crate) fn show(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        Value::Array(items) => items.iter().map(show).collect::<Vec<_>>().join(","),
        Value::Object(fields) => format!("({})", identity(fields)),
        other => other.to_string(),
    }
}

/// Works like [`show`], but writes sizes as they would be typed, such as `64k`.
pub(crate) fn show_option(key: &str, value: &Value) -> String {
    let is_size = key.ends_with("bytes") || key.ends_with("size");
    let scaled = |(unit, suffix): (f64, char)| {
        let units = value.as_f64()? / unit;
        (is_size && units >= 1.0 && units.fract() == 0.0).then(|| format!("{units}{suffix}"))
    };
    let units = [(1024f64.powi(3), 'G'), (1024f64.powi(2), 'M'), (1024.0, 'k')];
    units.into_iter().find_map(scaled).unwrap_or_else(|| show(value))
}

/// Lists fields in the order given, as in `req_bytes=4k depth=16`.
pub(crate) fn describe<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let pairs = fields.into_iter().map(|(key, value)| format!("{key}={}", show_option(key, value)));
    pairs.collect::<Vec<_>>().join(" ")
}

/// Returns the fields that bear on the measurement.
pub(crate) fn significant(fields: &Fields) -> impl Iterator<Item = (&String, &Value)> {
    fields.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.as_str()))
}

/// Returns text that is equal exactly when the significant fields are.
pub(crate) fn identity(fields: &Fields) -> String {
    let set = significant(fields).filter(|(_, value)| !value.is_null());
    let mut pairs: Vec<String> = set.map(|(key, value)| format!("{key}={}", show(value))).collect();
    pairs.sort();
    pairs.join(", ")
}

/// Stands for the [`identity`] of fields in eight bytes.
pub(crate) fn digest(fields: &Fields) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(identity(fields))
}
