//! The semantic cache: from the bound fields of a tuple to what the store answered.

use dsm_runtime::tuple::short;
use hashbrown::HashTable;
use std::hash::BuildHasher;

/// The most bytes of keys and values.
const MAX_BYTES: usize = 16 << 20;

/// The key and then the value, in one piece of memory.
struct Entry {
    bytes: Box<[u8]>,
    key_size: usize,
}

#[derive(Default)]
pub struct Cache {
    entries: HashTable<Entry>,
    hasher: foldhash::fast::RandomState,
    limit: usize,
    bytes: usize,
    /// The store's version that the entries belong to.
    version: u64,
}

impl Cache {
    /// A cache of at most `limit` entries.
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// What was put under this key, if the store still has the version that it had then.
    #[inline(always)]
    pub fn get(&mut self, version: u64, key: &[u8]) -> Option<&[u8]> {
        if version != self.version {
            self.clear(version);
        }
        let entry =
            self.entries.find(self.hasher.hash_one(key), |entry| short::equal(&entry.bytes[..entry.key_size], key))?;
        Some(&entry.bytes[entry.key_size..])
    }

    #[cold]
    fn clear(&mut self, version: u64) {
        self.entries = HashTable::new();
        self.bytes = 0;
        self.version = version;
    }

    /// Adds what [`get`](Self::get) has just missed. Gives how many entries had to go: at the limit, every other one.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> usize {
        let size = key.len() + value.len();
        let before = self.entries.len();
        if self.limit == 0 || size > MAX_BYTES {
            return 0;
        }
        while self.entries.len() >= self.limit || self.bytes + size > MAX_BYTES {
            let mut goes = false;
            self.entries.retain(|entry| {
                goes = !goes;
                self.bytes -= if goes { entry.bytes.len() } else { 0 };
                !goes
            });
        }
        let evicted = before - self.entries.len();
        let entry = Entry { bytes: [key, value].concat().into(), key_size: key.len() };
        let rehash = |entry: &Entry| self.hasher.hash_one(&entry.bytes[..entry.key_size]);
        self.entries.insert_unique(self.hasher.hash_one(key), entry, rehash);
        self.bytes += size;
        evicted
    }
}
