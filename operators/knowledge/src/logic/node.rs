//! What rules and invariants compute with: individuals, and data values that are equal when their values are.

use dsm_runtime::{Type, Value, time};
use jiff::tz::TimeZone;
use oxigraph::model::vocab::xsd;
use oxigraph::model::{BlankNode, Literal, NamedNode, Term};
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A finite float that is no `i64`, so that each number has one form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Real(f64);

impl Eq for Real {}

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// An individual or a data value. A duration is its number of seconds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The tuple at hand, when no IRI names it.
    Tuple,
    Iri(Arc<str>),
    Blank(Arc<str>),
    Bool(bool),
    Int(i64),
    Real(Real),
    Time(i64),
    Text(Arc<str>),
    /// A literal with a language, or with a datatype that has no meaning here.
    Other(Arc<Literal>),
}

/// An operation on two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Rounds towards zero.
    Quotient,
    /// Has the sign of the dividend.
    Remainder,
}

impl Node {
    pub fn iri(text: &str) -> Self {
        Self::Iri(text.into())
    }

    pub fn text(text: impl Into<Arc<str>>) -> Self {
        Self::Text(text.into())
    }

    /// None for an infinity or NaN.
    pub fn number(x: f64) -> Option<Self> {
        let whole = x.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&x);
        x.is_finite().then_some(if whole { Self::Int(x as i64) } else { Self::Real(Real(x)) })
    }

    /// The value of a field; none for null.
    pub fn of_field(value: &Value<'_>, ty: Type) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::Bool(value) => Some(Self::Bool(*value)),
            Value::Int(n) => Some(Self::Int(*n)),
            Value::Float(x) => Self::number(*x),
            Value::Text(text) if ty == Type::Iri => Some(Self::iri(text)),
            Value::Text(text) => Some(Self::text(&**text)),
            Value::Time(ms) => Some(Self::Time(*ms)),
            Value::Duration(ms) => Self::number(*ms as f64 / 1000.0),
            Value::Bytes(_) | Value::List(_) | Value::Record(_) => Some(Self::text(value.to_string())),
        }
    }

    /// Its value in a field of this type, if it has one.
    pub fn to_field(&self, ty: Type) -> Option<Value<'_>> {
        Some(match (self, ty) {
            (Self::Bool(value), Type::Bool) => Value::Bool(*value),
            (Self::Int(n), Type::Int) => Value::Int(*n),
            (Self::Time(ms), Type::Time) => Value::Time(*ms),
            (Self::Iri(text), Type::Iri | Type::String) => Value::text(&**text),
            (_, Type::Float) => Value::Float(self.as_float()?),
            (_, Type::Duration) => Value::Duration(self.as_millis()?),
            (_, Type::String) => Value::text(self.to_text()?),
            _ => return None,
        })
    }

    pub fn of_term(term: Term) -> Self {
        match term {
            Term::NamedNode(node) => Self::iri(node.as_str()),
            Term::BlankNode(node) => Self::Blank(node.as_str().into()),
            Term::Literal(literal) => Self::of_literal(&literal).unwrap_or_else(|| Self::Other(literal.into())),
        }
    }

    fn of_literal(literal: &Literal) -> Option<Self> {
        if literal.datatype() == xsd::STRING {
            return Some(Self::text(literal.value()));
        }
        let text = literal.value().trim();
        match literal.datatype().as_str().strip_prefix("http://www.w3.org/2001/XMLSchema#")? {
            "boolean" if matches!(text, "true" | "1") => Some(Self::Bool(true)),
            "boolean" if matches!(text, "false" | "0") => Some(Self::Bool(false)),
            "dateTime" | "dateTimeStamp" => time::parse_iso(text, &TimeZone::UTC).map(Self::Time),
            "duration" | "dayTimeDuration" => {
                let days = jiff::SpanRelativeTo::days_are_24_hours();
                Self::number(text.parse::<jiff::Span>().ok()?.to_duration(days).ok()?.as_secs_f64())
            }
            "integer" | "decimal" | "double" | "float" | "long" | "int" | "short" | "byte" | "nonNegativeInteger"
            | "positiveInteger" | "nonPositiveInteger" | "negativeInteger" | "unsignedLong" | "unsignedInt"
            | "unsignedShort" | "unsignedByte" => Self::parse_number(text),
            _ => None,
        }
    }

    pub fn parse_number(text: &str) -> Option<Self> {
        text.parse().map(Self::Int).ok().or_else(|| Self::number(text.parse().ok()?))
    }

    /// The one term that a store would hold for it. Numbers, times and bools have many spellings, and so none.
    pub fn to_term(&self) -> Option<Term> {
        match self {
            Self::Iri(text) => NamedNode::new(&**text).ok().map(Term::from),
            Self::Blank(label) => BlankNode::new(&**label).ok().map(Term::from),
            Self::Text(text) => Some(Literal::new_simple_literal(&**text).into()),
            Self::Other(literal) => Some(Literal::clone(literal).into()),
            _ => None,
        }
    }

    pub fn is_individual(&self) -> bool {
        matches!(self, Self::Tuple | Self::Iri(_) | Self::Blank(_))
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(n) => Some(*n as f64),
            Self::Real(Real(x)) => Some(*x),
            _ => None,
        }
    }

    fn as_millis(&self) -> Option<i64> {
        Some((self.as_float()? * 1000.0).round()).filter(|ms| ms.abs() < 1e18).map(|ms| ms as i64)
    }

    /// A string, in any language.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Other(literal) => Some(literal.value()),
            _ => None,
        }
    }

    /// How it is written, unless it is an individual without a name.
    pub fn to_text(&self) -> Option<String> {
        match self {
            Self::Tuple | Self::Blank(_) => None,
            Self::Iri(text) | Self::Text(text) => Some(text.to_string()),
            Self::Bool(value) => Some(value.to_string()),
            Self::Int(n) => Some(n.to_string()),
            Self::Real(Real(x)) => Some(x.to_string()),
            Self::Time(ms) => Some(time::to_iso(*ms)),
            Self::Other(literal) => Some(literal.value().into()),
        }
    }

    /// What it counts for against a limit on memory: 1, and 1 more for each 256 bytes of text.
    pub fn weight(&self) -> usize {
        1 + if let Self::Iri(text) = self { text.len() } else { self.as_text().map_or(0, str::len) } / 256
    }

    /// The order of two numbers, two times, two strings or two bools.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) | (Self::Time(a), Self::Time(b)) => Some(a.cmp(b)),
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Int(_) | Self::Real(_), _) => self.as_float()?.partial_cmp(&other.as_float()?),
            _ => Some(self.as_text()?.cmp(other.as_text()?)),
        }
    }

    /// An order of all nodes, so that no result depends on the order in which a store gives them.
    pub fn order(&self, other: &Self) -> Ordering {
        let rank = |node: &Self| match node {
            Self::Iri(_) => 0,
            Self::Bool(_) => 1,
            Self::Int(_) | Self::Real(_) => 2,
            Self::Time(_) => 3,
            Self::Text(_) | Self::Other(_) => 4,
            Self::Blank(_) => 5,
            Self::Tuple => 6,
        };
        rank(self).cmp(&rank(other)).then_with(|| match (self, other) {
            (Self::Iri(a), Self::Iri(b)) | (Self::Blank(a), Self::Blank(b)) => a.cmp(b),
            _ => self.compare(other).unwrap_or(Ordering::Equal),
        })
    }

    /// Ints are exact as long as the result is one. Times differ by seconds. None for other types, and if there is no
    /// finite result.
    pub fn calculate(&self, operation: Arithmetic, other: &Self) -> Option<Self> {
        use Arithmetic::{Add, Divide, Multiply, Quotient, Remainder, Subtract};
        let moved = |ms: i64| (time::MIN..=time::MAX).contains(&ms).then_some(Self::Time(ms));
        let exact = match (self, operation, other) {
            (Self::Time(a), Subtract, Self::Time(b)) => return Self::number((a - b) as f64 / 1000.0),
            (Self::Time(ms), Add, span) | (span, Add, Self::Time(ms)) => return moved(ms + span.as_millis()?),
            (Self::Time(ms), Subtract, span) => return moved(ms - span.as_millis()?),
            (Self::Int(a), Add, Self::Int(b)) => a.checked_add(*b),
            (Self::Int(a), Subtract, Self::Int(b)) => a.checked_sub(*b),
            (Self::Int(a), Multiply, Self::Int(b)) => a.checked_mul(*b),
            (Self::Int(a), Quotient, Self::Int(b)) => a.checked_div(*b),
            (Self::Int(a), Remainder, Self::Int(b)) => a.checked_rem(*b),
            _ => None,
        };
        let a = self.as_float()?;
        let b = other.as_float()?;
        exact.map(Self::Int).or_else(|| {
            Self::number(match operation {
                Add => a + b,
                Subtract => a - b,
                Multiply => a * b,
                Divide => a / b,
                Quotient => (a / b).trunc(),
                Remainder => a % b,
            })
        })
    }

    /// Rounds a number by this function, which leaves ints alone.
    pub fn rounded(&self, round: fn(f64) -> f64) -> Option<Self> {
        if let Self::Int(_) = self { Some(self.clone()) } else { Self::number(round(self.as_float()?)) }
    }

    pub fn negated(&self) -> Option<Self> {
        Self::Int(0).calculate(Arithmetic::Subtract, self)
    }

    pub fn abs(&self) -> Option<Self> {
        if self.as_float()? < 0.0 { self.negated() } else { Some(self.clone()) }
    }
}

/// Rounds to the nearest whole number, and a half upwards, as XPath and OCL do.
pub fn round_half_up(x: f64) -> f64 {
    if x - x.floor() >= 0.5 { x.ceil() } else { x.floor() }
}

/// What follows the last `#`, `/` or `:` of an IRI.
pub fn local_name(iri: &str) -> &str {
    iri.rsplit(['#', '/', ':']).next().unwrap_or(iri)
}
