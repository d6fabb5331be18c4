//! A file that is still being written, followed across rotation by rename or truncation.

use super::log_file::{LogFile, Mark};
use super::rotation::{self, Rotated};
use crate::live::UnseenKeys;
use crate::{CHUNK, STEPS_IN_A_POLL};
use dsm_formats::{Ambiguity, Bookmark, Decoder, Reading, SharedHeader, Step};
use dsm_runtime::{Context, Error, Intake, Poll, Reporter, Result, Source};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// How often an idle file is looked at. Unlike inotify, this works on network shares too.
const INTERVAL: Duration = Duration::from_millis(200);

/// A file that is being read.
struct Tail {
    file: LogFile,
    /// A rotation has made it, so nothing is added to it.
    is_copy: bool,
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
    /// Feeds the decoder, and returns whether there was more.
    fn read(&mut self, chunk: &mut [u8]) -> io::Result<bool> {
        let bytes = self.file.read(chunk)?;
        if !bytes.is_empty() {
            self.decoder.feed(bytes);
        }
        Ok(!bytes.is_empty())
    }
}

fn open_at(rotated: &Rotated, mark: &Mark) -> Option<LogFile> {
    LogFile::open(&rotated.path, rotated.is_compressed).ok()?.at(mark)
}

/// The copy that a rotation has made of a log before it truncated that. An older copy may begin with the same header.
fn copy_of(truncated: &LogFile, log: &Path) -> Option<LogFile> {
    let mut newer = rotation::rotated(log).into_iter().filter(|copy| copy.changed > truncated.changed);
    let mut copy = newer.find_map(|copy| open_at(&copy, &truncated.mark))?;
    copy.seek(truncated.offset()).ok().map(|()| copy)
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

    fn tail_of(&self, file: LogFile) -> Tail {
        Tail { is_copy: file.is_compressed(), file, decoder: self.decoder() }
    }

    fn open_tail(&self, path: &Path, is_compressed: bool) -> Result<Option<Tail>> {
        match LogFile::open(path, is_compressed) {
            Ok(file) => Ok(Some(self.tail_of(file))),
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

    /// The rotated file to read after the one that has ended, if the log has been rotated more than once since.
    fn rotated_after(&self, ended: &LogFile) -> Option<Rotated> {
        if self.path.metadata().is_ok_and(|found| found.ino() == ended.inode) {
            return None;
        }
        let last_change = ended.metadata().ok()?.modified().ok()?;
        // Not every program that compresses a file keeps the time of its last change.
        let is_same = |rotated: &Rotated| {
            rotated.path.metadata().is_ok_and(|found| found.ino() == ended.inode)
                || open_at(rotated, &ended.mark).is_some_and(|mut file| file.read(&mut [0]).is_ok_and(<[u8]>::is_empty))
        };
        rotation::rotated(&self.path).into_iter().find(|rotated| rotated.changed > last_change && !is_same(rotated))
    }

    fn open_next(&self) -> Result<Option<Tail>> {
        match self.tail.as_ref().and_then(|tail| self.rotated_after(&tail.file)) {
            Some(rotated) => self.open_tail(&rotated.path, rotated.is_compressed),
            None => self.open_tail(&self.path, false),
        }
    }

    /// Feeds or ends the decoder, and returns whether it did.
    fn refill(&mut self, reporter: &Reporter) -> Result<bool> {
        let Some(tail) = self.tail.as_mut().filter(|_| !self.is_stopped) else { return Ok(false) };
        if !tail.file.is_intact() {
            let Some(copy) = copy_of(&tail.file, &self.path) else {
                tail.decoder.end();
                return Ok(true);
            };
            (tail.file, tail.is_copy) = (copy, true);
        }
        // A writer keeps to the renamed file until it writes to the new one. So look first, and read afterwards.
        let has_moved_on = self.path.metadata().is_ok_and(|found| found.ino() != tail.file.inode && found.len() > 0);
        self.chunk.resize(CHUNK, 0);
        match tail.read(&mut self.chunk) {
            Ok(false) if has_moved_on || tail.is_copy => tail.decoder.end(),
            Err(error) if tail.file.is_compressed() => {
                let log = self.path.display();
                reporter.warn("damaged", || format!("the rest of a compressed file of {log} cannot be read: {error}"));
                tail.decoder.end();
            }
            read => return read.map_err(|error| self.failure(&error)),
        }
        Ok(true)
    }
}

impl Source for Follow {
    fn open(&mut self, context: &Context) -> Result<()> {
        let name = self.path.display();
        if let Some(tail) = self.open_tail(&self.path, false)? {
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
            self.tail = self.open_tail(&self.path, false)?;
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
                Step::Starved if !self.refill(&context.reporter)? => {
                    intake.caught_up();
                    if self.is_stopped && Arc::strong_count(&self.handover) > 1 {
                        *self.handover.tail.lock() = self.tail.take();
                    }
                    return Ok(if self.is_stopped { Poll::Done } else { Poll::Idle });
                }
                Step::Starved | Step::Reject => {}
                Step::End => {
                    self.handover.header.forget();
                    self.tail = self.open_next()?;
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
            self.tail = self.open_tail(&self.path, false)?;
        }
        Ok(postcard::to_stdvec(
            &self.tail.as_ref().map(|tail| (tail.file.inode, &tail.file.mark, tail.decoder.bookmark())),
        )?)
    }

    /// The file may have been renamed since, so its folder is searched for it.
    fn seek(&mut self, position: &[u8]) -> Result<()> {
        let saved: Option<(u64, Mark, Bookmark)> = postcard::from_bytes(position)?;
        let Some((inode, mark, bookmark)) = saved else { return Ok(()) };
        let folder = self.path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        let siblings = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths = std::iter::once(self.path.clone()).chain(siblings);
        let renamed = paths.find(|path| path.metadata().is_ok_and(|found| found.is_file() && found.ino() == inode));
        // In a copy of the folder, that number may be another file's. A rotation may also copy the file, or compress it.
        let rotated = rotation::rotated(&self.path);
        let is_compressed =
            |path: &Path| rotated.iter().any(|file| file.is_compressed && file.path.file_name() == path.file_name());
        let copies = rotated.iter().rev().map(|file| file.path.clone());
        self.tail = None;
        for path in renamed.into_iter().chain([self.path.clone()]).chain(copies) {
            if self.tail.is_none() {
                let file = self.open_tail(&path, is_compressed(&path))?.and_then(|tail| tail.file.at(&mark));
                self.tail = file.map(|file| self.tail_of(file));
            }
        }
        if let Some(tail) = &mut self.tail {
            let offset = tail.decoder.resume(bookmark, true)?;
            tail.file.seek(offset).map_err(|error| self.failure(&error))?;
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
