//! Reads the declared columns of a file. It holds one page of each, and a batch of their values.

use super::super::byte_reader::has_shrunk;
use super::column::Column;
use super::failure::guarded;
use super::footer::FileBytes;
use dsm_formats::{Columns, Datum, Decoder, RowLayout, Step};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Error, Intake, Result, Schema, Value};
use parquet::file::metadata::{ParquetMetaData, ParquetStatisticsPolicy};
use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

const MAX_BATCH_ROWS: u64 = 1024;
/// A batch of long values has fewer rows, and about this many bytes.
const BATCH_BYTES: u64 = 1 << 20;

/// Goes through a file's rows in batches.
pub(super) struct Batches {
    name: String,
    file: Arc<FileBytes>,
    metadata: ParquetMetaData,
    pub columns: Vec<Column>,
    /// The columns that are read.
    pub wanted: Vec<usize>,
    next_group: usize,
    left_in_group: u64,
    batch_rows: u64,
    /// The rows of the batch that are yet to be taken.
    pub rows: Range<usize>,
}

impl Batches {
    pub fn open(path: &Path, is_thrifty: bool) -> Result<Self> {
        let name = path.display().to_string();
        let open = || -> io::Result<_> {
            let mut file = FileBytes::open(path)?;
            let (metadata, _) = file.footer_at(file.length, ParquetStatisticsPolicy::SkipAll)?;
            let columns = guarded(|| Ok(Column::all_of(metadata.file_metadata())))?;
            if is_thrifty {
                file.release_descriptor();
            }
            Ok((Arc::new(file), metadata, columns))
        };
        let (file, metadata, columns) =
            open().map_err(|error| Error::io(format_args!("cannot read {name}"), &error))?;
        let wanted = (0..columns.len()).collect();
        Ok(Self { name, file, metadata, columns, wanted, next_group: 0, left_in_group: 0, batch_rows: 0, rows: 0..0 })
    }

    pub fn row_count(&self) -> u64 {
        self.metadata.file_metadata().num_rows().max(0).unsigned_abs()
    }

    /// Reads the next batch. Gives false at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        while self.left_in_group == 0 {
            let Some(group) = self.metadata.row_groups().get(self.next_group) else { return Ok(false) };
            self.next_group += 1;
            self.left_in_group = group.num_rows().max(0).unsigned_abs();
            let mut size = 1_u64;
            for &index in &self.wanted {
                let column = &mut self.columns[index];
                let started = guarded(|| column.start_group(&self.file, group).map(|()| column.size_in(group)));
                size = size.saturating_add(started.map_err(|error| self.failure(index, &error))?);
            }
            self.batch_rows = (BATCH_BYTES.saturating_mul(self.left_in_group) / size).clamp(1, MAX_BATCH_ROWS);
        }
        let rows = self.batch_rows.min(self.left_in_group);
        for &index in &self.wanted {
            guarded(|| self.columns[index].read(rows as usize)).map_err(|error| self.failure(index, &error))?;
        }
        self.left_in_group -= rows;
        self.rows = 0..rows as usize;
        Ok(true)
    }

    /// Passes over the first rows. Gives false if there are fewer.
    fn skip(&mut self, mut rows: u64) -> Result<bool> {
        let counts = self.metadata.row_groups().iter().map(|group| group.num_rows().max(0).unsigned_abs());
        for count in counts {
            let Some(left) = rows.checked_sub(count) else { break };
            rows = left;
            self.next_group += 1;
        }
        while rows > 0 && self.advance()? {
            self.rows.start = rows.min(self.rows.end as u64) as usize;
            rows -= self.rows.start as u64;
        }
        Ok(rows == 0)
    }

    fn failure(&self, column: usize, error: &io::Error) -> Error {
        let Self { name, next_group, columns, .. } = self;
        Error::io(
            format_args!("cannot read {name}, in column `{}` of row group {next_group}", columns[column].name),
            error,
        )
    }
}

pub(in super::super) struct ParquetReader {
    batches: Batches,
    layout: RowLayout,
    schema: Schema,
    /// That of the source's zone in milliseconds, if it never changes.
    fixed_offset: Option<i64>,
    /// No value of the batch needs converting, so tuples can be written straight from it.
    is_ready: bool,
}

impl ParquetReader {
    pub fn open(path: &Path, decoder: &Decoder, is_thrifty: bool) -> Result<Self> {
        let mut batches = Batches::open(path, is_thrifty)?;
        let names = batches.columns.iter().map(|column| column.name.clone()).collect();
        let layout = decoder.row_layout(names).map_err(|error| error.context(path.display()))?;
        batches.wanted.retain(|column| layout.reads(*column));
        let reading = decoder.reading();
        let fixed_offset = reading.zone.to_fixed_offset().ok().map(|offset| i64::from(offset.seconds()) * 1000);
        Ok(Self { batches, layout, schema: reading.schema.clone(), fixed_offset, is_ready: false })
    }

    pub fn columns(&self) -> &Columns {
        self.layout.columns()
    }

    /// The share of the file's bytes that so many rows stand for.
    pub fn offset(&self, rows: u64) -> u64 {
        let length = self.batches.file.length;
        let share = (u128::from(length) * u128::from(rows)).checked_div(self.batches.row_count().into());
        share.map_or(length, |share| share.min(length.into()) as u64)
    }

    /// Passes over the first rows.
    pub fn skip(&mut self, rows: u64) -> Result<()> {
        if self.batches.skip(rows)? { Ok(()) } else { Err(has_shrunk(self.batches.name.as_ref())) }
    }

    pub fn step(&mut self, decoder: &mut Decoder) -> Result<Step> {
        if self.batches.rows.is_empty() {
            if !self.batches.advance()? {
                return Ok(Step::End);
            }
            let is_ready = |(column, field): (&usize, &dsm_runtime::Field)| {
                self.batches.columns[*column].is_ready_for(field.ty, self.fixed_offset.is_some())
            };
            self.is_ready =
                self.layout.plain_columns().is_some_and(|it| it.iter().zip(self.schema.fields()).all(is_ready));
        }
        let Batches { columns, rows, .. } = &mut self.batches;
        let step = decoder.convert_row(&self.layout, |column| columns[column].get(rows.start));
        rows.start += usize::from(!matches!(step, Step::Ambiguity(_)));
        Ok(step)
    }

    /// Admits the next rows of the batch that are on time, and stamped no later than `latest`. Steps would give the same.
    pub fn admit_ready(&mut self, decoder: &mut Decoder, intake: &mut Intake, latest: i64) {
        if self.is_ready {
            let before = self.batches.rows.start;
            intake.admit_in_place(|batch, clock, room| self.write_tuples(batch, room, clock..=latest));
            decoder.count_rows((self.batches.rows.start - before) as u64);
        }
    }

    /// Fills about `room` bytes. Gives the last stamp, or the start of the range if there was none.
    fn write_tuples(&mut self, batch: &mut Batch, room: usize, stamps: RangeInclusive<i64>) -> i64 {
        let mut last = *stamps.start();
        let Some((stamp, others)) = self.layout.plain_columns().and_then(<[usize]>::split_first) else { return last };
        let Batches { columns, rows, .. } = &mut self.batches;
        let offset = self.fixed_offset.unwrap_or(0);
        let full = batch.bytes().len() + room;
        while rows.start < rows.end && batch.bytes().len() < full {
            let ts = match columns[*stamp].get(rows.start) {
                Datum::Time(at) => at,
                Datum::LocalTime(at) => at - offset,
                _ => break,
            };
            if ts < last || ts > *stamps.end() {
                break;
            }
            let mut writer = batch.write(&self.schema, ts);
            for column in others {
                match columns[*column].get(rows.start) {
                    Datum::Float(x) if x.is_nan() => writer.unknown(),
                    Datum::Float(x) => writer.float(x),
                    Datum::Text(text) => writer.utf8(text),
                    Datum::Int(n) => writer.push(&Value::Int(n)),
                    Datum::Bool(b) => writer.push(&Value::Bool(b)),
                    Datum::Time(at) => writer.push(&Value::Time(at)),
                    Datum::LocalTime(at) => writer.push(&Value::Time(at - offset)),
                    Datum::Null | Datum::Number(_) | Datum::Bytes(_) => writer.null(),
                };
            }
            last = ts;
            rows.start += 1;
        }
        last
    }
}
