//! One key's runs, and what their expressions see.

use super::pattern::Pattern;
use super::scope::{CANDIDATE, MATCH, PREVIOUS, STEP, SUM};
use super::store::{Store, Stored};
use crate::window::bag::Bag;
use crate::window::call::Function;
use crate::window::summary::Summary;
use dsm_runtime::Value;
use dsm_runtime::expr::{Env, Slot};
use dsm_runtime::tuple::{Cell, Row};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::VecDeque;

#[derive(Clone, Serialize, Deserialize)]
enum Tally {
    Summary(Summary),
    Bag(Box<Bag>),
}

/// A partial match.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Run {
    /// The `ts` of its first tuple.
    pub start: i64,
    /// How many tuples its current stage has taken.
    pub count: u32,
    /// The last tuple of each stage that it has reached. The last of these is its current stage, and its latest tuple.
    pub taken: SmallVec<[Stored; 4]>,
    /// One for each of the pattern's sums.
    tallies: Box<[Tally]>,
}

impl Run {
    #[inline]
    pub fn new(start: i64, pattern: &Pattern) -> Self {
        let tally = |function| {
            if matches!(function, Function::Fold(_)) {
                Tally::Summary(Summary::Empty)
            } else {
                Tally::Bag(Box::default())
            }
        };
        let tallies = if pattern.sums.is_empty() {
            Box::default()
        } else {
            pattern.sums.iter().map(|sum| tally(sum.call.function)).collect()
        };
        Self { start, count: 0, taken: SmallVec::new(), tallies }
    }

    /// Its current stage. It has one once it has taken a tuple.
    #[inline]
    pub fn stage(&self) -> usize {
        self.taken.len() - 1
    }

    /// Gives the view's candidate, which is stored `at`, to this stage: the current one or the next.
    #[inline]
    pub fn take(&mut self, stage: usize, at: Stored, view: &View<'_>) {
        if !self.tallies.is_empty() {
            self.tally(stage, view);
        }
        match self.taken.get_mut(stage) {
            Some(last) => (*last, self.count) = (at, self.count.saturating_add(1)),
            None => {
                self.taken.push(at);
                self.count = 1;
            }
        }
    }

    fn tally(&mut self, stage: usize, view: &View<'_>) {
        // An argument cannot read a sum, so the run can be read while its sums are out.
        let mut tallies = std::mem::take(&mut self.tallies);
        let view = View { run: Some(self), ..*view };
        for (tally, sum) in tallies.iter_mut().zip(&view.pattern.sums).filter(|(_, sum)| sum.stage == stage) {
            match (tally, sum.call.function) {
                (Tally::Summary(summary), Function::Fold(fold)) => summary.add(fold, &sum.call, &view, view.now),
                (Tally::Bag(bag), _) => Some(sum.call.argument.eval(&view))
                    .filter(|value| !value.is_null())
                    .into_iter()
                    .for_each(|value| bag.insert(&sum.call, value.into_owned())),
                (Tally::Summary(_), _) => {}
            }
        }
        self.tallies = tallies;
    }

    /// The most values that one of its sums holds.
    pub fn values(&self) -> usize {
        self.tallies.iter().map(|tally| if let Tally::Bag(bag) = tally { bag.len() } else { 0 }).max().unwrap_or(0)
    }
}

/// One key's state.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Runs {
    /// In the order in which they started.
    pub all: VecDeque<Run>,
    pub store: Store,
    /// The size of the store when it was last swept.
    swept: u32,
}

impl Runs {
    /// Lets go of the tuples that no run holds, once they may be half of all. So the cost for a tuple is constant.
    #[inline]
    pub fn sweep(&mut self, pattern: &Pattern) {
        const SLACK: usize = 512;
        if self.all.is_empty() {
            self.store.clear();
            self.swept = 0;
        } else if self.store.size() > 2 * self.swept as usize + SLACK + 4 * self.all.len() {
            self.compact(pattern);
        }
    }

    pub fn compact(&mut self, pattern: &Pattern) {
        self.store.retain(pattern, self.all.iter_mut().flat_map(|run| &mut run.taken).collect());
        self.swept = self.store.size() as u32;
    }

    /// Moves all its times by `delta` milliseconds.
    pub fn shift(&mut self, pattern: &Pattern, delta: i64) {
        for run in &mut self.all {
            run.start += delta;
            for tally in &mut run.tallies {
                if let Tally::Summary(summary) = tally {
                    summary.shift(delta);
                }
            }
        }
        self.store.shift(pattern, delta);
    }
}

/// What an expression sees.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub pattern: &'a Pattern,
    /// The tuple in hand, and its input.
    pub candidate: Option<(usize, &'a Row<'a>)>,
    pub run: Option<&'a Run>,
    pub store: &'a Store,
    pub now: i64,
}

impl<'a> View<'a> {
    /// A field of a tuple, and the input that it is from.
    #[inline(always)]
    fn cell(&self, slot: Slot) -> Option<(Cell<'a>, usize)> {
        let column = &self.pattern.columns[slot.index];
        if slot.group == CANDIDATE {
            let (input, row) = self.candidate?;
            return Some((row.cell(column.positions[input]?), input));
        }
        let taken = &self.run?.taken;
        let (input, mut cells) =
            self.store.get(*if slot.group == PREVIOUS { taken.last() } else { taken.get(slot.group - STEP) }?);
        Some((cells.nth(column.rank)?, input))
    }
}

impl Env for View<'_> {
    fn value(&self, slot: Slot) -> Value<'_> {
        match slot.group {
            MATCH => self.run.map_or(Value::Null, |run| Value::time([run.start, self.now][slot.index])),
            SUM => {
                let call = &self.pattern.sums[slot.index].call;
                match (self.run.map(|run| &run.tallies[slot.index]), call.function) {
                    (Some(Tally::Summary(summary)), Function::Fold(fold)) => summary.result(fold, call.ty),
                    (Some(Tally::Bag(bag)), _) => bag.result(call),
                    (_, Function::Fold(fold)) => Summary::Empty.result(fold, call.ty),
                    _ => Bag::default().result(call),
                }
            }
            _ => self.cell(slot).map_or(Value::Null, |(cell, input)| self.pattern.value(slot.index, input, cell)),
        }
    }

    #[inline(always)]
    fn float(&self, slot: Slot) -> Option<f64> {
        if matches!(slot.group, MATCH | SUM) { self.value(slot).as_float() } else { self.cell(slot)?.0.float() }
    }
}
