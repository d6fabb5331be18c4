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
    Bytes = abi::BYTES,
    /// In an output, its whole type is that of the declared field of its name, or else that of an input.
    List = abi::LIST,
    /// Its whole type is found as that of a list is.
    Record = abi::RECORD,
}

impl Type {
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        let all = [
            Self::Int,
            Self::Float,
            Self::Bool,
            Self::String,
            Self::Time,
            Self::Duration,
            Self::Iri,
            Self::Bytes,
            Self::List,
            Self::Record,
        ];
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
    Bytes(&'a [u8]),
    /// Its items are read as a tuple's fields are.
    List(Tuple<'a>),
    /// Its members are read as a tuple's fields are.
    Record(Tuple<'a>),
}

/// A list or a record that a plugin makes.
pub struct Document {
    bytes: Vec<u8>,
    is_list: bool,
}

impl Document {
    /// A list of these items.
    pub fn list(items: &[Value<'_>]) -> Self {
        let positions: Vec<String> = (0..items.len()).map(|position| position.to_string()).collect();
        Self { bytes: encode(positions.iter().map(String::as_bytes).zip(items)), is_list: true }
    }

    /// A record with all its members, in their declared order.
    pub fn record(members: &[(&str, Value<'_>)]) -> Self {
        Self { bytes: encode(members.iter().map(|(name, value)| (name.as_bytes(), value))), is_list: false }
    }

    /// Its value, to emit or to put in another.
    pub fn value(&self) -> Value<'_> {
        if self.is_list { Value::List(Tuple(&self.bytes)) } else { Value::Record(Tuple(&self.bytes)) }
    }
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
#[derive(Clone, Copy, Debug, PartialEq)]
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
                0x03 | 0x04 => {
                    let document = Tuple(rest.split_off(..u32::from_le_bytes(*rest.first_chunk()?) as usize)?);
                    if tag == 0x03 { Value::Record(document) } else { Value::List(document) }
                }
                0x05 => {
                    let size = u32::from_le_bytes(*rest.split_off(..5)?.first_chunk()?);
                    Value::Bytes(rest.split_off(..size as usize)?)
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
            Value::Bytes(data) => element(0x05, &[&(data.len() as u32).to_le_bytes(), &[0], data]),
            Value::List(items) => element(0x04, &[items.0]),
            Value::Record(members) => element(0x03, &[members.0]),
        }
    }
    bytes.push(0);
    let size = bytes.len() as u32;
    bytes[..4].copy_from_slice(&size.to_le_bytes());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_values_are_read_as_they_were_made() {
        let slot = Document::record(&[("raw", Value::Bytes(&[0, 255])), ("eur", Value::Float(0.5))]);
        let items = [slot.value(), Value::Null, Value::Int(3)];
        let list = Document::list(&items);
        let Value::List(read) = list.value() else { panic!("not a list") };
        assert_eq!(read.values().collect::<Vec<_>>(), items);
        let Value::Record(members) = read.get(0) else { panic!("not a record") };
        assert_eq!(members.values().collect::<Vec<_>>(), [Value::Bytes(&[0, 255]), Value::Float(0.5)]);
    }
}
