//! Reads an archive in order of sequence number, and unpacks only the blocks that a span of time touches.

use super::order::OrderCheck;
use super::rows::Rows;
use super::segment::{Segment, Summary, parse_block};
use super::{Folder, Span, columns};
use dsm_runtime::disk::{Entry, RecordReader};
use dsm_runtime::{Result, time};
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

/// What a [`Scan`] comes to next.
pub enum Step {
    /// A block. It may also hold tuples outside the span.
    Rows(Rows),
    /// Tuples that all lie outside the span.
    Skipped {
        /// Their least `ts`.
        least: i64,
        /// Their greatest.
        greatest: i64,
    },
    /// Tuples that should be there, and cannot be read.
    Lost(Loss),
}

/// A gap in an archive.
#[derive(Debug)]
pub struct Loss {
    /// The sequence numbers of the lost tuples.
    pub numbers: Range<u64>,
    /// The file, if they were lost to damage. Otherwise the archive.
    path: PathBuf,
    damaged: bool,
    /// The stamps on either side.
    after: Option<i64>,
    before: Option<i64>,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Range { start, end }, path) = (&self.numbers, self.path.display());
        let cause = if self.damaged { "are lost to damage" } else { "were deleted or never written" };
        write!(f, "{path}: {} tuples {cause}: numbers {start} to {}", end - start, end - 1)?;
        for (word, ts) in [("after", self.after), ("before", self.before)] {
            ts.map_or(Ok(()), |ts| write!(f, ", {word} {}", time::to_iso(ts)))?;
        }
        Ok(())
    }
}

/// A pass over a range of sequence numbers.
pub struct Scan {
    folder: Folder,
    span: Span,
    /// Those that it has yet to account for.
    numbers: Range<u64>,
    segments: std::vec::IntoIter<Segment>,
    reading: Option<(PathBuf, RecordReader)>,
    /// The file in which it met unreadable bytes since the last block.
    damaged: Option<PathBuf>,
    last_stamp: Option<i64>,
    /// If there is one, it takes the blocks, and their fields are not unpacked.
    order: Option<OrderCheck>,
    /// Each run that it has passed within the span, with its least and its greatest `ts`.
    runs: Vec<(u32, i64, i64)>,
}

impl Scan {
    pub(super) fn new(folder: &Folder, span: Span, numbers: Range<u64>) -> Result<Self> {
        let mut segments = folder.segments()?;
        segments.drain(..segments.partition_point(|segment| segment.first <= numbers.start).saturating_sub(1));
        let (folder, segments) = (folder.clone(), segments.into_iter());
        Ok(Self {
            folder,
            span,
            numbers,
            segments,
            reading: None,
            damaged: None,
            last_stamp: None,
            order: None,
            runs: Vec::new(),
        })
    }

    /// The sequence number after its last step.
    pub(super) fn position(&self) -> u64 {
        self.numbers.start
    }

    /// Whether a replay of what it has yet to read has no late tuple.
    pub(super) fn check_order(mut self) -> Result<bool> {
        self.order = Some(OrderCheck::new());
        while self.step()?.is_some() {
            if self.order.as_ref().is_some_and(|order| order.has_late) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a run starts before an earlier one has ended, as when older files were archived later.
    pub fn runs_overlap(mut self) -> Result<bool> {
        self.order = Some(OrderCheck::new());
        while self.step()?.is_some() {}
        Ok(self.runs.windows(2).any(|pair| pair[1].1 < pair[0].2))
    }

    /// None at the end.
    pub fn step(&mut self) -> Result<Option<Step>> {
        while !self.numbers.is_empty() {
            let step = match self.reading.take() {
                Some((path, reader)) => self.next_record(path, reader)?,
                None => self.next_segment()?,
            };
            if step.is_some() {
                return Ok(step);
            }
        }
        Ok(None)
    }

    fn next_segment(&mut self) -> Result<Option<Step>> {
        let Some(segment) = self.segments.next() else { return Ok(Some(self.lose(self.numbers.end, None))) };
        let disk = &*self.folder.disk;
        match segment.index(disk)? {
            Some(index) if index.numbers.contains(&self.position()) && !self.touches(&index) => {
                Ok(Some(self.skip(&index)))
            }
            _ => {
                self.reading = segment.open(disk)?.map(|reader| (segment.path, reader));
                Ok(None)
            }
        }
    }

    fn next_record(&mut self, path: PathBuf, mut reader: RecordReader) -> Result<Option<Step>> {
        let step = match reader.read()? {
            Entry::Record(offset, record) => match parse_block(record) {
                Some((block, _)) if block.numbers.start > self.position() => {
                    reader.seek(offset);
                    Some(self.lose(block.numbers.start, Some(block.least)))
                }
                Some((block, packed)) if block.numbers.end > self.position() => Some(self.block(&block, packed, &path)),
                _ => None,
            },
            Entry::Damaged(_) => {
                self.damaged = Some(path.clone());
                None
            }
            Entry::Torn(_) => {
                self.damaged = Some(path);
                return Ok(None);
            }
            Entry::End => return Ok(None),
        };
        self.reading = Some((path, reader));
        Ok(step)
    }

    fn block(&mut self, block: &Summary, packed: &[u8], path: &std::path::Path) -> Step {
        if !self.touches(block) {
            return self.skip(block);
        }
        if let Some(order) = &mut self.order {
            // The replay itself reports a block that cannot be read.
            let (marks, stamps) = columns::unpack_times(packed).unwrap_or_default();
            order.add_block(self.span, &marks, stamps.into_iter());
            return self.skip(block);
        }
        let rows = block.schema().and_then(|schema| columns::unpack(packed, block.numbers.start, &schema));
        match rows.filter(|rows| rows.len() as u64 == block.numbers.end - block.numbers.start) {
            Some(rows) => {
                self.skip(block);
                Step::Rows(rows)
            }
            None => {
                self.damaged = Some(path.into());
                self.lose(block.numbers.end, None)
            }
        }
    }

    fn touches(&self, summary: &Summary) -> bool {
        summary.greatest >= self.span.from && summary.least < self.span.to
    }

    fn skip(&mut self, summary: &Summary) -> Step {
        let touches = self.touches(summary);
        match self.runs.last_mut() {
            _ if !touches => {}
            Some((run, least, greatest)) if *run == summary.run => {
                *least = summary.least.min(*least);
                *greatest = summary.greatest.max(*greatest);
            }
            _ => self.runs.push((summary.run, summary.least, summary.greatest)),
        }
        (self.numbers.start, self.last_stamp, self.damaged) = (summary.numbers.end, Some(summary.greatest), None);
        Step::Skipped { least: summary.least, greatest: summary.greatest }
    }

    fn lose(&mut self, end: u64, before: Option<i64>) -> Step {
        let numbers = self.numbers.start..end.min(self.numbers.end);
        self.numbers.start = numbers.end;
        let (damaged, path) = (self.damaged.is_some(), self.damaged.take().unwrap_or_else(|| self.folder.path.clone()));
        Step::Lost(Loss { numbers, path, damaged, after: self.last_stamp, before })
    }
}
