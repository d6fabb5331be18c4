//! Stateful objects: each change ends a version and begins the next.

use super::Evaluation;
use super::frame::cell_at;
use super::outbox::{pack_field, pack_time};
use super::rows::{OPEN, Object, Row, Times, split_key};
use crate::program::{Change, ObjectType};
use dsm_runtime::state::Id;
use dsm_runtime::tuple::{Cell, Tuple, key_cells};
use dsm_runtime::{Schema, time};

/// How often to look again at versions that a running action keeps.
const PINNED_SWEEP: i64 = 60_000;

/// Why an object was not changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChangeError {
    NullKey,
    NoRoom,
}

impl ChangeError {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NullKey => "its key is null",
            Self::NoRoom => "there is no room for another object",
        }
    }
}

/// The key of an index's row for a version.
pub(super) fn index_key((digest, fields): &(u64, Vec<usize>), version: &[u8]) -> Vec<u8> {
    let mut key = digest.to_le_bytes().to_vec();
    fields.iter().for_each(|&field| cell_at(version, field).pack(&mut key));
    key
}

impl Evaluation<'_> {
    pub(super) fn feed(&mut self, state: &ObjectType, sources: &[Option<usize>], tuple: Tuple<'_>, schema: &Schema) {
        let mut fields = self.memory.outbox.buffer();
        for (source, column) in sources.iter().zip(&self.program.kinds[state.kind].columns[1..]) {
            pack_field(source.map_or(Cell::NULL, |source| tuple.cell(schema, source)), column.ty, &mut fields);
        }
        if let Err(error @ ChangeError::NullKey) = self.change(state, Change::Write, &fields) {
            self.out
                .reporter()
                .warn("null key", || format!("a tuple for `{}` was skipped: {}", state.name, error.reason()));
        }
        self.memory.outbox.recycle(fields);
    }

    /// `fields` has a cell for each of the state's, and a null changes nothing.
    pub(super) fn change(&mut self, state: &ObjectType, change: Change, fields: &[u8]) -> Result<(), ChangeError> {
        let columns = &self.program.kinds[state.kind].columns;
        let key = &mut self.memory.key;
        super::rows::write_key(key, state.digest, &[]);
        for &at in &state.key {
            pack_field(
                Some(cell_at(fields, at - 1)).filter(|cell| !cell.is_null()).ok_or(ChangeError::NullKey)?,
                columns[at].ty,
                key,
            );
        }
        let id = match self.table.find(key) {
            Some(id) => self.table.mark_used(id),
            None if change == Change::Terminate => return Ok(()),
            None if self.has_room() => self.table.entry(&self.memory.key),
            None => return Err(ChangeError::NoRoom),
        };
        let turn = self.next_turn();
        let mut object = match std::mem::take(self.table.get_mut(id)) {
            Row::Object(object) => object,
            _ => Object { serial: turn, ..Object::default() },
        };
        let mut version = self.memory.outbox.buffer();
        let old = object.current.first();
        let left_alone = if old.is_some() && self.is_rereading() { self.fields_of_rules(state) } else { Vec::new() };
        // A row of a table that is read again replaces the current version from that one's beginning.
        let now = old.map_or(self.now, |(times, _)| self.now.max(times.at[0]));
        pack_time(self.out.now(), &mut version);
        let start = version.len();
        let mut before = key_cells(old.map_or(&[], |(_, cells)| cells)).skip(1);
        for (at, (given, column)) in key_cells(fields).zip(&columns[1..]).enumerate() {
            let kept = before.next().unwrap_or(Cell::NULL);
            let keeps = given.is_null() || change == Change::Terminate || left_alone.get(at) == Some(&true);
            pack_field(if keeps { kept } else { given }, column.ty, &mut version);
        }
        drop(before);
        let entailed = match change {
            Change::Write => Some(usize::from(old.is_some())),
            Change::Terminate => old.map(|_| 2),
        };
        if let Some((times, cells)) = old {
            object.past.push(Times { at: [times.at[0], now], ..times }, cells);
            object.current.pop();
        }
        let times = Times { at: [now, OPEN], turns: [turn; 2] };
        let fill = |cells: &mut Vec<u8>| cells.extend_from_slice(&version[start..]);
        if change == Change::Write {
            object.current.push(times, &version);
        }
        let serial = object.serial;
        *self.table.get_mut(id) = Row::Object(object);
        // A lookup table is there before all time, so nothing happens when it is filled.
        if let Some(entailed) = entailed.filter(|_| self.out.now() > time::MIN) {
            if change == Change::Write {
                self.memory.outbox.publish(self.program, state.kind, times, self.out, fill);
            }
            self.memory.outbox.publish(
                self.program,
                state.changes[entailed],
                Times::instant(self.now, 0),
                self.out,
                fill,
            );
        }
        let key = (!state.indexes.is_empty() && change == Change::Write).then(|| self.table.key(id).to_vec());
        key.iter().for_each(|key| self.index_version(state, key, serial, &version));
        // At the limit of keys, a new row can push out an old one.
        key.map_or(Some(id), |key| self.table.find(&key)).into_iter().for_each(|id| self.forget_versions(id));
        self.memory.outbox.recycle(version);
        Ok(())
    }

    pub(super) fn index_version(&mut self, state: &ObjectType, key: &[u8], serial: u64, version: &[u8]) {
        state.indexes.iter().for_each(|index| self.add_member(&index_key(index, version), serial, key.to_vec()));
    }

    /// The earliest end that a version can have and still be reached, and when to ask again at the latest.
    fn horizon(&self, state: &ObjectType) -> (i64, i64) {
        let oldest = |(index, back): &(u64, i64)| {
            let Row::Members(ids) = self.table.get(self.table.find(&index.to_le_bytes())?) else { return None };
            let key = [&super::rows::INSTANCE.to_le_bytes(), ids.values().next()?.as_slice()].concat();
            if let Row::Instance(instance) = self.table.get(self.table.find(&key)?) {
                Some(instance.started - back)
            } else {
                None
            }
        };
        let history = state.history.map(|history| state.pins.iter().map(|(_, back)| *back).fold(history, i64::max));
        let by_time = history.map_or(i64::MAX, |history| self.now - history);
        match state.pins.iter().filter_map(oldest).min().filter(|&pinned| pinned < by_time) {
            Some(pinned) => (pinned, PINNED_SWEEP),
            None => (by_time, history.unwrap_or(0)),
        }
    }

    pub(super) fn forget_versions(&mut self, id: Id) {
        let Some(state) = self.program.state(split_key(self.table.key(id)).0) else { return };
        let (horizon, wait) = self.horizon(state);
        let limit = self.memory.max_events;
        let Row::Object(Object { serial, past, current }) = self.table.get_mut(id) else { return };
        let serial = *serial;
        let mut unlisted = Vec::new();
        while let Some((times, version)) = past.first().filter(|(times, _)| times.end() < horizon || past.len() > limit)
        {
            for index in &state.indexes {
                let key = index_key(index, version);
                let mut others = current.iter().chain(past.iter().skip(1));
                unlisted.extend(others.all(|(_, other)| index_key(index, other) != key).then_some(key));
            }
            if times.end() >= horizon {
                super::storing::overflow(self.out, limit);
            }
            past.pop();
        }
        match (past.len(), current.len()) {
            (0, 0) => drop(self.table.remove(id)),
            (1.., _) if self.table.timer(id).is_none() => self.set_timer(id, 2 * (self.now + wait + 1)),
            _ => {}
        }
        unlisted.iter().for_each(|key| self.remove_member(key, serial));
    }
}
