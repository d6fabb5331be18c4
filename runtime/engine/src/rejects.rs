//! The file of `--rejects`. No failure to write it ends a run.

use std::fs::File;
use std::io::{self, ErrorKind, Write};

/// Lines are written once they have this many bytes.
const BUFFER: usize = 8 << 10;
/// The most bytes that wait while the file cannot be written.
const MAX_WAITING: usize = 1 << 20;

pub(crate) struct RejectsFile {
    file: File,
    waiting: Vec<u8>,
    is_failing: bool,
    /// The rejects for which there was no room.
    dropped: usize,
}

impl RejectsFile {
    pub fn new(file: File) -> Self {
        Self { file, waiting: Vec::new(), is_failing: false, dropped: 0 }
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
        while !self.waiting.is_empty() {
            match self.file.write(&self.waiting) {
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
