//! The journal: what live sources have brought in, and how their clocks have moved, so that recovery can do it all again.
//!
//! One ledger serves the whole network, so a power cut takes the same last moments from every source.

use crate::Intake;
use crate::disk::Format;
use crate::tuple::{Freshness, Late, Origin, Tuple, restamp};
use crate::{Context, Error, Result, Schema, time};
use crate::{Ledger, Position};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;

const FORMAT: Format = Format { name: "journal", magic: *b"dsm-jrnl", version: 2 };
const MAX_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    /// The newest checkpoint at the time.
    pub checkpoint: u64,
    /// The arrival time.
    pub now: i64,
    #[serde(borrow)]
    pub entry: Entry<'a>,
}

impl<'a> Record<'a> {
    /// Refuses times that no clock can show.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let record: Self = postcard::from_bytes(bytes).map_err(|_| garbled())?;
        let (Entry::Poll { clock: ms, .. } | Entry::Step(ms) | Entry::Downtime { from: ms, .. }) = record.entry;
        let is_sound = |ms: i64| ms.unsigned_abs() <= 4 * time::MAX as u64;
        if is_sound(ms) && is_sound(record.now) { Ok(record) } else { Err(garbled()) }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry<'a> {
    /// One poll of a source, with its clock and its own position afterwards.
    Poll { source: u32, clock: i64, position: &'a [u8], log: &'a [u8] },
    /// A step of the wall clock.
    Step(i64),
    /// The network was down from this time until the record's. After a `restart`, sources catch up with their peers.
    Downtime { from: i64, restart: bool },
}

/// What a source has told its intake during one poll.
#[derive(Default)]
pub(crate) struct PollLog(pub Vec<u8>);

impl PollLog {
    const TUPLE: u8 = 0;
    const ADVANCE: u8 = 1;
    const STATUS: u8 = 2;
    /// A tuple on the arrival clock, with the stamp, place and freshness that it was given.
    const PLACED: u8 = 3;
    const CAUGHT_UP: u8 = 4;
    const GAVE_UP: u8 = 5;

    #[inline(never)]
    pub fn tuple(&mut self, tuple: Tuple<'_>) {
        self.0.push(Self::TUPLE);
        self.0.extend_from_slice(tuple.bytes());
    }

    pub fn advance(&mut self, ts: i64) {
        self.0.push(Self::ADVANCE);
        self.0.extend(ts.to_le_bytes());
    }

    pub fn status(&mut self, connected: bool) {
        self.0.extend([Self::STATUS, connected.into()]);
    }

    pub fn placed(&mut self, tuple: Tuple<'_>, ts: i64, mark: &Late) {
        self.0.push(Self::PLACED);
        // The longest encoding of two numbers and a tag has 21 bytes.
        let mut buffer = [0; 24];
        if let Ok(encoded) = postcard::to_slice(&(mark.clock - ts, mark.freshness), &mut buffer) {
            self.0.extend_from_slice(encoded);
        }
        let start = self.0.len();
        self.0.extend_from_slice(tuple.bytes());
        restamp(&mut self.0[start..], ts);
    }

    pub fn caught_up(&mut self) {
        self.0.push(Self::CAUGHT_UP);
    }

    pub fn gave_up(&mut self) {
        self.0.push(Self::GAVE_UP);
    }

    /// Tells it all to an intake again.
    pub fn play(mut log: &[u8], schema: &Schema, intake: &mut Intake, source: &str) -> Result<()> {
        while let Some(&tag) = log.split_off_first() {
            match tag {
                Self::TUPLE => {
                    let tuple = take_tuple(&mut log, schema)?;
                    intake.admit(tuple, || Origin { source: source.into(), ..Origin::default() })?;
                }
                Self::ADVANCE => {
                    let (ts, rest) = log.split_first_chunk().ok_or_else(garbled)?;
                    intake.advance(i64::from_le_bytes(*ts));
                    log = rest;
                }
                Self::STATUS => intake.change_status(*log.split_off_first().ok_or_else(garbled)? == 1),
                Self::PLACED => {
                    let ((behind, freshness), rest): ((i64, Freshness), _) =
                        postcard::take_from_bytes(log).map_err(|_| garbled())?;
                    log = rest;
                    let tuple = take_tuple(&mut log, schema)?;
                    let place = tuple.ts().checked_add(behind).filter(|place| (time::MIN..=time::MAX).contains(place));
                    intake.admitted += 1;
                    intake.place(tuple, tuple.ts(), Late { freshness, ..Late::at(place.ok_or_else(garbled)?) });
                }
                Self::CAUGHT_UP => intake.caught_up(),
                Self::GAVE_UP => intake.end_catching_up(),
                _ => return Err(garbled()),
            }
        }
        Ok(())
    }
}

fn take_tuple<'a>(log: &mut &'a [u8], schema: &Schema) -> Result<Tuple<'a>> {
    let length = u32::from_le_bytes(*log.first_chunk().ok_or_else(garbled)?) as usize;
    Tuple::checked(log.split_off(..length).ok_or_else(garbled)?, schema).map_err(|_| garbled())
}

fn garbled() -> Error {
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
    /// A write has failed since the last checkpoint was cut.
    pub has_gap: bool,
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
        let ledger = Ledger::open(context, "journal", FORMAT, "the journal", MAX_BYTES, written)?;
        let journal = Journal { ledger, context: context.clone(), replayed: HashSet::new(), has_gap: false };
        Ok(slot.insert(Arc::new(Mutex::new(journal))).clone())
    }
}

impl Journal {
    pub fn newest_checkpoint(&self) -> u64 {
        self.context.state.as_ref().map_or(0, |state| state.newest())
    }

    /// Returns whether the entry was written.
    pub fn write(&mut self, now: i64, entry: Entry<'_>) -> bool {
        let record = postcard::to_stdvec(&Record { checkpoint: self.newest_checkpoint(), now, entry });
        let is_written = record.is_ok_and(|record| self.ledger.append(&[record]).is_some());
        self.has_gap |= !is_written;
        is_written
    }

    /// A checkpoint is being cut here.
    pub fn cut(&mut self) -> Position {
        self.has_gap = false;
        self.ledger.begin();
        self.ledger.end()
    }

    /// That checkpoint has been committed, and holds whatever the journal missed before it.
    pub fn committed(&mut self) {
        self.ledger.trim(Position::MAX);
        if !self.has_gap {
            self.ledger.mend();
        }
    }
}
