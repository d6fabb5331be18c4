//! Drives an [`Operator`]: fires its timers between its tuples, and sets late tuples aside.
//!
//! This is the only code that is compiled once for each operator, which lets the operator be inlined into the loop.

mod readings;

use crate::past::tracer::{self, Explainer};
use crate::state::{Id, Losses, NO_ROW, Saved, Table};
use crate::tuple::{Columns, Late, Origin, Tuple, Tuples};
use crate::{Clock, Context, Edit, Event, Operator, Output, Remark, Result, Schema, Search, Timing, time};
use serde_json::json;
use std::any::Any;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// For how many tuples at a time the rows are looked up.
const FORESEEN: usize = 32;
/// A run of fewer bytes than this gains nothing from being taken as readings.
const LONG_RUN: usize = 256;
/// A program without `dsm why` saves the room of the explanations.
const EXPLAINS: bool = !cfg!(feature = "no-tools");

/// An operator with its table. The methods that return early when the output is full are called again once it has been sent.
pub(crate) trait Task: Any + Explainer + Send {
    fn open(&mut self, context: &Context) -> Result<()>;
    fn timing(&self) -> Timing;
    fn set_limit(&mut self, keys: usize);
    fn keys(&self) -> usize;
    /// About how many bytes of memory its table takes. It walks through all of it.
    fn weight(&self) -> usize;
    /// Drops the rows unused for longest, each as a reject, until they weigh this much. Gives what they weighed.
    fn drop_unused(&mut self, wanted: usize, out: &Output) -> Result<usize>;
    /// Frees the table of an operator that has failed.
    fn clear(&mut self);
    fn losses(&mut self) -> Option<&mut Losses>;
    fn set_sides(&mut self, inputs: &[usize]);
    /// Whether this is a row of a lookup table that is being read again.
    fn is_reread(&self, input: usize, tuple: Tuple<'_>, out: &Output) -> bool;
    /// Takes tuples from the front of a run, and gives how many.
    fn run(&mut self, input: usize, schema: &Schema, tuples: &mut Tuples<'_>, out: &mut Output) -> Result<u64>;
    /// See [`Operator::columns`].
    fn columns(&self) -> Option<Vec<usize>>;
    /// Takes a whole batch without marks, if it can.
    fn batch(&mut self, columns: &Columns<'_>, out: &mut Output) -> Result<bool>;
    /// Takes a marked tuple where late ones are not expected. The clock has been moved to its mark.
    fn late(&mut self, input: usize, schema: &Schema, tuple: Tuple<'_>, late: Late, out: &mut Output) -> Result<()>;
    /// Fires the timers up to `to`, and moves the clock there. Gives whether it got there.
    fn advance(&mut self, to: Clock, out: &mut Output) -> Result<bool>;
    /// Hands a tuple to the operator as it is, with this mark on all that it emits. No timer fires, and the clock stays.
    fn handle(&mut self, input: usize, tuple: Tuple<'_>, mark: Option<Late>, out: &mut Output) -> Result<()>;
    fn takes_late(&mut self, input: usize, tuple: Tuple<'_>, out: &Output) -> bool;
    fn emits_before(&mut self, ts: i64) -> bool;
    fn holds_back(&self) -> Option<i64>;
    fn let_go(&mut self, out: &mut Output);
    /// A key's timer, which is [`Clock::NEVER`] if it is not set. None if the key has no row.
    fn timer_of(&self, key: &[u8]) -> Option<Clock>;
    fn set_timer_of(&mut self, key: &[u8], at: Clock);
    /// The timer that is due first, with its key.
    fn first_timer(&mut self) -> Option<(Clock, &[u8])>;
    /// Fires one key's timer at [`Output::now`]. The clock stays.
    fn fire(&mut self, key: &[u8], out: &mut Output) -> Result<()>;
    fn downtime(&mut self, span: Range<i64>);
    fn interrupt(&mut self, out: &mut Output) -> Result<()>;
    fn settled(&mut self, out: &Output);
    fn finish(&mut self, out: &mut Output) -> Result<()>;
    fn step(&mut self, delta: i64, out: &mut Output) -> Result<()>;
    fn next_timer(&mut self) -> Option<Clock> {
        self.first_timer().map(|(due, _)| due)
    }
    /// Brings the gauges up to date, and warns of evictions.
    fn report(&mut self, out: &Output);
    /// Its table, with the operator's own bytes as the head.
    fn save(&mut self, whole: bool) -> Result<Saved>;
    fn restore(&mut self, own: &[u8], saved: &Saved) -> Result<()>;
    /// Converts the state that was restored from `old`.
    fn take_over(&mut self, old: &dyn Task, edit: &Edit<'_>);
    fn forget_table(&mut self, input: usize, edit: &Edit<'_>);
    fn inspect(&mut self, search: &Search<'_>) -> serde_json::Value;
}

/// Sets aside a tuple that is too late for its operator.
#[cold]
pub(crate) fn reject_late(tuple: Tuple<'_>, schema: &Schema, late: Late, out: &mut Output) -> Result<()> {
    out.reporter.count("late", 1);
    let advice = match out.timeline.expects_late_tuples() {
        true => "later tuples or deadlines have been acted on, which `lateness:` on the source would put off",
        false => "give the source `lateness:` or `sort: true`",
    };
    let reason = format!(
        "late for `{}`: {} is {} behind the clock; {advice}",
        out.reporter.name(),
        time::to_iso(tuple.ts()),
        time::rough_text(late.clock - tuple.ts())
    );
    let origin = late.origin.as_deref().cloned().unwrap_or_else(|| Origin {
        source: out.reporter.name().into(),
        line: None,
        raw: tuple.to_json(schema).to_string(),
    });
    out.reporter.reject_at(&origin, &reason, Some(late.clock))
}

pub(crate) struct Driver<O: Operator> {
    operator: O,
    table: Table<O::State>,
    timing: Timing,
    sides: Vec<usize>,
}

impl<O: Operator> Driver<O> {
    pub fn new(operator: O) -> Self {
        let mut table = Table::default();
        table.losses = O::ASKS_FOR_LOSSES.then(Losses::default);
        Self { timing: operator.timing(), operator, table, sides: Vec::new() }
    }

    #[inline(always)]
    fn apply(&mut self, event: Event<'_>, out: &mut Output) -> Result<()> {
        if EXPLAINS && out.tracer.is_some() {
            return tracer::trace(self, event, out);
        }
        event.apply(&mut self.operator, &mut self.table, out)
    }

    #[inline(never)]
    fn foresee(&mut self, input: usize, tuples: Tuples<'_>) -> [u32; FORESEEN] {
        let (mut hashes, mut count) = ([0; FORESEEN], 0);
        for tuple in tuples.take(FORESEEN) {
            let Some(key) = self.operator.foresee(input, tuple) else { break };
            (hashes[count], count) = (self.table.hash(key), count + 1);
        }
        self.likely_rows(&hashes[..count])
    }

    #[inline(always)]
    fn likely_rows(&self, hashes: &[u64]) -> [u32; FORESEEN] {
        let mut rows = [NO_ROW; FORESEEN];
        rows.iter_mut().zip(hashes).for_each(|(row, hash)| *row = self.table.find_likely(*hash));
        if self.table.len() > O::CACHED_KEYS {
            self.table.warm(&rows[..hashes.len()], O::touch);
        }
        rows
    }

    /// As [`Task::run`], tuple by tuple.
    #[inline(never)]
    fn run_each(
        &mut self,
        input: usize,
        schema: &Schema,
        tuples: &mut Tuples<'_>,
        foresees: bool,
        out: &mut Output,
    ) -> Result<u64> {
        let (mut count, mut rest) = (0, tuples.clone());
        let mut rows = [NO_ROW; FORESEEN];
        while !out.full {
            if foresees {
                if (count as usize).is_multiple_of(FORESEEN) {
                    rows = self.foresee(input, rest.clone());
                }
                self.table.hint = rows[count as usize % FORESEEN];
            }
            let mut after = rest.clone();
            let Some(tuple) = after.next() else { break };
            let ts = tuple.ts();
            let at = Clock::of_tuple(ts);
            if (self.table.timer_bound() <= at || out.clock == Clock::START) && !self.advance(at, out)? {
                break;
            }
            if ts < out.clock.ms() {
                // Only an input that was linked while the network ran, or that a merge passed over, can be behind.
                self.late(input, schema, tuple, Late::at(out.clock.ms()), out)?;
            } else if O::ONLY_SELECTS {
                count += out.pass_selected(
                    &mut rest,
                    #[inline(always)]
                    |tuple| self.operator.selects(tuple),
                );
                break;
            } else {
                (out.now, out.clock) = (ts, out.clock.max(at));
                self.operator.tuple(input, tuple, &mut self.table, out)?;
            }
            (count, rest) = (count + 1, after);
        }
        (*tuples, self.table.hint) = (rest, NO_ROW);
        Ok(count)
    }
}

impl<O: Operator> Explainer for Driver<O> {
    fn explain(&mut self, event: Event<'_>, out: &mut Output, remark: &mut Remark) -> Result<()> {
        if EXPLAINS {
            self.operator.explain(event, &mut self.table, out, remark)
        } else {
            self.handle_unseen(event, out)
        }
    }

    fn handle_unseen(&mut self, event: Event<'_>, out: &mut Output) -> Result<()> {
        event.apply(&mut self.operator, &mut self.table, out)
    }

    fn ids(&self) -> Vec<Id> {
        self.table.ids()
    }

    fn describe(&self, id: Id) -> serde_json::Value {
        let mut row = self.operator.describe(self.table.key(id), self.table.get(id));
        if !row.is_object() {
            row = if row.is_null() { json!({}) } else { json!({ "state": row }) };
        }
        if let Some(due) = self.table.timer(id) {
            row["timer"] = time::to_iso(due.ms()).into();
        }
        row
    }
}

impl<O: Operator> Task for Driver<O> {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.operator.open(context)
    }

    fn timing(&self) -> Timing {
        self.timing
    }

    fn set_limit(&mut self, keys: usize) {
        self.table.set_limit(keys);
    }

    fn keys(&self) -> usize {
        self.table.len()
    }

    fn weight(&self) -> usize {
        self.table.weight()
    }

    fn drop_unused(&mut self, wanted: usize, out: &Output) -> Result<usize> {
        const REASON: &str =
            "memory is short, so the state of a key that was unused for long is dropped; see `--memory`";
        let source: std::sync::Arc<str> = out.reporter.name().into();
        let mut dropped = 0;
        for id in self.table.ids_by_use() {
            if dropped >= wanted {
                break;
            }
            if O::can_lose(self.table.get(id)) {
                let raw = self.operator.describe(self.table.key(id), self.table.get(id)).to_string();
                out.reporter.reject(&Origin { source: source.clone(), line: None, raw }, REASON)?;
                dropped += self.table.row_weight(id);
                self.table.lose(id);
            }
        }
        if let Some(losses) = &mut self.table.losses {
            losses.date(out.clock.ms());
        }
        Ok(dropped)
    }

    fn clear(&mut self) {
        self.table = Table::default();
    }

    fn losses(&mut self) -> Option<&mut Losses> {
        self.table.losses.as_mut()
    }

    fn set_sides(&mut self, inputs: &[usize]) {
        self.sides = inputs.into();
    }

    fn is_reread(&self, input: usize, tuple: Tuple<'_>, out: &Output) -> bool {
        tuple.ts() == time::MIN && out.clock.ms() > time::MIN && self.sides.contains(&input)
    }

    fn run(&mut self, input: usize, schema: &Schema, tuples: &mut Tuples<'_>, out: &mut Output) -> Result<u64> {
        if self.operator.reading_fields().is_some() && tuples.bytes().len() >= LONG_RUN {
            return self.run_readings(input, schema, tuples, out);
        }
        self.run_each(input, schema, tuples, self.table.len() > O::CACHED_KEYS, out)
    }

    fn columns(&self) -> Option<Vec<usize>> {
        self.operator.columns()
    }

    fn batch(&mut self, columns: &Columns<'_>, out: &mut Output) -> Result<bool> {
        let (Some(first), Some(last)) = (columns.tuples().first(), columns.tuples().last()) else { return Ok(false) };
        let is_taken = first.ts() >= out.clock.ms()
            && out.final_clock.is_none()
            && self.advance(Clock::of_tuple(first.ts()), out)?
            && self.operator.batch(columns, &mut self.table, out);
        if is_taken {
            out.move_to(Clock::of_tuple(last.ts()));
        }
        Ok(is_taken)
    }

    #[cold]
    fn late(
        &mut self,
        input: usize,
        schema: &Schema,
        tuple: Tuple<'_>,
        mut late: Late,
        out: &mut Output,
    ) -> Result<()> {
        late.clock = late.clock.max(out.clock.ms());
        let is_reread = self.is_reread(input, tuple, out);
        if is_reread && !O::TAKES_TABLES_AGAIN {
            let message = || "its lookup table was read again, but it takes one only when it starts afresh".into();
            out.reporter.warn("changed", message);
            return Ok(());
        }
        if is_reread || self.timing == Timing::Ignores || tuple.ts() >= late.clock {
            self.handle(input, tuple, Some(late), out)
        } else {
            reject_late(tuple, schema, late, out)
        }
    }

    #[inline(never)]
    fn handle(&mut self, input: usize, tuple: Tuple<'_>, mark: Option<Late>, out: &mut Output) -> Result<()> {
        out.now = tuple.ts();
        out.late = mark;
        let result = self.apply(Event::Tuple(input, tuple), out);
        out.late = None;
        result
    }

    fn takes_late(&mut self, input: usize, tuple: Tuple<'_>, out: &Output) -> bool {
        self.operator.takes_late(input, tuple, &self.table, out)
    }

    fn emits_before(&mut self, ts: i64) -> bool {
        self.operator.emits_before(ts)
    }

    fn holds_back(&self) -> Option<i64> {
        self.operator.holds_back()
    }

    fn let_go(&mut self, out: &mut Output) {
        self.operator.let_go(&mut self.table, out);
    }

    fn timer_of(&self, key: &[u8]) -> Option<Clock> {
        self.table.find(key).map(|id| self.table.timer(id).unwrap_or(Clock::NEVER))
    }

    fn set_timer_of(&mut self, key: &[u8], at: Clock) {
        if let Some(id) = self.table.find(key) {
            self.table.set_timer(id, at);
        }
    }

    fn fire(&mut self, key: &[u8], out: &mut Output) -> Result<()> {
        let Some(id) = self.table.find(key) else { return Ok(()) };
        self.table.clear_timer(id);
        self.apply(Event::Timer(id), out)
    }

    fn downtime(&mut self, span: Range<i64>) {
        self.operator.downtime(span, &mut self.table);
    }

    fn interrupt(&mut self, out: &mut Output) -> Result<()> {
        self.operator.interrupt(&mut self.table, out)
    }

    #[inline(never)]
    fn advance(&mut self, to: Clock, out: &mut Output) -> Result<bool> {
        if out.clock == Clock::START && to > Clock::START && to != Clock::NEVER {
            (out.now, out.clock) = (to.ms(), Clock::before(to.ms()));
            self.operator.begin(&mut self.table, out)?;
        }
        let limit = match (self.timing, out.final_clock) {
            (Timing::Deadlines | Timing::Ignores, Some(last)) => to.min(Clock::after(last)),
            _ => to,
        };
        while self.table.timer_bound() <= limit {
            let Some((due, id)) = self.table.first_timer().filter(|(due, _)| *due <= limit) else { break };
            if out.full {
                return Ok(false);
            }
            self.table.clear_timer(id);
            out.clock = out.clock.max(due.min(Clock::after(time::MAX)));
            out.now = out.clock.ms();
            self.apply(Event::Timer(id), out)?;
        }
        if to != Clock::NEVER {
            out.clock = out.clock.max(to);
        }
        Ok(true)
    }

    fn settled(&mut self, out: &Output) {
        self.operator.settled(out);
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        out.now = out.clock.ms();
        self.operator.finish(&mut self.table, out)
    }

    fn step(&mut self, delta: i64, out: &mut Output) -> Result<()> {
        out.now = out.clock.ms();
        if let Some(losses) = &mut self.table.losses {
            losses.shift(delta);
        }
        self.operator.step(delta, &mut self.table, out)
    }

    fn first_timer(&mut self) -> Option<(Clock, &[u8])> {
        self.table.first_timer().map(|(due, id)| (due, self.table.key(id)))
    }

    fn report(&mut self, out: &Output) {
        self.operator.report(&out.reporter);
        let gauges = out.reporter.gauges();
        gauges.keys.store(self.table.len() as u64, Relaxed);
        gauges.timers.store(self.table.timer_count() as u64, Relaxed);
        let (evicted, limit) = (self.table.take_evicted(), self.table.limit());
        if evicted > 0 {
            let message = || {
                format!("at its limit of {limit} keys, so the state of the longest unused was dropped; see `max_keys:`")
            };
            out.reporter.warn_of("evicted", evicted, message);
        }
    }

    fn save(&mut self, whole: bool) -> Result<Saved> {
        self.operator.before_save(&self.table);
        Ok(Saved { head: self.operator.save()?, ..self.table.save(whole)? })
    }

    fn restore(&mut self, own: &[u8], saved: &Saved) -> Result<()> {
        self.table.restore(saved)?;
        self.operator.restore(own).map(|()| self.operator.restored(&mut self.table))
    }

    fn take_over(&mut self, old: &dyn Task, edit: &Edit<'_>) {
        if let Some(old) = (old as &dyn Any).downcast_ref::<Self>() {
            self.operator.take_over(&old.operator, &mut self.table, edit);
        }
    }

    fn forget_table(&mut self, input: usize, edit: &Edit<'_>) {
        if O::TAKES_TABLES_AGAIN {
            self.operator.forget_table(input, &mut self.table, edit);
        }
    }

    fn inspect(&mut self, search: &Search<'_>) -> serde_json::Value {
        let rows = self.table.ids().into_iter().map(|id| self.describe(id));
        let rows = rows.filter(|row| search.finds(&row["key"])).take(search.most);
        let mut view =
            json!({ "keys": self.table.len(), "bytes": self.table.bytes(), "state": rows.collect::<Vec<_>>() });
        self.operator.overview(&self.table).into_iter().for_each(|(name, part)| view[name] = part);
        if let Some(absent) = self.operator.describe_absent() {
            view["other keys"] = absent.into();
        }
        view
    }
}
