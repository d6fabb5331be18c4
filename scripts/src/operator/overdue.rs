//! Keeps timers that set themselves, or each other, from firing again and again for a time that has passed.

use super::interpreter::Timers;
use dsm_runtime::Output;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A chain of more overdue timers than this is taken to be endless, although their names differ.
const LONGEST_CHAIN: usize = 64;

/// For each key that has overdue timers: those that have fired since its last tuple, each with its time.
#[derive(Default, Serialize, Deserialize)]
pub struct OverdueTimers(BTreeMap<Vec<u8>, Timers>);

impl OverdueTimers {
    /// The timer `name` has fired, and has changed the key's timers from `before` to `timers`. One that would fire for the
    /// second time in a gap is put off by whole rounds, until after the present.
    pub fn skip_repeats(&mut self, key: &[u8], name: &str, before: &Timers, timers: &mut Timers, out: &Output) {
        let mut fired = self.0.remove(key).unwrap_or_default();
        if out.present() <= out.now() {
            return;
        }
        fired.push((name.into(), out.now()));
        for timer in timers.iter_mut().filter(|timer| !before.contains(timer)) {
            let last = fired.iter().rfind(|(name, _)| *name == timer.0).map(|(_, at)| *at);
            if let Some(last) = last.or((fired.len() >= LONGEST_CHAIN).then_some(out.now())) {
                timer.1 = out.skip_missed(timer.1, timer.1 - last);
            }
        }
        timers.sort_by_key(|(_, due)| *due);
        if timers.first().is_some_and(|(_, due)| *due <= out.present()) {
            self.0.insert(key.into(), fired);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A tuple starts a new chain.
    pub fn forget(&mut self, key: &[u8]) {
        self.0.remove(key);
    }

    /// The wall clock has stepped.
    pub fn step(&mut self, delta: i64) {
        self.0.values_mut().flatten().for_each(|(_, at)| *at += delta);
    }
}
