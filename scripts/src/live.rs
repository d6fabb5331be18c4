//! What the module `dsm` can do only on a running network.

use crate::convert::{self, Converted};
use crate::edit::Handle;
use crate::session::Session;
use dsm_runtime::{Network, Problem};
use mlua::{IntoLua, Lua, Value};
use serde_json::Value as Json;
use std::rc::Rc;
use std::time::Duration;

/// The most tuples that one tap gives.
const MAX_TAP: usize = 10_000;

/// A running network, and the person at its console.
pub trait Host {
    /// The description as it is now.
    fn network(&self) -> Network;
    /// Changes the description and applies it, with no other change between. After an error all is as it was.
    fn edit(&self, change: &mut dyn FnMut(&mut Network) -> Result<(), Problem>) -> Result<(), Problem>;
    /// Gives `network` with some mDSL added: the text, or the file that it names.
    fn compile(&self, network: &Network, text: &str, is_file: bool) -> Result<Network, Problem>;
    /// Starts every source that waits.
    fn start(&self) -> Result<(), Problem>;
    /// An operator's counters; null if it does not run.
    fn stats(&self, name: &str) -> Json;
    /// An operator's state; null if it has never run.
    fn inspect(&self, name: &str) -> Json;
    /// The next tuples of an output. It gives fewer if the input ends, the time is up or the person interrupts.
    fn tap(&self, name: &str, output: usize, count: usize, limit: Option<Duration>) -> Result<Vec<Json>, Problem>;
    /// Shows the rows of a SCEP query, until it ends or the person interrupts.
    fn query(&self, text: &str) -> Result<(), Problem>;
    /// Shows text to the person.
    fn write(&self, text: &str);
    /// Hides the values from `env()`.
    fn redact(&self, text: &str) -> String;
    /// Whether the code that runs should stop.
    fn is_interrupted(&self) -> bool;
}

fn host_of(lua: &Lua, operator: &Handle) -> Converted<Rc<dyn Host>> {
    let host =
        Session::host(lua).ok_or_else(|| Problem::new("this needs a running network").hint("use `dsm console`"))?;
    crate::edit::find(&host.network(), &operator.name)?;
    Ok(host)
}

/// The methods of a handle that look at the running operator.
pub fn look(lua: &Lua, method: &str, this: &Value, count: &Value, seconds: Option<f64>) -> Converted<Value> {
    let this = convert::endpoint(this).map_err(|problem| problem.hint(format!("write `op:{method}`, with a colon")))?;
    let host = host_of(lua, &this)?;
    let view = match method {
        "stats" => host.stats(&this.name),
        "inspect" => host.inspect(&this.name),
        _ => {
            let count = if count.is_nil() { 1 } else { convert::count(count, "the number of tuples")? };
            if count > MAX_TAP {
                return Err(Problem::new(format!("a tap takes at most {MAX_TAP} tuples")));
            }
            let limit = seconds.map(Duration::try_from_secs_f64).transpose();
            let limit = limit.map_err(|_| Problem::new("a tap's time limit is a number of seconds from 0"))?;
            Json::Array(host.tap(&this.name, this.output.unwrap_or(0), count, limit)?)
        }
    };
    to_lua(lua, &*host, view).map_err(|error| Problem::new(error.to_string()))
}

/// An object's metatable lists its keys as `order`, so that columns show as the stream has them.
fn to_lua(lua: &Lua, host: &dyn Host, value: Json) -> mlua::Result<Value> {
    match value {
        Json::Null => Ok(Value::Nil),
        Json::Bool(value) => Ok(Value::Boolean(value)),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into_lua(lua), |n| n.into_lua(lua)),
        Json::String(text) => host.redact(&text).into_lua(lua),
        Json::Array(items) => {
            let table = lua.create_table()?;
            for (index, item) in items.into_iter().enumerate() {
                table.set(index + 1, to_lua(lua, host, item)?)?;
            }
            Ok(Value::Table(table))
        }
        Json::Object(entries) => {
            let table = lua.create_table()?;
            let order = lua.create_sequence_from(entries.keys().map(String::as_str))?;
            table.set_metatable(Some(lua.create_table_from([("order", order)])?))?;
            for (key, item) in entries {
                table.set(key, to_lua(lua, host, item)?)?;
            }
            Ok(Value::Table(table))
        }
    }
}
