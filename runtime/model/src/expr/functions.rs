//! The built-in functions of values: one row each, with its signature and its meaning.

use super::arithmetic::{MAX_TEXT, to_int};
use crate::{Type, Value, time};
use jiff::tz::TimeZone;
use regex_lite::Regex;
use std::cmp::Ordering;

/// What an argument may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Accepts {
    Number,
    /// A number or a duration.
    Amount,
    Text,
    Only(Type),
    Any,
}

impl Accepts {
    pub fn fits(self, ty: Type) -> bool {
        match self {
            Self::Number => ty.is_number(),
            Self::Amount => ty.is_number() || ty == Type::Duration,
            Self::Text => ty.is_text(),
            Self::Only(only) => ty == only,
            Self::Any => true,
        }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Number | Self::Amount => "a number".into(),
            Self::Text => "a string".into(),
            Self::Only(ty) => ty.with_article(),
            Self::Any => "a value".into(),
        }
    }
}

type Body = fn(&[Value], &TimeZone) -> Option<Value<'static>>;

pub(super) struct Signature {
    pub name: &'static str,
    pub arguments: &'static [Accepts],
    /// How many of the arguments must be given.
    pub required: usize,
    /// The result's type; none if it is the first argument's.
    pub result: Option<Type>,
    pub body: Body,
}

const fn row(name: &'static str, arguments: &'static [Accepts], result: Option<Type>, body: Body) -> Signature {
    Signature { name, arguments, required: arguments.len(), result, body }
}

const NUMBER: Accepts = Accepts::Number;
const TEXT: Accepts = Accepts::Text;
const WHOLE: Accepts = Accepts::Only(Type::Int);
const TIME: Accepts = Accepts::Only(Type::Time);
const FLOAT: Option<Type> = Some(Type::Float);
const INT: Option<Type> = Some(Type::Int);
const BOOL: Option<Type> = Some(Type::Bool);
const STRING: Option<Type> = Some(Type::String);

pub(super) static SIGNATURES: &[Signature] = &[
    row("abs", &[Accepts::Amount], None, |a, _| abs(&a[0])),
    Signature {
        required: 1,
        ..row("round", &[NUMBER, WHOLE], None, |a, _| round(&a[0], a.get(1).map_or(Some(0), Value::as_int)?))
    },
    row("floor", &[NUMBER], None, |a, _| whole(&a[0], f64::floor)),
    row("ceil", &[NUMBER], None, |a, _| whole(&a[0], f64::ceil)),
    row("sqrt", &[NUMBER], FLOAT, |a, _| Some(Value::float(a[0].as_float()?.sqrt()))),
    row("pow", &[NUMBER, NUMBER], FLOAT, |a, _| Some(Value::float(a[0].as_float()?.powf(a[1].as_float()?)))),
    row("ln", &[NUMBER], FLOAT, |a, _| Some(Value::float(a[0].as_float()?.ln()))),
    row("exp", &[NUMBER], FLOAT, |a, _| Some(Value::float(a[0].as_float()?.exp()))),
    row("int", &[Accepts::Any], INT, |a, _| int(&a[0]).map(Value::Int)),
    row("float", &[Accepts::Any], FLOAT, |a, _| float(&a[0]).map(Value::float)),
    row("string", &[Accepts::Any], STRING, |a, _| (!a[0].is_null()).then(|| Value::text(a[0].to_string()))),
    row("iri", &[TEXT], Some(Type::Iri), |a, _| text(a[0].as_text()?)),
    row("time", &[TEXT], Some(Type::Time), |a, zone| time::parse_iso(a[0].as_text()?.trim(), zone).map(Value::Time)),
    row("seconds", &[Accepts::Only(Type::Duration)], FLOAT, |a, _| float(&a[0]).map(Value::float)),
    row("lower", &[TEXT], STRING, |a, _| text(a[0].as_text()?.to_lowercase())),
    row("upper", &[TEXT], STRING, |a, _| text(a[0].as_text()?.to_uppercase())),
    row("trim", &[TEXT], STRING, |a, _| text(a[0].as_text()?.trim())),
    row("length", &[TEXT], INT, |a, _| Some(Value::Int(a[0].as_text()?.chars().count() as i64))),
    row("contains", &[TEXT, TEXT], BOOL, |a, _| Some(Value::Bool(a[0].as_text()?.contains(a[1].as_text()?)))),
    row("starts_with", &[TEXT, TEXT], BOOL, |a, _| Some(Value::Bool(a[0].as_text()?.starts_with(a[1].as_text()?)))),
    row("ends_with", &[TEXT, TEXT], BOOL, |a, _| Some(Value::Bool(a[0].as_text()?.ends_with(a[1].as_text()?)))),
    row("matches", &[TEXT, TEXT], BOOL, |a, _| {
        Some(Value::Bool(Regex::new(a[1].as_text()?).ok()?.is_match(a[0].as_text()?)))
    }),
    row("replace", &[TEXT, TEXT, TEXT], STRING, |a, _| replace(a[0].as_text()?, a[1].as_text()?, a[2].as_text()?)),
    row("part", &[TEXT, TEXT, WHOLE], STRING, |a, _| part(a[0].as_text()?, a[1].as_text()?, a[2].as_int()?)),
    row("hour", &[TIME], INT, |a, zone| Some(Value::Int(local(&a[0], zone)?.hour().into()))),
    row("minute", &[TIME], INT, |a, zone| Some(Value::Int(local(&a[0], zone)?.minute().into()))),
    row("weekday", &[TIME], INT, |a, zone| {
        Some(Value::Int(local(&a[0], zone)?.weekday().to_monday_one_offset().into()))
    }),
    row("format", &[TIME, TEXT], STRING, |a, zone| text(format_time(a[0].as_int()?, a[1].as_text()?, zone).ok()?)),
];

/// The names of all functions of values.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    ["if", "coalesce", "least", "greatest", "env"].into_iter().chain(SIGNATURES.iter().map(|signature| signature.name))
}

/// A function, with what was worked out for it at compile time.
#[derive(Clone, Debug)]
pub(super) enum Function {
    Plain(Body, TimeZone),
    Matches(Regex),
    /// `least` or `greatest`, which skip nulls.
    Extreme(Ordering),
}

impl Function {
    pub fn apply(&self, arguments: &[Value]) -> Value<'static> {
        let result = match self {
            Self::Plain(body, zone) => body(arguments, zone),
            Self::Matches(regex) => arguments[0].as_text().map(|text| Value::Bool(regex.is_match(text))),
            Self::Extreme(wanted) => {
                let known = arguments.iter().filter(|value| !value.is_null());
                known
                    .reduce(|best, next| if next.compare(best) == Some(*wanted) { next } else { best })
                    .map(|best| best.clone().into_owned())
            }
        };
        result.unwrap_or_default()
    }
}

fn text(text: impl Into<String>) -> Option<Value<'static>> {
    Some(Value::text(text.into()))
}

fn abs(value: &Value) -> Option<Value<'static>> {
    match value {
        Value::Int(n) => n.checked_abs().map(Value::Int),
        Value::Duration(ms) => ms.checked_abs().map(Value::Duration),
        other => Some(Value::Float(other.as_float()?.abs())),
    }
}

fn whole(value: &Value, to_whole: fn(f64) -> f64) -> Option<Value<'static>> {
    match value {
        Value::Int(n) => Some(Value::Int(*n)),
        // Adding zero turns -0.0 into 0.0.
        other => Some(Value::Float(to_whole(other.as_float()?) + 0.0)),
    }
}

/// Rounds half away from zero, to so many decimals.
fn round(value: &Value, decimals: i64) -> Option<Value<'static>> {
    if let Value::Int(n) = value {
        let step = 10i128.pow(decimals.saturating_neg().clamp(0, 20) as u32);
        let n = i128::from(*n);
        return i64::try_from((n + n.signum() * (step / 2)) / step * step).ok().map(Value::Int);
    }
    let (x, scale) = (value.as_float()?, 10f64.powi(decimals.unsigned_abs().min(308) as i32));
    let rounded = if decimals < 0 { (x / scale).round() * scale } else { (x * scale).round() / scale };
    Some(Value::Float(if rounded.is_finite() { rounded + 0.0 } else { x }))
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

fn replace(whole: &str, old: &str, new: &str) -> Option<Value<'static>> {
    if old.is_empty() {
        return text(whole);
    }
    let growth = whole.matches(old).count().saturating_mul(new.len().saturating_sub(old.len()));
    (growth == 0 || growth.saturating_add(whole.len()) <= MAX_TEXT).then(|| Value::text(whole.replace(old, new)))
}

/// The `n`th part, counted from 1, or from the end if `n` is negative.
fn part(whole: &str, separator: &str, n: i64) -> Option<Value<'static>> {
    let index = usize::try_from(n.unsigned_abs().checked_sub(1)?).ok().filter(|_| !separator.is_empty())?;
    text(if n > 0 { whole.split(separator).nth(index) } else { whole.rsplit(separator).nth(index) }?)
}

fn local(value: &Value, zone: &TimeZone) -> Option<jiff::civil::DateTime> {
    Some(zone.to_datetime(time::timestamp(value.as_int()?)))
}

pub(super) fn format_time(ms: i64, pattern: &str, zone: &TimeZone) -> Result<String, jiff::Error> {
    jiff::fmt::strtime::format(pattern, &time::timestamp(ms).to_zoned_datetime(zone.clone()))
}
