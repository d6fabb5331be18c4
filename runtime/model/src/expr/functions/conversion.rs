//! Functions that turn a value into another type.

use super::declaration::{Accepts, CallSite, NUMBER, Outcome, TEXT};
use super::text::text;
use super::{Callable, Family, Function};
use crate::expr::arithmetic::to_int;
use crate::expr::compile::Compiled;
use crate::{Type, Value, time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

const SCALAR: Accepts =
    Accepts::Such(|ty| !ty.is_nested() && ty != Type::Bytes, "a number, a string, a bool, a time or a duration");

pub(super) fn family() -> Family {
    let functions = vec![
Function::plain("int(x)", &[SCALAR], Type::Int, |a| int(&a[0]).map(Value::Int))
.help("An int, without the fraction. A time or a duration gives its seconds.")
.example(r#"int(" 12.9")"#, "12").example("int(true)", "1"),
Function::plain("float(x)", &[SCALAR], Type::Float, |a| float(&a[0]).map(Value::float))
.help("A float. A time or a duration gives its seconds.")
.example(r#"float("2.5")"#, "2.5").example(r#"float("warm")"#, "null"),
Function::plain("bool(x)", &[SCALAR], Type::Bool, |a| truth(&a[0]).map(Value::Bool))
.help("Whether a number is not 0. Of text it reads true, on, yes and 1, and false, off, no and 0, in any case.")
.example(r#"bool("ON")"#, "true").example("bool(0)", "false"),
Function::plain("string(x)", &[Accepts::Any], Type::String, |a| (!a[0].is_null()).then(|| Value::text(a[0].to_string())))
.help("The value as text. A list or a record gives JSON, and bytes give Base64.")
.example("string(90s)", r#""90s""#).example("string([1, 2])", r#""[1,2]""#),
Function::plain("json(x)", &[Accepts::Any], Type::String, |a| (!a[0].is_null()).then(|| Value::text(a[0].to_json().to_string())))
.help("The value as JSON text.")
.example("json({on: true})", r#""{\"on\":true}""#),
Function::plain("json_value(s, pointer)", &[TEXT, TEXT], Type::String, |a| json_value(a[0].as_text()?, a[1].as_text()?))
.help("The value at a JSON pointer in JSON text, as text.")
.example(r#"float(json_value("{\"t\": [20.5]}", "/t/0"))"#, "20.5"),
Function::plain("iri(s)", &[TEXT], Type::Iri, |a| text(a[0].as_text()?))
.help("The text as an IRI.")
.example(r#"iri("urn:home:hall")"#, r#""urn:home:hall""#),
Function::zoned("time(s)", &[TEXT], Type::Time, |a, zone| time::parse_iso(a[0].as_text()?.trim(), zone).map(Value::Time))
.help("Reads ISO 8601. A time with no offset is in the package's zone.")
.example(r#"time("2027-02-03 09:00")"#, r#""2027-02-03T08:00:00.000Z""#),
Function::prepared("time(s, format)", &[TEXT, TEXT], Type::Time, time_by_format)
.help("Reads a time by a format such as `format` takes. It must hold the whole date.")
.example(r#"time("270203093000", "%y%m%d%H%M%S")"#, r#""2027-02-03T08:30:00.000Z""#).example(r#"time("3.2.27", "%d.%m.%Y")"#, "null"),
Function::plain("time(seconds)", &[NUMBER], Type::Time, |a| to_int((a[0].as_float()? * 1000.0).round()).map(Value::time))
.help("The time so many seconds after the start of 1970.")
.example("time(1801641600)", r#""2027-02-03T08:00:00.000Z""#),
Function::plain("seconds(duration)", &[Accepts::Only(Type::Duration)], Type::Float, |a| float(&a[0]).map(Value::float))
.help("Its seconds. The way back is `x * 1s`.")
.example("seconds(1.5min)", "90.0"),
];
    Family { name: "Conversions", details: "Text that holds no such value gives null.", functions }
}

fn int(value: &Value) -> Option<i64> {
    match value {
        Value::Int(n) => Some(*n),
        Value::Text(text) => text.trim().parse().ok().or_else(|| to_int(float(value)?)),
        other => to_int(float(other)?),
    }
}

/// A time or a duration gives its seconds.
fn float(value: &Value) -> Option<f64> {
    match value {
        Value::Bool(b) => Some(f64::from(u8::from(*b))),
        Value::Text(text) => text.trim().parse().ok(),
        Value::Time(ms) | Value::Duration(ms) => Some(*ms as f64 / 1000.0),
        other => other.as_float(),
    }
}

fn truth(value: &Value) -> Option<bool> {
    let Some(text) = value.as_text() else { return Some(float(value)? != 0.0) };
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}

fn json_value(json: &str, pointer: &str) -> Outcome {
    match serde_json::from_str::<serde_json::Value>(json).ok()?.pointer(pointer)? {
        serde_json::Value::Null => None,
        serde_json::Value::String(found) => text(found),
        other => text(other.to_string()),
    }
}

fn time_by_format(call: &CallSite<'_>) -> Compiled<Callable> {
    let zone = call.constants.zone();
    if let Some(format) = call.text(1) {
        const SOME_TIME: i64 = 1_801_641_600_000;
        let written = super::calendar::format_time(SOME_TIME, format, &TimeZone::UTC);
        if let Err(error) = written.and_then(|written| read_time(&written, format, &zone)) {
            return Err(call.blame(1, format!("bad pattern: {error}")).hint("write it as in \"%Y-%m-%d %H:%M\""));
        }
    }
    Ok(Callable::new(move |a| {
        // `%Y` also reads two digits, and no reading is from the year 27.
        const YEAR_1000: i64 = -30_610_224_000_000;
        let ms = read_time(a[0].as_text()?.trim(), a[1].as_text()?, &zone).ok()?;
        (ms >= YEAR_1000).then(|| Value::time(ms))
    }))
}

fn read_time(text: &str, format: &str, zone: &TimeZone) -> Result<i64, jiff::Error> {
    let fields = strtime::parse(format, text)?;
    let stamp = match fields.to_timestamp() {
        Ok(stamp) => stamp,
        Err(_) => zone.to_timestamp(fields.to_datetime()?)?,
    };
    Ok(stamp.as_millisecond())
}
