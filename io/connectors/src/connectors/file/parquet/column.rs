//! One column of a file, read a batch of rows at a time.

use super::footer::FileBytes;
use super::leaf::{Leaf, column_reader};
use super::meaning::{Meaning, Values};
use super::shape::{Cursor, Shape};
use dsm_formats::Datum;
use dsm_runtime::{Type, time};
use parquet::column::reader::ColumnReader;
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, RowGroupMetaData};
use parquet::schema::types::ColumnDescPtr;
use std::sync::Arc;

/// The index of a row that has no value.
const NULL: u32 = u32::MAX;

struct LeafReader {
    /// Among the leaves of the file.
    index: usize,
    descriptor: ColumnDescPtr,
    meaning: Meaning,
    /// That of the present row group.
    reader: Option<ColumnReader>,
}

pub(super) struct Column {
    pub name: String,
    /// The type of a field for it, if its values need not tell.
    pub field_type: Option<Type>,
    shape: Shape,
    leaves: Vec<LeafReader>,
    /// The batch's values. A list or a record is its JSON.
    values: Values,
    /// The index of each row's value. Empty if no row is null.
    indexes: Vec<u32>,
}

impl Column {
    pub fn all_of(file: &FileMetaData) -> Vec<Self> {
        let schema = file.schema_descr();
        let durations = pandas_durations(file);
        let meaning = |column: &ColumnDescPtr| match durations
            .iter()
            .find(|(name, _)| column.path().parts() == [name.as_str()])
        {
            Some(&(_, digits)) => Meaning::Duration { digits },
            None => Meaning::of(column),
        };
        let meanings: Vec<Meaning> = schema.columns().iter().map(meaning).collect();
        let mut first_leaf = 0;
        let mut columns = Vec::new();
        for field in schema.root_schema().get_fields() {
            let shape = Shape::of_column(field);
            let indexes = first_leaf..first_leaf + shape.leaves.len();
            let leaf =
                |index| LeafReader { index, descriptor: schema.column(index), meaning: meanings[index], reader: None };
            columns.push(Self {
                name: field.name().into(),
                field_type: shape.field_type(schema, &meanings, first_leaf),
                shape,
                leaves: indexes.clone().map(leaf).collect(),
                values: Values::Int(Vec::new()),
                indexes: Vec::new(),
            });
            first_leaf = indexes.end;
        }
        columns
    }

    /// How many bytes it takes in a row group, before compression.
    pub fn size_in(&self, group: &RowGroupMetaData) -> u64 {
        self.leaves
            .iter()
            .map(|leaf| group.column(leaf.index).uncompressed_size().unsigned_abs())
            .fold(0, u64::saturating_add)
    }

    pub fn start_group(&mut self, file: &Arc<FileBytes>, group: &RowGroupMetaData) -> Result<()> {
        self.values = Values::Int(Vec::new());
        for leaf in &mut self.leaves {
            leaf.reader = Some(column_reader(file, group, leaf.index)?);
        }
        Ok(())
    }

    /// Replaces the batch with the next rows of the row group.
    pub fn read(&mut self, rows: usize) -> Result<()> {
        self.indexes.clear();
        self.values = Values::Int(Vec::new());
        let mut cursors = Vec::new();
        for LeafReader { descriptor, meaning, reader, .. } in &mut self.leaves {
            let mut leaf = Leaf::new(descriptor);
            reader.iter_mut().try_for_each(|reader| leaf.read(reader, rows))?;
            let values = meaning.convert(leaf.values);
            if self.shape.is_leaf() {
                if values.get(rows - 1).is_none() {
                    self.indexes.extend(indexes(leaf.definitions.iter().map(|level| *level == 1)));
                }
                self.values = values;
                return Ok(());
            }
            cursors.push(Cursor::new(leaf.definitions, leaf.repetitions, values));
        }
        let mut texts = Vec::new();
        for _ in 0..rows {
            let value = self.shape.assemble(&mut cursors)?;
            self.indexes.push(if value.is_null() { NULL } else { texts.len() as u32 });
            texts.extend((!value.is_null()).then(|| value.to_string().into_bytes().into()));
        }
        self.values = Values::Text(texts);
        Ok(())
    }

    /// The value in a row of the batch.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Datum<'_> {
        let index = self.indexes.get(row).map_or(row, |index| *index as usize);
        self.values.get(index).unwrap_or(Datum::Null)
    }

    /// Whether every value of the batch can go into a field of this type as it is. A local time needs a fixed offset.
    pub fn is_ready_for(&self, ty: Type, has_fixed_offset: bool) -> bool {
        // A day inside the limits leaves room for any offset.
        let is_time = |at: &i64| (time::MIN + time::DAY..time::MAX - time::DAY).contains(at);
        match (&self.values, ty) {
            (Values::Bool(_), Type::Bool) | (Values::Int(_), Type::Int | Type::Float) => true,
            (Values::Float(values), Type::Float) => values.iter().fold(true, |all, x| all & !x.is_infinite()),
            (Values::LocalTime(_), _) if !has_fixed_offset => false,
            (Values::Time(values) | Values::LocalTime(values), Type::Time) => {
                values.iter().fold(true, |all, at| all & is_time(at))
            }
            (Values::Text(values), Type::String | Type::Iri) => {
                values.iter().all(|text| text.data().is_ascii() || str::from_utf8(text.data()).is_ok())
            }
            _ => false,
        }
    }
}

fn indexes(are_present: impl Iterator<Item = bool>) -> impl Iterator<Item = u32> {
    are_present.scan(0, |count, is_present| {
        *count += u32::from(is_present);
        Some(if is_present { *count - 1 } else { NULL })
    })
}

/// Parquet has no type for a duration, so pandas notes those of its columns. Each comes with its decimal places of a second.
fn pandas_durations(file: &FileMetaData) -> Vec<(String, u32)> {
    let note = file.key_value_metadata().into_iter().flatten().find(|pair| pair.key == "pandas");
    let note: serde_json::Value =
        note.and_then(|pair| serde_json::from_str(pair.value.as_deref()?).ok()).unwrap_or_default();
    let duration = |column: &serde_json::Value| {
        let digits = match column["numpy_type"].as_str()? {
            "timedelta64[s]" => 0,
            "timedelta64[ms]" => 3,
            "timedelta64[us]" => 6,
            "timedelta64[ns]" => 9,
            _ => return None,
        };
        Some((column["field_name"].as_str()?.into(), digits))
    };
    note["columns"].as_array().into_iter().flatten().filter_map(duration).collect()
}
