//! Room that is set aside on a disk, and given back to the writes that find the disk full.

use super::{Access, Disk, DiskFile, Lock};
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most bytes that are set aside.
const MAX_BYTES: u64 = 16 << 20;
/// A small file system gives one part in this many.
const SHARE: u64 = 16;
/// The fewest bytes that are given back at a time. They are few, since whatever has filled the disk may take them first.
const FIRST_RELEASE: u64 = 16 << 10;

/// Whether a write failed for lack of room.
pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Blocks that a file without a name holds. They are allocated and never written, and the end of the process frees them.
#[derive(Debug, Default)]
pub(crate) struct Reserve(Mutex<Option<File>>);

impl Reserve {
    /// Takes what it lacks, but at most half of the free room. Where blocks cannot be allocated, it stays empty.
    pub fn fill(&self, folder: &Path) {
        let mut file = self.0.lock();
        if file.is_none() {
            *file = tempfile::tempfile_in(folder).ok();
        }
        let _ = file.as_ref().map(grow);
    }

    /// Gives back up to this many bytes. Returns whether it had any.
    fn release(&self, bytes: u64) -> bool {
        let Some(file) = &*self.0.lock() else { return false };
        file.size().is_ok_and(|held| held > 0 && file.set_len(held.saturating_sub(bytes)).is_ok())
    }

    /// Repeats a write that finds the disk full, with more room each time.
    fn retry<T>(&self, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let mut bytes = FIRST_RELEASE;
        loop {
            match write() {
                Err(error) if is_full(&error) && self.release(bytes) => bytes = bytes.saturating_mul(2),
                outcome => return outcome,
            }
        }
    }
}

fn grow(file: &File) -> io::Result<()> {
    let system = fstatvfs(file)?;
    let wanted = MAX_BYTES.min(system.f_blocks.saturating_mul(system.f_frsize) / SHARE);
    let free = system.f_bavail.saturating_mul(system.f_frsize);
    let held = file.size()?;
    match wanted.saturating_sub(held).min(free / 2) {
        0 => Ok(()),
        more => Ok(fallocate(file, FallocateFlags::empty(), held, more)?),
    }
}

/// A disk whose writes draw on a reserve.
pub(crate) struct ReservedDisk {
    pub disk: Arc<dyn Disk>,
    pub reserve: Arc<Reserve>,
}

impl Disk for ReservedDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let file = self.reserve.retry(|| self.disk.open(path, access))?;
        Ok(Box::new(ReservedFile { file, reserve: self.reserve.clone() }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.reserve.retry(|| self.disk.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        self.disk.list(folder)
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.reserve.retry(|| self.disk.create_folder(folder))
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.disk.sync_folder(folder)
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        self.disk.lock(path)
    }
}

struct ReservedFile {
    file: Box<dyn DiskFile>,
    reserve: Arc<Reserve>,
}

impl DiskFile for ReservedFile {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_at(offset, buffer)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let start = self.file.size()?;
        let mut stored = 0;
        self.reserve.retry(|| {
            let Err(error) = self.file.append(&bytes[stored..]) else { return Ok(()) };
            stored = bytes.len().min(self.file.size()?.saturating_sub(start) as usize);
            Err(error)
        })
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.file.truncate(length)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.file.sync()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_gets_the_room_that_it_needs_until_none_is_left() {
        let folder = tempfile::tempdir().unwrap();
        let reserve = Reserve::default();
        let held = || reserve.0.lock().as_ref().unwrap().size().unwrap();
        reserve.fill(folder.path());
        let whole = held();
        assert!(whole > FIRST_RELEASE && folder.path().read_dir().unwrap().next().is_none());

        let needing =
            |bytes| reserve.retry(|| if whole - held() < bytes { Err(ErrorKind::StorageFull.into()) } else { Ok(()) });
        needing(100).unwrap();
        assert_eq!(held(), whole - FIRST_RELEASE);
        assert!(needing(whole + 1).is_err());
        assert_eq!(held(), 0);
        reserve.fill(folder.path());
        assert_eq!(held(), whole);
    }
}
