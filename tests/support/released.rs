//! What the tests of compatibility with a released build share.

use serde_json::Value;

use super::BINARY;

/// Files and transcripts that release 3.0.0 wrote.
pub(crate) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/released");

pub(crate) fn binary() -> String {
    std::env::var("RDS_STRESS_RELEASED").expect("RDS_STRESS_RELEASED must name a released binary")
}

/// The binaries at the two ends of a run.
pub(crate) struct Programs {
    pub active: String,
    pub passive: String,
}

/// Ours as the active end. The released active end does not mark its option block, and so is served as the C tool.
pub(crate) fn pairings() -> [Programs; 1] {
    [Programs { active: BINARY.into(), passive: binary() }]
}

/// `new` has every field of `old` with the same value, at any depth. It may have more fields.
#[track_caller]
pub(crate) fn assert_keeps(new: &Value, old: &Value, path: &str) {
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
