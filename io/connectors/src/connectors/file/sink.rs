//! Writes a file, and brings it back in line with a checkpoint after a crash.

use super::mark::Mark;
use super::one_file::{OneFile, check_writable};
use super::others::Others;
use super::overflow::Overflow;
use super::repeats::{Repeats, end_of_whole_lines};
use super::rotation;
use super::seal::Seal;
use crate::{CHUNK, GZIP_MAGIC};
use dsm_formats::Encoder;
use dsm_runtime::disk::{Disk, DiskFile, RealDisk, folder_of, is_full};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Error, OutputFile, Result, Sink, SinkStart, Timeline};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// The most bytes that gather in memory while the disk is full.
const MAX_PENDING: usize = 4 << 20;
/// How often a sink that can hold no more looks for room.
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub(crate) struct FileSink {
    path: PathBuf,
    encoder: Encoder,
    appends: bool,
    is_gzip: bool,
    /// A pipe or a device, which has no length.
    is_stream: bool,
    context: Option<Context>,
    /// None for a pipe or a device.
    output: Option<Arc<OutputFile>>,
    file: Option<Box<dyn DiskFile>>,
    seal: Option<Seal>,
    /// There are some if it adds to a file that a recovery would cut back.
    others: Option<Others>,
    /// There are some while the input since the checkpoint is replayed.
    repeats: Option<Repeats>,
    /// Encoded records.
    pending: Vec<u8>,
    /// Those that come before `pending`, and after `unsent`.
    overflow: Overflow,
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
            output: None,
            file: None,
            seal: None,
            others: None,
            repeats: None,
            overflow: Overflow::default(),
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

    fn written_path(&self) -> &Path {
        self.output.as_ref().map_or(&self.path, |output| output.written_path())
    }

    fn timeline(&self) -> Timeline {
        self.context.as_ref().map(|context| context.timeline).unwrap_or_default()
    }

    fn has_state(&self) -> bool {
        self.context.as_ref().is_some_and(|context| context.state.is_some())
    }

    fn warn(&self, kind: &'static str, message: impl FnOnce() -> String) {
        if let Some(context) = &self.context {
            context.reporter.warn(kind, message);
        }
    }

    /// Whether it adds to what an earlier run has written.
    fn keeps_contents(&self) -> bool {
        self.appends || self.timeline().is_fleeting
    }

    fn writes_lines(&self) -> bool {
        !self.is_gzip && !self.encoder.format().is_binary()
    }

    /// Checks that our records can follow what the file holds, and returns whether it holds anything.
    fn check_contents(&self) -> Result<bool> {
        let refuse = |cause: String| Err(Error::new(format!("cannot append to {}: {cause}", self.path.display())));
        let mut header = Vec::new();
        self.encoder.header(&mut header);
        let (is_gzip, opening) = match read_opening(self.written_path(), header.len() + CHUNK) {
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

    /// Hands what is pending to the file. On a full disk it may stay behind.
    fn send(&mut self, ends_member: bool) -> Result<()> {
        self.failed.clone().map_or(Ok(()), Err)?;
        let sent = self.write_in_order(ends_member);
        let may_wait = !self.is_stream && (self.has_state() || self.timeline().is_fleeting);
        match (sent, &self.context) {
            (Ok(()), _) => self.mend(),
            (Err(error), Some(Context { health, reporter, .. })) if may_wait && is_full(&error) => {
                self.degraded = true;
                if health.degrade(reporter.name(), "its disk is full") {
                    reporter.warn("held back", || format!("{}; its output waits for room", self.failure(&error)));
                }
            }
            (Err(error), _) => return Err(self.give_up(&error)),
        }
        Ok(())
    }

    fn write_in_order(&mut self, ends_member: bool) -> io::Result<()> {
        self.follow_rotation()?;
        self.write_unsent()?;
        while let Some(piece) = self.overflow.pop()? {
            self.pack_apart(piece)?;
            self.write_unsent()?;
        }
        self.pack(ends_member)?;
        self.write_unsent()
    }

    /// Keeps memory bounded while the disk is full. A run over files fails, since it can be made again.
    fn make_room(&mut self) -> Result<()> {
        while let Some(context) = self.context.as_ref().filter(|_| self.degraded && self.pending.len() >= MAX_PENDING) {
            if context.timeline.is_fleeting && self.overflow.push(&self.pending, context) {
                self.pending.clear();
            } else if context.timeline.is_fleeting && !context.leaving.load(SeqCst) {
                std::thread::sleep(RETRY_AFTER);
                self.send(false)?;
            } else {
                return Err(self.give_up(&io::Error::other("the disk is full")));
            }
        }
        Ok(())
    }

    /// Goes over to a new file if the one that is open has been renamed, removed or truncated.
    fn follow_rotation(&mut self) -> io::Result<()> {
        let (Some(output), Some(file)) = (&self.output, &self.file) else { return Ok(()) };
        if !output.has_moved() && file.size()? >= self.length {
            return Ok(());
        }
        if self.is_gzip {
            if let Some(member) = self.member.take() {
                self.unsent.extend(member.finish()?);
            }
            self.write_unsent()?;
        }
        if let (true, Some(file)) = (self.has_state(), &mut self.file) {
            file.sync()?;
        }
        let opening = match self.check_contents().map_err(io::Error::other).and_then(|has| self.open_at(None, has)) {
            Ok(opening) => opening,
            Err(error) if is_full(&error) => return Err(error),
            Err(error) => {
                self.warn("rotated", || {
                    format!("{} was rotated, and the old file is still written: {error}", self.path.display())
                });
                return Ok(());
            }
        };
        let waiting = std::mem::take(&mut self.unsent);
        let first = if waiting.is_empty() { &self.pending } else { &waiting };
        // On a full disk, the header for the last file may still be waiting.
        if !first.starts_with(&opening) {
            self.pack_apart(opening)?;
        }
        self.unsent.extend(waiting);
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
        if !self.degraded { Ok(()) } else { Err(self.failure(&io::Error::other("the disk is full"))) }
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

    /// Packs bytes that come before `pending`.
    fn pack_apart(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let later = std::mem::replace(&mut self.pending, bytes);
        let packed = self.pack(true);
        self.pending = later;
        packed
    }

    fn write_unsent(&mut self) -> io::Result<()> {
        let keeps_lines_whole = self.writes_lines() && !self.is_stream;
        let file = match &mut self.file {
            Some(file) => file,
            // Opening a pipe waits for its reader, so it is left to the sink's own thread.
            None => self.file.insert(Box::new(OpenOptions::new().write(true).open(&self.path)?)),
        };
        if self.unsent.is_empty() {
            return Ok(());
        }
        self.seal.as_mut().map_or(Ok(()), Seal::remove)?;
        let before = file.size()?;
        let mut stored = self.unsent.len();
        self.others.iter_mut().for_each(|others| others.note_write(before..before + stored as u64));
        let result = file.append(&self.unsent);
        if let Err(error) = &result {
            stored = stored.min(file.size()?.saturating_sub(before) as usize);
            // Room may be made by removing this file, and the next must not start with half a line.
            if stored > 0 && keeps_lines_whole && is_full(error) {
                stored = self.unsent[..stored].iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
                file.truncate(before + stored as u64)?;
            }
        }
        if let Some(others) = &mut self.others {
            others.note_length(file.size()?);
        }
        self.unsent.drain(..stored);
        self.length = before + stored as u64;
        result
    }

    fn disk(&self) -> &dyn Disk {
        self.context.as_ref().map_or(&RealDisk, |context| &*context.disk)
    }

    /// Opens the file, cut to `length` if that is given. Returns what must come before the first record.
    fn open_at(&mut self, length: Option<u64>, has_header: bool) -> io::Result<Vec<u8>> {
        let mut opening = Vec::new();
        if let Some(output) = &self.output {
            let mut file = output.open()?;
            let found = file.size()?;
            self.length = length.unwrap_or(found);
            let mut last = [b'\n'];
            if length.is_none() && found > 0 && self.writes_lines() {
                file.read_at(found - 1, &mut last)?;
            }
            if found > self.length {
                file.truncate(self.length)?;
            }
            self.others.iter_mut().for_each(|others| others.begin(self.length));
            opening.extend((last != [b'\n']).then_some(b'\n'));
            self.file = Some(file);
            self.synced = None;
        }
        if !has_header {
            self.encoder.header(&mut opening);
        }
        Ok(opening)
    }

    /// Starts writing after the first `length` bytes, or after all.
    fn start_at(&mut self, length: Option<u64>, has_header: bool) -> Result<()> {
        self.pending = self.open_at(length, has_header).map_err(|error| self.failure(&error))?;
        Ok(())
    }

    /// Starts after what has been written. Unless the user asked to append to this very file, one that cannot be continued is
    /// set aside, so that a network goes on after an edit or a crash.
    fn start_at_end(&mut self) -> Result<()> {
        let is_draft = self.written_path() != self.path;
        if !is_draft && self.holds_no_record() {
            return self.start_at(Some(0), false);
        }
        match self.check_contents() {
            Ok(has_header) => self.start_at(None, has_header),
            Err(cause) if self.appends || is_draft => Err(cause),
            Err(cause) => {
                let aside = rotation::set_aside(&self.path, self.disk()).map_err(|_| cause.clone())?;
                self.warn("set aside", || format!("{cause}; it is kept as {}", aside.display()));
                self.start_at(None, false)
            }
        }
    }

    /// Whether the file has at most the header, which a crash may have cut short and a power cut filled up with zeros.
    fn holds_no_record(&self) -> bool {
        let mut header = Vec::new();
        self.encoder.header(&mut header);
        if self.is_gzip {
            let mut member = GzEncoder::new(Vec::new(), Compression::default());
            header = member.write_all(&header).and_then(|()| member.finish()).unwrap_or_default();
        }
        let is_short = self.path.metadata().is_ok_and(|found| found.len() <= header.len() as u64);
        is_short
            && std::fs::read(&self.path).is_ok_and(|bytes| {
                let end = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
                header.starts_with(&bytes[..end])
            })
    }

    /// Whether it shares a file of lines with others, and those since the checkpoint will come again as they were.
    fn gets_same_lines_again(&self) -> bool {
        let timeline = self.timeline();
        if !self.writes_lines() {
            return false;
        }
        if !timeline.is_read_again {
            return timeline.is_live;
        }
        let is_edited = self.context.as_ref().is_some_and(|context| context.is_restart_edited);
        self.keeps_contents() && !timeline.is_live && !timeline.order_may_vary && !is_edited
    }

    /// Goes on from a checkpoint. What the file holds beyond it may be ours, or someone else's.
    fn recover(&mut self, output: &OutputFile, mark: Option<Mark>) -> Result<()> {
        let Some(mark) = mark else { return self.start_at_end() };
        output.resume_draft(|draft| mark.is_in(draft));
        let path = output.written_path();
        let is_in_place = mark.is_in(path);
        if !is_in_place {
            let name = self.path.display();
            self.warn("replaced", || {
                format!("{name} was removed or replaced since the state was saved; what it held is not written again")
            });
        }
        let was_closed = self.seal.as_ref().is_some_and(|seal| seal.is_at(mark));
        let is_replayed = self.gets_same_lines_again();
        match (is_in_place, was_closed, is_replayed) {
            (true, true, _) => {
                self.start_at(None, self.written_path().metadata().is_ok_and(|found| found.len() > 0))?
            }
            (true, false, true) if path.exists() => {
                let end = end_of_whole_lines(path, mark.length).map_err(|error| self.failure(&error))?;
                self.start_at(Some(end), true)?;
            }
            (true, false, _) => self.cut_back(mark.length).map_err(|error| self.failure(&error))?,
            (false, ..) => self.start_at_end()?,
        }
        if is_replayed && !was_closed {
            self.repeats = Some(Repeats::after(mark, path, self.length).map_err(|error| self.failure(&error))?);
        }
        Ok(())
    }

    /// Takes out what it has written beyond this length, and keeps what others have.
    fn cut_back(&mut self, length: u64) -> io::Result<()> {
        let others = self.others.as_ref().filter(|_| self.written_path().exists());
        let mut added = others.map_or(Ok(Vec::new()), |others| others.added_since(length, self.written_path()))?;
        if self.writes_lines() && added.last().is_some_and(|last| *last != b'\n') {
            added.push(b'\n');
        }
        self.pending = self.open_at(Some(length), true)?;
        if let Some(file) = self.file.as_mut().filter(|_| !added.is_empty()) {
            file.append(&added)?;
            self.length += added.len() as u64;
        }
        Ok(())
    }

    /// Deals with the records that have been added to `pending` from `start` on.
    fn take_pending(&mut self, start: usize) -> Result<()> {
        if let Some(repeats) = &mut self.repeats {
            let lines = self.pending.split_off(start);
            repeats.add_new(&lines, &mut self.pending).map_err(|error| self.give_up(&error))?;
        }
        if self.pending.len() >= CHUNK {
            self.send(false)?;
        }
        self.make_room()
    }

    fn sync(&mut self) -> io::Result<Option<Mark>> {
        let Some(file) = self.file.as_mut().filter(|_| !self.is_stream) else { return Ok(None) };
        let mark = Mark::of(&**file)?;
        self.length = mark.length;
        if self.synced != Some(mark) {
            file.sync()?;
            if let (Some(others), Some(before)) = (&mut self.others, self.synced) {
                others.forget_before(before.length);
            }
            if self.synced.replace(mark).is_none() {
                // A new file's name lives in its folder. Not every file system can sync one.
                match self.disk().sync_folder(folder_of(self.written_path())) {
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

impl OneFile for FileSink {
    fn write_encoded(&mut self, records: &[u8]) -> Result<()> {
        let start = self.pending.len();
        self.pending.extend_from_slice(records);
        self.take_pending(start)
    }

    fn position(&mut self) -> Result<Option<Mark>> {
        self.send_all()?;
        let mark = self.sync().map_err(|error| self.give_up(&error))?;
        match &self.repeats {
            Some(repeats) => repeats.reached().map(Some).map_err(|error| self.failure(&error)),
            None => Ok(mark),
        }
    }

    fn awaits_repeats(&self) -> bool {
        self.repeats.as_ref().is_some_and(|repeats| !repeats.is_used_up())
    }

    fn present_mark(&self) -> Mark {
        Mark::of_path(self.written_path())
    }

    fn lacks_room(&self) -> bool {
        self.degraded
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

    fn can_start_over(&self) -> bool {
        !self.appends && (self.file().is_some() || self.path == Path::new("/dev/null"))
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.context = Some(context.clone());
        self.is_stream = !check_writable(&self.path).map_err(|error| self.failure(&error))?;
        if self.is_stream {
            return Ok(());
        }
        self.output = Some(OutputFile::claim(context, &self.path).map_err(|error| self.failure(&error))?);
        // After a crash, and while the sink before it writes, the file may end in half a gzip member.
        let has_run = context.state.as_ref().is_some_and(|state| state.newest() > 0);
        let is_edit = context.changes.load(SeqCst) > 1;
        let may_be_torn = if is_edit { self.is_gzip } else { has_run };
        if self.appends && !may_be_torn && !self.holds_no_record() { self.check_contents().map(drop) } else { Ok(()) }
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let Some(output) = self.output.clone() else { return self.start_at(None, start != SinkStart::Fresh) };
        self.seal = self.context.as_ref().and_then(|context| Seal::of(&self.path, context));
        self.others = self.context.as_ref().and_then(|context| Others::of(&self.path, context));
        let needs_note = self.keeps_contents() && !self.gets_same_lines_again();
        self.others.take_if(|_| !needs_note).iter().for_each(Others::remove);
        match start {
            SinkStart::Recover(position) => self.recover(&output, postcard::from_bytes(position)?),
            SinkStart::Continue => {
                output.resume_draft(|_| !self.keeps_contents());
                self.start_at_end()
            }
            SinkStart::Fresh if self.keeps_contents() => self.start_at_end(),
            SinkStart::Fresh => {
                if !output.begin_draft().map_err(|error| self.failure(&error))? {
                    let name = self.path.display();
                    self.warn("in place", || format!("no file can be made beside {name}, so it is emptied now"));
                }
                self.start_at(Some(0), false)
            }
        }
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let start = self.pending.len();
        let Some(context) = &self.context else { return Ok(()) };
        self.encoder.encode_batch(batch, &mut self.pending, &context.reporter)?;
        self.take_pending(start)
    }

    fn is_behind(&self) -> bool {
        self.degraded
    }

    fn flush(&mut self) -> Result<()> {
        self.send(false)
    }

    /// A gzip member ends here, so that the file can be cut at this position.
    fn prepare(&mut self) -> Result<Vec<u8>> {
        // The first checkpoint of a run comes after the journal's replay, but not after all that is read again or is slow.
        let may_be_behind = self.timeline().is_read_again || self.timeline().may_lag;
        self.repeats.take_if(|repeats| !may_be_behind || repeats.is_used_up());
        Ok(postcard::to_stdvec(&self.position()?)?)
    }

    fn close(&mut self) -> Result<()> {
        self.send_all()?;
        if let (Some(seal), Some(mark)) = (&mut self.seal, self.synced.filter(|mark| mark.length == self.length)) {
            // Without it, the next run only takes this one for a crash.
            let _ = seal.set(mark);
        }
        Ok(())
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
