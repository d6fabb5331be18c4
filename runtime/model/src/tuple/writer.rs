//! Writes a tuple field by field.

use super::{Cell, Row, TS, Tuple, nested, short, tag};
use crate::{Field, Schema, Type, Value, time};
use std::ops::Range;

/// What goes before a field's value: a place for its BSON type, its name, and a zero.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Head {
    /// The first sixteen bytes, which are written in one go.
    start: u128,
    bytes: Box<[u8]>,
    ty: Type,
}

impl Head {
    pub fn of(field: &Field) -> Self {
        let bytes: Box<[u8]> = [&[0], field.name.as_bytes(), &[0]].concat().into();
        let start = u128::from_le_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
        Self { start, bytes, ty: field.ty }
    }
}

/// Appends one tuple to a buffer. Fields are given in the schema's order, after `ts`.
///
/// Dropping the writer ends the document, with null for the fields that were not given.
pub struct Writer<'a> {
    buffer: &'a mut Vec<u8>,
    /// The fields still to write.
    fields: &'a [Head],
    start: usize,
}

impl<'a> Writer<'a> {
    /// Starts a tuple at the end of `buffer`.
    #[inline(always)]
    pub fn new(buffer: &'a mut Vec<u8>, schema: &'a Schema, ts: i64) -> Self {
        let start = buffer.len();
        let mut head = [0, 0, 0, 0, tag::DATETIME, b't', b's', 0, 0, 0, 0, 0, 0, 0, 0, 0];
        head[TS].copy_from_slice(&ts.to_le_bytes());
        short::append_first(buffer, &head, TS.end);
        Self { buffer, fields: schema.heads(), start }
    }

    #[inline(always)]
    fn name(&mut self, tag: u8) {
        let head = &self.fields[0];
        self.fields = &self.fields[1..];
        short::append_first(self.buffer, &(head.start | u128::from(tag)).to_le_bytes(), head.bytes.len());
        if let Some(rest @ [_, ..]) = head.bytes.get(16..) {
            self.buffer.extend_from_slice(rest);
        }
    }

    #[inline(always)]
    fn word(&mut self, tag: u8, bytes: [u8; 8]) -> &mut Self {
        self.name(tag);
        short::append(self.buffer, &bytes);
        self
    }

    /// Writes the next field. An int is widened for a float field.
    #[inline]
    pub fn push(&mut self, value: &Value<'_>) -> &mut Self {
        match value {
            Value::Null => self.null(),
            Value::Bool(b) => self.bool(*b),
            Value::Int(n) if matches!(self.fields[0].ty, Type::Float) => self.float(*n as f64),
            Value::Int(n) | Value::Duration(n) => self.word(tag::INT64, n.to_le_bytes()),
            Value::Float(x) => self.float(*x),
            Value::Text(text) => self.text(text),
            Value::Time(t) => self.word(tag::DATETIME, t.to_le_bytes()),
            Value::Bytes(_) | Value::List(_) | Value::Record(_) => self.nested(value),
        }
    }

    #[inline(never)]
    fn nested(&mut self, value: &Value<'_>) -> &mut Self {
        let ty = self.fields[0].ty;
        let tag_at = self.buffer.len();
        self.name(tag::NULL);
        self.buffer[tag_at] = nested::write(self.buffer, value, Some(ty));
        self
    }

    /// Writes null.
    #[inline]
    pub fn null(&mut self) -> &mut Self {
        self.name(tag::NULL);
        self
    }

    /// Writes a null that says that the value is now [unknown](tag::UNKNOWN).
    #[inline]
    pub fn unknown(&mut self) -> &mut Self {
        self.name(tag::UNKNOWN);
        self
    }

    /// Writes null, which is unknown if this cell is.
    #[inline]
    pub fn null_like(&mut self, cell: Cell<'_>) -> &mut Self {
        if cell.tag == tag::UNKNOWN { self.unknown() } else { self.null() }
    }

    /// Writes a float, or null for an infinity or NaN.
    #[inline(always)]
    pub fn float(&mut self, x: f64) -> &mut Self {
        if x.is_finite() { self.word(tag::DOUBLE, x.to_le_bytes()) } else { self.null() }
    }

    /// Writes a time, or null if it is out of range.
    #[inline(always)]
    pub fn time(&mut self, ms: i64) -> &mut Self {
        if (time::MIN..=time::MAX).contains(&ms) { self.word(tag::DATETIME, ms.to_le_bytes()) } else { self.null() }
    }

    /// Writes a bool.
    #[inline(always)]
    pub fn bool(&mut self, value: bool) -> &mut Self {
        self.cell(Cell { tag: tag::BOOL, payload: &[u8::from(value)] })
    }

    /// Writes a string or an IRI.
    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.utf8(text.as_bytes())
    }

    /// As [`text`](Self::text), for bytes that the caller knows to be UTF-8.
    #[inline(always)]
    pub fn utf8(&mut self, text: &[u8]) -> &mut Self {
        self.name(tag::STRING);
        short::append(self.buffer, &(text.len() as u32 + 1).to_le_bytes());
        short::append(self.buffer, text);
        self.buffer.push(0);
        self
    }

    /// Writes binary data, which `fill` appends to the buffer that it is given.
    #[inline]
    pub fn binary(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        self.name(tag::BINARY);
        let at = self.buffer.len();
        self.buffer.extend_from_slice(&[0; 5]);
        fill(self.buffer);
        let size = (self.buffer.len() - at - 5) as u32;
        self.buffer[at..at + 4].copy_from_slice(&size.to_le_bytes());
    }

    /// Writes a field of another tuple, of the same type, under the next name.
    #[inline(always)]
    pub fn cell(&mut self, cell: Cell<'_>) -> &mut Self {
        self.name(cell.tag);
        short::append(self.buffer, cell.payload);
        self
    }

    /// Copies a range of fields that have the same names and types here.
    #[inline]
    pub fn copy(&mut self, row: &Row<'_>, range: Range<usize>) -> &mut Self {
        self.fields = &self.fields[range.len()..];
        short::append(self.buffer, row.elements(range));
        self
    }

    /// Copies all of a tuple's fields after `ts`, which have the same names and types here.
    #[inline(always)]
    pub fn extend(&mut self, tuple: Tuple<'_>, schema: &Schema) -> &mut Self {
        self.fields = &self.fields[schema.payload().len()..];
        short::append(self.buffer, &tuple.0[TS.end..tuple.0.len() - 1]);
        self
    }
}

impl Drop for Writer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn write_nulls(buffer: &mut Vec<u8>, fields: &[Head]) {
            for head in fields {
                buffer.push(tag::NULL);
                buffer.extend_from_slice(&head.bytes[1..]);
            }
        }
        if !self.fields.is_empty() {
            write_nulls(self.buffer, self.fields);
        }
        self.buffer.push(0);
        let size = (self.buffer.len() - self.start) as u32;
        self.buffer[self.start..self.start + 4].copy_from_slice(&size.to_le_bytes());
    }
}
