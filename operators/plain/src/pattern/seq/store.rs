//! The tuples that one key's runs share.

use super::pattern::Pattern;
use dsm_runtime::tuple::{Cell, Row, key_cells, tag};
use serde::{Deserialize, Serialize};

/// Where a tuple lies in its key's [`TupleStore`].
pub(super) type Stored = u32;

/// Stands for no tuple.
pub(super) const NOTHING: Stored = Stored::MAX;

/// A tuple's `ts` comes after its input and the field's type.
const TS_OFFSET: usize = 2;

/// Holds each tuple once, as a byte for its input and the fields of [`Pattern::kept`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct TupleStore(Vec<u8>);

impl TupleStore {
    #[inline(always)]
    pub fn add(&mut self, pattern: &Pattern, input: usize, row: &Row<'_>) -> Stored {
        let at = self.0.len() as Stored;
        let mut head = [input as u8, tag::DATETIME, 0, 0, 0, 0, 0, 0, 0, 0];
        head[TS_OFFSET..].copy_from_slice(&row.tuple().ts().to_le_bytes());
        self.0.extend_from_slice(&head);
        for &column in &pattern.kept[1..] {
            pattern.columns[column].positions[input]
                .map_or(Cell::NULL, |position| row.cell(position))
                .pack(&mut self.0);
        }
        at
    }

    /// Adds a tuple that has these fields.
    pub fn add_cells<'a>(&mut self, input: usize, cells: impl Iterator<Item = Cell<'a>>) -> Stored {
        let at = self.0.len() as Stored;
        self.0.push(input as u8);
        cells.for_each(|cell| cell.pack(&mut self.0));
        at
    }

    #[inline]
    pub fn ts(&self, at: Stored) -> i64 {
        self.0[at as usize + TS_OFFSET..].first_chunk().map_or(0, |ts| i64::from_le_bytes(*ts))
    }

    /// A tuple's input, and its fields, which run on into the next tuple.
    #[inline(always)]
    pub fn get(&self, at: Stored) -> (usize, impl Iterator<Item = Cell<'_>>) {
        let bytes = &self.0[at as usize..];
        (bytes[0].into(), key_cells(&bytes[1..]))
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Asks for its end, where the next tuple goes, to be brought into the cache.
    #[inline(always)]
    pub fn touch(&self) {
        prefetch_index::prefetch_index(&self.0, self.0.len());
    }

    fn size_of(&self, pattern: &Pattern, at: Stored) -> usize {
        1 + self.get(at).1.take(pattern.kept.len()).map(|cell| 1 + cell.payload.len()).sum::<usize>()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Keeps only the tuples at these places, and updates the places.
    pub fn retain(&mut self, pattern: &Pattern, mut places: Vec<&mut Stored>) {
        places.sort_unstable();
        let mut end = 0;
        for same in places.chunk_by_mut(|a, b| a == b) {
            let (from, size) = (*same[0] as usize, self.size_of(pattern, *same[0]));
            self.0.copy_within(from..from + size, end);
            same.iter_mut().for_each(|place| **place = end as Stored);
            end += size;
        }
        self.0.truncate(end);
    }

    /// Moves every `ts` by `delta` milliseconds.
    pub fn shift(&mut self, pattern: &Pattern, delta: i64) {
        let mut at = 0;
        while at < self.size() {
            if let Some(ts) = self.0[at + TS_OFFSET..].first_chunk_mut() {
                *ts = (i64::from_le_bytes(*ts) + delta).to_le_bytes();
            }
            at += self.size_of(pattern, at as Stored);
        }
    }
}
