//! `sliding`, by time or by count.

use super::accumulator::{Moment, Shift};
use super::accumulators::Accumulators;
use super::call::Function;
use super::{Parts, closing, horizon};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{ReadingFields, Tuple};
use dsm_runtime::{Edit, Operator, Output, Result, Timing};
use serde::{Deserialize, Serialize};

/// A window of `size` panes. By time a pane is a millisecond; by count, a tuple.
pub(super) struct Sliding {
    pub parts: Parts,
    pub size: i64,
    pub by_time: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Recent {
    /// The pane of the newest tuple.
    newest: i64,
    /// Whether the key has a timer. It is put off only when it fires, which keeps that cost off the tuples.
    watched: bool,
    accumulators: Accumulators,
}

impl Operator for Sliding {
    type State = Recent;
    const ASKS_FOR_LOSSES: bool = true;
    /// A key holds an entry for each of its tuples.
    const CACHED_KEYS: usize = 400;

    fn timing(&self) -> Timing {
        Timing::Windows
    }

    #[inline]
    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Recent>, out: &mut Output) -> Result<()> {
        let Parts { reader, key, functions, layout, .. } = &mut self.parts;
        let (ts, row) = (tuple.ts(), reader.read(tuple));
        let id = table.entry(key.of(&row));
        if table.may_have_lost(id) {
            let since = if self.by_time && !functions.carries() { ts - self.size } else { i64::MIN };
            if let Some(lost) = table.last_loss(id, out.clock().ms(), since) {
                table.get_mut(id).accumulators.miss_up_to(functions, if self.by_time { lost } else { 0 });
            }
        }
        let recent = table.get_mut(id);
        recent.newest = if self.by_time { ts } else { recent.newest + 1 };
        let at = Moment { ts, pane: recent.newest, horizon: horizon(out) };
        recent.accumulators.slide(functions, &row, at, self.size, &mut layout.results, out);
        layout.emit_extended(&row, 0..0, out);
        if self.by_time && !std::mem::replace(&mut recent.watched, true) {
            table.set_timer(id, closing(ts + self.size + crate::kept_for_late_tuples(out)));
        }
        Ok(())
    }

    fn reading_fields(&self) -> Option<&ReadingFields> {
        self.parts.reading_fields.as_ref().filter(|_| self.parts.layout.only_adds_result())
    }

    #[inline(always)]
    fn reading(&mut self, tuple: Tuple<'_>, value: f64, recent: &mut Recent, out: &mut Output) -> bool {
        let Parts { reader, functions, .. } = &self.parts;
        let Function::Fold(fold) = functions.calls[0].function else { return false };
        if self.by_time && !recent.watched {
            return false;
        }
        let pane = if self.by_time { tuple.ts() } else { recent.newest + 1 };
        let Some(held) = recent.accumulators.slide_float(functions, value, pane, self.size) else { return false };
        recent.newest = pane;
        out.emit(0).extend(tuple, reader.schema()).float(held.result(fold).unwrap_or(f64::NAN));
        true
    }

    #[inline]
    fn foresee<'a>(&'a mut self, _: usize, tuple: Tuple<'a>) -> Option<&'a [u8]> {
        Some(self.parts.key.of(&self.parts.reader.read(tuple)))
    }

    #[inline]
    fn touch(recent: &Recent) {
        recent.accumulators.touch();
    }

    fn timer(&mut self, id: Id, table: &mut Table<Recent>, out: &mut Output) -> Result<()> {
        let recent = table.get_mut(id);
        let empty_at = closing(recent.newest + self.size + crate::kept_for_late_tuples(out));
        if empty_at.ms() > out.now() {
            table.set_timer(id, empty_at);
        } else if self.parts.functions.carries() {
            recent.watched = false;
            recent.accumulators.evict_before(&self.parts.functions, recent.newest + 1);
        } else {
            table.remove(id);
        }
        Ok(())
    }

    fn finish(&mut self, table: &mut Table<Recent>, out: &mut Output) -> Result<()> {
        if self.parts.functions.has_counters() {
            for id in table.ids() {
                table.get_mut(id).accumulators.counters().for_each(|counter| counter.finish(out));
            }
        }
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Recent>, out: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        let panes = if self.by_time { delta } else { 0 };
        for id in table.ids() {
            let recent = table.get_mut(id);
            recent.newest += panes;
            recent.accumulators.shift(Shift { pane: out.now(), panes, ..Shift::of_stamps(delta, out.now()) });
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Recent>, _: &Edit<'_>) {
        let places = self.parts.functions.places_in(&old.parts.functions);
        for id in table.ids() {
            let recent = table.get_mut(id);
            recent.accumulators.take_over(&self.parts.functions, &places, Some(recent.newest));
        }
    }

    fn describe(&self, key: &[u8], recent: &Recent) -> serde_json::Value {
        let span = recent.newest - self.size..recent.newest;
        self.parts.layout.describe_accumulators(key, None, (&self.parts.functions, &recent.accumulators), span)
    }
}
