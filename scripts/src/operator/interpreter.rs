//! One sandboxed Lua interpreter with a script loaded, and the functions that the script can call.

use super::data::{self, Entries, VALUE_BYTES};
use super::stopwatch::Stopwatch;
use dsm_runtime::{Interrupter, Schema, Value, time};
use mlua::chunk::ChunkMode;
use mlua::{
    Error, Function, HookTriggers, Lua, LuaOptions, LuaString, Result, StdLib, Table, Value as LuaValue, VmState,
};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

const MAX_EMITTED: usize = 10_000;
const MAX_TIMERS: usize = 64;
const MAX_TIMER_NAME: usize = 256;
const MAX_PRINTED: usize = 100;
const MAX_LINE: usize = 4096;
/// A call is not interrupted before it has taken this much CPU time.
const ALWAYS_GRANTED: Duration = Duration::from_millis(10);

pub struct Script {
    pub name: String,
    pub text: String,
    pub output: Schema,
    pub timeout: Duration,
    pub memory: usize,
}

impl Script {
    /// An error in one line that names the script. Lua gives a message, its place and its traceback only as one text, and
    /// leaves out the place of some errors.
    pub fn explain(&self, error: &Error) -> String {
        let text = match error {
            Error::CallbackError { cause, .. } => return self.explain(cause),
            Error::MemoryError(_) => format!("it needs more than `max_memory`, {} MiB", self.memory >> 20),
            Error::RuntimeError(message) | Error::SyntaxError { message, .. } => message.clone(),
            other => other.to_string(),
        };
        let text: String = text.lines().next().unwrap_or_default().chars().take(MAX_LINE).collect();
        if text.starts_with(&self.name) { text } else { format!("{}: {text}", self.name) }
    }
}

/// Names with their due times, in the order that they fire.
pub type Timers = Vec<(String, i64)>;

/// What a call is given and what it asks for. Tuples and timers take effect only if it succeeds.
#[derive(Default)]
pub struct Call {
    pub now: i64,
    /// The output's fields, as a new table inherits them.
    pub base: Vec<Value<'static>>,
    pub timers: Timers,
    pub emitted: Vec<Vec<Value<'static>>>,
    pub printed: Vec<String>,
    given: Option<Table>,
    bytes: usize,
}

struct CallContext {
    call: RefCell<Call>,
    stopwatch: Cell<Stopwatch>,
    interrupter: RefCell<Option<Interrupter>>,
    is_interrupted: Cell<bool>,
    timeout: Duration,
    output: Schema,
    names: Vec<LuaString>,
    memory: usize,
}

impl CallContext {
    fn check_time(&self) -> Result<()> {
        dsm_runtime::heartbeat();
        let mut stopwatch = self.stopwatch.get();
        stopwatch.look();
        self.stopwatch.set(stopwatch);
        if stopwatch.used() > self.timeout {
            return Err(Error::runtime("it ran for longer than `timeout`"));
        }
        let is_due = || self.interrupter.borrow().as_ref().is_some_and(Interrupter::is_due);
        if self.is_interrupted.get() || (stopwatch.used() > ALWAYS_GRANTED && is_due()) {
            self.is_interrupted.set(true);
            return Err(Error::runtime("it was interrupted"));
        }
        Ok(())
    }

    fn emit(&self, value: &LuaValue) -> Result<()> {
        let LuaValue::Table(table) = value else {
            return Err(Error::runtime(format!("a tuple is a table, but this is a {}", value.type_name())));
        };
        let call = &mut *self.call.borrow_mut();
        if call.base.is_empty() {
            return Err(Error::runtime("`emit` works only in `on_tuple` and `on_timer`"));
        }
        if call.emitted.len() == MAX_EMITTED {
            return Err(Error::runtime(format!("one call can emit at most {MAX_EMITTED} tuples")));
        }
        let mut row =
            if call.given.as_ref() == Some(table) { vec![Value::Null; call.base.len()] } else { call.base.clone() };
        table.for_each(|key: LuaValue, value: LuaValue| {
            let LuaValue::String(key) = key else { return Err(Error::runtime("a tuple's keys are field names")) };
            let name = key.to_str()?;
            let Some(index) = self.output.index_of(&name) else {
                return Err(Error::runtime(format!("the field `{}` is not declared for the output", &*name)));
            };
            row[index] = data::from_lua(&value, &self.output.fields()[index])?;
            if index == 0 && row[0].as_int() != Some(call.now) {
                return Err(Error::runtime("`ts` cannot be set, since it orders the stream"));
            }
            Ok(())
        })?;
        call.bytes += row.iter().map(|value| VALUE_BYTES + value.size() - Value::Null.size()).sum::<usize>();
        if call.bytes > self.memory {
            return Err(Error::runtime("the tuples of one call take more than `max_memory`"));
        }
        call.emitted.push(row);
        Ok(())
    }

    fn set_timer(&self, name: String, seconds: f64) -> Result<()> {
        let call = &mut *self.call.borrow_mut();
        if call.base.is_empty() {
            return Err(Error::runtime("`set_timer` works only in `on_tuple` and `on_timer`"));
        }
        if !(0.001..=(time::MAX - call.now) as f64 / 1000.0).contains(&seconds) {
            return Err(Error::runtime("a timer must be at least 0.001 seconds ahead, and within the year 9999"));
        }
        call.timers.retain(|timer| timer.0 != name);
        if call.timers.len() == MAX_TIMERS || name.len() > MAX_TIMER_NAME {
            return Err(Error::runtime(format!(
                "a key can have {MAX_TIMERS} timers, with names of at most {MAX_TIMER_NAME} bytes"
            )));
        }
        let due = call.now + (seconds * 1000.0).round() as i64;
        call.timers.insert(call.timers.partition_point(|timer| timer.1 <= due), (name, due));
        Ok(())
    }

    fn print(&self, line: &LuaString) -> Result<()> {
        let printed = &mut self.call.borrow_mut().printed;
        let bytes = line.as_bytes();
        if printed.len() == MAX_PRINTED || bytes.len() > MAX_LINE {
            return Err(Error::runtime(format!("one call can print {MAX_PRINTED} lines of {MAX_LINE} bytes")));
        }
        printed.push(String::from_utf8_lossy(&bytes).into());
        Ok(())
    }
}

fn placed(place: &str, error: Error) -> Error {
    if let Error::RuntimeError(message) = error { Error::runtime(format!("{place}: {message}")) } else { error }
}

/// Puts the script's current line in front of an error.
fn here(lua: &Lua, name: &str, error: Error) -> Error {
    let line = (0..8).find_map(|level| {
        lua.inspect_stack(level, |frame| {
            frame.current_line().filter(|_| frame.source().source.is_some_and(|source| source.starts_with('@')))
        })?
    });
    match line {
        Some(line) => placed(&format!("{name}:{line}"), error),
        None => error,
    }
}

pub struct Interpreter {
    shared: Rc<CallContext>,
    name: String,
    on_tuple: Function,
    on_timer: Option<Function>,
    lua: Lua,
}

impl Interpreter {
    pub fn new(script: &Script) -> Result<Self> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8, LuaOptions::default())?;
        let shared = Rc::new(CallContext {
            call: RefCell::new(Call::default()),
            stopwatch: Cell::default(),
            interrupter: RefCell::default(),
            is_interrupted: Cell::new(false),
            timeout: script.timeout,
            output: script.output.clone(),
            names: script.output.names().map(|name| lua.create_string(name)).collect::<Result<_>>()?,
            memory: script.memory,
        });
        let host = lua.create_table()?;
        macro_rules! offer {
            ($name:literal, |$own:ident, $arguments:tt: $ty:ty| $body:expr) => {{
                let ($own, name) = (shared.clone(), script.name.clone());
                let function = move |lua: &Lua, $arguments: $ty| $body.map_err(|error| here(lua, &name, error));
                host.set($name, lua.create_function(function)?)?;
            }};
        }
        offer!("emit", |own, tuple: LuaValue| own.emit(&tuple));
        offer!("set_timer", |own, (name, seconds): (String, f64)| own.set_timer(name, seconds));
        offer!("cancel_timer", |own, timer: String| {
            own.call.borrow_mut().timers.retain(|set| set.0 != timer);
            Result::Ok(())
        });
        offer!("now", |own, (): ()| Result::Ok(own.call.borrow().now as f64 / 1000.0));
        offer!("print", |own, line: LuaString| own.print(&line));
        offer!("check_time", |own, (): ()| own.check_time());
        let name = script.name.clone();
        let refuse = move |lua: &Lua, reason: String| Err::<(), _>(here(lua, &name, Error::runtime(reason)));
        host.set("refuse", lua.create_function(refuse)?)?;
        let (environment, seal): (Table, Function) =
            lua.load(include_str!("sandbox.lua")).set_name("=sandbox").call(host)?;

        let own = shared.clone();
        let name = script.name.clone();
        lua.set_hook(HookTriggers::new().every_nth_instruction(200), move |lua, _| {
            own.check_time().map(|()| VmState::Continue).map_err(|error| here(lua, &name, error))
        })?;
        lua.set_memory_limit(script.memory)?;
        let chunk = lua.load(script.text.as_str()).set_name(format!("@{}", script.name)).set_mode(ChunkMode::Text);
        let returned: LuaValue = chunk.set_environment(environment).call(())?;
        let (on_tuple, on_timer) = seal.call(returned)?;
        Ok(Self { shared, name: script.name.clone(), on_tuple, on_timer, lua })
    }

    /// The record of the call to come, or of the last one.
    pub fn call(&self) -> std::cell::RefMut<'_, Call> {
        self.shared.call.borrow_mut()
    }

    /// Whether the last call was given up for the sake of its interrupter.
    pub fn was_interrupted(&self) -> bool {
        self.shared.is_interrupted.get()
    }

    /// Calls `on_timer` if a timer is named, or else `on_tuple`, and gives the new state.
    pub fn run(&self, timer: Option<&str>, state: &Entries, interrupter: Option<Interrupter>) -> Result<Entries> {
        self.shared.interrupter.replace(interrupter);
        self.shared.is_interrupted.set(false);
        let outcome = self.call_script(timer, state);
        self.shared.interrupter.take();
        outcome
    }

    fn call_script(&self, timer: Option<&str>, state: &Entries) -> Result<Entries> {
        let lua = &self.lua;
        let shared = &self.shared;
        shared.stopwatch.take();
        let fields = lua.create_table_with_capacity(0, shared.names.len())?;
        {
            let mut call = self.call();
            for ((name, field), value) in shared.names.iter().zip(shared.output.fields()).zip(&call.base) {
                if !value.is_null() {
                    fields.raw_set(name, data::to_lua(lua, value, field.ty)?)?;
                }
            }
            call.given = Some(fields.clone());
            call.bytes = 0;
        }
        let state = data::revive(lua, state)?;
        let (function, returned): (_, mlua::MultiValue) = match (timer, &self.on_timer) {
            (None, _) => (&self.on_tuple, self.on_tuple.call((fields, &state))?),
            (Some(name), Some(function)) => (function, function.call((name, &state, fields))?),
            (Some(_), None) => return Err(Error::runtime("a timer fired, but there is no function `on_timer`")),
        };
        let tuples = returned.iter().filter(|value| !matches!(value, LuaValue::Nil | LuaValue::Boolean(false)));
        let finished = tuples.into_iter().try_for_each(|tuple| shared.emit(tuple)).and_then(|()| data::capture(&state));
        finished.map_err(|error| {
            let line = function.info().line_defined.unwrap_or_default();
            placed(&format!("{}:{line}: when this function returned", self.name), error)
        })
    }
}
