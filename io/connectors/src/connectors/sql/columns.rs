//! The columns that a stream needs, and how a row waits in the backlog.
//!
//! A row is a JSON object, and its message's target tells the types. So a row from before an edit can still be written.

use crate::delivery::digest;
use dsm_runtime::{Schema, Type};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use std::fmt;
use std::marker::PhantomData;

/// What a column holds. Backlogs have these letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ColumnType {
    Int = b'i',
    Float = b'f',
    Bool = b'b',
    Text = b's',
    Time = b't',
    Duration = b'd',
    Bytes = b'x',
    /// A list or a record.
    Json = b'j',
}

impl ColumnType {
    fn of(ty: Type) -> Self {
        match ty {
            Type::Int => Self::Int,
            Type::Float => Self::Float,
            Type::Bool => Self::Bool,
            Type::String | Type::Iri => Self::Text,
            Type::Time => Self::Time,
            Type::Duration => Self::Duration,
            Type::Bytes => Self::Bytes,
            Type::List(_) | Type::Record(_) => Self::Json,
        }
    }

    fn of_letter(letter: u8) -> Option<Self> {
        let all = [Self::Int, Self::Float, Self::Bool, Self::Text, Self::Time, Self::Duration, Self::Bytes, Self::Json];
        all.into_iter().find(|ty| *ty as u8 == letter)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub ty: ColumnType,
}

impl Column {
    pub(super) fn all_of(schema: &Schema) -> Vec<Self> {
        schema.fields().iter().map(|field| Self { name: field.name.clone(), ty: ColumnType::of(field.ty) }).collect()
    }

    /// The target of rows with these columns: a letter for each type, and a hash of the names.
    pub(super) fn target(columns: &[Self]) -> String {
        let letters: String = columns.iter().map(|column| char::from(column.ty as u8)).collect();
        let names: Vec<&[u8]> = columns.iter().map(|column| column.name.as_bytes()).collect();
        format!("{letters}:{:08x}", digest(&names) as u32)
    }

    /// The columns of a waiting row. None if it is damaged.
    pub(super) fn all_in(target: &str, row: &[u8]) -> Option<Vec<Self>> {
        let (letters, _) = target.split_once(':')?;
        let Members::<String, IgnoredAny>(members) = serde_json::from_slice(row).ok()?;
        let column = |((name, _), letter)| Some(Self { name, ty: ColumnType::of_letter(letter)? });
        members.into_iter().zip(letters.bytes()).map(column).collect()
    }
}

/// The keys and values of a JSON object, in order.
pub struct Members<K, V>(pub Vec<(K, V)>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Members<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MembersVisitor(PhantomData))
    }
}

struct MembersVisitor<K, V>(PhantomData<(K, V)>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for MembersVisitor<K, V> {
    type Value = Members<K, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Members)
    }
}
