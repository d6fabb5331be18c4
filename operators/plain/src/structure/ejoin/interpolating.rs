//! `ejoin` with `interpolate:`. A main tuple waits for each side's next tuple, and then leaves in order, under its own stamp.

use super::{Ejoin, Input, Latest, convert_sides, expiry, is_table_row, shift};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Freshness, Tuple, Writer, key_cells};
use dsm_runtime::{Clock, Edit, Operator, Output, Result, Timing, Type, time};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

pub(super) struct Interpolating {
    join: Ejoin,
    within: i64,
    /// The place and the key of each waiting tuple, by its number.
    order: BTreeMap<u64, (i64, Vec<u8>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeyState {
    latest: Latest,
    waiting: VecDeque<Waiting>,
    /// So many of the first wait only for their turn.
    ready: usize,
}

/// A main tuple, with each side's tuples around it.
#[derive(Serialize, Deserialize)]
struct Waiting {
    number: u64,
    place: i64,
    freshness: Freshness,
    main: Vec<u8>,
    before: Latest,
    after: Latest,
}

impl Waiting {
    fn ts(&self) -> i64 {
        Tuple::new(&self.main).ts()
    }

    fn awaits(&self, side: usize) -> bool {
        let before = &self.before[side];
        let has_earlier = !before.is_empty() && !is_table_row(before) && Tuple::new(before).ts() < self.ts();
        has_earlier && self.after[side].is_empty()
    }

    fn is_ready(&self) -> bool {
        !(0..self.before.len()).any(|side| self.awaits(side))
    }

    fn meet(&mut self, side: usize, tuple: Tuple<'_>, within: i64) {
        if !self.awaits(side) || tuple.ts() >= self.ts() + within {
            return;
        }
        if tuple.ts() > self.ts() {
            self.after[side] = tuple.bytes().to_vec();
        } else if tuple.ts() >= Tuple::new(&self.before[side]).ts() {
            self.before[side] = tuple.bytes().to_vec();
        }
    }
}

/// Writes one side's fields as of `ts`.
fn write_side(side: &mut Input, before: &[u8], after: &[u8], ts: i64, writer: &mut Writer<'_>) {
    let schema = side.reader.schema().clone();
    let row = (!before.is_empty()).then(|| side.reader.read(Tuple::new(before)));
    for &index in &side.added {
        let Some(row) = row else {
            writer.null();
            continue;
        };
        let is_between = schema.fields()[index].ty == Type::Float && !after.is_empty();
        let next = is_between.then(|| Tuple::new(after).cell(&schema, index).float()).flatten();
        match row.cell(index).float().zip(next) {
            Some((from, to)) => {
                let start = row.tuple().ts();
                let share = (ts - start) as f64 / (Tuple::new(after).ts() - start) as f64;
                writer.float(from + (to - from) * share)
            }
            None => writer.cell(row.cell(index)),
        };
    }
}

impl Interpolating {
    pub fn new(join: Ejoin, within: i64) -> Self {
        Self { join, within, order: BTreeMap::new() }
    }

    fn deadline(&self, waiting: &Waiting) -> Clock {
        Clock::before(waiting.ts() + self.within)
    }

    /// Sets a key's timer for its next deadline, or else for when its sides' tuples are too old. Removes a key that holds nothing.
    fn set_timer(&self, id: Id, table: &mut Table<KeyState>, out: &Output) {
        let state = table.get_mut(id);
        state.ready += state.waiting.range(state.ready..).take_while(|waiting| waiting.is_ready()).count();
        let state = table.get(id);
        let kept = state.latest.iter().filter(|tuple| !tuple.is_empty());
        match state.waiting.get(state.ready) {
            Some(waiting) => table.set_timer(id, self.deadline(waiting)),
            None if !state.waiting.is_empty() => table.clear_timer(id),
            None => match kept.map(|tuple| expiry(tuple, Some(self.within))).max() {
                Some(last) => table.set_timer(id, last.shifted(crate::kept_for_late_tuples(out))),
                None => drop(table.remove(id)),
            },
        }
    }

    /// Emits the waiting tuples in order, for as long as they may go.
    fn release(&mut self, table: &mut Table<KeyState>, out: &mut Output, may_go: impl Fn(&KeyState, i64) -> bool) {
        while let Some((&number, (place, key))) = self.order.first_key_value() {
            let is_first = |id: &Id| table.get(*id).waiting.front().is_some_and(|first| first.number == number);
            // `max_keys:` may have dropped its key.
            if let Some(id) = table.find(key).filter(is_first) {
                if !may_go(table.get(id), *place) {
                    return;
                }
                let state = table.get_mut(id);
                state.ready = state.ready.saturating_sub(1);
                if let Some(waiting) = state.waiting.pop_front() {
                    self.emit(&waiting, out);
                }
                self.set_timer(id, table, out);
            }
            self.order.pop_first();
        }
    }

    /// What lies past the final clock waits, since the end must be passed on before it.
    fn release_ready(&mut self, table: &mut Table<KeyState>, out: &mut Output) {
        let last = out.final_clock().unwrap_or(i64::MAX);
        self.release(table, out, |state, place| state.ready > 0 && place < last);
    }

    fn emit(&mut self, waiting: &Waiting, out: &mut Output) {
        let overdue = out.present() - out.now();
        let freshness = crate::overdue::with_age(waiting.freshness, |age| age.max(overdue));
        let mut writer = out.emit_held(0, waiting.ts(), waiting.place, freshness);
        writer.extend(Tuple::new(&waiting.main), self.join.inputs[0].reader.schema());
        for (index, side) in self.join.inputs[1..].iter_mut().enumerate() {
            write_side(side, &waiting.before[index], &waiting.after[index], waiting.ts(), &mut writer);
        }
    }
}

impl Operator for Interpolating {
    type State = KeyState;
    const TAKES_TABLES_AGAIN: bool = true;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<KeyState>, out: &mut Output) -> Result<()> {
        let sides = self.join.inputs.len() - 1;
        let Input { reader, key, .. } = &mut self.join.inputs[input];
        let key = key.of(&reader.read(tuple));
        if input > 0 && key_cells(key).any(|cell| cell.is_null()) {
            out.reporter().count("null key", 1);
            return Ok(());
        }
        let id = table.entry(key);
        let state = table.get_mut(id);
        state.latest.resize(sides, Vec::new());
        if let Some(side) = input.checked_sub(1) {
            super::keep_latest(tuple, &mut state.latest[side]);
            let unmet =
                state.waiting.range_mut(state.ready..).rev().take_while(|waiting| waiting.after[side].is_empty());
            unmet.for_each(|waiting| waiting.meet(side, tuple, self.within));
        } else {
            let is_young = |side: &Vec<u8>| expiry(side, Some(self.within)) > Clock::before(tuple.ts());
            let number = self.order.last_key_value().map_or(0, |(last, _)| last + 1);
            state.waiting.push_back(Waiting {
                number,
                place: out.place(),
                freshness: out.freshness(),
                main: tuple.bytes().to_vec(),
                before: state
                    .latest
                    .iter()
                    .map(|side| if is_young(side) { side.clone() } else { Vec::new() })
                    .collect(),
                after: vec![Vec::new(); sides],
            });
            self.order.insert(number, (out.place(), key.to_vec()));
        }
        self.set_timer(id, table, out);
        self.release_ready(table, out);
        Ok(())
    }

    fn takes_late(&mut self, input: usize, tuple: Tuple<'_>, table: &Table<KeyState>, out: &Output) -> bool {
        self.join.is_news(input, tuple, out, |key| table.find(key).map(|id| &table.get(id).latest))
    }

    fn timer(&mut self, id: Id, table: &mut Table<KeyState>, out: &mut Output) -> Result<()> {
        let state = table.get_mut(id);
        if state.waiting.is_empty() {
            table.remove(id);
            return Ok(());
        }
        state.ready +=
            state.waiting.range(state.ready..).take_while(|waiting| self.deadline(waiting) <= out.clock()).count();
        self.set_timer(id, table, out);
        self.release_ready(table, out);
        Ok(())
    }

    fn holds_back(&self) -> Option<i64> {
        self.order.first_key_value().map(|(_, (place, _))| *place)
    }

    fn let_go(&mut self, table: &mut Table<KeyState>, out: &mut Output) {
        let last = out.final_clock().unwrap_or(time::MAX);
        self.release(table, out, |_, place| place < last);
    }

    fn finish(&mut self, table: &mut Table<KeyState>, out: &mut Output) -> Result<()> {
        self.release(table, out, |_, _| true);
        Ok(())
    }

    fn can_lose(state: &KeyState) -> bool {
        state.waiting.is_empty()
    }

    fn restored(&mut self, table: &mut Table<KeyState>) {
        self.order.clear();
        for id in table.ids() {
            let entry = |waiting: &Waiting| (waiting.number, (waiting.place, table.key(id).to_vec()));
            self.order.extend(table.get(id).waiting.iter().map(entry));
        }
    }

    fn step(&mut self, delta: i64, table: &mut Table<KeyState>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            let state = table.get_mut(id);
            shift(&mut state.latest, delta);
            for waiting in &mut state.waiting {
                waiting.place += delta;
                shift(std::slice::from_mut(&mut waiting.main), delta);
                shift(&mut waiting.before, delta);
                shift(&mut waiting.after, delta);
            }
        }
        self.restored(table);
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<KeyState>, edit: &Edit<'_>) {
        let convert = |sides: &Latest| convert_sides(sides, &old.join, &self.join, edit);
        for id in table.ids() {
            let state = table.get_mut(id);
            state.latest = convert(&state.latest);
            for waiting in &mut state.waiting {
                waiting.before = convert(&waiting.before);
                waiting.after = convert(&waiting.after);
                let main = std::mem::take(&mut waiting.main);
                let from = old.join.inputs[0].reader.schema();
                Tuple::new(&main).convert(from, self.join.inputs[0].reader.schema(), &mut waiting.main);
            }
            // The side that it waited for may be gone, and only a timer can let it go.
            let is_ready = state.ready > 0 || state.waiting.front().is_some_and(Waiting::is_ready);
            self.set_timer(id, table, edit.out);
            if is_ready {
                table.set_timer(id, edit.out.clock());
            }
        }
    }

    fn forget_table(&mut self, input: usize, table: &mut Table<KeyState>, edit: &Edit<'_>) {
        for id in table.ids() {
            if is_table_row(&table.get(id).latest[input - 1]) {
                table.get_mut(id).latest[input - 1].clear();
                if table.get(id).waiting.is_empty() {
                    self.set_timer(id, table, edit.out);
                }
            }
        }
    }

    fn describe(&self, key: &[u8], state: &KeyState) -> serde_json::Value {
        let mut description = self.join.describe(key, &state.latest);
        description["waiting"] = state.waiting.len().into();
        description
    }
}
