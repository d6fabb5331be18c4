//! Feeds the bytes of one file, gzipped or not, to a decoder.

use crate::{CHUNK, GZIP_MAGIC};
use dsm_formats::{Bookmark, Decoder, Step};
use dsm_runtime::{Error, Result};
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// How many bytes a thrifty reader takes at once.
const SMALL_CHUNK: usize = 4 << 10;

/// A file and an offset in it, with or without a descriptor.
struct Handle {
    path: PathBuf,
    file: Option<File>,
    offset: u64,
    /// The file seems to end here.
    end: u64,
}

impl Read for Handle {
    fn read(&mut self, chunk: &mut [u8]) -> io::Result<usize> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => {
                File::open(&self.path).and_then(|mut file| file.seek(SeekFrom::Start(self.offset)).map(|_| file))?
            }
        };
        let size = (&mut file).take(self.end.saturating_sub(self.offset)).read(chunk)?;
        self.offset += size as u64;
        self.file = Some(file);
        Ok(size)
    }
}

enum Bytes {
    Plain(Handle),
    Gzip(Box<MultiGzDecoder<BufReader<Handle>>>),
}

pub(super) struct ByteReader {
    bytes: Bytes,
    /// It is one of many, so it reads little at a time and keeps no descriptor between reads.
    is_thrifty: bool,
}

impl ByteReader {
    /// `opening` is the file's first bytes.
    pub fn new(path: &Path, opening: &[u8], is_thrifty: bool) -> Self {
        let handle = Handle { path: path.into(), file: None, offset: 0, end: u64::MAX };
        // The third byte names deflate, which sets gzip apart from a BSON document of 35,615 bytes.
        let bytes = match opening.strip_prefix(&GZIP_MAGIC) {
            Some([8, ..]) => Bytes::Gzip(Box::new(MultiGzDecoder::new(BufReader::new(handle)))),
            _ => Bytes::Plain(handle),
        };
        Self { bytes, is_thrifty }
    }

    fn handle(&mut self) -> &mut Handle {
        match &mut self.bytes {
            Bytes::Plain(handle) => handle,
            Bytes::Gzip(gzip) => gzip.get_mut().get_mut(),
        }
    }

    /// Reads the file as it was when it had this length.
    pub fn end_at(&mut self, length: u64) {
        self.handle().end = length;
    }

    /// How many of the file's bytes have been read.
    pub fn offset(&self) -> u64 {
        match &self.bytes {
            Bytes::Plain(handle) => handle.offset,
            Bytes::Gzip(gzip) => gzip.get_ref().get_ref().offset,
        }
    }

    /// The decoder's next step, which is never [`Step::Starved`]. `chunk` is scratch space.
    #[inline]
    pub fn step(&mut self, decoder: &mut Decoder, chunk: &mut Vec<u8>) -> Result<Step> {
        loop {
            match decoder.step()? {
                Step::Starved => drop(self.refill(decoder, chunk)?),
                step => return Ok(step),
            }
        }
    }

    /// Returns whether there was more.
    fn refill(&mut self, decoder: &mut Decoder, chunk: &mut Vec<u8>) -> Result<bool> {
        chunk.resize(CHUNK, 0);
        let chunk = &mut chunk[..if self.is_thrifty { SMALL_CHUNK } else { CHUNK }];
        let result = match &mut self.bytes {
            Bytes::Plain(handle) => handle.read(chunk),
            Bytes::Gzip(gzip) => gzip.read(chunk),
        };
        if self.is_thrifty {
            self.handle().file = None;
        }
        let size = result.map_err(|error| cannot_read(&self.handle().path, &error))?;
        if size == 0 {
            decoder.end()
        } else {
            decoder.feed(&chunk[..size])
        }
        Ok(size > 0)
    }

    /// Takes a reader that has read nothing to a bookmark. Gzip and other encodings are read again up to there, but not parsed.
    pub fn resume(&mut self, decoder: &mut Decoder, bookmark: Bookmark, chunk: &mut Vec<u8>) -> Result<()> {
        let offset = decoder.resume(bookmark, matches!(self.bytes, Bytes::Plain(_)))?;
        if let Bytes::Plain(handle) = &mut self.bytes {
            handle.offset = offset;
        }
        while !decoder.has_caught_up() && self.refill(decoder, chunk)? {}
        let path = self.handle().path.clone();
        if !decoder.has_caught_up() || path.metadata().map_err(|error| cannot_read(&path, &error))?.len() < offset {
            return Err(has_shrunk(&path));
        }
        Ok(())
    }
}

pub(super) fn has_shrunk(path: &Path) -> Error {
    Error::new(format!("{} is shorter than it was when the state was saved", path.display()))
}

fn cannot_read(path: &Path, error: &io::Error) -> Error {
    let name = path.display();
    match error.kind() {
        ErrorKind::UnexpectedEof => Error::new(format!("cannot read {name}: its gzip data is cut short")),
        ErrorKind::InvalidInput | ErrorKind::InvalidData => {
            Error::io(format!("cannot read {name}: its gzip data is damaged"), error)
        }
        _ => Error::io(format!("cannot read {name}"), error),
    }
}
