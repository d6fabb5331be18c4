//! Writes a Parquet file, and brings it back in line with a checkpoint after a crash.

use super::super::files::hash;
use super::super::mark::Mark;
use super::super::one_file::{OneFile, check_writable};
use super::super::overflow::Overflow;
use super::super::rotation;
use super::appender::{Appender, Version};
use super::failure::guarded;
use super::layout::{GROUP_BYTES, Layout};
use dsm_runtime::disk::{folder_of, is_full};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Error, OutputFile, Result, Schema, Sink, SinkStart};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// The limits of the pause between two footers. Within them it is a millisecond for each byte of a footer, which bounds the wear.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How many bytes of tuples gather for a file that is one of many.
const THRIFTY_BYTES: usize = 512 << 10;
/// How often a sink that can hold no more looks for room.
const RETRY_AFTER: Duration = Duration::from_millis(250);

struct Claim {
    context: Context,
    output: Arc<OutputFile>,
    layout: Layout,
}

pub(in super::super) struct ParquetSink {
    path: PathBuf,
    schema: Schema,
    appends: bool,
    max_pending: usize,
    claim: Option<Claim>,
    appender: Option<Appender>,
    /// The tuples that wait are these, then the overflow, then `pending`.
    oldest: Option<Vec<u8>>,
    overflow: Overflow,
    pending: Vec<u8>,
    /// When rows may next be made readable.
    due: Instant,
    /// The rows that are known to be on the disk.
    synced: Option<u64>,
    /// It has told health that its disk is full.
    degraded: bool,
    failed: Option<Error>,
}

impl ParquetSink {
    pub fn new(path: PathBuf, schema: &Schema, appends: bool) -> Self {
        Self {
            path,
            schema: schema.clone(),
            appends,
            max_pending: GROUP_BYTES,
            claim: None,
            appender: None,
            oldest: None,
            overflow: Overflow::default(),
            pending: Vec::new(),
            due: Instant::now(),
            synced: None,
            degraded: false,
            failed: None,
        }
    }

    /// Makes it hold little in memory.
    pub fn thrifty(mut self) -> Self {
        self.max_pending = THRIFTY_BYTES;
        self
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::io(format_args!("cannot write {}", self.path.display()), error)
    }

    fn claim(&self) -> io::Result<&Claim> {
        self.claim.as_ref().ok_or_else(|| io::Error::other("it is not open"))
    }

    fn is_fleeting(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.context.timeline.is_fleeting)
    }

    /// Whether it adds to what an earlier run has written.
    fn keeps_contents(&self) -> bool {
        self.appends || self.is_fleeting()
    }

    /// The version after which its rows can follow.
    fn version_to_continue(&self) -> io::Result<Option<Version>> {
        let Claim { output, layout, .. } = self.claim()?;
        match Version::latest(output.written_path())? {
            Some(version) if !layout.matches(&version.schema) => {
                let names: Vec<&str> = version.schema.root_schema().get_fields().iter().map(|it| it.name()).collect();
                let cause = format!("its columns, `{}`, differ from the stream's in names or types", names.join(", "));
                Err(io::Error::new(io::ErrorKind::InvalidData, cause))
            }
            version => Ok(version),
        }
    }

    fn start_after(&mut self, version: Option<Version>, owner: Option<u32>) -> io::Result<&mut Appender> {
        let Claim { context, output, layout } = self.claim()?;
        let state = context.state.as_ref().and_then(|state| state.path().canonicalize().ok());
        let own = state.map_or(0, |path| hash(path.as_os_str().as_encoded_bytes()) as u32);
        let appender = Appender::open(output.clone(), layout.clone(), version, owner.unwrap_or(own))?;
        self.synced = None;
        Ok(self.appender.insert(appender))
    }

    /// Goes on after what the file holds. Unless the user asked to append to this very file, one that cannot be continued is
    /// set aside, so that a live network goes on after an edit.
    fn start_appending(&mut self) -> io::Result<()> {
        let Claim { context, output, .. } = self.claim()?;
        let version = match self.version_to_continue() {
            Err(_) if Version::latest(output.written_path()).is_ok_and(|it| it.is_some_and(|it| it.rows() == 0)) => {
                None
            }
            Err(cause) if !self.appends && cause.raw_os_error().is_none() => {
                let aside = rotation::set_aside(output.written_path(), &*context.disk)?;
                let name = self.path.display();
                context.reporter.warn("set aside", || {
                    format!("cannot append to {name}: {cause}; it is kept as {}", aside.display())
                });
                None
            }
            version => version?,
        };
        self.start_after(version, None).map(drop)
    }

    fn start_fresh(&mut self) -> io::Result<()> {
        let Claim { context, output, .. } = self.claim()?;
        if !output.begin_draft()? {
            let name = self.path.display();
            context.reporter.warn("in place", || format!("no file can be made beside {name}, so it is emptied now"));
        }
        self.start_after(None, None).map(drop)
    }

    /// Takes back the rows since a checkpoint, unless someone else has written the file since.
    fn recover(&mut self, mark: Mark) -> io::Result<()> {
        let (rows, owner) = mark.rows_and_owner();
        let is_ours = |version: &Version| version.owner == Some(owner) && version.rows() >= rows;
        let Claim { context, output, .. } = self.claim()?;
        output.resume_draft(|draft| Version::latest(draft).is_ok_and(|version| version.as_ref().is_some_and(is_ours)));
        match self.version_to_continue().ok().flatten() {
            Some(latest) if is_ours(&latest) => {
                let version = latest.back_to(output.written_path(), rows)?;
                self.start_after(Some(version), Some(owner))?.cut_to(rows)
            }
            other => {
                if other.map_or(0, |version| version.rows()) != rows {
                    let name = self.path.display();
                    context.reporter.warn("replaced", || {
                        format!("{name} was removed or replaced since the state was saved; what it held is not written again")
                    });
                }
                self.start_appending()
            }
        }
    }

    fn is_readable(&self) -> bool {
        !self.degraded && self.pending.is_empty() && self.appender.as_ref().is_none_or(|it| it.footer_bytes().is_some())
    }

    /// Writes all that waits. On a full disk it may stay behind.
    fn send(&mut self, with_footer: bool) -> Result<()> {
        self.failed.clone().map_or(Ok(()), Err)?;
        let sent = self.write_in_order(with_footer);
        let Some(Claim { context, .. }) = &self.claim else { return Ok(()) };
        let Context { health, reporter, state, .. } = context;
        match sent {
            Ok(()) => self.mend(),
            Err(error) if is_full(&error) && (state.is_some() || self.is_fleeting()) => {
                self.degraded = true;
                if health.degrade(reporter.name(), "its disk is full") {
                    reporter.warn("held back", || format!("{}; its output waits for room", self.failure(&error)));
                }
            }
            Err(error) => return Err(self.give_up(&error)),
        }
        Ok(())
    }

    fn write_in_order(&mut self, with_footer: bool) -> io::Result<()> {
        if self.appender.as_ref().map_or(Ok(false), Appender::is_disturbed)? {
            self.start_appending()?;
        }
        let (Some(appender), Some(Claim { context, .. })) = (&mut self.appender, &self.claim) else { return Ok(()) };
        while let Some(tuples) = self.oldest.take().map_or_else(|| self.overflow.pop(), |it| Ok(Some(it)))? {
            appender.append(self.oldest.insert(tuples), true)?;
            self.oldest = None;
        }
        if !self.pending.is_empty() || appender.footer_bytes().is_none() {
            appender.append(&self.pending, with_footer)?;
            self.pending.clear();
        }
        let pause = Duration::from_millis(appender.footer_bytes().unwrap_or(0));
        self.due = Instant::now() + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        appender.compact(&*context.disk, false)
    }

    /// Makes all rows readable, or fails.
    fn send_all(&mut self) -> Result<()> {
        self.send(true)?;
        if self.degraded { Err(self.failure(&io::Error::other("the disk is full"))) } else { Ok(()) }
    }

    /// Keeps memory bounded while the disk is full. A run over files fails, since it can be made again.
    fn make_room(&mut self) -> Result<()> {
        while let Some(Claim { context, .. }) = self.claim.as_ref().filter(|_| self.pending.len() >= self.max_pending) {
            if self.is_fleeting() && self.overflow.push(&self.pending, context) {
                self.pending.clear();
            } else if self.is_fleeting() && !context.leaving.load(SeqCst) {
                std::thread::sleep(RETRY_AFTER);
                self.send(true)?;
            } else {
                return Err(self.give_up(&io::Error::other("the disk is full")));
            }
        }
        Ok(())
    }

    fn mend(&mut self) {
        if let (true, Some(Claim { context, .. })) = (std::mem::take(&mut self.degraded), &self.claim) {
            context.health.mend(context.reporter.name());
        }
    }

    /// What the file holds is no longer known, so no later checkpoint may vouch for it.
    fn give_up(&mut self, error: &io::Error) -> Error {
        self.failed.insert(self.failure(error)).clone()
    }

    fn sync(&mut self) -> io::Result<()> {
        let (Some(appender), Some(claim)) = (&mut self.appender, &self.claim) else { return Ok(()) };
        if self.synced != Some(appender.rows()) {
            appender.sync()?;
            if self.synced.replace(appender.rows()).is_none() {
                // A new file's name lives in its folder. Not every file system can sync one.
                let _ = claim.context.disk.sync_folder(folder_of(claim.output.written_path()));
            }
        }
        Ok(())
    }
}

impl OneFile for ParquetSink {
    fn write_encoded(&mut self, tuples: &[u8]) -> Result<()> {
        self.pending.extend_from_slice(tuples);
        if !self.is_fleeting() {
            // A run over files makes whole row groups, until it falls silent.
            self.due = Instant::now() + SHORTEST_PAUSE;
        }
        if self.pending.len() >= self.max_pending || Instant::now() >= self.due {
            self.send(self.keeps_contents())?;
        }
        self.make_room()
    }

    fn present_mark(&self) -> Mark {
        self.appender.as_ref().map(|it| Mark::of_rows(it.rows(), it.owner)).unwrap_or_default()
    }

    fn position(&mut self) -> Result<Option<Mark>> {
        self.send_all()?;
        self.sync().map_err(|error| self.give_up(&error))?;
        Ok(Some(self.present_mark()))
    }

    fn lacks_room(&self) -> bool {
        self.degraded
    }
}

impl Drop for ParquetSink {
    fn drop(&mut self) {
        self.mend();
    }
}

impl Sink for ParquetSink {
    fn file(&self) -> Option<PathBuf> {
        Some(self.path.clone())
    }

    fn can_start_over(&self) -> bool {
        !self.appends
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let claim = || {
            if !check_writable(&self.path)? {
                return Err(io::Error::other("Parquet needs a plain file, and this is a pipe or a device"));
            }
            let layout = guarded(|| Layout::new(&self.schema))?;
            Ok(Claim { context: context.clone(), output: OutputFile::claim(context, &self.path)?, layout })
        };
        self.claim = Some(claim().map_err(|error| self.failure(&error))?);
        if !self.is_fleeting() {
            self.due += SHORTEST_PAUSE;
        }
        match self.appends.then(|| self.version_to_continue()) {
            Some(Err(error)) => Err(Error::io(format_args!("cannot append to {}", self.path.display()), &error)),
            _ => Ok(()),
        }
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let started = match start {
            SinkStart::Recover(position) => {
                self.recover(postcard::from_bytes::<Option<Mark>>(position)?.unwrap_or_default())
            }
            SinkStart::Continue => {
                self.claim.iter().for_each(|claim| claim.output.resume_draft(|_| !self.keeps_contents()));
                self.start_appending()
            }
            SinkStart::Fresh if self.keeps_contents() => self.start_appending(),
            SinkStart::Fresh => self.start_fresh(),
        };
        started.map_err(|error| self.failure(&error))
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.write_encoded(batch.bytes())
    }

    fn is_behind(&self) -> bool {
        !self.is_readable()
    }

    fn flush(&mut self) -> Result<()> {
        if !self.is_readable() && Instant::now() >= self.due { self.send(true) } else { Ok(()) }
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.position()?)?)
    }

    fn close(&mut self) -> Result<()> {
        self.send_all()?;
        let (Some(appender), Some(claim)) = (&mut self.appender, &self.claim) else { return Ok(()) };
        appender.compact(&*claim.context.disk, true).map_err(|error| self.failure(&error))
    }
}
