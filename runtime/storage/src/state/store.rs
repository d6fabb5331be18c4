//! Checkpoints, and where they are kept.

use dsm_model::{Network, Result};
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

impl Checkpoint {
    pub(super) fn is_whole(&self) -> bool {
        self.operators.values().all(|saved| saved.whole)
    }

    /// Takes in what an earlier checkpoint holds and this one leaves unchanged.
    pub(super) fn lay_over(&mut self, mut before: Checkpoint) {
        self.operators.iter_mut().for_each(|(name, saved)| overlay(saved, before.operators.remove(name)));
    }

    /// There is nothing earlier to take in.
    pub(super) fn make_whole(&mut self) {
        for saved in self.operators.values_mut() {
            saved.rows.retain(|_, row| row.is_some());
            saved.whole = true;
        }
    }
}

/// As [`Checkpoint::lay_over`], for one operator. The cost follows the rows of `saved`.
fn overlay(saved: &mut Saved, before: Option<Saved>) {
    if let Some(mut before) = before.filter(|_| !saved.whole) {
        for (key, row) in std::mem::take(&mut saved.rows) {
            if row.is_none() && before.whole {
                before.rows.remove(&key);
            } else {
                before.rows.insert(key, row);
            }
        }
        (saved.rows, saved.whole) = (before.rows, before.whole);
    }
}

/// Keeps checkpoints.
pub trait StateStore {
    /// Lays a checkpoint over the one before: all of it, or nothing. The one after a failure must be whole.
    fn commit(&mut self, checkpoint: Checkpoint) -> Result<()>;

    /// The state as last committed, with whole tables.
    fn load(&mut self) -> Result<Option<Checkpoint>>;
}

/// Keeps the last checkpoint in memory.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Option<Checkpoint>);

impl StateStore for MemoryStore {
    fn commit(&mut self, mut checkpoint: Checkpoint) -> Result<()> {
        checkpoint.lay_over(self.0.take().unwrap_or_default());
        checkpoint.make_whole();
        self.0 = Some(checkpoint);
        Ok(())
    }

    fn load(&mut self) -> Result<Option<Checkpoint>> {
        Ok(self.0.clone())
    }
}
