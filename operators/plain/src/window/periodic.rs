//! `batch` and `hopping` by time.

use super::accumulator::{Moment, Shift};
use super::accumulators::Accumulators;
use super::call::{Call, Function};
use super::counter::When;
use super::functions::Functions;
use super::grid::Grid;
use super::layout::Emits;
use super::{Parts, closing, horizon};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{ReadingFields, Tuple};
use dsm_runtime::{Clock, Context, Edit, Event, FIRST_PLAUSIBLE_TIME, Operator, Output, Remark, Result, Timing, time};
use serde::{Deserialize, Serialize};

pub(super) struct Periodic {
    pub parts: Parts,
    pub grid: Grid,
    /// The most empty windows in a row to emit for a key; 0 without `fill`.
    pub max_fill: usize,
    /// Whether to fill before the first tuple, which is possible only without keys.
    pub fills_from_start: bool,
    /// Whether a window stays open for the tuples that are stamped with its end, since `increase` takes those. It then emits
    /// a millisecond behind its clock.
    pub waits_at_end: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct OpenWindows {
    /// The next window to close. None while the key has no timer, and is kept only for what it carries.
    window: Option<i64>,
    /// The pane and stamp of its newest tuple.
    newest: Option<(i64, i64)>,
    /// How many empty windows in a row it has emitted.
    filled: usize,
    accumulators: Accumulators,
}

impl OpenWindows {
    fn has_tuples_in(&self, window: i64) -> bool {
        self.newest.is_some_and(|(pane, _)| pane >= window)
    }
}

/// Which windows are over.
#[derive(Clone, Copy)]
enum Closing {
    /// Those whose last millisecond is at most this.
    Through(i64),
    /// The same, but the wall clock has jumped there. The empty windows on the way never came.
    Skipped(i64),
    /// All that have begun, since a signal has ended the input at this time.
    CutAt(i64),
}

impl Periodic {
    fn await_window(&mut self, window: i64, id: Id, table: &mut Table<OpenWindows>) {
        table.get_mut(id).window = Some(window);
        let end = self.grid.edges(window).end;
        table.set_timer(id, closing(end + i64::from(self.waits_at_end)));
    }

    #[inline]
    fn waits_for(&mut self, ts: i64) -> bool {
        self.waits_at_end && self.grid.around(ts).since == ts
    }

    /// Emits a tuple that has just been added, with its window's results so far.
    #[inline(never)]
    fn emit_running(&mut self, tuple: Tuple<'_>, id: Id, table: &mut Table<OpenWindows>, out: &mut Output) {
        let Parts { reader, functions, layout, .. } = &mut self.parts;
        let window = self.grid.around(tuple.ts()).pane;
        let stamps = self.grid.edges(window);
        let edges = self.grid.shown(stamps);
        let accumulators = &mut table.get_mut(id).accumulators;
        accumulators.evict_before(functions, window);
        accumulators.results(functions, edges.start..tuple.ts().min(horizon(out)), &mut layout.results);
        layout.emit_extended(&reader.read(tuple), edges, out);
    }

    /// Takes a tuple that is on time, and gives its key's row.
    #[inline(always)]
    fn add(&mut self, tuple: Tuple<'_>, table: &mut Table<OpenWindows>, out: &mut Output) -> Id {
        let (ts, row) = (tuple.ts(), self.parts.reader.read(tuple));
        let around = self.grid.around(ts);
        let id = table.entry(self.parts.key.of(&row));
        if table.may_have_lost(id) {
            note_loss(&mut self.grid, &self.parts.functions, id, table, out);
        }
        let open = table.get_mut(id);
        (open.newest, open.filled) = (Some((around.pane, ts)), 0);
        open.accumulators.add(
            &self.parts.functions,
            &row,
            Moment { ts, pane: around.pane, horizon: horizon(out) },
            out,
        );
        if open.window.is_none() {
            self.await_window(around.first, id, table);
        }
        id
    }

    /// Takes a tuple that lies on an edge. The growth that it shows goes to the windows before the edge, of which those that end
    /// there then close. The other functions take it after that, as usual.
    #[cold]
    fn add_on_edge(&mut self, tuple: Tuple<'_>, table: &mut Table<OpenWindows>, out: &mut Output) -> Id {
        let ts = tuple.ts();
        let before = self.grid.around(ts - 1);
        let row = self.parts.reader.read(tuple);
        let id = table.entry(self.parts.key.of(&row));
        if table.may_have_lost(id) {
            note_loss(&mut self.grid, &self.parts.functions, id, table, out);
        }
        let open = table.get_mut(id);
        // For a second tuple with this stamp, those windows have closed.
        let is_first = open.newest.is_none_or(|(_, newest)| newest < ts);
        let goes_before = |call: &Call| is_first && call.function == Function::Increase;
        let growth = |open: &mut OpenWindows| -> f64 {
            open.accumulators.counters().filter_map(|counter| counter.total()).sum()
        };
        let so_far = growth(open);
        let at = Moment { ts, pane: before.pane, horizon: horizon(out) };
        open.accumulators.add_to(goes_before, &self.parts.functions, &row, at, out);
        if growth(open) > so_far {
            open.newest = Some((before.pane, ts));
            open.window.get_or_insert(before.first);
        }
        out.one_ms_earlier(|out| self.close(Closing::Through(ts - 1), id, table, out));

        let after = self.grid.around(ts);
        let row = self.parts.reader.read(tuple);
        let open = table.get_mut(id);
        open.newest = Some((after.pane, ts));
        open.filled = 0;
        let at = Moment { pane: after.pane, ..at };
        open.accumulators.add_to(|call| !goes_before(call), &self.parts.functions, &row, at, out);
        if open.window.is_none() {
            self.await_window(after.first, id, table);
        }
        id
    }

    /// Adds a tuple that is behind the clock to the windows that hold it and are still open.
    #[cold]
    fn add_late(&mut self, tuple: Tuple<'_>, table: &mut Table<OpenWindows>, out: &mut Output) -> Id {
        let ts = tuple.ts();
        let row = self.parts.reader.read(tuple);
        let first_open = self.grid.around(out.clock().next_stamp()).first;
        let at = Moment { ts, pane: self.grid.around(ts).pane, horizon: horizon(out) };
        let id = table.entry(self.parts.key.of(&row));
        if table.may_have_lost(id) {
            note_loss(&mut self.grid, &self.parts.functions, id, table, out);
        }
        let open = table.get_mut(id);
        open.filled = 0;
        if open.newest.is_some_and(|(_, newest)| ts < newest) {
            open.accumulators.insert(&self.parts.functions, &row, at, out);
        } else {
            open.newest = Some((at.pane, ts));
            open.accumulators.add(&self.parts.functions, &row, at, out);
        }
        if open.window.is_none() {
            self.await_window(first_open, id, table);
        }
        id
    }

    /// Emits the windows of a key that are over. Where the calendar bends, several end at once.
    fn close(&mut self, how: Closing, id: Id, table: &mut Table<OpenWindows>, out: &mut Output) {
        let Parts { reader, functions, layout, .. } = &mut self.parts;
        let (key, open) = table.key_and_state(id);
        let Some(mut window) = open.window.take() else { return };
        while open.has_tuples_in(window) || self.max_fill > 0 {
            let stamps = self.grid.edges(window);
            let mut edges = self.grid.shown(stamps.clone());
            match how {
                Closing::Through(last) | Closing::Skipped(last) if closing(stamps.end).ms() > last => {
                    return self.await_window(window, id, table);
                }
                Closing::Skipped(last) if !open.has_tuples_in(window) => {
                    window = self.grid.around(last + 1).first;
                    open.accumulators.move_on(functions, window);
                    continue;
                }
                // A tuple of this very millisecond still needs its window.
                Closing::CutAt(now) => edges.end = edges.end.min(now.max(edges.start + 1)),
                _ => {}
            }
            if !open.has_tuples_in(window) {
                if edges.start >= horizon(out) {
                    break;
                }
                if open.filled >= self.max_fill {
                    warn_of_gap(self.max_fill, edges.start, out);
                    break;
                }
                open.filled += 1;
            }
            if !edges.is_empty() {
                open.accumulators.evict_before(functions, window);
                let last_stamp = edges.end - 1 + self.grid.lag();
                for counter in open.accumulators.counters() {
                    let when = When { ts: edges.end.min(horizon(out)), pane: self.grid.around(last_stamp).pane };
                    counter.end_window(when, horizon(out) <= last_stamp || matches!(how, Closing::CutAt(_)));
                }
                open.accumulators.results(functions, edges.start..edges.end.min(horizon(out)), &mut layout.results);
                match layout.emits {
                    Emits::Windows if open.has_tuples_in(window) => layout.write_window(out.emit(0), key, edges),
                    Emits::Windows => layout.write_window(out.emit_missed(0), key, edges),
                    Emits::Rows | Emits::Ranks => layout.emit_kept(&open.accumulators, reader, edges, out.now(), out),
                    Emits::Running => {}
                }
            }
            window += 1;
            open.accumulators.move_on(functions, window);
        }
        if functions.carries() {
            table.clear_timer(id);
        } else {
            table.remove(id);
        }
    }
}

/// Makes the results of a new row null in the windows for which its key has lost state.
#[cold]
fn note_loss(grid: &mut Grid, functions: &Functions, id: Id, table: &mut Table<OpenWindows>, out: &Output) {
    let now = out.clock().ms();
    let first_open = grid.around(now).first;
    let since = if functions.carries() { time::MIN } else { grid.edges(first_open).start };
    if let Some(lost) = table.last_loss(id, now, since) {
        table.get_mut(id).accumulators.miss_up_to(functions, grid.around(lost).pane);
    }
}

#[cold]
fn warn_of_gap(limit: usize, start: i64, out: &Output) {
    out.reporter().warn("unfilled", || {
        let from = time::to_iso(start);
        format!("{limit} windows in a row were empty, so the gap from {from} is not filled; check the stamps, or raise `max_fill`")
    });
}

impl Operator for Periodic {
    type State = OpenWindows;
    const ASKS_FOR_LOSSES: bool = true;

    fn timing(&self) -> Timing {
        Timing::Windows
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        if context.timeline.expects_late_tuples() {
            self.parts.functions.keep_stamps();
        }
        let lacks_its_end = self.grid.lag() == 0;
        self.waits_at_end =
            lacks_its_end && self.parts.functions.has_counters() && context.timeline.can_wait_for_ties();
        Ok(())
    }

    fn emits_before(&mut self, ts: i64) -> bool {
        self.parts.layout.emits != Emits::Running && self.waits_for(ts)
    }

    fn finish(&mut self, table: &mut Table<OpenWindows>, out: &mut Output) -> Result<()> {
        if self.parts.functions.has_counters() {
            for id in table.ids() {
                table.get_mut(id).accumulators.counters().for_each(|counter| counter.finish(out));
            }
        }
        Ok(())
    }

    fn takes_late(&mut self, _: usize, tuple: Tuple<'_>, table: &Table<OpenWindows>, out: &Output) -> bool {
        let last_window = self.grid.around(tuple.ts()).pane;
        let end = self.grid.edges(last_window).end;
        let key = self.parts.key.of(&self.parts.reader.read(tuple));
        let newest = table.find(key).and_then(|id| table.get(id).newest);
        let is_newest = newest.is_none_or(|(_, newest)| tuple.ts() >= newest);
        closing(end) > out.clock() && (is_newest || self.parts.functions.take_any_order())
    }

    fn interrupt(&mut self, table: &mut Table<OpenWindows>, out: &mut Output) -> Result<()> {
        // Closing a key removes no other, so the remaining ids stay good.
        for id in table.ids() {
            self.close(Closing::CutAt(out.now()), id, table, out);
        }
        Ok(())
    }

    fn begin(&mut self, table: &mut Table<OpenWindows>, out: &mut Output) -> Result<()> {
        if self.fills_from_start && table.is_empty() && out.now() > time::MIN {
            let (id, first) = (table.entry(&[]), self.grid.around(out.now()).first);
            self.await_window(first, id, table);
        }
        Ok(())
    }

    #[inline]
    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<OpenWindows>, out: &mut Output) -> Result<()> {
        let id = if tuple.ts() < out.clock().next_stamp() && out.timeline().expects_late_tuples() {
            self.add_late(tuple, table, out)
        } else if self.waits_for(tuple.ts()) {
            self.add_on_edge(tuple, table, out)
        } else {
            self.add(tuple, table, out)
        };
        if self.parts.layout.emits == Emits::Running {
            self.emit_running(tuple, id, table, out);
        }
        Ok(())
    }

    fn reading_fields(&self) -> Option<&ReadingFields> {
        self.parts.reading_fields.as_ref().filter(|_| self.parts.layout.emits == Emits::Windows)
    }

    #[inline(always)]
    fn reading(&mut self, tuple: Tuple<'_>, value: f64, open: &mut OpenWindows, _: &mut Output) -> bool {
        let ts = tuple.ts();
        let pane = self.grid.around(ts).pane;
        let is_taken = open.window.is_some() && open.accumulators.add_float(&self.parts.functions, value, pane);
        if is_taken {
            (open.newest, open.filled) = (Some((pane, ts)), 0);
        }
        is_taken
    }

    #[inline]
    fn foresee<'a>(&'a mut self, _: usize, tuple: Tuple<'a>) -> Option<&'a [u8]> {
        Some(self.parts.key.of(&self.parts.reader.read(tuple)))
    }

    #[inline]
    fn touch(open: &OpenWindows) {
        open.accumulators.touch();
    }

    fn timer(&mut self, id: Id, table: &mut Table<OpenWindows>, out: &mut Output) -> Result<()> {
        if self.waits_at_end {
            out.one_ms_earlier(|out| self.close(Closing::Through(out.now()), id, table, out));
        } else {
            self.close(Closing::Through(out.now()), id, table, out);
        }
        Ok(())
    }

    /// When the clock is set forward, open windows keep their dates, and any that it has passed close at once. They move with
    /// the clock if it goes back, or if it had never been set and their dates mean nothing.
    fn step(&mut self, delta: i64, table: &mut Table<OpenWindows>, out: &mut Output) -> Result<()> {
        let now = out.now();
        let (was, pane) = (self.grid.around(now - delta).pane, self.grid.around(now).pane);
        let is_short = (0..self.grid.nominal_step()).contains(&delta);
        let keeps_dates = is_short || (delta > 0 && now - delta >= FIRST_PLAUSIBLE_TIME);
        let how = if is_short { Closing::Through(now - 1) } else { Closing::Skipped(now - 1) };
        let panes = if keeps_dates { 0 } else { pane - was };
        // Closing a key removes no other, so the remaining ids stay good.
        for id in table.ids() {
            let open = table.get_mut(id);
            let window = open.window.unwrap_or(was);
            let edges = self.grid.edges(window + panes).start - self.grid.edges(window).start;
            open.accumulators.shift(Shift { now, pane, delta, panes, edges });
            open.window = open.window.map(|window| window + panes);
            open.newest = open.newest.map(|(pane, ts)| (pane + panes, ts + delta));
            self.close(how, id, table, out);
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<OpenWindows>, edit: &Edit<'_>) {
        let places = self.parts.functions.places_in(&old.parts.functions);
        for id in table.ids() {
            let open = table.get_mut(id);
            open.accumulators.take_over(&self.parts.functions, &places, open.newest.map(|(pane, _)| pane));
            open.accumulators.convert_tuples(old.parts.reader.schema(), self.parts.reader.schema());
            if let Some(window) = open.window.filter(|_| self.waits_at_end != old.waits_at_end) {
                self.await_window(window, id, table);
            }
        }
        let clock = edit.out.clock();
        if self.fills_from_start && !old.fills_from_start && clock > Clock::START {
            let id = table.entry(&[]);
            if table.get(id).window.is_none() {
                let first = self.grid.around(clock.next_stamp() - edit.out.timeline().grace()).first;
                self.await_window(first, id, table);
            }
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<OpenWindows>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        event.apply(self, table, out)?;
        match event {
            Event::Tuple(_, tuple) => {
                let first = self.grid.around(tuple.ts()).first;
                let edges = self.grid.shown(self.grid.work_out_edges(first));
                let window = format!("the window from {} to {}", remark.time(edges.start), remark.time(edges.end));
                self.parts.explain_tuple(tuple, &window, remark);
            }
            Event::Timer(_) if remark.has_emitted(out) => remark.say("the window closed"),
            Event::Timer(_) | Event::Standing(_) => {}
        }
        Ok(())
    }

    fn describe(&self, key: &[u8], open: &OpenWindows) -> serde_json::Value {
        let edges = open.window.map(|window| self.grid.shown(self.grid.work_out_edges(window)));
        let newest = open.newest.map_or(time::MIN, |(_, ts)| ts);
        let start = edges.as_ref().map_or(newest, |edges| edges.start);
        self.parts.layout.describe_accumulators(key, edges, (&self.parts.functions, &open.accumulators), start..newest)
    }
}
