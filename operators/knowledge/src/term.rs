//! Fields' values as RDF terms, and back.

use dsm_runtime::{Type, Value, time};
use oxigraph::model::vocab::xsd;
use oxigraph::model::{BlankNode, Literal, NamedNode, Term};

/// Whether text has a scheme, and can stand between `<` and `>`. It is less strict than RFC 3987, as published ontologies are.
pub fn is_iri(text: &str) -> bool {
    let in_scheme = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.trim_start_matches(in_scheme).starts_with(':')
        && !text.contains(|c: char| c <= ' ' || "<>\"{}|^`\\".contains(c))
}

/// The term for a value of this type. None for null, and for an `iri` that is not one.
pub fn from_value(value: &Value<'_>, ty: Type) -> Option<Term> {
    Some(match value {
        Value::Null => return None,
        Value::Text(text) if ty == Type::Iri => match text.strip_prefix("_:") {
            Some(label) => BlankNode::new(label).ok()?.into(),
            None => is_iri(text).then(|| NamedNode::new_unchecked(text.as_ref()))?.into(),
        },
        Value::Text(text) => Literal::new_simple_literal(text.as_ref()).into(),
        Value::Bool(b) => Literal::from(*b).into(),
        Value::Int(n) => Literal::from(*n).into(),
        Value::Float(x) => Literal::from(*x).into(),
        Value::Time(t) => Literal::new_typed_literal(time::to_iso(*t), xsd::DATE_TIME).into(),
        Value::Bytes(_) => Literal::new_typed_literal(value.to_string(), xsd::BASE_64_BINARY).into(),
        Value::List(_) | Value::Record(_) => Literal::new_simple_literal(value.to_string()).into(),
        Value::Duration(ms) => {
            let sign = if *ms < 0 { "-" } else { "" };
            let ms = ms.unsigned_abs();
            Literal::new_typed_literal(format!("{sign}PT{}.{:03}S", ms / 1000, ms % 1000), xsd::DAY_TIME_DURATION)
                .into()
        }
    })
}

/// A term as a value of this type, if it can be read as one. An IRI reads as its full text, and a blank node as `_:label`.
pub fn to_value(term: &Term, ty: Type) -> Option<Value<'static>> {
    let text = match term {
        Term::NamedNode(iri) => return ty.is_text().then(|| Value::text(iri.as_str().to_string())),
        Term::BlankNode(blank) => return ty.is_text().then(|| Value::text(blank.to_string())),
        Term::Literal(literal) => literal.value(),
    };
    let value = match ty {
        Type::String | Type::Iri => Value::text(text.to_string()),
        Type::Int => Value::Int(text.trim().parse().ok()?),
        Type::Float => Value::float(text.trim().parse().ok()?),
        Type::Bool => Value::Bool(matches!(text, "true" | "1") || matches!(text, "false" | "0").then_some(false)?),
        Type::Time => Value::time(instant(text)?),
        Type::Bytes => Value::from_base64(text)?,
        Type::List(_) | Type::Record(_) => return None,
        Type::Duration => {
            let span: jiff::Span = text.parse().ok()?;
            let length = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
            Value::Duration(length.as_millis().try_into().ok()?)
        }
    };
    (!value.is_null()).then_some(value)
}

/// The warning for a tag whose type could not be told, and which has met a number.
pub(crate) fn held_as_text(tag: &str) -> String {
    format!("`{tag}` holds a number as text, so 9 comes after 100; declare the stream, with `float {tag};`")
}

/// A time without an offset is in UTC.
fn instant(text: &str) -> Option<i64> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse::<jiff::Timestamp>().ok().or_else(in_utc).map(|stamp| stamp.as_millisecond())
}
