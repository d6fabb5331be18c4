//! The values of fields.

use crate::{Members, Type, time};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD as BASE64, STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

/// The most bytes in a list, a record or a `bytes` that an expression makes, so that none can double without end.
pub const MAX_VALUE_SIZE: usize = 16 << 20;

/// A value of some [`Type`], or null. Text is borrowed from its tuple where it can be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Value<'a> {
    /// Unknown.
    #[default]
    Null,
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(i64),
    /// A `float`; see [`Value::float`].
    Float(f64),
    /// A `string` or an `iri`.
    Text(Cow<'a, str>),
    /// A `time`; see [`Value::time`].
    Time(i64),
    /// A `duration`.
    Duration(i64),
    /// A `bytes`.
    Bytes(Arc<[u8]>),
    /// A list, whose items have one type or are null; see [`Value::list`].
    List(Arc<[Value<'static>]>),
    /// A record; see [`Value::record`].
    Record(Arc<Record>),
}

/// The value of a record type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The names and types of its members.
    pub members: Members,
    /// A value for each member, in that order.
    pub values: Vec<Value<'static>>,
}

impl Record {
    /// Each member's name, with its value.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &Value<'static>)> {
        self.members.all().iter().map(|member| member.name.as_str()).zip(&self.values)
    }
}

/// Collects values until they pass [`MAX_VALUE_SIZE`].
fn collect_within_limit(values: impl IntoIterator<Item = Value<'static>>) -> Option<Vec<Value<'static>>> {
    let mut size = 0;
    let fitting = |value: Value<'static>| {
        size += value.size();
        (size <= MAX_VALUE_SIZE).then_some(value)
    };
    values.into_iter().map(fitting).collect()
}

impl<'a> Value<'a> {
    /// A float, or null for an infinity or NaN.
    #[inline]
    pub fn float(x: f64) -> Self {
        if x.is_finite() { Self::Float(x) } else { Self::Null }
    }

    /// A time, or null outside the years 1 to 9999.
    #[inline]
    pub fn time(ms: i64) -> Self {
        if (time::MIN..=time::MAX).contains(&ms) { Self::Time(ms) } else { Self::Null }
    }

    /// Borrowed or owned text.
    #[inline]
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    /// These bytes, or null if there are more than [`MAX_VALUE_SIZE`].
    pub fn bytes(bytes: &[u8]) -> Self {
        if bytes.len() <= MAX_VALUE_SIZE { Self::Bytes(bytes.into()) } else { Self::Null }
    }

    /// The bytes that Base64 stands for, with or without its padding, in the standard alphabet or that for URLs.
    pub fn from_base64(text: &str) -> Option<Self> {
        let standard = text.trim().trim_end_matches('=').replace('-', "+").replace('_', "/");
        Some(Self::bytes(&STANDARD_NO_PAD.decode(standard).ok()?))
    }

    /// A list of these items, or null if they take more than [`MAX_VALUE_SIZE`].
    pub fn list(items: impl IntoIterator<Item = Value<'static>>) -> Self {
        collect_within_limit(items).map_or(Self::Null, |items| Self::List(items.into()))
    }

    /// A record with a value for each member, or null if they take more than [`MAX_VALUE_SIZE`].
    pub fn record(members: Members, values: impl IntoIterator<Item = Value<'static>>) -> Self {
        collect_within_limit(values).map_or(Self::Null, |values| Self::Record(Arc::new(Record { members, values })))
    }

    /// About how many bytes it takes in a tuple.
    pub fn size(&self) -> usize {
        const ELEMENT: usize = 16;
        ELEMENT
            + match self {
                Self::Text(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                Self::List(items) => items.iter().map(Value::size).sum(),
                Self::Record(record) => record.entries().map(|(name, value)| name.len() + value.size()).sum(),
                _ => 0,
            }
    }

    /// Whether it is null.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Its truth, if it is a bool.
    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(b) = self { Some(*b) } else { None }
    }

    /// An int or a float, as a float.
    #[inline]
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(x) => Some(*x),
            Self::Int(n) => Some(*n as f64),
            _ => None,
        }
    }

    /// An int, or the milliseconds of a time or a duration.
    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(n) | Self::Time(n) | Self::Duration(n) = self { Some(*n) } else { None }
    }

    /// Its text, if it is text.
    #[inline]
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Its bytes, if it is a `bytes`.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// Its items, if it is a list.
    pub fn as_list(&self) -> Option<&[Value<'static>]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    /// Its members, if it is a record.
    pub fn as_record(&self) -> Option<&Record> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }

    /// The same value in a type that [`Type::unify`] gave for its own: each int that should be a float becomes one.
    pub fn widened(&self, ty: Type) -> Value<'static> {
        match (self, ty) {
            (Self::Int(n), Type::Float) => Value::Float(*n as f64),
            (Self::List(items), Type::List(item)) => Value::list(items.iter().map(|value| value.widened(item.ty()))),
            (Self::Record(record), Type::Record(members)) => {
                let typed = record.values.iter().zip(members.all());
                Value::record(members, typed.map(|(value, member)| value.widened(member.ty)))
            }
            _ => self.clone().into_owned(),
        }
    }

    /// The same value, borrowing this one's text.
    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    /// The same value, free of its tuple.
    #[inline]
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(b) => Value::Bool(b),
            Self::Int(n) => Value::Int(n),
            Self::Float(x) => Value::Float(x),
            Self::Text(text) => Value::Text(Cow::Owned(text.into_owned())),
            Self::Time(t) => Value::Time(t),
            Self::Duration(d) => Value::Duration(d),
            Self::Bytes(bytes) => Value::Bytes(bytes),
            Self::List(items) => Value::List(items),
            Self::Record(record) => Value::Record(record),
        }
    }

    /// The order of two values; none if either is null. Ints and floats compare exactly.
    #[inline]
    pub fn compare(&self, other: &Value<'_>) -> Option<Ordering> {
        match (self, other) {
            (Self::Float(a), Value::Float(b)) => a.partial_cmp(b),
            (Self::Int(a), Value::Int(b))
            | (Self::Time(a), Value::Time(b))
            | (Self::Duration(a), Value::Duration(b)) => Some(a.cmp(b)),
            (Self::Int(a), Value::Float(b)) => compare_exactly(*a, *b),
            (Self::Float(a), Value::Int(b)) => compare_exactly(*b, *a).map(Ordering::reverse),
            (Self::Text(a), Value::Text(b)) => Some(a.as_ref().cmp(b.as_ref())),
            (Self::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
            _ => self.compare_compound(other),
        }
    }

    /// Lists and records compare item by item. In them, null equals null and comes first.
    #[inline(never)]
    fn compare_compound(&self, other: &Value<'_>) -> Option<Ordering> {
        let (left, right) = match (self, other) {
            (Self::Bytes(a), Value::Bytes(b)) => return Some(a.cmp(b)),
            (Self::List(a), Value::List(b)) => (&a[..], &b[..]),
            (Self::Record(a), Value::Record(b)) => (&a.values[..], &b.values[..]),
            _ => return None,
        };
        let mut orders = left.iter().zip(right).map(|(a, b)| a.compare(b).unwrap_or(b.is_null().cmp(&a.is_null())));
        Some(orders.find(|order| order.is_ne()).unwrap_or(left.len().cmp(&right.len())))
    }

    /// The value as JSON output shows it: a time in ISO 8601, a duration in seconds, bytes in Base64.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(b) => (*b).into(),
            Self::Int(n) => (*n).into(),
            Self::Float(x) => (*x).into(),
            Self::Text(text) => text.as_ref().into(),
            Self::Time(t) => time::to_iso(*t).into(),
            Self::Duration(d) => (*d as f64 / 1000.0).into(),
            Self::Bytes(bytes) => BASE64.encode(bytes).into(),
            Self::List(items) => items.iter().map(Value::to_json).collect(),
            Self::Record(record) => record.entries().map(|(name, value)| (name, value.to_json())).collect(),
        }
    }
}

fn compare_exactly(int: i64, float: f64) -> Option<Ordering> {
    match (int as f64).partial_cmp(&float)? {
        Ordering::Equal => Some(i128::from(int).cmp(&(float as i128))),
        unequal => Some(unequal),
    }
}

/// As `string(x)` gives it.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(b) => write!(f, "{b}"),
            Self::Int(n) => write!(f, "{n}"),
            Self::Float(x) => f.write_str(zmij::Buffer::new().format(*x)),
            Self::Text(text) => f.write_str(text),
            Self::Time(t) => f.write_str(&time::to_iso(*t)),
            Self::Duration(d) => f.write_str(&time::duration_text(*d)),
            Self::Bytes(bytes) => f.write_str(&BASE64.encode(bytes)),
            Self::List(_) | Self::Record(_) => write!(f, "{}", self.to_json()),
        }
    }
}
