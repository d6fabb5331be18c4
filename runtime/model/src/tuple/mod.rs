//! Tuples: BSON documents that follow their stream's [`Schema`], and the batches that carry them.
//!
//! [`Reader`] and [`Writer`] trust the schema, which makes them several times faster than a general BSON library.
//! Bytes from outside go through [`validate`] and [`elements`], or [`Tuple::checked`], first.

mod batch;
mod columns;
mod finder;
mod foreign;
mod form;
mod groups;
mod key;
mod nested;
mod reader;
mod selection;
pub mod short;
#[cfg(test)]
mod tests;
mod writer;

pub use batch::{Batch, CACHE_LINE, Freshness, Late, Origin, Tuples};
pub use batch::{Cursor, Segment};
pub use columns::Columns;
pub use finder::{Finder, ReadingFields};
pub use foreign::{BsonError, MAX_DEPTH, elements, validate};
pub use form::{Form, FormWriter, text_word};
pub use groups::Groups;
pub use key::{Key, key_cells};
pub use nested::pack;
pub use reader::{Cell, Reader, Row, is_unknown_word};
pub use selection::Selection;
pub(crate) use writer::Head;
pub use writer::Writer;

use crate::{Schema, Value};

/// The BSON element types that tuples use.
pub mod tag {
    /// A `float`.
    pub const DOUBLE: u8 = 0x01;
    /// A `string` or an `iri`.
    pub const STRING: u8 = 0x02;
    /// A record.
    pub const DOCUMENT: u8 = 0x03;
    /// A list.
    pub const ARRAY: u8 = 0x04;
    /// A `bytes`.
    pub const BINARY: u8 = 0x05;
    /// A null that says that the value is now unknown, where [`NULL`] says nothing. BSON calls it undefined. It never leaves dsm.
    pub const UNKNOWN: u8 = 0x06;
    /// A `bool`.
    pub const BOOL: u8 = 0x08;
    /// A `time`.
    pub const DATETIME: u8 = 0x09;
    /// Null.
    pub const NULL: u8 = 0x0A;
    /// An `int`, or a `duration` in milliseconds.
    pub const INT64: u8 = 0x12;
}

/// Where the value of `ts` lies: after the length, a type byte and `ts\0`.
const TS: std::ops::Range<usize> = 8..16;

/// One tuple: the bytes of a BSON document whose first element is `ts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuple<'a>(&'a [u8]);

impl<'a> Tuple<'a> {
    /// The tuple in these bytes, which a [`Writer`] wrote.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Its BSON document.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// Its time, in milliseconds since the epoch.
    #[inline]
    pub fn ts(self) -> i64 {
        i64::from_le_bytes(array(self.0, TS.start))
    }

    /// One field, found by walking those before it. To read several, use a [`Reader`].
    #[inline]
    pub fn get(self, schema: &Schema, index: usize) -> Value<'a> {
        reader::walk(self.0, schema, index).value(schema.fields()[index].ty)
    }

    /// All its fields, `ts` first.
    pub fn values(self, schema: &Schema) -> impl Iterator<Item = Value<'a>> {
        reader::cells(self.0, schema).zip(schema.fields()).map(|(cell, field)| cell.value(field.ty))
    }

    /// The tuple as JSON output shows it.
    pub fn to_json(self, schema: &Schema) -> serde_json::Value {
        schema.names().zip(self.values(schema)).map(|(name, value)| (name, value.to_json())).collect()
    }

    /// Appends this tuple to `buffer` under another schema. Fields go by name; what does not fit is null.
    pub fn convert(self, from: &Schema, to: &Schema, buffer: &mut Vec<u8>) {
        let values: Vec<Value> = self.values(from).collect();
        let mut writer = Writer::new(buffer, to, self.ts());
        for field in to.payload() {
            let fits = |&index: &usize| from.fields()[index].ty.unify(field.ty) == Some(field.ty);
            match from.index_of(&field.name).filter(fits) {
                Some(index) if values[index].is_null() => writer.null_like(self.cell(from, index)),
                Some(index) => writer.push(&values[index]),
                None => writer.null(),
            };
        }
    }

    /// Appends its document to `buffer` as others may see it, with null in place of what is [unknown](tag::UNKNOWN).
    pub fn export(self, buffer: &mut Vec<u8>) {
        let mut at = buffer.len() + 4;
        buffer.extend_from_slice(self.0);
        if !self.0[TS.end..].contains(&tag::UNKNOWN) {
            return;
        }
        for (name, cell) in elements(self.0) {
            buffer[at] = cell.plain().tag;
            at += name.len() + 2 + cell.payload.len();
        }
    }
}

/// Changes the `ts` of the tuple that starts these bytes.
#[inline]
pub fn restamp(tuple: &mut [u8], ts: i64) {
    tuple[TS].copy_from_slice(&ts.to_le_bytes());
}

#[inline(always)]
fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[at..at + N]);
    array
}

#[inline(always)]
fn length_at(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(array(bytes, at)) as usize
}
