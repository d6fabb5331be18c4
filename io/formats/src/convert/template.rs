//! Reads records that are laid out like an earlier one. A program writes all its records alike, so most need no parser:
//! only a check of the bytes between their values. A record that differs in any way is left to the parser, untouched.

use super::date::{self, Stamp};
use super::number::{self, NumericDate, Plain};
use super::value::{Values, truth};
use super::{Conventions, Converter, words};
use crate::buffer::is_line_end;
use crate::reading::Supply;
use dsm_runtime::tuple::{Batch, Cell, tag};
use dsm_runtime::{Type, time};
use std::ops::{Range, RangeInclusive};

/// How a format delimits a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    JsonNumber,
    JsonBool,
    JsonText,
    QuotedCell,
    /// With the separator.
    BareCell(u8),
}

/// What a record has for a slot.
#[derive(Clone, Copy)]
pub enum Filling {
    Absent,
    Null,
    /// The value that starts here.
    At(usize),
}

/// Where the values of a record lie.
pub struct Outline {
    /// All of them, in order, without their quotes.
    pub values: Vec<(Range<usize>, Spelling)>,
    pub slots: Vec<Filling>,
    /// Nothing but a line end shows that the record is whole.
    pub ends_with_line: bool,
}

/// Bytes that every record has.
struct Gap {
    bytes: Box<[u8]>,
    /// The first sixteen, and the bits that they fill.
    start: u128,
    mask: u128,
}

impl Gap {
    fn new(bytes: &[u8]) -> Self {
        let padded = |fill: fn(&u8) -> u8| u128::from_le_bytes(std::array::from_fn(|at| bytes.get(at).map_or(0, fill)));
        Self { bytes: bytes.into(), start: padded(|&byte| byte), mask: padded(|_| 0xFF) }
    }

    /// Where it ends, if it is at `at`.
    #[inline(always)]
    fn pass(&self, bytes: &[u8], at: usize) -> Option<usize> {
        let rest = bytes.get(at..)?;
        let starts_alike = u128::from_le_bytes(*rest.first_chunk()?) & self.mask == self.start;
        (starts_alike && (self.bytes.len() <= 16 || rest.starts_with(&self.bytes))).then(|| at + self.bytes.len())
    }
}

/// How a value is read. Text ends at a quote, a control character or the byte given.
#[derive(Clone, Copy)]
enum Read {
    /// Whether it is text that may group thousands.
    Float(bool),
    Int,
    /// Whether it may be a date that is written as a number.
    Epoch(bool),
    /// With its length.
    Iso(u8),
    JsonBool,
    Truth(u8),
    JsonText,
    Cell(u8),
    UnusedNumber,
    UnusedText(u8),
}

/// The tag of a time that still needs its zone.
const LOCAL: u8 = 0;

/// A field of the record in hand: a BSON type with eight bytes, or where its text lies.
#[derive(Clone, Copy)]
struct Found {
    tag: u8,
    word: u64,
    end: usize,
}

impl Found {
    #[inline(always)]
    fn new(tag: u8, word: i64) -> Self {
        Self { tag, word: word as u64, end: 0 }
    }
}

/// A record with its values cut out.
pub struct RecordTemplate {
    /// Each value, with what lies before it and the field that it fills.
    holes: Vec<(Gap, Read, usize)>,
    tail: Gap,
    ends_with_line: bool,
    /// One for each field, and one for values that fill none.
    found: Vec<Found>,
    absent: Vec<usize>,
}

impl RecordTemplate {
    /// The template of `lead` followed by a record that the converter has read. None if its fields need more care.
    pub fn new(converter: &Converter, lead: &[u8], record: &[u8], outline: &Outline) -> Option<Self> {
        let fields = converter.reading.schema.fields();
        let (mut filled, mut absent) = (vec![fields.len(); outline.values.len()], Vec::new());
        for (field, supply) in converter.reading.supplies.iter().enumerate() {
            let &Supply::Slot(slot) = supply else { return None };
            match outline.slots[slot] {
                Filling::Absent => absent.push(field),
                Filling::Null => {}
                Filling::At(start) => {
                    let value = outline.values.binary_search_by_key(&start, |(span, _)| span.start).ok()?;
                    (std::mem::replace(&mut filled[value], field) == fields.len()).then_some(())?;
                }
            }
        }
        let mut holes = Vec::new();
        let mut end = 0;
        for ((span, spelling), field) in outline.values.iter().zip(filled) {
            let gap = [if holes.is_empty() { lead } else { &[] }, &record[end..span.start]].concat();
            let read = choose(converter, field, *spelling, &record[span.clone()])?;
            holes.push((Gap::new(&gap), read, field));
            end = span.end;
        }
        let found = vec![Found::new(tag::NULL, 0); fields.len() + 1];
        Some(Self { holes, tail: Gap::new(&record[end..]), ends_with_line: outline.ends_with_line, found, absent })
    }

    /// Appends the tuples of the records that start `bytes`, for as long as they fit the template and the room, and their
    /// stamps rise within the range. Gives how many bytes it has read, and the last stamp.
    pub fn run(
        &mut self,
        converter: &mut Converter,
        bytes: &[u8],
        (batch, room): (&mut Batch, usize),
        stamps: RangeInclusive<i64>,
    ) -> (usize, i64) {
        let Converter { reading, memory, fixed_offset, scratch: [.., digits], .. } = converter;
        let schema = &reading.schema;
        let first = memory.records;
        let mut values = Values { reading, memory, fixed_offset: *fixed_offset, digits };
        let mut at = 0;
        let mut clock = *stamps.start();
        let full = batch.bytes().len() + room;
        while batch.bytes().len() < full {
            let mut conventions = values.memory.conventions;
            let Some((end, has_local)) = self.fill(bytes, at, &mut conventions) else {
                break;
            };
            if has_local && self.apply_zone(&mut values).is_none() {
                break;
            }
            let ts = self.found[0].word as i64;
            if ts < clock || ts > *stamps.end() {
                break;
            }
            let mut writer = batch.write(schema, ts);
            for &Found { tag, word, end } in &self.found[1..self.found.len() - 1] {
                match tag {
                    tag::STRING => writer.utf8(&bytes[word as usize..end]),
                    tag::NULL => writer.null(),
                    tag::BOOL => writer.cell(Cell { tag, payload: &[word as u8] }),
                    _ => writer.cell(Cell { tag, payload: &word.to_le_bytes() }),
                };
            }
            (at, clock, values.memory.conventions.points) = (end, ts, conventions.points);
            values.memory.records += 1;
        }
        self.absent.iter().for_each(|&field| values.memory.absences[field] += values.memory.records - first);
        (at, clock)
    }

    /// Finds the fields of the record at `at`. Gives where it ends, and whether a time is local.
    #[inline(always)]
    fn fill(&mut self, bytes: &[u8], mut at: usize, conventions: &mut Conventions) -> Option<(usize, bool)> {
        let mut has_local = false;
        let time = |ms: i64| (time::MIN..=time::MAX).contains(&ms).then(|| Found::new(tag::DATETIME, ms));
        for (gap, read, field) in &self.holes {
            let start = gap.pass(bytes, at)?;
            let text = |stop| {
                let (end, is_ascii) = words::text_end(bytes, start, stop)?;
                let is_sound = is_ascii || std::str::from_utf8(&bytes[start..end]).is_ok();
                is_sound.then_some((Found { tag: tag::STRING, word: start as u64, end }, end))
            };
            (self.found[*field], at) = match *read {
                Read::Float(may_group) => {
                    let (plain, end) = Plain::scan(bytes, start)?;
                    (!may_group || plain.is_certain(conventions)).then_some(())?;
                    let x = plain.float().or_else(|| fast_float2::parse(&bytes[start..end]).ok())?;
                    (Found::new(tag::DOUBLE, x.to_bits() as i64), end)
                }
                Read::Int => {
                    let (plain, end) = Plain::scan(bytes, start)?;
                    (Found::new(tag::INT64, plain.int()?), end)
                }
                Read::Epoch(may_be_date) => {
                    let (plain, end) = Plain::scan(bytes, start)?;
                    let count = plain.int().filter(|&count| !may_be_date || NumericDate::like(count).is_none())?;
                    (time(number::epoch(count))?, end)
                }
                Read::Iso(size) => {
                    let end = start + usize::from(size);
                    match date::parse_common(bytes.get(start..end)?)? {
                        Stamp::Utc(ms) => (time(ms)?, end),
                        Stamp::Local(ms) => {
                            has_local = true;
                            (Found::new(LOCAL, ms), end)
                        }
                    }
                }
                Read::JsonBool => match bytes.get(start..start + 5)? {
                    b"false" => (Found::new(tag::BOOL, 0), start + 5),
                    [b't', b'r', b'u', b'e', _] => (Found::new(tag::BOOL, 1), start + 4),
                    _ => return None,
                },
                Read::Truth(stop) => {
                    let (end, _) = words::text_end(bytes, start, stop)?;
                    (Found::new(tag::BOOL, truth(&bytes[start..end])?.into()), end)
                }
                Read::JsonText => text(b'\\')?,
                // An empty cell is null, and padding or an apostrophe may not belong to the text.
                Read::Cell(stop) => text(stop).filter(|&(_, end)| {
                    end > start && !matches!(bytes[start], b' ' | b'\'') && bytes[end - 1] != b' '
                })?,
                Read::UnusedNumber => (Found::new(tag::NULL, 0), Plain::scan(bytes, start)?.1),
                Read::UnusedText(stop) => (Found::new(tag::NULL, 0), words::text_end(bytes, start, stop)?.0),
            };
        }
        let end = self.tail.pass(bytes, at)?;
        (!self.ends_with_line || is_line_end(*bytes.get(end)?)).then_some((end, has_local))
    }

    fn apply_zone(&mut self, values: &mut Values<'_>) -> Option<()> {
        for (field, found) in self.found.iter_mut().enumerate().filter(|(_, found)| found.tag == LOCAL) {
            let ms = values.instant(Stamp::Local(found.word as i64), field);
            *found = (time::MIN..=time::MAX).contains(&ms).then(|| Found::new(tag::DATETIME, ms))?;
        }
        Some(())
    }
}

/// How to read values that are spelt like this one, for this field. One past the last stands for none.
fn choose(converter: &Converter, field: usize, spelling: Spelling, sample: &[u8]) -> Option<Read> {
    let ty = converter.reading.schema.fields().get(field).map(|field| field.ty);
    let stop = match spelling {
        Spelling::BareCell(separator) => separator,
        Spelling::QuotedCell => b'"',
        _ => b'\\',
    };
    Some(match (ty, spelling) {
        (None | Some(Type::Bool), Spelling::JsonBool) => Read::JsonBool,
        (None, Spelling::JsonNumber) => Read::UnusedNumber,
        (None, _) => Read::UnusedText(stop),
        (_, Spelling::JsonBool) => return None,
        _ if !converter.memory.units.is_settled(field) => return None,
        (Some(Type::Float), _) => Read::Float(spelling != Spelling::JsonNumber),
        (Some(Type::Int), _) => Read::Int,
        (Some(Type::Time), _) if converter.reading.time_format.is_some() => return None,
        (Some(Type::Time), _) if date::parse_common(sample).is_some() => Read::Iso(sample.len() as u8),
        (Some(Type::Time), _) if field > 0 || converter.memory.checked_epoch => Read::Epoch(field > 0),
        (Some(Type::Time | Type::Duration), _) | (_, Spelling::JsonNumber) => return None,
        (Some(Type::Bytes | Type::List(_) | Type::Record(_)), _) => return None,
        (Some(Type::Bool), _) => Read::Truth(stop),
        (Some(Type::String | Type::Iri), Spelling::JsonText) => Read::JsonText,
        (Some(Type::String | Type::Iri), _) => Read::Cell(stop),
    })
}
