//! A queue that knows the merge of all its items, at a constant cost for each item on average.

use super::ring::Ring;
use serde::{Deserialize, Serialize};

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
    entries: Ring<(i64, T)>,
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

    /// Asks for its oldest entries, and for the slot of the next.
    #[inline(always)]
    pub fn touch(&self) {
        self.entries.touch(0);
        self.entries.touch(self.len());
    }

    /// Adds an item, and gives the entry that now holds it.
    #[inline(always)]
    pub fn push(&mut self, pane: i64, item: T) -> &mut T {
        self.back.merge(&item);
        let shares = std::mem::replace(&mut self.newest, pane) == pane && self.entries.len() > self.front;
        if !shares {
            return &mut self.entries.push((pane, item)).1;
        }
        let (_, entry) = self.entries.get_mut(self.len() - 1);
        entry.merge(&item);
        entry
    }

    /// Adds an item to any pane. The merge must not depend on the order of its items.
    pub fn insert(&mut self, pane: i64, item: T) {
        let index = (0..self.len()).rev().find(|&at| self.entries.get(at).0 < pane).map_or(0, |before| before + 1);
        if index == self.len() {
            self.push(pane, item);
            return;
        }
        let is_in_front = index < self.front;
        if self.entries.get(index).0 != pane {
            let later = if is_in_front { self.entries.get(index).1.clone() } else { T::default() };
            self.entries.insert(index, (pane, later));
            self.front += usize::from(is_in_front);
        }
        if is_in_front {
            (0..=index).for_each(|at| self.entries.get_mut(at).1.merge(&item));
        } else {
            self.entries.get_mut(index).1.merge(&item);
            self.back.merge(&item);
        }
    }

    /// Removes the oldest entry if its pane is before this one. It may have merged later entries.
    #[inline]
    pub fn pop_before(&mut self, pane: i64) -> Option<T> {
        if self.len() == 0 || self.entries.get(0).0 >= pane {
            return None;
        }
        if self.front == 0 {
            self.flip();
        }
        self.front -= 1;
        Some(self.entries.pop().1)
    }

    /// Removes all entries whose pane is before this one. A processor cannot guess how many those are, so the first few are
    /// counted without a branch.
    #[inline(always)]
    pub fn drop_before(&mut self, pane: i64)
    where
        T: Copy,
    {
        const FEW: usize = 3;
        if let Some(oldest) = self.entries.oldest::<FEW>().filter(|_| self.front >= FEW) {
            let count = oldest.iter().map(|(own, _)| usize::from(*own < pane)).sum();
            self.entries.skip(count);
            self.front -= count;
            if count < FEW {
                return;
            }
        }
        while self.pop_before(pane).is_some() {}
    }

    /// Removes the oldest entry if there are more than `limit`, and gives it with its pane.
    #[inline]
    pub fn pop_over(&mut self, limit: usize) -> Option<(i64, T)> {
        if self.len() <= limit {
            return None;
        }
        let pane = self.entries.get(0).0;
        Some((pane, self.pop_before(i64::MAX)?))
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
        let mut total = self.entries.get(0).1.clone();
        total.merge(&self.back);
        total
    }

    /// Renumbers the panes, and changes every partial merge alike.
    pub fn shift(&mut self, panes: i64, change: impl Fn(&mut T)) {
        self.newest += panes;
        change(&mut self.back);
        for (pane, entry) in self.entries.iter_mut() {
            *pane += panes;
            change(entry);
        }
    }
}
