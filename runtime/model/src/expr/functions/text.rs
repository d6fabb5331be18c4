//! Functions of text.

use super::declaration::{CallSite, Gives, INT, NUMBER, Outcome, TEXT};
use super::lists::span;
use super::{Callable, Family, Function};
use crate::expr::arithmetic::MAX_TEXT;
use crate::expr::compile::Compiled;
use crate::{Type, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex_lite::Regex;

/// All but the unreserved characters of RFC 3986.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn family() -> Family {
    let functions = vec![
        Function::plain("length(s)", &[TEXT], Type::Int, |a| Some(Value::Int(a[0].as_text()?.chars().count() as i64)))
            .help("The number of characters.")
            .example(r#"length("Küche")"#, "5"),
        Function::plain("lower(s)", &[TEXT], Type::String, |a| text(a[0].as_text()?.to_lowercase()))
            .help("In lower case.")
            .example(r#"lower("ON")"#, r#""on""#),
        Function::plain("upper(s)", &[TEXT], Type::String, |a| text(a[0].as_text()?.to_uppercase()))
            .help("In upper case.")
            .example(r#"upper("Küche")"#, r#""KÜCHE""#),
        Function::plain("trim(s)", &[TEXT], Type::String, |a| text(a[0].as_text()?.trim()))
            .help("Without the white space at its ends.")
            .example(r#"trim(" a b ")"#, r#""a b""#),
        Function::plain("contains(s, t)", &[TEXT, TEXT], Type::Bool, |a| {
            Some(Value::Bool(a[0].as_text()?.contains(a[1].as_text()?)))
        })
        .help("Whether `t` is in `s`.")
        .example(r#"contains("hall_door", "door")"#, "true"),
        Function::plain("starts_with(s, t)", &[TEXT, TEXT], Type::Bool, |a| {
            Some(Value::Bool(a[0].as_text()?.starts_with(a[1].as_text()?)))
        })
        .help("Whether `s` starts with `t`.")
        .example(r#"starts_with("hall_door", "door")"#, "false"),
        Function::plain("ends_with(s, t)", &[TEXT, TEXT], Type::Bool, |a| {
            Some(Value::Bool(a[0].as_text()?.ends_with(a[1].as_text()?)))
        })
        .help("Whether `s` ends with `t`.")
        .example(r#"ends_with("hall_door", "door")"#, "true"),
        Function::plain("position(s, t)", &[TEXT, TEXT], Type::Int, |a| position(a[0].as_text()?, a[1].as_text()?))
            .help("Where `t` first starts in `s`, or null.")
            .example(r#"position("Küche/2", "/")"#, "6"),
        Function::plain("substring(s, from, [count])", &[TEXT, INT, INT], Type::String, substring)
            .help("So many characters from that one, or all the rest.")
            .example(r#"substring("Küche", 2, 3)"#, r#""üch""#)
            .example(r#"substring("Küche", -2)"#, r#""he""#),
        Function::plain("replace(s, old, new)", &[TEXT, TEXT, TEXT], Type::String, |a| {
            replace(a[0].as_text()?, a[1].as_text()?, a[2].as_text()?)
        })
        .help("`s` with every `old` replaced.")
        .example(r#"replace("a.b.c", ".", "/")"#, r#""a/b/c""#),
        Function::plain("part(s, separator, n)", &[TEXT, TEXT, INT], Type::String, |a| {
            part(a[0].as_text()?, a[1].as_text()?, a[2].as_int()?)
        })
        .help("The `n`th part.")
        .example(r#"part("home/hall/co2", "/", -1)"#, r#""co2""#),
        Function::plain("parts(s, separator)", &[TEXT, TEXT], Gives::ListOf(Type::String), |a| {
            parts(a[0].as_text()?, a[1].as_text()?)
        })
        .help("Splits it into a list. `joined` is the way back.")
        .example(r#"parts("a,b", ",")"#, r#"["a","b"]"#),
        Function::prepared("matches(s, pattern)", &[TEXT, TEXT], Type::Bool, |call| {
            with_pattern(call, |pattern, a| Some(Value::Bool(pattern.is_match(a[0].as_text()?))))
        })
        .help("Whether the pattern matches anywhere in `s`.")
        .example(r#"matches("pir_12", "^pir_[0-9]+$")"#, "true"),
        Function::prepared("extract(s, pattern)", &[TEXT, TEXT], Type::String, |call| with_pattern(call, extract))
            .help("What the pattern's first group matches, or the whole pattern if it has no group.")
            .example(r#"extract("t=21.5 rh=40", "rh=([0-9]+)")"#, r#""40""#),
        Function::prepared("replace_matches(s, pattern, new)", &[TEXT, TEXT, TEXT], Type::String, |call| {
            with_pattern(call, replace_matches)
        })
        .help("`s` with every match replaced by `new`, as it stands.")
        .example(r#"replace_matches("Living  room", " +", "_")"#, r#""Living_room""#),
        Function::plain("pad_left(s, width, [filler])", &[TEXT, INT, TEXT], Type::String, |a| {
            text(padding(a)? + a[0].as_text()?)
        })
        .help("Fills it up to that width on the left, by default with spaces.")
        .example(r#"pad_left("7", 3, "0")"#, r#""007""#),
        Function::plain("pad_right(s, width, [filler])", &[TEXT, INT, TEXT], Type::String, |a| {
            text([a[0].as_text()?, &padding(a)?].concat())
        })
        .help("Fills it up on the right.")
        .example(r#"pad_right("on", 4)"#, r#""on  ""#),
        Function::plain("fixed(x, decimals, [point], [thousands])", &[NUMBER, INT, TEXT, TEXT], Type::String, fixed)
            .help("A number as text with exactly so many decimals, and with these separators.")
            .example("fixed(2.5, 2)", r#""2.50""#)
            .example(r#"fixed(-1234.56, 1, ",", ".")"#, r#""-1.234,6""#),
        Function::plain("url_encode(s)", &[TEXT], Type::String, |a| {
            text(utf8_percent_encode(a[0].as_text()?, RESERVED).to_string())
        })
        .help("Escapes it for a part of a URL.")
        .example(r#"url_encode("a b/c")"#, r#""a%20b%2Fc""#),
        Function::plain("url_decode(s)", &[TEXT], Type::String, |a| {
            text(percent_decode_str(a[0].as_text()?).decode_utf8().ok()?)
        })
        .help("The way back.")
        .example(r#"url_decode("a%20b")"#, r#""a b""#),
    ];
    Family {
        name: "Text",
        details: "Characters are counted from 1, and from the end if the number is negative. A pattern is a regular expression.",
        functions,
    }
}

pub(super) fn text(text: impl Into<String>) -> Outcome {
    Some(Value::text(text.into()))
}

fn position(whole: &str, sought: &str) -> Outcome {
    Some(Value::Int(whole[..whole.find(sought)?].chars().count() as i64 + 1))
}

fn substring(arguments: &[Value]) -> Outcome {
    let whole = arguments[0].as_text()?;
    let span = span(&arguments[1..], whole.chars().count())?;
    text(whole.chars().skip(span.start).take(span.len()).collect::<String>())
}

fn replace(whole: &str, old: &str, new: &str) -> Outcome {
    if old.is_empty() {
        return text(whole);
    }
    let growth = whole.matches(old).count().saturating_mul(new.len().saturating_sub(old.len()));
    (growth == 0 || growth.saturating_add(whole.len()) <= MAX_TEXT).then(|| Value::text(whole.replace(old, new)))
}

/// The `n`th part, counted from 1, or from the end if `n` is negative.
fn part(whole: &str, separator: &str, n: i64) -> Outcome {
    let index = usize::try_from(n.unsigned_abs().checked_sub(1)?).ok().filter(|_| !separator.is_empty())?;
    text(if n > 0 { whole.split(separator).nth(index) } else { whole.rsplit(separator).nth(index) }?)
}

fn parts(whole: &str, separator: &str) -> Outcome {
    (!separator.is_empty()).then(|| Value::list(whole.split(separator).filter_map(text)))
}

/// The body of a function whose second argument is a pattern. A constant one is compiled once.
fn with_pattern(call: &CallSite<'_>, body: fn(&Regex, &[Value]) -> Outcome) -> Compiled<Callable> {
    let Some(pattern) = call.text(1) else {
        return Ok(Callable::new(move |a| body(&Regex::new(a[1].as_text()?).ok()?, a)));
    };
    let pattern = Regex::new(pattern).map_err(|error| call.blame(1, format!("bad pattern: {error}")))?;
    Ok(Callable::new(move |a| body(&pattern, a)))
}

fn extract(pattern: &Regex, arguments: &[Value]) -> Outcome {
    let groups = pattern.captures(arguments[0].as_text()?)?;
    text(groups.get(usize::from(groups.len() > 1))?.as_str())
}

fn replace_matches(pattern: &Regex, arguments: &[Value]) -> Outcome {
    join(pattern.split(arguments[0].as_text()?), arguments[2].as_text()?)
}

/// The pieces with a separator between them, or null if that is too long.
pub(super) fn join(pieces: impl Iterator<Item = impl AsRef<str>>, separator: &str) -> Outcome {
    let mut whole = String::new();
    for (index, piece) in pieces.enumerate() {
        whole += if index > 0 { separator } else { "" };
        whole += piece.as_ref();
        if whole.len() > MAX_TEXT {
            return None;
        }
    }
    text(whole)
}

fn padding(arguments: &[Value]) -> Option<String> {
    let width = usize::try_from(arguments[1].as_int()?.max(0)).ok().filter(|&width| width <= MAX_TEXT / 4)?;
    let filler = arguments.get(2).map_or(Some(" "), Value::as_text)?;
    let missing = width.saturating_sub(arguments[0].as_text()?.chars().count());
    Some(filler.chars().cycle().take(missing).collect())
}

fn fixed(arguments: &[Value]) -> Outcome {
    const MOST_DECIMALS: i64 = 20;
    let decimals = Some(arguments[1].as_int()?).filter(|decimals| (0..=MOST_DECIMALS).contains(decimals))?;
    let point = arguments.get(2).map_or(Some("."), Value::as_text)?;
    let thousands = arguments.get(3).map_or(Some(""), Value::as_text)?;
    let places = decimals as usize;
    let plain = match super::numbers::round(&arguments[0], decimals)? {
        Value::Int(n) => format!("{n}.{}", "0".repeat(places)),
        rounded => format!("{:.places$}", rounded.as_float()?),
    };
    let (sign, digits) = plain.split_at(usize::from(plain.starts_with('-')));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let groups = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    let point = if fraction.is_empty() { "" } else { point };
    text(format!("{sign}{}{point}{fraction}", join(groups, thousands)?))
}
