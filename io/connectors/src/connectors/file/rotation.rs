//! The files that hold the older lines of a log.

use dsm_runtime::disk::{Disk, folder_of};
use std::cmp::Reverse;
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

/// The files that have the log's name and then a number or a date, such as `log.csv.1`. Each comes with the time of its last
/// change, and the oldest is first.
pub(super) fn rotated(path: &Path) -> Vec<(SystemTime, PathBuf)> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let is_number = |suffix: &[u8]| {
        matches!(suffix, [b'.' | b'-' | b'_', b'0'..=b'9', ..])
            && suffix.iter().all(|byte| b"0123456789.-_".contains(byte))
    };
    let mut files: Vec<(SystemTime, PathBuf)> = folder_of(path)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().strip_prefix(name).is_some_and(is_number))
        .filter_map(|entry| Some((entry.metadata().ok().filter(|it| it.is_file())?.modified().ok()?, entry.path())))
        .collect();
    files.sort_by_key(|(changed, path)| (*changed, Reverse(path.clone())));
    files
}
