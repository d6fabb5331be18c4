//! One key's runs in order, with an [`Index`] while there are many and it pays.
//!
//! The index changes no result and is not saved.

use super::index::{BLOCK, Index, Watch};
use super::pattern::Pattern;
use super::run::Run;
use super::store::TupleStore;
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::VecDeque;
use std::ops::Range;

/// Fewer runs than this are simply all tried.
const FEWEST_INDEXED: usize = 32;
/// How often all runs are tried before an index is built. It doubles whenever one is given up before it has paid.
const PATIENCE: Range<u32> = 4..1024;

struct Search {
    index: Option<Index>,
    /// The place of the first run in the index.
    first: usize,
    /// How many runs have ended and only keep their place. Without an index there are none.
    ended: usize,
    /// How many searches there have been since the index was built or given up.
    searches: u32,
    patience: u32,
}

/// Runs in the order in which they started. The first has not ended.
#[derive(Default)]
pub(super) struct RunList {
    runs: VecDeque<Run>,
    search: Option<Box<Search>>,
}

impl RunList {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.runs.len() - self.search.as_ref().map_or(0, |search| search.ended)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    #[inline(always)]
    pub fn oldest(&self) -> Option<&Run> {
        self.runs.front()
    }

    #[inline(always)]
    pub fn newest(&self) -> Option<&Run> {
        self.runs.back()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| !run.has_ended())
    }

    /// For a change that leaves what the runs wait for as it is.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Run> {
        self.runs.iter_mut().filter(|run| !run.has_ended())
    }

    /// Changes the runs in any way, and keeps those for which it gives true.
    pub fn rewrite(&mut self, mut change: impl FnMut(&mut Run) -> bool) {
        self.search = None;
        self.runs.retain_mut(|run| !run.has_ended() && change(run));
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.runs.clear();
        self.search = None;
    }

    #[inline(always)]
    pub fn push(&mut self, run: Run, pattern: &Pattern, store: &TupleStore) {
        if let Some(index) = self.search.as_mut().and_then(|search| search.index.as_mut()) {
            index.push(&Watch::of([&run].into_iter(), pattern, store));
        }
        if self.runs.capacity() == 0 {
            self.runs.reserve_exact(1);
        }
        self.runs.push_back(run);
        if self.search.as_ref().is_some_and(|search| search.first + search.ended > self.len()) {
            self.build_index(pattern, store);
        }
    }

    #[inline]
    pub fn pop_oldest_if(&mut self, is_over: impl FnOnce(&Run) -> bool) -> Option<Run> {
        let run = self.runs.pop_front_if(|run| is_over(run))?;
        if let Some(search) = self.search.as_mut().filter(|search| search.index.is_some()) {
            search.first += 1;
            self.pop_ended();
        }
        Some(run)
    }

    fn pop_ended(&mut self) {
        let Some(search) = &mut self.search else { return };
        while self.runs.pop_front_if(|run| run.has_ended()).is_some() {
            search.first += 1;
            search.ended -= 1;
        }
    }

    /// All its runs, if they are so few that there is nothing to [`select`](Self::select).
    #[inline(always)]
    pub fn few(&mut self) -> Option<&mut VecDeque<Run>> {
        (self.search.is_none() && self.runs.len() < FEWEST_INDEXED).then_some(&mut self.runs)
    }

    /// Positions that include all runs whose watch is wanted. Whoever changes those runs calls [`settle`](Self::settle).
    pub fn select(
        &mut self,
        is_wanted: impl Fn(&Watch) -> bool,
        pattern: &Pattern,
        store: &TupleStore,
    ) -> Vec<Range<usize>> {
        if self.len() < FEWEST_INDEXED / 2 {
            self.rewrite(|_| true);
            return self.everything();
        }
        let fresh = || Box::new(Search { index: None, first: 0, ended: 0, searches: 0, patience: PATIENCE.start });
        let search = self.search.get_or_insert_with(fresh);
        search.searches = search.searches.saturating_add(1);
        if search.index.is_none() && search.searches > search.patience {
            search.searches = 0;
            self.build_index(pattern, store);
        }
        let Some(Search { index: Some(index), first, .. }) = self.search.as_deref() else { return self.everything() };
        // A block costs more than its runs alone, since it is summed up again.
        let limit = self.runs.len() / BLOCK / 3 + 2;
        let blocks = index.find(&is_wanted, limit + first / BLOCK);
        let position = |place: usize| place.saturating_sub(*first).min(self.runs.len());
        let ranges: Vec<_> =
            blocks.iter().map(|block| position(block * BLOCK)..position((block + 1) * BLOCK)).collect();
        let gone: Vec<_> = blocks.into_iter().take_while(|block| (block + 1) * BLOCK <= *first).collect();
        if ranges.len() - gone.len() > limit {
            self.give_up_index();
            return self.everything();
        }
        if let Some(index) = self.search.as_mut().and_then(|search| search.index.as_mut()) {
            gone.into_iter().for_each(|block| index.replace(block, Watch::of([].into_iter(), pattern, store)));
        }
        ranges.into_iter().filter(|range| !range.is_empty()).collect()
    }

    fn everything(&self) -> Vec<Range<usize>> {
        std::iter::once(0..self.runs.len()).collect()
    }

    /// The runs at these positions, also those that have ended.
    #[inline]
    pub fn at(&mut self, positions: Range<usize>) -> impl Iterator<Item = (usize, &mut Run)> {
        positions.clone().zip(self.runs.range_mut(positions))
    }

    /// Takes note of changes to the selected runs, of which so many have ended.
    pub fn settle(&mut self, selected: &[Range<usize>], ended: usize, pattern: &Pattern, store: &TupleStore) {
        let Some(Search { index: Some(index), first, ended: all_ended, .. }) = self.search.as_deref_mut() else {
            if ended > 0 {
                self.runs.retain(|run| !run.has_ended());
            }
            return;
        };
        for positions in selected {
            let watch = Watch::of(self.runs.range(positions.clone()), pattern, store);
            index.replace((*first + positions.start) / BLOCK, watch);
        }
        *all_ended += ended;
        self.pop_ended();
    }

    /// Puts each fork before the run at its position. It takes the place of [`settle`](Self::settle).
    pub fn insert(&mut self, forks: Vec<(usize, Run)>) {
        let mut merged = VecDeque::with_capacity(self.runs.len() + forks.len() + 1);
        let mut forks = forks.into_iter().peekable();
        for (position, run) in self.runs.drain(..).enumerate() {
            while let Some((_, fork)) = forks.next_if(|(parent, _)| *parent == position) {
                merged.push_back(fork);
            }
            if !run.has_ended() {
                merged.push_back(run);
            }
        }
        self.runs = merged;
        self.give_up_index();
    }

    /// When the first run becomes a match by waiting.
    pub fn first_due(&mut self, pattern: &Pattern, store: &TupleStore) -> Option<i64> {
        // The root may remember a run that has gone, until the blocks that agree with it are summed up again.
        while let Some(root) = self.search.as_ref().and_then(|search| search.index.as_ref()?.root()) {
            let due = Some(root.due).filter(|due| *due < i64::MAX)?;
            let selected = self.select(|watch| watch.due <= due, pattern, store);
            let mut runs = selected.iter().flat_map(|positions| self.runs.range(positions.clone()));
            if runs.any(|run| !run.has_ended() && run.due(pattern, store) == Some(due)) {
                return Some(due);
            }
            self.settle(&selected, 0, pattern, store);
        }
        self.iter().inspect(|_| pattern.count_evaluation()).filter_map(|run| run.due(pattern, store)).min()
    }

    fn build_index(&mut self, pattern: &Pattern, store: &TupleStore) {
        let Some(search) = &mut self.search else { return };
        self.runs.retain(|run| !run.has_ended());
        let mut index = Index::new();
        self.runs.iter().for_each(|run| index.push(&Watch::of([run].into_iter(), pattern, store)));
        search.index = Some(index);
        search.first = 0;
        search.ended = 0;
    }

    fn give_up_index(&mut self) {
        const PAID_AFTER: u32 = 16;
        let Some(search) = self.search.as_mut().filter(|search| search.index.is_some()) else { return };
        let has_paid = search.searches >= PAID_AFTER;
        let patience = if has_paid { PATIENCE.start } else { (2 * search.patience).min(PATIENCE.end) };
        **search = Search { index: None, first: 0, ended: 0, searches: 0, patience };
        self.runs.retain(|run| !run.has_ended());
    }
}

impl FromIterator<Run> for RunList {
    fn from_iter<I: IntoIterator<Item = Run>>(runs: I) -> Self {
        Self { runs: runs.into_iter().collect(), search: None }
    }
}

impl Serialize for RunList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.len()))?;
        self.iter().try_for_each(|run| list.serialize_element(run))?;
        list.end()
    }
}

impl<'de> Deserialize<'de> for RunList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { runs: VecDeque::deserialize(deserializer)?, search: None })
    }
}
