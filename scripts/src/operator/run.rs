//! The running operator: it keeps each key's state and timers, and lends them to the script for one call.

use super::data::{self, Entries};
use super::interpreter::{Interpreter, Script, Timers};
use super::memory::{Share, StateMemory};
use super::overdue::OverdueTimers;
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Key, Origin, Reader, Tuple, key_cells};
use dsm_runtime::{Clock, Error, Operator, Output, Result, Schema, Timing, Value, time};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

/// Between two tuples of a key, its timers can fire once in this many milliseconds of the stream's time, and
/// [`TIMER_BURST`] times more. Otherwise a short timer that sets itself again would take days to cross a gap in the data.
const TIMER_SPACING: i64 = 100;
const TIMER_BURST: i64 = 100_000;

thread_local! {
    /// An interpreter cannot change threads, and an operator can. All that must last is in the table, so each thread
    /// makes its own.
    static MACHINES: RefCell<Vec<(Weak<Script>, Rc<Interpreter>)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default, Serialize, Deserialize)]
pub struct KeyState {
    data: Entries,
    /// The row's timer is set for the first.
    timers: Timers,
    /// When the timers that have fired since the key's last tuple would have ended, had they kept their spacing.
    paced: Option<i64>,
    #[serde(skip)]
    share: Share,
}

/// What a key's state and timers count towards `max_memory`.
fn size(data: &Entries, timers: &Timers) -> usize {
    data::size(data) + timers.iter().map(|(name, _)| data::VALUE_BYTES + name.len()).sum::<usize>()
}

pub struct LuaOperator {
    script: Arc<Script>,
    reader: Reader,
    key: Key,
    overdue: OverdueTimers,
    memory: StateMemory,
}

impl LuaOperator {
    pub fn new(script: Script, input: Schema, key: Key) -> Self {
        Self {
            memory: StateMemory::default(),
            script: Arc::new(script),
            reader: Reader::new(&input),
            key,
            overdue: OverdueTimers::default(),
        }
    }

    fn interpreter(&self) -> Result<Rc<Interpreter>> {
        MACHINES.with_borrow_mut(|machines| {
            if let Some((_, interpreter)) =
                machines.iter().find(|(owner, _)| owner.as_ptr() == Arc::as_ptr(&self.script))
            {
                return Ok(interpreter.clone());
            }
            machines.retain(|(owner, _)| owner.strong_count() > 0);
            let interpreter =
                Rc::new(Interpreter::new(&self.script).map_err(|error| Error::new(self.script.explain(&error)))?);
            machines.push((Arc::downgrade(&self.script), interpreter.clone()));
            Ok(interpreter)
        })
    }

    /// Makes one call. If the script fails, the state stays as it was and the reason is given. So it does if the call
    /// is interrupted, and then its tuple is put back.
    fn call<'a>(
        &mut self,
        timer: Option<&str>,
        fields: impl Iterator<Item = (usize, Value<'a>)>,
        given: Option<Tuple<'_>>,
        state: &mut KeyState,
        out: &mut Output,
    ) -> Result<Option<String>> {
        let interpreter = self.interpreter()?;
        {
            let mut call = interpreter.call();
            call.now = out.now();
            call.timers.clone_from(&state.timers);
            call.emitted.clear();
            call.base.clear();
            call.base.resize(self.script.output.fields().len(), Value::Null);
            call.base[0] = Value::time(out.now());
            fields.for_each(|(index, value)| call.base[index] = value.into_owned());
        }
        let interrupter = out.interrupter().filter(|_| timer.is_none()).cloned();
        let result = interpreter.run(timer, &state.data, interrupter);
        let mut call = interpreter.call();
        if interpreter.was_interrupted() {
            call.printed.clear();
            out.put_back();
            return Ok(None);
        }
        for line in call.printed.drain(..) {
            out.reporter().log(&format!("{}: {line}", self.script.name));
        }
        let data = match result {
            Ok(data) => data,
            Err(error) => return Ok(Some(self.script.explain(&error))),
        };
        let bytes = size(&data, &call.timers);
        if !self.memory.has_room(&state.share, bytes, self.script.memory) {
            let Script { name, memory, .. } = &*self.script;
            return Ok(Some(format!(
                "{name}: the state of all keys needs more than `max_memory`, {} MiB",
                memory >> 20
            )));
        }
        self.memory.resize(&mut state.share, bytes);
        state.data = data;
        std::mem::swap(&mut state.timers, &mut call.timers);
        for row in call.emitted.drain(..) {
            let mut writer = out.emit(0);
            let input = self.reader.schema();
            for (index, value) in row.iter().enumerate().skip(1) {
                // A script sees what is unknown as nil. If it leaves that so, the field stays unknown.
                match given.filter(|_| value.is_null() && index < input.fields().len()) {
                    Some(tuple) => writer.null_like(tuple.cell(input, index)),
                    None => writer.push(value),
                };
            }
        }
        Ok(None)
    }
}

/// Sets the row's timer, or removes a row that holds nothing.
fn settle(id: Id, table: &mut Table<KeyState>) {
    let state = table.get(id);
    match state.timers.first() {
        Some(&(_, due)) => table.set_timer(id, Clock::before(due)),
        None if state.data.is_empty() => drop(table.remove(id)),
        None => table.clear_timer(id),
    }
}

impl Operator for LuaOperator {
    type State = KeyState;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<KeyState>, out: &mut Output) -> Result<()> {
        let input = &self.reader.schema().clone();
        let id = table.entry(self.key.of(&self.reader.read(tuple)));
        table.get_mut(id).paced = None;
        self.overdue.forget(table.key(id));
        let failure = self.call(None, tuple.values(input).enumerate(), Some(tuple), table.get_mut(id), out)?;
        settle(id, table);
        failure.map_or(Ok(()), |reason| out.reject(tuple, input, &reason))
    }

    fn timer(&mut self, id: Id, table: &mut Table<KeyState>, out: &mut Output) -> Result<()> {
        let (key, state) = table.key_and_state(id);
        let (name, _) = state.timers.remove(0);
        let before = if out.now() < out.present() { state.timers.clone() } else { Timers::new() };
        let paced = *state.paced.insert(state.paced.unwrap_or(i64::MIN).max(out.now()) + TIMER_SPACING);
        let failure = if paced - out.now() > TIMER_BURST * TIMER_SPACING {
            state.timers.clear();
            Some(format!(
                "{}: this key's timers are cancelled: with no tuple, they fired {TIMER_BURST} times more than once in \
                 {TIMER_SPACING} ms",
                self.script.name
            ))
        } else {
            let values = key_cells(key).zip(self.key.fields()).map(|(cell, field)| cell.value(field.ty));
            let fields: Vec<_> = self.key.indexes().iter().copied().zip(values).collect();
            self.call(Some(&name), fields.into_iter(), None, state, out)?
        };
        self.overdue.skip_repeats(key, &name, &before, &mut state.timers, out);
        if let Some(reason) = failure {
            let raw = serde_json::json!({"timer": name, "key": self.key.to_json(key)}).to_string();
            out.reporter().reject(&Origin { source: out.reporter().name().into(), line: None, raw }, &reason)?;
        }
        settle(id, table);
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<KeyState>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        self.overdue.step(delta);
        for id in table.ids() {
            let KeyState { timers, paced, .. } = table.get_mut(id);
            timers.iter_mut().map(|timer| &mut timer.1).chain(paced).for_each(|time| *time += delta);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(if self.overdue.is_empty() { Vec::new() } else { postcard::to_stdvec(&self.overdue)? })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        if !saved.is_empty() {
            self.overdue = postcard::from_bytes(saved)?;
        }
        Ok(())
    }

    fn restored(&mut self, table: &mut Table<KeyState>) {
        for id in table.ids() {
            let KeyState { data, timers, share, .. } = table.get_mut(id);
            self.memory.resize(share, size(data, timers));
            // In the state of 0.1.0, a timer waits until after the tuples of its millisecond.
            if let Some(due) = table.timer(id).filter(|due| *due == Clock::after(due.ms())) {
                table.set_timer(id, Clock::before(due.ms()));
            }
        }
    }

    fn describe(&self, key: &[u8], state: &KeyState) -> Json {
        let timers = state.timers.iter().map(|(name, due)| (name.clone(), time::to_iso(*due).into())).collect();
        serde_json::json!({"key": self.key.to_json(key), "state": data::to_json(&state.data), "timers": Json::Object(timers)})
    }
}
