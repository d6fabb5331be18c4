//! `batch` and `hopping` by time.

use super::accumulator::{Accumulators, Moment, Shift};
use super::grid::Grid;
use super::{Parts, closing, horizon};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Operator, Output, Result, Timing, time};
use serde::{Deserialize, Serialize};

pub(super) struct Periodic {
    pub parts: Parts,
    pub grid: Grid,
    /// The most empty windows in a row to emit for a key; 0 without `fill`.
    pub max_fill: usize,
    /// Whether to fill before the first tuple, which is possible only without keys.
    pub fills_from_start: bool,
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

impl Periodic {
    fn await_window(&mut self, window: i64, id: Id, table: &mut Table<OpenWindows>) {
        table.get_mut(id).window = Some(window);
        table.set_timer(id, closing(self.grid.edges(window).end));
    }

    /// Emits a key's windows whose last millisecond is at most `through`. Where the calendar bends, several end at once.
    fn close(&mut self, through: i64, id: Id, table: &mut Table<OpenWindows>, out: &mut Output) {
        let Parts { functions, layout, .. } = &mut self.parts;
        let (key, open) = table.key_and_state(id);
        let Some(mut window) = open.window.take() else { return };
        while open.has_tuples_in(window) || self.max_fill > 0 {
            let edges = self.grid.edges(window);
            if closing(edges.end).ms() > through {
                return self.await_window(window, id, table);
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
                open.accumulators.results(functions, edges.start..edges.end.min(horizon(out)), &mut layout.results);
                layout.write_window(out.emit(0), key, edges);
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

#[cold]
fn warn_of_gap(limit: usize, start: i64, out: &Output) {
    out.reporter().warn("unfilled", || {
        let from = time::to_iso(start);
        format!("{limit} windows in a row were empty, so the gap from {from} is not filled; check the stamps, or raise `max_fill`")
    });
}

impl Operator for Periodic {
    type State = OpenWindows;

    fn timing(&self) -> Timing {
        Timing::Windows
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
        let (ts, row) = (tuple.ts(), self.parts.reader.read(tuple));
        let around = self.grid.around(ts);
        let id = table.entry(self.parts.key.of(&row));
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
        Ok(())
    }

    #[inline]
    fn foresee<'a>(&'a mut self, _: usize, tuple: Tuple<'a>) -> Option<&'a [u8]> {
        Some(self.parts.key.of(&self.parts.reader.read(tuple)))
    }

    #[inline]
    fn touch(open: &OpenWindows) -> u64 {
        open.accumulators.touch()
    }

    fn timer(&mut self, id: Id, table: &mut Table<OpenWindows>, out: &mut Output) -> Result<()> {
        self.close(out.now(), id, table, out);
        Ok(())
    }

    /// Open windows move with the clock, to those around the new time. A short step forward is more likely a correction
    /// than a new date, so there they stay, and any that it has passed close at once.
    fn step(&mut self, delta: i64, table: &mut Table<OpenWindows>, out: &mut Output) -> Result<()> {
        let now = out.now();
        let (was, pane) = (self.grid.around(now - delta).pane, self.grid.around(now).pane);
        let panes = if (0..self.grid.nominal_step()).contains(&delta) { 0 } else { pane - was };
        // Closing a key removes no other, so the remaining ids stay good.
        for id in table.ids() {
            let open = table.get_mut(id);
            let window = open.window.unwrap_or(was);
            let edges = self.grid.edges(window + panes).start - self.grid.edges(window).start;
            open.accumulators.shift(Shift { now, pane, delta, panes, edges });
            open.window = open.window.map(|window| window + panes);
            open.newest = open.newest.map(|(pane, ts)| (pane + panes, ts + delta));
            self.close(now - 1, id, table, out);
        }
        Ok(())
    }

    fn describe(&self, key: &[u8], open: &OpenWindows) -> serde_json::Value {
        let edges = open.window.map(|window| self.grid.work_out_edges(window));
        let newest = open.newest.map_or(time::MIN, |(_, ts)| ts);
        let start = edges.as_ref().map_or(newest, |edges| edges.start);
        self.parts.layout.describe_accumulators(key, edges, (&self.parts.functions, &open.accumulators), start..newest)
    }
}
