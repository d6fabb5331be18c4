//! The file layer. Whatever must survive a crash is written through a [`Disk`], so that tests can make each step fail.
//!
//! A file's bytes are safe once it is synced, and its name once its folder is. Files hold checksummed records in a [`Format`].

mod read_ahead;
mod real;
mod records;
mod reserve;
mod syncer;

pub use real::RealDisk;
pub use records::{Entry, Format, HEADER_BYTES, MAX_RECORD_BYTES, RECORD_OVERHEAD, RecordReader, RecordWriter};
pub use reserve::is_full;
pub(crate) use reserve::{Reserve, ReservedDisk};
pub use syncer::Syncer;

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};

/// What [`Disk::open`] opens a file for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading a file that exists, or syncing it.
    Read,
    /// Reading and appending. The file is made if it is missing.
    Append,
    /// Reading and appending, from empty.
    Create,
    /// As `Create`, for a file that only its owner may read.
    Private,
}

/// Held until it is dropped or the process ends.
pub type Lock = Box<dyn Any + Send + Sync>;

/// A file system.
pub trait Disk: Send + Sync {
    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;

    /// Renames a file, replacing any that has the new name.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// The paths of what a folder holds, sorted.
    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;

    /// Makes a folder and those above it, where they are missing, and syncs their names.
    fn create_folder(&self, folder: &Path) -> io::Result<()>;

    /// Makes safe the files that were made, renamed and removed in a folder.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;

    /// Locks a file, which is made if it is missing. Gives none if it is locked already.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>>;

    /// How many bytes are free on the file system of this folder, if it says.
    fn room(&self, folder: &Path) -> Option<u64> {
        let system = rustix::fs::statvfs(folder).ok().filter(|system| system.f_blocks > 0)?;
        Some(system.f_bavail.saturating_mul(system.f_frsize))
    }
}

/// An open file. Nothing is buffered.
pub trait DiskFile: Send + Sync {
    /// Its length now.
    fn size(&self) -> io::Result<u64>;

    /// Fills the buffer, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Adds to its end. A failure may leave a part of the bytes there.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Cuts it back to this length.
    fn truncate(&mut self, length: u64) -> io::Result<()>;

    /// Makes its bytes safe. After a failure, those since the last sync may be lost even if a later one succeeds.
    fn sync(&mut self) -> io::Result<()>;
}

/// The folder that holds a file.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
