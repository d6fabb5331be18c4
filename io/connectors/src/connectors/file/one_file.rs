//! What the sinks of single files have in common, whatever their format.

use super::mark::Mark;
use super::sink::FileSink;
use dsm_formats::Encoder;
use dsm_runtime::disk::folder_of;
use dsm_runtime::{Result, Sink};
use std::fs::OpenOptions;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The sink of one file, as a sink that names its files by their fields needs it. Its position is an optional [`Mark`].
pub(super) trait OneFile: Sink {
    /// Takes records that an encoder of its format has made.
    fn write_encoded(&mut self, records: &[u8]) -> Result<()>;

    /// The mark of what the file holds now, without what waits.
    fn present_mark(&self) -> Mark;

    /// Writes all that it has, and gives the mark from which a new sink can go on.
    fn position(&mut self) -> Result<Option<Mark>>;

    /// Whether the file holds lines that have yet to come again.
    fn awaits_repeats(&self) -> bool {
        false
    }

    /// Whether its output waits for room on the disk.
    fn lacks_room(&self) -> bool;
}

/// The sink of one file among many, whose records this encoder makes.
pub(super) fn among_many(path: PathBuf, encoder: &Encoder, appends: bool) -> Box<dyn OneFile> {
    #[cfg(feature = "parquet")]
    if encoder.format() == dsm_formats::Format::PARQUET {
        return Box::new(super::parquet::ParquetSink::new(path, encoder.schema(), appends).thrifty());
    }
    Box::new(FileSink::new(path, encoder.outline(), appends))
}

/// Fails if a path cannot be written, and changes nothing. Gives false for a pipe or a device, which is not tried.
pub(super) fn check_writable(path: &Path) -> io::Result<bool> {
    let folder = folder_of(path);
    match path.metadata() {
        Ok(found) if found.is_dir() => Err(io::Error::other("it is a folder")),
        Ok(found) if found.is_file() => OpenOptions::new().write(true).open(path).map(|_| true),
        Ok(_) => Ok(false),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(_) if folder.is_dir() => tempfile::tempfile_in(folder).map(|_| true).map_err(|error| error.kind().into()),
        Err(_) => Err(io::Error::other(format!("there is no folder {}", folder.display()))),
    }
}
