//! One key's state.

use super::list::RunList;
use super::pattern::Pattern;
use super::run::Run;
use super::store::{NOTHING, Stored, TupleStore};
use super::sums::Tally;
use dsm_runtime::state::Part;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Runs {
    pub all: RunList,
    pub store: TupleStore,
    /// The size of the store when it was last swept.
    swept: u32,
    /// The last tuple that the pattern's lookback forbids, or [`NOTHING`].
    pub blocker: Stored,
}

impl Default for Runs {
    fn default() -> Self {
        Self { all: RunList::default(), store: TupleStore::default(), swept: 0, blocker: NOTHING }
    }
}

impl Runs {
    /// The `ts` of the last tuple that the lookback forbids.
    pub fn blocked_at(&self) -> Option<i64> {
        (self.blocker != NOTHING).then(|| self.store.ts(self.blocker))
    }

    /// Lets go of the tuples that no run holds, once they may be half of all. So the cost for a tuple is constant.
    #[inline(always)]
    pub fn sweep(&mut self, pattern: &Pattern) {
        const SLACK: usize = 512;
        if self.all.is_empty() && self.blocker == NOTHING {
            self.store.clear();
            self.swept = 0;
        } else if self.store.size() > 2 * self.swept as usize + SLACK + 4 * self.all.len() {
            self.compact(pattern);
        }
    }

    pub fn compact(&mut self, pattern: &Pattern) {
        let blocker = Some(&mut self.blocker).filter(|at| **at != NOTHING);
        self.store.retain(pattern, self.all.iter_mut().flat_map(Run::places).chain(blocker).collect());
        self.swept = self.store.size() as u32;
    }

    /// Moves all its times by `delta` milliseconds.
    pub fn shift(&mut self, pattern: &Pattern, delta: i64) {
        self.all.rewrite(|run| {
            run.start += delta;
            run.tallies_mut().iter_mut().zip(&pattern.sums).for_each(|(tally, sum)| sum.shift(tally, delta));
            true
        });
        self.store.shift(pattern, delta);
    }
}

/// A run in version 1 of the state, in which each stage was one step and took a tuple.
#[derive(Deserialize)]
struct RunV1 {
    start: i64,
    count: u32,
    stage: u32,
    taken: [Stored; 2],
    more: Option<(Vec<Stored>, Vec<Tally>)>,
}

/// Converts the state of version 1, which has no bytes of the operator's own.
pub(super) fn upgrade(_: u32, part: Part, bytes: &[u8]) -> dsm_runtime::Result<Vec<u8>> {
    if part == Part::Own {
        return Ok(bytes.into());
    }
    let (runs, store, swept): (Vec<RunV1>, TupleStore, u32) = postcard::from_bytes(bytes)?;
    let convert = |old: RunV1| {
        let stage = old.stage as usize;
        let (far, tallies) = old.more.unwrap_or_default();
        let mut run = Run::new(old.start, &[]);
        run.enter(stage);
        run.count = old.count;
        old.taken.into_iter().chain(far).take(stage + 1).enumerate().for_each(|(taker, at)| run.hold(taker, at));
        run.set_tallies(tallies);
        run
    };
    Ok(postcard::to_stdvec(&Runs { all: runs.into_iter().map(convert).collect(), store, swept, blocker: NOTHING })?)
}
