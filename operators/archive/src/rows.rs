//! Consecutive tuples of an archive, in memory.

use super::placement::Placement;
use dsm_runtime::tuple::{Tuple, Tuples, Writer};
use dsm_runtime::{Field, Schema, Type, Value};

/// A clock that the stamps do not show: the start of a stream, or the clock that a file's late tuple was behind.
pub(super) type Mark = (usize, i64);

/// Tuples of one schema, with consecutive sequence numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    /// The sequence number of the first.
    pub first: u64,
    /// Their fields.
    pub schema: Schema,
    bytes: Vec<u8>,
    starts: Vec<usize>,
    /// Each with the index of the tuple that it precedes, rising.
    pub(super) marks: Vec<Mark>,
    /// One for each tuple up to the last that a live stream brought.
    pub(super) placements: Vec<Placement>,
}

impl Rows {
    pub(super) fn new(first: u64, schema: &Schema) -> Self {
        Self {
            first,
            schema: schema.clone(),
            bytes: Vec::new(),
            starts: Vec::new(),
            marks: Vec::new(),
            placements: Vec::new(),
        }
    }

    /// The tuples, each with its sequence number.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Tuple<'_>)> {
        (self.first..).zip(Tuples::new(&self.bytes))
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len()
    }

    /// The sequence number after the last.
    pub(super) fn end(&self) -> u64 {
        self.first + self.len() as u64
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn tuple(&self, index: usize) -> Tuple<'_> {
        let end = self.starts.get(index + 1).copied().unwrap_or(self.bytes.len());
        Tuple::new(&self.bytes[self.starts[index]..end])
    }

    /// The clock stood here before the tuple that is added next.
    pub(super) fn mark(&mut self, clock: i64) {
        self.marks.push((self.len(), clock));
    }

    /// The tuple that is added next comes from a live stream.
    pub(super) fn place(&mut self, placement: Placement) {
        self.placements.resize(self.len(), Placement::default());
        self.placements.push(placement);
    }

    pub(super) fn push(&mut self, tuple: Tuple<'_>) {
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(tuple.bytes());
    }

    #[inline(always)]
    pub(super) fn write(&mut self, ts: i64) -> Writer<'_> {
        self.starts.push(self.bytes.len());
        Writer::new(&mut self.bytes, &self.schema, ts)
    }

    /// Adds the tuples of `other` from this index on.
    pub(super) fn extend(&mut self, other: &Self, from: usize) {
        let Some(&offset) = other.starts.get(from) else { return };
        let (count, size) = (self.len(), self.size());
        let marks = &other.marks[other.marks.partition_point(|(index, _)| *index < from)..];
        self.marks.extend(marks.iter().map(|(index, clock)| (index - from + count, *clock)));
        if from < other.placements.len() {
            self.placements.resize(count, Placement::default());
            self.placements.extend_from_slice(&other.placements[from..]);
        }
        self.starts.extend(other.starts[from..].iter().map(|start| start - offset + size));
        self.bytes.extend_from_slice(&other.bytes[offset..]);
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
        self.marks.clear();
        self.placements.clear();
    }

    /// The stored fields that `schema` has under a type that cannot hold them.
    pub(super) fn misfits<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = &'a Field> {
        self.schema.payload().iter().filter(|stored| {
            schema.index_of(&stored.name).is_some_and(|index| !holds(schema.fields()[index].ty, stored.ty))
        })
    }

    /// These tuples under another schema. Fields go by name, and what is absent or does not fit is null. The field at
    /// `numbered` gets the sequence number.
    pub fn convert(&self, schema: &Schema, numbered: Option<usize>) -> Self {
        let source = |field: &Field| {
            self.schema.index_of(&field.name).filter(|&index| holds(field.ty, self.schema.fields()[index].ty))
        };
        let sources: Vec<Option<usize>> = schema.fields().iter().map(source).collect();
        let mut rows =
            Self { marks: self.marks.clone(), placements: self.placements.clone(), ..Self::new(self.first, schema) };
        let mut values = Vec::new();
        for (number, tuple) in self.iter() {
            values.clear();
            values.extend(tuple.values(&self.schema));
            let mut writer = rows.write(tuple.ts());
            for (index, field) in schema.fields().iter().enumerate().skip(1) {
                match sources[index].map_or(&Value::Null, |source| &values[source]) {
                    _ if numbered == Some(index) => writer.push(&Value::Int(number as i64)),
                    value @ (Value::Null | Value::Text(_)) => writer.push(value),
                    value @ (Value::Time(_) | Value::Bytes(_)) if field.ty == Type::String => {
                        writer.text(&value.to_string())
                    }
                    value if field.ty == Type::String => writer.text(&value.to_json().to_string()),
                    value => writer.push(value),
                };
            }
        }
        rows
    }
}

fn holds(wanted: Type, stored: Type) -> bool {
    stored.serves_as(wanted) || wanted == Type::String
}
