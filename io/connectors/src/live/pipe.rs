//! Standard input, named pipes and devices: inputs that make their reader wait, and cannot be read twice.

use super::UnseenKeys;
use crate::{CHUNK, GZIP_MAGIC, STEPS_IN_A_POLL};
use dsm_formats::{Ambiguity, Decoder, Reading, SharedHeader, Step};
use dsm_runtime::{Context, Error, Intake, Poll, Result, Source, Waker};
use flate2::read::MultiGzDecoder;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};

pub(crate) const STANDARD_INPUT: &str = "/dev/stdin";
/// How many chunks may wait. A full queue slows the writer.
const QUEUED_CHUNKS: usize = 4;

/// The reading end of a pipe's thread. An empty chunk is the end of the input.
struct Feed {
    chunks: Receiver<io::Result<Vec<u8>>>,
    waker: Arc<Mutex<Waker>>,
    /// The last source's decoder, which knows the header and may hold half a record.
    decoder: Option<Decoder>,
}

/// The pipes that have a thread: each with its feed, or none while a source holds that. A thread cannot be called back from
/// a read, so it outlives its source, and the source that replaces that one takes it over.
#[derive(Default)]
struct Feeds(Mutex<HashMap<PathBuf, Option<Feed>>>);

/// Each pipe's header, which every open source of that pipe holds as a token.
#[derive(Default)]
struct Headers(Mutex<HashMap<PathBuf, Arc<SharedHeader>>>);

pub(crate) struct Pipe {
    reading: Arc<Reading>,
    header: Arc<SharedHeader>,
    path: PathBuf,
    name: String,
    decoder: Decoder,
    context: Option<Context>,
    feed: Option<Feed>,
    ambiguity: Option<Ambiguity>,
    warned_of_ambiguity: bool,
    unseen_keys: UnseenKeys,
    /// Once it has been stopped, how many more chunks may have been read by then.
    chunks_left: Option<usize>,
}

impl Pipe {
    pub fn standard_input(reading: &Arc<Reading>) -> Self {
        Self::named(Path::new(STANDARD_INPUT), "stdin".into(), reading)
    }

    pub fn named(path: &Path, name: String, reading: &Arc<Reading>) -> Self {
        let decoder = Decoder::new(reading, &name);
        Self {
            reading: reading.clone(),
            header: Arc::default(),
            path: path.into(),
            name,
            decoder,
            context: None,
            feed: None,
            ambiguity: None,
            warned_of_ambiguity: false,
            unseen_keys: UnseenKeys::default(),
            chunks_left: None,
        }
    }

    /// Takes the feed at the first poll and not in `open`, since a change that is refused must consume nothing.
    fn take_feed(&self, context: &Context) -> Result<Feed> {
        let feed = match context.services.get::<Feeds>().0.lock().insert(self.path.clone(), None) {
            Some(Some(feed)) => feed,
            Some(None) => {
                return Err(Error::new(format!(
                    "{} can have only one `in`; a stream can feed any number of operators",
                    self.name
                )));
            }
            None => {
                let (sender, chunks) = sync_channel(QUEUED_CHUNKS);
                let path = self.path.clone();
                let waker = Arc::new(Mutex::new(context.waker.clone()));
                let feed = Feed { chunks, waker: waker.clone(), decoder: None };
                let thread = std::thread::Builder::new().name("pipe".into());
                thread
                    .spawn(move || pump(&path, &sender, &waker))
                    .map_err(|error| Error::io("cannot start a thread", &error))?;
                feed
            }
        };
        *feed.waker.lock() = context.waker.clone();
        Ok(feed)
    }

    fn return_feed(&mut self) {
        if let (Some(mut feed), Some(context)) = (self.feed.take(), &self.context) {
            feed.decoder = Some(std::mem::replace(&mut self.decoder, Decoder::new(&self.reading, &self.name)));
            context.services.get::<Feeds>().0.lock().insert(self.path.clone(), Some(feed));
        }
    }

    /// Feeds the decoder a chunk, and returns whether there was one.
    fn receive(&mut self) -> Result<bool> {
        let Some(feed) = self.feed.as_ref().filter(|_| self.chunks_left != Some(0)) else { return Ok(false) };
        self.chunks_left = self.chunks_left.map(|left| left - 1);
        match feed.chunks.try_recv() {
            Ok(Ok(chunk)) if !chunk.is_empty() => self.decoder.feed(&chunk),
            Ok(Ok(_)) | Err(TryRecvError::Disconnected) => self.decoder.end(),
            Ok(Err(error)) => return Err(Error::io(format!("cannot read {}", self.name), &error)),
            Err(TryRecvError::Empty) => return Ok(false),
        }
        Ok(true)
    }

    fn wait(&mut self, context: &Context) -> Result<Poll> {
        let name = &self.name;
        if self.chunks_left.is_none() {
            if self.ambiguity.is_some() && !std::mem::replace(&mut self.warned_of_ambiguity, true) {
                let message = || {
                    format!("{name}: records wait for a date that tells day from month; `time_format` says it at once")
                };
                context.reporter.warn("doubtful", message);
            }
            return Ok(Poll::Idle);
        }
        // Besides this source and the table of headers, only a source that replaces this one holds the token.
        let has_successor = Arc::strong_count(&self.header) > 2;
        if let Some(ambiguity) = self.ambiguity.filter(|_| !has_successor) {
            self.decoder.settle(ambiguity, self.decoder.conventions())?;
        }
        if self.decoder.has_rest() && !has_successor {
            context
                .reporter
                .warn("unfinished", || format!("{name}: stopped in the middle of a record, which is left out"));
        }
        self.return_feed();
        Ok(Poll::Done)
    }
}

impl Source for Pipe {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.header = context.services.get::<Headers>().0.lock().entry(self.path.clone()).or_default().clone();
        self.decoder.check_header(&self.header)?;
        self.context = Some(context.clone());
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some(context) = self.context.clone() else { return Ok(Poll::Done) };
        if self.feed.is_none() && self.chunks_left.is_none() {
            if let Some(old) = self.feed.insert(self.take_feed(&context)?).decoder.take() {
                self.decoder.succeed(old)?;
            }
            intake.status(true);
        }
        for _ in 0..STEPS_IN_A_POLL {
            let step = match self.ambiguity {
                Some(ambiguity) if !self.decoder.settle_in_stream(ambiguity)? => Step::Starved,
                _ => {
                    self.ambiguity = None;
                    self.decoder.step()?
                }
            };
            self.decoder.report(step, intake, &context.reporter)?;
            if step == Step::Starved {
                self.decoder.share_header(&self.header);
            }
            match step {
                Step::Tuple | Step::Flawed => {
                    intake.admit(self.decoder.tuple(), || self.decoder.origin())?;
                    self.decoder.admit_alike(intake, i64::MAX);
                    self.unseen_keys.note(&self.decoder, &context.reporter);
                }
                Step::Ambiguity(ambiguity) => self.ambiguity = Some(ambiguity),
                Step::Starved if !self.receive()? => return self.wait(&context),
                Step::Starved | Step::Reject => {}
                Step::End => {
                    self.unseen_keys = UnseenKeys::Settled;
                    return self.decoder.verdict().map(|()| Poll::Done);
                }
            }
            if intake.is_full() {
                break;
            }
        }
        self.decoder.share_header(&self.header);
        Ok(Poll::More)
    }

    /// Each run has a pipe of its own.
    fn has_more(&self) -> bool {
        true
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.chunks_left.get_or_insert(QUEUED_CHUNKS + 1);
        true
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.return_feed();
    }
}

/// Sends the input as it arrives, until it ends or the manager has gone.
fn pump(path: &Path, sender: &SyncSender<io::Result<Vec<u8>>>, waker: &Mutex<Waker>) {
    let send = |chunk| sender.send(chunk).map(|()| waker.lock().wake()).is_ok();
    let mut input = match open(path) {
        Ok(input) => input,
        Err(error) => {
            send(Err(error));
            return;
        }
    };
    let mut chunk = vec![0; CHUNK];
    loop {
        let result = input.read(&mut chunk);
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
            continue;
        }
        let is_last = !matches!(result, Ok(1..));
        if !send(result.map(|size| chunk[..size].to_vec())) || is_last {
            return;
        }
    }
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let input: Box<dyn Read> =
        if path == Path::new(STANDARD_INPUT) { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut input = BufReader::new(input);
    let mut opening = Vec::new();
    // Only a first byte that could be gzip's is worth waiting for a second.
    match input.fill_buf()?.first() {
        None => return Ok(Box::new(io::empty())),
        Some(&first) if first == GZIP_MAGIC[0] => drop(input.by_ref().take(2).read_to_end(&mut opening)?),
        Some(_) => {}
    }
    let is_gzip = opening == GZIP_MAGIC;
    let input = io::Cursor::new(opening).chain(input);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) })
}
