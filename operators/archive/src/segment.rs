//! One file of an archive: blocks of one schema with consecutive sequence numbers, and an index once it is complete.

use super::columns;
use super::rows::Rows;
use dsm_runtime::disk::{Access, Disk, Entry, Format, RecordReader};
use dsm_runtime::{Error, Field, Result, Schema, Type};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(super) const FORMAT: Format = Format { name: "archive", magic: *b"dsm-arch", version: 2 };
const BLOCK: u8 = 0;
const INDEX: u8 = 1;

/// What a block or a segment holds. Each block has its own, so damage costs only the blocks that it touches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Summary {
    pub numbers: Range<u64>,
    /// The least and the greatest `ts`.
    pub least: i64,
    pub greatest: i64,
    /// Tells the run that wrote it from others. One that resumes from a checkpoint is the same run.
    pub run: u32,
    /// The fields after `ts`.
    pub fields: Vec<(String, Type)>,
}

impl Summary {
    pub fn of(rows: &Rows, run: u32) -> Self {
        let widen = |(least, greatest): (i64, i64), ts| (least.min(ts), greatest.max(ts));
        let (least, greatest) = rows.iter().map(|(_, tuple)| tuple.ts()).fold((i64::MAX, i64::MIN), widen);
        let fields = rows.schema.payload().iter().map(|field| (field.name.clone(), field.ty)).collect();
        Self { numbers: rows.first..rows.end(), least, greatest, run, fields }
    }

    /// This, after what `before` sums up.
    pub fn after(self, before: Option<&Self>) -> Self {
        let Some(before) = before else { return self };
        let (least, greatest) = (self.least.min(before.least), self.greatest.max(before.greatest));
        Self { numbers: before.numbers.start..self.numbers.end, least, greatest, ..self }
    }

    pub fn schema(&self) -> Option<Schema> {
        Schema::new(self.fields.iter().map(|(name, ty)| Field::new(name, *ty))).ok()
    }

    pub fn block(&self, rows: &Rows) -> postcard::Result<Vec<u8>> {
        Ok([postcard::to_stdvec(&(BLOCK, self))?, columns::pack(rows)?].concat())
    }

    /// The index ends with its own offset, so it is found from the end of the file.
    pub fn index(&self, offset: u64) -> postcard::Result<Vec<u8>> {
        postcard::to_stdvec(&(INDEX, self, offset.to_le_bytes()))
    }
}

fn parse(record: &[u8], wanted: u8) -> Option<(Summary, &[u8])> {
    let ((kind, summary), rest): ((u8, Summary), _) = postcard::take_from_bytes(record).ok()?;
    (kind == wanted && !summary.numbers.is_empty()).then_some((summary, rest))
}

/// A block's summary and its packed columns, if this record is a block.
pub(super) fn parse_block(record: &[u8]) -> Option<(Summary, &[u8])> {
    parse(record, BLOCK)
}

/// What a pass over a segment finds.
#[derive(Default)]
pub(super) struct Survey {
    /// Of its whole blocks.
    pub summary: Option<Summary>,
    /// The offset after the last of them.
    pub end: u64,
    pub damaged: Vec<Range<u64>>,
    pub torn: Option<Range<u64>>,
}

impl Survey {
    /// Whether it found neither a block nor a fault.
    pub fn is_blank(&self) -> bool {
        self.summary.is_none() && self.damaged.is_empty() && self.torn.is_none()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Segment {
    /// The sequence number that it starts with, which is its name.
    pub first: u64,
    pub path: PathBuf,
}

impl Segment {
    pub fn new(folder: &Path, first: u64) -> Self {
        Self { first, path: folder.join(format!("{first:020}.seg")) }
    }

    /// None for any other file.
    pub fn at(path: PathBuf) -> Option<Self> {
        let digits = path.file_name()?.to_str()?.strip_suffix(".seg")?;
        let first = digits.parse().ok().filter(|_| digits.len() == 20)?;
        Some(Self { first, path })
    }

    /// None if it has gone, as retention may see to at any moment.
    pub fn open(&self, disk: &dyn Disk) -> Result<Option<RecordReader>> {
        match RecordReader::open(disk, &self.path, &FORMAT) {
            Err(_) if !self.path.exists() => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Zero if it has gone.
    pub fn size(&self, disk: &dyn Disk) -> u64 {
        disk.open(&self.path, Access::Read).and_then(|file| file.size()).unwrap_or(0)
    }

    /// When its file was last written.
    pub fn written(&self) -> Option<i64> {
        let modified = self.path.metadata().and_then(|file| file.modified()).ok()?;
        i64::try_from(modified.duration_since(std::time::UNIX_EPOCH).ok()?.as_millis()).ok()
    }

    /// The summary in its index, if it ends with one.
    pub fn index(&self, disk: &dyn Disk) -> Result<Option<Summary>> {
        let Some(mut reader) = self.open(disk)? else { return Ok(None) };
        let mut tail = [0; 8];
        let read = disk.open(&self.path, Access::Read).and_then(|file| {
            let size = file.size()?;
            file.read_at(size.saturating_sub(8), &mut tail).map(|()| size)
        });
        let offset = u64::from_le_bytes(tail);
        if !read.is_ok_and(|size| (1..size).contains(&offset)) {
            return Ok(None);
        }
        reader.seek(offset);
        Ok(match reader.read()? {
            Entry::Record(_, record) => {
                parse(record, INDEX).filter(|(_, rest)| *rest == tail).map(|(summary, _)| summary)
            }
            _ => None,
        })
    }

    /// None if it has no whole block.
    pub fn summary(&self, disk: &dyn Disk) -> Result<Option<Summary>> {
        match self.index(disk)? {
            None => Ok(self.survey(disk, u64::MAX)?.summary),
            summary => Ok(summary),
        }
    }

    /// Reads it up to the block that holds the sequence number `stop`.
    pub fn survey(&self, disk: &dyn Disk, stop: u64) -> Result<Survey> {
        let mut survey = Survey::default();
        let Some(mut reader) = self.open(disk)? else { return Ok(survey) };
        loop {
            match reader.read()? {
                Entry::Record(_, record) => match parse_block(record) {
                    Some((block, _)) if block.numbers.end > stop => return Ok(survey),
                    Some((block, _)) => {
                        (survey.summary, survey.end) = (Some(block.after(survey.summary.as_ref())), reader.offset())
                    }
                    None => {}
                },
                Entry::Damaged(bytes) => survey.damaged.push(bytes),
                Entry::Torn(bytes) => return Ok(Survey { torn: Some(bytes), ..survey }),
                Entry::End => return Ok(survey),
            }
        }
    }

    pub fn unwritable(&self, error: std::io::Error) -> Error {
        Error::io(format_args!("cannot write {}", self.path.display()), &error)
    }
}
