//! The property tests' checks, under libFuzzer.

use std::path::Path;

pub use rds_stress::fuzz_targets as targets;

/// Puts a target's seeds where `cargo fuzz run` looks for its corpus.
pub fn write_seeds(name: &str, target: &targets::Target) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(name);
    std::fs::create_dir_all(&corpus).expect("the corpus is writable");
    for (index, seed) in (target.seeds)().iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{index}")), seed).expect("the corpus is writable");
    }
}

#[macro_export]
macro_rules! fuzz {
    ($target:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::write_seeds(env!("CARGO_BIN_NAME"), &$crate::targets::$target),
            |input: &[u8]| ($crate::targets::$target.check)(input)
        );
    };
}
