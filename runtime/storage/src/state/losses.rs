//! When keys lost their state, so that a result which lacks it can be null.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Keys are told apart only by a checksum of this many values, which bounds the size.
const BUCKETS: u32 = 4096;

/// It may take a key for one that lost its state, but never the other way round.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Losses {
    /// For each bucket, the time of its last loss.
    times: BTreeMap<u32, i64>,
    /// The greatest of those.
    newest: i64,
    /// The buckets of the losses that have no time yet.
    undated: Vec<u32>,
}

fn bucket(key: &[u8]) -> u32 {
    crc32fast::hash(key) % BUCKETS
}

impl Losses {
    /// Whether it knows of none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.times.is_empty() && self.undated.is_empty()
    }

    pub(super) fn add(&mut self, key: &[u8]) {
        self.undated.push(bucket(key));
    }

    /// Says when the latest losses happened.
    pub fn date(&mut self, now: i64) {
        for bucket in std::mem::take(&mut self.undated) {
            self.newest = if self.times.is_empty() { now } else { self.newest.max(now) };
            let time = self.times.entry(bucket).or_insert(now);
            *time = now.max(*time);
        }
    }

    /// The time of this key's last loss, unless that was before `since`. Losses that old are of no more interest.
    pub(super) fn last(&mut self, key: &[u8], since: i64) -> Option<i64> {
        if self.newest < since {
            self.times.clear();
        }
        self.times.get(&bucket(key)).copied().filter(|time| *time >= since)
    }

    /// The wall clock has stepped.
    pub fn shift(&mut self, delta: i64) {
        self.newest += delta;
        self.times.values_mut().for_each(|time| *time += delta);
    }
}
