//! After a crash, tells which lines of a replay a file already has. So the file need not be cut back, and the lines that
//! others have added to it stay.

use super::mark::Mark;
use super::rotation;
use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

/// The lines that were written since a checkpoint, by anyone.
pub(super) struct Repeats {
    unread: Box<dyn BufRead + Send>,
    unread_bytes: u64,
    /// The checkpoint's mark.
    start: Mark,
    /// The file itself, and the part of it that has such lines. The unread bytes end with that part.
    file: File,
    own: Range<u64>,
    /// How many lines with each hash have been read and not yet matched.
    passed: HashMap<u64, usize>,
    hasher: RandomState,
}

impl Repeats {
    /// The lines after a mark, which may be in a file that has since been rotated. The file's own lines end at `end`.
    pub fn after(mark: Mark, path: &Path, end: u64) -> io::Result<Self> {
        let part = |path: &Path, start: u64, end: u64| {
            let mut file = File::open(path)?;
            let end = end.min(file.metadata()?.len());
            file.seek(SeekFrom::Start(start))?;
            io::Result::Ok(file.take(end.saturating_sub(start)))
        };
        let mut unread: Box<dyn Read + Send> = Box::new(io::empty());
        let mut unread_bytes = 0;
        let is_in_place = mark.is_in(path);
        // A mark that ends with the header fits a new file too, so the rotated ones are always looked at.
        let mut rotated = rotation::rotated(path);
        rotated.retain(|old| !old.is_compressed);
        let first = rotated.iter().rposition(|old| mark.is_in(&old.path)).unwrap_or(rotated.len());
        for (index, old) in rotated[first..].iter().enumerate() {
            let start = if index == 0 { mark.length } else { 0 };
            if let Ok(old) = part(&old.path, start, u64::MAX) {
                unread_bytes += old.limit();
                unread = Box::new(unread.chain(old));
            }
        }
        let own = (if is_in_place { mark.length } else { 0 })..end;
        let own_lines = part(path, own.start, own.end)?;
        Ok(Self {
            unread_bytes: unread_bytes + own_lines.limit(),
            unread: Box::new(BufReader::new(unread.chain(own_lines))),
            start: mark,
            file: File::open(path)?,
            own,
            passed: HashMap::new(),
            hasher: RandomState::new(),
        })
    }

    /// Whether the replay has passed all the lines that were there.
    pub fn is_used_up(&self) -> bool {
        self.unread_bytes == 0
    }

    /// How far the replay has come, for a checkpoint.
    pub fn reached(&self) -> io::Result<Mark> {
        match self.own.end.checked_sub(self.unread_bytes).filter(|offset| *offset > self.own.start) {
            Some(offset) => Mark::at(&self.file, offset),
            None => Ok(self.start),
        }
    }

    /// Adds those of these lines that the file does not have yet.
    pub fn add_new(&mut self, lines: &[u8], new: &mut Vec<u8>) -> io::Result<()> {
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            if !self.take(line)? {
                new.extend_from_slice(line);
            }
        }
        Ok(())
    }

    fn take(&mut self, line: &[u8]) -> io::Result<bool> {
        if let Some(count @ 1..) = self.passed.get_mut(&self.hasher.hash_one(line)) {
            *count -= 1;
            return Ok(true);
        }
        let mut next = Vec::new();
        while self.unread.read_until(b'\n', &mut next)? > 0 {
            self.unread_bytes = self.unread_bytes.saturating_sub(next.len() as u64);
            if next == line {
                return Ok(true);
            }
            *self.passed.entry(self.hasher.hash_one(&next[..])).or_default() += 1;
            next.clear();
        }
        Ok(false)
    }
}

/// Where the whole lines from `start` on end. A crash can leave half a line, and a power cut zeros.
pub(super) fn end_of_whole_lines(path: &Path, start: u64) -> io::Result<u64> {
    let mut file = BufReader::new(File::open(path)?);
    let mut end = file.seek(SeekFrom::Start(start))?;
    let mut read = end;
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line)? > 0 {
        read += line.len() as u64;
        if line.ends_with(b"\n") {
            end = read;
        }
        line.clear();
    }
    Ok(end)
}
