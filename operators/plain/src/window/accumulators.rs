//! What one key's window holds: an accumulator for each function call.

use super::accumulator::{Accumulator, Moment, Partial, Shift};
use super::call::{Call, Function};
use super::counter::Counter;
use super::functions::Functions;
use super::kept::Stored;
use super::summary::{Floats, Summary};
use dsm_runtime::tuple::Row;
use dsm_runtime::{Output, Schema, Value};
use serde::{Deserialize, Deserializer, Serialize};
use smallvec::SmallVec;
use std::ops::Range;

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
        match &self.0[..] {
            [Accumulator::Floats(fifo)] => fifo.touch(),
            all => all.iter().for_each(|accumulator| match accumulator {
                Accumulator::Floats(fifo) => fifo.touch(),
                Accumulator::Summaries(fifo) => fifo.touch(),
                _ => {}
            }),
        }
    }

    pub fn shift(&mut self, shift: Shift) {
        self.0.iter_mut().for_each(|accumulator| accumulator.shift(shift));
    }
}
