//! A folder of records that grows at one end and is trimmed at the other: the journal, or a sink's backlog.
//!
//! Each run, and each failure, starts a new segment, so no place is ever used twice.

use crate::disk::{Access, Disk, Entry, Format, RecordReader, RecordWriter, Syncer};
use crate::state::StateFolder;
use crate::{Context, Error, Result, time};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const SEGMENT_BYTES: u64 = 1 << 20;
/// How many milliseconds pass between a failure and the next attempt.
const RETRY: i64 = 1000;

/// Where a record is: its segment's number in the upper half, and its offset in the lower.
pub type Position = u64;

pub(crate) fn position(segment: u32, offset: u64) -> Position {
    u64::from(segment) << 32 | offset
}

/// A file's segment number, and its checkpoint unless the file has been set aside.
pub(crate) fn parse_name(path: &Path) -> Option<(u32, Option<u64>)> {
    let (number, rest) = path.file_name()?.to_str()?.split_once('-')?;
    Some((number.parse().ok()?, rest.strip_suffix(".log").and_then(|checkpoint| checkpoint.parse().ok())))
}

/// What a segment is called in the past: the name of its folder, and its own.
pub(crate) fn retired_name(segment: &Path) -> String {
    let folder = segment.parent().and_then(Path::file_name).unwrap_or_default();
    format!("{}-{}", folder.display(), segment.file_name().unwrap_or_default().display())
}

struct Segment {
    /// The newest checkpoint when it was started.
    checkpoint: u64,
    bytes: u64,
    damaged: bool,
}

/// Records in numbered segments, below the state folder. A failed write degrades health and is no error.
pub struct Ledger {
    context: Context,
    state: Arc<StateFolder>,
    folder: PathBuf,
    format: Format,
    /// What health and messages call it.
    part: String,
    limit: u64,
    segments: BTreeMap<u32, Segment>,
    /// The number of the segment that is being written, or of the next.
    current: u32,
    writer: Option<(RecordWriter, PathBuf)>,
    syncer: Syncer,
    retry: i64,
    /// What is trimmed goes into the past.
    retires: bool,
}

impl Ledger {
    /// Shows `visit` every record, and is told when each was written. A torn tail is cut back, and damage is reported.
    /// Past `limit` bytes the ledger takes nothing until it is trimmed.
    pub fn open(
        context: &Context,
        folder: &str,
        format: Format,
        part: &str,
        limit: u64,
        mut visit: impl FnMut(Position, &[u8]) -> Result<i64>,
    ) -> Result<Self> {
        let state = context.state.clone().ok_or_else(|| Error::new("there is no state folder"))?;
        let context = &Context { disk: state.with_reserve(context.disk.clone()), ..context.clone() };
        let (folder, disk) = (state.path().join(folder), &context.disk);
        state.claim(&folder);
        let (theirs, name) = (context.clone(), part.to_owned());
        let syncer =
            Syncer::start(disk.clone(), folder.clone(), context.sync, move |error| degrade(&theirs, &name, error))
                .map_err(|error| Error::io("cannot start a thread", &error))?;
        let paths = match disk.list(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            paths => paths.map_err(|error| Error::io(format_args!("cannot read {}", folder.display()), &error))?,
        };
        let (context, part, segments) = (context.clone(), part.into(), BTreeMap::new());
        let mut ledger = Self {
            context,
            state,
            folder,
            format,
            part,
            limit,
            segments,
            current: 1,
            writer: None,
            syncer,
            retry: i64::MIN,
            retires: false,
        };
        for (number, checkpoint) in paths.iter().filter_map(|path| parse_name(path)) {
            ledger.current = ledger.current.max(number.saturating_add(1));
            if let Some(checkpoint) = checkpoint {
                ledger.segments.insert(number, Segment { checkpoint, bytes: 0, damaged: false });
            }
        }
        ledger.check(&mut visit)?;
        Ok(ledger)
    }

    /// Keeps what it trims, for as long as the state folder keeps the past. [`KeptLedger`](crate::past::KeptLedger) reads it.
    pub fn kept_for_past(mut self) -> Self {
        self.retires = true;
        self
    }

    /// Shows `visit` every record of a ledger that is not open, and changes nothing. Gives the files that are whole.
    pub fn survey(
        disk: &dyn Disk,
        folder: &Path,
        format: &Format,
        mut visit: impl FnMut(Position, &[u8]) -> Result<()>,
    ) -> Result<Vec<PathBuf>> {
        let unreadable = |error| Error::io(format_args!("cannot read {}", folder.display()), &error);
        let mut whole = Vec::new();
        for path in disk.list(folder).map_err(unreadable)? {
            let Some((number, Some(_))) = parse_name(&path) else { continue };
            let (mut reader, mut damaged) = (RecordReader::open(disk, &path, format)?, false);
            loop {
                match reader.read()? {
                    Entry::Record(offset, record) => visit(position(number, offset), record)?,
                    Entry::Damaged(_) => damaged = true,
                    Entry::Torn(_) => break,
                    Entry::End => break whole.extend((!damaged).then_some(path)),
                }
            }
        }
        Ok(whole)
    }

    fn path(&self, number: u32) -> PathBuf {
        let checkpoint = self.segments.get(&number).map_or(0, |segment| segment.checkpoint);
        self.folder.join(format!("{number:010}-{checkpoint}.log"))
    }

    fn check(&mut self, visit: &mut dyn FnMut(Position, &[u8]) -> Result<i64>) -> Result<()> {
        let mut last = None;
        let after = |last: Option<i64>| last.map_or(String::new(), |ms| format!(" after {}", time::to_iso(ms)));
        for number in self.segments.keys().copied().collect::<Vec<_>>() {
            let (path, mut lost, mut damaged) = (self.path(number), None::<Range<u64>>, false);
            let mut reader = RecordReader::open(&*self.context.disk, &path, &self.format)?;
            loop {
                match reader.read()? {
                    Entry::Record(offset, record) => {
                        let written = visit(position(number, offset), record)
                            .map_err(|error| error.context(format_args!("{}, at byte {offset}", path.display())))?;
                        if let Some(Range { start, end }) = lost.take() {
                            let (path, after, before) = (path.display(), after(last), time::to_iso(written));
                            self.context.reporter.log(&format!(
                                "warning: {path} is damaged from byte {start} to {end}; what was written there{after} and before {before} is lost"
                            ));
                        }
                        last = Some(written);
                    }
                    Entry::Damaged(range) => (lost, damaged) = (Some(range), true),
                    Entry::Torn(range) if range.is_empty() => {
                        let path = path.display();
                        self.context.reporter.log(&format!("warning: {path} is empty; whatever it held is lost"));
                        break;
                    }
                    Entry::Torn(range) => {
                        let outcome = match self.cut_back(number, &range) {
                            Ok(copy) => format!("cut back, and kept in {}", copy.display()),
                            Err(error) => format!("passed over, since they cannot be cut back: {error}"),
                        };
                        let (path, after, Range { start, end }) = (path.display(), after(last), range);
                        self.context.reporter.log(&format!(
                            "warning: {path} has a torn tail; bytes {start} to {end}, written{after}, are {outcome}"
                        ));
                        break;
                    }
                    Entry::End => break,
                }
            }
            self.segments.entry(number).and_modify(|it| (it.bytes, it.damaged) = (reader.offset(), damaged));
        }
        Ok(())
    }

    /// Damage to the last record looks like a torn write, so the bytes are copied first.
    fn cut_back(&self, number: u32, tail: &Range<u64>) -> io::Result<PathBuf> {
        let (disk, path) = (&self.context.disk, self.path(number));
        let (mut file, copy) = (disk.open(&path, Access::Append)?, path.with_extension("torn"));
        let mut bytes = vec![0; (tail.end - tail.start) as usize];
        file.read_at(tail.start, &mut bytes)?;
        let mut kept = disk.open(&copy, Access::Private)?;
        kept.append(&bytes).and_then(|()| kept.sync()).and_then(|()| disk.sync_folder(&self.folder))?;
        file.truncate(tail.start).map(|()| copy)
    }

    /// Every record so far is before this position, and every later one is at or after it.
    pub fn end(&self) -> Position {
        position(self.current, self.writer.as_ref().map_or(0, |(writer, _)| writer.end()))
    }

    /// A checkpoint holds this position. If a power cut took the records before it, new ones must still come after it.
    pub fn reach(&mut self, saved: Position) {
        if saved > self.end() {
            if self.segments.is_empty() || saved as u32 > 0 {
                self.context.reporter.log(&format!(
                    "warning: files of {} are missing from {}; whatever they held is lost",
                    self.part,
                    self.folder.display()
                ));
            }
            (self.writer, self.current) = (None, ((saved >> 32) as u32).saturating_add(1));
        }
    }

    /// Starts the first segment, so that a checkpoint can tell a ledger that was lost from one that had no records.
    pub fn begin(&mut self) {
        if self.segments.is_empty() {
            self.append::<&[u8]>(&[]);
        }
    }

    /// Writes records in one call, and gives their positions; none if they could not be written. They then survive the
    /// process, and the machine once the sync interval has passed.
    pub fn append<R: AsRef<[u8]>>(&mut self, records: &[R]) -> Option<Vec<Position>> {
        if self.context.clock.elapsed() < self.retry {
            return None;
        }
        if self.writer.as_ref().is_some_and(|(writer, _)| writer.end() >= SEGMENT_BYTES) {
            self.close_segment();
        }
        self.write(records).inspect_err(|error| self.fail(error)).ok()
    }

    fn write<R: AsRef<[u8]>>(&mut self, records: &[R]) -> io::Result<Vec<Position>> {
        let (disk, is_new) = (self.context.disk.clone(), self.writer.is_none());
        let (writer, path) = match &mut self.writer {
            Some(writer) => writer,
            None => {
                if self.segments.values().map(|segment| segment.bytes).sum::<u64>() >= self.limit {
                    return Err(io::Error::other(format!("it is at its limit of {} MiB", self.limit >> 20)));
                }
                disk.create_folder(&self.folder)?;
                self.segments
                    .insert(self.current, Segment { checkpoint: self.state.newest(), bytes: 0, damaged: false });
                let path = self.path(self.current);
                let writer = RecordWriter::create_private(&*disk, &path, &self.format)?;
                self.writer.insert((writer, path))
            }
        };
        let push = |record: &R| Ok(position(self.current, writer.push(record.as_ref())?));
        let positions = records.iter().map(push).collect::<io::Result<_>>()?;
        writer.flush()?;
        self.syncer.written(path, is_new)?;
        self.segments.entry(self.current).and_modify(|segment| segment.bytes = writer.end());
        Ok(positions)
    }

    fn close_segment(&mut self) {
        (self.writer, self.current) = (None, self.current.saturating_add(1));
    }

    /// Takes back what a failed write left. If that fails too, the next run finds a torn tail.
    fn fail(&mut self, error: &io::Error) {
        degrade(&self.context, &self.part, error);
        self.retry = self.context.clock.elapsed() + RETRY;
        let (disk, path) = (&self.context.disk, self.path(self.current));
        match self.segments.get(&self.current).map(|segment| segment.bytes) {
            None => return,
            Some(0) => drop((disk.remove(&path), self.segments.remove(&self.current))),
            Some(bytes) => drop(RecordWriter::resume(&**disk, &path, bytes)),
        }
        self.close_segment();
    }

    /// Makes safe all that was written, and gives whether it could.
    pub fn sync(&mut self) -> bool {
        self.syncer.sync().inspect_err(|error| self.fail(error)).is_ok()
    }

    /// Nothing that it failed to write matters any more.
    pub fn mend(&mut self) {
        self.retry = i64::MIN;
        if self.context.health.mend(&self.part) {
            self.context.reporter.log(&format!("{} is no longer degraded", self.part));
        }
    }

    /// Shows `visit` the whole records from a position on, while it answers true.
    pub fn read(&self, from: Position, mut visit: impl FnMut(Position, &[u8]) -> Result<bool>) -> Result<()> {
        for &number in self.segments.range((from >> 32) as u32..).map(|(number, _)| number) {
            let mut reader = RecordReader::open(&*self.context.disk, &self.path(number), &self.format)?;
            reader.seek(from.saturating_sub(position(number, 0)).max(reader.offset()));
            loop {
                match reader.read()? {
                    Entry::Record(offset, record) if !visit(position(number, offset), record)? => return Ok(()),
                    Entry::Record(..) | Entry::Damaged(_) => {}
                    Entry::Torn(_) | Entry::End => break,
                }
            }
        }
        Ok(())
    }

    /// Removes the segments that end before `wanted` and before the oldest checkpoint kept. The newest always stays.
    pub fn trim(&mut self, wanted: Position) {
        // The checkpoint after a segment's own may have been cut before the segment began, and committed after.
        let is_passed = |(number, segment): &(&u32, &Segment)| {
            position(**number, 0) <= wanted && segment.checkpoint.saturating_add(2) <= self.state.oldest_kept()
        };
        if let Some((&first, _)) = self.segments.iter().rfind(is_passed) {
            self.remove_before(first);
        }
    }

    /// Removes every segment.
    pub fn clear(&mut self) {
        self.close_segment();
        self.remove_before(u32::MAX);
        drop(self.context.disk.sync_folder(&self.folder));
        self.context.health.mend(&self.part);
    }

    /// One that is damaged is set aside. One that cannot be removed stays, with those after it, until the next time.
    fn remove_before(&mut self, first: u32) {
        while let Some((&number, segment)) = self.segments.range(..first).next() {
            let (disk, path) = (&self.context.disk, self.path(number));
            let gone = match () {
                () if segment.damaged => disk.rename(&path, &path.with_extension("damaged")),
                () if self.retires && self.state.retire(&path, &retired_name(&path)) => Ok(()),
                () => disk.remove(&path),
            };
            if gone.is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
                return;
            }
            self.segments.remove(&number);
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.sync();
    }
}

fn degrade(context: &Context, part: &str, error: &io::Error) {
    let cause = Error::io(format_args!("cannot write {part}"), error);
    if context.health.degrade(part, &cause) {
        context.reporter.log(&format!("warning: {cause}; going on without it"));
    }
}
