//! What a source has delivered of each entity, so that it knows a state which comes again. It is the source's position.

use crate::delivery::digest;
use dsm_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const VERSION: u8 = 1;

type Hash = [u8; 8];

/// What a state is to the operators below its source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Novelty {
    New,
    /// Only those operators lack it which this edit, or a later one, has added or reset.
    Repeat(u32),
    Known,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Entry {
    state: Hash,
    /// The first edit since its delivery that has added or reset an operator.
    owed_since: Option<u32>,
}

#[derive(Default)]
pub(super) struct Delivered {
    /// By a hash of the entity's id.
    entries: BTreeMap<Hash, Entry>,
    /// The entries that the journal lacks.
    changed: BTreeSet<Hash>,
}

impl Delivered {
    /// Notes a state, of which `state` is the digest. A new reading is news even if it equals the last.
    pub fn judge(&mut self, entity_id: &str, state: u64, is_reading: bool) -> Novelty {
        let entity = digest(&[entity_id.as_bytes()]).to_le_bytes();
        let state = state.to_le_bytes();
        let novelty = match self.entries.insert(entity, Entry { state, owed_since: None }) {
            Some(last) if last.state == state && !is_reading => last.owed_since.map_or(Novelty::Known, Novelty::Repeat),
            _ => Novelty::New,
        };
        if novelty != Novelty::Known {
            self.changed.insert(entity);
        }
        novelty
    }

    /// The operators of this edit lack every state.
    pub fn owe_all(&mut self, edit: u32) {
        for entry in self.entries.values_mut() {
            entry.owed_since.get_or_insert(edit);
        }
    }

    pub fn whole_position(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&(VERSION, &self.entries))?)
    }

    /// A position with only what has changed since this was last asked for.
    pub fn changed_position(&mut self) -> Result<Vec<u8>> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        let entries: BTreeMap<_, _> =
            changed.filter_map(|entity| Some((entity, *self.entries.get(&entity)?))).collect();
        Ok(postcard::to_stdvec(&(VERSION, entries))?)
    }

    /// Takes in a position, which follows any that it was given before.
    pub fn restore(&mut self, position: &[u8]) -> Result<()> {
        match postcard::from_bytes::<(u8, BTreeMap<Hash, Entry>)>(position) {
            Ok((VERSION, entries)) => self.entries.extend(entries),
            _ if position.is_empty() => {}
            _ => return Err(Error::new("its saved position is garbled, or from a newer dsm")),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_is_new_once_and_owed_from_the_first_edit_that_lacks_it() {
        let mut before = Delivered::default();
        assert_eq!(before.judge("a.a", 1, false), Novelty::New);
        assert_eq!(before.judge("a.a", 1, false), Novelty::Known);
        assert_eq!(before.judge("a.a", 1, true), Novelty::New);
        before.owe_all(2);
        before.owe_all(3);
        let mut after = Delivered::default();
        after.restore(&before.whole_position().unwrap()).unwrap();
        assert_eq!(after.judge("a.a", 1, false), Novelty::Repeat(2));
        assert_eq!(after.judge("a.b", 1, false), Novelty::New);
        before.restore(&after.changed_position().unwrap()).unwrap();
        assert_eq!(before.judge("a.a", 1, false), Novelty::Known);
        assert_eq!(before.judge("a.b", 1, false), Novelty::Known);
        assert_eq!(after.changed_position().unwrap(), [VERSION, 0]);
        assert!(after.restore(&[VERSION + 1, 0]).is_err());
    }
}
