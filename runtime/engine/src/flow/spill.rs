//! A first-in, first-out buffer of batches that spills to a temporary file.

use crate::tuple::{Batch, Freshness};
use crate::{Error, Result};
use rustix::fs::Access;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

/// A checkpoint copies what has spilled through memory, and so takes no more than this.
const MAX_SAVED: u64 = 32 << 20;
/// The most bytes of a live stream that wait on disk for one slow operator or blocked sink.
pub(crate) const MAX_WAITING: u64 = MAX_SAVED / 2;

/// The oldest batches are in memory, and there is always one there unless the buffer is empty.
pub(crate) struct SpillBuffer {
    memory: VecDeque<Arc<Batch>>,
    bytes: usize,
    limit: usize,
    disk: Option<Disk>,
    tuples: usize,
}

/// Batches as a length and their bytes. The file has no name, so it goes with the process.
struct Disk {
    file: File,
    read: u64,
    written: u64,
}

impl Disk {
    fn push(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.file.seek(SeekFrom::Start(self.written))?;
        self.file.write_all(&(bytes.len() as u64).to_le_bytes())?;
        self.file.write_all(bytes)?;
        self.written += 8 + bytes.len() as u64;
        Ok(())
    }

    /// Moves what is unread to a new file once most has been read, so that a buffer which never empties does not fill the disk.
    fn compact(&mut self) -> std::io::Result<()> {
        let unread = self.written - self.read;
        if self.read < unread.max(MAX_SAVED) {
            return Ok(());
        }
        let mut file = tempfile::tempfile()?;
        self.file.seek(SeekFrom::Start(self.read))?;
        std::io::copy(&mut (&self.file).take(unread), &mut file)?;
        *self = Self { file, read: 0, written: unread };
        Ok(())
    }

    fn read_at(&mut self, at: &mut u64) -> Result<Batch> {
        let mut read = || {
            let mut length = [0; 8];
            self.file.seek(SeekFrom::Start(*at))?;
            self.file.read_exact(&mut length)?;
            let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
            self.file.read_exact(&mut bytes).map(|()| bytes)
        };
        let bytes = read().map_err(spill_error)?;
        *at += 8 + bytes.len() as u64;
        let (mut batch, freshness): (Batch, Vec<Freshness>) = postcard::from_bytes(&bytes)?;
        batch.restore_freshness(&mut freshness.into_iter());
        Ok(batch)
    }
}

/// `$TMPDIR` or `/tmp`. Where `/tmp` is kept in memory, a file there would save none, so `/var/tmp` stands in.
fn temporary_folder() -> PathBuf {
    const TMPFS_MAGIC: u32 = 0x0102_1994;
    const ON_DISK: &str = "/var/tmp";
    let folder = std::env::temp_dir();
    let is_in_memory = rustix::fs::statfs(&folder).is_ok_and(|found| found.f_type as u32 == TMPFS_MAGIC);
    let may_move = std::env::var_os("TMPDIR").is_none() && rustix::fs::access(ON_DISK, Access::WRITE_OK).is_ok();
    if is_in_memory && may_move { ON_DISK.into() } else { folder }
}

/// A file without a name, which goes with the process.
pub(crate) fn temporary_file() -> std::io::Result<File> {
    tempfile::tempfile_in(temporary_folder())
}

pub(crate) fn spill_error(error: std::io::Error) -> Error {
    Error::io(
        format_args!("cannot use a temporary file in {} (set TMPDIR to move it)", temporary_folder().display()),
        &error,
    )
}

impl SpillBuffer {
    pub fn new(limit: usize) -> Self {
        Self { memory: VecDeque::new(), bytes: 0, limit, disk: None, tuples: 0 }
    }

    #[inline]
    pub fn front(&self) -> Option<&Arc<Batch>> {
        self.memory.front()
    }

    pub fn tuples(&self) -> usize {
        self.tuples
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.disk.as_ref().map_or(0, |disk| disk.written - disk.read)
    }

    /// Whether it holds enough that its producers should wait, if they can.
    pub fn is_crowded(&self) -> bool {
        self.disk.is_some() || self.bytes > self.limit / 16
    }

    /// Gives whether the batch went to disk. After a failure, the buffer is as it was.
    pub fn push(&mut self, batch: Arc<Batch>) -> Result<bool> {
        if self.disk.is_none() && (self.memory.is_empty() || self.bytes < self.limit) {
            self.tuples += batch.len();
            self.bytes += batch.footprint();
            self.memory.push_back(batch);
            return Ok(false);
        }
        let freshness: Vec<Freshness> = batch.freshness().collect();
        let bytes = postcard::to_stdvec(&(&*batch, freshness))?;
        let disk = match &mut self.disk {
            Some(disk) => disk,
            none => none.insert(Disk { file: temporary_file().map_err(spill_error)?, read: 0, written: 0 }),
        };
        let pushed = disk.compact().and_then(|()| disk.push(&bytes));
        self.disk.take_if(|disk| disk.read == disk.written);
        pushed.map_err(spill_error)?;
        self.tuples += batch.len();
        Ok(true)
    }

    pub fn pop(&mut self) -> Result<Option<Arc<Batch>>> {
        let Some(batch) = self.memory.pop_front() else { return Ok(None) };
        self.bytes -= batch.footprint();
        self.tuples -= batch.len();
        if let (true, Some(disk)) = (self.memory.is_empty(), &mut self.disk) {
            let mut at = disk.read;
            let next = disk.read_at(&mut at)?;
            disk.read = at;
            self.disk.take_if(|disk| disk.read == disk.written);
            self.bytes += next.footprint();
            self.memory.push_back(Arc::new(next));
        }
        Ok(Some(batch))
    }

    /// All that it holds, oldest first.
    pub fn contents(&mut self) -> Result<Vec<Arc<Batch>>> {
        let mut batches: Vec<_> = self.memory.iter().cloned().collect();
        if let Some(disk) = &mut self.disk {
            if disk.written - disk.read > MAX_SAVED {
                return Err(Error::new(format!("more than {} MiB wait at one of its inputs", MAX_SAVED >> 20)));
            }
            let mut at = disk.read;
            while at < disk.written {
                batches.push(Arc::new(disk.read_at(&mut at)?));
            }
        }
        Ok(batches)
    }
}
