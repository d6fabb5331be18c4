//! What `collect`, `rows: true` and `top` keep of a window: values and whole tuples.

use super::accumulator::{Moment, Shift};
use super::call::Best;
use super::fifo::{Fifo, Merge};
use dsm_runtime::tuple::{Tuple, restamp};
use dsm_runtime::{Schema, Value, time};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::VecDeque;
use std::sync::Arc;

/// A tuple of the input.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stored(Arc<[u8]>);

impl Stored {
    pub fn of(tuple: Tuple<'_>) -> Self {
        Self(tuple.bytes().into())
    }

    pub fn tuple(&self) -> Tuple<'_> {
        Tuple::new(&self.0)
    }

    /// Moves its stamp by `delta` milliseconds.
    pub fn shift(&mut self, delta: i64) {
        let ts = (self.tuple().ts() + delta).clamp(time::MIN, time::MAX);
        restamp(Arc::make_mut(&mut self.0), ts);
    }

    /// Follows an edit of the input's fields.
    pub fn convert(&mut self, from: &Schema, to: &Schema) {
        let mut bytes = Vec::new();
        self.tuple().convert(from, to, &mut bytes);
        self.0 = bytes.into();
    }
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    pane: i64,
    ts: i64,
    item: T,
}

/// Items in the order of their panes, then of their stamps, then of their arrival.
#[derive(Serialize, Deserialize)]
pub(super) struct Queue<T>(VecDeque<Entry<T>>);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Queue<T> {
    pub fn insert(&mut self, Moment { pane, ts, .. }: Moment, item: T) {
        let goes_first = |other: &Entry<T>| (other.pane, other.ts) <= (pane, ts);
        let index =
            if self.0.back().is_none_or(goes_first) { self.0.len() } else { self.0.partition_point(goes_first) };
        self.0.insert(index, Entry { pane, ts, item });
    }

    /// Removes the oldest item if there are more than `limit`, and gives its pane.
    pub fn pop_over(&mut self, limit: usize) -> Option<i64> {
        if self.0.len() > limit { self.0.pop_front().map(|oldest| oldest.pane) } else { None }
    }

    pub fn evict_before(&mut self, pane: i64) {
        while self.0.pop_front_if(|oldest| oldest.pane < pane).is_some() {}
    }

    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|entry| &entry.item)
    }

    /// Follows a step of the clock, and changes every item.
    pub fn shift(&mut self, shift: Shift, change: impl Fn(&mut T)) {
        for entry in &mut self.0 {
            entry.pane += shift.panes;
            entry.ts += shift.delta;
            change(&mut entry.item);
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Scored {
    score: Value<'static>,
    stored: Stored,
}

/// The best tuples of some panes, in order.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Ranking {
    best: Best,
    entries: VecDeque<Scored>,
}

/// How an entry ranks against a score and a stamp. The better is less.
fn compare(best: Best, entry: &Scored, score: &Value<'_>, ts: i64) -> Ordering {
    let by_score = entry.score.compare(score).unwrap_or(Ordering::Equal);
    (if best.is_lowest { by_score } else { by_score.reverse() }).then_with(|| entry.stored.tuple().ts().cmp(&ts))
}

impl Ranking {
    fn new(best: Best) -> Self {
        Self { best, entries: VecDeque::new() }
    }

    fn add(&mut self, score: Value<'_>, tuple: Tuple<'_>) {
        let index = self.entries.partition_point(|entry| compare(self.best, entry, &score, tuple.ts()).is_le());
        if index < self.best.count {
            self.entries.truncate(self.best.count - 1);
            self.entries.insert(index, Scored { score: score.into_owned(), stored: Stored::of(tuple) });
        }
    }
}

impl Merge for Ranking {
    fn merge(&mut self, later: &Self) {
        if later.entries.is_empty() {
            return;
        }
        let best = later.best;
        self.best = best;
        self.entries.extend(later.entries.iter().cloned());
        // The sort is stable, and takes linear time for two sorted runs.
        self.entries.make_contiguous().sort_by(|a, b| compare(best, a, &b.score, b.stored.tuple().ts()));
        self.entries.truncate(best.count);
    }
}

/// The best tuples of each pane. Those of the newest stand apart, so that most tuples are turned down without a copy.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Top {
    older: Fifo<Ranking>,
    newest: Option<(i64, Ranking)>,
}

impl Top {
    pub fn add(&mut self, best: Best, pane: i64, score: Value<'_>, tuple: Tuple<'_>) {
        if let Some((ended, ranking)) = self.newest.take_if(|(newest, _)| *newest < pane) {
            self.older.push(ended, ranking);
        }
        let (newest, ranking) = self.newest.get_or_insert_with(|| (pane, Ranking::new(best)));
        if *newest == pane {
            ranking.add(score, tuple);
        } else {
            let mut late = Ranking::new(best);
            late.add(score, tuple);
            self.older.insert(pane, late);
        }
    }

    pub fn evict_before(&mut self, pane: i64) {
        while self.older.pop_before(pane).is_some() {}
        self.newest.take_if(|(newest, _)| *newest < pane);
    }

    /// The best first.
    pub fn tuples(&self) -> Vec<Stored> {
        let mut total = self.older.total();
        self.newest.iter().for_each(|(_, ranking)| total.merge(ranking));
        total.entries.into_iter().map(|entry| entry.stored).collect()
    }

    /// Renumbers the panes, and changes every tuple.
    pub fn change(&mut self, panes: i64, change: impl Fn(&mut Stored)) {
        let change_all = |ranking: &mut Ranking| ranking.entries.iter_mut().for_each(|entry| change(&mut entry.stored));
        if let Some((pane, ranking)) = &mut self.newest {
            *pane += panes;
            change_all(ranking);
        }
        self.older.shift(panes, change_all);
    }
}
