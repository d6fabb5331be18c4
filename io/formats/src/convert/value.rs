//! Converts one value to one type: quickly for the common spellings, and in full for the rest.

use super::date::{self, Stamp};
use super::number::{self, Exact, NumericDate, Plain};
use super::{Fault, Memory, Quoting, Raw, excerpt, pattern, split_unit, unquote};
use crate::Reading;
use dsm_runtime::expr::{self, Syntax};
use dsm_runtime::tuple::{Writer, is_unknown_word, tag};
use dsm_runtime::{Type, Value, time};
use std::fmt::Write;

/// Whether this stands for null in a field that is not text.
pub fn is_null_word(text: &str) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case("null") || is_unknown_word(text.as_bytes())
}

/// Whether a value that was read as null says that it is now unknown. One that is missing or empty says nothing.
pub(super) fn says_unknown(raw: Raw<'_>) -> bool {
    match raw {
        Raw::Text(text, _) | Raw::Number(text) => is_unknown_word(text),
        Raw::Float(x) => x.is_nan(),
        _ => false,
    }
}

pub(super) struct Values<'a> {
    pub reading: &'a Reading,
    pub memory: &'a mut Memory,
    pub fixed_offset: Option<i64>,
    /// Scratch space for a number.
    pub digits: &'a mut String,
}

impl Values<'_> {
    /// Writes the next field, or nothing if there is a fault.
    #[inline(always)]
    pub fn write(
        &mut self,
        raw: Raw<'_>,
        ty: Type,
        field: usize,
        scratch: &mut String,
        writer: &mut Writer<'_>,
    ) -> Result<(), Fault> {
        match (ty, raw) {
            (Type::Float, Raw::Number(text) | Raw::Text(text, _)) => {
                if let Some(plain) = Plain::parse(text)
                    && (matches!(raw, Raw::Number(_)) || plain.is_certain(&mut self.memory.conventions))
                    && let Some(x) = plain.float().or_else(|| fast_float2::parse(text).ok())
                {
                    self.memory.units.note_bare(field);
                    writer.float(x);
                    return Ok(());
                }
            }
            (Type::Int, Raw::Number(text) | Raw::Text(text, _)) => {
                if let Some(n) = Plain::parse(text).and_then(Plain::int) {
                    self.memory.units.note_bare(field);
                    writer.push(&Value::Int(n));
                    return Ok(());
                }
            }
            (Type::String | Type::Iri, Raw::Text(bytes, quoting)) if !quoting.changes(bytes) => {
                if let Ok(text) = std::str::from_utf8(bytes) {
                    writer.text(text);
                    return Ok(());
                }
            }
            (_, Raw::Absent) => self.memory.absences[field] += 1,
            (Type::List(_) | Type::Record(_), _) => return self.write_nested(raw, ty, field, scratch, writer),
            _ => {}
        }
        match self.convert(raw, ty, field, scratch)? {
            Value::Null if says_unknown(raw) => writer.unknown(),
            value => writer.push(&value),
        };
        Ok(())
    }

    /// A time in one of the spellings that programs use.
    #[inline(always)]
    pub fn common_time(&mut self, raw: Raw<'_>, field: usize) -> Option<i64> {
        let at = match raw {
            Raw::Time(at) => at,
            Raw::LocalTime(at @ time::MIN..=time::MAX) => self.instant(Stamp::Local(at), field),
            Raw::Number(text) | Raw::Text(text, _) if self.reading.time_format.is_none() => {
                match date::parse_common(text) {
                    Some(stamp) => self.instant(stamp, field),
                    None => number::epoch(Plain::parse(text)?.int().filter(|_| self.memory.checked_epoch)?),
                }
            }
            _ => return None,
        };
        (time::MIN..=time::MAX).contains(&at).then_some(at)
    }

    #[inline]
    pub fn instant(&mut self, stamp: Stamp, field: usize) -> i64 {
        match (stamp, self.fixed_offset) {
            (Stamp::Utc(at), _) => at,
            (Stamp::Local(local), Some(offset)) => local - offset,
            (Stamp::Local(local), None) => {
                self.memory.trails[field].resolve(local, &self.reading.zone, self.memory.records)
            }
        }
    }

    pub fn convert<'s>(
        &mut self,
        raw: Raw<'_>,
        ty: Type,
        field: usize,
        scratch: &'s mut String,
    ) -> Result<Value<'s>, Fault> {
        match (raw, ty) {
            (Raw::Absent | Raw::Null, _) => return Ok(Value::Null),
            (Raw::Bool(b), Type::Bool) => return Ok(Value::Bool(b)),
            (Raw::Int(n), Type::Int | Type::Float) => return Ok(Value::Int(n)),
            (Raw::Float(x), Type::Float) if !x.is_infinite() => return Ok(Value::float(x)),
            (Raw::Time(at), Type::Time) => return in_range(at),
            (Raw::LocalTime(at), Type::Time) => return in_range(self.common_time(raw, field).unwrap_or(at)),
            (Raw::Bytes(bytes), Type::Bytes) => return Ok(Value::bytes(bytes)),
            _ => {}
        }
        scratch.clear();
        self.append_text(raw, scratch)?;
        let text = scratch.trim();
        match ty {
            Type::String | Type::Iri => return Ok(Value::text(scratch.as_str())),
            _ if is_null_word(text) => return Ok(Value::Null),
            _ => {}
        }
        // A number that the format itself holds as one has no conventions.
        let is_typed = !matches!(raw, Raw::Text(..));
        let value = match ty {
            Type::String | Type::Iri => Some(Value::text(text)),
            Type::Float | Type::Int => return self.quantity(text, ty, is_typed, field),
            Type::Bool => truth(text.as_bytes()).map(Value::Bool),
            Type::Duration => match self.number(text, ty, is_typed) {
                Ok(seconds) => Exact::parse(seconds).and_then(Exact::milliseconds).map(Value::Duration),
                Err(Fault::Unreadable) => duration(text).map(Value::Duration),
                Err(other) => return Err(other),
            },
            Type::Time => return self.time(text, field),
            Type::Bytes => {
                return Value::from_base64(text)
                    .ok_or(Fault::Because("it is not Base64; for hexadecimal, read a string and use `hex`"));
            }
            Type::List(_) | Type::Record(_) => None,
        };
        value.ok_or(Fault::Unreadable)
    }

    /// A float or an int, which may have a unit.
    fn quantity(&mut self, text: &str, ty: Type, is_typed: bool, field: usize) -> Result<Value<'static>, Fault> {
        let (number, unit) = split_unit(text);
        let number = self.number(number, ty, is_typed)?;
        let value = match ty {
            Type::Int => Exact::parse(number).and_then(Exact::int).map(Value::Int),
            _ => fast_float2::parse(number).ok().filter(|x: &f64| x.is_finite()).map(Value::Float),
        };
        let value = value.ok_or(Fault::Unreadable)?;
        self.memory.units.note(field, unit)?;
        Ok(value)
    }

    fn number<'s>(&'s mut self, text: &'s str, ty: Type, is_typed: bool) -> Result<&'s str, Fault> {
        if is_typed {
            Ok(text)
        } else {
            number::normalize(text, ty == Type::Int, &mut self.memory.conventions, self.digits)
                .map(|()| self.digits.as_str())
        }
    }

    fn time(&mut self, text: &str, field: usize) -> Result<Value<'static>, Fault> {
        let stamp = if let Some(pattern) = &self.reading.time_format {
            pattern::parse(pattern, text, &self.reading.zone)?
        } else if let Some(stamp) = date::parse_common(text.as_bytes()) {
            stamp
        } else if let Some(count) = Exact::parse(text).or_else(|| self.count_with_comma(text)) {
            self.check_epoch(count, field)?;
            Stamp::Utc(count.epoch().ok_or(Fault::Unreadable)?)
        } else {
            date::parse(text, &mut self.memory.conventions, &self.reading.zone)?
        };
        in_range(self.instant(stamp, field))
    }

    fn count_with_comma(&mut self, text: &str) -> Option<Exact> {
        text.contains(',').then(|| Exact::parse(self.number(text, Type::Time, false).ok()?))?
    }

    /// Refuses a number that looks like a date. Once a `ts` has counted from 1970, all later ones do.
    fn check_epoch(&mut self, count: Exact, field: usize) -> Result<(), Fault> {
        let is_stamp = field == 0;
        if is_stamp && self.memory.checked_epoch {
            return Ok(());
        }
        if let Some(date) = count.scaled(0).and_then(|(whole, _)| NumericDate::like(whole)) {
            return Err(Fault::Because(date.advice));
        }
        self.memory.checked_epoch |= is_stamp;
        Ok(())
    }

    pub fn append_text(&mut self, raw: Raw<'_>, text: &mut String) -> Result<(), Fault> {
        let _ = match raw {
            Raw::Absent | Raw::Null => Ok(()),
            Raw::Text(bytes, quoting) => {
                return unquote(std::str::from_utf8(bytes).map_err(|_| Fault::NotText)?, quoting, text)
                    .ok_or(Fault::Because("it holds half a surrogate pair"));
            }
            Raw::Number(bytes) => text.write_str(&String::from_utf8_lossy(bytes)),
            Raw::Bool(b) => write!(text, "{b}"),
            Raw::Int(n) => write!(text, "{n}"),
            Raw::Float(x) => text.write_str(zmij::Buffer::new().format(x)),
            Raw::Time(at) => text.write_str(&time::to_iso(at)),
            Raw::LocalTime(at) => text.write_str(time::to_iso(at).trim_end_matches('Z')),
            Raw::Encoded(bytes, spell) => text.write_str(&spell(bytes)),
            Raw::Bytes(bytes) => write!(text, "{}", Value::bytes(bytes)),
            Raw::Bson(_) | Raw::Other(_) => return Err(Fault::Unreadable),
        };
        Ok(())
    }

    /// Joins several values with spaces. Only text can do without some of its parts.
    pub fn join<'s, 'r: 's>(
        &mut self,
        parts: impl Iterator<Item = Raw<'r>>,
        ty: Type,
        joined: &'s mut String,
    ) -> Raw<'s> {
        joined.clear();
        let mut lacks_part = false;
        for part in parts {
            if matches!(part, Raw::Absent | Raw::Null) {
                lacks_part = true;
                continue;
            }
            joined.extend((!joined.is_empty()).then_some(' '));
            match self.append_text(part, joined) {
                Ok(()) => {}
                // It fails again when it is converted, and the report then shows it.
                Err(Fault::NotText) => return part,
                Err(_) => return Raw::Other("a value with an unreadable part"),
            }
        }
        match lacks_part {
            true if joined.is_empty() => Raw::Null,
            true if !ty.is_text() => Raw::Other("a value with an empty part"),
            _ => Raw::Text(joined.as_bytes(), Quoting::None),
        }
    }
}

fn in_range(at: i64) -> Result<Value<'static>, Fault> {
    Some(Value::time(at)).filter(|value| !value.is_null()).ok_or(Fault::Because("it is outside the years 1 to 9999"))
}

pub(super) fn truth(text: &[u8]) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text));
    let yes = is_among(["true", "on", "yes", "1", "1.0"]);
    let no = is_among(["false", "off", "no", "0", "0.0"]);
    (yes || no).then_some(yes)
}

/// `5min` as in mDSL, or `1:30:00`.
fn duration(text: &str) -> Option<i64> {
    if let Some((hours, rest)) = text.split_once(':') {
        let (minutes, seconds) = rest.split_once(':')?;
        let minutes = i64::from(hours.parse::<u32>().ok()?) * 60
            + i64::from(minutes.parse::<u8>().ok().filter(|&minutes| minutes < 60)?);
        return Some(minutes * 60_000 + Exact::parse(seconds)?.milliseconds().filter(|ms| (0..60_000).contains(ms))?);
    }
    let is_simple =
        text.len() < 32 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.' || byte == b' ');
    if let Syntax::Duration(length) = expr::parse(is_simple.then_some(text)?).ok()?.syntax { length.ms() } else { None }
}

/// A value, for a message.
pub(super) fn show(raw: Raw<'_>) -> String {
    match raw {
        Raw::Absent | Raw::Null => "null".into(),
        Raw::Text(bytes, _) => format!("\"{}\"", excerpt(bytes)),
        Raw::Number(bytes) => excerpt(bytes),
        Raw::Bool(b) => b.to_string(),
        Raw::Int(n) => n.to_string(),
        Raw::Float(x) => format!("{x:?}"),
        Raw::Time(at) | Raw::LocalTime(at) => format!("the time {at} ms"),
        Raw::Encoded(bytes, spell) => spell(bytes),
        Raw::Bytes(_) => "binary data".into(),
        Raw::Bson(cell) => if cell.tag == tag::ARRAY { "an array" } else { "a document" }.into(),
        Raw::Other(words) => words.into(),
    }
}
