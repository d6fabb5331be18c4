//! Finds one or two fields in each tuple. For so few that is quicker than a [`Reader`](super::Reader).
//!
//! Offsets here have 32 bits, as BSON's lengths do. The compiler then needs no check that adding to one overflows.

use super::reader::payload_size;
use super::{Cell, TS, Tuple, length_at, tag};
use crate::{Field, Schema};

/// Finds one field.
#[derive(Clone, Debug)]
pub struct Finder {
    /// For each field on the way to it, the bytes before that field's payload.
    skipped_heads: Box<[u32]>,
    head: u32,
}

impl Finder {
    /// A finder of the field at this index, which is not `ts`.
    pub fn new(schema: &Schema, index: usize) -> Self {
        Self::after(schema, 0, index)
    }

    /// One that starts at the end of the field `last`.
    fn after(schema: &Schema, last: usize, index: usize) -> Self {
        let head = |field: &Field| field.name.len() as u32 + 2;
        let skipped_heads = schema.fields()[last + 1..index].iter().map(head).collect();
        Self { skipped_heads, head: head(&schema.fields()[index]) }
    }

    /// The field's BSON type, and where its payload starts.
    #[inline(always)]
    fn find(&self, bytes: &[u8], mut at: u32) -> (u8, usize) {
        for head in &self.skipped_heads {
            let start = at + head;
            at = start + payload_size(bytes[at as usize], bytes, start as usize) as u32;
        }
        (bytes[at as usize], (at + self.head) as usize)
    }

    #[inline(always)]
    fn float_from(&self, bytes: &[u8], at: u32) -> Option<f64> {
        let (tag, start) = self.find(bytes, at);
        Cell { tag, payload: bytes.get(start..start + 8)? }.float()
    }

    /// The field's int or float, as a float.
    #[inline(always)]
    pub fn float(&self, tuple: Tuple<'_>) -> Option<f64> {
        self.float_from(tuple.0, TS.end as u32)
    }
}

/// Finds the fields of a reading: a tuple that gives one number for one sensor.
pub struct ReadingFields {
    sensor: Finder,
    value: Finder,
    /// The search for the value goes on from the sensor.
    value_follows: bool,
}

impl ReadingFields {
    /// For the fields at these indexes, of which neither is `ts`.
    pub fn new(schema: &Schema, sensor: usize, value: usize) -> Self {
        let value_follows = value > sensor;
        let value = Finder::after(schema, if value_follows { sensor } else { 0 }, value);
        Self { sensor: Finder::new(schema, sensor), value, value_follows }
    }

    /// The [key](super::Key) of the sensor alone and the number, if the tuple has text and a number.
    #[inline(always)]
    pub fn of<'a>(&self, tuple: Tuple<'a>) -> Option<(&'a [u8], f64)> {
        let bytes = tuple.0;
        let (tag::STRING, start) = self.sensor.find(bytes, TS.end as u32) else { return None };
        let end = start + 4 + length_at(bytes, start);
        let value = self.value.float_from(bytes, if self.value_follows { end } else { TS.end } as u32)?;
        Some((bytes.get(start - 1..end)?, value))
    }
}
