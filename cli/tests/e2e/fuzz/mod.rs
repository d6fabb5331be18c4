//! Fuzz targets; see `docs/architecture.md`. Those of expressions and input formats lie beside their parsers.

mod disk;
#[cfg(feature = "knowledge")]
mod languages;

/// The engine makes an error of an operator's panic, which is still a finding.
#[track_caller]
fn is_ok<T>(outcome: Result<T, impl ToString>) -> bool {
    let failure = outcome.err().map(|error| error.to_string());
    let panic = failure.as_ref().and_then(|text| text.split_once("it panicked: "));
    assert!(panic.is_none(), "{}", panic.unwrap_or_default().1);
    failure.is_none()
}
