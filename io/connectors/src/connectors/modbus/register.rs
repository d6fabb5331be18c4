//! How values lie in registers of 16 bits.

use crate::device::{Answer, whole_number, widened};
use dsm_runtime::{Args, Problem, Type, Value};
use std::ops::RangeInclusive;

/// The most registers in one write, and so in one text.
pub(super) const MAX_TEXT: u16 = 123;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WordOrder {
    HighFirst,
    LowFirst,
}

impl WordOrder {
    pub const NAMES: [&str; 2] = ["high_first", "low_first"];

    pub fn named(name: &str) -> Result<Self, Problem> {
        match name {
            "high_first" => Ok(Self::HighFirst),
            "low_first" => Ok(Self::LowFirst),
            _ => Err(Problem::unknown("word order", name, Self::NAMES)),
        }
    }

    pub fn from_args(args: &Args<'_>) -> Self {
        args.text("word_order").and_then(|name| Self::named(name).ok()).unwrap_or(Self::HighFirst)
    }
}

/// Each has the number of its registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RegisterType {
    Unsigned(u16),
    Signed(u16),
    Float(u16),
    /// Two bytes in each register, the first in its high half, and NULs after the end.
    Text(u16),
}

impl RegisterType {
    pub const NAMES: [&str; 9] = ["u16", "i16", "u32", "i32", "u64", "i64", "f32", "f64", "text"];

    /// Only `text` has a `length`.
    pub fn named(name: &str, length: Option<i64>) -> Result<Self, Problem> {
        let number = match name {
            "u16" => Self::Unsigned(1),
            "i16" => Self::Signed(1),
            "u32" => Self::Unsigned(2),
            "i32" => Self::Signed(2),
            "u64" => Self::Unsigned(4),
            "i64" => Self::Signed(4),
            "f32" => Self::Float(2),
            "f64" => Self::Float(4),
            "text" => {
                let length =
                    length.and_then(|length| u16::try_from(length).ok()).filter(|it| (1..=MAX_TEXT).contains(it));
                let missing = || Problem::new(format!("`text` needs its number of registers, from 1 to {MAX_TEXT}"));
                return length.map(Self::Text).ok_or_else(missing);
            }
            _ => return Err(Problem::unknown("register type", name, Self::NAMES)),
        };
        if length.is_some() { Err(Problem::new("only `text` takes a number of registers")) } else { Ok(number) }
    }

    pub fn registers(self) -> u16 {
        let (Self::Unsigned(count) | Self::Signed(count) | Self::Float(count) | Self::Text(count)) = self;
        count
    }

    pub fn value_type(self) -> Type {
        match self {
            Self::Unsigned(_) | Self::Signed(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::Text(_) => Type::String,
        }
    }

    /// There is a word for each of its registers. A float that is not a number is unknown.
    pub fn decode(self, words: &[u16], order: WordOrder) -> Answer {
        let append = |bits: u64, word: &u16| bits << 16 | u64::from(*word);
        let bits = match order {
            WordOrder::HighFirst => words.iter().fold(0, append),
            WordOrder::LowFirst => words.iter().rev().fold(0, append),
        };
        match self {
            Self::Unsigned(_) => i64::try_from(bits).map(Value::Int).map_err(|_| "it is too large for an int".into()),
            Self::Signed(count) => {
                let unused = 64 - 16 * u32::from(count);
                Ok(Value::Int((bits << unused).cast_signed() >> unused))
            }
            Self::Float(2) => Ok(widened(f32::from_bits(bits as u32))),
            Self::Float(_) => Ok(Value::float(f64::from_bits(bits))),
            Self::Text(_) => {
                let bytes = words.iter().flat_map(|word| word.to_be_bytes()).take_while(|byte| *byte != 0);
                let text = String::from_utf8(bytes.collect()).map_err(|_| "it is not valid text")?;
                Ok(Value::text(text.trim().to_string()))
            }
        }
    }

    /// The words of a value, or why it does not fit.
    pub fn encode(self, value: &Value<'_>, order: WordOrder) -> Result<Vec<u16>, String> {
        let number = || value.as_float().ok_or_else(|| format!("{value} is not a number"));
        let bits = match self {
            Self::Text(count) => return encode_text(&value.to_string(), count),
            Self::Float(2) => {
                let single = Some(number()? as f32).filter(|single| single.is_finite());
                single.ok_or_else(|| format!("{value} is too large for `f32`"))?.to_bits().into()
            }
            Self::Float(_) => number()?.to_bits(),
            Self::Unsigned(count) => within(value, 0..=(1 << (16 * count)) - 1)?,
            Self::Signed(count) => within(value, -(1 << (16 * count - 1))..=(1 << (16 * count - 1)) - 1)?,
        };
        let low_first = (0..self.registers()).map(|word| (bits >> (16 * word)) as u16);
        Ok(if order == WordOrder::LowFirst { low_first.collect() } else { low_first.rev().collect() })
    }
}

/// The value in two's complement.
fn within(value: &Value<'_>, range: RangeInclusive<i128>) -> Result<u64, String> {
    let whole = whole_number(value).ok_or_else(|| format!("{value} is not a whole number; `round` makes it one"))?;
    if !range.contains(&whole) {
        return Err(format!("{value} does not fit the register, which holds {} to {}", range.start(), range.end()));
    }
    Ok(whole as u64)
}

fn encode_text(text: &str, count: u16) -> Result<Vec<u16>, String> {
    let room = 2 * usize::from(count);
    if text.len() > room {
        return Err(format!("the text has {} bytes, and its registers hold {room}", text.len()));
    }
    let byte = |at: usize| text.as_bytes().get(at).copied().unwrap_or(0);
    Ok((0..room).step_by(2).map(|at| u16::from_be_bytes([byte(at), byte(at + 1)])).collect())
}
