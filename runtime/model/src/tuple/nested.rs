//! Lists, records and bytes in a tuple: BSON arrays, documents and binary data.

use super::{Cell, elements, tag};
use crate::{Record, Type, Value, time};
use std::io::Write;
use std::sync::Arc;

/// The value of a cell that holds one of those.
#[inline(never)]
pub(super) fn read(cell: Cell<'_>, ty: Type) -> Value<'static> {
    let cells = || elements(cell.payload).map(|(_, cell)| cell);
    match (cell.tag, ty) {
        (tag::BINARY, Type::Bytes) => Value::Bytes(cell.bytes().into()),
        (tag::ARRAY, Type::List(item)) => Value::List(cells().map(|cell| cell.value(item.ty()).into_owned()).collect()),
        (tag::DOCUMENT, Type::Record(members)) => {
            let values = cells().zip(members.all()).map(|(cell, member)| cell.value(member.ty).into_owned()).collect();
            Value::Record(Arc::new(Record { members, values }))
        }
        _ => Value::Null,
    }
}

/// Appends a value as [`Cell::pack`] would, so that it can be part of a key.
pub fn pack(buffer: &mut Vec<u8>, value: &Value<'_>) {
    let tag_at = buffer.len();
    buffer.push(tag::NULL);
    buffer[tag_at] = write(buffer, value, None);
}

/// Appends the payload of any value, and gives its BSON type. An int is widened where `ty` has a float.
pub(super) fn write(buffer: &mut Vec<u8>, value: &Value<'_>, ty: Option<Type>) -> u8 {
    let mut word = |tag: u8, bytes: [u8; 8]| {
        buffer.extend_from_slice(&bytes);
        tag
    };
    match value {
        Value::Null => tag::NULL,
        Value::Int(n) if ty == Some(Type::Float) => word(tag::DOUBLE, (*n as f64).to_le_bytes()),
        Value::Int(n) | Value::Duration(n) => word(tag::INT64, n.to_le_bytes()),
        // Adding zero turns -0.0 into 0.0, so that equal values are equal keys.
        Value::Float(x) => word(tag::DOUBLE, (x + 0.0).to_le_bytes()),
        Value::Time(t) => word(tag::DATETIME, t.to_le_bytes()),
        Value::Bool(b) => {
            buffer.push(u8::from(*b));
            tag::BOOL
        }
        Value::Text(text) => {
            buffer.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
            buffer.extend_from_slice(text.as_bytes());
            buffer.push(0);
            tag::STRING
        }
        Value::Bytes(bytes) => {
            const GENERIC: u8 = 0;
            buffer.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            buffer.push(GENERIC);
            buffer.extend_from_slice(bytes);
            tag::BINARY
        }
        Value::List(items) => {
            let item = ty.and_then(Type::item);
            write_document(buffer, items.iter().enumerate().map(|(index, value)| (index, value, item)));
            tag::ARRAY
        }
        Value::Record(record) => {
            let members = ty.and_then(Type::members).unwrap_or(record.members).all();
            let typed = members.iter().zip(&record.values);
            write_document(buffer, typed.map(|(member, value)| (&member.name, value, Some(member.ty))));
            tag::DOCUMENT
        }
    }
}

fn write_document<'a>(
    buffer: &mut Vec<u8>,
    entries: impl Iterator<Item = (impl std::fmt::Display, &'a Value<'static>, Option<Type>)>,
) {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; 4]);
    for (name, value, ty) in entries {
        let tag_at = buffer.len();
        // Writing to a vector cannot fail.
        let _ = write!(buffer, "\0{name}\0");
        buffer[tag_at] = write(buffer, value, ty);
    }
    buffer.push(0);
    let size = (buffer.len() - start) as u32;
    buffer[start..start + 4].copy_from_slice(&size.to_le_bytes());
}

/// Whether a cell of a well-formed document holds a value of this type, or null.
pub(super) fn fits(cell: Cell<'_>, ty: Type) -> bool {
    match (ty, cell.tag) {
        (_, tag::NULL) => true,
        (Type::Float, tag::DOUBLE) => cell.float().is_some_and(f64::is_finite),
        (Type::Time, tag::DATETIME) => matches!(cell.value(Type::Time), Value::Time(time::MIN..=time::MAX)),
        (Type::Int | Type::Duration, tag::INT64)
        | (Type::Bool, tag::BOOL)
        | (Type::String | Type::Iri, tag::STRING)
        | (Type::Bytes, tag::BINARY) => true,
        (Type::List(item), tag::ARRAY) => elements(cell.payload).all(|(_, cell)| fits(cell, item.ty())),
        (Type::Record(members), tag::DOCUMENT) => {
            let mut found = elements(cell.payload);
            let has_all = members.all().iter().all(|member| {
                found.next().is_some_and(|(name, cell)| name == member.name.as_bytes() && fits(cell, member.ty))
            });
            has_all && found.next().is_none()
        }
        _ => false,
    }
}
