//! Checkpoints, and where they are kept.

use crate::{Network, Result};
use std::collections::BTreeMap;

/// One operator's part of a checkpoint.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Saved {
    /// Its clocks, buffers and position: all but its table. Always whole.
    pub head: Vec<u8>,
    /// Whether `rows` is the whole table, rather than what changed since the checkpoint before.
    pub whole: bool,
    /// Each key's state and timer; none if the key has gone.
    pub rows: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

/// A consistent cut through a network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// The description that the state belongs to.
    pub network: Network,
    /// Every operator, by name. One that is not here has gone.
    pub operators: BTreeMap<String, Saved>,
}

/// Keeps checkpoints.
pub trait StateStore {
    /// Lays a checkpoint over the one before: all of it, or nothing.
    fn commit(&mut self, checkpoint: Checkpoint) -> Result<()>;

    /// The state as last committed, with whole tables.
    fn load(&mut self) -> Result<Option<Checkpoint>>;
}

/// Keeps the last checkpoint in memory.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Option<Checkpoint>);

impl StateStore for MemoryStore {
    fn commit(&mut self, mut checkpoint: Checkpoint) -> Result<()> {
        let mut before = self.0.take().unwrap_or_default().operators;
        for (name, saved) in &mut checkpoint.operators {
            if let Some(mut old) = before.remove(name).filter(|_| !saved.whole) {
                old.rows.append(&mut saved.rows);
                saved.rows = old.rows;
            }
            saved.rows.retain(|_, row| row.is_some());
            saved.whole = true;
        }
        self.0 = Some(checkpoint);
        Ok(())
    }

    fn load(&mut self) -> Result<Option<Checkpoint>> {
        Ok(self.0.clone())
    }
}
