//! Finds, among many runs, the few that a tuple or a timer can move.
//!
//! Runs are grouped in blocks, in the order in which they started, and blocks in larger ones up to a root. Each block has a
//! [`Watch`] that sums up what its runs wait for. A tuple that the root rules out costs the same for any number of runs.

use super::bounds::Interval;
use super::pattern::Pattern;
use super::run::{Run, View};
use super::stages::{Steps, numbers};
use super::store::TupleStore;
use smallvec::{SmallVec, smallvec};

/// How many runs, or smaller blocks, make a block.
pub(super) const BLOCK: usize = 8;

/// What some runs wait for. It may also cover runs that have gone.
#[derive(Clone)]
pub(super) struct Watch {
    /// The steps by which a tuple can move one of them.
    steps: Steps,
    /// The range of each of the pattern's terms, over the runs that wait for its step.
    terms: SmallVec<[Interval; 2]>,
    /// From this time on, any tuple can move one of them.
    wakes: i64,
    /// When the first of them becomes a match by waiting.
    pub due: i64,
}

impl Watch {
    pub fn of<'a>(runs: impl Iterator<Item = &'a Run>, pattern: &Pattern, store: &TupleStore) -> Self {
        let terms = smallvec![Interval::EMPTY; pattern.terms.len()];
        let mut watch = Self { steps: 0, terms, wakes: i64::MAX, due: i64::MAX };
        runs.filter(|run| !run.has_ended()).for_each(|run| watch.add(run, pattern, store));
        watch
    }

    fn add(&mut self, run: &Run, pattern: &Pattern, store: &TupleStore) {
        pattern.count_evaluation();
        let stage = &pattern.stages[run.stage()];
        let mut steps = run.takers(pattern);
        if run.is_open(stage) {
            steps |= stage.until;
        }
        if run.is_ready(stage) {
            steps |= stage.exits.enders() | stage.exits.untils;
        }
        self.steps |= steps;
        let view = View { pattern, candidate: None, run: Some(run), store, now: run.start };
        for (range, term) in self.terms.iter_mut().zip(&pattern.terms).filter(|(_, term)| steps >> term.step & 1 == 1) {
            range.include(Interval::of(&term.expr.eval(&view)));
        }
        let wakes = if run.is_strict(pattern) { Some(i64::MIN) } else { run.wait_end(pattern, store).map(|end| end.0) };
        self.wakes = self.wakes.min(wakes.unwrap_or(i64::MAX));
        self.due = self.due.min(run.due(pattern, store).unwrap_or(i64::MAX));
    }

    fn include(&mut self, other: &Self) {
        self.steps |= other.steps;
        self.terms.iter_mut().zip(&other.terms).for_each(|(range, other)| range.include(*other));
        self.wakes = self.wakes.min(other.wakes);
        self.due = self.due.min(other.due);
    }

    /// Whether the view's tuple may move one of the runs. It fails all steps but the `possible` ones.
    pub fn may_move(&self, possible: Steps, view: &View<'_>) -> bool {
        view.pattern.count_evaluation();
        self.wakes <= view.now
            || numbers(self.steps & possible).any(|number| view.pattern.tests[number].bound.may_hold(view, &self.terms))
    }
}

/// The tree of blocks. A run's **place** is how many were added before it.
pub(super) struct Index {
    /// The blocks of runs come first, and the root, alone, last.
    levels: Vec<Vec<Watch>>,
    places: usize,
}

impl Index {
    pub fn new() -> Self {
        Self { levels: vec![Vec::new()], places: 0 }
    }

    pub fn root(&self) -> Option<&Watch> {
        self.levels.last()?.first()
    }

    /// Adds a run at the next place.
    pub fn push(&mut self, watch: &Watch) {
        if self.places == BLOCK.pow(self.levels.len() as u32) {
            self.levels.push(self.root().cloned().into_iter().collect());
        }
        let mut block = self.places;
        for level in &mut self.levels {
            block /= BLOCK;
            match level.get_mut(block) {
                Some(known) => known.include(watch),
                None => level.push(watch.clone()),
            }
        }
        self.places += 1;
    }

    /// The blocks of runs that are wanted, as all above them are, in order. It stops once it has more than `limit`.
    pub fn find(&self, is_wanted: &impl Fn(&Watch) -> bool, limit: usize) -> Vec<usize> {
        let mut found = Vec::new();
        self.descend(self.levels.len() - 1, 0, is_wanted, limit, &mut found);
        found
    }

    fn descend(
        &self,
        level: usize,
        block: usize,
        is_wanted: &impl Fn(&Watch) -> bool,
        limit: usize,
        found: &mut Vec<usize>,
    ) {
        if found.len() > limit || !self.levels[level].get(block).is_some_and(is_wanted) {
            return;
        }
        if level == 0 {
            found.push(block);
            return;
        }
        for child in block * BLOCK..(block + 1) * BLOCK {
            self.descend(level - 1, child, is_wanted, limit, found);
        }
    }

    /// Gives a block of runs a new watch, and works out those above it again.
    pub fn replace(&mut self, mut block: usize, mut watch: Watch) {
        for level in &mut self.levels {
            level[block] = watch.clone();
            block /= BLOCK;
            level.iter().skip(block * BLOCK).take(BLOCK).for_each(|sibling| watch.include(sibling));
        }
    }
}
