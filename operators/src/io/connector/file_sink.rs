//! Writes a file, which a checkpoint can cut back.

use super::{CHUNK, GZIP_MAGIC};
use crate::io::format::{Encoder, Format};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Error, Result, Sink, SinkStart};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

pub(in crate::io) struct FileSink {
    path: PathBuf,
    encoder: Encoder,
    appends: bool,
    is_gzip: bool,
    /// A pipe or a device, which has no length.
    is_stream: bool,
    file: Option<File>,
    pending: Vec<u8>,
    /// The gzip member being written.
    member: Option<GzEncoder<Vec<u8>>>,
    length: u64,
    /// The length that is known to be on the disk.
    synced: Option<u64>,
}

impl FileSink {
    pub fn new(path: PathBuf, encoder: Encoder, appends: bool) -> Self {
        let is_gzip = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        Self {
            path,
            encoder,
            appends,
            is_gzip,
            is_stream: false,
            file: None,
            pending: Vec::new(),
            member: None,
            length: 0,
            synced: None,
        }
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::io(format!("cannot write {}", self.path.display()), error)
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Checks that our records can follow what the file holds, and returns whether it holds anything.
    fn check_contents(&self) -> Result<bool> {
        let refuse = |cause: String| Err(Error::new(format!("cannot append to {}: {cause}", self.path.display())));
        let mut header = Vec::new();
        self.encoder.header(&mut header);
        let (is_gzip, opening) = match read_opening(&self.path, header.len() + CHUNK) {
            Ok(Some(found)) => found,
            Ok(None) => return Ok(false),
            Err(error) => return Err(Error::io(format!("cannot append to {}", self.path.display()), &error)),
        };
        let text = opening.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&opening);
        let first_line =
            |text: &[u8]| String::from_utf8_lossy(text).lines().next().unwrap_or_default().replace('"', "");
        match self.encoder.writing().format {
            _ if is_gzip != self.is_gzip => {
                refuse("only a file whose name ends in .gz can be gzip, and it must be".into())
            }
            _ if opening.is_empty() => Ok(false),
            Format::Csv if !header.is_empty() && first_line(text) != first_line(&header) => {
                let theirs: String = first_line(text).chars().take(200).collect();
                refuse(format!("its columns are `{theirs}`, and the stream's are `{}`", first_line(&header)))
            }
            _ if self.encoder.writes_objects() && !matches!(text.trim_ascii_start().first(), None | Some(b'{')) => {
                refuse("it does not hold JSON lines".into())
            }
            _ => Ok(true),
        }
    }

    fn send(&mut self, ends_member: bool) -> Result<()> {
        self.try_send(ends_member).map_err(|error| self.failure(&error))
    }

    fn try_send(&mut self, ends_member: bool) -> io::Result<()> {
        let mut compressed = Vec::new();
        if self.is_gzip {
            // Whole chunks alone, so that the compressed bytes do not depend on where batches were cut.
            let size = if ends_member { self.pending.len() } else { self.pending.len() / CHUNK * CHUNK };
            if size > 0 || (ends_member && self.length == 0) {
                let member = self.member.get_or_insert_with(|| GzEncoder::new(Vec::new(), Compression::default()));
                self.pending[..size].chunks(CHUNK).try_for_each(|chunk| member.write_all(chunk))?;
                compressed = std::mem::take(member.get_mut());
            }
            self.pending.drain(..size);
            if let Some(member) = self.member.take_if(|_| ends_member) {
                compressed.extend(member.finish()?);
            }
        }
        let bytes = if self.is_gzip { &mut compressed } else { &mut self.pending };
        let file = match &mut self.file {
            Some(file) => file,
            // Opening a pipe waits for its reader, so it is left to the sink's own thread.
            None => self.file.insert(OpenOptions::new().write(true).open(&self.path)?),
        };
        file.write_all(bytes)?;
        self.length += bytes.len() as u64;
        bytes.clear();
        Ok(())
    }

    /// Opens the file, cut to `length` if that is given. Returns whether its last line lacks an end.
    fn open_at(&mut self, length: Option<u64>) -> io::Result<bool> {
        let mut file =
            OpenOptions::new().read(length.is_none()).write(true).create(true).truncate(false).open(&self.path)?;
        let found = file.metadata()?.len();
        self.length = length.unwrap_or(found);
        if found < self.length {
            return Err(io::Error::other("it is shorter than it was when the state was saved"));
        }
        let mut last = [b'\n'];
        if length.is_none() && found > 0 && !self.is_gzip && self.encoder.writing().format != Format::Bson {
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
        }
        if found > self.length {
            file.set_len(self.length)?;
        }
        file.seek(SeekFrom::Start(self.length))?;
        self.file = Some(file);
        Ok(last != [b'\n'])
    }
}

impl Sink for FileSink {
    fn file(&self) -> Option<PathBuf> {
        // Any number of outputs may go to a device such as /dev/null.
        self.path.metadata().map_or(true, |found| found.is_file()).then(|| self.path.clone())
    }

    fn open(&mut self, _: &Context) -> Result<()> {
        let tried = match self.path.metadata() {
            Ok(found) if found.is_dir() => Err(io::Error::other("it is a folder")),
            Ok(found) if found.is_file() => OpenOptions::new().write(true).open(&self.path).map(drop),
            Ok(_) => {
                self.is_stream = true;
                return Ok(());
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            Err(_) if self.folder().is_dir() => {
                tempfile::tempfile_in(self.folder()).map(drop).map_err(|error| error.kind().into())
            }
            Err(_) => Err(io::Error::other(format!("there is no folder {}", self.folder().display()))),
        };
        tried.map_err(|error| self.failure(&error))?;
        if self.appends { self.check_contents().map(drop) } else { Ok(()) }
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let (length, has_header) = match start {
            _ if self.is_stream => (None, start != SinkStart::Fresh),
            SinkStart::Recover(position) => (Some(postcard::from_bytes(position)?), true),
            SinkStart::Fresh if !self.appends => (Some(0), false),
            SinkStart::Fresh | SinkStart::Continue => (None, self.check_contents()?),
        };
        if !self.is_stream && self.open_at(length).map_err(|error| self.failure(&error))? {
            self.pending.push(b'\n');
        }
        if !has_header {
            self.encoder.header(&mut self.pending);
        }
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        batch.iter().for_each(|tuple| self.encoder.encode(tuple, &mut self.pending));
        if self.pending.len() >= CHUNK { self.send(false) } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.send(false)
    }

    /// A gzip member ends here, so that the file can be cut at this position.
    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.send(true)?;
        if let Some(file) = self.file.as_ref().filter(|_| !self.is_stream && self.synced != Some(self.length)) {
            file.sync_data().map_err(|error| self.failure(&error))?;
            if self.synced.replace(self.length).is_none() {
                // A new file's name lives in its folder. Not every file system can sync one.
                let _ = File::open(self.folder()).and_then(|folder| folder.sync_all());
            }
        }
        Ok(postcard::to_stdvec(&self.length)?)
    }

    fn close(&mut self) -> Result<()> {
        self.send(true)
    }
}

/// Whether a file is gzip, and the first bytes that it holds. None if it is missing or empty.
fn read_opening(path: &Path, size: usize) -> io::Result<Option<(bool, Vec<u8>)>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => BufReader::new(opened?),
    };
    let (is_empty, is_gzip) = file.fill_buf().map(|start| (start.is_empty(), start.starts_with(&GZIP_MAGIC)))?;
    let mut contents: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut opening = Vec::new();
    contents.by_ref().take(size as u64).read_to_end(&mut opening)?;
    if is_gzip {
        // Nothing could be read after a member that was cut short.
        io::copy(&mut contents, &mut io::sink())
            .map_err(|_| io::Error::other("its gzip data is damaged or cut short"))?;
    }
    Ok((!is_empty).then_some((is_gzip, opening)))
}
