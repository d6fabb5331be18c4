//! What a run adds to its checkpoints so that they can be replayed: each one's [`Mark`], and its era's [`Setting`].

use super::caveat::{Caveat, FileSum};
use crate::durability::journal::JournalSlot;
use crate::flow::node::{Node, NodeInfo};
use crate::state::{Checkpoint, Mark, Saved};
use crate::{Admission, Error, Input, Manager, Network, Position, Result, Source, time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The most files whose checksums are kept. A pattern may match thousands, which would slow each start and edit.
const MAX_FILES: usize = 64;
/// The most bytes of scripts, lookup tables and ontologies whose texts are kept. The others get a checksum, as any file does.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// The text of each script, by its path.
pub(crate) type Scripts = BTreeMap<PathBuf, String>;

/// A service that holds the scripts which a replay has in place of today's files.
#[derive(Default)]
pub(crate) struct RecalledScripts(pub Mutex<Scripts>);

/// What a replay must know besides the description, and cannot find out without opening inputs and outputs. It is kept as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setting {
    /// The run's working directory.
    pub directory: PathBuf,
    /// The file that the network was read from.
    pub program: Option<PathBuf>,
    /// The names of the variables of the environment that were read.
    pub variables: Vec<String>,
    /// See [`Options::until`](crate::Options::until).
    pub until: Option<i64>,
    pub streams: BTreeMap<String, Input>,
    pub sources: BTreeMap<String, SourceSetting>,
    /// See [`Properties::command_age`](crate::Properties::command_age).
    pub command_ages: BTreeMap<String, i64>,
    /// The operators that use a shared resource, and whether each writes to it.
    pub resource_users: BTreeMap<String, bool>,
    /// For each operator that relays repeated values, the latest edit that added or reset something below it.
    pub relays: BTreeMap<String, i64>,
    /// By their absolute paths.
    pub scripts: Scripts,
    /// Likewise, the texts of lookup tables and ontologies.
    pub data: Scripts,
    /// The other files that it reads, by their absolute paths, and whether each is the input of a source that may read on.
    pub files: Vec<(PathBuf, FileSum, bool)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceSetting {
    pub admission: Admission,
    /// What marks its records, if it is journalled.
    pub journal_key: Option<u32>,
    pub peer_keeps_input: bool,
    pub reads_files: bool,
    pub is_lookup_table: bool,
    /// The absolute path of a lookup table's file, if a copy of that gives the same rows.
    pub table: Option<PathBuf>,
}

impl Setting {
    pub const NAME: &str = "\0setting";

    /// The wanted files that are no longer as the run had them. Once its input `has_ended`, no file may have grown.
    pub fn changed_files(&self, is_wanted: impl Fn(&PathBuf) -> bool, has_ended: bool) -> Vec<Caveat> {
        let wanted = self.files.iter().filter(|(path, ..)| is_wanted(path));
        let changed = wanted.filter(|(path, sum, is_input)| !sum.fits(path, *is_input && !has_ended));
        changed.map(|(path, ..)| Caveat::ChangedFile(path.clone())).collect()
    }

    pub fn file_of_table(&self, source: &str) -> Option<&PathBuf> {
        self.sources.get(source)?.table.as_ref()
    }

    /// The kept texts of the lookup tables and ontologies that a network reads.
    pub fn data_of(&self, network: &Network) -> Scripts {
        let tables = network.operators.iter().filter_map(|spec| self.file_of_table(&spec.name));
        let kept = tables.chain(&network.ontologies).filter_map(|path| self.data.get_key_value(path));
        kept.map(|(path, text)| (path.clone(), text.clone())).collect()
    }

    /// The milliseconds by which each live source holds its tuples back.
    pub fn latenesses(&self) -> impl Iterator<Item = (&String, i64)> {
        let live = self.sources.iter().filter(|(_, source)| source.admission.live && source.admission.lateness > 0);
        live.map(|(name, source)| (name, source.admission.lateness))
    }

    /// The earliest place of a tuple that arrives at this time.
    pub fn earliest_place(&self, arrival: i64) -> i64 {
        arrival.saturating_sub(self.latenesses().map(|(_, lateness)| lateness).max().unwrap_or(0))
    }

    pub fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let head = checkpoint.operators.get(Self::NAME).map(|saved| &saved.head[..]).unwrap_or_default();
        serde_json::from_slice(head)
            .map_err(|error| Error::new(format!("a checkpoint of the past is garbled: {error}")))
    }
}

/// The era that a manager is in.
#[derive(Default)]
pub(crate) struct Era {
    /// The number of its first checkpoint.
    number: u64,
    last_ended: Position,
    follows_gap: bool,
    setting: Vec<u8>,
    streams: BTreeMap<String, Input>,
    /// The next checkpoint is the run's last.
    pub is_ending: bool,
}

/// Its text, if it is UTF-8 and has at most so many bytes. A database has NUL in it.
fn small_text(path: &Path, most: usize) -> Option<String> {
    path.metadata().ok().filter(|found| found.is_file() && found.len() <= most as u64)?;
    std::fs::read_to_string(path).ok().filter(|text| text.len() <= most && !text.contains('\0'))
}

impl Manager {
    /// The one file of a source that names no other, and whose tuples do not hold that file's name.
    fn only_file<'a>(&self, info: &'a NodeInfo, source: &dyn Source) -> Option<&'a PathBuf> {
        let fields = self.network.operator(&info.name)?.declared.get(&0)?;
        let is_plain = source.file_lister().is_none() && !fields.iter().any(|field| field.contains("$file"));
        info.reads.first().filter(|path| is_plain && info.reads.len() == 1 && path.to_str().is_some())
    }

    /// Says what the next network calls its streams, so that the past can be asked about them. Gives the names until now.
    pub fn name_streams(&mut self, streams: BTreeMap<String, Input>) -> BTreeMap<String, Input> {
        std::mem::replace(&mut self.era.streams, streams)
    }

    fn end_of_journal(&self) -> Position {
        self.services.get::<JournalSlot>().get().map_or(0, |journal| journal.lock().ledger.end())
    }

    /// Ends the era here. One that has no checkpoint yet cannot be replayed, so it counts as a part of the next.
    fn end_era(&mut self, position: Position) {
        let newest = self.shared.options.state.as_ref().map_or(0, |state| state.newest());
        if self.era.number <= newest {
            self.era.last_ended = position;
            self.era.follows_gap = false;
        }
        self.era.number = newest + 1;
    }

    /// Whether a lookup table that no replay can read has yet to give its rows. The era's first checkpoint must hold them.
    pub(crate) fn past_needs_rows(&self) -> bool {
        let mut sources = self.nodes.iter().filter(|node| !node.is_closed()).filter_map(Node::source);
        self.keeps_past() && sources.any(|driver| driver.intake.lookup_table && driver.source.may_change_unseen())
    }

    fn keeps_past(&self) -> bool {
        self.shared.options.state.as_ref().is_some_and(|state| state.retention().is_some())
    }

    /// The network has changed, and is at rest. It reads these files, of which some are scripts.
    pub(crate) fn begin_era(&mut self, files: &[PathBuf], mut scripts: Scripts) {
        if !self.keeps_past() {
            return;
        }
        self.end_era(self.end_of_journal());
        let mut setting = Setting {
            directory: std::env::current_dir().unwrap_or_default(),
            program: self.protected.first().cloned(),
            variables: self.shared.report.variables(),
            until: self.shared.options.until,
            streams: self.era.streams.clone(),
            ..Setting::default()
        };
        let mut connectors = Vec::new();
        let mut tables = Vec::new();
        for node in &self.nodes {
            let info = node.info();
            let name = || info.name.clone();
            setting.command_ages.extend(info.command_age.map(|age| (name(), age)));
            setting.resource_users.extend(info.resource.map(|used| (name(), used.writes)));
            let repeats = &node.core.repeats;
            let relayed = repeats.latest.iter().zip(&repeats.joined).find(|(latest, own)| Some(**latest) > **own);
            setting.relays.extend(relayed.map(|(latest, _)| (name(), i64::from(*latest))));
            let table = node.source().filter(|driver| driver.intake.lookup_table);
            let table = table.and_then(|driver| self.only_file(info, &*driver.source));
            tables.extend(table);
            let source = node.source().map(|driver| SourceSetting {
                table: table.map(|path| setting.directory.join(path)),
                admission: driver.intake.admission,
                journal_key: driver.journalled.as_ref().map(|journalled| journalled.key),
                peer_keeps_input: driver.source.peer_keeps_input(),
                reads_files: !info.reads.is_empty(),
                is_lookup_table: driver.intake.lookup_table,
            });
            let is_journalled = source.as_ref().is_some_and(|source| source.journal_key.is_some());
            connectors.extend((info.has_side_effects || is_journalled).then(name));
            setting.sources.extend(source.map(|source| (name(), source)));
        }
        let streaming =
            self.nodes.iter().filter(|node| node.source().is_some_and(|driver| !driver.intake.lookup_table));
        let inputs: BTreeSet<&PathBuf> = streaming.flat_map(|node| &node.info().reads).collect();
        let summed = |path: &PathBuf| Some((setting.directory.join(path), FileSum::of(path)?, inputs.contains(&path)));
        let mut room = MAX_TEXT_BYTES;
        scripts.retain(|path, text| {
            let fits = text.len() <= room && path.to_str().is_some();
            room -= if fits { text.len() } else { 0 };
            fits
        });
        for path in tables.into_iter().chain(&self.network.ontologies).filter(|path| path.to_str().is_some()) {
            if let Some(text) = small_text(path, room) {
                room -= text.len();
                setting.data.insert(setting.directory.join(path), text);
            }
        }
        let is_kept =
            |path: &PathBuf| scripts.contains_key(path) || setting.data.contains_key(&setting.directory.join(path));
        let all = files.iter().filter(|path| !is_kept(path)).chain(inputs.iter().copied());
        setting.files = all.filter(|path| path.to_str().is_some()).filter_map(summed).take(MAX_FILES).collect();
        setting.scripts = scripts.into_iter().map(|(path, text)| (setting.directory.join(path), text)).collect();
        // Only a path that is not UTF-8 can fail. A replay then says that the setting is garbled.
        self.era.setting = serde_json::to_vec(&setting).unwrap_or_default();
        self.shared.report.witness.get().inspect(|witness| witness.attend_to(connectors));
    }

    /// A checkpoint is about to be cut. If the journal has missed something, no replay may run from before that to here.
    pub(crate) fn end_era_at_gap(&mut self) {
        if let Some(gap) = self.services.get::<JournalSlot>().get().and_then(|journal| journal.lock().gap) {
            self.end_era(gap);
            self.era.follows_gap = true;
        }
    }

    /// Adds the mark and the setting to a checkpoint that has been cut.
    pub(crate) fn mark(&self, checkpoint: &mut Checkpoint, whole: bool) -> Result<()> {
        let Some(retention) = self.shared.options.state.as_ref().and_then(|state| state.retention()) else {
            return Ok(());
        };
        self.shared.report.witness.get().inspect(|witness| witness.catch_up(self.era.is_ending));
        let taken = self.shared.clock.now();
        let is_live = self.nodes.iter().filter_map(Node::source).any(|driver| driver.intake.admission.live);
        let progress = self.nodes.iter().filter(|node| node.source().is_some()).map(|node| node.core.outlets.progress);
        let furthest = progress.map(|progress| progress.end.unwrap_or(progress.clock.ms())).max();
        let mark = Mark {
            era: self.era.number,
            taken,
            clock: if is_live { taken } else { furthest.unwrap_or(time::MIN) },
            journal: self.end_of_journal(),
            last_era_ended: self.era.last_ended,
            keep: i64::try_from(retention.time.as_millis()).unwrap_or(i64::MAX),
            is_live,
            is_last: self.era.is_ending,
            has_ended: self.nodes.iter().all(Node::is_closed),
            follows_gap: self.era.follows_gap,
        };
        for (name, head) in [(Mark::NAME, postcard::to_stdvec(&mark)?), (Setting::NAME, self.era.setting.clone())] {
            checkpoint.operators.insert(name.into(), Saved { head, whole, ..Saved::default() });
        }
        Ok(())
    }
}
