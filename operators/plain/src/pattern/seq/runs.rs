//! One key's runs, and what their expressions see.

use super::pattern::Pattern;
use super::scope::{CANDIDATE, MATCH, PREVIOUS, STEP, SUM, Sum};
use super::store::{Stored, TupleStore};
use crate::window::bag::Bag;
use crate::window::call::Function;
use crate::window::summary::Summary;
use dsm_runtime::Value;
use dsm_runtime::expr::{Env, Slot};
use dsm_runtime::tuple::{Cell, Row};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

#[derive(Clone, Serialize, Deserialize)]
enum Tally {
    Summary(Summary),
    Bag(Box<Bag>),
}

/// How many stages' tuples a run holds without an allocation.
const NEAR: usize = 2;

/// What only runs of long patterns, or of those with sums, need.
#[derive(Clone, Serialize, Deserialize)]
struct RunExtras {
    taken: Vec<Stored>,
    /// One for each of the pattern's sums.
    tallies: Vec<Tally>,
}

/// A partial match.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Run {
    /// The `ts` of its first tuple.
    pub start: i64,
    /// How many tuples its current stage has taken.
    pub count: u32,
    stage: u32,
    /// The last tuple of each stage that it has reached. That of its current stage is its latest tuple.
    taken: [Stored; NEAR],
    more: Option<Box<RunExtras>>,
}

impl Run {
    /// A run that is about to take its first tuple.
    #[inline(always)]
    pub fn new(start: i64, pattern: &Pattern) -> Self {
        let tally = |sum: &Sum| match sum.call.function {
            Function::Fold(_) => Tally::Summary(Summary::Empty),
            _ => Tally::Bag(Box::default()),
        };
        let more = || Box::new(RunExtras { taken: Vec::new(), tallies: pattern.sums.iter().map(tally).collect() });
        Self { start, count: 0, stage: 0, taken: [0; NEAR], more: (!pattern.sums.is_empty()).then(more) }
    }

    #[inline(always)]
    pub fn stage(&self) -> usize {
        self.stage as usize
    }

    /// The last tuple of this stage, if it has got that far.
    #[inline(always)]
    pub fn taken(&self, stage: usize) -> Option<Stored> {
        let far = || self.more.as_ref()?.taken.get(stage - NEAR);
        self.taken.get(stage).or_else(far).copied().filter(|_| stage <= self.stage())
    }

    fn places(&mut self) -> impl Iterator<Item = &mut Stored> {
        let far = self.more.iter_mut().flat_map(|more| &mut more.taken);
        self.taken.iter_mut().chain(far).take(self.stage as usize + 1)
    }

    fn tallies(&self) -> &[Tally] {
        self.more.as_ref().map_or(&[], |more| &more.tallies)
    }

    /// Gives the view's candidate, which is stored `at`, to this stage: the current one or the next.
    #[inline(always)]
    pub fn take(&mut self, stage: usize, at: Stored, view: &View<'_>) {
        if !view.pattern.sums.is_empty() {
            self.tally(stage, view);
        }
        self.count = if stage == self.stage() { self.count.saturating_add(1) } else { 1 };
        self.stage = stage as u32;
        match self.taken.get_mut(stage) {
            Some(place) => *place = at,
            None => self.take_far(stage, at),
        }
    }

    fn take_far(&mut self, stage: usize, at: Stored) {
        let more = self.more.get_or_insert_with(|| Box::new(RunExtras { taken: Vec::new(), tallies: Vec::new() }));
        more.taken.truncate(stage - NEAR);
        more.taken.push(at);
    }

    fn tally(&mut self, stage: usize, view: &View<'_>) {
        // An argument cannot read a sum, so the run can be read while its sums are out.
        let mut tallies = self.more.as_mut().map(|more| std::mem::take(&mut more.tallies)).unwrap_or_default();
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
        if let Some(more) = &mut self.more {
            more.tallies = tallies;
        }
    }

    /// The most values that one of its sums holds.
    pub fn values(&self) -> usize {
        self.tallies().iter().map(|tally| if let Tally::Bag(bag) = tally { bag.len() } else { 0 }).max().unwrap_or(0)
    }
}

/// One key's state.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Runs {
    /// In the order in which they started.
    pub all: VecDeque<Run>,
    pub store: TupleStore,
    /// The size of the store when it was last swept.
    swept: u32,
}

impl Runs {
    /// Lets go of the tuples that no run holds, once they may be half of all. So the cost for a tuple is constant.
    #[inline(always)]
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
        self.store.retain(pattern, self.all.iter_mut().flat_map(Run::places).collect());
        self.swept = self.store.size() as u32;
    }

    /// Moves all its times by `delta` milliseconds.
    pub fn shift(&mut self, pattern: &Pattern, delta: i64) {
        for run in &mut self.all {
            run.start += delta;
            for tally in run.more.iter_mut().flat_map(|more| &mut more.tallies) {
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
    pub store: &'a TupleStore,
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
        let run = self.run?;
        let (input, mut cells) =
            self.store.get(run.taken(if slot.group == PREVIOUS { run.stage() } else { slot.group - STEP })?);
        Some((cells.nth(column.rank)?, input))
    }
}

impl Env for View<'_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'_> {
        match slot.group {
            MATCH => self.run.map_or(Value::Null, |run| Value::time([run.start, self.now][slot.index])),
            SUM => {
                let call = &self.pattern.sums[slot.index].call;
                match (self.run.map(|run| &run.tallies()[slot.index]), call.function) {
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

/// What a condition sees that reads only the tuple in hand.
pub(super) struct SingleTuple<'a> {
    pub row: &'a Row<'a>,
    /// Where each column lies in the tuple.
    pub positions: &'a [Option<usize>],
}

impl Env for SingleTuple<'_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'_> {
        self.positions[slot.index].map_or(Value::Null, |position| self.row.get(position))
    }

    #[inline(always)]
    fn float(&self, slot: Slot) -> Option<f64> {
        self.row.cell(self.positions[slot.index]?).float()
    }
}
