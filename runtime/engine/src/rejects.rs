//! The file of `--rejects`. No failure to write it ends a run.

use crate::change::files::{Identity, identity};
use crate::disk::{Disk, Lock, RealDisk};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// Lines are written once they have this many bytes.
const BUFFER: usize = 8 << 10;
/// The most bytes that wait while the file cannot be written.
const MAX_WAITING: usize = 1 << 20;

/// An open file, which keeps other runs out.
struct LockedFile {
    file: File,
    /// None for a pipe or a device.
    identity: Option<Identity>,
    lock: Option<Lock>,
}

impl LockedFile {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path)?;
        let identity = identity(path);
        let lock = match identity.as_ref().map(|_| RealDisk.lock(path)) {
            Some(Ok(None)) => {
                return Err(io::Error::other("it is in use by another dsm, or locked by another program"));
            }
            Some(Ok(lock)) => lock,
            // Some network file systems have no locks.
            Some(Err(_)) | None => None,
        };
        Ok(Self { file, identity, lock })
    }
}

pub(crate) struct RejectsFile {
    path: PathBuf,
    open: LockedFile,
    waiting: Vec<u8>,
    is_failing: bool,
    /// The rejects for which there was no room.
    dropped: usize,
}

impl RejectsFile {
    pub fn open(path: &Path, keeps_contents: bool) -> io::Result<Self> {
        let open = LockedFile::open(path)?;
        if !keeps_contents && open.identity.is_some() {
            open.file.set_len(0)?;
        }
        Ok(Self { path: path.into(), open, waiting: Vec::new(), is_failing: false, dropped: 0 })
    }

    /// The run is over, so another may have the file.
    pub fn unlock(&mut self) {
        self.open.lock = None;
    }

    /// Goes over to a new file if the open one has been renamed or removed. If that fails, the old one is still written.
    fn follow_rotation(&mut self) {
        if self.open.identity.is_some()
            && self.open.identity != identity(&self.path)
            && let Ok(open) = LockedFile::open(&self.path)
        {
            self.open = open;
        }
    }

    /// Adds a line. Gives a warning if writing has just begun to fail.
    pub fn add(&mut self, line: &str) -> Option<String> {
        if self.is_failing && self.waiting.len() >= MAX_WAITING {
            self.dropped += 1;
            return None;
        }
        self.waiting.extend_from_slice(line.as_bytes());
        self.waiting.push(b'\n');
        if self.is_failing || self.waiting.len() < BUFFER { None } else { self.flush() }
    }

    /// Writes what waits. Gives a warning if that has just begun to fail.
    pub fn flush(&mut self) -> Option<String> {
        let failure = self.write().err();
        let was_failing = std::mem::replace(&mut self.is_failing, failure.is_some());
        let error = failure.filter(|_| !was_failing)?;
        Some(format!("warning: cannot write the rejects: {error}; up to 1 MiB of them wait in memory"))
    }

    fn write(&mut self) -> io::Result<()> {
        if !self.waiting.is_empty() {
            self.follow_rotation();
        }
        while !self.waiting.is_empty() {
            match self.open.file.write(&self.waiting) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => drop(self.waiting.drain(..written)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// How many rejects the file lacks.
    pub fn missing(&self) -> usize {
        self.dropped + self.waiting.iter().filter(|byte| **byte == b'\n').count()
    }
}

impl Drop for RejectsFile {
    fn drop(&mut self) {
        self.flush();
    }
}
