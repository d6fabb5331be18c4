//! Why a replay may differ from what happened.

use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Of a large file, only so many bytes at each end go into its checksum.
const SAMPLE: u64 = 2 << 20;

/// Something that the reader of an answer must know.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    /// The replay has this file as it is now, and the run had other contents.
    ChangedFile(PathBuf),
    /// Some of the input is missing from the journal.
    Incomplete,
    /// This output's messages lack a value of `env()` or `secret()`.
    LacksSecret(String),
    /// This operator also gives stored tuples, which the replay does not have.
    ReadsStore(String),
    /// This source holds its tuples for so many milliseconds, so the last have yet to come.
    HoldsBack(String, i64),
    /// The network was edited at this time, so a comparison is with several versions of it.
    Edited(i64),
    /// The options of this source are edited. The replay gives it the tuples that were read with the old ones.
    EditedSource(String),
    /// With the edit, this operator gives a warning that it did not give.
    NewWarning(String, String),
}

/// What a run notes of a file that it reads, so that a replay can tell whether it is still the same.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileSum {
    length: u64,
    checksum: u32,
}

impl FileSum {
    pub fn of(path: &Path) -> Option<Self> {
        Self::of_start(path, path.metadata().ok().filter(|found| found.is_file())?.len())
    }

    fn of_start(path: &Path, length: u64) -> Option<Self> {
        let file = File::open(path).ok()?;
        let mut sum = crc32fast::Hasher::new();
        let mut buffer = [0; 16 << 10];
        let head = length.min(SAMPLE);
        for part in [0..head, head.max(length.saturating_sub(SAMPLE))..length] {
            for offset in part.clone().step_by(buffer.len()) {
                let size = (part.end - offset).min(buffer.len() as u64) as usize;
                file.read_exact_at(&mut buffer[..size], offset).ok()?;
                sum.update(&buffer[..size]);
            }
        }
        Some(Self { length, checksum: sum.finalize() })
    }

    /// Whether the file is as it was. One that `may_grow` need only start as it did.
    pub fn fits(self, path: &Path, may_grow: bool) -> bool {
        Some(self) == if may_grow { Self::of_start(path, self.length) } else { Self::of(path) }
    }
}
