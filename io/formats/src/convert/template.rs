//! Reads records that are laid out like an earlier one. A program writes all its records alike, so most need no parser:
//! only a check of the bytes between their values. A record that differs in any way is left to the parser, untouched.

use super::date::Stamp;
use super::hole::{Gap, Read, time_word};
use super::value::Values;
use super::{Conventions, Converter};
use crate::buffer::is_line_end;
use crate::reading::Supply;
use dsm_runtime::tuple::{Batch, Form, tag};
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

/// A record with its values cut out.
pub struct RecordTemplate {
    /// Each value, with what lies before it and the field that it fills.
    holes: Vec<(Gap, Read, usize)>,
    tail: Gap,
    ends_with_line: bool,
    form: Form,
    /// The values of the record in hand: one for each field, and one for those that fill none.
    words: Vec<u64>,
    absent: Vec<usize>,
    /// The times that need their zone.
    local: Vec<usize>,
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
        let (mut holes, mut tags, mut local) = (Vec::new(), vec![tag::NULL; fields.len() + 1], Vec::new());
        let mut end = 0;
        for ((span, spelling), field) in outline.values.iter().zip(filled) {
            let gap = [if holes.is_empty() { lead } else { &[] }, &record[end..span.start]].concat();
            let read = Read::choose(converter, field, *spelling, &record[span.clone()])?;
            tags[field] = read.tag();
            local.extend(matches!(read, Read::Iso(_, true)).then_some(field));
            holes.push((Gap::new(&gap), read, field));
            end = span.end;
        }
        (tags[0] == tag::DATETIME).then(|| Self {
            holes,
            tail: Gap::new(&record[end..]),
            ends_with_line: outline.ends_with_line,
            form: Form::new(&converter.reading.schema, &tags),
            words: vec![0; tags.len()],
            absent,
            local,
        })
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
        let first = memory.records;
        let mut values = Values { reading, memory, fixed_offset: *fixed_offset, digits };
        let (mut at, mut clock) = (0, *stamps.start());
        let mut writer = batch.write_form(&self.form);
        let full = writer.size() + room;
        while writer.size() < full {
            let mut conventions = values.memory.conventions;
            let Some(rest) = fill(&self.holes, bytes, at, &mut self.words, &mut conventions) else { break };
            let Some(rest) = self.tail.pass(rest) else { break };
            if self.ends_with_line && !rest.first().is_some_and(|&byte| is_line_end(byte)) {
                break;
            }
            if !self.local.is_empty() && apply_zone(&self.local, &mut self.words, &mut values).is_none() {
                break;
            }
            let (ts, end) = (self.words[0] as i64, bytes.len() - rest.len());
            if ts < clock || ts > *stamps.end() {
                break;
            }
            writer.write(&self.words, bytes, end - at);
            (at, clock, values.memory.conventions.points) = (end, ts, conventions.points);
            values.memory.records += 1;
        }
        self.absent.iter().for_each(|&field| values.memory.absences[field] += values.memory.records - first);
        (at, clock)
    }
}

/// Finds the values of the record at `at`. Gives what follows the last.
#[inline(always)]
fn fill<'a>(
    holes: &[(Gap, Read, usize)],
    bytes: &'a [u8],
    at: usize,
    words: &mut [u64],
    conventions: &mut Conventions,
) -> Option<&'a [u8]> {
    let mut rest = bytes.get(at..)?;
    for (gap, read, field) in holes {
        rest = gap.pass(rest)?;
        let (word, size) = read.value(rest, bytes.len() - rest.len(), conventions)?;
        (words[*field], rest) = (word, rest.get(size..)?);
    }
    Some(rest)
}

#[inline(never)]
fn apply_zone(fields: &[usize], words: &mut [u64], values: &mut Values<'_>) -> Option<()> {
    for &field in fields {
        words[field] = time_word(values.instant(Stamp::Local(words[field] as i64), field))?;
    }
    Some(())
}
