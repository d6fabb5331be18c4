//! What no replay can give again: the rejects and warnings of live sources and of sinks, and the outages of their peers.

use crate::disk::{Entry, Format, RealDisk, RecordReader, RecordWriter};
use crate::report::{Incident, Report, Witness, shorten};
use crate::state::{PAST, StateFolder};
use crate::{ArrivalClock, Result, time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

const FORMAT: Format = Format { name: "notes", magic: *b"dsm-note", version: 1 };
const PREFIX: &str = "notes-";
const HOUR: i64 = 3_600_000;
/// A new file is begun after this many milliseconds, so that old notes can go.
const FILE_TIME: i64 = 6 * HOUR;
/// So many notes of one kind about one sender are always written. The pause between the next ones doubles, up to an hour.
const ALWAYS_NOTED: u32 = 5;
const FIRST_PAUSE: i64 = 5000;
/// How many kinds and senders are told apart.
const MAX_SUBJECTS: usize = 1024;
/// The most bytes that are written at once, and on average in a day.
const BURST_BYTES: i64 = 256 << 10;
const BYTES_A_DAY: i64 = 1 << 20;

/// Something that an operator has reported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// When.
    pub at: i64,
    /// The operator's name.
    pub operator: String,
    /// What, with secrets hidden.
    pub what: Happening,
}

/// What a [`Note`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Happening {
    /// A warning, as the log has it.
    Warning(String),
    /// A record or a message was set aside.
    Reject {
        /// Its topic, or its file and line.
        place: String,
        /// Why.
        reason: String,
        /// Its start, as text.
        record: String,
    },
    /// The operator's peer is down, for this cause.
    PeerDown(String),
    /// The peer is back.
    PeerUp,
    /// The operator has stopped trying it, as at the end of a run.
    PeerLeft,
}

impl Happening {
    pub(super) fn of(incident: &Incident<'_>, report: &Report) -> Self {
        let text = |text: &str| shorten(&report.redact_message(text));
        match *incident {
            Incident::Warning(_, message) => Self::Warning(text(message)),
            Incident::Reject(origin, reason, _) => Self::Reject {
                place: text(&origin.source) + &origin.line.map_or(String::new(), |line| format!(":{line}")),
                reason: text(reason),
                record: shorten(&report.redact(&origin.raw)),
            },
            Incident::PeerDown(cause) => Self::PeerDown(text(cause)),
            Incident::PeerUp => Self::PeerUp,
            Incident::PeerLeft => Self::PeerLeft,
        }
    }
}

/// How often one kind of incident has been noted for one sender.
struct Tally {
    noted: u32,
    last_noted: i64,
    last_heard: i64,
    /// The latest, if that came in a pause. It is written when the pause is over, so that a burst is noted to its end.
    waiting: Option<Note>,
}

impl Tally {
    /// Counts a note if the pause is over.
    fn takes_note(&mut self, now: i64) -> bool {
        let pause = self.noted.checked_sub(ALWAYS_NOTED).map_or(0, |extra| (FIRST_PAUSE << extra.min(10)).min(HOUR));
        let is_due = now - self.last_noted >= pause;
        if is_due {
            self.noted += 1;
            self.last_noted = now;
        }
        is_due
    }
}

#[derive(Default)]
struct Pages {
    /// The operators whose incidents are noted. Until the network has started, those of all are.
    connectors: Option<HashSet<String>>,
    /// By operator, kind and sender.
    tallies: HashMap<(String, &'static str, Arc<str>), Tally>,
    /// When the outage of each operator's peer was last noted.
    outages: HashMap<String, i64>,
    /// The open file, and when it was begun.
    file: Option<(RecordWriter, i64)>,
    /// The bytes written lately, and when that was worked out.
    spent: (i64, i64),
}

impl Pages {
    /// Gives the note back if it is to be written now.
    fn hear(&mut self, kind: &'static str, sender: Arc<str>, note: Note, now: i64) -> Option<Note> {
        if self.tallies.len() >= MAX_SUBJECTS {
            self.tallies.clear();
        }
        let first = Tally { noted: 0, last_noted: now, last_heard: now, waiting: None };
        let tally = self.tallies.entry((note.operator.clone(), kind, sender)).or_insert(first);
        if now - std::mem::replace(&mut tally.last_heard, now) > HOUR {
            tally.noted = 0;
        }
        tally.waiting = Some(note);
        if tally.takes_note(now) { tally.waiting.take() } else { None }
    }

    /// The notes whose pause is over, or all that wait.
    fn overdue(&mut self, now: i64, all: bool) -> Vec<Note> {
        let overdue = |tally: &mut Tally| {
            if tally.waiting.is_some() && (all || tally.takes_note(now)) { tally.waiting.take() } else { None }
        };
        self.tallies.values_mut().filter_map(overdue).collect()
    }

    fn has_room(&mut self, now: i64) -> bool {
        let (bytes, since) = self.spent;
        let earned = (now - since).saturating_mul(BYTES_A_DAY) / time::DAY;
        if earned > 0 {
            self.spent = ((bytes - earned).max(0), now);
        }
        self.spent.0 < BURST_BYTES
    }
}

/// Writes a run's notes into its past. They are not synced, and one that cannot be written is left out.
pub(crate) struct Notebook {
    state: Arc<StateFolder>,
    clock: Arc<ArrivalClock>,
    pages: Mutex<Pages>,
}

impl Notebook {
    pub fn new(state: Arc<StateFolder>, clock: Arc<ArrivalClock>) -> Self {
        Self { state, clock, pages: Mutex::default() }
    }

    fn write(&self, note: &Note, pages: &mut Pages) -> Option<()> {
        let elapsed = self.clock.elapsed();
        let (mut writer, begun) = match pages.file.take().filter(|(_, begun)| elapsed - begun < FILE_TIME) {
            Some(open) => open,
            None => {
                let name = format!("{PREFIX}{:010}-{}.log", self.state.newest(), self.clock.now());
                (RecordWriter::create_private(&RealDisk, &self.state.in_past(&name)?, &FORMAT).ok()?, elapsed)
            }
        };
        let record = postcard::to_stdvec(note).ok()?;
        pages.spent.0 += record.len() as i64;
        writer.push(&record).and_then(|_| writer.flush()).ok()?;
        pages.file = Some((writer, begun));
        Some(())
    }
}

impl Witness for Notebook {
    fn hear(&self, operator: &str, incident: Incident<'_>, report: &Report) {
        let pages = &mut *self.pages.lock();
        if pages.connectors.as_ref().is_some_and(|connectors| !connectors.contains(operator)) {
            return;
        }
        let now = self.clock.elapsed();
        let has_room = pages.has_room(now);
        let note = |at: Option<i64>| Note {
            at: at.unwrap_or_else(|| self.clock.now()),
            operator: operator.into(),
            what: Happening::of(&incident, report),
        };
        let due = match incident {
            Incident::PeerUp | Incident::PeerLeft => pages.outages.remove(operator).map(|_| note(None)),
            _ if !has_room => None,
            Incident::PeerDown(_) => {
                let is_due = pages.outages.get(operator).is_none_or(|noted| now - noted >= FILE_TIME);
                pages.outages.extend(is_due.then(|| (operator.into(), now)));
                is_due.then(|| note(None))
            }
            Incident::Warning(kind, _) => pages.hear(kind, Arc::default(), note(None), now),
            Incident::Reject(origin, _, clock) => pages.hear("rejected", origin.source.clone(), note(clock), now),
        };
        if let Some(note) = due {
            self.write(&note, pages);
        }
    }

    fn catch_up(&self, is_ending: bool) {
        let pages = &mut *self.pages.lock();
        let now = self.clock.elapsed();
        for note in pages.overdue(now, is_ending) {
            if pages.has_room(now) {
                self.write(&note, pages);
            }
        }
    }

    /// A reader takes an outage to end with its era, so those that go on are noted again.
    fn attend_to(&self, connectors: Vec<String>) {
        let mut pages = self.pages.lock();
        if pages.connectors.replace(connectors.into_iter().collect()).is_some() {
            pages.outages.clear();
        }
    }
}

/// All the notes in a state folder, in the order in which they were written.
pub(super) fn read(state: &Path) -> Result<Vec<Note>> {
    let entries = state.join(PAST).read_dir().into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let mut notes = Vec::new();
    for path in paths {
        let Ok(file) = File::open(&path) else { continue };
        let mut reader = RecordReader::buffered(file, &path, &FORMAT)?;
        loop {
            match reader.read()? {
                Entry::Record(_, record) => notes.extend(postcard::from_bytes::<Note>(record).ok()),
                Entry::Damaged(_) => {}
                Entry::Torn(_) | Entry::End => break,
            }
        }
    }
    Ok(notes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_that_always_fails_is_noted_once_an_hour_and_another_at_once() {
        let mut pages = Pages::default();
        let note = Note { at: 0, operator: "air".into(), what: Happening::PeerUp };
        let mut is_due = |sender: &str, now| {
            let is_due = pages.hear("rejected", sender.into(), note.clone(), now).is_some();
            is_due || !pages.overdue(now, false).is_empty()
        };
        let times: Vec<i64> = (0..time::DAY).step_by(5000).filter(|now| is_due("broken", *now)).collect();
        assert!(times.len() < 40, "{times:?}");
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] <= HOUR));
        assert!(is_due("other", time::DAY));
    }
}
