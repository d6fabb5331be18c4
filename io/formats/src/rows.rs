//! Inputs that have typed columns and no bytes to parse, such as a database's table or a Parquet file.

use crate::convert::{Contents, Quoting, Raw};
use crate::keys::path_of;
use crate::reading::{Slot, Supply};
use crate::{Columns, Reading};
use dsm_runtime::{Result, Type, Value, time};
use serde::{Deserialize, Serialize};

/// The value of one column in one row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A number in decimal digits, which need not fit an int or a float.
    Number(&'a [u8]),
    /// Text. A list or a record is its JSON.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// Milliseconds since 1970.
    Time(i64),
    /// The same, on a clock whose zone is not stored.
    LocalTime(i64),
}

impl Datum<'_> {
    /// The value as JSON output shows it. A local time has no offset.
    pub fn to_json(self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(b) => b.into(),
            Self::Time(at) | Self::LocalTime(at) if Value::time(at).is_null() => at.into(),
            Self::Int(n) => n.into(),
            Self::Float(x) => x.into(),
            Self::Number(digits) => serde_json::from_slice(digits).unwrap_or_default(),
            Self::Text(text) => String::from_utf8_lossy(text).into(),
            Self::Bytes(bytes) => Value::Bytes(bytes.into()).to_json(),
            Self::Time(at) => time::to_iso(at).into(),
            Self::LocalTime(at) => time::to_iso(at).trim_end_matches('Z').into(),
        }
    }
}

/// Where in a row a slot's value lies.
#[derive(Clone, Debug)]
struct Place {
    column: usize,
    /// The keys that lead on from the column, into its JSON.
    path: Vec<String>,
    /// A field of `bytes` reads it. To any other, binary data is text, as older writers store that.
    wants_bytes: bool,
}

/// Which columns of an input a declaration reads.
#[derive(Clone, Debug)]
pub struct RowLayout {
    places: Vec<Option<Place>>,
    columns: Columns,
    plain_columns: Option<Vec<usize>>,
}

impl RowLayout {
    /// Fails if a declared column is not among `names`. A file in a glob may lack any but those of `ts`.
    pub fn new(reading: &Reading, names: Vec<String>, in_glob: bool) -> Result<Self> {
        let find = |name: &str| {
            let in_any_case = || names.iter().position(|known| known.to_lowercase() == name.to_lowercase());
            names.iter().position(|known| known == name).or_else(in_any_case)
        };
        let mut places = Vec::new();
        let mut missing = Vec::new();
        for (index, slot) in reading.slots.iter().enumerate() {
            let (column, name, path) = match slot {
                Slot::Column(column) => {
                    (Some(*column).filter(|_| *column < names.len()), (column + 1).to_string(), vec![])
                }
                Slot::Name(name) if find(name).is_some() => (find(name), name.clone(), vec![]),
                Slot::Name(pointer) => {
                    let mut path = path_of(pointer);
                    let name = path.remove(0);
                    (find(&name), name, path)
                }
            };
            let mut fields = reading.schema.fields().iter().zip(&reading.supplies);
            let wants_bytes = fields
                .any(|(field, supply)| field.ty == Type::Bytes && matches!(supply, Supply::Slot(it) if *it == index));
            missing.extend(column.is_none().then_some(name));
            places.push(column.map(|column| Place { column, path, wants_bytes }));
        }
        let columns = Columns { names, missing };
        let lacks_stamp = reading.stamp_slots().iter().any(|&slot| places[slot].is_none());
        if lacks_stamp || (!in_glob && !columns.missing.is_empty()) {
            return Err(columns.error());
        }
        let plain_column = |supply: &Supply| match supply {
            Supply::Slot(slot) => places[*slot].as_ref().filter(|it| it.path.is_empty()).map(|it| it.column),
            _ => None,
        };
        let plain_columns = reading.supplies.iter().map(plain_column).collect();
        Ok(Self { places, columns, plain_columns })
    }

    /// The input's names, and the declared ones that it lacks.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Whether some field reads this column.
    pub fn reads(&self, column: usize) -> bool {
        self.places.iter().flatten().any(|place| place.column == column)
    }

    /// The column of each field, `ts` first, if each is just one whole column.
    pub fn plain_columns(&self) -> Option<&[usize]> {
        self.plain_columns.as_deref()
    }

    /// A slot's value in the row whose columns `get` gives.
    #[inline]
    pub(crate) fn raw<'a>(&self, slot: usize, get: &impl Fn(usize) -> Datum<'a>) -> Raw<'a> {
        let Some(place) = &self.places[slot] else { return Raw::Absent };
        let raw = match get(place.column) {
            Datum::Null => Raw::Null,
            Datum::Bool(b) => Raw::Bool(b),
            Datum::Int(n) => Raw::Int(n),
            Datum::Float(x) => Raw::Float(x),
            Datum::Number(digits) => Raw::Number(digits),
            Datum::Bytes(bytes) if place.wants_bytes || str::from_utf8(bytes).is_err() => Raw::Bytes(bytes),
            Datum::Text(text) | Datum::Bytes(text) => Raw::Text(text, Quoting::None),
            Datum::Time(at) => Raw::Time(at),
            Datum::LocalTime(at) => Raw::LocalTime(at),
        };
        if place.path.is_empty() { raw } else { Contents::of(raw).map_or(Raw::Absent, |inner| inner.find(&place.path)) }
    }

    /// The columns that are read, as a JSON object.
    pub(crate) fn show<'a>(&self, get: &impl Fn(usize) -> Datum<'a>) -> String {
        let read = self.columns.names.iter().enumerate().filter(|(column, _)| self.reads(*column));
        read.map(|(column, name)| (name, get(column).to_json())).collect::<serde_json::Value>().to_string()
    }
}
