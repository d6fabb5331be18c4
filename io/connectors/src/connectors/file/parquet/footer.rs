//! A file's bytes, and the footer that says where its columns lie.

use super::failure::{damaged, guarded};
use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::{ChunkReader, Length};
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How a file begins and ends.
pub(super) const MAGIC: &[u8; 4] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8; 4] = b"PARE";
/// A footer is followed by its length and the magic.
const TRAILER: u64 = 8;
const MAX_FOOTER: u64 = 256 << 20;
/// How much is read at once for a page's header.
const HEADER_BYTES: usize = 1 << 10;

/// A file that is read at any offset.
#[derive(Clone)]
pub(super) struct FileBytes {
    path: PathBuf,
    /// Without one, each read opens the file.
    file: Option<Arc<File>>,
    pub length: u64,
}

impl FileBytes {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { path: path.into(), length: file.metadata()?.len(), file: Some(file.into()) })
    }

    pub fn release_descriptor(&mut self) {
        self.file = None;
    }

    fn file(&self) -> io::Result<Arc<File>> {
        self.file.clone().map_or_else(|| File::open(&self.path).map(Arc::new), Ok)
    }

    pub fn read(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        if start.checked_add(length).is_none_or(|end| end > self.length) {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "a page lies beyond the end of the file"));
        }
        let mut bytes = vec![0; length as usize];
        self.file()?.read_exact_at(&mut bytes, start)?;
        Ok(bytes)
    }

    /// The footer that ends at this offset, and where it starts.
    pub fn footer_at(&self, end: u64, statistics: ParquetStatisticsPolicy) -> io::Result<(ParquetMetaData, u64)> {
        let invalid = |cause: &str| Err(io::Error::new(ErrorKind::InvalidData, cause));
        let opening = self.read(0, self.length.min(4))?;
        if opening == ENCRYPTED_MAGIC {
            return invalid("it is encrypted");
        } else if opening != MAGIC {
            return invalid(if opening.is_empty() { "it is empty" } else { "it is not a Parquet file" });
        }
        let trailer = self.read(end.saturating_sub(TRAILER), end.min(TRAILER))?;
        let Some(length) = trailer.strip_suffix(MAGIC).and_then(|rest| rest.first_chunk()) else {
            return invalid("it has no footer; it is cut short, or still being written");
        };
        let length = u64::from(u32::from_le_bytes(*length));
        let start = (end - TRAILER).checked_sub(length).ok_or_else(|| damaged("its footer has a wrong length"))?;
        if length > MAX_FOOTER {
            return invalid("its footer is longer than the limit of 256 MiB");
        }
        let bytes = self.read(start, length)?;
        let options = ParquetMetaDataOptions::new()
            .with_column_stats_policy(statistics.clone())
            .with_size_stats_policy(statistics);
        Ok((guarded(|| ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options)))?, start))
    }

    /// The last offset before `end` at which the magic ends.
    pub fn magic_before(&self, mut end: u64) -> io::Result<Option<u64>> {
        while end > TRAILER {
            let start = (end - 1).saturating_sub(crate::CHUNK as u64);
            if let Some(at) = memchr::memmem::rfind(&self.read(start, end - 1 - start)?, MAGIC) {
                return Ok(Some(start + (at + MAGIC.len()) as u64));
            }
            end = start + MAGIC.len() as u64;
        }
        Ok(None)
    }
}

impl Length for FileBytes {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for FileBytes {
    type T = BufReader<Onwards>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(HEADER_BYTES, Onwards { file: self.file()?, offset: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.read(start, length as u64)?.into())
    }
}

/// A file from an offset on.
pub(super) struct Onwards {
    file: Arc<File>,
    offset: u64,
}

impl Read for Onwards {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.file.read_at(buffer, self.offset)?;
        self.offset += size as u64;
        Ok(size)
    }
}
