//! A queue that knows the merge of all its items, at a constant cost for each item on average.

use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// An associative merge, for which the default value is neutral.
pub(super) trait Merge: Clone + Default {
    fn merge(&mut self, later: &Self);
}

/// The two-stacks queue, with both stacks in one ring.
///
/// Each item has a *pane*, a number that never falls from one item to the next. The items of a pane leave together, so
/// they share an entry.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Fifo<T> {
    entries: VecDeque<(i64, T)>,
    /// Each of this many oldest entries has merged the later ones among them.
    front: usize,
    /// The merge of the other entries.
    back: T,
    /// The pane of the newest entry, kept here to spare a tuple a cache miss.
    newest: i64,
}

impl<T: Merge> Fifo<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Something of its oldest two entries and of its newest.
    #[inline]
    pub fn touch(&self) -> u64 {
        let pane = |entry: Option<&(i64, T)>| entry.map_or(0, |(pane, _)| *pane as u64);
        pane(self.entries.front()) ^ pane(self.entries.get(1)) ^ pane(self.entries.back())
    }

    /// Adds an item, and gives the entry that now holds it.
    #[inline]
    pub fn push(&mut self, pane: i64, item: T) -> &mut T {
        self.back.merge(&item);
        let shares = std::mem::replace(&mut self.newest, pane) == pane && self.entries.len() > self.front;
        match self.entries.back_mut() {
            Some((_, entry)) if shares => entry.merge(&item),
            _ => self.entries.push_back((pane, item)),
        }
        let newest = self.entries.len() - 1;
        &mut self.entries[newest].1
    }

    /// Removes the oldest entry if its pane is before this one. It may have merged later entries.
    #[inline]
    pub fn pop_before(&mut self, pane: i64) -> Option<T> {
        if self.entries.front()?.0 >= pane {
            return None;
        }
        if self.front == 0 {
            self.flip();
        }
        self.front -= 1;
        self.entries.pop_front().map(|(_, entry)| entry)
    }

    /// Removes the oldest entry if there are more than `limit`.
    #[inline]
    pub fn pop_over(&mut self, limit: usize) -> Option<T> {
        if self.len() > limit { self.pop_before(i64::MAX) } else { None }
    }

    #[inline(never)]
    fn flip(&mut self) {
        self.entries.iter_mut().map(|(_, entry)| entry).rev().reduce(|later, entry| {
            entry.merge(later);
            entry
        });
        (self.front, self.back) = (self.len(), T::default());
    }

    /// The merge of all its items, oldest first.
    #[inline]
    pub fn total(&self) -> T {
        if self.front == 0 {
            return self.back.clone();
        }
        let mut total = self.entries[0].1.clone();
        total.merge(&self.back);
        total
    }

    /// Renumbers the panes, and changes every partial merge alike.
    pub fn shift(&mut self, panes: i64, change: impl Fn(&mut T)) {
        self.newest += panes;
        change(&mut self.back);
        for (pane, entry) in &mut self.entries {
            *pane += panes;
            change(entry);
        }
    }
}
