//! The tuples and payloads of tests: reading them, comparing them and showing them.

use super::clock::{self, Clock};
use dsm_mdsl::Phrase;
use dsm_runtime::expr::{self, Ast, Compiler, Syntax};
use dsm_runtime::{Problem, Schema, Type, Value};
use jiff::tz::TimeZone;
use serde_json::Value as Json;

/// Floats are equal if they differ by no more than this part, so that `0.1 + 0.2` is `0.3`.
const TOLERANCE: f64 = 1e-9;

/// Some of a tuple's fields, by position.
pub type Fields = Vec<(usize, Value<'static>)>;

/// Reads `{name: value, …}`.
pub fn fields(phrase: &Phrase, schema: &Schema, compiler: Compiler<'_>, clock: &Clock) -> Result<Fields, Problem> {
    let Syntax::Object(members) = &phrase.tree()?.syntax else {
        return Err(
            Problem::new("expected a tuple").hint("write its fields in braces, as in `{room: \"hall\", co2: 900}`")
        );
    };
    let mut fields = Fields::new();
    let mut after = 0;
    for (name, ast) in members {
        let before = phrase.text.get(after..ast.span.start).unwrap_or_default();
        let span = before.rfind(name).map_or(ast.span.clone(), |at| after + at..after + at + name.len());
        let index = schema.find(name).map_err(|problem| problem.at(&span))?;
        if fields.iter().any(|(known, _)| *known == index) {
            return Err(Problem::new(format!("`{name}` is given twice")).at(&span));
        }
        fields.push((index, value(ast, schema.fields()[index].ty, compiler, clock)?));
        after = ast.span.end;
    }
    Ok(fields)
}

/// Reads a value of this type. A time can be one of the test's day, and a record can leave out members, which are null.
fn value(ast: &Ast, ty: Type, compiler: Compiler<'_>, clock: &Clock) -> Result<Value<'static>, Problem> {
    match (&ast.syntax, ty) {
        (Syntax::List(items), Type::List(item)) => {
            let items = items.iter().map(|ast| value(ast, item.ty(), compiler, clock));
            Ok(Value::list(items.collect::<Result<Vec<_>, _>>()?))
        }
        (Syntax::Object(given), Type::Record(members)) => {
            let mut values = vec![Value::Null; members.all().len()];
            for (name, ast) in given {
                let index = members.find(name).map_err(|problem| problem.at(&ast.span))?;
                values[index] = value(ast, members.all()[index].ty, compiler, clock)?;
            }
            Ok(Value::record(members, values))
        }
        (_, Type::Time) if let text @ Value::Text(_) = compiler.constant(ast, None)? => {
            Ok(Value::Time(clock.past(&text).map_err(|problem| problem.at(&ast.span))?))
        }
        _ => compiler.constant(ast, Some(ty)),
    }
}

/// Reads a payload: a value, or JSON with values in it.
pub fn payload(phrase: &Phrase, compiler: Compiler<'_>) -> Result<Json, Problem> {
    fn json(ast: &Ast, compiler: Compiler<'_>) -> Result<Json, Problem> {
        match &ast.syntax {
            Syntax::List(items) => items.iter().map(|item| json(item, compiler)).collect(),
            Syntax::Object(members) => {
                members.iter().map(|(key, value)| Ok((key.clone(), json(value, compiler)?))).collect()
            }
            _ => Ok(compiler.constant(ast, None)?.to_json()),
        }
    }
    json(phrase.tree()?, compiler)
}

/// A payload as it travels. A string has no quotes there.
pub fn bytes(payload: &Json) -> Vec<u8> {
    payload.as_str().map_or_else(|| payload.to_string(), String::from).into_bytes()
}

fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() <= TOLERANCE * a.abs().max(b.abs())
}

fn is_alike(a: &Value<'_>, b: &Value<'_>) -> bool {
    let are_alike = |a: &[Value], b: &[Value]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b));
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => is_near(*a, *b),
        (Value::List(a), Value::List(b)) => are_alike(a, b),
        (Value::Record(a), Value::Record(b)) => are_alike(&a.values, &b.values),
        _ => a == b,
    }
}

/// A part of a tuple or a payload that is not as expected.
pub struct Difference {
    pub name: String,
    pub expected: String,
    pub found: String,
}

pub fn compare_fields(expected: &Fields, found: &[Value<'_>], schema: &Schema, zone: &TimeZone) -> Vec<Difference> {
    let differs = |(index, expected): &&(usize, Value<'_>)| !is_alike(expected, &found[*index]);
    let difference = |(index, expected): &(usize, Value<'_>)| Difference {
        name: schema.fields()[*index].name.clone(),
        expected: show(expected, zone),
        found: show(&found[*index], zone),
    };
    expected.iter().filter(differs).map(difference).collect()
}

/// A string is compared with the whole payload. An object, at any depth, asks only for its own members.
pub fn compare_payload(expected: &Json, found: &[u8]) -> Vec<Difference> {
    let json = serde_json::from_slice(found).ok().filter(|_| !expected.is_string());
    let mut differences = Vec::new();
    compare_json(
        "payload",
        expected,
        Some(&json.unwrap_or_else(|| String::from_utf8_lossy(found).into())),
        &mut differences,
    );
    differences
}

pub fn compare_retained(expected: bool, found: bool) -> Option<Difference> {
    let show = |retained| if retained { "retained" } else { "not retained" }.into();
    (expected != found).then(|| Difference { name: "message".into(), expected: show(expected), found: show(found) })
}

fn compare_json(name: &str, expected: &Json, found: Option<&Json>, differences: &mut Vec<Difference>) {
    match (expected, found) {
        (Json::Object(members), Some(Json::Object(found))) => members
            .iter()
            .for_each(|(key, value)| compare_json(&format!("{name}.{key}"), value, found.get(key), differences)),
        (Json::Array(items), Some(Json::Array(found))) if items.len() == found.len() => {
            for (at, (item, found)) in items.iter().zip(found).enumerate() {
                compare_json(&format!("{name}[{at}]"), item, Some(found), differences);
            }
        }
        (Json::Number(a), Some(Json::Number(b)))
            if (a.is_f64() || b.is_f64()) && a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| is_near(a, b)) => {}
        _ if found == Some(expected) => {}
        _ => differences.push(Difference {
            name: name.into(),
            expected: expected.to_string(),
            found: found.map_or("(missing)".into(), Json::to_string),
        }),
    }
}

/// A value as a test would write it.
pub fn show(value: &Value<'_>, zone: &TimeZone) -> String {
    match value {
        Value::Time(time) => format!("\"{}\"", clock::show(*time, zone)),
        Value::Text(_) => value.to_json().to_string(),
        Value::Bytes(_) => format!("base64(\"{value}\")"),
        Value::List(items) => format!("[{}]", items.iter().map(|item| show(item, zone)).collect::<Vec<_>>().join(", ")),
        Value::Record(record) => {
            let member = |(name, value)| format!("{}: {}", expr::quote_name(name), show(value, zone));
            format!("{{{}}}", record.entries().map(member).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

/// A tuple as a test would write it.
pub fn show_tuple(values: &[Value<'_>], schema: &Schema, zone: &TimeZone) -> String {
    let field = |(name, value)| format!("{}: {}", expr::quote_name(name), show(value, zone));
    format!("{{{}}}", schema.names().zip(values).map(field).collect::<Vec<_>>().join(", "))
}

/// A payload as a test would write it.
pub fn show_payload(payload: &[u8]) -> String {
    let json = serde_json::from_slice(payload).ok().filter(|json: &Json| !json.is_string());
    json.unwrap_or_else(|| String::from_utf8_lossy(payload).into()).to_string()
}
