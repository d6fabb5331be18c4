//! The options of `store`, to the endpoint that they describe.

use dsm_runtime::{Problem, ResourceArgs, Subject, Type, Value, VariableType, time};
use std::time::Duration;

/// What a network's `store` statement comes to. A text that waits for `env()` is none.
pub struct Endpoint {
    /// The URL for queries.
    pub location: Option<String>,
    /// The URL for updates, if it is another.
    pub update: Option<String>,
    /// A bearer token.
    pub token: Option<String>,
    /// The file of the authorities to trust.
    pub ca: Option<String>,
    /// Whether an outage delays tuples.
    pub waits: bool,
    /// How long a request can take.
    pub timeout: Duration,
    /// How long an answer can be cached.
    pub refresh: Duration,
}

const OPTIONS: [&str; 7] = ["location", "update", "token", "ca", "outage", "timeout", "refresh"];
/// The shortest `timeout` and `refresh`, in milliseconds.
const SHORTEST: i64 = 100;

pub(crate) fn endpoint(args: &ResourceArgs<'_>) -> Result<Option<Endpoint>, Problem> {
    let Some(store) = &args.network().store else { return Ok(None) };
    if args.is_simulated() {
        let problem = Problem::new("a test opens no connection, so it cannot use a remote store");
        return Err(problem.hint("test it with the triples in a file, through `import`").about(Subject::Store));
    }
    let blame = |name: &str, problem: Problem| problem.in_parameter(name).about(Subject::Store);
    if let Some(name) = store.options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
        return Err(blame(name, Problem::unknown("option", name, OPTIONS)));
    }
    let known = |name: &str, ty| match store.options.get(name) {
        Some(param) => args.constant(&store.package, param, ty).map_err(|problem| blame(name, problem)),
        None => Ok(Some(Value::Null)),
    };
    let value = |name, ty| known(name, ty).map(|value| value.unwrap_or(Value::Null));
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
    if endpoint.location.is_none() && known("location", string)?.is_some() {
        return Err(blame("location", Problem::new("`store` needs the endpoint's URL")));
    }
    Ok(Some(endpoint))
}
