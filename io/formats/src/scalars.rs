//! Values as text, for the writers of CSV and JSON.

use crate::Writing;
use dsm_runtime::time::{self, IsoFormatter};
use dsm_runtime::tuple::{Cell, short};
use dsm_runtime::{Type, Value};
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

    #[inline]
    pub fn iso(&mut self, cell: Cell<'_>) -> &[u8] {
        self.iso.format(word(cell))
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

/// Appends a number, a duration in seconds, or a bool.
#[inline]
pub(crate) fn scalar(cell: Cell<'_>, ty: Type, out: &mut Vec<u8>) {
    let mut float = |x: f64| short::append(out, zmij::Buffer::new().format_finite(x).as_bytes());
    match cell.value(ty) {
        Value::Float(x) => float(x),
        Value::Duration(ms) => float(ms as f64 / 1000.0),
        Value::Int(n) => short::append(out, itoa::Buffer::new().format(n).as_bytes()),
        Value::Bool(b) => out.extend_from_slice(if b { b"true" } else { b"false" }),
        Value::Null | Value::Text(_) | Value::Time(_) | Value::Bytes(_) | Value::List(_) | Value::Record(_) => {}
    }
}
