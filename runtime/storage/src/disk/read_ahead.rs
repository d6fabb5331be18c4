//! A file that is read in large blocks, so that a small record costs no system call.

use super::DiskFile;
use parking_lot::Mutex;
use std::fs::File;
use std::io;

const BLOCK_BYTES: u64 = 256 << 10;

pub(super) struct ReadAhead {
    file: File,
    /// The last block, after its offset.
    block: Mutex<(u64, Vec<u8>)>,
}

impl ReadAhead {
    pub fn new(file: File) -> Self {
        Self { file, block: Mutex::default() }
    }
}

impl DiskFile for ReadAhead {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (start, block) = &mut *self.block.lock();
        if offset < *start || offset + buffer.len() as u64 > *start + block.len() as u64 {
            let ahead = self.size()?.saturating_sub(offset).min(BLOCK_BYTES) as usize;
            *start = offset;
            block.resize(ahead.max(buffer.len()), 0);
            self.file.read_at(offset, block).inspect_err(|_| block.clear())?;
        }
        buffer.copy_from_slice(&block[(offset - *start) as usize..][..buffer.len()]);
        Ok(())
    }

    fn append(&mut self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn truncate(&mut self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }
}
