//! Reads and writes tuples.

use crate::abi;

/// The type of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum Type {
    Int = abi::INT,
    Float = abi::FLOAT,
    Bool = abi::BOOL,
    String = abi::STRING,
    Time = abi::TIME,
    Duration = abi::DURATION,
    Iri = abi::IRI,
}

impl Type {
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        let all = [Self::Int, Self::Float, Self::Bool, Self::String, Self::Time, Self::Duration, Self::Iri];
        all.into_iter().find(|&ty| ty as u32 == code)
    }
}

/// A field's name and type.
pub type Field = (String, Type);

/// A value. A duration is an int of milliseconds, and an IRI is text.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(&'a str),
    Time(i64),
}

impl<'a> Value<'a> {
    /// An int, or the milliseconds of a duration or a time.
    pub fn int(self) -> Option<i64> {
        if let Self::Int(n) | Self::Time(n) = self { Some(n) } else { None }
    }

    /// A float or an int, as a float.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Int(n) => Some(n as f64),
            Self::Float(x) => Some(x),
            _ => None,
        }
    }

    /// Text.
    pub fn text(self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// A tuple from dsm.
#[derive(Clone, Copy)]
pub struct Tuple<'a>(pub(crate) &'a [u8]);

impl<'a> Tuple<'a> {
    pub(crate) fn all(mut batch: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let size = u32::from_le_bytes(*batch.first_chunk()?);
            batch.split_off(..size as usize).map(Self)
        })
    }

    /// Its fields, `ts` first.
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        let mut rest = &self.0[4..];
        std::iter::from_fn(move || {
            let tag = *rest.split_off_first()?;
            rest = &rest[rest.iter().position(|&byte| byte == 0)? + 1..];
            let mut word = || rest.split_off(..8)?.try_into().ok();
            Some(match tag {
                0x01 => Value::Float(f64::from_le_bytes(word()?)),
                0x09 => Value::Time(i64::from_le_bytes(word()?)),
                0x12 => Value::Int(i64::from_le_bytes(word()?)),
                0x08 => Value::Bool(*rest.split_off_first()? != 0),
                0x02 => {
                    let size = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
                    Value::Text(str::from_utf8(rest.split_off(..size as usize)?.split_last()?.1).ok()?)
                }
                _ => Value::Null,
            })
        })
    }

    /// The field at this index; null past the last.
    pub fn get(self, index: usize) -> Value<'a> {
        self.values().nth(index).unwrap_or(Value::Null)
    }
}

/// As everywhere in dsm, a float that is not finite becomes null.
pub(crate) fn encode<'a>(fields: impl Iterator<Item = (&'a [u8], &'a Value<'a>)>) -> Vec<u8> {
    let mut bytes = vec![0; 4];
    for (name, value) in fields {
        let mut element = |tag, parts: &[&[u8]]| {
            [&[tag], name, &[0]].iter().chain(parts).for_each(|part| bytes.extend_from_slice(part));
        };
        match *value {
            Value::Float(x) if x.is_finite() => element(0x01, &[&x.to_le_bytes()]),
            Value::Null | Value::Float(_) => element(0x0A, &[]),
            Value::Int(n) => element(0x12, &[&n.to_le_bytes()]),
            Value::Time(t) => element(0x09, &[&t.to_le_bytes()]),
            Value::Bool(b) => element(0x08, &[&[b.into()]]),
            Value::Text(text) => element(0x02, &[&(text.len() as u32 + 1).to_le_bytes(), text.as_bytes(), &[0]]),
        }
    }
    bytes.push(0);
    let size = bytes.len() as u32;
    bytes[..4].copy_from_slice(&size.to_le_bytes());
    bytes
}
