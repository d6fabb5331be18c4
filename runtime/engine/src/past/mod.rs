//! Replays what a state folder keeps of the past: to say why an operator did what it did, and what an edit would have changed.
//!
//! A run keeps its old checkpoints and its old journal, and [marks](era) each checkpoint with its time. An **era** is the time between
//! two starts or edits, in which the network is the same. A replay restores a checkpoint into a [`player`] whose sources and sinks are
//! [stand-ins](stand_in), and feeds it the journal up to the end of the era. What no replay can give again, such as a record that could
//! not be read, is in the [`notes`].

mod bypass;
mod caveat;
mod compare;
mod copies;
mod descent;
pub(crate) mod era;
mod kept_ledger;
mod key;
pub(crate) mod notes;
mod player;
mod question;
mod scene;
mod stand_in;
mod text;
pub(crate) mod tracer;

pub use caveat::Caveat;
pub use compare::{Comparison, Difference};
pub use kept_ledger::KeptLedger;
pub use key::{KeyChoice, Keys};
pub use notes::{Happening, Note};
pub use question::{Account, Interruption, Question};
pub use scene::Scene;
pub use stand_in::ReplayedFolder;
pub use text::{LocalTimes, plain_text, show_value};
pub use tracer::{Carried, Step, Trace};

use crate::durability::journal::{self, Record};
use crate::state::KeptCheckpoint;
use crate::{Catalogue, Error, Result, time};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

/// An idle run writes to its journal once a minute, so it may have listened for that long after its last record.
const HEARTBEAT: i64 = 60_000;

/// The past in a state folder. Reading it holds no lock, writes nothing and sends nothing.
pub struct Past {
    folder: PathBuf,
    catalogue: Catalogue,
    /// Those that a replay can start from, oldest first. There is at least one.
    checkpoints: Vec<KeptCheckpoint>,
    journal: KeptLedger,
    /// The last time that it reaches.
    end: i64,
    /// The last run was live, and has ended without a last checkpoint.
    has_died: bool,
}

impl Past {
    /// Finds out what the folder keeps.
    pub fn open(folder: &Path, catalogue: &Catalogue) -> Result<Self> {
        std::fs::read_dir(folder)
            .map_err(|error| Error::io(format_args!("cannot read {}", folder.display()), &error))?;
        let mut checkpoints = KeptCheckpoint::list(folder)?;
        let journal = KeptLedger::open(folder, journal::FOLDER, journal::FORMAT);
        checkpoints.retain(|kept| kept.mark.journal == 0 || journal.reaches_back_to(kept.mark.journal));
        let Some(newest) = checkpoints.last().map(|kept| kept.mark) else {
            let cause = "no run has kept its state there, or it ran with `--keep 0` or with an older dsm";
            return Err(Error::new(format!("{} holds no past: {cause}", folder.display())));
        };
        let (mut end, mut latest) = (newest.clock, newest.taken);
        let has_died = newest.is_live && !newest.is_last && !crate::state::is_in_use(folder);
        if !newest.is_last {
            journal.read(newest.journal, |_, bytes| {
                let Record { now, entry, .. } = Record::parse(bytes)?;
                latest = latest.max(now);
                if let journal::Entry::Poll { clock, .. } = entry {
                    end = end.max(clock);
                }
                Ok(true)
            })?;
            let now = crate::TimeSource::wall(&crate::SystemTime::default());
            if newest.is_live {
                end = if !has_died && (latest..latest + HEARTBEAT).contains(&now) { now } else { latest };
            }
        }
        let oldest = checkpoints.iter().rposition(|kept| kept.mark.taken <= latest.saturating_sub(newest.keep));
        checkpoints.drain(..oldest.unwrap_or(0));
        Ok(Self { folder: folder.into(), catalogue: catalogue.clone(), checkpoints, journal, end, has_died })
    }

    /// The network as it was at this time, or as it was last.
    pub fn scene_at(&self, at: Option<i64>) -> Result<Scene> {
        Scene::of(&self.checkpoints[self.last_at(at.unwrap_or(i64::MAX))])
    }

    /// The times that it keeps, on the clock of the network's streams.
    pub fn span(&self) -> Result<RangeInclusive<i64>> {
        let first = self.checkpoints[0].mark;
        let start = match first.clock {
            time::MIN => self.first_stamp()?,
            clock if first.is_live => clock.max(self.end.saturating_sub(self.keeps())),
            clock => clock,
        };
        Ok(start..=self.end.max(start))
    }

    /// The time of day that it is for the network: the present if it is live, and otherwise the end of its input.
    pub fn present(&self) -> i64 {
        self.end
    }

    /// For how many milliseconds it is kept.
    pub fn keeps(&self) -> i64 {
        self.newest().mark.keep
    }

    fn newest(&self) -> &KeptCheckpoint {
        &self.checkpoints[self.checkpoints.len() - 1]
    }

    /// The position of the last checkpoint up to this time, or else of the first.
    fn last_at(&self, ms: i64) -> usize {
        self.checkpoints.iter().rposition(|kept| kept.mark.clock <= ms).unwrap_or(0)
    }

    /// Whether the journal lacks some of what these checkpoints say was written to it.
    fn is_incomplete(&self, positions: RangeInclusive<usize>) -> bool {
        self.journal.lacks_any(self.checkpoints[positions].iter().map(|kept| kept.mark.journal))
    }

    /// The error for a time that is not kept.
    fn outside(&self, at: i64, scene: &Scene) -> Error {
        let times = LocalTimes::new(scene.zone(), at);
        self.span().map_or_else(
            |error| error,
            |span| {
                let [at, from, to] = [at, *span.start(), *span.end()].map(|ms| times.show_in_full(ms));
                let zone = scene.zone();
                let (folder, zone) = (self.folder.display(), zone.iana_name().unwrap_or("the network's zone"));
                Error::new(format!("{at} is outside what {folder} keeps, which is from {from} to {to} ({zone})"))
            },
        )
    }

    /// The checkpoints at these positions, by era.
    fn eras(&self, positions: RangeInclusive<usize>) -> Vec<Era<'_>> {
        let mut eras = Vec::new();
        let mut first = *positions.start();
        while first <= *positions.end() {
            let rest = &self.checkpoints[first..];
            let count = rest.iter().take_while(|kept| kept.mark.era == rest[0].mark.era).count();
            eras.push(Era { start: &rest[0], last: &rest[count - 1], next: rest.get(count) });
            first += count;
        }
        eras
    }
}

/// The part of an era that a replay goes through.
struct Era<'a> {
    start: &'a KeptCheckpoint,
    last: &'a KeptCheckpoint,
    /// The first checkpoint of the era that follows.
    next: Option<&'a KeptCheckpoint>,
}

impl Era<'_> {
    /// Whether the record at this place in the journal is its own.
    fn holds(&self, position: u64) -> bool {
        self.next.is_none_or(|next| position < next.mark.last_era_ended)
    }

    /// Whether the next era's first checkpoint covers this place in the journal.
    fn is_over_at(&self, position: u64) -> bool {
        self.next.is_some_and(|next| position >= next.mark.journal)
    }

    /// How far its files had been read, unless it may still be reading.
    fn read_until(&self) -> Option<i64> {
        let mark = self.last.mark;
        self.next.map(|next| next.mark.clock).or((mark.is_last || mark.has_ended).then_some(mark.clock))
    }
}
