//! BSON from outside: checked in full before the lean reader sees it.

use super::{Cell, Tuple, length_at, nested};
use crate::{Schema, Type};
use bson::{RawBsonRef, RawDocument};
use std::fmt;

/// How deep documents and arrays may nest in a record.
pub const MAX_DEPTH: usize = 64;

/// Why bytes from outside are not a BSON document, or not a tuple of their stream.
#[derive(Clone, Debug, PartialEq)]
pub enum BsonError {
    /// They break the BSON specification, as the `bson` crate words it.
    Malformed(String),
    /// Documents and arrays nest deeper than [`MAX_DEPTH`].
    TooDeep,
    /// The field at this position, from 0, should have this name.
    MissingField(usize, String),
    /// The field of this name holds no value of this type.
    WrongType(String, Type),
    /// The schema has no field of this name.
    ExtraField(String),
}

impl fmt::Display for BsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(cause) => f.write_str(cause),
            Self::TooDeep => write!(f, "nested more than {MAX_DEPTH} deep"),
            Self::MissingField(index, name) => write!(f, "field {} of the tuple should be `{name}`", index + 1),
            Self::WrongType(name, ty) => write!(f, "`{name}` is not {}", ty.with_article()),
            Self::ExtraField(name) => write!(f, "`{name}` is not a field of the stream"),
        }
    }
}

impl std::error::Error for BsonError {}

fn malformed(error: bson::error::Error) -> BsonError {
    BsonError::Malformed(error.to_string())
}

/// Checks that these bytes are exactly one well-formed BSON document, of any element types.
pub fn validate(bytes: &[u8]) -> Result<(), BsonError> {
    validate_nested(RawDocument::from_bytes(bytes).map_err(malformed)?, 1)
}

fn validate_nested(document: &RawDocument, depth: usize) -> Result<(), BsonError> {
    if depth > MAX_DEPTH {
        return Err(BsonError::TooDeep);
    }
    for element in document {
        let inner = match element.map_err(malformed)?.1 {
            RawBsonRef::Document(inner) => inner.as_bytes(),
            RawBsonRef::Array(inner) => inner.as_bytes(),
            RawBsonRef::JavaScriptCodeWithScope(code) => code.scope.as_bytes(),
            _ => continue,
        };
        validate_nested(RawDocument::from_bytes(inner).map_err(malformed)?, depth + 1)?;
    }
    Ok(())
}

/// The names and cells of a document that [`validate`] accepts. The payload of a nested document or array is a document.
pub fn elements(document: &[u8]) -> impl Iterator<Item = (&[u8], Cell<'_>)> {
    let mut rest = document.get(4..document.len().saturating_sub(1)).unwrap_or_default();
    std::iter::from_fn(move || {
        let (&tag, after_tag) = rest.split_first()?;
        let (name, after_name) = after_tag.split_at(c_string_size(after_tag)?);
        let (payload, after) = after_name.split_at_checked(any_payload_size(tag, after_name)?)?;
        rest = after;
        Some((&name[..name.len() - 1], Cell { tag, payload }))
    })
}

fn c_string_size(bytes: &[u8]) -> Option<usize> {
    bytes.iter().position(|&byte| byte == 0).map(|end| end + 1)
}

/// The size of a payload, by the table in the BSON specification.
fn any_payload_size(tag: u8, bytes: &[u8]) -> Option<usize> {
    let prefixed = |extra: usize| length_at(bytes.get(..4)?, 0).checked_add(extra);
    match tag {
        0x06 | 0x0A | 0x7F | 0xFF => Some(0),
        0x08 => Some(1),
        0x10 => Some(4),
        0x01 | 0x09 | 0x11 | 0x12 => Some(8),
        0x07 => Some(12),
        0x13 => Some(16),
        0x03 | 0x04 | 0x0F => prefixed(0),
        0x02 | 0x0D | 0x0E => prefixed(4),
        0x05 => prefixed(5),
        0x0C => prefixed(16),
        0x0B => c_string_size(bytes).and_then(|pattern| Some(pattern + c_string_size(&bytes[pattern..])?)),
        _ => None,
    }
}

impl<'a> Cell<'a> {
    /// The cell of a list or a record whose payload came from outside, if that holds a value of this type.
    pub fn checked(payload: &'a [u8], ty: Type) -> Option<Self> {
        let cell = Cell { tag: if ty.item().is_some() { super::tag::ARRAY } else { super::tag::DOCUMENT }, payload };
        (validate(payload).is_ok() && nested::fits(cell, ty)).then_some(cell)
    }
}

impl<'a> Tuple<'a> {
    /// The tuple in bytes from outside, if they are a BSON document with exactly this schema's fields, in order.
    pub fn checked(bytes: &'a [u8], schema: &Schema) -> Result<Self, BsonError> {
        validate(bytes)?;
        let mut found = elements(bytes);
        for (index, field) in schema.fields().iter().enumerate() {
            let Some((_, cell)) = found.next().filter(|(name, _)| *name == field.name.as_bytes()) else {
                return Err(BsonError::MissingField(index, field.name.to_string()));
            };
            if !nested::fits(cell.plain(), field.ty) || index == 0 && cell.is_null() {
                return Err(BsonError::WrongType(field.name.to_string(), field.ty));
            }
        }
        match found.next() {
            Some((name, _)) => Err(BsonError::ExtraField(String::from_utf8_lossy(name).into())),
            None => Ok(Self(bytes)),
        }
    }
}
