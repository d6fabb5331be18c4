//! The whole result of a query, kept in a temporary file.
//!
//! So a slow network holds no lock in the database, a result comes whole or not at all, and it can be read twice.

use super::{Query, RowReceiver};
use dsm_formats::{Datum, Reading, RowLayout};
use dsm_runtime::{Error, Result, Type};
use parking_lot::Mutex;
use std::io::{self, Read, Seek, SeekFrom, Write};
use tempfile::SpooledTempFile;

/// Rows are written and read in blocks of about this many bytes, each after its length.
const BLOCK: usize = 64 << 10;
/// A smaller result stays in memory.
const IN_MEMORY: usize = 256 << 10;

pub(super) struct Snapshot {
    /// What messages call it.
    pub place: String,
    pub layout: RowLayout,
    pub size: u64,
    file: Mutex<SpooledTempFile>,
}

impl Snapshot {
    /// Runs the query, and keeps the columns that the declaration reads. It fails if they take more than `limit` bytes.
    pub fn take(query: &Query, reading: &Reading, limit: Option<u64>) -> Result<Self> {
        let file = SpooledTempFile::new(IN_MEMORY);
        let mut recorder = Recorder { reading, limit, layout: None, block: Vec::new(), size: 0, file };
        query.run(&mut recorder)?;
        recorder.write_block()?;
        let layout = recorder.layout.ok_or_else(|| Error::new("the query has no columns"))?;
        Ok(Self { place: query.place(), layout, size: recorder.size, file: Mutex::new(recorder.file) })
    }

    /// Reads the block at this offset, and gives the offset of the next.
    pub fn read_block(&self, offset: u64, block: &mut Vec<u8>) -> Result<u64> {
        let mut file = self.file.lock();
        let mut read = || -> io::Result<u64> {
            let mut length = [0; 8];
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut length)?;
            block.resize(u64::from_le_bytes(length) as usize, 0);
            file.read_exact(block)?;
            Ok(offset + (length.len() + block.len()) as u64)
        };
        read().map_err(|error| Error::io("cannot read a temporary file", &error))
    }
}

struct Recorder<'a> {
    reading: &'a Reading,
    limit: Option<u64>,
    layout: Option<RowLayout>,
    block: Vec<u8>,
    size: u64,
    file: SpooledTempFile,
}

impl Recorder<'_> {
    fn write_block(&mut self) -> Result<()> {
        if self.block.is_empty() {
            return Ok(());
        }
        if let Some(limit) = self.limit.filter(|limit| self.size + self.block.len() as u64 > *limit) {
            return Err(Error::new(format!("the result is larger than the limit of {} MiB", limit >> 20)));
        }
        let length = (self.block.len() as u64).to_le_bytes();
        let written = self.file.write_all(&length).and_then(|()| self.file.write_all(&self.block));
        let folder = std::env::temp_dir();
        written.map_err(|error| Error::io(format_args!("cannot keep its rows in {}", folder.display()), &error))?;
        self.size += (length.len() + self.block.len()) as u64;
        self.block.clear();
        Ok(())
    }
}

impl RowReceiver for Recorder<'_> {
    fn columns(&mut self, columns: Vec<(String, Option<Type>)>) -> Result<Vec<bool>> {
        let count = columns.len();
        let names = columns.into_iter().map(|(name, _)| name).collect();
        let layout = self.layout.insert(RowLayout::new(self.reading, names, false)?);
        Ok((0..count).map(|column| layout.reads(column)).collect())
    }

    fn row(&mut self, row: &[Datum<'_>]) -> Result<bool> {
        self.block = postcard::to_extend(row, std::mem::take(&mut self.block))?;
        if self.block.len() >= BLOCK {
            self.write_block()?;
        }
        Ok(true)
    }
}
