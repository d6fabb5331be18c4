//! `+ - * / %`: their types and their values. Overflow and division by zero give null.

use super::BinaryOp::{self, Add, Divide, Multiply, Remainder, Subtract};
use crate::{Type, Value};

/// The type of `left op right`, if that has a meaning.
pub(super) fn result_type(op: BinaryOp, left: Type, right: Type) -> Option<Type> {
    use Type::{Duration, Float, Int, Time};
    Some(match (left, op, right) {
        (Int, Add | Subtract | Multiply | Remainder, Int) => Int,
        (Int | Float, _, Int | Float) | (Duration, Divide, Duration) => Float,
        (_, Add, _) if left.is_text() && right.is_text() => Type::String,
        (Type::Bytes, Add, Type::Bytes) => Type::Bytes,
        (Type::List(_), Add, Type::List(_)) => left.unify(right)?,
        (Time, Add | Subtract, Duration) | (Duration, Add, Time) => Time,
        (Time, Subtract, Time) | (Duration, Add | Subtract | Remainder, Duration) => Duration,
        (Duration, Multiply | Divide, Int | Float) | (Int | Float, Multiply, Duration) => Duration,
        _ => return None,
    })
}

#[inline]
pub(super) fn floats(op: BinaryOp, a: f64, b: f64) -> Option<f64> {
    let result = match op {
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        Divide => a / b,
        _ => a % b,
    };
    result.is_finite().then_some(result)
}

fn ints(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    match op {
        Add => a.checked_add(b),
        Subtract => a.checked_sub(b),
        Multiply => a.checked_mul(b),
        _ => (b != 0).then(|| a.wrapping_rem(b)),
    }
}

/// The int that a float's whole part is, if it fits.
pub(super) fn to_int(x: f64) -> Option<i64> {
    (x >= i64::MIN as f64 && x < i64::MAX as f64).then_some(x as i64)
}

/// The longest text that an expression can make, so that `prev.x + prev.x` cannot double without end.
pub(super) const MAX_TEXT: usize = 1 << 20;

pub(super) fn apply<'a>(op: BinaryOp, left: Value<'a>, right: Value<'a>) -> Value<'a> {
    use Value::{Duration, Float, Int, Text, Time};
    let scaled = |ms: i64, factor: &Value| floats(op, ms as f64, factor.as_float()?).and_then(|ms| to_int(ms.round()));
    let result = match (left, right) {
        (Text(a), Text(b)) => (a.len() + b.len() <= MAX_TEXT).then(|| Value::text(a.into_owned() + &b)),
        (Int(a), Int(b)) if op != Divide => ints(op, a, b).map(Int),
        (Time(a), Duration(b)) | (Duration(a), Time(b)) => ints(op, a, b).map(Value::time),
        (Duration(a), Duration(b)) if op == Divide => floats(op, a as f64, b as f64).map(Float),
        (Time(a), Time(b)) | (Duration(a), Duration(b)) => ints(op, a, b).map(Duration),
        (Duration(a), Int(b)) | (Int(a), Duration(b)) if op == Multiply => ints(op, a, b).map(Duration),
        (Duration(ms), factor) | (factor, Duration(ms)) => scaled(ms, &factor).map(Duration),
        (Value::Bytes(a), Value::Bytes(b)) => Some(Value::bytes(&[&a[..], &b[..]].concat())),
        (Value::List(a), Value::List(b)) => Some(Value::list(a.iter().chain(b.iter()).cloned())),
        (a, b) => a.as_float().zip(b.as_float()).and_then(|(a, b)| floats(op, a, b)).map(Float),
    };
    result.unwrap_or_default()
}
