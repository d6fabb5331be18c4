//! What one key's window holds: an accumulator for each function call.

use super::bag::Bag;
use super::call::{Call, Fold, Function};
use super::carried::Signal;
use super::counter::{Counter, CounterV1, When};
use super::fifo::Fifo;
use super::kept::{Queue, Stored, Top};
use super::summary::{Floats, Summary};
use dsm_runtime::tuple::Row;
use dsm_runtime::{Output, Schema, Value};
use serde::{Deserialize, Deserializer, Serialize};
use smallvec::SmallVec;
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

/// The calls of one operator, and how their accumulators behave.
pub(super) struct Functions {
    pub calls: Vec<Call>,
    /// The [meaning](Call::meaning) of each call.
    pub meanings: Vec<String>,
    /// Whether a tuple can stay for the next window, so that accumulators must tell panes apart.
    pub overlaps: bool,
    /// How long a value holds at most.
    pub stale: i64,
    /// The modulus of the counters, if it is known.
    pub wrap: Option<f64>,
    /// The most entries in an accumulator.
    pub limit: usize,
}

impl Functions {
    /// Whether a key must be remembered between its windows.
    pub fn carries(&self) -> bool {
        self.calls.iter().any(|call| call.function.is_carried())
    }

    /// The index of a float field, if the one call is its sum or its mean.
    pub fn only_float(&self) -> Option<usize> {
        let [call] = &self.calls[..] else { return None };
        let is_served = matches!(call.function, Function::Fold(fold) if Floats::serves(fold, call));
        call.argument.as_slot().filter(|_| is_served).map(|slot| slot.index)
    }

    /// Whether one of them is `increase`.
    pub fn has_counters(&self) -> bool {
        self.calls.iter().any(|call| call.function == Function::Increase)
    }

    /// For each call, its position among those of `old`.
    pub fn places_in(&self, old: &Self) -> Vec<Option<usize>> {
        self.meanings.iter().map(|meaning| old.meanings.iter().position(|other| other == meaning)).collect()
    }

    /// Makes `first` and `last` go by stamps, and not by the order of arrival.
    pub fn keep_stamps(&mut self) {
        for call in &mut self.calls {
            match call.function {
                Function::Fold(Fold::First) => call.function = Function::Fold(Fold::Earliest),
                Function::Fold(Fold::Last) => call.function = Function::Fold(Fold::Newest),
                _ => {}
            }
        }
    }

    /// Whether every result is right when a tuple is [inserted](Accumulators::insert) before newer ones.
    pub fn take_any_order(&self) -> bool {
        let by_arrival = |call: &Call| matches!(call.function, Function::Fold(Fold::First | Fold::Last));
        !self.carries() && !self.calls.iter().any(by_arrival)
    }

    #[cold]
    pub fn warn_of_limit(&self, out: &Output) {
        let limit = self.limit;
        let message = || format!("a window holds more than {limit} values, so a result is null; raise `max_values`");
        out.reporter().warn("overflowed", message);
    }
}

/// A bag whose values leave again, in the order that they came.
#[derive(Default, Serialize, Deserialize)]
struct SlidingBag {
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
enum Accumulator {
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
struct Partial {
    accumulator: Accumulator,
    /// The last pane of which it does not know all. A call that carries a value into a window lacks that until it has had one,
    /// and so long this is none.
    last_missed: Option<i64>,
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
    fn new(call: &Call, overlaps: bool) -> Self {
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
    fn overflow(&mut self, pane: i64, functions: &Functions, out: &Output) {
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
    fn add(&mut self, functions: &Functions, call: &Call, row: &Row<'_>, at: Moment, out: &Output) -> Option<i64> {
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
    fn evict_before(&mut self, call: &Call, pane: i64) {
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

    fn insert(&mut self, functions: &Functions, call: &Call, row: &Row<'_>, at: Moment, out: &Output) {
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

    fn shift(&mut self, shift: Shift) {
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

    fn counter(&mut self) -> Option<&mut Counter> {
        match self {
            Self::Counter(counter) => Some(counter),
            Self::Partial(partial) => partial.accumulator.counter(),
            _ => None,
        }
    }

    /// The tuples that it keeps, if it keeps any.
    fn tuples(&self) -> Vec<Stored> {
        match self {
            Self::Rows(tuples) => tuples.items().cloned().collect(),
            Self::Top(top) => top.tuples(),
            Self::Partial(partial) => partial.accumulator.tuples(),
            _ => Vec::new(),
        }
    }

    fn convert_tuples(&mut self, from: &Schema, to: &Schema) {
        match self {
            Self::Rows(tuples) => tuples.shift(Shift::of_stamps(0, 0), |tuple| tuple.convert(from, to)),
            Self::Top(top) => top.change(0, |tuple| tuple.convert(from, to)),
            Self::Partial(partial) => partial.accumulator.convert_tuples(from, to),
            _ => {}
        }
    }

    fn result(&self, call: &Call, span: &Range<i64>) -> Value<'static> {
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

/// One accumulator for each call of a [`Functions`], or none before the first tuple.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Accumulators(#[serde(deserialize_with = "read_any_version")] SmallVec<[Accumulator; 1]>);

fn read_any_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SmallVec<[Accumulator; 1]>, D::Error> {
    let mut accumulators = SmallVec::<[Accumulator; 1]>::deserialize(deserializer)?;
    for accumulator in &mut accumulators {
        if let Accumulator::CounterV1(old) = accumulator {
            *accumulator = Accumulator::Counter(Box::new(std::mem::take(&mut **old).into()));
        }
    }
    Ok(accumulators)
}

impl Accumulators {
    #[cold]
    fn new(functions: &Functions) -> Self {
        Self(functions.calls.iter().map(|call| Accumulator::new(call, functions.overlaps)).collect())
    }

    #[inline(always)]
    pub fn add(&mut self, functions: &Functions, row: &Row<'_>, at: Moment, out: &Output) {
        self.add_to(|_| true, functions, row, at, out);
    }

    /// As [`add`](Self::add), for the chosen calls only.
    #[inline(always)]
    pub fn add_to(
        &mut self,
        is_chosen: impl Fn(&Call) -> bool,
        functions: &Functions,
        row: &Row<'_>,
        at: Moment,
        out: &Output,
    ) {
        if self.0.is_empty() {
            *self = Self::new(functions);
        }
        for (accumulator, call) in self.0.iter_mut().zip(&functions.calls) {
            if is_chosen(call)
                && let Some(pane) = accumulator.add(functions, call, row, at, out)
            {
                accumulator.overflow(pane, functions, out);
            }
        }
    }

    /// As [`add`](Self::add), for a value of the [only float](Functions::only_float). Gives false and does nothing in any rare case.
    #[inline(always)]
    pub fn add_float(&mut self, functions: &Functions, x: f64, pane: i64) -> bool {
        match &mut self.0[..] {
            [Accumulator::Summary(Summary::Floats(floats))] => floats.add(x),
            [Accumulator::Floats(fifo)] if fifo.len() < functions.limit => _ = fifo.push(pane, Floats::of(x)),
            _ => return false,
        }
        true
    }

    /// As [`slide`](Self::slide), in the way of [`add_float`](Self::add_float). Gives what the window then holds.
    #[inline(always)]
    pub fn slide_float(&mut self, functions: &Functions, x: f64, pane: i64, size: i64) -> Option<Floats> {
        let [Accumulator::Floats(fifo)] = &mut self.0[..] else { return None };
        if fifo.len() >= functions.limit {
            return None;
        }
        fifo.drop_before(pane - size + 1);
        fifo.push(pane, Floats::of(x));
        Some(fifo.total())
    }

    /// As [`add`](Self::add), for a tuple that is older than the newest. See [`Functions::take_any_order`].
    pub fn insert(&mut self, functions: &Functions, row: &Row<'_>, at: Moment, out: &Output) {
        for (accumulator, call) in self.0.iter_mut().zip(&functions.calls) {
            accumulator.insert(functions, call, row, at, out);
        }
    }

    /// Follows an edit of the calls. `places` has the old position of each, and `newest` is the pane of the newest tuple that
    /// the window may hold.
    pub fn take_over(&mut self, functions: &Functions, places: &[Option<usize>], newest: Option<i64>) {
        if self.0.is_empty() && newest.is_none() {
            return;
        }
        let mut old: Vec<Option<Accumulator>> = self.0.drain(..).map(Some).collect();
        for (call, place) in functions.calls.iter().zip(places) {
            let kept = place.and_then(|place| old.get_mut(place)?.take());
            self.0.push(kept.unwrap_or_else(|| {
                let accumulator = Accumulator::new(call, functions.overlaps);
                match newest {
                    _ if call.function.is_carried() => {
                        Accumulator::Partial(Partial { accumulator, last_missed: None }.into())
                    }
                    Some(_) => Accumulator::Partial(Partial { accumulator, last_missed: newest }.into()),
                    None => accumulator,
                }
            }));
        }
    }

    /// The key has lost its state, with tuples up to this pane. Its results are null until those have left the window.
    #[cold]
    pub fn miss_up_to(&mut self, functions: &Functions, pane: i64) {
        self.take_over(functions, &vec![None; functions.calls.len()], Some(pane));
    }

    /// Adds a tuple to a window of the last `size` panes, and puts the value of each call in its place.
    #[inline(always)]
    pub fn slide(
        &mut self,
        functions: &Functions,
        row: &Row<'_>,
        at: Moment,
        size: i64,
        results: &mut [Value<'static>],
        out: &Output,
    ) {
        if self.0.is_empty() {
            *self = Self::new(functions);
        }
        let oldest = at.pane - size + 1;
        for ((accumulator, call), result) in self.0.iter_mut().zip(&functions.calls).zip(results) {
            if let (Accumulator::Floats(fifo), Function::Fold(fold)) = (&mut *accumulator, call.function) {
                fifo.drop_before(oldest);
                if let Some(x) = call.argument.float(row) {
                    fifo.push(at.pane, Floats::of(x));
                    if let Some((pane, _)) = fifo.pop_over(functions.limit) {
                        accumulator.overflow(pane, functions, out);
                        *result = Value::Null;
                        continue;
                    }
                }
                // A float goes straight to its place, since moving a `Value` that was just built stalls the processor.
                match fifo.total().result(fold) {
                    Some(x) => *result = Value::Float(x),
                    None => *result = Value::Null,
                }
                continue;
            }
            accumulator.evict_before(call, oldest);
            if let Some(pane) = accumulator.add(functions, call, row, at, out) {
                accumulator.overflow(pane, functions, out);
            }
            if call.function.is_time_weighted() {
                // The value that this tuple ends may have begun before the window.
                accumulator.evict_before(call, oldest);
            }
            *result = accumulator.result(call, &(at.ts - size..at.ts.min(at.horizon)));
        }
    }

    /// Drops the panes before this one. Accumulators that do not tell panes apart are left to [`move_on`](Self::move_on).
    pub fn evict_before(&mut self, functions: &Functions, pane: i64) {
        self.0.iter_mut().zip(&functions.calls).for_each(|(accumulator, call)| accumulator.evict_before(call, pane));
    }

    /// Ends a window, and starts the one whose first pane is this.
    pub fn move_on(&mut self, functions: &Functions, pane: i64) {
        self.evict_before(functions, pane);
        for (accumulator, call) in self.0.iter_mut().zip(&functions.calls) {
            if matches!(accumulator, Accumulator::Summary(_) | Accumulator::Bag(_)) {
                *accumulator = Accumulator::new(call, false);
            }
        }
    }

    /// Puts the value of each call in its place. `span` is the time that time-weighted ones cover.
    pub fn results(&self, functions: &Functions, span: Range<i64>, results: &mut [Value<'static>]) {
        if self.0.is_empty() {
            return Self::new(functions).fill(functions, span, results);
        }
        self.fill(functions, span, results);
    }

    fn fill(&self, functions: &Functions, span: Range<i64>, results: &mut [Value<'static>]) {
        for ((accumulator, call), result) in self.0.iter().zip(&functions.calls).zip(results) {
            *result = accumulator.result(call, &span);
        }
    }

    /// The tuples that the last call keeps, and whether it has missed none.
    pub fn tuples(&self) -> (Vec<Stored>, bool) {
        let last = self.0.last();
        (last.map(Accumulator::tuples).unwrap_or_default(), !matches!(last, Some(Accumulator::Partial(_))))
    }

    /// Follows an edit of the input's fields.
    pub fn convert_tuples(&mut self, from: &Schema, to: &Schema) {
        if from.fields() != to.fields() {
            self.0.iter_mut().for_each(|accumulator| accumulator.convert_tuples(from, to));
        }
    }

    /// Those of `increase`.
    pub fn counters(&mut self) -> impl Iterator<Item = &mut Counter> {
        self.0.iter_mut().filter_map(Accumulator::counter)
    }

    /// Asks for what the next tuple will read, so that it is in the cache by then.
    #[inline(always)]
    pub fn touch(&self) {
        for accumulator in &self.0 {
            match accumulator {
                Accumulator::Floats(fifo) => fifo.touch(),
                Accumulator::Summaries(fifo) => fifo.touch(),
                _ => {}
            }
        }
    }

    pub fn shift(&mut self, shift: Shift) {
        self.0.iter_mut().for_each(|accumulator| accumulator.shift(shift));
    }
}
