//! The keys that are read from JSON and BSON records, as a tree.

use super::Reading;
use super::reading::Slot;
use dsm_runtime::tuple::MAX_DEPTH;
use dsm_runtime::{Error, Result};
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub(super) struct Key {
    pub name: String,
    lower: String,
    /// The keys below it. They always come later in the tree.
    pub children: Range<usize>,
}

/// The first key stands for the whole record.
#[derive(Clone, Debug, Default)]
pub(super) struct Keys {
    pub tree: Vec<Key>,
    /// The key of each slot.
    pub of_slot: Vec<usize>,
}

impl Keys {
    pub fn new(reading: &Reading) -> Result<Self> {
        let paths = reading.slots.iter().map(path).collect::<Result<Vec<_>>>()?;
        let mut keys = Self { tree: vec![Key::default()], of_slot: vec![0; paths.len()] };
        for depth in 0..paths.iter().map(Vec::len).max().unwrap_or(0) {
            let mut deeper: Vec<usize> = (0..paths.len()).filter(|&slot| paths[slot].len() > depth).collect();
            deeper.sort_by_key(|&slot| keys.of_slot[slot]);
            for slot in deeper {
                keys.of_slot[slot] = keys.child(keys.of_slot[slot], &paths[slot][depth]);
            }
        }
        Ok(keys)
    }

    /// Finds or adds a key. One parent's keys must be added together.
    fn child(&mut self, parent: usize, name: &str) -> usize {
        let children = self.tree[parent].children.clone();
        children.clone().find(|&key| self.tree[key].name == name).unwrap_or_else(|| {
            let key = self.tree.len();
            self.tree.push(Key { name: name.into(), lower: name.to_lowercase(), children: 0..0 });
            self.tree[parent].children = if children.is_empty() { key } else { children.start }..key + 1;
            key
        })
    }

    /// Calls `found` with each key among `among` that `name` supplies, and whether it matches exactly. A name that is one
    /// key exactly supplies no other.
    #[inline]
    pub fn matching(&self, among: Range<usize>, name: &[u8], mut found: impl FnMut(usize, bool)) {
        let keys = || among.clone().zip(&self.tree[among.clone()]);
        if let Some((at, _)) = keys().find(|(_, key)| key.name.as_bytes() == name) {
            found(at, true);
        } else if name.is_ascii() {
            keys()
                .filter(|(_, key)| key.lower.as_bytes().eq_ignore_ascii_case(name))
                .for_each(|(at, _)| found(at, false));
        } else if keys().any(|(_, key)| !key.name.is_ascii()) {
            let name = String::from_utf8_lossy(name);
            let lower = name.to_lowercase();
            keys().filter(|(_, key)| key.lower == lower).for_each(|(at, key)| found(at, key.name == name));
        }
    }
}

fn path(slot: &Slot) -> Result<Vec<String>> {
    match slot {
        Slot::Column(index) => Err(Error::new(format!("`from {}` reads a column, which only CSV has", index + 1))),
        Slot::Name(name) => Ok(path_of(name)),
    }
}

/// The keys in a JSON pointer, or else the one key.
pub(super) fn path_of(name: &str) -> Vec<String> {
    match name.strip_prefix('/') {
        Some(pointer) => {
            pointer.splitn(MAX_DEPTH + 1, '/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect()
        }
        None => vec![name.into()],
    }
}
