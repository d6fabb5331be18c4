//! The archive: `archive` writes one, `history` follows it, and `replay` and [`Folder`] read it from outside.
//!
//! An archive is a folder of segments, a segment is a file of blocks, and a block holds tuples column by column. Every tuple
//! has a sequence number, which rises by one in order of arrival, across runs.

mod columns;
mod folder;
mod history;
mod operator;
mod order;
mod placement;
mod playback;
mod replay;
mod rows;
mod scan;
mod segment;
mod store;
#[cfg(test)]
mod tests;
mod writer;

pub use folder::{Folder, Info};
pub use rows::Rows;
pub use scan::{Loss, Scan, Step};

use dsm_runtime::{Args, Problem, time};
use std::path::PathBuf;

/// The times in `[from, to)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    from: i64,
    to: i64,
}

impl Span {
    /// All time.
    pub const ALL: Self = Self { from: time::MIN, to: i64::MAX };

    /// An end that is not given is open. None if `to` is before `from`.
    pub fn new(from: Option<i64>, to: Option<i64>) -> Option<Self> {
        Some(Self { from: from.unwrap_or(Self::ALL.from), to: to.unwrap_or(Self::ALL.to) })
            .filter(|it| it.from <= it.to)
    }

    /// Whether it holds this time.
    pub fn contains(self, ts: i64) -> bool {
        (self.from..self.to).contains(&ts)
    }
}

/// The parameter `folder`; empty while it waits for `env()`.
fn folder(args: &Args<'_>) -> Result<PathBuf, Problem> {
    match args.text("folder") {
        Some(text) if text == "-" || text.contains("://") => {
            Err(Problem::new("an archive is a folder on this machine").in_parameter("folder"))
        }
        text => Ok(text.unwrap_or_default().into()),
    }
}

/// The operators, in the order of the manual.
pub fn declarations() -> Vec<dsm_runtime::Declaration> {
    vec![operator::declare(), history::declare(), replay::declare()]
}

/// These operators, and the plain ones.
#[cfg(test)]
fn catalogue() -> dsm_runtime::Catalogue {
    declarations().into_iter().chain(dsm_operators::declarations()).collect()
}

#[cfg(test)]
fn harness() -> dsm_harness::Harness {
    dsm_harness::Harness::new(catalogue())
}
