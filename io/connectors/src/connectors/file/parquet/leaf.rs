//! The values of one leaf column as Parquet stores them, with the levels that say where nulls and lists are.

use super::footer::FileBytes;
use parquet::basic::Type as Physical;
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;
use std::sync::Arc;

/// The values that are not null.
pub(super) enum Stored {
    Bool(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Binary(Vec<ByteArray>),
    Fixed(Vec<FixedLenByteArray>),
}

pub(super) struct Leaf {
    /// How many of the optional and repeated fields above each entry are there. Empty if there are no such fields.
    pub definitions: Vec<i16>,
    /// The depth of the list that each entry goes on with, or 0 for a new row. Empty if there are no lists.
    pub repetitions: Vec<i16>,
    pub values: Stored,
}

impl Leaf {
    pub fn new(column: &ColumnDescriptor) -> Self {
        let values = match column.physical_type() {
            Physical::BOOLEAN => Stored::Bool(Vec::new()),
            Physical::INT32 => Stored::Int32(Vec::new()),
            Physical::INT64 => Stored::Int64(Vec::new()),
            Physical::INT96 => Stored::Int96(Vec::new()),
            Physical::FLOAT => Stored::Float(Vec::new()),
            Physical::DOUBLE => Stored::Double(Vec::new()),
            Physical::BYTE_ARRAY => Stored::Binary(Vec::new()),
            Physical::FIXED_LEN_BYTE_ARRAY => Stored::Fixed(Vec::new()),
        };
        Self { definitions: Vec::new(), repetitions: Vec::new(), values }
    }

    /// Adds the next rows of a column.
    pub fn read(&mut self, reader: &mut ColumnReader, rows: usize) -> Result<()> {
        let definitions = Some(&mut self.definitions);
        let repetitions = Some(&mut self.repetitions);
        let (read, ..) = match (reader, &mut self.values) {
            (ColumnReader::BoolColumnReader(it), Stored::Bool(to)) => {
                it.read_records(rows, definitions, repetitions, to)
            }
            (ColumnReader::Int32ColumnReader(it), Stored::Int32(to)) => {
                it.read_records(rows, definitions, repetitions, to)
            }
            (ColumnReader::Int64ColumnReader(it), Stored::Int64(to)) => {
                it.read_records(rows, definitions, repetitions, to)
            }
            (ColumnReader::Int96ColumnReader(it), Stored::Int96(to)) => {
                it.read_records(rows, definitions, repetitions, to)
            }
            (ColumnReader::FloatColumnReader(it), Stored::Float(to)) => {
                it.read_records(rows, definitions, repetitions, to)
            }
            (ColumnReader::DoubleColumnReader(it), Stored::Double(to)) => {
                it.read_records(rows, definitions, repetitions, to)
            }
            (ColumnReader::ByteArrayColumnReader(it), Stored::Binary(to)) => {
                it.read_records(rows, definitions, repetitions, to)
            }
            (ColumnReader::FixedLenByteArrayColumnReader(it), Stored::Fixed(to)) => {
                it.read_records(rows, definitions, repetitions, to)
            }
            _ => Err(wrong_type()),
        }?;
        if read < rows { Err(ParquetError::EOF("a column has fewer rows than the footer says".into())) } else { Ok(()) }
    }

    pub fn write(&self, writer: &mut ColumnWriter<'_>) -> Result<()> {
        let definitions = Some(&self.definitions[..]).filter(|levels| !levels.is_empty());
        let repetitions = Some(&self.repetitions[..]).filter(|levels| !levels.is_empty());
        match (writer, &self.values) {
            (ColumnWriter::BoolColumnWriter(it), Stored::Bool(values)) => {
                it.write_batch(values, definitions, repetitions)
            }
            (ColumnWriter::Int64ColumnWriter(it), Stored::Int64(values)) => {
                it.write_batch(values, definitions, repetitions)
            }
            (ColumnWriter::DoubleColumnWriter(it), Stored::Double(values)) => {
                it.write_batch(values, definitions, repetitions)
            }
            (ColumnWriter::ByteArrayColumnWriter(it), Stored::Binary(values)) => {
                it.write_batch(values, definitions, repetitions)
            }
            _ => Err(wrong_type()),
        }
        .map(drop)
    }
}

fn wrong_type() -> ParquetError {
    ParquetError::General("a column has another type than the footer says".into())
}

/// The reader of one leaf column in one row group.
pub(super) fn column_reader(file: &Arc<FileBytes>, group: &RowGroupMetaData, leaf: usize) -> Result<ColumnReader> {
    use parquet::basic::Compression::{BROTLI, LZO};
    let chunk = group.column(leaf);
    if let unread @ (BROTLI(_) | LZO) = chunk.compression() {
        let name = if unread == LZO { "LZO" } else { "Brotli" };
        return Err(ParquetError::NYI(format!(
            "{name} compression; write the file with Snappy, Zstandard, gzip or LZ4"
        )));
    }
    let pages = SerializedPageReader::new(file.clone(), chunk, group.num_rows().try_into()?, None)?;
    Ok(get_column_reader(chunk.column_descr_ptr(), Box::new(pages)))
}
