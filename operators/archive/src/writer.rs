//! The one writer of a folder: appends blocks, mends the tail, cuts back to a checkpoint, and deletes what is too old.
//!
//! Only the newest segment is ever written. After a failure it goes back to its last sync, since what a failed sync left
//! behind cannot be trusted.

use super::Folder;
use super::rows::Rows;
use super::segment::{FORMAT, Segment, Summary};
use dsm_runtime::disk::{Access, Lock, RecordWriter};
use dsm_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(super) const LOCK: &str = "writer.lock";
/// A segment is complete at this size.
const SEGMENT_BYTES: u64 = 1 << 20;
/// Retention deletes whole segments, so each covers at most about this part of a limit.
pub(super) const SHARES: u64 = 8;

/// Takes a warning.
pub(super) type Warn<'a> = &'a dyn Fn(&'static str, String);

#[derive(Clone, Copy, Default)]
pub(super) struct Retention {
    pub age: Option<i64>,
    pub size: Option<u64>,
}

/// The end of an archive at a checkpoint. It lies between two blocks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Position {
    pub run: u32,
    pub next: u64,
}

/// A segment, as far as it has been synced.
struct Stored {
    segment: Segment,
    size: u64,
    summary: Option<Summary>,
}

/// The segment that is being written.
struct Tail {
    synced: Stored,
    /// The file and its summary with the blocks since then. None after a failure.
    file: Option<(RecordWriter, Option<Summary>)>,
    /// The greatest `ts` of its first block, or the wall clock then if that is less.
    began: i64,
}

pub(super) struct Writer {
    folder: Folder,
    complete: VecDeque<Stored>,
    tail: Option<Tail>,
    /// The sequence number after the last that is synced.
    next: u64,
    run: u32,
    /// The wall clock. A stamp beyond it says nothing of a tuple's age.
    wall: i64,
    _lock: Lock,
}

impl Tail {
    fn summary(&self) -> Option<&Summary> {
        self.file.as_ref().map_or(&self.synced.summary, |(_, summary)| summary).as_ref()
    }

    fn takes(&self, block: &Summary, newest: i64, retention: Retention) -> bool {
        let size = self.file.as_ref().map_or(self.synced.size, |(file, _)| file.end());
        self.summary().is_some_and(|held| {
            (held.numbers.end, held.run, &held.fields) == (block.numbers.start, block.run, &block.fields)
        }) && size < retention.size.map_or(SEGMENT_BYTES, |size| SEGMENT_BYTES.min(size / SHARES))
            && retention.age.is_none_or(|age| newest - self.began < age / SHARES as i64)
    }

    fn file(&mut self, folder: &Folder) -> io::Result<&mut (RecordWriter, Option<Summary>)> {
        let Stored { segment, size, summary } = &self.synced;
        let file = match self.file.take() {
            Some(file) => file,
            None if *size == 0 => (RecordWriter::create(&*folder.disk, &segment.path, &FORMAT)?, None),
            None => (RecordWriter::resume(&*folder.disk, &segment.path, *size)?, summary.clone()),
        };
        Ok(self.file.insert(file))
    }

    fn push(&mut self, folder: &Folder, rows: &Rows, block: Summary) -> io::Result<()> {
        let (file, summary) = self.file(folder)?;
        file.push(&block.block(rows).map_err(io::Error::other)?)?;
        *summary = Some(block.after(summary.as_ref()));
        Ok(())
    }

    fn sync(&mut self, folder: &Folder) -> io::Result<()> {
        let Some((file, summary)) = &mut self.file else { return Ok(()) };
        file.sync()?;
        if self.synced.size == 0 {
            folder.disk.sync_folder(&folder.path)?;
        }
        (self.synced.size, self.synced.summary) = (file.end(), summary.clone());
        Ok(())
    }

    /// Ends it with its index. One without a block is removed.
    fn complete(&mut self, folder: &Folder) -> io::Result<()> {
        let Some(summary) = self.summary().cloned() else {
            return match folder.disk.remove(&self.synced.segment.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
                _ => Ok(()),
            };
        };
        let (file, _) = self.file(folder)?;
        file.push(&summary.index(file.end()).map_err(io::Error::other)?)?;
        self.sync(folder)
    }
}

impl Writer {
    /// Makes the folder if need be, and gives the one name that it has through any link.
    pub fn make(folder: &Folder) -> Result<PathBuf> {
        let made = folder.disk.create_folder(&folder.path).and_then(|()| folder.path.canonicalize());
        made.map_err(|error| Error::io(format_args!("cannot make the archive {}", folder.path.display()), &error))
    }

    fn lock(folder: &Folder) -> Result<Lock> {
        let path = folder.path.display();
        let lock = folder.disk.lock(&folder.path.join(LOCK));
        lock.map_err(|error| Error::io(format_args!("cannot write the archive {path}"), &error))?
            .ok_or_else(|| Error::new(format!("another process is writing the archive {path}; `replay` can read it")))
    }

    pub fn open(folder: Folder, warn: Warn<'_>) -> Result<Self> {
        let (disk, lock) = (&*folder.disk, Self::lock(&folder)?);
        let stored =
            |segment: Segment| Ok(Stored { size: segment.size(disk), summary: segment.summary(disk)?, segment });
        let complete = folder.segments()?.into_iter().map(stored).collect::<Result<_>>()?;
        let mut writer =
            Self { folder, complete, tail: None, next: 0, run: fastrand::u32(..), wall: i64::MAX, _lock: lock };
        writer.mend(warn)?;
        Ok(writer)
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn run(&self) -> u32 {
        self.run
    }

    pub fn set_wall(&mut self, wall: i64) {
        self.wall = wall;
    }

    /// Finishes the segment that a crash left without an index.
    fn mend(&mut self, warn: Warn<'_>) -> Result<()> {
        let Some(Stored { segment, summary, .. }) = self.complete.back() else { return Ok(()) };
        let (segment, disk) = (segment.clone(), self.folder.disk.clone());
        self.next = summary.as_ref().map_or(segment.first, |summary| summary.numbers.end);
        if segment.index(&*disk)?.is_some() {
            return Ok(());
        }
        let survey = segment.survey(&*disk, u64::MAX)?;
        if self.complete.len() == 1 && survey.is_blank() {
            return Ok(());
        }
        self.complete.pop_back();
        if survey.summary.is_none() {
            return self.set_aside(&segment, warn);
        }
        if let Some(torn) = survey.torn {
            let kept = self.keep(&segment, torn.clone());
            let kept = kept.map_or(String::new(), |path| format!(", and kept in {}", path.display()));
            let (path, bytes, next) = (segment.path.display(), torn.end - torn.start, self.next);
            warn("torn tail", format!("{path}: a torn tail of {bytes} bytes is cut back to tuple number {next}{kept}"));
        }
        self.reopen(Stored { segment, size: survey.end, summary: survey.summary })?;
        // On a full disk this waits for the first append.
        drop(self.close());
        Ok(())
    }

    /// Cuts a segment back to what `synced` describes, and makes it the tail.
    fn reopen(&mut self, synced: Stored) -> Result<()> {
        let mut tail = Tail { synced, file: None, began: i64::MIN / 2 };
        let cut = tail.file(&self.folder).map(drop).and_then(|()| tail.sync(&self.folder));
        cut.map_err(|error| tail.synced.segment.unwritable(error))?;
        self.tail = Some(tail);
        Ok(())
    }

    /// Copies a torn tail, since it cannot be told from damage to the last block.
    fn keep(&self, segment: &Segment, torn: Range<u64>) -> io::Result<PathBuf> {
        let (disk, path) = (&self.folder.disk, self.free_name(segment, "torn"));
        let mut bytes = vec![0; (torn.end - torn.start) as usize];
        disk.open(&segment.path, Access::Read)?.read_at(torn.start, &mut bytes)?;
        let mut copy = disk.open(&path, Access::Create)?;
        copy.append(&bytes).and_then(|()| copy.sync()).map(|()| path)
    }

    /// Takes a damaged segment out of the archive, and deletes it only if it is empty.
    fn set_aside(&self, segment: &Segment, warn: Warn<'_>) -> Result<()> {
        let (disk, aside) = (&*self.folder.disk, self.free_name(segment, "damaged"));
        if disk.open(&segment.path, Access::Read).and_then(|file| file.size()).is_ok_and(|size| size == 0) {
            return disk.remove(&segment.path).map_err(|error| segment.unwritable(error));
        }
        disk.rename(&segment.path, &aside).map_err(|error| segment.unwritable(error))?;
        warn("set aside", format!("{} is torn or damaged, and is kept as {}", segment.path.display(), aside.display()));
        Ok(())
    }

    fn free_name(&self, segment: &Segment, kind: &str) -> PathBuf {
        let mut names = (1..).map(|count| segment.path.with_extension(format!("{count}.{kind}")));
        names.find(|path| !path.exists()).unwrap_or_default()
    }

    /// Stores and syncs the blocks that it does not have yet. After a failure, [`next`](Self::next) says how far it came.
    pub fn append(&mut self, blocks: &[Arc<Rows>], retention: Retention) -> Result<()> {
        self.follow_removal()?;
        for rows in blocks {
            if rows.first < self.next {
                continue;
            }
            let block = Summary::of(rows, self.run);
            let newest = block.greatest.min(self.wall);
            if !self.tail.as_ref().is_some_and(|tail| tail.takes(&block, newest, retention)) {
                self.close()?;
                self.complete.pop_back_if(|blank| blank.summary.is_none() && blank.segment.first == rows.first);
                let synced = Stored { segment: Segment::new(&self.folder.path, rows.first), size: 0, summary: None };
                self.tail = Some(Tail { synced, file: None, began: newest });
            }
            self.with_tail(|tail, folder| tail.push(folder, rows, block))?;
        }
        self.with_tail(Tail::sync)
    }

    /// Goes on in a new segment if someone has deleted the open one, or the whole folder, as to make room.
    fn follow_removal(&mut self) -> Result<()> {
        let is_there = |stored: &Stored| !matches!(stored.segment.path.try_exists(), Ok(false));
        let has_lost_tail = self.tail.take_if(|tail| tail.synced.size > 0 && !is_there(&tail.synced)).is_some();
        let has_lost_lock = matches!(self.folder.path.join(LOCK).try_exists(), Ok(false));
        if has_lost_tail || has_lost_lock {
            self.complete.retain(is_there);
        }
        if has_lost_lock {
            Self::make(&self.folder)?;
            self._lock = Self::lock(&self.folder)?;
        }
        Ok(())
    }

    fn with_tail(&mut self, work: impl FnOnce(&mut Tail, &Folder) -> io::Result<()>) -> Result<()> {
        let Some(tail) = &mut self.tail else { return Ok(()) };
        let result = work(tail, &self.folder).inspect_err(|_| tail.file = None);
        self.next = self.next.max(tail.synced.summary.as_ref().map_or(0, |summary| summary.numbers.end));
        result.map_err(|error| tail.synced.segment.unwritable(error))
    }

    /// Completes the segment that is being written.
    pub fn close(&mut self) -> Result<()> {
        self.with_tail(Tail::complete)?;
        self.complete.extend(self.tail.take().map(|tail| tail.synced).filter(|stored| stored.summary.is_some()));
        Ok(())
    }

    /// Drops what was stored after a checkpoint, because it is about to come again. Gives the next sequence number.
    pub fn go_back(&mut self, Position { run, next }: Position, warn: Warn<'_>) -> Result<u64> {
        self.complete.extend(self.tail.take().map(|tail| tail.synced));
        let (disk, path) = (self.folder.disk.clone(), self.folder.path.display().to_string());
        let mut summaries = self.complete.iter().filter_map(|stored| stored.summary.as_ref());
        if summaries.any(|summary| summary.numbers.end > next && summary.run != run) {
            let cause = "another run has written there since the checkpoint";
            warn("not cut back", format!("{path} is not cut back, because {cause}; some tuples may be stored twice"));
            self.next = self.next.max(next);
            return Ok(self.next);
        }
        if self.next < next {
            warn("lost", format!("{path} lacks the last {} tuples before the checkpoint", next - self.next));
        }
        let beyond = |stored: &mut Stored| {
            stored.summary.as_ref().map_or(stored.segment.first >= next, |summary| summary.numbers.end > next)
        };
        while let Some(Stored { segment, .. }) = self.complete.pop_back_if(beyond) {
            let survey = segment.survey(&*disk, next)?;
            match survey.summary {
                Some(_) => self.reopen(Stored { segment, size: survey.end, summary: survey.summary })?,
                None if survey.is_blank() => disk.remove(&segment.path).map_err(|error| segment.unwritable(error))?,
                None => self.set_aside(&segment, warn)?,
            }
            // One at a time, so that a power cut leaves no gap.
            let synced = disk.sync_folder(&self.folder.path);
            synced.map_err(|error| Error::io(format_args!("cannot write the archive {path}"), &error))?;
        }
        (self.run, self.next) = (run, next);
        if next > 0 && self.complete.is_empty() && self.tail.is_none() {
            // On a full disk this waits for the first append.
            drop(self.add_blank());
        }
        Ok(next)
    }

    /// Adds a segment without tuples. Its name keeps the next sequence number when all others have gone.
    fn add_blank(&mut self) -> Result<()> {
        let (disk, segment) = (&*self.folder.disk, Segment::new(&self.folder.path, self.next));
        let made = RecordWriter::create(disk, &segment.path, &FORMAT).and_then(|mut file| file.sync());
        made.and_then(|()| disk.sync_folder(&self.folder.path)).map_err(|error| segment.unwritable(error))?;
        self.complete.push_back(Stored { segment, size: 0, summary: None });
        Ok(())
    }

    /// Deletes the oldest segments that are past a limit. Size spares the newest, and age the numbers from `needed` on.
    /// A segment with a stamp in the future is as old as its file, or it would keep all that follow it.
    pub fn retire(&mut self, retention: Retention, now: i64, needed: u64, warn: Warn<'_>) -> Result<()> {
        let wall = self.wall;
        let is_aged = |stored: &Stored| {
            retention.age.is_some_and(|age| {
                stored.summary.as_ref().is_none_or(|summary| {
                    let is_old = if summary.greatest > wall {
                        stored.segment.written().is_some_and(|written| written < wall - age)
                    } else {
                        summary.greatest < now - age
                    };
                    is_old && summary.numbers.end <= needed
                })
            })
        };
        let mut all = self.complete.iter().chain(self.tail.as_ref().map(|tail| &tail.synced));
        // A failure waits until the others have gone, which may make room.
        let mut emptied = Ok(());
        if all.clone().all(is_aged) && all.next_back().is_some_and(|newest| newest.summary.is_some()) {
            emptied = self.close().and_then(|()| self.add_blank());
        }
        let tail = self.tail.as_ref().map(|tail| &tail.synced).filter(|tail| tail.summary.is_some());
        let mut size: u64 = self.complete.iter().chain(tail).map(|stored| stored.size).sum();
        while let Some(oldest) = self.complete.front().filter(|_| self.complete.len() > 1 || tail.is_some()) {
            if !is_aged(oldest) && retention.size.is_none_or(|limit| size <= limit) {
                break;
            }
            let (disk, segment) = (&*self.folder.disk, &oldest.segment);
            let survey = segment.survey(disk, u64::MAX)?;
            if !survey.damaged.is_empty() || survey.torn.is_some() {
                self.set_aside(segment, warn)?;
            } else if segment.path.exists() {
                disk.remove(&segment.path).map_err(|error| segment.unwritable(error))?;
            }
            size -= oldest.size;
            self.complete.pop_front();
        }
        emptied
    }
}
