//! The files that hold the older lines of a log.

use dsm_runtime::disk::{Disk, folder_of};
use std::cmp::Reverse;
use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Renames a log such as `log.csv` to `log.old-1.csv`, or the next such name that is free.
pub(super) fn set_aside(path: &Path, disk: &dyn Disk) -> io::Result<PathBuf> {
    let path = path.canonicalize()?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extensions) = name.split_at(name.find('.').unwrap_or(name.len()));
    let mut names = (1_u32..).map(|count| path.with_file_name(format!("{stem}.old-{count}{extensions}")));
    let aside = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    disk.rename(&path, &aside).map(|()| aside)
}

/// A file that has a log's name and then a number or a date, such as `log.csv.1` or `log.csv.2.gz`.
pub(super) struct Rotated {
    pub path: PathBuf,
    pub changed: SystemTime,
    pub is_compressed: bool,
}

/// The oldest is first. While a file is being compressed, only the plain one is listed.
pub(super) fn rotated(log: &Path) -> Vec<Rotated> {
    let name = log.file_name().unwrap_or_default().as_encoded_bytes();
    let is_number = |suffix: &[u8]| {
        matches!(suffix, [b'.' | b'-' | b'_', b'0'..=b'9', ..])
            && suffix.iter().all(|byte| b"0123456789.-_".contains(byte))
    };
    let rotated = |entry: DirEntry| {
        let path = entry.path();
        let is_compressed = path.extension().is_some_and(|extension| extension == "gz");
        let plain = if is_compressed { path.with_extension("") } else { path.clone() };
        if !plain.file_name()?.as_encoded_bytes().strip_prefix(name).is_some_and(is_number)
            || (is_compressed && plain.exists())
        {
            return None;
        }
        let changed = entry.metadata().ok().filter(|found| found.is_file())?.modified().ok()?;
        Some(Rotated { path, changed, is_compressed })
    };
    let mut files: Vec<Rotated> =
        folder_of(log).read_dir().into_iter().flatten().flatten().filter_map(rotated).collect();
    files.sort_by_key(|file| (file.changed, Reverse(file.path.clone())));
    files
}
