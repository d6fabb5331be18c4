//! A private copy of a library's file. Code that is mapped from the file itself crashes when the file is overwritten.

use crate::Problem;
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

/// The most bytes in a library.
const MAX_BYTES: u64 = 256 << 20;

/// What tells one build from the next.
pub(super) type Stamp = (u64, u64, i64, i64);

fn unreadable(error: io::Error) -> Problem {
    Problem::new(crate::Error::io("cannot read it", &error).to_string())
}

pub(super) fn stamp(file: &Path) -> Result<Stamp, Problem> {
    match file.metadata().map_err(unreadable)? {
        found if !found.is_file() => Err(Problem::new("it is not a file")),
        found if found.len() > MAX_BYTES => Err(Problem::new(format!("it is larger than {} MiB", MAX_BYTES >> 20))),
        found => Ok((found.ino(), found.len(), found.ctime(), found.ctime_nsec())),
    }
}

pub(super) fn copy(file: &Path) -> Result<File, Problem> {
    let mut copy =
        File::from(memfd_create("dsm-plugin", MemfdFlags::CLOEXEC).map_err(|error| unreadable(error.into()))?);
    let size = File::open(file).and_then(|file| io::copy(&mut file.take(MAX_BYTES), &mut copy)).map_err(unreadable)?;
    let mut header = [0; 64];
    if copy.read_exact_at(&mut header, 0).is_err() || !header.starts_with(b"\x7fELF") {
        return Err(Problem::new("it is not a shared library"));
    }
    // The loader crashes on a file that is cut short, as one that is still being written is.
    if size < elf_size(&header) {
        return Err(Problem::new("the file is cut short"));
    }
    Ok(copy)
}

/// Where the table of sections ends, which linkers write last.
fn elf_size(header: &[u8; 64]) -> u64 {
    let number = |at: usize, size: usize| {
        let (bytes, push) = (header[at..at + size].iter(), |number: u64, &byte: &u8| number << 8 | u64::from(byte));
        if header[5] == 2 { bytes.fold(0, push) } else { bytes.rev().fold(0, push) }
    };
    let (start, entries) = if header[4] == 2 { (number(40, 8), 58) } else { (number(32, 4), 46) };
    start.saturating_add(number(entries, 2) * number(entries + 2, 2))
}
