//! How leaves make up a column's lists, maps and records, and how a row is put together from their levels.

use super::meaning::{Meaning, Values};
use dsm_runtime::Type;
use parquet::basic::{ConvertedType, Repetition};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{SchemaDescriptor, Type as Field};
use serde_json::Value as Json;
use std::ops::Range;

pub(super) struct Shape {
    /// Its leaves, among those of its column.
    pub leaves: Range<usize>,
    /// The definition level from which it is not null.
    definition: i16,
    kind: Kind,
}

enum Kind {
    Leaf,
    Record(Vec<(String, Shape)>),
    /// `repetition` is the level of each item but the first. The items of a map are records of a key and a value.
    List {
        repetition: i16,
        item: Box<Shape>,
        is_map: bool,
    },
}

/// The levels and the first leaf at some place in a schema.
#[derive(Clone, Copy, Default)]
struct Place {
    definition: i16,
    repetition: i16,
    leaf: usize,
}

impl Shape {
    pub fn of_column(field: &Field) -> Self {
        Self::of(field, Place::default())
    }

    fn of(field: &Field, place: Place) -> Self {
        match field.get_basic_info().repetition() {
            Repetition::REQUIRED => Self::of_present(field, place),
            Repetition::OPTIONAL => Self::of_present(field, Place { definition: place.definition + 1, ..place }),
            Repetition::REPEATED => Self::list(place, false, |inside| Self::of_present(field, inside)),
        }
    }

    /// As [`of`](Self::of), where `place` takes in the field's own repetition.
    fn of_present(field: &Field, place: Place) -> Self {
        let Place { definition, leaf, .. } = place;
        if field.is_primitive() {
            return Self { leaves: leaf..leaf + 1, definition, kind: Kind::Leaf };
        }
        let is_repeated = |inner: &Field| inner.get_basic_info().repetition() == Repetition::REPEATED;
        match (field.get_basic_info().converted_type(), field.get_fields()) {
            (ConvertedType::LIST, [inner]) if is_repeated(inner) => {
                // In files from before the three levels were agreed, the repeated field is itself the item.
                let is_item = inner.is_primitive() || inner.name() == "array" || inner.name().ends_with("_tuple");
                Self::list(place, false, |inside| match (!is_item).then(|| inner.get_fields()) {
                    Some([item]) => Self::of(item, inside),
                    _ => Self::of_present(inner, inside),
                })
            }
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [inner]) if is_repeated(inner) => {
                Self::list(place, true, |inside| Self::of_present(inner, inside))
            }
            (_, fields) => {
                let mut end = leaf;
                let mut members = Vec::new();
                for member in fields {
                    let shape = Self::of(member, Place { leaf: end, ..place });
                    end = shape.leaves.end;
                    members.push((member.name().into(), shape));
                }
                Self { leaves: leaf..end, definition, kind: Kind::Record(members) }
            }
        }
    }

    fn list(place: Place, is_map: bool, item: impl FnOnce(Place) -> Self) -> Self {
        let repetition = place.repetition + 1;
        let item = Box::new(item(Place { definition: place.definition + 1, repetition, ..place }));
        Self {
            leaves: item.leaves.clone(),
            definition: place.definition,
            kind: Kind::List { repetition, item, is_map },
        }
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.kind, Kind::Leaf)
    }

    /// The type of a field for it, if there is one. `first_leaf` is its column's, and `meanings` has every leaf's.
    pub fn field_type(&self, schema: &SchemaDescriptor, meanings: &[Meaning], first_leaf: usize) -> Option<Type> {
        let inner = |shape: &Self| shape.field_type(schema, meanings, first_leaf).unwrap_or(Type::String);
        match &self.kind {
            Kind::Leaf => {
                let leaf = first_leaf + self.leaves.start;
                meanings[leaf].field_type(schema.column(leaf).physical_type())
            }
            Kind::Record(members) => Type::record(members.iter().map(|(name, it)| (name.clone(), inner(it)))).ok(),
            Kind::List { is_map: true, .. } => None,
            Kind::List { item, .. } => Type::list(inner(item)).ok(),
        }
    }

    /// Takes its next value from the leaves.
    pub fn assemble(&self, cursors: &mut [Cursor]) -> Result<Json> {
        let Some(first) = cursors[self.leaves.clone()].first() else { return Ok(Json::Null) };
        let level = first.definition();
        let is_empty = level == self.definition && matches!(self.kind, Kind::List { .. });
        if level < self.definition || is_empty {
            cursors[self.leaves.clone()].iter_mut().for_each(|cursor| cursor.entry += 1);
        }
        match &self.kind {
            _ if level < self.definition => Ok(Json::Null),
            Kind::Leaf => cursors[self.leaves.start].take(),
            Kind::Record(members) => members.iter().map(|(name, it)| Ok((name, it.assemble(cursors)?))).collect(),
            Kind::List { repetition, item, is_map } => {
                let mut items = Vec::new();
                while !is_empty && (items.is_empty() || cursors[self.leaves.start].repeats_at(*repetition)) {
                    items.push(item.assemble(cursors)?);
                }
                Ok(if *is_map { items.into_iter().filter_map(entry).collect() } else { Json::Array(items) })
            }
        }
    }
}

/// A map's key and value, from the record that holds them.
fn entry(record: Json) -> Option<(String, Json)> {
    let Json::Object(members) = record else { return None };
    let mut parts = members.into_iter().map(|(_, value)| value);
    let key = match parts.next()? {
        Json::String(key) => key,
        other => other.to_string(),
    };
    Some((key, parts.next().unwrap_or_default()))
}

/// A place in the entries of one leaf.
pub(super) struct Cursor {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    values: Values,
    entry: usize,
    value: usize,
}

impl Cursor {
    pub fn new(definitions: Vec<i16>, repetitions: Vec<i16>, values: Values) -> Self {
        Self { definitions, repetitions, values, entry: 0, value: 0 }
    }

    fn definition(&self) -> i16 {
        self.definitions.get(self.entry).copied().unwrap_or(0)
    }

    fn repeats_at(&self, repetition: i16) -> bool {
        self.repetitions.get(self.entry) == Some(&repetition)
    }

    fn take(&mut self) -> Result<Json> {
        let value = self.values.get(self.value).ok_or_else(|| ParquetError::EOF("a column lacks a value".into()))?;
        let json = value.to_json();
        self.entry += 1;
        self.value += 1;
        Ok(json)
    }
}
