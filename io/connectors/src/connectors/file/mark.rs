//! Tells whether a file still starts with the bytes that it had when the state was saved.

use dsm_runtime::disk::DiskFile;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::Path;

/// How many of the last bytes are summed.
const SUMMED: u64 = 256;

/// A file's length, and a checksum of how it ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub length: u64,
    sum: u32,
}

impl Mark {
    pub fn of(file: &dyn DiskFile) -> io::Result<Self> {
        Self::at(file, file.size()?)
    }

    /// A file that cannot be read is reported by its reader.
    pub fn of_path(path: &Path) -> Self {
        std::fs::File::open(path).and_then(|file| Self::of(&file)).unwrap_or_default()
    }

    /// Of a file as far as it has been read.
    pub fn up_to(path: &Path, length: u64) -> Self {
        std::fs::File::open(path).and_then(|file| Self::at(&file, length)).unwrap_or_default()
    }

    pub fn at(file: &dyn DiskFile, length: u64) -> io::Result<Self> {
        let mut last = vec![0; length.min(SUMMED) as usize];
        file.read_at(length - last.len() as u64, &mut last)?;
        Ok(Self { length, sum: super::files::hash(&last) as u32 })
    }

    /// The mark of a Parquet file, whose bytes move. It has so many rows, and its footer names this owner.
    #[cfg(feature = "parquet")]
    pub fn of_rows(rows: u64, owner: u32) -> Self {
        Self { length: rows, sum: owner }
    }

    #[cfg(feature = "parquet")]
    pub fn rows_and_owner(self) -> (u64, u32) {
        (self.length, self.sum)
    }

    /// Whether the file is as it was, or has only grown.
    pub fn is_in(self, path: &Path) -> bool {
        self.length == 0 || Self::up_to(path, self.length) == self
    }
}
