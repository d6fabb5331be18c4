//! What one key's window holds: a lane for each function call.

use super::bag::Bag;
use super::call::{Call, Fold, Function};
use super::carried::{Counter, Signal};
use super::fifo::Fifo;
use super::summary::{Floats, Summary};
use dsm_runtime::tuple::Row;
use dsm_runtime::{Output, Value};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::ops::Range;

const LEAVE_EARLY: &str = "the oldest leave it early";

/// Where a tuple lies.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub ts: i64,
    /// The tuples of a pane leave a window together. Panes are numbered in order.
    pub pane: i64,
    /// The final clock, past which no value holds.
    pub horizon: i64,
}

/// A step of the wall clock, as one window takes it.
#[derive(Clone, Copy)]
pub(super) struct Shift {
    /// The time after the step, and its pane.
    pub now: i64,
    pub pane: i64,
    /// How far stamps move.
    pub delta: i64,
    /// How far the numbers of panes move.
    pub panes: i64,
    /// How far the window's edges move.
    pub edges: i64,
}

impl Shift {
    /// For a window whose panes do not depend on time.
    pub fn of_stamps(delta: i64, now: i64) -> Self {
        Self { now, pane: 0, delta, panes: 0, edges: delta }
    }
}

/// The calls of one operator, and how their lanes behave.
pub(super) struct Recipe {
    pub calls: Vec<Call>,
    /// Whether a tuple can stay for the next window, so that lanes must tell panes apart.
    pub overlaps: bool,
    /// How long a value holds at most.
    pub stale: i64,
    /// The most entries in a lane.
    pub limit: usize,
}

impl Recipe {
    /// Whether a key must be remembered between its windows.
    pub fn carries(&self) -> bool {
        self.calls.iter().any(|call| call.function.is_carried())
    }

    #[cold]
    pub fn warn_of_limit(&self, out: &Output, outcome: &str) {
        let message = || format!("a window holds more than {} values, so {outcome}; raise `max_values`", self.limit);
        out.reporter().warn("overflowed", message);
    }
}

/// A bag whose values leave again, in the order that they came.
#[derive(Default, Serialize, Deserialize)]
struct Trail {
    bag: Bag,
    values: VecDeque<(i64, Value<'static>)>,
}

impl Trail {
    fn pop_if(&mut self, call: &Call, leaves: impl FnOnce(i64) -> bool) -> bool {
        let oldest = self.values.pop_front_if(|(pane, _)| leaves(*pane));
        oldest.map(|(_, value)| self.bag.remove(call, value)).is_some()
    }
}

#[derive(Serialize, Deserialize)]
enum Lane {
    Summary(Summary),
    Summaries(Fifo<Summary>),
    /// The commonest of those, in a smaller form that is quicker to merge.
    Floats(Fifo<Floats>),
    /// None once it has overflowed.
    Bag(Option<Bag>),
    Trail(Box<Trail>),
    Signal(Box<Signal>),
    Counter(Box<Counter>),
}

impl Lane {
    fn new(call: &Call, overlaps: bool) -> Self {
        match call.function {
            Function::Fold(fold) if overlaps && Floats::serves(fold, call) => Self::Floats(Fifo::default()),
            Function::Fold(_) if overlaps => Self::Summaries(Fifo::default()),
            Function::Fold(_) => Self::Summary(Summary::Empty),
            Function::Distinct | Function::Quantile(_) if overlaps => Self::Trail(Box::default()),
            Function::Distinct | Function::Quantile(_) => Self::Bag(Some(Bag::default())),
            Function::Twavg | Function::Integral => Self::Signal(Box::default()),
            Function::Increase => Self::Counter(Box::default()),
        }
    }

    /// False if the oldest entry had to go.
    #[inline(always)]
    fn add(&mut self, recipe: &Recipe, call: &Call, row: &Row<'_>, at: Moment, out: &Output) -> bool {
        match (self, call.function) {
            (Self::Summary(Summary::Floats(floats)), _) => {
                call.argument.float(row).into_iter().for_each(|x| floats.add(x));
                true
            }
            (lane, Function::Fold(fold)) => lane.fold(fold, call, row, at, recipe.limit),
            (lane, _) => lane.keep(recipe, call, call.argument.eval(row), at, out),
        }
    }

    /// Drops the panes before this one, if it tells panes apart.
    #[inline]
    fn evict_before(&mut self, call: &Call, pane: i64) {
        match self {
            Self::Summary(_) | Self::Bag(_) => {}
            Self::Summaries(fifo) => while fifo.pop_before(pane).is_some() {},
            Self::Floats(fifo) => fifo.drop_before(pane),
            Self::Trail(trail) => while trail.pop_if(call, |oldest| oldest < pane) {},
            Self::Signal(signal) => signal.evict_before(pane),
            Self::Counter(counter) => counter.evict_before(pane),
        }
    }

    /// False if the oldest entry had to go.
    #[inline(never)]
    fn fold(&mut self, fold: Fold, call: &Call, row: &Row<'_>, at: Moment, limit: usize) -> bool {
        match self {
            Self::Summary(summary) => summary.add(fold, call, row, at.ts),
            Self::Floats(fifo) => {
                if let Some(x) = call.argument.float(row) {
                    fifo.push(at.pane, Floats::of(x));
                    return fifo.pop_over(limit).is_none();
                }
            }
            Self::Summaries(fifo) => {
                let summary = Summary::of(fold, call, row, at.ts);
                if !matches!(summary, Summary::Empty) {
                    fifo.push(at.pane, summary);
                    return fifo.pop_over(limit).is_none();
                }
            }
            _ => {}
        }
        true
    }

    /// False if the oldest entry had to go.
    #[inline(never)]
    fn keep(&mut self, recipe: &Recipe, call: &Call, value: Value<'_>, at: Moment, out: &Output) -> bool {
        match (self, value.as_float()) {
            _ if value.is_null() => true,
            (Self::Bag(kept), _) => {
                kept.iter_mut().for_each(|bag| bag.insert(call, value.clone().into_owned()));
                if kept.take_if(|bag| bag.len() > recipe.limit).is_some() {
                    recipe.warn_of_limit(out, "its `distinct` or `quantile` is null");
                }
                true
            }
            (Self::Trail(trail), _) => {
                let value = value.into_owned();
                trail.bag.insert(call, value.clone());
                trail.values.push_back((at.pane, value));
                let over = trail.values.len() > recipe.limit;
                !trail.pop_if(call, |_| over)
            }
            (Self::Signal(signal), Some(x)) => signal.add(x, at, recipe.stale, recipe.limit),
            (Self::Counter(counter), Some(x)) => counter.add(x, at.pane, recipe.limit),
            _ => true,
        }
    }

    fn result(&self, call: &Call, span: &Range<i64>) -> Value<'static> {
        match (self, call.function) {
            (Self::Summary(summary), Function::Fold(fold)) => summary.result(fold, call.ty),
            (Self::Summaries(fifo), Function::Fold(fold)) => fifo.total().result(fold, call.ty),
            (Self::Floats(fifo), Function::Fold(fold)) => fifo.total().result(fold).map_or(Value::Null, Value::Float),
            (Self::Bag(Some(bag)), _) => bag.result(call),
            (Self::Trail(trail), _) => trail.bag.result(call),
            (Self::Signal(signal), function) => signal.result(span.clone(), function == Function::Twavg),
            (Self::Counter(counter), _) => counter.result(),
            _ => Value::Null,
        }
    }
}

/// One lane for each call of a [`Recipe`], or none before the first tuple.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Lanes(SmallVec<[Lane; 1]>);

impl Lanes {
    #[cold]
    fn new(recipe: &Recipe) -> Self {
        Self(recipe.calls.iter().map(|call| Lane::new(call, recipe.overlaps)).collect())
    }

    #[inline(always)]
    pub fn add(&mut self, recipe: &Recipe, row: &Row<'_>, at: Moment, out: &Output) {
        if self.0.is_empty() {
            *self = Self::new(recipe);
        }
        let mut fits = true;
        for (lane, call) in self.0.iter_mut().zip(&recipe.calls) {
            fits &= lane.add(recipe, call, row, at, out);
        }
        if !fits {
            recipe.warn_of_limit(out, LEAVE_EARLY);
        }
    }

    /// Adds a tuple to a window of the last `size` panes, and puts the value of each call in its place.
    #[inline(always)]
    pub fn slide(
        &mut self,
        recipe: &Recipe,
        row: &Row<'_>,
        at: Moment,
        size: i64,
        results: &mut [Value<'static>],
        out: &Output,
    ) {
        if self.0.is_empty() {
            *self = Self::new(recipe);
        }
        let (oldest, mut fits) = (at.pane - size + 1, true);
        for ((lane, call), result) in self.0.iter_mut().zip(&recipe.calls).zip(results) {
            if let (Lane::Floats(fifo), Function::Fold(fold)) = (&mut *lane, call.function) {
                fifo.drop_before(oldest);
                if let Some(x) = call.argument.float(row) {
                    fifo.push(at.pane, Floats::of(x));
                    fits &= fifo.pop_over(recipe.limit).is_none();
                }
                // A float goes straight to its place, since moving a `Value` that was just built stalls the processor.
                match fifo.total().result(fold) {
                    Some(x) => *result = Value::Float(x),
                    None => *result = Value::Null,
                }
                continue;
            }
            lane.evict_before(call, oldest);
            fits &= lane.add(recipe, call, row, at, out);
            if call.function.is_time_weighted() {
                // The value that this tuple ends may have begun before the window.
                lane.evict_before(call, oldest);
            }
            *result = lane.result(call, &(at.ts - size..at.ts.min(at.horizon)));
        }
        if !fits {
            recipe.warn_of_limit(out, LEAVE_EARLY);
        }
    }

    /// Drops the panes before this one. Lanes that do not tell panes apart are left to [`move_on`](Self::move_on).
    pub fn evict_before(&mut self, recipe: &Recipe, pane: i64) {
        self.0.iter_mut().zip(&recipe.calls).for_each(|(lane, call)| lane.evict_before(call, pane));
    }

    /// Ends a window, and starts the one whose first pane is this.
    pub fn move_on(&mut self, recipe: &Recipe, pane: i64) {
        self.evict_before(recipe, pane);
        for (lane, call) in self.0.iter_mut().zip(&recipe.calls) {
            if matches!(lane, Lane::Summary(_) | Lane::Bag(_)) {
                *lane = Lane::new(call, false);
            }
        }
    }

    /// Puts the value of each call in its place. `span` is the time that time-weighted ones cover.
    pub fn results(&self, recipe: &Recipe, span: Range<i64>, results: &mut [Value<'static>]) {
        if self.0.is_empty() {
            return Self::new(recipe).fill(recipe, span, results);
        }
        self.fill(recipe, span, results);
    }

    fn fill(&self, recipe: &Recipe, span: Range<i64>, results: &mut [Value<'static>]) {
        for ((lane, call), result) in self.0.iter().zip(&recipe.calls).zip(results) {
            *result = lane.result(call, &span);
        }
    }

    /// Reads what the next tuple will, so that it is in the cache by then.
    #[inline]
    pub fn touch(&self) -> u64 {
        let touch = |lane: &Lane| match lane {
            Lane::Floats(fifo) => fifo.touch(),
            Lane::Summaries(fifo) => fifo.touch(),
            _ => 0,
        };
        self.0.iter().fold(0, |sum, lane| sum ^ touch(lane))
    }

    pub fn shift(&mut self, shift: Shift) {
        for lane in &mut self.0 {
            match lane {
                Lane::Summary(summary) => summary.shift(shift.delta),
                Lane::Summaries(fifo) => fifo.shift(shift.panes, |summary| summary.shift(shift.delta)),
                Lane::Floats(fifo) => fifo.shift(shift.panes, |_| {}),
                Lane::Bag(_) => {}
                Lane::Trail(trail) => trail.values.iter_mut().for_each(|(pane, _)| *pane += shift.panes),
                Lane::Signal(signal) => signal.shift(shift),
                Lane::Counter(counter) => counter.shift(shift.panes),
            }
        }
    }
}
