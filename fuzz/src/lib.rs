//! What the fuzz targets do with an input, and the seeds that they start from. `docs/architecture.md` says how to run them.
//!
//! Each function gives whether its input was accepted. Any panic is a finding, also one that the engine would catch.

pub mod disk;
pub mod expressions;
pub mod formats;
pub mod languages;
mod seeds;

pub use seeds::{Seeds, write_corpus};

/// Makes a binary the target of its name, from a function that gives seeds and one that takes an input.
#[macro_export]
macro_rules! target {
    ($seeds:path, $take:path) => {
        libfuzzer_sys::fuzz_target!(init: $crate::write_corpus(env!("CARGO_BIN_NAME"), &$seeds(), $take), |bytes: &[u8]| {
            $take(bytes);
        });
    };
}
