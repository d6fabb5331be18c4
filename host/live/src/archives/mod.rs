//! Reads archives when no network runs: queries on them, and exports.

mod export;
mod query;
#[cfg(feature = "knowledge")]
mod rdf;

pub use export::export;
pub use query::{Query, QueryTarget};
#[cfg(feature = "knowledge")]
pub use rdf::export_triples;

use crate::{Error, Result};
use std::path::Path;

/// What an export calls the archive in this folder, unless it is told otherwise.
fn export_name(folder: &Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Fails if damage has cost tuples.
fn check_none_lost(lost: u64) -> Result<()> {
    if lost > 0 { Err(Error::Lost(lost)) } else { Ok(()) }
}
