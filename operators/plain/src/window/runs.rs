//! `session`, `batch` by count, and `all`: windows that open with a tuple, and follow one another.

use super::accumulator::{Moment, Shift};
use super::accumulators::Accumulators;
use super::counter::When;
use super::layout::Emits;
use super::{Parts, closing, horizon};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Edit, Event, Operator, Output, Remark, Result, Timing, time};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// What ends a run.
#[derive(Clone, Copy)]
pub(super) enum Until {
    /// So many milliseconds without a tuple.
    Gap(i64),
    /// So many tuples.
    Count(i64),
    /// Only the end of the input.
    End,
}

impl Until {
    fn edges(self, run: &Run) -> Range<i64> {
        run.first..run.last + if let Self::Gap(gap) = self { gap } else { 0 }
    }
}

pub(super) struct Runs {
    pub parts: Parts,
    pub until: Until,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Run {
    /// 0 between runs, while the key is kept for what it carries.
    count: i64,
    first: i64,
    last: i64,
    accumulators: Accumulators,
}

/// A run's tuples all leave together.
const PANE: i64 = 0;

impl Runs {
    /// The input ends in this run of a key.
    fn end_counters(run: &mut Run) {
        let when = When { ts: run.last, pane: PANE };
        run.accumulators.counters().for_each(|counter| counter.end_window(when, true));
    }

    fn close(&mut self, edges: Range<i64>, ts: i64, id: Id, table: &mut Table<Run>, out: &mut Output) {
        let (key, run) = table.key_and_state(id);
        let Parts { reader, functions, layout, .. } = &mut self.parts;
        run.accumulators.results(functions, edges.clone(), &mut layout.results);
        match layout.emits {
            Emits::Windows => layout.write_window(out.emit_at(0, ts), key, edges),
            Emits::Rows | Emits::Ranks => layout.emit_kept(&run.accumulators, reader, edges, ts, out),
            Emits::Running => {}
        }
        if functions.carries() {
            run.count = 0;
            run.accumulators.move_on(functions, PANE + 1);
        } else {
            table.remove(id);
        }
    }
}

/// In the order of their last tuples.
fn open_runs(table: &Table<Run>) -> Vec<Id> {
    let mut ids = table.ids();
    ids.retain(|&id| table.get(id).count > 0);
    ids.sort_by_key(|&id| table.get(id).last);
    ids
}

impl Operator for Runs {
    type State = Run;
    const ASKS_FOR_LOSSES: bool = true;

    fn timing(&self) -> Timing {
        Timing::Windows
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Run>, out: &mut Output) -> Result<()> {
        let (ts, row) = (tuple.ts(), self.parts.reader.read(tuple));
        let id = table.entry(self.parts.key.of(&row));
        if table.may_have_lost(id) {
            let since = match self.until {
                _ if self.parts.functions.carries() => i64::MIN,
                Until::End => i64::MIN,
                Until::Gap(gap) => ts - gap,
                // A batch that starts afresh still has its full count, so its result is right.
                Until::Count(_) => i64::MAX,
            };
            if table.last_loss(id, out.clock().ms(), since).is_some() {
                table.get_mut(id).accumulators.miss_up_to(&self.parts.functions, PANE);
            }
        }
        let run = table.get_mut(id);
        if run.count == 0 {
            run.first = ts;
        }
        (run.count, run.last) = (run.count + 1, ts);
        run.accumulators.add(&self.parts.functions, &row, Moment { ts, pane: PANE, horizon: horizon(out) }, out);
        if self.parts.layout.emits == Emits::Running {
            let (edges, layout) = (self.until.edges(run), &mut self.parts.layout);
            run.accumulators.results(&self.parts.functions, edges.clone(), &mut layout.results);
            layout.emit_extended(&row, edges, out);
        }
        match self.until {
            Until::Gap(gap) => table.set_timer(id, closing(ts + gap)),
            Until::Count(count) if run.count == count => self.close(self.until.edges(run), ts, id, table, out),
            Until::Count(_) | Until::End => {}
        }
        Ok(())
    }

    fn timer(&mut self, id: Id, table: &mut Table<Run>, out: &mut Output) -> Result<()> {
        let edges = self.until.edges(table.get(id));
        let when = When { ts: edges.end, pane: PANE };
        let is_last = horizon(out) < edges.end;
        table.get_mut(id).accumulators.counters().for_each(|counter| counter.end_window(when, is_last));
        self.close(edges, out.now(), id, table, out);
        Ok(())
    }

    /// Only a session that is still open can take one, at its end.
    fn takes_late(&mut self, _: usize, tuple: Tuple<'_>, table: &Table<Run>, _: &Output) -> bool {
        let run = table.find(self.parts.key.of(&self.parts.reader.read(tuple))).map(|id| table.get(id));
        let Until::Gap(gap) = self.until else { return false };
        run.is_some_and(|run| run.count > 0 && (run.last..run.last + gap).contains(&tuple.ts()))
    }

    fn interrupt(&mut self, table: &mut Table<Run>, out: &mut Output) -> Result<()> {
        let now = out.now();
        for id in open_runs(table) {
            table.clear_timer(id);
            Self::end_counters(table.get_mut(id));
            self.close(table.get(id).first..now, now, id, table, out);
        }
        Ok(())
    }

    /// Sessions have closed by now, so this finds only `all`, and batches that are short of their count.
    fn finish(&mut self, table: &mut Table<Run>, out: &mut Output) -> Result<()> {
        for id in open_runs(table) {
            Self::end_counters(table.get_mut(id));
            let ts = if matches!(self.until, Until::End) { out.now() } else { table.get(id).last };
            self.close(self.until.edges(table.get(id)), ts, id, table, out);
        }
        if self.parts.functions.has_counters() {
            for id in table.ids() {
                table.get_mut(id).accumulators.counters().for_each(|counter| counter.finish(out));
            }
        }
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Run>, out: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            let run = table.get_mut(id);
            (run.first, run.last) = (run.first + delta, run.last + delta);
            run.accumulators.shift(Shift::of_stamps(delta, out.now()));
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Run>, _: &Edit<'_>) {
        let places = self.parts.functions.places_in(&old.parts.functions);
        for id in table.ids() {
            let run = table.get_mut(id);
            run.accumulators.take_over(&self.parts.functions, &places, (run.count > 0).then_some(PANE));
            run.accumulators.convert_tuples(old.parts.reader.schema(), self.parts.reader.schema());
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Run>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        event.apply(self, table, out)?;
        let window = match self.until {
            Until::Gap(gap) => format!("a session, which ends after {} without a tuple", time::duration_text(gap)),
            Until::Count(count) => format!("a batch of {count}"),
            Until::End => "a window that ends with the input".into(),
        };
        match event {
            Event::Tuple(_, tuple) => self.parts.explain_tuple(tuple, &window, remark),
            Event::Timer(_) => remark.say("the session ended"),
            Event::Standing(_) => {}
        }
        Ok(())
    }

    fn describe(&self, key: &[u8], run: &Run) -> serde_json::Value {
        let edges = (run.count > 0).then(|| self.until.edges(run));
        let mut json = self.parts.layout.describe_accumulators(
            key,
            edges,
            (&self.parts.functions, &run.accumulators),
            self.until.edges(run),
        );
        json["tuples"] = run.count.into();
        json
    }
}
