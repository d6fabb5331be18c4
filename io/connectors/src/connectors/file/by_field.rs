//! Writes each tuple to a file that its fields name, as in `logs/{day}.csv`. Each file has a sink while it is open.

use super::mark::Mark;
use super::one_file::{self, OneFile};
use super::openings::Openings;
use crate::message::{AddressTemplate, Addressing};
use dsm_formats::{Encoder, Format, Unwritable};
use dsm_runtime::disk::{folder_of, is_full};
use dsm_runtime::tuple::{Batch, Origin, Tuples};
use dsm_runtime::{Context, Error, ErrorKind, OutputFile, Problem, Result, Schema, Sink, SinkStart};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// The most files that are open at once. Each takes up to three file descriptors.
const MAX_OPEN: usize = 64;
/// The most files that one run replaces. A field such as `ts` would otherwise fill a folder.
const MAX_REPLACED: usize = 10_000;
/// The most bytes that gather before they are written, so that a file is opened for many records.
const MAX_GATHERED: usize = 4 << 20;
/// The longest name that file systems take, less what a draft adds to it.
const MAX_NAME: usize = 255 - ".".len() - ".dsm-draft".len();
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// A path whose later parts hold fields.
pub(super) struct PathTemplate {
    pub folder: PathBuf,
    pub names: AddressTemplate,
}

impl PathTemplate {
    /// None if the path has no braces, other than in a folder that exists.
    pub fn new(path: &Path, schema: &Schema) -> Result<Option<Self>, Problem> {
        let is_fixed = |folder: &&Path| folder.is_dir() || !folder.to_string_lossy().contains(['{', '}']);
        let folder = path.ancestors().skip(1).find(is_fixed).unwrap_or(Path::new(""));
        let names = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        if !names.contains(['{', '}']) {
            return Ok(None);
        }
        let names = AddressTemplate::new(&names, Addressing::Path, schema)
            .map_err(|problem| problem.in_parameter("location"))?;
        Ok(Some(Self { folder: folder.into(), names }))
    }
}

/// The files that this run has begun to replace. It keeps their drafts, also when an edit replaces the sink.
#[derive(Default)]
struct Replaced(Mutex<HashMap<PathBuf, Arc<OutputFile>>>);

#[derive(Serialize, Deserialize)]
struct Position {
    round: u64,
    /// The files that may have more lines than these marks, without being opened again.
    marks: BTreeMap<String, Mark>,
    replaced: Vec<String>,
}

struct OpenFile {
    name: String,
    sink: Box<dyn OneFile>,
    claim: Arc<OutputFile>,
}

pub(super) struct ByFieldSink {
    template: PathTemplate,
    encoder: Encoder,
    appends: bool,
    context: Option<Context>,
    /// Encoded records, by the name of their file.
    gathered: BTreeMap<String, Vec<u8>>,
    gathered_bytes: usize,
    /// The one that was used last is at the back.
    open: VecDeque<OpenFile>,
    /// Closed files that hold lines from before a crash, beyond these marks.
    unsettled: BTreeMap<String, Mark>,
    /// The names of its own files among those that are [`Replaced`].
    replaced: Vec<String>,
    openings: Option<Openings>,
    /// How many positions it has given.
    round: u64,
}

impl ByFieldSink {
    pub fn new(template: PathTemplate, encoder: Encoder, appends: bool) -> Self {
        Self {
            template,
            encoder,
            appends,
            context: None,
            gathered: BTreeMap::new(),
            gathered_bytes: 0,
            open: VecDeque::new(),
            unsettled: BTreeMap::new(),
            replaced: Vec::new(),
            openings: None,
            round: 0,
        }
    }

    fn context(&self) -> Result<Context> {
        self.context.clone().ok_or_else(|| Error::new("it is not open"))
    }

    fn replaces(&self, context: &Context) -> bool {
        !self.appends && !context.timeline.is_fleeting
    }

    /// The sink of this file, which is opened if need be.
    fn sink(&mut self, name: &str, context: &Context) -> Result<&mut dyn OneFile> {
        let file = match self.open.iter().position(|file| file.name == name).and_then(|at| self.open.remove(at)) {
            Some(file) => file,
            None => {
                if self.open.len() >= MAX_OPEN {
                    self.close_oldest()?;
                }
                self.open_file(name, context)?
            }
        };
        self.open.push_back(file);
        let last = self.open.len() - 1;
        Ok(&mut *self.open[last].sink)
    }

    fn close_oldest(&mut self) -> Result<()> {
        let Some(OpenFile { name, sink, claim }) = self.open.front_mut() else { return Ok(()) };
        if self.openings.is_none() {
            sink.close()?;
        } else if let Some(mark) = sink.position()?.filter(|_| sink.awaits_repeats()) {
            self.unsettled.insert(name.clone(), mark);
        }
        claim.unlock();
        self.open.pop_front();
        Ok(())
    }

    fn open_file(&mut self, name: &str, context: &Context) -> Result<OpenFile> {
        let path = self.template.folder.join(name);
        let made = std::fs::create_dir_all(folder_of(&path));
        made.map_err(|error| Error::io(format_args!("cannot write {}", path.display()), &error))?;
        let claim = OutputFile::claim_named(context, &path)?;
        let mut sink = one_file::among_many(path.clone(), &self.encoder, self.appends);
        sink.open(context)?;
        let is_begun = self.replaces(context) && self.begin_replacing(name, &claim, context)?;
        match self.unsettled.get(name) {
            Some(&mark) => sink.start(SinkStart::Recover(&postcard::to_stdvec(&Some(mark))?))?,
            None if is_begun => sink.start(SinkStart::Continue)?,
            None => sink.start(SinkStart::Fresh)?,
        }
        // After a crash, a file that had not been begun is begun again, and needs no mark.
        let needs_mark = self.unsettled.remove(name).is_none() && (is_begun || !self.replaces(context));
        if let Some(openings) = self.openings.as_mut().filter(|_| needs_mark) {
            openings.add(self.round, name, sink.present_mark())?;
        }
        Ok(OpenFile { name: name.into(), sink, claim })
    }

    /// Notes that this run replaces a file, and returns whether it had begun to.
    fn begin_replacing(&mut self, name: &str, claim: &Arc<OutputFile>, context: &Context) -> Result<bool> {
        let replaced = context.services.get::<Replaced>();
        let is_begun = replaced.0.lock().insert(self.template.folder.join(name), claim.clone()).is_some();
        self.replaced.extend((!is_begun).then(|| name.into()));
        if self.replaced.len() > MAX_REPLACED {
            return Err(Error::new(format!("the fields in its path name more than {MAX_REPLACED} files")));
        }
        Ok(is_begun)
    }

    /// Writes what has gathered. On a live stream, what finds the disk full stays, and a file that cannot be had stops no other.
    fn write_gathered(&mut self) -> Result<()> {
        let context = self.context()?;
        let is_live = context.timeline.is_fleeting;
        while let Some((name, records)) = self.gathered.pop_first() {
            match self.sink(&name, &context).map(|sink| sink.write_encoded(&records)) {
                Ok(written) => written?,
                Err(error) if is_live && (is_disk_full(&error) || self.open.len() >= MAX_OPEN) => {
                    if context.health.degrade(context.reporter.name(), "its disk is full") {
                        context.reporter.warn("held back", || format!("{error}; its output waits for room"));
                    }
                    self.gathered.insert(name, records);
                    return Ok(());
                }
                Err(error) if is_live => {
                    let origin =
                        Origin { source: context.reporter.name().into(), line: None, raw: self.show(&records) };
                    context.reporter.reject(&origin, &error.to_string())?;
                }
                Err(error) => return Err(error),
            }
            self.gathered_bytes -= records.len();
        }
        if !self.open.iter().any(|file| file.sink.lacks_room()) {
            context.health.mend(context.reporter.name());
        }
        Ok(())
    }

    /// Encoded records, for a reject.
    fn show(&self, records: &[u8]) -> String {
        if self.encoder.format() != Format::PARQUET {
            return String::from_utf8_lossy(records).trim_end().into();
        }
        let lines = Tuples::new(records).map(|tuple| tuple.to_json(self.encoder.schema()).to_string());
        lines.collect::<Vec<_>>().join("\n")
    }

    fn write_all(&mut self) -> Result<()> {
        self.write_gathered()?;
        match self.gathered.keys().next() {
            Some(name) => {
                Err(Error::new(format!("cannot write {}: the disk is full", self.template.folder.join(name).display())))
            }
            None => Ok(()),
        }
    }

    /// Takes up a position, and brings each file that was written since back in line with it.
    fn recover(&mut self, Position { round, marks, replaced }: Position, context: &Context) -> Result<()> {
        let opened = self.openings.iter().flat_map(Openings::all);
        self.round = opened.clone().map(|opening| opening.round).fold(round, u64::max);
        self.unsettled = marks;
        let replaces = self.replaces(context);
        for opening in
            opened.filter(|opening| opening.round >= round && (!replaces || replaced.contains(&opening.name)))
        {
            self.unsettled.entry(opening.name.clone()).or_insert(opening.mark);
        }
        for name in &replaced {
            let claim = OutputFile::claim_named(context, &self.template.folder.join(name))?;
            claim.resume_draft(|_| true);
            claim.unlock();
            self.begin_replacing(name, &claim, context)?;
        }
        // A file that has since been cleared away is not made again.
        self.unsettled.retain(|name, _| self.template.folder.join(name).exists());
        let names: Vec<String> = self.unsettled.keys().cloned().collect();
        names.iter().try_for_each(|name| self.sink(name, context).map(drop))
    }
}

fn is_disk_full(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Io(kind) if is_full(&kind.into()))
}

impl Sink for ByFieldSink {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.context = Some(context.clone());
        self.openings = Openings::read(context)?;
        let folder = Path::new(".").join(&self.template.folder);
        if !folder.is_dir() {
            return Err(Error::new(format!("there is no folder {}", self.template.folder.display())));
        }
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        match start {
            SinkStart::Recover(position) => self.recover(postcard::from_bytes(position)?, &self.context()?),
            SinkStart::Fresh | SinkStart::Continue => self.openings.as_mut().map_or(Ok(()), Openings::clear),
        }
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let context = self.context()?;
        let mut name = String::new();
        let mut record = Vec::new();
        for tuple in batch.iter() {
            record.clear();
            let refusal = match (self.template.names.fill(tuple, &mut name), self.encoder.encode(tuple, &mut record)) {
                (Err(error), _) => error.to_string(),
                (_, Err(Unwritable(reason))) => reason.into(),
                _ if name.split('/').any(|part| part.len() > MAX_NAME) => {
                    format!("the file's name is longer than {MAX_NAME} bytes")
                }
                _ if record.is_empty() => continue,
                _ => {
                    self.gathered.entry(name.clone()).or_default().extend_from_slice(&record);
                    self.gathered_bytes += record.len();
                    continue;
                }
            };
            self.encoder.reject(tuple, &refusal, &context.reporter)?;
        }
        while self.gathered_bytes >= MAX_GATHERED {
            if context.leaving.load(SeqCst) {
                self.write_all()?
            } else {
                self.write_gathered()?
            }
            if self.gathered_bytes >= MAX_GATHERED {
                std::thread::sleep(RETRY_AFTER);
            }
        }
        Ok(())
    }

    fn is_behind(&self) -> bool {
        !self.gathered.is_empty() || self.open.iter().any(|file| file.sink.is_behind())
    }

    fn flush(&mut self) -> Result<()> {
        self.write_gathered()?;
        self.open.iter_mut().try_for_each(|file| file.sink.flush())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.write_all()?;
        // As in a single file, lines that have not come again by now are someone else's.
        let timeline = self.context()?.timeline;
        self.unsettled.retain(|_, _| timeline.is_read_again || timeline.may_lag);
        let mut marks = self.unsettled.clone();
        for OpenFile { name, sink, .. } in &mut self.open {
            let mark: Option<Mark> = postcard::from_bytes(&sink.prepare()?)?;
            marks.extend(mark.map(|mark| (name.clone(), mark)));
        }
        self.round += 1;
        Ok(postcard::to_stdvec(&Position { round: self.round, marks, replaced: self.replaced.clone() })?)
    }

    fn close(&mut self) -> Result<()> {
        self.write_all()?;
        self.open.iter_mut().try_for_each(|file| file.sink.close())
    }
}
