//! The version of the layout of a kind of operator's state.

use super::timers::Due;
use dsm_model::{Error, Result};

/// A part of what an operator saves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// What `Operator::save` gave, or a source's or a sink's position.
    Own,
    /// One key's `State`, as postcard.
    Row,
}

/// Turns bytes that were saved in an earlier version, which it is given, into today's layout.
pub type Upgrade = fn(u32, Part, &[u8]) -> Result<Vec<u8>>;

/// The layout in which a kind of operator saves its state.
#[derive(Clone, Copy)]
pub struct Version {
    /// Today's version, from 1.
    pub number: u32,
    /// Reads the earlier ones.
    pub upgrade: Upgrade,
}

impl Default for Version {
    fn default() -> Self {
        Self { number: 1, upgrade: |_, _, _| Err(Error::new("its saved state has no version")) }
    }
}

impl Version {
    /// Upgrades the operator's share of a table's row, which follows the table's own.
    pub fn upgrade_row(&self, from: u32, row: &mut Vec<u8>) -> Result<()> {
        let (_, state) = postcard::take_from_bytes::<(u64, u64, Option<Due>)>(row)?;
        let (start, state) = (row.len() - state.len(), (self.upgrade)(from, Part::Row, state)?);
        row.truncate(start);
        row.extend(state);
        Ok(())
    }
}
