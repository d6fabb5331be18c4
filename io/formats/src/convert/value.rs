//! Converts one value to one type: quickly for the common spellings, and in full for the rest.

use super::date::{self, Stamp};
use super::number::{self, Exact, Plain};
use super::{Fault, Memory, Quoting, Raw, decode_text, excerpt, unquote};
use crate::Reading;
use dsm_runtime::expr::{self, Syntax};
use dsm_runtime::tuple::Writer;
use dsm_runtime::{Type, Value, time};
use std::borrow::Cow;
use std::fmt::Write;

/// Whether this stands for null in a field that is not text.
pub fn is_null_word(text: &str) -> bool {
    const WORDS: [&str; 9] = ["", "na", "n/a", "nan", "-nan", "null", "none", "unknown", "unavailable"];
    WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

pub(super) struct Values<'a> {
    pub reading: &'a Reading,
    pub memory: &'a mut Memory,
    pub warning: &'a mut Option<String>,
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
                    writer.float(x);
                    return Ok(());
                }
            }
            (Type::Int, Raw::Number(text) | Raw::Text(text, _)) => {
                if let Some(n) = Plain::parse(text).and_then(Plain::int) {
                    writer.push(&Value::Int(n));
                    return Ok(());
                }
            }
            (Type::String | Type::Iri, Raw::Text(bytes, quoting)) if !quoting.changes(bytes) => {
                if let Ok(text) = std::str::from_utf8(bytes)
                    && (self.memory.is_unicode || text.is_ascii())
                {
                    writer.text(text);
                    return Ok(());
                }
            }
            (_, Raw::Absent) => self.memory.absences[field] += 1,
            _ => {}
        }
        writer.push(&self.convert(raw, ty, field, scratch)?);
        Ok(())
    }

    /// A time in one of the spellings that programs use.
    #[inline(always)]
    pub fn common_time(&mut self, raw: Raw<'_>, field: usize) -> Option<i64> {
        let at = match raw {
            Raw::Time(at) => at,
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
            Type::Float => {
                fast_float2::parse(self.number(text, is_typed)?).ok().filter(|x: &f64| x.is_finite()).map(Value::Float)
            }
            Type::Int => Exact::parse(self.number(text, is_typed)?).and_then(Exact::int).map(Value::Int),
            Type::Bool => truth(text.as_bytes()).map(Value::Bool),
            Type::Duration => match self.number(text, is_typed) {
                Ok(seconds) => Exact::parse(seconds).and_then(Exact::milliseconds).map(Value::Duration),
                Err(Fault::Unreadable) => duration(text).map(Value::Duration),
                Err(other) => return Err(other),
            },
            Type::Time => return self.time(text, field),
            Type::Bytes => Value::from_base64(text),
            Type::List(_) | Type::Record(_) => None,
        };
        value.ok_or(Fault::Unreadable)
    }

    fn number<'s>(&'s mut self, text: &'s str, is_typed: bool) -> Result<&'s str, Fault> {
        if is_typed {
            Ok(text)
        } else {
            number::normalize(text, &mut self.memory.conventions, self.digits).map(|()| self.digits.as_str())
        }
    }

    fn time(&mut self, text: &str, field: usize) -> Result<Value<'static>, Fault> {
        let stamp = if let Some(pattern) = &self.reading.time_format {
            date::parse_by(pattern, text).ok_or(Fault::Unreadable)?
        } else if let Some(stamp) = date::parse_common(text.as_bytes()) {
            stamp
        } else if let Some(count) = Exact::parse(text).or_else(|| self.count_with_comma(text)) {
            self.check_epoch(text, count);
            Stamp::Utc(count.epoch().ok_or(Fault::Unreadable)?)
        } else {
            date::parse(text, &mut self.memory.conventions)?
        };
        in_range(self.instant(stamp, field))
    }

    fn count_with_comma(&mut self, text: &str) -> Option<Exact> {
        text.contains(',').then(|| Exact::parse(self.number(text, false).ok()?))?
    }

    /// Warns if the first numeric time looks as if it counts something else.
    fn check_epoch(&mut self, text: &str, count: Exact) {
        if std::mem::replace(&mut self.memory.checked_epoch, true) {
            return;
        }
        let advice = match count.scaled(0).map_or(0, |(whole, _)| whole) {
            36_526..55_000 => "if it is a spreadsheet's day number, format that column as a date",
            19_700_101..21_000_000 | 197_001_010_000..210_000_000_000 | 19_700_101_000_000..21_000_000_000_000 => {
                "if it is a date without separators, give a `time_format` such as \"%Y%m%d%H%M%S\""
            }
            _ => return,
        };
        let read = time::to_iso(count.epoch().unwrap_or_default());
        *self.warning = Some(format!("the time {text} counts from 1970, which makes it {read}; {advice}"));
    }

    fn append_text(&mut self, raw: Raw<'_>, text: &mut String) -> Result<(), Fault> {
        let _ = match raw {
            Raw::Absent | Raw::Null => Ok(()),
            Raw::Text(bytes, quoting) => {
                return unquote(&self.decode(bytes)?, quoting, text)
                    .ok_or(Fault::Because("it holds half a surrogate pair"));
            }
            Raw::Number(bytes) => text.write_str(&decode_text(bytes)),
            Raw::Bool(b) => write!(text, "{b}"),
            Raw::Int(n) => write!(text, "{n}"),
            Raw::Float(x) => text.write_str(zmij::Buffer::new().format(x)),
            Raw::Time(at) => text.write_str(&time::to_iso(at)),
            Raw::Encoded(bytes, spell) => text.write_str(&spell(bytes)),
            Raw::Other(_) => return Err(Fault::Unreadable),
        };
        Ok(())
    }

    fn decode<'b>(&mut self, bytes: &'b [u8]) -> Result<Cow<'b, str>, Fault> {
        let text = decode_text(bytes);
        if matches!(text, Cow::Borrowed(_)) {
            self.memory.is_unicode |= !bytes.is_ascii();
        } else if self.memory.is_unicode {
            return Err(Fault::Because("it is not UTF-8, as the text before it is"));
        } else if bytes.windows(3).any(|run| !run.iter().any(u8::is_ascii))
            && !std::mem::replace(&mut self.memory.warned_of_encoding, true)
        {
            // Western text seldom has three such letters in a row, but other scripts do.
            *self.warning = Some(format!(
                "\"{}\" is read as Windows-1252; if that is wrong, save the file as UTF-8",
                excerpt(bytes)
            ));
        }
        Ok(text)
    }

    /// Joins several values with spaces. Only text can do without some of its parts.
    pub fn join<'s, 'r>(&mut self, parts: impl Iterator<Item = Raw<'r>>, ty: Type, joined: &'s mut String) -> Raw<'s> {
        joined.clear();
        let mut lacks_part = false;
        for part in parts {
            if matches!(part, Raw::Absent | Raw::Null) {
                lacks_part = true;
                continue;
            }
            joined.extend((!joined.is_empty()).then_some(' '));
            if self.append_text(part, joined).is_err() {
                return Raw::Other("a value with an unreadable part");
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
        Raw::Time(at) => format!("the time {at} ms"),
        Raw::Encoded(bytes, spell) => spell(bytes),
        Raw::Other(words) => words.into(),
    }
}
