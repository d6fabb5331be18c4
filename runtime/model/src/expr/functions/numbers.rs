//! Functions of numbers.

use super::declaration::{Accepts, Gives, INT, NUMBER, Outcome};
use super::{Family, Function};
use crate::{Type, Value};

const AMOUNT: Accepts = Accepts::Such(|ty| ty.is_number() || ty == Type::Duration, "a number");

pub(super) fn family() -> Family {
    let functions = vec![
        Function::plain("abs(x)", &[AMOUNT], Gives::First, |a| abs(&a[0]))
            .help("A number or a duration without its sign.")
            .example("abs(-2)", "2"),
        Function::plain("sign(x)", &[NUMBER], Type::Int, |a| Some(Value::Int(a[0].compare(&Value::Int(0))? as i64)))
            .help("-1, 0 or 1.")
            .example("sign(-0.2)", "-1"),
        Function::plain("round(x, [decimals])", &[NUMBER, INT], Gives::First, |a| {
            round(&a[0], a.get(1).map_or(Some(0), Value::as_int)?)
        })
        .help("Rounds, with halves away from zero. An int stays an int.")
        .example("round(1.256, 2)", "1.26")
        .example("round(1250, -2)", "1300"),
        Function::plain("floor(x)", &[NUMBER], Gives::First, |a| whole(&a[0], f64::floor))
            .help("Rounds down.")
            .example("floor(-2.5)", "-3.0"),
        Function::plain("ceil(x)", &[NUMBER], Gives::First, |a| whole(&a[0], f64::ceil))
            .help("Rounds up.")
            .example("ceil(2.1)", "3.0"),
        Function::plain("trunc(x)", &[NUMBER], Gives::First, |a| whole(&a[0], f64::trunc))
            .help("Rounds toward zero.")
            .example("trunc(-2.7)", "-2.0"),
        Function::plain("clamp(x, low, high)", &[NUMBER, NUMBER, NUMBER], Gives::Common, |a| {
            clamp(&a[0], &a[1], &a[2])
        })
        .help("The number from `low` to `high` that is nearest to `x`.")
        .example("clamp(120, 0, 100)", "100")
        .example("clamp(-1, 0, 0.5)", "0.0"),
        Function::plain("rescale(x, from_low, from_high, to_low, to_high)", &[NUMBER; 5], Type::Float, rescale)
            .help("Maps one range to another along a straight line, also past their ends.")
            .example("rescale(12, 4, 20, 0, 100)", "50.0"),
        Function::plain("sqrt(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::sqrt))
            .help("The square root.")
            .example("sqrt(9)", "3.0")
            .example("sqrt(-1)", "null"),
        Function::plain("pow(x, y)", &[NUMBER, NUMBER], Type::Float, |a| {
            Some(Value::float(a[0].as_float()?.powf(a[1].as_float()?)))
        })
        .help("`x` to the power of `y`.")
        .example("pow(2, 10)", "1024.0"),
        Function::plain("exp(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::exp))
            .help("e to the power of `x`.")
            .example("exp(0)", "1.0"),
        Function::plain("ln(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::ln))
            .help("The natural logarithm.")
            .example("ln(1)", "0.0"),
        Function::plain("log10(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::log10))
            .help("The logarithm to base 10.")
            .example("log10(1000)", "3.0"),
        Function::plain("log2(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::log2))
            .help("The logarithm to base 2.")
            .example("log2(8)", "3.0"),
        Function::plain("hypot(x, y)", &[NUMBER, NUMBER], Type::Float, |a| {
            Some(Value::float(a[0].as_float()?.hypot(a[1].as_float()?)))
        })
        .help("The length of the vector, such as apparent power from its two parts.")
        .example("hypot(3, 4)", "5.0"),
        Function::plain("pi()", &[], Type::Float, |_| Some(Value::Float(std::f64::consts::PI)))
            .help("π.")
            .example("round(pi(), 4)", "3.1416"),
        Function::plain("radians(degrees)", &[NUMBER], Type::Float, |a| real(&a[0], f64::to_radians))
            .help("The angle in radians.")
            .example("round(radians(90), 4)", "1.5708"),
        Function::plain("degrees(radians)", &[NUMBER], Type::Float, |a| real(&a[0], f64::to_degrees))
            .help("The angle in degrees.")
            .example("degrees(pi())", "180.0"),
        Function::plain("sin(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::sin))
            .help("The sine.")
            .example("round(sin(radians(30)), 4)", "0.5"),
        Function::plain("cos(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::cos))
            .help("The cosine.")
            .example("cos(0)", "1.0"),
        Function::plain("tan(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::tan))
            .help("The tangent.")
            .example("round(tan(radians(45)), 4)", "1.0"),
        Function::plain("asin(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::asin))
            .help("The angle whose sine is `x`.")
            .example("round(degrees(asin(0.5)))", "30.0"),
        Function::plain("acos(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::acos))
            .help("The angle whose cosine is `x`.")
            .example("round(degrees(acos(0.5)))", "60.0"),
        Function::plain("atan(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::atan))
            .help("The angle whose tangent is `x`.")
            .example("round(degrees(atan(1)))", "45.0"),
        Function::plain("atan2(y, x)", &[NUMBER, NUMBER], Type::Float, |a| {
            Some(Value::float(a[0].as_float()?.atan2(a[1].as_float()?)))
        })
        .help("The angle of the point, from -π to π.")
        .example("round(degrees(atan2(1, -1)))", "135.0"),
        Function::plain("sinh(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::sinh))
            .help("The hyperbolic sine.")
            .example("round(sinh(1), 4)", "1.1752"),
        Function::plain("cosh(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::cosh))
            .help("The hyperbolic cosine.")
            .example("round(cosh(1), 4)", "1.5431"),
        Function::plain("tanh(x)", &[NUMBER], Type::Float, |a| real(&a[0], f64::tanh))
            .help("The hyperbolic tangent.")
            .example("round(tanh(1), 4)", "0.7616"),
        Function::plain("dew_point(celsius, humidity)", &[NUMBER, NUMBER], Type::Float, |a| {
            dew_point(a[0].as_float()?, a[1].as_float()?)
        })
        .help("The dew point in °C of air with this relative humidity in per cent, by the Magnus formula.")
        .example("round(dew_point(20, 50), 1)", "9.3"),
        Function::plain("absolute_humidity(celsius, humidity)", &[NUMBER, NUMBER], Type::Float, |a| {
            absolute_humidity(a[0].as_float()?, a[1].as_float()?)
        })
        .help("The grams of water in a cubic metre of that air.")
        .example("round(absolute_humidity(20, 50), 1)", "8.6"),
        Function::plain("bit(n, position)", &[INT, INT], Type::Bool, |a| {
            Some(Value::Bool(bits(a[0].as_int()?, a[1].as_int()?, 1)? == 1))
        })
        .help("Whether that bit is set.")
        .example("bit(5, 2)", "true"),
        Function::plain("bits(n, position, count)", &[INT, INT, INT], Type::Int, |a| {
            bits(a[0].as_int()?, a[1].as_int()?, a[2].as_int()?).map(Value::Int)
        })
        .help("The number in so many bits, from that one up.")
        .example("bits(180, 4, 3)", "3"),
        Function::plain("bit_and(a, b)", &[INT, INT], Type::Int, |a| Some(Value::Int(a[0].as_int()? & a[1].as_int()?)))
            .help("The bits that both have.")
            .example("bit_and(6, 3)", "2"),
        Function::plain("bit_or(a, b)", &[INT, INT], Type::Int, |a| Some(Value::Int(a[0].as_int()? | a[1].as_int()?)))
            .help("The bits that either has.")
            .example("bit_or(6, 3)", "7"),
        Function::plain("bit_xor(a, b)", &[INT, INT], Type::Int, |a| Some(Value::Int(a[0].as_int()? ^ a[1].as_int()?)))
            .help("The bits that only one has.")
            .example("bit_xor(6, 3)", "5"),
        Function::plain("shift(n, places)", &[INT, INT], Type::Int, |a| {
            shift(a[0].as_int()?, a[1].as_int()?).map(Value::Int)
        })
        .help("Shifts the bits up, or down if `places` is negative.")
        .example("shift(3, 8)", "768")
        .example("shift(768, -9)", "1"),
    ];
    Family { name: "Numbers", details: "Angles are in radians. Bits are numbered from 0, the lowest.", functions }
}

fn real(value: &Value, function: fn(f64) -> f64) -> Outcome {
    Some(Value::float(function(value.as_float()?)))
}

fn abs(value: &Value) -> Outcome {
    match value {
        Value::Int(n) => n.checked_abs().map(Value::Int),
        Value::Duration(ms) => ms.checked_abs().map(Value::Duration),
        other => Some(Value::Float(other.as_float()?.abs())),
    }
}

fn whole(value: &Value, to_whole: fn(f64) -> f64) -> Outcome {
    match value {
        Value::Int(n) => Some(Value::Int(*n)),
        // Adding zero turns -0.0 into 0.0.
        other => Some(Value::Float(to_whole(other.as_float()?) + 0.0)),
    }
}

/// Rounds half away from zero, to so many decimals.
pub(super) fn round(value: &Value, decimals: i64) -> Outcome {
    if let Value::Int(n) = value {
        let step = 10i128.pow(decimals.saturating_neg().clamp(0, 20) as u32);
        let n = i128::from(*n);
        return i64::try_from((n + n.signum() * (step / 2)) / step * step).ok().map(Value::Int);
    }
    let (x, scale) = (value.as_float()?, 10f64.powi(decimals.unsigned_abs().min(308) as i32));
    let rounded = if decimals < 0 { (x / scale).round() * scale } else { (x * scale).round() / scale };
    Some(Value::Float(if rounded.is_finite() { rounded + 0.0 } else { x }))
}

fn clamp(x: &Value, low: &Value, high: &Value) -> Outcome {
    let nearest = match (x.compare(low)?, x.compare(high)?) {
        _ if low.compare(high)?.is_gt() => return None,
        (order, _) if order.is_lt() => low,
        (_, order) if order.is_gt() => high,
        _ => x,
    };
    Some(nearest.clone().into_owned())
}

fn rescale(arguments: &[Value]) -> Outcome {
    let number = |position: usize| arguments[position].as_float();
    let share = (number(0)? - number(1)?) / (number(2)? - number(1)?);
    Some(Value::float(number(3)? + share * (number(4)? - number(3)?)))
}

// Sonntag's constants for the Magnus formula over water, which hold from -45 to 60 °C.
const MAGNUS_PASCAL: f64 = 611.2;
const MAGNUS_FACTOR: f64 = 17.62;
const MAGNUS_CELSIUS: f64 = 243.12;

/// The logarithm of the vapour pressure over that of saturated air at 0 °C.
fn log_pressure(celsius: f64, humidity: f64) -> f64 {
    (humidity / 100.0).ln() + MAGNUS_FACTOR * celsius / (MAGNUS_CELSIUS + celsius)
}

fn dew_point(celsius: f64, humidity: f64) -> Outcome {
    let log = log_pressure(celsius, humidity);
    Some(Value::float(MAGNUS_CELSIUS * log / (MAGNUS_FACTOR - log)))
}

fn absolute_humidity(celsius: f64, humidity: f64) -> Outcome {
    /// The gas constant of water vapour, in J/(g K).
    const VAPOUR: f64 = 0.4615;
    Some(Value::float(MAGNUS_PASCAL * log_pressure(celsius, humidity).exp() / (VAPOUR * (celsius + 273.15))))
}

fn bits(n: i64, position: i64, count: i64) -> Option<i64> {
    let is_inside = (0..64).contains(&position) && (1..=64 - position).contains(&count);
    is_inside.then(|| (n.cast_unsigned() >> position & u64::MAX >> (64 - count)).cast_signed())
}

fn shift(n: i64, places: i64) -> Option<i64> {
    if places < 0 {
        Some(n >> places.unsigned_abs().min(63))
    } else {
        i64::try_from(i128::from(n) << places.min(64)).ok()
    }
}
