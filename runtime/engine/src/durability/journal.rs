//! The journal: what live sources have brought in, and how their clocks have moved, so that recovery can do it all again.
//!
//! One ledger serves the whole network, so a power cut takes the same last moments from every source.

use crate::Intake;
use crate::disk::Format;
use crate::tuple::{Origin, Tuple};
use crate::{Context, Error, Result, Schema, time};
use crate::{Ledger, Position};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;

const FORMAT: Format = Format { name: "journal", magic: *b"dsm-jrnl", version: 1 };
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
        let (Entry::Poll { clock: ms, .. } | Entry::Step(ms)) = record.entry;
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
}

/// What a source has told its intake during one poll.
#[derive(Default)]
pub(crate) struct PollLog(pub Vec<u8>);

impl PollLog {
    const TUPLE: u8 = 0;
    const ADVANCE: u8 = 1;
    const STATUS: u8 = 2;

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

    /// Tells it all to an intake again.
    pub fn play(mut log: &[u8], schema: &Schema, intake: &mut Intake, source: &str) -> Result<()> {
        while let Some((&tag, rest)) = log.split_first() {
            let length = match tag {
                Self::TUPLE => u32::from_le_bytes(*rest.first_chunk().ok_or_else(garbled)?) as usize,
                Self::ADVANCE => 8,
                _ => 1,
            };
            let (body, rest) = rest.split_at_checked(length).ok_or_else(garbled)?;
            match (tag, body) {
                (Self::TUPLE, _) => {
                    let tuple = Tuple::checked(body, schema).map_err(|_| garbled())?;
                    intake.admit(tuple, || Origin { source: source.into(), ..Origin::default() })?;
                }
                (Self::ADVANCE, _) => intake.advance(i64::from_le_bytes(*body.first_chunk().ok_or_else(garbled)?)),
                (Self::STATUS, [connected]) => intake.change_status(*connected == 1),
                _ => return Err(garbled()),
            }
            log = rest;
        }
        Ok(())
    }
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
    /// No write has failed since the last checkpoint was cut.
    whole: bool,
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
        let journal = Journal { ledger, context: context.clone(), replayed: HashSet::new(), whole: false };
        Ok(slot.insert(Arc::new(Mutex::new(journal))).clone())
    }
}

impl Journal {
    pub fn newest_checkpoint(&self) -> u64 {
        self.context.state.as_ref().map_or(0, |state| state.newest())
    }

    pub fn write(&mut self, now: i64, entry: Entry<'_>) {
        let record = postcard::to_stdvec(&Record { checkpoint: self.newest_checkpoint(), now, entry });
        self.whole &= record.is_ok_and(|record| self.ledger.append(&[record]).is_some());
    }

    /// A checkpoint is being cut here.
    pub fn cut(&mut self) -> Position {
        self.whole = true;
        self.ledger.end()
    }

    /// That checkpoint has been committed, and holds whatever the journal missed before it.
    pub fn committed(&mut self) {
        self.ledger.trim(Position::MAX);
        if self.whole {
            self.ledger.mend();
        }
    }
}
