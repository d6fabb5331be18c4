//! The options of `store`, to the endpoint that they describe.

use super::constants::Variables;
use crate::{Endpoint, Network, Problem, Subject, Type, Value, VariableType, time};
use std::time::Duration;

const OPTIONS: [&str; 7] = ["location", "update", "token", "ca", "outage", "timeout", "refresh"];
/// The shortest `timeout` and `refresh`, in milliseconds.
const SHORTEST: i64 = 100;

pub(super) fn endpoint(network: &Network, variables: &Variables<'_>) -> Result<Option<Endpoint>, Problem> {
    let Some(store) = &network.store else { return Ok(None) };
    let blame = |name: &str, problem: Problem| problem.in_parameter(name).about(Subject::Store);
    if let Some(name) = store.options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
        return Err(blame(name, Problem::unknown("option", name, OPTIONS)));
    }
    let constants = variables.of_package(&store.package);
    let value = |name: &str, ty| match store.options.get(name) {
        Some(param) => constants.constant(param, ty).map_err(|problem| blame(name, problem)),
        None => Ok(Value::Null),
    };
    let text = |name, ty| value(name, ty).map(|value| value.as_text().map(String::from));
    let duration = |name, usual| match value(name, VariableType::Value(Type::Duration))?.as_int().unwrap_or(usual) {
        ms @ SHORTEST..=time::DAY => Ok(Duration::from_millis(ms as u64)),
        _ => Err(blame(name, Problem::new(format!("`{name}` must be from {SHORTEST}ms to 1d")))),
    };
    let string = VariableType::Value(Type::String);
    let endpoint = Endpoint {
        location: text("location", string)?,
        update: text("update", string)?,
        token: text("token", string)?,
        ca: text("ca", VariableType::Path)?,
        waits: match text("outage", string)?.as_deref() {
            None | Some("wait") => true,
            Some("null") => false,
            Some(_) => return Err(blame("outage", Problem::new("`outage` is `wait` or `null`"))),
        },
        timeout: duration("timeout", 5_000)?,
        refresh: duration("refresh", 60_000)?,
    };
    if endpoint.location.is_none() && !constants.unknown.get() {
        return Err(blame("location", Problem::new("`store` needs the endpoint's URL")));
    }
    Ok(Some(endpoint))
}
