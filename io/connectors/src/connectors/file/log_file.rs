//! One of the files of a followed log, and how far it has been read.

use flate2::read::MultiGzDecoder;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::SystemTime;

/// How many of the last bytes are compared, to notice a file that was truncated and has grown again.
const MARK: usize = 256;

/// An offset, and the bytes before it. By these a file is known again under another name, or compressed.
pub(super) type Mark = (u64, Vec<u8>);

pub(super) struct LogFile {
    file: File,
    /// Of a file that a rotation has compressed: its contents from `offset` on.
    unpacked: Option<Box<MultiGzDecoder<File>>>,
    offset: u64,
    pub inode: u64,
    pub mark: Mark,
    /// When it had last changed as it was last read.
    pub changed: SystemTime,
}

impl LogFile {
    pub fn open(path: &Path, is_compressed: bool) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is no plain file"));
        }
        let file = File::open(path)?;
        let found = file.metadata()?;
        let unpacked = if is_compressed { Some(MultiGzDecoder::new(file.try_clone()?).into()) } else { None };
        Ok(Self { file, unpacked, offset: 0, inode: found.ino(), mark: Mark::default(), changed: found.modified()? })
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    pub fn is_compressed(&self) -> bool {
        self.unpacked.is_some()
    }

    /// The file at a mark, if it holds that.
    pub fn at(mut self, mark: &Mark) -> Option<Self> {
        let (end, bytes) = mark;
        let mut found = vec![0; bytes.len()];
        self.seek(end.saturating_sub(bytes.len() as u64)).ok()?;
        match &mut self.unpacked {
            Some(unpacked) => unpacked.read_exact(&mut found).ok()?,
            None => self.file.read_exact_at(&mut found, self.offset).ok()?,
        }
        (found == *bytes).then(|| Self { offset: *end, mark: mark.clone(), ..self })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn seek(&mut self, offset: u64) -> io::Result<()> {
        if let Some(unpacked) = self.unpacked.as_mut().filter(|_| offset != self.offset) {
            self.file.rewind()?;
            **unpacked = MultiGzDecoder::new(self.file.try_clone()?);
            io::copy(&mut unpacked.by_ref().take(offset), &mut io::sink())?;
        }
        self.offset = offset;
        Ok(())
    }

    /// Whether it still holds what was last read.
    pub fn is_intact(&self) -> bool {
        let (end, bytes) = &self.mark;
        let found = &mut [0; MARK][..bytes.len().min(MARK)];
        self.is_compressed()
            || (self.file.read_exact_at(found, end.saturating_sub(bytes.len() as u64)).is_ok() && *found == **bytes)
    }

    pub fn read<'a>(&mut self, chunk: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let changed = self.file.metadata()?.modified()?;
        let size = match &mut self.unpacked {
            Some(unpacked) => unpacked.read(chunk)?,
            None => self.file.read_at(chunk, self.offset)?,
        };
        if size > 0 {
            let (end, bytes) = &mut self.mark;
            // After a seek, the mark lies ahead. What it holds from before the offset is kept.
            let ahead = end.checked_sub(self.offset).map_or(usize::MAX, |ahead| ahead as usize);
            bytes.truncate(bytes.len().saturating_sub(ahead));
            bytes.extend_from_slice(&chunk[size.saturating_sub(MARK)..size]);
            bytes.drain(..bytes.len().saturating_sub(MARK));
            self.offset += size as u64;
            (*end, self.changed) = (self.offset, changed);
        }
        Ok(&chunk[..size])
    }
}
