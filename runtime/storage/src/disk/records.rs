//! Files of checksummed records, laid out as `docs/formats.md` says.

use super::{Access, Disk, DiskFile};
use dsm_model::{Error, Result};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The length of a file's header, and so the offset of its first record.
pub const HEADER_BYTES: u64 = 16;
/// The bytes in front of each record.
pub const RECORD_OVERHEAD: u64 = FRAME as u64;
/// The longest record.
pub const MAX_RECORD_BYTES: usize = 1 << 30;

const FRAME: usize = 12;
/// How much is read at a time in the search for the next whole record.
const SEARCH_BYTES: u64 = 64 << 10;

/// A kind of file.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// What messages call it, such as "checkpoint".
    pub name: &'static str,
    /// Its first bytes.
    pub magic: [u8; 8],
    /// The version that is written, and the newest that is read.
    pub version: u32,
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// The offset is summed too, so that neither a record inside a record nor a stale block passes for one.
fn frame_sum(offset: u64, frame: &[u8]) -> u32 {
    let mut summed = [0; 16];
    summed[..8].copy_from_slice(&offset.to_le_bytes());
    summed[8..].copy_from_slice(&frame[..8]);
    crc32fast::hash(&summed)
}

fn is_frame(offset: u64, frame: &[u8]) -> bool {
    word(frame, 0) as usize <= MAX_RECORD_BYTES && frame_sum(offset, frame) == word(frame, 8)
}

/// Appends records to a file. Syncing its folder is left to the caller.
pub struct RecordWriter {
    file: Box<dyn DiskFile>,
    written: u64,
    pending: Vec<u8>,
    /// A write failed, and may have left bytes past `written`.
    ragged: bool,
}

impl RecordWriter {
    /// Starts a file from empty. Its header is written by the first flush.
    pub fn create(disk: &dyn Disk, path: &Path, format: &Format) -> io::Result<Self> {
        disk.open(path, Access::Create).map(|file| Self::begin(file, format))
    }

    /// As [`create`](Self::create), for a file that only its owner may read, as all in the state folder are.
    pub fn create_private(disk: &dyn Disk, path: &Path, format: &Format) -> io::Result<Self> {
        disk.open(path, Access::Private).map(|file| Self::begin(file, format))
    }

    fn begin(file: Box<dyn DiskFile>, format: &Format) -> Self {
        let mut pending = [&format.magic[..], &format.version.to_le_bytes()].concat();
        pending.extend(crc32fast::hash(&pending).to_le_bytes());
        Self { file, written: 0, pending, ragged: false }
    }

    /// Goes on at `end`, which is the end of a record or of the header. What follows it is cut off.
    pub fn resume(disk: &dyn Disk, path: &Path, end: u64) -> io::Result<Self> {
        let mut file = disk.open(path, Access::Append)?;
        match file.size()? {
            size if size < end || end < HEADER_BYTES => return Err(io::ErrorKind::UnexpectedEof.into()),
            size if size > end => file.truncate(end)?,
            _ => {}
        }
        Ok(Self { file, written: end, pending: Vec::new(), ragged: false })
    }

    /// Adds a record, in memory until the next flush. Returns its offset.
    pub fn push(&mut self, record: &[u8]) -> io::Result<u64> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a record is longer than 1 GiB"));
        }
        let (offset, start) = (self.end(), self.pending.len());
        self.pending.extend((record.len() as u32).to_le_bytes());
        self.pending.extend(crc32fast::hash(record).to_le_bytes());
        self.pending.extend(frame_sum(offset, &self.pending[start..]).to_le_bytes());
        self.pending.extend_from_slice(record);
        Ok(offset)
    }

    /// The offset of the next record.
    pub fn end(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    /// How many bytes wait for a flush.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Writes what was pushed, in one call. After a failure it is all still pending, and a flush can be tried again.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.ragged {
            self.file.truncate(self.written)?;
            self.ragged = false;
        }
        if !self.pending.is_empty() {
            self.file.append(&self.pending).inspect_err(|_| self.ragged = true)?;
            self.written = self.end();
            self.pending.clear();
        }
        Ok(())
    }

    /// Flushes and syncs.
    pub fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.file.sync()
    }
}

/// What a [`RecordReader`] finds next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    /// A whole record, after its offset.
    Record(u64, &'a [u8]),
    /// These bytes are unreadable, and a whole record follows them.
    Damaged(Range<u64>),
    /// These bytes are unreadable, and the file ends with them: a write was cut short, or is under way. The reader stays
    /// in front of them.
    Torn(Range<u64>),
    /// The file ends here, for now.
    End,
}

/// Reads the records of a file, also while it is written.
pub struct RecordReader {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    format: Format,
    version: Option<u32>,
    offset: u64,
    size: u64,
    record: Vec<u8>,
}

impl RecordReader {
    /// Refuses a file of another format or a newer version. An unreadable header is the first [`Entry`], from offset 0.
    pub fn open(disk: &dyn Disk, path: &Path, format: &Format) -> Result<Self> {
        Self::of(disk.open(path, Access::Read).map_err(|error| unreadable(path, &error))?, path, format)
    }

    /// As [`open`](Self::open), for reading a file from end to end. It reads ahead, so it may not see bytes that are cut back and
    /// written again.
    pub fn buffered(file: std::fs::File, path: &Path, format: &Format) -> Result<Self> {
        Self::of(Box::new(super::read_ahead::ReadAhead::new(file)), path, format)
    }

    fn of(file: Box<dyn DiskFile>, path: &Path, format: &Format) -> Result<Self> {
        let mut reader =
            Self { file, path: path.into(), format: *format, version: None, offset: 0, size: 0, record: Vec::new() };
        reader.read_header()?;
        Ok(reader)
    }

    /// The file's version, if its header is whole.
    pub fn version(&self) -> Option<u32> {
        self.version
    }

    /// Where the next entry starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Goes to the offset of a record.
    pub fn seek(&mut self, offset: u64) {
        self.offset = offset;
    }

    /// The next entry.
    pub fn read(&mut self) -> Result<Entry<'_>> {
        if self.offset == 0 {
            self.read_header()?;
        }
        let start = self.offset;
        let mut whole = start >= HEADER_BYTES && self.load(start)?;
        if !whole {
            // The file may have grown. The search keeps to this size, so a write under way is never taken for damage.
            self.measure()?;
            whole = start >= HEADER_BYTES && self.load(start)?;
        }
        if whole {
            self.offset += RECORD_OVERHEAD + self.record.len() as u64;
            return Ok(Entry::Record(start, &self.record));
        }
        if start >= self.size && start > 0 {
            return Ok(Entry::End);
        }
        Ok(match self.search(start)? {
            // A writer may have cut a torn tail back and gone on since the first look.
            Some(_) if start >= HEADER_BYTES && self.load(start)? => return self.read(),
            Some(next) => {
                self.offset = next;
                Entry::Damaged(start..next)
            }
            None => Entry::Torn(start..self.size),
        })
    }

    fn measure(&mut self) -> Result<()> {
        self.size = self.file.size().map_err(|error| unreadable(&self.path, &error))?;
        Ok(())
    }

    fn read_header(&mut self) -> Result<()> {
        self.measure()?;
        let mut header = [0; HEADER_BYTES as usize];
        if !self.fill(0, &mut header)? || crc32fast::hash(&header[..12]) != word(&header, 12) {
            return Ok(());
        }
        let (Format { name, magic, version: newest }, version, path) =
            (self.format, word(&header, 8), self.path.display());
        if header[..8] != magic {
            return Err(Error::new(format!("{path} is not in the {name} format")));
        }
        if version > newest {
            return Err(Error::new(format!(
                "{path} is in version {version} of the {name} format, and this dsm reads up to version {newest}; use a newer dsm"
            )));
        }
        (self.version, self.offset) = (Some(version), HEADER_BYTES);
        Ok(())
    }

    /// Returns whether the file has those bytes.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        if offset.saturating_add(buffer.len() as u64) > self.size {
            return Ok(false);
        }
        match self.file.read_at(offset, buffer) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            Err(error) => Err(unreadable(&self.path, &error)),
        }
    }

    /// The length and checksum of the record at this offset, if its frame is whole.
    fn frame(&self, offset: u64) -> Result<Option<(u64, u32)>> {
        let mut frame = [0; FRAME];
        Ok((self.fill(offset, &mut frame)? && is_frame(offset, &frame))
            .then(|| (word(&frame, 0).into(), word(&frame, 4))))
    }

    /// Reads the record at this offset. Returns whether it is whole.
    fn load(&mut self, offset: u64) -> Result<bool> {
        let Some((length, sum)) = self.frame(offset)? else { return Ok(false) };
        if offset + RECORD_OVERHEAD + length > self.size {
            return Ok(false);
        }
        let mut record = std::mem::take(&mut self.record);
        record.resize(length as usize, 0);
        let whole = self.fill(offset + RECORD_OVERHEAD, &mut record)? && crc32fast::hash(&record) == sum;
        self.record = record;
        Ok(whole)
    }

    /// The offset of the first whole record after the broken one at `start`.
    fn search(&mut self, start: u64) -> Result<Option<u64>> {
        let mut from = self.frame(start)?.map_or(start + 1, |(length, _)| start + RECORD_OVERHEAD + length);
        while from + RECORD_OVERHEAD <= self.size {
            let mut block = vec![0; (self.size - from).min(SEARCH_BYTES) as usize];
            if !self.fill(from, &mut block)? {
                break;
            }
            for (offset, frame) in (from..).zip(block.windows(FRAME)) {
                if is_frame(offset, frame) && self.load(offset)? {
                    return Ok(Some(offset));
                }
            }
            from += (block.len() - FRAME + 1) as u64;
        }
        Ok(None)
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::io(format_args!("cannot read {}", path.display()), error)
}
