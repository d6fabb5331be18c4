//! The parts of a [template](super::template): bytes that every record has, and the values between them.

use super::date::{self, Stamp};
use super::number::{self, NumericDate, Plain};
use super::template::Spelling;
use super::value::truth;
use super::{Conventions, Converter, words};
use dsm_runtime::tuple::{short, tag, text_word};
use dsm_runtime::{Type, time};

/// Bytes that every record has.
pub(super) struct Gap {
    bytes: Box<[u8]>,
    /// The first eight, and the bits that they fill.
    start: u64,
    mask: u64,
}

impl Gap {
    pub fn new(bytes: &[u8]) -> Self {
        let padded = |fill: fn(&u8) -> u8| u64::from_le_bytes(std::array::from_fn(|at| bytes.get(at).map_or(0, fill)));
        Self { bytes: bytes.into(), start: padded(|&byte| byte), mask: padded(|_| 0xFF) }
    }

    /// What follows it, if it starts these bytes.
    #[inline(always)]
    pub fn pass<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let (start, rest) = bytes.split_at_checked(self.bytes.len())?;
        let starts_alike = u64::from_le_bytes(*bytes.first_chunk()?) & self.mask == self.start;
        (starts_alike && (start.len() <= 8 || short::equal(start, &self.bytes))).then_some(rest)
    }
}

/// How a value is read. Text ends at a quote, a control character or the byte given.
#[derive(Clone, Copy)]
pub(super) enum Read {
    /// Whether it is text that may group thousands.
    Float(bool),
    Int,
    /// Whether it may be a date that is written as a number.
    Epoch(bool),
    /// With its length, and whether it still needs its zone.
    Iso(u8, bool),
    JsonBool,
    Truth(u8),
    JsonText,
    Cell(u8),
    UnusedNumber,
    UnusedText(u8),
}

impl Read {
    /// How to read values that are spelt like this one, for this field. One past the last stands for none.
    pub fn choose(converter: &Converter, field: usize, spelling: Spelling, sample: &[u8]) -> Option<Self> {
        let ty = converter.reading.schema.fields().get(field).map(|field| field.ty);
        let stop = match spelling {
            Spelling::BareCell(separator) => separator,
            Spelling::QuotedCell => b'"',
            _ => b'\\',
        };
        Some(match (ty, spelling) {
            (None | Some(Type::Bool), Spelling::JsonBool) => Self::JsonBool,
            (None, Spelling::JsonNumber) => Self::UnusedNumber,
            (None, _) => Self::UnusedText(stop),
            (_, Spelling::JsonBool) => return None,
            _ if !converter.memory.units.is_settled(field) => return None,
            (Some(Type::Float), _) => Self::Float(spelling != Spelling::JsonNumber),
            (Some(Type::Int), _) => Self::Int,
            (Some(Type::Time), _) if converter.reading.time_format.is_some() => return None,
            (Some(Type::Time), _) if let Some(stamp) = date::parse_common(sample) => {
                Self::Iso(sample.len() as u8, matches!(stamp, Stamp::Local(_)))
            }
            (Some(Type::Time), _) if field > 0 || converter.memory.checked_epoch => Self::Epoch(field > 0),
            (Some(Type::Time | Type::Duration), _) | (_, Spelling::JsonNumber) => return None,
            (Some(Type::Bytes | Type::List(_) | Type::Record(_)), _) => return None,
            (Some(Type::Bool), _) => Self::Truth(stop),
            (Some(Type::String | Type::Iri), Spelling::JsonText) => Self::JsonText,
            (Some(Type::String | Type::Iri), _) => Self::Cell(stop),
        })
    }

    /// The BSON type of its values.
    pub fn tag(self) -> u8 {
        match self {
            Self::Float(_) => tag::DOUBLE,
            Self::Int => tag::INT64,
            Self::Epoch(_) | Self::Iso(..) => tag::DATETIME,
            Self::JsonBool | Self::Truth(_) => tag::BOOL,
            Self::JsonText | Self::Cell(_) => tag::STRING,
            Self::UnusedNumber | Self::UnusedText(_) => tag::NULL,
        }
    }

    /// Reads the value that starts `bytes`, which lie at `offset` in the input. Gives its word for a [`Form`](dsm_runtime::tuple::Form),
    /// and its size.
    #[inline(always)]
    pub fn value(self, bytes: &[u8], offset: usize, conventions: &mut Conventions) -> Option<(u64, usize)> {
        let text = |stop| {
            let (end, is_ascii) = words::text_end(bytes, stop)?;
            (is_ascii || str::from_utf8(&bytes[..end]).is_ok()).then_some((text_word(offset..offset + end), end))
        };
        Some(match self {
            Self::Float(is_text) => {
                let (plain, end) = Plain::scan(bytes)?;
                (!is_text || plain.is_certain(conventions)).then_some(())?;
                (plain.float().or_else(|| fast_float2::parse(&bytes[..end]).ok())?.to_bits(), end)
            }
            Self::Int => {
                let (plain, end) = Plain::scan(bytes)?;
                (plain.int()? as u64, end)
            }
            Self::Epoch(may_be_date) => {
                let general = || Plain::scan_any(bytes).and_then(|(plain, end)| Some((plain.int()?, end)));
                let (count, end) = words::long_whole(bytes).or_else(general)?;
                (!may_be_date || NumericDate::like(count).is_none()).then_some(())?;
                (time_word(number::epoch(count))?, end)
            }
            Self::Iso(size, is_local) => match date::parse_common(bytes.get(..size.into())?)? {
                Stamp::Utc(ms) if !is_local => (time_word(ms)?, size.into()),
                Stamp::Local(ms) if is_local => (ms as u64, size.into()),
                _ => return None,
            },
            Self::JsonBool => match bytes.first_chunk()? {
                b"false" => (0, 5),
                [b't', b'r', b'u', b'e', _] => (1, 4),
                _ => return None,
            },
            Self::Truth(stop) => {
                let (end, _) = words::text_end(bytes, stop)?;
                (truth(&bytes[..end])?.into(), end)
            }
            Self::JsonText => text(b'\\')?,
            // An empty cell is null, and padding or an apostrophe may not belong to the text.
            Self::Cell(stop) => {
                text(stop).filter(|&(_, end)| end > 0 && !matches!(bytes[0], b' ' | b'\'') && bytes[end - 1] != b' ')?
            }
            Self::UnusedNumber => (0, Plain::scan(bytes)?.1),
            Self::UnusedText(stop) => (0, words::text_end(bytes, stop)?.0),
        })
    }
}

/// None if the time is out of range.
#[inline(always)]
pub(super) fn time_word(ms: i64) -> Option<u64> {
    (time::MIN..=time::MAX).contains(&ms).then_some(ms as u64)
}
