//! Reads the fields of a tuple by position.

use super::{TS, Tuple, array, length_at, nested, tag};
use crate::{Field, Schema, Type, Value};
use std::ops::Range;

/// One field as it lies in a document: its BSON type and the bytes after its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell<'a> {
    /// The BSON type; see [`tag`].
    pub tag: u8,
    /// The encoded value.
    pub payload: &'a [u8],
}

impl<'a> Cell<'a> {
    /// Null.
    pub const NULL: Cell<'static> = Cell { tag: tag::NULL, payload: &[] };

    /// Its value, in a field of type `ty`.
    #[inline(always)]
    pub fn value(self, ty: Type) -> Value<'a> {
        match self.tag {
            tag::DOUBLE => Value::Float(f64::from_le_bytes(array(self.payload, 0))),
            tag::INT64 if ty == Type::Duration => Value::Duration(i64::from_le_bytes(array(self.payload, 0))),
            tag::INT64 => Value::Int(i64::from_le_bytes(array(self.payload, 0))),
            tag::DATETIME => Value::Time(i64::from_le_bytes(array(self.payload, 0))),
            tag::BOOL => Value::Bool(self.payload[0] != 0),
            tag::STRING => std::str::from_utf8(self.bytes()).map_or(Value::Null, Value::text),
            tag::DOCUMENT | tag::ARRAY | tag::BINARY => nested::read(self, ty),
            _ => Value::Null,
        }
    }

    /// An int or a float, as a float.
    #[inline(always)]
    pub fn float(self) -> Option<f64> {
        match self.tag {
            tag::DOUBLE => Some(f64::from_le_bytes(array(self.payload, 0))),
            tag::INT64 => Some(i64::from_le_bytes(array(self.payload, 0)) as f64),
            _ => None,
        }
    }

    /// The contents of text or binary data, without the cost of checking UTF-8. Empty for other types.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self.tag {
            tag::STRING => &self.payload[4..self.payload.len() - 1],
            tag::BINARY => &self.payload[5..],
            _ => &[],
        }
    }

    /// Appends it without a name, as [`key_cells`](super::key_cells) reads it. What is unknown becomes plain null.
    #[inline(always)]
    pub fn pack(self, buffer: &mut Vec<u8>) {
        buffer.push(self.plain().tag);
        super::short::append(buffer, self.payload);
    }

    /// Whether it is null, of either kind.
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self.tag, tag::NULL | tag::UNKNOWN)
    }

    /// Whether it says that a value is now unknown: by its [tag](tag::UNKNOWN), or as text such as `unavailable`.
    pub fn says_unknown(self) -> bool {
        self.tag == tag::UNKNOWN || (self.tag == tag::STRING && is_unknown_word(self.bytes()))
    }

    /// The same, with plain null for what is unknown.
    #[inline(always)]
    pub fn plain(self) -> Self {
        Self { tag: if self.tag == tag::UNKNOWN { tag::NULL } else { self.tag }, ..self }
    }
}

/// Whether devices and exports write this for a value that they do not know.
pub fn is_unknown_word(text: &[u8]) -> bool {
    const WORDS: [&str; 7] = ["na", "n/a", "nan", "-nan", "none", "unknown", "unavailable"];
    WORDS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text.trim_ascii()))
}

/// The size of the payload at `at`, of one of the types that tuples use.
#[inline(always)]
pub(super) fn payload_size(tag: u8, bytes: &[u8], at: usize) -> usize {
    // One `match` on all of them would become an indirect jump, which costs more than these tests.
    const WORDS: u32 = 1 << tag::DOUBLE | 1 << tag::DATETIME | 1 << tag::INT64;
    if tag == tag::STRING {
        4 + length_at(bytes, at)
    } else if WORDS >> (tag & 31) & 1 == 1 {
        8
    } else if tag <= tag::BINARY {
        // The length of a document or an array counts itself.
        length_at(bytes, at) + if tag == tag::BINARY { 5 } else { 0 }
    } else {
        usize::from(tag == tag::BOOL)
    }
}

/// The field whose element starts at `at`, and where the next one starts.
#[inline(always)]
fn cell_at<'a>(bytes: &'a [u8], at: usize, field: &Field) -> (Cell<'a>, usize) {
    let (tag, start) = (bytes[at], at + field.name.len() + 2);
    let end = start + payload_size(tag, bytes, start);
    (Cell { tag, payload: &bytes[start..end] }, end)
}

#[inline(always)]
fn skip(bytes: &[u8], at: usize, field: &Field) -> usize {
    let start = at + field.name.len() + 2;
    start + payload_size(bytes[at], bytes, start)
}

#[inline(always)]
pub(super) fn walk<'a>(bytes: &'a [u8], schema: &Schema, index: usize) -> Cell<'a> {
    if index == 0 {
        return Cell { tag: tag::DATETIME, payload: &bytes[TS] };
    }
    let fields = schema.fields();
    let at = fields[1..index].iter().fold(TS.end, |at, field| skip(bytes, at, field));
    cell_at(bytes, at, &fields[index]).0
}

#[inline]
pub(super) fn cells<'a>(bytes: &'a [u8], schema: &Schema) -> impl Iterator<Item = Cell<'a>> {
    let (mut fields, mut at) = (schema.fields().iter(), 4);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let cell;
            (cell, at) = cell_at(bytes, at, fields.next()?);
            Some(cell)
        },
    )
}

impl<'a> Tuple<'a> {
    /// One field as it lies in the document, found by walking those before it.
    #[inline(always)]
    pub fn cell(self, schema: &Schema, index: usize) -> Cell<'a> {
        walk(self.0, schema, index)
    }

    /// All its fields as they lie in the document, `ts` first.
    #[inline]
    pub fn cells(self, schema: &Schema) -> impl Iterator<Item = Cell<'a>> {
        cells(self.0, schema)
    }
}

/// Where a field lies in the tuple that was last read.
#[derive(Clone, Copy, Debug)]
struct Spot {
    /// The bytes before its payload: its type, and its name with a zero.
    head: u32,
    start: u32,
    end: u32,
    tag: u8,
    ty: Type,
}

/// Finds the fields of each tuple in one pass, so that they can be read in any order.
#[derive(Clone, Debug)]
pub struct Reader {
    schema: Schema,
    spots: Vec<Spot>,
}

impl Reader {
    /// A reader of all fields.
    pub fn new(schema: &Schema) -> Self {
        Self::first(schema, schema.fields().len())
    }

    /// A reader of the first `count` fields alone; see [`Expr::reach`](crate::expr::Expr::reach).
    pub fn first(schema: &Schema, count: usize) -> Self {
        let (start, end) = (TS.start as u32, TS.end as u32);
        let spot =
            |field: &Field| Spot { head: field.name.len() as u32 + 2, start, end, tag: tag::DATETIME, ty: field.ty };
        Self { schema: schema.clone(), spots: schema.fields().iter().take(count.max(1)).map(spot).collect() }
    }

    /// The schema that it reads.
    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Finds the fields of this tuple.
    #[inline(always)]
    pub fn read<'a>(&'a mut self, tuple: Tuple<'a>) -> Row<'a> {
        let (bytes, mut at) = (tuple.0, TS.end);
        for spot in &mut self.spots[1..] {
            let (tag, start) = (bytes[at], at + spot.head as usize);
            at = start + payload_size(tag, bytes, start);
            (spot.tag, spot.start, spot.end) = (tag, start as u32, at as u32);
        }
        Row { bytes, spots: &self.spots }
    }
}

/// A tuple whose fields have been found.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    bytes: &'a [u8],
    spots: &'a [Spot],
}

impl<'a> Row<'a> {
    /// The field at this position, as it lies in the document.
    #[inline(always)]
    pub fn cell(&self, index: usize) -> Cell<'a> {
        let spot = &self.spots[index];
        Cell { tag: spot.tag, payload: &self.bytes[spot.start as usize..spot.end as usize] }
    }

    /// The value of the field at this position.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Value<'a> {
        self.cell(index).value(self.spots[index].ty)
    }

    /// The whole tuple.
    #[inline]
    pub fn tuple(&self) -> Tuple<'a> {
        Tuple(self.bytes)
    }

    /// The zero that ends a field's name, and its payload.
    #[inline(always)]
    pub(super) fn zero_and_payload(&self, index: usize) -> &'a [u8] {
        let spot = &self.spots[index];
        &self.bytes[spot.start as usize - 1..spot.end as usize]
    }

    #[inline]
    pub(super) fn elements(&self, range: Range<usize>) -> &'a [u8] {
        match &self.spots[range] {
            [] => &[],
            spots @ [first, ..] => {
                &self.bytes[(first.start - first.head) as usize..spots[spots.len() - 1].end as usize]
            }
        }
    }
}
