//! Values as text, for the writers of CSV and JSON.

use crate::Writing;
use dsm_runtime::Type;
use dsm_runtime::time::{self, IsoFormatter};
use dsm_runtime::tuple::{Cell, short, tag};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

/// Writes times as an output's options say.
pub(crate) struct TimeFormatter {
    pattern: Option<(String, TimeZone)>,
    iso: IsoFormatter,
    scratch: Vec<u8>,
}

impl TimeFormatter {
    pub fn new(writing: &Writing) -> Self {
        Self { pattern: writing.times.clone(), iso: IsoFormatter::default(), scratch: Vec::new() }
    }

    /// Whether its text is ISO 8601, which needs no escapes.
    #[inline]
    pub fn is_iso(&self) -> bool {
        self.pattern.is_none()
    }

    /// A pattern can fail for some times, as `%y` does outside its century. Those are written as ISO 8601.
    pub fn by_pattern(&mut self, cell: Cell<'_>) -> &[u8] {
        self.scratch.clear();
        let fits = self.pattern.as_ref().is_some_and(|(pattern, zone)| {
            let local = time::timestamp(word(cell)).to_zoned_datetime(zone.clone());
            BrokenDownTime::from(&local).format(pattern, &mut self.scratch).is_ok()
        });
        if fits { &self.scratch } else { self.iso.format(word(cell)) }
    }
}

/// The milliseconds of a time or a duration.
#[inline]
pub(crate) fn word(cell: Cell<'_>) -> i64 {
    cell.payload.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes))
}

/// Writes one field's numbers, bools, durations in seconds, and times in ISO 8601. It remembers the last, since the results of one
/// moment share their times, and a sensor often repeats its value.
pub(crate) struct ScalarWriter {
    ty: Type,
    iso: IsoFormatter,
    /// The BSON type and the bits of the last value.
    last: (u8, i64),
    text: [u8; 32],
    size: usize,
}

impl ScalarWriter {
    pub fn new(ty: Type) -> Self {
        Self { ty, iso: IsoFormatter::default(), last: (tag::NULL, 0), text: [0; _], size: 0 }
    }

    #[inline(always)]
    pub fn write(&mut self, cell: Cell<'_>, out: &mut Vec<u8>) {
        let value = (cell.tag, if let [truth] = cell.payload { (*truth).into() } else { word(cell) });
        if value != self.last {
            self.spell(value);
        }
        short::append_first(out, &self.text, self.size);
    }

    #[inline(never)]
    fn spell(&mut self, value: (u8, i64)) {
        let (mut floats, mut ints) = (zmij::Buffer::new(), itoa::Buffer::new());
        let text: &[u8] = match value {
            (tag::DATETIME, ms) => self.iso.format(ms),
            (tag::DOUBLE, bits) => floats.format_finite(f64::from_bits(bits as u64)).as_bytes(),
            (tag::INT64, ms) if self.ty == Type::Duration => floats.format_finite(ms as f64 / 1000.0).as_bytes(),
            (tag::INT64, n) => ints.format(n).as_bytes(),
            (tag::BOOL, 0) => b"false",
            (tag::BOOL, _) => b"true",
            _ => b"",
        };
        self.text[..text.len()].copy_from_slice(text);
        (self.last, self.size) = (value, text.len());
    }
}
