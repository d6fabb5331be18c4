//! The types of fields, and their values.

use crate::time;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

/// The type of a field. Every field may also be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// 64 bits, exact.
    Int,
    /// A finite 64-bit float.
    Float,
    /// True or false.
    Bool,
    /// UTF-8 text.
    String,
    /// Milliseconds since the epoch, within the years 1 to 9999.
    Time,
    /// Milliseconds.
    Duration,
    /// Text that names a resource.
    Iri,
}

impl Type {
    /// Every type.
    pub const ALL: [Type; 7] =
        [Self::Int, Self::Float, Self::Bool, Self::String, Self::Time, Self::Duration, Self::Iri];

    /// The type that mDSL calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|ty| ty.name() == name)
    }

    /// Its name in mDSL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::String => "string",
            Self::Time => "time",
            Self::Duration => "duration",
            Self::Iri => "iri",
        }
    }

    /// Its name after "a" or "an", for messages.
    pub fn with_article(self) -> String {
        let article = if matches!(self, Self::Int | Self::Iri) { "an" } else { "a" };
        format!("{article} {self}")
    }

    /// Whether it is `int` or `float`.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Float)
    }

    /// Whether it is `string` or `iri`.
    pub fn is_text(self) -> bool {
        matches!(self, Self::String | Self::Iri)
    }

    /// The type that holds the values of both, if there is one.
    pub fn unify(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            _ if self.is_number() && other.is_number() => Some(Self::Float),
            _ if self.is_text() && other.is_text() => Some(Self::String),
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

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
            _ => None,
        }
    }

    /// The value as JSON output shows it: a time in ISO 8601, a duration in seconds.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(b) => (*b).into(),
            Self::Int(n) => (*n).into(),
            Self::Float(x) => (*x).into(),
            Self::Text(text) => text.as_ref().into(),
            Self::Time(t) => time::to_iso(*t).into(),
            Self::Duration(d) => (*d as f64 / 1000.0).into(),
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
        }
    }
}
