//! Writes a file, which a checkpoint can cut back.

use super::mark::Mark;
use crate::{CHUNK, GZIP_MAGIC};
use dsm_formats::Encoder;
use dsm_runtime::disk::{Access, Disk, DiskFile, RealDisk, folder_of};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Error, Result, Sink, SinkStart};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

/// The most bytes that wait in memory for room on the disk.
const MAX_UNSENT: usize = 8 << 20;

pub(crate) struct FileSink {
    path: PathBuf,
    encoder: Encoder,
    appends: bool,
    is_gzip: bool,
    /// A pipe or a device, which has no length.
    is_stream: bool,
    context: Option<Context>,
    file: Option<Box<dyn DiskFile>>,
    pending: Vec<u8>,
    /// Bytes that are ready for the file.
    unsent: Vec<u8>,
    /// The gzip member being written.
    member: Option<GzEncoder<Vec<u8>>>,
    length: u64,
    /// What is known to be on the disk.
    synced: Option<Mark>,
    /// It has told health that its disk is full.
    degraded: bool,
    failed: Option<Error>,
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
            context: None,
            file: None,
            pending: Vec::new(),
            unsent: Vec::new(),
            member: None,
            length: 0,
            synced: None,
            degraded: false,
            failed: None,
        }
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::io(format!("cannot write {}", self.path.display()), error)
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
        match () {
            () if is_gzip != self.is_gzip => {
                refuse("only a file whose name ends in .gz can be gzip, and it must be".into())
            }
            () if opening.is_empty() => Ok(false),
            () if !header.is_empty() && first_line(text) != first_line(&header) => {
                let theirs: String = first_line(text).chars().take(200).collect();
                refuse(format!("its columns are `{theirs}`, and the stream's are `{}`", first_line(&header)))
            }
            () if self.encoder.writes_objects() && !matches!(text.trim_ascii_start().first(), None | Some(b'{')) => {
                refuse("it does not hold JSON lines".into())
            }
            () => Ok(true),
        }
    }

    /// Hands what is pending to the file. On a full disk it may stay in `unsent`.
    fn send(&mut self, ends_member: bool) -> Result<()> {
        self.failed.clone().map_or(Ok(()), Err)?;
        let sent = self.pack(ends_member).and_then(|()| self.write_unsent());
        let context = self.context.as_ref().filter(|context| context.state.is_some());
        match (sent, context) {
            (Ok(()), _) => self.mend(),
            (Err(error), Some(Context { health, reporter, .. }))
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
                    && !self.is_stream
                    && self.unsent.len() < MAX_UNSENT =>
            {
                self.degraded = true;
                if health.degrade(reporter.name(), "its disk is full") {
                    reporter.warn("held back", || format!("{}; output waits in memory", self.failure(&error)));
                }
            }
            (Err(error), _) => return Err(self.give_up(&error)),
        }
        Ok(())
    }

    fn mend(&mut self) {
        if let (true, Some(context)) = (std::mem::take(&mut self.degraded), &self.context) {
            context.health.mend(context.reporter.name());
        }
    }

    /// As `send`, but nothing may stay behind.
    fn send_all(&mut self) -> Result<()> {
        self.send(true)?;
        if self.unsent.is_empty() { Ok(()) } else { Err(self.failure(&io::Error::other("the disk is full"))) }
    }

    /// What the file holds is no longer known, so no later checkpoint may vouch for it.
    fn give_up(&mut self, error: &io::Error) -> Error {
        self.failed.insert(self.failure(error)).clone()
    }

    /// Moves `pending` to `unsent`, as the file is to hold it.
    fn pack(&mut self, ends_member: bool) -> io::Result<()> {
        if !self.is_gzip {
            if self.unsent.is_empty() {
                std::mem::swap(&mut self.unsent, &mut self.pending);
            }
            self.unsent.append(&mut self.pending);
            return Ok(());
        }
        // Whole chunks alone, so that the compressed bytes do not depend on where batches were cut.
        let size = if ends_member { self.pending.len() } else { self.pending.len() / CHUNK * CHUNK };
        if size > 0 || (ends_member && self.length == 0 && self.unsent.is_empty()) {
            let member = self.member.get_or_insert_with(|| GzEncoder::new(Vec::new(), Compression::default()));
            self.pending[..size].chunks(CHUNK).try_for_each(|chunk| member.write_all(chunk))?;
            self.unsent.append(member.get_mut());
        }
        self.pending.drain(..size);
        if let Some(member) = self.member.take_if(|_| ends_member) {
            self.unsent.extend(member.finish()?);
        }
        Ok(())
    }

    fn write_unsent(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            // Opening a pipe waits for its reader, so it is left to the sink's own thread.
            None => self.file.insert(Box::new(OpenOptions::new().write(true).open(&self.path)?)),
        };
        if self.unsent.is_empty() {
            return Ok(());
        }
        let before = file.size()?;
        let result = file.append(&self.unsent);
        let stored = if result.is_ok() { self.unsent.len() } else { file.size()?.saturating_sub(before) as usize };
        self.unsent.drain(..stored.min(self.unsent.len()));
        self.length += stored as u64;
        result
    }

    fn disk(&self) -> &dyn Disk {
        self.context.as_ref().map_or(&RealDisk, |context| &*context.disk)
    }

    /// Opens the file, cut to `length` if that is given. Returns whether its last line lacks an end.
    fn open_at(&mut self, length: Option<u64>) -> io::Result<bool> {
        let mut file = self.disk().open(&self.path, Access::Append)?;
        let found = file.size()?;
        self.length = length.unwrap_or(found);
        let mut last = [b'\n'];
        if length.is_none() && found > 0 && !self.is_gzip && !self.encoder.format().is_binary() {
            file.read_at(found - 1, &mut last)?;
        }
        if found > self.length {
            file.truncate(self.length)?;
        }
        self.file = Some(file);
        Ok(last != [b'\n'])
    }

    /// The length to go back to, unless the file is no longer the one that was written.
    fn saved_length(&self, position: &[u8]) -> Result<Option<u64>> {
        let mark = postcard::from_bytes::<Option<Mark>>(position)?.filter(|mark| mark.is_in(&self.path));
        if let (None, Some(context)) = (mark, &self.context) {
            let name = self.path.display();
            context.reporter.warn("replaced", || {
                format!("{name} was removed or replaced since the state was saved; what it held is not written again")
            });
        }
        Ok(mark.map(|mark| mark.length))
    }

    fn sync(&mut self) -> io::Result<Option<Mark>> {
        let Some(file) = self.file.as_mut().filter(|_| !self.is_stream) else { return Ok(None) };
        let mark = Mark::of(&**file)?;
        if self.synced != Some(mark) {
            file.sync()?;
            if self.synced.replace(mark).is_none() {
                // A new file's name lives in its folder. Not every file system can sync one.
                match self.disk().sync_folder(folder_of(&self.path)) {
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied
                        ) => {}
                    synced => synced?,
                }
            }
        }
        Ok(Some(mark))
    }
}

impl Drop for FileSink {
    fn drop(&mut self) {
        self.mend();
    }
}

impl Sink for FileSink {
    fn file(&self) -> Option<PathBuf> {
        // Any number of outputs may go to a device such as /dev/null.
        self.path.metadata().map_or(true, |found| found.is_file()).then(|| self.path.clone())
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.context = Some(context.clone());
        let tried = match self.path.metadata() {
            Ok(found) if found.is_dir() => Err(io::Error::other("it is a folder")),
            Ok(found) if found.is_file() => OpenOptions::new().write(true).open(&self.path).map(drop),
            Ok(_) => {
                self.is_stream = true;
                return Ok(());
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            Err(_) if folder_of(&self.path).is_dir() => {
                tempfile::tempfile_in(folder_of(&self.path)).map(drop).map_err(|error| error.kind().into())
            }
            Err(_) => Err(io::Error::other(format!("there is no folder {}", folder_of(&self.path).display()))),
        };
        tried.map_err(|error| self.failure(&error))?;
        // After a crash the file may end in half a gzip member, which `start` cuts off.
        let may_recover = context.state.as_ref().is_some_and(|state| state.newest() > 0);
        if self.appends && !may_recover { self.check_contents().map(drop) } else { Ok(()) }
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let (length, has_header) = match start {
            _ if self.is_stream => (None, start != SinkStart::Fresh),
            SinkStart::Recover(position) => match self.saved_length(position)? {
                Some(length) => (Some(length), true),
                None => (None, self.check_contents()?),
            },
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
        self.encoder.encode_batch(batch, &mut self.pending);
        if self.pending.len() >= CHUNK { self.send(false) } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.send(false)
    }

    /// A gzip member ends here, so that the file can be cut at this position.
    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.send_all()?;
        let mark = self.sync().map_err(|error| self.give_up(&error))?;
        Ok(postcard::to_stdvec(&mark)?)
    }

    fn close(&mut self) -> Result<()> {
        self.send_all()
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
