//! A checkpoint as a file takes it: a large row that has changed only in part is a patch.

use super::Checkpoint;
use super::patch::Patch;
use std::collections::BTreeMap;

/// A row or a head of at least so many bytes is patched and compressed.
pub(super) const LARGE: usize = 256;

/// Something of each row, by operator and then by key.
type ByRow<T> = BTreeMap<String, BTreeMap<Vec<u8>, T>>;

#[derive(Clone)]
pub(super) struct Changes {
    pub checkpoint: Checkpoint,
    /// They are applied after the checkpoint's rows, in order.
    pub patches: ByRow<Vec<Patch>>,
}

impl From<Checkpoint> for Changes {
    fn from(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, patches: ByRow::new() }
    }
}

impl Changes {
    /// Takes in what earlier changes hold and these do not replace.
    pub fn lay_over(&mut self, before: Self) {
        for (name, rows) in before.patches {
            let Some(saved) = self.checkpoint.operators.get(&name).filter(|saved| !saved.whole) else { continue };
            let later = self.patches.entry(name).or_default();
            for (key, earlier) in rows.into_iter().filter(|(key, _)| !saved.rows.contains_key(key)) {
                later.entry(key).or_default().splice(..0, earlier);
            }
        }
        self.checkpoint.lay_over(before.checkpoint);
    }
}

/// The large rows that have been saved in this run, as of the newest checkpoint.
#[derive(Default)]
pub(super) struct LargeRows(ByRow<Vec<u8>>);

impl LargeRows {
    pub fn bytes(&self) -> u64 {
        self.0.values().flat_map(BTreeMap::values).map(|row| row.len() as u64).sum()
    }

    /// Moves on to the next checkpoint, and puts patches in place of its rows where they are shorter.
    pub fn shorten(&mut self, checkpoint: Checkpoint) -> Changes {
        let mut changes = Changes::from(checkpoint);
        self.0.retain(|name, _| changes.checkpoint.operators.get(name).is_some_and(|saved| !saved.whole));
        for (name, saved) in &mut changes.checkpoint.operators {
            let known = self.0.entry(name.clone()).or_default();
            let patches = changes.patches.entry(name.clone()).or_default();
            saved.rows.retain(|key, row| {
                let old = known.remove(key);
                let Some(new) = row.as_mut().filter(|row| row.len() >= LARGE) else { return true };
                let Some(patch) = old.and_then(|old| Patch::between(&old, new)) else {
                    known.insert(key.clone(), new.clone());
                    return true;
                };
                new.shrink_to_fit();
                known.insert(key.clone(), std::mem::take(new));
                patches.insert(key.clone(), vec![patch]);
                false
            });
        }
        changes
    }

    /// Undoes the last [`shorten`](Self::shorten).
    pub fn lengthen(&self, changes: Changes) -> Checkpoint {
        let Changes { mut checkpoint, patches } = changes;
        for (name, saved) in &mut checkpoint.operators {
            let keys = patches[name].keys();
            saved.rows.extend(keys.map(|key| (key.clone(), Some(self.0[name][key].clone()))));
        }
        checkpoint
    }
}
