//! What the connectors share that poll a device's points and write to them. A point is one value in a device, such as a
//! register.

mod commands;
mod fields;
mod source;
mod stand_in;

pub(crate) use commands::{Command, CommandEncoder, command_sink};
pub(crate) use fields::{Answer, DeviceFields, Point, PointSyntax};
pub(crate) use source::{Outage, Poller, Polls, polling_source};
pub(crate) use stand_in::{sink_stand_in, source_stand_in};

use dsm_formats::{Direction, Format};
use dsm_net::Worker;
use dsm_runtime::{Args, Kind, Parameter, Problem, Result, Value};
use parking_lot::Mutex;
use std::time::Duration;
use tokio::runtime::Handle;

/// The one thread that waits for all devices. It starts with the first of them.
pub(crate) fn device_thread() -> Result<Handle> {
    static THREAD: Mutex<Option<(Worker, Handle)>> = Mutex::new(None);
    let mut thread = THREAD.lock();
    let (_, handle) = match &mut *thread {
        Some(running) => running,
        none => none.insert(Worker::start_with(|| Ok((async {}, Handle::current())))?),
    };
    Ok(handle.clone())
}

pub(crate) fn timeout_parameter(default: &str) -> Parameter {
    Parameter::new("timeout", Kind::Duration, &format!("How long to wait for an answer. By default it is {default}."))
}

/// A duration of at least a millisecond, and at most an hour.
pub(crate) fn span_option(args: &Args<'_>, name: &str) -> Result<Option<Duration>, Problem> {
    let span = args.duration(name, 1)?.map(|ms| Duration::from_millis(ms.unsigned_abs()));
    if span.is_some_and(|span| span > Duration::from_secs(3600)) {
        return Err(Problem::new(format!("`{name}` can be at most 1h")).in_parameter(name));
    }
    Ok(span)
}

/// A device has typed values, so no option of a format applies to it.
fn refuse_format_options(args: &Args<'_>, direction: Direction) -> Result<(), Problem> {
    let shared = ["format", "encoding", "zone", "time_format", "each"].map(String::from);
    let own = Format::all().flat_map(|format| format.parameters(direction)).map(|option| option.name);
    match shared.into_iter().chain(own).find(|name| args.is_given(name)) {
        Some(name) => Err(Problem::new(format!("`{name}` does not apply to a device")).in_parameter(&name)),
        None => Ok(()),
    }
}

/// The float that has the same digits, so that 21.3 does not become 21.299999237.
pub(crate) fn widened(single: f32) -> Value<'static> {
    Value::float(single.to_string().parse().unwrap_or(f64::NAN))
}

/// The whole number that a value stands for. A float may miss it by what arithmetic adds, as `16.1 * 10` does.
pub(crate) fn whole_number(value: &Value<'_>) -> Option<i128> {
    match *value {
        Value::Bool(truth) => Some(truth.into()),
        Value::Int(number) => Some(number.into()),
        Value::Float(number) => ((number - number.round()).abs() < 1e-6).then_some(number.round() as i128),
        _ => None,
    }
}

/// A value in a test or in a backlog.
pub(crate) fn value_of_json(json: &serde_json::Value) -> Value<'static> {
    match json {
        serde_json::Value::Bool(truth) => Value::Bool(*truth),
        serde_json::Value::String(text) => Value::text(text.clone()),
        _ => json.as_i64().map(Value::Int).or(json.as_f64().map(Value::float)).unwrap_or_default(),
    }
}
