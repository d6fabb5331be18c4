//! One key's runs, and the tuples that they share.

use super::pattern::Pattern;
use super::scope::{CANDIDATE, MATCH, PREVIOUS, STEP, SUM};
use crate::window::bag::Bag;
use crate::window::call::Function;
use crate::window::summary::Summary;
use dsm_runtime::Value;
use dsm_runtime::expr::{Env, Slot};
use dsm_runtime::tuple::{Cell, Row, Tuple, Tuples, restamp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::VecDeque;

/// Where a tuple lies in its key's [`Store`].
pub(super) type Stored = u32;

/// The tuples that a key's runs hold, each once: a byte for its input, and then its document.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Store {
    bytes: Vec<u8>,
    /// How many bytes were in use when it was last swept.
    swept: u32,
}

impl Store {
    #[inline]
    pub fn add(&mut self, input: usize, tuple: Tuple<'_>) -> Stored {
        let at = self.bytes.len() as Stored;
        if self.bytes.capacity() == 0 {
            self.bytes.reserve_exact(1 + tuple.bytes().len());
        }
        self.bytes.push(input as u8);
        self.bytes.extend_from_slice(tuple.bytes());
        at
    }

    /// A tuple's input, and the tuple.
    #[inline]
    pub fn get(&self, at: Stored) -> (usize, Tuple<'_>) {
        let rest = &self.bytes[at as usize + 1..];
        (self.bytes[at as usize].into(), Tuples::new(rest).next().unwrap_or(Tuple::new(rest)))
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}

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
}

impl Runs {
    /// Lets go of the tuples that no run holds, once they may be half of all. So the cost for a tuple is constant.
    #[inline]
    pub fn sweep(&mut self) {
        const SLACK: usize = 512;
        if self.all.is_empty() {
            self.store.bytes.clear();
            self.store.swept = 0;
        } else if self.store.size() > 2 * self.store.swept as usize + SLACK + 4 * self.all.len() {
            self.compact();
        }
    }

    pub fn compact(&mut self) {
        let mut places: Vec<&mut Stored> = self.all.iter_mut().flat_map(|run| &mut run.taken).collect();
        places.sort_unstable();
        let mut end = 0;
        for same in places.chunk_by_mut(|a, b| a == b) {
            let (from, size) = (*same[0] as usize, 1 + self.store.get(*same[0]).1.bytes().len());
            self.store.bytes.copy_within(from..from + size, end);
            same.iter_mut().for_each(|place| **place = end as Stored);
            end += size;
        }
        self.store.bytes.truncate(end);
        self.store.swept = end as u32;
    }

    /// Moves all its times by `delta` milliseconds.
    pub fn shift(&mut self, delta: i64) {
        for run in &mut self.all {
            run.start += delta;
            for tally in &mut run.tallies {
                if let Tally::Summary(summary) = tally {
                    summary.shift(delta);
                }
            }
        }
        let mut at = 0;
        while at < self.store.size() {
            let tuple = self.store.get(at as Stored).1;
            let (ts, size) = (tuple.ts(), tuple.bytes().len());
            restamp(&mut self.store.bytes[at + 1..], ts + delta);
            at += 1 + size;
        }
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
    /// A field of a tuple, with the input that it is from and its position there.
    #[inline(always)]
    fn cell(&self, slot: Slot) -> Option<(Cell<'a>, usize, usize)> {
        let positions = &self.pattern.columns[slot.index].positions;
        if slot.group == CANDIDATE {
            let (input, row) = self.candidate?;
            return positions[input].map(|position| (row.cell(position), input, position));
        }
        let taken = &self.run?.taken;
        let (input, tuple) =
            self.store.get(*if slot.group == PREVIOUS { taken.last() } else { taken.get(slot.group - STEP) }?);
        positions[input].map(|position| (tuple.cell(&self.pattern.inputs[input], position), input, position))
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
            _ => self.cell(slot).map_or(Value::Null, |(cell, input, position)| {
                cell.value(self.pattern.inputs[input].fields()[position].ty)
            }),
        }
    }

    #[inline(always)]
    fn float(&self, slot: Slot) -> Option<f64> {
        if matches!(slot.group, MATCH | SUM) { self.value(slot).as_float() } else { self.cell(slot)?.0.float() }
    }
}
