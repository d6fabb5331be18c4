//! The key of a tuple: the bytes of its `by:` fields.

use super::reader::payload_size;
use super::{Cell, Row, short, tag};
use crate::{Field, Problem, Schema};

/// Picks the key out of tuples. With no fields, every tuple has the empty key.
///
/// A key is each field's BSON type followed by its payload, so equal values give equal bytes and null is a key too.
/// The commonest key, one text, has 0 for its type. That is the byte before it in the tuple, so it needs no copy.
#[derive(Clone, Debug, Default)]
pub struct Key {
    indexes: Vec<usize>,
    fields: Vec<Field>,
    buffer: Vec<u8>,
}

impl Key {
    /// The key made of the fields at these positions.
    pub fn new(schema: &Schema, indexes: Vec<usize>) -> Self {
        let fields = indexes.iter().map(|&index| schema.fields()[index].clone()).collect();
        Self { indexes, fields, buffer: Vec::new() }
    }

    /// The positions of its fields in the input.
    pub fn indexes(&self) -> &[usize] {
        &self.indexes
    }

    /// Its fields.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Checks that equal values give the same key here as in the operator's `first` input.
    pub fn agrees_with(&self, first: &Key) -> Result<(), Problem> {
        match self.fields.iter().zip(&first.fields).find(|(a, b)| a.ty != b.ty && !(a.ty.is_text() && b.ty.is_text())) {
            Some((here, there)) => Err(Problem::new(format!(
                "the key `{}` is {} here, but {} in the first stream",
                here.name,
                here.ty.with_article(),
                there.ty.with_article()
            ))),
            None => Ok(()),
        }
    }

    /// How many leading fields a [`Reader`](super::Reader) must find for it.
    pub fn reach(&self) -> usize {
        self.indexes.iter().max().map_or(0, |index| index + 1)
    }

    /// The key of this tuple.
    #[inline(always)]
    pub fn of<'a>(&'a mut self, row: &Row<'a>) -> &'a [u8] {
        match self.indexes[..] {
            [index] if row.cell(index).tag == tag::STRING => row.zero_and_payload(index),
            _ => self.assemble(row),
        }
    }

    fn assemble(&mut self, row: &Row<'_>) -> &[u8] {
        const MINUS_ZERO: [u8; 8] = (-0.0f64).to_le_bytes();
        self.buffer.clear();
        for &index in &self.indexes {
            let cell = row.cell(index).plain();
            let minus_zero = cell.tag == tag::DOUBLE && cell.payload == MINUS_ZERO;
            self.buffer.push(cell.tag);
            short::append(&mut self.buffer, if minus_zero { &[0; 8] } else { cell.payload });
        }
        &self.buffer
    }

    /// The key of one text field that has this value.
    pub(crate) fn of_text(text: &str) -> Vec<u8> {
        [&[0], &(text.len() as u32 + 1).to_le_bytes()[..], text.as_bytes(), &[0]].concat()
    }

    /// A key as a JSON object of its fields, for people.
    pub fn to_json(&self, key: &[u8]) -> serde_json::Value {
        let values = self.fields.iter().zip(key_cells(key));
        values.map(|(field, cell)| (field.name.clone(), cell.value(field.ty).to_json())).collect()
    }
}

/// The fields of a key, ready for [`Writer::cell`](super::Writer::cell).
#[inline]
pub fn key_cells(mut key: &[u8]) -> impl Iterator<Item = Cell<'_>> {
    std::iter::from_fn(move || {
        let (&tag, rest) = key.split_first()?;
        let tag = if tag == 0 { tag::STRING } else { tag };
        let (payload, rest) = rest.split_at(payload_size(tag, rest, 0));
        key = rest;
        Some(Cell { tag, payload })
    })
}
