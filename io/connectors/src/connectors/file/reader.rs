//! Reads one file through a decoder, in the way that its format needs.

use super::byte_reader::ByteReader;
#[cfg(feature = "parquet")]
use super::parquet::ParquetReader;
use dsm_formats::{Bookmark, Columns, Decoder, Format, Step, check_is_no_database};
use dsm_runtime::{Error, Intake, Result};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

enum Input {
    Bytes(ByteReader),
    #[cfg(feature = "parquet")]
    Parquet(Box<ParquetReader>),
}

pub(super) struct FileReader {
    input: Input,
    pub decoder: Decoder,
}

impl FileReader {
    /// A thrifty reader is one of many, so it keeps no descriptor between reads.
    pub fn open(path: &Path, decoder: Decoder, is_thrifty: bool) -> Result<Self> {
        let opening =
            read_opening(path).map_err(|error| Error::io(format_args!("cannot read {}", path.display()), &error))?;
        check_is_no_database(path, &opening)?;
        let input = match is_parquet(decoder.format(), &opening) {
            false => Input::Bytes(ByteReader::new(path, &opening, is_thrifty)),
            #[cfg(feature = "parquet")]
            true => Input::Parquet(ParquetReader::open(path, &decoder, is_thrifty)?.into()),
            #[cfg(not(feature = "parquet"))]
            true => return Err(Error::new(super::NO_PARQUET).context(path.display())),
        };
        Ok(Self { input, decoder })
    }

    /// How many of the file's bytes have been read.
    pub fn offset(&self) -> u64 {
        match &self.input {
            Input::Bytes(bytes) => bytes.offset(),
            #[cfg(feature = "parquet")]
            Input::Parquet(parquet) => parquet.offset(self.decoder.rows()),
        }
    }

    /// Reads the file as it was when it had this length. Gives false if its format does not grow at the end.
    pub fn end_at(&mut self, length: u64) -> bool {
        match &mut self.input {
            Input::Bytes(bytes) => bytes.end_at(length),
            #[cfg(feature = "parquet")]
            Input::Parquet(_) => return false,
        }
        true
    }

    /// The names of its columns, if its format has such and they have been read.
    pub fn columns(&self) -> Option<&Columns> {
        match &self.input {
            Input::Bytes(_) => self.decoder.columns(),
            #[cfg(feature = "parquet")]
            Input::Parquet(parquet) => Some(parquet.columns()),
        }
    }

    /// The decoder's next step, which is never [`Step::Starved`]. `chunk` is scratch space.
    #[inline]
    pub fn step(&mut self, chunk: &mut Vec<u8>) -> Result<Step> {
        match &mut self.input {
            Input::Bytes(bytes) => bytes.step(&mut self.decoder, chunk),
            #[cfg(feature = "parquet")]
            Input::Parquet(parquet) => parquet.step(&mut self.decoder),
        }
    }

    /// See [`Decoder::admit_alike`].
    #[inline]
    pub fn admit_alike(&mut self, intake: &mut Intake, latest: i64) {
        match &mut self.input {
            Input::Bytes(_) => self.decoder.admit_alike(intake, latest),
            #[cfg(feature = "parquet")]
            Input::Parquet(parquet) => parquet.admit_ready(&mut self.decoder, intake, latest),
        }
    }

    /// Takes a reader that has read nothing to a bookmark.
    pub fn resume(&mut self, bookmark: Bookmark, chunk: &mut Vec<u8>) -> Result<()> {
        match &mut self.input {
            Input::Bytes(bytes) => bytes.resume(&mut self.decoder, bookmark, chunk),
            #[cfg(feature = "parquet")]
            Input::Parquet(parquet) => {
                self.decoder.resume(bookmark, true)?;
                parquet.skip(self.decoder.rows())
            }
        }
    }
}

pub(super) fn read_opening(path: &Path) -> io::Result<Vec<u8>> {
    let mut opening = Vec::new();
    File::open(path)?.take(16).read_to_end(&mut opening)?;
    Ok(opening)
}

/// By the format that `format:` or the extension gives, or else by the first bytes.
pub(super) fn is_parquet(format: Option<Format>, opening: &[u8]) -> bool {
    format.map_or(opening.starts_with(b"PAR1"), |format| format == Format::PARQUET)
}
