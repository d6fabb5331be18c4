//! A batch's tuples, grouped by a key.

use super::{Columns, Key, Reader, Tuple, short};
use hashbrown::HashTable;
use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::ops::Range;

/// Byte strings laid end to end, each once, and numbered from 0.
#[derive(Default)]
struct Keys {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
    index: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl Keys {
    #[inline(always)]
    fn get(&self, number: usize) -> &[u8] {
        &self.bytes[self.spans[number].clone()]
    }

    #[inline(always)]
    fn find(&self, key: &[u8]) -> Option<usize> {
        let found = self.index.find(self.hasher.hash_one(key), |&number| short::equal(self.get(number as usize), key));
        found.map(|&number| number as usize)
    }

    fn add(&mut self, key: &[u8]) -> usize {
        let Self { bytes, spans, index, hasher } = self;
        spans.push(bytes.len()..bytes.len() + key.len());
        bytes.extend_from_slice(key);
        let hash = |&number: &u32| hasher.hash_one(&bytes[spans[number as usize].clone()]);
        index.insert_unique(hasher.hash_one(key), spans.len() as u32 - 1, hash);
        spans.len() - 1
    }
}

/// The groups are in the order of their first tuples, and each has its tuples in the order of the batch.
pub struct Groups<'a> {
    indexes: Vec<usize>,
    keys: Keys,
    /// The positions in the batch, group after group.
    positions: Vec<u32>,
    /// Where each group starts in `positions`, and where the last ends.
    starts: Vec<usize>,
    sorted: OnceCell<Columns<'a>>,
}

impl<'a> Groups<'a> {
    pub(super) fn new(columns: &Columns<'a>, indexes: &[usize]) -> Self {
        let mut key = Key::new(columns.schema(), indexes.into());
        let mut reader = Reader::first(columns.schema(), key.reach());
        let mut keys = Keys::default();
        let number = |tuple: &Tuple<'_>| {
            let key = key.of(&reader.read(*tuple));
            keys.find(key).unwrap_or_else(|| keys.add(key)) as u32
        };
        let numbers: Vec<u32> = columns.tuples().iter().map(number).collect();

        // A counting sort, in which each group is filled from its end.
        let mut starts = vec![0; keys.spans.len() + 1];
        numbers.iter().for_each(|&number| starts[number as usize] += 1);
        (1..starts.len()).for_each(|number| starts[number] += starts[number - 1]);
        let mut positions = vec![0; numbers.len()];
        for (position, &number) in numbers.iter().enumerate().rev() {
            starts[number as usize] -= 1;
            positions[starts[number as usize]] = position as u32;
        }
        Self { indexes: indexes.into(), keys, positions, starts, sorted: OnceCell::new() }
    }

    pub(super) fn indexes(&self) -> &[usize] {
        &self.indexes
    }

    /// How many groups there are.
    pub fn count(&self) -> usize {
        self.keys.spans.len()
    }

    /// Each key, and where its tuples lie in [`sorted`](Self::sorted) and in [`positions`](Self::positions).
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Range<usize>)> {
        (0..self.count()).map(|number| (self.keys.get(number), self.starts[number]..self.starts[number + 1]))
    }

    /// The positions in the batch, group after group.
    #[inline]
    pub fn positions(&self) -> &[u32] {
        &self.positions
    }

    /// The positions in the batch of the tuples with this key.
    pub(crate) fn positions_of(&self, key: &[u8]) -> &[u32] {
        self.keys.find(key).map_or(&[], |number| &self.positions[self.starts[number]..self.starts[number + 1]])
    }

    /// The tuples of the batch that it was made from, group after group.
    pub fn sorted(&self, batch: &Columns<'a>) -> &Columns<'a> {
        let tuples = || self.positions.iter().map(|&at| batch.tuples()[at as usize]).collect();
        self.sorted.get_or_init(|| Columns::of_list(batch.schema(), tuples()))
    }
}
