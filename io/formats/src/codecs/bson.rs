//! BSON documents laid end to end.

use crate::buffer::Buffer;
use crate::codec::{Codec, RecordWriter, plain_writer};
use crate::convert::{Converter, Outcome, Quoting, Raw};
use crate::decoder::Parser;
use crate::keys::Keys;
use crate::scalars::word;
use crate::{Format, Found, MAX_RECORD, Reading, TOO_LONG, Writing};
use dsm_runtime::tuple::tag::{ARRAY, DOCUMENT};
use dsm_runtime::tuple::{Cell, Tuple, Writer, elements, tag, validate};
use dsm_runtime::{Error, Result, Schema, Type, Value};
use serde::{Deserialize, Serialize};
use std::fmt::Write;
use std::ops::Range;

const UNDEFINED: u8 = 0x06;
const OBJECT_ID: u8 = 0x07;
const INT32: u8 = 0x10;
const DECIMAL: u8 = 0x13;
/// MongoDB writes nothing longer, so a greater length is damage.
const LONGEST_DOCUMENT: usize = 16 << 20;

struct BsonCodec;

impl Format {
    /// Documents laid end to end.
    pub const BSON: Self = Self(&BsonCodec);
}

inventory::submit!(Format::BSON);

impl Codec for BsonCodec {
    fn name(&self) -> &'static str {
        "bson"
    }

    fn title(&self) -> &'static str {
        "BSON"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("bson.md"))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["bson"]
    }

    fn media_type(&self) -> &'static str {
        "application/bson"
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn parser(&self, reading: &Reading) -> Result<Parser> {
        Bson::new(reading).map(Parser::Bson)
    }

    fn writer(&self, _: &Writing, schema: &Schema) -> Box<dyn RecordWriter> {
        if schema.fields().iter().any(|field| holds_durations(field.ty)) {
            return plain_writer(schema, write_with_seconds);
        }
        Box::new(|tuple: Tuple<'_>, out: &mut Vec<u8>| tuple.export(out))
    }
}

/// A tuple is a document already, but its durations are in milliseconds.
fn write_with_seconds(tuple: Tuple<'_>, schema: &Schema, out: &mut Vec<u8>) {
    let mut writer = Writer::new(out, schema, tuple.ts());
    for (cell, field) in tuple.cells(schema).zip(schema.fields()).skip(1) {
        match (field.ty, cell.tag) {
            (Type::Duration, tag::INT64) => writer.float(word(cell) as f64 / 1000.0),
            (ty, DOCUMENT | ARRAY) if holds_durations(ty) => writer.push(&with_seconds(&cell.value(ty))),
            _ => writer.cell(cell.plain()),
        };
    }
}

fn holds_durations(ty: Type) -> bool {
    match ty {
        Type::List(item) => holds_durations(item.ty()),
        Type::Record(members) => members.all().iter().any(|member| holds_durations(member.ty)),
        _ => ty == Type::Duration,
    }
}

fn with_seconds(value: &Value<'_>) -> Value<'static> {
    match value {
        Value::Duration(ms) => Value::Float(*ms as f64 / 1000.0),
        Value::List(items) => Value::list(items.iter().map(with_seconds)),
        Value::Record(record) => Value::record(record.members, record.values.iter().map(with_seconds)),
        other => other.clone().into_owned(),
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Bson {
    /// What is left of a document that is too long.
    to_discard: usize,
    #[serde(skip)]
    keys: Keys,
    /// The type and the payload of each key.
    #[serde(skip)]
    cells: Vec<(u8, Range<usize>)>,
}

impl Bson {
    pub fn new(reading: &Reading) -> Result<Self> {
        let mut bson = Self::default();
        bson.bind(reading).map(|()| bson)
    }

    pub fn bind(&mut self, reading: &Reading) -> Result<()> {
        self.keys = Keys::new(reading)?;
        self.cells = vec![(0, 0..0); self.keys.tree.len()];
        Ok(())
    }

    pub fn next(&mut self, buffer: &mut Buffer, converter: &mut Converter) -> Result<Found> {
        let discarded = self.to_discard.min(buffer.rest().len());
        self.to_discard -= discarded;
        buffer.advance(discarded);
        let rest = buffer.rest();
        let size = rest.first_chunk().map_or(5, |length| u32::from_le_bytes(*length) as usize);
        // Only its length says where the next document starts.
        if !(5..=LONGEST_DOCUMENT).contains(&size)
            || (size <= MAX_RECORD && rest.get(size - 1).is_some_and(|&end| end != 0))
        {
            let number = buffer.point.lines + 1;
            let offset = buffer.point.offset;
            return Err(Error::new(format!(
                "document {number}, at byte {offset}, has a wrong length; it is damaged or not BSON"
            )));
        }
        let (taken, found) = if size > MAX_RECORD {
            self.to_discard = size - 4;
            (4, Found::Broken(TOO_LONG.into()))
        } else if let Some(document) = rest.get(..size) {
            let found = validate(document).map(|()| Found::Record(self.convert(document, converter)));
            (size, found.unwrap_or_else(|cause| Found::Broken(format!("not valid BSON: {cause}").into())))
        } else if buffer.ended && !rest.is_empty() {
            (rest.len(), Found::Broken("the input ends in the middle of a document".into()))
        } else {
            return Ok(Found::Nothing);
        };
        buffer.mark(taken);
        if !matches!(found, Found::Record(Outcome::Ambiguity(_))) {
            buffer.advance(taken);
            buffer.point.lines += 1;
        }
        Ok(found)
    }

    fn convert(&mut self, document: &[u8], converter: &mut Converter) -> Outcome {
        let keys = &self.keys;
        let cells = &mut self.cells;
        cells.fill((0, 0..0));
        cells[0] = (DOCUMENT, 0..document.len());
        for (index, key) in keys.tree.iter().enumerate().filter(|(_, key)| !key.children.is_empty()) {
            let (DOCUMENT | ARRAY, range) = cells[index].clone() else { continue };
            let mut end = range.start + 4;
            for (name, cell) in elements(&document[range]) {
                end += name.len() + 2 + cell.payload.len();
                keys.matching(key.children.clone(), name, |at, exact| {
                    if exact || cells[at].0 == 0 {
                        cells[at] = (cell.tag, end - cell.payload.len()..end);
                    }
                });
            }
        }
        converter.convert(|slot| {
            let (tag, range) = cells[keys.of_slot[slot]].clone();
            raw(Cell { tag, payload: &document[range] })
        })
    }
}

pub(crate) fn raw(cell: Cell<'_>) -> Raw<'_> {
    let word = || cell.payload.first_chunk().copied().unwrap_or_default();
    match cell.tag {
        0 => Raw::Absent,
        tag::NULL | UNDEFINED => Raw::Null,
        tag::DOUBLE => Raw::Float(f64::from_le_bytes(word())),
        tag::INT64 => Raw::Int(i64::from_le_bytes(word())),
        tag::DATETIME => Raw::Time(i64::from_le_bytes(word())),
        tag::BOOL => Raw::Bool(cell.payload != [0]),
        tag::STRING => Raw::Text(cell.bytes(), Quoting::None),
        INT32 => Raw::Int(i32::from_le_bytes(cell.payload.first_chunk().copied().unwrap_or_default()).into()),
        OBJECT_ID => Raw::Encoded(cell.payload, hex),
        DECIMAL => Raw::Encoded(cell.payload, |bytes| {
            bson::Decimal128::from_bytes(bytes.try_into().unwrap_or_default()).to_string()
        }),
        DOCUMENT | ARRAY => Raw::Bson(cell),
        tag::BINARY => Raw::Bytes(cell.bytes()),
        _ => Raw::Other("a BSON value of another kind"),
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
