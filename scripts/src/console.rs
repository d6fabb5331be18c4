//! A Lua state that edits a running network.

use crate::convert::raise;
use crate::describe::MAX_MEMORY;
use crate::session::Session;
use crate::{Host, ScriptError, interrupt, module};
use dsm_runtime::Catalogue;
use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, MultiValue, Table};
use std::rc::Rc;

/// Why code did not run to its end.
#[derive(Debug)]
pub enum EvalError {
    /// More lines could complete it. None of it has run.
    Incomplete(ScriptError),
    /// It is wrong, or was interrupted.
    Failed(ScriptError),
}

/// One person's console. Its globals are its own.
pub struct Console {
    lua: Lua,
    show: Function,
    complete: Function,
}

impl Console {
    /// A console on the host's network.
    pub fn new(host: Rc<dyn Host>, catalogue: &Catalogue) -> Result<Self, ScriptError> {
        let lua = Lua::new();
        lua.set_memory_limit(MAX_MEMORY)?;
        let directory = host.network().packages.get("").map(|package| package.directory.clone());
        let mut session = Session::new(catalogue.clone(), directory.unwrap_or_default());
        session.host = Some(host.clone());
        let module = module::install(&lua, session)?;
        for (name, is_file) in [("load", false), ("loadfile", true)] {
            let host = host.clone();
            let load = move |lua: &Lua, text: String| {
                Session::transaction(lua, || {
                    let network = Session::read(lua, |session| session.draft.network.clone());
                    let loaded = host.compile(&network, &text, is_file).and_then(|loaded| {
                        Session::edit(lua, None, |draft, _| {
                            draft.network = loaded;
                            Ok(())
                        })
                    });
                    loaded.map_err(|problem| raise(lua, &problem))
                })
            };
            module.set(name, lua.create_function(load)?)?;
        }
        let [starter, asker, writer, redactor] = [(); 4].map(|()| host.clone());
        let query = move |lua: &Lua, text: String| asker.query(&text).map_err(|why| raise(lua, &why));
        module.set("query", lua.create_function(query)?)?;
        module.set("start", lua.create_function(move |lua, ()| starter.start().map_err(|why| raise(lua, &why)))?)?;
        let write = lua.create_function(move |_, text: mlua::LuaString| {
            writer.write(&text.to_string_lossy());
            Ok(())
        })?;
        let escape = lua.create_function(move |_, (text, is_alone): (mlua::LuaString, bool)| {
            Ok(escape(&redactor.redact(&text.to_string_lossy()), is_alone))
        })?;
        let show: Function = lua.load(include_str!("console/show.lua")).set_name("=dsm").call(escape)?;
        let prelude = lua.load(include_str!("console/prelude.lua")).set_name("=dsm");
        let (show, complete) = prelude.call((write, show, kinds(&lua, catalogue)?))?;
        interrupt::install(&lua, move || check_interrupt(&*host))?;
        Ok(Self { lua, show, complete })
    }

    /// Runs statements, or shows the values of an expression.
    pub fn eval(&self, code: &str) -> Result<(), EvalError> {
        let compile = |code: &str| self.lua.load(code).set_name("=console").set_mode(ChunkMode::Text).into_function();
        let topic = code.trim().strip_prefix("help ").map(str::trim);
        if let Some(kind) = topic.filter(|word| word.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')) {
            return self.eval(&format!("help({kind:?})"));
        }
        // A leading `local` would be gone by the next line, so it defines a global.
        let lasting = code.trim_start().strip_prefix("local ").unwrap_or(code);
        let as_expression = compile(&format!("return {code}"));
        let is_incomplete =
            |error: &mlua::Error| matches!(error, mlua::Error::SyntaxError { incomplete_input: true, .. });
        let may_continue = as_expression.as_ref().is_err_and(is_incomplete);
        let function = as_expression.or_else(|_| compile(lasting)).or_else(|_| compile(code)).map_err(|error| {
            if may_continue || is_incomplete(&error) {
                EvalError::Incomplete(error.into())
            } else {
                EvalError::Failed(error.into())
            }
        })?;
        let shown = function.call::<MultiValue>(()).and_then(|values| self.show.call(values));
        shown.map_err(|error| EvalError::Failed(error.into()))
    }

    /// Where the last word of `line` starts, and the words that could stand there.
    pub fn complete(&self, line: &str) -> (usize, Vec<String>) {
        self.complete.call(line).unwrap_or_default()
    }
}

fn check_interrupt(host: &dyn Host) -> mlua::Result<()> {
    if host.is_interrupted() { Err(mlua::Error::runtime("interrupted")) } else { Ok(()) }
}

/// Each kind's summary, and the help of each of its parameters.
fn kinds(lua: &Lua, catalogue: &Catalogue) -> mlua::Result<Table> {
    let kinds = lua.create_table()?;
    for declaration in catalogue.iter() {
        let parameters = declaration.parameters.iter().map(|known| (known.name.as_str(), known.help.as_str()));
        let order = lua.create_sequence_from(parameters.clone().map(|(name, _)| name))?;
        let kind = lua.create_table()?;
        let parameters = lua.create_table_from(parameters)?;
        parameters.set_metatable(Some(lua.create_table_from([("order", order)])?))?;
        kind.set("summary", declaration.summary.as_str())?;
        kind.set("parameters", parameters)?;
        kinds.set(declaration.name.as_str(), kind)?;
    }
    Ok(kinds)
}

/// Text that stands alone, and not in a table's cell, keeps its lines and tabs.
fn escape(text: &str, is_alone: bool) -> String {
    let is_shown = |c: char| !c.is_control() || (is_alone && matches!(c, '\n' | '\t'));
    text.chars().map(|c| if is_shown(c) { c.into() } else { c.escape_default().to_string() }).collect()
}
