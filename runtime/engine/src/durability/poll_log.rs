//! What a source has told its intake during one poll, as the journal holds it.

use super::journal::{garbled, is_sound};
use super::packed::{append, pack, unpack};
use crate::tuple::{Freshness, Late, Origin, Tuple};
use crate::{Intake, Result, Schema, time};
use serde::Deserialize;

/// Each event starts with one of these bytes. Those with BSON are only read.
const BSON_TUPLE: u8 = 0;
const ADVANCE: u8 = 1;
const STATUS: u8 = 2;
const BSON_PLACED: u8 = 3;
const CAUGHT_UP: u8 = 4;
const GAVE_UP: u8 = 5;
const TUPLE: u8 = 6;
/// A tuple on the arrival clock, with the stamp, place and freshness that it was given.
const PLACED: u8 = 7;
/// The reason, the record and the place of a reject that an operator reads.
const REJECT: u8 = 8;

pub(crate) struct PollLog {
    pub bytes: Vec<u8>,
    schema: Schema,
    /// The arrival time, from which stamps are counted back.
    now: i64,
}

impl PollLog {
    pub fn new(schema: Schema) -> Self {
        Self { bytes: Vec::new(), schema, now: 0 }
    }

    pub fn begin(&mut self, now: i64) {
        self.bytes.clear();
        self.now = now;
    }

    #[inline(never)]
    pub fn tuple(&mut self, tuple: Tuple<'_>, ts: i64) {
        append(&mut self.bytes, &(TUPLE, self.now - ts));
        pack(tuple, &self.schema, &mut self.bytes);
    }

    pub fn advance(&mut self, ts: i64) {
        self.bytes.push(ADVANCE);
        self.bytes.extend(ts.to_le_bytes());
    }

    pub fn status(&mut self, connected: bool) {
        self.bytes.extend([STATUS, connected.into()]);
    }

    pub fn placed(&mut self, tuple: Tuple<'_>, ts: i64, mark: &Late) {
        append(&mut self.bytes, &(PLACED, mark.clock - ts, mark.freshness, self.now - ts));
        pack(tuple, &self.schema, &mut self.bytes);
    }

    pub fn caught_up(&mut self) {
        self.bytes.push(CAUGHT_UP);
    }

    pub fn gave_up(&mut self) {
        self.bytes.push(GAVE_UP);
    }

    pub fn reject(&mut self, texts: [&str; 3]) {
        append(&mut self.bytes, &(REJECT, texts));
    }

    /// Tells it all again to an intake that has begun the poll.
    pub fn play(log: &[u8], schema: &Schema, intake: &mut Intake, source: &str) -> Result<()> {
        let mut events = Events { rest: log, schema, now: intake.now(), buffer: Vec::new() };
        while let Some(&tag) = events.rest.split_off_first() {
            match tag {
                TUPLE | BSON_TUPLE => {
                    let tuple = events.tuple(tag)?;
                    intake.admit(tuple, || Origin { source: source.into(), ..Origin::default() })?;
                }
                ADVANCE => {
                    let ts = i64::from_le_bytes(events.take()?);
                    intake.advance(Some(ts).filter(|ts| is_sound(*ts)).ok_or_else(garbled)?);
                }
                STATUS => intake.change_status(events.take::<u8>()? == 1),
                PLACED | BSON_PLACED => {
                    let (behind, freshness): (i64, Freshness) = events.take()?;
                    let tuple = events.tuple(tag)?;
                    let place = tuple.ts().checked_add(behind).filter(|place| (time::MIN..=time::MAX).contains(place));
                    intake.admitted += 1;
                    intake.place(tuple, tuple.ts(), Late { freshness, ..Late::at(place.ok_or_else(garbled)?) });
                }
                REJECT => intake.keep_reject(events.take()?),
                CAUGHT_UP => intake.caught_up(),
                GAVE_UP => intake.end_catching_up(),
                _ => return Err(garbled()),
            }
        }
        Ok(())
    }
}

/// The events that have yet to be played.
struct Events<'a> {
    rest: &'a [u8],
    schema: &'a Schema,
    now: i64,
    buffer: Vec<u8>,
}

impl<'a> Events<'a> {
    fn take<T: Deserialize<'a>>(&mut self) -> Result<T> {
        let value;
        (value, self.rest) = postcard::take_from_bytes(self.rest).map_err(|_| garbled())?;
        Ok(value)
    }

    /// The tuple of an event that starts with this byte.
    fn tuple(&mut self, tag: u8) -> Result<Tuple<'_>> {
        if matches!(tag, TUPLE | PLACED) {
            let ts = self.now.saturating_sub(self.take()?);
            return unpack(&mut self.rest, ts, self.schema, &mut self.buffer).ok_or_else(garbled);
        }
        let length = u32::from_le_bytes(*self.rest.first_chunk().ok_or_else(garbled)?) as usize;
        Tuple::checked(self.rest.split_off(..length).ok_or_else(garbled)?, self.schema).map_err(|_| garbled())
    }
}
