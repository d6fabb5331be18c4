//! Reads one file, gzipped or not, through a decoder.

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
}

impl Read for Handle {
    fn read(&mut self, chunk: &mut [u8]) -> io::Result<usize> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => {
                File::open(&self.path).and_then(|mut file| file.seek(SeekFrom::Start(self.offset)).map(|_| file))?
            }
        };
        let size = file.read(chunk)?;
        self.offset += size as u64;
        self.file = Some(file);
        Ok(size)
    }
}

enum Bytes {
    Plain(Handle),
    Gzip(Box<MultiGzDecoder<BufReader<Handle>>>),
}

pub(super) struct FileReader {
    bytes: Bytes,
    pub decoder: Decoder,
    /// It is one of many, so it reads little at a time and keeps no descriptor between reads.
    pub is_thrifty: bool,
}

impl FileReader {
    pub fn open(path: &Path, decoder: Decoder, is_thrifty: bool) -> Result<Self> {
        let mut opening = Vec::new();
        File::open(path)
            .and_then(|file| file.take(3).read_to_end(&mut opening))
            .map_err(|error| cannot_read(path, &error))?;
        let handle = Handle { path: path.into(), file: None, offset: 0 };
        // The third byte names deflate, which sets gzip apart from a BSON document of 35,615 bytes.
        let bytes = match opening.strip_prefix(&GZIP_MAGIC) {
            Some([8]) => Bytes::Gzip(Box::new(MultiGzDecoder::new(BufReader::new(handle)))),
            _ => Bytes::Plain(handle),
        };
        Ok(Self { bytes, decoder, is_thrifty })
    }

    fn handle(&mut self) -> &mut Handle {
        match &mut self.bytes {
            Bytes::Plain(handle) => handle,
            Bytes::Gzip(gzip) => gzip.get_mut().get_mut(),
        }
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
    pub fn step(&mut self, chunk: &mut Vec<u8>) -> Result<Step> {
        loop {
            match self.decoder.step()? {
                Step::Starved => drop(self.refill(chunk)?),
                step => return Ok(step),
            }
        }
    }

    /// Returns whether there was more.
    fn refill(&mut self, chunk: &mut Vec<u8>) -> Result<bool> {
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
            self.decoder.end()
        } else {
            self.decoder.feed(&chunk[..size])
        }
        Ok(size > 0)
    }

    /// Takes a reader that has read nothing to a bookmark. Gzip and other encodings are read again up to there, but not parsed.
    pub fn resume(&mut self, bookmark: Bookmark, chunk: &mut Vec<u8>) -> Result<()> {
        let offset = self.decoder.resume(bookmark, matches!(self.bytes, Bytes::Plain(_)))?;
        if let Bytes::Plain(handle) = &mut self.bytes {
            handle.offset = offset;
        }
        while !self.decoder.has_caught_up() && self.refill(chunk)? {}
        let path = self.handle().path.clone();
        if !self.decoder.has_caught_up() || path.metadata().map_err(|error| cannot_read(&path, &error))?.len() < offset
        {
            return Err(Error::new(format!("{} is shorter than it was when the state was saved", path.display())));
        }
        Ok(())
    }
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
