//! The messages that a sink took after its checkpoint, and will be given again as recovery replays.
//!
//! They are known by their tuple's `ts` and their content, and not by counting: a power cut can take more from the journal
//! than from the backlog, and a count would then swallow new messages.

use super::spool::digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Duplicates(BTreeMap<(i64, u64), u32>);

impl Duplicates {
    pub fn expect(&mut self, ts: i64, target: &str, payload: &[u8]) {
        *self.0.entry((ts, digest(&[target.as_bytes(), payload]))).or_default() += 1;
    }

    /// Whether this message has been taken before. Once the stream has passed them all, the rest are forgotten.
    pub fn take(&mut self, ts: i64, target: &str, payload: &[u8]) -> bool {
        if self.0.last_key_value().is_none_or(|((last, _), _)| *last < ts) {
            self.0.clear();
            return false;
        }
        let key = (ts, digest(&[target.as_bytes(), payload]));
        let Some(count) = self.0.remove(&key) else { return false };
        self.0.extend((count > 1).then(|| (key, count - 1)));
        true
    }
}
