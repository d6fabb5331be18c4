//! An archive as a reader sees it. Reading takes no lock and changes nothing, so a writer may be at work.

use super::Span;
use super::scan::{Scan, Step};
use super::segment::Segment;
use super::writer::LOCK;
use dsm_runtime::disk::{Disk, RealDisk};
use dsm_runtime::{Error, Field, Result, Schema, Type, time};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The folder of an archive.
#[derive(Clone)]
pub struct Folder {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) path: PathBuf,
}

/// What an archive holds, by its indexes.
#[derive(Clone, Debug)]
pub struct Info {
    /// Every field that is stored. One that has had several types has one that holds them all.
    pub schema: Schema,
    /// How many tuples.
    pub tuples: u64,
    /// The least and the greatest `ts`, unless it is empty.
    pub stamps: Option<(i64, i64)>,
    /// How many files.
    pub segments: usize,
    /// Their size.
    pub bytes: u64,
}

impl Folder {
    /// The archive at this path. Nothing is read yet.
    pub fn new(path: &Path) -> Self {
        Self { disk: Arc::new(RealDisk), path: path.into() }
    }

    /// Oldest first.
    pub(super) fn segments(&self) -> Result<Vec<Segment>> {
        let unreadable = |error| Error::io(format_args!("cannot read the archive {}", self.path.display()), &error);
        let paths = self.disk.list(&self.path).map_err(unreadable)?;
        let was_opened = paths.iter().any(|path| path.ends_with(LOCK));
        let segments: Vec<Segment> = paths.into_iter().filter_map(Segment::at).collect();
        if segments.is_empty() && !was_opened {
            return Err(Error::new(format!("{} is not an archive: it has no segments", self.path.display())));
        }
        Ok(segments)
    }

    /// The sequence number that its oldest segment starts with.
    pub(super) fn first(&self) -> Result<Option<u64>> {
        Ok(self.segments()?.first().map(|segment| segment.first))
    }

    /// The sequence numbers that it holds now.
    pub fn numbers(&self) -> Result<Range<u64>> {
        let segments = self.segments()?;
        let (Some(oldest), Some(newest)) = (segments.first(), segments.last()) else { return Ok(0..0) };
        Ok(oldest.first..newest.summary(&*self.disk)?.map_or(newest.first, |summary| summary.numbers.end))
    }

    /// Its fields, size and span.
    pub fn info(&self) -> Result<Info> {
        let (segments, mut fields) = (self.segments()?, Vec::<Field>::new());
        let (mut tuples, mut stamps, mut bytes) = (0, None::<(i64, i64)>, 0);
        for segment in &segments {
            bytes += segment.size(&*self.disk);
            let Some(summary) = segment.summary(&*self.disk)? else { continue };
            tuples += summary.numbers.end - summary.numbers.start;
            let (least, greatest) = stamps.unwrap_or((summary.least, summary.greatest));
            stamps = Some((least.min(summary.least), greatest.max(summary.greatest)));
            for (name, ty) in summary.fields {
                match fields.iter_mut().find(|field| field.name == name) {
                    Some(field) => field.ty = field.ty.unify(ty).unwrap_or(Type::String),
                    None => fields.push(Field::new(name, ty)),
                }
            }
        }
        let schema =
            Schema::new(fields).map_err(|problem| Error::new(problem.to_string()).context(self.path.display()))?;
        Ok(Info { schema, tuples, stamps, segments: segments.len(), bytes })
    }

    /// Words for the user, if the span has a start and every stored tuple is later.
    pub fn starts_after(&self, span: Span) -> Result<Option<String>> {
        let mut oldest = None;
        for segment in self.segments()?.iter().filter(|_| span.from > time::MIN) {
            match segment.summary(&*self.disk)? {
                Some(summary) if summary.least <= span.from => return Ok(None),
                Some(summary) => oldest = Some(summary.least.min(oldest.unwrap_or(i64::MAX))),
                None => {}
            }
        }
        Ok(oldest.map(|oldest| self.too_early(span, oldest)))
    }

    pub(super) fn too_early(&self, span: Span, oldest: i64) -> String {
        let (path, from, oldest) = (self.path.display(), time::to_iso(span.from), time::to_iso(oldest));
        format!("the range starts at {from}, before the oldest tuple stored in {path}, which is from {oldest}")
    }

    /// Reads what it holds now of this span, in order of arrival.
    pub fn scan(&self, span: Span) -> Result<Scan> {
        Scan::new(self, span, self.numbers()?)
    }

    /// Checks every byte. Gives how many tuples can be read, and a line for each fault.
    pub fn verify(&self) -> Result<(u64, Vec<String>)> {
        let (segments, mut faults) = (self.segments()?, Vec::new());
        for (index, segment) in segments.iter().enumerate() {
            let (mut survey, newest) = (segment.survey(&*self.disk, u64::MAX)?, index + 1 == segments.len());
            if newest && survey.torn.is_some() {
                // It may have been a write under way.
                let again = segment.survey(&*self.disk, u64::MAX)?.torn;
                survey.torn.take_if(|torn| again.as_ref() != Some(torn));
            }
            let (path, tail) = (segment.path.display(), survey.torn.take_if(|_| newest));
            let damaged = survey.damaged.iter().chain(&survey.torn);
            faults.extend(damaged.map(|Range { start, end }| format!("{path}: bytes {start} to {end} are damaged")));
            faults.extend(tail.map(|Range { start, end }| {
                format!("{path}: bytes {start} to {end} are a torn tail, which the next run cuts back")
            }));
        }
        let (mut scan, mut tuples) = (self.scan(Span::ALL)?, 0);
        while let Some(step) = scan.step()? {
            match step {
                Step::Rows(rows) => tuples += rows.len() as u64,
                Step::Lost(loss) => faults.push(loss.to_string()),
                Step::Skipped { .. } => {}
            }
        }
        Ok((tuples, faults))
    }
}
