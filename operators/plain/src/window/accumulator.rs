//! What one function call keeps of one key's window.

use super::bag::Bag;
use super::call::{Call, Fold, Function};
use super::carried::Signal;
use super::counter::{Counter, CounterV1, When};
use super::fifo::Fifo;
use super::functions::Functions;
use super::kept::{Queue, Stored, Top};
use super::summary::{Floats, Summary};
use dsm_runtime::tuple::Row;
use dsm_runtime::{Output, Schema, Value};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;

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

/// A bag whose values leave again, in the order that they came.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SlidingBag {
    bag: Bag,
    values: VecDeque<(i64, Value<'static>)>,
}

impl SlidingBag {
    fn insert(&mut self, call: &Call, pane: i64, value: Value<'_>) {
        if !value.is_null() {
            let value = value.into_owned();
            self.bag.insert(call, value.clone());
            self.values.insert(self.values.partition_point(|(other, _)| *other <= pane), (pane, value));
        }
    }

    /// Removes the oldest value if its pane `leaves`, and gives that pane.
    fn pop_if(&mut self, call: &Call, leaves: impl FnOnce(i64) -> bool) -> Option<i64> {
        let (pane, value) = self.values.pop_front_if(|(pane, _)| leaves(*pane))?;
        self.bag.remove(call, value);
        Some(pane)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Accumulator {
    Summary(Summary),
    Summaries(Fifo<Summary>),
    /// The commonest of those, in a smaller form that is quicker to merge.
    Floats(Fifo<Floats>),
    /// None once it has overflowed.
    Bag(Option<Bag>),
    SlidingBag(Box<SlidingBag>),
    Signal(Box<Signal>),
    /// It becomes a `Counter` as it is read.
    CounterV1(Box<CounterV1>),
    Partial(Box<Partial>),
    Counter(Box<Counter>),
    Collected(Queue<Value<'static>>),
    Rows(Queue<Stored>),
    Top(Box<Top>),
}

/// The accumulator of a call that an edit has added, or that has lost state. Its result is null while the window holds tuples
/// that it has missed.
#[derive(Serialize, Deserialize)]
pub(super) struct Partial {
    pub accumulator: Accumulator,
    /// The last pane of which it does not know all. A call that carries a value into a window lacks that until it has had one,
    /// and so long this is none.
    pub last_missed: Option<i64>,
}

impl Partial {
    #[cold]
    #[inline(never)]
    fn add(&mut self, functions: &Functions, call: &Call, row: &Row<'_>, at: Moment, out: &Output) -> Option<i64> {
        if self.last_missed.is_none() && !call.argument.eval(row).is_null() {
            self.last_missed = Some(at.pane);
        }
        self.accumulator.add(functions, call, row, at, out)
    }

    /// Gives the accumulator, once it is whole.
    #[cold]
    #[inline(never)]
    fn evict_before(&mut self, call: &Call, pane: i64) -> Option<Accumulator> {
        self.accumulator.evict_before(call, pane);
        let is_whole = self.last_missed.is_some_and(|missed| missed < pane);
        is_whole.then(|| std::mem::replace(&mut self.accumulator, Accumulator::Bag(None)))
    }
}

impl Accumulator {
    pub fn new(call: &Call, overlaps: bool) -> Self {
        match call.function {
            Function::Fold(fold) if overlaps && Floats::serves(fold, call) => Self::Floats(Fifo::default()),
            Function::Fold(_) if overlaps => Self::Summaries(Fifo::default()),
            Function::Fold(_) => Self::Summary(Summary::Empty),
            Function::Distinct | Function::Quantile(_) if overlaps => Self::SlidingBag(Box::default()),
            Function::Distinct | Function::Quantile(_) => Self::Bag(Some(Bag::default())),
            Function::Twavg | Function::Integral => Self::Signal(Box::default()),
            Function::Increase => Self::Counter(Box::default()),
            Function::Collect => Self::Collected(Queue::default()),
            Function::Rows => Self::Rows(Queue::default()),
            Function::Top(_) => Self::Top(Box::default()),
        }
    }

    /// An entry of this pane had to go to keep within the limit, so the result is null until that pane has left the window.
    #[cold]
    #[inline(never)]
    pub fn overflow(&mut self, pane: i64, functions: &Functions, out: &Output) {
        functions.warn_of_limit(out);
        if let Self::Partial(partial) = self {
            partial.last_missed = partial.last_missed.max(Some(pane));
        } else {
            let accumulator = std::mem::replace(self, Self::Bag(None));
            *self = Self::Partial(Partial { accumulator, last_missed: Some(pane) }.into());
        }
    }

    /// Gives the pane of an entry that had to go; see [`overflow`](Self::overflow).
    #[inline(always)]
    pub fn add(&mut self, functions: &Functions, call: &Call, row: &Row<'_>, at: Moment, out: &Output) -> Option<i64> {
        match (self, call.function) {
            (Self::Summary(Summary::Floats(floats)), _) => {
                call.argument.float(row).into_iter().for_each(|x| floats.add(x));
                None
            }
            (Self::Partial(partial), _) => partial.add(functions, call, row, at, out),
            (accumulator, Function::Fold(fold)) => accumulator.fold(fold, call, row, at, functions.limit),
            (Self::Signal(signal), _) if call.argument.float(row).is_none() => {
                if call.argument.reads_unknown(row) {
                    signal.lose(at.ts);
                }
                None
            }
            (accumulator, _) => accumulator.keep(functions, call, row, at, out),
        }
    }

    /// Drops the panes before this one, if it tells panes apart.
    #[inline]
    pub fn evict_before(&mut self, call: &Call, pane: i64) {
        match self {
            Self::Summary(_) | Self::Bag(_) | Self::CounterV1(_) => {}
            Self::Summaries(fifo) => while fifo.pop_before(pane).is_some() {},
            Self::Floats(fifo) => fifo.drop_before(pane),
            Self::SlidingBag(sliding) => while sliding.pop_if(call, |oldest| oldest < pane).is_some() {},
            Self::Collected(values) => values.evict_before(pane),
            Self::Rows(tuples) => tuples.evict_before(pane),
            Self::Top(top) => top.evict_before(pane),
            Self::Signal(signal) => signal.evict_before(pane),
            Self::Counter(counter) => counter.evict_before(pane),
            Self::Partial(partial) => {
                if let Some(whole) = partial.evict_before(call, pane) {
                    *self = whole;
                }
            }
        }
    }

    pub fn insert(&mut self, functions: &Functions, call: &Call, row: &Row<'_>, at: Moment, out: &Output) {
        match (self, call.function) {
            (Self::Floats(fifo), _) => {
                call.argument.float(row).into_iter().for_each(|x| fifo.insert(at.pane, Floats::of(x)));
            }
            (Self::Summaries(fifo), Function::Fold(fold)) => fifo.insert(at.pane, Summary::of(fold, call, row, at.ts)),
            (Self::SlidingBag(sliding), _) => sliding.insert(call, at.pane, call.argument.eval(row)),
            (Self::Partial(partial), _) => partial.accumulator.insert(functions, call, row, at, out),
            (Self::Collected(values), _) => {
                let value = call.argument.eval(row);
                if !value.is_null() {
                    values.insert(at, value.into_owned());
                }
            }
            (accumulator, _) => _ = accumulator.add(functions, call, row, at, out),
        }
    }

    pub fn shift(&mut self, shift: Shift) {
        match self {
            Self::Summary(summary) => summary.shift(shift.delta),
            Self::Summaries(fifo) => fifo.shift(shift.panes, |summary| summary.shift(shift.delta)),
            Self::Floats(fifo) => fifo.shift(shift.panes, |_| {}),
            Self::Bag(_) | Self::CounterV1(_) => {}
            Self::SlidingBag(sliding) => sliding.values.iter_mut().for_each(|(pane, _)| *pane += shift.panes),
            Self::Signal(signal) => signal.shift(shift),
            Self::Counter(counter) => counter.shift(shift),
            Self::Collected(values) => values.shift(shift, |_| {}),
            Self::Rows(tuples) => tuples.shift(shift, |tuple| tuple.shift(shift.delta)),
            Self::Top(top) => top.change(shift.panes, |tuple| tuple.shift(shift.delta)),
            Self::Partial(partial) => {
                partial.last_missed.iter_mut().for_each(|pane| *pane += shift.panes);
                partial.accumulator.shift(shift);
            }
        }
    }

    /// As [`add`](Self::add).
    #[inline(never)]
    fn fold(&mut self, fold: Fold, call: &Call, row: &Row<'_>, at: Moment, limit: usize) -> Option<i64> {
        match self {
            Self::Summary(summary) => summary.add(fold, call, row, at.ts),
            Self::Floats(fifo) => {
                if let Some(x) = call.argument.float(row) {
                    fifo.push(at.pane, Floats::of(x));
                    return fifo.pop_over(limit).map(|(pane, _)| pane);
                }
            }
            Self::Summaries(fifo) => {
                let summary = Summary::of(fold, call, row, at.ts);
                if !matches!(summary, Summary::Empty) {
                    fifo.push(at.pane, summary);
                    return fifo.pop_over(limit).map(|(pane, _)| pane);
                }
            }
            _ => {}
        }
        None
    }

    /// As [`add`](Self::add).
    #[inline(never)]
    fn keep(&mut self, functions: &Functions, call: &Call, row: &Row<'_>, at: Moment, out: &Output) -> Option<i64> {
        let value = call.argument.eval(row);
        match (self, value.as_float()) {
            (Self::Rows(tuples), _) => {
                tuples.insert(at, Stored::of(row.tuple()));
                None
            }
            _ if value.is_null() => None,
            (Self::Collected(values), _) => {
                values.insert(at, value.into_owned());
                values.pop_over(functions.limit)
            }
            (Self::Top(top), _) => {
                if let Function::Top(best) = call.function {
                    top.add(best, at.pane, value, row.tuple());
                }
                None
            }
            (Self::Bag(kept), _) => {
                kept.iter_mut().for_each(|bag| bag.insert(call, value.clone().into_owned()));
                if kept.take_if(|bag| bag.len() > functions.limit).is_some() {
                    functions.warn_of_limit(out);
                }
                None
            }
            (Self::SlidingBag(sliding), _) => {
                let value = value.into_owned();
                sliding.bag.insert(call, value.clone());
                sliding.values.push_back((at.pane, value));
                let over = sliding.values.len() > functions.limit;
                sliding.pop_if(call, |_| over)
            }
            (Self::Signal(signal), Some(x)) => signal.add(x, at, functions.stale, functions.limit),
            (Self::Counter(counter), _) => {
                counter.add(&value, When { ts: at.ts, pane: at.pane }, functions.wrap, functions.limit, out)
            }
            _ => None,
        }
    }

    pub fn counter(&mut self) -> Option<&mut Counter> {
        match self {
            Self::Counter(counter) => Some(counter),
            Self::Partial(partial) => partial.accumulator.counter(),
            _ => None,
        }
    }

    /// The tuples that it keeps, if it keeps any.
    pub fn tuples(&self) -> Vec<Stored> {
        match self {
            Self::Rows(tuples) => tuples.items().cloned().collect(),
            Self::Top(top) => top.tuples(),
            Self::Partial(partial) => partial.accumulator.tuples(),
            _ => Vec::new(),
        }
    }

    pub fn convert_tuples(&mut self, from: &Schema, to: &Schema) {
        match self {
            Self::Rows(tuples) => tuples.shift(Shift::of_stamps(0, 0), |tuple| tuple.convert(from, to)),
            Self::Top(top) => top.change(0, |tuple| tuple.convert(from, to)),
            Self::Partial(partial) => partial.accumulator.convert_tuples(from, to),
            _ => {}
        }
    }

    pub fn result(&self, call: &Call, span: &Range<i64>) -> Value<'static> {
        match (self, call.function) {
            (Self::Summary(summary), Function::Fold(fold)) => summary.result(fold, call.ty),
            (Self::Summaries(fifo), Function::Fold(fold)) => fifo.total().result(fold, call.ty),
            (Self::Floats(fifo), Function::Fold(fold)) => fifo.total().result(fold).map_or(Value::Null, Value::Float),
            (Self::Bag(Some(bag)), _) => bag.result(call),
            (Self::SlidingBag(sliding), _) => sliding.bag.result(call),
            (Self::Signal(signal), function) => signal.result(span.clone(), function == Function::Twavg),
            (Self::Counter(counter), _) => counter.total().map_or(Value::Null, Value::float),
            (Self::Collected(values), _) => Value::list(values.items().cloned()),
            _ => Value::Null,
        }
    }
}
