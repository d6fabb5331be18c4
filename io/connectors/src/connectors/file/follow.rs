//! A file that is still being written, followed across rotation by rename or truncation.

use super::rotation;
use crate::live::UnseenKeys;
use crate::{CHUNK, STEPS_IN_A_POLL};
use dsm_formats::{Ambiguity, Bookmark, Decoder, Reading, SharedHeader, Step};
use dsm_runtime::{Context, Error, Intake, Poll, Result, Source};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// How often an idle file is looked at. Unlike inotify, this works on network shares too.
const INTERVAL: Duration = Duration::from_millis(200);
/// How many of the last bytes are compared, to notice a file that was truncated and has grown again.
const MARK: usize = 256;

/// A file that is being read.
struct Tail {
    file: File,
    inode: u64,
    offset: u64,
    /// An offset, and the bytes before it.
    mark: (u64, Vec<u8>),
    decoder: Decoder,
}

/// What a source shares with the one that replaces it.
#[derive(Default)]
struct Handover {
    /// Left here once it has stopped.
    tail: Mutex<Option<Tail>>,
    header: SharedHeader,
}

#[derive(Default)]
struct Handovers(Mutex<HashMap<(String, PathBuf), Weak<Handover>>>);

pub(crate) struct Follow {
    path: PathBuf,
    reading: Arc<Reading>,
    context: Option<Context>,
    handover: Arc<Handover>,
    tail: Option<Tail>,
    ambiguity: Option<Ambiguity>,
    unseen_keys: UnseenKeys,
    chunk: Vec<u8>,
    is_there: Option<bool>,
    is_stopped: bool,
    /// Dropping it ends the thread that wakes this source.
    ticker: Option<Sender<()>>,
}

impl Tail {
    fn is_intact(&self) -> bool {
        let (end, bytes) = &self.mark;
        let found = &mut [0; MARK][..bytes.len().min(MARK)];
        self.file.read_exact_at(found, end.saturating_sub(bytes.len() as u64)).is_ok() && *found == **bytes
    }

    /// Feeds the decoder, and returns whether there was more.
    fn read(&mut self, chunk: &mut [u8]) -> io::Result<bool> {
        let size = self.file.read_at(chunk, self.offset)?;
        if size > 0 {
            self.decoder.feed(&chunk[..size]);
            self.offset += size as u64;
            self.mark.0 = self.offset;
            self.mark.1.clear();
            self.mark.1.resize(self.offset.min(MARK as u64) as usize, 0);
            let start = self.offset - self.mark.1.len() as u64;
            // If it has just been truncated, the mark stays wrong, which says so.
            let _ = self.file.read_exact_at(&mut self.mark.1, start);
        }
        Ok(size > 0)
    }
}

impl Follow {
    pub fn new(path: PathBuf, reading: Arc<Reading>) -> Self {
        let (handover, chunk) = Default::default();
        Self {
            path,
            reading,
            handover,
            chunk,
            context: None,
            tail: None,
            ambiguity: None,
            unseen_keys: UnseenKeys::default(),
            is_there: None,
            is_stopped: false,
            ticker: None,
        }
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::io(format!("cannot follow {}", self.path.display()), error)
    }

    fn decoder(&self) -> Decoder {
        Decoder::new(&self.reading, &self.path.to_string_lossy())
    }

    fn open_tail(&self, path: &Path) -> Result<Option<Tail>> {
        let opened = path.metadata().and_then(|found| {
            let file = if found.is_file() { File::open(path)? } else { Err(io::Error::other("it is no plain file"))? };
            Ok((file.metadata()?.ino(), file))
        });
        match opened {
            Ok((inode, file)) => {
                Ok(Some(Tail { file, inode, offset: 0, mark: (0, Vec::new()), decoder: self.decoder() }))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failure(&error)),
        }
    }

    /// Reads as far as the first record, reporting nothing, so that a header that does not fit is refused at once.
    fn probe(&self, mut tail: Tail) -> Result<()> {
        let mut chunk = vec![0; CHUNK];
        while tail.decoder.step()? == Step::Starved && tail.read(&mut chunk).map_err(|error| self.failure(&error))? {}
        Ok(())
    }

    /// Goes on from the source that this one replaces, which has stopped by the first poll.
    fn take_over(&mut self) -> Result<()> {
        let left = self.handover.tail.lock().take();
        if let Some(mut tail) = left {
            let old = std::mem::replace(&mut tail.decoder, self.decoder());
            tail.decoder.succeed(old)?;
            self.tail = Some(tail);
        }
        Ok(())
    }

    /// The file to read after the one that has ended. The log may have been rotated more than once since.
    fn next_file(&self) -> PathBuf {
        let ended = self.tail.as_ref().and_then(|tail| tail.file.metadata().ok());
        let renamed = ended.filter(|ended| !self.path.metadata().is_ok_and(|found| found.ino() == ended.ino()));
        let next = renamed.and_then(|renamed| {
            let last_change = renamed.modified().ok()?;
            let is_other = |path: &Path| path.metadata().is_ok_and(|found| found.ino() != renamed.ino());
            rotation::rotated(&self.path).into_iter().find(|(changed, path)| *changed > last_change && is_other(path))
        });
        next.map_or_else(|| self.path.clone(), |(_, path)| path)
    }

    /// Feeds or ends the decoder, and returns whether it did.
    fn refill(&mut self) -> Result<bool> {
        let Some(tail) = self.tail.as_mut().filter(|_| !self.is_stopped) else { return Ok(false) };
        // A writer keeps to the renamed file until it writes to the new one. So look first, and read afterwards.
        let has_moved_on = self.path.metadata().is_ok_and(|found| found.ino() != tail.inode && found.len() > 0);
        self.chunk.resize(CHUNK, 0);
        let is_intact = tail.is_intact();
        match if is_intact { tail.read(&mut self.chunk) } else { Ok(false) } {
            Ok(false) if has_moved_on || !is_intact => {
                tail.decoder.end();
                Ok(true)
            }
            read => read.map_err(|error| self.failure(&error)),
        }
    }
}

impl Source for Follow {
    fn open(&mut self, context: &Context) -> Result<()> {
        let name = self.path.display();
        if let Some(tail) = self.open_tail(&self.path)? {
            self.probe(tail)?;
        } else {
            if name.to_string().contains(['*', '?']) {
                return Err(Error::new(format!("cannot follow {name}: `follow` takes one file, not a glob")));
            }
            context.reporter.warn("missing", || format!("{name} does not exist yet; waiting for it"));
        }
        let handovers = context.services.get::<Handovers>();
        let mut handovers = handovers.0.lock();
        handovers.retain(|_, handover| handover.strong_count() > 0);
        let handover = handovers.entry((context.reporter.name().into(), self.path.clone())).or_default();
        self.handover = handover.upgrade().unwrap_or_default();
        *handover = Arc::downgrade(&self.handover);
        self.decoder().check_header(&self.handover.header)?;
        let (ticker, ticks) = channel();
        let waker = context.waker.clone();
        let tick = move || {
            while ticks.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                waker.wake();
            }
        };
        std::thread::Builder::new().name("follow".into()).spawn(tick).map_err(|error| self.failure(&error))?;
        (self.ticker, self.context) = (Some(ticker), Some(context.clone()));
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some(context) = self.context.clone() else { return Ok(Poll::Done) };
        self.take_over()?;
        intake.were_kept(intake.is_catching_up());
        if self.tail.is_none() && !self.is_stopped {
            self.tail = self.open_tail(&self.path)?;
        }
        let is_there = self.path.metadata().is_ok_and(|found| found.is_file());
        if self.is_there.replace(is_there) != Some(is_there) {
            intake.status(is_there);
        }
        for _ in 0..STEPS_IN_A_POLL {
            let Some(Tail { decoder, .. }) = &mut self.tail else {
                intake.caught_up();
                return Ok(Poll::Idle);
            };
            let step = match self.ambiguity {
                Some(ambiguity) if !decoder.settle_in_stream(ambiguity)? => Step::Starved,
                _ => {
                    self.ambiguity = None;
                    decoder.step()?
                }
            };
            decoder.report(step, intake, &context.reporter)?;
            if step == Step::Starved {
                decoder.share_header(&self.handover.header);
            }
            match step {
                Step::Tuple | Step::Flawed => {
                    intake.admit(decoder.tuple(), || decoder.origin())?;
                    self.unseen_keys.note(decoder, &context.reporter);
                }
                Step::Ambiguity(ambiguity) => self.ambiguity = Some(ambiguity),
                Step::Starved if !self.refill()? => {
                    intake.caught_up();
                    if self.is_stopped && Arc::strong_count(&self.handover) > 1 {
                        *self.handover.tail.lock() = self.tail.take();
                    }
                    return Ok(if self.is_stopped { Poll::Done } else { Poll::Idle });
                }
                Step::Starved | Step::Reject => {}
                Step::End => {
                    self.handover.header.forget();
                    self.tail = self.open_tail(&self.next_file())?;
                }
            }
            if intake.is_full() {
                break;
            }
        }
        self.tail.iter().for_each(|tail| tail.decoder.share_header(&self.handover.header));
        Ok(Poll::More)
    }

    /// What was added to the file during a downtime is as old as that.
    fn peer_keeps_input(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.is_stopped = true;
        true
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        self.take_over()?;
        // A checkpoint from before the first poll must name the file too, or a rotation would hide it from the next run.
        if self.tail.is_none() && !self.is_stopped {
            self.tail = self.open_tail(&self.path)?;
        }
        Ok(postcard::to_stdvec(&self.tail.as_ref().map(|tail| (tail.inode, &tail.mark, tail.decoder.bookmark())))?)
    }

    /// The file may have been renamed since, so its folder is searched for it.
    fn seek(&mut self, position: &[u8]) -> Result<()> {
        let saved: Option<(u64, (u64, Vec<u8>), Bookmark)> = postcard::from_bytes(position)?;
        let Some((inode, mark, bookmark)) = saved else { return Ok(()) };
        let folder = self.path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        let siblings = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths = std::iter::once(self.path.clone()).chain(siblings);
        let renamed = paths.find(|path| path.metadata().is_ok_and(|found| found.is_file() && found.ino() == inode));
        // In a copy of the folder, that number may be another file's. A rotation may also copy the file and truncate it.
        let copies = rotation::rotated(&self.path).into_iter().rev().map(|(_, path)| path);
        self.tail = None;
        for path in renamed.into_iter().chain([self.path.clone()]).chain(copies) {
            if self.tail.is_none() {
                self.tail =
                    self.open_tail(&path)?.map(|tail| Tail { mark: mark.clone(), ..tail }).filter(Tail::is_intact);
            }
        }
        if let Some(tail) = &mut self.tail {
            tail.offset = tail.decoder.resume(bookmark, true)?;
        } else if let Some(context) = &self.context {
            let message = || format!("{} has been replaced, and is read from its start", self.path.display());
            context.reporter.warn("replaced", message);
        }
        Ok(())
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }
}
