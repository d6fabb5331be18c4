//! One file, or a glob's files merged by `ts`.
//!
//! `open` looks at each file up to its first tuple. A file is then read only from when the merge reaches that stamp until
//! its end, so a folder of daily files has one reader at a time.

use super::mark::Mark;
use super::reader::FileReader;
use crate::STEPS_IN_A_POLL;
use dsm_formats::{Ambiguity, Bookmark, Columns, Conventions, Decoder, Reading, Step};
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{Context, Error, Intake, Poll, Reporter, Result, Source};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

/// Readers beyond this many are thrifty.
const MAX_DESCRIPTORS: usize = 32;
/// How many records are searched for a number that shows the decimal mark.
const MAX_LOOKAHEAD: usize = 100_000;

struct Entry {
    path: PathBuf,
    mark: Mark,
    /// A checksum of its first tuple, to tell it from a later file of the same name.
    signature: u32,
    /// The choices made so far about ambiguous values.
    conventions: Conventions,
    is_done: bool,
}

struct Active {
    reader: FileReader,
    head: Head,
    /// Where the file had ended, if it has grown since and nothing more has been read.
    old_end: Option<Mark>,
}

/// The tuple that a file offers to the merge.
#[derive(Serialize, Deserialize)]
enum Head {
    Taken,
    InDecoder,
    Saved(Vec<u8>, Origin),
}

/// A file that has been started, in a saved position.
#[derive(Serialize, Deserialize)]
struct Started {
    /// A hash of its name.
    name: u64,
    signature: u32,
    mark: Mark,
    place: Place,
}

#[derive(Serialize, Deserialize)]
enum Place {
    Within(Bookmark, Head),
    /// With a bookmark if it was the last to end, since that one may grow.
    End(Option<Bookmark>),
}

pub(super) struct MergedFiles {
    name: String,
    reading: Arc<Reading>,
    merges: bool,
    entries: Vec<Entry>,
    active: BTreeMap<usize, Box<Active>>,
    /// The files that are not done, each with a stamp that its next tuple has, or at least will not precede.
    queue: BinaryHeap<Reverse<(i64, usize)>>,
    /// What all the files show about dates, once that has been needed.
    shared_conventions: Option<Conventions>,
    /// The file that ended last, and where.
    last_done: Option<(usize, Bookmark)>,
    bytes_done: u64,
    bytes_in_all: u64,
    chunk: Vec<u8>,
    reporter: Option<Reporter>,
}

impl MergedFiles {
    pub fn new(name: String, paths: Vec<PathBuf>, reading: Arc<Reading>, merges: bool) -> Self {
        let entry = |path| Entry {
            path,
            mark: Mark::default(),
            signature: 0,
            conventions: Conventions::default(),
            is_done: false,
        };
        Self {
            name,
            reading,
            merges,
            entries: paths.into_iter().map(entry).collect(),
            active: BTreeMap::new(),
            queue: BinaryHeap::new(),
            shared_conventions: None,
            last_done: None,
            bytes_done: 0,
            bytes_in_all: 0,
            chunk: Vec::new(),
            reporter: None,
        }
    }

    fn decoder(&self, file: usize) -> Decoder {
        let decoder = Decoder::new(&self.reading, &self.entries[file].path.to_string_lossy());
        if self.entries.len() > 1 { decoder.in_glob() } else { decoder }
    }

    fn reader(&self, file: usize) -> Result<FileReader> {
        FileReader::open(&self.entries[file].path, self.decoder(file), self.active.len() >= MAX_DESCRIPTORS)
    }

    /// Reads a file up to its first tuple, reporting nothing. Gives that tuple's `ts`, and the header if there is one.
    fn probe(&mut self, file: usize) -> Result<(Option<i64>, Option<Columns>)> {
        let mut reader = FileReader::open(&self.entries[file].path, self.decoder(file), true)?;
        let first = loop {
            match reader.step(&mut self.chunk)? {
                Step::Tuple | Step::Flawed => break Some(reader.decoder.tuple()),
                Step::End => break reader.decoder.verdict().map(|()| None)?,
                Step::Ambiguity(ambiguity) => self.settle(file, &mut reader.decoder, ambiguity)?,
                Step::Reject | Step::Starved => {}
            }
        };
        let entry = &mut self.entries[file];
        entry.mark = Mark::of_path(&entry.path);
        entry.signature = first.map_or(0, |tuple| hash(tuple.bytes()) as u32);
        entry.conventions = reader.decoder.conventions();
        Ok((first.map(Tuple::ts), reader.columns().cloned()))
    }

    /// Resolves an ambiguity by the rest of the file. One day's dates may all be doubtful, so then the other files decide.
    #[cold]
    fn settle(&mut self, file: usize, decoder: &mut Decoder, ambiguity: Ambiguity) -> Result<()> {
        let mut known = self.look_ahead(file, ambiguity)?;
        if ambiguity == Ambiguity::DayOrMonth && !known.answers(ambiguity) {
            for other in (0..self.entries.len()).filter(|&other| other != file) {
                if self.shared_conventions.is_none() {
                    self.shared_conventions =
                        Some(self.look_ahead(other, ambiguity)?).filter(|conventions| conventions.answers(ambiguity));
                }
            }
            known = self.shared_conventions.unwrap_or(known);
        }
        Ok(decoder.settle(ambiguity, known)?)
    }

    fn look_ahead(&mut self, file: usize, ambiguity: Ambiguity) -> Result<Conventions> {
        let mut reader = FileReader::open(&self.entries[file].path, self.decoder(file).looking_ahead(), false)?;
        for _ in 0..if ambiguity == Ambiguity::DecimalMark { MAX_LOOKAHEAD } else { usize::MAX } {
            // Damage further on is reported when the run gets there.
            if reader.decoder.conventions().answers(ambiguity)
                || matches!(reader.step(&mut self.chunk), Ok(Step::End) | Err(_))
            {
                break;
            }
        }
        Ok(reader.decoder.conventions())
    }

    /// Admits one file's tuples for as long as they go before `rival`. Gives its new place in the queue, if it is not done.
    fn run(
        &mut self,
        file: usize,
        active: &mut Active,
        rival: (i64, usize),
        steps: &mut usize,
        intake: &mut Intake,
        reporter: &Reporter,
    ) -> Result<Option<i64>> {
        let Active { reader, head, old_end } = active;
        *old_end = None;
        match std::mem::replace(head, Head::Taken) {
            Head::InDecoder => intake.admit(reader.decoder.tuple(), || reader.decoder.origin())?,
            Head::Saved(tuple, origin) => intake.admit(Tuple::new(&tuple), || origin)?,
            Head::Taken => {}
        }
        while *steps > 0 && !intake.is_full() {
            *steps -= 1;
            let step = reader.step(&mut self.chunk)?;
            reader.decoder.report(step, intake, reporter)?;
            match step {
                Step::Tuple | Step::Flawed => {
                    let tuple = reader.decoder.tuple();
                    if self.merges && (tuple.ts(), file) > rival {
                        *head = Head::InDecoder;
                        return Ok(Some(tuple.ts()));
                    }
                    intake.admit(tuple, || reader.decoder.origin())?;
                    let latest = if self.merges { rival.0.saturating_sub((file > rival.1).into()) } else { i64::MAX };
                    reader.admit_alike(intake, latest);
                }
                Step::Ambiguity(ambiguity) => self.settle(file, &mut reader.decoder, ambiguity)?,
                Step::End => return Ok(None),
                Step::Reject | Step::Starved => {}
            }
        }
        Ok(Some(i64::MIN))
    }

    fn finish(&mut self, file: usize, mark: Mark) {
        let entry = &mut self.entries[file];
        self.bytes_done += entry.mark.length;
        (entry.is_done, entry.mark) = (true, mark);
    }

    /// Goes on with a file that was started. Gives its place in the queue, if there is more to read.
    fn take_up(&mut self, file: usize, Started { signature, mark, place, .. }: Started) -> Result<Option<i64>> {
        let entry = &self.entries[file];
        let name = entry.path.display();
        let is_intact = entry.signature == signature && mark.is_in(&entry.path);
        let old_end = matches!(place, Place::End(_)).then_some(mark);
        let (bookmark, mut head) = match place {
            Place::Within(bookmark, head) if is_intact => (bookmark, head),
            Place::Within(..) => {
                return Err(Error::new(format!(
                    "{name} was half read when the state was saved, and has been replaced; put it back, or use a new state folder"
                )));
            }
            Place::End(Some(bookmark)) if is_intact && entry.mark != mark => (bookmark, Head::Taken),
            Place::End(bookmark) => {
                if let Some(reporter) = self.reporter.as_ref().filter(|_| !is_intact || entry.mark != mark) {
                    reporter.warn("changed", || format!("{name} has changed since it was read, and is not read again"));
                }
                self.entries[file].signature = signature;
                self.last_done = bookmark.map(|bookmark| (file, bookmark)).or(self.last_done.take());
                self.finish(file, mark);
                return Ok(None);
            }
        };
        let mut stamp = i64::MIN;
        if let Head::Saved(tuple, origin) = &mut head {
            (stamp, origin.source) = (Tuple::new(tuple).ts(), name.to_string().into());
        }
        let mut reader = self.reader(file)?;
        reader.resume(bookmark, &mut self.chunk)?;
        self.active.insert(file, Box::new(Active { reader, head, old_end }));
        Ok(Some(stamp))
    }

    /// The place in a file that was reached under another declaration or other options. It is found by reading as many tuples
    /// again. If that ends elsewhere, other records are rejects now, and it goes by the bytes.
    fn convert_place(&mut self, file: usize, Started { place, mark, .. }: &Started) -> Result<Place> {
        let (old, undelivered) = match place {
            Place::End(None) => return Ok(Place::End(None)),
            Place::End(Some(old)) => {
                let mut reader = self.reader(file)?;
                let count = if reader.end_at(mark.length) { u64::MAX } else { old.tuples() };
                return Ok(Place::End(Some(self.skip(file, reader, count, u64::MAX)?.1)));
            }
            Place::Within(old, head) => (old, u64::from(!matches!(head, Head::Taken))),
        };
        let (_, again) = self.skip(file, self.reader(file)?, old.tuples(), u64::MAX)?;
        let count = if again.offset() == old.offset() {
            old.tuples().saturating_sub(undelivered)
        } else {
            self.skip(file, self.reader(file)?, u64::MAX, old.offset().saturating_sub(undelivered))?.0
        };
        Ok(Place::Within(self.skip(file, self.reader(file)?, count, u64::MAX)?.1, Head::Taken))
    }

    /// Reads so many tuples, or up to the first that ends beyond `end`. Gives how many lie before that, and where it stopped.
    fn skip(&mut self, file: usize, mut reader: FileReader, count: u64, end: u64) -> Result<(u64, Bookmark)> {
        reader.decoder.adopt(self.entries[file].conventions);
        let mut read = 0;
        while read < count {
            match reader.step(&mut self.chunk)? {
                Step::Tuple | Step::Flawed if end < u64::MAX && reader.decoder.bookmark().offset() > end => break,
                Step::Tuple | Step::Flawed => read += 1,
                Step::Ambiguity(ambiguity) => self.settle(file, &mut reader.decoder, ambiguity)?,
                Step::End => break,
                Step::Reject | Step::Starved => {}
            }
        }
        Ok((read, reader.decoder.bookmark()))
    }

    /// The same wherever the glob's folder is reached from.
    fn name_hashes(&self) -> impl Iterator<Item = u64> {
        let fixed = std::path::Path::new(&self.name)
            .iter()
            .take_while(|part| !part.to_string_lossy().contains(['*', '?', '[']))
            .count();
        self.entries
            .iter()
            .map(move |entry| hash(entry.path.iter().skip(fixed).collect::<PathBuf>().as_os_str().as_encoded_bytes()))
    }
}

impl Source for MergedFiles {
    fn open(&mut self, context: &Context) -> Result<()> {
        // The columns that every file so far lacks, and the first file that lacks any.
        let mut lacked = None::<Vec<String>>;
        let mut example = None;
        for file in 0..self.entries.len() {
            let (first, columns) = self.probe(file)?;
            self.queue.push(Reverse((first.filter(|_| self.merges).unwrap_or(i64::MIN), file)));
            self.bytes_in_all += self.entries[file].mark.length;
            if first.is_some() || columns.is_some() {
                let columns = columns.unwrap_or_default();
                lacked.get_or_insert_with(|| columns.missing.clone()).retain(|name| columns.missing.contains(name));
                example = example.or((!columns.missing.is_empty()).then_some((file, columns)));
            }
        }
        if let Some((file, columns)) = example {
            let path = self.entries[file].path.display();
            if let Some(missing) = lacked.filter(|lacked| !lacked.is_empty()) {
                return Err(Columns { missing, ..columns }
                    .error()
                    .context(format!("{path}, like every file of {}", self.name)));
            }
            let message =
                || format!("{path} has no column `{}`; a file that lacks a column gives nulls", columns.missing[0]);
            context.reporter.warn("doubtful", message);
        }
        self.reporter = Some(context.reporter.clone());
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some(reporter) = self.reporter.clone() else { return Ok(Poll::Done) };
        intake.status(true);
        let mut steps = STEPS_IN_A_POLL;
        while steps > 0 && !intake.is_full() {
            let Some(Reverse((_, file))) = self.queue.pop() else { return Ok(Poll::Done) };
            let mut active = match self.active.remove(&file) {
                Some(active) => active,
                None => {
                    let mut reader = self.reader(file)?;
                    reader.decoder.adopt(self.entries[file].conventions);
                    Box::new(Active { reader, head: Head::Taken, old_end: None })
                }
            };
            let rival = self.queue.peek().map_or((i64::MAX, 0), |next| next.0);
            match self.run(file, &mut active, rival, &mut steps, intake, &reporter)? {
                Some(next) => {
                    self.queue.push(Reverse((next, file)));
                    self.active.insert(file, active);
                }
                None => {
                    self.finish(file, Mark::up_to(&self.entries[file].path, active.reader.offset()));
                    self.last_done = Some((file, active.reader.decoder.bookmark()));
                }
            }
        }
        Ok(Poll::More)
    }

    fn duplicate(&self) -> Option<Box<dyn Source>> {
        Some(Box::new(Self::new(self.name.clone(), self.files(), self.reading.clone(), self.merges)))
    }

    /// The files are then read one after the other, which settles the order of tuples with one stamp.
    fn stop_merging(&mut self) {
        self.merges = false;
        self.queue = self.queue.drain().map(|Reverse((_, file))| Reverse((i64::MIN, file))).collect();
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        let started = self.entries.iter().zip(self.name_hashes()).enumerate().filter_map(|(file, (entry, name))| {
            let old_end = self.active.get(&file).and_then(|active| active.old_end);
            let place = match self.active.get(&file) {
                Some(active) if old_end.is_some() => Place::End(Some(active.reader.decoder.bookmark())),
                Some(active) => {
                    let decoder = &active.reader.decoder;
                    // The path may have come from `env()`, so it is left out.
                    let unnamed = |origin: Origin| Origin { source: "".into(), ..origin };
                    let head = match &active.head {
                        Head::InDecoder => Head::Saved(decoder.tuple().bytes().into(), unnamed(decoder.origin())),
                        Head::Saved(tuple, origin) => Head::Saved(tuple.clone(), unnamed(origin.clone())),
                        Head::Taken => Head::Taken,
                    };
                    Place::Within(decoder.bookmark(), head)
                }
                None if !entry.is_done => return None,
                None => Place::End(self.last_done.as_ref().filter(|last| last.0 == file).map(|last| last.1.clone())),
            };
            Some(Started { name, signature: entry.signature, mark: old_end.unwrap_or(entry.mark), place })
        });
        Ok(postcard::to_stdvec(&started.collect::<Vec<_>>())?)
    }

    /// A file that the position does not know is read from its start.
    fn seek(&mut self, position: &[u8]) -> Result<()> {
        let files: HashMap<u64, usize> = self.name_hashes().zip(0..).collect();
        let mut stamps: BTreeMap<usize, i64> = self.queue.drain().map(|Reverse((ts, file))| (file, ts)).collect();
        for started in postcard::from_bytes::<Vec<Started>>(position)? {
            match files.get(&started.name) {
                // It had no tuples then.
                Some(&file) if started.signature == 0 && self.entries[file].signature != 0 => {}
                Some(&file) => match self.take_up(file, started)? {
                    Some(stamp) => drop(stamps.insert(file, stamp)),
                    None => drop(stamps.remove(&file)),
                },
                None if matches!(started.place, Place::End(_)) => {}
                None => {
                    return Err(Error::new(format!(
                        "a file of {} was half read when the state was saved, and is gone",
                        self.name
                    )));
                }
            }
        }
        self.queue = stamps.into_iter().map(|(file, ts)| Reverse((ts, file))).collect();
        Ok(())
    }

    /// A file that has been replaced keeps its old signature, so that [`seek`](Self::seek) says so.
    fn convert_position(&mut self, position: &[u8]) -> Result<Vec<u8>> {
        let files: HashMap<u64, usize> = self.name_hashes().zip(0..).collect();
        let mut all: Vec<Started> = postcard::from_bytes(position)?;
        for started in all.iter_mut().filter(|started| started.signature != 0) {
            if let Some(&file) = files.get(&started.name).filter(|&&file| started.mark.is_in(&self.entries[file].path))
            {
                started.signature = self.entries[file].signature;
                started.place = self.convert_place(file, started)?;
            }
        }
        Ok(postcard::to_stdvec(&all)?)
    }

    fn has_more(&self) -> bool {
        !self.queue.is_empty()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.entries.iter().map(|entry| entry.path.clone()).collect()
    }

    fn progress(&self) -> Option<(u64, u64)> {
        let read = self.bytes_done + self.active.values().map(|active| active.reader.offset()).sum::<u64>();
        Some((read, self.bytes_in_all.max(read)))
    }
}

/// FNV-1a. Saved positions hold these, so it must never change.
pub(super) fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xCBF2_9CE4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3))
}
