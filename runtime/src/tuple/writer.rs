//! Writes a tuple field by field.

use super::{Cell, Row, TS, Tuple, short, tag};
use crate::{Field, Schema, Type, Value};
use std::ops::Range;

/// Appends one tuple to a buffer. Fields are given in the schema's order, after `ts`.
///
/// Dropping the writer ends the document, with null for the fields that were not given.
pub struct Writer<'a> {
    buffer: &'a mut Vec<u8>,
    /// The fields still to write.
    fields: &'a [Field],
    start: usize,
}

impl<'a> Writer<'a> {
    /// Starts a tuple at the end of `buffer`.
    #[inline]
    pub fn new(buffer: &'a mut Vec<u8>, schema: &'a Schema, ts: i64) -> Self {
        let start = buffer.len();
        let mut head = [0, 0, 0, 0, tag::DATETIME, b't', b's', 0, 0, 0, 0, 0, 0, 0, 0, 0];
        head[TS].copy_from_slice(&ts.to_le_bytes());
        buffer.extend_from_slice(&head);
        Self { buffer, fields: schema.payload(), start }
    }

    #[inline(always)]
    fn name(&mut self, tag: u8) {
        let name = self.fields[0].name.as_bytes();
        self.fields = &self.fields[1..];
        self.buffer.push(tag);
        short::append(self.buffer, name);
        self.buffer.push(0);
    }

    #[inline]
    fn word(&mut self, tag: u8, bytes: [u8; 8]) -> &mut Self {
        self.name(tag);
        self.buffer.extend_from_slice(&bytes);
        self
    }

    /// Writes the next field. An int is widened for a float field.
    #[inline]
    pub fn push(&mut self, value: &Value<'_>) -> &mut Self {
        match value {
            Value::Null => self.null(),
            Value::Bool(b) => self.cell(Cell { tag: tag::BOOL, payload: &[u8::from(*b)] }),
            Value::Int(n) if self.fields[0].ty == Type::Float => self.float(*n as f64),
            Value::Int(n) | Value::Duration(n) => self.word(tag::INT64, n.to_le_bytes()),
            Value::Float(x) => self.float(*x),
            Value::Text(text) => self.text(text),
            Value::Time(t) => self.word(tag::DATETIME, t.to_le_bytes()),
        }
    }

    /// Writes null.
    #[inline]
    pub fn null(&mut self) -> &mut Self {
        self.name(tag::NULL);
        self
    }

    /// Writes a float, or null for an infinity or NaN.
    #[inline]
    pub fn float(&mut self, x: f64) -> &mut Self {
        if x.is_finite() { self.word(tag::DOUBLE, x.to_le_bytes()) } else { self.null() }
    }

    /// Writes a string or an IRI.
    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.name(tag::STRING);
        self.buffer.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
        short::append(self.buffer, text.as_bytes());
        self.buffer.push(0);
        self
    }

    /// Writes binary data, which `fill` appends to the buffer that it is given.
    #[inline]
    pub(crate) fn binary(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        self.name(tag::BINARY);
        let at = self.buffer.len();
        self.buffer.extend_from_slice(&[0; 5]);
        fill(self.buffer);
        let size = (self.buffer.len() - at - 5) as u32;
        self.buffer[at..at + 4].copy_from_slice(&size.to_le_bytes());
    }

    /// Writes a field of another tuple, of the same type, under the next name.
    #[inline]
    pub fn cell(&mut self, cell: Cell<'_>) -> &mut Self {
        self.name(cell.tag);
        short::append(self.buffer, cell.payload);
        self
    }

    /// Copies a range of fields that have the same names and types here.
    #[inline]
    pub fn copy(&mut self, row: &Row<'_>, range: Range<usize>) -> &mut Self {
        self.fields = &self.fields[range.len()..];
        self.buffer.extend_from_slice(row.elements(range));
        self
    }

    /// Copies all of a tuple's fields after `ts`, which have the same names and types here.
    #[inline]
    pub fn extend(&mut self, tuple: Tuple<'_>, schema: &Schema) -> &mut Self {
        self.fields = &self.fields[schema.payload().len()..];
        short::append(self.buffer, &tuple.0[TS.end..tuple.0.len() - 1]);
        self
    }
}

impl Drop for Writer<'_> {
    #[inline]
    fn drop(&mut self) {
        while !self.fields.is_empty() {
            self.null();
        }
        self.buffer.push(0);
        let size = (self.buffer.len() - self.start) as u32;
        self.buffer[self.start..self.start + 4].copy_from_slice(&size.to_le_bytes());
    }
}
