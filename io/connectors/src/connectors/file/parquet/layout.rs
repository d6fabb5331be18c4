//! The Parquet schema of a stream, and the row groups and footers that are written in it.

use super::leaf::{Leaf, Stored};
use dsm_runtime::tuple::Tuples;
use dsm_runtime::{Schema, Type, Value};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr, SchemaDescriptor, Type as Field, TypePtr};
use std::sync::Arc;

/// How many bytes of tuples make a row group.
pub(super) const GROUP_BYTES: usize = 8 << 20;
const WRITER: &str = concat!("dsm version ", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub(super) struct Layout {
    schema: Schema,
    descriptor: SchemaDescPtr,
    properties: Arc<WriterProperties>,
}

impl Layout {
    pub fn new(schema: &Schema) -> Result<Self> {
        let fields = schema.fields().iter().map(|it| field(&it.name, it.ty)).collect::<Result<_>>()?;
        let root = Field::group_type_builder("schema").with_fields(fields).build()?;
        // Without page indexes, a row group is one run of bytes that can lie anywhere.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_dictionary_page_size_limit(64 << 10);
        let descriptor = Arc::new(SchemaDescriptor::new(root.into()));
        Ok(Self { schema: schema.clone(), descriptor, properties: properties.build().into() })
    }

    /// Whether row groups of that schema and of this one can stand in one file.
    pub fn matches(&self, other: &SchemaDescriptor) -> bool {
        let outline = |it: &ColumnDescPtr| {
            (
                it.path().clone(),
                it.physical_type(),
                it.logical_type_ref().cloned(),
                it.max_def_level(),
                it.max_rep_level(),
            )
        };
        self.descriptor.columns().iter().map(outline).eq(other.columns().iter().map(outline))
    }

    pub fn empty_leaves(&self) -> Vec<Leaf> {
        self.descriptor.columns().iter().map(|column| Leaf::new(column)).collect()
    }

    /// Adds tuples to the leaves.
    pub fn shred(&self, tuples: &[u8], leaves: &mut [Leaf]) {
        let widths: Vec<usize> = self.schema.fields().iter().map(|field| leaf_count(field.ty)).collect();
        for tuple in Tuples::new(tuples) {
            let mut start = 0;
            for ((value, field), width) in tuple.values(&self.schema).zip(self.schema.fields()).zip(&widths) {
                shred(&value, field.ty, &mut leaves[start..start + width], Levels::default());
                start += width;
            }
        }
    }

    /// Appends a row group to `bytes`, which are to lie at `offset` in the file.
    pub fn write_group(&self, leaves: &[Leaf], offset: u64, bytes: &mut Vec<u8>) -> Result<RowGroupMetaData> {
        let start = offset + bytes.len() as u64;
        let mut tracked = TrackedWrite::new(bytes);
        let mut writer =
            SerializedRowGroupWriter::new(self.descriptor.clone(), self.properties.clone(), &mut tracked, 0, None);
        for leaf in leaves {
            let mut column =
                writer.next_column()?.ok_or_else(|| ParquetError::General("a leaf has no column".into()))?;
            leaf.write(column.untyped())?;
            column.close()?;
        }
        let group = writer.close()?;
        tracked.into_inner()?;
        self.moved(&group, start)
    }

    /// The same row group, with its columns laid end to end from this offset on.
    pub fn moved(&self, group: &RowGroupMetaData, offset: u64) -> Result<RowGroupMetaData> {
        let mut next = offset.cast_signed();
        let moved = |chunk: &ColumnChunkMetaData| {
            let shift = next - chunk.byte_range().0.cast_signed();
            next += chunk.compressed_size();
            let builder = chunk.clone().into_builder();
            builder
                .set_data_page_offset(chunk.data_page_offset() + shift)
                .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|at| at + shift))
                .set_bloom_filter_offset(None)
                .set_bloom_filter_length(None)
                .set_offset_index_offset(None)
                .set_offset_index_length(None)
                .set_column_index_offset(None)
                .set_column_index_length(None)
                .build()
        };
        RowGroupMetaData::builder(self.descriptor.clone())
            .set_column_metadata(group.columns().iter().map(moved).collect::<Result<_>>()?)
            .set_num_rows(group.num_rows())
            .set_total_byte_size(group.total_byte_size())
            .set_file_offset(offset.cast_signed())
            .build()
    }

    /// Appends a footer, with its length and the magic.
    pub fn write_footer(&self, groups: &[RowGroupMetaData], note: Option<KeyValue>, bytes: &mut Vec<u8>) -> Result<()> {
        let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
        let notes = note.map(|note| vec![note]);
        let file = FileMetaData::new(1, rows, Some(WRITER.into()), notes, self.descriptor.clone(), None);
        ParquetMetaDataWriter::new(bytes, &ParquetMetaData::new(file, groups.into())).finish()
    }
}

/// Every field is optional, as other programs have it.
fn field(name: &str, ty: Type) -> Result<TypePtr> {
    let primitive = |physical, logical| {
        Field::primitive_type_builder(name, physical)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(logical)
            .build()
    };
    let group = Field::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
    let built = match ty {
        Type::Int => primitive(Physical::INT64, None),
        Type::Float | Type::Duration => primitive(Physical::DOUBLE, None),
        Type::Bool => primitive(Physical::BOOLEAN, None),
        Type::String | Type::Iri => primitive(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Time => primitive(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
        Type::Bytes => primitive(Physical::BYTE_ARRAY, None),
        Type::List(item) => {
            let items = Field::group_type_builder("list").with_repetition(Repetition::REPEATED);
            let items = items.with_fields(vec![field("element", item.ty())?]).build()?;
            group.with_logical_type(Some(LogicalType::List)).with_fields(vec![items.into()]).build()
        }
        Type::Record(members) => {
            group.with_fields(members.all().iter().map(|it| field(&it.name, it.ty)).collect::<Result<_>>()?).build()
        }
    };
    built.map(Arc::new)
}

fn leaf_count(ty: Type) -> usize {
    match ty {
        Type::List(item) => leaf_count(item.ty()),
        Type::Record(members) => members.all().iter().map(|member| leaf_count(member.ty)).sum(),
        _ => 1,
    }
}

/// The levels of the next entry, as far as the fields above it decide them.
#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    /// How many lists lie above it.
    lists: i16,
}

fn shred(value: &Value<'_>, ty: Type, leaves: &mut [Leaf], above: Levels) {
    let present = Levels { definition: above.definition + 1, ..above };
    match (value, ty) {
        (Value::List(items), Type::List(item)) if !items.is_empty() => {
            let lists = above.lists + 1;
            let mut inside = Levels { definition: above.definition + 2, lists, ..above };
            for value in items.iter() {
                shred(value, item.ty(), leaves, inside);
                inside.repetition = lists;
            }
        }
        (Value::Record(record), Type::Record(members)) => {
            let mut start = 0;
            for (value, member) in record.values.iter().zip(members.all()) {
                let end = start + leaf_count(member.ty);
                shred(value, member.ty, &mut leaves[start..end], present);
                start = end;
            }
        }
        _ => {
            let is_present = matches!(value, Value::List(_)) || push(&mut leaves[0].values, value);
            for leaf in leaves {
                leaf.definitions.push(if is_present { present.definition } else { above.definition });
                leaf.repetitions.push(above.repetition);
            }
        }
    }
}

/// Gives false for null.
fn push(stored: &mut Stored, value: &Value<'_>) -> bool {
    match (stored, value) {
        (Stored::Bool(values), Value::Bool(b)) => values.push(*b),
        (Stored::Int64(values), Value::Int(n) | Value::Time(n)) => values.push(*n),
        (Stored::Double(values), Value::Float(x)) => values.push(*x),
        (Stored::Double(values), Value::Duration(ms)) => values.push(*ms as f64 / 1000.0),
        (Stored::Binary(values), Value::Text(text)) => values.push(text.as_ref().into()),
        (Stored::Binary(values), Value::Bytes(bytes)) => values.push(bytes.to_vec().into()),
        _ => return false,
    }
    true
}
