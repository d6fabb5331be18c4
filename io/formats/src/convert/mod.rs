//! Converts the values of a record to the declared types, and writes the tuple. Every format shares it.

mod conventions;
mod date;
mod hole;
mod live;
mod local;
mod nested;
mod number;
mod pattern;
mod queue;
mod template;
mod text;
mod unit;
mod value;
mod words;

pub use conventions::{Ambiguity, Conventions};
pub(super) use nested::Contents;
pub(super) use number::NumericDate;
pub(super) use pattern::{SPREADSHEET, check_pattern};
pub(super) use template::{Filling, Outline, RecordTemplate, Spelling};
pub(super) use text::{Quoting, excerpt, is_formula, unquote};
pub(super) use unit::split_unit;
pub(super) use value::is_null_word;

use super::envelope::Envelope;
use super::reading::{Slot, Supply};
use super::{Cause, Reading};
use crate::computed::Record;
use crate::decoder::ENCODING_ADVICE;
use dsm_runtime::tuple::{Cell, Tuple, Writer};
use dsm_runtime::{Type, Value, time};
use local::Trail;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use unit::Units;
use value::Values;

/// A value as its format holds it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Raw<'a> {
    Absent,
    Null,
    Text(&'a [u8], Quoting),
    /// A number in JSON's syntax.
    Number(&'a [u8]),
    Bool(bool),
    Int(i64),
    Float(f64),
    Time(i64),
    /// A time on the clock of the source's zone.
    LocalTime(i64),
    /// Bytes, and the function that gives their text.
    Encoded(&'a [u8], fn(&[u8]) -> String),
    /// Binary data.
    Bytes(&'a [u8]),
    /// A BSON document or array.
    Bson(Cell<'a>),
    /// Something that no type holds, in words.
    Other(&'static str),
}

/// Why a value cannot be converted.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Unreadable,
    Because(&'static str),
    /// Its bytes are not valid in the input's encoding.
    NotText,
    /// Its unit is not that of the field's first number.
    OtherUnit,
    Ambiguity(Ambiguity),
    /// It has been written, with null for something inside it. The scratch text says what.
    Inside,
}

/// What became of a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Clean,
    /// Some values became null.
    Flawed,
    /// It has no readable `ts`, or was refused for another reason.
    Unstamped,
    /// Its tuples, if it has any, are in the queue.
    Queued,
    Ambiguity(Ambiguity),
}

/// What earlier records have shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Memory {
    pub conventions: Conventions,
    /// Checkpoints have a byte here.
    reserved: bool,
    records: u64,
    queue: queue::Queue,
    /// One for each field.
    trails: Vec<Trail>,
    /// How many records have lacked each field.
    absences: Vec<u64>,
    /// A `ts` has shown that numbers there count from 1970.
    checked_epoch: bool,
    units: Units,
}

pub(super) struct Converter {
    pub reading: Arc<Reading>,
    pub memory: Memory,
    /// It only gathers conventions, so a ambiguous value is just one that cannot be read.
    pub looking_ahead: bool,
    pub tuple: Vec<u8>,
    /// What was wrong with the last record.
    pub reason: String,
    pub warning: Option<String>,
    pub envelope: Envelope,
    /// The zone's offset in milliseconds, if it never changes.
    fixed_offset: Option<i64>,
    scratch: [String; 3],
}

impl Converter {
    pub fn new(reading: Arc<Reading>, file: String) -> Self {
        let times = reading.schema.fields().iter().rposition(|field| field.ty == Type::Time).map_or(0, |last| last + 1);
        Self {
            memory: Memory {
                trails: vec![Trail::default(); times],
                absences: vec![0; reading.supplies.len()],
                units: Units::new(&reading.schema),
                ..Memory::default()
            },
            looking_ahead: false,
            tuple: Vec::new(),
            reason: String::new(),
            warning: None,
            envelope: Envelope { file, ..Envelope::default() },
            fixed_offset: reading.zone.to_fixed_offset().ok().map(|offset| i64::from(offset.seconds()) * 1000),
            scratch: Default::default(),
            reading,
        }
    }

    /// Writes the tuple of the record whose slots `get` gives.
    #[inline]
    pub fn convert<'a>(&mut self, get: impl Fn(usize) -> Raw<'a>) -> Outcome {
        self.convert_match("", Raw::Null, get)
    }

    #[inline]
    fn convert_match<'a>(&mut self, key: &str, matched: Raw<'a>, get: impl Fn(usize) -> Raw<'a>) -> Outcome {
        let Self { reading, memory, tuple, reason, envelope, scratch: [joined, text, digits], .. } = self;
        let mut values = Values { reading, memory, fixed_offset: self.fixed_offset, digits };
        tuple.clear();
        reason.clear();
        let mut writer = Writer::new(tuple, &reading.schema, 0);
        let mut ts = 0;
        let mut outcome = Outcome::Clean;
        for (index, (field, supply)) in reading.schema.fields().iter().zip(&reading.supplies).enumerate() {
            let raw = match supply {
                Supply::Slot(slot) => get(*slot),
                Supply::Joined(slots) => values.join(slots.iter().map(|&slot| get(slot)), field.ty, joined),
                Supply::Envelope(part) => envelope.get(*part, key, matched),
                Supply::Computed if index > 0 => Raw::Null,
                Supply::Arrival | Supply::Computed => continue,
            };
            let fault = if index > 0 {
                let Err(fault) = values.write(raw, field.ty, index, text, &mut writer) else { continue };
                if fault == Fault::Inside {
                    reason.extend([if reason.is_empty() { "" } else { "; " }, text]);
                    outcome = if outcome == Outcome::Clean { Outcome::Flawed } else { outcome };
                    continue;
                }
                writer.unknown();
                Some(fault)
            } else if reading.is_live {
                ts = values.live_stamp(raw, envelope.now, text);
                continue;
            } else {
                match values
                    .common_time(raw, 0)
                    .map_or_else(|| values.convert(raw, Type::Time, 0, text), |at| Ok(Value::Time(at)))
                {
                    Ok(Value::Time(at)) => {
                        ts = at;
                        continue;
                    }
                    other => other.err(),
                }
            };
            if let (Some(Fault::Ambiguity(ambiguity)), false) = (fault, self.looking_ahead) {
                *reason = value::show(raw);
                return Outcome::Ambiguity(ambiguity);
            }
            explain(reason, reading, &values.memory.units, index, raw, fault);
            outcome = if index == 0 || outcome == Outcome::Unstamped { Outcome::Unstamped } else { Outcome::Flawed };
        }
        drop(writer);
        dsm_runtime::tuple::restamp(tuple, ts);
        memory.records += 1;
        if self.reading.computed.is_empty() { outcome } else { self.compute(outcome) }
    }

    /// Writes the tuple again, with its computed fields.
    #[inline(never)]
    fn compute(&mut self, outcome: Outcome) -> Outcome {
        let Reading { schema, computed, is_live, .. } = &*self.reading;
        let read = std::mem::take(&mut self.tuple);
        let read = Tuple::new(&read);
        let unknown = read.cells(schema).enumerate().filter(|(_, cell)| cell.says_unknown()).map(|(index, _)| index);
        let mut record = Record { values: read.values(schema).collect(), unknown: unknown.collect() };
        if read.ts() == time::MIN {
            record.values[0] = Value::Null;
        }
        computed.fill(&mut record);
        let ts = record.values[0].as_int();
        let mut writer = Writer::new(&mut self.tuple, schema, ts.unwrap_or(time::MIN));
        for (index, value) in record.values.iter().enumerate().skip(1) {
            if value.is_null() && record.unknown.contains(&index) {
                writer.unknown()
            } else {
                writer.push(value)
            };
        }
        if ts.is_some() || *is_live || !matches!(self.reading.supplies[0], Supply::Computed) {
            return outcome;
        }
        self.reason.extend([if self.reason.is_empty() { "" } else { "; " }, "`ts`: its expression gives null"]);
        Outcome::Unstamped
    }

    /// Keeps the units of the fields that an earlier declaration of the same input had too.
    pub fn adopt_units(&mut self, old: &Self) {
        for (field, name) in self.reading.schema.names().enumerate() {
            if let Some(known) = old.reading.schema.index_of(name).filter(|&known| old.memory.units.is_settled(known)) {
                let _ = self.memory.units.note(field, old.memory.units.name(known));
            }
        }
    }

    /// The fields that every record has lacked.
    pub fn unseen_fields(&self) -> Vec<&str> {
        let Memory { absences, records, .. } = &self.memory;
        self.reading
            .schema
            .names()
            .zip(absences)
            .skip(1)
            .filter(|(_, count)| *records > 0 && *count >= records)
            .map(|(name, _)| name)
            .collect()
    }

    pub fn settle(&mut self, ambiguity: Ambiguity, known: Conventions) -> Result<(), Cause> {
        let conventions = &mut self.memory.conventions;
        match ambiguity {
            Ambiguity::DecimalMark => conventions.decimal_mark = Some(known.likely_mark()),
            Ambiguity::DayOrMonth if known.answers(ambiguity) => conventions.day_first = known.day_first,
            Ambiguity::DayOrMonth => {
                return Err(Cause::AmbiguousDate { date: self.reason.clone(), advice: self.reading.date_advice });
            }
        }
        Ok(())
    }
}

/// Adds one field's fault to the reason. With no fault, it is a `ts` that is null.
#[cold]
fn explain(reason: &mut String, reading: &Reading, units: &Units, index: usize, raw: Raw<'_>, fault: Option<Fault>) {
    let field = &reading.schema.fields()[index];
    let cause = match (fault, raw, reading.stamp_slots()) {
        (None, Raw::Absent, &[slot]) => match &reading.slots[slot] {
            Slot::Name(name) => format!("the record has no `{name}`"),
            Slot::Column(index) => format!("the record has no column {}", index + 1),
        },
        (None, Raw::Absent | Raw::Null, _) => "the time is missing".into(),
        (Some(Fault::Because(cause)), ..) => {
            format!("{} is not read as {}: {cause}", value::show(raw), field.ty.with_article())
        }
        (Some(Fault::NotText), ..) => format!("{} is not valid text; {ENCODING_ADVICE}", value::show(raw)),
        (Some(Fault::OtherUnit), ..) => match units.name(index) {
            Some(first) => format!("{} has another unit than the first value, which is in {first}", value::show(raw)),
            None => format!("{} is not {}: the first value has no unit", value::show(raw), field.ty.with_article()),
        },
        (Some(_), Raw::Text(..) | Raw::Number(_), _) if field.ty == Type::Time => match &reading.time_format {
            Some(pattern) => format!("{} is not a time in the `time_format` {pattern:?}", value::show(raw)),
            None => format!("{} is not a time (`time_format` reads other spellings)", value::show(raw)),
        },
        _ => format!("{} is not {}", value::show(raw), field.ty.with_article()),
    };
    let joint = if reason.is_empty() { "" } else { "; " };
    *reason += &format!("{joint}`{}`: {cause}", field.name);
}
