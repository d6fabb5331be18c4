//! The journal: what live sources have brought in, and how their clocks have moved, so that recovery can do it all again.
//!
//! One ledger serves the whole network, so a power cut takes the same last moments from every source.

use crate::clock::downtime::Cause;
use crate::disk::Format;
use crate::{Context, Error, Result, Schema, time};
use crate::{Ledger, Position};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;

pub(crate) const FOLDER: &str = "journal";
pub(crate) const FORMAT: Format = Format { name: "journal", magic: *b"dsm-jrnl", version: 2 };
const MAX_BYTES: u64 = 1 << 30;

pub(crate) struct Record<'a> {
    /// The newest checkpoint at the time.
    pub checkpoint: u64,
    /// The arrival time.
    pub now: i64,
    pub entry: Entry<'a>,
}

pub(crate) enum Entry<'a> {
    /// One poll of a source, with its clock and its own position afterwards.
    Poll { source: u32, clock: i64, position: &'a [u8], log: &'a [u8] },
    /// A step of the wall clock.
    Step(i64),
    /// The network was down from this time until the record's.
    Downtime { from: i64, cause: Cause },
}

/// An [`Entry`] on disk.
#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    /// A poll of version 1.
    Poll {
        source: u32,
        clock: i64,
        position: &'a [u8],
        log: &'a [u8],
    },
    Step(i64),
    Downtime {
        from: i64,
        cause: Cause,
    },
    /// A poll whose clock is so far behind the arrival time.
    ShortPoll {
        source: [u8; 4],
        behind: i64,
        position: &'a [u8],
        log: &'a [u8],
    },
}

impl<'a> Record<'a> {
    fn encode(&self) -> postcard::Result<Vec<u8>> {
        let stored = match self.entry {
            Entry::Poll { source, clock, position, log } => {
                Stored::ShortPoll { source: source.to_le_bytes(), behind: self.now - clock, position, log }
            }
            Entry::Step(delta) => Stored::Step(delta),
            Entry::Downtime { from, cause } => Stored::Downtime { from, cause },
        };
        postcard::to_stdvec(&(self.checkpoint, self.now, stored))
    }

    /// Refuses times that no clock can show.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (checkpoint, now, stored): (u64, i64, _) = postcard::from_bytes(bytes).map_err(|_| garbled())?;
        let entry = match stored {
            Stored::Poll { source, clock, position, log } => Entry::Poll { source, clock, position, log },
            Stored::ShortPoll { source, behind, position, log } => {
                Entry::Poll { source: u32::from_le_bytes(source), clock: now.saturating_sub(behind), position, log }
            }
            Stored::Step(delta) => Entry::Step(delta),
            Stored::Downtime { from, cause } => Entry::Downtime { from, cause },
        };
        let (Entry::Poll { clock: ms, .. } | Entry::Step(ms) | Entry::Downtime { from: ms, .. }) = entry;
        if is_sound(ms) && is_sound(now) { Ok(Self { checkpoint, now, entry }) } else { Err(garbled()) }
    }
}

/// Whether a clock can show this time, or step by so much.
pub(super) fn is_sound(ms: i64) -> bool {
    ms.unsigned_abs() <= 4 * time::MAX as u64
}

pub(super) fn garbled() -> Error {
    Error::new("a record of the journal is garbled")
}

/// The number that marks a source's records. It covers the fields, so tuples are never read in another layout.
pub(crate) fn source_key(name: &str, schema: &Schema) -> u32 {
    let fields: String = schema.fields().iter().map(|field| format!("\0{} {}", field.ty, field.name)).collect();
    crc32fast::hash(format!("{name}{fields}").as_bytes())
}

pub(crate) struct Journal {
    pub ledger: Ledger,
    context: Context,
    /// The sources that have been offered the records of earlier runs.
    pub replayed: HashSet<u32>,
    /// Where a write first failed, if one has since the last checkpoint was cut.
    pub gap: Option<Position>,
}

/// A manager's journal, once a source has needed it.
#[derive(Default)]
pub(crate) struct JournalSlot(Mutex<Option<Arc<Mutex<Journal>>>>);

impl JournalSlot {
    pub fn get(&self) -> Option<Arc<Mutex<Journal>>> {
        self.0.lock().clone()
    }

    pub fn open(&self, context: &Context) -> Result<Arc<Mutex<Journal>>> {
        let mut slot = self.0.lock();
        if let Some(journal) = &*slot {
            return Ok(journal.clone());
        }
        let written = |_, record: &[u8]| Ok(Record::parse(record)?.now);
        let ledger = Ledger::open(context, FOLDER, FORMAT, "the journal", MAX_BYTES, written)?.kept_for_past();
        let journal = Journal { ledger, context: context.clone(), replayed: HashSet::new(), gap: None };
        Ok(slot.insert(Arc::new(Mutex::new(journal))).clone())
    }
}

impl Journal {
    pub fn newest_checkpoint(&self) -> u64 {
        self.context.state.as_ref().map_or(0, |state| state.newest())
    }

    /// Returns whether the entry was written.
    pub fn write(&mut self, now: i64, entry: Entry<'_>) -> bool {
        let record = Record { checkpoint: self.newest_checkpoint(), now, entry }.encode();
        let is_written = record.is_ok_and(|record| self.ledger.append(&[record]).is_some());
        if !is_written {
            self.gap.get_or_insert(self.ledger.end());
        }
        is_written
    }

    /// A checkpoint is being cut here.
    pub fn cut(&mut self) -> Position {
        self.gap = None;
        self.ledger.begin();
        self.ledger.end()
    }

    /// That checkpoint has been committed, and holds whatever the journal missed before it.
    pub fn committed(&mut self) {
        self.ledger.trim(Position::MAX);
        if self.gap.is_none() {
            self.ledger.mend();
        }
    }
}
